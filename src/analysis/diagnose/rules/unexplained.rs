//! `unexplained`: an object, or its operator, says that it is failing. This stands only if no other rule can tell why.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;

use crate::analysis::diagnose::facts::{self, LONGEST_BACKOFF, MOMENT, WHILE, is_older, last_write};
use crate::analysis::diagnose::operator::OperatorSearch;
use crate::analysis::diagnose::{Context, Sink, words};
use crate::analysis::family::Family;
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Severity};
use crate::model::object::{Object, State};
use crate::model::text::shortened;

/// In bytes.
const LONGEST_SUMMARY: usize = 440;
const LONGEST_EVIDENCE: usize = 4000;

pub fn check(context: &Context, sink: &mut Sink) {
    // OLM copies a ClusterServiceVersion, with its phase, into every namespace that its operator watches.
    for resource in context.resources().filter(|resource| resource.label("olm.copiedFrom").is_none()) {
        let found = match resource.health.state {
            State::Failed => Some(finding(context, resource)),
            State::Progressing if has_stalled(context, resource) => Some(finding(context, resource)),
            // At rest, an error matters only if a change waits.
            State::Ready | State::Unreported => {
                in_log(context, resource).filter(|found| found.is_alarm() || !resource.health.is_at_rest())
            }
            _ => None,
        };
        if let Some(finding) = found {
            sink.symptom(finding);
        }
    }
    for object in failed_built_ins(context) {
        sink.symptom(built_in(context, object));
    }
}

/// Those whose failure no other rule looks for: the one that was asked about, and a Pod or claim that cannot be resized.
fn failed_built_ins<'c>(context: &'c Context) -> impl Iterator<Item = &'c Arc<Object>> {
    // A StatefulSet's claims are only needed by its family.
    let members = context.families.iter().flat_map(|family| &family.members);
    let is_claim = |object: &Object| object.kind().is("", "PersistentVolumeClaim");
    let claims = members.filter_map(|member| member.lookup.object()).filter(move |object| is_claim(object));
    let mut seen = HashSet::new();
    context.objects.iter().chain(claims).filter(move |object| {
        if object.health.state != State::Failed || !object.kind().is_built_in() || &*object.kind().group == "apps" {
            return false;
        }
        let is_target = context.scope.target() == Some(&object.key);
        let is_reported = if object.kind().is("", "Pod") {
            object.status().says_ready || is_target && facts::is_broken(context, object)
        } else {
            is_target || is_claim(object)
        };
        is_reported && seen.insert(&object.key)
    })
}

fn built_in(context: &Context, object: &Object) -> Finding {
    let severity = if facts::is_of_interest(context, object) { Severity::Warning } else { Severity::Info };
    let said = words::status(object);
    let summary = format!("{} reports {said}.", object.key.short());
    let next = match object.kind().is("", "Pod") && facts::is_broken(context, object) {
        true => facts::pod_remedy(context, object),
        false => "Remove the cause that it names, or take back the change that it cannot carry out.".to_owned(),
    };
    Finding {
        evidence: words::warnings(context, object),
        cause: Some(cause(object, &said)),
        ..Finding::new(Code::Unexplained, severity, object.reference(), summary, next)
    }
}

/// Whether a resource has long said that it is on its way, while it is not ready or its operator fails or is silent.
fn has_stalled(context: &Context, resource: &Object) -> bool {
    // An old observedGeneration is for `not-reconciled` to judge, which knows when it means nothing.
    let is_behind = resource.observed_generation.is_some_and(|seen| Some(seen) < resource.generation);
    if is_behind || facts::lag(context, resource).is_some() {
        return false;
    }
    let is_long = |since: Option<Timestamp>, span| since.is_some() && is_older(context, since, span);
    let status = resource.status();
    if status.says_unready && is_long(status.since, WHILE) {
        return true;
    }
    let since = status.since.or_else(|| last_write(context, resource, "status"));
    match context.complaints().latest(context, resource, since).filter(|complaint| complaint.goes_on()) {
        Some(complaint) => is_long(since, WHILE) || is_long(complaint.seen.first, WHILE),
        // Some resources wait by design, for a first user or an approval.
        None => {
            context.scope.target() == Some(&resource.key) && is_long(last_write(context, resource, "status"), WHILE * 6)
        }
    }
}

/// Many operators say "not ready" all through an ordinary update. Whether this one may still be in one.
fn may_be_settling(context: &Context, resource: &Object, since: Option<Timestamp>, is_explained: bool) -> bool {
    if is_older(context, since, WHILE) {
        return false;
    }
    let is_moving = |member: &Arc<Object>| matches!(member.health.state, State::Progressing | State::Terminating);
    // A dump's clock is the latest time in it, which may be this very one.
    let is_fresh = !context.view.catalog().is_partial() && !is_older(context, since, MOMENT);
    is_fresh
        || !is_explained && !is_older(context, resource.created, MOMENT)
        || !is_older(context, last_write(context, resource, "spec"), WHILE)
        || context.family_of(&resource.key).into_iter().flat_map(Family::own).any(is_moving)
}

/// A reconcile that returns early with an error writes no status, so the resource looks as it did before.
fn in_log(context: &Context, resource: &Object) -> Option<Finding> {
    let complaint = context.complaints().latest(context, resource, None)?;
    let last =
        complaint.seen.last.filter(|last| complaint.goes_on() && !is_older(context, Some(*last), LONGEST_BACKOFF))?;
    let (answered, changed) = (last_write(context, resource, "status"), last_write(context, resource, "spec"));
    if answered.max(changed) > Some(last) {
        return None;
    }
    let is_unanswered = resource.observed_generation.is_none() && changed > answered;
    let summary = format!("The operator of {} keeps failing with: {}.", resource.key.short(), complaint.words());
    let (severity, next) = match is_unanswered {
        true => (Severity::Warning, "Remove that cause. The status does not show it, and may describe an older spec."),
        false => (Severity::Info, "No change is seen to be waiting. Remove that cause before the next one."),
    };
    Some(Finding {
        certainty: Certainty::Inferred,
        evidence: vec![complaint.evidence(context)],
        cause: Some(format!("{} {}", resource.kind(), complaint.words().replace(resource.name(), ""))),
        ..Finding::new(Code::Unexplained, severity, resource.reference(), summary, next.to_owned())
    })
}

fn finding(context: &Context, resource: &Object) -> Finding {
    let status = resource.status();
    let since = status.since.or_else(|| last_write(context, resource, "status"));
    let is_record = resource.is_one_off() && context.scope.target() != Some(&resource.key);
    let is_only_unready = status.state() == State::Failed && !status.states_failure();
    let is_excused = is_record || is_only_unready && may_be_settling(context, resource, since, status.is_explained());
    let severity = if is_excused { Severity::Info } else { Severity::Warning };
    let complaint =
        context.complaints().latest(context, resource, since.and_then(|since| since.checked_sub(MOMENT).ok()));
    let logged = complaint.map(|complaint| complaint.words());

    let whole = words::statement(&status.said.reason, &status.said.message, LONGEST_EVIDENCE);
    let room = LONGEST_SUMMARY.saturating_sub(resource.key.short().len()).max(LONGEST_SUMMARY / 2);
    let more = match &logged {
        Some(logged) if !whole.contains(logged.as_str()) => {
            format!(" Its operator logs: {}.", shortened(logged, room.saturating_sub(whole.len()).max(room / 2)))
        }
        None if !status.is_explained() => " Nothing that was read shows the cause.".to_owned(),
        _ => String::new(),
    };
    let said =
        words::statement(&status.said.reason, &status.said.message, room.saturating_sub(more.len()).max(room / 2));
    let summary = format!("{} reports {said}.{more}", resource.key.short());

    let family = context.family_of(&resource.key).filter(|family| *family.root() == resource.key);
    let members = family.into_iter().flat_map(|family| family.own());
    let troubled: Vec<_> = members.filter(|one| one.key != resource.key && one.health.is_troubled()).take(3).collect();
    let others = status.others.iter().map(|other| words::statement(&other.reason, &other.message, LONGEST_SUMMARY));
    let unsaid = (whole != said).then_some(whole).into_iter().chain(others);
    let mut evidence: Vec<_> = unsaid.map(|text| Evidence::new("status", text)).collect();
    evidence.extend(words::warnings(context, resource));
    evidence.extend(complaint.map(|complaint| complaint.evidence(context)));
    evidence.extend(
        troubled.iter().map(|one| Evidence::new("status", format!("{} is {}", one.key.short(), words::status(one)))),
    );
    Finding {
        related: troubled.iter().map(|member| member.reference()).collect(),
        evidence,
        cause: Some(cause(resource, &format!("{said}{more}"))),
        ..Finding::new(Code::Unexplained, severity, resource.reference(), summary, next(context, resource))
    }
}

/// Objects of a kind share a cause if they say the same, but for their own names, and for times and addresses.
fn cause(object: &Object, said: &str) -> String {
    let is_break = |c: char| !c.is_alphanumeric();
    let own: Vec<_> =
        object.name().split(is_break).chain(object.namespace().unwrap_or_default().split(is_break)).collect();
    let shared =
        said.split(is_break).filter(|word| !own.contains(word) && !word.contains(|c: char| c.is_ascii_digit()));
    format!("{} {}", object.kind(), shared.collect::<Vec<_>>().join(" "))
}

fn next(context: &Context, resource: &Object) -> String {
    let log = match context.operator(resource.kind()) {
        OperatorSearch::Found(operator) => {
            format!("Read the operator's log: {}", words::kubectl(context, &["logs"], &operator.workload.key))
        }
        OperatorSearch::None { .. } => "No workload in the cluster could be tied to this kind.".to_owned(),
        OperatorSearch::Unknown(gap) => format!("The operator could not be looked for: {}.", gap.word()),
    };
    let inputs = context.inputs;
    let unused = [
        (inputs.logs.is_none(), "--logs with a saved log"),
        (inputs.audit.is_none(), "--audit-log for refused requests"),
        (inputs.manifests.is_empty(), "-f with the manifests that it should have"),
        (true, "--watch-for 30s to see writers at work"),
    ];
    let flags: Vec<_> = unused.into_iter().filter(|(is_unused, _)| *is_unused).map(|(_, flag)| flag).collect();
    format!("{log}\nFor more, pass {}.", flags.join(", or "))
}
