//! YAML that means the same to kubectl as the value that it was written from.

use std::borrow::Cow;

use serde_json::Value;

use super::plain;

/// A whole document, ending in a newline.
pub fn to_string(value: &Value) -> String {
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX, compact_list_indent: true };
    let text = serde_saphyr::to_string_with_options(value, options).ok();
    // kubectl cuts a file at every line that starts so, even where that is a key.
    text.filter(|text| !text.lines().any(|line| line.starts_with("---"))).unwrap_or_else(|| format!("{value}\n"))
}

/// A value on one line. Strings are quoted only when kubectl would misread them; collections are JSON.
pub fn scalar(value: &Value) -> String {
    match value {
        Value::String(text) => key(text).into_owned(),
        other => other.to_string(),
    }
}

/// A map key or any other string, on one line.
pub fn key(text: &str) -> Cow<'_, str> {
    if plain::is_text(text) {
        return text.into();
    }
    let mut quoted = String::with_capacity(text.len() + 2);
    quoted.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => quoted.extend(c.escape_default()),
            c if plain::needs_escape(c) => quoted.push_str(&format!("\\u{:04x}", u32::from(c))),
            c => quoted.push(c),
        }
    }
    quoted.push('"');
    quoted.into()
}
