//! Every screen, as text, against the snapshots in `tests/screens`. `INSTA_UPDATE=always` accepts what is now drawn.

mod tour;

use std::io::Read;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tour::{Tour, at_both_sizes};

use crate::core::{config_map, reference};
use crate::support::key::{CTRL_U, ENTER, ESC};
use crate::support::{Client, Plane, tests_path};

/// Opens the demo at its end, where the clock stands still: a recording with no `ready` mark has nothing to play.
fn in_demo(words: &str, walk: impl Fn(&mut Tour) + Sync) {
    let (user, mut demo) = (Client::offline(), String::new());
    let packed = std::fs::File::open(tests_path("../src/io/archive/demo.jsonl.gz")).unwrap();
    flate2::read::GzDecoder::new(packed).read_to_string(&mut demo).unwrap();
    user.write("demo.jsonl", demo.replace(r#""mark":"ready""#, r#""mark":"clock""#));
    at_both_sizes(|columns, rows| user.command(words).words("--from demo.jsonl").terminal(columns, rows), walk);
}

#[test]
fn the_overview_lists_help_and_menus() {
    in_demo("", |tour| {
        tour.see("", "overview")
            .see("G", "overview-end")
            .see("g?", "help")
            .see("G", "help-end")
            .see(&format!("{ESC}:"), "palette")
            .see("ring", "palette-narrowed")
            .see(&format!("{CTRL_U}theme{ENTER}"), "menu-theme")
            .see(&format!("{ESC}:ns{ENTER}"), "menu-namespace")
            .see(&format!("{ESC}/ring"), "overview-filtered")
            .see(&format!("{ESC}:why{ENTER}"), "overview-all-findings")
            .see(&format!(":ringstores{ENTER}"), "list")
            .see(&format!(":deployments{ENTER}"), "list-built-in")
            .see("/operator !ring", "list-filtered")
            .see(&format!("{ESC}:cronjobs{ENTER}"), "list-empty")
            .see(&format!(":confgmaps{ENTER}"), "unknown-kind");
    });
}

#[test]
fn the_tabs_of_a_failing_resource() {
    in_demo("ringstore/orders -n data", |tour| {
        tour.see("", "why")
            .see("e", "no-cluster-to-write-to")
            .see("2", "fields")
            .see("m", "fields-of-one-manager")
            .see("5", "logs")
            .see("v", "logs-every-line")
            .see("1f", "why-zoomed");
    });
}

#[test]
fn the_why_tab_of_a_healthy_resource() {
    in_demo("webapp/catalog -n retail", |tour| {
        tour.see("", "why-healthy");
        // A narrow screen opens on the tab.
        let to_the_tree = if tour.ui.text().contains("Family") { "" } else { "\t" };
        tour.see(&format!("{to_the_tree}jjj"), "tree").see(" ", "tree-unfolded").see("1", "why-of-a-child");
    });
}

#[test]
fn the_diff_tab() {
    in_demo("workbench/team-a -n dev", |tour| {
        tour.see("3", "diff").see("v", "diff-side-by-side");
    });
}

#[test]
fn the_timeline_tab() {
    in_demo("flowcluster/ingest -n flows", |tour| {
        tour.see("4", "timeline").see(ENTER, "timeline-version").see("v", "timeline-side-by-side");
    });
}

#[test]
fn the_crd_tab() {
    in_demo("recipe/cache -n apps", |tour| {
        tour.see("6", "crd").see("v", "crd-with-safe-changes");
    });
}

/// A ConfigMap and its child, with new values in `want`. They were written hours ago, so no age moves during a test.
fn stage(plane: &Plane, namespace: &str) -> Client {
    let admin = plane.namespace(namespace);
    let create = |name: &str, (manager, operation): (&str, &str), metadata: Value| {
        let mut manifest = config_map(name, json!({"colour": "red", "old": ""}));
        json_patch::merge(&mut manifest["metadata"], &metadata);
        let entry = json!({"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsType": "FieldsV1",
            "time": Timestamp::now() - SignedDuration::from_hours(3), "fieldsV1": {"f:data": {"f:colour": {}}}});
        admin.api("POST", "/api/v1/namespaces/{ns}/configmaps").body(manifest).ok();
        admin.write(&format!("want/{name}.json"), config_map(name, json!({"colour": "blue"})).to_string());
        // The server ignores a write that changes only managedFields.
        let backdated = json!({"metadata": {"managedFields": [entry]}, "data": {"old": null}});
        admin.api("PATCH", &format!("/api/v1/namespaces/{{ns}}/configmaps/{name}")).body(backdated).ok()
    };
    let parent = create("settings", ("helm", "Apply"), json!({"finalizers": ["example.com/hold"]}));
    create("limits", ("limiter", "Update"), json!({"ownerReferences": [reference(&parent)]}));
    admin
}

#[test]
fn the_steps_of_a_write() {
    // Other tests' kinds would show on a shared plane.
    let plane = Plane::options().no_controllers().start();
    let start =
        |columns, rows| stage(&plane, &format!("shop-{rows}")).command("cm/settings -f want").terminal(columns, rows);
    at_both_sizes(start, |tour| {
        tour.see("3", "diff-live")
            .see(&format!(":ctx{ENTER}"), "menu-context")
            .see(&format!("{ESC}u"), "refused")
            .see(&format!("{ESC}/.data.colour{ENTER}{ESC}p"), "patch-prompt")
            .see(&format!("{CTRL_U}green{ENTER}"), "review")
            .see(&format!("{ESC}a"), "menu-apply")
            .see(&format!("jj{ENTER}"), "review-of-conflicts")
            .see("1", "review-of-forced-apply")
            .see("y", "written")
            .see(ESC, "verdict")
            .see(":finalizer", "palette-repairs");
    });

    let start = |columns, rows| {
        let admin = stage(&plane, &format!("gone-{rows}"));
        admin.api("DELETE", "/api/v1/namespaces/{ns}/configmaps/settings").ok();
        admin.command("cm/settings").terminal(columns, rows)
    };
    at_both_sizes(start, |tour| {
        tour.ui.wait_for("example.com/hold").keys(":finalizer").has_row(&["example.com/hold", "repair"]);
        tour.see(ENTER, "review-of-a-deletion").see("yset", "review-asking-for-the-name");
    });
}
