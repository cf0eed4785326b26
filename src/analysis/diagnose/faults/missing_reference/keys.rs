//! A ConfigMap or Secret may be there and still lack the key that a variable is read from.

use crate::analysis::diagnose::Context;
use crate::analysis::family::Family;
use crate::analysis::finding::{Finding, Identity, Severity};
use crate::model::object::text;

pub(super) fn missing(context: &Context, family: &Family) -> Vec<Finding> {
    let mut findings = Vec::new();
    for member in family.members.iter().filter(|member| !member.repeat) {
        let by_key = member.needed_by.iter().filter(|need| {
            !need.optional
                && !need.guessed
                && need.field.last().and_then(|last| last.as_field()).is_some_and(|name| name.ends_with("KeyRef"))
        });
        for need in by_key {
            let Some(user) = context.view.get(&need.by).found() else { continue };
            let Some(source) = user.health.is_troubled().then(|| context.view.get(&member.key).found()).flatten()
            else {
                continue;
            };
            let (user_value, value) = (context.value(&user), context.value(&source));
            let wanted = need.field.get(&user_value).map(|reference| text(&reference["key"])).unwrap_or_default();
            if !wanted.is_empty() && ["data", "binaryData"].iter().all(|map| value[map].get(wanted).is_none()) {
                let summary = format!(
                    "{} has no key {wanted}, which the Pods of {} need to start.",
                    source.key.short(),
                    user.key.short()
                );
                let next = "Add the key, or correct its name in the reference.".to_owned();
                findings.push(Finding {
                    fields: vec![need.field.clone()],
                    related: vec![user.reference()],
                    identity: Identity::of((&source.key, wanted)),
                    blocks: vec![super::blocked_by(need)],
                    ..Finding::new(super::CODE, Severity::Error, source.reference(), summary, next)
                });
            }
        }
    }
    findings
}
