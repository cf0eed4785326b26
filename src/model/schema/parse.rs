//! Schemas from their JSON: a CRD's `openAPIV3Schema`, or a component of an `/openapi/v3` document.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use serde_json::{Map, Value};

use super::cel::CelRule;
use super::description;
use super::model::{Bound, ListType, Logic, Range, Schema, Type};
use super::pattern::SchemaPattern;
use crate::model::object::items;

/// Objects cannot be nested deeper than this either. Below it, a schema accepts anything.
const MAX_DEPTH: usize = 128;
/// How the pattern that controller-gen writes for a quantity spells its binary suffixes.
const QUANTITY_SUFFIXES: &str = "[KMGTPE]i";

impl Schema {
    pub(super) fn parse(source: &Value) -> Self {
        Parser::default().schema(source, 0)
    }

    /// The schema of a CRD's version. `unpruned` is the CRD's `spec.preserveUnknownFields`.
    pub(super) fn of_resource(source: &Value, unpruned: bool) -> Self {
        Self { resource: true, ..Parser { unpruned, ..Parser::default() }.schema(source, 0) }
    }

    /// The schema of a kind in the `/openapi/v3` document of its group and version.
    pub fn from_openapi(document: &Value, group: &str, version: &str, kind: &str) -> Option<Self> {
        let components = document.pointer("/components/schemas")?.as_object()?;
        let is_wanted = |gvk: &Value| gvk["group"] == group && gvk["version"] == version && gvk["kind"] == kind;
        let source =
            components.values().find(|it| items(&it["x-kubernetes-group-version-kind"]).iter().any(is_wanted))?;
        let mut schema = Parser { components: Some(components), ..Parser::default() }.schema(source, 0);
        // The server publishes no fields for a CRD that has `spec.preserveUnknownFields`.
        schema.preserve_unknown |= schema.properties.is_empty();
        Some(Self { resource: true, ..schema })
    }
}

pub(super) fn strings(value: &Value) -> Vec<String> {
    items(value).iter().filter_map(text).collect()
}

pub(super) fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

#[derive(Default)]
struct Parser<'a> {
    components: Option<&'a Map<String, Value>>,
    resolved: HashMap<&'a str, Schema>,
    unpruned: bool,
}

impl<'a> Parser<'a> {
    fn schema(&mut self, source: &'a Value, depth: usize) -> Schema {
        if depth > MAX_DEPTH {
            return Schema::anything();
        }
        // A reference with keywords of its own is published as the only member of `allOf`.
        let mut schema = match source["$ref"].as_str().or_else(|| source["allOf"][0]["$ref"].as_str()) {
            Some(reference) => self.component(reference, depth + 1),
            None => self.structure(source, depth + 1),
        };
        if let Some(default) = source.get("default").filter(|default| !default.is_null()) {
            schema.default = Some(default.clone());
        }
        if let Some(map_type) = source["x-kubernetes-map-type"].as_str() {
            schema.atomic_map = map_type == "atomic";
        }
        schema
    }

    fn component(&mut self, reference: &'a str, depth: usize) -> Schema {
        let name = reference.trim_start_matches("#/components/schemas/");
        if let Some(schema) = self.resolved.get(name) {
            return schema.clone();
        }
        let Some(source) = self.components.and_then(|components| components.get(name)) else {
            return Schema::anything();
        };
        // A type that contains itself, as the schema of schemas does, is open from there on.
        self.resolved.insert(name, Schema::anything());
        let mut schema = self.schema(source, depth);
        schema.quantity = name.ends_with(".resource.Quantity");
        // RawExtension and FieldsV1 are published as objects without fields.
        schema.preserve_unknown |=
            Type::Object.includes(schema.ty) && schema.properties.is_empty() && schema.additional.is_none();
        self.resolved.insert(name, schema.clone());
        schema
    }

    fn structure(&mut self, source: &'a Value, depth: usize) -> Schema {
        let mut child = |source: &'a Value| source.is_object().then(|| Arc::new(self.schema(source, depth)));
        let properties = source["properties"].as_object().into_iter().flatten();
        let mut schema = Schema {
            properties: properties.filter_map(|(name, source)| Some((name.clone(), child(source)?))).collect(),
            additional: match &source["additionalProperties"] {
                Value::Bool(true) => Some(Arc::default()),
                Value::Bool(false) if source.get("properties").is_none() => {
                    let logic = Logic { not: Some(Arc::default()), ..Logic::default() };
                    Some(Arc::new(Schema { logic, ..Schema::default() }))
                }
                other => child(other),
            },
            items: child(&source["items"]),
            logic: Logic {
                all_of: items(&source["allOf"]).iter().filter_map(&mut child).collect(),
                any_of: items(&source["anyOf"]).iter().filter_map(&mut child).collect(),
                one_of: items(&source["oneOf"]).iter().filter_map(&mut child).collect(),
                not: child(&source["not"]),
            },
            unpruned: self.unpruned,
            ..keywords(source)
        };
        if schema.preserve_unknown {
            preserve_items(&mut schema);
        }
        if schema.ty == Type::IntOrString {
            // These only repeat the type, and some generators write them while others do not.
            let repeats_type = |it: &Schema| matches!(it.ty, Type::Integer | Type::String);
            schema.logic.any_of.retain(|it| !repeats_type(it));
            schema.logic.one_of.retain(|it| !repeats_type(it));
            schema.logic.all_of.retain(|it| !it.logic.any_of.iter().any(|it| repeats_type(it)));
        }
        // v1beta1 let a schema leave out the type that its fields imply.
        if self.unpruned && schema.ty == Type::Any && !schema.properties.is_empty() {
            schema.ty = Type::Object;
        }
        schema
    }
}

/// The server does not prune the items of a list that preserves unknown fields.
fn preserve_items(schema: &mut Schema) {
    if let Some(items) = schema.items.as_mut().map(Arc::make_mut) {
        items.preserve_unknown = true;
        preserve_items(items);
    }
}

fn keywords(source: &Value) -> Schema {
    let bound = |name: &str, exclusive: bool| source[name].as_f64().map(|value| Bound { value, exclusive });
    let size =
        |min: &str, max: &str| Range { min: bound(min, false).filter(|it| it.value > 0.0), max: bound(max, false) };
    let ty = ty(source);
    let pattern = text(&source["pattern"]);
    Schema {
        ty,
        list_type: list_type(source),
        preserve_unknown: source["x-kubernetes-preserve-unknown-fields"] == true,
        nullable: source["nullable"] == true,
        required: strings(&source["required"]),
        quantity: ty == Type::IntOrString && pattern.as_ref().is_some_and(|it| it.contains(QUANTITY_SUFFIXES)),
        resource: source["x-kubernetes-embedded-resource"] == true,
        allowed: items(&source["enum"]).to_vec(),
        format: text(&source["format"]),
        pattern: pattern.map(SchemaPattern::new),
        value: Range {
            min: bound("minimum", source["exclusiveMinimum"] == true),
            max: bound("maximum", source["exclusiveMaximum"] == true),
        },
        length: size("minLength", "maxLength"),
        item_count: size("minItems", "maxItems"),
        property_count: size("minProperties", "maxProperties"),
        multiple_of: source["multipleOf"].as_f64(),
        rules: items(&source["x-kubernetes-validations"]).iter().filter_map(CelRule::parse).collect(),
        description_hash: BuildHasherDefault::<DefaultHasher>::default().hash_one(source["description"].as_str()),
        ignored: source["description"].as_str().and_then(description::says_ignored).map(Box::from),
        ..Schema::default()
    }
}

fn ty(source: &Value) -> Type {
    if source["x-kubernetes-int-or-string"] == true || source["format"] == "int-or-string" {
        return Type::IntOrString;
    }
    match source["type"].as_str() {
        Some("object") => Type::Object,
        Some("array") => Type::Array,
        Some("string") => Type::String,
        Some("integer") => Type::Integer,
        Some("number") => Type::Number,
        Some("boolean") => Type::Boolean,
        _ => Type::Any,
    }
}

/// Older built-in lists have no list type, and the server derives one from their patch strategy.
fn list_type(source: &Value) -> ListType {
    let merges = source["x-kubernetes-patch-strategy"].as_str().is_some_and(|strategy| strategy.contains("merge"));
    match source["x-kubernetes-list-type"].as_str() {
        Some("set") => ListType::Set,
        Some("map") => {
            let mut keys = strings(&source["x-kubernetes-list-map-keys"]);
            keys.sort();
            ListType::Map(keys)
        }
        None if merges => {
            text(&source["x-kubernetes-patch-merge-key"]).map_or(ListType::Set, |key| ListType::Map(vec![key]))
        }
        _ => ListType::Atomic,
    }
}
