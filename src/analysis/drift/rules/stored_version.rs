//! `stored-version`: objects may still be stored in a version that is on its way out, or gone.

use super::evidence;
use crate::analysis::drift::crd_analysis::CrdAnalysis;
use crate::analysis::finding::{Code, Finding, Severity, listed};
use crate::analysis::plan::Repair;
use crate::model::fields::FieldPath;
use crate::model::refusal::RefusalKind;
use crate::model::schema::Crd;

pub(super) fn find(analysis: &CrdAnalysis) -> Vec<Finding> {
    let Some(crd) = analysis.whole_crd() else { return unreadable(analysis).into_iter().collect() };
    let mut findings: Vec<_> = unreadable(analysis).into_iter().chain(blocked(analysis, crd)).collect();
    if findings.is_empty() {
        findings.extend(unmigrated(analysis, crd));
    }
    findings
}

fn finding(analysis: &CrdAnalysis, crd: &Crd, severity: Severity, summary: String, next: String) -> Finding {
    Finding {
        fields: vec![FieldPath::of(["status", "storedVersions"])],
        evidence: evidence("cluster", format!("status.storedVersions: {}", crd.stored_versions.join(", "))),
        ..Finding::new(Code::StoredVersion, severity, analysis.reference(), summary, next)
    }
}

fn migration(analysis: &CrdAnalysis) -> Option<Repair> {
    Some(Repair::MigrateStoredVersions { crd: analysis.name.clone() })
}

fn how_to_migrate(analysis: &CrdAnalysis, storage: &str) -> String {
    format!(
        "rewrite every object as {storage} ({}). Trimming status.storedVersions alone leaves the old ones unreadable once their version is gone",
        crate::analysis::finding::command::kubectl(
            analysis.view,
            &["operand", "repair", "migrate", &analysis.name],
            None
        )
    )
}

fn unreadable(analysis: &CrdAnalysis) -> Option<Finding> {
    let refusal = analysis.refused_reads.iter().find(|it| matches!(it.cause, RefusalKind::RemovedVersion { .. }))?;
    let version = refusal.object.version.as_deref().unwrap_or("a version");
    let summary =
        format!("{} cannot be read: some are stored as {version}, which the CRD no longer has", analysis.name);
    let next = format!(
        "add {version} back to the CRD's spec.versions with its former schema, migrate the objects, and only then remove it"
    );
    Some(Finding {
        evidence: evidence("cluster", &refusal.text),
        ..Finding::new(Code::StoredVersion, Severity::Error, analysis.reference(), summary, next)
    })
}

fn blocked(analysis: &CrdAnalysis, crd: &Crd) -> Vec<Finding> {
    let blocked = analysis.due().filter_map(|(_, incoming)| {
        let dropped: Vec<_> = crd.stored_versions.iter().filter(|name| incoming.crd.version(name).is_none()).collect();
        let versions = dropped.first().map(|_| listed(&dropped))?;
        let summary = format!(
            "The server will refuse CRD {} from {}: it drops {versions}, which is still in status.storedVersions",
            analysis.name, incoming.source
        );
        let (next, fix) = match crd.storage_version().filter(|storage| !dropped.contains(&&storage.name)) {
            Some(storage) => (format!("first {}", how_to_migrate(analysis, &storage.name)), migration(analysis)),
            None => {
                (format!("first install a release that has {versions} and stores a newer version, then migrate"), None)
            }
        };
        Some(Finding { fix, ..finding(analysis, crd, incoming.severity(), summary, next) })
    });
    blocked.collect()
}

fn unmigrated(analysis: &CrdAnalysis, crd: &Crd) -> Option<Finding> {
    let old = crd.old_stored_versions().next().map(|_| listed(crd.old_stored_versions()))?;
    let storage = &crd.storage_version()?.name;
    let summary = format!(
        "{} may still be stored as {old}, not {storage}: a release that drops {old} will be refused",
        analysis.name
    );
    let next = format!("before such a release, {}", how_to_migrate(analysis, storage));
    Some(Finding { fix: migration(analysis), ..finding(analysis, crd, analysis.latent(), summary, next) })
}
