//! The one place that hides Secret values, and the Helm records that ConfigMaps hold.
//!
//! A value becomes `<masked 1a2b3c4d5e6f>`. The digits are a hash under a key that dies with the
//! process: equal values compare equal within a run, and nothing can be learnt from them after it.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::*;
use memchr::memmem;
use regex::Regex;
use serde_json::{Map, Value};

use super::Object;
use super::quoting::{self, from, is_indent, until};
use crate::model::project;

const MARK: &str = "<masked";
/// The mask for a value that is not known.
pub const HIDDEN: &str = "<masked>";

/// How Helm 3 and 4 begin the name of a record.
const HELM_RECORD: &str = "sh.helm.release.v1.";

/// Selects the Secrets that are no Helm records.
pub const NO_RECORDS: &str = "owner!=helm";

/// Selects a part of all Secrets that is likely to have the one of this name, and not Helm's whole history.
pub fn likely_selector(name: &str) -> &'static str {
    if name.starts_with(HELM_RECORD) { "owner=helm,status=deployed" } else { NO_RECORDS }
}

/// Parts of the keys of annotations that hold a copy of their object.
const COPIES: &[&str] = &["last-applied", "last-handled", "/applied", "/original", "token-secret.value"];

static MASK: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new("<masked( [0-9a-f]{12})?>").ok());
static SHOWN: AtomicBool = AtomicBool::new(false);

/// Turns masking off for the rest of the run: `--show-secrets`.
pub fn show() {
    SHOWN.store(true, Ordering::Relaxed);
}

pub fn is_shown() -> bool {
    SHOWN.load(Ordering::Relaxed)
}

/// Whether a text has a mask in it, and so must never be written to a cluster.
pub fn is_masked(text: &str) -> bool {
    text.contains(MARK) && MASK.as_ref().is_none_or(|mask| mask.is_match(text))
}

/// Whether a text is one mask and nothing else.
pub(super) fn is_mask(text: &str) -> bool {
    text.starts_with(MARK) && MASK.as_ref().and_then(|mask| mask.find(text)).is_some_and(|it| it.len() == text.len())
}

/// Whether Helm keeps a release in this object: its values, and the Secrets that it rendered.
pub fn is_helm_record(object: &Object) -> bool {
    let is_stored = object.kind().is("", "Secret") || object.kind().is("", "ConfigMap");
    is_stored && is_helms(object.name(), |label| object.label(label))
}

fn is_helms<'a>(name: &str, label: impl Fn(&str) -> Option<&'a str>) -> bool {
    name.starts_with(HELM_RECORD) || label("owner") == Some("helm") || label("OWNER") == Some("TILLER")
}

/// A quick test for a Secret inside another object or a text, at any depth of escaping, or for a Helm record's name.
pub fn may_be_in(bytes: &[u8]) -> bool {
    static WORD: LazyLock<memmem::Finder> = LazyLock::new(|| memmem::Finder::new("Secret"));
    bytes.starts_with(HELM_RECORD.as_bytes())
        || WORD.find_iter(bytes).any(|at| {
            let (before, after) = bytes.split_at(at);
            let filler = before.iter().rev().take(40).take_while(|byte| b"\\\"': =".contains(byte)).count();
            let lead = before.split_at(before.len() - filler).0;
            let named = lead.ends_with(b"kind") || lead.ends_with(b"Kind");
            (named && !after.get(6).is_some_and(u8::is_ascii_alphabetic)) || after.starts_with(b"Secret{")
        })
}

/// Masks every Secret in a value: itself, those embedded in it, and those quoted in its strings.
/// Says whether it changed anything.
pub fn mask(value: &mut Value) -> bool {
    !is_shown() && mask_within(value)
}

pub fn masked(mut value: Value) -> Value {
    mask(&mut value);
    value
}

fn mask_within(value: &mut Value) -> bool {
    match value {
        Value::Object(fields) => {
            let is_core = fields.get("apiVersion").is_none_or(|version| version == "v1");
            let own = match fields.get("kind").and_then(Value::as_str) {
                Some("Secret") if is_core => mask_secret(fields),
                Some("ConfigMap") if is_core => mask_helm_record(fields),
                _ => false,
            };
            fields.values_mut().fold(own, |changed, value| mask_within(value) | changed)
        }
        Value::Array(items) => items.iter_mut().fold(false, |changed, item| mask_within(item) | changed),
        Value::String(text) => match scrub(text) {
            Cow::Owned(scrubbed) if scrubbed != *text => {
                *text = scrubbed;
                true
            }
            _ => false,
        },
        _ => false,
    }
}

pub(crate) fn mask_for(bytes: &[u8]) -> String {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    format!("{MARK} {:012x}>", KEY.hash_one(bytes) >> 16)
}

/// The mask for the data that a text quotes, so that a diff still shows a change in it. A mask stays as it is.
fn mask_for_quoted(data: &str) -> Cow<'_, str> {
    let data = data.trim();
    if is_mask(data) { data.into() } else { mask_for(data.as_bytes()).into() }
}

fn mask_helm_record(map: &mut Map<String, Value>) -> bool {
    let Some(metadata) = map.get("metadata") else { return false };
    if !is_helms(super::text(&metadata["name"]), |label| metadata["labels"][label].as_str()) {
        return false;
    }
    let mut changed = false;
    if let Some(Value::String(release)) = map.get_mut("data").and_then(|data| data.get_mut("release"))
        && !is_mask(release)
    {
        (*release, changed) = (mask_for(release.as_bytes()), true);
    }
    let has_record = changed || !map.contains_key("data");
    has_record && hide_copies(map, &[]) | changed
}

fn mask_secret(secret: &mut Map<String, Value>) -> bool {
    let mut spellings = Vec::new();
    let mut changed = false;
    for field in ["data", "stringData"] {
        let values: Vec<_> = match secret.get_mut(field) {
            Some(Value::Object(values)) => values.values_mut().collect(),
            other => other.into_iter().collect(),
        };
        for value in values.into_iter().filter(|value| !value.is_null() && !value.as_str().is_some_and(is_mask)) {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let decoded =
                (field == "data").then(|| BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()).flatten();
            let bytes = decoded.unwrap_or_else(|| text.clone().into_bytes());
            *value = mask_for(&bytes).into();
            spellings.extend([text].into_iter().chain(String::from_utf8(bytes)).filter(|text| text.len() >= 12));
            changed = true;
        }
    }
    hide_copies(secret, &spellings) || changed
}

/// Hides the annotations that hold a copy of the object, or one of its values.
fn hide_copies(object: &mut Map<String, Value>, spellings: &[String]) -> bool {
    let mut changed = false;
    let annotations = object.get_mut("metadata").and_then(|meta| meta.get_mut("annotations")?.as_object_mut());
    for (key, value) in annotations.into_iter().flatten() {
        let text = value.as_str().unwrap_or_default();
        let is_copy = COPIES.iter().any(|part| key.contains(part))
            || project::copy_in(key).is_some()
            || text.contains("\"data\"")
            || text.contains("\"stringData\"");
        if text != HIDDEN && (is_copy || spellings.iter().any(|spelling| text.contains(spelling))) {
            *value = HIDDEN.into();
            changed = true;
        }
    }
    changed
}

/// Masks the data of a Secret that a text quotes as JSON, YAML, or a Go or Python value.
pub fn scrub(text: &str) -> Cow<'_, str> {
    if is_shown() || !may_be_in(text.as_bytes()) {
        return Cow::Borrowed(text);
    }
    if let Ok(mut document @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(text) {
        return if mask_within(&mut document) { document.to_string().into() } else { text.into() };
    }
    without_data(text)
}

/// Masks whatever a text gives as `data` or `stringData`, however often it was escaped.
pub(super) fn without_data(text: &str) -> Cow<'_, str> {
    static FIELD: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(
            r#"(?x-u)(?:\b|\\[nt])(?<name>data|Data|stringData|StringData|string_data)[\\"']*(?:=>|\ ?[:=])
            (?<map>\ *(?:map\[string\][\]\[\w\ ]*(?:\{\})?\{ | \(map\[string\][\]\[\w]*\)\ \(len=\d+\)\ \{ | Some\(\{ | map\[ | [{\[]))?"#,
        )
        .ok()
    });
    // YAML whose line breaks have become spaces.
    static FLAT: LazyLock<Option<[Regex; 2]>> = LazyLock::new(|| {
        let end = Regex::new(r"(?-u) +(?:apiVersion|immutable|kind|metadata|stringData): |\n|$").ok()?;
        Some([Regex::new(r"(?-u)^ +[\w.-]+: ").ok()?, end])
    });
    let (Some(field), Some([flat, flat_end])) = (&*FIELD, &*FLAT) else { return HIDDEN.into() };
    let (mut out, mut copied, mut read_to) = (String::new(), 0, 0);
    while let Some(found) = field.captures_at(text, read_to) {
        read_to = found.get_match().end();
        let before = until(text, found.name("name").map_or(0, |name| name.start()));
        let rest = from(text, read_to);
        let data = if found.name("map").is_some() {
            0..rest.len() - from_closing_bracket(rest).len()
        } else if let Some(lines) = quoting::block(rest, quoting::margin(before).unwrap_or_default().indent) {
            lines
        } else if flat.is_match(rest) && (before.trim_end().ends_with("v1") || before.trim_end().ends_with("Secret")) {
            1..flat_end.find(rest).map_or(rest.len(), |end| end.start())
        } else {
            continue;
        };
        if !data.is_empty() {
            out.push_str(text.get(copied..read_to + data.start).unwrap_or_default());
            out.push_str(&mask_for_quoted(rest.get(data.clone()).unwrap_or_default()));
            read_to += data.end;
            copied = read_to;
        }
    }
    if copied == 0 { text.into() } else { (out + from(text, copied)).into() }
}

/// Masks a log as its lines come. A Secret that is printed over several lines may name its kind only after its data,
/// so whatever stands indented under a `data` line is masked.
#[derive(Default)]
pub struct LogScrubber {
    /// The indent of the `data` line that the last line was, or was under.
    under: Option<usize>,
}

impl LogScrubber {
    pub fn line<'a>(&mut self, line: &'a str) -> Cow<'a, str> {
        static OPENER: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r#"(?i)(?:^|[\s{])["']?(?:string_?)?data["']?:\s*(?:map\[string\]\S*\{|\{)?\s*$"#).ok()
        });
        static INLINE: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r#"(?i)^["']?(?:string_?)?data["']?:\s*(?:map\[string\][^\s{]*)?\{"#).ok());
        let stamped = line.split_once(' ').filter(|(stamp, _)| stamp.parse::<jiff::Timestamp>().is_ok());
        let text = stamped.map_or(line, |(_, text)| text);
        let content = text.trim_start_matches(is_indent);
        let indent = text.chars().take_while(|c| is_indent(*c)).count();
        if is_shown() || content.is_empty() {
            return line.into();
        } else if self.under.is_some_and(|opener| indent > opener) {
            return format!("{}{HIDDEN}", line.strip_suffix(content).unwrap_or_default()).into();
        }
        let opens = OPENER.as_ref().is_none_or(|opener| opener.is_match(content));
        // Python and go-cmp start the values on the line of the field's name.
        let inline = INLINE
            .as_ref()
            .filter(|_| indent > 0 && !opens)
            .and_then(|inline| content.get(inline.find(content)?.end()..));
        self.under = (opens || inline.is_some()).then_some(indent);
        match inline.and_then(|values| line.strip_suffix(values)) {
            Some(head) => format!("{head}{HIDDEN}").into(),
            None => scrub(line),
        }
    }
}

/// Skips to the bracket that closes a map. One inside a value is followed by more of the value, so
/// only a bracket that looks like an end counts; with none, all the rest is skipped.
fn from_closing_bracket(text: &str) -> &str {
    let mut depth = 0usize;
    for (at, byte) in text.bytes().enumerate() {
        let (before, rest) = (text.as_bytes().split_at(at).0, text.get(at..).unwrap_or_default());
        let ends_value = before.last().is_none_or(|last| b"\"'}]>=".contains(last));
        let ends_map = rest.as_bytes().get(1).is_none_or(|next| b",}] \n)".contains(next));
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth > 0 => depth -= 1,
            b'}' | b']' if ends_value && ends_map => return rest,
            _ => {}
        }
    }
    ""
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn data_and_string_data_of_equal_value_get_one_mask() {
        let secret = masked(
            json!({"kind": "Secret", "data": {"a": "aHVudGVyMg==", "b": "eA=="}, "stringData": {"a": "hunter2"},
            "metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2", "team": "a"}}}),
        );
        assert_eq!(secret["data"]["a"], secret["stringData"]["a"]);
        assert_ne!(secret["data"]["a"], secret["data"]["b"]);
        assert_eq!(secret["metadata"]["annotations"]["team"], "a");
        assert!(!secret.to_string().contains("hunter2") && !secret.to_string().contains("aHVud"));
        assert!(!mask(&mut secret.clone()));
    }

    #[test]
    fn a_secret_over_several_lines_of_a_log_is_masked() {
        for log in [
            "apiVersion: v1\ndata:\n  a: |\n\n    hunter2\nkind: Secret\nafter",
            "{\n  \"stringData\": {\n    \"a\": \"hunter2\"\n  },\n  \"kind\": \"Secret\"\n}\nafter",
            "{'api_version': 'v1',\n 'data': {'a': 'hunter2',\n          'b': 'hunter2'},\n 'kind': 'Secret'}\nafter",
            "&v1.Secret{\n\tData: map[string][]uint8{\"a\": \"hunter2\"},\n}\nafter",
            "  &v1.Secret{\n  \tData: map[string][]uint8{\n-\u{a0}\t\t\"a\": \"hunter2\",\n  \t},\n  }\nafter",
        ] {
            for stamp in ["", "2024-05-01T10:00:00.5Z "] {
                let mut scrubber = LogScrubber::default();
                let shown: String =
                    log.lines().map(|line| scrubber.line(&format!("{stamp}{line}")).into_owned()).collect();
                assert!(!shown.contains("hunter2") && shown.contains("Secret") && shown.ends_with("after"), "{shown}");
            }
        }
    }

    #[test]
    fn quoted_secrets_are_scrubbed() {
        let json = r#"{"apiVersion":"v1","data":{"a":"x}y","b":"hunter2"},"kind":"Secret"}"#;
        let yaml = "kind: Secret\nstringData:\n  b: |\n    hunter2\ntype: Opaque\n";
        for text in [
            json.to_owned(),
            format!("invalid: {json:?}: strict decoding error"),
            format!("{:?}", format!("invalid: {json:?}")),
            "{'kind': 'Secret', 'stringData': {'b': 'hunter2'}}".to_owned(),
            r#"&v1.Secret{Data:map[string][]uint8{"a":[]uint8{0x68}}, StringData:map[string]string{"b":"hunter2"}}"#
                .to_owned(),
            "map[data:map[b:hunter2] kind:Secret]".to_owned(),
            yaml.to_owned(),
            format!("err={yaml:?} name=main"),
            format!("{:?}", format!("err={yaml:?} name=main")),
            format!("{:?}", yaml.replace('\n', "\r\n")),
            format!("{:?}", "data:\n  a: \"x\\ny\"\n\n  b: hunter2\nkind: Secret"),
            r#"b'kind: Secret\ndata:\n  a: "x"\n  b: hunter2\n'"#.to_owned(),
            "apiVersion: v1 data: a: eA== b: hunter2 kind: Secret".to_owned(),
            r#"Secret{ Data: (map[string][]uint8) (len=1) { "b": "hunter2" }"#.to_owned(),
        ] {
            let scrubbed = scrub(&text);
            assert!(!scrubbed.contains("hunter2") && !scrubbed.contains("0x68") && is_masked(&scrubbed), "{scrubbed}");
            assert_ne!(scrub(&text.replace("hunter2", "hunter3")), scrubbed, "a change stays visible");
            assert_eq!(scrub(&scrubbed), scrubbed);
        }
        assert!(scrub(&format!("{json:?}: strict decoding error")).ends_with("strict decoding error"));
        assert!(scrub(&format!("err={yaml:?} name=main")).ends_with(r#"\ntype: Opaque\n" name=main"#));
        assert!(scrub(r#"err="kind: Secret\ndata:\n  a: b" name=main"#).ends_with(r#">" name=main"#));
        assert_eq!(scrub(r#"kind: SecretStore data: {"a": 1}"#), r#"kind: SecretStore data: {"a": 1}"#);
    }
}
