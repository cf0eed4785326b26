//! `write-refused`: the server will not take a CRD of the files, for a reason that only it checks.

use super::punctuated;
use crate::analysis::desired::{self, Comparison, Manifests};
use crate::analysis::finding::{Code, Finding, Severity};
use crate::analysis::store::View;
use crate::model::object::GroupKind;

/// Dry-runs the CRDs of these names among the manifests.
pub(in crate::analysis::drift) fn refused_crds(view: &View, manifests: &Manifests, names: &[&str]) -> Vec<Finding> {
    let crds = manifests.only(|manifest| manifest.key.kind == GroupKind::crd() && names.contains(&&*manifest.key.name));
    let refused = |comparison: &Comparison| {
        // A failure without a code is our own word that the version is not served.
        let refusal = comparison.refusal.as_ref().filter(|refusal| refusal.failure.code.is_some())?;
        let (key, source) = (comparison.key(), &comparison.desired.source);
        let summary = format!("The server will refuse CRD {} from {source}: {}", key.name, refusal.words());
        let next = "correct what the server names".to_owned();
        Some(Finding::new(Code::WriteRefused, Severity::Error, view.catalog().reference(key), summary, next))
    };
    desired::files(view, &crds, None).comparisons.iter().filter_map(|one| refused(one)).map(punctuated).collect()
}
