//! `x-kubernetes-validations`, evaluated with kube's CEL library.
//!
//! kube's own validator converts an object again at each level of the schema, and reads a whole
//! `number` as an int. So only its interpreter and Kubernetes' functions are used.

mod amend;
mod budget;
mod functions;
mod program;
mod url;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use kube::core::cel::cel::{Context, ExecutionError, Value as Cel};
use serde_json::Value;

use self::program::{Program, with_variable};
use super::model::{Schema, Type};
use super::parse::text;
use crate::model::fields::FieldPath;

const RESERVED_WORDS: &str = "true false null in as break const continue else for function if import let loop package namespace return var void while";

#[derive(Clone, Debug)]
pub(super) struct CelRule {
    /// The expression, on one line.
    pub source: String,
    /// Where a failure is reported, below the value that the rule is on.
    pub field_path: FieldPath,
    written: String,
    message: Option<String>,
    compiled: OnceLock<Option<Arc<Program>>>,
}

impl PartialEq for CelRule {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

pub(super) enum RuleOutcome {
    Holds,
    Fails(String),
    Unknown(&'static str),
}

impl CelRule {
    pub fn parse(source: &Value) -> Option<Self> {
        let written = text(&source["rule"])?;
        Some(Self {
            source: written.split_whitespace().collect::<Vec<_>>().join(" "),
            field_path: source["fieldPath"].as_str().and_then(|path| path.parse().ok()).unwrap_or_default(),
            written,
            message: text(&source["message"]),
            compiled: OnceLock::new(),
        })
    }

    fn is_transition(&self) -> bool {
        self.source.contains("oldSelf")
    }

    /// Whether the rule can see this field of `self`. Most rules on a large object read one or two.
    fn may_read(&self, name: &str) -> bool {
        self.source.contains(name) || self.source.split("self").skip(1).any(|after| !after.starts_with('.'))
    }

    fn outcome(&self, schema: &Schema, scope: &Context) -> RuleOutcome {
        if self.is_transition() {
            return RuleOutcome::Unknown("it judges changes, not stored values");
        }
        let Some(program) = self.compiled.get_or_init(|| Program::compile(&self.written, Some(schema)).map(Arc::new))
        else {
            return RuleOutcome::Unknown("it cannot be compiled here");
        };
        let Some(result) = program.run(scope) else {
            return RuleOutcome::Unknown("it takes too much time or memory here");
        };
        let message = || self.message.as_ref().unwrap_or(&self.source);
        match result {
            Ok(Cel::Bool(true)) => RuleOutcome::Holds,
            Ok(Cel::Bool(false)) => RuleOutcome::Fails(format!("breaks a rule: {}", message())),
            // The server's loop goes on past an error, and a later item may settle the answer. The library's stops.
            Err(ExecutionError::NoSuchKey(_)) if self.source.contains(".exists(") || self.source.contains(".all(") => {
                RuleOutcome::Unknown("it reads an absent field, which the server may pass over")
            }
            Err(ExecutionError::NoSuchKey(key)) if self.source.contains(key.as_str()) => {
                RuleOutcome::Fails(format!("lacks {key}, which a rule reads: {}", message()))
            }
            _ => RuleOutcome::Unknown("it uses CEL that only the server has"),
        }
    }
}

impl Schema {
    /// Whether a rule that compares with the old value reports its failures at this path.
    pub fn judges_changes(&self, path: &FieldPath) -> bool {
        let (mut schema, mut rest) = (self, path.segments());
        while !schema.rules.iter().any(|rule| rule.is_transition() && rule.field_path.segments() == rest) {
            let below = rest.split_first().and_then(|(first, rest)| Some((schema.child(first)?, rest)));
            let Some(below) = below else { return false };
            (schema, rest) = below;
        }
        true
    }
}

pub(super) fn evaluate<'a>(schema: &'a Schema, value: &Value) -> Vec<(&'a CelRule, RuleOutcome)> {
    let rules = || schema.rules.iter().filter(|rule| !rule.is_transition());
    let is_read = |name: &str| schema.additional.is_some() || rules().any(|rule| rule.may_read(name));
    let this = if rules().next().is_some() { convert(Some(schema), value, &is_read) } else { Cel::Null };
    with_variable("self", this, |scope| schema.rules.iter().map(|rule| (rule, rule.outcome(schema, scope))).collect())
}

fn convert(schema: Option<&Schema>, value: &Value, is_read: &dyn Fn(&str) -> bool) -> Cel {
    match value {
        Value::Null => Cel::Null,
        Value::Bool(value) => Cel::Bool(*value),
        Value::Number(number) => match number.as_i64() {
            Some(whole) if schema.is_none_or(|schema| schema.ty != Type::Number) => Cel::Int(whole),
            _ => Cel::Float(number.as_f64().unwrap_or_default()),
        },
        Value::String(text) => {
            let format = schema.and_then(|schema| schema.format.as_deref());
            format.and_then(|format| formatted(format, text)).unwrap_or_else(|| text.as_str().into())
        }
        Value::Array(items) => {
            let schema = schema.and_then(|schema| schema.items.as_deref());
            Cel::List(Arc::new(items.iter().map(|item| convert(schema, item, &|_| true)).collect()))
        }
        Value::Object(map) => {
            let is_map = schema.is_none_or(|schema| schema.additional.is_some());
            let mut fields = HashMap::new();
            // To the server's rules, a field that is null is absent.
            for (name, value) in map.iter().filter(|(_, value)| is_map || !value.is_null()) {
                let spellings = if is_map { vec![name.clone()] } else { identifiers(name) };
                for spelling in spellings.into_iter().filter(|spelling| is_read(spelling)) {
                    fields.insert(spelling, convert(schema.and_then(|schema| schema.field(name)), value, &|_| true));
                }
            }
            fields.into()
        }
    }
}

/// The names by which a rule can select a field.
fn identifiers(name: &str) -> Vec<String> {
    if RESERVED_WORDS.split(' ').any(|word| word == name) {
        return vec![format!("__{name}__"), name.to_owned()];
    }
    let escapes = [("__", "__underscores__"), (".", "__dot__"), ("-", "__dash__"), ("/", "__slash__")];
    let needed = escapes.iter().filter(|(from, _)| name.contains(from));
    vec![needed.fold(name.to_owned(), |name, (from, to)| name.replace(from, to))]
}

/// Times and durations are made by CEL's own functions, since their types belong to the library.
fn formatted(format: &str, text: &str) -> Option<Cel> {
    static CONVERSIONS: [OnceLock<Option<Program>>; 3] = [const { OnceLock::new() }; 3];
    let [date_time, date, duration] = &CONVERSIONS;
    let (compiled, source) = match format {
        "byte" => return base64::engine::general_purpose::STANDARD.decode(text).ok().map(|it| Cel::Bytes(it.into())),
        "date-time" => (date_time, "timestamp(text)"),
        "date" => (date, "timestamp(text + 'T00:00:00Z')"),
        "duration" => (duration, "duration(text)"),
        _ => return None,
    };
    let program = compiled.get_or_init(|| Program::compile(source, None)).as_ref()?;
    with_variable("text", text.into(), |scope| program.run(scope))?.ok()
}
