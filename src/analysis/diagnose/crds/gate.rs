//! Of a release, only what it would break is an alarm. What is wrong today is often the very reason for it.

use crate::analysis::desired::Manifests;
use crate::analysis::diagnose::faults::out_of_sync;

use crate::analysis::finding::{Finding, Goal, ReadFrom, Severity};

/// Lowers a finding to a note, unless the manifests would cause it or meet it.
pub fn weigh(manifests: &Manifests, finding: &mut Finding) {
    if finding.is_alarm() && !finding.chain().any(|(_, link)| is_foreseen(manifests, link)) {
        finding.summary.insert_str(0, "Already so, without the release: ");
        finding.is_already_so = true;
        lower(finding);
    }
}

fn is_foreseen(manifests: &Manifests, finding: &Finding) -> bool {
    let is_of_release = |goal: &Goal| matches!(goal, Goal::Write(key) if manifests.get(key).is_some());
    finding.blocks.iter().any(is_of_release)
        || finding.evidence.iter().any(|it| matches!(it.source, ReadFrom::File | ReadFrom::DryRun))
        || finding.code == out_of_sync::CODE
}

fn lower(finding: &mut Finding) {
    finding.severity = Severity::Info;
    finding.effects.iter_mut().for_each(lower);
}
