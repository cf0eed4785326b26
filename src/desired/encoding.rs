//! The ways in which tools pack JSON into an annotation or a Secret.

pub(super) use crate::object::encoding::{MAX_OBJECT, MAX_RELEASE, Unreadable, base64, pack, unpack};
