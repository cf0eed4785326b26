//! Root causes. Whole failures are in `tests/cases`: here are the command, the timeline and the finer points of rules.

mod advice;
mod chains;
mod command;
mod deployers;
mod fixes;
mod manual;
mod operators;
mod pending;
mod releases;
mod rules;
mod scale;
mod scene;
mod timeline;
mod trail;
mod writers;
