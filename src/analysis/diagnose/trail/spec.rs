//! The values of a resource's spec beside those of its Pod templates. They are paired by their shape alone.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::analysis::diagnose::Context;
use crate::analysis::diagnose::facts::{PROGRESS_DEADLINE, is_older, last_write};
use crate::analysis::family::pod_spec_path;
use crate::model::fields::{FieldPath, Segment};
use crate::model::object::quantity::Quantity;
use crate::model::object::{Object, ObjectKey, items, text};

use crate::model::text::Pattern;

/// A spec is searched this deep.
const DEEPEST: usize = 12;

/// A value that the spec asks for, and that the children lack.
#[derive(Clone)]
pub struct Unmet {
    pub field: FieldPath,
    pub wanted: String,
    pub actual: String,
    pub child: Arc<Object>,
}

impl fmt::Display for Unmet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "asks for {} in {}, but {} still has {}",
            self.wanted,
            self.field,
            self.child.key.short(),
            self.actual
        )
    }
}

pub fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["containers"]).iter().chain(items(&pod["initContainers"]))
}

/// An image without its tag and digest.
pub fn repository(image: &str) -> &str {
    let name = image.split('@').next().unwrap_or_default();
    name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(repository, _)| repository)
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

/// Each image that a spec names with its tag, in one field or as a repository beside a tag.
fn images(spec: &Value) -> Vec<(FieldPath, String)> {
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
    let nearest = context.resource_of(key)?;
    let top = context.family_of(key).and_then(|family| context.resource_of(family.root()));
    let mut resources = top.into_iter().chain([nearest]);
    resources.find_map(|resource| Some((resource.key.clone(), find(&context.value(resource)["spec"])?)))
}

/// The workloads below a resource, and the Pods that it runs by itself.
fn templates(context: &Context, resource: &Object) -> Vec<(Arc<Object>, Value)> {
    let is_top = |child: &&Arc<Object>| {
        child.kind().is_workload()
            || (child.kind().is_pod() && child.controller().is_some_and(|owner| !owner.group_kind().is_built_in()))
    };
    let own = context.below(&resource.key).filter(|member| member.link.is_descent());
    let children =
        own.filter_map(|member| member.lookup.object()).filter(is_top).filter(|child| child.deleting_since.is_none());
    let template =
        |child: &Arc<Object>| Some((child.clone(), pod_spec_path(child.kind())?.get(&context.value(child))?.clone()));
    children.filter_map(template).collect()
}

/// The first image or amount of the spec that no child has, where a child has another in its place.
pub fn unmet(context: &Context, resource: &Object) -> Option<Unmet> {
    let value = context.value(resource);
    let (spec, templates) = (&value["spec"], templates(context, resource));
    let all = || templates.iter().flat_map(|(child, pod)| containers(pod).map(move |container| (child, container)));
    let asked = images(spec);
    let image = asked.iter().find_map(|(field, wanted)| {
        // An operator may add a registry before the image, and a suffix or a digest after it.
        if all().any(|(_, container)| text(&container["image"]).contains(wanted.as_str())) {
            return None;
        }
        let is_rival = |actual: &str| {
            repository(actual) == repository(wanted)
                && !actual.contains('@')
                && asked.iter().all(|(_, other)| other != actual)
        };
        let (child, container) = all().find(|(_, container)| is_rival(text(&container["image"])))?;
        Some(Unmet {
            field: field.clone(),
            wanted: wanted.clone(),
            actual: text(&container["image"]).to_owned(),
            child: child.clone(),
        })
    });
    let amount = |name: &str| {
        // With several in the spec, or several that run, nothing tells which belongs to which.
        let [(field, wanted)] = <[_; 1]>::try_from(amounts(spec, "requests", name)).ok()?;
        let [(child, pod)] = templates.as_slice() else { return None };
        let has = |container: &Value| {
            container["resources"]["requests"][name].as_str().is_some_and(|actual| is_same_amount(actual, &wanted))
        };
        let actual = pod["containers"][0]["resources"]["requests"][name].as_str()?.to_owned();
        let is_main = field.segments().len() <= 4 || items(&pod["containers"]).len() == 1;
        (is_main && !containers(pod).any(has)).then(|| Unmet { field, wanted, actual, child: child.clone() })
    };
    image
        .or_else(|| half_done(context, spec, &templates))
        .or_else(|| in_containers(spec, &templates))
        .or_else(|| amount("memory"))
        .or_else(|| amount("cpu"))
        .or_else(|| storage(context, resource, spec))
        .or_else(|| replicas(context, spec, &templates))
}

/// A version that one workload got long ago, while another that runs the same program has not.
fn half_done(context: &Context, spec: &Value, templates: &[(Arc<Object>, Value)]) -> Option<Unmet> {
    let wanted = spec["version"].as_str().filter(|version| version.len() > 2)?;
    let mains = || templates.iter().map(|(child, pod)| (child, text(&pod["containers"][0]["image"])));
    let tag = |image: &'_ str| image.get(repository(image).len() + 1..).unwrap_or_default().to_owned();
    let (_, done) = mains().find(|(_, image)| tag(image).contains(wanted))?;
    let is_behind = |image: &str| {
        // The spec may keep a part on another version.
        repository(image) == repository(done)
            && !image.contains(wanted)
            && !image.contains('@')
            && !spec.to_string().contains(&tag(image))
    };
    let (child, actual) = mains().find(|(_, image)| is_behind(image))?;
    let moved = mains().filter_map(|(child, _)| last_write(context, child, "spec")).max();
    let unmet = || Unmet {
        field: FieldPath::of(["spec", "version"]),
        wanted: wanted.to_owned(),
        actual: actual.to_owned(),
        child: child.clone(),
    };
    (moved.is_some() && is_older(context, moved, PROGRESS_DEADLINE)).then(unmet)
}

/// The count at the top of the spec, if the only workload has fewer and nothing else scales it.
fn replicas(context: &Context, spec: &Value, templates: &[(Arc<Object>, Value)]) -> Option<Unmet> {
    let [(child, _)] = templates else { return None };
    let (wanted, actual) = spec["replicas"].as_i64().zip(context.value(child)["spec"]["replicas"].as_i64())?;
    let field = FieldPath::of(["spec", "replicas"]);
    let is_scaled = || {
        let by_scale = context.ownership(child).holders(&field).iter().any(|entry| entry.manager.subresource.is_some());
        by_scale || spec.to_string().to_lowercase().contains("scal")
    };
    if actual == 0 || actual >= wanted || is_scaled() {
        return None;
    }
    Some(Unmet { field, wanted: wanted.to_string(), actual: actual.to_string(), child: child.clone() })
}

/// The one size of a volume in the spec, if no claim below is as large.
fn storage(context: &Context, resource: &Object, spec: &Value) -> Option<Unmet> {
    static OF_VOLUME: Pattern =
        Pattern::new(r"(?i)(?:storage|persist|volume|disk).*(?:storage|size|capacity)$|\.storage$");
    let mut sizes = Vec::new();
    walk(spec, &mut |path, value| {
        let fields = value.as_object().into_iter().flatten().filter(|_| value["enabled"] != false);
        for (name, size) in fields.filter(|(_, size)| text(size).ends_with(['i', 'G', 'T'])) {
            let field = path.field(name);
            if Quantity::parse(text(size)).is_some() && OF_VOLUME.is_in(&field.to_string()) {
                sizes.push((field, text(size).to_owned()));
            }
        }
    });
    let [(field, wanted)] = <[_; 1]>::try_from(sizes).ok()?;
    let members = || context.below(&resource.key).filter_map(|member| member.lookup.object());
    let set = members().find(|member| member.kind().is("apps", "StatefulSet"))?;
    let requested = |claim: &Value| claim["spec"]["resources"]["requests"]["storage"].as_str().map(str::to_owned);
    let of_member = |member: &Arc<Object>| match &*member.kind().kind {
        "PersistentVolumeClaim" => Vec::from_iter(requested(&context.value(member))),
        "StatefulSet" => {
            items(&context.value(member)["spec"]["volumeClaimTemplates"]).iter().filter_map(requested).collect()
        }
        _ => Vec::new(),
    };
    let bytes = |size: &str| Quantity::parse(size).map(|quantity| quantity.0);
    let actual = match members().flat_map(of_member).max_by_key(|size| bytes(size)) {
        Some(largest) if bytes(&largest) < bytes(&wanted) => largest,
        None if field.to_string().contains("ClaimTemplate")
            && !context.value(set)["spec"].to_string().contains("Claim") =>
        {
            "no claim".to_owned()
        }
        _ => return None,
    };
    Some(Unmet { field, wanted, actual, child: set.clone() })
}

/// An amount of a container that the spec embeds, which no child's container of that name has.
fn in_containers(spec: &Value, templates: &[(Arc<Object>, Value)]) -> Option<Unmet> {
    let mut embedded = Vec::new();
    walk(spec, &mut |path, value| {
        if name_of(path) == "containers" && value["name"].is_string() {
            embedded.push((path.clone(), value));
        }
    });
    let amounts = [("limits", "memory"), ("limits", "cpu"), ("requests", "memory"), ("requests", "cpu")];
    embedded.iter().find_map(|(path, asked)| {
        // Namesakes in the spec may stand for a group that has no Pods.
        if embedded.iter().filter(|(_, other)| other["name"] == asked["name"]).count() > 1 {
            return None;
        }
        let all = templates.iter().flat_map(|(child, pod)| containers(pod).map(move |container| (child, container)));
        let live: Vec<_> = all.filter(|(_, container)| container["name"] == asked["name"]).collect();
        amounts.into_iter().find_map(|(bound, name)| {
            let of = |container: &Value| container["resources"][bound][name].as_str().map(str::to_owned);
            let wanted = of(asked)?;
            if live.iter().filter_map(|(_, container)| of(container)).any(|actual| is_same_amount(&actual, &wanted)) {
                return None;
            }
            let (child, container) = live.first()?;
            let field = path.field("resources").field(bound).field(name);
            Some(Unmet { field, wanted, actual: of(container)?, child: Arc::clone(child) })
        })
    })
}
