//! Root causes: what is looked at, the rules that judge it, and the chain of their findings.

mod budget;
mod chain;
mod context;
pub mod crds;
mod evidence;
mod facts;
pub mod faults;
mod judge;
mod kept;
mod merge;
mod onset;
pub mod operator;
mod outages;
mod pending;
mod story;
mod subjects;
mod trail;
mod verdict;
mod ways;
mod words;

use std::sync::Arc;

use context::Context;
pub use evidence::Dismissed;
use jiff::SignedDuration;
pub use kept::KeptReport;
pub use outages::{Outages, outage_in};
use serde::Serialize;
pub use story::{cast, story};
pub use verdict::Verdict;
pub use ways::{Fixing, Recovery, judged_again, ways};

use self::faults::Rule;
use self::operator::Operator;
use crate::analysis::desired::{Comparison, Manifests};
use crate::analysis::family::Family;
use crate::analysis::finding::Finding;
use crate::analysis::logs::Digest;
use crate::analysis::store::{Query, Unchecked, View};
use crate::model::object::{GroupKind, ObjectKey, Selector};

/// A working controller shows some sign of having seen a change within this time.
pub const REACTION: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, Debug)]
pub enum Scope<'a> {
    /// The family of one object, which need not be readable.
    Resource(ObjectKey),
    /// A family that was built already in this pass.
    Family(&'a Family),
    /// The families of the objects that a query finds.
    Kind(Query),
    /// Everything in a namespace, or in the cluster, that has these labels.
    Namespace { namespace: Option<String>, selector: Selector },
    /// What the manifests would change. The namespace is where to look if not everywhere is allowed.
    Release { namespace: Option<String> },
}

/// What the admin passed beside the cluster.
#[derive(Clone, Default)]
pub struct Inputs {
    pub manifests: Manifests,
    pub logs: Option<Digest>,
    pub audit: Option<Digest>,
    /// The workload that is the operator, whatever the search for one would find.
    pub operator: Option<operator::WorkloadName>,
    /// Whether the report is to list what was dismissed.
    pub explain: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub verdict: Verdict,
    /// What the verdict rests on, in a sentence.
    pub summary: String,
    /// The causes, the one that matters most first. Each holds its effects.
    pub findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dismissed: Option<Vec<Dismissed>>,
    pub unchecked: Vec<Unchecked>,
    pub operators: Vec<Arc<Operator>>,
    /// How many objects were judged.
    pub checked: usize,
    /// The object or the namespace that was asked about, if it does not exist.
    #[serde(skip)]
    pub absent: Option<ObjectKey>,
    /// Something changed so recently that it cannot be judged until [`REACTION`] has passed.
    #[serde(skip)]
    pub provisional: bool,
    #[serde(skip)]
    pub outages: Outages,
}

/// Judges what is held so far. The report is final once the view is no longer loading.
pub fn why(view: &View, scope: &Scope, inputs: &Inputs) -> Report {
    Context::gather(view, scope, inputs).as_ref().map(report).unwrap_or_default()
}

/// As [`why`], with the pending changes that nothing stores.
pub fn why_and_pending(view: &View, scope: &Scope, inputs: &Inputs) -> (Report, Vec<Arc<Comparison>>) {
    let Some(context) = Context::gather(view, scope, inputs) else { return Default::default() };
    let report = report(&context);
    let pending = pending::of(&context, &report.findings);
    (report, pending)
}

fn report(context: &Context) -> Report {
    report_of(context, chain::build(context, judge::everything(context)))
}

fn report_of(context: &Context, mut findings: Vec<Finding>) -> Report {
    let Context { view, scope, inputs, .. } = *context;
    let mut unchecked = [context.unchecked.take(), context.budget.borrow().unchecked(), view.unchecked()].concat();
    unchecked.sort();
    unchecked.dedup();
    // After the gaps are taken, since a user who may not read namespaces misses nothing by it.
    let namespace = scope.namespace().filter(|_| context.objects.is_empty());
    let namespace = namespace.map(|name| ObjectKey::new(GroupKind::core("Namespace"), None, name));
    let absent = scope.target().cloned().or(namespace).filter(|key| view.get_metadata(key).is_absent());
    unchecked.extend(onset::explain(context, &mut findings));
    let mut report = Report {
        absent,
        outages: Outages::of(context, &findings),
        dismissed: inputs.explain.then(|| evidence::dismissed(context, &findings)),
        findings,
        unchecked,
        operators: context.operators().to_vec(),
        provisional: context.is_provisional.get(),
        checked: context.objects.len().max(inputs.manifests.iter().len()),
        ..Report::default()
    };
    (report.verdict, report.summary) = verdict::of(context, &report);
    report
}

/// For a long list: the resources that say that they are in trouble, and the operators. It proves nothing of the others.
pub fn troubled(view: &View, scope: &Scope, inputs: &Inputs) -> Report {
    let context = Context::of_troubled(view, scope, inputs);
    context.as_ref().map_or_else(|| operators(view, scope, inputs.operator.clone()), report)
}

/// Only whether the operators work, for a screen that gives no causes.
pub fn operators(view: &View, scope: &Scope, operator: Option<operator::WorkloadName>) -> Report {
    let inputs = Inputs { operator, ..Inputs::default() };
    let context = Context::of_operators(view, scope, &inputs);
    let findings = chain::build(&context, faults::operator_down::OperatorDown.in_cluster(&context));
    Report { outages: Outages::of(&context, &findings), findings, ..Report::default() }
}
