//! A refused update that its deployer gets round: it skips the object, or deletes it and creates it again.

use std::sync::Arc;

use serde_json::Value;

use super::replacing::{self, CLAIMS};
use crate::analysis::desired;
use crate::analysis::desired::Comparison;
use crate::analysis::desired::handling::{Handling, handling};
use crate::analysis::diagnose::evidence::{Channel, RefusedWrite};
use crate::analysis::diagnose::faults::write_refused;
use crate::analysis::diagnose::words;
use crate::analysis::finding::{Evidence, Finding, ReadFrom, Severity};
use crate::analysis::plan::aftermath::Deletion;
use crate::analysis::store::{DryRun, DryRunMethod, Question};
use crate::model::fields::FieldPath;
use crate::model::object::{split_api_version, text};
use crate::model::refusal::{Named, Refusal, RefusalKind};

pub(super) fn judge(attempt: &RefusedWrite) -> Option<Finding> {
    let Channel::DryRun(comparison) = &attempt.sighting.channel else { return None };
    let (key, manifest) = (comparison.key(), comparison.desired.manifest());
    let handling = handling(attempt.context.view, manifest, comparison.live.as_deref())?;
    let fields = frozen_fields(attempt, comparison);
    let (code, what) = match &fields {
        Some(fields) => {
            (super::CODE, format!("{} changes in {}, which is immutable", key.short(), words::listed(fields)))
        }
        None => (write_refused::CODE, format!("The server would refuse {}", key.short())),
    };
    let (Handling::Skipped(how) | Handling::Recreated(how)) = handling;
    let next = "nothing, if the change is not meant to be made. A plain apply would be refused".to_owned();
    let mut finding = Finding::new(code, Severity::Info, attempt.reference().ok()?, format!("{what}, but {how}"), next);
    if let Handling::Skipped(_) = handling {
        return Some(Finding { fields: fields.unwrap_or_default(), ..finding });
    }
    // The create would meet any other error too.
    finding.fields = fields?;
    match refusal_of_create(attempt, comparison) {
        Ok(None) => {}
        Ok(Some(refusal)) => {
            let said = words::quoted(&refusal.text);
            return Some(Finding {
                code: write_refused::CODE,
                severity: Severity::Error,
                summary: format!("{} will be lost: {how}, and the create will be refused: {said}", key.short()),
                next: "correct what the server names before you deploy, in the manifest or in the cluster".to_owned(),
                evidence: vec![Evidence::new(ReadFrom::DryRun, format!("of the create\n{}", refusal.text))],
                ..finding
            });
        }
        Err(reason) => attempt.context.not_checked(format!("whether {} can be created again", key.short()), reason),
    }
    let losses = losses(attempt, comparison, &finding.fields);
    if losses.is_empty() {
        finding.next = "nothing, if it may be deleted with what it owns. A plain apply would be refused".to_owned();
    } else {
        finding.severity = Severity::Warning;
        finding.next = format!("undo the change, or first save what can be lost with it. {}", losses.join(" "));
    }
    Some(finding)
}

/// The changed fields at fault, if the refusal is only about immutable ones.
fn frozen_fields(attempt: &RefusedWrite, comparison: &Comparison) -> Option<Vec<FieldPath>> {
    let RefusalKind::Invalid(errors) = &attempt.refusal().cause else { return None };
    if !errors.iter().all(|error| super::is_frozen(attempt, error)) {
        return None;
    }
    let exact = comparison.refusal.as_ref().map(|refused| refused.fields.clone()).filter(|fields| !fields.is_empty());
    Some(exact.unwrap_or_else(|| errors.iter().map(|error| attempt.located(&error.path)).collect()))
}

/// An update that fails validation never reaches admission, so only a create shows what that says.
/// The error is why there is no answer.
fn refusal_of_create(attempt: &RefusedWrite, comparison: &Comparison) -> Result<Option<Refusal>, String> {
    let (view, key) = (attempt.context.view, comparison.key());
    let resource = view.catalog().get(&key.kind).ok_or("the server does not have this kind")?;
    let body = desired::clean(comparison.desired.manifest(), key);
    let run = DryRun {
        method: DryRunMethod::Create,
        path: resource.path(split_api_version(text(&body["apiVersion"])).1, key.namespace.as_deref(), None),
        manager: crate::analysis::plan::MANAGER.to_owned(),
        strict: false,
        body: Arc::new(body),
        as_of: String::new(),
    };
    let Err(gap) = view.ask(Question::DryRun(run)) else { return Ok(None) };
    let failure = desired::refusal_in(gap, "create")?;
    if failure.reason == "AlreadyExists" {
        return Ok(None);
    }
    let named = Named { kind: Some(key.kind.kind.to_string()), ..Named::default() };
    let refusal = Refusal::of_answer(&failure.message, &named);
    if matches!(refusal.cause, RefusalKind::QuotaExceeded { .. }) || failure.message.contains("already allocated") {
        return Err(format!("the old one may hold what the new one needs: {}", words::quoted(&refusal.text)));
    }
    Ok(Some(refusal))
}

/// What the new object will not have, each as a sentence.
fn losses(attempt: &RefusedWrite, comparison: &Comparison, fields: &[FieldPath]) -> Vec<String> {
    let (key, live) = (comparison.key(), comparison.live.as_ref().map(|live| live.value()).unwrap_or_default());
    let wanted = desired::clean(comparison.desired.manifest(), key);
    let own = match &*key.kind.kind {
        _ if !key.kind.is_built_in() => Some("Its operator may delete what it stands for".to_owned()),
        "Secret" | "ConfigMap" => dropped_keys(&live, &wanted),
        "Service" => {
            let address = text(&live["spec"]["clusterIP"]);
            let is_kept = matches!(address, "" | "None") || wanted["spec"]["clusterIP"] == address;
            (!is_kept)
                .then(|| format!("It loses its address {address}, and any node ports that the manifest does not name"))
        }
        "StatefulSet" if replacing::changes_claims(fields) => Some(CLAIMS.to_owned()),
        _ => None,
    };
    let others = replacing::aftermath(attempt, Deletion::Cascading).losses.into_iter().map(|loss| loss.text);
    let sentence = |loss| words::capitalised(loss) + ".";
    own.into_iter().chain(others).map(sentence).collect()
}

fn dropped_keys(live: &Value, wanted: &Value) -> Option<String> {
    const MAPS: [&str; 2] = ["data", "binaryData"];
    let held = MAPS.iter().filter_map(|map| live[map].as_object()).flat_map(|map| map.keys());
    let dropped: Vec<_> = held.filter(|name| MAPS.iter().all(|map| wanted[map].get(name).is_none())).collect();
    (!dropped.is_empty()).then(|| format!("Only the cluster has the value of {}", words::listed(dropped)))
}
