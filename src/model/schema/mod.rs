//! CRDs and the schemas of kinds: what the API server keeps, fills in and accepts. Pure values.

mod cel;
mod compare;
mod crd;
mod description;
mod format;
mod model;
mod parse;
mod path_stack;
mod pattern;
mod prune;
mod validate;

#[cfg(test)]
mod tests;

pub use compare::{Aspect, Compatibility, SchemaChange, SchemaPath, compare_crds};
pub use crd::{Column, Conversion, Crd, CrdCondition, CrdNames, CrdScope, CrdVersion, InvalidCrd, Scale, ServiceRef};
pub use model::{ListType, Schema, Type};
pub use validate::{Skipped, Validation, Violation, ViolationKind};
