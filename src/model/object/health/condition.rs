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
    thread_local!(static TYPES: Memory<ConditionType> = Memory::new());
    let of = TYPES.with(|types| types.recall(kind, ConditionType::read));
    let reading = ConditionReading { kind, value: condition, of };
    let mut word = Tone::Neutral;
    let (claim, weight) = match truth(status) {
        Some(true) => reading.holding(of.sense.affirmed)?,
        Some(false) => reading.denied()?,
        // Some conditions are listed only while they hold.
        None if status.is_null() && of.sense.affirmed >= Tone::Unmet => reading.holding(of.sense.affirmed)?,
        None => {
            word = phrase::of_label(text(status));
            reading.open(word)?
        }
    };
    let reason = match claim {
        Claim::Ready | Claim::Completed | Claim::NotFailing => kind.into(),
        _ if word != Tone::Neutral && reason(kind, condition) == kind => format!("{kind} {}", text(status)).into(),
        _ => reason(kind, condition),
    };
    Some(Sign { condition, ..Sign::new(claim, weight, reason, text(&condition["message"])) })
}

/// What the name of a type says.
#[derive(Clone, Copy)]
struct ConditionType {
    sense: Sense,
    /// How much a plain true or false of this type counts.
    weight: Weight,
    /// `Upgradeable`, `UpdateAvailable` and `DisruptionAllowed` tell what may be done, and not how the object is.
    is_ability: bool,
    /// `NodesUpdating` tells of work, and `ScalingLimited` does not.
    is_work: bool,
}

impl ConditionType {
    fn read(kind: &str) -> Self {
        let kind = kind.rsplit(['/', '.']).next().unwrap_or(kind);
        let sense = phrase::of_type(kind).unwrap_or(Sense { affirmed: Tone::Neutral, denied: Tone::Neutral });
        let mut names = words(kind).filter(|word| !word.is_any(&["not", "is", "in", "has"]));
        let weight = match (names.next(), names.next()) {
            (Some(word), None) if word.is_any(&["ready", "available", "healthy", "succeeded", "successful"]) => {
                Weight::Summary
            }
            (Some(word), _) if word.text().starts_with("reconcil") => Weight::Whole,
            (Some(_), None) => Weight::Whole,
            _ => Weight::Slight,
        };
        let last = words(kind).filter(|word| !word.is_any(&["up", "down", "in", "out"])).last().unwrap_or_default();
        let is_offer =
            kind.ends_with("Available") && ["Update", "Upgrade", "Version"].iter().any(|news| kind.contains(news));
        let is_ability = is_offer
            || last.is_any(&["allowed", "enabled", "supported", "required", "needed", "requested"])
            || sense.affirmed == Tone::Neutral && last.text().ends_with("able");
        let is_work = kind.starts_with("Rolling")
            || vocabulary::sense(last.text())
                .is_some_and(|sense| matches!(sense.affirmed, Tone::Busy | Tone::Retrying));
        Self { sense, weight, is_ability, is_work }
    }
}

struct ConditionReading<'a> {
    kind: &'a str,
    value: &'a Value,
    of: ConditionType,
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

    /// The type, or its opposite, is so, and has this tone.
    fn holding(&self, tone: Tone) -> Option<(Claim, Weight)> {
        let is_whole = self.of.weight >= Weight::Whole;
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
                _ if is_whole || self.of.is_work => Some((Claim::Working, self.of.weight.max(Weight::Side))),
                _ => None,
            },
            // It was stopped by a fault, and not by its owner.
            Tone::Suspended if self.reason() >= Tone::Lack => Some((Claim::Failed, Weight::Side)),
            Tone::Idle if is_whole && self.reason() == Tone::Fault => Some((Claim::Failed, Weight::Side)),
            Tone::Suspended => Some((Claim::Suspended, self.of.weight.max(Weight::Side))),
            Tone::Idle if is_whole => Some((Claim::Idle, Weight::Slight)),
            Tone::Good | Tone::Done if self.reason_is_fault() => {
                Some((Claim::Failed, self.of.weight.max(Weight::Side)))
            }
            // What runs may be the reconciliation, and not the thing itself.
            Tone::Good
                if self.kind == "Running"
                    && (self.message() == Tone::Busy || text(&self.value["message"]).ends_with("reconciliation")) =>
            {
                (text(&self.value["reason"]) == self.kind).then_some((Claim::Working, Weight::Slight))
            }
            Tone::Done if is_whole && words(self.kind).nth(1).is_none() => Some((Claim::Completed, self.of.weight)),
            Tone::Good | Tone::Done => Some((Claim::Ready, self.of.weight)),
            Tone::Neutral | Tone::Step if self.reason_is_fault() && !self.of.is_ability => {
                Some((Claim::Failed, Weight::Side))
            }
            Tone::Warning => Some((Claim::Unknown, Weight::Aside)),
            Tone::Neutral if self.of.is_ability => None,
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

    fn reason_is_fault(&self) -> bool {
        let reason = text(&self.value["reason"]);
        !reason.is_empty() && reason != self.kind && phrase::names_fault(reason)
    }

    fn denied(&self) -> Option<(Claim, Weight)> {
        match self.of.sense.affirmed {
            // Its words are left over from a failure, or it is false by mistake.
            Tone::Fault if self.reason_is_fault() && self.message() == Tone::Fault => {
                Some((Claim::Failed, Weight::Aside))
            }
            Tone::Fault if self.of.weight >= Weight::Whole => Some((Claim::NotFailing, Weight::Whole)),
            Tone::Clear if self.of.sense.denied >= Tone::Lack => self.holding(self.of.sense.denied),
            _ if self.of.is_ability => (self.reason() == Tone::Fault).then_some((Claim::Failed, Weight::Slight)),
            Tone::Good if self.of.sense.denied == Tone::Idle => self.unmet(Claim::Idle),
            Tone::Good if self.kind == "Running" => self.unmet(Claim::Unfinished),
            Tone::Done if self.of.sense.denied == Tone::Unmet => self.unmet(Claim::Unfinished),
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
                Tone::Neutral | Tone::Unmet if self.of.sense.denied == Tone::Neutral => {
                    Some((Claim::Unknown, Weight::Aside))
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// Something good is not so. `plain` is what that means if nothing more is said.
    fn unmet(&self, plain: Claim) -> Option<(Claim, Weight)> {
        let weight = if plain == Claim::Unready { self.of.weight.min(Weight::Whole) } else { Weight::Slight };
        let (severity, reason) = (text(&self.value["severity"]), self.reason());
        if severity == "Info" && self.of.weight < Weight::Whole {
            return None;
        }
        // What is not valid for want of something is invalid, whatever work goes on.
        if severity == "Error" || reason == Tone::Fault || reason == Tone::Lack && self.kind == "Valid" {
            return Some((Claim::Failed, weight.max(Weight::Side)));
        }
        let has_ended = words(text(&self.value["reason"])).any(|word| word.is_any(&["completed", "finished"]));
        if matches!(reason, Tone::Suspended | Tone::Idle) || reason == Tone::Done && has_ended {
            let claim = if reason == Tone::Suspended { Claim::Suspended } else { Claim::Idle };
            return (self.of.weight >= Weight::Whole).then_some((claim, weight));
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
        let weight = self.of.weight.min(Weight::Whole);
        match status {
            // Partly available is what an ordinary roll looks like.
            _ if self.of.sense.affirmed == Tone::Good && self.value["status"] == "Degraded" => {
                self.unmet(Claim::Unready)
            }
            Tone::Fault | Tone::Lack => Some((Claim::Failed, weight.max(Weight::Side))),
            _ if self.of.sense.affirmed == Tone::Busy && self.reason() == Tone::Suspended => {
                Some((Claim::Suspended, weight))
            }
            Tone::Busy if self.of.sense.affirmed == Tone::Neutral => Some((Claim::Working, Weight::Slight)),
            _ if self.of.sense.affirmed == Tone::Step && self.message() == Tone::Fault => {
                Some((Claim::Failed, Weight::Aside))
            }
            _ if !matches!(self.of.sense.affirmed, Tone::Good | Tone::Done) => None,
            Tone::Good | Tone::Done => Some((Claim::Ready, self.of.weight)),
            _ => match self.reason() {
                reason if reason.max(self.message()) == Tone::Fault => Some((Claim::Failed, weight)),
                Tone::Busy => Some((Claim::Working, weight)),
                Tone::Suspended => Some((Claim::Suspended, weight)),
                _ if self.of.sense.denied == Tone::Idle => None,
                _ => Some((Claim::Unfinished, weight)),
            },
        }
    }
}
