//! Kubernetes events, by the object that they are about.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::analysis::store::{Gap, Query, View};
use crate::model::object::{GroupKind, Name, Object, ObjectKey, ObjectRef, text, timestamp};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub about: ObjectRef,
    /// Empty when the event does not say.
    pub uid: Name,
    pub warning: bool,
    pub reason: String,
    pub message: String,
    pub reporter: String,
    pub count: u64,
    pub first: Option<Timestamp>,
    pub last: Option<Timestamp>,
}

impl Event {
    fn read(object: &Object) -> Self {
        let event = object.value();
        let about = &event["involvedObject"];
        let first = timestamp(&event["firstTimestamp"]).or(timestamp(&event["eventTime"])).or(object.created);
        let reporters = [&event["reportingComponent"], &event["source"]["component"]];
        Self {
            about: ObjectRef {
                api_version: text(&about["apiVersion"]).into(),
                kind: text(&about["kind"]).into(),
                namespace: about["namespace"].as_str().filter(|namespace| !namespace.is_empty()).map(Name::from),
                name: text(&about["name"]).into(),
            },
            uid: text(&about["uid"]).into(),
            warning: event["type"] == "Warning",
            reason: text(&event["reason"]).to_owned(),
            message: text(&event["message"]).to_owned(),
            reporter: reporters.into_iter().map(text).find(|name| !name.is_empty()).unwrap_or_default().to_owned(),
            count: event["series"]["count"].as_u64().or(event["count"].as_u64()).unwrap_or(1),
            first,
            last: timestamp(&event["series"]["lastObservedTime"]).or(timestamp(&event["lastTimestamp"])).or(first),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Events {
    /// By kind and name, since many events leave out the apiVersion: within its namespace, and with none. Oldest first.
    by_object: HashMap<(Name, Name, Option<Name>), Vec<Arc<Event>>>,
    pub gap: Option<Gap>,
}

impl Events {
    /// The events of a namespace, or of all. Those of cluster-scoped objects are kept in `default`.
    pub fn read(view: &View, namespace: Option<&str>) -> Self {
        Self::in_each(view, [namespace])
    }

    pub fn in_each<'n>(view: &View, namespaces: impl IntoIterator<Item = Option<&'n str>>) -> Self {
        Self::of(view, namespaces.into_iter().map(|namespace| Query::new(GroupKind::core("Event"), namespace)))
    }

    /// As [`Self::read`], but the server leaves out all but warnings.
    pub fn warnings(view: &View, namespace: Option<&str>) -> Self {
        Self::of(view, [Query::new(GroupKind::core("Event"), namespace).with_field("type", "Warning")])
    }

    fn of(view: &View, queries: impl IntoIterator<Item = Query>) -> Self {
        let (mut events, mut all) = (Self::default(), Vec::new());
        for listing in queries.into_iter().map(|query| view.list(query)) {
            all.extend(listing.objects.iter().map(|event| view.memo(event.content_stamp(), || Event::read(event))));
            events.gap = events.gap.or(listing.gap);
        }
        all.sort_by_key(|event| event.last);

        for event in all {
            let ObjectRef { kind, name, namespace, .. } = &event.about;
            for namespace in namespace.iter().cloned().map(Some).chain([None]) {
                events.by_object.entry((kind.clone(), name.clone(), namespace)).or_default().push(event.clone());
            }
        }
        events
    }

    /// In no particular order.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Event>> {
        self.by_object.iter().filter(|((.., namespace), _)| namespace.is_none()).flat_map(|(_, events)| events)
    }

    /// The events about whatever has stood at a place, oldest first.
    pub fn at(&self, key: &ObjectKey) -> impl Iterator<Item = &Arc<Event>> {
        let events =
            self.by_object.get(&(key.kind.kind.clone(), key.name.clone(), key.namespace.clone())).into_iter().flatten();
        events.filter(|event| event.about.api_version.is_empty() || event.about.key().kind == key.kind)
    }

    /// The events about this very object, and not about an earlier one of its name.
    pub fn about(&self, object: &Object) -> impl Iterator<Item = &Arc<Event>> {
        self.at(&object.key).filter(|event| event.uid.is_empty() || object.uid.is_empty() || event.uid == object.uid)
    }
}
