//! The images and amounts in a resource's spec, found by their shape alone.

use serde_json::Value;

use crate::model::fields::{FieldPath, Segment};
use crate::model::object::items;
use crate::model::object::quantity::Quantity;

/// A spec is searched this deep.
pub(super) const DEEPEST: usize = 12;

pub fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["containers"]).iter().chain(items(&pod["initContainers"]))
}

/// An image without its tag and digest.
pub fn repository(image: &str) -> &str {
    let name = image.split('@').next().unwrap_or_default();
    name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(repository, _)| repository)
}

/// Empty if the image has none.
pub fn tag(image: &str) -> &str {
    let name = image.split('@').next().unwrap_or_default();
    name.get(repository(image).len() + 1..).unwrap_or_default()
}

pub fn is_same_amount(a: &str, b: &str) -> bool {
    Quantity::parse(a) == Quantity::parse(b)
}

/// Calls `take` with each field of a spec.
pub fn walk<'v>(spec: &'v Value, take: &mut impl FnMut(&FieldPath, &'v Value)) {
    fn down<'v>(value: &'v Value, path: &mut FieldPath, take: &mut impl FnMut(&FieldPath, &'v Value)) {
        let fields = value.as_object().into_iter().flatten().map(|(name, child)| (Segment::field(name), child));
        let listed = items(value).iter().enumerate().map(|(index, child)| (Segment::Index(index), child));
        for (segment, child) in fields.chain(listed) {
            path.push(segment);
            take(path, child);
            if path.segments().len() < DEEPEST {
                down(child, path, take);
            }
            path.pop();
        }
    }
    down(spec, &mut FieldPath::of(["spec"]), take);
}

/// The name of the field that a value is in, or of the list that it is an item of.
pub fn name_of(path: &FieldPath) -> &str {
    path.segments().iter().rev().find_map(Segment::as_field).unwrap_or_default()
}

/// The first word of that name: `issuer` of `issuerRef`.
pub fn first_word_of(path: &FieldPath) -> &str {
    name_of(path).split(|c: char| c.is_ascii_uppercase()).next().unwrap_or_default()
}

/// Each image that a spec names with its tag, in one field or as a repository beside a tag.
pub fn images(spec: &Value) -> Vec<(FieldPath, String)> {
    let mut found = Vec::new();
    walk(spec, &mut |path, value| {
        let is_image = name_of(path).to_ascii_lowercase().contains("image");
        match (value.as_str(), value["repository"].as_str().zip(value["tag"].as_str())) {
            (Some(image), _) if is_image && repository(image) != image => found.push((path.clone(), image.to_owned())),
            (_, Some((name, tag))) if is_image && !tag.is_empty() => {
                found.push((path.clone(), format!("{name}:{tag}")))
            }
            _ => {}
        }
    });
    found
}
