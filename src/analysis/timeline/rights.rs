//! The rights that one revision of a release gives and another does not.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::notes::{Alteration, ChangeNote, Topic};
use crate::analysis::projects::helm::ReleaseContents;
use crate::model::object::{Binding, Name, Object, ObjectKey, RbacRule, items, text};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Permission<'a> {
    /// None for everywhere.
    namespace: Option<Name>,
    group: &'a str,
    resource: &'a str,
    /// None for every object.
    name: Option<&'a str>,
    verb: &'a str,
}

impl Permission<'_> {
    fn covers(&self, other: &Self) -> bool {
        RbacRule::is_for(self.verb, other.verb)
            && RbacRule::is_for(self.group, other.group)
            && RbacRule::is_for(self.resource, other.resource)
            && (self.name.is_none() || self.name == other.name)
            && (self.namespace.is_none() || self.namespace == other.namespace)
    }

    /// `statefulsets.apps/status`.
    fn target(&self) -> String {
        let (resource, subresource) = self.resource.split_at(self.resource.find('/').unwrap_or(self.resource.len()));
        let dot = if self.group.is_empty() { "" } else { "." };
        format!("{resource}{dot}{}{subresource}", self.group)
    }
}

#[derive(Default)]
struct HeldRights<'a> {
    permissions: BTreeSet<Permission<'a>>,
    /// Roles whose rules the release does not have, such as `cluster-admin`.
    unknown_roles: BTreeSet<ObjectKey>,
}

/// Rights are compared for each account, so that a rule which moves to another of its roles is no change.
pub(super) fn notes(before: &ReleaseContents, after: &ReleaseContents) -> Vec<ChangeNote> {
    let (old, new) = (holders(before), holders(after));
    let mut notes = only_in(&old, &new, Alteration::Removed);
    notes.extend(only_in(&new, &old, Alteration::Added));
    // An account that comes or goes has a note of its own, and a role that is bound in one revision only has none.
    notes.retain(|note| {
        note.object.as_ref().is_some_and(|holder| match holder.kind.is("", "ServiceAccount") {
            true => before.manifests.contains_key(holder) == after.manifests.contains_key(holder),
            false => old.contains_key(holder) && new.contains_key(holder),
        })
    });
    notes
}

/// Each ServiceAccount that the release binds, and each role that it binds to none.
fn holders(release: &ReleaseContents) -> BTreeMap<ObjectKey, HeldRights<'_>> {
    let is_role = |key: &ObjectKey| matches!(&*key.kind.kind, "Role" | "ClusterRole") && key.kind.is_built_in();
    let roles = release.manifests.iter().filter(|(key, role)| is_role(key) && role.value["aggregationRule"].is_null());
    let roles: BTreeMap<_, _> = roles.map(|(key, role)| (key, &*role.value)).collect();
    let (mut holders, mut unbound) = (BTreeMap::<_, HeldRights>::new(), roles.clone());
    for (key, manifest) in release.manifests.iter().filter(|(key, _)| key.kind.is_binding()) {
        let mut placed = Value::clone(&manifest.value);
        json_patch::merge(&mut placed, &serde_json::json!({"metadata": {"namespace": key.namespace}}));
        let Ok(Binding { role, accounts }) = Object::from_value(&placed).map(|it| Binding::of(&it)) else { continue };
        for account in accounts {
            let held = holders.entry(account).or_default();
            match roles.get(&role) {
                Some(rules) => held.permissions.extend(permissions(rules, &key.namespace)),
                None => held.unknown_roles.extend([role.clone()]),
            }
            unbound.remove(&role);
        }
    }
    for (key, role) in unbound {
        holders.entry(key.clone()).or_default().permissions.extend(permissions(role, &key.namespace));
    }
    holders
}

fn permissions<'a>(role: &'a Value, namespace: &Option<Name>) -> Vec<Permission<'a>> {
    let mut all = Vec::new();
    for rule in items(&role["rules"]) {
        let list = |field: &str| items(&rule[field]).iter().map(text);
        let mut names: Vec<_> = list("resourceNames").map(Some).collect();
        names.extend(names.is_empty().then_some(None));
        for (group, resource) in list("apiGroups").flat_map(|group| list("resources").map(move |one| (group, one))) {
            for (&name, verb) in names.iter().flat_map(|name| list("verbs").map(move |verb| (name, verb))) {
                all.push(Permission { namespace: namespace.clone(), group, resource, name, verb });
            }
        }
    }
    all
}

fn only_in(
    one: &BTreeMap<ObjectKey, HeldRights>,
    other: &BTreeMap<ObjectKey, HeldRights>,
    alteration: Alteration,
) -> Vec<ChangeNote> {
    let (mut notes, none) = (Vec::new(), HeldRights::default());
    for (holder, held) in one {
        let other = other.get(holder).unwrap_or(&none);
        // A role that cannot be seen may have taken the place of these rules.
        if !other.unknown_roles.is_subset(&held.unknown_roles) {
            continue;
        }
        let unlike = held.permissions.difference(&other.permissions);
        let lone: Vec<_> = unlike.filter(|one| !other.permissions.iter().any(|wider| wider.covers(one))).collect();
        for same in lone.chunk_by(|a, b| Permission { verb: b.verb, ..Permission::clone(a) } == **b) {
            let Some(first) = same.first() else { continue };
            let (target, verbs) = (first.target(), Vec::from_iter(same.iter().map(|one| one.verb)));
            let named = first.name.map(|name| format!(" named {name}")).unwrap_or_default();
            let place = first.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
            let name = format!("{} {target}{named}{place} ({})", verbs.join(", "), holder.short());
            let clues = verbs.iter().filter(|_| alteration == Alteration::Removed);
            notes.push(ChangeNote {
                object: Some(holder.clone()),
                clues: clues.map(|verb| format!("{} {target}", verb.trim_matches('*'))).collect(),
                ..ChangeNote::new(alteration, Topic::Right, name)
            });
        }
    }
    notes
}
