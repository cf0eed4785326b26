//! Findings, and the marks that they put beside objects.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::{Line, Role, count, findings, tree};
use crate::analysis::desired::{self, Comparison};
use crate::analysis::diagnose::{self, Inputs, Report, Scope, Verdict};
use crate::analysis::family::Family;
use crate::analysis::finding::{Finding, Severity};
use crate::analysis::store::View;
use crate::model::object::{Object, ObjectKey, State};

#[derive(Clone, Default)]
pub struct Diagnosis {
    pub report: Arc<Report>,
    /// The gravest finding about each object, or about what holds it up.
    pub marks: Arc<HashMap<ObjectKey, usize>>,
    pub comparisons: Arc<Vec<Arc<Comparison>>>,
    pub loading: bool,
    /// Resources that say that they are well were not judged.
    pub skipped: bool,
    /// Some list could not be read, so nothing is proved.
    pub has_gaps: bool,
}

impl Diagnosis {
    pub fn of(view: &View, scope: &Scope, inputs: &Inputs) -> Self {
        Self::marking(view, diagnose::why(view, scope, inputs))
    }

    /// With what is pending in the family.
    pub fn of_family(view: &View, family: &Family, inputs: &Inputs) -> Self {
        let survey = desired::family(view, family, &inputs.manifests, None);
        let (report, derived) = diagnose::why_and_pending(view, &Scope::Family(family), inputs);
        Self { comparisons: survey.with(&derived).comparisons.into(), ..Self::marking(view, report) }
    }

    /// Only whether the operators work, which costs the same at any size.
    pub fn of_operators(view: &View, scope: &Scope, inputs: &Inputs) -> Self {
        Self { skipped: true, ..Self::marking(view, diagnose::operators(view, scope, inputs.operator.clone())) }
    }

    /// For a long list.
    pub fn of_troubled(view: &View, scope: &Scope, inputs: &Inputs) -> Self {
        Self { skipped: true, ..Self::marking(view, diagnose::troubled(view, scope, inputs)) }
    }

    /// What another screen has found, until this one has looked for itself.
    pub fn borrowed(finding: &Finding) -> Self {
        Self { loading: true, ..Self::marked(Report { findings: vec![finding.clone()], ..Report::default() }) }
    }

    pub fn marking(view: &View, report: impl Into<Arc<Report>>) -> Self {
        Self { loading: view.is_loading(), has_gaps: !view.unchecked().is_empty(), ..Self::marked(report) }
    }

    fn marked(report: impl Into<Arc<Report>>) -> Self {
        let report = report.into();
        let mut marks: HashMap<_, usize> = HashMap::new();
        for (index, finding) in report.findings.iter().enumerate().filter(|(_, finding)| finding.is_alarm()) {
            for key in finding.chain().map(|(_, one)| one.object.key()).chain(finding.affects.iter().cloned()) {
                let known = marks.entry(key).or_insert(index);
                if report.findings.get(*known).is_some_and(|known| known.severity < finding.severity) {
                    *known = index;
                }
            }
        }
        Self { report, marks: marks.into(), ..Self::default() }
    }

    /// Not if it would replace a whole answer with part of one.
    pub fn improves_on(&self, known: Option<&Self>) -> bool {
        !self.loading || (self.report.checked > 0 && known.is_none_or(|known| known.loading))
    }

    /// Takes a newer result if it is better, and says so.
    pub fn update(known: &mut Option<Self>, newer: Self) -> bool {
        let is_better = newer.improves_on(known.as_ref());
        if is_better {
            *known = Some(newer);
        }
        is_better
    }

    pub fn about(&self, key: &ObjectKey) -> Option<&Finding> {
        self.report.findings.get(self.marks.get(key).copied().or_else(|| self.report.outages.about(key))?)
    }

    /// The custom resources whose health is proved. None unless all was read and judged.
    pub fn proven(&self) -> Option<&HashSet<ObjectKey>> {
        (!self.loading && !self.skipped && !self.has_gaps).then_some(&self.report.outages.proven)
    }

    /// Whether every object has a mark of the same severity in both.
    pub fn marks_as(&self, other: &Self) -> bool {
        let severities = |of: &Self| of.report.findings.iter().map(|finding| finding.severity).collect::<Vec<_>>();
        self.marks == other.marks
            && self.report.outages.workloads == other.report.outages.workloads
            && self.report.outages.kinds == other.report.outages.kinds
            && severities(self) == severities(other)
    }

    /// `1 error, 2 warnings`.
    pub fn tally(&self) -> Line {
        let mut counts = BTreeMap::new();
        self.report.findings.iter().for_each(|finding| *counts.entry(finding.severity).or_default() += 1);
        let part =
            |severity, role, noun| counts.get(&severity).map(|n| Line::new(role, format!("  {}", count(*n, noun))));
        let parts = [part(Severity::Error, Role::Error, "error"), part(Severity::Warning, Role::Warning, "warning")];
        parts.into_iter().flatten().fold(Line::blank(), Line::then)
    }
}

/// The mark beside an object. What a custom resource says of itself is not enough for a tick.
pub fn mark(diagnosis: Option<&Diagnosis>, object: &Object) -> Line {
    if let Some(finding) = diagnosis.and_then(|diagnosis| diagnosis.about(&object.key)) {
        return findings::mark(finding.severity);
    }
    if object.kind().is_built_in() || object.health.state != State::Ready {
        return tree::health_mark(object);
    }
    let doubt = diagnosis.and_then(|diagnosis| findings::doubt(&diagnosis.report, object.kind(), State::Ready));
    let is_proven = diagnosis.and_then(Diagnosis::proven).is_some_and(|proven| proven.contains(&object.key));
    doubt.unwrap_or_else(|| Line::mark(if is_proven { State::Ready } else { State::Unreported }))
}

/// As [`mark`], in the family that was diagnosed. The root's mark is the verdict.
pub fn mark_in(family: &Family, diagnosis: Option<&Diagnosis>, object: &Object) -> Line {
    if object.key == *family.root() { root_mark(diagnosis, object) } else { mark(diagnosis, object) }
}

fn root_mark(diagnosis: Option<&Diagnosis>, root: &Object) -> Line {
    let report =
        diagnosis.filter(|found| !found.loading && found.about(&root.key).is_none()).map(|found| &found.report);
    match report.filter(|_| root.health.state <= State::Ready).map(|report| (report.verdict, report)) {
        Some((Verdict::Failing, report)) => {
            findings::mark(report.findings.iter().map(|finding| finding.severity).max().unwrap_or(Severity::Info))
        }
        Some((Verdict::UnderWay, _)) => Line::mark(State::Progressing),
        Some((Verdict::Unknown, report)) => {
            findings::doubt(report, root.kind(), root.health.state).unwrap_or_else(|| Line::mark(State::Unreported))
        }
        Some((Verdict::Settled, _)) => tree::health_mark(root),
        None => mark(diagnosis, root),
    }
}

/// Where a finding of another diagnosis stands in this one: as a cause, as an effect, or merged with its like.
pub fn place_of(wanted: &Finding, findings: &[Finding]) -> Option<usize> {
    let is_it = |found: &Finding| found.code == wanted.code && found.object == wanted.object;
    let exact = findings.iter().position(|found| is_it(found) && found.fields == wanted.fields);
    let within = || findings.iter().position(|found| found.chain().any(|(_, one)| is_it(one)));
    exact.or_else(within).or_else(|| findings.iter().position(|found| found.code == wanted.code))
}

/// A finding's mark and code.
pub fn badge(finding: &Finding) -> Line {
    findings::mark(finding.severity).and(findings::role(finding.severity), finding.code.to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_resource_that_says_ready_has_a_tick_only_from_a_whole_diagnosis_that_proves_it() {
        let value = json!({"apiVersion": "a.example/v1", "kind": "Thing", "metadata": {"name": "x"}, "status": {"phase": "Ready"}});
        let (thing, mut report) = (Object::from_value(&value).unwrap(), Report::default());
        let has_tick = |diagnosis: Option<&Diagnosis>| mark(diagnosis, &thing) == Line::mark(State::Ready);
        assert!(!has_tick(None) && !has_tick(Some(&Diagnosis::default())));
        report.outages.proven.insert(thing.key.clone());
        let whole = Diagnosis::marked(report);
        assert!(has_tick(Some(&whole)));
        assert!(!has_tick(Some(&Diagnosis { loading: true, ..whole.clone() })));
        assert!(!has_tick(Some(&Diagnosis { skipped: true, ..whole.clone() })));
        assert!(!has_tick(Some(&Diagnosis { has_gaps: true, ..whole })));
    }
}
