//! What the admin is shown before a write. All of it is safe to show.

use std::fmt::Display;

use serde::Serialize;

use super::Offer;
use crate::analysis::diff::Change;
use crate::model::fields::{FieldPath, Manager};
use crate::model::object::ObjectRef;
use crate::model::schema::SchemaChange;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Unchanged,
    Change,
    Create,
    Delete,
    Recreate,
    Migrate,
    /// The object is already as an undo would leave it, so that only the journal changes.
    Forget,
}

/// Data that would go although the admin did not name it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Loss {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<FieldPath>,
    pub text: String,
    /// Whether it is beyond the reach of undo, which only puts the object's own values back.
    #[serde(skip)]
    pub is_final: bool,
}

impl Loss {
    pub(crate) fn of(field: &FieldPath, fate: impl Display) -> Self {
        Self { field: Some(field.clone()), text: format!("{field} {fate}"), is_final: false }
    }

    pub(crate) fn for_good(self) -> Self {
        Self { is_final: true, ..self }
    }

    pub(crate) fn new(text: impl Into<String>) -> Self {
        Self { field: None, text: text.into(), is_final: true }
    }
}

/// A manager who loses fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Takeover {
    pub manager: Manager,
    pub fields: Vec<FieldPath>,
    /// What that manager's next write will do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consequence: Option<&'static str>,
}

/// A field that an apply would change although another manager holds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Conflict {
    pub manager: Manager,
    pub field: FieldPath,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Undoable {
    Later,
    /// Secret values are kept in memory alone.
    ThisRunSecret,
    /// The journal cannot be written.
    ThisRunUnjournaled,
    Never,
}

/// One object's part in a write.
#[derive(Clone, Debug)]
pub struct WriteStep {
    pub object: ObjectRef,
    pub action: Action,
    /// False when the server cannot judge it before earlier steps are written.
    pub is_dry_run: bool,
    /// Whether an operator may act on the write, or revert it.
    pub is_operated: bool,
    /// What the server's dry run changed.
    pub changes: Vec<Change>,
    /// For a CRD that is changed, the same in terms of its schemas.
    pub schema_changes: Option<Vec<SchemaChange>>,
    pub losses: Vec<Loss>,
    pub takeovers: Vec<Takeover>,
    /// Those that are not being forced.
    pub conflicts: Vec<Conflict>,
    /// What follows from the write and deserves a second thought, such as Pods restarting.
    pub cautions: Vec<String>,
    pub notes: Vec<String>,
    /// The server's own.
    pub warnings: Vec<String>,
    /// For a shell, one command a line.
    pub command: String,
    pub undo: Undoable,
}

impl WriteStep {
    pub(crate) fn new(object: ObjectRef, action: Action) -> Self {
        Self {
            object,
            action,
            is_dry_run: true,
            is_operated: false,
            changes: Vec::new(),
            schema_changes: None,
            losses: Vec::new(),
            takeovers: Vec::new(),
            conflicts: Vec::new(),
            cautions: Vec::new(),
            notes: Vec::new(),
            warnings: Vec::new(),
            command: String::new(),
            undo: Undoable::Later,
        }
    }

    /// Adds those of these losses whose fields it does not list yet.
    pub(crate) fn lose(&mut self, mut more: Vec<Loss>) {
        let listed: Vec<_> = self.losses.iter().filter_map(|loss| loss.field.clone()).collect();
        let is_listed = super::edit::overlapping(&listed);
        more.retain(|loss| !loss.field.as_ref().is_some_and(&is_listed));
        self.losses.extend(more);
    }

    /// Whether consent to one is consent to the other.
    pub(crate) fn has_effect_of(&self, other: &Self) -> bool {
        self.action == other.action
            && self.changes == other.changes
            && self.losses == other.losses
            && self.takeovers == other.takeovers
            && self.conflicts == other.conflicts
    }
}

/// Why a review is shown a second time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Again {
    /// Someone changed what the write touches.
    Overtaken,
    /// Earlier steps are written, and so the rest can be dry-run.
    NowCheckable,
}

#[derive(Clone, Debug)]
pub struct Review {
    pub title: String,
    pub context: String,
    pub server: String,
    pub again: Option<Again>,
    /// In the order of writing.
    pub steps: Vec<WriteStep>,
    pub offers: Vec<Offer>,
}

impl Review {
    pub fn is_noop(&self) -> bool {
        self.effective().next().is_none()
    }

    pub fn effective(&self) -> impl Iterator<Item = &WriteStep> {
        self.steps.iter().filter(|step| step.action != Action::Unchanged)
    }

    /// With conflicts, nothing can be committed. An offer forces them.
    pub fn has_conflicts(&self) -> bool {
        self.effective().any(|step| !step.conflicts.is_empty())
    }

    pub fn needs_force(&self) -> bool {
        self.effective().any(|step| !step.losses.is_empty())
    }

    pub fn is_destructive(&self) -> bool {
        self.effective().any(is_destructive)
    }

    /// The name that confirms a write which deletes an object or loses data.
    pub fn name_to_type(&self) -> Option<&str> {
        self.effective().find(|step| is_destructive(step) || !step.losses.is_empty()).map(|step| &*step.object.name)
    }

    /// The equivalent kubectl commands.
    pub fn commands(&self) -> String {
        self.effective().flat_map(|step| step.command.lines()).collect::<Vec<_>>().join("\n")
    }
}

fn is_destructive(step: &WriteStep) -> bool {
    matches!(step.action, Action::Delete | Action::Recreate)
}

/// The first few of some things, for a sentence.
pub(crate) fn some_of<T: Display>(things: &[T]) -> String {
    at_most(4, things)
}

pub(super) fn at_most<T: Display>(most: usize, things: &[T]) -> String {
    let shown = things.iter().take(most).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    match things.len().saturating_sub(most) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
