//! Paths to fields, spelled as the API server spells them in conflicts.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::project::Hop;

/// A JSON value that identifies a list item, ordered by its text so that it can key a map.
#[derive(Clone, Debug)]
pub struct Scalar {
    value: Box<Value>,
    text: Box<str>,
}

impl Scalar {
    pub fn new(value: Value) -> Self {
        Self { text: value.to_string().into(), value: value.into() }
    }

    pub fn value(&self) -> &Value {
        &self.value
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Scalar {}

impl PartialOrd for Scalar {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Scalar {
    fn cmp(&self, other: &Self) -> Ordering {
        self.text.cmp(&other.text)
    }
}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Segment {
    /// A field or a map key.
    Field(String),
    /// The item of a keyed list that has these values, sorted by field name.
    Key(Vec<(String, Scalar)>),
    /// A member of a set, such as a finalizer.
    Member(Scalar),
    /// An item of a list that has no key.
    Index(usize),
}

impl Segment {
    pub fn field(name: impl Into<String>) -> Self {
        Self::Field(name.into())
    }

    pub fn key(fields: impl IntoIterator<Item = (String, Value)>) -> Self {
        let mut fields: Vec<_> = fields.into_iter().map(|(name, value)| (name, Scalar::new(value))).collect();
        fields.sort();
        Self::Key(fields)
    }

    pub fn as_field(&self) -> Option<&str> {
        match self {
            Self::Field(name) => Some(name),
            _ => None,
        }
    }

    /// Where this segment's item stands in a list.
    ///
    /// A key holds defaulted fields that a manifest may leave out (`protocol`), so an item that
    /// lacks some of them matches too, unless another item has them all.
    pub fn position(&self, items: &[Value]) -> Option<usize> {
        match self {
            Self::Field(_) => None,
            Self::Index(index) => (*index < items.len()).then_some(*index),
            Self::Member(member) => items.iter().position(|item| item == member.value()),
            Self::Key(key) => {
                let exact = |item: &Value| key.iter().all(|(name, want)| item.get(name) == Some(want.value()));
                let defaulted = |item: &Value| {
                    key.iter().any(|(name, _)| item.get(name).is_some())
                        && key.iter().all(|(name, want)| match item.get(name) {
                            Some(found) => found == want.value(),
                            None => name != "protocol" || want.value() == "TCP",
                        })
                };
                items.iter().position(exact).or_else(|| items.iter().position(defaulted))
            }
        }
    }

    pub fn get<'a>(&self, parent: &'a Value) -> Option<&'a Value> {
        match (self, parent) {
            (Self::Field(name), _) => parent.as_object()?.get(name),
            (_, Value::Array(items)) => items.get(self.position(items)?),
            _ => None,
        }
    }

    pub fn get_mut<'a>(&self, parent: &'a mut Value) -> Option<&'a mut Value> {
        match (self, parent) {
            (Self::Field(name), parent) => parent.as_object_mut()?.get_mut(name),
            (_, Value::Array(items)) => {
                let index = self.position(items)?;
                items.get_mut(index)
            }
            _ => None,
        }
    }
}

impl fmt::Display for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(name) => write!(f, ".{name}"),
            Self::Member(member) => write!(f, "[={member}]"),
            Self::Index(index) => write!(f, "[{index}]"),
            Self::Key(key) => {
                let pairs: Vec<_> = key.iter().map(|(name, value)| format!("{name}={value}")).collect();
                write!(f, "[{}]", pairs.join(","))
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldPath(Vec<Segment>);

impl FieldPath {
    pub fn root() -> Self {
        Self::default()
    }

    /// A path through fields alone: `FieldPath::of(["spec", "replicas"])`.
    pub fn of<S: Into<String>>(names: impl IntoIterator<Item = S>) -> Self {
        names.into_iter().map(Segment::field).collect()
    }

    pub fn segments(&self) -> &[Segment] {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn last(&self) -> Option<&Segment> {
        self.0.last()
    }

    pub fn push(&mut self, segment: Segment) {
        self.0.push(segment);
    }

    pub fn pop(&mut self) -> Option<Segment> {
        self.0.pop()
    }

    pub fn child(&self, segment: Segment) -> Self {
        self.0.iter().cloned().chain([segment]).collect()
    }

    pub fn joined(&self, rest: &[Segment]) -> Self {
        self.segments().iter().chain(rest).cloned().collect()
    }

    pub fn field(&self, name: impl Into<String>) -> Self {
        self.child(Segment::field(name))
    }

    pub fn parent(&self) -> Option<Self> {
        self.0.split_last().map(|(_, parent)| Self(parent.to_vec()))
    }

    pub fn starts_with(&self, prefix: &Self) -> bool {
        self.0.starts_with(&prefix.0)
    }

    /// Whether the path is at or below these fields: `path.is_under(&["metadata", "labels"])`.
    pub fn is_under(&self, names: &[&str]) -> bool {
        self.0.len() >= names.len() && self.0.iter().zip(names).all(|(segment, name)| segment.as_field() == Some(name))
    }

    /// Whether one path is at or below the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.starts_with(other) || other.starts_with(self)
    }

    pub fn get<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(root, |value, segment| segment.get(value))
    }

    pub fn get_mut<'a>(&self, root: &'a mut Value) -> Option<&'a mut Value> {
        self.0.iter().try_fold(root, |value, segment| segment.get_mut(value))
    }

    /// The same path with the dotted names that parsing split, such as label keys, joined again
    /// where `root` has them.
    pub fn rejoined(&self, root: &Value) -> Self {
        let mut path = Self::root();
        let (mut value, mut rest) = (Some(root), self.segments());
        while let Some(first) = rest.first() {
            let names: Vec<_> = rest.iter().map_while(Segment::as_field).collect();
            let in_string_map = matches!(path.last().and_then(Segment::as_field), Some("labels" | "annotations"));
            let joined = (1..=names.len())
                .rev()
                .map(|count| (count, names[..count].join(".")))
                .find(|(_, name)| in_string_map || value.is_some_and(|value| value.get(name).is_some()));
            let (count, segment) =
                joined.map_or_else(|| (1, first.clone()), |(count, name)| (count, Segment::Field(name)));
            value = value.and_then(|value| segment.get(value));
            path.push(segment);
            rest = &rest[count..];
        }
        path
    }
}

impl FromIterator<Segment> for FieldPath {
    fn from_iter<I: IntoIterator<Item = Segment>>(segments: I) -> Self {
        Self(segments.into_iter().collect())
    }
}

impl From<&[Hop<'_>]> for FieldPath {
    fn from(way: &[Hop]) -> Self {
        let segment = |hop: &Hop| match *hop {
            Hop::Field(name) => Segment::field(name),
            Hop::Item(index) => Segment::Index(index),
        };
        way.iter().map(segment).collect()
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_root() {
            return f.write_str(".");
        }
        self.0.iter().try_for_each(|segment| segment.fmt(f))
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a field path such as .spec.containers[name=\"app\"].image")]
pub struct InvalidPath(String);

/// Reads the server's spellings: `.a.b[name="x"]`, and `a.b[0]` or `a[key]` as validation errors
/// have them. The server does not escape dots in names: see [`FieldPath::rejoined`].
impl FromStr for FieldPath {
    type Err = InvalidPath;

    fn from_str(text: &str) -> Result<Self, InvalidPath> {
        let mut path = Self::root();
        let mut rest = if text == "." { "" } else { text };
        while !rest.is_empty() {
            let parsed = match rest.strip_prefix('[') {
                Some(inside) => bracket(inside),
                None => {
                    let name = rest.strip_prefix('.').unwrap_or(rest);
                    let (name, after) = name.split_at(name.find(['.', '[']).unwrap_or(name.len()));
                    (!name.is_empty()).then(|| (Segment::field(name), after))
                }
            };
            let (segment, after) = parsed.ok_or_else(|| InvalidPath(text.to_owned()))?;
            path.push(segment);
            rest = after;
        }
        Ok(path)
    }
}

fn bracket(text: &str) -> Option<(Segment, &str)> {
    if let Some(member) = text.strip_prefix('=') {
        let (value, rest) = leading_json(member)?;
        return Some((Segment::Member(Scalar::new(value)), rest.strip_prefix(']')?));
    }
    let (word, after) = text.split_at(text.find(['=', ']'])?);
    if let Some(rest) = after.strip_prefix(']') {
        return Some((word.parse().map_or_else(|_| Segment::field(word), Segment::Index), rest));
    }
    let (mut key, mut rest) = (Vec::new(), text);
    loop {
        let (name, after) = rest.split_once('=')?;
        let (value, after) = leading_json(after)?;
        key.push((name.to_owned(), value));
        match after.strip_prefix(',') {
            Some(more) => rest = more,
            None => return Some((Segment::key(key), after.strip_prefix(']')?)),
        }
    }
}

fn leading_json(text: &str) -> Option<(Value, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let value = values.next()?.ok()?;
    Some((value, text.get(values.byte_offset()..)?))
}

impl Serialize for FieldPath {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for FieldPath {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
