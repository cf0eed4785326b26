//! What differs between two CRDs or two schemas, and whether it can break what works today.

mod crds;
mod schemas;

use std::fmt;

use serde::Serialize;
use serde_json::Value;

pub use crds::compare_crds;
pub(super) use schemas::compare_schemas;

use crate::model::fields::{FieldPath, Segment};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Compatibility {
    /// An object or a client that works today may be refused, lose data or behave differently.
    Breaking,
    Safe,
}

impl Compatibility {
    fn breaking_if(breaks: bool) -> Self {
        if breaks { Self::Breaking } else { Self::Safe }
    }
}

/// What a change is about, roughly the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Aspect {
    Scope,
    Names,
    Version,
    Storage,
    Conversion,
    Subresource,
    Type,
    FieldRemoved,
    /// The description says that the field no longer does anything.
    Ignored,
    /// Whether unknown fields are kept.
    Pruning,
    Required,
    /// Whether a field that is kept anyway has a schema.
    Checking,
    Enum,
    Rule,
    Pattern,
    Format,
    Bound,
    Nullable,
    Logic,
    ListType,
    MapType,
    Default,
    VersionAdded,
    FieldAdded,
    Columns,
    Description,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct SchemaChange {
    pub effect: Compatibility,
    pub aspect: Aspect,
    /// The version that changes; `None` for the CRD as a whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// `None` for a change outside the schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<SchemaPath>,
    /// Reads on from the path, or else from the version: "changes from string to object".
    pub detail: String,
}

impl SchemaChange {
    /// Whether the new side takes something that the old side would refuse or prune.
    pub fn extends(&self) -> bool {
        match self.aspect {
            Aspect::FieldAdded | Aspect::VersionAdded | Aspect::Type => true,
            Aspect::Enum | Aspect::Pruning if self.path.is_some() => self.effect == Compatibility::Safe,
            _ => false,
        }
    }
}

impl fmt::Display for SchemaChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.path, &self.version) {
            (Some(path), _) => write!(f, "{path} {}", self.detail),
            (None, Some(version)) => write!(f, "{version} {}", self.detail),
            (None, None) => f.write_str(&self.detail),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum SchemaStep {
    Field(String),
    Items,
    Values,
}

/// A place in a schema. It stands for every item of a list (`[]`) and every value of a map (`.*`).
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SchemaPath(Vec<SchemaStep>);

impl SchemaPath {
    /// The field that holds all that this path stands for: the path up to its first list or map.
    pub fn enclosing_field(&self) -> FieldPath {
        let field =
            |step: &SchemaStep| if let SchemaStep::Field(name) = step { Some(Segment::field(name)) } else { None };
        self.0.iter().map_while(field).collect()
    }

    /// The fields of an object that stand at this place.
    pub fn fields_in(&self, object: &Value) -> Vec<FieldPath> {
        let mut found = vec![(FieldPath::root(), object)];
        for step in &self.0 {
            for (path, value) in std::mem::take(&mut found) {
                match (step, value) {
                    (SchemaStep::Field(name), _) => found.extend(value.get(name).map(|it| (path.field(name), it))),
                    (SchemaStep::Values, Value::Object(map)) => {
                        found.extend(map.iter().map(|(name, it)| (path.field(name), it)))
                    }
                    (SchemaStep::Items, Value::Array(items)) => {
                        found.extend(items.iter().enumerate().map(|(at, it)| (path.child(Segment::Index(at)), it)));
                    }
                    _ => {}
                }
            }
        }
        found.into_iter().map(|(path, _)| path).collect()
    }

    /// Whether a field of an object is at or below this place.
    pub fn contains(&self, path: &FieldPath) -> bool {
        self.0.len() <= path.segments().len()
            && self.0.iter().zip(path.segments()).all(|(step, segment)| match (step, segment.as_field()) {
                (SchemaStep::Field(name), Some(field)) => name == field,
                (SchemaStep::Values, Some(_)) | (SchemaStep::Items, None) => true,
                _ => false,
            })
    }
}

impl From<&FieldPath> for SchemaPath {
    fn from(path: &FieldPath) -> Self {
        let step =
            |segment: &Segment| segment.as_field().map_or(SchemaStep::Items, |name| SchemaStep::Field(name.to_owned()));
        Self(path.segments().iter().map(step).collect())
    }
}

impl fmt::Display for SchemaPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("the object");
        }
        self.0.iter().try_for_each(|step| match step {
            SchemaStep::Field(name) => write!(f, ".{name}"),
            SchemaStep::Items => f.write_str("[]"),
            SchemaStep::Values => f.write_str(".*"),
        })
    }
}

impl Serialize for SchemaPath {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.is_empty() { serializer.serialize_str(".") } else { serializer.collect_str(self) }
    }
}
