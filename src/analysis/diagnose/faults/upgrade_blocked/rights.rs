//! A release that takes from an operator a right which is in use.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::kinds;
use crate::analysis::diagnose::operator::Operator;
use crate::analysis::diagnose::{Context, Scope, words};
use crate::analysis::drift::{BoundRule, RightsChange, account_of, deleted};
use crate::analysis::finding::{Certainty, Evidence, Finding, Goal, Identity, ReadFrom, Severity};
use crate::model::fields::FieldPath;
use crate::model::object::Object;

/// Any one of the verbs will do, since releases change how they read and write.
type Ability = &'static [&'static str];

const WATCH: Ability = &["watch"];
const READ: Ability = &["get", "list", "watch"];
const CREATE: Ability = &["create"];
const CHANGE: Ability = &["update", "patch"];

/// Something that an operator does to an object.
struct RightInUse {
    verbs: Ability,
    subresource: &'static str,
    object: Arc<Object>,
    /// Reads on from the kind.
    reason: &'static str,
}

pub fn find(context: &Context) -> Vec<Finding> {
    if !matches!(context.scope, Scope::Release { .. }) {
        return Vec::new();
    }
    let (view, manifests) = (context.view, &context.inputs.manifests);
    let deleted = deleted(view, manifests);
    let Some(change) = RightsChange::of(view, manifests, &deleted) else { return Vec::new() };
    let (mut findings, (_, of_release)) = (Vec::new(), change.of_release());
    for operator in context.operators().iter().filter(|operator| change.accounts.contains(&operator.account)) {
        let is_replaced = deleted.iter().any(|object| object.key == operator.workload.key);
        let manifest = manifests.get(&operator.workload.key);
        let account = manifest
            .map_or_else(|| operator.account.clone(), |it| account_of(&it.value, operator.workload.namespace()));
        let before = change.before.rules(|it| *it == operator.account);
        let after = change.after.rules(|it| if is_replaced { change.accounts.contains(it) } else { *it == account });
        let mut uses = uses(context, operator);
        // A kind that no part of the release watches any more has a finding of its own.

        uses.retain(|it| {
            let resource = context.resource_of(&it.object.key).filter(|resource| resource.key == it.object.key);
            resource.is_none_or(|resource| kinds::watching(view, &of_release, resource).is_some())
        });
        findings.extend(lost(context, operator, &uses, (&before, &after)));
    }
    findings
}

fn uses(context: &Context, operator: &Operator) -> Vec<RightInUse> {
    let mut uses = Vec::new();
    let mut add = |verbs, subresource, object: &Arc<Object>, reason| {
        uses.push(RightInUse { verbs, subresource, object: object.clone(), reason });
    };
    let served: BTreeSet<_> =
        context.resources().filter(|it| context.is_served_by(it, operator)).map(|it| &it.uid).collect();
    for object in &context.objects {
        if served.contains(&object.uid) {
            add(WATCH, "", object, "which it reconciles");
            if !object.health.is_silent() {
                add(CHANGE, "/status", object, "which it reconciles");
            }
        } else if object.owners.iter().any(|owner| served.contains(&owner.uid)) {
            for verbs in [CHANGE, CREATE, READ] {
                add(verbs, "", object, "which its resources still own");
            }
        }
    }
    if let Some(leader) = operator.leader(context.view) {
        add(CHANGE, "", &leader.lease, "with which it elects its leader");
    }
    uses
}

fn lost(
    context: &Context,
    operator: &Operator,
    uses: &[RightInUse],
    (before, after): (&[BoundRule], &[BoundRule]),
) -> Option<Finding> {
    let mut first = None;
    // For each reason, and each ability, the resources.
    let mut losses: BTreeMap<&str, BTreeMap<Ability, BTreeSet<String>>> = BTreeMap::new();
    let mut named = BTreeSet::new();
    for RightInUse { verbs, subresource, object, reason } in uses {
        let Some(kind) = context.view.catalog().get(object.kind()) else { continue };
        let resource = format!("{}{subresource}", kind.plural);
        let allows = |rule: &&BoundRule| rule.allows(verbs, &resource, &object.key);
        if let Some(rule) = before.iter().find(allows)
            && !after.iter().any(|rule| allows(&rule))
            && named.insert(object.kind())
        {
            first.get_or_insert(rule);
            let name = format!("{}{subresource}", kind.full_name());
            losses.entry(reason).or_default().entry(verbs).or_default().insert(name);
        }
    }
    let BoundRule { role, binding, .. } = first?;
    let clauses = losses.iter().map(|(reason, abilities)| {
        let each = abilities.iter().map(|(verbs, kinds)| format!("{} {}", verbs.join(" or "), words::listed(kinds)));
        format!("to {}, {reason}", each.collect::<Vec<_>>().join(" and to "))
    });
    let summary =
        format!("The release takes from {} the right {}.", operator.object, clauses.collect::<Vec<_>>().join(", and "));
    let next = format!(
        "Keep the rule in {}, and that role bound to the operator's account, unless the new release does without it.",
        role.short()
    );
    let evidence =
        Evidence::new(ReadFrom::File, format!("{} gives that right today, through {}", role.short(), binding.short()));
    Some(Finding {
        certainty: Certainty::Inferred,
        fields: vec![FieldPath::of(["rules"])],
        related: vec![operator.object.clone()],
        identity: Identity::of(&operator.object),
        evidence: vec![evidence],
        blocks: vec![Goal::Write(role.clone())],
        ..Finding::new(super::CODE, Severity::Warning, words::reference(context, role), summary, next)
    })
}
