//! Regular expressions that are compiled on first use.

use std::ops::Range;
use std::sync::OnceLock;

use regex::bytes::{Captures, Regex, RegexBuilder};

/// Classes are ASCII: the server's wording is, and Unicode's tables take milliseconds to compile.
pub struct Pattern {
    source: &'static str,
    compiled: OnceLock<Option<Regex>>,
}

pub struct Match<'t> {
    text: &'t str,
    captures: Captures<'t>,
}

impl Pattern {
    pub const fn new(source: &'static str) -> Self {
        Self { source, compiled: OnceLock::new() }
    }

    fn regex(&self) -> Option<&Regex> {
        let compile = || {
            let regex = RegexBuilder::new(self.source).unicode(false).build();
            debug_assert!(regex.is_ok(), "{regex:?}");
            regex.ok()
        };
        self.compiled.get_or_init(compile).as_ref()
    }

    pub fn is_in(&self, text: impl AsRef<[u8]>) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(text.as_ref()))
    }

    pub fn first<'t>(&self, text: &'t str) -> Option<Match<'t>> {
        self.regex()?.captures(text.as_bytes()).map(|captures| Match { text, captures })
    }

    pub fn all<'t>(&self, text: &'t str) -> impl Iterator<Item = Match<'t>> {
        let all = self.regex().into_iter().flat_map(|regex| regex.captures_iter(text.as_bytes()));
        all.map(move |captures| Match { text, captures })
    }
}

impl<'t> Match<'t> {
    pub fn span(&self) -> Range<usize> {
        self.captures.get(0).map_or(0..0, |whole| whole.range())
    }

    /// A named group, if it took part in the match.
    pub fn get(&self, group: &str) -> Option<&'t str> {
        self.text.get(self.captures.name(group)?.range())
    }

    /// A named group, if it holds any text.
    pub fn owned(&self, group: &str) -> Option<String> {
        self.get(group).filter(|text| !text.is_empty()).map(str::to_owned)
    }

    pub fn whole(&self) -> &'t str {
        self.text.get(self.span()).unwrap_or_default()
    }

    pub fn before(&self) -> &'t str {
        self.text.get(..self.span().start).unwrap_or_default()
    }

    pub fn after(&self) -> &'t str {
        self.text.get(self.span().end..).unwrap_or_default()
    }
}
