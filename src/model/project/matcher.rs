//! How a project file picks texts and objects.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::ValuePath;
use super::read::{Check, checked, require};

/// One word or a list of them, in which `*` is any text.
#[derive(Debug, Default)]
pub struct Words(Vec<Wildcard>);

#[derive(Debug)]
struct Wildcard {
    text: String,
    has_star: bool,
}

impl Wildcard {
    fn fits(&self, text: &str) -> bool {
        if self.has_star { fits(&self.text, text) } else { self.text == text }
    }
}

fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, tail)) = pattern.split_once('*') else { return pattern == text };
    let Some(text) = text.strip_prefix(start) else { return false };
    let (middle, end) = tail.rsplit_once('*').unwrap_or(("", tail));
    let Some(text) = text.strip_suffix(end) else { return false };
    middle.split('*').try_fold(text, |rest, part| Some(rest.split_once(part)?.1)).is_some()
}

impl Words {
    pub(super) fn any() -> Self {
        Self::one("*")
    }

    fn one(text: impl ToString) -> Self {
        let text = text.to_string();
        Self(vec![Wildcard { has_star: text.contains('*'), text }])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|word| word.text.as_str())
    }

    pub fn has(&self, text: &str) -> bool {
        self.0.iter().any(|word| word.fits(text))
    }

    pub fn has_in_any_case(&self, text: &str) -> bool {
        self.0.iter().any(|word| match word.has_star {
            true => fits(&word.text.to_ascii_lowercase(), &text.to_ascii_lowercase()),
            false => word.text.eq_ignore_ascii_case(text),
        })
    }

    /// The one text that it stands for, if there is only one.
    pub fn only(&self) -> Option<&str> {
        if let [Wildcard { text, has_star: false }] = self.0.as_slice() { Some(text) } else { None }
    }
}

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(words: D) -> Result<Self, D::Error> {
        words.deserialize_any(WordReader)
    }
}

struct WordReader;

impl<'de> Visitor<'de> for WordReader {
    type Value = Words;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a word, or a list of words")
    }

    fn visit_str<E>(self, text: &str) -> Result<Words, E> {
        Ok(Words::one(text))
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Words, E> {
        Ok(Words::one(flag))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Words, E> {
        Ok(Words::one(number))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Words, E> {
        Ok(Words::one(number))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Words, A::Error> {
        let mut all = Vec::new();
        while let Some(Words(words)) = list.next_element()? {
            all.extend(words);
        }
        if all.is_empty() { Err(Error::custom("this list must not be empty")) } else { Ok(Words(all)) }
    }
}

pub(super) fn scalar_text(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string().into()),
        _ => None,
    }
}

/// Tests that must all hold.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Tests(#[serde(deserialize_with = "checked")] Vec<ValueTest>);

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct ValueTest {
    path: Option<ValuePath>,
    is: Option<Words>,
    is_not: Option<Words>,
    includes: Option<Words>,
    excludes: Option<Words>,
    exists: Option<bool>,
    any: Option<Tests>,
}

impl Check for ValueTest {
    fn check(&self) -> Result<(), String> {
        let words = [&self.is, &self.is_not, &self.includes, &self.excludes];
        let given = words.into_iter().flatten().count() + usize::from(self.exists.is_some());
        let is_whole = match &self.any {
            Some(any) => !any.is_empty() && self.path.is_none() && given == 0,
            None => self.path.is_some() && given == 1,
        };
        require(is_whole, "a test is `any`, or a `path` and one of `is`, `is-not`, `includes`, `excludes` and `exists`")
    }
}

impl ValueTest {
    fn holds<'a>(&'a self, root: &dyn Fn(&str) -> &'a Value) -> bool {
        let Some(path) = &self.path else { return self.any.iter().flat_map(|any| &any.0).any(|test| test.holds(root)) };
        let found = path.below(root(path.root()));
        let texts = || found.iter().filter_map(|value| scalar_text(value));
        let is = |words: &Words| texts().any(|text| words.has_in_any_case(&text));
        let includes = |words: &Words| texts().any(|text| text.split(',').any(|part| words.has(part.trim())));
        self.is.as_ref().is_none_or(is)
            && !self.is_not.as_ref().is_some_and(is)
            && self.includes.as_ref().is_none_or(includes)
            && !self.excludes.as_ref().is_some_and(includes)
            && self.exists.is_none_or(|exists| exists == found.iter().any(|value| *value != ""))
    }
}

impl Tests {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn hold_for(&self, object: &Value) -> bool {
        self.hold_in(&|name| &object[name])
    }

    /// `root` gives the value of a path's first field, and is asked only for those that are needed.
    pub fn hold_in<'a>(&'a self, root: &dyn Fn(&str) -> &'a Value) -> bool {
        self.0.iter().all(|test| test.holds(root))
    }

    pub fn paths(&self) -> Vec<&ValuePath> {
        self.0.iter().flat_map(|test| test.path.iter().chain(test.any.iter().flat_map(Self::paths))).collect()
    }
}
