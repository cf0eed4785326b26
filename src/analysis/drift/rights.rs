//! What RBAC lets ServiceAccounts do, before a release and after it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use crate::analysis::desired;
use crate::analysis::manifests::{Manifest, Manifests};
use crate::analysis::store::{Gap, Query, Resource, View};
use crate::model::object::{Binding, GroupKind, Object, ObjectKey, RbacRule, Selector, items, text};

const KINDS: [&str; 4] = ["ClusterRole", "Role", "ClusterRoleBinding", "RoleBinding"];

pub struct RightsChange {
    pub before: AccountRights,
    pub after: AccountRights,
    /// The accounts whose roles or bindings the release writes or deletes, and those that its workloads leave.
    pub accounts: BTreeSet<ObjectKey>,
}

impl RightsChange {
    /// None if the release changes nobody's rights, or if the cluster's roles and bindings cannot be read.
    pub fn of(view: &View, manifests: &Manifests, deleted: &[Arc<Object>]) -> Option<Self> {
        let is_rbac = |key: &&ObjectKey| *key.kind.group == *GroupKind::rbac("Role").group;
        let keys = manifests.iter().map(|manifest| &manifest.key).chain(deleted.iter().map(|object| &object.key));
        let touched: BTreeSet<_> = keys.filter(is_rbac).collect();
        let moved: BTreeSet<_> = manifests.iter().filter_map(|manifest| left_account(view, manifest)).collect();
        if touched.is_empty() && moved.is_empty() {
            return None;
        }
        let listings = KINDS.map(|kind| view.sweep(Query::new(GroupKind::rbac(kind), None)));
        if listings.iter().any(|listing| listing.gap.as_ref().is_some_and(|gap| *gap != Gap::NotHeld)) {
            return None;
        }
        let live = listings.into_iter().flat_map(|listing| listing.objects);
        let before: BTreeMap<_, _> = live.map(|object| (object.key.clone(), object)).collect();
        let mut after = before.clone();
        for key in &touched {
            let written = manifests.get(key).and_then(|it| Object::from_value(&desired::clean(&it.value, key)).ok());
            match written {
                Some(object) => after.insert(object.key.clone(), object.into()),
                None => after.remove(*key),
            };
        }
        let (before, after) = (AccountRights::new(view, before), AccountRights::new(view, after));
        let bindings = before.bindings.iter().chain(&after.bindings);
        let changed = bindings.filter(|(key, binding)| touched.contains(key) || touched.contains(&binding.role));
        let accounts = changed.flat_map(|(_, binding)| binding.accounts.clone()).chain(moved).collect();
        Some(Self { before, after, accounts })
    }

    /// The rules of all those accounts together, before and after.
    pub fn of_release(&self) -> (Vec<BoundRule>, Vec<BoundRule>) {
        let is_meant = |account: &ObjectKey| self.accounts.contains(account);
        (self.before.rules(is_meant), self.after.rules(is_meant))
    }
}

/// The account that a workload runs as.
pub fn account_of(workload: &Value, namespace: Option<&str>) -> ObjectKey {
    let pod = &workload["spec"]["template"]["spec"];
    let name =
        ["serviceAccountName", "serviceAccount"].map(|field| text(&pod[field])).into_iter().find(|it| !it.is_empty());
    ObjectKey::new(GroupKind::core("ServiceAccount"), namespace, name.unwrap_or("default"))
}

/// The account that a workload runs as today, if its manifest names another.
fn left_account(view: &View, manifest: &Manifest) -> Option<ObjectKey> {
    let live = manifest.key.kind.is_workload().then(|| view.get(&manifest.key).found())??;
    let account = account_of(&live.value(), live.namespace());
    (account != account_of(&manifest.value, live.namespace())).then_some(account)
}

pub struct AccountRights {
    objects: BTreeMap<ObjectKey, Arc<Object>>,
    bindings: Vec<(ObjectKey, Arc<Binding>)>,
}

/// One rule, as a binding gives it to an account.
pub struct BoundRule {
    pub role: ObjectKey,
    pub binding: ObjectKey,
    rule: RbacRule,
}

impl AccountRights {
    fn new(view: &View, objects: BTreeMap<ObjectKey, Arc<Object>>) -> Self {
        let read = |object: &Arc<Object>| view.memo((&object.key, object.content_stamp()), || Binding::of(object));
        let bindings = objects.values().filter(|object| object.kind().is_binding());
        Self { bindings: bindings.map(|object| (object.key.clone(), read(object))).collect(), objects }
    }

    /// The rules of these accounts together.
    pub fn rules(&self, is_meant: impl Fn(&ObjectKey) -> bool) -> Vec<BoundRule> {
        let mut rules = Vec::new();
        for (key, binding) in self.bindings.iter().filter(|(_, binding)| binding.accounts.iter().any(&is_meant)) {
            for (role, value) in self.parts(&binding.role) {
                let bound = |rule| BoundRule { role: role.clone(), binding: key.clone(), rule };
                rules.extend(RbacRule::all(&value).into_iter().map(bound));
            }
        }
        rules
    }

    /// The role itself, or the roles that it aggregates.
    fn parts(&self, role: &ObjectKey) -> Vec<(ObjectKey, Value)> {
        let Some(value) = self.objects.get(role).map(|object| object.value()) else { return Vec::new() };
        let selectors = items(&value["aggregationRule"]["clusterRoleSelectors"]);
        if selectors.is_empty() {
            return vec![(role.clone(), value)];
        }
        let selectors: Vec<_> = selectors.iter().map(Selector::from_value).collect();
        let others = self.objects.values().filter(|other| other.key.kind == role.kind && other.key != *role);
        let parts = others.filter(|other| selectors.iter().any(|selector| selector.matches(other)));
        parts.map(|part| (part.key.clone(), part.value())).collect()
    }
}

impl BoundRule {
    /// Whether it allows one of these verbs on an object. `resource` is its kind's plural, or a subresource.
    pub fn allows(&self, verbs: &[&str], resource: &str, object: &ObjectKey) -> bool {
        (self.binding.namespace.is_none() || self.binding.namespace == object.namespace)
            && (self.rule.resource_names.is_empty()
                || self.rule.resource_names.iter().any(|name| **name == *object.name))
            && verbs.iter().any(|verb| self.rule.allows(verb, &object.kind.group, resource))
    }

    /// Whether it allows one of these verbs somewhere, and names the group. A rule for every group says nothing about any one.
    pub fn names(&self, verbs: &[&str], group: &str, resource: &str) -> bool {
        self.rule.names_group(group) && verbs.iter().any(|verb| self.rule.covers(verb, resource))
    }

    /// Whether it lets the status of all of a kind be written, as only its operator's rules do.
    pub fn operates(&self, kind: &Resource) -> bool {
        self.rule.resource_names.is_empty()
            && self.names(&["update", "patch"], &kind.kind.group, &format!("{}/status", kind.plural))
    }

    pub fn groups(&self) -> impl Iterator<Item = &str> {
        self.rule.api_groups.iter().map(String::as_str)
    }
}
