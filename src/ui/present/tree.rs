//! A family as a tree.

use std::collections::HashSet;

use super::{Anchor, Line, Role};
use crate::analysis::family::{Link, Member};
use crate::analysis::store::{Catalog, Lookup};
use crate::model::object::{GroupKind, Name, Object, ObjectKey, State};

/// Deeper members are drawn at this depth, so that a long chain of owners stays on the screen.
const DEEPEST: usize = 12;

/// What is known of a member from elsewhere.
#[derive(Default)]
pub struct MemberNotes {
    /// Stands in place of the mark of its health.
    pub mark: Option<Line>,
    pub badge: Line,
    /// How many of its children are folded into it, and what they are.
    pub folded: Option<(usize, String)>,
}

/// Names a custom kind with its group, where another group has a kind of that name.
#[derive(Default)]
pub struct KindNames {
    shared: HashSet<Name>,
}

impl KindNames {
    pub fn new(catalog: &Catalog) -> Self {
        let mut seen = HashSet::new();
        let names = catalog.resources().iter().map(|resource| &resource.kind.kind);
        Self { shared: names.filter(|name| !seen.insert(*name)).cloned().collect() }
    }

    pub fn of(&self, kind: &GroupKind) -> String {
        if self.shared.contains(&kind.kind) && !kind.is_built_in() { kind.to_string() } else { kind.kind.to_string() }
    }

    /// An object's kind and name, with its namespace if that is not `home`.
    pub fn name(&self, key: &ObjectKey, home: Option<&str>) -> Line {
        let namespace = key.namespace.as_deref().filter(|namespace| Some(*namespace) != home);
        let namespace = namespace.map(|namespace| format!("{namespace}/")).unwrap_or_default();
        let kind = if key.kind == GroupKind::crd() { "CRD".to_owned() } else { self.of(&key.kind) };
        Line::new(Role::Dim, format!("{kind} {namespace}")).and(Role::Plain, &key.name)
    }
}

/// The root comes first, and each member before those below it.
pub fn lines(members: Vec<(&Member, MemberNotes)>, kinds: &KindNames) -> Vec<Line> {
    let home = members.first().and_then(|(root, _)| root.key.namespace.clone());
    // Read from the bottom up, a depth is open while a later sibling at that depth is still to come.
    let mut open: Vec<bool> = Vec::new();
    let row = |(member, notes): (&Member, MemberNotes)| {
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
        let name = kinds.name(&member.key, home.as_deref());
        let line = Line::new(Role::Dim, branches).then(notes.mark.unwrap_or_else(|| mark(member))).then(name);
        let (number, what) = notes.folded.map(|(number, what)| (format!("  ▸{number}"), format!(" {what}"))).unzip();
        let vital = notes.badge.then(state(member)).and(Role::Hint, number.unwrap_or_default());
        let line = line.then_vital(vital).and(Role::Dim, what.unwrap_or_default());
        line.then(link(member)).at(Anchor::Object(member.key.clone()))
    };
    let mut lines: Vec<_> = members.into_iter().rev().map(row).collect();
    lines.reverse();
    lines
}

/// As [`KindNames::name`], where the group goes without saying.
pub fn name(key: &ObjectKey, home: Option<&str>) -> Line {
    KindNames::default().name(key, home)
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

pub fn is_troubled(member: &Member) -> bool {
    match &member.lookup {
        Lookup::Found(object) => object.health.is_troubled(),
        Lookup::Absent => !is_dispensable(member),
        Lookup::Unknown(_) => false,
    }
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
