//! What a recording is for: the reasoning that its reader will run.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use crate::diagnose::{self, Inputs, Report, Scope};
use crate::family::{Events, Family, Kin, Reach};
use crate::object::{Object, ObjectKey, Selector};
use crate::store::{Query, Reads, View};
use crate::{desired, drift};

/// Logs and dry runs are taken for this many of the least healthy resources, which bounds the load on the server.
const MOST_INSPECTED: usize = 25;

pub struct Interest {
    pub scope: Scope<'static>,
    /// None for all.
    pub namespace: Option<String>,
}

/// What one pass of that reasoning came to.
#[derive(Default)]
pub struct Look {
    /// That of the scope first.
    pub(super) reports: Vec<Report>,
    /// The members of the families, their operators, and the objects that the files would add to them.
    pub(super) keys: BTreeSet<ObjectKey>,
    /// What the reports rest on.
    pub(super) judged: Reads,
    /// What is only there to be looked at.
    pub(super) browsed: Reads,
}

impl Look {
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
        matches!(self.scope, Scope::Namespace { .. } | Scope::Release { .. })
    }

    /// Asks for all that a reader of the recording will ask for, the most telling first.
    pub fn look(&self, view: &View, inputs: &Inputs) -> Look {
        let (mut look, namespace) = (Look::default(), self.namespace.as_deref());
        let (mut judged, mut browsed) = (Reads::default(), Reads::default());
        look.reports.push(view.noting(&mut judged, || diagnose::why(view, &self.scope, inputs)));
        view.noting(&mut browsed, || view.list(Query::crd_outlines()));
        let mut resources = match &self.scope {
            Scope::Namespace { .. } | Scope::Release { .. } => {
                let whole = Scope::Namespace { namespace: self.namespace.clone(), selector: Selector::default() };
                view.noting(&mut judged, || {
                    look.reports.push(diagnose::why(view, &whole, inputs));
                    desired::files(view, &inputs.manifests, None);
                });
                view.noting(&mut browsed, || {
                    drift::survey(view, None, &inputs.manifests, namespace);
                    list_everything(view, namespace)
                })
            }
            Scope::Kind(query) => view.list(query.clone()).objects,
            Scope::Resource(_) | Scope::Family(_) => {
                self.scope.target().and_then(|key| view.get(key).found()).into_iter().collect()
            }
        };
        resources.sort_by_key(|resource| std::cmp::Reverse(resource.health.state));
        for resource in resources.iter().take(MOST_INSPECTED) {
            let family = view.noting(&mut judged, || inspect(view, &resource.key, inputs, &mut look));
            let kinds: BTreeSet<_> = family.objects().map(|object| object.kind()).collect();
            let custom = kinds.into_iter().filter(|kind| !kind.is_built_in());
            for resource in custom.filter_map(|kind| view.catalog().get(kind)) {
                let crd = resource.full_name();
                view.noting(&mut browsed, || drift::survey(view, Some(&crd), &inputs.manifests, namespace));
            }
        }
        if resources.len() > MOST_INSPECTED && !self.is_whole() {
            let kin = Kin::survey(view, namespace, Reach::AllFamilies);
            for resource in resources.iter().skip(MOST_INSPECTED) {
                look.keys.extend(kin.family(view, &kin.top(view, &resource.key)).keys());
            }
        }
        for operator in look.reports.iter().flat_map(|report| &report.operators) {
            let (pods, leader) = view.noting(&mut judged, || (operator.pods(view).objects, operator.leader(view)));
            let objects = pods.iter().chain([&operator.workload]).chain(leader.iter().map(|leader| &leader.lease));
            look.keys.extend(objects.map(|object| object.key.clone()));
            look.keys.extend(operator.role.iter().chain([&operator.account]).cloned());
        }
        Look { judged, browsed, ..look }
    }
}

/// What the inspector's tabs show of one resource.
fn inspect(view: &View, key: &ObjectKey, inputs: &Inputs, look: &mut Look) -> Family {
    let family = Family::of(view, key);
    let report = diagnose::why(view, &Scope::Family(&family), inputs);
    for operator in &report.operators {
        operator.log_sources(view).iter().for_each(|source| drop(view.log(source)));
    }
    Events::read(view, key.namespace.as_deref());
    let compared = desired::family(view, &family, &inputs.manifests, None).comparisons;
    look.keys.extend(compared.iter().map(|comparison| comparison.key().clone()).chain(family.keys()));
    look.reports.push(report);
    family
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
