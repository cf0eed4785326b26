//! Which resource a log record is about, when it does not say so in a known way.
//!
//! A record belongs to a resource only if both namespace and name fit: tenants give their resources the same names.

use crate::analysis::diagnose::Context;
use crate::analysis::diagnose::evidence::Dismissal;
use crate::analysis::logs::Logged;
use crate::model::object::{GroupKind, Object};
use crate::model::text::{Pattern, names_in};

pub const NAMESAKE: Dismissal = "it names no namespace, and several have a resource of that name";

/// A resource's namespace and name, spelled in one way however a record joins them.
pub fn joined(namespace: &str, name: &str) -> String {
    format!("{namespace}-{name}").replace(['/', '.', '_'], "-")
}

/// The resources that a record's fields may name, each [`joined`], with the field's name.
pub fn in_fields(seen: &Logged<String>) -> Vec<(String, &str)> {
    static HASH: Pattern = Pattern::new(r"-[0-9a-f]{8,}$");
    let fields = || seen.context.split(' ').filter_map(|tag| tag.split_once('='));
    let namespace = fields().find(|(key, _)| key.eq_ignore_ascii_case("namespace")).map(|(_, value)| value);
    let named =
        fields().filter(|(key, _)| !key.eq_ignore_ascii_case("namespace")).map(|(key, value)| match namespace {
            Some(namespace) if !value.contains('/') => (joined(namespace, value), key),
            _ => (HASH.first(value).map_or(value, |hash| hash.before()).replace(['/', '.', '_'], "-"), key),
        });
    named.collect()
}

/// Whether a field such as `routerName` or `http_route` is one that names resources of this kind.
pub fn is_field_for(field: &str, seen: &Logged<String>, resource: &Object) -> bool {
    let (kind, field) = (&*resource.kind().kind, field.to_lowercase().replace('_', ""));
    let field = field.trim_end_matches("name");
    let stem = field.strip_suffix('r').filter(|stem| stem.ends_with('e')).unwrap_or(field);
    // The words may tell a Route from a RouteTCP of the same name.
    let is_shorter_kind = |word: &str| word.len() > stem.len() && word.len() < kind.len() && kind.starts_with(word);
    stem.len() > 3 && kind.to_lowercase().contains(stem) && !names_in(&seen.said).any(is_shorter_kind)
}

/// Whether the words of a record have a resource's name in them, and not in another namespace.
pub fn is_in_words(context: &Context, seen: &Logged<String>, resource: &Object) -> bool {
    let (name, namespace) = (resource.name(), resource.namespace().unwrap_or_default());
    // Any error may have these words in it.
    if ["default", "cluster", namespace].contains(&name) || !names_in(&seen.said).any(|word| word == name) {
        return false;
    }
    let mut tags = seen.context.split(' ').filter_map(|tag| tag.strip_prefix("namespace="));
    names_in(&seen.said).chain(tags.next()).any(|word| word == namespace)
        || (!seen.said.contains(&format!("/{name}")) && !context.has_namesake(resource))
}

/// kopf's records do not say the kind, but a handler is often named after it.
pub fn is_step_of_another_kind(context: &Context, seen: &Logged<String>, resource: &Object) -> bool {
    let Some(step) = seen.step().map(|step| step.replace('_', "")) else { return false };
    let is_in = |kind: &GroupKind| kind.group == resource.kind().group && step.contains(&kind.kind.to_lowercase());
    !is_in(resource.kind()) && context.kinds().iter().any(is_in)
}
