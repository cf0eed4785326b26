//! `pruned-field`: a field that someone wants is dropped, or will be, because a schema lacks it.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::diagnose::evidence::{Judgement, RefusedWrite};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::drift;
use crate::analysis::drift::{CrdAnalysis, Hit, LossCause, Lossy, Witness, check_first, enclosing_fields};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, ReadFrom, Severity, listed};
use crate::model::fields::FieldPath;
use crate::model::object::{GroupKind, ObjectRef};
use crate::model::refusal::RefusalKind;
use crate::model::schema::{Crd, Schema, SchemaPath};

pub const CODE: Code = Code("pruned-field");

pub struct PrunedField;

impl Rule for PrunedField {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "You set a field, the write succeeds, and the field is not there.",
            means: "The CRD does not have this field, so the server drops it without an error.",
            action: "Install the CRD that has the field, or correct the field's name. `F` applies the CRD if nothing \
                can break.",
            found: &[
                "A comparison of the schema with managedFields, applied manifests and `-f`.",
                "The server's warning in a log.",
                "A served version that lacks fields, with no webhook to convert it.",
            ],
        }
    }

    fn in_refusal(&self, attempt: &RefusedWrite) -> Option<Judgement> {
        let RefusalKind::Pruned(path) = &attempt.refusal().cause else { return None };
        Some(warned_of(attempt, path).ok_or("the resource's own CRD is not seen to lack that field"))
    }

    fn in_crd(&self, analysis: &CrdAnalysis) -> Vec<Finding> {
        let mut findings = lost(analysis);
        findings.extend(manifests(analysis));
        for (index, incoming) in analysis.due() {
            let mut fields = PrunedFields::default();
            for (object, impact) in analysis.impacts(index) {
                impact.pruned.iter().for_each(|path| fields.add(object.clone(), path));
            }
            let (names, paths) = (fields.hit.names(), fields.spelled());
            let summary = format!("{names} would lose {paths}, which the CRD in {} lacks", incoming.source);
            let next = "save or move these values first: reads hide them at once, and the next write erases them";
            // An operator writes its status afresh.
            let severity = if fields.is_only_status() { analysis.latent() } else { incoming.severity() };
            let finding = fields.finding(analysis, severity, summary, next.to_owned());
            findings.extend(finding.map(|finding| finding.blocking(analysis.applying(incoming))));
        }
        findings.extend(lossy_versions(analysis));
        findings
    }
}

/// Fields, one for each place in the schema, and the objects that have them.
#[derive(Default)]
struct PrunedFields {
    paths: BTreeMap<SchemaPath, FieldPath>,
    hit: Hit,
}

impl PrunedFields {
    fn add(&mut self, object: ObjectRef, path: &FieldPath) {
        self.paths.entry(path.into()).or_insert_with(|| path.clone());
        self.hit.add(object);
    }

    fn spelled(&self) -> String {
        listed(self.paths.values())
    }

    fn is_only_status(&self) -> bool {
        self.paths.values().all(|path| path.is_under(&["status"]))
    }

    fn finding(self, analysis: &CrdAnalysis, severity: Severity, summary: String, next: String) -> Option<Finding> {
        let fields: Vec<_> = self.paths.into_values().collect();
        let blocked = self.hit.writes();
        let finding = self.hit.finding(analysis, CODE, severity, summary, next).blocking(blocked);
        (!fields.is_empty()).then_some(Finding { fields, ..finding })
    }
}

fn lost(analysis: &CrdAnalysis) -> Vec<Finding> {
    let mut causes: BTreeMap<&LossCause, (PrunedFields, BTreeSet<&Witness>)> = BTreeMap::new();
    for resource in analysis.asked() {
        for loss in &resource.inspection.losses {
            let (fields, witnesses) = causes.entry(&loss.cause).or_default();
            fields.add(resource.object.reference(), &loss.path);
            witnesses.insert(&loss.wanted_by);
        }
    }
    causes.into_iter().filter_map(|(cause, (fields, witnesses))| loss(analysis, cause, fields, &witnesses)).collect()
}

fn loss(
    analysis: &CrdAnalysis,
    cause: &LossCause,
    mut fields: PrunedFields,
    witnesses: &BTreeSet<&Witness>,
) -> Option<Finding> {
    let (names, paths, crd) = (fields.hit.names(), fields.spelled(), &analysis.name);
    let evidence = witnesses.iter().filter_map(|witness| match witness {
        Witness::Source(source) => Some(Evidence::new(ReadFrom::Manifest, format!("set in {source}"))),
        Witness::Manager(name) => {
            fields.hit.managers.insert(name.clone());
            Some(Evidence::new(ReadFrom::ManagedFields, format!("still claimed by {name}")))
        }
        Witness::Live => None,
    });
    let evidence: Vec<_> = evidence.collect();
    let storage = analysis.installed.as_ref().and_then(|crd| crd.storage_version()).map_or("", |version| &version.name);
    let (mut upgrade, blocked) = (None, fields.hit.reconciles());
    let (severity, summary, next) = match cause {
        LossCause::NotInSchema { version } => {
            let has_all = |crd: &Crd| {
                crd.schema(version).is_some_and(|schema| fields.paths.values().all(|path| schema.at(path).is_some()))
            };
            upgrade = analysis.incoming.iter().find(|incoming| !incoming.is_foreign && has_all(&incoming.crd));
            let install = upgrade.map_or_else(
                || {
                    format!(
                        "install a CRD that has it (helm upgrade leaves crds/ alone; {check})",
                        check = check_first(analysis.view)
                    )
                },
                |incoming| incoming.how_to_install(analysis.view),
            );
            let lack = format!("The installed CRD {crd} has no {paths} in {version}");
            if fields.hit.managers.is_empty() {
                let next = format!("correct the field's name, or {install}. Then apply the resource again");
                (Severity::Warning, format!("{lack}, so the server drops it from {names}"), next)
            } else {
                let severity = if fields.is_only_status() { analysis.latent() } else { Severity::Warning };
                let next = format!("any write erases the value. To keep it, first {install}");
                (severity, format!("{lack}, so the server hides what was set on {names}"), next)
            }
        }
        LossCause::Erased { version, manager } => {
            fields.hit.managers.insert(manager.clone());
            let summary = format!("{manager} erases {paths} of {names}: it writes through {version}, which lacks it");
            (
                Severity::Error,
                summary,
                format!("have {manager} use {storage}, or add the field to {version}; then set it again"),
            )
        }
        LossCause::AtRisk { version } => {
            let summary = format!("Any write through {version} erases {paths} of {names}: no webhook converts it");
            (analysis.latent(), summary, complete(version))
        }
    };
    Some(Finding {
        certainty: if matches!(cause, LossCause::Erased { .. }) { Certainty::Inferred } else { Certainty::Observed },
        evidence,
        fix: upgrade.and_then(|incoming| incoming.harmless_upgrade()),
        ..fields.finding(analysis, severity, summary, next)?.blocking(blocked)
    })
}

fn manifests(analysis: &CrdAnalysis) -> Vec<Finding> {
    let release = analysis.incoming.iter().find(|incoming| incoming.is_file);
    let (mut outdated, mut unknown) = (PrunedFields::default(), PrunedFields::default());
    let mut place = None;
    for proposal in &analysis.proposed {
        let also_new = proposal.incoming.as_ref().unwrap_or(&proposal.installed);
        for path in &also_new.pruned {
            unknown.add(proposal.reference.clone(), path);
            place.get_or_insert(&proposal.place);
        }
        let still_lacking: BTreeSet<_> = also_new.pruned.iter().collect();
        let only_old = proposal.installed.pruned.iter().filter(|path| !still_lacking.contains(path));
        only_old.for_each(|path| outdated.add(proposal.reference.clone(), path));
    }
    let dropped = |fields: &PrunedFields, which: &str| {
        let (paths, names) = (fields.spelled(), fields.hit.names());
        format!("{which} CRD {} has no {paths}, so the server drops it from the manifest of {names}", analysis.name)
    };
    let outdated = release.and_then(|incoming| {
        let summary = dropped(&outdated, "The installed");
        let finding = outdated.finding(analysis, Severity::Warning, summary, incoming.how_to_install(analysis.view))?;
        Some(Finding { fix: incoming.harmless_upgrade(), ..finding })
    });
    let unknown = place.and_then(|place| {
        let summary = dropped(&unknown, if release.is_some() { "The release's" } else { "The installed" });
        unknown.finding(
            analysis,
            Severity::Warning,
            summary,
            format!(
                "correct {place}, or install a CRD that has the field ({check})",
                check = check_first(analysis.view)
            ),
        )
    });
    outdated.into_iter().chain(unknown).collect()
}

/// Versions that would lose fields which no resource has yet.
fn lossy_versions(analysis: &CrdAnalysis) -> Vec<Finding> {
    let is_reported = |version: &str| {
        let mut losses = analysis.examined.iter().flat_map(|resource| &resource.inspection.losses);
        losses.any(|loss| matches!(&loss.cause, LossCause::AtRisk { version: it } | LossCause::Erased { version: it, .. } if it == version))
    };
    let unreported =
        analysis.lossy_versions().iter().filter(|lossy| analysis.is_survey() && !is_reported(&lossy.version));
    let findings = unreported.map(|Lossy { version, lacking, .. }| {
        let (name, paths) = (&analysis.name, listed(lacking));
        let summary = format!("Any write through {version} of {name} would erase {paths}: no webhook converts it");
        Finding {
            fields: enclosing_fields(lacking),
            ..Finding::new(CODE, Severity::Warning, analysis.reference(), summary, complete(version))
        }
    });
    findings.collect()
}

fn complete(version: &str) -> String {
    format!(
        "add what is missing to {version}, or stop serving {version}, which locks out every client that still uses it"
    )
}

/// The warning names no kind, so it counts only where the resource's own schema has the field's parent.
fn warned_of(attempt: &RefusedWrite, path: &FieldPath) -> Option<Finding> {
    // Go types write an empty one into every embedded template.
    if path.last()?.as_field() == Some("creationTimestamp") {
        return None;
    }
    let kind = attempt.resource.as_ref()?.kind();
    let schema = attempt.schema(kind).ok()?;
    let lacks = |schema: &Schema| schema.missing(path).as_ref() == Some(path);
    let has_it =
        |other: &GroupKind| other != kind && attempt.schema(other).is_ok_and(|schema| schema.at(path).is_some());
    if !lacks(&schema) || attempt.context.kinds().iter().take(8).any(has_it) {
        return None;
    }
    let crd = attempt.crd(kind)?;
    let summary = format!(
        "{} writes {path}, which CRD {} does not have, so the server drops it without an error",
        attempt.writer(),
        crd.name
    );
    Some(Finding {
        certainty: Certainty::Inferred,
        fields: vec![path.clone()],
        ..Finding::new(CODE, Severity::Warning, crd, summary, drift::upgrade_crd(attempt.context.view))
    })
}
