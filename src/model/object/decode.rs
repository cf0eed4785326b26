//! From JSON text to an [`Object`], in one pass for all but Secrets and outlines.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::key::shared;
use super::{Detail, GroupKind, Labels, Name, Object, ObjectKey, Owner, Packed, health, secret};

/// Annotations longer than this hold documents, and are read from the body on demand.
const SHORT_ANNOTATION: usize = 320;

/// Says where decoding failed but never quotes the text, which may be a Secret's.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("not a Kubernetes object: bad JSON or metadata at column {0}")]
    Malformed(usize),
    #[error("not a Kubernetes object: it has no {0}")]
    Lacks(&'static str),
}

impl From<serde_json::Error> for DecodeError {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error.column())
    }
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head<'a> {
    #[serde(borrow)]
    api_version: Option<Text<'a>>,
    kind: Option<Text<'a>>,
    metadata: Option<Metadata<'a>>,
    spec: Option<&'a RawValue>,
    status: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    #[serde(borrow)]
    name: Option<Text<'a>>,
    namespace: Option<Text<'a>>,
    uid: Option<Text<'a>>,
    resource_version: Option<Text<'a>>,
    generation: Option<i64>,
    creation_timestamp: Option<Text<'a>>,
    deletion_timestamp: Option<Text<'a>>,
    labels: Option<BTreeMap<Text<'a>, Text<'a>>>,
    annotations: Option<BTreeMap<Text<'a>, Text<'a>>>,
    owner_references: Option<Vec<Owner>>,
    finalizers: Option<Vec<Text<'a>>>,
}

impl Object {
    /// Decodes a whole object that names its own kind.
    pub fn from_value(value: &Value) -> Result<Self, DecodeError> {
        Self::decode(&serde_json::to_vec(value)?, None, Detail::Full)
    }

    /// `listed_as` is the apiVersion and kind that were asked for: items of built-in lists name
    /// neither, and metadata-only answers name others.
    pub fn decode(json: &[u8], listed_as: Option<(&str, &str)>, detail: Detail) -> Result<Self, DecodeError> {
        let json = match detail {
            Detail::Full => Cow::Borrowed(json),
            Detail::Outline => Cow::Owned(outline(json)?),
            Detail::Metadata => Cow::Owned(metadata_alone(json)?),
        };
        let mut object = Self::summarise(&json, listed_as, detail)?;
        let holds_secrets = object.kind().is("", "Secret") || secret::is_helm_record(&object);
        if !secret::is_shown() && (holds_secrets || secret::may_be_in(&json)) {
            let mut value = object.value();
            if secret::mask(&mut value) {
                let masked = Self::summarise(&serde_json::to_vec(&value)?, listed_as, detail)?;
                object = Self { unmasked: (detail == Detail::Full).then_some(object.body), ..masked };
            }
        }
        Ok(object)
    }

    fn summarise(json: &[u8], listed_as: Option<(&str, &str)>, detail: Detail) -> Result<Self, DecodeError> {
        let text = str::from_utf8(json).map_err(|error| DecodeError::Malformed(error.valid_up_to()))?;
        let head: Head = serde_json::from_str(text)?;
        let own = head.api_version.as_ref().zip(head.kind.as_ref()).map(|(version, kind)| (&*version.0, &*kind.0));
        let (api_version, kind) = listed_as.or(own).ok_or(DecodeError::Lacks("apiVersion and kind"))?;
        let meta = head.metadata.ok_or(DecodeError::Lacks("metadata"))?;
        let name = meta.name.ok_or(DecodeError::Lacks("name"))?;
        let key =
            ObjectKey::new(GroupKind::of(api_version, kind), meta.namespace.as_ref().map(|text| &*text.0), &name.0);
        let time = |text: Option<Text>| text.and_then(|text| text.0.parse().ok());
        let deleting_since = time(meta.deletion_timestamp);
        let status = head.status.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or(Value::Null);
        let observed_generation = health::observed_generation(&status);
        let subject = health::StatusInput {
            kind: &key.kind,
            generation: meta.generation,
            deleting: deleting_since.is_some(),
            spec: head.spec,
            status: &status,
        };
        let short = |text: &str| (text.len() <= SHORT_ANNOTATION).then(|| shared(text));
        Ok(Self {
            health: health::judge(&subject, detail),
            key,
            api_version: shared(api_version),
            uid: meta.uid.map_or_else(Name::default, |text| text.0.into()),
            resource_version: meta.resource_version.map_or_else(Box::default, |text| text.0.into()),
            generation: meta.generation,
            observed_generation,
            created: time(meta.creation_timestamp),
            deleting_since,
            owners: meta.owner_references.unwrap_or_default().into(),
            finalizers: meta.finalizers.iter().flatten().map(|text| shared(&text.0)).collect(),
            detail,
            labels: Labels(
                meta.labels.iter().flatten().map(|(key, value)| (shared(&key.0), shared(&value.0))).collect(),
            ),
            annotations: meta
                .annotations
                .iter()
                .flatten()
                .map(|(key, value)| (shared(&key.0), short(&value.0)))
                .collect(),
            body: Packed::new(json),
            unmasked: None,
        })
    }
}

type Shallow<'a> = BTreeMap<String, &'a RawValue>;

fn without<'a>(raw: Option<&&'a RawValue>, names: &[&str]) -> Result<Shallow<'a>, serde_json::Error> {
    let mut fields: Shallow = raw.map_or(Ok(Shallow::new()), |raw| serde_json::from_str(raw.get()))?;
    fields.retain(|name, _| !names.contains(&name.as_str()));
    Ok(fields)
}

fn metadata_alone(json: &[u8]) -> Result<Vec<u8>, serde_json::Error> {
    let object: Shallow = serde_json::from_slice(json)?;
    let metadata = serde_json::value::to_raw_value(&without(object.get("metadata"), &["managedFields"])?)?;
    let mut kept: Shallow = object.into_iter().filter(|(name, _)| name == "apiVersion" || name == "kind").collect();
    kept.insert("metadata".to_owned(), &metadata);
    serde_json::to_vec(&kept)
}

/// Skips over a CRD's schemas without parsing them: they are nearly all of its size.
fn outline(json: &[u8]) -> Result<Vec<u8>, serde_json::Error> {
    let crd: Shallow = serde_json::from_slice(json)?;
    let spec = without(crd.get("spec"), &[])?;
    let versions: Vec<&RawValue> =
        spec.get("versions").map_or(Ok(Vec::new()), |raw| serde_json::from_str(raw.get()))?;
    let versions = versions.iter().map(|raw| without(Some(raw), &["schema"])).collect::<Result<Vec<_>, _>>()?;
    let mut outline = json!({
        "apiVersion": crd.get("apiVersion"),
        "kind": crd.get("kind"),
        "metadata": without(crd.get("metadata"), &["managedFields"])?,
        "spec": without(crd.get("spec"), &["versions"])?,
        "status": crd.get("status"),
    });
    outline["spec"]["versions"] = serde_json::to_value(versions)?;
    if let Some(Value::Object(annotations)) = outline.pointer_mut("/metadata/annotations") {
        annotations.retain(|_, value| value.as_str().is_some_and(|text| text.len() <= SHORT_ANNOTATION));
    }
    serde_json::to_vec(&outline)
}
