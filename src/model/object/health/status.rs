//! Weighs all that a status says into one standing, and picks the words that tell most.

use std::cmp::Reverse;
use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::Value;

use super::phrase::{self, words};
use super::sign::{Claim, Sign, Weight};
use super::vocabulary::Tone;
use super::{State, generation_of, search};
use crate::model::object::{PodProblem, text, timestamp};

const MOST_OTHERS: usize = 4;

/// A finer [`State`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Standing {
    /// Nothing is said, or nothing that proves anything.
    #[default]
    Unreported,
    Ready,
    Completed,
    Idle,
    Suspended,
    Progressing,
    /// Not ready, with no word of a failure or of work.
    Unready,
    Failed,
}

impl Standing {
    pub fn state(self) -> State {
        match self {
            Self::Unreported | Self::Idle | Self::Suspended => State::Unreported,
            Self::Ready | Self::Completed => State::Ready,
            Self::Progressing => State::Progressing,
            Self::Unready | Self::Failed => State::Failed,
        }
    }
}

/// What a Pod says of itself, or a workload of its Pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Pods {
    #[default]
    Ordinary,
    NoneWanted,
    SomeOld,
    Problem(PodProblem),
}

/// A condition, a phase or an error field, in its own words. They are whole, and not yet safe to show.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Statement {
    pub reason: String,
    pub message: String,
}

/// All that an object says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub(super) standing: Standing,
    pub(super) pods: Pods,
    /// The most telling statement.
    pub said: Statement,
    /// The next most telling ones of the same trouble.
    pub others: Vec<Statement>,
    /// When the conditions that tell of the trouble last changed.
    pub since: Option<Timestamp>,
    /// When a condition last turned true that tells of a reconciliation which went through.
    pub succeeded_at: Option<Timestamp>,
    /// `Ready` or a like summary is true, whatever else is said.
    pub says_ready: bool,
    /// Something is unready or lacking, even if work under way accounts for it.
    pub says_unready: bool,
    /// Work is said to be under way, whatever else is said.
    pub says_working: bool,
}

impl Status {
    pub(super) fn new(standing: Standing, reason: &str, message: &str) -> Self {
        Self { standing, said: Statement { reason: reason.to_owned(), message: message.to_owned() }, ..Self::default() }
    }

    pub fn state(&self) -> State {
        self.standing.state()
    }

    /// Whether a failure is put in words. A bare "not ready" is none.
    pub fn states_failure(&self) -> bool {
        self.standing == Standing::Failed
    }

    /// Whether more is said than that something is wrong.
    pub fn is_explained(&self) -> bool {
        let news = news(&self.said.reason, &self.said.message);
        news > 1 || news == 1 && self.states_failure()
    }

    /// Reads a status of any shape.
    pub(super) fn read(status: &Value) -> Self {
        let mut signs = search::signs(status);
        let says_ready = drop_outweighed(&mut signs);
        excuse_idleness(&mut signs);
        let has =
            |claims: &[Claim]| signs.iter().any(|sign| sign.weight > Weight::Aside && claims.contains(&sign.claim));
        let (says_unready, says_working) = (has(&[Claim::Unready, Claim::Lacking]), has(&[Claim::Working]));
        let Some((standing, decisive)) = decide(&signs, says_ready) else { return Self::default() };
        let words = match standing {
            Standing::Failed | Standing::Unready | Standing::Progressing => telling(standing, decisive, &signs),
            Standing::Ready | Standing::Completed => Self::new(standing, &decisive.reason, ""),
            _ => Self::new(standing, &decisive.reason, decisive.message),
        };
        Self { says_ready, says_unready, says_working, succeeded_at: succeeded_at(standing, &signs), ..words }
    }
}

/// What runs may stay available all through a failure, so `Available` counts only where nothing is wrong.
fn succeeded_at(standing: Standing, signs: &[Sign]) -> Option<Timestamp> {
    let is_success = |name: &str| {
        ["Ready", "Reconcil", "Sync", "Succe"].iter().any(|stem| name.starts_with(stem))
            || name == "Available" && standing.state() <= State::Ready
    };
    let good = signs.iter().filter(|sign| matches!(sign.claim, Claim::Ready | Claim::Completed) && !sign.is_nested);
    let successes = good.filter(|sign| sign.weight >= Weight::Whole && is_success(&sign.reason));
    successes.filter_map(|sign| timestamp(&sign.condition["lastTransitionTime"])).max()
}

/// Takes out what the operator's own summary shows to be over, or of no account. Says whether that summary is good.
fn drop_outweighed(signs: &mut Vec<Sign>) -> bool {
    let is_own = |sign: &Sign, claim| sign.claim == claim && !sign.is_nested && sign.weight >= Weight::Whole;
    // A run that is complete has got over the failures of its attempts.
    let is_complete = signs.iter().any(|sign| is_own(sign, Claim::Completed));
    // To have ended is not yet to have succeeded, so a failed part still casts doubt.
    let is_success = |sign: &Sign| words(&sign.reason).any(|word| word.text() == "succeeded");
    let has_succeeded = signs.iter().any(|sign| is_own(sign, Claim::Completed) && is_success(sign));
    if is_complete && !has_succeeded {
        for part in
            signs.iter_mut().filter(|sign| sign.is_nested && sign.claim == Claim::Failed && sign.weight > Weight::Aside)
        {
            (part.claim, part.weight, part.is_nested) = (Claim::Unknown, Weight::Whole, false);
        }
    }
    let denies_failure = signs.iter().any(|sign| is_own(sign, Claim::NotFailing));
    let is_good =
        |sign: &&Sign| sign.weight == Weight::Summary && matches!(sign.claim, Claim::Ready | Claim::Completed);
    let summary = signs.iter().filter(is_good).max_by_key(|sign| sign.reason == "Ready").map(|sign| sign.condition);
    // Beside a failed phase the summary is in doubt, and a side may hold the cause.
    let is_doubted = signs
        .iter()
        .any(|sign| sign.condition.is_null() && (is_own(sign, Claim::Failed) || is_own(sign, Claim::Lacking)));
    signs.retain(|sign| match (sign.claim, summary) {
        (Claim::Ready | Claim::Completed, _) => true,
        _ if is_complete && sign.is_nested || has_succeeded && sign.weight <= Weight::Slight => false,
        (_, None) => true,
        (_, Some(summary)) if is_left_over(sign, summary) => false,
        _ if is_doubted && matches!(sign.claim, Claim::Failed | Claim::Lacking | Claim::Unready) => true,
        _ => sign.weight >= Weight::Whole || sign.weight == Weight::Side && !denies_failure,
    });
    summary.is_some()
}

/// What is not ready for the very reason that it is not active is idle.
fn excuse_idleness(signs: &mut [Sign]) {
    let idle = signs.iter().find(|sign| sign.claim == Claim::Idle && !sign.condition.is_null());
    let Some(reason) = idle.map(|sign| sign.reason.clone()) else { return };
    for sign in signs.iter_mut().filter(|sign| sign.claim == Claim::Unready && sign.reason == reason) {
        sign.claim = Claim::Idle;
    }
}

/// Not every operator takes back a condition when it is over.
fn is_left_over(sign: &Sign, summary: &Value) -> bool {
    let times = || timestamp(&sign.condition["lastTransitionTime"]).zip(timestamp(&summary["lastTransitionTime"]));
    let is_lasting = matches!(text(&summary["type"]), "Available" | "Healthy");
    let is_earlier = || !is_lasting && times().is_some_and(|(own, ready)| own < ready);
    let is_of_old_spec = || generation_of(sign.condition).zip(generation_of(summary)).is_some_and(|(own, at)| own < at);
    (sign.claim == Claim::Working || is_of_old_spec()) && is_earlier()
}

fn decide<'s, 'a>(signs: &'s [Sign<'a>], says_ready: bool) -> Option<(Standing, &'s Sign<'a>)> {
    let heaviest =
        |claim: Claim| signs.iter().filter(|sign| sign.claim == claim).min_by_key(|sign| Reverse(sign.weight));
    let found = |claim, least| heaviest(claim).filter(|sign| sign.weight >= least);
    let has_good_phase = || {
        let is_good = |sign: &Sign| matches!(sign.claim, Claim::Ready | Claim::Completed) && sign.condition.is_null();
        signs.iter().any(|sign| is_good(sign) && sign.weight == Weight::Whole)
    };
    // The first that holds.
    const ORDER: &[(Claim, Weight, Standing)] = &[
        (Claim::Failed, Weight::Slight, Standing::Failed),
        (Claim::Suspended, Weight::Whole, Standing::Suspended),
        (Claim::Working, Weight::Slight, Standing::Progressing),
        (Claim::Idle, Weight::Slight, Standing::Idle),
        (Claim::Lacking, Weight::Slight, Standing::Failed),
        (Claim::Unready, Weight::Slight, Standing::Unready),
        (Claim::Suspended, Weight::Slight, Standing::Suspended),
        (Claim::Completed, Weight::Whole, Standing::Completed),
        (Claim::Unfinished, Weight::Slight, Standing::Progressing),
        (Claim::Ready, Weight::Whole, Standing::Ready),
        (Claim::Ready, Weight::Slight, Standing::Ready),
        (Claim::Failed, Weight::Aside, Standing::Failed),
        (Claim::Ready, Weight::Aside, Standing::Ready),
        (Claim::Lacking, Weight::Aside, Standing::Failed),
        (Claim::Unready, Weight::Aside, Standing::Unready),
        (Claim::Unknown, Weight::Whole, Standing::Unreported),
        (Claim::Working, Weight::Aside, Standing::Progressing),
        (Claim::Unfinished, Weight::Aside, Standing::Progressing),
        (Claim::Completed, Weight::Aside, Standing::Completed),
        (Claim::Idle, Weight::Aside, Standing::Idle),
        (Claim::Unknown, Weight::Aside, Standing::Unreported),
    ];
    let (standing, sign) = ORDER.iter().find_map(|&(claim, least, standing)| Some((standing, found(claim, least)?)))?;
    let doubt = || {
        let troubles = [Claim::Failed, Claim::Lacking, Claim::Unready, Claim::Unfinished];
        let unknown = found(Claim::Unknown, Weight::Whole);
        let denied = || signs.iter().find(|sign| sign.claim == Claim::Unknown && sign.condition["status"] == "False");
        unknown.or_else(|| troubles.into_iter().find_map(heaviest)).or_else(denied)
    };
    Some(match standing {
        // A good phase beside a side that is not ready proves neither.
        Standing::Unready if sign.weight == Weight::Slight && !sign.is_nested && has_good_phase() => {
            (Standing::Unreported, sign)
        }
        Standing::Progressing if sign.weight == Weight::Slight && sign.is_nested && has_good_phase() => {
            (Standing::Unreported, sign)
        }
        // Nor does one good side prove the whole, beside a doubt or a phase that cannot be read.
        Standing::Ready if sign.weight < Weight::Whole => match doubt() {
            Some(doubt) => (Standing::Unreported, doubt),
            None => (standing, sign),
        },
        Standing::Completed if !says_ready => {
            found(Claim::Unknown, Weight::Whole).map_or((standing, sign), |doubt| (Standing::Unreported, doubt))
        }
        Standing::Completed if sign.weight < Weight::Summary => {
            (Standing::Ready, found(Claim::Ready, Weight::Summary).unwrap_or(sign))
        }
        _ => (standing, sign),
    })
}

/// The statements of a trouble, the most telling first.
fn telling(standing: Standing, decisive: &Sign, signs: &[Sign]) -> Status {
    let is_relevant = |sign: &&Sign| match sign.claim {
        _ if std::ptr::eq(*sign, decisive) => true,
        Claim::Failed => standing != Standing::Progressing,
        Claim::Lacking | Claim::Unready => true,
        Claim::Working | Claim::Unfinished if standing == Standing::Progressing => sign.weight > Weight::Aside,
        // The cause may be in a phase of words that are not known.
        Claim::Unknown if sign.weight == Weight::Whole => news(&sign.reason, sign.message) > 1,
        // Or in a warning, or in a part that is not there yet.
        Claim::Unknown | Claim::Unfinished => {
            standing != Standing::Progressing
                && matches!(phrase::of_sentences(sign.message), Tone::Unmet | Tone::Lack | Tone::Fault)
        }
        _ => false,
    };
    let mut relevant: Vec<_> = signs.iter().filter(is_relevant).collect();
    let times = relevant.iter().filter(|sign| sign.weight > Weight::Aside);
    // A condition that a CRD gives as a default has the time 1970.
    let since = times
        .filter_map(|sign| timestamp(&sign.condition["lastTransitionTime"]))
        .filter(|time| time.as_second() > 0)
        .max();
    relevant.sort_by_cached_key(|sign| {
        let news = news(&sign.reason, sign.message);
        let names_fault = news > 0 && phrase::of_sentences(sign.message) >= Tone::Lack;
        let is_pointer = sign.message.contains(" see ") && sign.message.contains(" for ");
        let is_decisive = std::ptr::eq(*sign, decisive);
        Reverse((
            news > 1,
            !is_pointer,
            sign.weight > Weight::Aside,
            sign.claim == Claim::Failed,
            names_fault,
            news,
            is_decisive,
        ))
    });
    let mut seen = HashSet::new();
    let distinct =
        relevant.iter().filter(|sign| seen.insert(if sign.message.is_empty() { &*sign.reason } else { sign.message }));
    // Beside the first, a bare `Degraded` adds nothing.
    let worthwhile =
        distinct.enumerate().filter(|(at, sign)| *at == 0 || !sign.message.is_empty() || sign.reason.contains(' '));
    let mut statements = worthwhile.map(|(_, sign)| sign).map(|sign| Statement {
        reason: if sign.reason.is_empty() { standing.state().word() } else { &sign.reason }.to_owned(),
        message: sign.message.to_owned(),
    });
    let said = statements.next().unwrap_or_default();
    Status { standing, said, others: statements.take(MOST_OTHERS).collect(), since, ..Status::default() }
}

/// How many words a statement has beyond its reason's and the commonest. Past a sentence, more is no better.
fn news(reason: &str, message: &str) -> usize {
    const ENOUGH: usize = 12;
    const EMPTY: &[&str] = &["a", "the", "is", "are", "not", "has", "ready", "failed", "error", "errors", "see", "for"];
    let known: Vec<_> = words(reason).take(ENOUGH).collect();
    // A phase may be a sentence itself.
    let own = if reason.contains(' ') { known.iter().filter(|word| !word.is_any(EMPTY)).count() } else { 0 };
    own + words(message).filter(|word| !word.is_any(EMPTY) && !known.contains(word)).take(ENOUGH - own).count()
}
