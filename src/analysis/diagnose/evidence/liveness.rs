//! Whether an error still holds, and if not, why not.
//!
//! Logs and events outlive their causes, and managedFields times are whole seconds. So only what
//! happened in a later second than the last repeat counts as having come after it.

use jiff::{SignedDuration, Timestamp};

use crate::analysis::diagnose::evidence::{Channel, Dismissal, RefusedWrite, Sighting, errors};
use crate::analysis::diagnose::facts::{BUSY_CONTROLLER, LONGEST_BACKOFF};
use crate::analysis::diagnose::{Context, facts};
use crate::analysis::logs::Level;
use crate::model::fields::{FieldPath, ManagedEntry};
use crate::model::object::{Object, State};
use crate::model::refusal::{Refusal, RefusalKind};

/// Some frameworks give up retrying. But a resource that has done without the write for this long does not need it.
const FORGOTTEN: SignedDuration = SignedDuration::from_hours(6);
/// How long a new resource takes to get its children.
pub const SETTLING: SignedDuration = SignedDuration::from_mins(1);
/// Retries start within milliseconds, so a shorter run may be one stumble.
const BURST: SignedDuration = SignedDuration::from_secs(5);

/// `Ok` while it holds.
pub type Liveness = Result<(), Dismissal>;

/// The object whose state shows whether an error still matters.
pub struct Stake<'a> {
    pub subject: Option<&'a Object>,
    pub is_troubled: bool,
    /// The error is the operator's as a whole, and the subject only stands for all its resources.
    pub is_shared: bool,
}

fn unless(is_over: bool, why: Dismissal) -> Liveness {
    if is_over { Err(why) } else { Ok(()) }
}

pub fn of_error(context: &Context, object: &Object, error: &Sighting<String>) -> Liveness {
    let stake = Stake { subject: Some(object), is_troubled: object.health.is_troubled(), is_shared: false };
    unless(error.seen.recovered, RECOVERED)?;
    not_overcome(context, error, &stake)?;
    // What was said once stays true of a failure that began with it, and of a resource that is never looked at again.
    let is_its_start = |(failed, last): (Timestamp, Timestamp)| failed.duration_until(last).abs() <= SETTLING;
    let is_logged = matches!(error.channel, Channel::Log { .. }) && error.seen.about.name.is_some();
    if is_logged && object.health.is_silent() && context.operator_of(&object.key).is_some_and(|its| its.only_watches) {
        return Ok(());
    }
    let began_with_it = is_logged
        && object.health.state == State::Failed
        && facts::failing_since(context, object).zip(error.seen.last).is_some_and(is_its_start);
    not_faded(error, &stake, began_with_it)
}

const RECOVERED: Dismissal = "the log has a later success";

/// A refusal is over for the same reasons as any error, and also once the write has got through.
pub fn of_write(attempt: &RefusedWrite) -> Liveness {
    let (sighting, seen) = (&attempt.sighting, &attempt.sighting.seen);
    // A pruned field is lost in a write that succeeds.
    if sighting.is_standing() || matches!(seen.said.cause, RefusalKind::Pruned(_)) {
        return Ok(());
    }
    // A success after which the refusal has come back before may be that of another write.
    let is_trusted = seen.relapses == 0 || seen.request.is_some() || seen.said.cause == RefusalKind::Modified;
    unless(seen.recovered && is_trusted, RECOVERED)?;
    if let Some(workload) = attempt.workload() {
        let is_event = matches!(sighting.channel, Channel::Event { .. });
        unless(
            !workload.health.is_troubled() || (is_event && has_its_pods(attempt, workload)),
            "the workload has its Pods",
        )?;
        return unless(is_event && has_stopped(sighting), STOPPED);
    }
    if let (Channel::Event { reason, .. }, Some(holder)) = (&sighting.channel, &attempt.holder) {
        let has_started = holder.kind().is_pod() && reason.starts_with("Failed") && !holder.health.is_troubled();
        unless(has_started, "the Pod has started since")?;
    }
    let is_aside = seen.said.cause == RefusalKind::NotServed && seen.level.is_some_and(|level| level <= Level::Info);
    unless(
        is_aside && !attempt.is_troubled(),
        "it is not logged as a warning or an error, and its resource is not in trouble",
    )?;
    unless(was_withdrawn(attempt), "the change that led to it was taken back")?;
    let Some(last) = seen.last else { return Ok(()) };
    let stake = attempt.stake();
    not_overcome(attempt.context, sighting, &stake)?;
    let is_written = was_written(attempt, |time| is_later(&stake, time, last))
        || (!stake.is_troubled && was_written(attempt, |time| is_after(time, last) && time >= last_change(attempt)));
    unless(is_written, "its writer wrote the object later")?;
    if predates(&stake, last) {
        unless(was_changed_quietly(attempt, last), "the resource was changed later, and was not refused again")?;
        unless(was_replaced(attempt, last), "the object was created later")?;
    }
    Ok(())
}

fn not_overcome<Said>(context: &Context, sighting: &Sighting<Said>, stake: &Stake) -> Liveness {
    // What a container logs as it ends may be why it did.
    if let (Channel::Log { restart: Some(restart), .. }, Some(last)) = (&sighting.channel, sighting.seen.last) {
        let is_past = !stake.is_troubled && last.duration_until(*restart) > SETTLING;
        unless(is_past, "it had stopped well before the operator's last restart, and nothing is in trouble")?;
    }
    let Some((subject, last)) = stake.subject.zip(sighting.seen.last) else { return Ok(()) };
    // Its health does not matter: it may have failed since, for another reason.
    let succeeded =
        *context.view.memo(("succeeded", &subject.key, subject.content_stamp()), || subject.status().succeeded_at);
    // A resource does not turn ready in the second in which its own write fails, but it may as another's does.
    let is_same_second = succeeded.is_some_and(|time| time.as_second() == last.as_second());
    let is_since = is_after(succeeded, last) || (is_same_second && !stake.is_shared && !stake.is_troubled);
    unless(is_since, "the resource turned ready later")?;
    if subject.health.state != State::Ready {
        return Ok(());
    }
    let ownership = context.ownership(subject);
    let mut later = ownership.entries().iter().filter(|entry| is_later(stake, entry.time, last));
    // A status alone may be a heartbeat between two failures.
    let has_moved_on = later.clone().any(is_spec_write) || has_stopped(sighting);
    unless(has_moved_on && later.any(is_status_write), "the resource is ready, and was reconciled later")
}

/// Whether the subject is older than the error's last repeat. If not, it was restored or made again since.
fn predates(stake: &Stake, last: Timestamp) -> bool {
    let margin = if stake.is_troubled { SETTLING } else { SignedDuration::ZERO };
    stake.subject.and_then(|subject| subject.created).is_none_or(|born| born.duration_until(last) >= margin)
}

/// A restore gives an object new times, whether it was fixed or not. Then only the times that it brought along count.
fn is_later(stake: &Stake, time: Option<Timestamp>, last: Timestamp) -> bool {
    is_after(time, last) && (predates(stake, last) || time < stake.subject.and_then(|subject| subject.created))
}

const STOPPED: Dismissal = "it has not been seen for 20 minutes";

/// An error that stopped long ago no longer matters. `is_confirmed`: its obstacle was seen to be still there.
pub fn not_faded<Said>(sighting: &Sighting<Said>, stake: &Stake, is_confirmed: bool) -> Liveness {
    let is_in_status = matches!(sighting.channel, Channel::Status { .. });
    if sighting.is_standing() || (stake.is_troubled && (is_confirmed || is_in_status)) {
        return Ok(());
    }
    unless(quiet_for(sighting) > Some(FORGOTTEN), "it has not been seen for 6 hours")?;
    let is_ready = !stake.is_troubled && stake.subject.is_some_and(|subject| subject.health.state == State::Ready);
    if is_ready && !is_confirmed {
        unless(has_stopped(sighting), "the resource is ready, and it has not been seen for 20 minutes")?;
        // Such as a `lastError` that nothing clears.
        unless(is_in_status && sighting.seen.last.is_none(), "the resource is ready, and the text has no time")?;
    }
    Ok(())
}

/// Whether an error goes on. A backoff at most doubles, so the next try is due within the time that the run has taken.
pub fn is_repeating<Said>(sighting: &Sighting<Said>) -> Liveness {
    let seen = &sighting.seen;
    let (first, last) = seen.first.zip(seen.last).ok_or("it has no time")?;
    let (run, repeats) = (first.duration_until(last), i32::try_from(seen.streak).unwrap_or(i32::MAX));
    // Where successes are logged, a second failure is known to be a retry.
    let is_retry = repeats == 2 && seen.step().is_some();
    unless(repeats < 3 && !is_retry, "it was seen fewer than 3 times in a row")?;
    unless(run < BURST, "all its repeats fell within 5 seconds")?;
    unless(run / (repeats - 1) > LONGEST_BACKOFF, "its repeats are too far apart to be retries")?;
    let patience = run.min(LONGEST_BACKOFF) + BUSY_CONTROLLER;
    unless(last.duration_until(sighting.watched_until) > patience, "it would have been repeated by now")
}

pub fn has_stopped<Said>(sighting: &Sighting<Said>) -> bool {
    quiet_for(sighting) > Some(LONGEST_BACKOFF)
}

fn quiet_for<Said>(sighting: &Sighting<Said>) -> Option<SignedDuration> {
    sighting.seen.last.map(|last| last.duration_until(sighting.watched_until))
}

pub fn is_after(time: Option<Timestamp>, last: Timestamp) -> bool {
    time.is_some_and(|time| time.as_second() > last.as_second())
}

pub fn is_status_write(entry: &ManagedEntry) -> bool {
    entry.fields.at(&FieldPath::of(["status"])).is_some()
}

fn is_spec_write(entry: &ManagedEntry) -> bool {
    entry.fields.at(&FieldPath::of(["spec"])).is_some()
}

/// A Deployment counts the old Pods too, but the events about creating them are its ReplicaSet's.
fn has_its_pods(attempt: &RefusedWrite, workload: &Object) -> bool {
    let value = attempt.context.value(workload);
    value["spec"]["replicas"].as_u64().is_some_and(|wanted| value["status"]["replicas"].as_u64().unwrap_or(0) >= wanted)
}

fn last_change(attempt: &RefusedWrite) -> Option<Timestamp> {
    facts::last_write(attempt.context, attempt.resource.as_ref()?, "spec")
}

/// With no status to go by: a change to a resource is tried at once, and would have been refused again by now.
fn was_changed_quietly(attempt: &RefusedWrite, last: Timestamp) -> bool {
    let is_silent = attempt.resource.as_ref().is_some_and(|resource| resource.health.state == State::Unreported);
    let is_settled = |time: Timestamp| time.duration_until(attempt.sighting.watched_until) > SETTLING;
    is_silent
        && !attempt.is_shared
        && last_change(attempt).is_some_and(|time| is_after(Some(time), last) && is_settled(time))
}

fn was_withdrawn(attempt: &RefusedWrite) -> bool {
    let mut handlers = attempt.resource.iter().flat_map(|resource| errors::failed_handlers(attempt.context, resource));
    handlers.any(|handler| {
        handler.is_withdrawn
            && Refusal::parse(&handler.message).is_some_and(|refusal| refusal.cause == attempt.refusal().cause)
    })
}

/// The refused writer's own entries on the object, apart from the one that only dates its creation.
pub fn own_writes(attempt: &RefusedWrite) -> Vec<Timestamp> {
    let Some(object) = attempt.found() else { return Vec::new() };
    let (managers, ownership) = (attempt.managers(), attempt.context.ownership(object));
    let is_update =
        |time: &Timestamp| object.created.is_none_or(|created| created.duration_until(*time).as_secs().abs() > 1);
    // A status write says nothing of a refused change to the spec, but a lost lock may be either's.
    let is_comparable = |entry: &&ManagedEntry| {
        attempt.refusal().cause == RefusalKind::Modified
            || is_status_write(entry) == attempt.refusal().fields().iter().any(|path| path.is_under(&["status"]))
    };
    let own = ownership.entries().iter().filter(|entry| managers.contains(&entry.manager.name));
    own.filter(is_comparable).filter_map(|entry| entry.time).filter(is_update).collect()
}

fn was_written(attempt: &RefusedWrite, is_later: impl Fn(Option<Timestamp>) -> bool) -> bool {
    // Another verb on the same object needs another right.
    !matches!(attempt.refusal().cause, RefusalKind::Forbidden { .. })
        && own_writes(attempt).into_iter().any(|time| is_later(Some(time)))
}

fn was_replaced(attempt: &RefusedWrite, last: Timestamp) -> bool {
    let Some(created) = attempt.found().and_then(|object| object.created) else { return false };
    // Some operators answer a refusal by replacing the object at once.
    let is_late_child = attempt
        .subject()
        .and_then(|subject| subject.created)
        .is_some_and(|parent| parent.duration_until(created) > SETTLING);
    let is_since = is_after(Some(created), last) || is_late_child && !is_after(Some(last), created);
    is_since && !matches!(attempt.refusal().cause, RefusalKind::Forbidden { .. })
}
