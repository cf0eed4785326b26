//! What the project files add to the general reading of a status.

use std::cell::OnceCell;

use serde_json::Value;

use super::status::{Standing, Status};
use super::{State, StatusInput};
use crate::model::project::{self, KindEntry, StatedState, StatusRule};

/// `general` is the general reading of a status.
pub(super) fn read(subject: &StatusInput, general: impl Fn(&Value) -> Status) -> Status {
    let entries = project::about(&subject.kind.group, &subject.kind.kind).map(|(_, entry)| entry);
    let entries: Vec<_> = entries.filter(|entry| !entry.status.is_empty() || !entry.harmless.is_empty()).collect();
    if entries.is_empty() {
        return general(subject.status);
    }
    let found = match without_harmless(&entries, subject.status) {
        Some(rest) => general(&rest),
        None => general(subject.status),
    };
    let spec = OnceCell::new();
    let parse_spec = || subject.spec.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or(Value::Null);
    let root = |name: &str| if name == "spec" { spec.get_or_init(parse_spec) } else { subject.status };
    match entries.iter().flat_map(|entry| &entry.status).find(|rule| rule.when.hold_in(&root)) {
        Some(rule) => sharpen(found, rule, subject.status),
        None => found,
    }
}

fn without_harmless(entries: &[&KindEntry], status: &Value) -> Option<Value> {
    let mut rest = None;
    for path in entries.iter().flat_map(|entry| &entry.harmless).filter(|path| !path.below(status).is_empty()) {
        path.remove_below(rest.get_or_insert_with(|| status.clone()));
    }
    rest
}

fn sharpen(general: Status, rule: &StatusRule, status: &Value) -> Status {
    let standing = match rule.state {
        StatedState::Ready => Standing::Ready,
        StatedState::Completed => Standing::Completed,
        StatedState::Progressing => Standing::Progressing,
        StatedState::Suspended => Standing::Suspended,
        StatedState::Idle => Standing::Idle,
        StatedState::Failed => Standing::Failed,
        StatedState::Unknown => Standing::Unreported,
    };
    // Only `harmless` takes a stated failure away, or gives a tick to what says that it is not ready.
    let hides_failure = general.states_failure() && standing != Standing::Failed;
    if hides_failure || (general.state() == State::Failed && standing.state() == State::Ready) {
        return general;
    }
    let tested = || rule.when.paths().into_iter().find(|path| path.root() == "status")?.text_below(status);
    let reason = rule.reason.as_deref().or_else(tested).unwrap_or(standing.state().word());
    let message = rule.message_from.as_ref().and_then(|path| path.text_below(status));
    if message.is_none() && general.states_failure() {
        return general;
    }
    let is_same_trouble = general.state() == standing.state() && standing.state() > State::Ready;
    let message = message.unwrap_or(if is_same_trouble { &general.said.message } else { "" });
    let mut sharp = Status::new(standing, reason, message);
    if general.states_failure() {
        sharp
            .others
            .extend([general.said].into_iter().chain(general.others).filter(|it| it.message != sharp.said.message));
    }
    sharp.says_ready = general.says_ready || standing.state() == State::Ready;
    sharp.says_working = general.says_working || standing == Standing::Progressing;
    (sharp.says_unready, sharp.since, sharp.succeeded_at) = (general.says_unready, general.since, general.succeeded_at);
    sharp
}
