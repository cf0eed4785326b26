//! Small helpers for any text.

mod pattern;
mod reading;

pub use pattern::{Match, Pattern};
pub use reading::{FormatVersion, from_text};

/// At most so many bytes of a text. Most of them are its end, where a chain of wrapped errors has its cause.
pub fn shortened(text: &str, limit: usize) -> String {
    const GAP: &str = " … ";
    if text.len() <= limit {
        return text.to_owned();
    }
    let room = limit.saturating_sub(GAP.len());
    let start = text.get(..text.floor_char_boundary(room / 3)).unwrap_or_default();
    let end = text.get(text.ceil_char_boundary(text.len() - (room - room / 3))..).unwrap_or_default();
    format!("{start}{GAP}{end}")
}

/// The words of a text that could be names.
pub fn names_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '.').map(|word| word.trim_matches('.'))
}

/// `1 error`, `2 errors`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
