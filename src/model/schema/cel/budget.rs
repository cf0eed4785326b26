//! The time and the memory that one run of a rule may take. The library counts neither, so an amended rule calls in here.

use std::cell::Cell;
use std::time::{Duration, Instant};

use kube::core::cel::cel::objects::{Key, OptionalValue};
use kube::core::cel::cel::{FunctionContext, ResolveResult, Value as Cel};

/// Steps cannot be counted in place of time: the library may copy a whole list in one.
const MAX_TIME: Duration = Duration::from_secs(1);
/// Each rule that runs out of time halves the time of the next, down to this. A CRD may have thousands.
const LEAST_TIME: Duration = Duration::from_millis(50);
/// The bytes of all the values that one run may build from.
pub(super) const MAX_CHARGE: usize = 16 << 20;
/// What the library needs to hold any value, beside its text.
const VALUE_BYTES: usize = 48;

/// What every loop asks before each turn. No rule can spell these.
pub(super) const GOES_ON: &str = "@goes_on";
/// Passes on a value, if it is no larger than a limit and the run can afford it.
pub(super) const CHARGE: &str = "@charge";

#[derive(Clone, Copy)]
struct RunBudget {
    until: Instant,
    bytes: usize,
}

thread_local! {
    /// What is left to the present run, or `None` once it was cut short.
    static LEFT: Cell<Option<RunBudget>> = const { Cell::new(None) };
    static TIME: Cell<Duration> = const { Cell::new(MAX_TIME) };
}

pub(super) struct Overrun {
    pub was_slow: bool,
}

/// The result of a run that was cut short means nothing, since `||` and `&&` pass over errors.
pub(super) fn within<T>(run: impl FnOnce() -> T) -> Result<T, Overrun> {
    let started = Instant::now();
    LEFT.set(Some(RunBudget { until: started + TIME.get(), bytes: MAX_CHARGE }));
    let result = run();
    if LEFT.get().is_some() {
        return Ok(result);
    }
    if started.elapsed() >= TIME.get() {
        TIME.set((TIME.get() / 2).max(LEAST_TIME));
    }
    Err(Overrun { was_slow: started.elapsed() > Duration::from_millis(5) })
}

pub(super) fn goes_on() -> bool {
    LEFT.set(LEFT.get().filter(|left| Instant::now() < left.until));
    LEFT.get().is_some()
}

pub(super) fn charge(call: &FunctionContext, value: Cel, limit: i64) -> ResolveResult {
    let bytes = weight(&value);
    let left = LEFT.get().filter(|_| bytes as i64 <= limit);
    LEFT.set(left.and_then(|left| Some(RunBudget { bytes: left.bytes.checked_sub(bytes)?, ..left })));
    if goes_on() { Ok(value) } else { Err(call.error("too costly")) }
}

fn weight(value: &Cel) -> usize {
    let key = |key: &Key| VALUE_BYTES + if let Key::String(text) = key { text.len() } else { 0 };
    let contents = match value {
        Cel::String(text) => text.len(),
        Cel::Bytes(bytes) => bytes.len(),
        Cel::List(items) => items.iter().map(weight).sum(),
        Cel::Map(fields) => fields.map.iter().map(|(name, value)| key(name) + weight(value)).sum(),
        Cel::Opaque(opaque) => opaque.downcast_ref().and_then(OptionalValue::value).map_or(0, weight),
        _ => 0,
    };
    VALUE_BYTES + contents
}
