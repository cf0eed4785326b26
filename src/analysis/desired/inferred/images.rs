//! Images, and the versions in their tags.

use std::sync::Arc;

use serde_json::Value;

use super::children::{Child, ChildContainer};
use super::parts::Part;
use super::{Matter, Pair, Tie};
use crate::analysis::desired::spec::{self, repository, tag};
use crate::model::fields::FieldPath;
use crate::model::object::{Object, text};
use crate::model::text::Pattern;

static VERSION: Pattern = Pattern::new(r"\d+(?:\.\d+)+");

/// `db:16.1` is in `mirror/db:16.1-alpine`, and not in `db:16.10`.
fn has_whole(image: &str, part: &str) -> bool {
    image.split(part).skip(1).any(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// An operator may add a registry before an image, and a suffix or a digest after it. Admission may give a Pod a mirror.
fn runs(container: ChildContainer, wanted: &str) -> bool {
    let is_pod = container.child.object.kind().is_pod();
    let name = if is_pod { wanted.rsplit('/').next().unwrap_or(wanted) } else { wanted };
    has_whole(container.image(), name.trim_start_matches("docker.io/").trim_start_matches("library/"))
}

/// A digest does not tell which tag it was found under.
fn is_resolved(container: ChildContainer, wanted: &str) -> bool {
    container.image().contains('@') && !wanted.contains('@')
}

fn pair(matter: Matter, tie: Tie, field: &FieldPath, wanted: &str, container: ChildContainer, is_met: bool) -> Pair {
    let (child, path) = (container.child.object.clone(), container.path().field("image"));
    let actual = Some(container.image().into());
    Pair { matter, tie, field: field.clone(), wanted: wanted.into(), child, path, actual, is_met }
}

/// The image or the version of one part, against its children.
pub(super) fn of(part: &Part, spec: &Value) -> Vec<Pair> {
    let image = Some(text(&part.value["image"])).filter(|image| !tag(image).is_empty() && !image.contains(['{', '$']));
    let of_child = |child: &&Child| match image {
        Some(wanted) => {
            let found = part.containers(child).find(|container| runs(*container, wanted));
            let main = part.containers(child).next().filter(|main| !is_resolved(*main, wanted));
            let field = part.path.field("image");
            Some(pair(Matter::Image, part.tie, &field, wanted, found.or(main)?, found.is_some()))
        }
        None => version(part, child, spec),
    };
    let mut pairs: Vec<_> = part.children.iter().filter_map(of_child).collect();
    // A part's image may be for a Job that has gone. One of another repository counts only in a container of that name.
    let is_same_program = |pair: &Pair| {
        let program = |image: &Value| repository(text(image)).rsplit('/').next().map(str::to_owned);
        pair.actual.as_ref().and_then(program) == program(&pair.wanted)
    };
    pairs.retain(|pair| pair.is_met || part.is_container() || is_same_program(pair));
    pairs
}

fn numbers(version: &str) -> Vec<u64> {
    version.split('.').filter_map(|number| number.parse().ok()).collect()
}

/// Some operators map a version to other tags, so the tag must hold a near version of the same form.
fn version(part: &Part, child: &Child, spec: &Value) -> Option<Pair> {
    let name = ["version", "imageTag", "tag"].into_iter().find(|name| part.value[name].is_string())?;
    let wanted = VERSION.first(text(&part.value[name]))?.whole();
    let (field, main) = (part.path.field(name), part.containers(child).next()?);
    if let Some(found) = part.containers(child).find(|container| has_whole(tag(container.image()), wanted)) {
        return Some(pair(Matter::Version, part.tie, &field, found.image(), found, true));
    }
    let is_near = |other: &&str| match (numbers(other).as_slice(), numbers(wanted).as_slice()) {
        ([major, rest @ ..], [asked, more @ ..]) => rest.len() == more.len() && major.abs_diff(*asked) <= 1,
        _ => false,
    };
    let old = VERSION.all(tag(main.image())).map(|found| found.whole()).filter(is_near).last()?;
    // The spec may keep a part on another version.
    if is_resolved(main, wanted) || spec.to_string().contains(old) {
        return None;
    }
    let image = format!("{}:{}", repository(main.image()), tag(main.image()).replace(old, wanted));
    Some(pair(Matter::Version, part.tie, &field, &image, main, false))
}

/// Each image of the spec that no child has, where one runs another tag of it. It may stand in any part.
pub(super) fn by_repository(spec: &Value, children: &[Child]) -> Vec<Pair> {
    let (asked, containers) = (spec::images(spec), children.iter().flat_map(Child::containers));
    let mut pairs = Vec::new();
    for (field, wanted) in &asked {
        let is_met = containers.clone().any(|container| runs(container, wanted));
        let is_rival = |container: ChildContainer| {
            repository(container.image()) == repository(wanted)
                && !is_resolved(container, wanted)
                && asked.iter().all(|(_, other)| other != container.image())
        };
        let paired = containers.clone().filter(|one| if is_met { runs(*one, wanted) } else { is_rival(*one) });
        pairs.extend(paired.map(|container| pair(Matter::Image, Tie::Repository, field, wanted, container, is_met)));
    }
    pairs
}

/// The containers that run an older tag of the operator's own image, which the spec does not ask for.
pub(super) fn lagging_sidecars(resource: &Object, below: &[&Arc<Object>], operator: &Arc<Object>) -> Vec<Pair> {
    let (workload, children) = (Child::all(resource, &[operator]), Child::all(resource, below));
    let (spec, mut pairs) = (resource.value()["spec"].to_string(), Vec::new());
    let version = |container: ChildContainer| VERSION.first(tag(container.image())).map(|found| numbers(found.whole()));
    // Its other containers, such as a proxy for its metrics, are not its own program.
    for own in workload.iter().filter_map(|workload| workload.containers().max_by_key(|one| is_program(*one, operator)))
    {
        let is_behind = |container: &ChildContainer| {
            repository(container.image()) == repository(own.image())
                && version(*container).is_some_and(|old| Some(old) < version(own))
                && !spec.contains(tag(container.image()))
        };
        let (behind, field) =
            (children.iter().flat_map(Child::containers).filter(is_behind), own.path().field("image"));
        pairs.extend(behind.map(|one| pair(Matter::Image, Tie::OperatorImage, &field, own.image(), one, false)));
    }
    pairs
}

fn is_program(container: ChildContainer, operator: &Object) -> (bool, bool) {
    let name = container.name();
    let is_first = container.child.containers().next().is_some_and(|first| first.name() == name);
    (name.contains("manager") || name.contains("operator") || operator.name().contains(name), is_first)
}

/// Whether the spec has a version such as 16.4 that is in no image below.
pub fn has_unseen_version(resource: &Object, below: &[&Arc<Object>]) -> bool {
    if below.is_empty() {
        return false;
    }
    let value = resource.value();
    let version = text(&value["spec"]["version"]).trim_start_matches('v');
    let children = if version.contains('.') { Child::all(resource, below) } else { Vec::new() };
    let shows = |container: ChildContainer| is_resolved(container, version) || has_whole(container.image(), version);
    !children.is_empty() && !children.iter().flat_map(Child::containers).any(shows)
}
