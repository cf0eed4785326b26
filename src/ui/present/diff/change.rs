//! One change: its path, and the value before and after.

use serde_json::Value;

use crate::analysis::diff::text::{Hunk, LinePieces, hunks};
use crate::analysis::diff::{Change, Delta};
use crate::model::fields::Segment;
use crate::model::object::ObjectKey;
use crate::model::yaml;
use crate::ui::present::{Anchor, Line, Role, count};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Layout {
    #[default]
    Unified,
    /// In two columns that are this wide together.
    SideBySide(usize),
}

/// Where a value's text starts, after its sign.
const GUTTER: usize = 4;
/// Narrower than this, two columns are unreadable and one is used.
const NARROWEST: usize = 40;

/// Any list of changes to one object.
pub fn changes(key: &ObjectKey, changes: &[Change], layout: Layout) -> Vec<Line> {
    changes.iter().flat_map(|one| change(key, one, Line::blank(), layout)).collect()
}

/// A line with the path and `note`, and then the values. Every line is anchored at the field.
pub fn change(key: &ObjectKey, change: &Change, note: Line, layout: Layout) -> Vec<Line> {
    let mut head = Line::new(Role::Plain, "  ").and(Role::Key, change.path.to_string());
    if matches!(change.delta, Delta::Reordered { .. }) {
        head.push(Role::Dim, "  order");
    }
    if note.width() > 0 {
        head = head.and(Role::Plain, "  ").then(note);
    }
    let (before, after) = texts(&change.delta);
    let (before, after) = (split(&before), split(&after));
    let mut lines = vec![head.hanging(GUTTER)];
    for hunk in hunks(&before, &after) {
        match layout {
            Layout::SideBySide(width) if width >= NARROWEST => side_by_side(&mut lines, hunk, width),
            _ => unified(&mut lines, hunk),
        }
    }
    lines.into_iter().map(|line| line.at(Anchor::Field(key.clone(), change.path.clone()))).collect()
}

/// A value that does not change.
pub(super) fn value(value: &Value) -> Vec<Line> {
    split(&spelled(value)).into_iter().map(same).collect()
}

/// Carriage returns stay in their lines, since they may be all that changed.
fn split(text: &str) -> Vec<&str> {
    text.split_terminator('\n').collect()
}

fn texts(delta: &Delta) -> (String, String) {
    let order = |items: &[Segment]| items.iter().map(|item| format!("{item}\n")).collect();
    match delta {
        Delta::Added(after) => (String::new(), spelled(after)),
        Delta::Removed(before) => (spelled(before), String::new()),
        Delta::Reordered { before, after } => (order(before), order(after)),
        Delta::Changed { before, after } => match (spelled(before), spelled(after)) {
            // Such as a last newline, or a text and the map that it spells.
            (old, new) if split(&old) == split(&new) => match before.as_str().zip(after.as_str()) {
                Some((old, new)) if old.contains('\n') && new.contains('\n') => (with_ending(old), with_ending(new)),
                _ => (before.to_string(), after.to_string()),
            },
            texts => texts,
        },
    }
}

fn with_ending(text: &str) -> String {
    if text.ends_with('\n') { text.to_owned() } else { format!("{text}\n(no newline at the end)") }
}

fn spelled(value: &Value) -> String {
    match value {
        Value::String(text) if text.trim_end_matches('\n').contains('\n') => text.clone(),
        Value::Array(items) if !items.is_empty() => yaml::to_string(value),
        Value::Object(fields) if !fields.is_empty() => yaml::to_string(value),
        _ => yaml::scalar(value),
    }
}

fn removed(words: &LinePieces) -> Line {
    signed("  - ", Role::Removed, Role::RemovedWord, words)
}

fn added(words: &LinePieces) -> Line {
    signed("  + ", Role::Added, Role::AddedWord, words)
}

fn signed(sign: &str, plain: Role, changed: Role, words: &LinePieces) -> Line {
    let role = |is_changed: bool| if is_changed { changed } else { plain };
    words
        .iter()
        .fold(Line::new(plain, sign), |line, (word, is_changed)| line.and(role(*is_changed), word))
        .hanging(GUTTER)
}

fn same(text: &str) -> Line {
    Line::new(Role::Dim, format!("    {text}")).hanging(GUTTER)
}

fn unified(lines: &mut Vec<Line>, hunk: Hunk) {
    match hunk {
        Hunk::Skipped(number) => lines.push(same(&format!("… {}", count(number, "unchanged line")))),
        Hunk::Same(text) => lines.push(same(text)),
        Hunk::Changed { before, after } => lines.extend(before.iter().map(removed).chain(after.iter().map(added))),
    }
}

fn side_by_side(lines: &mut Vec<Line>, hunk: Hunk, width: usize) {
    let column = (width - 2) / 2;
    let mut row = |left: Option<Line>, right: Option<Line>| {
        let [mut left, mut right] = [left, right].map(|side| side.unwrap_or_default().wrapped(column).into_iter());
        while left.len() + right.len() > 0 {
            let left = left.next().unwrap_or_default().fitted(column);
            lines.push(left.and(Role::Dim, " │").then(right.next().unwrap_or_default()));
        }
    };
    match hunk {
        Hunk::Skipped(_) => unified(lines, hunk),
        Hunk::Same(text) => row(Some(same(text)), Some(same(text))),
        Hunk::Changed { before, after } => {
            for index in 0..before.len().max(after.len()) {
                row(before.get(index).map(removed), after.get(index).map(added));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::fields::FieldPath;
    use crate::model::object::GroupKind;

    fn lines(before: Value, after: Value, layout: Layout) -> Vec<Line> {
        let change = Change { path: FieldPath::of(["a"]), delta: Delta::Changed { before, after } };
        changes(&ObjectKey::new(GroupKind::core("Pod"), None, "p"), &[change], layout).split_off(1)
    }

    #[track_caller]
    fn check(before: Value, after: Value, layout: Layout, expected: &[&str]) {
        assert_eq!(lines(before, after, layout).iter().map(Line::to_string).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn only_the_changed_word_is_highlighted() {
        let lines = lines(json!("example.com/app:v1"), json!("example.com/app:v2"), Layout::Unified);
        let words =
            lines.iter().flat_map(Line::spans).filter(|span| matches!(span.role, Role::AddedWord | Role::RemovedWord));
        assert_eq!(words.map(|span| span.text()).collect::<Vec<_>>(), ["v1", "v2"]);
    }

    #[test]
    fn a_long_text_is_compared_by_line() {
        let expected = ["    … 2 unchanged lines", "    c", "    d", "  - e", "  + E"];
        check(json!("a\nb\nc\nd\ne\n"), json!("a\nb\nc\nd\nE\n"), Layout::Unified, &expected);
    }

    #[test]
    fn changes_that_look_alike_can_be_told_apart() {
        check(json!(1), json!("1"), Layout::Unified, &["  - 1", r#"  + "1""#]);
        check(json!("a\nb\n"), json!("a\r\nb\n"), Layout::Unified, &["  - a", r"  + a\r", "    b"]);
        check(json!("a\nb\n"), json!("a\nb"), Layout::Unified, &["    a", "    b", "  + (no newline at the end)"]);
    }

    #[test]
    fn two_columns_wrap_and_lose_nothing() {
        let expected = ["  - short           │  + one two three", "                    │    four five"];
        check(json!("short"), json!("one two three four five"), Layout::SideBySide(40), &expected);
    }
}
