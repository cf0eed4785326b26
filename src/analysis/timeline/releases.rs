//! The revisions of Helm releases, each against the one before it, or any two against each other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::notes::{self, Alteration, ChangeNote, Topic};
use super::{TimelineRow, What, rights};
use crate::analysis::definitions::{crd_key, parsed};
use crate::analysis::diff::{self, Change};
use crate::analysis::projects::helm::releases::{Release, Revisions, releases_in, releases_of};
use crate::analysis::projects::helm::{self, ReleaseContents, Revision};
use crate::analysis::store::{Lookup, Unchecked, View};
use crate::model::fields::{ListKeys, Segment};
use crate::model::object::{Credentials, GroupKind, Object, ObjectKey, secret, stamp};
use crate::model::schema::{Aspect, Crd, SchemaChange, compare_crds};

/// A record may take a megabyte. This is as many as Helm keeps, unless it is told otherwise.
const MOST_READ: usize = 10;
/// After the upgrade that broke something, there may be a few that try to mend it.
const MOST_BLAMED: usize = 3;
const MOST_RELEASES: usize = 6;

#[derive(Clone, Debug)]
pub struct ReleaseStep {
    pub revision: Revision,
    /// Its metadata at least.
    pub record: Arc<Object>,
    /// `NAME VERSION`. None if the record was not read.
    pub chart: Option<String>,
}

pub struct ReleaseComparison {
    pub from: Revision,
    pub to: Revision,
    pub notes: Vec<ChangeNote>,
    /// The fields that differ in each manifest that both have, but for CRDs.
    pub objects: Vec<(ObjectKey, Vec<Change>)>,
}

/// What the releases of some objects tell.
#[derive(Default)]
pub(super) struct ReleaseStory {
    pub rows: Vec<TimelineRow>,
    pub read: Vec<Arc<ReleaseContents>>,
    pub unchecked: Vec<Unchecked>,
}

/// The releases that these objects belong to, each with its revisions in order. One with none has no readable record.
pub fn histories(view: &View, objects: &[Arc<Object>]) -> Vec<(Release, Revisions)> {
    let mut releases: Vec<Release> = Vec::new();
    for object in objects {
        let recorded = Revision::of(object).filter(|_| helm::is_record(object)).map(|it| (it.namespace, it.name));
        for release in releases_of(view, object).into_iter().chain(recorded) {
            if !releases.contains(&release) && releases.len() < MOST_RELEASES {
                releases.push(release);
            }
        }
    }
    let history = |release: Release| {
        let mut revisions = releases_in(view, &release.0).remove(&release).unwrap_or_default();
        revisions.sort_by_key(|(revision, _)| revision.number);
        (release, revisions)
    };
    let mut all: Vec<_> = releases.into_iter().map(history).collect();
    // The records are in one of several places.
    let found: BTreeSet<_> = all.iter().filter(|(_, its)| !its.is_empty()).map(|((_, name), _)| name.clone()).collect();
    all.retain(|((_, name), revisions)| !revisions.is_empty() || !found.contains(name));
    all
}

pub(super) fn story(view: &View, objects: &[Arc<Object>], since: Option<Timestamp>) -> ReleaseStory {
    let mut story = ReleaseStory::default();
    for ((namespace, name), history) in histories(view, objects) {
        let recent = history.iter().filter(|(_, record)| record.created.is_none() || record.created >= since).count();
        let gap = match recent {
            _ if history.is_empty() => Some(("the revisions", "none of its Secrets can be read".to_owned())),
            _ if recent > MOST_READ => {
                Some(("the older changes", format!("only the last {MOST_READ} are read unasked")))
            }
            _ => None,
        };
        story.unchecked.extend(
            gap.map(|(what, why)| Unchecked { what: format!("{what} of Helm release {namespace}/{name}"), why }),
        );
        let (_, wanted) = history.split_at(history.len().saturating_sub(recent.min(MOST_READ) + 1));
        let mut read = BTreeMap::new();
        for (number, contents) in contents(view, if recent > 0 { wanted } else { &[] }) {
            match contents {
                Ok(contents) => drop(read.insert(number, contents)),
                Err(unchecked) => story.unchecked.push(unchecked),
            }
        }
        let mut before = None;
        for (place, (revision, record)) in history.iter().enumerate() {
            let after = read.get(&revision.number);
            let step = ReleaseStep { revision: revision.clone(), record: record.clone(), chart: None };
            let unread = || Some(TimelineRow::once(&record.key, record.created?, What::Release(step)));
            let is_routine = place + MOST_READ < history.len();
            let row = after.map_or_else(unread, |after| row(view, before, after));
            story.rows.extend(row.map(|row| TimelineRow { is_routine, ..row }));
            before = after.map(Arc::as_ref);
        }
        story.read.extend(read.into_values());
    }
    story
}

/// The last few revisions of an object's release, each against the last before it that went through.
pub fn last_releases(view: &View, object: &Arc<Object>) -> Vec<TimelineRow> {
    let history =
        histories(view, std::slice::from_ref(object)).into_iter().next().map(|(_, its)| its).unwrap_or_default();
    let (_, wanted) = history.split_at(history.len().saturating_sub(MOST_BLAMED + 1));
    let (mut rows, mut good) = (Vec::new(), None);
    for (_, after) in contents(view, if wanted.len() > 1 { wanted } else { &[] }) {
        let Ok(after) = after else { return Vec::new() };
        rows.extend(good.as_deref().and_then(|before| row(view, Some(before), &after)));
        if good.is_none() || !after.revision.is_unfinished() {
            good = Some(after);
        }
    }
    rows
}

/// Any two revisions of a release, in full.
pub fn compare_revisions(view: &View, pair: &[(Revision, Arc<Object>); 2]) -> Result<ReleaseComparison, Unchecked> {
    let mut read = contents(view, pair).into_iter().map(|(_, contents)| contents);
    let mut next = || read.next().unwrap_or_else(|| Err(unreadable(&pair[0].0, "it is gone")));
    let (before, after) = (next()?, next()?);
    let key = (before.record.content_stamp(), after.record.content_stamp());
    let objects = view.memo(key, || {
        let mut credentials = credentials(&before, &after);
        let changed = changed(&before, &after).filter(|(key, ..)| key.kind != GroupKind::crd());
        let fields = changed.map(|(key, old, new)| {
            let [old, new] = notes::masked_pair(&mut credentials, old, new);
            (key.clone(), diff::changes(&old, &new, &ListKeys::default()))
        });
        fields.filter(|(_, changes)| !changes.is_empty()).collect::<Vec<_>>()
    });
    let mut notes = differences(view, &before, &after);
    notes.retain(|note| (note.topic, note.alteration) != (Topic::Object, Alteration::Changed));
    let (from, to) = (before.revision.clone(), after.revision.clone());
    Ok(ReleaseComparison { from, to, notes, objects: Vec::clone(&objects) })
}

fn unreadable(revision: &Revision, why: impl ToString) -> Unchecked {
    Unchecked { what: revision.to_string(), why: why.to_string() }
}

/// One entry for each that is wanted, by its number.
fn contents(view: &View, wanted: &[(Revision, Arc<Object>)]) -> Vec<(u64, Result<Arc<ReleaseContents>, Unchecked>)> {
    let records = helm::whole_records(view, wanted);
    let read = |revision: &Revision, key: &ObjectKey| {
        let record = records.iter().find(|record| record.key == *key);
        let record = record.ok_or_else(|| unreadable(revision, "its record cannot be read"))?;
        ReleaseContents::read(view, revision, record).map_err(|why| unreadable(revision, why))
    };
    wanted.iter().map(|(revision, record)| (revision.number, read(revision, &record.key))).collect()
}

fn row(view: &View, before: Option<&ReleaseContents>, after: &ReleaseContents) -> Option<TimelineRow> {
    // In whole seconds, as the times that it is put among.
    let at = Timestamp::from_second(after.began.or(after.record.created)?.as_second()).ok()?;
    let chart = Some(format!("{} {}", after.chart, after.chart_version));
    let step = ReleaseStep { revision: after.revision.clone(), record: after.record.clone(), chart };
    let is_plain = ["Install complete", "Upgrade complete"].contains(&after.description.as_str());
    Some(TimelineRow {
        notes: before.map(|before| differences(view, before, after)).unwrap_or_default(),
        message: if is_plain { String::new() } else { after.description.clone() },
        ..TimelineRow::once(&after.record.key, at, What::Release(step))
    })
}

/// Notes the passwords among a revision's values and in its Secrets.
pub(super) fn learn(credentials: &mut Credentials, contents: &ReleaseContents) {
    credentials.learn(contents.values.clone());
    contents.secrets.iter().for_each(|secret| credentials.learn(Value::clone(secret)));
}

fn credentials(before: &ReleaseContents, after: &ReleaseContents) -> Credentials {
    let mut credentials = Credentials::default();
    [before, after].into_iter().for_each(|contents| learn(&mut credentials, contents));
    // A value's name may say nothing, while the variable that it fills does.
    for (_, old, new) in changed(before, after).filter(|(key, ..)| key.kind != GroupKind::crd()) {
        [old, new].into_iter().for_each(|manifest| credentials.learn(manifest.clone()));
    }
    credentials
}

fn changed<'a>(
    before: &'a ReleaseContents,
    after: &'a ReleaseContents,
) -> impl Iterator<Item = (&'a ObjectKey, &'a Value, &'a Value)> {
    after.manifests.iter().filter_map(|(key, new)| {
        let old = before.manifests.get(key).filter(|old| old.stamp != new.stamp)?;
        Some((key, &*old.value, &*new.value))
    })
}

fn differences(view: &View, before: &ReleaseContents, after: &ReleaseContents) -> Vec<ChangeNote> {
    let key = ("revisions", before.record.content_stamp(), after.record.content_stamp());
    let mut notes = Vec::clone(&view.memo(key, || {
        let version = |topic, name: &str, before: &str, after: &str| {
            ChangeNote::between(topic, name, Some(&before.into()), Some(&after.into()))
        };
        let mut notes = [values(before, after), rights::notes(before, after), objects(before, after)].concat();
        notes.extend(version(Topic::Chart, &after.chart, &before.chart_version, &after.chart_version));
        notes.extend(version(Topic::App, "app version", &before.app_version, &after.app_version));
        notes
    }));
    if before.revision.number < after.revision.number && !helm::is_rollback(&after.description) {
        notes.extend(crds_in_folder(view, before, after));
    }
    // What was taken away comes before what was given, since that is what breaks things.
    notes.sort_by_key(|note| (note.topic > Topic::App, note.alteration, note.topic));
    notes
}

fn values(before: &ReleaseContents, after: &ReleaseContents) -> Vec<ChangeNote> {
    fn hide(value: &mut Value, is_secret: &impl Fn(&str) -> bool) {
        match value {
            Value::Object(fields) => fields.values_mut().for_each(|value| hide(value, is_secret)),
            Value::Array(items) => items.iter_mut().for_each(|value| hide(value, is_secret)),
            Value::String(text) if is_secret(text) => *text = secret::mask_for(text.as_bytes()),
            Value::Number(number) if is_secret(&number.to_string()) => {
                *value = secret::mask_for(number.to_string().as_bytes()).into()
            }
            _ => {}
        }
    }
    fn flatten(name: &str, value: &Value, leaves: &mut BTreeMap<String, Value>) {
        match value {
            Value::Object(fields) => {
                fields.iter().for_each(|(key, value)| flatten(&format!("{name}.{key}"), value, leaves))
            }
            _ => leaves.extend(name.strip_prefix('.').map(|name| (name.to_owned(), value.clone()))),
        }
    }
    if before.values == after.values {
        return Vec::new();
    }
    let pair = notes::masked_pair(&mut credentials(before, after), &before.values, &after.values);
    let [old, new] = pair.map(|mut values| {
        hide(&mut values, &|text| before.is_in_secret(text) || after.is_in_secret(text));
        let mut leaves = BTreeMap::new();
        flatten("", &values, &mut leaves);
        leaves
    });
    notes::compare(Topic::Value, &old, &new)
}

fn objects(before: &ReleaseContents, after: &ReleaseContents) -> Vec<ChangeNote> {
    let note = |alteration, key: &ObjectKey| {
        let is_crd = key.kind == GroupKind::crd();
        let (topic, name) = if is_crd { (Topic::Crd, key.name.to_string()) } else { (Topic::Object, key.short()) };
        let clues = Vec::from_iter((alteration == Alteration::Removed).then(|| key.name.to_string()));
        ChangeNote { object: Some(key.clone()), clues, ..ChangeNote::new(alteration, topic, name) }
    };
    let only_in = |one: &ReleaseContents, other: &ReleaseContents, alteration| {
        let keys = one.manifests.keys().filter(|key| !other.manifests.contains_key(key));
        keys.map(|key| note(alteration, key)).collect::<Vec<_>>()
    };
    let mut notes = [only_in(before, after, Alteration::Removed), only_in(after, before, Alteration::Added)].concat();
    for (key, old, new) in changed(before, after) {
        if let (Ok(old), Ok(new)) = (Crd::from_value(old), Crd::from_value(new)) {
            let changes = schema_changes(&old, &new);
            notes.extend(
                summary(&changes).map(|after| ChangeNote { after: Some(after), ..note(Alteration::Changed, key) }),
            );
            continue;
        }
        let is_version =
            |change: &Change| change.path.last().and_then(Segment::as_field).is_some_and(helm::is_version_label);
        if !diff::changes(old, new, &ListKeys::default()).iter().all(is_version) {
            notes.push(note(Alteration::Changed, key));
        }
    }
    notes
}

fn schema_changes(old: &Crd, new: &Crd) -> Vec<SchemaChange> {
    let mut changes = compare_crds(old, new);
    changes.retain(|change| change.aspect != Aspect::Description);
    changes.sort();
    changes
}

/// The gravest, and how many more.
fn summary(changes: &[SchemaChange]) -> Option<Value> {
    let (first, others) = changes.split_first()?;
    Some(if others.is_empty() { first.to_string() } else { format!("{first}, and {} more", others.len()) }.into())
}

/// An upgrade does not touch what is in `crds/`. Each is left behind, unless somebody has applied it.
fn crds_in_folder(view: &View, before: &ReleaseContents, after: &ReleaseContents) -> Vec<ChangeNote> {
    let parse = |from: &ReleaseContents, other| -> Vec<Arc<Crd>> {
        let crds = from.crds_unlike(view, other);
        let parse =
            |crd: &helm::ReleaseCrd| view.memo(("chart", crd.stamp), || Crd::from_value(&crd.value).ok().map(Arc::new));
        crds.iter().filter_map(|crd| Option::clone(&parse(crd))).collect()
    };
    let (olds, mut notes) = (parse(before, after), Vec::new());
    for new in parse(after, before) {
        let (key, old) = (crd_key(&new.name), olds.iter().find(|old| old.name == new.name));
        // The entry holds on to both, so that no others can take their addresses.
        let compared = |from: &Arc<Crd>| {
            let key = stamp((Arc::as_ptr(from), Arc::as_ptr(&new)));
            view.memo(key, || (schema_changes(from, &new), from.clone(), new.clone())).0.clone()
        };
        let wanted = old.map(compared);
        if wanted.as_ref().is_some_and(Vec::is_empty) {
            continue;
        }
        let note = |alteration, after: Option<Value>, clues| ChangeNote {
            after,
            clues,
            object: Some(key.clone()),
            ..ChangeNote::new(alteration, Topic::Crd, &new.name)
        };
        let untouched = if old.is_some() { Alteration::Changed } else { Alteration::Added };
        notes.push(match view.get(&key) {
            Lookup::Absent => note(
                Alteration::LeftBehind,
                Some("it is in crds/, and not in the cluster".into()),
                vec![new.names.kind.clone()],
            ),
            Lookup::Unknown(_) => note(untouched, Some("in crds/, which an upgrade does not apply".into()), Vec::new()),
            Lookup::Found(live) => {
                let mut lacking = parsed(view, &live).as_ref().map(compared).unwrap_or_default();
                lacking.retain(|change| wanted.as_ref().is_some_and(|wanted| wanted.binary_search(change).is_ok()));
                let clue =
                    |change: &SchemaChange| change.path.as_ref().map(ToString::to_string).or(change.version.clone());
                match summary(&lacking) {
                    None => note(untouched, Some("in crds/, and the cluster has it".into()), Vec::new()),
                    summary => note(Alteration::LeftBehind, summary, lacking.iter().filter_map(clue).collect()),
                }
            }
        });
    }
    notes
}
