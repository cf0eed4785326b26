//! The objects and logs that have been read so far.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{catalog, redaction};
use crate::analysis::store::{LogSource, Query, StoreEvent, Unchecked};
use crate::model::object::{GroupKind, Name, Object, ObjectKey, secret, timestamp};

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
pub(super) struct Contents {
    objects: BTreeMap<ObjectKey, DumpedObject>,
    /// The kinds and namespaces of which every object is here.
    pub listed: BTreeSet<(GroupKind, Name)>,
    pub logs: BTreeMap<LogSource, Arc<str>>,
    pub newest: Option<Timestamp>,
    /// The namespaces of the objects that have a redacted value.
    pub redacted: BTreeSet<Option<Name>>,
    /// The names that objects with different uids have.
    pub namesakes: BTreeSet<ObjectKey>,
}

impl Contents {
    /// `json` is what the object was decoded from. False if a redacted name makes it clash with another object.
    pub fn add(&mut self, object: Object, json: &[u8]) -> bool {
        let times: ObjectTimes = serde_json::from_slice(json).unwrap_or_default();
        self.newest = self.newest.max(times.newest(&object));
        if redaction::is_in(json) {
            self.redacted.insert(object.key.namespace.clone());
        }
        let has_managers = times.metadata.managed_fields.is_some_and(|writes| !writes.is_empty());
        let found = DumpedObject { object: Arc::new(object), has_managers };
        match self.objects.entry(found.object.key.clone()) {
            Entry::Vacant(place) => drop(place.insert(found)),
            Entry::Occupied(mut known) => {
                let uids = [&known.get().object.uid, &found.object.uid];
                if uids[0] != uids[1] && secret::is_masked(&known.key().to_string()) {
                    return false;
                } else if uids[0] != uids[1] && uids.iter().all(|uid| !uid.is_empty()) {
                    self.namesakes.insert(known.key().clone());
                }
                if known.get().rank() < found.rank() {
                    known.insert(found);
                }
            }
        }
        true
    }

    pub fn objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.values().map(|found| &found.object)
    }

    pub fn has_managers(&self) -> bool {
        self.objects.values().any(|found| found.has_managers)
    }

    pub fn events(&self, unread: Vec<Unchecked>) -> Vec<StoreEvent> {
        // A reference whose name is redacted must not pass for one to a missing object.
        let listed = self.listed.iter().filter(|(_, namespace)| !self.redacted.contains(&Some(namespace.clone())));
        let mut queries: BTreeMap<Query, Vec<Arc<Object>>> =
            listed.map(|(kind, namespace)| (Query::new(kind.clone(), Some(namespace)), Vec::new())).collect();
        for object in self.objects() {
            let within = object.namespace().map(|namespace| Query::new(object.kind().clone(), Some(namespace)));
            if let Some(list) = within.and_then(|query| queries.get_mut(&query)) {
                list.push(object.clone());
            }
            queries.entry(Query::new(object.kind().clone(), None)).or_default().push(object.clone());
        }
        let catalog = catalog::infer(self.objects().map(Arc::as_ref)).with_unread(unread);
        let mut events = vec![StoreEvent::Catalog(Arc::new(catalog))];
        for (query, objects) in queries {
            events.push(StoreEvent::Page { query: query.clone(), objects, first: true });
            events.extend(query.namespace.is_some().then_some(StoreEvent::Listed { query }));
        }
        // A log that names no container sorts first, so one that does name it takes its place.
        for (source, text) in &self.logs {
            let container = if source.container.is_empty() { self.default_container(source) } else { None };
            let source = LogSource { container: container.unwrap_or(source.container.clone()), ..source.clone() };
            events.push(StoreEvent::LogText { source, text: text.clone(), first: true });
        }
        events
    }

    fn default_container(&self, log: &LogSource) -> Option<Name> {
        let pod = &self.objects.get(&ObjectKey::new(GroupKind::core("Pod"), Some(&log.namespace), &log.pod))?.object;
        let named = pod.annotation("kubectl.kubernetes.io/default-container").map(Name::from);
        named.or_else(|| pod.value()["spec"]["containers"][0]["name"].as_str().map(Name::from))
    }
}

#[derive(Default, Deserialize)]
struct ObjectTimes<'a> {
    metadata: WriteTimes,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct WriteTimes {
    managed_fields: Option<Vec<EntryTimes>>,
}

#[derive(Deserialize)]
struct ConditionTimes {
    conditions: Vec<EntryTimes>,
}

/// Of a managedFields entry or a condition.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EntryTimes {
    time: Option<String>,
    last_transition_time: Option<String>,
    last_heartbeat_time: Option<String>,
}

impl ObjectTimes<'_> {
    /// The latest moment that an object is known to have seen. Other times in it, such as a deadline, may lie ahead.
    fn newest(&self, object: &Object) -> Option<Timestamp> {
        let is_built_in = object.kind().is_built_in();
        let status = self.status.filter(|_| is_built_in).and_then(|raw| serde_json::from_str(raw.get()).ok());
        let conditions = status.map(|status: ConditionTimes| status.conditions);
        let entries = self.metadata.managed_fields.iter().chain(&conditions).flatten();
        let times = entries.flat_map(|entry| [&entry.time, &entry.last_transition_time, &entry.last_heartbeat_time]);
        let own = (is_built_in && matches!(&*object.kind().kind, "Event" | "Lease")).then(|| object.value());
        let own = own
            .iter()
            .flat_map(|it| [&it["lastTimestamp"], &it["series"]["lastObservedTime"], &it["spec"]["renewTime"]]);
        times
            .flatten()
            .filter_map(|time| time.parse().ok())
            .chain(own.filter_map(timestamp))
            .chain(object.created)
            .max()
    }
}
