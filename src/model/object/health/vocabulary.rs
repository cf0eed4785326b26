//! The words that statuses use, and what each says when it is affirmed and when it is denied.
//!
//! These are words of English and of Kubernetes' conventions. No project's own names belong here.

use std::collections::HashMap;
use std::sync::LazyLock;

/// What a word or a phrase says. Where a phrase has several, the last in this order is heard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tone {
    Neutral,
    /// A fault is denied, which is no proof of health.
    Clear,
    /// A step was taken, which is no proof either.
    Step,
    Warning,
    Good,
    Done,
    /// Something good is denied, and no cause is given.
    Unmet,
    Idle,
    Suspended,
    Busy,
    /// At work again, after something went wrong.
    Retrying,
    /// Something is absent or in the way, which work under way may yet mend.
    Lack,
    Fault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Sense {
    pub affirmed: Tone,
    pub denied: Tone,
}

impl Sense {
    pub fn opposite(self) -> Self {
        Self { affirmed: self.denied, denied: self.affirmed }
    }
}

/// Affirmed, denied, and the words.
const WORDS: &[(Tone, Tone, &str)] = &[
    (
        Tone::Fault,
        Tone::Clear,
        "fail fails failed failing failure failures error errors err errored erroring exception fault faults faulty \
         faulted fatal critical panic panicked crash crashed crashing crashloop crashloopbackoff backoff broken \
         degraded unhealthy invalid illegal malformed misconfigured misconfiguration corrupt corrupted rejected \
         rejection denied refused forbidden unauthorized unauthenticated unable cannot stalled stuck aborted exceeded \
         exhausted timedout irrecoverable infeasible unsatisfiable unsuccessful unsuccessfully incompatible \
         unsupported oom oomkilled red lost dead irreconcilable deadlock deadlocked nok abort aborting couldnt cant \
         damaged hung unresponsive abnormal",
    ),
    (
        Tone::Lack,
        Tone::Clear,
        "missing absent orphan orphaned blocked timeout expired revoked conflict conflicts conflicted conflicting \
         mismatch mismatched duplicate violation violations violated bad wrong incorrect problem problems evicted \
         killed offline outage impaired unexpected unexpectedly exceeds fallback pressure terminal inconsistency \
         throttled overloaded interrupted violating intervention attention exceed dangling gone quarantined issues \
         ambiguous collision declined oversized",
    ),
    (Tone::Retrying, Tone::Neutral, "retry retrying retries requeued"),
    (
        Tone::Busy,
        Tone::Neutral,
        "pending progress progressing inprogress underway ongoing queued wait waiting awaiting reconciling processing \
         creating updating upgrading installing deploying provisioning initializing initialising init starting \
         restarting scaling resizing migrating applying syncing configuring issuing renewing restoring recovering \
         replacing rolling rebalancing bootstrapping building preparing deleting terminating stopping pausing \
         draining failover switchover yellow synchronizing repairing doing todo",
    ),
    (
        Tone::Suspended,
        Tone::Neutral,
        "suspended paused hibernated hibernating hibernation stopped halted shutdown suspend quiesced",
    ),
    (
        Tone::Idle,
        Tone::Neutral,
        "idle disabled sleeping standby cancelled canceled skipped ignored superseded retired deleted deprovisioned \
         decommissioned uninstalled unmanaged archived deactivated",
    ),
    (Tone::Unmet, Tone::Neutral, "down outdated rollback partial drifted"),
    (Tone::Done, Tone::Unmet, "complete completed done finished"),
    (Tone::Done, Tone::Lack, "succeeded"),
    (
        Tone::Good,
        Tone::Unmet,
        "ready available healthy running ok okay green bound synced sync insync synchronized reconciled programmed \
         established deployed installed provisioned applied online serving operational stable uptodate latest \
         converged alive avail",
    ),
    (
        Tone::Good,
        Tone::Lack,
        "success successful valid accepted admitted compliant connected reachable passed succeed consistent pass",
    ),
    (Tone::Good, Tone::Idle, "active"),
    (Tone::Warning, Tone::Clear, "warn warning warnings"),
    (
        Tone::Step,
        Tone::Unmet,
        "created updated upgraded initialized initialised configured registered launched bootstrapped released \
         published issued attached verified validated approved enforced propagated",
    ),
    (Tone::Step, Tone::Busy, "started scheduled"),
    (
        Tone::Step,
        Tone::Lack,
        "found exist exists present resolved satisfied met allowed permitted supported authorized authenticated \
         schedulable match matched matching quorum enough sufficient admissible resolvable accessible responding \
         compatible fulfilled recognized existent trusted defined",
    ),
    (Tone::Neutral, Tone::Fault, "could able"),
    // Only an error is called so, or not so.
    (Tone::Lack, Tone::Fault, "recoverable retryable retriable"),
    (Tone::Neutral, Tone::Neutral, "inbound"),
    (Tone::Neutral, Tone::Idle, "enabled required needed applicable requested"),
];

/// Two words that say together what neither says alone.
const PAIRS: &[(&str, &str, Tone)] = &[
    ("timed", "out", Tone::Fault),
    ("back", "off", Tone::Fault),
    ("backing", "off", Tone::Fault),
    ("split", "brain", Tone::Fault),
    ("could", "not", Tone::Fault),
    ("couldn", "t", Tone::Fault),
    ("can", "not", Tone::Fault),
    ("can", "t", Tone::Fault),
    ("no", "such", Tone::Lack),
    ("too", "many", Tone::Lack),
    ("too", "few", Tone::Lack),
    ("action", "required", Tone::Lack),
    ("must", "be", Tone::Lack),
    ("must", "not", Tone::Lack),
    ("already", "exists", Tone::Lack),
    ("rolled", "back", Tone::Lack),
    ("failing", "over", Tone::Busy),
    ("failed", "over", Tone::Step),
    ("not", "yet", Tone::Busy),
    ("scaled", "down", Tone::Idle),
    ("to", "zero", Tone::Idle),
    ("shut", "down", Tone::Suspended),
    ("in", "service", Tone::Good),
    ("of", "service", Tone::Good),
    ("to", "date", Tone::Good),
    ("scale", "down", Tone::Neutral),
    ("dead", "letter", Tone::Neutral),
    ("failure", "domain", Tone::Neutral),
    ("failure", "domains", Tone::Neutral),
    ("failure", "policy", Tone::Neutral),
    ("fault", "tolerant", Tone::Neutral),
    ("fault", "tolerance", Tone::Neutral),
    ("red", "hat", Tone::Neutral),
];

/// Of a word in lower case. A prefix such as `un` turns a known word round.
pub(super) fn sense(word: &str) -> Option<Sense> {
    static SENSES: LazyLock<HashMap<&str, Sense>> = LazyLock::new(|| {
        let mut senses = HashMap::new();
        for &(affirmed, denied, words) in WORDS {
            senses.extend(words.split(' ').map(|word| (word, Sense { affirmed, denied })));
        }
        senses
    });
    if let Some(sense) = SENSES.get(word) {
        return Some(*sense);
    }
    let mut stems =
        ["not", "non", "no", "never", "un", "in", "dis", "outof"].iter().filter_map(|not| word.strip_prefix(not));
    if let Some(sense) = stems.find_map(|stem| SENSES.get(stem)) {
        return Some(sense.opposite());
    }
    // `PODFAILURE` has no seams to split at.
    let is_end = |end: &&&str| word.len() > end.len() + 2 && word.ends_with(**end) && !word.starts_with("no");
    sense(["failed", "failure", "error", "notfound", "notready"].iter().find(is_end)?)
}

/// Of two words in lower case.
pub(super) fn pair(first: &str, second: &str) -> Option<Sense> {
    let affirmed = match PAIRS.iter().find(|pair| pair.0 == first && pair.1 == second) {
        Some(pair) => pair.2,
        // `ScalingDown` and `ShuttingDown` are work, and nothing is down.
        None if second == "down" && is_activity(first) => Tone::Busy,
        None => return None,
    };
    Some(Sense { affirmed, denied: if affirmed == Tone::Good { Tone::Unmet } else { Tone::Clear } })
}

/// Whether a word in lower case denies what follows. `t` is the end of `isn't`.
pub(super) fn is_negation(word: &str, next: &str, is_first: bool) -> bool {
    match word {
        "not" | "no" | "non" | "t" | "never" | "without" | "none" => true,
        "out" => next == "of",
        // `0 failed` and `with 0 errors`, but not `broker 0 failed`.
        "0" | "zero" => is_first || next.len() > 3 && next.ends_with('s'),
        "partially" | "partly" => sense(next).is_some_and(|sense| matches!(sense.affirmed, Tone::Good | Tone::Done)),
        _ => false,
    }
}

/// Whether an unknown word in lower case names work, as `Unpacking` does, and not a way of being well.
pub(super) fn is_activity(word: &str) -> bool {
    const LASTING: &[&str] = &[
        "listening",
        "monitoring",
        "watching",
        "streaming",
        "working",
        "replicating",
        "leading",
        "following",
        "logging",
        "existing",
        "nothing",
        "something",
        "string",
        "during",
        "passing",
        "enforcing",
    ];
    word.len() > 5 && word.ends_with("ing") && !LASTING.contains(&word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_word_has_two_senses() {
        let mut words: Vec<_> = WORDS.iter().flat_map(|(.., words)| words.split(' ')).collect();
        words.sort_unstable();
        assert_eq!(words.windows(2).find(|pair| pair[0] == pair[1]), None);
        assert!(words.iter().all(|word| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase())));
    }
}
