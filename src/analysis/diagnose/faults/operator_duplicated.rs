//! `operator-duplicated`: two copies of an operator work on the same resources.

use std::sync::Arc;

use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::operator::Operator;
use crate::analysis::diagnose::{Context, facts, words};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Goal, Identity, ReadFrom, Severity};
use crate::model::object::{Object, State};

pub const CODE: Code = Code("operator-duplicated");

pub struct OperatorDuplicated;

impl Rule for OperatorDuplicated {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "Children change back and forth, often after an install in a second namespace.",
            means: "Two copies of an operator work on the same resources. They may undo each other's writes.",
            action: "Scale the copy that you do not want to 0, or give each copy its own namespaces.",
            found: &[
                "Two ready workloads run one program, and both may write the kind in a namespace. No class, selector \
                    or shared leader election divides the work.",
                "It is an error if a child is seen to be rewritten. It is a warning if a resource has failed and the \
                    versions of the copies differ. Otherwise it is `info`.",
            ],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let copied = context.kinds().iter().filter_map(|kind| context.operator(kind).found().cloned());
        let mut findings = Vec::new();
        for first in copied.filter(|first| !first.copies.is_empty()) {
            for resource in context.resources().filter(|resource| *resource.kind() == first.kind) {
                findings.extend(rivals(context, resource).map(|pair| finding(context, resource, &pair)));
            }
        }
        findings
    }
}

/// A resource's operator, and another copy that takes it on too.
pub fn rivals(context: &Context, resource: &Object) -> Option<[Arc<Operator>; 2]> {
    let (first, own) = (context.operator(resource.kind()).found()?.clone(), context.operator_of(&resource.key)?);
    let other =
        [&first].into_iter().chain(&first.copies).find(|other| own.competes_with(other, resource.namespace()))?;
    Some([own.clone(), other.clone()])
}

/// So many writes that go back to an earlier value are no rollout.
const REVERTS: usize = 2;

fn finding(context: &Context, resource: &Object, pair: &[Arc<Operator>; 2]) -> Finding {
    let own = context
        .histories()
        .iter()
        .filter(|history| context.resource_of(&history.object.key).is_some_and(|its| its.key == resource.key));
    let rewritten = own.into_iter().find_map(|history| {
        let (path, _) = history.by_field().into_iter().find(|(path, edits)| {
            let next = edits.iter().zip(edits.iter().skip(1));
            let reverts = next.filter(|((_, one), (_, next))| one.change.before() == next.change.after());
            path.is_under(&["spec"]) && !history.object.kind().is_pod() && reverts.count() >= REVERTS
        })?;
        Some((&history.object, path.clone()))
    });
    let name = |copy: &Arc<Operator>| match &copy.version {
        Some(version) => format!("{} ({version})", copy.object),
        None => copy.object.to_string(),
    };
    let mut summary = format!(
        "Two copies of the operator both work on {}: {} and {}.",
        resource.key.short(),
        name(&pair[0]),
        name(&pair[1])
    );
    let mut blocks = facts::held_by(context, &resource.key);
    let severity = match &rewritten {
        Some((child, path)) => {
            summary += &format!(" {} of {} goes back and forth.", words::field(path), child.key.short());
            blocks.extend(facts::held_by(context, &child.key));
            blocks.push(Goal::Run(child.key.clone()));
            Severity::Error
        }
        None if resource.health.state == State::Failed && pair[0].version != pair[1].version => Severity::Warning,
        None => Severity::Info,
    };
    let next = "Scale the copy that you do not want to 0, or give each its own namespaces. Uninstalling one can delete the CRDs, and every resource with them.";
    Finding {
        certainty: Certainty::Inferred,
        related: vec![pair[1].object.clone(), resource.reference()],
        evidence: pair
            .iter()
            .map(|copy| Evidence::new(ReadFrom::Operator, format!("{}: {}", copy.object, copy.reasons.join("; "))))
            .collect(),
        identity: Identity::of((&pair[0].object, &pair[1].object)),
        blocks,
        ..Finding::new(CODE, severity, pair[0].object.clone(), summary, next.to_owned())
    }
}
