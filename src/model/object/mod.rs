//! An object of any kind: its JSON, compressed, and a small summary.
//!
//! Objects stay untyped because typed structs drop the fields that they do not know. Secret values
//! are masked as an object is decoded, so that everything downstream is safe by default.

mod credentials;
mod decode;
pub mod encoding;
mod health;
pub mod jsonpath;
mod key;
pub mod quantity;
mod quoting;
mod rules;
pub mod secret;
mod selector;
mod views;

use std::borrow::Cow;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;

pub use credentials::Credentials;
pub use decode::DecodeError;
pub use health::{Health, State, Status};
use jiff::Timestamp;
pub use key::{GroupKind, Name, ObjectKey, ObjectRef, split_api_version};
pub use rules::RbacRule;
pub use selector::{InvalidSelector, Selector};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use views::{Binding, Condition, PodProblem, Replicas};

/// How much of an object is held. Each level has all of the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Detail {
    /// `metadata` alone, without managedFields.
    Metadata,
    /// A CRD without its schemas, managedFields and last-applied annotation.
    Outline,
    Full,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    #[serde(default)]
    pub api_version: Name,
    #[serde(default)]
    pub kind: Name,
    #[serde(default)]
    pub name: Name,
    #[serde(default)]
    pub uid: Name,
    pub controller: Option<bool>,
}

impl Owner {
    pub fn group_kind(&self) -> GroupKind {
        GroupKind::of(&self.api_version, &self.kind)
    }
}

pub struct Object {
    pub key: ObjectKey,
    pub api_version: Name,
    pub uid: Name,
    pub resource_version: Box<str>,
    pub generation: Option<i64>,
    /// From `status.observedGeneration`, or else the newest in the conditions.
    pub observed_generation: Option<i64>,
    pub created: Option<Timestamp>,
    pub deleting_since: Option<Timestamp>,
    pub owners: Box<[Owner]>,
    pub finalizers: Box<[Name]>,
    pub health: Health,
    pub detail: Detail,
    labels: Labels,
    /// Long values are left in the body.
    annotations: Box<[(Name, Option<Name>)]>,
    body: Packed,
    /// The body as the server sent it, where masking changed it.
    unmasked: Option<Packed>,
}

#[derive(Clone)]
pub struct Labels(Arc<[(Name, Name)]>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find_map(|(name, value)| (**name == *key).then_some(&**value))
    }
}

/// JSON text, compressed.
pub struct Packed(Box<[u8]>);

impl Packed {
    pub fn new(json: &[u8]) -> Self {
        // Copied, so that the compressor's worst-case buffer goes back to the allocator whole.
        Self(lz4_flex::block::compress_prepend_size(json).as_slice().into())
    }

    pub fn json(&self) -> Vec<u8> {
        lz4_flex::block::decompress_size_prepended(&self.0).unwrap_or_default()
    }
}

impl Object {
    pub fn name(&self) -> &str {
        &self.key.name
    }

    pub fn namespace(&self) -> Option<&str> {
        self.key.namespace.as_deref()
    }

    pub fn kind(&self) -> &GroupKind {
        &self.key.kind
    }

    pub fn version(&self) -> &str {
        split_api_version(&self.api_version).1
    }

    pub fn reference(&self) -> ObjectRef {
        ObjectRef::new(&self.key, self.version())
    }

    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels.0.iter().map(|(key, value)| (&**key, &**value))
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }

    pub fn shared_labels(&self) -> Labels {
        self.labels.clone()
    }

    pub fn annotation_keys(&self) -> impl Iterator<Item = &str> {
        self.annotations.iter().map(|(key, _)| &**key)
    }

    /// Long values are not compared.
    pub fn has_annotations_like(&self, other: &Self) -> bool {
        self.annotations == other.annotations
    }

    pub fn annotation(&self, key: &str) -> Option<Cow<'_, str>> {
        match self.annotations.iter().find(|(name, _)| &**name == key)? {
            (_, Some(short)) => Some(Cow::Borrowed(short)),
            (_, None) => self.value()["metadata"]["annotations"][key].as_str().map(|long| long.to_owned().into()),
        }
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owners.iter().find(|owner| owner.controller == Some(true))
    }

    /// The masked JSON as it arrived. Items of built-in lists lack `apiVersion` and `kind`.
    pub fn json(&self) -> Vec<u8> {
        self.body.json()
    }

    /// Parses the whole masked object. This is the expensive way to read: keep the result.
    pub fn value(&self) -> Value {
        self.typed(&self.body)
    }

    /// Reads a part of the object into a struct, several times faster than [`Self::value`].
    pub fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.json()).ok()
    }

    /// The object with its Secret values. Whatever is made from it must pass [`secret::mask`] before it is shown or kept.
    pub fn unmasked(&self) -> Value {
        self.typed(self.unmasked.as_ref().unwrap_or(&self.body))
    }

    fn typed(&self, body: &Packed) -> Value {
        let mut fields: serde_json::Map<_, _> = serde_json::from_slice(&body.json()).unwrap_or_default();
        fields.insert("apiVersion".to_owned(), (*self.api_version).into());
        fields.insert("kind".to_owned(), (*self.key.kind.kind).into());
        Value::Object(fields)
    }

    /// Changes whenever the content does. A CRD change can alter an object without moving its resourceVersion.
    pub fn content_stamp(&self) -> u64 {
        stamp(&self.body.0)
    }

    /// About how many bytes of memory the object takes.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + 200 + self.body.0.len() + self.unmasked.as_ref().map_or(0, |body| body.0.len())
    }
}

impl std::fmt::Debug for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} at {}", self.key, self.resource_version)
    }
}

/// A number that is equal for equal values, within one run.
pub fn stamp(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// The items of a JSON list, or none for any other value.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// A JSON string's text, or `""` for any other value.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn timestamp(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

/// A span of time as kubectl abbreviates it: `45s`, `12m`, `3h`, `9d`.
pub fn age(since: Timestamp, now: Timestamp) -> String {
    match now.as_second().saturating_sub(since.as_second()).max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds @ ..63_072_000 => format!("{}d", seconds / 86_400),
        seconds => format!("{}y", seconds / 31_536_000),
    }
}
