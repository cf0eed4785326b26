//! The outside: the cluster, and the files that are read and kept.
//!
//! A module imports only those before it: `config`, `journal`, `archive`, `saved_log`, `cluster`.

pub mod archive;
pub mod cluster;
pub mod config;
pub mod journal;
pub mod saved_log;
