//! From the pieces of one file to objects. What is no Kubernetes object is passed over: support tools gather much else.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::contents::Contents;
use super::layout;
use super::text::TextPiece;
use crate::model::object::{DecodeError, Detail, GroupKind, Name, Object, Packed};

/// Keys that Insights leaves of events, and gives to certificate requests.
const TELLTALES: &[&str] = &["lastTimestamp", "ObjectMeta"];
const TRIMMED: &str =
    "it is only an excerpt of an object, as Insights saves some: ask for a must-gather to see it whole";

pub(super) struct Documents<'a> {
    contents: &'a mut Contents,
    path: &'a [String],
    /// Takes the line and the cause of what is left out.
    leave_out: &'a mut dyn FnMut(usize, String),
    /// Items that name no kind, with their lines. Their list may name it, after them.
    waiting: Vec<(usize, Packed)>,
    /// Those of the present document's objects.
    namespaces: BTreeSet<Option<Name>>,
    has_gap: bool,
}

/// A JSON map, with its values unparsed.
#[derive(Default)]
struct TopLevel<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> TopLevel<'a> {
    fn of(json: &'a [u8]) -> Self {
        Self(serde_json::from_slice(json).unwrap_or_default())
    }

    fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.0.get(key)?.get()).ok()
    }

    fn metadata(&self, key: &str) -> Option<String> {
        Self::of(self.0.get("metadata")?.get().as_bytes()).get(key).filter(|text: &String| !text.is_empty())
    }
}

impl<'a> Documents<'a> {
    pub fn new(contents: &'a mut Contents, path: &'a [String], leave_out: &'a mut dyn FnMut(usize, String)) -> Self {
        Self { contents, path, leave_out, waiting: Vec::new(), namespaces: BTreeSet::new(), has_gap: false }
    }

    pub fn take(&mut self, line: usize, piece: TextPiece) {
        match piece {
            TextPiece::Item(json) => match Object::decode(json, None, Detail::Full) {
                Ok(object) => self.keep(line, object, json),
                Err(_) => self.waiting.push((line, Packed::new(json))),
            },
            TextPiece::Document(json) => {
                self.document(line, json, layout::kind(self.path));
                (self.namespaces, self.has_gap) = (BTreeSet::new(), false);
            }
            TextPiece::Log(source, text) => drop(self.contents.logs.insert(source, text)),
            TextPiece::Flaw(cause) => self.flaw(line, cause),
        }
    }

    /// `implied` is the apiVersion and kind of an object that names none.
    fn document(&mut self, line: usize, json: &[u8], implied: Option<(&str, &str)>) {
        let (top, waiting) = (TopLevel::of(json), std::mem::take(&mut self.waiting));
        let (api_version, kind) = (top.get::<String>("apiVersion"), top.get::<String>("kind"));
        let own = api_version.as_deref().zip(kind.as_deref());
        if let Some(name) = top.metadata("name") {
            let whole = with_items(json, &waiting);
            let json = whole.as_deref().unwrap_or(json);
            return match Object::decode(json, own.or(implied), Detail::Full) {
                Ok(object) => self.keep(line, object, json),
                Err(error) => self.flaw(line, format!("{name}: {error}")),
            };
        }
        let listed = own.and_then(|(api_version, kind)| Some((api_version, kind.strip_suffix("List")?)));
        let listed = listed.filter(|(_, kind)| !kind.is_empty() && top.has("items"));
        // A bare array is what `jq .items` leaves of a list.
        let members = top.0.get("items").map_or(json, |items| items.get().as_bytes());
        for (line, item) in waiting {
            self.document(line, &item.json(), listed.or(implied));
        }
        for item in serde_json::from_slice::<Vec<&RawValue>>(members).unwrap_or_default() {
            self.document(line, item.get().as_bytes(), listed.or(implied));
        }
        let has_body = ["metadata", "spec", "status"].iter().any(|key| top.has(key));
        if top.0.is_empty() && serde_json::from_slice::<&RawValue>(json).is_err() {
            self.flaw(line, "this is not valid JSON".to_owned());
        } else if own.is_some() && has_body && top.has("name") || TELLTALES.iter().any(|key| top.has(key)) {
            self.flaw(line, TRIMMED.to_owned());
        } else if own.is_some() && has_body && !top.has("items") {
            self.flaw(line, DecodeError::Lacks("metadata.name").to_string());
        } else if let Some((api_version, kind)) = listed.filter(|_| top.metadata("continue").is_none()) {
            self.note_whole_list(GroupKind::of(api_version, kind));
        } else if !top.0.is_empty() && !top.has("items") && wraps_objects(json) {
            self.flaw(line, "its objects stand inside something that is no list: take them out, as with jq".to_owned());
        }
    }

    fn note_whole_list(&mut self, kind: GroupKind) {
        let Some(namespace) = layout::whole_list(self.path, &kind, self.namespaces.is_empty()) else { return };
        if !self.has_gap && self.namespaces.iter().all(|found| found.as_deref() == Some(namespace)) {
            self.contents.listed.insert((kind, namespace.into()));
        }
    }

    fn keep(&mut self, line: usize, object: Object, json: &[u8]) {
        self.namespaces.insert(object.key.namespace.clone());
        let key = object.key.clone();
        if !self.contents.add(object, json) {
            self.flaw(line, format!("{key}: its redacted name is that of another object too"));
        }
    }

    fn flaw(&mut self, line: usize, cause: String) {
        self.has_gap = true;
        (self.leave_out)(line, cause);
    }
}

/// As a watch's events do, or the result of an Ansible task.
fn wraps_objects(json: &[u8]) -> bool {
    [r#""apiVersion":"#, r#""metadata":{"#].iter().all(|key| memchr::memmem::find(json, key.as_bytes()).is_some())
}

/// Gives an object that is no list its field `items` back.
fn with_items(json: &[u8], items: &[(usize, Packed)]) -> Option<Vec<u8>> {
    items.first()?;
    let items =
        items.iter().map(|(_, item)| serde_json::from_slice::<Value>(&item.json()).ok()).collect::<Option<_>>()?;
    let mut object: serde_json::Map<_, _> = serde_json::from_slice(json).ok()?;
    object.insert("items".to_owned(), Value::Array(items));
    serde_json::to_vec(&object).ok()
}
