//! Leaves other people's objects out of the events that are recorded.
//!
//! A diagnosis reads whole lists, to learn what is in a family and what is not. No rule says which of the rest it
//! needs, so that is tried out: the family and its operator are replayed, and what the replay asks for by name is
//! added. If its findings still differ, a search finds the fewest other objects that make them the same.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::interest::{Interest, PassResult};
use super::selection::{Item, Selection};
use super::{CarriedFile, FileRole};
use crate::analysis::desired::Manifests;
use crate::analysis::diagnose::{Inputs, Scope};
use crate::analysis::logs::{self, Digest, Piece};
use crate::analysis::store::{Feed, FeedState, Memo, Origin, Query, Question, QuestionId, Store, StoreEvent, View};
use crate::model::object::{Object, ObjectKey};

/// The most replays in one search. Past that, the others stay out, though the findings differ.
const MOST_TRIALS: usize = 400;

type TimedEvents = Vec<(Timestamp, StoreEvent)>;

pub struct Sieve {
    interest: Interest,
    manifests: Manifests,
    /// The logs among the files, whole.
    logs: Vec<(CarriedFile, Vec<Piece>)>,
    inputs: Inputs,
    /// The files as they are recorded. The first line has them, so they are chosen once.
    recorded_inputs: Option<Inputs>,
    selection: Selection,
    /// All that was seen up to the last call, and the part of it that was let through.
    seen: Store,
    passed: Store,
    trial_memo: Arc<Memo>,
    pieces: RefCell<HashMap<Arc<str>, Arc<Vec<Piece>>>>,
}

/// The events of one call.
struct Batch {
    events: TimedEvents,
    now: Timestamp,
    trials: Cell<usize>,
}

struct Trial {
    selection: Selection,
    events: TimedEvents,
    outcome: Vec<Value>,
}

impl Sieve {
    pub fn new(interest: Interest, manifests: Manifests, logs: Vec<CarriedFile>) -> Self {
        let cut = |file: CarriedFile| {
            let pieces = if file.role == FileRole::AuditLog { logs::audit_pieces } else { logs::pieces }(&file.text);
            (file, pieces)
        };
        Self {
            inputs: inputs_of(manifests.clone(), &logs),
            logs: logs.into_iter().map(cut).collect(),
            manifests,
            recorded_inputs: None,
            selection: Selection::new(&interest),
            interest,
            seen: Store::new(Origin::Archive),
            passed: Store::new(Origin::Archive),
            trial_memo: Arc::default(),
            pieces: RefCell::default(),
        }
    }

    /// The reasoning to run on the cluster, so that the events bring all that a replay needs.
    pub fn look(&self, view: &View) -> PassResult {
        self.interest.look(view, &self.inputs)
    }

    /// Notes what that reasoning asked. Where nothing is left out, no replay tells it.
    pub fn note(&mut self, look: &PassResult) {
        if self.keeps_all() {
            self.selection.questions.extend(look.judged.questions.clone());
            self.selection.questions.extend(look.browsed.questions.clone());
        }
    }

    pub fn has(&self, key: &ObjectKey) -> bool {
        self.keeps_all() || self.selection.has(key)
    }

    pub fn question(&self, id: QuestionId) -> Option<&Question> {
        self.selection.questions.get(&id)
    }

    pub fn keeps_all(&self) -> bool {
        self.interest.is_whole() && self.interest.namespace.is_none()
    }

    /// What is kept of the files.
    pub fn files(&self) -> Vec<CarriedFile> {
        let manifests = self.manifests_in(&self.selection).masked_files().into_iter();
        let manifests = manifests.map(|(name, text)| CarriedFile { role: FileRole::Manifests, name, text });
        self.logs_in(&self.selection).into_iter().chain(manifests).collect()
    }

    /// The events to record, given those that came since the last call.
    pub fn sift(&mut self, events: TimedEvents, now: Timestamp) -> TimedEvents {
        if self.keeps_all() {
            return events;
        }
        let mut seen = self.seen.clone();
        events.iter().for_each(|(at, event)| seen.apply(*at, event.clone()));
        let view = seen.view(now);
        let look = self.look(&view);
        let held = seen.feeds().flat_map(|(_, feed)| feed.objects(None));
        let objects: Vec<_> = held.chain(events.iter().filter_map(|(_, event)| deleted(event))).collect();
        let mut selection = self.selection.clone();
        selection.add_relatives(&view, &look, &objects);
        view.into_needs();

        let (batch, outcome) =
            (Batch { events: events.clone(), now, trials: Cell::new(0) }, look.outcome(&self.inputs));
        let mut trial = self.replay(selection, &batch);
        if trial.outcome != outcome {
            let others = self.others(&trial.selection, &objects, &seen, &look);
            let search = Bisection { sieve: self, base: &trial.selection, batch: &batch, outcome: &outcome };
            let needed = search.suffice(&others).then(|| search.fewest(&[], &others));
            let wider = needed.map(|needed| search.replay(&needed)).filter(|wider| wider.outcome == outcome);
            trial = wider.unwrap_or(trial);
        }
        trial.events.iter().for_each(|(at, event)| self.passed.apply(*at, event.clone()));
        if self.recorded_inputs.is_none() {
            self.recorded_inputs = Some(self.inputs_in(&trial.selection));
        }
        self.selection = trial.selection;
        let chunks = look.judged.logs.iter().filter_map(|source| seen.log(source)).flat_map(|log| log.chunks());
        let chunks: HashSet<_> = chunks.collect();
        self.pieces.get_mut().retain(|chunk, _| chunks.contains(&**chunk));
        self.seen = seen;
        trial.events
    }

    /// Replays a selection, and takes in what the replay asks for until it asks for nothing new.
    fn replay(&self, mut selection: Selection, batch: &Batch) -> Trial {
        loop {
            let events = self.let_through(&selection, batch);
            let mut store = self.passed.snapshot(&self.trial_memo);
            events.iter().for_each(|(at, event)| store.apply(*at, event.clone()));
            let chosen;
            let inputs = match &self.recorded_inputs {
                Some(inputs) => inputs,
                None => {
                    chosen = self.inputs_in(&selection);
                    &chosen
                }
            };
            let view = store.view(batch.now);
            let look = self.interest.look(&view, inputs);
            view.into_needs();
            if !selection.add_reads(&look) {
                return Trial { selection, events, outcome: look.outcome(&self.inputs) };
            }
        }
    }

    /// All that a selection leaves out.
    fn others(&self, selection: &Selection, objects: &[&Arc<Object>], seen: &Store, look: &PassResult) -> Vec<Item> {
        let manifests = self.manifests.iter().map(|manifest| &manifest.key);
        let keys = objects.iter().map(|object| &object.key).chain(manifests).filter(|key| !selection.has(key));
        let mut others: BTreeSet<_> = keys.cloned().map(Item::Object).collect();
        let chunks = look.judged.logs.iter().filter_map(|source| seen.log(source)).flat_map(|log| log.chunks());
        let followed: Vec<_> = chunks.map(|chunk| self.pieces(chunk)).collect();
        let pieces = followed.iter().map(Arc::as_ref).chain(self.logs.iter().map(|(_, pieces)| pieces)).flatten();
        let subjects = pieces.filter_map(|piece| piece.subject.as_ref()).filter(|it| !selection.has_lines(it));
        others.extend(subjects.cloned().map(Item::Lines));
        // Lines tell less of an object than the object does, and the search prefers the first.
        others.into_iter().rev().collect()
    }

    fn pieces(&self, chunk: &str) -> Arc<Vec<Piece>> {
        let mut known = self.pieces.borrow_mut();
        match known.get(chunk) {
            Some(pieces) => pieces.clone(),
            None => known.entry(chunk.into()).or_insert(logs::pieces(chunk).into()).clone(),
        }
    }

    fn manifests_in(&self, selection: &Selection) -> Manifests {
        let is_release = matches!(self.interest.scope, Scope::Release { .. });
        self.manifests.only(|manifest| is_release || selection.has(&manifest.key))
    }

    fn logs_in(&self, selection: &Selection) -> Vec<CarriedFile> {
        let text =
            |file: &CarriedFile, pieces| if self.keeps_all() { file.text.clone() } else { selection.lines(pieces) };
        let file = |file: &CarriedFile, text| CarriedFile { role: file.role, name: file.name.clone(), text };
        self.logs.iter().map(|(whole, pieces)| file(whole, text(whole, pieces))).collect()
    }

    fn inputs_in(&self, selection: &Selection) -> Inputs {
        inputs_of(self.manifests_in(selection), &self.logs_in(selection))
    }

    fn let_through(&self, selection: &Selection, batch: &Batch) -> TimedEvents {
        let start = batch.events.first().map_or(batch.now, |(at, _)| *at);
        let earlier = self.left_out_so_far(selection).into_iter().map(|event| (start, event));
        let (mut events, mut sifted) = (Vec::new(), BTreeSet::new());
        for (at, mut event) in earlier.chain(batch.events.iter().cloned()) {
            if event.query().is_some_and(|query| !selection.has_feed(query)) {
                continue;
            }
            let (is_kept, lacks) = match &mut event {
                StoreEvent::Page { objects, .. } => {
                    let all = objects.len();
                    objects.retain(|object| selection.has(&object.key));
                    (true, objects.len() < all)
                }
                StoreEvent::Changed { object, .. } | StoreEvent::Deleted { object, .. } => {
                    (selection.has(&object.key), !selection.has(&object.key))
                }
                StoreEvent::Answered { id, .. } | StoreEvent::Forgotten { id } => {
                    (selection.questions.contains_key(id), false)
                }
                StoreEvent::LogText { source, text, .. } if selection.logs.contains(source) => {
                    *text = selection.lines(&self.pieces(text)).into();
                    (true, false)
                }
                StoreEvent::LogText { source, .. }
                | StoreEvent::LogFailed { source, .. }
                | StoreEvent::LogDropped { source } => (selection.logs.contains(source), false),
                _ => (true, false),
            };
            if let Some(query) = event.query().filter(|query| lacks && !self.passed.is_sifted(query))
                && sifted.insert(query.clone())
            {
                events.push((at, StoreEvent::Sifted { query: query.clone(), whole_in: selection.namespace.clone() }));
            }
            events.extend(is_kept.then_some((at, event)));
        }
        let vouched = selection.judged.iter().filter(|query| !self.passed.is_vouched(query));
        vouched.map(|query| (start, StoreEvent::Vouched { query: query.clone() })).chain(events).collect()
    }

    /// The events that bring what was seen before, and has been selected since.
    fn left_out_so_far(&self, selection: &Selection) -> Vec<StoreEvent> {
        let mut events = Vec::new();
        for (query, feed) in self.seen.feeds().filter(|(query, _)| selection.has_feed(query)) {
            let Some(passed) = self.passed.feed(query) else {
                events.extend(opening(query, feed));
                continue;
            };
            let added = feed.objects(None).filter(|it| selection.has(&it.key) && passed.get(&it.key).is_none());
            events.extend(added.map(|object| StoreEvent::Added { query: query.clone(), object: object.clone() }));
        }
        for id in selection.questions.keys().filter(|id| self.passed.answer(**id).is_none()) {
            events.extend(self.seen.answer(*id).map(|answer| StoreEvent::Answered { id: *id, answer: answer.clone() }));
        }
        let has_new_lines = selection.subjects != self.selection.subjects;
        for source in selection.logs.iter().filter(|source| has_new_lines || self.passed.log(source).is_none()) {
            let Some(log) = self.seen.log(source) else { continue };
            let text = |(at, chunk): (usize, &str)| StoreEvent::LogText {
                source: source.clone(),
                text: chunk.into(),
                first: at == 0,
            };
            events.extend(log.chunks().enumerate().map(text));
            events
                .extend(log.failure().map(|it| StoreEvent::LogFailed { source: source.clone(), failure: it.clone() }));
        }
        events
    }
}

/// For the fewest items that give a replay the right outcome. It takes some replays for each, by halving.
struct Bisection<'a> {
    sieve: &'a Sieve,
    base: &'a Selection,
    batch: &'a Batch,
    outcome: &'a [Value],
}

impl Bisection<'_> {
    fn replay(&self, items: &[Item]) -> Trial {
        let mut selection = self.base.clone();
        items.iter().for_each(|item| selection.add(item.clone()));
        self.sieve.replay(selection, self.batch)
    }

    fn suffice(&self, items: &[Item]) -> bool {
        self.batch.trials.replace(self.batch.trials.get() + 1) >= MOST_TRIALS
            || self.replay(items).outcome == self.outcome
    }

    /// Those of `items` that are needed beside `taken`, which alone do not suffice.
    fn fewest(&self, taken: &[Item], items: &[Item]) -> Vec<Item> {
        if items.len() <= 1 {
            return items.to_vec();
        }
        let beside = |more: &[Item], half: &[Item]| {
            let taken = [taken, more].concat();
            if !more.is_empty() && self.suffice(&taken) { Vec::new() } else { self.fewest(&taken, half) }
        };
        let (first, second) = items.split_at(items.len() / 2);
        let of_second = beside(first, second);
        [beside(&of_second, first), of_second].concat()
    }
}

fn deleted(event: &StoreEvent) -> Option<&Arc<Object>> {
    if let StoreEvent::Deleted { object, .. } = event { Some(object) } else { None }
}

/// The events that bring a feed to where it is.
fn opening(query: &Query, feed: &Feed) -> Vec<StoreEvent> {
    let page = StoreEvent::Page { query: query.clone(), objects: feed.objects(None).cloned().collect(), first: true };
    let listed = feed.is_whole().then(|| StoreEvent::Listed { query: query.clone() });
    let failure = match feed.state() {
        FeedState::Failed(failure) | FeedState::Stale { cause: failure, .. } => Some(failure.clone()),
        FeedState::Listing | FeedState::Live => None,
    };
    let failed = failure.map(|failure| StoreEvent::Failed { query: query.clone(), failure });
    [page].into_iter().chain(listed).chain(failed).collect()
}

fn inputs_of(manifests: Manifests, logs: &[CarriedFile]) -> Inputs {
    let text = |role| logs.iter().find(|file| file.role == role && !file.text.is_empty()).map(|it| it.text.as_bytes());
    Inputs {
        explain: false,
        operator: None,
        manifests,
        logs: text(FileRole::Log).and_then(|text| Digest::of_log(text, Timestamp::now()).ok()),
        audit: text(FileRole::AuditLog).and_then(|text| Digest::of_audit_log(text).ok()),
    }
}
