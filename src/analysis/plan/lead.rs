//! From a field of a child to the field of a resource's spec that it comes from. A change lasts only there.

use std::sync::Arc;

use serde_json::Value;

use crate::analysis::desired::{inferred, spec};
use crate::analysis::family::{self, Family, pod_spec_path};
use crate::analysis::store::View;
use crate::model::fields::FieldPath;
use crate::model::object::{Object, ObjectKey, text};

/// A shorter text may be anything.
const SHORTEST_SOUGHT: usize = 3;

/// The resources that an object was made for, each with its place in the family. The top one is first.
fn makers<'f>(family: &'f Family, key: &ObjectKey) -> Vec<(usize, &'f Arc<Object>)> {
    let path = family.path_to(key);
    if !path.iter().all(|(_, member)| member.link.is_descent() || member.key.kind.is("", "PersistentVolumeClaim")) {
        return Vec::new();
    }
    let above = path.into_iter().filter_map(|(place, member)| Some((place, member.lookup.object()?)));
    above.filter(|(_, one)| one.key != *key && !one.kind().is_built_in() && !family::is_deployer(one.kind())).collect()
}

/// A Pod's field in the template of its workload. Any other stays where it is.
pub fn in_template(family: &Family, key: &ObjectKey, path: &FieldPath) -> (ObjectKey, FieldPath) {
    let above = family.path_to(key).into_iter().map(|(_, member)| &member.key).filter(|_| key.kind.is_pod());
    let holder = above.filter(|above| *above != key).find_map(|above| Some((above, pod_spec_path(&above.kind)?)));
    match holder.zip(path.segments().split_first()).filter(|_| path.is_under(&["spec"])) {
        Some(((workload, pod), (_, rest))) => (workload.clone(), pod.joined(rest)),
        None => (key.clone(), path.clone()),
    }
}

/// By a pairing, or else by the one field that has the same text or map.
pub fn spec_field(view: &View, family: &Family, key: &ObjectKey, path: &FieldPath) -> Option<(ObjectKey, FieldPath)> {
    let own = family.member(key)?.lookup.object()?.value();
    let (child, within) = in_template(family, key, path);
    makers(family, key).into_iter().find_map(|(place, resource)| {
        let pairs = inferred::pairs(view, resource, &inferred::carriers(family.below(place)));
        let pair = pairs.iter().find(|pair| pair.child.key == child && within.starts_with(&pair.path));
        let field = pair.map(|pair| pair.field.clone()).or_else(|| only_field_with(resource, path.get(&own)?))?;
        Some((resource.key.clone(), field))
    })
}

/// The top resource that has any value which is paired with this object, or with its workload.
pub fn paired_resource(view: &View, family: &Family, key: &ObjectKey) -> Option<ObjectKey> {
    let (child, _) = in_template(family, key, &FieldPath::of(["spec"]));
    let is_paired = |(place, resource): &(usize, &Arc<Object>)| {
        inferred::pairs(view, resource, &inferred::carriers(family.below(*place)))
            .iter()
            .any(|pair| pair.child.key == child)
    };
    makers(family, key).into_iter().find(is_paired).map(|(_, resource)| resource.key.clone())
}

pub fn only_field_with(resource: &Object, sought: &Value) -> Option<FieldPath> {
    if text(sought).len() < SHORTEST_SOUGHT && sought.as_object().is_none_or(|map| map.is_empty()) {
        return None;
    }
    let mut found = Vec::new();
    spec::walk(&resource.value()["spec"], &mut |path, value| found.extend((value == sought).then(|| path.clone())));
    found.pop().filter(|_| found.is_empty())
}
