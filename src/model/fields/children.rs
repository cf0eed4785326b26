//! A value's children, by the segments that managedFields name them with.

use std::collections::HashMap;

use serde_json::Value;

use super::{FieldSet, Keying, Segment};
use crate::model::object::items;

/// Searching a longer list for each of its items costs more than an index does.
const SHORT: usize = 32;

/// Does as [`Segment::get`] on `parent`, for each child of `named`, in linear time for them all.
pub fn children<'a>(named: &FieldSet, parent: &'a Value) -> impl Fn(&Segment) -> Option<&'a Value> + use<'a> {
    let index = (items(parent).len() > SHORT).then(|| Keying::of_children(named)).flatten().and_then(|keying| {
        let index: HashMap<_, _> = items(parent).iter().rev().map(|item| (keying.segment(0, item), item)).collect();
        // An item that leaves a part of its key to a default is found only by a search.
        let is_whole = |segment: &Segment| match (&keying, segment) {
            (Keying::Keys(names), Segment::Key(key)) => key.len() == names.len(),
            (keying, _) => *keying == Keying::Set,
        };
        index.keys().chain(named.children().map(|(segment, _)| segment)).all(is_whole).then_some(index)
    });
    move |segment| index.as_ref().map_or_else(|| segment.get(parent), |index| index.get(segment).copied())
}
