//! The labels and annotations that tie an object to its parent: those of the project files, and one guess.

use serde_json::Value;

use crate::analysis::projects::{has_labels, parent_by, value_of};
use crate::analysis::store::Catalog;
use crate::model::object::{Object, ObjectKey, split_api_version};
use crate::model::project::{self, Mark, ParentId, ParentMark};

const GUESS: &str = "instance label, a guess";

/// What an object says of its parent.
pub(super) struct ParentClaim {
    pub convention: &'static str,
    pub name: String,
    namespace: Option<String>,
    /// The kind, where a mark names it, with its group if that is named too.
    kind: Option<String>,
    /// None for the guess.
    mark: Option<&'static ParentMark>,
    /// The parent only deploys the object, along with much else, so that opening the object does not open its family.
    only_deploys: bool,
}

/// Each with its project, and whether it is a deployer's. Operators' come first.
fn marks() -> impl Iterator<Item = (&'static str, &'static ParentMark, bool)> {
    let of_operators = project::all().iter().flat_map(|it| it.parent_marks.iter().map(|mark| (&*it.name, mark, false)));
    of_operators.chain(project::deployers().flat_map(|(name, it)| it.marks.iter().map(move |mark| (name, mark, true))))
}

pub(super) fn claims(object: &Object) -> Vec<ParentClaim> {
    if object.labels().next().is_none() && object.annotation_keys().next().is_none() {
        return Vec::new();
    }
    let known = marks().filter_map(|(convention, mark, only_deploys)| {
        let (namespace, name) = parent_by(mark, object)?;
        let kind = match &mark.kind_from {
            Some(mark) => Some(named_kind(&value_of(mark, object)?)),
            None => None,
        };
        Some(ParentClaim { convention, name, namespace, kind, mark: Some(mark), only_deploys })
    });
    known.chain(guess(object)).collect()
}

/// `Kind` or `Kind.group`, also from `group/version, Kind=Kind`.
fn named_kind(text: &str) -> String {
    match text.split_once(", Kind=") {
        Some((api_version, kind)) => format!("{kind}.{}", split_api_version(api_version).0),
        None => text.to_owned(),
    }
}

fn guess(object: &Object) -> Option<ParentClaim> {
    let name = object.label("app.kubernetes.io/instance")?.to_owned();
    let manager = object.label("app.kubernetes.io/managed-by")?;
    // Deployers write the same label, for a release that may share its name with a resource.
    let is_deployed = || project::all().iter().any(|project| project.managed_by.has_in_any_case(manager));
    if !object.kind().is_built_in() || !object.owners.is_empty() || is_deployed() {
        return None;
    }
    Some(ParentClaim { convention: GUESS, name, namespace: None, kind: None, mark: None, only_deploys: false })
}

/// The names by which marks may refer to an object.
pub(super) fn names(parent: &Object) -> Vec<String> {
    let ids = marks().filter_map(|(_, mark, _)| id(mark.id.as_ref()?, parent));
    [parent.name().to_owned()].into_iter().chain(ids).collect()
}

fn id(rule: &ParentId, parent: &Object) -> Option<String> {
    if !has_labels(parent, &rule.labels) {
        return None;
    }
    let text = match rule.path.mark() {
        Some(mark @ Mark::Label(_)) => value_of(&mark, parent)?.into_owned(),
        _ => rule.path.text(&parent.value())?.to_owned(),
    };
    match &rule.json_field {
        Some(field) => Some(serde_json::from_str::<Value>(&text).ok()?[field].as_str()?.to_owned()),
        None => Some(text),
    }
}

impl ParentClaim {
    pub fn leads_up(&self, child: &Object) -> bool {
        !self.only_deploys && child.kind().is_built_in()
    }

    /// Where the parent stands, if the claim says so in full.
    pub fn place(&self, catalog: &Catalog) -> Option<ObjectKey> {
        let (resource, _) = catalog.resolve(self.kind.as_ref()?.trim_end_matches('.')).ok()?;
        let namespace = if resource.namespaced { Some(self.namespace.as_deref()?) } else { None };
        Some(ObjectKey::new(resource.kind.clone(), namespace, &self.name))
    }

    /// Whether an object that goes by the claim's name is the one meant.
    pub fn fits(&self, child: &Object, parent: &Object) -> bool {
        let kind = parent.kind();
        let is_named = parent.name() == self.name && self.mark.is_none_or(|mark| mark.groups.has(&kind.group));
        let right_kind = match (self.mark, &self.kind) {
            (Some(ParentMark { id: Some(rule), .. }), _) => id(rule, parent).as_ref() == Some(&self.name),
            (Some(ParentMark { kinds: Some(kinds), .. }), _) => is_named && kinds.has(&kind.kind),
            (_, Some(named)) => {
                let with_group = || named.trim_end_matches('.').eq_ignore_ascii_case(&kind.to_string());
                is_named && (named.eq_ignore_ascii_case(&kind.kind) || with_group())
            }
            (_, None) => is_named && !kind.is_built_in(),
        };
        let right_place = match (&self.namespace, parent.namespace()) {
            (Some(named), place) => place == Some(named),
            (None, None) => self.mark.is_some(),
            (None, place) => place == child.namespace() || self.only_deploys,
        };
        right_kind && right_place && child.key != parent.key
    }
}
