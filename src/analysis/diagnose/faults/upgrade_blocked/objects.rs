//! The objects that a Helm upgrade deletes, and those that it refuses to take over.

use std::sync::Arc;

use crate::analysis::definitions::{crd_key, kind_of, parsed};
use crate::analysis::desired::{self, Manifests};
use crate::analysis::diagnose::operator::WORKLOADS;
use crate::analysis::drift::{Hit, unowned};
use crate::analysis::family::{Family, needs_of, pod_spec_path};
use crate::analysis::finding::{Certainty, Evidence, Finding, Goal, ReadFrom, Severity, listed};

use crate::analysis::store::{Query, View};
use crate::model::object::{GroupKind, Object, ObjectKey};

pub fn deletions(view: &View, manifests: &Manifests, deleted: &[Arc<Object>]) -> Vec<Finding> {
    let is_chart = manifests.release().is_some();
    let finding = |severity, objects: &[&Arc<Object>], harm: &str, next: &str| {
        let names = listed(objects.iter().map(|object| object.key.short()));
        let summary = format!("helm upgrade would delete {names}, which the release no longer has{harm}");
        let (first, others) = objects.split_first()?;
        Some(Finding {
            // Files may have been rendered with other values than the upgrade will have.
            certainty: if is_chart { Certainty::Observed } else { Certainty::Inferred },
            related: others.iter().map(|object| object.reference()).collect(),
            evidence: vec![Evidence::new(ReadFrom::File, "the deployed revision has it, and the new templates do not")],
            ..Finding::new(super::CODE, severity, first.reference(), summary, next.to_owned())
        })
    };
    let (mut findings, mut harmless) = (Vec::new(), Vec::new());
    for object in deleted {
        let keep = "keep it in the chart's values, or first annotate it with helm.sh/resource-policy=keep";
        match harm(view, manifests, deleted, &object.key) {
            Some(harm) => findings.extend(finding(Severity::Error, &[object], &format!(". {harm}"), keep)),
            None => harmless.push(object),
        }
    }
    findings.extend(finding(Severity::Info, &harmless, "", "nothing, unless something outside the release uses them"));
    findings
}

/// What is lost with an object, or who still needs it.
fn harm(view: &View, manifests: &Manifests, deleted: &[Arc<Object>], key: &ObjectKey) -> Option<String> {
    if key.kind.is("", "PersistentVolumeClaim") {
        return Some("Its data may go with it".to_owned());
    }
    if key.kind.is("", "Namespace") {
        return Some("Everything in it goes with it".to_owned());
    }
    if !key.kind.is_built_in() {
        let family = Family::of(view, key);
        let owned = family.own().filter(|it| it.kind().is_workload() || it.kind().is("", "PersistentVolumeClaim"));
        let owned = listed(owned.map(|object| object.key.short()));
        return (!owned.is_empty()).then(|| format!("What it runs goes with it: {owned}"));
    }
    let stays = |object: &Arc<Object>| deleted.iter().all(|gone| gone.key != object.key);
    if *key == crd_key(&key.name) {
        let crd = parsed(view, &*view.get(key).found()?)?;
        let resources = view.list(Query::new(kind_of(&crd), None));
        let objects: Vec<_> = resources.objects.into_iter().filter(stays).map(|object| object.reference()).collect();
        return match objects.is_empty() {
            true => resources.gap?.failure().map(|_| "Any resources of that kind go with it".to_owned()),
            false => Some(format!("That deletes {}", Hit { objects, ..Hit::default() }.names())),
        };
    }
    let coming = manifests.iter().filter(|it| pod_spec_path(&it.key.kind).is_some() || it.key.kind.is_binding());
    let coming = coming.filter_map(|it| Object::from_value(&desired::clean(&it.value, &it.key)).ok()).map(Arc::new);
    let workloads = |namespace| WORKLOADS.map(|kind| view.sweep(Query::new(GroupKind::apps(kind), Some(namespace))));
    let others = key.namespace.as_deref().into_iter().flat_map(workloads).flat_map(|listing| listing.objects);
    let mut users = coming.chain(others.filter(|it| stays(it) && manifests.get(&it.key).is_none()));
    let user = users.find(|user| needs_of(view, user).iter().any(|(needed, need)| needed == key && !need.optional))?;
    Some(format!("{} still needs it", user.key.short()))
}

pub fn refused(view: &View, manifests: &Manifests) -> Option<Finding> {
    let (release, taken) = (manifests.release()?, unowned(view, manifests));
    let (first, others) = taken.split_first()?;
    let summary = format!(
        "helm upgrade will refuse the chart: it brings {}, which exists and is not marked as part of release {}",
        listed(taken.iter().map(|object| object.key.short())),
        release.1
    );
    let next =
        "turn it off in the chart's values. If nothing else manages it, upgrade with --take-ownership".to_owned();
    Some(Finding {
        related: others.iter().map(|object| object.reference()).collect(),
        blocks: taken.iter().map(|object| Goal::Write(object.key.clone())).collect(),
        ..Finding::new(super::CODE, Severity::Error, first.reference(), summary, next)
    })
}
