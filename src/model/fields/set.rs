//! A tree-shaped set of paths, as FieldsV1 encodes it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::{FieldPath, Scalar, Segment};

/// A node can be a member, have children, or both. No child is ever empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldSet {
    member: bool,
    /// Shared between copies, since most of a union is one manager's alone.
    children: Arc<BTreeMap<Segment, FieldSet>>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed FieldsV1 at {0:?}")]
pub struct MalformedFields(String);

impl FieldSet {
    pub fn from_fields_v1(fields: &Value) -> Result<Self, MalformedFields> {
        Ok(Self { member: false, ..Self::node("fieldsV1", fields)? })
    }

    fn node(name: &str, fields: &Value) -> Result<Self, MalformedFields> {
        let fields = fields.as_object().ok_or_else(|| MalformedFields(name.to_owned()))?;
        let mut node = Self { member: fields.is_empty() || fields.contains_key("."), ..Self::default() };
        for (name, below) in fields.iter().filter(|(name, _)| *name != ".") {
            let segment = match name.split_once(':') {
                Some(("f", field)) => Some(Segment::field(field)),
                Some(("k", key)) => serde_json::from_str::<Map<_, _>>(key).ok().map(Segment::key),
                Some(("v", member)) => {
                    serde_json::from_str(member).ok().map(|value| Segment::Member(Scalar::new(value)))
                }
                Some(("i", index)) => index.parse().ok().map(Segment::Index),
                // The server skips kinds of segment that it does not know.
                Some(_) => continue,
                None => None,
            };
            let segment = segment.ok_or_else(|| MalformedFields(name.clone()))?;
            let child = Self::node(name, below)?;
            if !child.is_empty() {
                node.child_mut(segment).absorb(&child);
            }
        }
        Ok(node)
    }

    pub fn to_fields_v1(&self) -> Value {
        let own = (self.member && !self.children.is_empty()).then(|| (".".to_owned(), Value::Object(Map::new())));
        let children = self.children.iter().map(|(segment, child)| {
            let name = match segment {
                Segment::Field(name) => format!("f:{name}"),
                Segment::Member(member) => format!("v:{member}"),
                Segment::Index(index) => format!("i:{index}"),
                Segment::Key(key) => {
                    let key = key.iter().map(|(name, value)| (name.clone(), value.value().clone()));
                    format!("k:{}", Value::Object(key.collect()))
                }
            };
            (name, child.to_fields_v1())
        });
        Value::Object(own.into_iter().chain(children).collect())
    }

    pub fn is_empty(&self) -> bool {
        !self.member && self.children.is_empty()
    }

    /// Whether this node itself is in the set.
    pub fn is_member(&self) -> bool {
        self.member
    }

    pub fn is_leaf(&self) -> bool {
        self.member && self.children.is_empty()
    }

    pub fn child(&self, segment: &Segment) -> Option<&Self> {
        self.children.get(segment)
    }

    pub fn children(&self) -> impl Iterator<Item = (&Segment, &Self)> {
        self.children.iter()
    }

    /// The part of the set at and below a path, if there is any.
    pub fn at(&self, path: &FieldPath) -> Option<&Self> {
        path.segments().iter().try_fold(self, |node, segment| node.child(segment))
    }

    pub fn contains(&self, path: &FieldPath) -> bool {
        self.at(path).is_some_and(Self::is_member)
    }

    pub fn insert(&mut self, path: &FieldPath) {
        path.segments().iter().fold(self, |node, segment| node.child_mut(segment.clone())).member = true;
    }

    fn child_mut(&mut self, segment: Segment) -> &mut Self {
        Arc::make_mut(&mut self.children).entry(segment).or_default()
    }

    /// Adds all of another set to this one.
    pub fn absorb(&mut self, other: &Self) {
        self.member |= other.member;
        if self.children.is_empty() {
            self.children = other.children.clone();
        } else {
            other.children().for_each(|(segment, child)| self.child_mut(segment.clone()).absorb(child));
        }
    }

    pub fn union(&self, other: &Self) -> Self {
        let mut both = self.clone();
        both.absorb(other);
        both
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.keep(self.member && other.member, |segment, child| Some(child.intersection(other.child(segment)?)))
    }

    pub fn difference(&self, other: &Self) -> Self {
        self.keep(self.member && !other.member, |segment, child| {
            Some(other.child(segment).map_or_else(|| child.clone(), |theirs| child.difference(theirs)))
        })
    }

    /// The members at or below any member of `roots`.
    pub fn within(&self, roots: &Self) -> Self {
        if roots.member {
            return self.clone();
        }
        self.keep(false, |segment, child| Some(child.within(roots.child(segment)?)))
    }

    fn keep(&self, member: bool, part: impl Fn(&Segment, &Self) -> Option<Self>) -> Self {
        let kept = |(segment, child): (&Segment, &Self)| {
            part(segment, child).filter(|child| !child.is_empty()).map(|child| (segment.clone(), child))
        };
        Self { member, children: Arc::new(self.children().filter_map(kept).collect()) }
    }

    /// Every member, parents first.
    pub fn paths(&self) -> Vec<FieldPath> {
        self.select(Self::is_member)
    }

    /// The members that have no member below them.
    pub fn leaves(&self) -> Vec<FieldPath> {
        self.select(Self::is_leaf)
    }

    fn select(&self, wanted: fn(&Self) -> bool) -> Vec<FieldPath> {
        let mut paths = Vec::new();
        self.visit(&mut FieldPath::root(), &mut |path, node| {
            if wanted(node) {
                paths.push(path.clone());
            }
        });
        paths
    }

    pub(super) fn visit(&self, path: &mut FieldPath, see: &mut impl FnMut(&FieldPath, &Self)) {
        see(path, self);
        for (segment, child) in self.children() {
            path.push(segment.clone());
            child.visit(path, see);
            path.pop();
        }
    }
}

impl<P: std::borrow::Borrow<FieldPath>> FromIterator<P> for FieldSet {
    fn from_iter<I: IntoIterator<Item = P>>(paths: I) -> Self {
        let mut set = Self::default();
        paths.into_iter().for_each(|path| set.insert(path.borrow()));
        set
    }
}
