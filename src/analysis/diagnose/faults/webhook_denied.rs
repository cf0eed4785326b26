//! `webhook-denied`: a webhook, a policy or a built-in admission check says no.

use crate::analysis::diagnose::evidence::{Judgement, RefusedWrite};
use crate::analysis::diagnose::facts::webhooks;
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::words;
use crate::analysis::finding::{Code, Finding, Identity};
use crate::analysis::store::{Lookup, Query};
use crate::model::object::{GroupKind, ObjectKey, items};
use crate::model::refusal::{Denier, Refusal, RefusalKind};
use crate::model::text::shortened;

pub const CODE: Code = Code("webhook-denied");

pub struct WebhookDenied;

impl Rule for WebhookDenied {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "A write fails with `denied the request`, or `violates PodSecurity`.",
            means: "An admission webhook, a policy, Pod Security or a LimitRange refuses the write.",
            action: "Change the resource so that it follows the policy, or ask the policy's owner for an exception.",
            found: &["The error, while that webhook or policy is still in force."],
        }
    }

    fn in_refusal(&self, attempt: &RefusedWrite) -> Option<Judgement> {
        let RefusalKind::Denied { by, reason } = &attempt.refusal().cause else { return None };
        Some(judge(attempt, by, reason))
    }
}

const ENFORCE: &str = "pod-security.kubernetes.io/enforce";

fn judge(attempt: &RefusedWrite, by: &Denier, reason: &str) -> Judgement {
    let (context, view) = (attempt.context, attempt.context.view);
    let cluster_wide = |group: &str, kind: &str, name: &str| ObjectKey::new(GroupKind::new(group, kind), None, name);
    let (who, related, way_out) = match by {
        Denier::Webhook(name) => {
            let configuration = webhooks::named(context, name)?.map(|webhook| webhook.configuration.key.clone());
            (format!("the webhook {name}"), configuration, "ask the webhook's owner for an exception".to_owned())
        }
        Denier::Policy { name, binding } => {
            let policy = cluster_wide(webhooks::GROUP, "ValidatingAdmissionPolicy", name);
            let binding = binding
                .as_ref()
                .map(|binding| view.get(&cluster_wide(webhooks::GROUP, "ValidatingAdmissionPolicyBinding", binding)));
            let only_warns = |binding: &Lookup| match binding.object() {
                Some(binding) => {
                    !items(&context.value(binding)["spec"]["validationActions"]).iter().any(|action| action == "Deny")
                }
                None => binding.is_absent(),
            };
            let is_lifted = view.get(&policy).is_absent() || binding.as_ref().is_some_and(only_warns);
            if is_lifted && !webhooks::is_static(name) {
                return Err("the policy is gone, or only warns now");
            }
            (policy.short(), Some(policy), "ask the policy's owner for an exception".to_owned())
        }
        Denier::MutatingPolicy(name) => {
            let policy = cluster_wide(webhooks::GROUP, "MutatingAdmissionPolicy", name);
            if view.get(&policy).is_absent() && !webhooks::is_static(name) {
                return Err("the policy is gone");
            }
            (policy.short(), Some(policy), "ask the policy's owner for an exception".to_owned())
        }
        Denier::PodSecurity(level) => {
            let namespace = cluster_wide("", "Namespace", attempt.namespace().ok_or("its namespace is not known")?);
            let found = view.get_metadata(&namespace).found();
            if found
                .as_ref()
                .and_then(|found| found.label(ENFORCE))
                .is_some_and(|enforced| !level.starts_with(enforced))
            {
                return Err("the namespace enforces another level now");
            }
            (
                format!("the Pod Security level {level} of namespace {}", namespace.name),
                Some(namespace),
                format!("lower the namespace's {ENFORCE} label"),
            )
        }
        Denier::LimitRange => {
            let ranges = view.list(Query::new(GroupKind::core("LimitRange"), attempt.namespace()));
            if ranges.objects.is_empty() && ranges.gap.is_none() {
                return Err("the namespace has no LimitRange now");
            }
            let names = words::listed(ranges.objects.iter().map(|range| range.name()));
            (
                format!("LimitRange {names}").trim_end().to_owned(),
                ranges.objects.first().map(|range| range.key.clone()),
                "widen the range".to_owned(),
            )
        }
        Denier::SecurityContextConstraints => (
            "every security context constraint".to_owned(),
            None,
            "let its ServiceAccount use a constraint that allows it".to_owned(),
        ),
    };
    let source = attempt
        .resource
        .as_ref()
        .filter(|_| !attempt.is_dry_run())
        .map_or_else(|| "the manifest".to_owned(), |resource| resource.key.short());
    let finding = attempt.finding(
        CODE,
        &format!("{who} denies it: {}", shortened(reason, 240)),
        format!("change {source} so that it complies, or {way_out}"),
    )?;
    Ok(Finding {
        fields: Refusal::parse(reason).map(|inner| inner.fields()).unwrap_or_default(),
        related: related.iter().map(|key| words::reference(context, key)).collect(),
        identity: Identity::of((&related, reason.replace(&*finding.object.name, ""))),
        ..finding
    })
}
