//! `unexplained`: a resource is not well, and gives no reason. `reported_failure` finds these as it reads the statuses.

use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::operator::OperatorSearch;
use crate::analysis::diagnose::trail::references;
use crate::analysis::diagnose::{Context, facts, words};
use crate::analysis::finding::{Code, Finding, Goal, Severity};
use crate::model::object::Object;

pub const CODE: Code = Code("unexplained");

pub struct Unexplained;

impl Rule for Unexplained {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "A resource is not well and gives no reason.",
            means: "Nothing that was read shows a cause.",
            action: "Read the operator's log in the Logs tab. Pass a saved log with `--logs`, or an audit log with \
                `--audit-log`.",
            found: &[
                "[The status](families.md#when-it-is-a-finding).",
                "The resource that you asked about, if it is progressing and its status is an hour old.",
            ],
        }
    }
}

/// With no reason of its own, whatever holds the resource up explains it.
pub fn finding(context: &Context, resource: &Object, summary: &str) -> Finding {
    let (key, inputs) = (&resource.key, context.inputs);
    let unused = [
        (inputs.logs.is_none(), "--logs with a saved log"),
        (inputs.audit.is_none(), "--audit-log for refused requests"),
        (inputs.manifests.is_empty(), "-f with the manifests that it should have"),
        (true, "--watch-for 30s to see writers at work"),
    ];
    let flags: Vec<_> = unused.into_iter().filter(|(is_unused, _)| *is_unused).map(|(_, flag)| flag).collect();
    let look = where_to_look(context, resource);
    let next = format!("Nothing that was read shows the cause. {look}\nFor more, pass {}.", flags.join(", or "));
    Finding::new(CODE, Severity::Warning, resource.reference(), summary.to_owned(), next)
        .waiting_on([Goal::CleanStatus(key.clone())])
        .waiting_on(references::of(context.view, resource).into_iter().map(|named| Goal::Ready(named.key)))
        .waiting_on(facts::awaited_members(context, key))
        .waiting_on([Goal::Reconcile(key.clone())])
}

pub fn where_to_look(context: &Context, resource: &Object) -> String {
    match context.operator_for(&resource.key) {
        OperatorSearch::Found(operator) => {
            format!("The operator's log may say more: {}", words::kubectl(context, &["logs"], &operator.workload.key))
        }
        OperatorSearch::None { .. } => "No workload in the cluster could be tied to this kind.".to_owned(),
        OperatorSearch::Unknown(gap) => format!("The operator could not be looked for: {}.", gap.word()),
    }
}
