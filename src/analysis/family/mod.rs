//! A resource, what it owns, what is tied to it by a known mark, and what all of those need.

mod declared;
mod events;
mod owner_index;
mod parent_labels;
mod pod_secrets;
mod references;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub use declared::dependencies;
pub use events::{Event, Events};
pub use owner_index::{OwnerIndex, Reach};
pub use pod_secrets::PodSecrets;
pub use references::{Need, pod_spec_path};

pub use crate::analysis::projects::deployers::is_deployer;
use crate::analysis::store::{Lookup, View};
use crate::model::object::{Object, ObjectKey};

/// How a member is tied to the one above it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Link {
    Root,
    /// By its ownerReferences.
    Owned,
    /// By a label or annotation of the named convention.
    Marked(&'static str),
    /// The one above lists it, in the way of the named project.
    Listed(&'static str),
    /// The one above refers to it: see [`Member::needed_by`].
    Needed,
    /// A binding that grants to the ServiceAccount above.
    Binds,
    /// An owner of the one above that is not otherwise in the family.
    Owner,
}

impl Link {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Root => "root",
            Self::Owned => "owned",
            Self::Marked(_) => "marked",
            Self::Listed(_) => "listed",
            Self::Needed => "needed",
            Self::Binds => "binds",
            Self::Owner => "owner",
        }
    }

    /// Whether the member is the family's own, and not something that it only uses.
    pub fn is_descent(&self) -> bool {
        matches!(self, Self::Root | Self::Owned | Self::Marked(_) | Self::Listed(_))
    }
}

#[derive(Clone, Debug)]
pub struct Member {
    pub key: ObjectKey,
    /// Absent for a missing object, and for an owned one that was deleted while it was watched.
    pub lookup: Lookup,
    pub link: Link,
    pub depth: usize,
    /// How many members stand below it.
    span: usize,
    /// A second place of a member that has several owners, or closes a cycle. Nothing is below it.
    pub repeat: bool,
    pub needed_by: Vec<Need>,
}

#[derive(Clone, Debug)]
pub struct Family {
    /// The root first, and each member before those below it.
    pub members: Vec<Member>,
    root: ObjectKey,
}

impl Family {
    /// The family that an object belongs to.
    pub fn of(view: &View, key: &ObjectKey) -> Self {
        // Asked for first, so that it is fetched first.
        view.get(key);
        let near = OwnerIndex::survey(view, key.namespace.as_deref(), Reach::OneFamily);
        let root = near.top(view, key);
        if root.namespace == key.namespace {
            return near.family(view, &root);
        }
        OwnerIndex::survey(view, root.namespace.as_deref(), Reach::OneFamily).family(view, &root)
    }

    pub fn root(&self) -> &ObjectKey {
        &self.root
    }

    pub fn member(&self, key: &ObjectKey) -> Option<&Member> {
        self.members.iter().find(|member| member.key == *key && !member.repeat)
    }

    /// The members that stand below the one at a place, whether it owns them or needs them.
    pub fn below(&self, place: usize) -> impl Iterator<Item = &Member> + Clone {
        self.within(place, usize::MAX)
    }

    /// As [`Self::below`], down to so many levels.
    pub fn within(&self, place: usize, levels: usize) -> impl Iterator<Item = &Member> + Clone {
        let (depth, end) = self.members.get(place).map_or((0, 0), |own| (own.depth, place + own.span));
        let mut next = place + 1;
        std::iter::from_fn(move || {
            let member = self.members.get(next).filter(|_| next <= end)?;
            next += if member.depth - depth < levels { 1 } else { 1 + member.span };
            Some(member)
        })
    }

    /// A member and those that it stands below, each with its place, from the root down.
    pub fn path_to(&self, key: &ObjectKey) -> Vec<(usize, &Member)> {
        let mut path = Vec::new();
        for (place, member) in self.members.iter().enumerate() {
            path.truncate(member.depth);
            path.push((place, member));
            if member.key == *key && !member.repeat {
                return path;
            }
        }
        Vec::new()
    }

    /// Every object that was found, once.
    pub fn objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.members.iter().filter(|member| !member.repeat).filter_map(|member| member.lookup.object())
    }

    /// The root and its descendants, without what they only use.
    pub fn own(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.members
            .iter()
            .filter(|member| !member.repeat && member.link.is_descent())
            .filter_map(|member| member.lookup.object())
    }

    pub fn keys(&self) -> HashSet<ObjectKey> {
        self.members.iter().map(|member| member.key.clone()).collect()
    }
}

/// The objects that one object cannot work without, or can if the need is optional.
pub fn needs_of(view: &View, object: &Object) -> Vec<(ObjectKey, Need)> {
    references::of(view, object).into_iter().filter_map(|found| Some((found.key, found.need?))).collect()
}

/// Whether a label or annotation says that an operator made this object.
pub fn is_marked(object: &Object) -> bool {
    parent_labels::claims(object).iter().any(|claim| claim.stands_alone() && claim.leads_up(object))
}

/// A family as it is being found. Nothing here recurses, since owners can nest to any depth.
struct Growth {
    members: Vec<(Member, Vec<usize>)>,
    places: HashMap<ObjectKey, usize>,
}

impl Growth {
    fn new(root: &ObjectKey, lookup: Lookup) -> Self {
        let member = Member {
            key: root.clone(),
            lookup,
            link: Link::Root,
            depth: 0,
            span: 0,
            repeat: false,
            needed_by: Vec::new(),
        };
        Self { members: vec![(member, Vec::new())], places: [(root.clone(), 0)].into() }
    }

    fn add(&mut self, parent: usize, key: ObjectKey, lookup: Lookup, link: Link) -> usize {
        let place = self.members.len();
        let repeat = *self.places.entry(key.clone()).or_insert(place) != place;
        let depth = self.members.get_mut(parent).map_or(0, |(parent, children)| {
            children.push(place);
            parent.depth + 1
        });
        self.members.push((Member { key, lookup, link, depth, span: 0, repeat, needed_by: Vec::new() }, Vec::new()));
        place
    }

    /// The object at a place, unless it stands at another too, and its link.
    fn subject(&self, place: usize) -> Option<(Arc<Object>, Link)> {
        let (member, _) = self.members.get(place).filter(|(member, _)| !member.repeat)?;
        Some((member.lookup.object()?.clone(), member.link.clone()))
    }

    fn finish(mut self, root: &ObjectKey) -> Family {
        // A member was added after the one above it.
        let mut spans = vec![0; self.members.len()];
        for (place, (member, children)) in self.members.iter_mut().enumerate().rev() {
            member.span = children.iter().filter_map(|child| spans.get(*child)).map(|span| span + 1).sum();
            if let Some(span) = spans.get_mut(place) {
                *span = member.span;
            }
        }
        let mut slots: Vec<_> = self.members.into_iter().map(Some).collect();
        let (mut members, mut stack) = (Vec::with_capacity(slots.len()), vec![0]);
        while let Some((member, children)) = stack.pop().and_then(|place| slots.get_mut(place)?.take()) {
            members.push(member);
            stack.extend(children.into_iter().rev());
        }
        Family { members, root: root.clone() }
    }
}
