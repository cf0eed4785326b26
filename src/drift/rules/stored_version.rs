//! `stored-version`: objects may still be stored in a version that is on its way out, or gone.

use super::evidence;
use crate::drift::study::Study;
use crate::fields::FieldPath;
use crate::finding::{Code, Finding, Severity, listed};
use crate::plan::Repair;
use crate::refusal::Cause;
use crate::schema::Crd;

pub(super) fn find(study: &Study) -> Vec<Finding> {
    let Some(crd) = study.whole_crd() else { return unreadable(study).into_iter().collect() };
    let mut findings: Vec<_> = unreadable(study).into_iter().chain(blocked(study, crd)).collect();
    if findings.is_empty() {
        findings.extend(unmigrated(study, crd));
    }
    findings
}

fn finding(study: &Study, crd: &Crd, severity: Severity, summary: String, next: String) -> Finding {
    Finding {
        fields: vec![FieldPath::of(["status", "storedVersions"])],
        evidence: evidence("cluster", format!("status.storedVersions: {}", crd.stored_versions.join(", "))),
        ..Finding::new(Code::StoredVersion, severity, study.reference(), summary, next)
    }
}

fn migration(study: &Study) -> Option<Repair> {
    Some(Repair::MigrateStoredVersions { crd: study.name.clone() })
}

fn how_to_migrate(study: &Study, storage: &str) -> String {
    format!(
        "rewrite every object as {storage} ({}). Trimming status.storedVersions alone leaves the old ones unreadable once their version is gone",
        crate::finding::command::kubectl(study.view, &["operand", "repair", "migrate", &study.name], None)
    )
}

fn unreadable(study: &Study) -> Option<Finding> {
    let refusal = study.refused_reads.iter().find(|it| matches!(it.cause, Cause::RemovedVersion { .. }))?;
    let version = refusal.object.version.as_deref().unwrap_or("a version");
    let summary = format!("{} cannot be read: some are stored as {version}, which the CRD no longer has", study.name);
    let next = format!(
        "add {version} back to the CRD's spec.versions with its former schema, migrate the objects, and only then remove it"
    );
    Some(Finding {
        evidence: evidence("cluster", &refusal.text),
        ..Finding::new(Code::StoredVersion, Severity::Error, study.reference(), summary, next)
    })
}

fn blocked(study: &Study, crd: &Crd) -> Vec<Finding> {
    let blocked = study.due().filter_map(|(_, incoming)| {
        let dropped: Vec<_> = crd.stored_versions.iter().filter(|name| incoming.crd.version(name).is_none()).collect();
        let versions = dropped.first().map(|_| listed(&dropped))?;
        let summary = format!(
            "The server will refuse CRD {} from {}: it drops {versions}, which is still in status.storedVersions",
            study.name, incoming.source
        );
        let (next, fix) = match crd.storage_version().filter(|storage| !dropped.contains(&&storage.name)) {
            Some(storage) => (format!("first {}", how_to_migrate(study, &storage.name)), migration(study)),
            None => {
                (format!("first install a release that has {versions} and stores a newer version, then migrate"), None)
            }
        };
        Some(Finding { fix, ..finding(study, crd, incoming.severity(), summary, next) })
    });
    blocked.collect()
}

fn unmigrated(study: &Study, crd: &Crd) -> Option<Finding> {
    let old = crd.old_stored_versions().next().map(|_| listed(crd.old_stored_versions()))?;
    let storage = &crd.storage_version()?.name;
    let summary = format!(
        "{} may still be stored as {old}, not {storage}: a release that drops {old} will be refused",
        study.name
    );
    let next = format!("before such a release, {}", how_to_migrate(study, storage));
    Some(Finding { fix: migration(study), ..finding(study, crd, study.latent(), summary, next) })
}
