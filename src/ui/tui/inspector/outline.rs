//! The inspector's left pane: the family, what is still to be created, and the operator.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::folds::{self, Unfolded};
use crate::analysis::family::Family;
use crate::analysis::store::{Gap, View};
use crate::model::object::{GroupKind, ObjectKey, State};
use crate::ui::present::diagnosis::{self, Diagnosis};
use crate::ui::present::tree::KindNames;
use crate::ui::present::{Anchor, Line, Role, diff, findings, tree};

pub(in crate::ui::tui) struct Outline {
    pub(super) family: Arc<Family>,
    pub(super) lines: Arc<Vec<Line>>,
    pub members: HashSet<ObjectKey>,
    /// The members that have children to fold.
    pub(super) foldable: HashSet<ObjectKey>,
    pub(super) is_unfolded: bool,
    pub(super) kinds: KindNames,
}

impl Outline {
    pub(super) fn read(
        view: &View,
        opened: &ObjectKey,
        diagnosis: Option<&Diagnosis>,
        unfolded: &Unfolded,
        selected: &ObjectKey,
    ) -> Self {
        let kinds = KindNames::new(view.catalog());
        let family = Family::of(view, opened);
        let home = family.root().namespace.as_deref();
        let comparisons = diagnosis.iter().flat_map(|diagnosis| diagnosis.comparisons.iter());
        let pending: HashMap<_, _> =
            comparisons.clone().map(|comparison| (comparison.key(), diff::mark(comparison))).collect();
        let objects: HashMap<_, _> = family.objects().map(|object| (&object.key, object)).collect();
        let alarm = |key: &ObjectKey| match objects.get(key) {
            Some(object) => Some(diagnosis::mark_in(&family, diagnosis, object)),
            None => diagnosis?.about(key).map(|finding| findings::mark(finding.severity)),
        };
        let badge = |key: &ObjectKey| {
            pending.get(key).filter(|mark| mark.width() > 0).map(|mark| Line::new(Role::Plain, "  ").then(mark.clone()))
        };
        let is_marked =
            |key: &ObjectKey| diagnosis.is_some_and(|found| found.about(key).is_some()) || badge(key).is_some();
        let shown = folds::shown(&family, unfolded, selected, is_marked);
        let foldable = shown.iter().filter(|one| one.can_fold).map(|one| one.member.key.clone()).collect();
        let members = shown.into_iter().map(|folds::ShownMember { member, folded, .. }| {
            (
                member,
                tree::MemberNotes { mark: alarm(&member.key), badge: badge(&member.key).unwrap_or_default(), folded },
            )
        });
        let mut lines = tree::lines(members.collect(), &kinds);
        let mut listed = family.keys();
        let mut section = |title: &str, keys: Vec<ObjectKey>| {
            let row = |key: ObjectKey| {
                let lookup = if key.kind == GroupKind::crd() {
                    view.find(crate::analysis::store::Query::crd_outline(&key.name))
                } else {
                    view.get(&key)
                };
                let state = lookup.object().map_or(State::Unreported, |object| object.health.state);
                let notes = lookup.object().map(|object| tree::status(object)).unwrap_or_default();
                let line = alarm(&key)
                    .unwrap_or_else(|| Line::mark(state))
                    .then(kinds.name(&key, key.namespace.as_deref().or(home)));
                line.then_vital(badge(&key).unwrap_or_default().then(notes)).at(Anchor::Object(key))
            };
            let rows: Vec<_> = keys.into_iter().filter(|key| listed.insert(key.clone())).map(row).collect();
            lines.extend((!rows.is_empty()).then(|| Line::new(Role::Heading, title)).into_iter().chain(rows));
        };
        section(
            "Not created",
            comparisons
                .filter(|comparison| comparison.live.is_none())
                .map(|comparison| comparison.key().clone())
                .collect(),
        );
        let operators = diagnosis.iter().flat_map(|diagnosis| &diagnosis.report.operators);
        let workloads = operators.flat_map(|operator| {
            [operator.workload.key.clone()]
                .into_iter()
                .chain(operator.leader(view).map(|leader| leader.lease.key.clone()))
        });
        let custom = view.catalog().get(&family.root().kind).filter(|resource| !resource.kind.is_built_in());
        let crd = custom.map(|resource| ObjectKey::new(GroupKind::crd(), None, &resource.full_name()));
        section("Operator", workloads.chain(crd).collect());
        let alarms =
            diagnosis.iter().flat_map(|diagnosis| &diagnosis.report.findings).filter(|finding| finding.is_alarm());
        section("Also involved", alarms.map(|finding| finding.object.key()).take(20).collect());

        // Why lists them.
        let gaps = view.unchecked();
        let reasons = gaps.iter().filter_map(|gap| gap.why.split(':').next()).filter(|why| *why != Gap::Loading.word());
        let reasons = Vec::from_iter(reasons.collect::<BTreeSet<_>>()).join(", ");
        if !reasons.is_empty() {
            lines.extend([
                Line::new(Role::Heading, "There may be more"),
                Line::new(Role::Warning, format!("? {reasons}")),
            ]);
        }
        Self {
            family: family.into(),
            lines: lines.into(),
            members: listed,
            foldable,
            is_unfolded: unfolded.everything,
            kinds,
        }
    }
}
