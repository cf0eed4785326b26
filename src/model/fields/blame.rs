//! An object as rows, in the order of its YAML, each with the entries that hold it.

use serde_json::Value;

use super::{FieldPath, Keying, ListKeys, ManagedEntry, Ownership, Segment};

pub struct BlameRow<'a> {
    pub path: FieldPath,
    pub value: &'a Value,
    pub holders: Vec<&'a ManagedEntry>,
    /// Whether this is the unit of ownership: a scalar, an empty container, or a whole atomic value.
    pub is_unit: bool,
    /// The index of the first row that is not below this one.
    pub end: usize,
}

impl BlameRow<'_> {
    /// Whether the server leaves the field out of its books: the object's identity and its own metadata.
    pub fn is_untracked(&self) -> bool {
        const OWN: &[&str] =
            &["name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "selfLink"];
        match self.path.segments() {
            [Segment::Field(top)] => top == "apiVersion" || top == "kind",
            [Segment::Field(top), Segment::Field(name)] => top == "metadata" && OWN.contains(&name.as_str()),
            _ => false,
        }
    }
}

/// A row for every field and list item but managedFields itself.
pub fn blame<'a>(object: &'a Value, ownership: &'a Ownership) -> Vec<BlameRow<'a>> {
    let mut walk =
        BlameWalk { ownership, keys: ListKeys::learn([ownership]), path: FieldPath::root(), rows: Vec::new() };
    walk.below(object, false);
    walk.rows
}

struct BlameWalk<'a> {
    ownership: &'a Ownership,
    keys: ListKeys,
    path: FieldPath,
    rows: Vec<BlameRow<'a>>,
}

impl<'a> BlameWalk<'a> {
    fn below(&mut self, value: &'a Value, in_unit: bool) {
        match value {
            Value::Object(fields) => {
                // What names an item is read first.
                let lead = fields
                    .get_key_value("name")
                    .filter(|_| !matches!(self.path.last(), Some(Segment::Field(_)) | None));
                for (name, value) in
                    lead.into_iter().chain(fields.iter().filter(|(name, _)| lead.is_none() || *name != "name"))
                {
                    if name != "managedFields" || !self.path.is_under(&["metadata"]) || self.path.segments().len() > 1 {
                        self.row(Segment::field(name), value, in_unit);
                    }
                }
            }
            Value::Array(items) => {
                let keying = self.keys.declared(&self.path).cloned().unwrap_or(Keying::Index);
                items.iter().enumerate().for_each(|(index, item)| self.row(keying.segment(index, item), item, in_unit));
            }
            _ => {}
        }
    }

    fn row(&mut self, segment: Segment, value: &'a Value, in_unit: bool) {
        self.path.push(segment);
        let has_content = value.as_object().is_some_and(|map| !map.is_empty())
            || value.as_array().is_some_and(|list| !list.is_empty());
        let is_unit = !in_unit && (!has_content || self.ownership.is_atomic(&self.path));
        let at = self.rows.len();
        self.rows.push(BlameRow {
            path: self.path.clone(),
            value,
            holders: self.ownership.holders(&self.path),
            is_unit,
            end: 0,
        });
        self.below(value, in_unit || is_unit);
        let end = self.rows.len();
        self.rows.get_mut(at).into_iter().for_each(|row| row.end = end);
        self.path.pop();
    }
}

/// The paths that an entry names and the object lacks, as when it was written in another version.
pub fn absent<'a>(rows: &[BlameRow], ownership: &'a Ownership) -> Vec<(FieldPath, Vec<&'a ManagedEntry>)> {
    let present: super::FieldSet = rows.iter().map(|row| &row.path).collect();
    let gone = ownership.named().leaves().into_iter().filter(|path| !present.contains(path));
    gone.map(|path| (ownership.holders(&path), path)).map(|(holders, path)| (path, holders)).collect()
}
