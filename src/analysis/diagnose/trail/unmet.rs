//! A value that a resource's spec asks for and its children lack. Nothing declares which child a field is for, so a pair is
//! made only where little else could be meant.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::analysis::diagnose::Context;
use crate::analysis::diagnose::facts::{PROGRESS_DEADLINE, is_older, last_write};
use crate::analysis::diagnose::trail::spec::{self, containers, repository};
use crate::analysis::family::pod_spec_path;
use crate::model::fields::{FieldPath, Segment};
use crate::model::object::quantity::Quantity;
use crate::model::object::{Object, items, text};
use crate::model::text::Pattern;

#[derive(Clone)]
pub struct Unmet {
    pub field: FieldPath,
    pub wanted: String,
    pub actual: String,
    pub child: Arc<Object>,
}

impl Unmet {
    fn new(field: &FieldPath, wanted: &str, actual: &str, child: &Arc<Object>) -> Self {
        Self { field: field.clone(), wanted: wanted.to_owned(), actual: actual.to_owned(), child: child.clone() }
    }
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

pub fn find(context: &Context, resource: &Object) -> Option<Unmet> {
    let pairing = Pairing::of(context, resource);
    let steps: [fn(&Pairing) -> Option<Unmet>; 6] = [
        |pairing| pairing.image(),
        |pairing| pairing.half_done(),
        |pairing| pairing.embedded_amount(),
        |pairing| pairing.request("memory").or_else(|| pairing.request("cpu")),
        |pairing| pairing.storage(),
        |pairing| pairing.replicas(),
    ];
    steps.iter().find_map(|step| step(&pairing))
}

/// Whether the spec has a version such as 16.4 that is in no image below. Some operators map versions to other tags.
pub fn has_unseen_version(context: &Context, resource: &Object) -> bool {
    let pairing = Pairing::of(context, resource);
    let version = text(&pairing.spec["version"]).trim_start_matches('v');
    let images: Vec<_> = pairing.containers().map(|(_, container)| text(&container["image"])).collect();
    version.contains('.')
        && !images.is_empty()
        && !images.iter().any(|image| image.contains('@') || has_whole(image, version))
}

/// `db:16.1` is in `mirror/db:16.1-alpine`, and not in `db:16.10`.
fn has_whole(image: &str, part: &str) -> bool {
    image.split(part).skip(1).any(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
}

fn bytes(amount: &str) -> Option<impl Ord + use<>> {
    Quantity::parse(amount).map(|quantity| quantity.0)
}

/// Admission changes a Pod's amounts, and raises those of a template. That is no fault while the child is well.
fn may_be_adjusted(child: &Object, wanted: &str, actual: &str) -> bool {
    !child.health.is_troubled() && (child.kind().is_pod() || bytes(actual) > bytes(wanted))
}

/// A copy without the parts that are turned off, and without a chart's values, which may be for anything.
fn in_force(value: &Value) -> Value {
    match value {
        Value::Object(_) if value["enabled"] == false || !text(&value["existingClaim"]).is_empty() => Value::Null,
        Value::Object(fields) => {
            let own = fields.iter().filter(|(name, _)| *name != "values");
            own.map(|(name, field)| (name.clone(), in_force(field))).collect()
        }
        Value::Array(items) => items.iter().map(in_force).collect(),
        other => other.clone(),
    }
}

struct Pairing<'a> {
    context: &'a Context<'a>,
    resource: &'a Object,
    spec: Value,
    /// The workloads below the resource and the Pods that it runs by itself, each with its Pod's spec.
    children: Vec<(Arc<Object>, Value)>,
}

impl<'a> Pairing<'a> {
    fn of(context: &'a Context, resource: &'a Object) -> Self {
        let is_top = |child: &&Arc<Object>| {
            let is_bare = || child.controller().is_some_and(|owner| !owner.group_kind().is_built_in());
            child.deleting_since.is_none() && (child.kind().is_workload() || (child.kind().is_pod() && is_bare()))
        };
        let with_pod = |child: &Arc<Object>| {
            Some((child.clone(), pod_spec_path(child.kind())?.get(&context.value(child))?.clone()))
        };
        let own = context.below(&resource.key).filter(|member| member.link.is_descent());
        let children: Vec<_> =
            own.filter_map(|member| member.lookup.object()).filter(is_top).filter_map(with_pod).collect();
        let spec = if children.is_empty() { Value::Null } else { in_force(&context.value(resource)["spec"]) };
        Self { context, resource, spec, children }
    }

    fn containers(&self) -> impl Iterator<Item = (&Arc<Object>, &Value)> {
        self.children.iter().flat_map(|(child, pod)| containers(pod).map(move |container| (child, container)))
    }

    /// An image that no child has, where one runs another tag of it.
    fn image(&self) -> Option<Unmet> {
        let asked = spec::images(&self.spec);
        asked.iter().find_map(|(field, wanted)| {
            // An operator may add a registry before the image, and a suffix or a digest after it.
            if self.containers().any(|(_, container)| has_whole(text(&container["image"]), wanted)) {
                return None;
            }
            let is_rival = |actual: &str| {
                repository(actual) == repository(wanted)
                    && !actual.contains('@')
                    && asked.iter().all(|(_, other)| other != actual)
            };
            let (child, container) = self.containers().find(|(_, container)| is_rival(text(&container["image"])))?;
            Some(Unmet::new(field, wanted, text(&container["image"]), child))
        })
    }

    /// A version that one workload got long ago, while another that runs the same program has not.
    fn half_done(&self) -> Option<Unmet> {
        let wanted = self.spec["version"].as_str().filter(|version| version.len() > 2)?;
        let mains = || self.children.iter().map(|(child, pod)| (child, text(&pod["containers"][0]["image"])));
        let tag = |image: &str| image.get(repository(image).len() + 1..).unwrap_or_default().to_owned();
        let (_, done) = mains().find(|(_, image)| has_whole(&tag(image), wanted))?;
        let is_behind = |image: &str| {
            // The spec may keep a part on another version.
            repository(image) == repository(done)
                && !has_whole(image, wanted)
                && !image.contains('@')
                && !self.spec.to_string().contains(&tag(image))
        };
        let (child, actual) = mains().find(|(_, image)| is_behind(image))?;
        let moved = mains().filter_map(|(child, _)| last_write(self.context, child, "spec")).max()?;
        is_older(self.context, Some(moved), PROGRESS_DEADLINE)
            .then(|| Unmet::new(&FieldPath::of(["spec", "version"]), wanted, actual, child))
    }

    /// An amount of a container that the spec embeds, which no child's container of that name has.
    fn embedded_amount(&self) -> Option<Unmet> {
        let mut embedded = Vec::new();
        spec::walk(&self.spec, &mut |path, value| {
            if spec::name_of(path) == "containers" && value["name"].is_string() {
                embedded.push((path.clone(), value));
            }
        });
        let amounts = [("limits", "memory"), ("limits", "cpu"), ("requests", "memory"), ("requests", "cpu")];
        embedded.iter().find_map(|(path, asked)| {
            // Namesakes in the spec may stand for a group that has no Pods.
            if embedded.iter().filter(|(_, other)| other["name"] == asked["name"]).count() > 1 {
                return None;
            }
            let live: Vec<_> = self.containers().filter(|(_, container)| container["name"] == asked["name"]).collect();
            amounts.into_iter().find_map(|(bound, name)| {
                let wanted = asked["resources"][bound][name].as_str()?;
                let has = |(_, container): &(_, &Value)| {
                    spec::is_same_amount(text(&container["resources"][bound][name]), wanted)
                };
                let (child, container) = live.first().filter(|_| !live.iter().any(has))?;
                let actual = container["resources"][bound][name].as_str()?;
                let field = path.field("resources").field(bound).field(name);
                (!may_be_adjusted(child, wanted, actual)).then(|| Unmet::new(&field, wanted, actual, child))
            })
        })
    }

    /// With several requests in the spec, or several children, nothing tells which belongs to which.
    fn request(&self, name: &str) -> Option<Unmet> {
        let [(field, wanted)] = <[_; 1]>::try_from(spec::amounts(&self.spec, "requests", name)).ok()?;
        let [(child, pod)] = self.children.as_slice() else { return None };
        let has = |container: &Value| spec::is_same_amount(text(&container["resources"]["requests"][name]), &wanted);
        let actual = pod["containers"][0]["resources"]["requests"][name].as_str()?;
        let is_its = is_for(&field, child) || (child.health.is_troubled() && items(&pod["containers"]).len() == 1);
        (is_its && !containers(pod).any(has) && !may_be_adjusted(child, &wanted, actual))
            .then(|| Unmet::new(&field, &wanted, actual, child))
    }

    /// The one size of a volume in the spec, if no claim below is as large.
    fn storage(&self) -> Option<Unmet> {
        static OF_VOLUME: Pattern =
            Pattern::new(r"(?i)(?:storage|persist|volume|disk).*(?:storage|size|capacity)$|\.storage$");
        let mut sizes = Vec::new();
        spec::walk(&self.spec, &mut |path, value| {
            let size = text(value);
            if size.ends_with(['i', 'G', 'T']) && bytes(size).is_some() && OF_VOLUME.is_in(path.to_string()) {
                sizes.push((path.clone(), size));
            }
        });
        let [(field, wanted)] = <[_; 1]>::try_from(sizes).ok()?;
        let mut children = self.children.iter().map(|(child, _)| child);
        let set = children.find(|child| child.kind().is("apps", "StatefulSet") && is_for(&field, child))?;
        let requested = |claim: &Value| claim["spec"]["resources"]["requests"]["storage"].as_str().map(str::to_owned);
        let of_member = |member: &Arc<Object>| match &*member.kind().kind {
            "PersistentVolumeClaim" => Vec::from_iter(requested(&self.context.value(member))),
            "StatefulSet" => items(&self.context.value(member)["spec"]["volumeClaimTemplates"])
                .iter()
                .filter_map(requested)
                .collect(),
            _ => Vec::new(),
        };
        let members = self.context.below(&self.resource.key).filter_map(|member| member.lookup.object());
        let has_no_claim = || !self.context.value(set)["spec"].to_string().contains("Claim");
        match members.flat_map(of_member).max_by_key(|size| bytes(size)) {
            Some(largest) if bytes(&largest) < bytes(wanted) => Some(Unmet::new(&field, wanted, &largest, set)),
            None if field.to_string().contains("ClaimTemplate") && has_no_claim() => {
                Some(Unmet::new(&field, wanted, "no claim", set))
            }
            _ => None,
        }
    }

    /// The count at the top of the spec, if the only workload has fewer and nothing else scales it.
    fn replicas(&self) -> Option<Unmet> {
        let [(child, _)] = self.children.as_slice() else { return None };
        let (wanted, actual) =
            self.spec["replicas"].as_i64().zip(self.context.value(child)["spec"]["replicas"].as_i64())?;
        let field = FieldPath::of(["spec", "replicas"]);
        let is_scaled = || {
            let by_scale =
                self.context.ownership(child).holders(&field).iter().any(|entry| entry.manager.subresource.is_some());
            by_scale || self.spec.to_string().to_lowercase().contains("scal")
        };
        (0 < actual && actual < wanted && !is_scaled())
            .then(|| Unmet::new(&field, &wanted.to_string(), &actual.to_string(), child))
    }
}

/// Whether a field is in no section for some other part, as `spec.pooler.resources` is for the pooler.
fn is_for(field: &FieldPath, child: &Object) -> bool {
    static PLAIN: Pattern = Pattern::new(
        r"(?i)^(?:spec|resources|requests|memory|cpu|size|capacity|pod|template|data)$|storage|persist|volume|disk|pvc",
    );
    let mut sections = field.segments().iter().filter_map(Segment::as_field);
    sections.all(|section| PLAIN.is_in(section) || child.name().contains(&section.to_lowercase()))
}
