//! `immutable-field`: the write changes a field that is fixed when the object is created.

mod recreated;
mod replacing;

use std::sync::Arc;

use serde_json::{Map, Value};

use self::replacing::Remedy;
use crate::analysis::desired::{self, Comparison};
use crate::analysis::diagnose::evidence::{Channel, Judgement, RefusedWrite, dry_runs, submitted};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::words;
use crate::analysis::diff::edit;
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Identity, ReadFrom};
use crate::analysis::plan::{Offer, Repair};

use crate::model::fields::FieldPath;
use crate::model::object::quantity::Quantity;
use crate::model::object::{Object, items, text};
use crate::model::refusal::{FieldError, FieldProblem, Refusal, RefusedChange};
use crate::model::text::shortened;

pub const CODE: Code = Code("immutable-field");

pub struct ImmutableField;

impl Rule for ImmutableField {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "An update fails with `field is immutable` or `updates to statefulset spec … are forbidden`.",
            means: "The write changes a field that is fixed when the object is created, such as a selector or a \
                volume claim template.",
            action: "Undo the change, or delete the object and create it again. The finding says what you lose by \
                deleting. `F` creates it again from your manifest, a failed Helm revision or the refused change. If \
                none is known, `F` offers to delete a StatefulSet and keep its Pods, so that the operator makes a \
                new one.",
            found: &["The error. If the error does not name the field, `-f` or `--audit-log` shows it."],
        }
    }

    fn in_refusal(&self, attempt: &RefusedWrite) -> Option<Judgement> {
        let frozen = frozen_errors(attempt);
        recreated::judge(attempt).map(Ok).or_else(|| (!frozen.is_empty()).then(|| judge(attempt, &frozen)))
    }
}

/// The fields of a StatefulSet's spec that no version lets change.
const STATEFUL_SET: [&str; 4] = ["volumeClaimTemplates", "selector", "serviceName", "podManagementPolicy"];
const MAX_DEPTH: usize = 8;

/// A field that the write would change.
struct Frozen {
    path: FieldPath,
    /// From what to what, where that is known.
    change: Option<String>,
    certainty: Certainty,
}

impl Frozen {
    fn new(path: FieldPath, change: Option<String>) -> Self {
        Self { path, change, certainty: Certainty::Observed }
    }
}

/// A CEL rule's message is free text, so the schema has to say whether it guards changes.
fn is_frozen(attempt: &RefusedWrite, error: &FieldError) -> bool {
    let guards_changes = || {
        let object = attempt.found().filter(|object| !object.kind().is_built_in())?;
        let schema =
            crate::analysis::definitions::schema_of(attempt.context.view, object.kind(), object.version()).ok()?;
        Some(schema.judges_changes(&error.path))
    };
    let is_from_rule = !error.detail.contains(" in body ") && !error.detail.starts_with("supported values");
    error.problem == FieldProblem::Immutable
        || (error.problem == FieldProblem::Other && is_from_rule && guards_changes() == Some(true))
}

pub fn frozen_errors<'a>(attempt: &'a RefusedWrite) -> Vec<&'a FieldError> {
    attempt.field_errors().iter().filter(|error| is_frozen(attempt, error)).collect()
}

fn judge(attempt: &RefusedWrite, errors: &[&FieldError]) -> Judgement {
    if attempt.is_absent() {
        return Err("the object no longer exists");
    }
    let live = attempt.value().unwrap_or_default();
    let frozen: Vec<_> = errors.iter().flat_map(|error| fields(attempt, error, &live)).collect();
    let first = frozen.first().ok_or("the field now has the value that was sent")?;
    let kind = attempt.kind.as_ref().map_or("object", |kind| &kind.kind);
    let is_unnamed =
        attempt.kind.as_ref().is_some_and(|kind| kind.is_built_in()) && first.path == FieldPath::of(["spec"]);
    let names = words::listed(frozen.iter().map(|field| &field.path));
    let change =
        first.change.as_ref().filter(|_| frozen.len() == 1).map(|change| format!(" {change}")).unwrap_or_default();
    let reason = match first.certainty {
        _ if is_unnamed && kind != "StatefulSet" => {
            "it changes an immutable part of its spec, and the message does not say which".to_owned()
        }
        _ if is_unnamed => format!(
            "it changes one of the immutable fields {}, and the server does not say which",
            words::listed(STATEFUL_SET)
        ),
        _ if let Some(class) = unexpandable(attempt, errors, &live) => {
            format!("it changes {names}{change}, and {class} does not allow a resize")
        }
        Certainty::Inferred => format!("it seems to change {names}{change}, which is immutable"),
        Certainty::Observed => format!("it changes {names}{change}, which is immutable"),
    };
    let paths: Vec<_> = frozen.iter().map(|field| field.path.clone()).collect();
    let remedy = Remedy::of(attempt, kind, &paths);
    let advice =
        if is_unnamed { "pass the wanted manifest with -f, or --audit-log, to see the field. Then " } else { "" };
    // Only the server's word on this very manifest is ground for deleting the object.
    let is_proven = |comparison: &&Arc<Comparison>| {
        let refusal = comparison.refusal.as_ref().and_then(|refused| Refusal::parse(&refused.failure.message));
        refusal.is_some_and(|refusal| refusal.is_immutable()) && first.certainty == Certainty::Observed
    };
    let replacement = dry_runs::refused_too(attempt)
        .filter(is_proven)
        .and_then(|comparison| comparison.applicable().ok().cloned())
        .or_else(|| known_replacement(attempt, errors))
        .filter(|_| remedy.is_replaceable);
    // Only its operator knows what it wants in place of a StatefulSet whose error names no field.
    let is_left_to_operator = |set: &&Arc<Object>| {
        kind == "StatefulSet"
            && set.controller().is_some()
            && replacement.is_none()
            && !attempt.is_dry_run()
            && remedy.is_replaceable
            && !paths.iter().any(|path| path.is_under(&["spec", "selector"]))
    };
    let ways = Vec::from_iter(attempt.found().filter(is_left_to_operator).map(Offer::replace));
    let still =
        frozen.iter().filter(|field| field.change.is_some() && attempt.found().is_some() && !attempt.is_dry_run());
    Ok(Finding {
        certainty: first.certainty,
        fields: paths,
        ways,
        evidence: still
            .take(3)
            .map(|field| {
                Evidence::new(
                    ReadFrom::Cluster,
                    format!("{} is still {}", field.path, words::value(field.path.get(&live))),
                )
            })
            .collect(),
        fix: attempt
            .target
            .clone()
            .zip(replacement)
            .map(|(object, replacement)| Repair::Recreate { object, replacement }),
        identity: Identity::of((kind, errors.first().map(|error| &error.path))),
        ..attempt.finding(CODE, &reason, format!("{advice}{}", remedy.next))?
    })
}

/// The workload as the refused write would have left it, where all of that change is known.
fn known_replacement(attempt: &RefusedWrite, errors: &[&FieldError]) -> Option<Arc<Value>> {
    let (context, live) = (attempt.context, attempt.found().filter(|live| live.kind().is_workload())?);
    if let Channel::Helm { revision, .. } = &attempt.sighting.channel {
        let sources = desired::sources(context.view, &live.key, &context.inputs.manifests);
        let failed =
            sources.iter().find(|it| matches!(&it.source, desired::DesiredSource::Helm(its) if its == revision))?;
        let comparison = desired::compare(context.view, failed, None).ok()?;
        let refusal = Refusal::parse(&comparison.refusal.as_ref()?.failure.message)?;
        return comparison.applicable().ok().filter(|_| refusal.is_immutable()).cloned();
    }
    let request = attempt.sighting.seen.request.as_ref().filter(|request| request.verb == "update");
    if let Some(body) = request.and_then(|request| request.body.as_ref()) {
        return Some(desired::clean(body, &live.key).into());
    }
    let ([error], mut changed) = (errors, live.value()) else { return None };
    let (path, labels) = submitted::value(attempt, error, &changed)?;
    // A selector must match its template, so the write had these labels there too.
    for (key, value) in labels.as_object().filter(|_| path.is_under(&["spec", "selector"]))? {
        let label = FieldPath::of(["spec", "template", "metadata", "labels", key]);
        edit::set(&mut changed, &label, Some(value.clone())).ok()?;
    }
    edit::set(&mut changed, &path, Some(labels)).ok()?;
    Some(desired::clean(&changed, &live.key).into())
}

/// What provides a claim that the server will not let grow.
fn unexpandable(attempt: &RefusedWrite, errors: &[&FieldError], live: &Value) -> Option<String> {
    errors
        .first()
        .filter(|error| error.detail.starts_with("only dynamically provisioned") && attempt.found().is_some())?;
    let class = live["spec"]["storageClassName"].as_str().filter(|name| !name.is_empty());
    Some(class.map_or_else(|| "a claim with no StorageClass".to_owned(), |name| format!("StorageClass {name}")))
}

/// The fields behind one error that still differ from what was submitted.
fn fields(attempt: &RefusedWrite, error: &FieldError, live: &Value) -> Vec<Frozen> {
    let from_to =
        |from: Option<&Value>, to: Option<&Value>| Some(format!("from {} to {}", words::value(from), words::value(to)));
    if let Some(comparison) = dry_runs::refused_too(attempt) {
        let refused = |path: &FieldPath| {
            comparison
                .refusal
                .iter()
                .flat_map(|refusal| &refusal.fields)
                .any(|field| field.overlaps(path) && field.overlaps(&error.path))
        };
        let changes =
            comparison.differences.iter().map(|difference| &difference.change).filter(|change| refused(&change.path));
        let exact: Vec<_> =
            changes.map(|change| Frozen::new(change.path.clone(), from_to(change.before(), change.after()))).collect();
        if !exact.is_empty() {
            return exact;
        }
    }
    if error.diff.is_some() {
        let side = |side: Option<String>| side.unwrap_or_else(|| "nothing".to_owned());
        let frozen = |change: RefusedChange| {
            Frozen::new(change.path, Some(format!("from {} to {}", side(change.live), side(change.submitted))))
        };
        return submitted::in_diff(attempt, error).into_iter().map(frozen).collect();
    }
    let path = attempt.located(&error.path);
    if attempt.kind.as_ref().is_some_and(|kind| kind.is("apps", "StatefulSet")) && path == FieldPath::of(["spec"]) {
        return vec![
            in_request(attempt, live)
                .or_else(|| resized_claim(attempt, live))
                .or_else(|| relabelled(attempt, live))
                .unwrap_or(Frozen::new(path, None)),
        ];
    }
    // Newer servers name the field, but not what changed in it.
    if path == FieldPath::of(["spec", "volumeClaimTemplates"]) {
        let requested = in_request(attempt, live).filter(|field| field.path.overlaps(&path));
        return vec![requested.or_else(|| resized_claim(attempt, live)).unwrap_or(Frozen::new(path, None))];
    }
    if let Some((image, old, new)) = submitted::image(attempt, error, live) {
        return vec![Frozen::new(image, Some(format!("from {old} to {new}")))];
    }
    let Some((shown, submitted)) = submitted::value(attempt, error, live) else { return vec![Frozen::new(path, None)] };
    match (shown.get(live), &submitted) {
        (Some(old), _) if *old == submitted && !attempt.is_troubled() => Vec::new(),
        (Some(old), _) if *old == submitted => vec![Frozen::new(path, None)],
        (Some(Value::Object(old)), Value::Object(new)) => vec![Frozen::new(path, Some(label_changes(old, new)))],
        (old, _) => vec![Frozen::new(path, from_to(old, Some(&submitted)))],
    }
}

fn label_changes(old: &Map<String, Value>, new: &Map<String, Value>) -> String {
    let set = new
        .iter()
        .filter(|(key, value)| old.get(*key) != Some(value))
        .map(|(key, value)| format!("sets {key}={}", text(value)));
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| format!("removes {key}"));
    format!("({})", words::listed(set.chain(removed)))
}

/// The first frozen field in which the audited request differs. A patch leaves out what it does not change.
fn in_request(attempt: &RefusedWrite, live: &Value) -> Option<Frozen> {
    let body = attempt.sighting.seen.request.as_ref()?.body.as_ref()?;
    let changes = crate::analysis::diff::changes(live, body, &crate::model::fields::ListKeys::of([live]));
    let is_frozen = |path: &FieldPath| STATEFUL_SET.iter().any(|field| path.is_under(&["spec", field]));
    let is_default = |path: &FieldPath| {
        path.segments().iter().any(|segment| matches!(segment.as_field(), Some("status" | "creationTimestamp")))
    };
    let change = changes
        .into_iter()
        .find(|change| is_frozen(&change.path) && !is_default(&change.path) && change.after().is_some())?;
    let from_to = format!("from {} to {}", words::value(change.before()), words::value(change.after()));
    Some(Frozen::new(change.path, Some(from_to)))
}

/// The commonest cause of a StatefulSet's refusal: its resource asks for a volume size that no claim template has.
fn resized_claim(attempt: &RefusedWrite, live: &Value) -> Option<Frozen> {
    let resource = attempt.resource.as_ref()?;
    let size = |claim: &Value| claim["spec"]["resources"]["requests"]["storage"].clone();
    let sets = attempt.context.family_of(&resource.key)?.own().filter(|member| member.kind().is("apps", "StatefulSet"));
    let sizes = |set: &Value| items(&set["spec"]["volumeClaimTemplates"]).iter().map(size).collect::<Vec<_>>();
    let held: Vec<_> =
        sets.flat_map(|set| sizes(&attempt.context.value(set))).filter_map(|size| Quantity::of(&size)).collect();
    let (value, mut asked) = (attempt.context.value(resource), Vec::new());
    volume_sizes(&value["spec"], false, MAX_DEPTH, &mut asked);
    let is_asked = |size: &Value| asked.iter().any(|asked| Quantity::parse(asked) == Quantity::of(size));
    let old = sizes(live).into_iter().find(|size| !is_asked(size))?;
    let new = asked.iter().find(|size| Quantity::parse(size).is_some_and(|size| !held.contains(&size)))?;
    let change = Some(format!("from {} to {}", text(&old), shortened(new, 32)));
    Some(Frozen { path: FieldPath::of(["spec", "volumeClaimTemplates"]), change, certainty: Certainty::Inferred })
}

/// Some operators copy all of a resource's labels into the selector, also those that each release of a chart changes.
fn relabelled(attempt: &RefusedWrite, live: &Value) -> Option<Frozen> {
    let (resource, old) = (attempt.resource.as_ref()?, live["spec"]["selector"]["matchLabels"].as_object()?);
    let copied: Vec<_> = resource.labels().filter(|(key, _)| old.contains_key(*key)).collect();
    let mut new = old.clone();
    new.extend(copied.iter().map(|(key, value)| ((*key).to_owned(), Value::from(*value))));
    // One label in common may be the operator's own, with another meaning.
    let is_copy = copied.iter().any(|(key, value)| old.get(*key).is_some_and(|held| held == value))
        && copied.len() * 2 > resource.labels().count();
    let change = Some(format!("to follow the labels of {} {}", resource.key.short(), label_changes(old, &new)));
    (is_copy && new != *old).then(|| Frozen {
        path: FieldPath::of(["spec", "selector"]),
        change,
        certainty: Certainty::Inferred,
    })
}

fn volume_sizes<'v>(value: &'v Value, is_storage: bool, depth: usize, found: &mut Vec<&'v str>) {
    let names_storage = |name: &str| {
        ["storage", "persist", "volume", "disk", "pvc"].iter().any(|word| name.to_ascii_lowercase().contains(word))
    };
    match (value, depth.checked_sub(1)) {
        (Value::String(size), _) if is_storage && size.ends_with(['i', 'M', 'G', 'T']) => found.push(size),
        (Value::Array(list), Some(depth)) => list.iter().for_each(|item| volume_sizes(item, is_storage, depth, found)),
        (Value::Object(fields), Some(depth)) => {
            let sized = fields.iter().filter(|(name, _)| !name.contains("ephemeral") && *name != "memory");
            sized.for_each(|(name, field)| volume_sizes(field, is_storage || names_storage(name), depth, found));
        }
        _ => {}
    }
}
