//! A family as a tree.

use super::{Anchor, Line, Role};
use crate::analysis::family::{Family, Link, Member};
use crate::analysis::store::Lookup;
use crate::model::object::{GroupKind, Object, ObjectKey, State};

/// Deeper members are drawn at this depth, so that a long chain of owners stays on the screen.
const DEEPEST: usize = 12;

/// What is known of a member from elsewhere.
#[derive(Default)]
pub struct MemberNotes {
    /// Stands in place of the mark of its health.
    pub mark: Option<Line>,
    pub badge: Line,
}

pub fn lines(family: &Family, extra: impl Fn(&ObjectKey) -> MemberNotes) -> Vec<Line> {
    // Read from the bottom up, a depth is open while a later sibling at that depth is still to come.
    let mut open: Vec<bool> = Vec::new();
    let row = |member: &Member| {
        let depth = member.depth.min(DEEPEST);
        open.resize(depth + 1, false);
        let branch = |(level, more): (usize, &bool)| match (level == depth, more) {
            (true, true) => "├─",
            (true, false) => "└─",
            (false, true) => "│ ",
            (false, false) => "  ",
        };
        let branches: String = open.iter().enumerate().skip(1).map(branch).collect();
        open.last_mut().into_iter().for_each(|more| *more = true);
        let name = name(&member.key, family.root().namespace.as_deref());
        let extra = extra(&member.key);
        let line = Line::new(Role::Dim, branches).then(extra.mark.unwrap_or_else(|| mark(member))).then(name);
        line.then_vital(extra.badge.then(state(member))).then(link(member)).at(Anchor::Object(member.key.clone()))
    };
    let mut lines: Vec<_> = family.members.iter().rev().map(row).collect();
    lines.reverse();
    lines
}

/// An object's kind and name, with its namespace if that is not `home`.
pub fn name(key: &ObjectKey, home: Option<&str>) -> Line {
    let namespace = key.namespace.as_deref().filter(|namespace| Some(*namespace) != home);
    let namespace = namespace.map(|namespace| format!("{namespace}/")).unwrap_or_default();
    let kind = if key.kind == GroupKind::crd() { "CRD" } else { &key.kind.kind };
    Line::new(Role::Dim, format!("{kind} {namespace}")).and(Role::Plain, &key.name)
}

pub fn role(state: State) -> Role {
    match state {
        State::Unreported | State::Ready => Role::Dim,
        State::Progressing | State::Terminating => Role::Warning,
        State::Failed => Role::Error,
    }
}

/// `gen 2/1` when the status lags, and else the health's reason if it says more than the mark.
pub fn status(object: &Object) -> Line {
    let health = &object.health;
    match object.generation.zip(object.observed_generation).filter(|(generation, seen)| seen < generation) {
        Some((generation, seen)) => Line::new(Role::Warning, format!("  gen {generation}/{seen}")),
        None if matches!(&*health.reason, "" | "Ready" | "Running") => Line::blank(),
        None => Line::new(role(health.state), format!("  {}", health.reason)),
    }
}

/// A workload that is scaled to 0 lacks nothing, but it does not run either, so it gets no tick.
pub fn health_mark(object: &Object) -> Line {
    let is_idle = object.health.state == State::Ready && object.health.wants_no_pods();
    Line::mark(if is_idle { State::Unreported } else { object.health.state })
}

fn is_dispensable(member: &Member) -> bool {
    !member.needed_by.is_empty() && member.needed_by.iter().all(|need| need.optional || need.guessed)
}

fn mark(member: &Member) -> Line {
    match &member.lookup {
        Lookup::Found(object) => health_mark(object),
        Lookup::Absent if is_dispensable(member) => Line::mark(State::Unreported),
        Lookup::Absent => Line::mark(State::Failed),
        Lookup::Unknown(_) => Line::new(Role::Dim, "? "),
    }
}

fn state(member: &Member) -> Line {
    match &member.lookup {
        Lookup::Found(_) if member.repeat => Line::new(Role::Dim, "  (also elsewhere)"),
        Lookup::Found(object) => status(object),
        Lookup::Absent if member.link == Link::Owned => Line::new(Role::Error, "  deleted"),
        Lookup::Absent if member.needed_by.iter().any(|need| need.guessed) && is_dispensable(member) => {
            Line::new(Role::Warning, "  missing")
        }
        Lookup::Absent if is_dispensable(member) => Line::new(Role::Dim, "  missing, optional"),
        Lookup::Absent => Line::new(Role::Error, "  missing"),
        Lookup::Unknown(gap) => Line::new(Role::Warning, format!("  {}", gap.word())),
    }
}

fn link(member: &Member) -> Line {
    let link = match &member.link {
        Link::Root | Link::Owned => return Line::blank(),
        Link::Marked(convention) => format!("marked: {convention}"),
        Link::Listed(project) => format!("listed: {project}"),
        other => other.word().to_owned(),
    };
    Line::new(Role::Dim, format!("  ({link})"))
}
