//! A release whose roles no longer let the operator work on what it has made.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::analysis::diagnose::operator::allows;
use crate::analysis::diagnose::{Context, Scope, words};
use crate::analysis::finding::{Certainty, Evidence, Finding, Goal, ReadFrom, Severity};
use crate::analysis::store::Resource;
use crate::model::fields::FieldPath;

pub fn find(context: &Context) -> Vec<Finding> {
    let mut findings = Vec::new();
    if !matches!(context.scope, Scope::Release { .. }) {
        return findings;
    }
    let manifests = &context.inputs.manifests;
    let roles: Vec<_> =
        manifests.iter().filter(|manifest| matches!(&*manifest.key.kind.kind, "Role" | "ClusterRole")).collect();
    for operator in context.operators() {
        let Some(role) = operator.role.as_ref().and_then(|role| manifests.get(role)) else { continue };
        let Some(live) = context.view.get(&role.key).found().filter(|_| role.value.get("aggregationRule").is_none())
        else {
            continue;
        };
        let children = context
            .objects
            .iter()
            .filter(|child| child.owners.iter().any(|owner| owner.group_kind().group == operator.kind.group));
        let kinds: BTreeSet<_> = children.map(|child| child.kind()).collect();
        let live = context.value(&live);
        let lost = kinds.into_iter().filter_map(|kind| context.view.catalog().get(kind)).filter(|resource| {
            may_write(&live, resource) && !roles.iter().any(|role| may_write(&role.value, resource))
        });
        let lost = words::listed(lost.map(|resource| resource.full_name()));
        if !lost.is_empty() {
            let summary = format!(
                "The release takes from {} the right to update or patch {lost}, which its resources still own.",
                operator.object
            );
            let next = format!(
                "Keep the rule in {}, unless the new release no longer changes these objects.",
                role.key.short()
            );
            findings.push(Finding {
                certainty: Certainty::Inferred,
                fields: vec![FieldPath::of(["rules"])],
                related: vec![operator.object.clone()],
                blocks: vec![Goal::Write(role.key.clone())],
                evidence: vec![Evidence::new(
                    ReadFrom::File,
                    format!("the live role has the rule, and {} does not", role.place()),
                )],
                ..Finding::new(super::CODE, Severity::Warning, role.reference(), summary, next)
            });
        }
    }
    findings
}

fn may_write(role: &Value, resource: &Resource) -> bool {
    ["update", "patch"].iter().any(|verb| allows(role, verb, &resource.kind.group, &resource.plural))
}
