//! A comparison of desired with live, and a report of many.

use std::collections::{BTreeMap, HashMap};

use super::change::{Layout, change, value};
use crate::analysis::desired::{Authority, Comparison, DesiredSource, DiffSurvey, Difference, Method, SyncState};
use crate::model::fields::{FieldPath, Manager};
use crate::ui::present::{Anchor, Line, Role, count};

/// A few words for a row of the family tree, or nothing when the object is in sync.
pub fn mark(comparison: &Comparison) -> Line {
    let changes = comparison.pending().count() + comparison.pruned.len();
    match comparison.verdict() {
        SyncState::InSync => Line::blank(),
        SyncState::Leftover => Line::new(Role::Info, format!("Δ {} left over", comparison.kept.len())),
        SyncState::Drifted => Line::new(Role::Info, format!("Δ {changes} drifted")),
        SyncState::Pending => Line::new(Role::Warning, format!("Δ {changes} pending")),
        SyncState::Missing => Line::new(Role::Warning, "Δ not created"),
        SyncState::Refused => Line::new(Role::Error, "Δ refused"),
    }
}

pub fn no_source() -> Vec<Line> {
    vec![
        Line::prose(Role::Strong, "There is no desired state to compare with."),
        Line::prose(
            Role::Plain,
            "Most operators keep theirs in memory, and no Helm release or annotation holds a copy.",
        ),
        Line::prose(Role::Plain, "Pass the manifests with ")
            .and(Role::Hint, "-f PATH")
            .and(Role::Plain, " or ")
            .and(Role::Hint, "-k DIR")
            .and(Role::Plain, "."),
    ]
}

pub fn comparison(comparison: &Comparison, layout: Layout) -> Vec<Line> {
    with_peers(comparison, 0, layout)
}

fn with_peers(comparison: &Comparison, peers: usize, layout: Layout) -> Vec<Line> {
    let key = comparison.key();
    let mut title = Line::new(Role::Heading, key.to_string());
    if peers > 0 {
        title.push(Role::Heading, format!(" and {peers} more"));
    }
    let state = match mark(comparison) {
        mark if mark.width() > 0 => mark,
        _ if comparison.differences.is_empty() => Line::new(Role::Good, "in sync"),
        _ => Line::new(Role::Dim, "nothing pending"),
    };
    let indented = |role, text: String| Line::new(role, format!("  {text}")).hanging(2);
    let mut lines = vec![title.and(Role::Plain, "  ").then(state).hanging(2), indented(Role::Dim, sides(comparison))];
    if let (Method::Local(reason), None) = (&comparison.method, &comparison.refusal) {
        lines.push(indented(Role::Dim, format!("Compared locally: {reason}.")));
    }
    lines.extend(comparison.caveats.iter().map(|caveat| indented(Role::Dim, format!("Note: {caveat}."))));
    let at_fault = comparison.refusal.as_ref().map(|refused| refused.fields.as_slice()).unwrap_or_default();
    if let Some(refused) = &comparison.refusal {
        let fields = at_fault.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        lines.push(indented(
            Role::Error,
            format!("✗ The server refuses {}", if fields.is_empty() { "this change" } else { &fields }),
        ));
        lines.push(Line::new(Role::Plain, format!("    {}", refused.words())).hanging(4));
    }
    let mut lines: Vec<_> = lines.into_iter().map(|line| line.at(Anchor::Object(key.clone()))).collect();
    for difference in &comparison.differences {
        lines.extend(change(key, &difference.change, note(difference, at_fault), layout));
    }
    let field = |path: &FieldPath, role, note: String| {
        let line = Line::new(Role::Plain, "  ").and(Role::Key, path.to_string()).and(role, format!("  {note}"));
        line.hanging(4).at(Anchor::Field(key.clone(), path.clone()))
    };
    for kept in &comparison.kept {
        lines.push(field(&kept.path, Role::Warning, format!("not in the manifest, but kept by {}", kept.manager)));
        lines.extend(value(&kept.value).into_iter().map(|line| line.at(Anchor::Field(key.clone(), kept.path.clone()))));
    }
    let pruned = comparison.pruned.iter();
    lines
        .extend(pruned.map(|path| {
            field(path, Role::Warning, "not in the schema, so the server prunes or refuses it".to_owned())
        }));
    lines
}

/// What `-` and `+` stand for.
fn sides(comparison: &Comparison) -> String {
    let source = &comparison.desired.source;
    let sides = match source {
        DesiredSource::Handled { .. } => format!("- as last handled, in {source}  + live"),
        DesiredSource::Template { .. } => format!("- the revision that it runs  + {source}"),
        DesiredSource::Embedded { holder } if holder == comparison.key() => {
            "- as its provider last saw it  + its manifest".to_owned()
        }
        _ => format!("- live  + {source}"),
    };
    match (&comparison.method, &comparison.manager) {
        _ if comparison.desired.standing == Authority::Superseded => format!("{sides}, which is superseded"),
        (Method::DryRun, Some(manager)) => format!("{sides}, by a dry run as {manager}"),
        _ => sides,
    }
}

fn note(difference: &Difference, at_fault: &[FieldPath]) -> Line {
    let managers = difference.managers.iter().map(Manager::to_string).collect::<Vec<_>>().join(", ");
    let flags = [
        (at_fault.iter().any(|path| path.overlaps(&difference.change.path)), Role::Error, "refused"),
        (difference.conflict, Role::Warning, "conflict"),
        (difference.delegated, Role::Info, "its manager is meant to set it"),
    ];
    flags.into_iter().filter(|(is_set, ..)| *is_set).fold(Line::new(Role::Dim, managers), |line, (_, role, word)| {
        let gap = if line.width() > 0 { "  " } else { "" };
        line.and(Role::Plain, gap).and(role, word)
    })
}

/// Every comparison that has something to say, and a count of the rest.
pub fn survey(survey: &DiffSurvey, layout: Layout) -> Vec<Line> {
    if survey.comparisons.is_empty() {
        return if survey.unread == 0 { no_source() } else { Vec::new() };
    }
    let notable: Vec<_> = survey.comparisons.iter().filter(|comparison| comparison.is_notable()).collect();
    // The Pods of one revision all differ in the same way.
    let mut groups: Vec<(&Comparison, usize)> = Vec::new();
    let mut cohorts: HashMap<&DesiredSource, Vec<usize>> = HashMap::new();
    for comparison in &notable {
        let source = &comparison.desired.source;
        if matches!(source, DesiredSource::Template { .. }) {
            let places = cohorts.entry(source).or_default();
            let is_alike = |place: &&usize| {
                groups.get(**place).is_some_and(|(first, _)| first.differences == comparison.differences)
            };
            if let Some((_, peers)) = places.iter().find(is_alike).and_then(|place| groups.get_mut(*place)) {
                *peers += 1;
                continue;
            }
            places.push(groups.len());
        }
        groups.push((comparison, 0));
    }
    let mut lines = Vec::new();
    for (comparison, peers) in groups {
        lines.extend(with_peers(comparison, peers, layout));
        lines.push(Line::blank());
    }
    let all = count(survey.comparisons.len(), "object");
    lines.push(match notable.len() {
        0 => Line::prose(Role::Good, format!("No differences in {all}.")),
        differing => Line::prose(Role::Strong, format!("Differences in {differing} of {all}.")),
    });
    lines.extend(footnotes(survey));
    lines
}

/// What weakens a clean result: a guess, something left out, or a source that no longer counts.
fn footnotes(survey: &DiffSurvey) -> Vec<Line> {
    let mut notes = BTreeMap::<_, usize>::new();
    for comparison in survey.comparisons.iter().filter(|comparison| !comparison.is_notable()) {
        let note = match (&comparison.method, comparison.desired.standing) {
            (_, Authority::Superseded) => Some(format!("only a superseded source, {}", comparison.desired.source)),
            (Method::Local(reason), Authority::Wanted) => Some(format!("compared locally, since {reason}")),
            _ => None,
        };
        for note in note.into_iter().chain(comparison.caveats.iter().map(|caveat| (*caveat).to_owned())) {
            *notes.entry(note).or_default() += 1;
        }
    }
    notes
        .into_iter()
        .map(|(note, objects)| Line::new(Role::Dim, format!("{}: {note}.", count(objects, "object"))).hanging(2))
        .collect()
}
