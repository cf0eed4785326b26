//! Findings for a screen, and the marks that they put beside objects.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::screen::{ScreenInputs, ScreenRequest};
use super::writing::WriteRequest;
use crate::analysis::desired::{self, Comparison};
use crate::analysis::diagnose::{self, Report, Scope};
use crate::analysis::family::Family;
use crate::analysis::finding::{Finding, Severity};

use crate::analysis::store::{Question, View};
use crate::model::object::{GroupKind, Object, ObjectKey};
use crate::ui::present::{Line, Role, count, findings};

/// With more resources than this, a list or the overview is diagnosed only on request.
pub(super) const UNASKED_LIMIT: usize = 2000;

/// A diagnosis of many families reads all of these kinds, so it is not started unasked where there are more than this.
const BULKY: (&[(&str, &str)], u64) = (&[("", "Pod"), ("", "ConfigMap"), ("apps", "ReplicaSet")], 10_000);

#[derive(Clone, Default)]
pub(super) struct Diagnosis {
    pub report: Arc<Report>,
    /// The first warning or error about each object, or about what holds it up.
    pub marks: Arc<HashMap<ObjectKey, usize>>,
    pub comparisons: Arc<Vec<Arc<Comparison>>>,
    pub loading: bool,
    /// Only the operators were judged, since more would have meant reading too much.
    pub skipped: bool,
}

impl Diagnosis {
    pub fn of(view: &View, scope: &Scope, given: &ScreenInputs) -> Self {
        Self::marking(view, diagnose::why(view, scope, &given.inputs))
    }

    /// With what is pending in the family.
    pub fn of_family(view: &View, family: &Family, given: &ScreenInputs) -> Self {
        let survey = desired::family(view, family, &given.inputs.manifests, None);
        let (report, derived) = diagnose::why_and_pending(view, &Scope::Family(family), &given.inputs);
        Self { comparisons: survey.with(&derived).comparisons.into(), ..Self::marking(view, report) }
    }

    /// Only whether the operators work, which costs the same at any size.
    pub fn of_operators(view: &View, scope: &Scope, _: &ScreenInputs) -> Self {
        Self { skipped: true, ..Self::marking(view, diagnose::operators(view, scope)) }
    }

    fn marking(view: &View, report: Report) -> Self {
        let mut marks = HashMap::new();
        for (index, finding) in report.findings.iter().enumerate().filter(|(_, finding)| finding.is_alarm()) {
            for key in [finding.object.key()].into_iter().chain(finding.affects.iter().cloned()) {
                marks.entry(key).or_insert(index);
            }
        }
        Self { report: report.into(), marks: marks.into(), loading: view.is_loading(), ..Self::default() }
    }

    /// As [`Self::of`], after the server has said that there is not too much to read.
    pub fn unasked(view: &View, scope: &Scope, given: &ScreenInputs) -> Self {
        let size = |(group, kind): &(&str, &str)| {
            let resource = view.catalog().get(&GroupKind::new(group, kind))?;
            let path = format!("{}?limit=1", resource.path(resource.version(), scope.namespace(), None));
            view.ask(Question::Table { path, as_of: 0 }).ok()?.body["metadata"]["remainingItemCount"].as_u64()
        };
        if BULKY.0.iter().filter_map(size).fold(0, u64::saturating_add) > BULKY.1 {
            return Self::of_operators(view, scope, given);
        }
        if view.is_loading() {
            return Self { loading: true, ..Self::default() };
        }
        Self::of(view, scope, given)
    }

    /// Takes a newer result, unless it would replace a whole answer with part of one.
    pub fn update(known: &mut Option<Self>, newer: Self) -> bool {
        let is_better =
            !newer.loading || (newer.report.checked > 0 && known.as_ref().is_none_or(|known| known.loading));
        if is_better {
            *known = Some(newer);
        }
        is_better
    }

    pub fn about(&self, key: &ObjectKey) -> Option<&Finding> {
        self.report.findings.get(self.marks.get(key).copied().or_else(|| self.report.outages.about(key))?)
    }

    /// What stands in place of the mark of an object's health, if anything.
    pub fn mark(&self, object: &Object) -> Option<Line> {
        let mark = self.about(&object.key).map(|finding| findings::mark(finding.severity));
        mark.or_else(|| findings::doubt(&self.report, object.kind(), object.health.state))
    }

    /// Whether every object has a mark of the same severity in both.
    pub fn marks_as(&self, other: &Self) -> bool {
        let severities = |of: &Self| of.report.findings.iter().map(|finding| finding.severity).collect::<Vec<_>>();
        self.marks == other.marks
            && self.report.outages == other.report.outages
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

/// A finding's mark and code.
pub(super) fn badge(finding: &Finding) -> Line {
    let role = if finding.severity == Severity::Error { Role::Error } else { Role::Warning };
    findings::mark(finding.severity).and(role, finding.code.to_string())
}

/// Asks for a finding's repair, or for the other ways to mend it.
pub(super) fn fix(finding: Option<&Finding>) -> ScreenRequest {
    match finding {
        Some(finding) => ScreenRequest::Write(WriteRequest::Fix(Arc::new(finding.clone()))),
        None => ScreenRequest::Say(Line::new(Role::Info, "There is no finding to fix.")),
    }
}
