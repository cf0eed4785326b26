//! What support tools put in place of a value becomes our own mask, which is valid YAML and counts as unknown.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::model::object::secret::HIDDEN;

#[derive(Clone, Copy)]
pub(super) enum Redactor {
    /// troubleshoot.sh's mark, which means the same in any file.
    Any,
    /// Also a row of stars, which elsewhere may be a real value.
    Sos,
}

impl Redactor {
    /// The text with its marks replaced, if it has any.
    pub fn masked(self, text: &[u8]) -> Option<Vec<u8>> {
        static MARK: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\*{3}HIDDEN\*{3}").ok());
        static STARS: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\*{3}HIDDEN\*{3}|\*{6,}").ok());
        memchr::memchr(b'*', text)?;
        let marks = match self {
            Self::Any => MARK.as_ref()?,
            Self::Sos => STARS.as_ref()?,
        };
        marks.is_match(text).then(|| marks.replace_all(text, HIDDEN.as_bytes()).into_owned())
    }

    /// Whether a cut after this text could part a mark.
    pub fn may_end_within_mark(text: &[u8]) -> bool {
        const LONGEST: usize = 24;
        (1..LONGEST).contains(&text.iter().rev().take(LONGEST).take_while(|byte| b"*HIDEN".contains(byte)).count())
    }
}

pub(super) fn is_in(text: &[u8]) -> bool {
    static MASK: LazyLock<memchr::memmem::Finder> = LazyLock::new(|| memchr::memmem::Finder::new(HIDDEN));
    MASK.find(text).is_some()
}

/// Redactors work on text, and may take the backslash from an escaped quote. Such a line of indented JSON loses its
/// whole value.
pub(super) fn mended_json(line: &[u8]) -> Option<Vec<u8>> {
    const STRING: &str = r#""(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*""#;
    static SOUND: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(&format!(r"^(?:{STRING}|[-+.0-9eE\s:,\[\]{{}}]|true|false|null|{HIDDEN})*$")).ok());
    static PARTS: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(&format!(r#"^(\s+(?:{STRING}: *)?)".*?(,?\n)$"#)).ok());
    if !is_in(line) || SOUND.as_ref()?.is_match(line) {
        return None;
    }
    let (_, [key, end]) = PARTS.as_ref()?.captures(line)?.extract();
    Some([key, b"\"", HIDDEN.as_bytes(), b"\"", end].concat())
}
