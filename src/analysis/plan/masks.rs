//! Masks on their way back in: each stands for a value that must not change, and none may be written.

use std::borrow::Cow;
use std::collections::HashMap;

use base64::prelude::*;
use serde_json::Value;

use super::WriteError;
use crate::model::object::secret;
use crate::model::refusal;

/// The values behind masks, by the field names that lead to each. An ambiguous mask has none.
type MaskedValues<'a> = HashMap<(Vec<String>, String), Option<&'a Value>>;

/// Whether [`secret::mask`] could find anything here.
pub fn may_hold_secret(value: &Value) -> bool {
    match value {
        Value::Object(fields) => value["kind"] == "Secret" || fields.values().any(may_hold_secret),
        Value::Array(items) => items.iter().any(may_hold_secret),
        Value::String(text) => secret::may_be_in(text.as_bytes()),
        _ => false,
    }
}

/// Whether no file may hold this object as it is.
pub fn holds_secret(object: &Value) -> bool {
    may_hold_secret(object) && (secret::is_shown() || *masked(object) != *object)
}

/// The object as it may be shown. Most have nothing to mask, and are not copied.
pub fn masked(object: &Value) -> Cow<'_, Value> {
    if may_hold_secret(object) { Cow::Owned(secret::masked(object.clone())) } else { Cow::Borrowed(object) }
}

/// Puts back the value behind each mask, from the objects that were masked. A mask may have moved to
/// another key of its map, but no further: elsewhere its value would be in the open.
pub fn resolve(value: &mut Value, sources: &[&Value]) {
    if !is_in(value) {
        return;
    }
    let mut known = MaskedValues::new();
    for source in sources {
        learn(&masked(source), source, &mut Vec::new(), &mut known);
    }
    substitute(value, &mut Vec::new(), &known);
}

fn places(names: &[String], mask: &str) -> impl Iterator<Item = (Vec<String>, String)> {
    // A mask without digits says nothing of its value.
    let map = names.split_last().filter(|_| mask != "<masked>").map(|(_, map)| map);
    [names].into_iter().chain(map).map(move |names| (names.to_vec(), mask.to_owned()))
}

fn learn<'a>(masked: &Value, raw: &'a Value, names: &mut Vec<String>, known: &mut MaskedValues<'a>) {
    match (masked, raw) {
        (Value::Object(masked), Value::Object(raw)) => {
            for (name, (masked, raw)) in raw.iter().filter_map(|(name, raw)| Some((name, (masked.get(name)?, raw)))) {
                names.push(name.clone());
                learn(masked, raw, names, known);
                names.pop();
            }
        }
        (Value::Array(masked), Value::Array(raw)) => {
            masked.iter().zip(raw).for_each(|(masked, raw)| learn(masked, raw, names, known));
        }
        (Value::String(mask), _) if masked != raw => {
            for place in places(names, mask) {
                known.entry(place).or_insert(Some(raw)).take_if(|other| *other != raw);
            }
        }
        _ => {}
    }
}

fn substitute(value: &mut Value, names: &mut Vec<String>, known: &MaskedValues) {
    match value {
        Value::Object(fields) => {
            for (name, value) in fields {
                names.push(name.clone());
                substitute(value, names, known);
                names.pop();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| substitute(item, names, known)),
        Value::String(text) if secret::is_masked(text) => {
            let raw = places(names, text).find_map(|place| *known.get(&place)?);
            if let Some(raw) = raw {
                *value = raw.clone();
            }
        }
        _ => {}
    }
}

pub fn is_in(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(is_in),
        Value::Array(items) => items.iter().any(is_in),
        Value::String(text) => secret::is_masked(text),
        _ => false,
    }
}

pub fn refuse(value: &Value) -> Result<(), WriteError> {
    match is_in(value) {
        true => Err(WriteError::new(
            "a mask stands where a value belongs: give the real value, or leave the field as it was",
        )),
        false => Ok(()),
    }
}

/// A patch that is known for a Secret's if its object is one.
pub fn as_kind_of(object: &Value, patch: &Value) -> Value {
    serde_json::json!({"kind": object["kind"], "data": patch["data"], "stringData": patch["stringData"]})
}

/// A server's words about a write, without the data of any Secret among these objects.
pub fn scrubbed(text: &str, objects: &[&Value]) -> String {
    if secret::is_shown() {
        return text.to_owned();
    }
    let secrets = objects.iter().filter(|object| object["kind"] == "Secret");
    let maps = secrets.flat_map(|secret| ["data", "stringData"].map(|field| secret[field].as_object())).flatten();
    let mut spellings = Vec::new();
    for value in maps.flat_map(|map| map.values()) {
        let given = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        spellings.extend(BASE64_STANDARD.decode(&given).ok().and_then(|bytes| String::from_utf8(bytes).ok()));
        spellings.extend([BASE64_STANDARD.encode(&given), given]);
    }
    let quoted: Vec<_> = spellings.iter().map(|text| Value::from(text.as_str()).to_string()).collect();
    spellings.extend(quoted.iter().map(|text| text.trim_matches('"').to_owned()));
    // Replacing a shorter one would shred the message, and so give the value away.
    spellings.retain(|spelling| spelling.len() > 3);
    spellings.extend(quoted.into_iter().filter(|text| text.len() > 2));
    spellings.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
    let text = spellings.iter().fold(text.to_owned(), |text, spelling| text.replace(spelling, "<masked>"));
    refusal::masked(&text).into_owned()
}
