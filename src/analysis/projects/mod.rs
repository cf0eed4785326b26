//! What the project files say of an object, and the code of the three projects that data cannot describe.

pub mod deployers;
pub mod helm;
pub mod kopf;
pub mod olm;
pub mod pause;

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::model::object::{GroupKind, Object};
use crate::model::project::{self, KindEntry, Mark, MarkFormat, OperatorMarks, ParentMark, Words};

/// Each entry that speaks of a kind, with the name of its project.
pub fn about(kind: &GroupKind) -> impl Iterator<Item = (&'static str, &'static KindEntry)> {
    project::about(&kind.group, &kind.kind)
}

/// The names and labels of the workload that reconciles a kind, with the name of the project that gives them.
pub fn operator_marks(kind: &GroupKind) -> impl Iterator<Item = (&'static str, &'static OperatorMarks)> {
    about(kind).filter_map(|(name, entry)| Some((name, entry.operator.as_ref()?)))
}

/// The project by whose file this workload is the operator of a kind. Its metadata will do.
pub fn operator_by_file(workload: &Object, kind: &GroupKind) -> Option<&'static str> {
    let is_it = |marks: &OperatorMarks| {
        marks.names.has(workload.name()) || (!marks.labels.is_empty() && has_labels(workload, &marks.labels))
    };
    operator_marks(kind).find_map(|(name, marks)| is_it(marks).then_some(name))
}

/// Whether a container is one that some project adds to other programs' Pods.
pub fn is_sidecar(container: &str) -> bool {
    project::all().iter().any(|project| project.sidecars.has(container))
}

/// Whether some project adds this label or annotation to a manifest as it sends it.
pub fn is_added_key(key: &str) -> bool {
    deployers::is_mark(key) || project::all().iter().any(|project| project.added_keys.has(key))
}

pub fn has_labels(object: &Object, labels: &BTreeMap<String, Words>) -> bool {
    labels.iter().all(|(key, words)| object.label(key).is_some_and(|value| words.has(value)))
}

pub fn value_of<'a>(mark: &Mark, object: &'a Object) -> Option<Cow<'a, str>> {
    match mark {
        Mark::Label(key) => object.label(key).map(Cow::Borrowed),
        Mark::Annotation(key) => object.annotation(key),
    }
}

/// The namespace, if it is given, and the name of the parent that a mark names.
pub fn parent_by(mark: &ParentMark, object: &Object) -> Option<(Option<String>, String)> {
    let mut name = value_of(&mark.name_from, object)?;
    if let Some((parent, tracked)) = name.split_once(':').filter(|_| mark.format == MarkFormat::TrackingId) {
        // Controllers copy annotations, so an id counts only on the object that it names.
        let has_own_kind = tracked.starts_with(&format!("{}/{}:", object.kind().group, object.kind().kind));
        if !has_own_kind || !tracked.ends_with(&format!("/{}", object.name())) {
            return None;
        }
        name = parent.replace('_', "/").into();
    }
    let apart = mark.namespace_from.as_ref().and_then(|mark| value_of(mark, object));
    let (namespace, name) =
        name.split_once('/').map_or((apart.as_deref(), &*name), |(first, rest)| (Some(first), rest));
    Some((namespace.filter(|namespace| !namespace.is_empty()).map(str::to_owned), name.to_owned()))
}
