//! Tells the everyday work of controllers from the story.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{Edit, TimelineRow, What};
use crate::analysis::projects::helm;
use crate::model::fields::FieldPath;
use crate::model::object::{GroupKind, Object, ObjectKey};

/// Kinds that controllers make, change and delete all day.
const PASSING: &[&str] = &["Pod", "ReplicaSet", "ControllerRevision", "Endpoints", "EndpointSlice", "Lease"];
/// What happens this soon after a creation, a release or a rollout is a part of that.
const SETTLING: SignedDuration = SignedDuration::from_secs(10);

pub(super) fn is_passing(kind: &GroupKind) -> bool {
    kind.is_built_in() && PASSING.contains(&&*kind.kind)
}

fn is_kubernetes(manager: &str) -> bool {
    manager.starts_with("kube-")
}

/// Sets `is_routine` on each row. `lead` is the object that the story is about.
pub(super) fn mark(rows: &mut [TimelineRow], objects: &[Arc<Object>], lead: Option<&ObjectKey>) {
    let objects: HashMap<_, _> = objects.iter().map(|object| (&object.key, object)).collect();
    let born = lead.and_then(|key| objects.get(key)?.created);
    let times_of = |is_chosen: fn(&What) -> bool| -> Vec<_> {
        rows.iter().filter(|row| is_chosen(&row.what)).map(|row| (row.object.clone(), row.last)).collect()
    };
    let releases = times_of(|what| matches!(what, What::Release(_)));
    let rollouts = times_of(|what| matches!(what, What::Rollout(_)));
    let is_near = |one: Timestamp, other: Timestamp| one.duration_since(other).abs() <= SETTLING;
    for row in rows {
        let (key, at, object) = (&row.object, row.last, objects.get(&row.object));
        let is_lead = Some(key) == lead;
        let is_passing = is_passing(&key.kind) && !is_lead;
        let is_custom = !key.kind.is_built_in();
        let is_child = object.is_some_and(|object| !object.owners.is_empty()) && !is_lead;
        let is_released = || {
            object.is_some_and(|object| helm::release_name(object).is_some())
                && releases.iter().any(|(_, time)| is_near(*time, at))
        };
        let is_rolled_out = || rollouts.iter().any(|(its, time)| its == key && is_near(*time, at));
        row.is_routine = match &row.what {
            What::Rollout(_) | What::Began { .. } => false,
            What::Release(_) => row.is_routine,
            What::Event(event) => !event.warning,
            What::Changed { step, .. } => {
                let is_by_hand = step.edits.iter().any(|edit| edit.author.manager().is_some_and(|by| by.is_person()));
                let is_dull = |edit: &Edit| {
                    let (path, is_kubernetes) = (&edit.change.path, edit.author.name().is_some_and(is_kubernetes));
                    path.is_under(&["spec", "template"]) && is_rolled_out()
                        || is_kubernetes && !path.is_under(&["spec"]) && key.kind.is_workload()
                };
                (step.is_routine() || is_passing) && !is_by_hand || step.edits.iter().all(is_dull)
            }
            What::Created { .. } if is_lead => false,
            What::Created { .. } => {
                is_passing || is_released() || born.is_none_or(|born| at < born || is_near(born, at))
            }
            What::Deleted(_) | What::Forgotten(_) => is_passing,
            What::Conditions(_) => !is_custom,
            What::Wrote { is_of_spec, .. } if is_custom || key.kind == GroupKind::crd() => !is_of_spec,
            What::Wrote { manager, fields, .. } => {
                let is_content = |path: &FieldPath| !path.is_under(&["status"]) && !path.is_under(&["metadata"]);
                let is_controllers = is_child || is_passing || is_kubernetes(&manager.name);
                !fields.iter().any(is_content)
                    || is_controllers && !manager.is_person()
                    || is_released()
                    || is_rolled_out()
            }
            What::Audited(request) => {
                let of_kubernetes = ["system:kube-", "system:node:", "system:serviceaccount:kube-system:"];
                request.subresource.as_deref() == Some("status")
                    || of_kubernetes.iter().any(|start| request.user.starts_with(start))
            }
        };
    }
}

/// Makes one row of the warnings that Pods share: the latest, which counts the others.
pub(super) fn fold_pod_warnings(rows: Vec<TimelineRow>) -> Vec<TimelineRow> {
    let (mut folded, mut places) = (Vec::<TimelineRow>::new(), HashMap::new());
    for row in rows {
        let mut place = folded.len();
        if let (What::Event(event), true) = (&row.what, row.object.kind.is_pod()) {
            // A message may name its Pod. A Pod's name is its owner's and a suffix.
            let owner = row.object.name.rsplit_once('-').map_or(&*row.object.name, |(owner, _)| owner);
            let likenesses = [&event.message, owner].map(|text| (event.reason.clone(), text.to_owned()));
            place = likenesses.iter().find_map(|likeness| places.get(likeness).copied()).unwrap_or(place);
            places.extend(likenesses.map(|likeness| (likeness, place)));
        }
        match folded.get_mut(place) {
            Some(latest) => {
                (latest.first, latest.count) = (latest.first.min(row.first), latest.count.saturating_add(row.count));
                latest.others.extend(Some(row.object).filter(|pod| *pod != latest.object));
            }
            None => folded.push(row),
        }
    }
    folded
}
