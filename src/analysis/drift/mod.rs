//! CRD drift: how a CRD, its resources and the release that should be installed fit together. `diagnose` judges that.

mod crd_analysis;
mod flags;
mod hit;
mod incoming;
mod inspect;
mod installed;
mod release;
mod resources;
mod rights;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use crd_analysis::{CrdAnalysis, Examined, Purpose};
pub use flags::{Flag, flags};
pub use hit::{Hit, enclosing_fields};
pub use incoming::{Candidates, Incoming, crds_in, is_due, names_in};
pub use inspect::{LossCause, Lossy, Witness};
pub use release::{ReleaseSettings, deleted, deployed, hook_events, is_nearly_all, is_template, unowned};
pub use rights::{BoundRule, RightsChange, account_of};

use crate::analysis::definitions::{crd_name, kind_of, parsed};
use crate::analysis::desired::Manifests;
use crate::analysis::finding::command;
use crate::analysis::store::{Query, View};
use crate::model::object::{GroupKind, Object};

/// Goes with any advice to apply a CRD, since resources lose the values that its schema lacks.
pub fn check_first(view: &View) -> String {
    let check = command::kubectl(view, &["operand", "crds", "-f", "FILE"], None);
    format!("check first which values resources would lose by it, with {check}")
}

/// The advice where a writer was made for another CRD than the installed one.
pub fn upgrade_crd(view: &View) -> String {
    format!("apply the CRD of the release that is running, as Helm does not upgrade crds/. But {}", check_first(view))
}

/// What a diagnosis is about. Built-in kinds and their objects are passed over.
pub struct DriftSubject<'a> {
    /// Kinds to look at even if none of their resources could be read.
    pub kinds: &'a [GroupKind],
    pub resources: &'a [Arc<Object>],
    pub manifests: &'a Manifests,
    /// Where the Helm releases that brought these kinds can be. With none, anywhere.
    pub release_namespaces: &'a [String],
    /// Where to look when the user may not look everywhere.
    pub namespace: Option<&'a str>,
}

/// Past this many kinds, one list of all CRDs in outline is cheaper than each CRD whole.
const MOST_KINDS_BY_NAME: usize = 8;

/// The CRDs that bear on a diagnosis.
pub fn analyses<'a>(view: &'a View<'a>, subject: &DriftSubject<'a>) -> Vec<CrdAnalysis<'a>> {
    let mut by_kind: BTreeMap<&GroupKind, Vec<Arc<Object>>> = BTreeMap::new();
    for object in subject.resources.iter().filter(|object| !object.kind().is_built_in()) {
        by_kind.entry(object.kind()).or_default().push(object.clone());
    }
    let mut resources: BTreeMap<_, _> =
        by_kind.into_iter().filter_map(|(kind, objects)| Some((crd_name(view, kind)?, objects))).collect();
    for name in incoming::names_in(view, subject.manifests).into_iter().chain(asked_about(view, subject)) {
        resources.entry(name).or_default();
    }
    if resources.is_empty() {
        return Vec::new();
    }
    let candidates = Candidates::gather(view, subject.manifests, subject.release_namespaces, subject.namespace);
    let analyse = |(name, resources): (&String, &Vec<Arc<Object>>)| {
        CrdAnalysis::gather(view, name, &candidates, Purpose::Diagnosis { resources }, subject.namespace)
    };
    resources.iter().map(analyse).collect()
}

/// Of many kinds, only those that can be at fault with no resource to show for it: flagged or unreadable ones.
fn asked_about(view: &View, subject: &DriftSubject) -> Vec<String> {
    if subject.kinds.len() <= MOST_KINDS_BY_NAME {
        return subject.kinds.iter().filter_map(|kind| crd_name(view, kind)).collect();
    }
    let is_unreadable = |kind: GroupKind| {
        let gap = view.sweep(Query::new(kind, subject.namespace).metadata()).gap;
        gap.is_some_and(|gap| gap.failure().is_some() && !gap.is_forbidden())
    };
    let outlines = view.list(Query::crd_outlines()).objects;
    let crds = outlines.iter().filter_map(|object| parsed(view, object));
    let suspects =
        crds.filter(|crd| (subject.namespace.is_none() && !flags(crd).is_empty()) || is_unreadable(kind_of(crd)));
    suspects.map(|crd| crd.name.clone()).collect()
}
