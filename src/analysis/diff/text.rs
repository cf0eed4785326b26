//! Two texts compared by line, and changed lines by word.

use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline, group_diff_ops};

/// Unchanged lines shown on each side of a change.
const CONTEXT: usize = 2;
/// After this long, the result is still right but may not be the shortest.
const PATIENCE: Duration = Duration::from_millis(200);

/// A line in pieces, each with whether it is what changed.
pub type LinePieces<'a> = Vec<(&'a str, bool)>;

#[derive(Debug, PartialEq, Eq)]
pub enum Hunk<'a> {
    /// This many unchanged lines are left out.
    Skipped(usize),
    Same(&'a str),
    Changed {
        before: Vec<LinePieces<'a>>,
        after: Vec<LinePieces<'a>>,
    },
}

pub fn hunks<'a>(before: &[&'a str], after: &[&'a str]) -> Vec<Hunk<'a>> {
    let deadline = Some(Instant::now() + PATIENCE);
    let operations = capture_diff_slices_deadline(Algorithm::Myers, before, after, deadline);
    let (mut hunks, mut shown) = (Vec::new(), 0);
    for operation in group_diff_ops(operations, CONTEXT).into_iter().flatten() {
        let (tag, old, new) = operation.as_tag_tuple();
        hunks.extend((old.start > shown).then(|| Hunk::Skipped(old.start - shown)));
        shown = shown.max(old.end);
        let (old, new) = (before.get(old).unwrap_or_default(), after.get(new).unwrap_or_default());
        if tag == DiffTag::Equal {
            hunks.extend(old.iter().copied().map(Hunk::Same));
            continue;
        }
        let (mut before, mut after): (Vec<_>, Vec<_>) = old.iter().zip(new).map(|(a, b)| words(a, b, deadline)).unzip();
        before.extend(old.iter().skip(new.len()).map(|line| vec![(*line, false)]));
        after.extend(new.iter().skip(old.len()).map(|line| vec![(*line, false)]));
        hunks.push(Hunk::Changed { before, after });
    }
    hunks.extend((before.len() > shown).then(|| Hunk::Skipped(before.len() - shown)));
    hunks
}

/// Lines with little in common get no highlights, which would only be noise.
fn words<'a>(before: &'a str, after: &'a str, deadline: Option<Instant>) -> (LinePieces<'a>, LinePieces<'a>) {
    let (old, new) = (tokens(before), tokens(after));
    let (mut left, mut right) = (LinePieces::new(), LinePieces::new());
    for operation in capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline) {
        let (tag, old_range, new_range) = operation.as_tag_tuple();
        let mark = |token: &&'a str| (*token, tag != DiffTag::Equal);
        left.extend(old.get(old_range).into_iter().flatten().map(mark));
        right.extend(new.get(new_range).into_iter().flatten().map(mark));
    }
    let common: usize = left.iter().filter(|(_, changed)| !changed).map(|(token, _)| token.trim().len()).sum();
    if common * 4 <= before.trim().len().min(after.trim().len()) {
        return (vec![(before, false)], vec![(after, false)]);
    }
    (left, right)
}

/// Runs of letters and digits, and each other character alone, so that an image's tag is a word.
fn tokens(mut line: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = line.chars().next() {
        let word = line.find(|c: char| !c.is_alphanumeric()).unwrap_or(line.len());
        let (token, rest) = line.split_at(word.max(first.len_utf8()));
        tokens.push(token);
        line = rest;
    }
    tokens
}
