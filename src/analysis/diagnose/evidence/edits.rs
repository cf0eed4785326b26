//! The recent changes of each object in scope, for the rules about writers.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::analysis::diagnose::facts::is_older;
use crate::analysis::diagnose::subjects::SELF_RENEWING;
use crate::analysis::diagnose::{Context, words};
use crate::analysis::finding::{Evidence, ReadFrom};
use crate::analysis::logs::Write;
use crate::analysis::projects::{helm, kopf};
use crate::analysis::store::Track;
use crate::analysis::timeline::{Edit, Transition};
use crate::analysis::{desired, timeline};
use crate::model::fields::{FieldPath, Manager, Operation};
use crate::model::object::Object;

/// What happened longer ago is history. Sync tools heal every few minutes, so a slow fight needs this long.
const MEMORY: SignedDuration = SignedDuration::from_mins(15);

pub struct EditHistory {
    /// As last seen.
    pub object: Arc<Object>,
    pub track: Arc<Track>,
    /// Oldest first, and only those that were one write each.
    pub steps: Vec<Arc<Transition>>,
    requests: HashSet<FieldPath>,
}

pub type TimedEdit<'a> = (&'a Transition, &'a Edit);

pub fn histories(context: &Context) -> Vec<EditHistory> {
    let mut surveyed: Option<HashSet<_>> = None;
    let mut histories = Vec::new();
    for (key, track) in context.view.history().tracks().filter(|(key, _)| !SELF_RENEWING.contains(&&*key.kind.kind)) {
        let is_surveyed = || context.objects.iter().map(|object| &object.key).collect();
        if context.family_of(key).is_none() && !surveyed.get_or_insert_with(is_surveyed).contains(key) {
            continue;
        }
        let Some(last) = track.versions.back().filter(|last| !is_older(context, Some(last.at), MEMORY)) else {
            continue;
        };
        let mut steps = timeline::steps(context.view, track);
        steps.retain(|step| step.continuous && !is_older(context, Some(step.at), MEMORY));
        let requests = requests(context, &last.object, &steps);
        histories.push(EditHistory { object: last.object.clone(), track: track.clone(), steps, requests });
    }
    histories
}

/// The fields by which others ask a resource's controller to act, and which it removes as its answer.
fn requests(context: &Context, object: &Object, steps: &[Arc<Transition>]) -> HashSet<FieldPath> {
    let records = LazyCell::new(|| desired::recorded(object));
    let is_answer = |edit: &&Edit| {
        let path = &edit.change.path;
        let is_state = ["spec", "status", "metadata"].iter().any(|part| path.is_under(&[part]));
        let is_signal = path.is_under(&["metadata", "annotations"]) || !is_state && path.segments().len() == 1;
        let is_removal = edit.change.before().is_some() && edit.change.after().is_none();
        // What is applied is meant to stay.
        let asker = victim(edit).filter(|holder| is_signal && is_removal && holder.operation == Operation::Update);
        let is_declared = |asker: &Manager| {
            asker.name == helm::MANAGER || records.iter().any(|record| path.get(record.manifest()).is_some())
        };
        asker.filter(|asker| !is_declared(asker)).is_some_and(|asker| {
            let controllers = context.managers_of(object);
            edit.author.manager().map_or(controllers.first() != Some(&asker.name), |by| controllers.contains(&by.name))
        })
    };
    let edits = steps.iter().filter(|_| !object.kind().is_built_in()).flat_map(|step| &step.edits);
    edits.filter(is_answer).map(|edit| edit.change.path.clone()).collect()
}

impl EditHistory {
    /// Every edit, but those to the status of a built-in kind, to requests, and to the marks that tools keep for themselves.
    pub fn turns(&self) -> impl Iterator<Item = TimedEdit<'_>> {
        let turns = self.steps.iter().flat_map(|step| step.edits.iter().map(move |edit| (&**step, edit)));
        turns.filter(|(_, edit)| !self.is_routine(&edit.change.path))
    }

    pub fn is_routine(&self, path: &FieldPath) -> bool {
        const MARKS: &[&str] = &["last-applied", "last-handled", "deployment.kubernetes.io/", "/leader"];
        let name = path.last().and_then(|last| last.as_field()).unwrap_or_default();
        self.requests.contains(path)
            || (path.is_under(&["status"]) && self.object.kind().is_built_in())
            || (path.is_under(&["metadata", "annotations"])
                && (kopf::is_own_key(name) || MARKS.iter().any(|mark| name.contains(mark))))
    }

    pub fn by_field(&self) -> BTreeMap<&FieldPath, Vec<TimedEdit<'_>>> {
        let mut fields: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.turns().for_each(|turn| fields.entry(&turn.1.change.path).or_default().push(turn));
        fields
    }
}

/// Who held the field that an edit took away, if that was somebody else.
pub fn victim(edit: &Edit) -> Option<&Manager> {
    let is_own = edit.former.iter().any(|former| Some(former.name.as_str()) == edit.author.name());
    edit.former.iter().find(|former| !former.is_bookkeeping()).filter(|_| !is_own)
}

pub fn evidence(context: &Context, (step, edit): TimedEdit) -> Evidence {
    let who = edit.author.name().unwrap_or("an unknown writer");
    let (field, when) = (words::field(&edit.change.path), words::ago(context, Some(step.at)));
    let text = match (edit.change.before(), edit.change.after()) {
        (None, None) => format!("{who} reordered {field}{when}"),
        (before, None) => format!("{who} removed {field}{when}; it was {}", words::value(before)),
        (before, after) => {
            format!("{who} changed {field} from {} to {}{when}", words::value(before), words::value(after))
        }
    };
    Evidence::new(ReadFrom::Timeline, text)
}

/// `12 times in 6s`.
pub fn pace(times: usize, first: Timestamp, last: Timestamp) -> String {
    format!(
        "{times} times in {}",
        crate::model::object::age(first, last.max(first.checked_add(SignedDuration::from_secs(1)).unwrap_or(first)))
    )
}

/// The writes at the end of an audit log to each object in scope that was not seen to change, oldest first.
pub fn audited<'a>(context: &'a Context, span: SignedDuration) -> Vec<(&'a Arc<Object>, Vec<&'a Write>)> {
    let Some(audit) = &context.inputs.audit else { return Vec::new() };
    let is_late =
        |write: &&Write| write.time.zip(audit.end).is_some_and(|(time, end)| end.duration_since(time) <= span);
    let mut by_name: HashMap<&str, Vec<&Write>> = HashMap::new();
    for write in audit.writes.iter().filter(is_late).filter(|write| matches!(&*write.request.verb, "update" | "patch"))
    {
        by_name.entry(write.object.name.as_deref().unwrap_or_default()).or_default().push(write);
    }
    let watched: HashSet<_> = context.histories().iter().map(|history| &history.object.key).collect();
    let objects = context
        .objects
        .iter()
        .filter(|object| !SELF_RENEWING.contains(&&*object.kind().kind) && !watched.contains(&object.key));
    let writes = objects.filter_map(|object| {
        let named = by_name.get(object.name())?.iter().copied();
        let is_routine =
            |write: &Write| object.kind().is_built_in() && write.request.subresource.as_deref() == Some("status");
        Some((
            object,
            named.filter(|write| timeline::is_about(context.view, write, &object.key) && !is_routine(write)).collect(),
        ))
    });
    writes.collect()
}

/// The manager that holds most of an object.
pub fn main_writer(context: &Context, object: &Object) -> Option<String> {
    let ownership = context.ownership(object);
    let entries = ownership.entries().iter().filter(|entry| entry.manager.subresource.is_none());
    entries.max_by_key(|entry| entry.fields.leaves().len()).map(|entry| entry.manager.name.clone())
}
