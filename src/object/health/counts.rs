//! What the numbers at the top of a status say: `readyReplicas` against `replicas`, under any such names.

use serde_json::{Map, Value};

use super::phrase::{Word, words};
use super::sign::{Claim, Sign, Weight};

const READY: &[&str] = &["ready", "available", "healthy"];
const WANTED: &[&str] = &["desired", "expected", "total", "wanted"];
/// A status with more numbers than this is a table of figures.
const MOST_NUMBERS: usize = 32;

/// The words of a key that say what is counted.
fn subject<'k>(key: &'k str, without: &'static [&str]) -> impl Iterator<Item = Word> + 'k {
    words(key).filter(|word| !word.is_any(without) && !word.is_any(&["count", "number", "num"]))
}

pub(super) fn read<'a>(status: &Map<String, Value>) -> Option<Sign<'a>> {
    let (ready, wanted) = status.get("ready").and_then(fraction).or_else(|| pair(status))?;
    let (claim, weight) = match wanted {
        0 => (Claim::Idle, Weight::Aside),
        _ if ready < wanted => (Claim::Unfinished, Weight::Slight),
        _ => (Claim::Ready, Weight::Aside),
    };
    Some(Sign::new(claim, weight, format!("{ready}/{wanted}"), ""))
}

fn fraction(value: &Value) -> Option<(u64, u64)> {
    let (ready, wanted) = value.as_str()?.split_once('/')?;
    Some((ready.trim().parse().ok()?, wanted.trim().parse().ok()?))
}

fn pair(status: &Map<String, Value>) -> Option<(u64, u64)> {
    let numbers = || status.iter().filter_map(|(key, value)| Some((key, value.as_u64()?))).take(MOST_NUMBERS);
    let mut ready = numbers().filter(|(key, _)| words(key).any(|word| word.is_any(READY)));
    ready.find_map(|(key, ready)| {
        let is_bare = subject(key, READY).next().is_none();
        let is_total = |other: &str| {
            subject(other, WANTED).eq(subject(key, READY)) || is_bare && matches!(other, "size" | "replicas")
        };
        let wanted = numbers().filter(|(other, _)| is_total(other)).map(|(_, wanted)| wanted).max()?;
        Some((ready, wanted))
    })
}
