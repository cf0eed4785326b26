//! `pruned-field`: a field that someone wants is dropped, or will be, because a schema lacks it.

use std::collections::{BTreeMap, BTreeSet};

use super::{Hit, enclosing_fields};
use crate::analysis::drift::check_first;
use crate::analysis::drift::crd_analysis::CrdAnalysis;
use crate::analysis::drift::inspect::{LossCause, Lossy, Witness};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Severity, listed};
use crate::model::fields::FieldPath;
use crate::model::object::ObjectRef;
use crate::model::schema::{Crd, SchemaPath};

pub(super) fn find(analysis: &CrdAnalysis) -> Vec<Finding> {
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
        findings.extend(fields.finding(analysis, severity, summary, next.to_owned()));
    }
    findings.extend(lossy_versions(analysis));
    findings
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
        let finding = self.hit.finding(analysis, Code::PrunedField, severity, summary, next);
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
        Witness::Source(source) => Some(Evidence::new("manifest", format!("set in {source}"))),
        Witness::Manager(name) => {
            fields.hit.managers.insert(name.clone());
            Some(Evidence::new("managedFields", format!("still claimed by {name}")))
        }
        Witness::Live => None,
    });
    let evidence: Vec<_> = evidence.collect();
    let storage = analysis.installed.as_ref().and_then(|crd| crd.storage_version()).map_or("", |version| &version.name);
    let mut upgrade = None;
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
        ..fields.finding(analysis, severity, summary, next)?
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
            ..Finding::new(Code::PrunedField, Severity::Warning, analysis.reference(), summary, complete(version))
        }
    });
    findings.collect()
}

fn complete(version: &str) -> String {
    format!(
        "add what is missing to {version}, or stop serving {version}, which locks out every client that still uses it"
    )
}
