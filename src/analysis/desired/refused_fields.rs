//! The fields that a refusal is about, where the server names them vaguely or not at all.

use std::collections::HashSet;

use serde_json::Value;

use crate::analysis::diff::Change;
use crate::analysis::store::Failure;
use crate::model::fields::{FieldPath, ListKeys, Segment};
use crate::model::object::items;
use crate::model::refusal::{Named, Refusal};

#[derive(Clone, Debug, PartialEq)]
pub struct Refused {
    pub failure: Failure,
    /// The changed fields at fault, or else the fields that the server named.
    pub fields: Vec<FieldPath>,
}

impl Refused {
    /// `changes` lead from the live object to `submitted`.
    pub fn new(failure: Failure, changes: &[Change], submitted: &Value, keys: &ListKeys) -> Self {
        let mut named: Vec<FieldPath> =
            Refusal::parse(&failure.message).map(|refusal| refusal.fields()).unwrap_or_default();
        if named.is_empty() {
            named = failure.causes.iter().filter_map(|cause| cause.field.parse().ok()).collect();
        }
        let mut fields = Vec::new();
        for named in
            named.iter().filter(|path| !path.is_root()).map(|path| keyed(&path.rejoined(submitted), submitted, keys))
        {
            let within = changes.iter().map(|change| &change.path).filter(|path| path.starts_with(&named));
            let at_fault: Vec<_> = within.filter(|path| !is_excused(path, &failure.message)).cloned().collect();
            fields.extend(if at_fault.is_empty() { vec![named] } else { at_fault });
        }
        let mut seen = HashSet::new();
        fields.retain(|path| seen.insert(path.clone()));
        Self { failure, fields }
    }

    /// The server's message on one line, without the values that it quotes of a Secret.
    pub fn words(&self) -> String {
        words(&self.failure)
    }
}

pub(super) fn words(failure: &Failure) -> String {
    let words = Refusal::of_answer(&failure.message, &Named::default()).text;
    words.lines().next().unwrap_or_default().to_owned()
}

/// A StatefulSet's error lists the fields of `spec` that may change, and they vary by version.
fn is_excused(path: &FieldPath, message: &str) -> bool {
    let field = path.segments().get(1).and_then(Segment::as_field);
    let allowed = message.split_once("for fields other than").map(|(_, allowed)| allowed);
    field.zip(allowed).is_some_and(|(field, allowed)| allowed.contains(&format!("'{field}'")))
}

/// The path with list items named by their keys, as changes name them, and not by index.
pub fn keyed(path: &FieldPath, root: &Value, keys: &ListKeys) -> FieldPath {
    let (mut keyed, mut value) = (FieldPath::root(), Some(root));
    for segment in path.segments() {
        let child = value.and_then(|value| segment.get(value));
        keyed.push(match (segment, value.zip(child)) {
            (Segment::Index(index), Some((list, item))) => keys.matching(&keyed, &[items(list)]).segment(*index, item),
            _ => segment.clone(),
        });
        value = child;
    }
    keyed
}
