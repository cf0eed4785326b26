//! What a phase, a reason or a message says: its words, however they are joined, and their negations.

use super::memory::Memory;
use super::vocabulary::{self, Sense, Tone};

/// How many words a `not` reaches over.
const REACH: usize = 4;
/// Longer than any word that is known.
const LONGEST_WORD: usize = 24;

/// A word in lower case, held without an allocation.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Word {
    bytes: [u8; LONGEST_WORD],
    length: usize,
}

impl Word {
    fn new(letters: &[u8]) -> Self {
        let mut word = Self { length: letters.len().min(LONGEST_WORD), ..Self::default() };
        for (to, from) in word.bytes.iter_mut().zip(letters) {
            *to = from.to_ascii_lowercase();
        }
        word
    }

    pub fn text(&self) -> &str {
        self.bytes.get(..self.length).and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default()
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.contains(&self.text())
    }
}

/// The words of `NotReady`, `NOT_READY`, `not-ready` and `TLSNotReady` alike.
pub(super) fn words(text: &str) -> impl Iterator<Item = Word> {
    let mut rest = text.as_bytes();
    std::iter::from_fn(move || {
        rest = rest.split_at(rest.iter().position(u8::is_ascii_alphanumeric)?).1;
        let mut length = 1;
        while let (Some(before), Some(letter)) = (rest.get(length - 1), rest.get(length)) {
            let is_after_acronym = || rest.get(length + 1).is_some_and(u8::is_ascii_lowercase);
            let is_new_word = letter.is_ascii_uppercase() && (!before.is_ascii_uppercase() || is_after_acronym());
            if is_new_word || !letter.is_ascii_alphanumeric() {
                break;
            }
            length += 1;
        }
        let (word, after) = rest.split_at(length);
        rest = after;
        Some(Word::new(word))
    })
}

/// Calls `hear` with the sense of each known word in turn. Says whether a `not` was left with nothing known to deny.
fn listen(words: impl Iterator<Item = Word>, mut hear: impl FnMut(Sense)) -> bool {
    let mut words = words.peekable();
    // The negation in force, and how many words have passed since.
    let mut negation: Option<(Word, usize)> = None;
    let mut is_first = true;
    while let Some(word) = words.next() {
        let next = words.peek().copied().unwrap_or_default();
        let is_negation = vocabulary::is_negation(word.text(), next.text(), std::mem::take(&mut is_first));
        let pair = vocabulary::pair(word.text(), next.text());
        if pair.is_some() {
            words.next();
        } else if is_negation {
            negation = Some((word, 0));
            continue;
        }
        let Some(sense) = pair.or_else(|| vocabulary::sense(word.text())) else {
            if let Some((_, passed)) = &mut negation
                && !word.is_any(&["longer", "been", "be", "any", "a"])
            {
                *passed += 1;
            }
            continue;
        };
        let is_denied = match negation.take() {
            Some((zero, passed)) if zero.is_any(&["0", "zero", "none"]) => passed < REACH,
            // `NoSyncErrors` denies errors, and `NoMatchError` is one.
            Some((_, 1..)) if sense.affirmed >= Tone::Lack && !word.text().ends_with('s') => false,
            Some((_, passed)) => passed < REACH,
            None => false,
        };
        // In `NoSyncErrors` it is the errors that are denied.
        if is_denied && words.peek().is_some_and(|next| next.is_any(&["errors", "failures", "warnings"])) {
            negation = Some((word, 0));
            continue;
        }
        hear(if is_denied { sense.opposite() } else { sense });
    }
    negation.is_some_and(|(word, _)| word.is_any(&["not", "t"]))
}

/// The tone of a phase or a reason: a name, or a short sentence.
pub(super) fn of_label(label: &str) -> Tone {
    thread_local!(static LABELS: Memory<Tone> = Memory::new());
    if label.is_empty() { Tone::Neutral } else { LABELS.with(|labels| labels.recall(label, read_label)) }
}

fn read_label(label: &str) -> Tone {
    if label.contains(' ') {
        return with_guess(label, read_sentences(label));
    }
    let (mut tone, mut last) = (Tone::Neutral, Tone::Neutral);
    let is_denial = listen(words(label), |sense| (tone, last) = (tone.max(sense.affirmed), sense.affirmed));
    // `ScalingCompleted` is over, and `WaitingUntilCompleted` is not.
    let is_waiting = || words(label).any(|word| word.is_any(&["wait", "waiting", "awaiting", "pending"]));
    if tone == Tone::Busy && last == Tone::Done && !is_waiting() {
        return Tone::Done;
    }
    with_guess(label, if is_denial { tone.max(Tone::Unmet) } else { tone })
}

/// A label that opens or ends with an unknown activity tells of work under way.
fn with_guess(label: &str, tone: Tone) -> Tone {
    let is_activity = |word: Word| vocabulary::is_activity(word.text()) && vocabulary::sense(word.text()).is_none();
    let is_open = tone < Tone::Good || tone == Tone::Unmet || tone == Tone::Good && label.contains(' ');
    let ends_in_one = || tone == Tone::Neutral && !label.contains(' ') && words(label).last().is_some_and(is_activity);
    if is_open && words(label).next().is_some_and(is_activity) || ends_in_one() { Tone::Busy } else { tone }
}

/// The tone of a message. Names, paths and addresses in it say nothing, whatever words they are made of.
pub(super) fn of_sentences(text: &str) -> Tone {
    thread_local!(static MESSAGES: Memory<Tone> = Memory::new());
    if text.is_empty() { Tone::Neutral } else { MESSAGES.with(|messages| messages.recall(text, read_sentences)) }
}

fn read_sentences(text: &str) -> Tone {
    let mut tone = Tone::Neutral;
    let parts = text.split([',', ';', '\n']).flat_map(|part| part.split(". ")).map(without_zero_tally);
    for clause in parts.flat_map(|part| part.split(": ")) {
        let prose = clause.split(' ').filter(|token| !is_name(token)).flat_map(words);
        if listen(prose, |sense| tone = tone.max(sense.affirmed)) {
            tone = tone.max(Tone::Unmet);
        }
    }
    tone
}

/// `Failed to sync` and `Sync failed:` report a failure. Further on, one may only be mentioned.
pub(super) fn opens_with_fault(message: &str) -> bool {
    let opening = message.match_indices(' ').nth(1).and_then(|(end, _)| message.get(..end));
    of_sentences(opening.unwrap_or(message)) == Tone::Fault
}

/// `Failed: 0` tells of no failure.
fn without_zero_tally(part: &str) -> &str {
    match part.trim_end_matches([')', '.']).strip_suffix(": 0") {
        Some(before) => before.trim_end_matches(char::is_alphabetic),
        None => part,
    }
}

fn is_name(token: &str) -> bool {
    let is_quoted = token.len() > 2 && token.starts_with(['"', '\'', '`']) && token.ends_with(['"', '\'', '`']);
    let is_joined = token.trim_matches(|c: char| !c.is_alphanumeric()).contains(['-', '/', '.', '=']);
    let is_plain = ["back-off", "in-progress", "up-to-date"].iter().any(|word| token.eq_ignore_ascii_case(word));
    is_quoted || is_joined && !is_plain
}

/// What a condition of this type says when it is true, and when it is false.
pub(super) fn of_type(name: &str) -> Option<Sense> {
    let (mut last, mut fault) = (None, None);
    listen(words(name), |sense| {
        last = Some(sense);
        if sense.affirmed >= Tone::Lack || sense.affirmed == Tone::Clear {
            fault = Some(sense);
        }
    });

    let is_warning = last.is_some_and(|sense| sense.affirmed == Tone::Warning || sense.denied == Tone::Warning);
    if fault.is_none() || is_warning || ends_well(name) { last } else { fault }
}

/// Whether a label is the name of a failure, and does not just mention one.
pub(super) fn names_fault(label: &str) -> bool {
    of_label(label) == Tone::Fault && of_type(label).is_some_and(|sense| sense.affirmed == Tone::Fault)
}

/// `ErrorPagesDeployed` is about being deployed, but `ErrorFound` and `FailedToSync` are about failing.
fn ends_well(name: &str) -> bool {
    let (before, last) = words(name).fold((Word::default(), Word::default()), |(_, last), word| (last, word));
    let tone = |word: Word| vocabulary::sense(word.text()).map_or(Tone::Neutral, |sense| sense.affirmed);
    last.is_any(&["ready", "available", "healthy", "resolved"])
        || matches!(tone(last), Tone::Step | Tone::Good | Tone::Done)
            && tone(before) < Tone::Lack
            && before.text() != "to"
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[track_caller]
    fn check(read: fn(&str) -> Tone, tone: Tone, texts: &[&str]) {
        for text in texts {
            assert_eq!(read(text), tone, "{text}");
        }
    }

    #[test]
    fn labels_are_read_by_their_words() {
        let check = |tone, labels| check(of_label, tone, labels);
        check(Tone::Good, &["Ready", "HEALTH_OK", "UpToDate", "InSync", "All members are healthy"]);
        check(Tone::Done, &["Completed", "ScalingCompleted", "ScaleOutSucceeded"]);
        check(Tone::Unmet, &["Unready", "NOT_READY", "notready", "NotRunning", "Incomplete", "OutOfSync"]);
        check(Tone::Unmet, &["TLSNotAvailable", "PartiallyReady", "The key isn't set", "NoEndpointsAvailable"]);
        check(Tone::Clear, &["NoErrors", "NoSyncErrors", "NotDegraded", "No error"]);
        check(Tone::Busy, &["Unpacking", "in-progress", "Failing over", "NotYetReady", "Waiting to become ready"]);
        check(Tone::Lack, &["KeyNotFound", "DoesNotExist", "NonCompliant", "Disconnected", "RolledBack"]);
        check(
            Tone::Fault,
            &[
                "Unsuccessful",
                "PartiallyFailed",
                "ErrLogin",
                "NoMatchError",
                "TimedOut",
                "create-failed",
                "RetryFailed",
            ],
        );
        check(Tone::Idle, &["Deprovisioned", "Inactive", "ScaledToZero", "NotRequired"]);
        check(Tone::Neutral, &["", "Mirrored", "Terror", "Already", "Listening", "Unpaused"]);
    }

    #[test]
    fn names_in_a_message_say_nothing() {
        let check = |tone, messages| check(of_sentences, tone, messages);
        check(Tone::Busy, &["waiting for error-pages", "creating \"failed\" at https://a.example/error"]);
        check(
            Tone::Fault,
            &[
                "no route to host: dial failed",
                "could not log in",
                "broker 0 failed",
                "no key could open it",
                "not ready because it crashed",
            ],
        );
        check(Tone::Good, &["3 ready, 0 failed", "3 ready (failed: 0, errors: 0)", "healthy, with no errors"]);
    }

    #[test]
    fn a_type_has_the_polarity_of_its_head() {
        let check =
            |tone, types| check(|name| of_type(name).map_or(Tone::Neutral, |sense| sense.affirmed), tone, types);
        check(Tone::Fault, &["InstallerDegraded", "FailedToSync", "ErrorFound", "PartiallyInvalid"]);
        check(Tone::Good, &["FailureDomainsReady", "ErrorPagesDeployed", "ReconcileSuccess"]);
        check(Tone::Warning, &["OrphanedThingWarning"]);
        check(Tone::Clear, &["NoErrors"]);
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn every_spelling_has_the_same_words(parts in prop::collection::vec("[a-z]{2,9}", 1..5)) {
            let camel: String = parts.iter().map(|part| part[..1].to_uppercase() + &part[1..]).collect();
            for spelling in [camel, parts.join("_").to_uppercase(), parts.join("-"), parts.join(" ")] {
                prop_assert_eq!(&words(&spelling).map(|word| word.text().to_owned()).collect::<Vec<_>>(), &parts);
            }
        }

        #[test]
        fn a_denied_good_word_is_never_good(
            subject in "(Xq[a-z]{0,6})?",
            not in "Not|not |NOT_|Un|non-|No|Never",
            word in "ready|available|healthy|running|complete|successful|valid|synced|bound|active|provisioned",
        ) {
            let tone = of_label(&format!("{subject}_{not}{word}"));
            prop_assert!(tone >= Tone::Unmet, "{tone:?}");
        }
    }
}
