//! A schema's `pattern`, which the server reads as Go's regular expressions do.

use std::sync::OnceLock;

use regex::Regex;

use crate::model::text::Pattern;

/// At worst, each byte of a text is tried at each place in the pattern.
const MAX_STEPS: usize = 1 << 27;

#[derive(Clone, Debug)]
pub(super) struct SchemaPattern {
    pub source: String,
    /// With the number of its places.
    compiled: OnceLock<Option<(Regex, usize)>>,
}

impl PartialEq for SchemaPattern {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl SchemaPattern {
    pub fn new(source: String) -> Self {
        Self { source, compiled: OnceLock::new() }
    }

    pub fn matches(&self, text: &str) -> Option<bool> {
        Some(self.regex_for(text)?.is_match(text))
    }

    /// `None` if the pattern is one that we cannot compile, or could take too long on this text.
    pub fn regex_for(&self, text: &str) -> Option<&Regex> {
        let compile = || Some((Regex::new(&from_go(&self.source)).ok()?, places(&self.source)));
        let (regex, places) = self.compiled.get_or_init(compile).as_ref()?;
        (places.saturating_mul(text.len()) <= MAX_STEPS).then_some(regex)
    }
}

/// About how long a pattern is with its repeats written out. A group's count may multiply all before it.
fn places(source: &str) -> usize {
    static REPEAT: Pattern = Pattern::new(r"(?<group>\))?\{(?:\d+,)?(?<count>\d+),?\}");
    let repeated = REPEAT.all(source).fold(source.len(), |places, repeat| {
        let count = repeat.get("count").and_then(|count| count.parse().ok()).unwrap_or(1);
        if repeat.get("group").is_some() { places.saturating_mul(count.max(1)) } else { places.saturating_add(count) }
    });
    // No pattern that compiles has more.
    repeated.min(1 << 18)
}

/// Respells what the two dialects read differently: Go's `\d`, `\w`, `\s` and `\b` are ASCII, its
/// classes neither nest nor intersect, and a brace that counts nothing is a literal.
fn from_go(source: &str) -> String {
    let mut out = String::with_capacity(source.len());
    let mut in_class = false;
    let mut rest = source;
    while let Some(c) = rest.chars().next() {
        let through = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        let following = rest.chars().nth(1);
        let (taken, replacement) = match (c, following) {
            ('\\', Some('p' | 'P' | 'x')) if rest.chars().nth(2) == Some('{') => (through("}"), None),
            ('\\', Some(escaped)) => (1 + escaped.len_utf8(), escape(escaped)),
            ('[', Some(':')) if in_class => (through(":]"), None),
            ('[', _) if in_class => (1, Some(r"\[")),
            ('[', _) => {
                in_class = true;
                (["[^]", "[]"].iter().find(|open| rest.starts_with(**open)).map_or(1, |open| open.len()), None)
            }
            (']', _) => {
                in_class = false;
                (1, None)
            }
            ('&', _) => (1, Some(r"\&")),
            ('~', _) => (1, Some(r"\~")),
            ('-', _) if in_class && out.ends_with('-') => (1, Some(r"\-")),
            ('{', next) if !next.is_some_and(|next| next.is_ascii_digit()) => (1, Some(r"\{")),
            _ => (c.len_utf8(), None),
        };
        let (piece, after) = rest.split_at_checked(taken).unwrap_or((rest, ""));
        out.push_str(replacement.unwrap_or(piece));
        rest = after;
    }
    out
}

fn escape(escaped: char) -> Option<&'static str> {
    Some(match escaped {
        'd' => "[0-9]",
        'D' => "[^0-9]",
        'w' => "[0-9A-Za-z_]",
        'W' => "[^0-9A-Za-z_]",
        's' => r"[\t\n\f\r ]",
        'S' => r"[^\t\n\f\r ]",
        'b' => r"(?-u:\b)",
        '<' => "<",
        '>' => ">",
        _ => return None,
    })
}
