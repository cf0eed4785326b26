//! What the numbers at the top of a status say: `readyReplicas` against `replicas`, under any such names.

use serde_json::{Map, Value};

use super::key::{KeyRole, StatusKey, is_total_of};
use super::sign::{Claim, Sign, Weight};

/// A status with more numbers than this is a table of figures.
const MOST_NUMBERS: usize = 32;

pub(super) fn ready<'a>(status: &Map<String, Value>) -> Option<Sign<'a>> {
    let (ready, wanted) = status.get("ready").and_then(fraction).or_else(|| pair(status))?;
    let (claim, weight) = match wanted {
        0 => (Claim::Idle, Weight::Aside),
        _ if ready < wanted => (Claim::Unfinished, Weight::Slight),
        _ => (Claim::Ready, Weight::Aside),
    };
    Some(Sign::new(claim, weight, format!("{ready}/{wanted}"), ""))
}

/// Replicas may all be ready, and of an old version.
pub(super) fn updated<'a>(status: &Map<String, Value>) -> Option<Sign<'a>> {
    let (updated, all) = (status.get("updatedReplicas")?.as_u64()?, status.get("replicas")?.as_u64()?);
    // Zero may be a field that is never filled in.
    let weight = if updated > 0 { Weight::Whole } else { Weight::Slight };
    (updated < all).then(|| Sign::new(Claim::Unfinished, weight, format!("{updated} of {all} replaced"), ""))
}

fn fraction(value: &Value) -> Option<(u64, u64)> {
    let (ready, wanted) = value.as_str()?.split_once('/')?;
    Some((ready.trim().parse().ok()?, wanted.trim().parse().ok()?))
}

fn pair(status: &Map<String, Value>) -> Option<(u64, u64)> {
    let numbers = || status.iter().filter_map(|(key, value)| Some((key, value.as_u64()?))).take(MOST_NUMBERS);
    numbers().filter(|(key, _)| StatusKey::of(key).role == KeyRole::Ready).find_map(|(key, ready)| {
        let is_total = |other: &str| match (key.as_str(), other) {
            // The usual names need no reading.
            ("readyReplicas" | "availableReplicas", "replicas") => true,
            (_, "observedGeneration" | "readyReplicas" | "availableReplicas" | "updatedReplicas") => false,
            _ => is_total_of(key, other),
        };
        Some((ready, numbers().filter(|(other, _)| is_total(other)).map(|(_, wanted)| wanted).max()?))
    })
}
