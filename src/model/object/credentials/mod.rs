//! Masks credentials wherever they stand, in what is passed on: recordings and Markdown reports.
//!
//! [`secret`] hides Secrets from everything, as they arrive. This is wider and costs more, and screens, writes and the
//! journal need the values that it hides. A credential is told by its key, by its form, or by having been seen as one
//! elsewhere. It gets the mask that a Secret of that value has.

mod known;
mod names;
#[cfg(test)]
mod tests;
mod text;

use std::borrow::Cow;
use std::sync::LazyLock;

use known::KnownValues;
use names::Naming;
use serde_json::{Map, Value};
use text::{Expression, FoundCredential, Scan};

use super::quoting::{self, from, until};
use super::{Object, encoding, secret};

/// Fields that say what an object is or refers to.
const IDENTITY: &[&str] = &["name", "namespace", "kind", "apiVersion", "key", "image", "manager"];
/// The keys of a Secret whose values errors quote all the time, and which open nothing.
const PUBLIC: &[&str] = &["user", "username", "host", "hostname", "port", "database", "name", "region", ".crt"];
/// Beside one of these, a field such as `secretKey` or `password` gives a key within a Secret.
const SELECTORS: &[&str] = &["secretName", "existingSecret", "remoteRef"];
/// Beside a field that names a credential, these hold it.
const VALUES: &[&str] = &["value", "Value", "values", "default", "defaultValue"];
/// These hold errors, which must stay readable.
const PROSE: &[&str] = &["status", "message", "note", "description", "error"];
/// Objects are selected by these.
const LABELS: &[&str] = &["labels", "matchLabels", "selector", "nodeSelector"];
/// Strings hold documents that hold strings, but no tool nests them deeper.
const MOST_LAYERS: usize = 6;

#[derive(Clone, Default)]
pub struct Credentials {
    known: KnownValues,
    /// While this is set, what is found is only noted.
    is_learning: bool,
    layers: usize,
}

/// What the keys above a value say of it.
#[derive(Clone, Copy, Default)]
struct KeyContext<'a> {
    key: &'a str,
    naming: Option<Naming>,
    /// The first word of the container's command.
    program: &'a str,
    content: TextKind,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum TextKind {
    /// A file, if it has several lines.
    #[default]
    Any,
    Prose,
    File,
    Binary,
}

impl Credentials {
    /// Notes an object's credentials, so that they are masked also where a text quotes them bare.
    pub fn learn_object(&mut self, object: &Object) {
        self.known.add_name(object.name());
        if secret::is_helm_record(object) || object.kind().is("apiextensions.k8s.io", "CustomResourceDefinition") {
            return;
        }
        self.learn(object.unmasked());
    }

    pub fn learn(&mut self, mut value: Value) {
        self.is_learning = true;
        self.mask_at(&mut value, KeyContext::default());
        self.is_learning = false;
    }

    pub fn learn_text(&mut self, text: &str) {
        self.scan(text);
    }

    /// Says whether it changed anything.
    pub fn mask(&mut self, value: &mut Value) -> bool {
        !secret::is_shown() && secret::mask(value) | self.mask_at(value, KeyContext::default())
    }

    /// A message or a log record.
    pub fn masked<'t>(&mut self, text: &'t str) -> Cow<'t, str> {
        self.masked_text(text, false)
    }

    /// Files come in more syntaxes than are known here, so one whose credential cannot be told is masked whole.
    fn masked_text<'t>(&mut self, text: &'t str, is_file: bool) -> Cow<'t, str> {
        static MAY_QUOTE_SECRET: LazyLock<Expression> =
            LazyLock::new(|| Expression::new(r"(?i)secret(?:s|list)?\b|opaque|string_?data"));
        if secret::is_shown() {
            return text.into();
        }
        // Typed clients and patches leave out a Secret's kind.
        let scrubbed = match !self.is_learning && text.contains("ata") && MAY_QUOTE_SECRET.is_in(text) {
            true => secret::without_data(text),
            false => text.into(),
        };
        let Scan { mut found, has_loose_key } = self.scan(&scrubbed);
        if is_file && has_loose_key && !is_one_word(text) {
            return secret::mask_for(text.as_bytes()).into();
        }
        if !self.is_learning {
            found.extend(self.known.found_in(&scrubbed));
        }
        if found.is_empty() { scrubbed } else { replaced(&scrubbed, found).into() }
    }

    /// A sentence of ours about these fields, which may quote their values far from their names, or cut short.
    pub fn masked_sentence(&mut self, text: &str, fields: &[String]) -> String {
        if secret::is_shown() {
            return text.to_owned();
        }
        let text = self.masked(text);
        let mut found = self.known.cut_in(&text);
        if fields.iter().any(|path| names_credential(path)) {
            let mut read_to = 0;
            while let Some(start) = from(&text, read_to).find('"').map(|at| read_to + at)
                && let Some((inside, length)) = quoting::string(from(&text, start))
            {
                let span = start + inside.start..start + inside.end;
                let value = text.get(span.clone()).unwrap_or_default().to_owned();
                let is_name = self.known.is_name(&value) || until(&text, start).ends_with("[name=");
                if !is_name && !secret::is_masked(&value) && !names::is_placeholder(&value) {
                    found.push(FoundCredential { span, value });
                }
                read_to = start + length;
            }
        }
        replaced(&text, found)
    }

    /// Notes a name, which is no credential even where one could stand.
    pub fn spare(&mut self, name: &str) {
        self.known.add_name(name);
    }

    fn is_credential(&self, key: &str, naming: Naming, value: &str) -> bool {
        let is_secrets_name =
            || names::names_secret(key) && (names::is_name_like(value) || value.len() < 16 && is_identifier(value));
        let key = key.to_ascii_lowercase();
        let may_be_name = ["secret", "secrets", "credentials", "key"].iter().any(|end| key.ends_with(end));
        let is_usual_key = key.ends_with("key") && ["password", "token", "tls.key"].contains(&value);
        let is_count = (key.contains("tokens") || key.contains("max")) && value.parse::<u32>().is_ok();
        !names::is_placeholder(value)
            && match naming {
                Naming::Password => true,
                Naming::Token => !(is_usual_key || may_be_name && self.known.is_name(value) || is_count),
                Naming::Doubtful | Naming::Setting => !(self.known.is_name(value) || is_secrets_name()),
            }
    }

    /// What is likely a setting, such as `auth: simple`, is masked only where it stands.
    fn note(&mut self, naming: Naming, value: &str) {
        let is_short = naming < Naming::Password && value.len() < 6;
        if !(is_short || naming == Naming::Setting && names::is_name_like(value)) {
            self.known.add(value);
        }
    }

    fn mask_at(&mut self, value: &mut Value, place: KeyContext) -> bool {
        let text = match value {
            Value::Object(fields) => return self.mask_fields(fields, place),
            Value::Array(items) => return self.mask_items(items, place),
            Value::Number(number) if place.naming > Some(Naming::Doubtful) && number.as_u64() > Some(999) => {
                Cow::Owned(number.to_string())
            }
            Value::String(text) => Cow::Borrowed(text.as_str()),
            _ => return false,
        };
        let is_helms = place.key == "release" && text.starts_with("H4sI");
        let is_named = place.naming.is_some_and(|naming| self.is_credential(place.key, naming, &text));
        let masked = if secret::is_mask(&text) {
            None
        } else if is_named || is_helms {
            self.note(place.naming.unwrap_or(Naming::Token), &text);
            self.learn_text(&text);
            Some(secret::mask_for(text.as_bytes()))
        } else if (IDENTITY.contains(&place.key) || place.key.ends_with("Name")) && is_identifier(&text)
            || place.key == "kind" && is_one_word(&text)
        {
            self.known.add_name(&text);
            None
        } else {
            self.masked_document(&text, place.content)
        };
        masked.map(|masked| *value = masked.into()).is_some()
    }

    fn mask_fields(&mut self, fields: &mut Map<String, Value>, place: KeyContext) -> bool {
        let is_secret = fields.get("kind").is_some_and(|kind| kind == "Secret");
        if self.is_learning && is_secret {
            self.learn_secret(fields);
        }
        let label = label(fields);
        let program = fields.get("command").and_then(|command| command[0].as_str()).unwrap_or_default().to_owned();
        let has_secret_name = SELECTORS.iter().any(|name| fields.get(*name).is_some_and(|value| value != ""));
        let has_name = has_secret_name || fields.contains_key("name");
        let has_path = fields.contains_key("path");
        let is_selector = place.key.ends_with("Ref") || has_secret_name && place.key.ends_with("Secret");
        // Its keys are the names of users, which may be any word.
        let is_table =
            place.naming == Some(Naming::Password) && (place.key.ends_with('s') || place.key == "stringData");
        let mut changed = false;
        // Schemas describe credentials, and managedFields only name them.
        for (key, value) in fields.iter_mut().filter(|(key, _)| *key != "openAPIV3Schema" && *key != "fieldsV1") {
            let content = match key.as_str() {
                _ if place.content != TextKind::Any => place.content,
                "data" => TextKind::File,
                "binaryData" => TextKind::Binary,
                key if PROSE.contains(&key) => TextKind::Prose,
                _ => TextKind::Any,
            };
            let key = label.as_deref().filter(|_| VALUES.contains(&key.as_str())).unwrap_or(key);
            let mut naming = text::naming(key);
            let is_key_name = || value.as_str().is_some_and(is_key_name);
            if key == "stringData" && !is_secret {
                naming = Some(Naming::Password);
            } else if key == "key" && !has_name {
                let inherited = place.naming.filter(|_| !has_path && !is_key_name());
                naming = if place.naming.is_some() { inherited } else { text::naming(&format!("{}_key", place.key)) };
            } else if place.naming.is_some() && !IDENTITY.contains(&key) {
                let is_entry = is_table && value.is_string() && !key.ends_with("Name");
                naming = naming.max(place.naming.filter(|_| is_entry || !names::is_reference(key)));
            }
            if (is_selector || has_secret_name && key == "secretKey") && is_key_name()
                || naming <= Some(Naming::Doubtful) && LABELS.contains(&place.key)
            {
                naming = None;
            }
            changed |= self.mask_at(value, KeyContext { key, naming, program: &program, content });
        }
        changed
    }

    /// An argument may be the value of the flag before it.
    fn mask_items(&mut self, items: &mut [Value], place: KeyContext) -> bool {
        let first = items.first().and_then(Value::as_str).filter(|first| !first.starts_with('-'));
        let program = first.filter(|_| place.program.is_empty()).unwrap_or(place.program).to_owned();
        let (mut flag, mut changed) = (String::new(), false);
        for item in items {
            let word = item.as_str().unwrap_or_default().to_owned();
            let may_be_password = word.len() > 5 && !word.starts_with("--") && !word.contains('=');
            let is_flag = word.starts_with('-') && !(may_be_password && text::naming(&flag) == Some(Naming::Password));
            let is_short_flag = |flag: &str| ["-p", "-P", "-w", "-a", "-u"].iter().any(|it| flag.starts_with(it));
            if is_short_flag(&word) || !is_flag && (is_short_flag(&flag) || flag == "--user") {
                let lead = format!("{program} {flag} ");
                let line = format!("{lead}{word}");
                if let Some(masked) = self.masked(&line).strip_prefix(&lead).filter(|masked| *masked != word) {
                    (*item, changed) = (masked.into(), true);
                }
            }
            let naming = text::naming(&flag).filter(|_| !is_flag && item.is_string());
            changed |=
                self.mask_at(item, if naming.is_some() { KeyContext { key: &flag, naming, ..place } } else { place });
            flag = if is_flag && !word.contains('=') { word } else { String::new() };
        }
        changed
    }

    /// A string may be JSON, and may be packed. One that has a credential stays unpacked, so that its masks are seen
    /// by whatever must not write them.
    fn masked_document(&mut self, text: &str, content: TextKind) -> Option<String> {
        if self.layers < MOST_LAYERS {
            self.layers += 1;
            let inside = self.masked_inside(text, content);
            self.layers -= 1;
            if let Some(masked) = inside {
                return masked;
            }
        }
        let is_file = content == TextKind::File || content == TextKind::Any && text.trim_end().contains('\n');
        Some(self.masked_text(text, is_file)).filter(|masked| masked != text).map(Cow::into_owned)
    }

    /// `None` for a text that holds no document.
    fn masked_inside(&mut self, text: &str, content: TextKind) -> Option<Option<String>> {
        if text.trim_start().starts_with(['{', '[']) {
            let mut document: Value = serde_json::from_str(text).ok()?;
            let changed = !self.is_learning && secret::mask(&mut document);
            let place = KeyContext {
                content: if content == TextKind::Prose { content } else { TextKind::Any },
                ..KeyContext::default()
            };
            return Some((self.mask_at(&mut document, place) || changed).then(|| document.to_string()));
        }
        let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=\r\n".contains(&byte);
        if text.len() < 16 || !text.bytes().all(is_base64) {
            return None;
        }
        let bytes = encoding::unpack(text.replace(['\r', '\n'], "").as_bytes(), encoding::MAX_OBJECT).ok()?;
        let masked = match str::from_utf8(&bytes) {
            Ok(unpacked) => self.masked_document(unpacked, TextKind::File),
            // Nothing tells what else is in it.
            Err(_) if content == TextKind::Binary => {
                self.learn_text(&String::from_utf8_lossy(&bytes));
                Some(secret::mask_for(&bytes))
            }
            Err(_) => return None,
        };
        (masked.is_some() || text.starts_with("H4sI")).then_some(masked)
    }

    fn learn_secret(&mut self, secret: &Map<String, Value>) {
        for field in ["data", "stringData"] {
            for (key, value) in secret.get(field).and_then(Value::as_object).into_iter().flatten() {
                self.known.add_name(key);
                let Some(given) = value.as_str().filter(|given| !secret::is_masked(given)) else { continue };
                let bytes = if field == "data" { encoding::base64(given.as_bytes()).ok() } else { Some(given.into()) };
                let Some(value) = bytes.and_then(|bytes| String::from_utf8(bytes).ok()) else { continue };
                let key = key.to_ascii_lowercase();
                if !PUBLIC.iter().any(|end| key.ends_with(end)) && !key.ends_with("namespace") {
                    self.note(text::naming(&key).unwrap_or(Naming::Doubtful), &value);
                }
                self.masked_document(&value, TextKind::File);
            }
        }
    }
}

/// The credential that a variable, a header, a parameter or an operation of a JSON patch names beside its value.
fn label(fields: &Map<String, Value>) -> Option<String> {
    let is_requirement = fields.contains_key("operator") && fields.contains_key("key");
    if is_requirement || !VALUES.iter().any(|key| fields.contains_key(*key)) {
        return None;
    }
    let others = fields.iter().filter(|(key, _)| !VALUES.contains(&key.as_str()) && *key != "kind");
    let labels = others.filter_map(|(key, value)| value.as_str().filter(|text| key == "name" || !text.contains(' ')));
    Some(labels.filter_map(|label| Some((text::naming(label)?, label))).max()?.1.to_owned())
}

/// Such as `db-login` or `DB_PASSWORD`.
fn is_key_name(text: &str) -> bool {
    let has_one_case = !text.contains(char::is_lowercase) || !text.contains(char::is_uppercase);
    names::is_name_like(text) || has_one_case && names::naming(text).is_some()
}

fn is_identifier(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-./:@".contains(&byte);
    text.bytes().all(is_allowed) && !text.contains("://")
}

fn is_one_word(text: &str) -> bool {
    text.trim().bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-./".contains(&byte))
}

/// Whether a path such as `.spec.password` or `env[name=DB_PASSWORD].value` leads to a credential.
fn names_credential(path: &str) -> bool {
    let path = path.strip_suffix(".value").unwrap_or(path);
    let last = path.rsplit(['.', '=', '[']).next().unwrap_or(path);
    names::naming(last) > Some(Naming::Doubtful)
}

/// Where two overlap, the first one's mask covers both.
fn replaced(text: &str, mut found: Vec<FoundCredential>) -> String {
    found.sort_by_key(|found| (found.span.start, std::cmp::Reverse(found.span.end)));
    let (mut result, mut read_to) = (String::with_capacity(text.len()), 0);
    for FoundCredential { span, value } in found {
        if let Some(between) = text.get(read_to..span.start) {
            result.push_str(between);
            result.push_str(&secret::mask_for(value.as_bytes()));
        }
        read_to = read_to.max(text.ceil_char_boundary(span.end));
    }
    result + from(text, read_to)
}
