//! Where a Helm release keeps its records, and what its revisions hold.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Revision, current, records, runners};
use crate::analysis::projects::deployers;
use crate::analysis::store::View;
use crate::model::object::{Name, Object, ObjectKey, items};

/// The namespace of a release's records, and its name.
pub type Release = (Name, Name);
/// Each revision, with the metadata of its record at least.
pub type Revisions = Vec<(Revision, Arc<Object>)>;

/// The releases whose records are in a namespace, with either of Helm's drivers.
pub fn releases_in(view: &View, namespace: &str) -> HashMap<Release, Revisions> {
    records(view, Some(namespace))
}

/// Every place where the records of an object's release may be.
pub fn releases_of(view: &View, object: &Object) -> Vec<Release> {
    let mut releases = Revision::releases_of(object);
    let stored = releases.first().and_then(|(_, name)| {
        let (path, resource) = runners().find_map(|runner| {
            Some((runner.records_namespace_from.as_ref()?, view.get(&deployers::parent(runner, object)?).found()?))
        })?;
        let read = || path.text(&resource.value()).map(Name::from);
        Some((Option::clone(&view.memo(("storage", resource.content_stamp()), read))?, name.clone()))
    });
    releases.extend(stored.filter(|stored| !releases.contains(stored)));
    releases
}

/// The resource of the deployer that runs Helm for an object.
pub fn helm_release_of(object: &Object) -> Option<ObjectKey> {
    runners().find_map(|runner| deployers::parent(runner, object))
}

/// What the unfinished last revision has and the deployed one lacks. None if either cannot be read.
pub fn added_by_last(view: &View, history: &Revisions) -> Option<Vec<ObjectKey>> {
    let revisions = current(view, history);
    let [attempted, deployed] = revisions.as_slice() else { return None };
    let (attempted, deployed) = attempted.as_ref().as_ref().ok().zip(deployed.as_ref().as_ref().ok())?;
    let keys = attempted.manifests.iter().map(|manifest| &manifest.key);
    Some(keys.filter(|key| deployed.manifests.get(key).is_none()).cloned().collect())
}

/// Whether a release brings a role that names the status of these resources, as their operator's does.
pub fn brings_operator_role(view: &View, revision: &Revision, group: &str, plural: &str) -> bool {
    let release = (revision.namespace.clone(), revision.name.clone());
    let history = releases_in(view, &revision.namespace).remove(&release).unwrap_or_default();
    let status = format!("{plural}/status");
    let revisions = current(view, &history);
    let manifests = revisions.iter().filter_map(|one| one.as_ref().as_ref().ok()).flat_map(|one| one.manifests.iter());
    manifests.flat_map(|manifest| items(&manifest.value["rules"])).any(|rule| {
        items(&rule["apiGroups"]).iter().any(|named| named == group)
            && items(&rule["resources"]).iter().any(|named| *named == *status || named == "*")
    })
}
