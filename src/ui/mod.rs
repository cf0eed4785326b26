//! The front ends: results as lines, the terminal UI and the commands.
//!
//! A module imports only those before it: `present`, `tui`, `cli`.

pub mod cli;
pub mod present;
pub mod tui;
