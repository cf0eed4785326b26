//! Logs from the operator's Pod, from files and from standard input.

use std::fs;

use super::alarms;
use crate::support::*;

#[test]
fn the_operators_log_is_read_from_its_pod_and_narrowed_to_the_family() {
    let plane = Plane::fresh();
    let admin = Case::named("immutable-selector").stage(&plane);
    let plane = plane.with_kubelet();
    let log = fs::read_to_string(admin.home().join("operator.log")).unwrap();
    plane.log("glance-system", "glance-controller-manager", "manager", &log);
    eventually("the log is served", || {
        admin.kubectl("logs -n glance-system deploy/glance-controller-manager").stdout.contains("immutable")
    });

    let run = admin.operand("why dashboard/sales -n insight -o json").exits(1).says("3 times");
    assert_eq!(alarms(&run), ["immutable-field Deployment/sales"]);
    admin.operand("why dashboard/support -n insight").ok();
    admin.operand("why dashboard/support -n insight --logs operator.log").ok();

    let ui = admin.ui("dashboard/sales -n insight");
    ui.wait_for("immutable").keys("5").wait_for("Refused 3 times").wait_for("Reconciling");
    assert!(!ui.text().contains("support"), "{}", ui.text());
}

#[test]
fn a_pasted_error_is_read_without_showing_a_secret() {
    let admin = Plane::shared().namespace("refusals-pasted");
    admin.apply("helm", "{apiVersion: v1, kind: Secret, metadata: {name: login}, data: {password: aHVudGVyMg==}}");
    let path = "/api/v1/namespaces/refusals-pasted/secrets/login";
    let refused =
        admin.api("PATCH", &format!("{path}?fieldValidation=Strict")).body(serde_json::json!({"dat": {}})).send();
    assert!(refused.message().contains("aHVudGVyMg"), "the server no longer quotes the object");

    let pasted = format!("Failure executing: PATCH at: https://cluster{path}. Message: {}.", refused.message());
    let run = admin.command("why secret/login --logs - -o json").stdin(&pasted).run().exits(1).never_says("aHVudGVyMg");
    assert_eq!(alarms(&run), ["schema-mismatch Secret/login"]);

    admin.write("export.csv", format!("@message\r\n\"{}\"\r\n", pasted.replace('"', "\"\"")));
    let exported = admin.operand("why secret/login --logs export.csv -o json").exits(1).never_says("aHVudGVyMg");
    assert_eq!(alarms(&exported), alarms(&run));
}

#[test]
fn a_file_that_is_no_log_is_refused_with_the_reason() {
    let admin = Plane::shared().namespace("refusals-files");
    admin.write("old.log.gz", b"\x1f\x8b\x08\x00");
    admin.write("operator.log", "INFO starting\n");
    admin.operand("why --logs old.log.gz").exits(2).says("cannot read old.log.gz");
    admin.write("logs.zip", b"PK\x03\x04\x14\0");
    admin.operand("why --logs logs.zip").exits(2).says("a zip archive");
    admin.operand("why --logs missing.log").exits(2).says("cannot read missing.log");
    admin.operand("why --audit-log operator.log").exits(2).says("no audit events");
    admin.operand("why --logs - --audit-log -").exits(2).says("standard input");
}
