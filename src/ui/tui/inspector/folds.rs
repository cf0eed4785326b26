//! Which members the tree shows: the way to the trouble first, and routine ones folded into their parents.

use std::collections::HashSet;

use crate::analysis::family::{Family, Member};
use crate::analysis::finding::listed;
use crate::model::object::ObjectKey;
use crate::ui::present::tree;

/// Fewer healthy Pods than this are left in sight.
const RUN: usize = 3;

/// What the admin has chosen to see.
#[derive(Clone, Default)]
pub(super) struct Unfolded {
    pub parents: HashSet<ObjectKey>,
    /// During a search.
    pub everything: bool,
}

pub(super) struct ShownMember<'a> {
    pub member: &'a Member,
    /// How many of its children are folded into it, and what they are.
    pub folded: Option<(usize, String)>,
    pub can_fold: bool,
}

#[derive(Clone, Default)]
struct Branch {
    parent: Option<usize>,
    children: Vec<usize>,
    /// Of it, or of any member below it.
    has_trouble: bool,
    has_selection: bool,
}

fn routine(member: &Member) -> Option<&'static str> {
    let (kind, health) = (&member.key.kind, &member.lookup.object()?.health);
    match &*kind.kind {
        _ if !kind.is_built_in() => None,
        "Pod" => Some("Pod"),
        "ReplicaSet" if health.wants_no_pods() => Some("old ReplicaSet"),
        "ControllerRevision" => Some("revision"),
        "EndpointSlice" => Some("EndpointSlice"),
        _ => None,
    }
}

fn described(mut nouns: Vec<&str>) -> Option<(usize, String)> {
    let number = nouns.len();
    nouns.sort_unstable();
    nouns.dedup();
    let plural = |noun: &&str| format!("{noun}{}", if number > 1 { "s" } else { "" });
    (number > 0).then(|| (number, listed(nouns.iter().map(plural))))
}

/// `is_marked` tells the members that have a finding or a pending change.
pub(super) fn shown<'a>(
    family: &'a Family,
    unfolded: &Unfolded,
    selected: &ObjectKey,
    is_marked: impl Fn(&ObjectKey) -> bool,
) -> Vec<ShownMember<'a>> {
    let members = &family.members;
    let mut branches = vec![Branch::default(); members.len()];
    let mut above = Vec::new();
    for (at, member) in members.iter().enumerate() {
        above.truncate(member.depth);
        branches[at].parent = above.last().copied();
        above.last().into_iter().for_each(|parent| branches[*parent].children.push(at));
        above.push(at);
    }
    for (at, member) in members.iter().enumerate().rev() {
        let has_trouble = branches[at].has_trouble || tree::is_troubled(member) || is_marked(&member.key);
        let has_selection = branches[at].has_selection || member.key == *selected;
        for place in [at].into_iter().chain(branches[at].parent) {
            branches[place].has_trouble |= has_trouble;
            branches[place].has_selection |= has_selection;
        }
    }
    let mut rows = Vec::new();
    let mut stack = Vec::from_iter((!members.is_empty()).then_some(0));
    while let Some(at) = stack.pop() {
        let (member, mut children) = (&members[at], branches[at].children.clone());
        let calm = |child: &usize| routine(&members[*child]).filter(|_| !branches[*child].has_trouble);
        let is_run = children.iter().filter(|child| calm(child) == Some("Pod")).count() >= RUN;
        let foldable = |child: &usize| calm(child).filter(|what| is_run || *what != "Pod");
        let is_open = unfolded.everything || unfolded.parents.contains(&member.key);
        let hidden = |child: &usize| foldable(child).filter(|_| !is_open && !branches[*child].has_selection);
        let folded = described(children.iter().filter_map(hidden).collect());
        rows.push(ShownMember { member, folded, can_fold: children.iter().any(|child| foldable(child).is_some()) });
        children.retain(|child| hidden(child).is_none());
        children.sort_by_key(|child| !branches[*child].has_trouble);
        stack.extend(children.into_iter().rev());
    }
    rows
}
