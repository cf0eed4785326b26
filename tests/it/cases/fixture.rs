//! A case's stored fixture: a recording of its whole cluster, and for a healthy case a dump too.
//!
//! The recording of a case's own question leaves out all that today's findings did not need, so tomorrow's false alarm
//! about a neighbour would not show on it. A fixture is therefore `record -A`, with what only the question asked for.

use std::io::{Read, Write};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub const RECORDING: &str = "fixture.jsonl.gz";
pub const DUMP: &str = "fixture-dump.json.gz";

/// Large, and the same in every cluster.
const DULL_GROUP: &str = "flowcontrol.apiserver.k8s.io";

pub fn pack(text: &str) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    packed.write_all(text.as_bytes()).unwrap();
    packed.finish().unwrap()
}

pub fn unpack(packed: &[u8]) -> String {
    let mut text = String::new();
    flate2::read::GzDecoder::new(packed).read_to_string(&mut text).unwrap();
    text
}

/// Refuses a path of the recording machine, a key or a token.
pub fn ensure_shareable(text: &str) -> Result<(), String> {
    let words = ["operand-plane-", "kubectl-operand-tests", "/tests/cases/", "PRIVATE KEY", "eyJhbGci", "Bearer "];
    match words.into_iter().find(|word| memchr::memmem::find(text.as_bytes(), word.as_bytes()).is_some()) {
        Some(word) => Err(format!("the fixture holds {word:?}")),
        None => Ok(()),
    }
}

/// The names and texts of the manifest files that a recording carries.
pub fn manifests(recording: &str) -> Vec<(String, String)> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let header = header(recording);
    files(&header, true).map(|file| (text(&file["name"]), text(&file["text"]))).collect()
}

/// `asked` is the recording of the case's question, `whole` that of `-A`, and `dump` has all that kubectl can list.
pub fn recording(asked: &str, whole: &str, dump: &Value) -> String {
    let (mut first, whole_header) = (header(asked), header(whole));
    let carried: Value = files(&whole_header, false).chain(files(&first, true)).cloned().collect();
    // A reader looks for the format's name in the first bytes, so the files go last.
    first.as_object_mut().unwrap().remove("files");
    let first = format!("{},\"files\":{carried}}}", first.to_string().strip_suffix('}').unwrap());

    let mut lines: Vec<_> = whole.lines().skip(1).map(Line::parse).collect();
    let mut end = lines.pop().unwrap();
    let unlisted = unlisted_kinds(&lines, dump);
    lines.extend(unlisted);
    let lacking: Vec<_> = asked.lines().skip(1).map(Line::parse).filter(|line| line.adds_to(&lines)).collect();
    lines.extend(lacking);
    lines.sort_by_key(|line| line.at);
    end.at = lines.iter().fold(end.at, |last, line| last.max(line.at));
    lines.push(end);

    let texts = lines.iter().filter_map(Line::without_machine);
    [first].into_iter().chain(texts).map(|line| line + "\n").collect()
}

/// kubectl's list, less the Secrets' values and what names the machine.
pub fn dump(dump: &Value) -> String {
    let mut kept = dump.clone();
    let items = kept["items"].as_array_mut().unwrap();
    items.retain(|item| !names_machine(item) && !item["apiVersion"].as_str().unwrap().starts_with(DULL_GROUP));
    for secret in items.iter_mut().filter(|item| item["kind"] == "Secret") {
        secret["data"].as_object_mut().into_iter().flatten().for_each(|(_, value)| *value = "".into());
    }
    kept.to_string()
}

/// The API server's own Lease has the host's name.
fn names_machine(object: &Value) -> bool {
    let labels = &object["metadata"]["labels"];
    labels.get("apiserver.kubernetes.io/identity").is_some()
}

fn header(recording: &str) -> Value {
    serde_json::from_str(recording.lines().next().unwrap()).unwrap()
}

fn files(header: &Value, are_manifests: bool) -> impl Iterator<Item = &Value> {
    header["files"].as_array().unwrap().iter().filter(move |file| (file["role"] == "manifests") == are_manifests)
}

/// Whole lists of the cluster-wide kinds that no rule reads yet, since `-A` takes in only the namespaced ones.
fn unlisted_kinds(lines: &[Line], dump: &Value) -> Vec<Line> {
    let catalog = lines.iter().find(|line| line.name == "catalog").unwrap();
    let mut added = Vec::new();
    for resource in catalog.fields["resources"].as_array().unwrap() {
        let kind = &resource["kind"];
        let query = json!({"kind": kind, "version": null, "namespace": null, "filter": "all", "detail": "full"});
        let is_watchable = resource["verbs"].as_array().unwrap().contains(&"watch".into());
        let is_held = lines.iter().any(|line| line.fields["query"] == query);
        if resource["namespaced"] == true || !is_watchable || is_held || kind["group"] == DULL_GROUP {
            continue;
        }
        let is_of_kind = |item: &&Value| {
            let group = item["apiVersion"].as_str().unwrap().split_once('/').map_or("", |(group, _)| group);
            item["kind"] == kind["kind"] && kind["group"] == group
        };
        let stored = |item: &Value| json!({"apiVersion": item["apiVersion"], "kind": item["kind"], "detail": "full", "body": item});
        let objects: Vec<_> = dump["items"].as_array().unwrap().iter().filter(is_of_kind).map(stored).collect();
        let page = json!({"page": {"query": query, "objects": objects, "first": true}});
        for event in [page, json!({"listed": {"query": query}})] {
            added.push(Line::parse(&json!({"at": catalog.at, "event": event}).to_string()));
        }
    }
    added
}

/// A line of a recording. An event keeps its bytes, since the ids of recorded questions depend on them.
#[derive(Serialize, Deserialize)]
struct Line {
    at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mark: Option<String>,
    /// The event, parsed.
    #[serde(skip)]
    name: String,
    #[serde(skip)]
    fields: Value,
}

impl Line {
    fn parse(text: &str) -> Self {
        let mut line: Self = serde_json::from_str(text).unwrap();
        if let Some(event) = &line.event {
            let event: serde_json::Map<_, _> = serde_json::from_str(event.get()).unwrap();
            (line.name, line.fields) = event.into_iter().next().unwrap();
        }
        line
    }

    /// Whether it is of a list, a question or a log that the others cannot answer.
    fn adds_to(&self, others: &[Line]) -> bool {
        let Some(subject) = ["query", "id", "source"].into_iter().find(|key| self.fields.get(key).is_some()) else {
            return false;
        };
        !others.iter().any(|other| {
            other.fields[subject] == self.fields[subject]
                || other.name == "listed" && covers(&other.fields["query"], &self.fields["query"])
        })
    }

    fn without_machine(&self) -> Option<String> {
        if names_machine(&self.fields["object"]["body"]) {
            return None;
        }
        let mut text = serde_json::to_string(self).unwrap();
        if self.name == "page" {
            #[derive(Deserialize)]
            struct Page {
                objects: Vec<Box<RawValue>>,
            }
            let event: std::collections::HashMap<String, Page> =
                serde_json::from_str(self.event.as_ref()?.get()).unwrap();
            let all: Vec<_> = event["page"].objects.iter().map(|object| object.get()).collect();
            let objects = all.iter().zip(self.fields["objects"].as_array().unwrap());
            let kept: Vec<_> = objects.filter(|(_, it)| !names_machine(&it["body"])).map(|(raw, _)| *raw).collect();
            if kept.len() < all.len() {
                text = text.replace(&all.join(","), &kept.join(","));
            }
        }
        Some(text)
    }
}

fn covers(held: &Value, query: &Value) -> bool {
    let is_wider = |key: &str, widest: Value| held[key] == widest || held[key] == query[key];
    held["kind"] == query["kind"]
        && held["version"] == query["version"]
        && is_wider("namespace", Value::Null)
        && is_wider("filter", "all".into())
        && is_wider("detail", "full".into())
}
