//! Which ServiceAccounts RBAC lets work on which custom kinds.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::analysis::store::{Gap, Query, Resource, View};
use crate::model::object::{Binding, GroupKind, Name, ObjectKey, RbacRule};
use crate::model::refusal::Access;

/// What a role allows on a kind, from least to most like its operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Right {
    Watch,
    Write,
    WriteStatus,
}

#[derive(Clone, Debug)]
pub(super) struct Grant {
    pub account: ObjectKey,
    pub role: ObjectKey,
    pub right: Right,
    /// Where its bindings give it any right on the kind. None for everywhere.
    pub namespaces: Option<Vec<Name>>,
}

fn right(rule: &RbacRule, plural: &str) -> Option<Right> {
    let writes = |resource: &str| rule.covers("update", resource) || rule.covers("patch", resource);
    if writes(&format!("{plural}/status")) {
        Some(Right::WriteStatus)
    } else {
        rule.covers("watch", plural).then(|| if writes(plural) { Right::Write } else { Right::Watch })
    }
}

/// Every operator adds its kinds to these, and people and pipelines are bound to them.
const FOR_USERS: &[&str] = &["admin", "edit", "view"];

type RoleRules = (ObjectKey, Arc<Vec<RbacRule>>);

pub(super) struct Grants {
    by_group: HashMap<String, Vec<RoleRules>>,
    /// For each role, with the namespace of the binding.
    accounts: HashMap<ObjectKey, Vec<(ObjectKey, Option<Name>)>>,
    /// Each binding whose role does not exist, with that role.
    dangling: HashMap<ObjectKey, Vec<(ObjectKey, ObjectKey)>>,
    pub gap: Option<Gap>,
}

impl Grants {
    /// Every account that has some role, even one that names no kind or does not exist.
    pub fn bound_accounts(&self) -> impl Iterator<Item = &ObjectKey> {
        self.accounts.values().flatten().map(|(account, _)| account)
    }

    /// Reads the cluster-wide roles and bindings, and those of a namespace or of all.
    pub fn read(view: &View, namespace: Option<&str>) -> Self {
        let mut gap = None;
        let mut list = |kinds: [&str; 2]| {
            let listings = kinds.map(|kind| view.sweep(Query::new(GroupKind::rbac(kind), namespace)));
            gap = gap.take().or_else(|| listings.iter().find_map(|listing| listing.gap.clone()));
            listings.into_iter().flat_map(|listing| listing.objects).collect::<Vec<_>>()
        };
        let (roles, bindings) = (list(["ClusterRole", "Role"]), list(["ClusterRoleBinding", "RoleBinding"]));
        let mut grants = Self { by_group: HashMap::new(), accounts: HashMap::new(), dangling: HashMap::new(), gap };
        let existing: HashSet<_> = roles.iter().map(|role| &role.key).collect();
        for object in bindings.iter().filter(|binding| !binding.name().starts_with("system:")) {
            let Binding { role, accounts } = &*view.memo(object.content_stamp(), || Binding::of(object));
            if grants.gap.is_none() && !existing.contains(role) {
                for account in accounts {
                    grants.dangling.entry(account.clone()).or_default().push((object.key.clone(), role.clone()));
                }
            }
            let bound = accounts.iter().map(|account| (account.clone(), object.key.namespace.clone()));
            grants.accounts.entry(role.clone()).or_default().extend(bound);
        }
        for object in &roles {
            if FOR_USERS.contains(&object.name()) || !grants.accounts.contains_key(&object.key) {
                continue;
            }
            let role = view.memo(object.content_stamp(), || RbacRule::all(&object.value()));
            let mut groups: Vec<_> = role.iter().flat_map(|rule| &rule.api_groups).collect();
            groups.sort();
            groups.dedup();
            for group in groups {
                grants.by_group.entry(group.clone()).or_default().push((object.key.clone(), role.clone()));
            }
        }
        grants
    }

    pub fn dangling(&self, account: &ObjectKey) -> &[(ObjectKey, ObjectKey)] {
        self.dangling.get(account).map(Vec::as_slice).unwrap_or_default()
    }

    /// Whether a role is bound to this account alone, and where an access is.
    pub fn is_own_role(&self, role: &ObjectKey, account: &ObjectKey, access: &Access) -> bool {
        let bound = self.accounts.get(role).map(Vec::as_slice).unwrap_or_default();
        bound.iter().all(|(its, _)| its == account)
            && bound.iter().any(|(_, at)| at.is_none() || at.as_deref() == access.namespace.as_deref())
    }

    /// Whether a role that is bound to an account lists a right.
    pub fn lets(&self, account: &ObjectKey, access: &Access) -> bool {
        let is_there = |at: &Option<Name>| at.is_none() || at.as_deref() == access.namespace.as_deref();
        let is_bound =
            |role| self.accounts.get(role).into_iter().flatten().any(|(its, at)| its == account && is_there(at));
        let roles = [&*access.group, "*"].into_iter().filter_map(|group| self.by_group.get(group)).flatten();
        let lists = |rule: &RbacRule| {
            rule.resource_names.is_empty() && rule.allows(&access.verb, &access.group, &access.resource)
        };
        roles.into_iter().any(|(key, role)| role.iter().any(lists) && is_bound(key))
    }

    /// Each account's best right on a kind, best first. A rule for every group says nothing about any one.
    pub fn on(&self, resource: &Resource) -> Vec<Grant> {
        let group = &*resource.kind.group;
        let mut grants = Vec::new();
        for (key, role) in self.by_group.get(group).into_iter().flatten() {
            // A right on objects of certain names is that of their own Pods, not of the kind's operator.
            let rules = role.iter().filter(|rule| rule.names_group(group) && rule.resource_names.is_empty());
            let Some(right) = rules.filter_map(|rule| right(rule, &resource.plural)).max() else { continue };
            let accounts = self.accounts.get(key).into_iter().flatten();
            grants.extend(accounts.map(|(account, at)| Grant {
                account: account.clone(),
                role: key.clone(),
                right,
                namespaces: at.clone().map(|at| vec![at]),
            }));
        }
        grants.sort_by(|a, b| (&a.account, b.right).cmp(&(&b.account, a.right)));
        grants.dedup_by(|later, first| {
            let is_same = later.account == first.account;
            if is_same {
                let both = first.namespaces.take().zip(later.namespaces.take());
                first.namespaces = both.map(|(mut all, more)| {
                    all.extend(more);
                    all
                });
            }
            is_same
        });
        grants.sort_by_key(|grant| std::cmp::Reverse(grant.right));
        grants
    }
}
