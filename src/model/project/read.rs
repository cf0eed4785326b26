//! From the text of a file to its projects, or to the line of its first mistake.
//!
//! The parser knows the line only of what fails inside its own calls, so every check is made in a visitor.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::Project;
use crate::model::text::{FormatVersion, from_text};

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ProjectMistake {
    pub line: usize,
    pub message: String,
}

impl From<serde_yaml::Error> for ProjectMistake {
    fn from(error: serde_yaml::Error) -> Self {
        let (line, column) = error.location().map_or((1, 1), |place| (place.line(), place.column()));
        Self { line, message: error.to_string().replacen(&format!(" at line {line} column {column}"), "", 1) }
    }
}

/// One project for each document that is not empty.
pub fn read(text: &str) -> Result<Vec<Project>, ProjectMistake> {
    #[derive(Deserialize)]
    #[serde(expecting = "a project, which begins with `version: 1`")]
    struct Head {
        #[serde(rename = "version")]
        _version: FormatVersion,
    }
    // The version comes first, since a later one may have keys that would be called mistakes.
    documents::<Head>(text)?;
    documents(text)
}

fn documents<'a, T: Deserialize<'a>>(text: &'a str) -> Result<Vec<T>, ProjectMistake> {
    let found = serde_yaml::Deserializer::from_str(text).map(Option::<T>::deserialize);
    Ok(found.filter_map(Result::transpose).collect::<Result<_, _>>()?)
}

pub(super) trait Check {
    fn check(&self) -> Result<(), String>;
}

pub(super) fn require(holds: bool, rule: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(rule.to_owned()) }
}

/// A list of maps, each of which passes its check.
pub(super) fn checked<'de, D: Deserializer<'de>, T: Deserialize<'de> + Check>(list: D) -> Result<Vec<T>, D::Error> {
    Ok(Vec::<Checked<T>>::deserialize(list)?.into_iter().map(|Checked(item)| item).collect())
}

struct Checked<T>(T);

impl<'de, T: Deserialize<'de> + Check> Deserialize<'de> for Checked<T> {
    fn deserialize<D: Deserializer<'de>>(map: D) -> Result<Self, D::Error> {
        map.deserialize_map(Checker(PhantomData))
    }
}

struct Checker<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de> + Check> Visitor<'de> for Checker<T> {
    type Value = Checked<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Checked<T>, A::Error> {
        let item = T::deserialize(MapAccessDeserializer::new(map))?;
        item.check().map_err(A::Error::custom)?;
        Ok(Checked(item))
    }
}

/// Text that is not empty.
pub(super) fn words<'de, D: Deserializer<'de>>(text: D) -> Result<String, D::Error> {
    from_text(text, |text| require(!text.trim().is_empty(), "this must not be empty").map(|()| text.to_owned()))
}
