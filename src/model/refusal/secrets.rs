//! Keeps the values that errors quote, which may be a Secret's, out of what is shown.

use std::borrow::Cow;

use super::field_errors::value_length;
use super::{Named, Unescaped};
use crate::model::object::secret;
use crate::model::text::Pattern;

/// A longer value is a whole struct, which buries the reason and may hold environment values.
const MAX_SHOWN_VALUE: usize = 160;
const HIDDEN: &str = "…";

/// The error of a patch quotes the whole patched object, and does not say what kind it is.
static QUOTED_OBJECT: Pattern = Pattern::new(
    r#"(?s)(?<keep>patch: Invalid value: |error when applying patch:\s*).*?(?<tail>: strict decoding error|: json: |: unrecognized type|: illegal base64|\sto:\s|$)"#,
);
static QUOTED_VALUE: Pattern = Pattern::new(r"(?:Invalid|Unsupported|Duplicate) value: ");
static RECEIVED_VALUE: Pattern =
    Pattern::new(r"(?s)(?<keep>, got )&?(?:value\.|\{).*|(?<also>, error found in #\d+ byte of ).*");
static SECRET_VALUE: Pattern = Pattern::new(r#"(?s)(?<keep>Secret "[^"]*" is invalid: \[?\S+: Invalid value: ).*"#);
static MAY_QUOTE: Pattern = Pattern::new(r"Invalid value: |error when applying patch:|, got |, error found in #");

fn replaced<'t>(pattern: &Pattern, text: &'t str) -> Cow<'t, str> {
    let (mut result, mut rest) = (String::new(), None);
    let mut read_to = 0;
    for found in pattern.all(text) {
        result.push_str(text.get(read_to..found.span().start).unwrap_or_default());
        result.extend([found.get("keep").or(found.get("also")), Some(HIDDEN), found.get("tail")].into_iter().flatten());
        (read_to, rest) = (found.span().end, Some(found.after()));
    }
    rest.map_or(Cow::Borrowed(text), |rest| Cow::Owned(result + rest))
}

pub(super) fn without_received_values(text: &str) -> Cow<'_, str> {
    replaced(&RECEIVED_VALUE, text)
}

/// A server's message without the values that are long or may be secret.
pub(super) fn without_values(message: &str, object: &Named) -> String {
    let message = replaced(&QUOTED_OBJECT, message);
    let message = without_received_values(&message);
    let (mut result, mut rest) = (String::new(), message.as_ref());
    while let Some(found) = QUOTED_VALUE.first(rest) {
        result.push_str(rest.get(..found.span().end).unwrap_or_default());
        let (value, after) = found.after().split_at_checked(value_length(found.after())).unwrap_or_default();
        result.push_str(if object.is_secret() || value.len() > MAX_SHOWN_VALUE { HIDDEN } else { value });
        rest = after;
    }
    secret::scrub(&(result + rest)).into_owned()
}

/// Any text, such as a log record or an event's message, without the Secret data that it may quote.
pub fn masked(text: &str) -> Cow<'_, str> {
    if !MAY_QUOTE.is_in(text) {
        return secret::scrub(text);
    }
    let plain = Unescaped::new(text);
    let without_object = replaced(&QUOTED_OBJECT, plain.as_str());
    let without_received = without_received_values(&without_object);
    let safe = replaced(&SECRET_VALUE, &without_received);
    if safe == plain.as_str() { secret::scrub(text) } else { Cow::Owned(secret::scrub(&safe).into_owned()) }
}
