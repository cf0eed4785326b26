//! What an unquoted scalar means to go-yaml v2, which kubectl uses: YAML 1.1, less its base 60.

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum PlainScalar {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text,
}

pub(super) fn resolve(text: &str) -> PlainScalar {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => PlainScalar::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => PlainScalar::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            PlainScalar::Bool(false)
        }
        ".nan" | ".NaN" | ".NAN" => PlainScalar::Float(f64::NAN),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => PlainScalar::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => PlainScalar::Float(f64::NEG_INFINITY),
        _ => number(text).unwrap_or(PlainScalar::Text),
    }
}

/// Whether this text, written on one line with no quotes, is read back as itself.
pub(super) fn is_text(text: &str) -> bool {
    let bytes = text.as_bytes();
    let starts_as_syntax = match bytes {
        [first, ..] if first.is_ascii_alphanumeric() => false,
        [] | [b'-' | b'?' | b':'] | [b'-' | b'?' | b':', b' ', ..] | b"<<" => true,
        [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => true,
        [first, ..] => b" ,[]{}#&*!|>'\"%@`".contains(first),
    };
    let holds_syntax = || text.contains(": ") || text.contains(" #") || text.contains(needs_escape);
    !starts_as_syntax
        && !matches!(bytes.last(), Some(b' ' | b':'))
        && (bytes.iter().all(u8::is_ascii_graphic) || !holds_syntax())
        && resolve(text) == PlainScalar::Text
}

pub(super) fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn number(text: &str) -> Option<PlainScalar> {
    match text.as_bytes().first()? {
        b'0'..=b'9' | b'+' | b'-' => {
            let digits = text.replace('_', "");
            integer(&digits).or_else(|| float(&digits))
        }
        // Go's own float syntax applies here, in which an underscore stands between digits.
        b'.' => {
            let digit = |c: char| c.is_ascii_digit();
            let separates = text.match_indices('_').all(|(at, _)| {
                text.get(..at).is_some_and(|before| before.ends_with(digit))
                    && text.get(at + 1..).is_some_and(|after| after.starts_with(digit))
            });
            separates.then(|| float(&text.replace('_', "")))?
        }
        _ => None,
    }
}

fn integer(text: &str) -> Option<PlainScalar> {
    // go-yaml hands what follows `0b` to a parser that takes a sign.
    if let Some(value) = text.strip_prefix("0b").and_then(|bits| i64::from_str_radix(bits, 2).ok()) {
        return Some(PlainScalar::Int(value));
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    let value = if text.starts_with('-') { -i128::from(magnitude) } else { i128::from(magnitude) };
    match i64::try_from(value) {
        Ok(value) => Some(PlainScalar::Int(value)),
        Err(_) => (unsigned.len() == text.len()).then_some(PlainScalar::Float(magnitude as f64)),
    }
}

/// Rust's float syntax is YAML's, but for the words for infinity and NaN, which are not finite.
fn float(text: &str) -> Option<PlainScalar> {
    text.parse().ok().filter(|value: &f64| value.is_finite()).map(PlainScalar::Float)
}

/// A whole float becomes an integer, as on its way through Go's JSON: `1.0` and `1` must be equal.
pub(super) fn float_value(value: f64) -> Option<Value> {
    match value.to_string().parse::<i64>() {
        Ok(whole) => Some(whole.into()),
        Err(_) => serde_json::Number::from_f64(value).map(Value::Number),
    }
}

/// A float key, as Go's `%g` spells it at 32 bits.
pub(super) fn float_key(value: f64) -> String {
    let value = value as f32;
    let scientific = format!("{value:e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((_, -4..6)) => value.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => scientific.to_lowercase().replace("inf", ".inf").replace("nan", ".nan"),
    }
}
