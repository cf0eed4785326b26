//! What the admin asks for, and what is offered when that is not the best way.

use std::sync::Arc;

use serde_json::Value;

use super::Repair;
use crate::analysis::diff::Change;
use crate::model::fields::FieldPath;
use crate::model::object::{Object, ObjectKey};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatchType {
    Strategic,
    Merge,
    Json,
}

#[derive(Clone)]
pub enum Intent {
    /// Whatever differs between the masked object that was shown and its edited copy.
    Edit {
        shown: Arc<Object>,
        edited: Arc<Value>,
    },
    /// Sets one field, or removes it.
    Set {
        shown: Arc<Object>,
        path: FieldPath,
        value: Option<Value>,
    },
    /// One change of a diff. Its masked values are looked up in `manifest`.
    Change {
        shown: Arc<Object>,
        change: Change,
        manifest: Option<Arc<Value>>,
    },
    Patch {
        object: ObjectKey,
        version: Option<String>,
        kind: PatchType,
        patch: Arc<Value>,
    },
    /// Whole manifests, each of which names its namespace if it has one.
    Apply {
        manifests: Vec<Arc<Value>>,
        manager: Option<String>,
        force_conflicts: bool,
    },
    /// Takes back the last write, or the one that many before it.
    Undo {
        skip: usize,
    },
    Repair(Repair),
}

/// Says nothing of the content, which may be a Secret's.
impl std::fmt::Debug for Intent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.title())
    }
}

impl Intent {
    /// The same apply, taking the fields that others manage.
    pub(crate) fn forcing_conflicts(&self) -> Option<Self> {
        let (manifests, manager) = match self {
            Self::Apply { manifests, manager, .. } => (manifests.clone(), manager.clone()),
            Self::Repair(Repair::Apply { manifests }) => (manifests.clone(), None),
            _ => return None,
        };
        Some(Self::Apply { manifests, manager, force_conflicts: true })
    }

    pub fn title(&self) -> &'static str {
        match self {
            Self::Edit { .. } => "Edit",
            Self::Set { .. } | Self::Patch { .. } | Self::Repair(Repair::Set { .. }) => "Patch",
            Self::Change { .. } => "Apply one change",
            Self::Apply { .. } | Self::Repair(Repair::Apply { .. }) => "Apply",
            Self::Undo { .. } => "Undo",
            Self::Repair(Repair::Recreate { .. }) => "Recreate",
            Self::Repair(Repair::DropManager { .. }) => "Drop a manager",
            Self::Repair(Repair::RemoveFieldsOf { .. }) => "Remove a manager's fields",
            Self::Repair(Repair::HandBack { .. }) => "Hand fields back",
            Self::Repair(Repair::MigrateStoredVersions { .. }) => "Migrate stored versions",
            Self::Repair(Repair::Grant { .. }) => "Grant rights",
            Self::Repair(Repair::Replace { .. }) => "Replace",
            Self::Repair(Repair::Restart { .. }) => "Restart",
            Self::Repair(Repair::RollBack { .. }) => "Roll back",
            Self::Repair(Repair::Reconcile { .. }) => "Ask for a reconcile",
            Self::Repair(Repair::Several(_)) => "Repair",
            Self::Repair(Repair::Restore { .. }) => "Restore",
            Self::Repair(Repair::RemoveFinalizer { .. }) => "Remove a finalizer",
            Self::Repair(Repair::Pause { .. }) => "Pause",
            Self::Repair(Repair::Resume { .. }) => "Resume",
        }
    }
}

#[derive(Clone, Debug)]
pub enum Suggested {
    Open(ObjectKey),
    /// The admin types the change, of one field or of the whole object.
    Edit(ObjectKey, Option<FieldPath>),
    /// A command for a shell.
    Copy(String),
    Write(Intent),
}

#[derive(Clone, Debug)]
pub struct Offer {
    pub label: String,
    pub choice: Suggested,
}

impl Offer {
    pub fn edit(object: &ObjectKey, field: Option<FieldPath>) -> Self {
        let label = match &field {
            Some(field) => format!("Change {} of {}", end_of(field), object.short()),
            None => format!("Edit {}", object.short()),
        };
        Self { label, choice: Suggested::Edit(object.clone(), field) }
    }

    pub(crate) fn replace(object: &Arc<Object>) -> Self {
        let keeping = if object.kind().is_pod() { "" } else { " but not its Pods" };
        let label = format!("Delete {}{keeping}, to have it made again", object.key.short());
        Self::repair(label, Repair::Replace { object: object.clone() })
    }

    pub(crate) fn repair(label: impl Into<String>, repair: Repair) -> Self {
        Self { label: label.into(), choice: Suggested::Write(Intent::Repair(repair)) }
    }
}

/// A label has one row, and the end of a path says the most.
fn end_of(field: &FieldPath) -> String {
    const LONGEST: usize = 36;
    let ends = (0..field.segments().len())
        .map(|skipped| field.segments().iter().skip(skipped).cloned().collect::<FieldPath>());
    match ends.map(|end| end.to_string()).enumerate().find(|(_, end)| end.len() <= LONGEST) {
        Some((1.., end)) => format!("…{end}"),
        _ => field.to_string(),
    }
}

/// Why a write cannot be made. The message is safe to show, and may have several lines.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct WriteError {
    pub message: String,
    pub offers: Vec<Offer>,
}

impl WriteError {
    pub fn new(message: impl std::fmt::Display) -> Self {
        Self { message: message.to_string(), offers: Vec::new() }
    }

    pub(crate) fn within(self, context: impl std::fmt::Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }
}
