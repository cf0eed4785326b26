//! `stored-version`: objects may still be stored in a version that is on its way out, or gone.

use crate::analysis::diagnose::evidence::{Judgement, RefusedWrite};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::drift::CrdAnalysis;
use crate::analysis::finding::{Code, Evidence, Finding, ReadFrom, Severity, listed};
use crate::analysis::plan::Repair;
use crate::analysis::store::Query;
use crate::model::fields::FieldPath;
use crate::model::object::items;
use crate::model::refusal::{FieldError, RefusalKind};
use crate::model::schema::Crd;

pub const CODE: Code = Code("stored-version");

pub struct StoredVersion;

impl Rule for StoredVersion {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "A CRD upgrade fails with `must appear in spec.versions`, or old resources cannot be read.",
            means: "Objects may still be stored in an old version of their CRD. The server refuses a CRD that drops \
                this version.",
            action: "Before you upgrade, write every object again in the current version. `F` does that.",
            found: &["`status.storedVersions`, the CRD in `-f`, and the error."],
        }
    }

    fn in_refusal(&self, attempt: &RefusedWrite) -> Option<Judgement> {
        if attempt.refusal().cause == (RefusalKind::RemovedVersion { stored: true }) {
            return Some(refused_read(attempt));
        }
        let first = attempt.field_errors().first()?;
        first.path.is_under(&["status", "storedVersions"]).then(|| refused_crd(attempt, first))
    }

    fn in_crd(&self, analysis: &CrdAnalysis) -> Vec<Finding> {
        let Some(crd) = analysis.whole_crd() else { return unreadable(analysis).into_iter().collect() };
        let mut findings: Vec<_> = unreadable(analysis).into_iter().chain(blocked(analysis, crd)).collect();
        if findings.is_empty() {
            findings.extend(unmigrated(analysis, crd));
        }
        findings
    }
}

fn finding(analysis: &CrdAnalysis, crd: &Crd, severity: Severity, summary: String, next: String) -> Finding {
    Finding {
        fields: vec![FieldPath::of(["status", "storedVersions"])],
        evidence: vec![Evidence::new(
            ReadFrom::Cluster,
            format!("status.storedVersions: {}", crd.stored_versions.join(", ")),
        )],
        ..Finding::new(CODE, severity, analysis.reference(), summary, next)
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

    Some(Finding {
        evidence: vec![Evidence::new(ReadFrom::Cluster, &refusal.text)],
        blocks: analysis.reconciles().into_iter().collect(),
        ..Finding::new(CODE, Severity::Error, analysis.reference(), summary, how_to_restore(version))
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
        let blocks = Vec::from_iter(analysis.applying(incoming));
        Some(Finding { fix, blocks, ..finding(analysis, crd, incoming.severity(), summary, next) })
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

fn refused_crd(attempt: &RefusedWrite, error: &FieldError) -> Judgement {
    let version = error.value.as_deref().ok_or("it names no version")?.trim_matches('"');
    let stored = attempt.value().map(|crd| crd["status"]["storedVersions"].clone());
    if attempt.is_absent() || stored.as_ref().is_some_and(|stored| !items(stored).iter().any(|known| known == version))
    {
        return Err("no object is stored in that version now");
    }
    let reason = format!("the new CRD drops {version}, in which objects may still be stored");
    let next = format!(
        "install a release that still has {version} and stores another version, migrate the stored objects, and upgrade again"
    );
    let can_migrate = attempt
        .found()
        .and_then(|crd| crate::analysis::definitions::parsed(attempt.context.view, crd))
        .is_some_and(|crd| crd.old_stored_versions().into_iter().any(|old| old == version));
    Ok(Finding {
        fields: vec![FieldPath::of(["status", "storedVersions"])],
        evidence: stored
            .iter()
            .map(|stored| Evidence::new(ReadFrom::Cluster, format!("status.storedVersions is still {stored}")))
            .collect(),
        fix: attempt
            .target
            .as_ref()
            .filter(|_| can_migrate)
            .map(|crd| Repair::MigrateStoredVersions { crd: crd.name.to_string() }),
        ..attempt.finding(
            CODE,
            &reason,
            if can_migrate { "migrate the stored objects, and upgrade again".to_owned() } else { next },
        )?
    })
}

fn refused_read(attempt: &RefusedWrite) -> Judgement {
    let (kind, version, crd) = attempt.removed_version()?;
    let listing = attempt.context.view.sweep(Query::new(kind.clone(), attempt.namespace()).metadata());
    listing.gap.ok_or("the resources can be read now")?;
    let reason = format!("some are stored as {version}, which CRD {} no longer has", crd.name);
    Ok(Finding { object: crd, ..attempt.finding(CODE, &reason, how_to_restore(version))? })
}

fn how_to_restore(version: &str) -> String {
    format!(
        "add {version} back to the CRD's spec.versions with its former schema, migrate the objects, and only then remove it"
    )
}
