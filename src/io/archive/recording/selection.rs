//! Which objects, lists, answers and lines of logs a recording holds. A selection only grows.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::interest::{Interest, PassResult};
use crate::analysis::logs::{LoggedObject, Piece};
use crate::analysis::projects::helm::{self, Revision};
use crate::analysis::store::{LogSource, Query, QueryFilter, Question, QuestionId, Reads, View};
use crate::analysis::timeline::is_revision;
use crate::model::object::{Binding, GroupKind, Name, Object, ObjectKey, text};

/// What can be taken in when the findings turn out to need it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Item {
    /// With its manifest, if a file has one.
    Object(ObjectKey),
    Lines(LoggedObject),
}

#[derive(Clone, Default)]
pub(super) struct Selection {
    /// The namespace that is kept whole.
    pub namespace: Option<Name>,
    keys: HashSet<ObjectKey>,
    /// The namespaces of those keys, by name. Logs seldom name a kind.
    places: HashMap<Name, BTreeSet<Option<Name>>>,
    pub subjects: BTreeSet<LoggedObject>,
    asked: BTreeMap<GroupKind, BTreeSet<Query>>,
    /// The queries that the findings rest on.
    pub judged: BTreeSet<Query>,
    pub questions: BTreeMap<QuestionId, Question>,
    pub logs: BTreeSet<LogSource>,
}

impl Selection {
    pub fn new(interest: &Interest) -> Self {
        let namespace = interest.namespace.as_deref().filter(|_| interest.is_whole());
        Self { namespace: namespace.map(Name::from), ..Self::default() }
    }

    pub fn has(&self, key: &ObjectKey) -> bool {
        let is_inside = self.namespace.is_some() && (key.namespace == self.namespace || key.kind == GroupKind::crd());
        is_inside || self.keys.contains(key)
    }

    /// A query names objects and namespaces too, so a feed is kept only if a replay reads it.
    pub fn has_feed(&self, held: &Query) -> bool {
        let asked = self.asked.get(&held.kind);
        let is_asked = match &held.filter {
            QueryFilter::All => asked.is_some_and(|asked| asked.iter().any(|query| held.covers(query))),
            _ => asked.is_some_and(|asked| asked.contains(held)),
        };
        is_asked || named(held).is_some_and(|key| self.has(&key))
    }

    pub fn has_lines(&self, subject: &LoggedObject) -> bool {
        let is_at = |place: &Option<Name>| {
            place.as_deref().zip(subject.namespace.as_deref()).is_none_or(|(place, named)| place == named)
        };
        let places = subject.name.as_deref().and_then(|name| self.places.get(name));
        self.namespace.is_some() && self.namespace.as_deref() == subject.namespace.as_deref()
            || places.is_some_and(|places| places.iter().any(is_at))
            || self.subjects.contains(subject)
    }

    pub fn lines(&self, pieces: &[Piece]) -> String {
        let is_kept = |piece: &Piece| piece.subject.as_ref().is_none_or(|subject| self.has_lines(subject));
        pieces.iter().map(|piece| if is_kept(piece) { piece.text.as_str() } else { &piece.stand_in }).collect()
    }

    pub fn add(&mut self, item: Item) {
        match item {
            Item::Object(key) => {
                self.places.entry(key.name.clone()).or_default().insert(key.namespace.clone());
                self.keys.insert(key);
            }
            Item::Lines(subject) => {
                self.subjects.insert(subject);
            }
        }
    }

    fn add_keys(&mut self, keys: impl IntoIterator<Item = ObjectKey>) {
        keys.into_iter().for_each(|key| self.add(Item::Object(key)));
    }

    /// Takes in what a replay asks for, with the objects that it names. Says whether any of that is new.
    pub fn add_reads(&mut self, look: &PassResult) -> bool {
        let mut has_grown = false;
        for Reads { queries, questions, logs } in [&look.judged, &look.browsed] {
            for query in queries {
                has_grown |= self.asked.entry(query.kind.clone()).or_default().insert(query.clone());
                if let Some(key) = named(query) {
                    self.add(Item::Object(key));
                    self.judged.insert(query.clone());
                }
            }
            for (id, question) in questions {
                has_grown |= self.questions.insert(*id, question.clone()).is_none();
            }
            for source in logs {
                has_grown |= self.logs.insert(source.clone());
            }
        }
        look.judged.queries.iter().fold(has_grown, |has_grown, query| self.judged.insert(query.clone()) | has_grown)
    }

    /// Takes in the families and the operators, what the findings name, and what belongs to those among `objects`.
    pub fn add_relatives(&mut self, view: &View, look: &PassResult, objects: &[&Arc<Object>]) {
        let findings = look.reports.iter().flat_map(|report| &report.findings);
        let named = findings.flat_map(|finding| finding.related.iter().chain([&finding.object]));
        self.add_keys(look.keys.iter().cloned().chain(named.map(|object| object.key())));
        let inside = objects.iter().filter(|object| self.has(&object.key)).map(|object| object.key.clone());
        self.add_keys(inside.collect::<Vec<_>>());

        // A Pod may come and go between two looks, and an operator's revisions are in no family.
        let members = || objects.iter().filter(|object| look.keys.contains(&object.key));
        let owners: HashSet<_> =
            members().filter(|member| !member.kind().is("", "Node")).map(|member| &member.uid).collect();
        let is_past_child = |object: &Object| {
            (is_revision(object) || view.history().deleted(&object.key).is_some())
                && object.owners.iter().any(|it| owners.contains(&it.uid))
        };
        let releases: HashSet<_> = members().flat_map(|member| Revision::releases_of(member)).collect();
        let is_their_record = |object: &Object| {
            helm::is_record(object)
                && Revision::of(object).is_some_and(|revision| releases.contains(&(revision.namespace, revision.name)))
        };
        let relatives = objects.iter().filter(|object| is_past_child(object) || is_their_record(object));
        self.add_keys(relatives.map(|object| object.key.clone()));

        let operators = || look.reports.iter().flat_map(|report| &report.operators);
        let accounts: HashSet<_> = operators().map(|operator| &operator.account).collect();
        for object in objects {
            let kind = object.kind();
            if kind.is("", "Event") && !self.has(&object.key) {
                let about = view.memo(("about", object.content_stamp()), || event_subject(object));
                if about.as_ref().as_ref().is_some_and(|about| self.has_namesake(about)) {
                    self.add_keys([object.key.clone()]);
                }
            } else if kind.is_binding() {
                let binding = view.memo(object.content_stamp(), || Binding::of(object));
                // Without its role, a binding would seem to dangle.
                if self.has(&object.key) || binding.accounts.iter().any(|account| accounts.contains(account)) {
                    self.add_keys([object.key.clone(), binding.role.clone()]);
                }
            }
        }
    }

    /// Many events leave out the group.
    fn has_namesake(&self, about: &ObjectKey) -> bool {
        self.keys.contains(about)
            || about.kind.group.is_empty()
                && self.places.contains_key(&about.name)
                && self.keys.iter().any(|key| {
                    (&key.name, &key.namespace, &key.kind.kind) == (&about.name, &about.namespace, &about.kind.kind)
                })
    }
}

fn named(query: &Query) -> Option<ObjectKey> {
    let QueryFilter::Name(name) = &query.filter else { return None };
    Some(ObjectKey::new(query.kind.clone(), query.namespace.as_deref(), name))
}

fn event_subject(event: &Object) -> Option<ObjectKey> {
    let about = event.value().get_mut("involvedObject")?.take();
    let kind = GroupKind::of(text(&about["apiVersion"]), text(&about["kind"]));
    Some(ObjectKey::new(kind, about["namespace"].as_str(), about["name"].as_str()?))
}
