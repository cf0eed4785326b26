//! Restarting a workload, rolling it back, and growing its claims.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::{Offer, Repair};
use crate::analysis::desired;
use crate::analysis::store::{Query, View};
use crate::model::fields::FieldPath;
use crate::model::object::quantity::Quantity;
use crate::model::object::{GroupKind, Object, Replicas, items, text};
use crate::model::text::count;

/// As `kubectl rollout restart` sets it.
pub fn restart_stamp(now: Timestamp) -> (FieldPath, Option<Value>) {
    let path = FieldPath::of(["spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"]);
    (path, Some(format!("{now:.0}").into()))
}

pub fn restart_offer(workload: &Object) -> Offer {
    Offer::repair(format!("Restart {}", workload.key.short()), Repair::Restart { workload: workload.key.clone() })
}

/// A ReplicaSet or a ControllerRevision.
pub struct EarlierRevision {
    pub number: u64,
    pub template: Arc<Value>,
    /// Whether Pods of it are still ready. Nothing else proves that it was good.
    pub has_ready_pods: bool,
}

/// The newest revision with ready Pods, or else the one before the present. One that was only restarted is passed over.
pub fn earlier_revision(view: &View, workload: &Object) -> Option<EarlierRevision> {
    let is_deployment = workload.kind().is("apps", "Deployment");
    let kind = GroupKind::apps(if is_deployment { "ReplicaSet" } else { "ControllerRevision" });
    let (live, listed) = (workload.value(), view.list(Query::new(kind, workload.namespace())));
    let unstamped = |template: &Value| {
        let mut annotations = template["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        annotations.retain(|key, _| !key.ends_with("/restartedAt"));
        (annotations, template["metadata"]["labels"].clone(), template["spec"].clone())
    };
    let read = |revision: &Arc<Object>| {
        let value = revision.value();
        let number = value["revision"]
            .as_u64()
            .or(revision.annotation("deployment.kubernetes.io/revision").and_then(|it| it.parse().ok()))?;
        let has_ready_pods = match is_deployment {
            true => Replicas::of(&value).ready > 0,
            false => {
                live["status"]["currentRevision"] == revision.name()
                    && Replicas::of(&live).ready > Replicas::of(&live).updated
            }
        };
        Some(EarlierRevision {
            number,
            template: desired::template_in(value.get("data").unwrap_or(&value)).into(),
            has_ready_pods,
        })
    };
    let own = listed.objects.iter().filter(|revision| revision.owners.iter().any(|owner| owner.uid == workload.uid));
    let mut revisions: Vec<_> = own.filter_map(read).collect();
    revisions.sort_by_key(|revision| revision.number);
    let present = unstamped(&revisions.pop()?.template);
    let others = revisions.into_iter().filter(|revision| unstamped(&revision.template) != present);
    others.max_by_key(|revision| (revision.has_ready_pods, revision.number))
}

pub fn roll_back_offer(view: &View, workload: &Object) -> Option<Offer> {
    let EarlierRevision { number, template, has_ready_pods } = earlier_revision(view, workload)?;
    let proof = if has_ready_pods { "whose Pods are still ready" } else { "the one before" };
    let label = format!("Roll {} back to revision {number}, {proof}", workload.key.short());
    Some(Offer::repair(label, Repair::RollBack { workload: workload.key.clone(), template }))
}

/// The claims of a StatefulSet that are smaller than its templates, and the writes that grow them.
pub fn growth(view: &View, set: &Value) -> Option<(String, Vec<Repair>)> {
    let request = FieldPath::of(["spec", "resources", "requests", "storage"]);
    let templates = Some(items(&set["spec"]["volumeClaimTemplates"])).filter(|templates| !templates.is_empty())?;
    let claims = view.list(Query::new(GroupKind::core("PersistentVolumeClaim"), set["metadata"]["namespace"].as_str()));
    let grow = |claim: &Arc<Object>| {
        let (stem, _) = claim.name().rsplit_once('-').filter(|(_, ordinal)| ordinal.parse::<u64>().is_ok())?;
        let is_its = |template: &&Value| {
            stem == format!("{}-{}", text(&template["metadata"]["name"]), text(&set["metadata"]["name"]))
        };
        let size = request.get(templates.iter().find(is_its)?)?;
        let fields = vec![(request.clone(), Some(size.clone()))];
        (Quantity::of(request.get(&claim.value())?) < Quantity::of(size))
            .then(|| Repair::Set { object: claim.key.clone(), fields })
    };
    let repairs: Vec<_> = claims.objects.iter().filter_map(grow).collect();
    (!repairs.is_empty()).then(|| (format!("{} to the size of the template", count(repairs.len(), "claim")), repairs))
}
