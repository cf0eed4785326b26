//! `change-ignored`: the operator is done with a change of the spec, and the children do not have it.

use crate::analysis::desired;
use crate::analysis::desired::DesiredSource;
use crate::analysis::diagnose::facts::{BUSY_CONTROLLER, is_older, last_write};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::trail::spec;
use crate::analysis::diagnose::trail::spec::Unmet;
use crate::analysis::diagnose::{Context, facts, words};
use crate::analysis::finding::{Certainty, Code, Finding, Goal, Severity};
use crate::model::object::Object;

pub const CODE: Code = Code("change-ignored");

pub struct ChangeIgnored;

impl Rule for ChangeIgnored {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            means: "The spec of a resource asks for an image or an amount, its children have another, and the operator \
                is not working on it.",
            found: "From an image of the same repository with another tag, or an amount of memory, CPU or storage, in \
                the spec and in the Pod templates below. At once if the operator says that it has handled the \
                spec, and otherwise after 2 minutes.",
            action: "See in the operator's manual whether the field can change. If not, change the child too, or create \
                the resource again.",
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        context.resources().filter_map(|resource| finding(context, resource)).collect()
    }
}

fn finding(context: &Context, resource: &Object) -> Option<Finding> {
    let is_changed =
        resource.generation > Some(1) && !resource.health.is_at_rest() && resource.deleting_since.is_none();
    // A workload that is on its way may be why the operator holds the change back.
    let is_moving = || {
        context
            .below(&resource.key)
            .filter_map(|member| member.lookup.object())
            .any(|one| one.kind().is_built_in() && one.health.is_troubled())
    };
    if !is_changed || resource.health.is_troubled() || is_moving() {
        return None;
    }
    let stamps: Vec<_> =
        context.below(&resource.key).filter_map(|member| Some(member.lookup.object()?.content_stamp())).collect();
    let unmet = context.view.memo((&resource.key, resource.content_stamp(), stamps), || spec::unmet(context, resource));
    let Unmet { field, wanted, actual, child } = Option::clone(&unmet)?;
    let changed = last_write(context, resource, "spec");
    let is_answered = resource.observed_generation == resource.generation
        || desired::recorded(resource).iter().any(|record| matches!(record.source, DesiredSource::Handled { .. }));
    let is_overdue = if is_answered {
        facts::had_time_to_react(context, changed)
    } else {
        is_older(context, changed, BUSY_CONTROLLER)
    };
    if !is_overdue || facts::lag(context, resource).is_some() || !facts::switches(context, resource).is_empty() {
        return None;
    }
    let name = resource.key.short();
    let summary = format!(
        "{name} asks for {wanted} in {field}, but {} still has {actual}, and the operator shows no work on it.",
        child.key.short()
    );
    let next = format!(
        "Some operators apply such a field only when they create a child, or only in a maintenance window. See what its manual says. Otherwise change the child too: {}",
        words::kubectl(context, &["edit"], &child.key)
    );
    Some(Finding {
        certainty: Certainty::Inferred,
        fields: vec![field],
        related: vec![child.reference()],
        blocks: vec![Goal::Ready(resource.key.clone())],
        waits_on: vec![Goal::Write(child.key.clone()), Goal::Reconcile(resource.key.clone())],
        ..Finding::new(CODE, Severity::Warning, resource.reference(), summary, next)
    })
}
