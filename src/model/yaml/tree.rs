//! One YAML document, built from parser events by kubectl's rules for keys, tags, aliases and merges.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use base64::Engine;
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, StrInput, Tag};

use super::plain::{self, PlainScalar};
use super::{Document, Warning, YamlError};

/// One less than serde_json reads, so that whatever we accept can be stored and read again.
pub const MAX_DEPTH: usize = 127;
/// Aliases may expand a document about a hundredfold, as in kubectl, and by 64 MiB at most.
const ALIAS_BYTES_PER_BYTE: usize = 200;
const MAX_ALIAS_BYTES: usize = 64 << 20;
const BYTES_PER_NODE: usize = 16;
const KEPT_BREAKS: [char; 2] = ['\u{2028}', '\u{2029}'];
/// Stands before a line break that is not in the file. Unicode keeps it free for such uses.
const ADDED_BREAK: char = '\u{fdd0}';

pub(super) const TEXT_AFTER_END: &str =
    "what follows the end of the document is ignored, since no `---` starts a new one";

/// The first document in `text`, which starts on line `first_line` of its file.
pub(super) fn parse(text: &str, first_line: usize) -> Result<Document, YamlError> {
    parse_nested(text, first_line, 0)
}

/// As [`parse`], for a value that stands within `depth` others.
pub(super) fn parse_nested(text: &str, first_line: usize, depth: usize) -> Result<Document, YamlError> {
    let text = &*with_plain_breaks(text);
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut builder = Builder {
        parser: Parser::new_from_str_with_options(text, options),
        lines_before: first_line.saturating_sub(1),
        line: first_line,
        anchors: HashMap::new(),
        alias_budget: text.len().saturating_mul(ALIAS_BYTES_PER_BYTE).min(MAX_ALIAS_BYTES),
        warnings: Vec::new(),
    };
    builder.document(depth)
}

/// kubectl also ends a line at U+0085, U+2028 and U+2029, and indents what follows. The last two stay in the value.
fn with_plain_breaks(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || !text.contains(['\u{85}', '\u{2028}', '\u{2029}']) {
        return text.into();
    }
    let kept = |text: String, end: char| text.replace(&format!("{end}  "), &format!("{end}{ADDED_BREAK}\n  "));
    KEPT_BREAKS.into_iter().fold(text.replace("\u{85}  ", "\n  "), kept).into()
}

/// The parser leaves a line break as it is, folds it to a space, or drops it at the end.
fn without_added_breaks(value: &str) -> Cow<'_, str> {
    if !value.contains(ADDED_BREAK) {
        return value.into();
    }
    let forms = KEPT_BREAKS.into_iter().flat_map(|kept| ["\n", " ", ""].map(|end| (kept, end)));
    forms
        .fold(value.to_owned(), |value, (kept, end)| {
            value.replace(&format!("{kept}{ADDED_BREAK}{end}"), &kept.to_string())
        })
        .into()
}

#[derive(Clone, Copy)]
struct Size {
    bytes: usize,
    depth: usize,
}

impl Size {
    fn of(value: &Value) -> Self {
        let leaf = Self { bytes: BYTES_PER_NODE, depth: 0 };
        let add = |sum: Self, (name, child): (&str, &Value)| {
            let child = Self::of(child);
            Self { bytes: sum.bytes + name.len() + child.bytes, depth: sum.depth.max(child.depth + 1) }
        };
        match value {
            Value::String(text) => Self { bytes: leaf.bytes + text.len(), ..leaf },
            Value::Array(items) => items.iter().map(|item| ("", item)).fold(Self { depth: 1, ..leaf }, add),
            Value::Object(map) => map.iter().map(|(name, item)| (&**name, item)).fold(Self { depth: 1, ..leaf }, add),
            _ => leaf,
        }
    }
}

struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    lines_before: usize,
    /// The line of the latest event.
    line: usize,
    anchors: HashMap<usize, (Value, Size)>,
    alias_budget: usize,
    warnings: Vec<Warning>,
}

impl<'a> Builder<'a> {
    fn document(&mut self, depth: usize) -> Result<Document, YamlError> {
        let first = loop {
            match self.next()? {
                Event::StreamStart { .. } | Event::DocumentStart { .. } => {}
                Event::StreamEnd { .. } => {
                    return Ok(Document {
                        value: Value::Null,
                        line: self.line,
                        warnings: Vec::new(),
                        has_anchors: false,
                    });
                }
                event => break event,
            }
        };
        let line = self.line;
        let value = self.node(first, depth)?;
        let _document_end = self.next()?;
        if !matches!(self.next(), Ok(Event::StreamEnd { .. })) {
            self.warn(TEXT_AFTER_END);
        }
        Ok(Document {
            value,
            line,
            warnings: std::mem::take(&mut self.warnings),
            has_anchors: !self.anchors.is_empty(),
        })
    }

    fn next(&mut self) -> Result<Event<'a>, YamlError> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                self.line = self.lines_before + span.start.line();
                Ok(event)
            }
            Some(Err(error)) => {
                // This is the parser's only message that repeats its input.
                let message = error.info();
                let message =
                    if message.starts_with("unexpected character") { "unexpected character" } else { &message };
                Err(YamlError::new(self.lines_before + error.marker().line(), message))
            }
            None => Err(self.error("the document ends too early")),
        }
    }

    fn error(&self, message: impl Into<String>) -> YamlError {
        YamlError::new(self.line, message)
    }

    fn warn(&mut self, message: &'static str) {
        self.warnings.push(Warning { line: self.line, message });
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Value, YamlError> {
        let anchor = event.anchor_id();
        let value = match event {
            Event::Scalar { value, style, tag, .. } => {
                self.scalar(&without_added_breaks(&value), style, tag.as_deref())?
            }
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, depth)?,
            Event::SequenceStart { .. } => self.sequence(self.within_limit(depth + 1)?)?,
            Event::MappingStart { .. } => self.mapping(self.within_limit(depth + 1)?)?,
            _ => return Err(self.error("a value is missing")),
        };
        if let Some(anchor) = anchor {
            let size = Size::of(&value);
            self.spend(size)?;
            self.anchors.insert(anchor, (value.clone(), size));
        }
        Ok(value)
    }

    fn within_limit(&self, depth: usize) -> Result<usize, YamlError> {
        if depth > MAX_DEPTH {
            return Err(self.error(format!("values are nested more than {MAX_DEPTH} levels deep")));
        }
        Ok(depth)
    }

    fn spend(&mut self, size: Size) -> Result<(), YamlError> {
        let left = self.alias_budget.checked_sub(size.bytes);
        self.alias_budget = left.ok_or_else(|| self.error("aliases expand the document too much"))?;
        Ok(())
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Value, YamlError> {
        let Some((value, size)) = self.anchors.get(&anchor).cloned() else {
            return Err(self.error("an anchor's value contains itself"));
        };
        self.within_limit(depth + size.depth)?;
        self.spend(size)?;
        Ok(value)
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, YamlError> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd { .. } => return Ok(Value::Array(items)),
                event => items.push(self.node(event, depth)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Value, YamlError> {
        let mut map = Map::new();
        let mut merged = HashSet::new();
        loop {
            match self.next()? {
                Event::MappingEnd { .. } => return Ok(Value::Object(map)),
                // kubectl lets a later `<<` overwrite keys written above it. The YAML spec does not.
                Event::Scalar { value, style: ScalarStyle::Plain { .. }, tag: None, .. } if value == "<<" => {
                    for (name, value) in self.merge_sources(depth)?.into_iter().rev().flatten() {
                        merged.insert(name.clone());
                        map.insert(name, value);
                    }
                }
                event => {
                    let name = self.key(event, depth)?;
                    if map.contains_key(&name) && !merged.remove(&name) {
                        self.warn("this key appears twice in its map, and the last value wins");
                    }
                    let event = self.next()?;
                    map.insert(name, self.node(event, depth)?);
                }
            }
        }
    }

    fn merge_sources(&mut self, depth: usize) -> Result<Vec<Map<String, Value>>, YamlError> {
        let event = self.next()?;
        let sources = match self.node(event, depth)? {
            Value::Array(sources) => sources,
            source => vec![source],
        };
        let as_map = |source| match source {
            Value::Object(map) => Ok(map),
            _ => Err(self.error("`<<` needs a map or a list of maps")),
        };
        sources.into_iter().map(as_map).collect()
    }

    fn key(&mut self, event: Event<'a>, depth: usize) -> Result<String, YamlError> {
        if let Event::Scalar { value, style: ScalarStyle::Plain { .. }, tag: None, anchor_id: 0, .. } = &event {
            match plain::resolve(value) {
                PlainScalar::Float(float) => return Ok(plain::float_key(float)),
                PlainScalar::Bool(_) if value != "true" && value != "false" => {
                    self.warn("this key is read as the boolean true or false: quote it to keep it as written");
                }
                _ => {}
            }
        }
        match self.node(event, depth)? {
            Value::String(name) => Ok(name),
            name @ (Value::Bool(_) | Value::Number(_)) => Ok(name.to_string()),
            _ => Err(self.error("a key must be a string, a number or a boolean")),
        }
    }

    fn scalar(&self, text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, YamlError> {
        let meaning = match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")) {
            None if matches!(style, ScalarStyle::Plain { .. }) => plain::resolve(text),
            Some(Some(name)) if name == "binary" => return self.binary(text),
            Some(Some(name)) => match (&*name, plain::resolve(text)) {
                ("null", meaning @ PlainScalar::Null)
                | ("bool", meaning @ PlainScalar::Bool(_))
                | ("int", meaning @ PlainScalar::Int(_))
                | ("float", meaning @ (PlainScalar::Int(_) | PlainScalar::Float(_))) => meaning,
                ("null" | "bool" | "int" | "float", _) => return Err(self.error("a value does not fit its tag")),
                _ => PlainScalar::Text,
            },
            _ => PlainScalar::Text,
        };
        match meaning {
            PlainScalar::Null => Ok(Value::Null),
            PlainScalar::Bool(value) => Ok(value.into()),
            PlainScalar::Int(value) => Ok(value.into()),
            PlainScalar::Float(value) => {
                plain::float_value(value).ok_or_else(|| self.error("JSON has no infinity or NaN"))
            }
            PlainScalar::Text => Ok(text.into()),
        }
    }

    fn binary(&self, text: &str) -> Result<Value, YamlError> {
        let bytes = base64::engine::general_purpose::STANDARD.decode(text.replace(['\r', '\n'], ""));
        let bytes = bytes.map_err(|_| self.error("a !!binary value is not base64"))?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }
}
