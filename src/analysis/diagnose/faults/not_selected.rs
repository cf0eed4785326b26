//! `not-selected`: a resource counts only if another selects it, and none does.

use std::sync::Arc;

use crate::analysis::definitions;
use crate::analysis::diagnose::Context;
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::trail::references;
use crate::analysis::finding::{Certainty, Code, Finding, Goal, Severity};
use crate::analysis::store::Gap;
use crate::analysis::store::{Query, Resource};
use crate::model::object::{GroupKind, Object, ObjectKey, Selector, State};

pub const CODE: Code = Code("not-selected");

pub struct NotSelected;

impl Rule for NotSelected {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "A resource has no effect, and there is no error.",
            means: "It works only if another resource selects it by its labels, and none does.",
            action: "Give it the labels that the selector asks for, or widen the selector.",
            found: &[
                "Only for the resource that you asked about, if it does not say that it is ready. Every selector in \
                    its API group that is named after its kind must leave it out.",
            ],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let target = context.asked_resource();
        Vec::from_iter(
            target.filter(|target| target.health.state != State::Ready).and_then(|target| finding(context, target)),
        )
    }
}

/// A resource with a selector for a kind, as `spec.podMonitorSelector` is for PodMonitors.
struct Chooser {
    resource: Arc<Object>,
    field: String,
    selector: Selector,
}

fn finding(context: &Context, target: &Object) -> Option<Finding> {
    let (view, kind) = (context.view, target.kind());
    let wanted = format!("{}selector", kind.kind.to_ascii_lowercase());
    let kinds = view.catalog().resources().iter().filter(|other| other.kind.group == kind.group && other.kind != *kind);
    let has_field = |other: &&Arc<Resource>| {
        let Ok(schema) = definitions::schema_of(view, &other.kind, other.version()) else { return true };
        schema.field("spec").is_none_or(|spec| {
            spec.properties.is_empty() || spec.properties.keys().any(|name| name.eq_ignore_ascii_case(&wanted))
        })
    };
    let mut choosers = Vec::new();
    for other in kinds.filter(has_field) {
        let listing = view.sweep(Query::new(other.kind.clone(), None));
        // The one that selects it may be among those that cannot be read.
        if listing.gap.as_ref().is_some_and(|gap| *gap != Gap::NotHeld) {
            return None;
        }
        for resource in listing.objects {
            let value = context.value(&resource);
            let found =
                value["spec"].as_object().into_iter().flatten().find(|(name, _)| name.eq_ignore_ascii_case(&wanted));
            if let Some((field, selector)) = found.filter(|(_, selector)| selector.is_object()) {
                choosers.push(Chooser { field: field.clone(), selector: Selector::from_value(selector), resource });
            }
        }
    }
    let leaves_out = |chooser: &Chooser| {
        let spec = &context.value(&chooser.resource)["spec"];
        let field = chooser.field.replace("Selector", "NamespaceSelector");
        if references::has_text(spec, target.name()) {
            return None;
        }
        if !chooser.selector.matches(target) {
            return Some((chooser.field.clone(), chooser.selector.clone(), "it"));
        }
        let namespaces = Selector::from_value(spec.get(&field)?);
        let namespace =
            view.get_metadata(&ObjectKey::new(GroupKind::core("Namespace"), None, target.namespace()?)).found()?;
        (!namespaces.matches(&namespace)).then_some((field, namespaces, "its namespace"))
    };
    let reasons: Vec<_> = choosers.iter().map(leaves_out).collect::<Option<_>>()?;
    let (chooser, (field, selector, what)) = choosers.first().zip(reasons.first())?;
    let summary = format!(
        "No {} selects {}: .spec.{field} of {} takes only {selector}, which {what} does not have.",
        chooser.resource.kind().kind,
        target.key.short(),
        chooser.resource.key
    );
    let next = format!("Unless another tool is meant to use it, give {what} those labels, or widen that selector.");
    Some(Finding {
        certainty: Certainty::Inferred,
        related: choosers.iter().map(|chooser| chooser.resource.reference()).collect(),
        blocks: vec![Goal::Reconcile(target.key.clone())],
        ..Finding::new(CODE, Severity::Warning, target.reference(), summary, next)
    })
}
