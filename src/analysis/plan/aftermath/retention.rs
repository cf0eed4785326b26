//! What a controller deletes because a policy in the object tells it to.

use std::ops::Range;

use serde_json::{Value, json};

use super::{by_name, is_gone};
use crate::analysis::plan::Loss;
use crate::analysis::plan::record::uid;
use crate::analysis::store::{Query, View};
use crate::model::object::{GroupKind, ObjectKey, items, text};

/// The fields that limit how many old objects are kept: of which kind, which field, and the kind that is kept.
const HISTORIES: &[(&str, &str, (&str, &str))] = &[
    ("Deployment", "revisionHistoryLimit", ("apps", "ReplicaSet")),
    ("StatefulSet", "revisionHistoryLimit", ("apps", "ControllerRevision")),
    ("DaemonSet", "revisionHistoryLimit", ("apps", "ControllerRevision")),
    ("CronJob", "successfulJobsHistoryLimit", ("batch", "Job")),
    ("CronJob", "failedJobsHistoryLimit", ("batch", "Job")),
];

pub(super) fn losses(view: &View, key: &ObjectKey, before: &Value, after: &Value) -> Vec<Loss> {
    if !key.kind.is_built_in() || after.is_null() {
        return Vec::new();
    }
    let own = match &*key.kind.kind {
        "StatefulSet" => of_scaling(view, key, before, after),
        "PersistentVolume" => of_reclaiming(view, before, after),
        "Job" => of_expiry(before, after),
        "HorizontalPodAutoscaler" => of_autoscaling(view, key, before, after),
        "Node" => of_tainting(before, after),
        "Secret" => of_token(view, key, before, after),
        _ => None,
    };
    own.into_iter().chain(of_histories(view, key, before, after)).map(Loss::new).collect()
}

fn deletes_claims(set: &Value, when: &str) -> bool {
    set["spec"]["persistentVolumeClaimRetentionPolicy"][when] == "Delete"
}

fn ordinals(set: &Value) -> Range<u64> {
    let start = set["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
    start..start.saturating_add(set["spec"]["replicas"].as_u64().unwrap_or(1))
}

/// A StatefulSet's claims of the chosen ordinals. None if they cannot be listed.
fn claims(view: &View, key: &ObjectKey, set: &Value, is_chosen: impl Fn(u64) -> bool) -> Option<Vec<ObjectKey>> {
    let templates = items(&set["spec"]["volumeClaimTemplates"]);
    if templates.is_empty() {
        return Some(Vec::new());
    }
    let starts: Vec<_> =
        templates.iter().map(|it| format!("{}-{}-", text(&it["metadata"]["name"]), key.name)).collect();
    let listing = view.sweep(Query::new(GroupKind::core("PersistentVolumeClaim"), key.namespace.as_deref()).metadata());
    let ordinal = |name: &str| starts.iter().find_map(|start| name.strip_prefix(start)?.parse().ok());
    let chosen = listing.objects.iter().filter(|claim| ordinal(claim.name()).is_some_and(&is_chosen));
    listing.gap.is_none().then(|| chosen.map(|claim| claim.key.clone()).collect())
}

/// The claims that go with a StatefulSet, even if its controller has not yet made it their owner.
pub(super) fn claims_deleted_with(view: &View, key: &ObjectKey, set: &Value) -> Vec<ObjectKey> {
    if !key.kind.is("apps", "StatefulSet") || !deletes_claims(set, "whenDeleted") {
        return Vec::new();
    }
    claims(view, key, set, |ordinal| ordinals(set).contains(&ordinal)).unwrap_or_default()
}

fn of_scaling(view: &View, key: &ObjectKey, before: &Value, after: &Value) -> Option<String> {
    let (old, new) = (if before.is_null() { 0..0 } else { ordinals(before) }, ordinals(after));
    let is_new_policy = !deletes_claims(before, "whenScaled");
    let keeps_all = old.is_empty() || (new.start <= old.start && old.end <= new.end);
    if !deletes_claims(after, "whenScaled") || (keeps_all && !is_new_policy) {
        return None;
    }
    // A Pod that an earlier scaling is still retiring comes under the new policy too.
    let has_pod = |ordinal: u64| {
        let pod = ObjectKey::new(GroupKind::core("Pod"), key.namespace.as_deref(), &format!("{}-{ordinal}", key.name));
        view.get_metadata(&pod).object().is_some()
    };
    let is_retired =
        |ordinal| !new.contains(&ordinal) && (old.contains(&ordinal) || (is_new_policy && has_pod(ordinal)));
    let which = match claims(view, key, after, is_retired) {
        Some(claims) if claims.is_empty() => return None,
        Some(claims) => by_name(&claims.iter().map(|claim| &claim.name).collect::<Vec<_>>()),
        None if keeps_all => return None,
        None => "of the Pods that go".to_owned(),
    };
    Some(format!("the claims {which} would be deleted, with their data: the retention policy is whenScaled: Delete"))
}

/// An autoscaler takes its target down to its maximum at once.
fn of_autoscaling(view: &View, key: &ObjectKey, before: &Value, after: &Value) -> Option<String> {
    let target = &after["spec"]["scaleTargetRef"];
    if target["kind"] != "StatefulSet" || before["spec"] == after["spec"] {
        return None;
    }
    let key = ObjectKey::new(GroupKind::new("apps", "StatefulSet"), key.namespace.as_deref(), text(&target["name"]));
    let set = view.get(&key).found()?.value();
    let replicas = set["spec"]["replicas"].as_u64()?.min(after["spec"]["maxReplicas"].as_u64()?);
    let mut scaled = set.clone();
    json_patch::merge(&mut scaled, &json!({"spec": {"replicas": replicas}}));
    of_scaling(view, &key, &set, &scaled)
}

fn of_tainting(before: &Value, after: &Value) -> Option<String> {
    let is_new = |taint: &&Value| taint["effect"] == "NoExecute" && !items(&before["spec"]["taints"]).contains(taint);
    let taint = items(&after["spec"]["taints"]).iter().find(is_new).filter(|_| before.is_object())?;
    Some(format!("every Pod on it that does not tolerate {} would be deleted", text(&taint["key"])))
}

/// The token controller deletes a token whose account is not the one that it names.
fn of_token(view: &View, key: &ObjectKey, before: &Value, after: &Value) -> Option<String> {
    let account = |secret: &Value| {
        ["name", "uid"]
            .map(|part| secret["metadata"]["annotations"][format!("kubernetes.io/service-account.{part}")].clone())
    };
    if after["type"] != "kubernetes.io/service-account-token" || account(before) == account(after) {
        return None;
    }
    let [name, uid] = account(after);
    let found =
        view.get_metadata(&ObjectKey::new(GroupKind::core("ServiceAccount"), key.namespace.as_deref(), text(&name)));
    let is_another = found.object().is_some_and(|found| uid.is_string() && uid != *found.uid);
    (found.is_absent() || is_another)
        .then(|| format!("it would be deleted, since its ServiceAccount {} is gone", text(&name)))
}

/// A volume that names a claim which has gone is released, and its policy is carried out at once.
fn of_reclaiming(view: &View, before: &Value, after: &Value) -> Option<String> {
    let (old, new) = (&before["spec"], &after["spec"]);
    let (policy, claim) = (&new["persistentVolumeReclaimPolicy"], &new["claimRef"]);
    let is_same = old["persistentVolumeReclaimPolicy"] == *policy && old["claimRef"] == *claim;
    if is_same || !matches!(text(policy), "Delete" | "Recycle") || text(&claim["uid"]).is_empty() {
        return None;
    }
    let key =
        ObjectKey::new(GroupKind::core("PersistentVolumeClaim"), claim["namespace"].as_str(), text(&claim["name"]));
    let is_released = before["status"]["phase"] == "Released" && old["claimRef"] == *claim;
    (is_released || is_gone(view, &key, text(&claim["uid"]))).then(|| {
        format!(
            "the data on the volume would be destroyed: its claim {} is gone, and the reclaim policy is {}",
            key.name,
            text(policy)
        )
    })
}

fn has_ended(job: &Value, how: &str) -> bool {
    items(&job["status"]["conditions"]).iter().any(|it| it["type"] == how && it["status"] == "True")
}

fn of_expiry(before: &Value, after: &Value) -> Option<String> {
    let seconds = after["spec"]["ttlSecondsAfterFinished"].as_u64()?;
    let is_sooner = before["spec"]["ttlSecondsAfterFinished"].as_u64().is_none_or(|old| seconds < old);
    let has_finished = uid(before) == uid(after) && (has_ended(before, "Complete") || has_ended(before, "Failed"));
    (is_sooner && has_finished)
        .then(|| format!("it has finished, and would be deleted {seconds} s after that, with its Pods and their logs"))
}

fn of_histories(view: &View, key: &ObjectKey, before: &Value, after: &Value) -> Vec<String> {
    let mut said = Vec::new();
    for (_, field, (group, kind)) in HISTORIES.iter().filter(|(of, ..)| **of == *key.kind.kind) {
        let limit = |object: &Value| object["spec"][field].as_u64();
        let Some((_, new)) = limit(before).zip(limit(after)).filter(|(old, new)| new < old) else { continue };
        let mut kept = view.sweep(Query::new(GroupKind::new(group, kind), key.namespace.as_deref())).objects;
        kept.retain(|object| object.owners.iter().any(|owner| *owner.uid == *uid(before)));
        if *kind == "Job" {
            kept.retain(|job| has_ended(&job.value(), if field.starts_with("failed") { "Failed" } else { "Complete" }));
        }
        kept.sort_by_key(|object| (object.created, object.key.name.clone()));
        // The revision in use is no history.
        let room = new.saturating_add(u64::from(*kind != "Job"));
        if kept.len() as u64 > room {
            let names: Vec<_> = kept.iter().map(|object| object.name()).collect();
            said.push(format!("with {field}: {new}, older ones of {kind} {} would be deleted", by_name(&names)));
        }
    }
    said
}
