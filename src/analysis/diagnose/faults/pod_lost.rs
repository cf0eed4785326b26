//! `pod-lost`: a resource has failed without a word, and the Pod that did its work is gone.

use serde_json::Value;

use crate::analysis::diagnose::Context;
use crate::analysis::diagnose::faults::reported_failure::logged;
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::finding::{Certainty, Code, Finding, Goal, Severity};
use crate::model::object::{GroupKind, Object, ObjectKey, State};

pub const CODE: Code = Code("pod-lost");

pub struct PodLost;

impl Rule for PodLost {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "A resource has failed and gives no reason.",
            means: "The Pod that did its work is gone.",
            action: "Find out what ended the Pod, and create the resource again.",
            found: &[
                "A field of the status names a Pod that does not exist, and the operator's last message about the \
                    resource is about that Pod.",
            ],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let failed = context.resources().filter(|resource| resource.health.state == State::Failed);
        let asked = failed.filter(|resource| !resource.is_one_off() || context.scope.target() == Some(&resource.key));
        asked.filter_map(|resource| finding(context, resource)).collect()
    }
}

fn finding(context: &Context, resource: &Object) -> Option<Finding> {
    let value = context.value(resource);
    let named = |(field, name): (&String, &Value)| {
        let role = field.trim_end_matches("Name").strip_suffix("Pod")?;
        Some((field.clone(), role.to_lowercase(), name.as_str()?.to_owned()))
    };
    let pods: Vec<_> = value["status"].as_object()?.iter().filter_map(named).collect();
    if pods.is_empty() || resource.status().is_explained() {
        return None;
    }
    let said = logged::reason(context, resource, None)?;
    let (field, _, name) = pods
        .iter()
        .find(|(_, role, name)| said.seen.said.to_lowercase().contains(role) || said.seen.said.contains(name))?;
    let pod = ObjectKey::new(GroupKind::core("Pod"), resource.namespace(), name);
    if !context.view.get_metadata(&pod).is_absent() {
        return None;
    }
    let summary = format!(
        "{} has failed, and Pod {name}, which its .status.{field} names, is gone. Its operator says: {}.",
        resource.key.short(),
        said.words()
    );
    let next = "The Pod ended, or was evicted or deleted: an audit log tells which. If the operator makes no new one, create the resource again.";
    Some(Finding {
        certainty: Certainty::Inferred,
        evidence: vec![said.evidence(context)],
        blocks: vec![Goal::CleanLog(resource.key.clone()), Goal::CleanStatus(resource.key.clone())],
        ..Finding::new(CODE, Severity::Warning, resource.reference(), summary, next.to_owned())
    })
}
