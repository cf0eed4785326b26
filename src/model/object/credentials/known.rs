//! Credentials that were seen in one place, found again where nothing says what they are.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use base64::prelude::*;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::names::is_placeholder;
use super::text::FoundCredential;
use crate::model::object::quoting::{from, until};

/// Masking a shorter value everywhere would shred the text, and so give the value away.
const SHORTEST: usize = 4;
/// Shorter numbers are years, ports and parts of ids.
const SHORTEST_NUMBER: usize = 6;
/// A longer value is a file, and the credentials in it count one by one.
const LONGEST: usize = 4096;
/// A shorter value may be a part of an unrelated word.
const UNIQUE: usize = 12;
/// What stands for the middle of a text that was shortened.
const CUT: &str = " … ";

type Prefix = [u8; SHORTEST];

#[derive(Clone, Default)]
pub(super) struct KnownValues {
    /// Each spelling with its value, by its first bytes and its length. Tokens of one issuer share their first bytes.
    spellings: HashMap<Box<str>, Arc<str>>,
    lengths: HashMap<Prefix, Vec<usize>>,
    /// Whether any spelling starts with these two bytes, which spares most places of a text the hashing.
    pairs: Vec<bool>,
    /// The names of objects, containers and images, and their parts. A value that is also a name is public.
    names: HashSet<Box<str>>,
}

fn pair(head: &Prefix) -> usize {
    usize::from(head[0]) << 8 | usize::from(head[1])
}

impl KnownValues {
    pub fn add_name(&mut self, name: &str) {
        if !self.names.contains(name) {
            self.names.extend(name.split(['-', '.', '/', ':', '@']).chain([name]).map(Box::from));
        }
    }

    pub fn is_name(&self, text: &str) -> bool {
        self.names.contains(text) || text.split(['/', ',']).all(|part| self.names.contains(part))
    }

    pub fn add(&mut self, value: &str) {
        let value = value.trim();
        // A mask in the place of the word "password" would tell what it stands for.
        let is_common = ["password", "secret", "token"].contains(&value)
            || value.len() < SHORTEST_NUMBER && value.parse::<f64>().is_ok()
            || value.starts_with("<masked")
            || is_placeholder(value);
        if is_common || !(SHORTEST..=LONGEST).contains(&value.len()) || self.spellings.contains_key(value) {
            return;
        }
        let quoted = Value::from(value).to_string();
        let escaped = from(until(&quoted, quoted.len() - 1), 1);
        let in_url = utf8_percent_encode(value, NON_ALPHANUMERIC).to_string();
        let shared = Arc::<str>::from(value);
        self.pairs.resize(1 << 16, false);
        for spelling in [value, escaped, &in_url, &BASE64_STANDARD.encode(value)] {
            let Some(head) = spelling.as_bytes().first_chunk() else { continue };
            self.spellings.entry(spelling.into()).or_insert_with(|| shared.clone());
            self.pairs.get_mut(pair(head)).into_iter().for_each(|is_start| *is_start = true);
            let lengths = self.lengths.entry(*head).or_default();
            if !lengths.contains(&spelling.len()) {
                lengths.push(spelling.len());
            }
        }
    }

    pub fn found_in(&self, text: &str) -> Vec<FoundCredential> {
        let mut found = Vec::new();
        if self.spellings.is_empty() {
            return found;
        }
        for (at, head) in text.as_bytes().array_windows().enumerate() {
            if self.pairs.get(pair(head)) != Some(&true) {
                continue;
            }
            for span in self.lengths.get(head).into_iter().flatten().map(|length| at..at + length) {
                let Some(value) = text.get(span.clone()).and_then(|spelling| self.spellings.get(spelling)) else {
                    continue;
                };
                let (before, after) = (until(text, at), from(text, span.end));
                let follows_word = before.ends_with(char::is_alphanumeric)
                    && !["\\n", "\\t", "-p"].iter().any(|lead| before.ends_with(lead));
                let is_inside_word = follows_word || after.starts_with(char::is_alphanumeric);
                if !self.is_name(value) && (span.len() >= UNIQUE || !is_inside_word) {
                    found.push(FoundCredential { span, value: value.to_string() });
                }
            }
        }
        found
    }

    /// The pieces that are left of credentials where a text was shortened.
    pub fn cut_in(&self, text: &str) -> Vec<FoundCredential> {
        let mut found = Vec::new();
        for (at, _) in text.match_indices(CUT) {
            let (before, after) = (until(text, at), from(text, at + CUT.len()));
            for (spelling, value) in self.spellings.iter().filter(|(_, value)| !self.is_name(value)) {
                let lengths = || (4..spelling.len().min(512)).rev();
                let start = lengths().find(|length| spelling.get(..*length).is_some_and(|it| before.ends_with(it)));
                let end = lengths()
                    .find(|length| spelling.get(spelling.len() - length..).is_some_and(|it| after.starts_with(it)));
                let next = at + CUT.len();
                let spans = [start.map(|length| at - length..at), end.map(|length| next..next + length)];
                found
                    .extend(spans.into_iter().flatten().map(|span| FoundCredential { span, value: value.to_string() }));
            }
        }
        found
    }
}
