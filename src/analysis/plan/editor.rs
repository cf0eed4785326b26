//! The text that the admin edits, and the way back from it.

use std::sync::Arc;

use serde_json::Value;

use super::{Intent, WriteError, edit};
use crate::analysis::desired::LAST_APPLIED;
use crate::model::fields::FieldPath;
use crate::model::object::Object;
use crate::model::yaml;

const REFUSAL: &str = "#! ";

/// The masked object as YAML, without what the server keeps for itself.
pub fn text(object: &Object) -> String {
    let mut value = object.value();
    let metadata = ["managedFields", "resourceVersion", "uid", "generation", "creationTimestamp"];
    let noise = [FieldPath::of(["status"]), FieldPath::of(["metadata", "annotations", LAST_APPLIED])];
    for path in metadata.map(|name| FieldPath::of(["metadata", name])).iter().chain(&noise) {
        edit::set(&mut value, path, None).ok();
    }
    let mut header = "# Only what you change is sent, after a review. An empty file cancels.\n".to_owned();
    if super::masks::is_in(&value) {
        header.push_str("# A mask keeps its value. Give new ones in base64, or as text under stringData.\n");
    }
    header + &yaml::to_string(&value)
}

/// The admin's text again, below the reason why it was refused.
pub fn reopened(text: &str, error: &WriteError) -> String {
    let reason =
        error.message.lines().map(|line| format!("{REFUSAL}{}\n", line.replace(|c: char| c.is_control(), " ")));
    reason.chain([without_refusal(text).to_owned()]).collect()
}

fn without_refusal(text: &str) -> &str {
    let text = text.trim_start_matches('\u{feff}');
    let length = text.split_inclusive('\n').take_while(|line| line.starts_with(REFUSAL)).map(str::len).sum();
    text.split_at(length).1
}

/// What an edit asks for, or none if it changed nothing or was emptied.
pub fn read(shown: &Arc<Object>, edited: &str) -> Result<Option<Intent>, WriteError> {
    let mut documents = yaml::documents(without_refusal(edited).as_bytes()).into_iter();
    // The reason will stand above the text, and so move it down a line.
    let moved = |error: yaml::YamlError| WriteError::new(yaml::YamlError { line: error.line + 1, ..error });
    let Some(document) = documents.next().transpose().map_err(moved)? else { return Ok(None) };
    let mut edited = document.value;
    if documents.next().is_some() || !edited.is_object() {
        return Err(WriteError::new("the file must hold this one object"));
    }
    // Compared with what was given out, so that nothing left out or respelled counts as a change.
    let given = yaml::value(&text(shown)).map_err(WriteError::new)?;
    if edited["apiVersion"] != given["apiVersion"] {
        return Err(WriteError::new(".apiVersion cannot be changed in an edit"));
    }
    for change in edit::between(&given, &edited).iter().filter(|change| change.after().is_some_and(Value::is_null)) {
        edit::set(&mut edited, &change.path, None)?;
    }
    let whole = shown.value();
    let target = edit::rebase(&given, &edited, &whole, |_| true)?.target;
    Ok((target != whole).then(|| Intent::Edit { shown: shown.clone(), edited: Arc::new(target) }))
}

/// A field's masked value on one line.
pub fn field_text(object: &Object, path: &FieldPath) -> String {
    match path.get(&object.value()) {
        None => String::new(),
        Some(Value::String(text)) if is_taken_as_typed(text) && !text.contains(char::is_control) => text.clone(),
        Some(other) => other.to_string(),
    }
}

fn is_taken_as_typed(text: &str) -> bool {
    !text.is_empty() && !text.starts_with('"') && text.trim() == text
}

/// Reads one line as a field's new value. A text field stays text, whatever it looks like, and no text removes the field.
pub fn read_field(shown: &Arc<Object>, path: &FieldPath, typed: &str) -> Result<Intent, WriteError> {
    let (typed, object) = (typed.trim(), shown.value());
    let is_text = match path.get(&object) {
        // `25%` and `1` are both right for such a field.
        Some(Value::String(old)) => !old.ends_with('%'),
        Some(_) => false,
        None => path.is_under(&["metadata"]),
    };
    let value = match typed {
        "" => None,
        _ if typed == field_text(shown, path) => path.get(&object).cloned(),
        _ if is_text && is_taken_as_typed(typed) => Some(typed.into()),
        _ => Some(yaml::value(typed).map_err(|error| WriteError::new(error.message))?).filter(|value| !value.is_null()),
    };
    Ok(Intent::Set { shown: shown.clone(), path: path.clone(), value })
}
