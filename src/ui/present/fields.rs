//! An object's YAML with a gutter of managers, as `git blame` has one of authors.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::{Anchor, Line, Role, count, width};
use crate::model::fields::{self, BlameRow, FieldPath, ManagedEntry, Manager, Operation, Ownership, Segment};
use crate::model::object::{ObjectKey, age, text};
use crate::model::yaml;

/// Under so many columns, the gutter has a short name and no age. The legend has both in full.
const NARROW: usize = 80;
const NARROW_NAME: usize = 9;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    pub folded: BTreeSet<FieldPath>,
    pub only: Option<Only>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Only {
    Manager(Manager),
    Shared,
    Unowned,
}

impl Only {
    fn keeps(&self, row: &BlameRow) -> bool {
        row.is_unit
            && match self {
                Self::Manager(manager) => row.holders.iter().any(|entry| entry.manager == *manager),
                Self::Shared => row.holders.len() > 1,
                Self::Unowned => row.holders.is_empty() && !row.is_untracked(),
            }
    }
}

impl std::fmt::Display for Only {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Manager(manager) => manager.fmt(f),
            Self::Shared => f.write_str("shared fields"),
            Self::Unowned => f.write_str("unowned fields"),
        }
    }
}

pub fn lines(
    key: &ObjectKey,
    object: &Value,
    ownership: &Ownership,
    options: &Options,
    columns: usize,
    now: Timestamp,
) -> Vec<Line> {
    let rows = fields::blame(object, ownership);
    let longest = ownership.entries().iter().map(|entry| width(&entry.manager.name)).max().unwrap_or(0);
    let is_narrow = columns < NARROW;
    let name_width = longest.min(if is_narrow { NARROW_NAME } else { columns / 4 }).max(7);
    let page = Page { ownership, name_width, is_narrow, now };
    let mut lines = page.legend(object, &rows);
    lines.extend(options.only.iter().map(|only| Line::prose(Role::Info, format!("Showing only {only}."))));
    lines.push(Line::blank());

    // The running count of kept rows tells in one step whether any row below a given one is kept.
    let mut kept_before = vec![0];
    let mut unit_end = 0;
    for (at, row) in rows.iter().enumerate() {
        if options.only.as_ref().is_none_or(|only| only.keeps(row)) {
            unit_end = unit_end.max(row.end);
        }
        kept_before.push(kept_before.last().copied().unwrap_or(0) + usize::from(at < unit_end));
    }
    let (mut at, mut dashes) = (0, 0);
    while let Some(row) = rows.get(at) {
        let has_rows = row.end > at + 1;
        let is_shown = kept_before.get(row.end) > kept_before.get(at);
        let folded = options.folded.contains(&row.path);
        at = if folded || !is_shown { row.end } else { at + 1 };
        let is_item = !matches!(row.path.last(), Some(Segment::Field(_)));
        if is_shown && is_item && has_rows && !folded {
            // An item's first field shares its line with the dash.
            dashes += 1;
        } else if is_shown {
            page.row(key, row, std::mem::take(&mut dashes), has_rows, folded, &mut lines);
        }
    }
    let absent = fields::absent(&rows, ownership);
    if !absent.is_empty() {
        lines.extend([Line::blank(), Line::prose(Role::Heading, "Managed, but not in this version of the object")]);
        lines.extend(absent.iter().map(|(path, holders)| page.gutter(holders).and(Role::Key, path.to_string())));
    }
    lines
}

/// The managers of one field in full, for a status line.
pub fn holders(path: &FieldPath, ownership: &Ownership) -> Line {
    let names: Vec<_> = ownership.holders_within(path).iter().map(|entry| entry.manager.to_string()).collect();
    Line::new(Role::Key, path.to_string())
        .and(Role::Plain, "  ")
        .and(Role::Dim, if names.is_empty() { "unowned".to_owned() } else { names.join(", ") })
}

struct Page<'a> {
    ownership: &'a Ownership,
    name_width: usize,
    is_narrow: bool,
    now: Timestamp,
}

impl Page<'_> {
    /// By name, so that a manager keeps its colour when entries come and go around it.
    fn colour(&self, entry: &ManagedEntry) -> Role {
        let earlier =
            self.ownership.entries().iter().map(|other| &other.manager.name).filter(|name| **name < entry.manager.name);
        Role::Manager(earlier.collect::<BTreeSet<_>>().len())
    }

    fn legend(&self, object: &Value, rows: &[BlameRow]) -> Vec<Line> {
        let describe = |entry: &ManagedEntry| {
            let held =
                rows.iter().filter(|row| row.is_unit && row.holders.iter().any(|holder| std::ptr::eq(*holder, entry)));
            let mut line = Line::new(self.colour(entry), format!("▌{}", entry.manager))
                .and(Role::Dim, format!("  {}", count(held.count(), "field")));
            line.push(Role::Dim, entry.time.map(|time| format!(", {} ago", age(time, self.now))).unwrap_or_default());
            if entry.api_version != text(&object["apiVersion"]) && entry.manager.subresource.as_deref() != Some("scale")
            {
                line.push(Role::Warning, format!(", written as {}", entry.api_version));
            }
            line.hanging(2)
        };
        let mut lines: Vec<_> = self.ownership.entries().iter().map(describe).collect();
        if self.ownership.malformed() > 0 {
            lines.push(Line::prose(
                Role::Warning,
                format!("{} in managedFields cannot be read.", count(self.ownership.malformed(), "record")),
            ));
        } else if lines.is_empty() {
            let text = "This object has no managedFields. In a dump, kubectl get leaves them out unless it is given --show-managed-fields.";
            lines.push(Line::prose(Role::Warning, text));
        }
        lines
    }

    fn gutter_width(&self) -> usize {
        self.name_width + if self.is_narrow { 4 } else { 9 }
    }

    /// The start of a manager's name, or its end where another's starts alike.
    fn short_name(&self, entry: &ManagedEntry) -> Line {
        let name = Line::new(self.colour(entry), &entry.manager.name);
        let start = |entry: &ManagedEntry| entry.manager.name.chars().take(self.name_width - 1).collect::<String>();
        let is_alike = |other: &ManagedEntry| other.manager.name != entry.manager.name && start(other) == start(entry);
        let is_ambiguous = name.width() > self.name_width && self.ownership.entries().iter().any(is_alike);
        if is_ambiguous { name.tail(self.name_width) } else { name.fitted(self.name_width) }
    }

    fn gutter(&self, holders: &[&ManagedEntry]) -> Line {
        let Some(entry) = holders.iter().max_by_key(|entry| entry.time) else {
            return Line::new(Role::Dim, if self.ownership.entries().is_empty() { " unknown" } else { " unowned" })
                .fitted(self.gutter_width());
        };
        let operation = match (entry.manager.subresource.as_deref(), entry.manager.operation) {
            (None, Operation::Apply) => 'A',
            (None, Operation::Update) => 'U',
            (Some(_), _) => 's',
        };
        let detail = match holders.len() {
            1 if self.is_narrow => Line::new(Role::Dim, format!(" {operation} ")),
            _ if self.is_narrow => Line::new(Role::Warning, " + "),
            1 => Line::new(
                Role::Dim,
                format!(" {operation} {:>4} ", entry.time.map(|time| age(time, self.now)).unwrap_or_default()),
            ),
            _ => Line::new(Role::Warning, " shared "),
        };
        Line::new(self.colour(entry), "▌").then(self.short_name(entry)).then(detail)
    }

    fn row(&self, key: &ObjectKey, row: &BlameRow, dashes: usize, has_rows: bool, folded: bool, lines: &mut Vec<Line>) {
        let holders = if folded { self.ownership.holders_within(&row.path) } else { row.holders.clone() };
        let gutter = match (has_rows && !folded && !row.is_unit) || row.is_untracked() {
            true => Line::blank().fitted(self.gutter_width()),
            false => self.gutter(&holders),
        };
        let name = row.path.last().and_then(Segment::as_field);
        // As kubectl prints them, a list's dashes stand in the column of the list's own name.
        let segments = row.path.segments();
        let dashes = dashes + usize::from(name.is_none());
        let outdented = segments
            .windows(2)
            .filter(|pair| matches!(pair, [Segment::Field(_), item] if item.as_field().is_none()))
            .count();
        let depth = (segments.len() - outdented + usize::from(name.is_none())).saturating_sub(1);
        let lead = format!("{}{}", "  ".repeat(depth.saturating_sub(dashes)), "- ".repeat(dashes));
        let mut line = gutter.clone().and(Role::Plain, &lead);
        if let Some(name) = name {
            line = line.and(Role::Key, yaml::key(name)).and(Role::Dim, if has_rows && !folded { ":" } else { ": " });
        }
        let anchor = Anchor::Field(key.clone(), row.path.clone());
        let block = row.value.as_str().filter(|text| text.trim_end().contains('\n'));
        lines.push(
            match (row.value, block) {
                (Value::Object(fields), _) if folded && has_rows => {
                    line.and(Role::Dim, format!("▸ {}", count(fields.len(), "field")))
                }
                (Value::Array(items), _) if folded && has_rows => {
                    line.and(Role::Dim, format!("▸ {}", count(items.len(), "item")))
                }
                _ if has_rows => line,
                (_, Some(text)) if folded => line.and(Role::Dim, format!("▸ {}", count(text.lines().count(), "line"))),
                (_, Some(_)) => line.and(Role::Dim, "|"),
                (value, None) => line.and(Role::Plain, yaml::scalar(value)),
            }
            .at(anchor.clone()),
        );
        let indent = " ".repeat(lead.len() + 2);
        let body = block.filter(|_| !folded).into_iter().flat_map(str::lines);
        lines.extend(
            body.map(|text| gutter.clone().and(Role::Plain, &indent).and(Role::Plain, text).at(anchor.clone())),
        );
    }
}
