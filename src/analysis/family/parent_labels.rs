//! The labels and annotations that tie an object to its parent: those of the project files, and general readings.

use std::sync::LazyLock;

use serde_json::Value;

use crate::analysis::projects::{has_labels, helm, parent_by, value_of};
use crate::analysis::store::Catalog;
use crate::model::object::{GroupKind, Object, ObjectKey, split_api_version};
use crate::model::project::{self, Mark, ParentId, ParentMark};

/// What an object says of its parent.
pub(super) struct ParentClaim {
    pub convention: &'static str,
    pub name: String,
    namespace: Option<String>,
    /// The kind, where a mark names it, with its group if that is named too.
    kind: Option<String>,
    basis: Basis,
    /// The parent only deploys the object, along with much else, so that opening the object does not open its family.
    only_deploys: bool,
}

enum Basis {
    Mark(&'static ParentMark),
    Instance,
    /// A label with this key, which counts if its domain is the parent's group.
    OwnLabel(String),
    Release,
}

/// Each with its project, and whether it is a deployer's. Operators' come first.
static MARKS: LazyLock<Vec<(&str, &ParentMark, bool)>> = LazyLock::new(|| {
    let of_operators = project::all().iter().flat_map(|it| it.parent_marks.iter().map(|mark| (&*it.name, mark, false)));
    let of_deployers = project::deployers().flat_map(|(name, it)| it.marks.iter().map(move |mark| (name, mark, true)));
    of_operators.chain(of_deployers).collect()
});

pub(super) fn claims(object: &Object) -> Vec<ParentClaim> {
    let known = MARKS.iter().filter_map(|&(convention, mark, only_deploys)| {
        let (namespace, name) = parent_by(mark, object)?;
        let kind = match &mark.kind_from {
            Some(mark) => Some(named_kind(&value_of(mark, object)?)),
            None => None,
        };
        Some(ParentClaim { convention, name, namespace, kind, basis: Basis::Mark(mark), only_deploys })
    });
    let mut claims: Vec<_> = known.collect();
    if object.owners.is_empty() {
        claims.extend(by_own_labels(object).chain(by_instance(object)).chain(by_release(object)));
    }
    claims
}

/// `Kind` or `Kind.group`, also from `group/version, Kind=Kind`.
fn named_kind(text: &str) -> String {
    match text.split_once(", Kind=") {
        Some((api_version, kind)) => format!("{kind}.{}", split_api_version(api_version).0),
        None => text.to_owned(),
    }
}

fn by_instance(object: &Object) -> Option<ParentClaim> {
    let name = object.label("app.kubernetes.io/instance")?;
    let manager = object.label("app.kubernetes.io/managed-by")?;
    // Deployers write the same label, for a release that may share its name with a resource.
    let is_deployed = project::all().iter().any(|project| project.managed_by.has_in_any_case(manager));
    (object.kind().is_built_in() && !is_deployed)
        .then(|| ParentClaim::by_name("instance label, a guess", name, Basis::Instance))
}

fn by_own_labels(object: &Object) -> impl Iterator<Item = ParentClaim> {
    const COMMON: &[&str] =
        &["app", "application", "cluster", "component", "database", "instance", "release", "service"];
    let own = object.labels().filter(|(key, _)| !key.contains("kubernetes.io/") && !COMMON.contains(key));
    own.map(|(key, name)| ParentClaim::by_name("the operator's label", name, Basis::OwnLabel(key.to_owned())))
}

fn by_release(object: &Object) -> Option<ParentClaim> {
    let claim = ParentClaim::by_name("the release that it runs", &helm::release_or_hook_of(object)?, Basis::Release);
    Some(ParentClaim { namespace: helm::release_namespace(object).map(String::from), only_deploys: true, ..claim })
}

/// Whether a key such as `db.example.io/cluster-name` or `db-cluster` can name a resource of this kind.
fn names_kind(key: &str, kind: &GroupKind) -> bool {
    let Some((domain, word)) = key.split_once('/') else {
        return key.replace(['-', '_'], "").eq_ignore_ascii_case(&kind.kind);
    };
    let is_within = |inner: &str, outer: &str| inner.strip_suffix(outer).is_some_and(|rest| rest.ends_with('.'));
    let word = word.to_ascii_lowercase().replace(['-', '_', '.'], "");
    let word = word.strip_suffix("name").unwrap_or(&word);
    (domain == &*kind.group || is_within(domain, &kind.group) || is_within(&kind.group, domain))
        && (matches!(word, "" | "cluster" | "instance" | "owner" | "parent" | "cr")
            || kind.kind.to_ascii_lowercase().ends_with(word))
}

/// The names by which marks may refer to an object.
pub(super) fn names(parent: &Object) -> Vec<String> {
    let ids = MARKS.iter().filter_map(|(_, mark, _)| id(mark.id.as_ref()?, parent));
    [parent.name().to_owned()].into_iter().chain(ids).chain(helm::release_run_by(parent)).collect()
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
    fn by_name(convention: &'static str, name: &str, basis: Basis) -> Self {
        Self { convention, name: name.to_owned(), namespace: None, kind: None, basis, only_deploys: false }
    }

    /// Whether the mark means something even while its parent is not seen.
    pub fn stands_alone(&self) -> bool {
        !matches!(self.basis, Basis::OwnLabel(_))
    }

    pub fn leads_up(&self, child: &Object) -> bool {
        // Users label their own Jobs for a queue.
        let may_be_users = matches!(self.basis, Basis::OwnLabel(_)) && &*child.kind().group == "batch";
        !self.only_deploys && child.kind().is_built_in() && !may_be_users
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
        let is_named = parent.name() == self.name;
        let right_kind = match &self.basis {
            Basis::Mark(ParentMark { id: Some(rule), .. }) => id(rule, parent).as_ref() == Some(&self.name),
            Basis::Mark(mark) => is_named && mark.groups.has(&kind.group) && self.allows_kind(mark, kind),
            Basis::Instance => is_named && !kind.is_built_in(),
            // Users put such labels on resources of the same group, as on a backup, which are no children.
            Basis::OwnLabel(key) => {
                is_named && !kind.is_built_in() && kind.group != child.kind().group && names_kind(key, kind)
            }
            Basis::Release => helm::release_run_by(parent).as_ref() == Some(&self.name),
        };
        let is_declared = matches!(self.basis, Basis::Mark(_));
        let right_place = match (&self.namespace, parent.namespace()) {
            (Some(named), place) => place == Some(named),
            (None, None) => is_declared || matches!(self.basis, Basis::OwnLabel(_)),
            (None, place) => place == child.namespace() || (is_declared && self.only_deploys),
        };
        right_kind && right_place && child.key != parent.key
    }

    fn allows_kind(&self, mark: &ParentMark, kind: &GroupKind) -> bool {
        match (&mark.kinds, &self.kind) {
            (Some(kinds), _) => kinds.has_in_any_case(&kind.kind),
            (None, Some(named)) => {
                named.eq_ignore_ascii_case(&kind.kind)
                    || named.trim_end_matches('.').eq_ignore_ascii_case(&kind.to_string())
            }
            (None, None) => !kind.is_built_in(),
        }
    }
}
