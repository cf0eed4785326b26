//! The drift of whole CRDs, for `crds` and the CRD tab.

pub(super) mod gate;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use crate::analysis::desired::Manifests;
use crate::analysis::diagnose::faults::{RULES, write_refused};
use crate::analysis::diagnose::words;
use crate::analysis::drift;
use crate::analysis::drift::{Candidates, CrdAnalysis, Incoming, Purpose};
use crate::analysis::finding::{Finding, Goal, Severity};
use crate::analysis::store::{Gap, Query, Unchecked, View};
use crate::model::object::GroupKind;
use crate::model::schema::Crd;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CrdReport {
    pub name: String,
    /// `None` if it is not installed, or with a gap, not known.
    pub installed: Option<Arc<Crd>>,
    /// Whether the CRD itself was read. If not, only its served versions are known.
    #[serde(skip)]
    pub is_whole: bool,
    /// How many resources were checked.
    pub resources: usize,
    /// Who wrote resources in each version.
    pub managers: BTreeMap<String, BTreeSet<String>>,
    pub incoming: Vec<Incoming>,
    /// Why the CRD, or else some of its resources, could not be read.
    #[serde(skip)]
    pub gap: Option<Gap>,
    #[serde(skip)]
    pub findings: Vec<Finding>,
    #[serde(skip)]
    pub unchecked: Vec<Unchecked>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CrdSurvey {
    /// Of all CRDs, the gravest first.
    pub findings: Vec<Finding>,
    pub unchecked: Vec<Unchecked>,
    pub crds: Vec<CrdReport>,
}

/// One CRD and all its resources. `namespace` is where to look when the user may not look everywhere.
pub fn report(view: &View, name: &str, manifests: &Manifests, namespace: Option<&str>) -> CrdReport {
    CrdReport::of(view, name, &Candidates::gather(view, manifests, &[], namespace), namespace)
}

/// The CRD of this name, or else those that the manifests touch, or else all.
pub fn survey(view: &View, name: Option<&str>, manifests: &Manifests, namespace: Option<&str>) -> CrdSurvey {
    let names = match name {
        Some(name) => [name.to_owned()].into(),
        None if manifests.is_empty() => all_names(view),
        None => drift::names_in(view, manifests),
    };
    let candidates = Candidates::gather(view, manifests, &[], namespace);
    let mut crds: Vec<_> = names.iter().map(|name| CrdReport::of(view, name, &candidates, namespace)).collect();
    // An error on the CRD itself is a refusal that was foreseen, with more to say than the server.
    let is_foreseen = |report: &CrdReport| {
        report.findings.iter().any(|it| it.severity == Severity::Error && *it.object.name == *report.name)
    };
    let open: Vec<_> = crds.iter().filter(|report| !is_foreseen(report)).map(|report| report.name.as_str()).collect();
    for refused in write_refused::of_crds(view, manifests, &open) {
        if let Some(report) = crds.iter_mut().find(|report| *report.name == *refused.object.name) {
            let write = Goal::Write(refused.object.key());
            report.findings.insert(0, words::punctuated(refused.blocking([write])));
        }
    }

    for report in crds.iter_mut().filter(|_| !manifests.is_empty()) {
        report.findings.iter_mut().for_each(|finding| gate::weigh(manifests, finding));
    }

    let mut of_files = gravest_first(RULES.iter().flat_map(|rule| rule.in_manifests(view, manifests)));
    of_files.retain(|finding| {
        let kind = finding.object.key().kind;
        name.is_none() && (kind == GroupKind::crd() || !kind.is_built_in())
    });
    let findings = gravest_first(crds.iter().flat_map(|report| report.findings.clone()).chain(of_files));
    let unchecked = crds.iter().flat_map(|report| report.unchecked.clone()).chain(view.unchecked()).collect();
    CrdSurvey { findings, unchecked, crds }
}

fn gravest_first(findings: impl Iterator<Item = Finding>) -> Vec<Finding> {
    let mut findings: Vec<_> = findings.map(words::punctuated).collect();
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    findings
}

fn all_names(view: &View) -> BTreeSet<String> {
    let listing = view.list(Query::new(GroupKind::crd(), None));
    match listing.gap {
        Some(Gap::Loading) => BTreeSet::new(),
        Some(Gap::Failed(_)) => {
            let custom = view.catalog().resources().iter().filter(|resource| !resource.kind.is_built_in());
            custom.map(|resource| resource.full_name()).collect()
        }
        None | Some(Gap::NotHeld) => listing.objects.iter().map(|crd| crd.name().to_owned()).collect(),
    }
}

impl CrdReport {
    fn of(view: &View, name: &str, candidates: &Candidates, namespace: Option<&str>) -> Self {
        let analysis = CrdAnalysis::gather(view, name, candidates, Purpose::Survey, namespace);
        let writers = analysis.examined.iter().flat_map(|resource| &resource.inspection.writers);
        let mut managers: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (version, manager) in writers.map(|it| (&it.version, &it.manager)).collect::<BTreeSet<_>>() {
            managers.entry(version.clone()).or_default().insert(manager.clone());
        }
        Self {
            findings: gravest_first(RULES.iter().flat_map(|rule| rule.in_crd(&analysis))),
            unchecked: analysis.unchecked(),
            is_whole: analysis.whole_crd().is_some(),
            resources: analysis.examined.len(),
            managers,
            name: analysis.name,
            installed: analysis.installed,
            incoming: analysis.incoming,
            gap: analysis.gap,
        }
    }
}
