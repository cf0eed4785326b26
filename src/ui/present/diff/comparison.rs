//! A comparison of desired with live, and a report of many.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::change::{Layout, change, value};
use crate::analysis::desired::inferred::{Pair, Tie};
use crate::analysis::desired::{Authority, Comparison, DesiredSource, DiffSurvey, Difference, Method, SyncState};
use crate::model::fields::{FieldPath, Manager};
use crate::ui::present::{Anchor, Line, Role, count};

/// A few words for a row of the family tree, or nothing when the object is in sync.
pub fn mark(comparison: &Comparison) -> Line {
    let changes = comparison.pending().count() + comparison.pruned.len();
    match comparison.verdict() {
        SyncState::InSync => Line::blank(),
        SyncState::UnderWay => Line::new(Role::Info, "Δ under way"),
        SyncState::Pending if changes == 0 => Line::new(Role::Warning, "Δ pending"),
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
            "No Helm release or annotation holds a copy, and no value of a spec could be paired with a child.",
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
    lines.extend(comparison.remarks.iter().map(|remark| indented(Role::Plain, remark.clone())));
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
        lines.extend(comparison.pair_at(&difference.change.path).map(|pair| origin(comparison, pair)));
    }
    lines.extend(agreeing(comparison));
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

/// Which field of the spec a change comes from, and why it seems so.
fn origin(comparison: &Comparison, pair: &Pair) -> Line {
    let line = match pair.tie {
        Tie::OperatorImage => Line::new(Role::Dim, format!("    Paired because {}.", pair.tie)),
        _ if pair.is_count_of_children() => {
            Line::new(Role::Dim, format!("    Its Pods were counted. Paired because {}.", pair.tie))
        }
        _ => Line::new(Role::Dim, "    From ")
            .and(Role::Key, pair.field.to_string())
            .and(Role::Dim, format!(". Paired because {}.", pair.tie)),
    };
    line.hanging(4).at(Anchor::Field(comparison.key().clone(), pair.path.clone()))
}

/// The values of the spec that the object has. Beside differences they are only counted.
fn agreeing(comparison: &Comparison) -> Vec<Line> {
    let met: Vec<_> = comparison.pairs.iter().filter(|pair| pair.is_met).collect();
    if comparison.is_notable() {
        let text = format!("  It has the {} that could be paired.", count(met.len(), "other value"));
        return Vec::from_iter((!met.is_empty()).then(|| Line::new(Role::Dim, text).hanging(2)));
    }
    let of_pair = |pair: &&Pair| {
        let field = Anchor::Field(comparison.key().clone(), pair.path.clone());
        [
            Line::new(Role::Good, "  = ").and(Role::Key, pair.path.to_string()).hanging(4).at(field),
            origin(comparison, pair),
        ]
    };
    met.iter().flat_map(of_pair).collect()
}

/// What `-` and `+` stand for.
fn sides(comparison: &Comparison) -> String {
    let source = &comparison.desired.source;
    let sides = match source {
        DesiredSource::Handled { .. } => format!("- as last handled, in {source}  + live"),
        DesiredSource::Unobserved { .. } => format!("- as the operator last saw it  + {source}"),
        DesiredSource::Spec { .. } => format!("- live  + {source}, inferred"),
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
    let mut lines = grouped(survey.comparisons.iter().filter(|comparison| comparison.is_notable()), layout);
    let all = count(survey.count(|_| true), "object");
    lines.push(match survey.count(Comparison::is_notable) {
        0 => Line::prose(Role::Good, format!("No differences in {all}.")),
        differing => Line::prose(Role::Strong, format!("Differences in {differing} of {all}.")),
    });
    lines.extend(footnotes(survey));
    lines
}

/// Each with a blank line after it. The Pods of one revision, and the children of one part of a spec, differ alike.
pub fn grouped<'a>(comparisons: impl Iterator<Item = &'a Arc<Comparison>>, layout: Layout) -> Vec<Line> {
    let mut groups: Vec<(&Comparison, usize)> = Vec::new();
    let mut places = HashMap::new();
    for comparison in comparisons {
        let (source, next) = (&comparison.desired.source, groups.len());
        let changes =
            comparison.differences.iter().map(|one| (&one.change.path, one.change.before(), one.change.after()));
        let place = match source {
            DesiredSource::Template { .. } | DesiredSource::Spec { .. } => {
                *places.entry((source, &comparison.key().kind, changes.collect::<Vec<_>>())).or_insert(next)
            }
            _ => next,
        };
        match groups.get_mut(place) {
            Some((_, peers)) => *peers += 1,
            None => groups.push((comparison, 0)),
        }
    }
    let lines = groups.into_iter().map(|(comparison, peers)| with_peers(comparison, peers, layout));
    lines.flat_map(|lines| lines.into_iter().chain([Line::blank()])).collect()
}

/// What weakens a clean result: a guess, something left out, or a source that no longer counts.
fn footnotes(survey: &DiffSurvey) -> Vec<Line> {
    let mut notes = BTreeMap::<_, usize>::new();
    for comparison in survey.comparisons.iter().filter(|comparison| !comparison.is_notable()) {
        let note = match (&comparison.method, comparison.desired.standing) {
            (_, Authority::Superseded) => Some(format!("only a superseded source, {}", comparison.desired.source)),
            (Method::Inferred, _) => Some("compared only in the values that could be paired with a spec".to_owned()),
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
