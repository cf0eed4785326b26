//! What can be done to an object.

use std::collections::HashSet;

use super::managed_fields::{self, Claims};
use super::{Offer, Repair, pause, workloads};
use crate::analysis::definitions;
use crate::analysis::store::{AccessReview, Lookup, Question, View};
use crate::model::object::{GroupKind, Object, ObjectKey};
use crate::model::project::{self, ReconcileRule};

/// The repairs that apply to an object, or to the place where one was.
pub fn repairs_for(view: &View, key: &ObjectKey) -> Vec<Offer> {
    let object = match view.get(key) {
        Lookup::Found(object) => object,
        Lookup::Unknown(_) => return Vec::new(),
        Lookup::Absent => {
            let last = view.history().deleted(key).map(|version| version.object.clone());
            let restore =
                |last| Offer::repair(format!("Restore {} as it last was", key.short()), Repair::Restore { last });
            return last.map(restore).into_iter().collect();
        }
    };
    let mut offers = Vec::from_iter(pause_offer(&object, None));
    offers.extend(pause::clearable(&object).iter().map(|switch| {
        let label = format!("Resume {} by clearing {}", key.short(), switch.path);
        Offer::repair(label, Repair::Resume { object: key.clone(), switch: Some(switch.name()) })
    }));
    offers.extend(reconcile_offer(&object));
    if object.kind().is_workload() {
        offers.push(workloads::restart_offer(&object));
        offers.extend(workloads::roll_back_offer(view, &object));
        let growth = workloads::growth(view, &object.value());
        offers.extend(
            growth.map(|(claims, repairs)| Offer::repair(format!("Expand {claims}"), Repair::Several(repairs))),
        );
    } else if object.kind().is_pod() && object.controller().is_some() {
        offers.push(Offer::replace(&object));
    }
    let claims = Claims::of(&object.value());
    if claims.entries().any(managed_fields::is_ours) {
        offers.push(Offer::repair(
            "Hand our fields back to their former managers",
            Repair::HandBack { object: key.clone() },
        ));
    }
    let crd = match key.kind == GroupKind::crd() {
        true => definitions::parsed(view, &object),
        false => definitions::crd_of(view, &key.kind).ok().flatten(),
    };
    if let Some(crd) = crd.filter(|crd| crd.old_stored_versions().next().is_some()) {
        let label = format!("Migrate the stored versions of {}", crd.name);
        offers.push(Offer::repair(label, Repair::MigrateStoredVersions { crd: crd.name.clone() }));
    }
    offers.extend(object.finalizers.iter().map(|finalizer| {
        let repair = Repair::RemoveFinalizer { object: key.clone(), finalizer: finalizer.to_string() };
        Offer::repair(format!("Remove finalizer {finalizer}"), repair)
    }));
    let mut seen = HashSet::new();
    let managers = claims.entries().filter(|entry| !managed_fields::is_ours(entry)).map(|entry| &entry.manager);
    for manager in managers.filter(|manager| seen.insert(*manager)) {
        let drop = Repair::DropManager { object: key.clone(), manager: manager.clone(), fields: None };
        offers.push(Offer::repair(format!("Drop manager {manager}, keeping its values"), drop));
        if manager.subresource.is_none() {
            let remove = Repair::RemoveFieldsOf { object: key.clone(), manager: manager.clone() };
            offers.push(Offer::repair(format!("Remove the fields that only {manager} manages"), remove));
        }
    }
    offers
}

pub(super) fn pause_offer(object: &Object, name: Option<String>) -> Option<Offer> {
    let switch = pause::to_set(object, name.as_deref()).ok().filter(|switch| !switch.is_on)?;
    let label = format!("Pause {} by setting {}", object.key.short(), switch.path);
    Some(Offer::repair(label, Repair::Pause { object: object.key.clone(), switch: name }))
}

/// Says so if the server has answered that this user may not change the object.
pub fn missing_right(view: &View, key: &ObjectKey) -> Option<String> {
    let resource = view.catalog().get(&key.kind)?;
    let access = AccessReview {
        verb: "patch".to_owned(),
        group: key.kind.group.to_string(),
        resource: resource.plural.clone(),
        namespace: key.namespace.as_deref().unwrap_or_default().to_owned(),
        name: key.name.to_string(),
        ..AccessReview::default()
    };
    let reply = view.ask(Question::Access(access)).ok()?;
    let place = key.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    (reply.body["status"]["allowed"] == false).then(|| format!("you may not patch {}{place}", resource.full_name()))
}

/// The annotation by which a resource's operator is asked to look at it now.
pub fn reconcile_rule(kind: &GroupKind) -> Option<&'static ReconcileRule> {
    project::about(&kind.group, &kind.kind).find_map(|(_, entry)| entry.reconcile.as_ref())
}

pub fn reconcile_offer(resource: &Object) -> Option<Offer> {
    reconcile_rule(resource.kind())?;
    let label = format!("Ask for a reconcile of {} now", resource.key.short());
    Some(Offer::repair(label, Repair::Reconcile { resource: resource.key.clone() }))
}
