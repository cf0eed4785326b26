//! Label selectors, in the text form of `-l` and the structured form of workloads.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Object, items, text};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Test {
    In(BTreeSet<String>),
    NotIn(BTreeSet<String>),
    Exists,
    Absent,
}

/// All of its requirements must hold, so the empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Selector(BTreeSet<(String, Test)>);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a label requirement such as app=web, tier!=db, env in (a,b) or !canary")]
pub struct InvalidSelector(String);

impl Selector {
    pub fn equal<'a>(labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self(labels.into_iter().map(|(key, value)| (key.to_owned(), Test::In([value.to_owned()].into()))).collect())
    }

    /// Reads a LabelSelector, or a Service's plain map of labels.
    pub fn from_value(selector: &Value) -> Self {
        let structured = selector.get("matchLabels").is_some() || selector.get("matchExpressions").is_some();
        let labels = if structured { &selector["matchLabels"] } else { selector };
        let mut all = Self::equal(labels.as_object().into_iter().flatten().map(|(key, value)| (&**key, text(value))));
        for expression in items(&selector["matchExpressions"]) {
            let values = items(&expression["values"]).iter().map(|value| text(value).to_owned()).collect();
            let test = match text(&expression["operator"]) {
                "NotIn" => Test::NotIn(values),
                "Exists" => Test::Exists,
                "DoesNotExist" => Test::Absent,
                _ => Test::In(values),
            };
            all.0.insert((text(&expression["key"]).to_owned(), test));
        }
        all
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, object: &Object) -> bool {
        self.accepts(|key| object.label(key))
    }

    pub fn accepts<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|(key, test)| match (test, label(key)) {
            (Test::In(values), found) => found.is_some_and(|found| values.contains(found)),
            (Test::NotIn(values), found) => found.is_none_or(|found| !values.contains(found)),
            (Test::Exists, found) => found.is_some(),
            (Test::Absent, found) => found.is_none(),
        })
    }
}

impl FromStr for Selector {
    type Err = InvalidSelector;

    fn from_str(selector: &str) -> Result<Self, InvalidSelector> {
        let mut in_set = false;
        let parts = selector.split(|c| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        });
        let parts = parts.map(str::trim).filter(|part| !part.is_empty());
        parts
            .map(|part| requirement(part).ok_or_else(|| InvalidSelector(part.to_owned())))
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

fn requirement(part: &str) -> Option<(String, Test)> {
    let word = |word: &str| {
        let word = word.trim();
        word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)).then(|| word.to_owned())
    };
    let (key, test) = if let Some((head, list)) = part.split_once('(') {
        let values = list.strip_suffix(')')?.split(',').map(word).collect::<Option<_>>()?;
        match head.trim().rsplit_once(' ')? {
            (key, "in") => (key, Test::In(values)),
            (key, "notin") => (key, Test::NotIn(values)),
            _ => return None,
        }
    } else if let Some((key, value)) = part.split_once("!=") {
        (key, Test::NotIn([word(value)?].into()))
    } else if let Some((key, value)) = part.split_once("==").or_else(|| part.split_once('=')) {
        (key, Test::In([word(value)?].into()))
    } else {
        part.strip_prefix('!').map_or((part, Test::Exists), |key| (key, Test::Absent))
    };
    Some((word(key).filter(|key| !key.is_empty())?, test))
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |values: &BTreeSet<String>| values.iter().cloned().collect::<Vec<_>>().join(",");
        let parts = self.0.iter().map(|(key, test)| match test {
            Test::In(values) if values.len() == 1 => format!("{key}={}", list(values)),
            Test::In(values) => format!("{key} in ({})", list(values)),
            Test::NotIn(values) => format!("{key} notin ({})", list(values)),
            Test::Exists => key.clone(),
            Test::Absent => format!("!{key}"),
        });
        f.write_str(&parts.collect::<Vec<_>>().join(","))
    }
}

impl TryFrom<String> for Selector {
    type Error = InvalidSelector;

    fn try_from(text: String) -> Result<Self, InvalidSelector> {
        text.parse()
    }
}

impl From<Selector> for String {
    fn from(selector: Selector) -> Self {
        selector.to_string()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_operator_is_understood() {
        let accepts = |text: &str| text.parse::<Selector>().unwrap().accepts(|key| (key == "app").then_some("web"));
        assert!(accepts("app==web, !canary,tier!=db,app in (api, web),app"));
        assert!(!accepts("app notin (web)") && !accepts("tier") && !accepts("app=api"));
        assert!("app in web".parse::<Selector>().is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn what_parses_round_trips(text in "(a|b|é|=|!|,| in \\(| notin \\(|\\)| ){0,10}") {
            if let Ok(selector) = text.parse::<Selector>() {
                prop_assert_eq!(selector.to_string().parse::<Selector>().unwrap(), selector);
            }
        }
    }
}
