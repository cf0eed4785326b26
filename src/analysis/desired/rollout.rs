//! A workload's template against the revision that one of its Pods was made from.
//!
//! The Pod itself will not do: admission adds to it, and the scheduler too.

use std::sync::Arc;

use serde_json::{Value, json};

use super::defaults::Defaults;
use super::source::Coverage;
use super::{Authority, Desired, DesiredSource, body};
use crate::analysis::diff::{Delta, changes};
use crate::analysis::store::View;
use crate::model::fields::ListKeys;
use crate::model::object::{GroupKind, Name, Object, ObjectKey};

const REVISION: &str = "controller-revision-hash";

/// What Pods made from one revision have in common.
pub(super) type Cohort = (Name, Option<String>);

pub(super) fn cohort(pod: &Object) -> Option<Cohort> {
    let controller = pod.controller().filter(|_| pod.kind().is("", "Pod"))?;
    Some((controller.uid.clone(), pod.label(REVISION).map(str::to_owned)))
}

/// The same for every Pod of a cohort, but for its key.
pub(super) fn template(view: &View, pod: &Object) -> Option<Desired> {
    let controller = controller_of(view, pod, &["ReplicaSet", "StatefulSet", "DaemonSet"])?;
    let named =
        |name: &str| view.get(&ObjectKey::new(GroupKind::apps("ControllerRevision"), pod.namespace(), name)).found();
    let (revision, workload) = match &*controller.kind().kind {
        "StatefulSet" => (named(pod.label(REVISION)?)?, controller),
        "DaemonSet" => (named(&format!("{}-{}", controller.name(), pod.label(REVISION)?))?, controller),
        _ => (controller.clone(), controller_of(view, &controller, &["Deployment"])?),
    };
    let desired = view.memo((workload.content_stamp(), revision.content_stamp()), || {
        let (workload_value, revision) = (workload.value(), revision.value());
        let stored = revision.get("data").unwrap_or(&revision);
        let (running, wanted) = (template_in(stored), template_in(&workload_value));
        let mut changes = changes(&running, &wanted, &ListKeys::default());
        // A revision is stored as it was made, and lacks the defaults of later Kubernetes versions.
        let defaults = Defaults::new(pod.kind(), None);
        changes.retain(
            |change| !matches!(&change.delta, Delta::Added(value) if defaults.is_empty_or_fixed(&change.path, value)),
        );
        let source = DesiredSource::Template { workload: workload.key.clone() };
        Desired::new(pod.key.clone(), source, Authority::Wanted, Coverage::Changes(changes.into()), wanted)
    });
    Some(Desired::clone(&desired))
}

/// An evicted Pod stays behind for good, and runs nothing.
pub(super) fn has_ended(pod: &Object) -> bool {
    #[derive(serde::Deserialize)]
    struct Pod {
        status: Status,
    }
    #[derive(serde::Deserialize)]
    struct Status {
        phase: String,
    }
    pod.parse::<Pod>().is_some_and(|pod| matches!(pod.status.phase.as_str(), "Failed" | "Succeeded"))
}

fn controller_of(view: &View, child: &Object, kinds: &[&str]) -> Option<Arc<Object>> {
    let owner = child.controller()?;
    let kind = Some(owner.group_kind()).filter(|kind| kinds.iter().any(|known| kind.is("apps", known)))?;
    view.get(&ObjectKey::new(kind, child.namespace(), &owner.name)).found().filter(|found| found.uid == owner.uid)
}

/// The Pod template of a workload or a ReplicaSet, without what the controller adds.
pub fn template_in(holder: &Value) -> Value {
    let template = &holder["spec"]["template"];
    let mut template = json!({"metadata": template["metadata"], "spec": template["spec"]});
    body::drop_unset_timestamps(&mut template);
    if let Some(Value::Object(labels)) = template.pointer_mut("/metadata/labels") {
        labels.remove("pod-template-hash");
    }
    template
}
