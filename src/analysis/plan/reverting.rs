//! Who will undo a write and when, where the change belongs instead, and how to stop them meanwhile.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::pause::{self, Switch, SwitchRole};
use super::suggestions::pause_offer;
use super::{Offer, Suggested, WriteError, edit, lead};
use crate::analysis::family::{self, Family, OwnerIndex, Reach};
use crate::analysis::projects::deployers;
use crate::analysis::projects::pause::of_deployer;
use crate::analysis::store::{Lookup, Query, View};
use crate::model::fields::{FieldPath, Ownership};
use crate::model::object::Credentials;
use crate::model::object::{Object, ObjectKey, Owner};
use crate::model::project::{self, Deployer};

#[derive(Default)]
pub struct Reverting {
    /// Who undoes the write by itself, and when.
    pub caution: Option<String>,
    /// Where to make the change so that it lasts.
    pub source: Option<String>,
    pub offers: Vec<Offer>,
}

/// For a write that changes these fields.
pub fn of(view: &View, object: &Arc<Object>, changed: &[FieldPath]) -> Reverting {
    match steward(view, object) {
        Some(parent) => by_steward(view, object, &parent, changed),
        None => by_deployer(view, object, changed).unwrap_or_default(),
    }
}

fn by_steward(view: &View, object: &Object, parent: &ObjectKey, changed: &[FieldPath]) -> Reverting {
    // A paused Deployment still scales its ReplicaSets.
    let found = (!parent.kind.is_built_in()).then(|| view.get(parent).found()).flatten();
    let name = parent.short();
    if found.as_ref().is_some_and(|parent| is_paused(parent)) {
        let caution = format!("It belongs to {name}, which is paused. This may be reverted when it resumes.");
        return Reverting { caution: Some(caution), ..Reverting::default() };
    }
    let family = found.as_ref().map(|_| Family::of(view, &object.key));
    let field =
        family.and_then(|family| changed.iter().find_map(|path| lead::spec_field(view, &family, &object.key, path)));
    let instead = match field {
        Some((resource, field)) => {
            let offer = Offer::edit(&resource, Some(field));
            Offer { label: format!("{} instead", offer.label), ..offer }
        }
        None => Offer { label: format!("Change {name} instead"), choice: Suggested::Open(parent.clone()) },
    };
    let who = if parent.kind.is_built_in() { "controller" } else { "operator" };
    Reverting {
        caution: Some(format!(
            "It belongs to {name}, whose {who} may revert this at its next reconcile, often at once."
        )),
        source: None,
        offers: [instead].into_iter().chain(found.and_then(|parent| pause_offer(&parent, None))).collect(),
    }
}

/// The one that wrote last, since an object that has moved to another keeps the marks of the first.
fn holder(object: &Object, ownership: &Ownership) -> Option<(&'static str, &'static Deployer)> {
    let last = deployers::last_to_write(object, ownership.entries())?;
    // A deployer that runs Helm may write under Helm's name.
    let runs_it = |(_, runner): &(&str, &Deployer)| runner.runs.as_deref().is_some_and(|tool| last.managers.has(tool));
    deployers::marked_on(object)
        .find(runs_it)
        .or_else(|| project::deployers().find(|(_, one)| std::ptr::eq(*one, last)))
}

/// Marks with no namespace are of a resource that may be in any.
fn parent_of(view: &View, deployer: &Deployer, object: &Object) -> Option<Arc<Object>> {
    let key = deployers::parent(deployer, object)?;
    view.get(&key).found().or_else(|| {
        let mut namesakes = view.sweep(Query::new(key.kind.clone(), None)).objects;
        namesakes.retain(|one| one.key.name == key.name && deployers::parent_namespace(deployer, object).is_none());
        namesakes.pop().filter(|_| namesakes.is_empty())
    })
}

fn by_deployer(view: &View, object: &Object, changed: &[FieldPath]) -> Option<Reverting> {
    let live = object.value();
    let ownership = Ownership::of(&live);
    let (name, deployer) = holder(object, &ownership)?;
    let entries = ownership.entries().iter().filter(|entry| deployer.managers.has(&entry.manager.name));
    let held: Vec<_> = entries.flat_map(|entry| entry.fields.leaves()).collect();
    if !held.is_empty() && !changed.iter().any(edit::overlapping(&held)) {
        return None;
    }
    let parent = parent_of(view, deployer, object);
    let first_need = parent.as_ref().and_then(|parent| family::dependencies(view, parent).into_iter().next());
    let source = first_need.and_then(|(key, _)| view.get(&key).found());
    let [parent_value, source] = [&parent, &source].map(|one| one.as_ref().map_or(Value::Null, |one| one.value()));
    let root = |name: &str| match name {
        "live" => &live,
        "parent" => &parent_value,
        _ => &source,
    };
    let places = deployer.source.iter().flat_map(|rule| {
        let values = rule.from.below(root(rule.from.root())).into_iter().filter_map(Value::as_str);
        values.map(|value| format!("{} {value}", rule.label))
    });
    // A repository's URL may hold a token.
    let places = Credentials::default().masked(&places.collect::<Vec<_>>().join(", ")).into_owned();
    let rule = deployer.reverts.iter().find(|rule| parent.is_some() && rule.when.hold_in(&root));
    let by =
        parent.as_ref().map(|parent| parent.key.short()).or(deployers::parent(deployer, object).map(|key| key.short()));
    let deploys = format!("{name} deploys it{}", by.map(|by| format!(" by {by}")).unwrap_or_default());
    let caution = match rule {
        Some(rule) => {
            let interval = rule.interval_from.as_ref().and_then(|path| path.text_below(&parent_value));
            let interval = interval.map(|interval| format!(", within {interval}")).unwrap_or_default();
            Some(format!("{deploys}, and reverts this {}{interval}.", rule.at))
        }
        None => deployer.forces.then(|| format!("{deploys}, and may revert this.")),
    };
    let mut offers = Vec::from_iter(deployer_offer(view, object, name, deployer));
    offers.extend(parent.and_then(|parent| pause_offer(&parent, None)));
    offers.retain(|_| caution.is_some() && rule.is_none_or(|rule| !rule.waits));
    let source = (!places.is_empty()).then(|| format!("To make it last, change it where {name} has it: {places}."));
    Some(Reverting { caution, source, offers })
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
