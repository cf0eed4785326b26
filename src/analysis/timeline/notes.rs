//! What a rollout or a release changed, one short note for each thing.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::analysis::diff::{self, Change};
use crate::model::fields::{FieldPath, ListKeys};
use crate::model::object::{Credentials, ObjectKey, items, secret, text};
use crate::model::text::shortened;

/// In bytes.
const LONGEST_VALUE: usize = 120;

/// In the order in which they are told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    Chart,
    App,
    Image,
    Right,
    Crd,
    Flag,
    Env,
    Value,
    Object,
    Field,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Alteration {
    /// The chart has a newer one in `crds/` than the cluster.
    LeftBehind,
    Removed,
    Changed,
    Added,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ChangeNote {
    #[serde(rename = "type")]
    pub alteration: Alteration,
    pub topic: Topic,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Value>,
    /// The object of a release that it is about. For a right, its holder.
    #[serde(skip)]
    pub object: Option<ObjectKey>,
    /// A finding speaks of this very change if it has all the words of one of these.
    #[serde(skip)]
    pub clues: Vec<String>,
}

impl ChangeNote {
    pub(super) fn new(alteration: Alteration, topic: Topic, name: impl Into<String>) -> Self {
        Self { alteration, topic, name: name.into(), before: None, after: None, object: None, clues: Vec::new() }
    }

    /// None if the two are the same.
    pub(super) fn between(topic: Topic, name: &str, before: Option<&Value>, after: Option<&Value>) -> Option<Self> {
        let alteration = match (before, after) {
            _ if before == after => return None,
            (None, _) => Alteration::Added,
            (_, None) => Alteration::Removed,
            _ => Alteration::Changed,
        };
        Some(Self { before: before.cloned(), after: after.cloned(), ..Self::new(alteration, topic, name) })
    }

    pub fn of_field(change: &Change) -> Self {
        let path = change.path.to_string();
        let note = Self::between(Topic::Field, &path, change.before(), change.after());
        note.unwrap_or_else(|| Self::new(Alteration::Changed, Topic::Field, path))
    }

    /// Masks the credentials that were seen elsewhere.
    pub(super) fn mask(&mut self, credentials: &mut Credentials) {
        self.name = credentials.masked(&self.name).into_owned();
        for value in self.before.iter_mut().chain(&mut self.after) {
            credentials.mask(value);
        }
        // The record that tells of an old password may be gone.
        if let (Some(Value::String(before)), Some(Value::String(after))) = (&mut self.before, &mut self.after) {
            match (is_hidden(before), is_hidden(after)) {
                (true, false) => *after = secret::mask_for(after.as_bytes()),
                (false, true) => *before = secret::mask_for(before.as_bytes()),
                _ => {}
            }
        }
    }

    /// The note without its values.
    pub fn heading(&self) -> String {
        let verb = match self.alteration {
            Alteration::LeftBehind => "left behind",
            Alteration::Removed => "removed",
            Alteration::Changed => "changed",
            Alteration::Added => "added",
        };
        let topic = match self.topic {
            Topic::Chart => "chart ",
            Topic::Image => "image of ",
            Topic::Right => "right to ",
            Topic::Crd => "CRD ",
            Topic::Flag => "flag ",
            Topic::Env => "env ",
            Topic::Value => "value ",
            Topic::App | Topic::Object | Topic::Field => "",
        };
        format!("{verb} {topic}{}", self.name)
    }
}

impl fmt::Display for ChangeNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spelled = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let short = |text: &str| if text.is_empty() { "\"\"".to_owned() } else { shortened(text, LONGEST_VALUE) };

        f.write_str(&self.heading())?;
        match (self.before.as_ref().map(spelled), self.after.as_ref().map(spelled)) {
            (None, None) => Ok(()),
            (before, after) if before.iter().chain(&after).all(|text| is_hidden(text)) => f.write_str(" (masked)"),
            (Some(before), Some(after)) => {
                let repository = before.rsplit_once(':').filter(|_| self.topic == Topic::Image);
                let tag = repository.and_then(|(repository, _)| after.strip_prefix(repository)?.strip_prefix(':'));
                write!(f, ": {} → {}", short(&before), short(tag.unwrap_or(&after)))
            }
            (Some(only), None) | (None, Some(only)) if only.is_empty() => Ok(()),
            (Some(only), None) => write!(f, " (was {})", short(&only)),
            (None, Some(only)) => write!(f, ": {}", short(&only)),
        }
    }
}

fn is_hidden(text: &str) -> bool {
    text.starts_with('<') && text.ends_with('>') && secret::is_masked(text)
}

type NamedValues = BTreeMap<String, Value>;

pub(super) fn compare(topic: Topic, before: &NamedValues, after: &NamedValues) -> Vec<ChangeNote> {
    let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    names.into_iter().filter_map(|name| ChangeNote::between(topic, name, before.get(name), after.get(name))).collect()
}

/// A credential that either of the two names is masked in both.
pub(super) fn masked_pair(credentials: &mut Credentials, before: &Value, after: &Value) -> [Value; 2] {
    credentials.learn(before.clone());
    credentials.learn(after.clone());
    [before, after].map(|value| {
        let mut value = value.clone();
        credentials.mask(&mut value);
        value
    })
}

/// What differs between two Pod templates.
pub(super) fn of_templates(before: &Value, after: &Value) -> Vec<ChangeNote> {
    let [mut before, mut after] = masked_pair(&mut Credentials::default(), before, after);
    let mut notes = Vec::new();
    for list in ["/spec/containers", "/spec/initContainers"] {
        let olds = before.pointer_mut(list).and_then(Value::as_array_mut);
        let Some((olds, news)) = olds.zip(after.pointer_mut(list).and_then(Value::as_array_mut)) else { continue };
        let is_plain = list == "/spec/containers" && news.len() == 1;
        for new in news {
            let Some(old) = olds.iter_mut().find(|old| old["name"] == new["name"]) else { continue };
            notes.extend(of_containers(old, new, is_plain));
        }
    }
    let rest = diff::changes(&before, &after, &ListKeys::default());
    let (of_spec, of_metadata): (Vec<_>, Vec<_>) = rest.iter().partition(|change| change.path.is_under(&["spec"]));
    notes.sort_by_key(|note| (note.topic, note.alteration));
    notes.extend(of_spec.into_iter().chain(of_metadata).map(|change| {
        // Without `.spec` or `.metadata`, which would read as the workload's own.
        let path: FieldPath = change.path.segments().iter().skip(1).cloned().collect();
        ChangeNote { name: path.to_string().trim_start_matches('.').to_owned(), ..ChangeNote::of_field(change) }
    }));
    notes
}

/// Takes what it tells of out of both.
fn of_containers(old: &mut Value, new: &mut Value, is_only_one: bool) -> Vec<ChangeNote> {
    let container = text(&new["name"]).to_owned();
    let mut notes = compare(Topic::Flag, &flags(old), &flags(new));
    notes.extend(compare(Topic::Env, &variables(old), &variables(new)));
    for note in &mut notes {
        note.clues.push(note.name.clone());
        if !is_only_one {
            note.name += &format!(" of {container}");
        }
    }
    notes.extend(ChangeNote::between(Topic::Image, &container, old.get("image"), new.get("image")));
    let (before, after) = (words(old), words(new));
    notes.extend(ChangeNote::between(Topic::Field, &format!("command of {container}"), Some(&before), Some(&after)));
    for fields in [old, new].into_iter().filter_map(Value::as_object_mut) {
        fields.retain(|name, _| !matches!(name.as_str(), "image" | "command" | "args" | "env"));
    }
    notes
}

/// A container's command line in pairs of a flag and its value. Other words have no flag.
fn arguments(container: &Value) -> Vec<(Option<&str>, &str)> {
    let mut words = items(&container["command"]).iter().chain(items(&container["args"])).map(text).peekable();
    let mut pairs = Vec::new();
    while let Some(word) = words.next() {
        pairs.push(match word.split_once('=') {
            _ if !word.starts_with('-') => (None, word),
            Some((flag, value)) => (Some(flag), value),
            None => (Some(word), words.next_if(|next| !next.starts_with('-')).unwrap_or_default()),
        });
    }
    pairs
}

fn words(container: &Value) -> Value {
    let bare = arguments(container).into_iter().filter(|(flag, _)| flag.is_none());
    bare.map(|(_, word)| word).collect::<Vec<_>>().join(" ").into()
}

fn flags(container: &Value) -> NamedValues {
    let mut values: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (flag, value) in arguments(container) {
        flag.into_iter().for_each(|flag| values.entry(flag).or_default().push(value));
    }
    values.into_iter().map(|(flag, values)| (flag.to_owned(), values.join(" ").into())).collect()
}

fn variables(container: &Value) -> NamedValues {
    let value =
        |variable: &Value| variable.get("valueFrom").cloned().unwrap_or_else(|| text(&variable["value"]).into());
    items(&container["env"]).iter().map(|variable| (text(&variable["name"]).to_owned(), value(variable))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[track_caller]
    fn check(before: Value, after: Value, expected: &[&str]) {
        let template = |mut container: Value| {
            container["name"] = "app".into();
            json!({"spec": {"containers": [container]}})
        };
        let notes = of_templates(&template(before), &template(after));
        assert_eq!(notes.iter().map(ToString::to_string).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn flags_are_compared_by_name_however_they_are_spelled() {
        check(
            json!({"command": ["run", "--a", "1"], "args": ["--b=1", "--gone=x", "--to=a"]}),
            json!({"command": ["serve"], "args": ["--b", "2", "--a=1", "--to=a", "--to=b", "--new"]}),
            &[
                "removed flag --gone (was x)",
                "changed flag --b: 1 → 2",
                "changed flag --to: a → a b",
                "added flag --new",
                "changed command of app: run → serve",
            ],
        );
    }

    #[test]
    fn an_image_names_its_repository_once() {
        check(
            json!({"image": "r:5000/a:1"}),
            json!({"image": "r:5000/a:2"}),
            &["changed image of app: r:5000/a:1 → 2"],
        );
        check(json!({"image": "a:1"}), json!({"image": "ab:1"}), &["changed image of app: a:1 → ab:1"]);
    }

    #[test]
    fn a_credential_is_seen_to_change_and_is_not_shown() {
        let container = |secret: &str| json!({"args": ["--password", secret, format!("--again={secret}")], "env": [{"name": "API_TOKEN", "value": secret}]});
        let expected =
            ["changed flag --again (masked)", "changed flag --password (masked)", "changed env API_TOKEN (masked)"];
        check(container("Hunter2-old"), container("Hunter2-new"), &expected);
    }
}
