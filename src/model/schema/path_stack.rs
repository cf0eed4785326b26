//! Where a walk over a value is. It lives on the stack, and becomes a path only when there is something to report.

use serde_json::Value;

use super::model::{ListType, Schema};
use crate::model::fields::{FieldPath, Segment};

#[derive(Clone, Copy)]
pub(super) enum PathStack<'a> {
    Root,
    Field(&'a PathStack<'a>, &'a str),
    Item { parent: &'a PathStack<'a>, list: &'a Schema, index: usize, item: &'a Value },
}

impl PathStack<'_> {
    pub fn path(&self) -> FieldPath {
        match *self {
            Self::Root => FieldPath::root(),
            Self::Field(parent, name) => parent.path().field(name),
            Self::Item { parent, list, index, item } => parent.path().child(match list.list_type {
                ListType::Map(_) => list.item_segment(index, item),
                _ => Segment::Index(index),
            }),
        }
    }
}
