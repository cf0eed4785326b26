//! What goes with an object that is deleted, and the objects that the garbage collector deletes for want of an owner.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::{Aftermath, Deletion, DryRunResult, by_name, is_gone, retention};
use crate::analysis::plan::record::uid;
use crate::analysis::plan::{Loss, recreate, some_of};
use crate::analysis::store::{Query, View};
use crate::model::object::{GroupKind, Name, Object, ObjectKey, Owner, items, text};

/// Kinds that controllers make again and again, and that hold nothing of their own.
const ROUTINE: &[&str] = &["ControllerRevision", "EndpointSlice", "Endpoints", "Job", "Lease", "Pod", "ReplicaSet"];

fn is_routine(kind: &GroupKind) -> bool {
    kind.is_built_in() && ROUTINE.contains(&&*kind.kind)
}

/// The metadata of all that could be deleted in a namespace, or in the cluster.
#[derive(Default)]
struct Deletable {
    objects: Vec<Arc<Object>>,
    by_owner: HashMap<Name, Vec<Arc<Object>>>,
    unread: Vec<String>,
}

impl Deletable {
    fn take(view: &View, namespace: Option<&str>) -> Self {
        let mut census = Self::default();
        for resource in view.catalog().resources() {
            // A dump does not say which verbs a kind has.
            let is_collected =
                view.catalog().is_partial() || ["list", "watch", "delete"].iter().all(|verb| resource.allows(verb));
            let is_event = resource.kind.is_built_in() && &*resource.kind.kind == "Event";
            if !is_collected || is_event || (namespace.is_some() && !resource.namespaced) {
                continue;
            }
            let listing = view.sweep(Query::new(resource.kind.clone(), namespace).metadata());
            census.unread.extend(listing.gap.map(|_| resource.full_name()));
            census.objects.extend(listing.objects);
        }
        for object in &census.objects {
            for owner in &object.owners {
                census.by_owner.entry(owner.uid.clone()).or_default().push(object.clone());
            }
        }
        census
    }
}

pub(super) struct Collector<'a> {
    view: &'a View<'a>,
    /// What the write itself deletes, in the admin's sight.
    named: HashSet<&'a ObjectKey>,
    censuses: HashMap<Option<Name>, Arc<Deletable>>,
}

impl<'a> Collector<'a> {
    pub fn new(view: &'a View<'a>, named: HashSet<&'a ObjectKey>) -> Self {
        Self { view, named, censuses: HashMap::new() }
    }

    pub fn judge(&mut self, effect: &DryRunResult, aftermath: &mut Aftermath) {
        let DryRunResult { key, before, after, deletion, .. } = effect;
        if deletion.is_some() {
            aftermath.losses.extend(of_itself(self.view, effect));
        }
        let dead_owners = self.dead_owners(key, before, after);
        if !dead_owners.is_empty() {
            let owners = some_of(&dead_owners);
            aftermath.losses.push(Loss::new(format!(
                "the garbage collector will delete it, since its ownerReferences lead nowhere: {owners}"
            )));
        }
        if before.is_object() && (*deletion == Some(Deletion::Cascading) || !dead_owners.is_empty()) {
            self.cascade(key, before, aftermath);
        }
    }

    /// The owners that an object is given, if all of them are gone.
    fn dead_owners(&self, key: &ObjectKey, before: &Value, after: &Value) -> Vec<String> {
        let owners = items(&after["metadata"]["ownerReferences"]);
        if owners == items(&before["metadata"]["ownerReferences"]) {
            return Vec::new();
        }
        let is_dead = |owner: &&Value| {
            let kind = GroupKind::of(text(&owner["apiVersion"]), text(&owner["kind"]));
            self.is_dead(key, kind, text(&owner["name"]), text(&owner["uid"]))
        };
        let dead: Vec<_> = owners.iter().filter(is_dead).collect();
        if dead.len() < owners.len() {
            return Vec::new();
        }
        dead.iter().map(|owner| format!("{} {}", text(&owner["kind"]), text(&owner["name"]))).collect()
    }

    /// The collector leaves an object alone if it cannot look its owner up.
    fn is_dead(&self, child: &ObjectKey, kind: GroupKind, name: &str, uid: &str) -> bool {
        let Some(resource) = self.view.catalog().get(&kind) else { return false };
        if resource.namespaced && child.namespace.is_none() {
            return false;
        }
        let namespace = child.namespace.as_deref().filter(|_| resource.namespaced);
        is_gone(self.view, &ObjectKey::new(kind, namespace, name), uid)
    }

    fn cascade(&mut self, key: &ObjectKey, object: &Value, aftermath: &mut Aftermath) {
        let is_namespace = key.kind.is("", "Namespace");
        let place = if is_namespace { Some(key.name.clone()) } else { key.namespace.clone() };
        let take = |place: &Option<Name>| Arc::new(Deletable::take(self.view, place.as_deref()));
        let census = self.censuses.entry(place).or_insert_with_key(take).clone();
        let defined = (key.kind == GroupKind::crd())
            .then(|| GroupKind::new(text(&object["spec"]["group"]), text(&object["spec"]["names"]["kind"])));
        let mut held = Vec::new();
        if is_namespace || defined.is_some() {
            held.extend(census.objects.iter().filter(|it| is_namespace || Some(it.kind()) == defined.as_ref()));
        }
        let mut doomed = self.dependents(&census, uid(object), held);
        doomed.extend(retention::claims_deleted_with(self.view, key, object));

        let mut by_kind: BTreeMap<&GroupKind, Vec<String>> = BTreeMap::new();
        for dependent in doomed.iter().filter(|dependent| !self.named.contains(dependent)) {
            let name = match &dependent.namespace {
                Some(namespace) if key.namespace.is_none() && !is_namespace => {
                    format!("{namespace}/{}", dependent.name)
                }
                _ => dependent.name.to_string(),
            };
            by_kind.entry(&dependent.kind).or_default().push(name);
        }
        for (kind, names) in by_kind {
            if is_routine(kind) {
                aftermath.cautions.push(format!("Deleted with it: {} {}.", kind.kind, some_of(&names)));
            } else {
                let data =
                    recreate::holds_data(kind).map(|data| format!(", which destroys {data}")).unwrap_or_default();
                aftermath.losses.push(Loss::new(format!(
                    "{} {} would be deleted with it{data}",
                    kind.kind,
                    by_name(&names)
                )));
            }
        }
        if !census.unread.is_empty() {
            let unknown =
                format!("whatever it owns of {} is deleted too, and those cannot be listed", some_of(&census.unread));
            // An operator may have made volumes and Secrets for its resource. What a built-in kind owns is known.
            let hides_data = census.unread.iter().any(|kind| ["persistentvolumeclaims", "secrets"].contains(&&**kind));
            if key.kind.is_built_in() || !hides_data {
                aftermath.cautions.push(format!("Not checked: {unknown}."));
            } else {
                aftermath.losses.push(Loss::new(unknown));
            }
        }
    }

    /// All that is left with no owner once this one has gone, and with it what it `held`.
    fn dependents(&self, census: &Deletable, root: &str, held: Vec<&Arc<Object>>) -> BTreeSet<ObjectKey> {
        let mut doomed: BTreeSet<_> = held.iter().map(|object| object.key.clone()).collect();
        let mut next: Vec<Name> = held.iter().map(|object| object.uid.clone()).chain([root.into()]).collect();
        let mut gone: HashSet<Name> = next.iter().cloned().collect();
        while let Some(owner) = next.pop() {
            for child in census.by_owner.get(&owner).into_iter().flatten() {
                let has_no_owner = child.owners.iter().all(|owner| {
                    gone.contains(&owner.uid)
                        || self.is_dead(&child.key, owner.group_kind(), &owner.name, &owner.uid)
                        || self.is_named(child, owner)
                });
                if has_no_owner && gone.insert(child.uid.clone()) {
                    doomed.insert(child.key.clone());
                    next.push(child.uid.clone());
                }
            }
        }
        doomed
    }

    /// Whether another part of the same write deletes this owner.
    fn is_named(&self, child: &Object, owner: &Owner) -> bool {
        let key = |namespace| ObjectKey::new(owner.group_kind(), namespace, &owner.name);
        self.named.contains(&key(child.namespace())) || self.named.contains(&key(None))
    }
}

/// What deleting an object destroys, other than what it owns.
fn of_itself(view: &View, effect: &DryRunResult) -> Vec<Loss> {
    let (key, object) = (&effect.key, &*effect.before);
    let mut said = Vec::from_iter(recreate::holds_data(&key.kind).map(|data| format!("deleting it destroys {data}")));
    let finalizers: Vec<_> = items(&object["metadata"]["finalizers"]).iter().map(text).collect();
    // One that is being deleted already goes because its finalizer is removed, with no clean-up.
    if !finalizers.is_empty() && object["metadata"]["deletionTimestamp"].is_null() {
        said.push(format!(
            "deleting it runs the clean-up of {}, which may destroy what it stands for",
            some_of(&finalizers)
        ));
    }
    if key.kind.is("", "ServiceAccount") && effect.after.is_object() {
        said.push("every token of this account stops working, those of running Pods too".to_owned());
    }
    if key.kind.is("", "Service") {
        // Its controller deletes Endpoints by name, and fills them again only from a selector.
        let endpoints = ObjectKey::new(GroupKind::core("Endpoints"), key.namespace.as_deref(), &key.name);
        if object["spec"]["selector"].is_null() && view.get_metadata(&endpoints).object().is_some() {
            said.push(format!("{} would be deleted with it, and nothing fills them again", endpoints.short()));
        }
        let balancers = items(&object["status"]["loadBalancer"]["ingress"]).iter();
        let addresses: Vec<_> = balancers.filter_map(|it| it["ip"].as_str().or(it["hostname"].as_str())).collect();
        if !addresses.is_empty() {
            said.push(format!(
                "its load balancer is deleted, and the address {} may not come back",
                some_of(&addresses)
            ));
        }
    }
    said.into_iter().map(Loss::new).collect()
}
