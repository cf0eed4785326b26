//! How the items of each list are told apart.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::{FieldPath, FieldSet, Ownership, Scalar, Segment};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Keying {
    /// By the values of these fields.
    Keys(Vec<String>),
    /// Each scalar is its own name.
    Set,
    Index,
}

impl Keying {
    pub fn segment(&self, index: usize, item: &Value) -> Segment {
        match self {
            Self::Index => Segment::Index(index),
            Self::Set => Segment::Member(Scalar::new(item.clone())),
            Self::Keys(names) => {
                let value = |name: &str| item.get(name).cloned().or_else(|| (name == "protocol").then(|| "TCP".into()));
                let key: Vec<_> = names.iter().filter_map(|name| Some((name.clone(), value(name)?))).collect();
                if key.is_empty() { Segment::Index(index) } else { Segment::key(key) }
            }
        }
    }

    /// Whether every item gets a name of its own.
    fn distinguishes(&self, items: &[Value]) -> bool {
        let mut seen = HashSet::with_capacity(items.len());
        items.iter().all(|item| match self.segment(0, item) {
            Segment::Index(_) => false,
            segment => seen.insert(segment),
        })
    }

    pub(super) fn of_children(list: &FieldSet) -> Option<Self> {
        let mut names = BTreeSet::new();
        for (segment, _) in list.children() {
            match segment {
                Segment::Key(key) => names.extend(key.iter().map(|(name, _)| name)),
                Segment::Member(_) => return Some(Self::Set),
                Segment::Field(_) | Segment::Index(_) => return None,
            }
        }
        (!names.is_empty()).then(|| Self::Keys(names.into_iter().cloned().collect()))
    }
}

/// Keys to try on a list of which nothing is declared. The first that fits every item wins.
const GUESSES: &[(Option<&str>, &[&str])] = &[
    (Some("ports"), &["containerPort", "protocol"]),
    (Some("ports"), &["port", "protocol"]),
    (Some("volumeMounts"), &["mountPath"]),
    (Some("volumeDevices"), &["devicePath"]),
    (Some("ownerReferences"), &["uid"]),
    (Some("hostAliases"), &["ip"]),
    (Some("conditions"), &["type"]),
    (None, &["name"]),
    (None, &["id"]),
    (None, &["key"]),
    (None, &["host"]),
    (None, &["address"]),
];

/// The keys of an object's lists, by the field names that lead to each list.
#[derive(Clone, Debug, Default)]
pub struct ListKeys(HashMap<Vec<String>, Keying>);

impl ListKeys {
    /// Learns the keys from managedFields, which spell them out for every keyed list with an owner.
    pub fn learn<'a>(ownerships: impl IntoIterator<Item = &'a Ownership>) -> Self {
        let mut keys = Self::default();
        keys.declare(&FieldPath::of(["metadata", "finalizers"]), Keying::Set);
        for ownership in ownerships {
            ownership.named().visit(&mut FieldPath::root(), &mut |path, node| {
                if let Some(keying) = Keying::of_children(node) {
                    keys.declare(path, keying);
                }
            });
        }
        keys
    }

    /// [`Self::learn`], for objects whose ownership is not at hand.
    pub fn of<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Self {
        Self::learn(&objects.into_iter().map(Ownership::of).collect::<Vec<_>>())
    }

    pub fn declare(&mut self, list: &FieldPath, keying: Keying) {
        self.0.insert(names(list), keying);
    }

    /// The key that the server uses for a list, if it is known.
    pub fn declared(&self, list: &FieldPath) -> Option<&Keying> {
        self.0.get(&names(list))
    }

    /// A keying that tells the items apart in each of these versions of a list: declared, else guessed.
    pub fn matching(&self, list: &FieldPath, versions: &[&[Value]]) -> Keying {
        let field = list.last().and_then(Segment::as_field);
        let has =
            |name: &str| versions.iter().flat_map(|items| *items).all(|item| item.get(name).is_some_and(is_scalar));
        let guesses = GUESSES
            .iter()
            .filter(|(of, key)| (of.is_none() || *of == field) && key.first().is_some_and(|name| has(name)))
            .map(|(_, key)| Keying::Keys(key.iter().map(|name| (*name).to_owned()).collect()));
        let mut candidates = self.declared(list).cloned().into_iter().chain(guesses);
        candidates.find(|keying| versions.iter().all(|items| keying.distinguishes(items))).unwrap_or(Keying::Index)
    }
}

fn is_scalar(value: &Value) -> bool {
    value.is_string() || value.is_number()
}

fn names(path: &FieldPath) -> Vec<String> {
    path.segments().iter().filter_map(Segment::as_field).map(str::to_owned).collect()
}
