//! `kubectl operand`: finds why an operator's update failed, and fixes it safely.
//!
//! Four layers, each importing only those before it: `model`, `analysis`, `io`, `ui`. See docs/architecture.md.

pub mod analysis;
pub mod io;
pub mod model;
pub mod ui;

/// Property tests run the same cases every time.
#[cfg(test)]
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
