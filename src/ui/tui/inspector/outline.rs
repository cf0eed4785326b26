//! The inspector's left pane: the family, what is still to be created, and the operator.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::analysis::family::Family;
use crate::analysis::store::{Gap, View};
use crate::model::object::{GroupKind, ObjectKey, State};
use crate::ui::present::{Anchor, Line, Role, diff, findings, tree};
use crate::ui::tui::diagnosis::Diagnosis;

pub(in crate::ui::tui) struct Outline {
    pub(super) family: Arc<Family>,
    pub(super) lines: Arc<Vec<Line>>,
    pub members: HashSet<ObjectKey>,
}

impl Outline {
    pub(super) fn read(view: &View, opened: &ObjectKey, diagnosis: Option<&Diagnosis>) -> Self {
        let family = Family::of(view, opened);
        let home = family.root().namespace.as_deref();
        let comparisons = diagnosis.iter().flat_map(|diagnosis| diagnosis.comparisons.iter());
        let pending: HashMap<_, _> =
            comparisons.clone().map(|comparison| (comparison.key(), diff::mark(comparison))).collect();
        let objects: HashMap<_, _> = family.objects().map(|object| (&object.key, object)).collect();
        let alarm = |key: &ObjectKey| match objects.get(key) {
            Some(object) => diagnosis?.mark(object),
            None => diagnosis?.about(key).map(|finding| findings::mark(finding.severity)),
        };
        let badge = |key: &ObjectKey| {
            pending.get(key).filter(|mark| mark.width() > 0).map(|mark| Line::new(Role::Plain, "  ").then(mark.clone()))
        };
        let decorate = |key: &ObjectKey| tree::MemberNotes { mark: alarm(key), badge: badge(key).unwrap_or_default() };
        let mut lines = tree::lines(&family, decorate);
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
                    .then(tree::name(&key, key.namespace.as_deref().or(home)));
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

        let gaps: Vec<_> = view.unchecked().into_iter().filter(|gap| gap.why != Gap::Loading.word()).collect();
        lines.extend((!gaps.is_empty()).then(|| Line::new(Role::Heading, "Not checked")));
        lines.extend(gaps.iter().map(|gap| {
            Line::new(Role::Warning, format!("? {}: ", gap.why.split(':').next().unwrap_or_default()))
                .and(Role::Dim, &gap.what)
        }));
        Self { family: family.into(), lines: lines.into(), members: listed }
    }
}
