//! Reasoning: plain functions of what a store holds. Nothing here waits, sends a request or draws.
//!
//! A module imports only those before it: `store`, `definitions`, `logs`, `diff`, `manifests`, `projects`, `family`, `desired`, `timeline`, `plan`, `finding`, `drift`, `diagnose`.

pub mod definitions;
pub mod desired;
pub mod diagnose;
pub mod diff;
pub mod drift;
pub mod family;
pub mod finding;
pub mod logs;
pub mod manifests;
pub mod plan;
pub mod projects;
pub mod store;
pub mod timeline;
