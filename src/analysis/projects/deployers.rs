//! Which tool deploys an object, by its managers and marks.

use super::{parent_by, value_of};
use crate::model::fields::ManagedEntry;
use crate::model::object::{GroupKind, Object, ObjectKey};
use crate::model::project::{self, Deployer, ParentMark};

/// The deployer that writes under a manager's name, with the name of its project.
pub fn of_manager(manager: &str) -> Option<(&'static str, &'static Deployer)> {
    project::deployers().find(|(_, deployer)| deployer.managers.has(manager))
}

/// Whether a manager's applies always take the fields of others.
pub fn forces(manager: &str) -> bool {
    of_manager(manager).is_some_and(|(_, deployer)| deployer.forces)
}

/// For each deployer that has one, its project and the option that makes it apply on the server side.
pub fn server_side_options() -> impl Iterator<Item = (&'static str, &'static str)> {
    project::deployers().filter_map(|(name, deployer)| Some((name, deployer.server_side_option.as_deref()?)))
}

fn own_marks(deployer: &Deployer) -> impl Iterator<Item = &ParentMark> {
    deployer.marks.iter().filter(|mark| !mark.shared)
}

/// Whether this is the key of a label or an annotation by which one deployer, and nobody else, marks its objects.
pub fn is_mark(key: &str) -> bool {
    let mut marks = project::deployers().flat_map(|(_, deployer)| own_marks(deployer));
    marks.any(|mark| mark.name_from.key() == key || mark.namespace_from.as_ref().is_some_and(|mark| mark.key() == key))
}

/// The deployers whose marks an object has, each with the name of its project.
pub fn marked_on(object: &Object) -> impl Iterator<Item = (&'static str, &'static Deployer)> {
    project::deployers().filter(|(_, deployer)| own_marks(deployer).any(|mark| parent_by(mark, object).is_some()))
}

/// The tool that wrote last, since an object that has moved to another keeps the marks of the first.
pub fn last_to_write(object: &Object, entries: &[ManagedEntry]) -> Option<&'static Deployer> {
    let writers = entries.iter().filter_map(|entry| Some((entry.time, of_manager(&entry.manager.name)?.1)));
    let marked = || marked_on(object).map(|(_, deployer)| deployer).find(|deployer| !deployer.managers.is_empty());
    writers.max_by_key(|(time, _)| *time).map(|(_, deployer)| deployer).or_else(marked)
}

/// The deployer's resource that an object's marks name. Where they have no place for a namespace, it is a guess.
pub fn parent(deployer: &Deployer, object: &Object) -> Option<ObjectKey> {
    own_marks(deployer).find_map(|mark| {
        let kind = GroupKind::new(mark.groups.only()?, mark.kinds.as_ref()?.only()?);
        let (namespace, name) = parent_by(mark, object)?;
        Some(ObjectKey::new(kind, namespace.as_deref().or(object.namespace()), &name))
    })
}

/// The namespace of the deployer's resource, if an object's marks give it.
pub fn parent_namespace(deployer: &Deployer, object: &Object) -> Option<String> {
    own_marks(deployer).find_map(|mark| Some(value_of(mark.namespace_from.as_ref()?, object)?.into_owned()))
}

/// Whether resources of this kind only deploy what they are given.
pub fn is_deployer(kind: &GroupKind) -> bool {
    let mut marks = project::deployers().flat_map(|(_, deployer)| &deployer.marks);
    marks.any(|mark| {
        mark.groups.has(&kind.group) && mark.kinds.as_ref().is_some_and(|kinds| kinds.has_in_any_case(&kind.kind))
    })
}
