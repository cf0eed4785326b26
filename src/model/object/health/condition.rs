//! What one condition says, whatever its type is called and whichever way round it is put.

use serde_json::Value;

use super::memory::Memory;
use super::phrase::{self, words};
use super::sign::{Claim, Sign, Weight};
use super::vocabulary::{self, Sense, Tone};
use crate::model::object::text;
use crate::model::object::views::truth;

/// The reason, or else the type as it stands or denied.
pub(super) fn reason<'a>(kind: &'a str, condition: &'a Value) -> std::borrow::Cow<'a, str> {
    match text(&condition["reason"]) {
        "" if truth(&condition["status"]) == Some(false) => format!("Not{kind}").into(),
        "" => kind.into(),
        reason => reason.into(),
    }
}

pub(super) fn read<'a>(kind: &'a str, condition: &'a Value) -> Option<Sign<'a>> {
    let status = condition.get("status").or(condition.get("state")).unwrap_or(&Value::Null);
    thread_local!(static TYPES: Memory<(Sense, Weight)> = Memory::new());
    let (sense, weight) = TYPES.with(|types| types.recall(kind, read_type));
    let reading = ConditionReading { kind, value: condition, sense, weight };
    let mut reason = reason(kind, condition);
    let (claim, weight) = match truth(status) {
        Some(true) => reading.holding(sense.affirmed)?,
        Some(false) => reading.denied()?,
        // Some conditions are listed only while they hold.
        None if status.is_null() && sense.affirmed >= Tone::Unmet => reading.holding(sense.affirmed)?,
        None => {
            let tone = phrase::of_label(text(status));
            if tone != Tone::Neutral && reason == kind {
                reason = format!("{kind} {}", text(status)).into();
            }
            reading.open(tone)?
        }
    };
    if matches!(claim, Claim::Ready | Claim::Completed) {
        reason = kind.into();
    }
    Some(Sign { condition, ..Sign::new(claim, weight, reason, text(&condition["message"])) })
}

struct ConditionReading<'a> {
    kind: &'a str,
    value: &'a Value,
    sense: Sense,
    /// How much a plain true or false of this type counts.
    weight: Weight,
}

fn read_type(kind: &str) -> (Sense, Weight) {
    let without_domain = kind.rsplit(['/', '.']).next().unwrap_or(kind);
    let mut names = words(without_domain).filter(|word| !word.is_any(&["not", "is", "in", "has"]));
    let weight = match (names.next(), names.next()) {
        (Some(word), None) if word.is_any(&["ready", "available", "healthy", "succeeded", "successful"]) => {
            Weight::Summary
        }
        (Some(word), _) if word.text().starts_with("reconcil") => Weight::Whole,
        (Some(_), None) => Weight::Whole,
        _ => Weight::Slight,
    };
    (phrase::of_type(without_domain).unwrap_or(Sense { affirmed: Tone::Neutral, denied: Tone::Neutral }), weight)
}

impl ConditionReading<'_> {
    fn reason(&self) -> Tone {
        phrase::of_label(text(&self.value["reason"]))
    }

    fn message(&self) -> Tone {
        phrase::of_sentences(text(&self.value["message"]))
    }

    fn severity(&self) -> Tone {
        let stated = ["severity", "category", "level"].iter().find_map(|key| self.value.get(key));
        stated.map_or(Tone::Neutral, |severity| phrase::of_label(text(severity)))
    }

    /// `Upgradeable`, `UpdateAvailable` and `DisruptionAllowed` tell what may be done, and not how the object is.
    fn is_ability(&self) -> bool {
        let is_ability = |word: phrase::Word| {
            word.is_any(&["allowed", "enabled", "supported", "required", "needed", "requested"])
                || self.sense.affirmed == Tone::Neutral && word.text().ends_with("able")
        };
        let is_offer = self.kind.ends_with("Available")
            && ["Update", "Upgrade", "Version"].iter().any(|news| self.kind.contains(news));
        is_offer || words(self.kind).last().is_some_and(is_ability)
    }

    /// The type, or its opposite, is so, and has this tone.
    fn holding(&self, tone: Tone) -> Option<(Claim, Weight)> {
        let is_whole = self.weight >= Weight::Whole;
        match tone {
            Tone::Fault => Some((Claim::Failed, Weight::Whole)),
            Tone::Lack if self.severity() == Tone::Warning => Some((Claim::Unready, Weight::Slight)),
            Tone::Lack if is_whole => Some((Claim::Failed, Weight::Whole)),
            Tone::Lack if text(&self.value["message"]).is_empty() => Some((Claim::Failed, Weight::Aside)),
            Tone::Lack => Some((Claim::Failed, Weight::Side)),
            Tone::Unmet => self.unmet(Claim::Unready),
            Tone::Busy | Tone::Retrying => match self.reason() {
                Tone::Fault => Some((Claim::Failed, Weight::Side)),
                Tone::Retrying if self.message() >= Tone::Lack => Some((Claim::Failed, Weight::Side)),
                Tone::Retrying => Some((Claim::Unfinished, Weight::Whole)),
                // As a Deployment's, `Progressing` may stay true for work that is over.
                Tone::Good | Tone::Done => None,
                Tone::Suspended => Some((Claim::Suspended, Weight::Whole)),
                _ if is_whole || self.ends_in_work() => Some((Claim::Working, self.weight.max(Weight::Side))),
                _ => None,
            },
            // It was stopped by a fault, and not by its owner.
            Tone::Suspended if self.reason() >= Tone::Lack => Some((Claim::Failed, Weight::Side)),
            Tone::Idle if is_whole && self.reason() == Tone::Fault => Some((Claim::Failed, Weight::Side)),
            Tone::Suspended => Some((Claim::Suspended, self.weight.max(Weight::Side))),
            Tone::Idle if is_whole => Some((Claim::Idle, Weight::Slight)),
            Tone::Good | Tone::Done if self.ends_in_failure() => Some((Claim::Failed, self.weight.max(Weight::Side))),
            // What runs may be the reconciliation, and not the thing itself.
            Tone::Good
                if self.kind == "Running"
                    && (self.message() == Tone::Busy || text(&self.value["message"]).ends_with("reconciliation")) =>
            {
                (text(&self.value["reason"]) == self.kind).then_some((Claim::Working, Weight::Slight))
            }
            Tone::Done if is_whole && words(self.kind).nth(1).is_none() => Some((Claim::Completed, self.weight)),
            Tone::Good | Tone::Done => Some((Claim::Ready, self.weight)),
            Tone::Neutral | Tone::Step if self.ends_in_failure() && !self.is_ability() => {
                Some((Claim::Failed, Weight::Side))
            }
            Tone::Neutral if self.is_ability() => None,
            // A type of unknown words is read by what is said with it.
            Tone::Neutral => match self.reason() {
                Tone::Neutral if phrase::opens_with_fault(text(&self.value["message"])) => {
                    Some((Claim::Failed, Weight::Slight))
                }
                Tone::Busy if self.value["reason"] != self.kind => Some((Claim::Unfinished, Weight::Aside)),
                _ if self.severity() == Tone::Fault => Some((Claim::Failed, Weight::Side)),
                _ => None,
            },
            _ => None,
        }
    }

    /// `NodesUpdating` tells of work, and `ScalingLimited` does not.
    fn ends_in_work(&self) -> bool {
        let last = words(self.kind).filter(|word| !word.is_any(&["up", "down", "in", "out"])).last();
        let last = last.and_then(|word| vocabulary::sense(word.text()));
        self.kind.starts_with("Rolling")
            || last.is_some_and(|sense| matches!(sense.affirmed, Tone::Busy | Tone::Retrying))
    }

    fn ends_in_failure(&self) -> bool {
        phrase::names_fault(text(&self.value["reason"]))
    }

    fn denied(&self) -> Option<(Claim, Weight)> {
        match self.sense.affirmed {
            // Its words are left over from a failure, or it is false by mistake.
            Tone::Fault if self.ends_in_failure() && self.message() == Tone::Fault => {
                Some((Claim::Failed, Weight::Aside))
            }
            Tone::Fault if self.weight >= Weight::Whole => Some((Claim::NotFailing, Weight::Whole)),
            Tone::Clear if self.sense.denied >= Tone::Lack => self.holding(self.sense.denied),
            _ if self.is_ability() => (self.reason() == Tone::Fault).then_some((Claim::Failed, Weight::Slight)),
            Tone::Good if self.sense.denied == Tone::Idle => self.unmet(Claim::Idle),
            Tone::Good if self.kind == "Running" => self.unmet(Claim::Unfinished),
            Tone::Done if self.sense.denied == Tone::Unmet => self.unmet(Claim::Unfinished),
            Tone::Good | Tone::Done => self.unmet(Claim::Unready),
            Tone::Step => self.unmet(Claim::Unfinished),
            Tone::Busy | Tone::Idle | Tone::Neutral if self.reason() == Tone::Fault => {
                Some((Claim::Failed, Weight::Side))
            }
            Tone::Busy if self.kind == "Progressing" && self.reason() == Tone::Lack => {
                Some((Claim::Lacking, Weight::Side))
            }
            Tone::Neutral => match self.reason() {
                Tone::Neutral | Tone::Unmet | Tone::Lack if self.message() == Tone::Fault => {
                    Some((Claim::Failed, Weight::Slight))
                }
                Tone::Lack => Some((Claim::Lacking, Weight::Slight)),
                Tone::Busy => Some((Claim::Unfinished, Weight::Aside)),
                Tone::Neutral | Tone::Unmet if self.sense.denied == Tone::Neutral => {
                    Some((Claim::Unknown, Weight::Aside))
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// Something good is not so. `plain` is what that means if nothing more is said.
    fn unmet(&self, plain: Claim) -> Option<(Claim, Weight)> {
        let weight = if plain == Claim::Unready { self.weight.min(Weight::Whole) } else { Weight::Slight };
        let (severity, reason) = (text(&self.value["severity"]), self.reason());
        if severity == "Info" && self.weight < Weight::Whole {
            return None;
        }
        // What is not valid for want of something is invalid, whatever work goes on.
        if severity == "Error" || reason == Tone::Fault || reason == Tone::Lack && self.kind == "Valid" {
            return Some((Claim::Failed, weight.max(Weight::Side)));
        }
        let has_ended = words(text(&self.value["reason"])).any(|word| word.is_any(&["completed", "finished"]));
        if matches!(reason, Tone::Suspended | Tone::Idle) || reason == Tone::Done && has_ended {
            let claim = if reason == Tone::Suspended { Claim::Suspended } else { Claim::Idle };
            return (self.weight >= Weight::Whole).then_some((claim, weight));
        }
        let claim = match (reason, self.message()) {
            (_, Tone::Fault) => Claim::Failed,
            (Tone::Busy, _) => Claim::Working,
            _ if severity == "Info" => Claim::Working,
            (Tone::Lack, _) | (_, Tone::Lack) => Claim::Lacking,
            (Tone::Neutral | Tone::Step, Tone::Busy) => Claim::Working,
            (Tone::Retrying, _) => Claim::Unfinished,
            _ => plain,
        };
        Some((claim, if claim == Claim::Idle { Weight::Aside } else { weight }))
    }

    /// The status is `Unknown`, or a word of its own with this tone.
    fn open(&self, status: Tone) -> Option<(Claim, Weight)> {
        let weight = self.weight.min(Weight::Whole);
        match status {
            // Partly available is what an ordinary roll looks like.
            _ if self.sense.affirmed == Tone::Good && self.value["status"] == "Degraded" => self.unmet(Claim::Unready),
            Tone::Fault | Tone::Lack => Some((Claim::Failed, weight.max(Weight::Side))),
            _ if self.sense.affirmed == Tone::Busy && self.reason() == Tone::Suspended => {
                Some((Claim::Suspended, weight))
            }
            _ if self.sense.affirmed == Tone::Step && self.message() == Tone::Fault => {
                Some((Claim::Failed, Weight::Aside))
            }
            _ if !matches!(self.sense.affirmed, Tone::Good | Tone::Done) => None,
            Tone::Good | Tone::Done => Some((Claim::Ready, self.weight)),
            _ => match self.reason() {
                reason if reason.max(self.message()) == Tone::Fault => Some((Claim::Failed, weight)),
                Tone::Busy => Some((Claim::Working, weight)),
                Tone::Suspended => Some((Claim::Suspended, weight)),
                _ if self.sense.denied == Tone::Idle => None,
                _ => Some((Claim::Unfinished, weight)),
            },
        }
    }
}
