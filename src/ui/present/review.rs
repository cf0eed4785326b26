//! A write's review, what was written, and what became of it.

use super::diff::{self, Layout};
use super::release::{self, ReleasePart};
use super::{Anchor, Line, Role, count};
use crate::analysis::diagnose::Recovery;
use crate::analysis::plan::{Action, Again, Persistence, Review, Undoable, WriteStep, Written, some_of};

/// A new object's content is its manifest over again, so only its start is shown among many objects.
const MOST_CREATED_LINES: usize = 12;
/// A CRD with more is folded.
const MOST_CRD_LINES: usize = 20;
/// More than these get a summary.
const FEW_OBJECTS: usize = 2;

/// Where a write is made from. Only the UI outlasts its write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Run {
    Command,
    Ui,
}

pub fn review(review: &Review, run: Run) -> Vec<Line> {
    // The UI has no way to unfold, so it folds only among many objects.
    folded_unless(run == Run::Ui && review.effective().count() == 1, review, run)
}

pub fn folded_unless(unfolded: bool, review: &Review, run: Run) -> Vec<Line> {
    let heading =
        Line::new(Role::Heading, &review.title).and(Role::Plain, " in context ").and(Role::Strong, &review.context);
    let mut lines = vec![heading.and(Role::Dim, format!(" ({})", review.server)).hanging(2)];
    lines.extend(review.again.map(|again| match again {
        Again::Overtaken => {
            Line::prose(Role::Warning, "It changed after the last review. This is what would be written now.")
        }
        Again::NowCheckable => Line::prose(Role::Info, "The rest could now be dry-run."),
    }));
    let effective = review.effective().count();
    // Above the changes, so that no long diff can push it off the screen.
    let losses: usize = review.effective().map(|step| step.losses.len()).sum();
    if effective > 1 && losses > 0 {
        lines.push(Line::prose(
            Role::Error,
            format!("It would lose data that you did not name, in {}.", count(losses, "place")),
        ));
    }
    let is_shown =
        |step: &&WriteStep| step.action != Action::Unchanged || !step.cautions.is_empty() || review.steps.len() == 1;
    let mut steps: Vec<_> = review.steps.iter().filter(is_shown).collect();
    if effective > FEW_OBJECTS && review.effective().all(|step| matches!(step.action, Action::Create | Action::Change))
    {
        let fate = |step: &WriteStep| match step.action {
            _ if !step.losses.is_empty() => "with a loss",
            _ if !step.conflicts.is_empty() => "in conflict",
            Action::Create => "new",
            _ => "changed",
        };
        lines.extend(release::summary(review.effective().map(|step| (step.object.key(), fate(step)))));
        lines.push(Line::prose(Role::Dim, "Shown by importance, and not in the order of writing."));
        steps.sort_by_key(|step| {
            (step.losses.is_empty() && step.conflicts.is_empty(), ReleasePart::of(&step.object.key().kind))
        });
    }
    for step in steps {
        lines.push(Line::blank());
        lines.extend(self::step(step, effective > 1, unfolded));
    }
    lines.push(Line::blank());
    let unchanged = review.steps.len() - effective;
    if unchanged > 0 && review.steps.len() > 1 {
        lines.push(Line::prose(Role::Dim, format!("{} unchanged.", count(unchanged, "object"))));
    }
    lines.extend(undo(review, run));
    let commands = review.commands();
    let mut seen = std::collections::HashSet::new();
    let commands = commands.lines().filter(|command| seen.insert(*command));
    lines.extend(commands.map(|command| Line::new(Role::Dim, "As kubectl  ").and(Role::Hint, command).hanging(12)));
    if review.is_noop() {
        lines.push(Line::prose(Role::Good, "Nothing would change."));
    }
    lines
}

fn step(step: &WriteStep, is_one_of_many: bool, unfolded: bool) -> Vec<Line> {
    let (role, verb) = match step.action {
        Action::Unchanged => (Role::Dim, "unchanged"),
        Action::Change => (Role::Info, "change"),
        Action::Create => (Role::Added, "create"),
        Action::Delete => (Role::Error, "delete"),
        Action::Recreate => (Role::Error, "delete and create"),
        Action::Migrate => (Role::Info, "migrate"),
        Action::Forget => (Role::Dim, "nothing to write"),
    };
    let heading = Line::new(Role::Strong, step.object.to_string()).and(role, format!("  {verb}"));
    let mut lines = vec![heading.and(Role::Warning, if step.is_dry_run { "" } else { "  not dry-run" })];
    let labelled =
        |role, label: &str, text: &str| Line::new(role, format!("  {label:<9}")).and(Role::Plain, text).hanging(11);
    lines.extend(step.losses.iter().map(|loss| labelled(Role::Error, "Loss", &loss.text)));
    lines.extend(
        step.conflicts
            .iter()
            .map(|it| labelled(Role::Error, "Conflict", &format!("{} is managed by {}", it.field, it.manager))),
    );
    lines.extend(step.cautions.iter().map(|text| labelled(Role::Warning, "Caution", text)));
    lines.extend(step.takeovers.iter().filter(|_| step.conflicts.is_empty()).map(|takeover| {
        let loses = format!("{} loses {}", takeover.manager, some_of(&takeover.fields));
        match takeover.consequence {
            Some(consequence) => labelled(Role::Warning, "Manager", &format!("{loses}: {consequence}.")),
            None => labelled(Role::Info, "Manager", &format!("{loses}.")),
        }
    }));
    lines.extend(step.warnings.iter().map(|text| labelled(Role::Warning, "Server", text)));
    let notes = step.notes.iter().filter(|_| step.action != Action::Unchanged);
    lines.extend(notes.map(|text| labelled(Role::Dim, "Note", text)));
    let mut changes = diff::changes(&step.object.key(), &step.changes, Layout::Unified);
    if let Some(schema) = step.schema_changes.as_ref().filter(|_| !unfolded && changes.len() > MOST_CRD_LINES) {
        changes.retain(|line| !matches!(&line.anchor, Some(Anchor::Field(_, path)) if release::is_folded(path)));
        changes.extend(release::folded_schema(schema));
        changes.push(Line::new(Role::Dim, "    --all-changes shows every line."));
    }
    if !unfolded && is_one_of_many && step.action == Action::Create && changes.len() > MOST_CREATED_LINES {
        let more = changes.split_off(MOST_CREATED_LINES).len();
        changes.push(Line::new(Role::Dim, format!("  and {} of its manifest", count(more, "more line"))));
    }
    lines.extend((lines.len() > 1 && !changes.is_empty()).then(Line::blank));
    lines.extend(changes);
    lines
}

fn undo(review: &Review, run: Run) -> Option<Line> {
    let undoable = review.effective().map(|step| step.undo).max()?;
    let this_run = if run == Run::Ui { "only until you quit" } else { "this cannot be taken back" };
    let mut text = match undoable {
        Undoable::Later => "possible, also in a later run".to_owned(),
        Undoable::ThisRunSecret => format!("{this_run}, since Secret values never go into the journal"),
        Undoable::ThisRunUnjournaled => format!("{this_run}, since the journal cannot be written"),
        Undoable::Never => "this cannot be taken back".to_owned(),
    };
    let is_possible = undoable == Undoable::Later || (undoable != Undoable::Never && run == Run::Ui);
    let is_partial = is_possible && review.effective().flat_map(|step| &step.losses).any(|loss| loss.is_final);
    if is_partial {
        text += ". It does not bring back what is deleted or erased along the way";
    }
    let role = if undoable == Undoable::Later && !is_partial { Role::Plain } else { Role::Warning };
    Some(Line::new(Role::Dim, "Undo        ").and(role, text).hanging(12))
}

pub fn written(written: &[Written]) -> Vec<Line> {
    let lines = written.iter().flat_map(|written| {
        let done = match written.action {
            Action::Unchanged | Action::Forget => "unchanged",
            Action::Change => "changed",
            Action::Create => "created",
            Action::Delete => "deleted",
            Action::Recreate => "recreated",
            Action::Migrate => "migrated",
        };
        let notes = written.notes.iter().map(|note| Line::new(Role::Plain, format!("  {note}")).hanging(2));
        [Line::new(Role::Good, "✓ ").and(Role::Plain, format!("{} {done}", written.object))].into_iter().chain(notes)
    });
    lines.collect()
}

pub fn verdict(written: &Written, verdict: &Persistence) -> Line {
    let object = written.object.key().short();
    let (role, text) = match verdict {
        Persistence::Unseen => (Role::Dim, format!("The write to {object} has not come back through a watch")),
        Persistence::Held => (Role::Good, format!("The write to {object} has held")),
        Persistence::Reconciled => (Role::Good, format!("The write to {object} has held and was reconciled")),
        Persistence::Reverted { fields, by } => {
            let by = if by.is_empty() { "an unknown writer".to_owned() } else { by.join(" and ") };
            (Role::Error, format!("The write to {object} was reverted by {by}: {}", some_of(fields)))
        }
        Persistence::Gone => (Role::Error, format!("{object} was deleted after the write")),
    };
    Line::new(role, text).hanging(2)
}

pub fn recovery(recovery: &Recovery) -> Line {
    let (role, lead, rest) = match recovery {
        Recovery::Unchanged => (
            Role::Info,
            "Written.",
            "The finding still stands. Its controller may not have tried again yet.".to_owned(),
        ),
        Recovery::Waiting(words) => (Role::Info, "Fixed, waiting for the operator's retry.", words.clone()),
        Recovery::UnderWay(summary) => (Role::Info, "Fixed.", summary.clone()),
        Recovery::Blocked(summary) => (Role::Warning, "That is fixed. Next:", summary.clone()),
        Recovery::Unproven(summary) => (Role::Info, "That is fixed.", summary.clone()),
        Recovery::Recovered(key) => (Role::Good, "Recovered.", format!("{} is settled.", key.short())),
    };
    Line::new(role, lead).and(Role::Plain, format!(" {rest}")).hanging(2)
}
