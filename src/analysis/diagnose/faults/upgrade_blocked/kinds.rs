//! A release that leaves the resources of a kind with no operator.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::analysis::definitions::{crd_key, kind_of};
use crate::analysis::desired::Manifests;
use crate::analysis::drift::{BoundRule, Hit, RightsChange, crds_in, is_nearly_all};
use crate::analysis::finding::{Certainty, Evidence, Finding, ReadFrom, Severity, listed};
use crate::analysis::store::{Query, Resource, View};
use crate::model::object::{GroupKind, Object};

/// The kinds that a release defines, and the rules of its accounts.
struct ReleaseReach {
    defined: Vec<GroupKind>,
    before: Vec<BoundRule>,
    after: Vec<BoundRule>,
    change: Option<RightsChange>,
}

pub fn find(view: &View, manifests: &Manifests, deleted: &[Arc<Object>]) -> Vec<Finding> {
    let change = RightsChange::of(view, manifests, deleted);
    let (before, after) = change.as_ref().map(RightsChange::of_release).unwrap_or_default();
    let defined = crds_in(view, manifests).map(|(_, crd)| kind_of(&crd)).collect();
    let reach = ReleaseReach { defined, before, after, change };
    let mut groups: BTreeMap<&str, Vec<&Resource>> = BTreeMap::new();
    for resource in view.catalog().resources().iter().filter(|resource| !resource.kind.is_built_in()) {
        // The deletion of a CRD has a finding of its own.
        if deleted.iter().all(|object| object.key != crd_key(&resource.full_name())) {
            groups.entry(&resource.kind.group).or_default().push(resource);
        }
    }
    groups.into_iter().filter_map(|(group, installed)| in_group(view, &reach, group, &installed)).collect()
}

fn in_group(view: &View, reach: &ReleaseReach, group: &str, installed: &[&Resource]) -> Option<Finding> {
    let held = installed.iter().filter(|old| reach.successor(&old.kind).is_some()).count();
    let has_all_crds = is_nearly_all(held, installed.len());
    let (mut hits, mut role, mut lacks_crd) = (Vec::new(), None, false);
    for resource in installed {
        let is_named = |rules: &[BoundRule]| rules.iter().any(|rule| rule.names(&["watch"], group, &resource.plural));
        let is_undefined = has_all_crds && !reach.defined.contains(&resource.kind);
        // A release that still asks for the kind gets its CRD from elsewhere.
        let is_dropped = is_undefined && !is_named(&reach.after);
        let is_unwatched = is_named(&reach.before) && (held > 0 || reach.is_operator_of(resource));
        if !is_dropped && !is_unwatched {
            continue;
        }
        let mut hit = Hit::default();
        for object in view.list(Query::new(resource.kind.clone(), None)).objects {
            let lost =
                watching(view, &reach.before, &object).filter(|_| watching(view, &reach.after, &object).is_none());
            if is_dropped || lost.is_some() {
                role = role.or(lost.map(|rule| &rule.role));
                lacks_crd |= is_undefined;
                hit.add(object.reference());
            }
        }
        if !hit.objects.is_empty() && (held > 0 || !reach.has_other_operator(resource)) {
            hits.push((resource, hit));
        }
    }
    let (first, _) = hits.first()?;
    let kinds = format!("{} of {group}", listed(hits.iter().map(|(resource, _)| &resource.kind.kind)));
    let how = match (lacks_crd, role) {
        (true, Some(_)) => format!("has no CRD for {kinds}, and takes away its operator's right to watch them"),
        (true, None) => format!("has no CRD for {kinds}"),
        (false, _) => format!("takes away its operator's right to watch {kinds}"),
    };
    let summary = format!(
        "The release {how}. {} would be left with no operator",
        listed(hits.iter().map(|(_, hit)| hit.names()))
    );
    let next = match reach.successor(&first.kind).filter(|new| **new != first.kind) {
        Some(new) => format!("before the upgrade, move them to {}", new.group),
        None if lacks_crd => {
            "before the upgrade, move them to the kind that the release notes name, or delete them".into()
        }
        None => "keep the right, or first move them to the kind that the release notes name".to_owned(),
    };
    let evidence = match role {
        Some(role) => format!("{} gives that right today, and after the release no role does", role.short()),
        None => format!("the release has {held} of the {} kinds that are installed in {group}", installed.len()),
    };
    let mut objects = hits.into_iter().flat_map(|(_, hit)| hit.objects);
    let finding = Finding::new(super::CODE, Severity::Warning, objects.next()?, summary, next);
    Some(Finding {
        certainty: Certainty::Inferred,
        related: objects.collect(),
        evidence: vec![Evidence::new(ReadFrom::File, evidence)],
        ..finding
    })
}

impl ReleaseReach {
    /// Operators also watch other projects' kinds, which do well without them. They write the status of their own, or
    /// go on to watch its successor.
    fn is_operator_of(&self, old: &Resource) -> bool {
        let watches_successor = |rule: &BoundRule| {
            let mut renamed = rule.groups().filter(|new| **new != *old.kind.group && is_renamed(new, &old.kind.group));
            renamed.any(|new| rule.names(&["watch"], new, &old.plural))
        };
        self.before.iter().any(|rule| rule.operates(old)) || self.after.iter().any(watches_successor)
    }

    fn has_other_operator(&self, resource: &Resource) -> bool {
        let mut others = self.change.iter().flat_map(|change| change.after.rules(|it| !change.accounts.contains(it)));
        others.any(|rule| rule.operates(resource))
    }

    /// The same kind, or its namesake in a renamed group.
    fn successor(&self, old: &GroupKind) -> Option<&GroupKind> {
        self.defined.iter().find(|new| new.kind == old.kind && is_renamed(&new.group, &old.group))
    }
}

/// As `traefik.io` is to `traefik.containo.us`. True of the same group too.
fn is_renamed(new: &str, old: &str) -> bool {
    new.split('.').next() == old.split('.').next()
}

/// The rule that lets a resource be watched.
pub fn watching<'a>(view: &View, rules: &'a [BoundRule], resource: &Object) -> Option<&'a BoundRule> {
    let plural = &view.catalog().get(resource.kind())?.plural;
    rules.iter().find(|rule| rule.allows(&["watch"], plural, &resource.key))
}
