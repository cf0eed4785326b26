//! What a recording is for: the reasoning that its reader will run.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use crate::analysis::desired;
use crate::analysis::desired::Manifests;
use crate::analysis::diagnose::crds;
use crate::analysis::diagnose::{self, Inputs, Report, Scope};
use crate::analysis::family::{Family, OwnerIndex, Reach};
use crate::analysis::store::{Query, Reads, View};
use crate::analysis::timeline::{Alteration, Telling};
use crate::model::object::{GroupKind, Object, ObjectKey, text};

/// Logs and dry runs are taken for this many of the least healthy resources, which bounds the load on the server.
const MOST_INSPECTED: usize = 25;

pub struct Interest {
    pub scope: Scope<'static>,
    /// None for all.
    pub namespace: Option<String>,
}

/// What one pass of that reasoning came to.
#[derive(Default)]
pub struct PassResult {
    /// That of the scope first.
    pub(super) reports: Vec<Report>,
    /// The members of the families, their operators, and the objects that the files would add to them.
    pub(super) keys: BTreeSet<ObjectKey>,
    /// What the reports rest on.
    pub(super) judged: Reads,
    /// What is only there to be looked at.
    pub(super) browsed: Reads,
}

impl PassResult {
    /// Whether a change is too recent to be judged.
    pub fn is_provisional(&self) -> bool {
        self.reports.first().is_some_and(|report| report.provisional)
    }

    /// What a replay must come to as well.
    pub(super) fn outcome(&self, inputs: &Inputs) -> Vec<Value> {
        let outcome = |report| {
            let mut report = serde_json::to_value(report).unwrap_or_default();
            // The count takes in the manifests of other objects.
            let is_ignored = |name: &str| name == "unchecked" || name == "checked" && !inputs.manifests.is_empty();
            report.as_object_mut().into_iter().for_each(|fields| fields.retain(|name, _| !is_ignored(name)));
            report
        };
        self.reports.iter().map(outcome).collect()
    }
}

impl Interest {
    /// Whether every object in the namespace is recorded.
    pub(super) fn is_whole(&self) -> bool {
        matches!(&self.scope, Scope::Namespace { selector, .. } if selector.is_empty())
    }

    /// Asks for all that a reader of the recording will ask for, the most telling first.
    pub fn look(&self, view: &View, inputs: &Inputs) -> PassResult {
        let (mut look, namespace) = (PassResult::default(), self.namespace.as_deref());
        let (mut judged, mut browsed) = (Reads::default(), Reads::default());
        look.reports.push(view.noting(&mut judged, || diagnose::why(view, &self.scope, inputs)));
        view.noting(&mut browsed, || view.list(Query::crd_outlines()));
        let mut resources = match &self.scope {
            Scope::Namespace { selector, .. } if selector.is_empty() => {
                view.noting(&mut judged, || desired::files(view, &inputs.manifests, None));
                view.noting(&mut browsed, || {
                    crds::survey(view, None, &inputs.manifests, namespace);
                    list_everything(view, namespace)
                })
            }
            Scope::Namespace { selector, .. } => {
                let index = OwnerIndex::survey(view, namespace, Reach::AllFamilies);
                let within = index.objects().iter().filter(|it| namespace.is_none() || it.namespace() == namespace);
                within.filter(|object| selector.matches(object)).cloned().collect()
            }
            Scope::Release { .. } => {
                view.noting(&mut judged, || desired::files(view, &inputs.manifests, None));
                view.noting(&mut browsed, || {
                    crds::survey(view, None, &inputs.manifests, namespace);
                    released(view, &inputs.manifests, namespace)
                })
            }
            Scope::Kind(query) => view.list(query.clone()).objects,
            Scope::Resource(_) | Scope::Family(_) => {
                self.scope.target().and_then(|key| view.get(key).found()).into_iter().collect()
            }
        };
        resources.sort_by_key(|resource| std::cmp::Reverse(resource.health.state));
        let (mut uninspected, mut inspected) = (Vec::new(), 0);
        for resource in &resources {
            if look.keys.contains(&resource.key) && resource.kind().is_built_in() {
                continue;
            } else if inspected == MOST_INSPECTED {
                uninspected.push(&resource.key);
                continue;
            }
            inspected += 1;
            let family = view.noting(&mut judged, || inspect(view, &resource.key, inputs, &mut look));
            let kinds: BTreeSet<_> = family.objects().map(|object| object.kind()).collect();
            let custom = kinds.into_iter().filter(|kind| !kind.is_built_in());
            for resource in custom.filter_map(|kind| view.catalog().get(kind)) {
                let crd = resource.full_name();
                view.noting(&mut browsed, || crds::survey(view, Some(&crd), &inputs.manifests, namespace));
            }
        }
        if !uninspected.is_empty() && !self.is_whole() {
            let index = OwnerIndex::survey(view, namespace, Reach::AllFamilies);
            for key in uninspected {
                look.keys.extend(index.family(view, &index.top(view, key)).keys().into_iter().chain([key.clone()]));
            }
        }
        for operator in look.reports.iter().flat_map(|report| &report.operators) {
            let (pods, leader) = view.noting(&mut judged, || (operator.pods(view).objects, operator.leader(view)));
            let objects = pods.iter().chain([&operator.workload]).chain(leader.iter().map(|leader| &leader.lease));
            look.keys.extend(objects.map(|object| object.key.clone()));
            look.keys.extend(operator.role.iter().chain([&operator.account]).cloned());
        }
        // Only so that their values are known where something quotes them.
        view.secrets(namespace);
        PassResult { judged, browsed, ..look }
    }
}

/// What the inspector's tabs show of one resource.
fn inspect(view: &View, key: &ObjectKey, inputs: &Inputs, look: &mut PassResult) -> Family {
    let family = Family::of(view, key);
    let report = diagnose::why(view, &Scope::Family(&family), inputs);
    for operator in &report.operators {
        operator.log_sources(view).iter().for_each(|source| drop(view.log(source)));
    }
    let story = diagnose::story(view, &family, &report, Telling::default());
    look.keys.extend(diagnose::cast(view, &family, &report));
    // What a release only changed beside the family stays out, unless it holds rights.
    let notes = story.rows.iter().flat_map(|row| &row.notes);
    let told = notes.filter_map(|note| Some((note.object.clone()?, note.alteration != Alteration::Changed)));
    look.keys.extend(
        told.filter(|(key, came_or_went)| *came_or_went || key.kind == GroupKind::rbac(&key.kind.kind))
            .map(|(key, _)| key),
    );
    let compared = desired::family(view, &family, &inputs.manifests, None).comparisons;
    look.keys.extend(compared.iter().map(|comparison| comparison.key().clone()).chain(family.keys()));
    look.reports.push(report);
    family
}

/// The live objects that a release names, and the resources of its CRDs.
fn released(view: &View, manifests: &Manifests, namespace: Option<&str>) -> Vec<Arc<Object>> {
    let live = |manifest: &desired::Manifest| {
        if manifest.key.kind != GroupKind::crd() {
            return Vec::from_iter(view.get(&manifest.key).found());
        }
        let spec = &manifest.value["spec"];
        view.list(Query::new(GroupKind::new(text(&spec["group"]), text(&spec["names"]["kind"])), namespace)).objects
    };
    manifests.iter().flat_map(live).collect()
}

/// Gives the custom resources among it.
fn list_everything(view: &View, namespace: Option<&str>) -> Vec<Arc<Object>> {
    let mut custom = Vec::new();
    for resource in view.catalog().resources().iter().filter(|resource| resource.allows("watch")) {
        let is_within = resource.namespaced || (namespace.is_none() && !resource.kind.is_built_in());
        // These are the core events over again.
        if is_within && !resource.kind.is("events.k8s.io", "Event") {
            let query = Query::new(resource.kind.clone(), namespace);
            let listing = view.list(if resource.kind.is("", "Secret") { query.metadata() } else { query });
            custom.extend(listing.objects.into_iter().filter(|_| !resource.kind.is_built_in()));
        }
    }
    custom
}
