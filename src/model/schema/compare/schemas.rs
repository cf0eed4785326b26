//! Two schemas, keyword by keyword.

use serde_json::Value;

use super::Compatibility::{self, Breaking, Safe};
use super::{Aspect, SchemaChange, SchemaPath, SchemaStep};
use crate::model::schema::format;
use crate::model::schema::model::{Bound, ListType, Logic, Range, Schema, Type};
use crate::model::schema::validate::spell;

/// Every change from `old` to `new`, breaking ones first. Nothing is listed below an added, removed or retyped field.
pub fn compare_schemas(old: &Schema, new: &Schema) -> Vec<SchemaChange> {
    let mut walk = SchemaWalk::default();
    walk.node(old, new);
    walk.changes.sort();
    walk.changes
}

#[derive(Default)]
struct SchemaWalk {
    path: SchemaPath,
    changes: Vec<SchemaChange>,
}

fn absent_from<'a, T: PartialEq>(these: &'a [T], other: &'a [T]) -> impl Iterator<Item = &'a T> {
    these.iter().filter(|item| !other.contains(item))
}

impl SchemaWalk {
    fn note(&mut self, effect: Compatibility, aspect: Aspect, detail: impl Into<String>) {
        let path = Some(self.path.clone());
        self.changes.push(SchemaChange { effect, aspect, version: None, path, detail: detail.into() });
    }

    fn at(&mut self, step: SchemaStep, visit: impl FnOnce(&mut Self)) {
        self.path.0.push(step);
        visit(self);
        self.path.0.pop();
    }

    fn node(&mut self, old: &Schema, new: &Schema) {
        if old.ty != new.ty {
            let widens = new.ty.includes(old.ty);
            self.note(
                Compatibility::breaking_if(!widens),
                Aspect::Type,
                format!("changes from {} to {}", old.ty, new.ty),
            );
            if !widens {
                return;
            }
        }
        self.fields(old, new);
        self.unknown_fields(old, new);
        self.required(old, new);
        self.choices(&old.allowed, &new.allowed);
        self.text(old, new);
        self.bounds(old, new);
        self.logic(old, new);
        self.ownership(old, new);
        self.absence(old, new);
        if let (None, Some(sentence)) = (&old.ignored, &new.ignored) {
            let words: Vec<_> = sentence.split_whitespace().collect();
            self.note(Breaking, Aspect::Ignored, format!("is now described as: {}", words.join(" ")));
        } else if old.description_hash != new.description_hash {
            self.note(Safe, Aspect::Description, "has a new description");
        }
        if let (Some(old), Some(new)) = (&old.items, &new.items) {
            self.at(SchemaStep::Items, |walk| walk.node(old, new));
        }
    }

    fn fields(&mut self, old: &Schema, new: &Schema) {
        let added = new.properties.keys().filter(|name| !old.properties.contains_key(*name));
        for name in old.properties.keys().chain(added) {
            // A resource has these whether its schema says so or not.
            let is_implied = old.resource && new.resource && matches!(&**name, "apiVersion" | "kind" | "metadata");
            self.at(SchemaStep::Field(name.clone()), |walk| match (old.declared(name), new.declared(name)) {
                // Only the name in `metadata` can be constrained.
                (Some(old), Some(new)) if is_implied => {
                    if let (Some(old), Some(new)) = (old.declared("name"), new.declared("name")) {
                        walk.at(SchemaStep::Field("name".into()), |walk| walk.node(old, new));
                    }
                }
                _ if is_implied => {}
                (before, after) => walk.field((old, before), (new, after)),
            });
        }
        let (before, after) = (old.additional.as_deref(), new.additional.as_deref());
        self.at(SchemaStep::Values, |walk| walk.field((old, before), (new, after)));
    }

    fn field(&mut self, (old, before): (&Schema, Option<&Schema>), (new, after): (&Schema, Option<&Schema>)) {
        match (before, after) {
            (Some(before), Some(after)) => self.node(before, after),
            (Some(_), None) if new.preserve_unknown => self.note(Safe, Aspect::Checking, "is kept, but unchecked"),
            (Some(_), None) => self.note(Breaking, Aspect::FieldRemoved, "is removed"),
            (None, Some(after)) if old.preserve_unknown && after.ty != Type::Any => {
                self.note(Breaking, Aspect::Checking, format!("was unchecked, and must be of type {}", after.ty));
            }
            (None, Some(_)) => self.note(Safe, Aspect::FieldAdded, "is added"),
            (None, None) => {}
        }
    }

    fn unknown_fields(&mut self, old: &Schema, new: &Schema) {
        match (old.preserve_unknown, new.preserve_unknown) {
            (true, false) if !new.unpruned && new.additional.is_none() => {
                self.note(Breaking, Aspect::Pruning, "no longer keeps unknown fields");
            }
            (false, true) => self.note(Safe, Aspect::Pruning, "now keeps unknown fields"),
            _ => {}
        }
        match (old.resource, new.resource) {
            (false, true) => self.note(Breaking, Aspect::Required, "must be a resource, with apiVersion and kind"),
            (true, false) => self.note(
                Compatibility::breaking_if(!new.keeps_unknown()),
                Aspect::Pruning,
                "is no longer an embedded resource",
            ),
            _ => {}
        }
    }

    fn required(&mut self, old: &Schema, new: &Schema) {
        for name in absent_from(&new.required, &old.required) {
            let has_default = new.declared(name).is_some_and(|field| field.default.is_some());
            let detail = if has_default { "becomes required, with a default" } else { "becomes required" };
            self.at(SchemaStep::Field(name.clone()), |it| {
                it.note(Compatibility::breaking_if(!has_default), Aspect::Required, detail)
            });
        }
        for name in absent_from(&old.required, &new.required).filter(|name| new.declared(name).is_some()) {
            self.at(SchemaStep::Field(name.clone()), |walk| walk.note(Safe, Aspect::Required, "becomes optional"));
        }
    }

    fn choices(&mut self, old: &[Value], new: &[Value]) {
        match (old, new) {
            ([], []) => {}
            ([], _) => self.note(Breaking, Aspect::Enum, format!("is limited to {}", spell(new))),
            (_, []) => self.note(Safe, Aspect::Enum, "allows any value"),
            _ => {
                for (effect, verb, these, other) in [(Breaking, "no longer", old, new), (Safe, "also", new, old)] {
                    let values = spell(absent_from(these, other));
                    if !values.is_empty() {
                        self.note(effect, Aspect::Enum, format!("{verb} allows {values}"));
                    }
                }
            }
        }
    }

    fn text(&mut self, old: &Schema, new: &Schema) {
        match &new.pattern {
            _ if old.pattern == new.pattern => {}
            Some(pattern) => self.note(Breaking, Aspect::Pattern, format!("must match {}", pattern.source)),
            None => self.note(Safe, Aspect::Pattern, "loses its pattern"),
        }
        match &new.format {
            _ if old.format == new.format => {}
            Some(name) => {
                let narrows = name == "int32" && old.format.as_deref() == Some("int64");
                let effect = Compatibility::breaking_if(narrows || format::is_enforced(name));
                self.note(effect, Aspect::Format, format!("gets the format {name}"));
            }
            None => self.note(Safe, Aspect::Format, "loses its format"),
        }
    }

    fn bounds(&mut self, old: &Schema, new: &Schema) {
        self.range(("minimum", "maximum"), &old.value, &new.value);
        self.range(("minLength", "maxLength"), &old.length, &new.length);
        self.range(("minItems", "maxItems"), &old.item_count, &new.item_count);
        self.range(("minProperties", "maxProperties"), &old.property_count, &new.property_count);
        match new.multiple_of {
            _ if old.multiple_of == new.multiple_of => {}
            Some(factor) => {
                let divides = old.multiple_of.is_some_and(|old| old % factor == 0.0);
                self.note(
                    Compatibility::breaking_if(!divides),
                    Aspect::Bound,
                    format!("must be a multiple of {factor}"),
                );
            }
            None => self.note(Safe, Aspect::Bound, "loses its multipleOf"),
        }
    }

    fn range(&mut self, (min, max): (&str, &str), old: &Range, new: &Range) {
        let spelled = |it: Bound| format!("{}{}", it.value, if it.exclusive { " (exclusive)" } else { "" });
        for (name, inwards, old, new) in [(min, 1.0, old.min, new.min), (max, -1.0, old.max, new.max)] {
            let tightness = |bound: Option<Bound>| bound.map(|it| (it.value * inwards, it.exclusive));
            let detail = match (old, new) {
                (Some(before), Some(after)) if before != after => {
                    format!("changes its {name} from {} to {}", spelled(before), spelled(after))
                }
                (None, Some(after)) => format!("gets a {name} of {}", spelled(after)),
                (Some(_), None) => format!("loses its {name}"),
                _ => continue,
            };
            self.note(Compatibility::breaking_if(tightness(new) > tightness(old)), Aspect::Bound, detail);
        }
    }

    fn logic(&mut self, old: &Schema, new: &Schema) {
        for rule in absent_from(&new.rules, &old.rules) {
            self.note(Breaking, Aspect::Rule, format!("gets the rule {}", rule.source));
        }
        for rule in absent_from(&old.rules, &new.rules) {
            self.note(Safe, Aspect::Rule, format!("loses the rule {}", rule.source));
        }
        if !is_same_logic(&old.logic, &new.logic) {
            let effect = Compatibility::breaking_if(new.logic != Logic::default());
            self.note(effect, Aspect::Logic, "changes its allOf, anyOf, oneOf or not");
        }
    }

    /// Either direction changes what an apply replaces, and which managers conflict.
    fn ownership(&mut self, old: &Schema, new: &Schema) {
        if old.list_type != new.list_type {
            let detail = match &new.list_type {
                ListType::Atomic => "becomes atomic: an apply replaces the whole list".to_owned(),
                ListType::Set => "becomes a set: items must be unique".to_owned(),
                ListType::Map(keys) => format!("is keyed by {}: keys must be unique", keys.join(", ")),
            };
            self.note(Breaking, Aspect::ListType, detail);
        }
        match (old.atomic_map, new.atomic_map) {
            (false, true) => self.note(Breaking, Aspect::MapType, "becomes atomic: an apply replaces all of it"),
            (true, false) => self.note(Breaking, Aspect::MapType, "is no longer atomic: an apply merges into it"),
            _ => {}
        }
    }

    fn absence(&mut self, old: &Schema, new: &Schema) {
        match (old.nullable, new.nullable) {
            (true, false) => self.note(Breaking, Aspect::Nullable, "may no longer be null"),
            (false, true) => self.note(Safe, Aspect::Nullable, "may now be null"),
            _ => {}
        }
        let detail = match (&old.default, &new.default) {
            (Some(old), Some(new)) if old != new => format!("defaults to {}, not {}", spell([new]), spell([old])),
            (None, Some(new)) => format!("gets the default {}", spell([new])),
            (Some(old), None) => format!("loses its default {}", spell([old])),
            _ => return,
        };
        self.note(Breaking, Aspect::Default, detail);
    }
}

/// Equal but for the CRD-wide pruning switch, which is reported once, for the CRD.
fn is_same_logic(old: &Logic, new: &Logic) -> bool {
    let same = |old: &[std::sync::Arc<Schema>], new: &[std::sync::Arc<Schema>]| {
        old.len() == new.len() && old.iter().zip(new).all(|(old, new)| compare_schemas(old, new).is_empty())
    };
    same(&old.all_of, &new.all_of)
        && same(&old.any_of, &new.any_of)
        && same(&old.one_of, &new.one_of)
        && same(old.not.as_slice(), new.not.as_slice())
}
