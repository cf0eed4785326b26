//! The field of a resource's spec that a child's value comes from.

use serde_json::Value;

use crate::analysis::desired::spec::{images, name_of, repository, walk};
use crate::analysis::diagnose::Context;
use crate::model::fields::FieldPath;
use crate::model::object::ObjectKey;

/// The field of a spec that gives this image, or else its repository or its tag.
pub fn image_field(spec: &Value, image: &str) -> Option<FieldPath> {
    let whole = images(spec).into_iter().find(|(_, named)| named == image).map(|(path, _)| path);
    let (name, mut parts) = (repository(image), Vec::new());
    let tag = image.get(name.len() + 1..);
    walk(spec, &mut |path, value| {
        if value == name || value.as_str().is_some_and(|value| Some(value) == tag) {
            parts.push(path.clone());
        }
    });
    whole.or(parts.into_iter().next())
}

/// Each `requests.memory` of a spec, or the like.
pub fn amounts(spec: &Value, bound: &str, resource: &str) -> Vec<(FieldPath, String)> {
    let mut found = Vec::new();
    walk(spec, &mut |path, value| {
        if let Some(amount) = value[resource].as_str().filter(|_| name_of(path) == bound) {
            found.push((path.field(resource), amount.to_owned()));
        }
    });
    found
}

/// The field that an object's value comes from: in the top resource if that has it, and else in the nearest.
pub fn source(
    context: &Context,
    key: &ObjectKey,
    find: impl Fn(&Value) -> Option<FieldPath>,
) -> Option<(ObjectKey, FieldPath)> {
    context
        .resources_above(key)
        .find_map(|resource| Some((resource.key.clone(), find(&context.value(resource)["spec"])?)))
}
