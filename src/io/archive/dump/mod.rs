//! Reads what `kubectl get -o yaml`, `kubectl cluster-info dump` and must-gather write.
//!
//! A dump shows what exists, and hardly ever what does not: a kind counts as listed only in the one
//! case that [`whole_list`] describes.

mod catalog;
mod logs;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::files::{Visitor, Want};
use super::{Archive, ArchiveKind};
use crate::analysis::store::{LogSource, Query, StoreEvent};
use crate::model::object::{Detail, GroupKind, Object, ObjectKey, items, text, timestamp};
use crate::model::yaml;

/// Past this many, files that could not be read are only counted.
const MOST_NAMED: usize = 3;

pub(super) fn read(name: &str, walk: impl FnOnce(&mut dyn Visitor) -> io::Result<()>) -> io::Result<Archive> {
    let mut dump = Dump::default();
    match walk(&mut dump) {
        Err(error) if error.kind() != io::ErrorKind::FileTooLarge && !dump.objects.is_empty() => {
            dump.problems.insert(0, format!("the rest of the archive: {error}"));
        }
        other => other?,
    }
    dump.finish(name)
}

pub(super) fn read_one(name: &str, content: &[u8]) -> io::Result<Archive> {
    let mut dump = Dump::default();
    dump.add_file(&[name.to_owned()], content);
    dump.finish(name)
}

struct DumpedObject {
    object: Arc<Object>,
    has_managers: bool,
}

impl DumpedObject {
    /// Of two copies the later one counts. A manifest, which has no resourceVersion, loses to any.
    fn rank(&self) -> (Option<u64>, bool) {
        (self.object.resource_version.parse().ok(), self.has_managers)
    }
}

#[derive(Default)]
struct Dump {
    objects: BTreeMap<ObjectKey, DumpedObject>,
    listed: BTreeSet<(GroupKind, String)>,
    logs: BTreeMap<LogSource, Arc<str>>,
    newest: Option<Timestamp>,
    problems: Vec<String>,
}

impl Visitor for Dump {
    fn wants(&self, path: &[String]) -> Want {
        let name = path.last().map(|name| name.to_lowercase()).unwrap_or_default();
        if logs::gathered(path).is_some() {
            Want::Tail(logs::MAX_BYTES as u64)
        } else if name.starts_with("._") {
            // macOS's tar stores a file's attributes under its name with this prefix.
            Want::Nothing
        } else if name == "logs.txt" || [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending)) {
            Want::Whole
        } else {
            Want::Nothing
        }
    }

    fn visit(&mut self, path: &[String], content: io::Result<Vec<u8>>) {
        match (content, logs::gathered(path)) {
            (Err(error), _) => self.problems.push(format!("{}: {error}", path.join("/"))),
            (Ok(content), Some(source)) if source.previous && content.is_empty() => {}
            (Ok(content), Some(source)) => drop(self.logs.insert(source, logs::tail(&content))),
            (Ok(content), None) => self.add_file(path, &content),
        }
    }
}

impl Dump {
    fn add_file(&mut self, path: &[String], content: &[u8]) {
        let (content, ..) = encoding_rs::UTF_8.decode(content);
        let (parts, logs) = logs::separate(content.as_bytes());
        self.logs.extend(logs);
        if path.len() > 1 && path.last().is_some_and(|name| name == "logs.txt") {
            return;
        }
        for document in parts.into_iter().flat_map(yaml::documents) {
            match document {
                Ok(document) => self.add_document(path, &document.value),
                Err(error) => self.problems.push(format!("{}: {error}", path.join("/"))),
            }
        }
    }

    /// Documents that are not Kubernetes objects are passed over: must-gather has many.
    fn add_document(&mut self, path: &[String], document: &Value) {
        let (api_version, kind) = (text(&document["apiVersion"]), text(&document["kind"]));
        let listed = kind.strip_suffix("List").filter(|_| document.get("items").is_some());
        let members = match (listed, document) {
            (Some(_), _) => items(&document["items"]),
            // What `jq .items` leaves of a list.
            (None, Value::Array(members)) => members,
            (None, _) => std::slice::from_ref(document),
        };
        let item_type = listed.filter(|kind| !kind.is_empty()).map(|kind| (api_version, kind));
        let added = members.iter().filter(|member| self.add_object(path, member, item_type)).count();
        if let Some((api_version, kind)) = item_type.filter(|_| added == members.len()) {
            let kind = GroupKind::of(api_version, kind);
            self.listed.extend(whole_list(path, &kind, document).map(|namespace| (kind, namespace.to_owned())));
        }
    }

    /// `item_type` is for the items of a typed list, which do not name their own.
    fn add_object(&mut self, path: &[String], value: &Value, item_type: Option<(&str, &str)>) -> bool {
        let own = value["apiVersion"].as_str().zip(value["kind"].as_str());
        let Some(object_type) = own.or(item_type).filter(|_| value["metadata"]["name"].is_string()) else {
            return false;
        };
        let object = match Object::decode(value.to_string().as_bytes(), Some(object_type), Detail::Full) {
            Ok(object) => Arc::new(object),
            Err(error) => {
                self.problems.push(format!("{}: {}: {error}", path.join("/"), text(&value["metadata"]["name"])));
                return false;
            }
        };
        self.newest = self.newest.max(newest_time(value, object.kind()));
        let found = DumpedObject { has_managers: !items(&value["metadata"]["managedFields"]).is_empty(), object };
        if self.objects.get(&found.object.key).is_none_or(|known| known.rank() < found.rank()) {
            self.objects.insert(found.object.key.clone(), found);
        }
        true
    }

    fn finish(self, name: &str) -> io::Result<Archive> {
        if self.objects.is_empty() {
            let advice = "it holds no Kubernetes object: --from takes `kubectl get -o yaml` or `-o json` output, \
                a folder or tar.gz of it, or a recording";
            let prefix = format!("{name}: ");
            let cause = self.problems.first().map(|problem| problem.strip_prefix(&prefix).unwrap_or(problem));
            return Err(io::Error::other(cause.unwrap_or(advice)));
        }
        let objects = || self.objects.values().map(|found| &found.object);
        let namespaces: BTreeSet<_> = objects().filter_map(|object| object.namespace()).collect();
        let at = self.newest.unwrap_or_else(Timestamp::now);
        Ok(Archive {
            form: ArchiveKind::Dump,
            context: std::path::Path::new(name).file_name().map_or(name.into(), |name| name.to_string_lossy().into()),
            namespace: namespaces.first().filter(|_| namespaces.len() == 1).map(|&only| only.to_owned()),
            target: None,
            selector: Default::default(),
            release: false,
            notes: self.notes(),
            files: Vec::new(),
            start: at,
            end: at,
            events: self.events().into_iter().map(|event| (at, event)).collect(),
        })
    }

    fn events(&self) -> Vec<StoreEvent> {
        let mut queries: BTreeMap<Query, Vec<Arc<Object>>> = BTreeMap::new();
        queries.extend(
            self.listed.iter().map(|(kind, namespace)| (Query::new(kind.clone(), Some(namespace)), Vec::new())),
        );
        for DumpedObject { object, .. } in self.objects.values() {
            let within = object.namespace().map(|namespace| Query::new(object.kind().clone(), Some(namespace)));
            if let Some(list) = within.and_then(|query| queries.get_mut(&query)) {
                list.push(object.clone());
            }
            queries.entry(Query::new(object.kind().clone(), None)).or_default().push(object.clone());
        }
        let mut events =
            vec![StoreEvent::Catalog(Arc::new(catalog::infer(self.objects.values().map(|found| &*found.object))))];
        for (query, objects) in queries {
            events.push(StoreEvent::Page { query: query.clone(), objects, first: true });
            events.extend(query.namespace.is_some().then_some(StoreEvent::Listed { query }));
        }
        let log = |(source, text): (&LogSource, &Arc<str>)| StoreEvent::LogText {
            source: source.clone(),
            text: text.clone(),
            first: true,
        };
        events.extend(self.logs.iter().map(log));
        events
    }

    fn notes(&self) -> Vec<String> {
        let mut notes: Vec<_> =
            self.problems.iter().take(MOST_NAMED).map(|problem| format!("left out {problem}")).collect();
        if let Some(more @ 1..) = self.problems.len().checked_sub(MOST_NAMED) {
            notes.push(format!("left out {more} more parts that could not be read"));
        }
        if !self.objects.values().any(|found| found.has_managers) {
            let advice = "dump with `kubectl get --show-managed-fields`";
            notes.push(format!("the dump has no managedFields, so it cannot tell who set a field: {advice}"));
        }
        notes
    }
}

/// The namespace whose every object of the kind this typed list holds. `cluster-info dump` writes such lists as
/// `NAMESPACE/KINDs.json`, and must-gather as `namespaces/NAMESPACE/GROUP/KINDs.yaml`. `kubectl get` writes only
/// untyped lists, which may have been filtered.
fn whole_list<'a>(path: &'a [String], kind: &GroupKind, list: &Value) -> Option<&'a str> {
    let (namespace, file) = match path {
        [.., top, namespace, _, file] if top == "namespaces" => (namespace, file),
        [.., namespace, file] if !items(&list["items"]).is_empty() => (namespace, file),
        _ => return None,
    };
    let is_named = file.split('.').next()?.replace('-', "") == catalog::plural_of(&kind.kind);
    let is_within = items(&list["items"]).iter().all(|item| item["metadata"]["namespace"] == **namespace);
    (is_named && is_within && text(&list["metadata"]["continue"]).is_empty()).then_some(namespace)
}

/// The latest moment that an object is known to have seen. Other times in it, such as a deadline, may lie ahead.
fn newest_time(object: &Value, kind: &GroupKind) -> Option<Timestamp> {
    let metadata = &object["metadata"];
    let writes = items(&metadata["managedFields"]).iter().map(|entry| &entry["time"]);
    let conditions = items(&object["status"]["conditions"]).iter().filter(|_| kind.is_built_in());
    let transitions =
        conditions.flat_map(|condition| [&condition["lastTransitionTime"], &condition["lastHeartbeatTime"]]);
    let own = match &*kind.kind {
        "Event" if kind.is_built_in() => vec![&object["lastTimestamp"], &object["series"]["lastObservedTime"]],
        "Lease" if kind.is_built_in() => vec![&object["spec"]["renewTime"]],
        _ => Vec::new(),
    };
    writes.chain(transitions).chain(own).chain([&metadata["creationTimestamp"]]).filter_map(timestamp).max()
}
