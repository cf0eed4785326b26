//! `name-taken`: a resource fixes the name of a child, and another resource holds that name.

use std::sync::Arc;

use serde_json::Value;

use crate::analysis::desired::spec;
use crate::analysis::diagnose::Context;
use crate::analysis::diagnose::facts::{BUSY_CONTROLLER, is_older, last_write};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::trail::{origin, references};
use crate::analysis::finding::{Certainty, Code, Finding, Goal, Severity};
use crate::model::object::Object;

pub const CODE: Code = Code("name-taken");

pub struct NameTaken;

impl Rule for NameTaken {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "An upgrade that makes a second cluster beside the first one does not finish.",
            means: "The resource gives a child, such as a Service, a fixed name. Another resource of the same kind \
                already has a child with that name.",
            action: "Remove the fixed name from the spec, or give each resource its own.",
            found: &[
                "A child's template in the spec of a resource that is not ready, 2 minutes after its last change.",
            ],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let is_unready = |resource: &&Arc<Object>| {
            let has_sibling = || resource.health.is_silent() && resource.controller().is_some();
            (resource.health.is_troubled() || has_sibling())
                && is_older(context, last_write(context, resource, "spec"), BUSY_CONTROLLER)
        };
        context.resources().filter(is_unready).filter_map(|resource| finding(context, resource)).collect()
    }
}

fn finding(context: &Context, resource: &Object) -> Option<Finding> {
    let (value, mut named) = (context.value(resource), Vec::new());
    spec::walk(&value["spec"], &mut |path, part| {
        let field = spec::name_of(path).to_ascii_lowercase();
        let kind = ["Service", "Ingress", "Deployment", "StatefulSet"]
            .into_iter()
            .find(|kind| field.ends_with(&kind.to_ascii_lowercase()));
        if let Some((kind, name)) = kind.zip(part["metadata"]["name"].as_str()) {
            let key = references::place(context.view, resource, kind, None, name);
            named.extend(key.map(|key| (key, path.field("metadata").field("name"))));
        }
    });
    named.into_iter().find_map(|(key, field)| {
        let child = context.view.get_metadata(&key).found()?;
        let holder = child
            .controller()
            .filter(|owner| owner.group_kind() == *resource.kind() && *owner.name != *resource.name())?;
        let (name, rival) = (resource.key.short(), format!("{} {}", holder.kind, holder.name));
        let summary = format!("{name} asks for {} by name, in {field}, but that belongs to {rival}.", key.short());
        let find = |spec: &Value| {
            let mut found = None;
            spec::walk(spec, &mut |path, value| {
                if *value == *key.name {
                    found.get_or_insert_with(|| path.clone());
                }
            });
            found
        };
        let (top, source) = origin::source(context, &resource.key, find)?;
        let next = format!("Take the fixed name out of {source} of {}, or give each its own.", top.short());
        Some(Finding {
            certainty: Certainty::Inferred,
            fields: vec![field],
            related: vec![resource.reference()],
            blocks: vec![
                Goal::Reconcile(resource.key.clone()),
                Goal::Ready(resource.key.clone()),
                Goal::Write(key.clone()),
            ],
            ..Finding::new(CODE, Severity::Error, child.reference(), summary, next)
        })
    })
}
