//! What the next apply does to values that a manager's claim has kept it from changing.

use serde_json::Value;

use super::{Aftermath, ClaimRelease, DryRunResult, retention};
use crate::analysis::desired::{self, DesiredSource, Manifests};
use crate::analysis::plan::losses::brief;
use crate::analysis::plan::managed_fields::Claims;
use crate::analysis::plan::{Loss, edit, effect, masks, some_of};
use crate::analysis::store::View;
use crate::model::fields::{FieldPath, Operation};
use crate::model::object::quantity::Quantity;

pub(super) fn judge(view: &View, effect: &DryRunResult, aftermath: &mut Aftermath) {
    let DryRunResult { key, before, release: Some(release), .. } = effect else { return };
    let mut freed = Claims::of(before).beyond(&Claims::of(&effect.after)).but_status().all_fields().leaves();
    freed.retain(|path| path.get(before).is_some());
    let shown = masks::masked(before);
    let sources = desired::sources(view, key, &Manifests::default());
    let Some(next) =
        sources.iter().find(|it| matches!(it.source, DesiredSource::Helm(_) | DesiredSource::Embedded { .. }))
    else {
        return unknown(*release, effect, &freed, aftermath);
    };
    let wanted = desired::clean(next.manifest(), key);
    let (wanted_shown, mut then, mut is_foreseen) = (masks::masked(&wanted), Value::clone(before), false);
    for path in &freed {
        let Some(value) = path.get(&wanted).filter(|value| !is_met(value, path.get(before))) else { continue };
        let (old, new) = (brief(path.get(&shown)), brief(path.get(&wanted_shown)));
        let fate = format!("would go from {old} to {new} at the next apply of {}", next.source);
        match release {
            ClaimRelease::HandBack => aftermath.cautions.push(format!("{path} {fate}.")),
            ClaimRelease::ForConflict | ClaimRelease::OfManager => aftermath.losses.push(Loss::of(path, fate)),
        }
        edit::set(&mut then, path, Some(value.clone())).ok();
        is_foreseen = true;
    }
    if !is_foreseen && *release == ClaimRelease::ForConflict {
        // The apply that was refused left no record.
        return unknown(*release, effect, &freed, aftermath);
    }
    aftermath.losses.extend(retention::losses(view, key, before, &then));
    aftermath.cautions.extend(effect::for_pods(before, &then).iter().map(|said| format!("After that apply: {said}")));
}

/// Whether applying `wanted` leaves a value as it is. A map's other keys stay.
fn is_met(wanted: &Value, live: Option<&Value>) -> bool {
    let Some(live) = live else { return false };
    match wanted {
        Value::Object(fields) => fields.iter().all(|(name, wanted)| is_met(wanted, live.get(name))),
        _ => wanted == live || Quantity::of(wanted).is_some_and(|wanted| Some(wanted) == Quantity::of(live)),
    }
}

/// Nothing that can be read says what the next apply holds.
fn unknown(release: ClaimRelease, effect: &DryRunResult, freed: &[FieldPath], aftermath: &mut Aftermath) {
    let shown = masks::masked(&effect.before);
    let valued = |path: &FieldPath| format!("{path} ({})", brief(path.get(&shown)));
    if release == ClaimRelease::ForConflict {
        let lose = |path| {
            Loss::of(path, format!("({}) would be overwritten by the apply that it holds up", brief(path.get(&shown))))
        };
        return aftermath.losses.extend(freed.iter().map(lose));
    }
    let claims = Claims::of(&effect.after).but_status();
    let applier = claims.entries().find(|entry| entry.manager.operation == Operation::Apply);
    if let Some(applier) = applier.filter(|_| !freed.is_empty()) {
        let fields = some_of(&freed.iter().map(valued).collect::<Vec<_>>());
        aftermath.cautions.push(format!("The next apply by {} may overwrite {fields}.", applier.manager.name));
    }
}
