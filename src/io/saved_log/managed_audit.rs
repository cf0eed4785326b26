//! The audit events of GKE and of AKS's tables, in the API server's own shape. EKS only wraps them.

use std::io;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde_json::{Value, json};

use super::envelope::{ExportRow, field};
use crate::analysis::logs::LogTime;
use crate::model::object::text;

/// `None` for a row that is neither.
pub(super) fn event(row: &ExportRow) -> io::Result<Option<Value>> {
    if row.contains_key("RequestUri") && row.contains_key("Verb") { of_aks(row).map(Some) } else { Ok(of_gke(row)) }
}

/// A row of AKSAudit or AKSAuditAdmin. A CSV file and the query API give its objects as text.
fn of_aks(row: &ExportRow) -> io::Result<Value> {
    let object = |name: &str| match row.get(name) {
        Some(Value::String(json)) => json.parse().ok().filter(|value: &Value| !value.is_string()),
        other => other.cloned(),
    };
    let word = |name: &str| row.get(name).map(text).unwrap_or_default();
    let written = ["StageReceivedTime", "TimeGenerated"].into_iter().map(word).find(|time| !time.is_empty());
    let time = written.and_then(azure_time).ok_or_else(|| {
        io::Error::other(
            "an event's StageReceivedTime cannot be read: export it in UTC, as tostring(StageReceivedTime)",
        )
    })?;
    Ok(json!({
        "stage": row.get("Stage").unwrap_or(&json!("ResponseComplete")),
        "stageTimestamp": time,
        "verb": word("Verb"),
        "requestURI": word("RequestUri"),
        "user": object("User").filter(Value::is_object).unwrap_or(json!({})),
        "userAgent": word("UserAgent"),
        "objectRef": object("ObjectRef"),
        "responseStatus": object("ResponseStatus").filter(Value::is_object).unwrap_or(json!({})),
        "requestObject": object("RequestObject"),
    }))
}

/// The portal writes times in the browser's language. Only the American way tells which number is the month.
fn azure_time(written: &str) -> Option<Timestamp> {
    if written.ends_with(" AM") || written.ends_with(" PM") {
        return Offset::UTC.to_timestamp(DateTime::strptime("%m/%d/%Y, %I:%M:%S%.f %p", written).ok()?).ok();
    }
    Some(LogTime::parse(written)?.at)
}

/// An entry of Cloud Audit Logs. A CSV file has a column for each of its fields.
fn of_gke(row: &ExportRow) -> Option<Value> {
    let part = |path: &str| match row.get("protoPayload") {
        Some(payload) => path.split('.').try_fold(payload, |value, name| value.get(name)),
        None => row.get(&format!("protoPayload.{path}")).filter(|cell| *cell != ""),
    };
    let word = |path: &str| part(path).map(text).unwrap_or_default();
    let number = |path: &str| part(path).and_then(|code| code.as_u64().or_else(|| text(code).parse().ok()));
    // Those of Google's own APIs, such as a change to a node pool, are no requests to the cluster.
    let method = part("methodName")?.as_str().filter(|method| !method.starts_with("google."))?;
    let path: Vec<_> = word("resourceName").split('/').collect();
    let [group, version, below @ ..] = path.as_slice() else { return None };
    let (namespace, object) = match below {
        ["namespaces", _, "status" | "finalize"] => (None, below),
        ["namespaces", namespace, object @ ..] if !object.is_empty() => (Some(namespace), object),
        _ => (None, below),
    };
    let (group, root) = if *group == "core" { ("", "/api".to_owned()) } else { (*group, format!("/apis/{group}")) };
    let dry_run = row.get("labels").and_then(|labels| labels.get(DRY_RUN)).or(row.get(&format!("labels.{DRY_RUN}")));
    let query = if dry_run.is_some_and(|label| label != "") { "?dryRun=All" } else { "" };
    let status = match number("status.code").unwrap_or(0) {
        0 => json!({"code": 200}),
        code => json!({
            "status": "Failure",
            "code": number("response.code").unwrap_or(http_code(code)),
            "message": part("response.message").or(part("status.message")).map(text).unwrap_or_default(),
        }),
    };
    let mut request = part("request").and_then(Value::as_object).cloned();
    request.iter_mut().for_each(|request| drop(request.remove("@type")));
    Some(json!({
        "stage": "ResponseComplete",
        "stageTimestamp": field(row, "timestamp"),
        "verb": method.rsplit('.').next(),
        "requestURI": format!("{root}/{version}/{}{query}", below.join("/")),
        "user": {"username": word("authenticationInfo.principalEmail")},
        "userAgent": word("requestMetadata.callerSuppliedUserAgent"),
        "objectRef": {
            "apiGroup": group, "apiVersion": version, "namespace": namespace,
            "resource": object.first(), "name": object.get(1), "subresource": object.get(2),
        },
        "responseStatus": status,
        "requestObject": request,
    }))
}

const DRY_RUN: &str = "command.gke.io/dryRun";

/// An entry that lacks the response has only a code of `google.rpc.Code`.
fn http_code(rpc: u64) -> u64 {
    match rpc {
        3 | 9 | 11 => 400,
        16 => 401,
        7 => 403,
        5 => 404,
        6 | 10 => 409,
        8 => 429,
        1 | 4 | 14 => 503,
        _ => 500,
    }
}
