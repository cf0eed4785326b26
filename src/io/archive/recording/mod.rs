//! The recording format: gzipped JSON Lines, a header and then one of the store's events a line.
//! `docs/recording-format.md` describes it. A change here that old readers would misread needs a new [`VERSION`].

mod interest;
mod masking;
mod read;
mod selection;
mod sieve;
mod write;

use std::sync::Arc;

pub use interest::{Interest, PassResult};
use jiff::Timestamp;
pub use masking::{Masked, Masker};
pub(super) use read::read;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;
pub use sieve::Sieve;
pub use write::Recorder;

use crate::analysis::store::{Answer, Catalog, Failure, LogSource, Query, QuestionId, StoreEvent};
use crate::model::object::{Detail, Name, Object, ObjectKey, Selector, secret};

const FORMAT: &str = "kubectl-operand-recording";
const VERSION: u32 = 2;

/// Whether a file with these first bytes is a recording, of any version.
pub(super) fn starts(head: &[u8]) -> bool {
    let first_line = head.split(|byte| *byte == b'\n').next().unwrap_or_default();
    memchr::memmem::find(first_line, FORMAT.as_bytes()).is_some()
}

#[derive(Serialize, Deserialize)]
struct Stamp {
    format: String,
    version: u32,
}

/// What a recording is of.
#[derive(Default, Serialize, Deserialize)]
pub struct Header {
    pub context: String,
    pub namespace: Option<String>,
    pub target: Option<ObjectKey>,
    /// The labels of the objects whose families were recorded.
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub selector: Selector,
    /// Whether it is of what the manifests would change.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub release: bool,
    pub files: Vec<CarriedFile>,
}

/// A file that `record` was given, with credentials masked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CarriedFile {
    pub role: FileRole,
    pub name: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FileRole {
    Manifests,
    Log,
    AuditLog,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Milestone {
    /// The opening state is whole.
    Ready,
    /// Time has passed and nothing has happened.
    Clock,
    End,
}

#[derive(Serialize, Deserialize)]
struct RecordedLine {
    at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    event: Option<StoredEvent>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    mark: Option<Milestone>,
}

#[derive(Serialize, Deserialize)]
struct StoredEvent(#[serde(with = "EventForm")] StoreEvent);

/// Spelled out here, so that a change to the store's events cannot alter the format unnoticed.
#[derive(Serialize, Deserialize)]
#[serde(remote = "StoreEvent", rename_all = "camelCase")]
enum EventForm {
    Catalog(Arc<Catalog>),
    Page {
        query: Query,
        #[serde(serialize_with = "write_objects", deserialize_with = "read_objects")]
        objects: Vec<Arc<Object>>,
        first: bool,
    },
    Listed {
        query: Query,
    },
    Changed {
        query: Query,
        #[serde(serialize_with = "write_object", deserialize_with = "read_object")]
        object: Arc<Object>,
    },
    Deleted {
        query: Query,
        #[serde(serialize_with = "write_object", deserialize_with = "read_object")]
        object: Arc<Object>,
    },
    Added {
        query: Query,
        #[serde(serialize_with = "write_object", deserialize_with = "read_object")]
        object: Arc<Object>,
    },
    Sifted {
        query: Query,
        #[serde(rename = "wholeIn")]
        whole_in: Option<Name>,
    },
    Vouched {
        query: Query,
    },
    Resumed {
        query: Query,
    },
    Failed {
        query: Query,
        failure: Failure,
    },
    Dropped {
        query: Query,
    },
    Answered {
        id: QuestionId,
        answer: Answer,
    },
    Forgotten {
        id: QuestionId,
    },
    LogText {
        source: LogSource,
        text: Arc<str>,
        first: bool,
    },
    LogFailed {
        source: LogSource,
        failure: Failure,
    },
    LogDropped {
        source: LogSource,
    },
}

/// The body keeps its bytes, since the ids of recorded questions may depend on them.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ObjectForm {
    api_version: Name,
    kind: Name,
    detail: Detail,
    body: Box<RawValue>,
}

#[derive(Serialize, Deserialize)]
struct StoredObject(#[serde(serialize_with = "write_object", deserialize_with = "read_object")] Arc<Object>);

fn write_object<S: Serializer>(object: &Arc<Object>, serializer: S) -> Result<S::Ok, S::Error> {
    // Decoding masks even the record that a masker has made safe.
    let is_record = secret::is_helm_record(object);
    let masked = if is_record { object.unmasked().to_string().into_bytes() } else { object.json() };
    // A line break in JSON text can only be white space.
    let json = String::from_utf8(masked).map_err(ser::Error::custom)?.replace('\n', " ");
    let body = RawValue::from_string(json).map_err(ser::Error::custom)?;
    let (api_version, kind) = (object.api_version.clone(), object.kind().kind.clone());
    ObjectForm { api_version, kind, detail: object.detail, body }.serialize(serializer)
}

fn read_object<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<Object>, D::Error> {
    let ObjectForm { api_version, kind, detail, body } = ObjectForm::deserialize(deserializer)?;
    Object::decode(body.get().as_bytes(), Some((&api_version, &kind)), detail).map(Arc::new).map_err(de::Error::custom)
}

fn write_objects<S: Serializer>(objects: &[Arc<Object>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(objects.iter().cloned().map(StoredObject))
}

fn read_objects<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Arc<Object>>, D::Error> {
    Ok(Vec::<StoredObject>::deserialize(deserializer)?.into_iter().map(|stored| stored.0).collect())
}
