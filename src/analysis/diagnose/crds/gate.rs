//! Of a release, only what it would break is an alarm. What is wrong today is often the very reason for it.

use crate::analysis::desired::{LAST_APPLIED, Manifest, Manifests};
use crate::analysis::diagnose::faults::immutable_field;
use crate::analysis::finding::{Finding, Goal, ReadFrom, Severity};
use crate::analysis::store::View;

/// Lowers a finding to a note, unless the manifests would cause it or meet it.
pub fn weigh(view: &View, manifests: &Manifests, finding: &mut Finding) {
    if !finding.is_alarm() {
        return;
    }
    if is_of_replaced_hook(view, manifests, finding) {
        finding.next = "Nothing, if Helm runs the upgrade: it deletes a hook before it makes it anew.".to_owned();
        lower(finding);
    } else if !finding.chain().any(|(_, link)| is_foreseen(manifests, link)) {
        finding.summary.insert_str(0, "Already so, without the release: ");
        lower(finding);
    }
}

fn is_foreseen(manifests: &Manifests, finding: &Finding) -> bool {
    let is_of_release = |goal: &Goal| matches!(goal, Goal::Write(key) if manifests.get(key).is_some());
    finding.blocks.iter().any(is_of_release)
        || finding.evidence.iter().any(|it| matches!(it.source, ReadFrom::File | ReadFrom::DryRun | ReadFrom::Diff))
}

fn is_of_replaced_hook(view: &View, manifests: &Manifests, finding: &Finding) -> bool {
    let key = finding.object.key();
    let is_replaced = |manifest: &Manifest| {
        let policy = manifest.value["metadata"]["annotations"]["helm.sh/hook-delete-policy"].as_str();
        manifest.hook().is_some() && policy.is_none_or(|policy| policy.contains("before-hook-creation"))
    };
    finding.code == immutable_field::CODE
        && manifests.get(&key).is_some_and(is_replaced)
        && view.get(&key).found().is_some_and(|live| live.annotation_keys().all(|name| name != LAST_APPLIED))
}

fn lower(finding: &mut Finding) {
    finding.severity = Severity::Info;
    finding.effects.iter_mut().for_each(lower);
}
