//! The timeline of a family together with its operators, its CRDs and its findings.

use std::collections::BTreeSet;

use crate::analysis::definitions::{crd_key, crd_name};
use crate::analysis::diagnose::Report;
use crate::analysis::family::Family;
use crate::analysis::finding::Finding;
use crate::analysis::projects::olm;
use crate::analysis::store::{Unchecked, View};
use crate::analysis::timeline::{self, Telling, Timeline, TimelineRow, What};
use crate::model::object::ObjectKey;

/// The objects of a family's story, the most important first. `report` is its diagnosis.
pub fn cast(view: &View, family: &Family, report: &Report) -> Vec<ObjectKey> {
    let mut keys = vec![family.root().clone()];
    for operator in &report.operators {
        keys.extend([&operator.workload.key, &operator.account].into_iter().chain(&operator.role).cloned());
        keys.extend(olm::csvs_of(view, &operator.workload));
        keys.extend(operator.pods(view).objects.iter().map(|pod| pod.key.clone()));
    }
    let kinds = family.own().map(|object| object.kind()).chain(report.operators.iter().map(|one| &one.kind));
    let crds = kinds.collect::<BTreeSet<_>>().into_iter().filter(|kind| !olm::is_csv(kind));
    keys.extend(crds.filter_map(|kind| crd_name(view, kind)).map(|name| crd_key(&name)));
    keys.extend(family.members.iter().map(|member| member.key.clone()));
    keys
}

pub fn story(view: &View, family: &Family, report: &Report, telling: Telling) -> Timeline {
    let began = |finding: &Finding| {
        let (at, is_first_sight) = finding.onset()?;
        let row = TimelineRow::once(&finding.object.key(), at, What::Began { code: finding.code.0, is_first_sight });
        Some(TimelineRow { message: finding.summary.clone(), ..row })
    };
    let findings = report.findings.iter().filter(|finding| finding.is_alarm()).filter_map(began).collect();
    let mut timeline = timeline::tell(view, &cast(view, family, report), findings, telling);
    if report.operators.is_empty() && !family.root().kind.is_built_in() {
        let why = "no operator was found; name it with --operator".to_owned();
        timeline.unchecked.push(Unchecked { what: "the operator's upgrades".to_owned(), why });
    }
    timeline
}
