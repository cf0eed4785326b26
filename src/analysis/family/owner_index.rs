//! An index of who belongs to whom in a namespace, from which families are read.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::parent_labels::{self, ParentClaim};
use super::references::{self, Reference};
use super::{Family, Growth, Link};
use crate::analysis::store::{Lookup, Query, Resource, Seen, View};
use crate::model::object::{Binding, Detail, GroupKind, Name, Object, ObjectKey, Owner};

/// How many families will be read, which decides what is cheapest to fetch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Metadata of every kind, and then the members whole.
    OneFamily,
    /// Every kind whole, but Secrets as metadata.
    AllFamilies,
}

/// Kinds that come and go by themselves, so that one's deletion is no news.
const TRANSIENT: &[&str] = &["Pod", "ReplicaSet", "ControllerRevision", "EndpointSlice", "Job", "Lease"];
/// Nearly every family has these, so they are read whole at once, to save a round trip.
const USUAL: &[&str] = &["Pod", "ReplicaSet", "Deployment", "StatefulSet"];
/// What a failing Pod most often lacks. These are asked for next, so that such a cause shows a round trip sooner.
const OFTEN_NEEDED: &[&str] = &["Secret", "ConfigMap", "PersistentVolumeClaim", "ServiceAccount", "Service"];
/// The built-in cluster-wide kinds that operators make for a namespaced resource.
const CLUSTER_WIDE: &[&str] = &[
    "ClusterRole",
    "ClusterRoleBinding",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "PriorityClass",
    "StorageClass",
    "ValidatingWebhookConfiguration",
];

/// A child with more owners than this is common ground, which ties none of them to another.
const MOST_OWNERS: usize = 8;
/// More objects than this are not indexed until all have arrived.
const FEW: usize = 500;

type Bindings = HashMap<(Name, Name), Vec<Arc<Object>>>;

pub struct OwnerIndex {
    namespace: Option<Name>,
    reach: Reach,
    objects: Vec<Arc<Object>>,
    owned: HashMap<Name, Vec<Arc<Object>>>,
    deleted: HashMap<Name, Vec<ObjectKey>>,
    marked: HashMap<String, Vec<(Arc<Object>, ParentClaim)>>,
    custom_by_name: OnceCell<HashMap<Name, Vec<Arc<Object>>>>,
    bindings: RefCell<HashMap<Option<Name>, Bindings>>,
    /// The root above each parent that was climbed through.
    tops: RefCell<HashMap<ObjectKey, ObjectKey>>,
}

impl OwnerIndex {
    /// Looks through every kind in a namespace, or in the whole cluster. For all families of a large one, it finds
    /// nothing until all has arrived.
    pub fn survey(view: &View, namespace: Option<&str>, reach: Reach) -> Self {
        let mut kinds: Vec<_> =
            view.catalog().resources().iter().filter(|kind| may_be_child(kind, namespace)).collect();
        kinds.sort_by_key(|resource| {
            let (kind, is_built_in) = (&resource.kind, resource.kind.is_built_in());
            (!is_usual(kind), !(is_built_in && OFTEN_NEEDED.contains(&&*kind.kind)), !resource.namespaced, !is_built_in)
        });
        let mut index = Self {
            namespace: namespace.map(Name::from),
            reach,
            objects: Vec::new(),
            owned: HashMap::new(),
            deleted: HashMap::new(),
            marked: HashMap::new(),
            custom_by_name: OnceCell::new(),
            bindings: RefCell::default(),
            tops: RefCell::default(),
        };
        for resource in kinds {
            let query = index.query(&resource.kind);
            let watched = query.detail == Detail::Full && (is_usual(&resource.kind) || !resource.kind.is_built_in());
            index.objects.extend(if watched { view.list(query) } else { view.sweep(query) }.objects);
        }
        if reach == Reach::AllFamilies && view.is_loading() && index.objects.len() > FEW {
            index.objects.clear();
        }
        index.objects.sort_by(|a, b| {
            (&a.kind().kind, &a.key.namespace, &a.key.name).cmp(&(&b.kind().kind, &b.key.namespace, &b.key.name))
        });
        for object in &index.objects {
            for owner in &object.owners {
                index.owned.entry(owner_id(owner)).or_default().push(object.clone());
            }
            for claim in parent_labels::claims(object) {
                index.marked.entry(claim.name.clone()).or_default().push((object.clone(), claim));
            }
        }
        let last = view.history().tracks().filter_map(|(_, track)| track.versions.back());
        for gone in last.filter(|last| last.seen == Seen::Deleted && !TRANSIENT.contains(&&*last.object.kind().kind)) {
            for owner in &gone.object.owners {
                index.deleted.entry(owner_id(owner)).or_default().push(gone.object.key.clone());
            }
        }
        index
    }

    fn query(&self, kind: &GroupKind) -> Query {
        let whole = match self.reach {
            Reach::OneFamily => is_usual(kind) && self.namespace.is_some(),
            Reach::AllFamilies => !kind.is("", "Secret"),
        };
        let query = Query::new(kind.clone(), self.namespace.as_deref());
        if whole { query } else { query.metadata() }
    }

    /// Everything that the survey found, by kind, namespace and name.
    pub fn objects(&self) -> &[Arc<Object>] {
        &self.objects
    }

    /// The objects that name this one in their ownerReferences.
    fn owned_by(&self, owner: &Object) -> impl Iterator<Item = &Arc<Object>> {
        let by_uid = self.owned.get(&owner.uid).filter(|_| !owner.uid.is_empty());
        let by_name = owner.uid.is_empty().then(|| self.owned.get(&*format!("{}/{}", owner.kind().kind, owner.name())));
        // The garbage collector does not follow a reference into another namespace either.
        let reaches = |child: &&Arc<Object>| owner.namespace().is_none() || child.namespace() == owner.namespace();
        by_uid.or(by_name.flatten()).into_iter().flatten().filter(reaches)
    }

    /// Where an ownerReference points, and what stands there. Another object of that name does not count.
    pub fn owner(&self, view: &View, child: &Object, owner: &Owner) -> (ObjectKey, Lookup) {
        let key = owner_key(view, child, owner);
        match self.fetch(view, &key) {
            Lookup::Found(found) if found.uid != owner.uid && !found.uid.is_empty() => (key, Lookup::Absent),
            lookup => (key, lookup),
        }
    }

    /// The root of the family that an object belongs to.
    pub fn top(&self, view: &View, key: &ObjectKey) -> ObjectKey {
        let (mut top, mut seen, mut tops) = (key.clone(), HashSet::new(), self.tops.borrow_mut());
        while let Some(parent) = self.fetch(view, &top).found().and_then(|object| self.parent(view, &object)) {
            if let Some(known) = tops.get(&parent) {
                top = known.clone();
                break;
            }
            if !seen.insert(parent.clone()) {
                // A cycle has no top.
                return key.clone();
            }
            top = parent;
        }
        tops.extend(seen.into_iter().map(|parent| (parent, top.clone())));
        top
    }

    fn parent(&self, view: &View, child: &Object) -> Option<ObjectKey> {
        let owners = child.controller().into_iter().chain(&child.owners);
        let owner =
            owners.filter(|owner| &*owner.kind != "Node").find_map(|owner| self.owner(view, child, owner).1.found());
        let marked = || {
            let mut claims = parent_labels::claims(child).into_iter().filter(|claim| claim.leads_up(child));
            claims.find_map(|claim| {
                let surveyed = self.custom_named(&claim.name).iter().cloned();
                let elsewhere = claim.place(view.catalog()).and_then(|key| self.fetch(view, &key).found());
                surveyed.chain(elsewhere).find(|parent| claim.fits(child, parent))
            })
        };
        owner.or_else(marked).map(|parent| parent.key.clone())
    }

    fn custom_named(&self, name: &str) -> &[Arc<Object>] {
        let index = self.custom_by_name.get_or_init(|| {
            let mut index: HashMap<_, Vec<_>> = HashMap::new();
            for object in self.objects.iter().filter(|object| !object.kind().is_built_in()) {
                index.entry(object.key.name.clone()).or_default().push(object.clone());
            }
            index
        });
        index.get(name).map(Vec::as_slice).unwrap_or_default()
    }

    fn fetch(&self, view: &View, key: &ObjectKey) -> Lookup {
        if self.reach == Reach::AllFamilies && key.kind.is("", "Secret") {
            view.get_metadata(key)
        } else {
            view.get(key)
        }
    }

    /// The family below a root.
    pub fn family(&self, view: &View, root: &ObjectKey) -> Family {
        let mut growth = Growth::new(root, self.fetch(view, root));
        // Descent comes first, so that an object which is both owned and needed stands below its owner.
        let mut references = Vec::new();
        let mut kinds = HashSet::new();
        let mut place = 0;
        while place < growth.members.len() {
            if let Some((parent, _)) = growth.subject(place) {
                let (listed, needed) =
                    references::of(view, &parent).into_iter().partition(|found| found.need.is_none());
                self.add_children(view, &mut growth, place, &parent, listed);
                references.push(needed);
                if place > 0 && self.reach == Reach::OneFamily && kinds.insert(parent.kind().clone()) {
                    // Watched from now on, so that another of its kind appears at once.
                    view.list(self.query(parent.kind()));
                }
            } else {
                references.push(Vec::new());
            }
            place += 1;
        }
        let mut references = references.into_iter();
        let mut place = 0;
        while place < growth.members.len() {
            let known = references.next();
            if let Some((object, link)) = growth.subject(place).filter(|(_, link)| *link != Link::Owner) {
                self.add_needs(
                    view,
                    &mut growth,
                    place,
                    &object,
                    known.unwrap_or_else(|| references::of(view, &object)),
                );
                let is_common = self.reach == Reach::AllFamilies && object.owners.len() > MOST_OWNERS;
                for owner in object.owners.iter().take_while(|_| link.is_descent() && !is_common) {
                    if !growth.places.contains_key(&owner_key(view, &object, owner)) {
                        let (key, lookup) = self.owner(view, &object, owner);
                        growth.add(place, key, lookup, Link::Owner);
                    }
                }
            }
            place += 1;
        }
        growth.finish(root)
    }

    fn add_children(&self, view: &View, growth: &mut Growth, place: usize, parent: &Object, listed: Vec<Reference>) {
        let whole = |child: &Arc<Object>| {
            let fetched = (child.detail != Detail::Full).then(|| self.fetch(view, &child.key).found());
            Lookup::Found(fetched.flatten().unwrap_or_else(|| child.clone()))
        };
        for child in self.owned_by(parent) {
            growth.add(place, child.key.clone(), whole(child), Link::Owned);
        }
        for key in self.deleted.get(&parent.uid).into_iter().flatten() {
            if !growth.places.contains_key(key) && self.fetch(view, key).is_absent() {
                growth.add(place, key.clone(), Lookup::Absent, Link::Owned);
            }
        }
        for name in parent_labels::names(parent) {
            // Marks are copied down to Pods, which stand below their owners.
            for (child, claim) in
                self.marked.get(&name).into_iter().flatten().filter(|(child, _)| child.controller().is_none())
            {
                if claim.fits(child, parent) && !growth.places.contains_key(&child.key) {
                    growth.add(place, child.key.clone(), whole(child), Link::Marked(claim.convention));
                }
            }
        }
        for Reference { key, link, .. } in listed {
            if !growth.places.contains_key(&key) {
                growth.add(place, key.clone(), self.fetch(view, &key), link);
            }
        }
    }

    fn add_needs(&self, view: &View, growth: &mut Growth, place: usize, object: &Object, needed: Vec<Reference>) {
        for Reference { key, link, need } in needed {
            // Every Pod has the default account. It matters only where something grants to it.
            if key.kind.is("", "ServiceAccount") && &*key.name == "default" && self.bindings_of(view, &key).is_empty() {
                continue;
            }
            let known = growth.places.get(&key).copied();
            let at = known.unwrap_or_else(|| growth.add(place, key.clone(), self.fetch(view, &key), link));
            if let Some((member, _)) = growth.members.get_mut(at) {
                member.needed_by.extend(need);
            }
        }
        if object.kind().is("", "ServiceAccount") {
            for binding in self.bindings_of(view, &object.key) {
                if !growth.places.contains_key(&binding.key) {
                    growth.add(place, binding.key.clone(), Lookup::Found(binding), Link::Binds);
                }
            }
        }
    }

    /// The ClusterRoleBindings, and the RoleBindings of its own namespace, that name a ServiceAccount.
    fn bindings_of(&self, view: &View, account: &ObjectKey) -> Vec<Arc<Object>> {
        let id = (account.namespace.clone().unwrap_or_default(), account.name.clone());
        let mut indexes = self.bindings.borrow_mut();
        let scopes = [("RoleBinding", account.namespace.clone()), ("ClusterRoleBinding", None)];
        let found = scopes.into_iter().flat_map(|(kind, namespace)| {
            let list = || index_bindings(view.list(Query::new(GroupKind::rbac(kind), namespace.as_deref())).objects);
            indexes.entry(namespace.clone()).or_insert_with(list).get(&id).cloned().unwrap_or_default()
        });
        found.collect()
    }
}

fn index_bindings(bindings: Vec<Arc<Object>>) -> Bindings {
    let mut index = Bindings::new();
    for binding in bindings {
        for account in Binding::of(&binding).accounts {
            index.entry((account.namespace.unwrap_or_default(), account.name)).or_default().push(binding.clone());
        }
    }
    index
}

fn owner_key(view: &View, child: &Object, owner: &Owner) -> ObjectKey {
    let kind = owner.group_kind();
    let namespaced = view.catalog().get(&kind).is_none_or(|resource| resource.namespaced);
    ObjectKey { kind, namespace: child.key.namespace.clone().filter(|_| namespaced), name: owner.name.clone() }
}

/// A dump that was stripped of uids still has names.
fn owner_id(owner: &Owner) -> Name {
    if owner.uid.is_empty() { format!("{}/{}", owner.kind, owner.name).into() } else { owner.uid.clone() }
}

fn is_usual(kind: &GroupKind) -> bool {
    USUAL.contains(&&*kind.kind) && kind.is_built_in()
}

fn may_be_child(resource: &Resource, namespace: Option<&str>) -> bool {
    let kind = &*resource.kind.kind;
    // What cannot be watched is computed on request, as metrics are, and has no owners.
    resource.allows("list")
        && resource.allows("watch")
        && match (resource.kind.is_built_in(), resource.namespaced) {
            (false, _) => true,
            (true, true) => !matches!(kind, "Event" | "Endpoints"),
            (true, false) => {
                CLUSTER_WIDE.contains(&kind)
                    || (namespace.is_none() && matches!(kind, "Namespace" | "PersistentVolume" | "APIService"))
            }
        }
}
