//! What happened to a set of objects, in order: their changes, their events, and what is left of earlier times.

mod notes;
mod past;
mod releases;
mod rights;
mod rollouts;
mod routine;
mod step;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
pub use notes::{Alteration, ChangeNote, Topic};
pub use past::marks;
pub use releases::{ReleaseComparison, ReleaseStep, compare_revisions, histories, last_releases};
pub use rollouts::{RolloutStep, is_revision, rollouts};
pub use step::{Author, Edit, Transition, steps};

use crate::analysis::diff::{self, Change};
use crate::analysis::family::{Event, Events};
use crate::analysis::logs::{AuditedRequest, Digest, Write};
use crate::analysis::projects::helm::ReleaseContents;
use crate::analysis::store::{Gap, Lookup, ObjectVersion, Seen, Track, Unchecked, View};
use crate::model::fields::{FieldPath, ListKeys, Manager};
use crate::model::object::{Credentials, GroupKind, Object, ObjectKey, stamp};
use crate::model::refusal;

const MOST_ROWS: usize = 1000;
/// Reading the past of an object takes a parse of it, which a family of thousands cannot afford.
const MOST_PASTS: usize = 300;
/// Past this many namespaces, one list of all events is cheaper.
const MOST_NAMESPACES: usize = 4;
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
        /// The manager holds a part of the spec, and that has changed at some time.
        is_of_spec: bool,
    },
    /// The states that conditions turned to, such as `Ready=False`.
    Conditions(Vec<String>),
    Rollout(RolloutStep),
    Release(ReleaseStep),
    /// The start of a finding, or only its first error that was read.
    Began {
        code: &'static str,
        is_first_sight: bool,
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
    /// In the words of an event, a condition, Helm or a finding.
    pub message: String,
    pub notes: Vec<ChangeNote>,
    /// The other Pods that had the same event.
    pub others: BTreeSet<ObjectKey>,
    pub is_routine: bool,
}

impl TimelineRow {
    pub fn once(object: &ObjectKey, at: Timestamp, what: What) -> Self {
        let (message, notes, others) = Default::default();
        Self { object: object.clone(), first: at, last: at, count: 1, what, message, notes, others, is_routine: false }
    }

    /// Most times are whole seconds. Within one, a cause goes before its effect.
    fn order(&self) -> (Timestamp, u8) {
        let rank = match self.what {
            What::Release(_) => 0,
            What::Created { .. } | What::Wrote { .. } | What::Audited(_) => 1,
            What::Rollout(_) => 2,
            What::Began { .. } => 4,
            _ => 3,
        };
        (self.last, rank)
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
    /// How many routine rows were left out. None if everything was asked for.
    pub folded: Option<usize>,
    pub unchecked: Vec<Unchecked>,
}

/// What to tell, and what to go by beside the cluster.
#[derive(Clone, Copy, Default)]
pub struct Telling<'a> {
    pub audit: Option<&'a Digest>,
    pub since: Option<Timestamp>,
    /// With the routine rows.
    pub all: bool,
}

impl Timeline {
    /// The version of its object that a row produced, if it was seen. For a Helm revision, its record.
    pub fn version(&self, row: usize) -> Option<Arc<Object>> {
        match &self.rows.get(row)?.what {
            What::Changed { step, .. } => Some(step.after.clone()),
            What::Created { object, .. } | What::Deleted(object) => Some(object.clone()),
            What::Release(step) => Some(step.record.clone()),
            _ => None,
        }
    }
}

/// The timeline of some objects, with their rollouts and Helm releases. Name the most important first.
/// `rows` are those that the caller knows of.
pub fn tell(view: &View, keys: &[ObjectKey], mut rows: Vec<TimelineRow>, telling: Telling) -> Timeline {
    let (objects, keys) = (principals(view, keys), by_importance(keys));
    let releases = releases::story(view, &objects, telling.since);
    let mut unchecked = if view.is_loading() { Vec::new() } else { releases.unchecked };
    let mut rollouts = rollouts(view, &objects, &mut unchecked);
    rollouts::date_rollbacks(&mut rollouts, &releases.rows);
    rows.extend(
        [releases.rows, rollouts, of_objects(view, &keys, telling.audit, &mut unchecked)].into_iter().flatten(),
    );
    routine::mark(&mut rows, &objects, keys.first().copied());
    rows.retain(|row| Some(row.last) >= telling.since);
    rows.sort_by_key(TimelineRow::order);
    rows.reverse();
    let folded = (!telling.all).then(|| rows.iter().filter(|row| row.is_routine).count());
    if !telling.all {
        rows.retain(|row| !row.is_routine);
        rows = routine::fold_pod_warnings(rows);
    }
    let omitted_rows = rows.len().saturating_sub(MOST_ROWS);
    rows.truncate(MOST_ROWS);
    mask(view, &mut rows, &objects, &releases.read);

    let is_missed = |key: &&&ObjectKey| telling.all || !routine::is_passing(&key.kind);
    Timeline {
        rows,
        omitted_rows,
        omitted_pasts: keys.iter().skip(MOST_PASTS).filter(is_missed).count(),
        folded,
        unchecked,
    }
}

/// The objects whose past is read.
pub fn principals(view: &View, keys: &[ObjectKey]) -> Vec<Arc<Object>> {
    by_importance(keys).into_iter().take(MOST_PASTS).filter_map(|key| view.get(key).found()).collect()
}

/// Each once. Pods and their like go last, but for the first of all.
fn by_importance(keys: &[ObjectKey]) -> Vec<&ObjectKey> {
    let mut seen = BTreeSet::new();
    let mut unique: Vec<_> = keys.iter().filter(|key| seen.insert(*key)).collect();
    unique.sort_by_key(|key| routine::is_passing(&key.kind) && Some(*key) != keys.first());
    unique
}

fn of_objects(
    view: &View,
    keys: &[&ObjectKey],
    audit: Option<&Digest>,
    unchecked: &mut Vec<Unchecked>,
) -> Vec<TimelineRow> {
    // The events of a cluster-wide object are in `default`. Those of roles and CRDs are not worth a list.
    let home = |key: &ObjectKey| key.namespace.clone().or((!key.kind.is_built_in()).then(|| "default".into()));
    let namespaces: BTreeSet<_> = keys.iter().filter_map(|key| home(key)).collect();
    let mut read = |namespace: Option<&str>| {
        let events = Events::read(view, namespace);
        unchecked
            .extend(missed(format!("the events in {}", namespace.unwrap_or("all namespaces")), events.gap.as_ref()));
        events
    };
    let events: Vec<_> = match namespaces.len() {
        ..=MOST_NAMESPACES => namespaces.iter().map(|namespace| read(Some(namespace))).collect(),
        _ => vec![read(None)],
    };
    let mut writes: HashMap<&str, Vec<&Write>> = HashMap::new();
    for write in audit.iter().flat_map(|audit| &audit.writes) {
        writes.entry(write.object.name.as_deref().unwrap_or_default()).or_default().push(write);
    }
    let mut rows = Vec::new();
    for (place, key) in keys.iter().enumerate() {
        let track = view.history().track(key);
        let named = writes.get(&*key.name).into_iter().flatten().copied();
        let writes: Vec<_> = named.filter(|write| is_about(view, write, key)).collect();
        let earliest = track.and_then(|track| track.versions.front());
        if place < MOST_PASTS {
            let lookup = view.get(key);
            if let Lookup::Unknown(gap) = &lookup {
                unchecked.extend(missed(key.to_string(), Some(gap)));
            }
            let current = lookup.found();
            let before =
                earliest.map_or(current.as_ref(), |first| (first.seen != Seen::Created).then_some(&first.object));
            // A revision's own managedFields tell less than its template does.
            let marks = before.filter(|object| !is_revision(object)).map(|object| marks(view, object));
            rows.extend(marks.iter().flat_map(|marks| marks.iter().cloned()));
        }
        rows.extend(track.into_iter().flat_map(|track| watched(view, key, track, &writes)));
        rows.extend(audited(key, &writes, earliest.map(|first| first.at)));
        rows.extend(events.iter().flat_map(|events| events.at(key)).filter_map(|event| {
            let (last, what) = (event.last?, What::Event(event.clone()));
            Some(TimelineRow {
                first: event.first.unwrap_or(last),
                count: event.count,
                message: event.message.clone(),
                ..TimelineRow::once(key, last, what)
            })
        }));
    }
    rows
}

fn missed(what: String, gap: Option<&Gap>) -> Option<Unchecked> {
    gap.filter(|gap| **gap != Gap::Loading).map(|gap| Unchecked { what, why: gap.to_string() })
}

/// What one object or one release names as a credential is masked in every row.
fn mask(view: &View, rows: &mut [TimelineRow], objects: &[Arc<Object>], releases: &[Arc<ReleaseContents>]) {
    let lasting = || objects.iter().filter(|it| !it.kind().is_pod() && *it.kind() != GroupKind::crd());
    let records = releases.iter().map(|release| &release.record);
    // A status changes often, and brings no credential that a spec has not.
    let version = |it: &Arc<Object>| (it.uid.clone(), it.generation.map_or_else(|| it.content_stamp(), stamp));
    let known = stamp(lasting().chain(records).map(version).collect::<Vec<_>>());
    let mut credentials = Credentials::clone(&view.memo(known, || {
        let mut credentials = Credentials::default();
        lasting().for_each(|object| credentials.learn_object(object));
        releases.iter().for_each(|release| releases::learn(&mut credentials, release));
        credentials
    }));
    for row in rows {
        row.message = credentials.masked(&refusal::masked(&row.message)).into_owned();
        row.notes.iter_mut().for_each(|note| note.mask(&mut credentials));
        if let What::Changed { step, .. } = &mut row.what {
            *step = step.masked(view, &mut credentials, known);
        }
    }
}

/// What differs between two versions of an object, without credentials.
pub fn between(view: &View, before: &Object, after: &Object) -> Arc<Vec<Change>> {
    view.memo(("versions", before.content_stamp(), after.content_stamp()), || {
        let [before, after] = notes::masked_pair(&mut Credentials::default(), &before.value(), &after.value());
        diff::changes(&before, &after, &ListKeys::of([&before, &after]))
    })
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
                let marks = marks(view, &object);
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
