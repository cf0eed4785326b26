//! A schema's `pattern`, which the server reads as Go's regular expressions do.

use std::sync::OnceLock;

use regex::Regex;

#[derive(Clone, Debug)]
pub(super) struct SchemaPattern {
    pub source: String,
    compiled: OnceLock<Option<Regex>>,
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

    /// `None` if the pattern is one that we cannot compile.
    pub fn matches(&self, text: &str) -> Option<bool> {
        let regex = self.compiled.get_or_init(|| Regex::new(&from_go(&self.source)).ok());
        regex.as_ref().map(|regex| regex.is_match(text))
    }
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
