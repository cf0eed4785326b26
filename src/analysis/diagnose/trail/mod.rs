//! The steps from a resource to what it waits for: what it names, its Pods, their logs, and the spec behind them.

mod container_log;
pub mod origin;
pub mod pod;
pub mod references;

pub mod unmet;
