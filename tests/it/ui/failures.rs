//! The failures that define the product, from the overview to the fix, by the screen's own hints.

use serde_json::Value;

use crate::support::{Case, Client, Plane, Terminal, eventually, key};

/// Opens the overview and goes to the worst finding: one key.
fn to_the_cause(admin: &Client, arguments: &str, code: &str) -> Terminal {
    let ui = admin.program("kubectl").words(&format!("operand {arguments}")).terminal(80, 24);
    ui.wait_for("Enter why").wait_gone("Looking for causes").keys(key::ENTER).wait_for("[1 Why]").wait_for(code);
    ui
}

fn fix(ui: &Terminal) {
    ui.wait_for("F fix").keys("F").wait_for("y commit").keys("y");
}

fn image(workload: &Value) -> &str {
    workload["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap()
}

#[test]
fn children_that_a_release_left_behind_are_brought_up_to_date() {
    let plane = Plane::fresh();
    let admin = Case::named("children-not-updated").stage(&plane);
    let ui = to_the_cause(&admin, "-n dev -f desired.yaml", "out-of-sync");
    ui.keys("F").wait_for("1 Force the conflicts").keys("1").wait_for("y commit").keys("y");
    eventually("the image is new", || image(&admin.get("deploy team-a -n dev")).ends_with(":2.0.0"));
    ui.wait_gone("out-of-sync").wait_for("Fixed.");
    assert!(!ui.text().contains("stale-manager"), "our apply does not make the operator a former manager");
}

#[test]
fn a_shared_role_that_is_deleted_while_we_watch_is_restored() {
    let plane = Plane::fresh();
    let admin = Case::named("shared-role-deleted").stage(&plane);
    let ui = to_the_cause(&admin, "-n edge", "missing-reference");
    admin.kubectl("create clusterrole edgeway-proxy --verb get --resource services").ok();
    ui.wait_gone("missing-reference");
    admin.kubectl("delete clusterrole edgeway-proxy").ok();
    fix(ui.wait_for("missing-reference"));
    eventually("the role is back", || admin.kubectl("get clusterrole edgeway-proxy").code == 0);
    assert_eq!(admin.get("clusterrole edgeway-proxy")["rules"][0]["resources"][0], "services");
}

#[test]
fn a_stale_claim_that_blocks_an_apply_is_dropped() {
    let plane = Plane::fresh();
    let admin = Case::named("apply-conflict").stage(&plane);
    let ui = to_the_cause(&admin, "-n post", "ownership-conflict");
    ui.wait_for("F fix").keys("F").wait_for("overwritten").keys("y").keys("mail").keys(key::ENTER);
    ui.wait_until("the claim is gone", |_| {
        !admin.get("deploy mail -n post")["metadata"]["managedFields"].to_string().contains("kubectl-edit")
    });
}

#[test]
fn a_dropped_field_is_read_from_the_operators_live_log_and_patched_around() {
    let plane = Plane::fresh();
    let admin = Case::named("replace-drops-field").stage(&plane);
    let plane = plane.with_kubelet();
    let editor = admin.script("bin/editor", r#"sed -i 's/^  labels:/&\n    role: leader/' "$1""#);
    let ui = admin.command("ringstore/orders -n data").env("KUBE_EDITOR", editor).terminal(120, 40);
    ui.wait_for("Deployment ringlet-operator");
    let log = std::fs::read_to_string(admin.home().join("operator.log")).unwrap();
    // Only a Pod that is bound to a node has a log.
    eventually("the Pod is bound", || admin.get("pods -n ringlet-system")["items"][0]["spec"]["nodeName"].is_string());
    plane.log("ringlet-system", "ringlet-operator", "manager", &log);
    ui.wait_for("dropped-field").wait_for(".spec.hostUsers").keys("5").wait_for("Refused 3 times");
    assert!(!ui.text().contains("Nothing to do"), "the log is narrowed to the family");
    ui.keys("v").wait_for("Nothing to do");
    ui.keys("1")
        .wait_for("F shows what")
        .keys("F")
        .wait_for("1 Edit Pod orders-0")
        .keys("1")
        .wait_for("y commit")
        .keys("y");
    let pod = || admin.get("pod orders-0 -n data");
    eventually("the label is set", || pod()["metadata"]["labels"]["role"] == "leader");
    assert_eq!(pod()["spec"]["hostUsers"], false);
}

#[test]
fn an_older_schema_under_the_same_version_name_is_shown_before_anything_is_applied() {
    let plane = Plane::fresh();
    let admin = Case::named("crd-schema-drift").stage(&plane);
    let ui = admin.ui("-n apps -f release");
    ui.wait_for("maintainers")
        .wait_for("Enter why")
        .keys(key::ENTER)
        .wait_for("1 Why")
        .keys("6")
        .wait_for("schema-mismatch")
        .wait_for(".spec.maintainers");
    ui.wait_for("a apply the CRD").keys("a").wait_for("y commit").keys("y");
    let schema =
        || admin.get("crd recipes.pkg.example.org")["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone();
    eventually("the CRD is the release's", || {
        schema()["properties"]["spec"]["properties"]["maintainers"]["items"]["type"] == "object"
    });
}
