//! The server's verdict on a custom resource, reached without the server.
//!
//! Messages quote a value only if it is a number or misses an enum: other text may be a credential.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Map, Value};

use super::cel::{self, RuleOutcome};
use super::format;
use super::model::{ListType, Range, Schema, Type};
use super::path_stack::PathStack;
use crate::model::fields::{FieldPath, Segment};
use crate::model::object::secret;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ViolationKind {
    Type,
    Required,
    Enum,
    Bound,
    Pattern,
    Format,
    Duplicate,
    Logic,
    Rule,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Violation {
    pub path: FieldPath,
    pub problem: ViolationKind,
    /// Reads on from the path: "must be at most 5, not 7".
    pub message: String,
}

/// A check that the server makes and we could not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Skipped {
    pub what: String,
    pub why: &'static str,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Validation {
    pub violations: Vec<Violation>,
    pub pruned: Vec<FieldPath>,
    pub skipped: BTreeSet<Skipped>,
}

impl Schema {
    /// What creating this object would meet. Updates are judged more mildly: since 1.30 an invalid
    /// value passes as long as it does not change.
    pub fn check(&self, mut object: Value) -> Validation {
        let mut verdict = Validation { pruned: self.pruned(&object), ..Validation::default() };
        self.prune_and_default(&mut object);
        verdict.value(self, &object, PathStack::Root);
        verdict
    }
}

impl Validation {
    fn fail(&mut self, at: PathStack, problem: ViolationKind, message: impl Into<String>) {
        self.violations.push(Violation { path: at.path(), problem, message: message.into() });
    }

    fn skip(&mut self, what: String, why: &'static str) {
        self.skipped.insert(Skipped { what, why });
    }

    fn value(&mut self, schema: &Schema, value: &Value, at: PathStack) {
        // A recording has a mask in the place of a credential.
        if value.as_str().is_some_and(secret::is_masked) {
            return;
        }
        // The server's type check lets a list through where it expects a string of some format.
        if schema.ty == Type::String && value.is_array() && schema.format.as_deref().is_some_and(format::is_enforced) {
            return self.choice(schema, value, at);
        }
        let found = Type::of(value);
        if !found.map_or(schema.nullable || schema.ty == Type::Any, |found| schema.ty.includes(found)) {
            let found = found.map_or_else(|| "null".to_owned(), |found| found.to_string());
            return self.fail(at, ViolationKind::Type, format!("must be of type {}, not {found}", schema.ty));
        }
        let earlier = self.violations.len();
        self.choice(schema, value, at);
        match value {
            Value::Null => return,
            Value::Bool(_) => {}
            Value::Number(number) => self.number(schema, number.as_f64().unwrap_or_default(), at),
            Value::String(text) => self.string(schema, text, at),
            Value::Array(items) => self.list(schema, items, at),
            Value::Object(map) => self.object(schema, map, at),
        }
        self.logic(schema, value, at);
        // Rules take the types and required fields below them for granted.
        let is_malformed = |it: &Violation| {
            matches!(it.problem, ViolationKind::Type | ViolationKind::Required | ViolationKind::Format)
        };
        if !schema.rules.is_empty() && !self.violations.iter().skip(earlier).any(is_malformed) {
            self.rules(schema, value, at);
        }
    }

    fn choice(&mut self, schema: &Schema, value: &Value, at: PathStack) {
        let is_value = |allowed: &Value| allowed == value || (value.is_number() && allowed.as_f64() == value.as_f64());
        if !schema.allowed.is_empty() && !schema.allowed.iter().any(is_value) {
            self.fail(
                at,
                ViolationKind::Enum,
                format!("must be one of {}, not {}", spell(&schema.allowed), spell([value])),
            );
        }
    }

    fn range(&mut self, range: &Range, found: f64, (verb, unit): (&str, &str), at: PathStack) {
        let limit = match (range.min, range.max) {
            (Some(min), _) if min.exclusive && found <= min.value => ("more than", min.value),
            (Some(min), _) if found < min.value => ("at least", min.value),
            (_, Some(max)) if max.exclusive && found >= max.value => ("less than", max.value),
            (_, Some(max)) if found > max.value => ("at most", max.value),
            _ => return,
        };
        self.fail(at, ViolationKind::Bound, format!("must {verb} {} {}{unit}, not {found}", limit.0, limit.1));
    }

    fn number(&mut self, schema: &Schema, number: f64, at: PathStack) {
        self.range(&schema.value, number, ("be", ""), at);
        if let Some(factor) = schema.multiple_of {
            let times = number / factor;
            if (times - times.round()).abs() > 1e-9 {
                self.fail(at, ViolationKind::Bound, format!("must be a multiple of {factor}, not {number}"));
            }
        }
    }

    fn string(&mut self, schema: &Schema, text: &str, at: PathStack) {
        if schema.length != Range::default() {
            self.range(&schema.length, text.chars().count() as f64, ("have", " characters"), at);
        }
        if let Some(pattern) = &schema.pattern {
            match pattern.matches(text) {
                Some(true) => {}
                Some(false) => self.fail(at, ViolationKind::Pattern, format!("must match {}", pattern.source)),
                None => self.skip(format!("the pattern {}", pattern.source), "it cannot be run here"),
            }
        }
        if let Some(name) = &schema.format {
            match format::accepts(name, text) {
                Some(true) => {}
                Some(false) => self.fail(at, ViolationKind::Format, format!("must have the format {name}")),
                None => self.skip(format!("the format {name}"), "only the server checks it"),
            }
        }
    }

    fn list(&mut self, schema: &Schema, items: &[Value], at: PathStack) {
        self.range(&schema.item_count, items.len() as f64, ("have", " items"), at);
        let mut seen = HashSet::new();
        let must_differ = schema.list_type != ListType::Atomic && items.len() > 1;
        for (index, item) in items.iter().enumerate() {
            let at = PathStack::Item { parent: &at, list: schema, index, item };
            if let Some(schema) = &schema.items {
                self.value(schema, item, at);
            }
            let identity = must_differ.then(|| schema.item_segment(index, item));
            if identity.is_some_and(|identity| !matches!(identity, Segment::Index(_)) && !seen.insert(identity)) {
                self.fail(at, ViolationKind::Duplicate, "must not repeat an earlier item");
            }
        }
    }

    fn object(&mut self, schema: &Schema, map: &Map<String, Value>, at: PathStack) {
        self.range(&schema.property_count, map.len() as f64, ("have", " fields"), at);
        let is_embedded = schema.resource && !matches!(at, PathStack::Root);
        let implied = ["apiVersion", "kind"].into_iter().filter(|_| is_embedded);
        for name in schema.required.iter().map(String::as_str).chain(implied) {
            if !map.contains_key(name) {
                self.fail(PathStack::Field(&at, name), ViolationKind::Required, "is required");
            }
        }
        for (name, value) in map {
            let implied = || if is_embedded { schema.field(name) } else { None };
            if let Some(schema) = schema.declared(name).or_else(implied) {
                self.value(schema, value, PathStack::Field(&at, name));
            }
        }
    }

    fn logic(&mut self, schema: &Schema, value: &Value, at: PathStack) {
        let logic = &schema.logic;
        logic.all_of.iter().for_each(|branch| self.value(branch, value, at));
        let mut unsure = BTreeSet::new();
        let mut holds = |branch: &Schema| {
            let mut verdict = Self::default();
            verdict.value(branch, value, at);
            unsure.append(&mut verdict.skipped);
            verdict.violations.is_empty()
        };
        let broken = if !logic.any_of.is_empty() && !logic.any_of.iter().any(|branch| holds(branch)) {
            Some("must fit at least one of the schema's alternatives (anyOf)")
        } else if !logic.one_of.is_empty() && logic.one_of.iter().filter(|branch| holds(branch)).count() != 1 {
            Some("must fit exactly one of the schema's alternatives (oneOf)")
        } else {
            logic.not.as_deref().is_some_and(holds).then_some("has a form that the schema forbids (not)")
        };
        match broken {
            Some(message) if unsure.is_empty() => self.fail(at, ViolationKind::Logic, message),
            _ => self.skipped.extend(unsure),
        }
    }

    fn rules(&mut self, schema: &Schema, value: &Value, at: PathStack) {
        for (rule, outcome) in cel::evaluate(schema, value) {
            match outcome {
                RuleOutcome::Holds => {}
                RuleOutcome::Fails(_) if reads_mask(&rule.source, value) => {
                    self.skip(format!("the rule {}", rule.source), "it reads a value that is masked");
                }
                RuleOutcome::Fails(message) => {
                    let mut path = at.path();
                    rule.field_path.segments().iter().for_each(|segment| path.push(segment.clone()));
                    self.violations.push(Violation { path, problem: ViolationKind::Rule, message });
                }
                RuleOutcome::Unknown(why) => self.skip(format!("the rule {}", rule.source), why),
            }
        }
    }
}

/// Whether a rule names every field on the way to a masked value.
fn reads_mask(rule: &str, value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.iter().any(|(name, value)| rule.contains(name) && reads_mask(rule, value)),
        Value::Array(items) => items.iter().any(|item| reads_mask(rule, item)),
        _ => value.as_str().is_some_and(secret::is_masked),
    }
}

/// A few values as JSON, kept short.
pub(super) fn spell<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    const MOST_VALUES: usize = 6;
    const MOST_CHARS: usize = 40;
    let mut values = values.into_iter();
    let short = |value: &Value| {
        let text = value.to_string();
        let kept: String = text.chars().take(MOST_CHARS).collect();
        if kept.len() < text.len() { kept + "…" } else { kept }
    };
    let spelled = values.by_ref().take(MOST_VALUES).map(short).collect::<Vec<_>>().join(", ");
    match values.count() {
        0 => spelled,
        more => format!("{spelled} and {more} more"),
    }
}
