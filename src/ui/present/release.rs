//! A release's many objects, made readable: a summary, what matters most first, and each CRD folded.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::diff::{self, Layout};
use super::{Anchor, Line, Role, count, drift};
use crate::analysis::desired::{Comparison, DiffSurvey, Difference, SyncState};
use crate::analysis::family::pod_spec_path;
use crate::analysis::finding::listed;
use crate::model::fields::FieldPath;
use crate::model::object::{GroupKind, Object, ObjectKey};
use crate::model::schema::{Aspect, Compatibility, Crd, SchemaChange, compare_crds};

/// The parts of a release, in the order in which they are shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReleasePart {
    Workloads,
    Rights,
    Others,
    Crds,
}

impl ReleasePart {
    pub fn of(kind: &GroupKind) -> Self {
        if pod_spec_path(kind).is_some() {
            Self::Workloads
        } else if kind.group == GroupKind::rbac("Role").group || kind.is("", "ServiceAccount") {
            Self::Rights
        } else if *kind == GroupKind::crd() {
            Self::Crds
        } else {
            Self::Others
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Workloads => "Workloads",
            Self::Rights => "Rights",
            Self::Others => "Others",
            Self::Crds => "CRDs",
        }
    }
}

/// A row for each part, with its objects under the word for what happens to them.
pub fn summary(objects: impl IntoIterator<Item = (ObjectKey, &'static str)>) -> Vec<Line> {
    let mut rows: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for (key, fate) in objects {
        let part = ReleasePart::of(&key.kind);
        rows.entry((part, fate)).or_default().push(if part == ReleasePart::Crds {
            key.name.to_string()
        } else {
            key.short()
        });
    }
    let row = |((part, fate), names): ((ReleasePart, &str), Vec<String>)| {
        let tally = format!("{} {fate}: ", names.len());
        Line::new(Role::Dim, format!("  {:<11}", part.title()))
            .and(Role::Strong, tally)
            .and(Role::Plain, listed(names))
            .hanging(13)
    };
    rows.into_iter().map(row).collect()
}

/// The differences of a whole release, and the objects that Helm would delete with it.
pub fn survey(survey: &DiffSurvey, deleted: &[Arc<Object>], layout: Layout, unfolded: bool) -> Vec<Line> {
    let (mut notable, quiet): (Vec<_>, Vec<_>) = survey.comparisons.iter().cloned().partition(|it| it.is_notable());
    let differing = notable.len() + deleted.len();
    if differing == 0 {
        return diff::survey(survey, layout);
    }
    notable.sort_by_key(|it| (it.refusal.is_none(), ReleasePart::of(&it.key().kind)));
    let mut fates: Vec<_> = deleted.iter().map(|object| (object.key.clone(), "deleted")).collect();
    let gone = |it: &Arc<Object>| {
        Line::new(Role::Heading, it.key.to_string()).and(Role::Error, "  helm upgrade deletes it").hanging(2)
    };
    let mut blocks = vec![deleted.iter().map(gone).collect()];
    let (mut relabelled, mut has_folds) = (Vec::new(), false);
    for comparison in &notable {
        if !unfolded && differing > 1 && is_only_relabelled(comparison) {
            relabelled.push(&**comparison);
            continue;
        }
        let schema = schema_changes(comparison);
        let fate = match comparison.verdict() {
            SyncState::Refused => "refused",
            SyncState::Missing => "new",
            _ if schema.iter().flatten().any(|it| it.effect == Compatibility::Breaking) => "with breaking changes",
            _ => "changed",
        };
        fates.push((comparison.key().clone(), fate));
        has_folds |= schema.is_some() && !unfolded;
        blocks.push(match schema.filter(|_| !unfolded) {
            Some(schema) => crd(comparison, &schema, layout),
            None => diff::comparison(comparison, layout),
        });
    }
    blocks.extend(labels(&relabelled, layout));

    let all = count(survey.comparisons.len() + deleted.len(), "object");
    let mut head = vec![Line::prose(Role::Strong, format!("Differences in {differing} of {all}."))];
    head.extend(if differing > 1 { summary(fates) } else { Vec::new() });
    if !relabelled.is_empty() {
        head.push(Line::new(Role::Dim, format!("  Only labels change in {}.", count(relabelled.len(), "object"))));
    }
    let hint = (has_folds || !relabelled.is_empty()).then(|| Line::prose(Role::Dim, "--all-changes shows every line."));
    // The rest's footnotes, without the line that calls them clean.
    let rest =
        (!quiet.is_empty()).then(|| diff::survey(&DiffSurvey { comparisons: quiet, ..DiffSurvey::default() }, layout));
    let foot = hint.into_iter().chain(rest.into_iter().flatten().skip(1)).collect();
    drift::paragraphs([head].into_iter().chain(blocks).chain([foot]))
}

/// As every object of a chart is, by the label with the chart's version.
fn is_only_relabelled(comparison: &Comparison) -> bool {
    let is_label = |it: &Difference| it.change.path.is_under(&["metadata", "labels"]) && !it.conflict;
    comparison.verdict() == SyncState::Pending
        && comparison.kept.is_empty()
        && comparison.pruned.is_empty()
        && comparison.differences.iter().all(is_label)
}

/// Each set of changes once, under the objects that have it.
fn labels(comparisons: &[&Comparison], layout: Layout) -> Vec<Vec<Line>> {
    let mut groups: BTreeMap<String, (Vec<Line>, Vec<String>)> = BTreeMap::new();
    for comparison in comparisons {
        let changes: Vec<_> = comparison.differences.iter().map(|it| it.change.clone()).collect();
        let lines = diff::changes(comparison.key(), &changes, layout);
        groups
            .entry(lines.iter().map(Line::text).collect())
            .or_insert((lines, Vec::new()))
            .1
            .push(comparison.key().to_string());
    }
    groups
        .into_values()
        .map(|(lines, names)| [vec![Line::new(Role::Heading, listed(names)).hanging(2)], lines].concat())
        .collect()
}

/// As [`diff::comparison`], but a CRD that differs is folded.
pub fn comparison(comparison: &Comparison, layout: Layout) -> Vec<Line> {
    match schema_changes(comparison).filter(|_| comparison.is_notable()) {
        Some(schema) => crd(comparison, &schema, layout),
        None => diff::comparison(comparison, layout),
    }
}

/// As [`diff::to_json`], with a CRD's changes as `crds` lists them.
pub fn to_json(comparison: &Comparison) -> Value {
    let mut entry = diff::to_json(comparison);
    if let Some(changes) = schema_changes(comparison) {
        entry["schemaChanges"] = json!(changes);
    }
    entry
}

/// None for any other kind. A new CRD has no changes.
fn schema_changes(comparison: &Comparison) -> Option<Vec<SchemaChange>> {
    let manifest = Some(comparison.desired.manifest()).filter(|manifest| Crd::is_crd(manifest))?;
    let Some(live) = &comparison.live else { return Some(Vec::new()) };
    Some(compare_crds(&Crd::from_value(&live.value()).ok()?, &Crd::from_value(manifest).ok()?))
}

/// Whether a change to a CRD is one of those that folding stands for.
pub fn is_folded(path: &FieldPath) -> bool {
    path.is_under(&["spec", "versions"])
}

fn crd(comparison: &Comparison, schema: &[SchemaChange], layout: Layout) -> Vec<Line> {
    let key = comparison.key();
    let indented = |role, text: String| Line::new(role, format!("  {text}")).hanging(4);
    let mut lines = vec![
        Line::new(Role::Heading, key.to_string()).and(Role::Plain, "  ").then(diff::mark(comparison)).hanging(2),
        indented(Role::Dim, format!("- live  + {}", comparison.desired.source)),
    ];
    lines.extend(
        comparison.refusal.iter().map(|it| indented(Role::Error, format!("✗ The server refuses it: {}", it.words()))),
    );
    let conflicts = comparison.differences.iter().filter(|it| it.conflict).flat_map(|it| &it.managers);
    let rivals = listed(conflicts.map(ToString::to_string).collect::<BTreeSet<_>>());
    lines.extend(
        (!rivals.is_empty()).then(|| indented(Role::Warning, format!("A server-side apply conflicts with {rivals}"))),
    );
    let unapplied = listed(comparison.kept.iter().map(|kept| &kept.path).chain(&comparison.pruned));
    lines.extend(
        (!unapplied.is_empty())
            .then(|| indented(Role::Warning, format!("Would not be as in the manifest: {unapplied}"))),
    );
    let (folded, others): (Vec<_>, Vec<_>) = comparison.differences.iter().partition(|it| is_folded(&it.change.path));
    if comparison.live.is_some() && !folded.is_empty() {
        lines.extend(folded_schema(schema));
    }
    let mut lines: Vec<_> = lines.into_iter().map(|line| line.at(Anchor::Object(key.clone()))).collect();
    if comparison.live.is_some() {
        lines.extend(others.iter().flat_map(|it| diff::change(key, &it.change, Line::blank(), layout)));
    }
    lines
}

/// The tally of a CRD's changes, the breaking ones, and the first safe ones.
pub fn folded_schema(changes: &[SchemaChange]) -> Vec<Line> {
    let tally = if changes.is_empty() { "changed in form only".to_owned() } else { drift::tally(changes) };
    let has_versions = changes.iter().any(|it| Some(&it.version) != changes.first().map(|first| &first.version));
    let head = Line::new(Role::Plain, "  ").and(Role::Key, ".spec.versions").and(Role::Plain, format!("  {tally}"));
    let mut lines = [vec![head.hanging(4)], drift::folded(changes, has_versions)].concat();
    let safe = changes.iter().filter(|it| it.effect == Compatibility::Safe && it.aspect != Aspect::Description);
    let safe = listed(safe.map(ToString::to_string).collect::<BTreeSet<_>>());
    lines.extend((!safe.is_empty()).then(|| Line::new(Role::Dim, format!("    safe: {safe}")).hanging(6)));
    lines
}
