//! What can be done to an object, and what would be better done to its parent.

use std::collections::HashSet;
use std::sync::Arc;

use super::managed_fields::{self, Claims};
use super::pause::{self, Switch, SwitchRole};
use super::{Offer, Repair, Suggested, WriteError};
use crate::analysis::definitions;
use crate::analysis::family::{self, OwnerIndex, Reach};
use crate::analysis::projects::deployers;
use crate::analysis::projects::pause::of_deployer;
use crate::analysis::store::{AccessReview, Lookup, Question, View};
use crate::model::fields::Ownership;
use crate::model::object::{GroupKind, Object, ObjectKey, Owner};
use crate::model::project::Deployer;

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

fn pause_offer(object: &Object, name: Option<String>) -> Option<Offer> {
    let switch = pause::to_set(object, name.as_deref()).ok().filter(|switch| !switch.is_on)?;
    let label = format!("Pause {} by setting {}", object.key.short(), switch.path);
    Some(Offer::repair(label, Repair::Pause { object: object.key.clone(), switch: name }))
}

fn is_paused(object: &Object) -> bool {
    pause::paused_by(object).iter().any(|switch| switch.role == SwitchRole::Pause)
}

/// The way to stop a deployer from applying an object, unless it has none or has been stopped.
fn deployer_offer(view: &View, object: &Object, name: &'static str, deployer: &'static Deployer) -> Option<Offer> {
    let switch = of_deployer(name, deployer, &object.value()).filter(|switch| !switch.is_on)?;
    let parent = deployers::parent(deployer, object).and_then(|parent| view.get(&parent).found());
    if parent.is_some_and(|parent| is_paused(&parent)) {
        return None;
    }
    pause_offer(object, Some(switch.name()))
}

/// Refuses a switch whose field a deployer sets, since its next run would force the old value back.
pub fn pause_would_last(view: &View, object: &Object, switch: &Switch) -> Result<(), WriteError> {
    let ownership = Ownership::of(&object.value());
    let holders = ownership.holders(&switch.path);
    for (name, deployer) in deployers::marked_on(object).filter(|(_, deployer)| deployer.forces) {
        if holders.iter().any(|entry| deployer.managers.has(&entry.manager.name))
            && let Some(offer) = deployer_offer(view, object, name, deployer)
        {
            let path = &switch.path;
            let message = format!(
                "{name} sets {path} from its source, and would undo the pause: stop {name} first, or change it there"
            );
            let offers = (switch.role != SwitchRole::Deployer).then_some(offer).into_iter().collect();
            return Err(WriteError { message, offers });
        }
    }
    Ok(())
}

/// Warns that a deployer which forces may revert a change, and offers to stop it where it has a switch.
fn for_deployed(view: &View, object: &Object) -> Option<(String, Vec<Offer>)> {
    deployers::marked_on(object).filter(|(_, deployer)| deployer.forces).find_map(|(name, deployer)| {
        if deployer.pause.is_empty() {
            let by = deployers::parent(deployer, object)
                .map_or(name.to_owned(), |parent| format!("{name}'s {}", parent.short()));
            return Some((format!("{by} deploys it, and may revert this."), Vec::new()));
        }
        Some((format!("{name} deploys it, and may revert this."), vec![deployer_offer(view, object, name, deployer)?]))
    })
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

/// The nearest custom resource above an object, or else the topmost of its controllers.
fn steward(view: &View, object: &Arc<Object>) -> Option<ObjectKey> {
    let (mut top, mut seen) = (object.clone(), HashSet::from([object.key.clone()]));
    let is_custom = |owner: &&Owner| !owner.group_kind().is_built_in();
    while let Some(owner) =
        top.controller().or(top.owners.iter().find(is_custom)).filter(|owner| &*owner.kind != "Node")
    {
        let kind = owner.group_kind();
        let is_namespaced = view.catalog().get(&kind)?.namespaced;
        let key = ObjectKey::new(kind, top.namespace().filter(|_| is_namespaced), &owner.name);
        match view.get_metadata(&key) {
            Lookup::Absent => break,
            Lookup::Found(found) if key.kind.is_built_in() && seen.insert(key.clone()) => top = found,
            _ => return Some(key),
        }
    }
    let above = match family::is_marked(&top) {
        true => OwnerIndex::survey(view, top.namespace(), Reach::OneFamily).top(view, &top.key),
        false => top.key.clone(),
    };
    // A workload leaves its running Pods as they are.
    (above != object.key && !(object.kind().is("", "Pod") && above.kind.is_built_in())).then_some(above)
}

/// Warns that whoever made an object may revert a change to it, and offers the ways around that.
pub fn for_child(view: &View, object: &Arc<Object>) -> Option<(String, Vec<Offer>)> {
    let Some(parent) = steward(view, object) else { return for_deployed(view, object) };
    // A paused Deployment still scales its ReplicaSets.
    let found = (!parent.kind.is_built_in()).then(|| view.get(&parent).found()).flatten();
    if found.as_ref().is_some_and(|parent| is_paused(parent)) {
        return Some((
            format!("It belongs to {}, which is paused. This may be reverted when it resumes.", parent.short()),
            Vec::new(),
        ));
    }
    let who = if parent.kind.is_built_in() { "controller" } else { "operator" };
    let open = Offer { label: format!("Change {} instead", parent.short()), choice: Suggested::Open(parent.clone()) };
    let offers = [open].into_iter().chain(found.and_then(|parent| pause_offer(&parent, None))).collect();
    Some((format!("It belongs to {}, whose {who} may revert this.", parent.short()), offers))
}
