//! Integration tests: the built binary against a real etcd, API server and controller manager on loopback.
//! `tests/run` runs them all.

#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod archive;
mod cases;
mod core;
mod desired;
mod diagnose;
mod drift;
mod faults;
mod plugin;
mod projects;
mod refusals;
mod statuses;
mod support;
mod ui;
mod writes;
