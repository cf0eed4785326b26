//! A structural schema, and how to find a field in it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use super::cel::CelRule;
use super::pattern::SchemaPattern;
use crate::model::fields::{FieldPath, Scalar, Segment};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Type {
    #[default]
    Any,
    Object,
    Array,
    String,
    Integer,
    Number,
    Boolean,
    IntOrString,
}

impl Type {
    /// The narrowest type that holds the value. Null has none.
    pub fn of(value: &Value) -> Option<Self> {
        Some(match value {
            Value::Null => return None,
            Value::Bool(_) => Self::Boolean,
            Value::Number(number) if number.is_i64() => Self::Integer,
            // The server takes a whole float for an integer as long as it is exact.
            Value::Number(number) if number.as_f64().is_some_and(|n| n.fract() == 0.0 && n.abs() < 2f64.powi(53)) => {
                Self::Integer
            }
            Value::Number(_) => Self::Number,
            Value::String(_) => Self::String,
            Value::Array(_) => Self::Array,
            Value::Object(_) => Self::Object,
        })
    }

    /// Whether every value of `other` is one of this type.
    pub fn includes(self, other: Self) -> bool {
        self == other
            || matches!(
                (self, other),
                (Self::Any, _) | (Self::Number, Self::Integer) | (Self::IntOrString, Self::Integer | Self::String)
            )
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Any => "any type",
            Self::Object => "object",
            Self::Array => "list",
            Self::String => "string",
            Self::Integer => "integer",
            Self::Number => "number",
            Self::Boolean => "boolean",
            Self::IntOrString => "integer or string",
        })
    }
}

/// How server-side apply merges a list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ListType {
    #[default]
    Atomic,
    Set,
    /// Items are identified by these fields, sorted by name.
    Map(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Bound {
    pub value: f64,
    pub exclusive: bool,
}

/// Limits on a number, or on the size of a string, list or map.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Range {
    pub min: Option<Bound>,
    pub max: Option<Bound>,
}

/// What `allOf`, `anyOf`, `oneOf` and `not` ask of a value.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Logic {
    pub all_of: Vec<Arc<Schema>>,
    pub any_of: Vec<Arc<Schema>>,
    pub one_of: Vec<Arc<Schema>>,
    pub not: Option<Arc<Schema>>,
}

/// Patterns and CEL rules are compiled on first use and kept, so reuse a schema for many objects.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema {
    pub ty: Type,
    pub properties: BTreeMap<String, Arc<Schema>>,
    /// The values of a map.
    pub additional: Option<Arc<Schema>>,
    pub items: Option<Arc<Schema>>,
    pub list_type: ListType,
    /// An object or map that one manager owns whole.
    pub atomic_map: bool,
    pub preserve_unknown: bool,
    pub nullable: bool,
    pub default: Option<Value>,
    pub required: Vec<String>,
    /// A resource quantity, which has many spellings.
    pub quantity: bool,
    /// Has `apiVersion`, `kind` and `metadata`, declared or not: a root, or an embedded resource.
    pub(super) resource: bool,
    /// Part of a CRD with `spec.preserveUnknownFields`, of which nothing is pruned.
    pub(super) unpruned: bool,
    pub(super) allowed: Vec<Value>,
    pub(super) format: Option<String>,
    pub(super) pattern: Option<SchemaPattern>,
    pub(super) value: Range,
    pub(super) length: Range,
    pub(super) item_count: Range,
    pub(super) property_count: Range,
    pub(super) multiple_of: Option<f64>,
    pub(super) logic: Logic,
    pub(super) rules: Vec<CelRule>,
    /// Descriptions are most of a CRD's bytes, and are not kept.
    pub(super) description_hash: u64,
    /// The sentence of its description which says that setting it does nothing.
    pub(super) ignored: Option<Box<str>>,
}

static ANYTHING: LazyLock<Schema> = LazyLock::new(Schema::anything);
static STRING: LazyLock<Schema> = LazyLock::new(|| Schema { ty: Type::String, ..Schema::default() });
static OBJECT_META: LazyLock<Schema> = LazyLock::new(|| {
    let (string, integer) = (json!({"type": "string"}), json!({"type": "integer"}));
    let strings = json!({"type": "object", "additionalProperties": string});
    let whole =
        json!({"type": "object", "x-kubernetes-map-type": "atomic", "x-kubernetes-preserve-unknown-fields": true});
    Schema::parse(&json!({"type": "object", "properties": {
        "name": string, "generateName": string, "namespace": string, "selfLink": string, "uid": string,
        "resourceVersion": string, "creationTimestamp": string, "deletionTimestamp": string,
        "generation": integer, "deletionGracePeriodSeconds": integer,
        "labels": strings, "annotations": strings,
        "finalizers": {"type": "array", "items": string, "x-kubernetes-list-type": "set"},
        "managedFields": {"type": "array", "items": whole},
        "ownerReferences": {"type": "array", "items": whole,
            "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["uid"]},
    }}))
});

impl Schema {
    pub(super) fn anything() -> Self {
        Self { preserve_unknown: true, nullable: true, ..Self::default() }
    }

    pub(super) fn keeps_unknown(&self) -> bool {
        self.preserve_unknown || self.unpruned
    }

    /// The schema that is written for a field or a map's value.
    pub(super) fn declared(&self, name: &str) -> Option<&Self> {
        self.properties.get(name).or(self.additional.as_ref()).map(Arc::as_ref)
    }

    /// The schema of a field or a map's value, or `None` if the server would prune it.
    /// A field that is kept without being described has the type [`Type::Any`].
    pub fn field(&self, name: &str) -> Option<&Self> {
        match name {
            "metadata" if self.resource => Some(&OBJECT_META),
            "apiVersion" | "kind" if self.resource => Some(&STRING),
            _ => self.declared(name).or_else(|| self.keeps_unknown().then_some(&ANYTHING)),
        }
    }

    pub fn child(&self, segment: &Segment) -> Option<&Self> {
        match segment {
            Segment::Field(name) => self.field(name),
            _ => self.items.as_deref().or_else(|| self.keeps_unknown().then_some(&ANYTHING)),
        }
    }

    pub fn at(&self, path: &FieldPath) -> Option<&Self> {
        path.segments().iter().try_fold(self, Self::child)
    }

    /// The path up to the first step that this schema lacks, if it lacks one.
    pub fn missing(&self, path: &FieldPath) -> Option<FieldPath> {
        let mut schema = self;
        for (index, segment) in path.segments().iter().enumerate() {
            match schema.child(segment) {
                Some(child) => schema = child,
                None => return Some(path.segments().iter().take(index + 1).cloned().collect()),
            }
        }
        None
    }

    /// Whether one manager owns the whole value, so that managedFields name nothing below it.
    pub fn is_atomic(&self) -> bool {
        match self.ty {
            Type::Object | Type::Any => self.atomic_map,
            Type::Array => self.list_type == ListType::Atomic,
            _ => true,
        }
    }

    /// How managedFields name an item of this list, with defaulted keys filled in.
    pub fn item_segment(&self, index: usize, item: &Value) -> Segment {
        match &self.list_type {
            ListType::Atomic => Segment::Index(index),
            ListType::Set => Segment::Member(Scalar::new(item.clone())),
            ListType::Map(keys) => {
                let default = |name: &str| self.items.as_ref()?.properties.get(name)?.default.as_ref();
                let pair = |name: &String| Some((name.clone(), item.get(name).or_else(|| default(name))?.clone()));
                let pairs: Vec<_> = keys.iter().filter_map(pair).collect();
                if pairs.is_empty() { Segment::Index(index) } else { Segment::key(pairs) }
            }
        }
    }
}
