//! Finds what a status says, at any depth: conditions, phases, flags, error fields and counts.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::key::{KeyRole, PHASES, StatusKey};
use super::phrase::{self, Word, words};
use super::sign::{Claim, Sign, Weight};
use super::vocabulary::{self, Tone};
use super::{condition, counts};
use crate::model::object::views::truth;
use crate::model::object::{text, timestamp};

const MAX_DEPTH: usize = 8;
/// An explanation is looked for among so many fields, so that a huge map costs no more than its size.
const MOST_NEIGHBOURS: usize = 200;

pub(super) fn signs(status: &Value) -> Vec<Sign<'_>> {
    let mut signs = Vec::new();
    match status {
        Value::Object(fields) => {
            StatusPlace::TOP.search(fields, &mut signs);
            signs.extend(counts::ready(fields).into_iter().chain(counts::updated(fields)));
        }
        Value::String(phase) if !phase.is_empty() => {
            signs.push(Sign::new(Claim::of(phrase::of_label(phase)), Weight::Whole, phase, ""));
        }
        _ => {}
    }
    signs
}

#[derive(Clone, Copy)]
struct StatusPlace<'a> {
    /// Objects and lists above this one, within the status.
    depth: usize,
    /// The key that leads here.
    name: &'a str,
    /// Within the record of something that has ended.
    is_past: bool,
}

impl<'a> StatusPlace<'a> {
    const TOP: Self = Self { depth: 0, name: "", is_past: false };

    fn below(self, name: &'a str) -> Self {
        Self { depth: self.depth + 1, name, ..self }
    }

    fn add(self, mut sign: Sign<'a>, signs: &mut Vec<Sign<'a>>) {
        if self.depth > 0 {
            let Some((claim, most)) = self.for_whole(&sign) else { return };
            sign = Sign { claim, weight: sign.weight.min(most), is_nested: true, ..sign };
        }
        if self.is_past {
            sign.weight = Weight::Aside;
        }
        signs.push(sign);
    }

    /// What the sign of a part says of the whole object, and the most that it can weigh.
    fn for_whole(self, sign: &Sign) -> Option<(Claim, Weight)> {
        let is_condition = !sign.condition.is_null();
        let most = if self.depth == 1 || is_condition { Weight::Slight } else { Weight::Aside };
        // That the last run went well says nothing of now.
        let is_over = || self.is_past || StatusKey::of(self.name).is_past;
        match sign.claim {
            Claim::Failed => Some((Claim::Failed, Weight::Whole)),
            Claim::Lacking => Some((Claim::Lacking, most)),
            Claim::Unready if is_condition || is_unwell(self.name, &sign.reason) => Some((Claim::Unready, most)),
            Claim::Unready | Claim::Working | Claim::Unfinished => Some((Claim::Unfinished, most)),
            Claim::Suspended if self.depth == 1 => Some((Claim::Suspended, most)),
            Claim::Ready | Claim::Completed if (is_condition || self.depth <= 2) && !is_over() => {
                Some((Claim::Ready, Weight::Aside))
            }
            _ => None,
        }
    }

    fn search(self, fields: &'a Map<String, Value>, signs: &mut Vec<Sign<'a>>) {
        if self.depth > MAX_DEPTH {
            return;
        }
        let before = signs.len();
        for (name, value) in fields {
            let key = StatusKey::of(name);
            match value {
                Value::Null => {}
                _ if key.role == KeyRole::Elsewhere => {}
                _ if (key.role == KeyRole::Conditions || is_condition(&value[0])) && self.conditions(value, signs) => {}
                _ if key.role == KeyRole::Error => self.error(name, key, value, fields, signs),
                Value::Object(fields) => self.below(name).part(fields, signs),
                Value::Array(items) => {
                    let parts = items.iter().filter_map(Value::as_object);
                    let place = Self { is_past: self.is_past || key.is_past, ..self.below(name).below(name) };
                    parts.for_each(|fields| place.part(fields, signs));
                }
                Value::Number(count)
                    if key.first.is_any(&["failed", "degraded", "unhealthy"]) && count.as_u64() > Some(0) =>
                {
                    self.add(Sign::new(Claim::Failed, Weight::Aside, format!("{name} {count}"), ""), signs);
                }
                _ => match (truth(value), value) {
                    (Some(truth), _) => self.flag(name, key, truth, fields, signs),
                    (None, Value::String(phase)) if self.is_phase(key, phase) => {
                        self.phase(name, key, phase, fields, signs)
                    }
                    _ => {}
                },
            }
        }
        let is_well =
            |sign: &Sign| matches!(sign.claim, Claim::Ready | Claim::Completed) && sign.weight >= Weight::Whole;
        if self.depth == 0 && !signs.iter().any(is_well) || self.depth <= 2 && signs.len() == before {
            self.remark(fields, signs);
        }
    }

    /// Under a key that does not say so, only the name of a failure is taken for a phase.
    fn is_phase(self, key: StatusKey, value: &str) -> bool {
        // `error` and `critical` in lower case are more often a setting, and `degraded` is not.
        let is_word = || value.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
        let is_label =
            || (value.starts_with(char::is_uppercase) || value.len() > 3 && value.ends_with("ed")) && is_word();
        match key.role {
            KeyRole::Phase | KeyRole::Conditions => true,
            KeyRole::Text => false,
            _ => self.depth <= 1 && is_label() && phrase::names_fault(value),
        }
    }

    fn part(self, fields: &'a Map<String, Value>, signs: &mut Vec<Sign<'a>>) {
        // One of many runs, steps or attempts, which is over.
        let is_end =
            |key: &String| ["finish", "completion", "completed", "endT"].iter().any(|end| key.starts_with(end));
        let is_past = self.is_past || self.depth > 1 && fields.keys().any(is_end);
        Self { is_past, ..self }.search(fields, signs);
    }

    /// A list of conditions, a map of them by type, or just one. Says whether there were any.
    fn conditions(self, all: &'a Value, signs: &mut Vec<Sign<'a>>) -> bool {
        let kind_of = |one: &'a Value| one["type"].as_str().or(one["name"].as_str());
        let mut all: Vec<(&str, &Value)> = match all {
            Value::Array(items) => {
                let typeless = |one: &Value| one.get("status").map(|_| "");
                items.iter().filter_map(|one| Some((kind_of(one).or_else(|| typeless(one))?, one))).collect()
            }
            Value::Object(_) if kind_of(all).is_some() => Vec::from_iter(kind_of(all).map(|kind| (kind, all))),
            Value::Object(fields) => {
                let objects = fields.iter().filter(|(_, one)| one.is_object());
                objects.map(|(kind, one)| (kind_of(one).unwrap_or(kind), one)).collect()
            }
            _ => Vec::new(),
        };
        keep_latest(&mut all);
        for &(kind, one) in &all {
            let sign = condition::read(kind, one);
            let has_failed = sign.as_ref().is_some_and(|sign| sign.claim == Claim::Failed);
            if let Some(sign) = sign {
                self.add(sign, signs);
            }
            if has_failed && let Some(errors) = one.get("errors") {
                self.below(kind).errors(kind, errors, Weight::Whole, signs);
            }
        }
        !all.is_empty()
    }

    fn phase(
        self,
        name: &'a str,
        key: StatusKey,
        phase: &'a str,
        beside: &'a Map<String, Value>,
        signs: &mut Vec<Sign<'a>>,
    ) {
        if phase.is_empty() {
            return;
        }
        let mut claim = Claim::of(phrase::of_label(phase));
        let is_main =
            key.length == 1 || key.first.is_any(&["current", "overall", "lifecycle"]) || is_only_phase(name, beside);
        let mut message = "";
        if !matches!(claim, Claim::Ready | Claim::Completed) {
            message = explanation(name, is_main || claim == Claim::Failed, beside);
            if message.is_empty() && claim == Claim::Failed {
                let mut sentences = beside.values().take(MOST_NEIGHBOURS).map(text).filter(|said| said.contains(' '));
                message =
                    sentences.find(|said| *said != phase && phrase::of_sentences(said) >= Tone::Lack).unwrap_or("");
            }
            let is_open = matches!(claim, Claim::Working | Claim::Unfinished | Claim::Unready | Claim::Lacking);
            if is_open || claim == Claim::Unknown && self.depth == 0 {
                claim = claim.explained_by(message);
            }
        } else if self.depth == 0 && is_main {
            let said = explanation(name, true, beside);
            if phrase::opens_with_fault(said)
                || beside.get("reason").is_some_and(|reason| phrase::names_fault(text(reason)))
            {
                (claim, message) = (Claim::Failed, said);
            }
        }
        if claim == Claim::Unready && !is_main && !is_unwell(name, phase) {
            claim = Claim::Unfinished;
        }
        let weight = match claim {
            Claim::Failed if key.role == KeyRole::Other => Weight::Slight,
            Claim::Failed if key.is_past => Weight::Side,
            Claim::Failed => Weight::Whole,
            _ if key.is_past => Weight::Aside,
            Claim::Idle if key.length > 1 => Weight::Aside,
            // A side that is switched off or not needed does not stop the rest.
            Claim::Idle => Weight::Slight,
            _ if is_main => Weight::Whole,
            Claim::Ready | Claim::Completed | Claim::Suspended | Claim::Unknown => Weight::Aside,
            _ => Weight::Slight,
        };
        self.add(Sign::new(claim, weight, phase, message), signs);
    }

    /// `ready: true`, `isHealthy: false` or `failed: true`.
    fn flag(
        self,
        name: &'a str,
        key: StatusKey,
        truth: bool,
        beside: &'a Map<String, Value>,
        signs: &mut Vec<Sign<'a>>,
    ) {
        let is_last =
            key.length == 2 && key.first.is_any(&["is", "has"]) || key.last.text() == "failed" && !key.is_past;
        let word = if is_last { key.last } else { key.first };
        if self.depth > 2 && !word.is_any(&["failed", "failure"])
            || key.length > 1 && word != key.last && word.text() != "ready"
        {
            return;
        }
        let Some(sense) = vocabulary::sense(word.text()) else { return };
        let (claim, weight) = match (sense.affirmed, truth) {
            (Tone::Fault, true) => (Claim::Failed, Weight::Whole),
            (Tone::Suspended, true) => (Claim::Suspended, Weight::Whole),
            (Tone::Good, true) => (Claim::Ready, Weight::Slight),
            (Tone::Done, true) => (Claim::Completed, Weight::Aside),
            (Tone::Good, false) if sense.denied == Tone::Idle => (Claim::Idle, Weight::Aside),
            (Tone::Good, false) if word == key.last && word.is_any(&["ready", "healthy", "valid"]) => {
                (Claim::Unready, Weight::Slight)
            }
            (_, false) if word.text().starts_with("succe") && has_ended(beside) => (Claim::Failed, Weight::Whole),
            // Others are false from the start, until their step is taken.
            (Tone::Good | Tone::Done, false) => (Claim::Unfinished, Weight::Slight),
            _ => return,
        };
        let message = if claim == Claim::Ready { "" } else { explanation(name, true, beside) };
        let claim = if truth || claim == Claim::Idle { claim } else { claim.explained_by(message) };
        let reason = if truth { name.to_owned() } else { format!("not {}", name) };
        self.add(Sign::new(claim, weight, reason, message), signs);
    }

    fn error(
        self,
        name: &'a str,
        key: StatusKey,
        value: &'a Value,
        beside: &'a Map<String, Value>,
        signs: &mut Vec<Sign<'a>>,
    ) {
        // A part that has come right may keep its last complaint.
        let is_well = |(name, phase): (&String, &Value)| {
            StatusKey::of(name).role == KeyRole::Phase
                && matches!(phrase::of_label(text(phase)), Tone::Good | Tone::Done)
        };
        let is_left_over = || {
            self.depth > 1
                && phrase::of_sentences(text(value)) < Tone::Lack
                && text(value).contains(' ')
                && beside.iter().take(MOST_NEIGHBOURS).any(is_well)
        };
        match truth(value) {
            Some(truth) => self.flag(name, key, truth, beside, signs),
            None => self.errors(
                name,
                value,
                if key.is_past || is_left_over() { Weight::Aside } else { Weight::Whole },
                signs,
            ),
        }
    }

    /// A text, an object that holds one, a list of either, or a count.
    fn errors(self, name: &'a str, value: &'a Value, weight: Weight, signs: &mut Vec<Sign<'a>>) {
        let message = match value {
            Value::Array(items) => {
                let single = items.iter().filter(|item| !item.is_array());
                return single.for_each(|item| self.errors(name, item, weight, signs));
            }
            Value::Number(count) if count.as_u64() > Some(0) => {
                return self.add(Sign::new(Claim::Failed, Weight::Aside, format!("{name} {count}"), ""), signs);
            }
            Value::Object(fields) => match explanation(name, true, fields) {
                // The errors may be listed by what they are about.
                "" => fields
                    .get("error")
                    .or(fields.values().find(|one| first_text(one).contains(' ')))
                    .map_or("", first_text),
                message => message,
            },
            other => text(other),
        };
        let is_blank = |word: Word| word.is_any(&["none", "null", "nil", "n", "a", "ok", "no", "error", "errors"]);
        // A number in a string is a count or a limit, and `error.html` is a setting.
        let is_setting =
            message.parse::<f64>().is_ok() || !message.contains([' ', ':']) && message.contains(['.', '/']);
        if !words(message).all(is_blank) && !is_setting {
            let reason = value["reason"].as_str().filter(|reason| *reason != message).unwrap_or(name);
            self.add(Sign::new(Claim::Failed, weight, reason, message), signs);
        }
    }

    /// A message that stands by itself.
    fn remark(self, fields: &'a Map<String, Value>, signs: &mut Vec<Sign<'a>>) {
        let has_state = fields.iter().any(|(key, value)| PHASES.contains(&key.as_str()) && value.is_number());
        if self.depth > 0 && !has_state {
            return;
        }
        let message = explanation("", true, fields);
        let claim = match phrase::of_sentences(message) {
            Tone::Fault | Tone::Lack => Claim::Failed,
            Tone::Warning => Claim::Unready,
            _ => return,
        };
        signs.push(Sign { is_nested: self.depth > 0, ..Sign::new(claim, Weight::Aside, "", message) });
    }
}

/// Some operators add a condition for each change, and keep the old ones of its type.
fn keep_latest(conditions: &mut Vec<(&str, &Value)>) {
    let is_repeat = |(at, (kind, _)): (usize, &(&str, _))| conditions.iter().take(at).any(|other| other.0 == *kind);
    if conditions.len() < 16 && !conditions.iter().enumerate().any(is_repeat) {
        return;
    }
    let mut latest: HashMap<&str, &Value> = HashMap::with_capacity(conditions.len());
    for &(kind, one) in conditions.iter() {
        let time = |one: &Value| timestamp(&one["lastTransitionTime"]);
        let kept = latest.entry(kind).or_insert(one);
        if !std::ptr::eq(*kept, one) && (time(one).is_none() || time(one) >= time(kept)) {
            *kept = one;
        }
    }
    conditions.retain(|(kind, one)| {
        one.get("status").is_none() || latest.get(kind).is_some_and(|kept| std::ptr::eq(*kept, *one))
    });
}

/// A side that is out of sync or not set up may be so by choice. One that warns of its health is not.
fn is_unwell(name: &str, phase: &str) -> bool {
    words(name).chain(words(phase)).any(|word| word.is_any(&["health", "warn", "warning", "unavailable"]))
}

fn has_ended(fields: &Map<String, Value>) -> bool {
    ["finished", "completed", "done"].iter().any(|end| fields.get(*end).and_then(truth) == Some(true))
}

fn is_condition(value: &Value) -> bool {
    value["type"].is_string() && value["status"].is_string() && truth(&value["status"]).is_some()
}

fn is_only_phase(name: &str, beside: &Map<String, Value>) -> bool {
    !beside
        .iter()
        .take(MOST_NEIGHBOURS)
        .any(|(other, value)| other != name && value.is_string() && StatusKey::of(other).role == KeyRole::Phase)
}

/// The text that explains a field: `phaseReason` for `phase`, or else the `message` that they share.
fn explanation<'a>(name: &str, is_main: bool, beside: &'a Map<String, Value>) -> &'a str {
    let rank = |key: &str| match (key.strip_prefix(name), key) {
        (Some("Message"), _) => Some(0),
        (Some("Reason" | "Description" | "Details"), _) => Some(1),
        _ if !is_main => None,
        (_, "message" | "Message" | "msg") => Some(2),
        (_, "description" | "details" | "detail") => Some(3),
        (_, "reason" | "messages" | "info" | "logs") => Some(4),
        _ if key.ends_with("Message") || key.ends_with("Description") || key.ends_with("Details") => Some(5),
        _ => None,
    };
    let texts = beside.iter().take(MOST_NEIGHBOURS).filter_map(|(key, value)| Some((rank(key)?, first_text(value))));
    texts.filter(|(_, said)| !said.is_empty()).min().map_or("", |(_, said)| said)
}

fn first_text(value: &Value) -> &str {
    text(value.get(0).unwrap_or(value))
}
