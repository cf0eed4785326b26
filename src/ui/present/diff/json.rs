//! A comparison as `diff -o json` prints it.

use serde_json::{Value, json};

use crate::analysis::desired::inferred::Pair;
use crate::analysis::desired::{Comparison, Difference, Method};
use crate::analysis::diff::Delta;
use crate::model::fields::Segment;
use crate::model::object::{ObjectRef, split_api_version, text};

pub fn to_json(comparison: &Comparison) -> Value {
    let desired = &comparison.desired;
    let written_in = split_api_version(text(&desired.manifest()["apiVersion"])).1;
    let version = comparison.live.as_ref().map_or(written_in, |live| live.version());
    let kept =
        comparison.kept.iter().map(|kept| json!({"path": kept.path, "value": kept.value, "manager": kept.manager}));
    let (method, reason) = match &comparison.method {
        Method::DryRun => ("dry-run", None),
        Method::Inferred => ("inferred", None),
        Method::Exact => ("exact", None),
        Method::Local(reason) => ("local", Some(reason)),
    };
    let notes = reason.into_iter().chain(&comparison.remarks).map(String::as_str);
    let pair = |pair: &Pair| json!({"path": pair.path, "from": pair.field, "reason": pair.tie.to_string(), "met": pair.is_met});
    json!({
        "object": ObjectRef::new(&desired.key, version),
        "verdict": comparison.verdict(),
        "source": {"type": desired.source.word(), "name": desired.source.to_string(), "standing": desired.standing},
        "method": method,
        "notes": notes.chain(comparison.caveats.iter().copied()).collect::<Vec<_>>(),
        "fieldManager": comparison.manager,
        "changes": comparison.differences.iter().map(difference).collect::<Vec<_>>(),
        "pairs": comparison.pairs.iter().map(pair).collect::<Vec<_>>(),
        "kept": kept.collect::<Vec<_>>(),
        "pruned": comparison.pruned,
        "refusal": comparison.refusal.as_ref().map(|refused| json!({"message": refused.words(), "fields": refused.fields})),
    })
}

fn difference(Difference { change, managers, conflict, delegated }: &Difference) -> Value {
    let order = |items: &[Segment]| items.iter().map(Segment::to_string).collect::<Vec<_>>();
    let mut entry = match &change.delta {
        Delta::Added(after) => json!({"type": "added", "after": after}),
        Delta::Removed(before) => json!({"type": "removed", "before": before}),
        Delta::Changed { before, after } => json!({"type": "changed", "before": before, "after": after}),
        Delta::Reordered { before, after } => {
            json!({"type": "reordered", "before": order(before), "after": order(after)})
        }
    };
    entry["path"] = json!(change.path);
    entry["managers"] = json!(managers);
    entry["conflict"] = json!(conflict);
    entry["delegated"] = json!(delegated);
    entry
}
