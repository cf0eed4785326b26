//! What happened to a set of objects, in order: their changes, their events, and what is left of earlier times.

mod past;
mod step;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
pub use step::{Author, Edit, Transition, steps};

use crate::analysis::diff::Change;
use crate::analysis::family::{Event, Events};
use crate::analysis::logs::{AuditedRequest, Digest, Write};
use crate::analysis::store::{ObjectVersion, Seen, Track, View};
use crate::model::fields::{FieldPath, Manager};
use crate::model::object::{Object, ObjectKey};

const MOST_ROWS: usize = 1000;
/// Reading the past of an object takes a parse of it, which a family of thousands cannot afford.
const MOST_PASTS: usize = 300;
/// Like changes fold into one row when there are this many, none further from the last than the pause.
const LEAST_REPEATS: usize = 3;
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(2);
/// How far the server's clock in an audit log may be from ours.
const SKEW: SignedDuration = SignedDuration::from_secs(3);

#[derive(Clone, Debug)]
pub enum What {
    /// The latest of the row's changes, and its request if an audit log has it.
    Changed {
        step: Arc<Transition>,
        request: Option<AuditedRequest>,
    },
    Created {
        object: Arc<Object>,
        by: Option<Manager>,
    },
    /// With the object's last state.
    Deleted(Arc<Object>),
    Event(Arc<Event>),
    /// The time on a manager's entry. The fields are all that it holds, not those that it changed then.
    Wrote {
        manager: Manager,
        fields: Vec<FieldPath>,
    },
    Revision {
        number: i64,
        changes: Arc<Vec<Change>>,
    },
    /// A write that only an audit log tells of.
    Audited(AuditedRequest),
    /// Older changes that were let go to save memory.
    Forgotten(usize),
}

#[derive(Clone, Debug)]
pub struct TimelineRow {
    pub object: ObjectKey,
    pub first: Timestamp,
    pub last: Timestamp,
    pub count: u64,
    pub what: What,
}

impl TimelineRow {
    fn once(object: &ObjectKey, at: Timestamp, what: What) -> Self {
        Self { object: object.clone(), first: at, last: at, count: 1, what }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Timeline {
    /// Newest first.
    pub rows: Vec<TimelineRow>,
    /// Older rows that were left out.
    pub omitted_rows: usize,
    /// Objects whose time before the watch was left out.
    pub omitted_pasts: usize,
}

impl Timeline {
    /// The version of its object that a row produced, if it was seen.
    pub fn version(&self, row: usize) -> Option<Arc<Object>> {
        match &self.rows.get(row)?.what {
            What::Changed { step, .. } => Some(step.after.clone()),
            What::Created { object, .. } | What::Deleted(object) => Some(object.clone()),
            _ => None,
        }
    }
}

/// The timeline of a family, or of one member. Name the most important objects first.
pub fn of(view: &View, keys: &[ObjectKey], audit: Option<&Digest>) -> Timeline {
    let namespaces: BTreeSet<_> = keys.iter().filter_map(|key| key.namespace.as_deref()).collect();
    let events = Events::read(view, namespaces.first().copied().filter(|_| namespaces.len() == 1));
    let mut writes: HashMap<&str, Vec<&Write>> = HashMap::new();
    for write in audit.iter().flat_map(|audit| &audit.writes) {
        writes.entry(write.object.name.as_deref().unwrap_or_default()).or_default().push(write);
    }
    let (mut rows, mut revisions) = (Vec::new(), Vec::new());
    let mut seen = BTreeSet::new();
    for (place, key) in keys.iter().filter(|key| seen.insert(*key)).enumerate() {
        let track = view.history().track(key);
        let named = writes.get(&*key.name).into_iter().flatten().copied();
        let writes: Vec<_> = named.filter(|write| is_about(view, write, key)).collect();
        let earliest = track.and_then(|track| track.versions.front());
        if place < MOST_PASTS {
            let current = view.get(key).found();
            let before =
                earliest.map_or(current.as_ref(), |first| (first.seen != Seen::Created).then_some(&first.object));
            // A revision's own managedFields tell less than its template does.
            let marks = before.filter(|object| !past::is_revision(object)).map(|object| past::marks(view, object));
            rows.extend(marks.iter().flat_map(|marks| marks.iter().cloned()));
            revisions.extend(current);
        }
        rows.extend(track.into_iter().flat_map(|track| watched(view, key, track, &writes)));
        rows.extend(audited(key, &writes, earliest.map(|first| first.at)));
        rows.extend(events.at(key).filter_map(|event| {
            let (last, what) = (event.last?, What::Event(event.clone()));
            Some(TimelineRow {
                first: event.first.unwrap_or(last),
                count: event.count,
                ..TimelineRow::once(key, last, what)
            })
        }));
    }
    rows.extend(past::revisions(view, &revisions));
    rows.sort_by_key(|row| row.last);
    rows.reverse();
    let omitted_rows = rows.len().saturating_sub(MOST_ROWS);
    rows.truncate(MOST_ROWS);
    Timeline { rows, omitted_rows, omitted_pasts: seen.len().saturating_sub(MOST_PASTS) }
}

/// The versions of an object that were seen, oldest first. One that never changed has just the one.
pub fn versions(view: &View, key: &ObjectKey) -> Vec<ObjectVersion> {
    match view.history().track(key) {
        Some(track) => track.versions.iter().cloned().collect(),
        None => {
            let only = |object| ObjectVersion { at: view.now(), seen: Seen::Before, continuous: true, object };
            view.get(key).found().map(only).into_iter().collect()
        }
    }
}

/// Whether an audited write went to this object.
pub fn is_about(view: &View, write: &Write, key: &ObjectKey) -> bool {
    let named = &write.object;
    named.name.as_deref() == Some(&key.name)
        && named.namespace.as_deref().filter(|_| key.namespace.is_some()) == key.namespace.as_deref()
        && named.group.as_deref().unwrap_or_default() == &*key.kind.group
        && view.catalog().get(&key.kind).is_some_and(|kind| named.resource.as_ref() == Some(&kind.plural))
}

fn watched(view: &View, key: &ObjectKey, track: &Track, writes: &[&Write]) -> Vec<TimelineRow> {
    let oldest = track.versions.front().filter(|_| track.dropped > 0);
    let mut rows: Vec<_> =
        oldest.map(|oldest| TimelineRow::once(key, oldest.at, What::Forgotten(track.dropped))).into_iter().collect();
    for version in &track.versions {
        let object = version.object.clone();
        match version.seen {
            Seen::Created => {
                let marks = past::marks(view, &object);
                let created = marks.first().map(|row| &row.what).filter(|what| matches!(what, What::Created { .. }));
                rows.push(TimelineRow::once(
                    key,
                    version.at,
                    created.cloned().unwrap_or(What::Created { object, by: None }),
                ));
            }
            Seen::Deleted => rows.push(TimelineRow::once(key, version.at, What::Deleted(object))),
            Seen::Before | Seen::Changed => {}
        }
    }
    let steps = steps(view, track);
    let mut runs: Vec<Vec<&Arc<Transition>>> = Vec::new();
    let mut open = HashMap::new();
    for step in &steps {
        let edits = step.edits.iter().map(|edit| (&edit.change.path, edit.author.manager()));
        let shape = (!step.is_routine()).then(|| edits.collect::<Vec<_>>());
        let place = open.entry((shape, step.continuous)).or_insert(runs.len());
        let is_close = |run: &&mut Vec<&Arc<Transition>>| {
            run.last().is_some_and(|last| step.at.duration_since(last.at) <= LONGEST_PAUSE)
        };
        match runs.get_mut(*place).filter(is_close) {
            Some(run) => run.push(step),
            None => {
                *place = runs.len();
                runs.push(vec![step]);
            }
        }
    }
    let row = |step: &Arc<Transition>| {
        TimelineRow::once(key, step.at, What::Changed { step: step.clone(), request: request_of(step, writes) })
    };
    for run in runs {
        match run.as_slice() {
            [first, .., last] if run.len() >= LEAST_REPEATS => {
                rows.push(TimelineRow { first: first.at, count: run.len() as u64, ..row(last) });
            }
            few => rows.extend(few.iter().map(|step| row(step))),
        }
    }
    rows
}

/// The audited request behind a step, if only one user's can be it.
fn request_of(step: &Transition, writes: &[&Write]) -> Option<AuditedRequest> {
    let author = step.edits.iter().find_map(|edit| edit.author.name());
    let mut near = writes.iter().filter(|write| {
        write.time.is_some_and(|time| time.duration_since(step.at).abs() <= SKEW)
            && author.is_none_or(|author| author == write.request.manager)
    });
    let first = near.next().filter(|_| step.continuous)?;
    near.all(|other| other.request.user == first.request.user).then(|| first.request.clone())
}

/// The audited writes from before the watch, each writer's like requests folded into one row.
fn audited(key: &ObjectKey, writes: &[&Write], watched_since: Option<Timestamp>) -> Vec<TimelineRow> {
    let mut rows: Vec<TimelineRow> = Vec::new();
    let mut open = HashMap::new();
    for write in writes {
        let is_earlier = |time: &Timestamp| watched_since.is_none_or(|since| since.duration_since(*time) > SKEW);
        let Some(at) = write.time.filter(is_earlier) else { continue };
        let AuditedRequest { user, verb, subresource, .. } = &write.request;
        let place = open.entry((user, verb, subresource)).or_insert(rows.len());
        match rows.get_mut(*place).filter(|row| at.duration_since(row.last) <= LONGEST_PAUSE) {
            Some(row) => (row.last, row.count) = (at, row.count + 1),
            None => {
                *place = rows.len();
                rows.push(TimelineRow::once(key, at, What::Audited(write.request.clone())));
            }
        }
    }
    rows
}
