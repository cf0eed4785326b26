//! `out-of-sync`: live objects differ from the manifests that were passed, and nothing refuses the change.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::analysis::desired::{Comparison, SyncState};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::{Context, Scope, words};
use crate::analysis::finding::{Code, Evidence, Finding, Goal, ReadFrom, Severity};
use crate::analysis::plan::Repair;
use crate::model::object::{GroupKind, ObjectKey};

pub const CODE: Code = Code("out-of-sync");

pub struct OutOfSync;

impl Rule for OutOfSync {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "The cluster does not have what your manifests say.",
            means: "Live objects differ from the manifests that you passed with `-f`.",
            action: "Apply the manifests with `F`. If the cluster is right, correct the manifests.",
            found: &[
                "A dry run of `-f`. Defaults and autoscaled fields are left out. In a release, only an operator's \
                    children count.",
            ],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let mut by_resource: BTreeMap<Option<&ObjectKey>, Vec<&Arc<Comparison>>> = BTreeMap::new();
        for comparison in context.comparisons() {
            let key = comparison.key();
            let resource = context.resource_of(key).map(|resource| &resource.key);
            let is_judged = match context.scope {
                // That a release differs from the cluster is its purpose. An operator's children are not the admin's to apply.
                Scope::Release { .. } => {
                    resource.is_some_and(|resource| resource != key)
                        && comparison.live.as_ref().is_some_and(|live| !live.owners.is_empty())
                }
                _ => key.kind != GroupKind::crd() || context.scope.target() == Some(key),
            };
            if is_judged && matches!(comparison.verdict(), SyncState::Pending | SyncState::Missing | SyncState::Refused)
            {
                by_resource.entry(resource.or(context.scope.target())).or_default().push(comparison);
            }
        }
        let mut findings = Vec::new();
        for (resource, mut behind) in by_resource {
            // The one with most to catch up on stands for them all.
            behind.sort_by_key(|one| {
                (one.live.is_none(), Some(one.key()) == resource, std::cmp::Reverse(one.pending().count()))
            });
            findings.extend(finding(context, resource, &behind));
        }
        findings
    }
}

const MOST_EVIDENCE: usize = 8;
const MOST_FIELDS: usize = 100;

fn finding(context: &Context, resource: Option<&ObjectKey>, behind: &[&Arc<Comparison>]) -> Option<Finding> {
    let (first, others) = behind.split_first()?;
    let fields: Vec<_> =
        first.pending().map(|difference| difference.change.path.clone()).chain(first.pruned.iter().cloned()).collect();
    let (name, source) = (first.key().short(), &first.desired.source);
    let mut summary = match (&first.live, &first.refusal) {
        (None, _) => format!("{name} is in {source} and not in the cluster."),
        (Some(_), Some(refused)) if fields.is_empty() => {
            format!("{name} cannot become what {source} says: {}.", words::quoted(&refused.failure.message))
        }
        (Some(_), _) => format!("{name} differs from {source} in {}.", words::listed(fields.iter().map(words::field))),
    };
    if !others.is_empty() {
        summary += &format!(" Also behind: {}.", words::listed(others.iter().map(|other| other.key().short())));
    }
    let mut fields = fields;
    for difference in others.iter().flat_map(|other| other.pending()).take(MOST_FIELDS) {
        if !fields.contains(&difference.change.path) {
            fields.push(difference.change.path.clone());
        }
    }
    let parent = resource.filter(|resource| *resource != first.key() && !resource.kind.is_built_in());
    let next = match parent {
        Some(parent) => format!(
            "The operator of {} has not brought it up to date; some only create children and never update them. Apply the manifests. Deleting a child for the operator to make again loses what it holds, such as a claim's data or a generated password.",
            parent.short()
        ),
        None => "Apply the manifests, or correct them if the cluster is right.".to_owned(),
    };
    let differences =
        behind.iter().flat_map(|one| one.pending().map(move |difference| (one.key(), &difference.change)));
    let evidence = differences.take(MOST_EVIDENCE).map(|(key, change)| {
        let (live, wanted) = (words::value(change.before()), words::value(change.after()));
        let place = if key == first.key() { String::new() } else { format!(" of {}", key.short()) };
        let text = match change.before().or(change.after()) {
            Some(_) => format!("{}{place} is {live} and should be {wanted}", words::field(&change.path)),
            None => format!("{}{place} is in another order", words::field(&change.path)),
        };
        Evidence::new(ReadFrom::Diff, text)
    });
    let manifests: Vec<_> =
        behind.iter().filter(|one| one.refusal.is_none()).filter_map(|one| one.applicable().ok().cloned()).collect();
    let related = others.iter().map(|other| other.key()).chain(parent).map(|key| words::reference(context, key));
    Some(Finding {
        fields,
        managers: first.manager.iter().cloned().collect(),
        related: related.collect(),
        evidence: evidence.collect(),
        blocks: parent.into_iter().cloned().map(Goal::Reconcile).collect(),
        waits_on: behind
            .iter()
            .map(|one| Goal::Write(one.key().clone()))
            .chain(parent.cloned().map(Goal::Reconcile))
            .collect(),
        fix: (!manifests.is_empty()).then_some(Repair::Apply { manifests }),
        ..Finding::new(CODE, Severity::Warning, words::reference(context, first.key()), summary, next)
    })
}
