//! Finding the data that a write drops although the admin did not name it.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::managed_fields::Claims;
use super::{Loss, edit, masks, merge};
use crate::analysis::desired::Defaults;
use crate::analysis::diff::Delta;
use crate::model::fields::{FieldPath, ManagedEntry, Manager, Ownership, Segment};
use crate::model::object::{GroupKind, items, text};

/// Which removals the admin asked for.
#[derive(Clone, Default)]
pub enum NamedRemovals {
    /// All of them, as in an edit.
    #[default]
    All,
    /// None, as in a fix that a finding worked out.
    Nothing,
    /// Those that this merge or strategic patch spells out.
    In(Arc<Value>),
    /// All but those within these maps and lists, which a JSON patch overwrites.
    Outside(Vec<Vec<String>>),
}

impl NamedRemovals {
    fn fate(&self) -> &'static str {
        match self {
            Self::In(_) | Self::Outside(_) => "would be dropped: the patch replaces what holds it",
            _ => "would be removed",
        }
    }

    fn covers(&self, path: &FieldPath) -> bool {
        match self {
            Self::All => true,
            // What becomes of an object whose owners change is judged by the garbage collector's rules.
            Self::Nothing => path.is_under(&["metadata", "ownerReferences"]),
            Self::In(patch) => merge::asks_to_remove(patch, path),
            Self::Outside(overwritten) => {
                let names: Vec<_> = path.segments().iter().filter_map(Segment::as_field).map(str::to_owned).collect();
                !overwritten.iter().any(|whole| names.starts_with(whole))
            }
        }
    }
}

/// What `before` has and `after` lacks.
pub fn dropped(before: &Value, after: &Value) -> Vec<FieldPath> {
    let mut found = Vec::new();
    let mut list: Option<(FieldPath, bool)> = None;
    for change in edit::between(before, after) {
        let unit = edit::above_indexes(&change.path);
        if list.as_ref().is_none_or(|(known, _)| *known != unit) {
            let is_keyless = !matches!(change.delta, Delta::Reordered { .. }) || unit != change.path;
            let gone = match (unit.get(before), unit.get(after)) {
                (Some(Value::Array(old)), Some(Value::Array(new))) if is_keyless => dropped_items(old, new),
                _ => Vec::new(),
            };
            found.extend(gone.iter().map(|index| unit.child(Segment::Index(*index))));
            list = Some((unit, !gone.is_empty()));
        }
        let is_dropped = match &change.delta {
            Delta::Removed(_) => true,
            Delta::Changed { before: Value::Object(old), .. } => !old.is_empty(),
            Delta::Changed { before: Value::Array(old), after } => !old.is_empty() && !after.is_array(),
            _ => false,
        };
        if is_dropped && list.as_ref().is_some_and(|(_, is_counted)| !is_counted) {
            found.push(change.path);
        }
    }
    found
}

/// A list of the old length that repeats some of the old items was written by someone who knew them:
/// its other items are changed, not dropped.
fn dropped_items(old: &[Value], new: &[Value]) -> Vec<usize> {
    let kept: HashSet<_> = new.iter().collect();
    let has_grown = |index: usize, item: &Value| {
        let is_added = |change: crate::analysis::diff::Change| matches!(change.delta, Delta::Added(_));
        new.get(index).is_some_and(|other| edit::between(item, other).into_iter().all(is_added))
    };
    let gone = old.iter().enumerate().filter(|(index, item)| !kept.contains(item) && !has_grown(*index, item));
    let gone: Vec<_> = gone.map(|(index, _)| index).collect();
    if old.len() == new.len() && gone.len() < old.len() { Vec::new() } else { gone }
}

/// Go leaves these out when it encodes, so that setting one looks like a removal.
pub fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    }
}

/// What the server's `result` of sending `target` lacks of `live`, unasked.
pub fn unnamed(live: &Value, target: &Value, result: &Value, named: &NamedRemovals) -> Vec<Loss> {
    let shown = masks::masked(live);
    let lose = |path: &FieldPath, why: &str| Loss::of(path, format!("({}) {why}", brief(path.get(&shown))));
    let by_server: HashSet<_> = dropped(target, result).into_iter().collect();
    let judge = |path: FieldPath| match path.get(target) {
        Some(sent) if by_server.contains(&path) => {
            (!is_zero(sent)).then(|| lose(&path, "would be removed by the server or a webhook"))
        }
        _ => (!named.covers(&path)).then(|| lose(&path, named.fate())),
    };
    dropped(live, result).into_iter().filter_map(judge).collect()
}

/// What an apply by `writer` drops of others' fields. It takes them with any list item that it removes.
pub fn of_others(before: &Value, after: &Value, writer: &Manager) -> Vec<Loss> {
    let (lost, shown) = (Claims::of(before).beyond(&Claims::of(after)), masks::masked(before));
    let others = lost.entries().filter(|entry| entry.manager != *writer && !entry.manager.is_bookkeeping());
    let fields = others.flat_map(|entry| entry.fields.leaves().into_iter().map(move |path| (path, entry)));
    // Whoever creates an object holds its defaults too.
    let kind = GroupKind::of(text(&before["apiVersion"]), text(&before["kind"]));
    let defaults = Defaults::new(&kind, None);
    let is_meant = |path: &FieldPath| path.get(before).is_some_and(|value| !defaults.is_default(path, value));
    let gone = fields.filter(|(path, _)| path.get(after).is_none() && is_meant(path));
    let lose = |(path, entry): (FieldPath, &ManagedEntry)| {
        Loss::of(
            &path,
            format!("({}) was set by {}, and would be dropped", brief(path.get(&shown)), entry.manager.name),
        )
    };
    gone.map(lose).collect()
}

/// What an apply drops although its manifest does not name that with a null, and nothing else `is_named` either.
pub fn of_apply(before: &Value, after: &Value, manifest: &Value, is_named: impl Fn(&FieldPath) -> bool) -> Vec<Loss> {
    let dropped = dropped(before, after);
    if dropped.is_empty() {
        return Vec::new();
    }
    let kind = GroupKind::of(text(&before["apiVersion"]), text(&before["kind"]));
    let (defaults, ownership, shown) = (Defaults::new(&kind, None), Ownership::of(after), masks::masked(before));
    // A list without keys is spelled out whole.
    let is_in_whole_list = |path: &FieldPath| {
        let unit = ownership.unit(path);
        edit::above_indexes(path) != *path || (unit != *path && unit.get(manifest).is_some_and(Value::is_array))
    };
    let is_lost = |path: &FieldPath| {
        let is_data = path.get(before).is_some_and(|value| !is_zero(value) && !defaults.is_default(path, value));
        is_data && !is_in_whole_list(path) && !merge::asks_to_remove(manifest, path) && !is_named(path)
    };
    let lose = |path: FieldPath| Loss::of(&path, format!("({}) would be removed", brief(path.get(&shown))));
    dropped.into_iter().filter(is_lost).map(lose).collect()
}

/// What a manager holds in another version, and so cannot be sent again in this one. The dry run of Kubernetes 1.25 may
/// not show that it goes.
pub fn of_other_version(live: &Value, entry: &ManagedEntry) -> Vec<Loss> {
    if entry.api_version == text(&live["apiVersion"]) {
        return Vec::new();
    }
    let fate = format!("was applied in {}, and this version has no place for it: it may be removed", entry.api_version);
    let unseen = entry.fields.leaves().into_iter().filter(|path| path.get(live).is_none());
    unseen.map(|path| Loss::of(&path, &fate).for_good()).collect()
}

/// The server answers 200 and forgets every manager when it cannot work them out.
pub fn wiped(live: &Value, result: &Value) -> Option<Loss> {
    let is_untracked = items(&result["metadata"]["managedFields"]).is_empty();
    let remaining = is_untracked.then(|| Claims::of(live).present_in(result)).filter(|claims| !claims.is_empty())?;
    let stale = remaining.other_versions(live).next().map(|version| {
        format!(". An entry names {version}: if the CRD no longer has that version, run `repair migrate` first")
    });
    let fate = format!("would be wiped, so that no field has a manager any more{}", stale.unwrap_or_default());
    Some(Loss::of(&FieldPath::of(["metadata", "managedFields"]), fate))
}

/// The start of a masked value.
pub fn brief(value: Option<&Value>) -> String {
    let text = value.map_or_else(|| "absent".to_owned(), Value::to_string);
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("{}…", text.split_at(end).0),
        None => text,
    }
}
