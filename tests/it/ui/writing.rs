use serde_json::json;

use crate::core::{Shop, config_map, deployment};
use crate::support::{HttpProxy, Plane, Terminal, eventually, key};

#[test]
fn a_refused_edit_reopens_with_the_error_and_what_was_typed() {
    let admin = Plane::shared().namespace("ui-edit");
    admin.apply("helm", &deployment("web", json!({})).to_string());
    let script = r#"stty -a >modes
if grep -q 'replicas: -3' "$1"; then cp "$1" second; sed -i 's/replicas: -3/replicas: 3/' "$1"; else sed -i 's/^  replicas: 1/  replicas: -3/' "$1"; fi"#;
    let ui = admin.command("deploy/web").env("KUBE_EDITOR", admin.script("bin/editor", script)).terminal(120, 40);
    ui.wait_for("Deployment web").keys("e").wait_for("y commit").wait_for(".spec.replicas").wait_for("helm");
    let read = |name: &str| std::fs::read_to_string(admin.home().join(name)).unwrap();
    assert!(read("second").contains("must be greater than or equal to 0"), "{}", read("second"));
    assert!(read("modes").contains(" icanon"), "the editor gets a cooked terminal");
    ui.keys("c").wait_for("Copied");
    assert!(ui.clipboard().unwrap().starts_with("kubectl"));
    // A paste is text, and never the key that commits.
    ui.keys("\x1b[200~y\x1b[201~j");
    assert_eq!(admin.get("deploy web")["spec"]["replicas"], 1);
    ui.keys("y");
    eventually("the edit is written", || admin.get("deploy web")["spec"]["replicas"] == 3);
}

#[test]
fn one_change_or_all_of_a_diff_can_be_applied_and_files_reload() {
    let shop = Shop::open("ui-apply");
    let widget = shop.widget("w", json!({}));
    shop.child(&[&widget], config_map("a", json!({"x": "old", "y": "old"})));
    shop.child(&[&widget], config_map("b", json!({"z": "old"})));
    shop.admin.write("want/a.json", config_map("a", json!({"x": "new", "y": "new"})).to_string());
    let ui = shop.admin.ui("cm/a -f want");
    ui.wait_for("ConfigMap b").keys("3").wait_for(".data.y");
    shop.admin.write("want/b.json", config_map("b", json!({"z": "new"})).to_string());
    ui.wait_for("Elsewhere in the family")
        .seek(".data.y")
        .keys("a")
        .wait_for("This change: .data.y")
        .keys(key::ENTER)
        .wait_for("y commit")
        .keys("y");
    eventually("one change is written", || shop.admin.get("cm a")["data"] == json!({"x": "old", "y": "new"}));
    ui.wait_for("? help").keys("a").wait_for("All that is pending: 2 objects");
    ui.keys(&format!("jjj{}", key::ENTER)).wait_for("y commit").keys("y");
    eventually("all is written", || {
        shop.admin.get("cm b")["data"]["z"] == "new" && shop.admin.get("cm a")["data"]["x"] == "new"
    });
    assert_eq!(shop.admin.get("cm b")["metadata"]["ownerReferences"][0]["name"], "w");
}

#[test]
fn a_field_that_changes_under_a_review_is_reviewed_again_and_a_revert_is_told() {
    let admin = Plane::shared().namespace("ui-race");
    admin.apply("first", &config_map("a", json!({"k": "one"})).to_string());
    let set = |value: &str| {
        admin
            .api("PATCH", "/api/v1/namespaces/{ns}/configmaps/a")
            .manager("rival")
            .body(json!({"data": {"k": value}}))
            .ok()
    };
    let ui = admin.ui("cm/a");
    ui.wait_for("● live")
        .keys("2")
        .seek("k: one")
        .keys("p")
        .wait_for(".k = one")
        .keys(&format!("{}mine{}", key::CTRL_U, key::ENTER))
        .wait_for("y commit");
    set("theirs");
    ui.keys("y").wait_for("Review it again").wait_for("theirs");
    assert_eq!(admin.get("cm a")["data"]["k"], "theirs");
    ui.wait_for("after typing the name").keys(&format!("ya{}", key::ENTER));
    eventually("the second review is confirmed", || admin.get("cm a")["data"]["k"] == "mine");
    ui.wait_for("? help");
    set("theirs");
    ui.has_row(&["everted", "rival"]);
}

#[test]
fn repairs_are_in_the_menu_and_a_deleted_child_can_be_restored() {
    let shop = Shop::open("ui-repair");
    let widget = shop.widget("w", json!({}));
    let mut held = config_map("held", json!({}));
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    shop.child(&[&widget], held);
    shop.child(&[&widget], config_map("lost", json!({"k": "v"})));
    let ui = shop.admin.ui("cm/lost");
    ui.wait_for("ConfigMap held").wait_for("● live").keys("2").wait_for("k: v").keys(key::TAB);
    shop.admin.kubectl("delete cm lost held --wait=false").ok();
    ui.has_row(&["ConfigMap lost", "deleted"])
        .keys(":restore")
        .has_row(&["estore", "repair"])
        .keys(key::ENTER)
        .wait_for("y commit")
        .keys("y");
    eventually("it is back", || shop.admin.kubectl("get cm lost").code == 0);
    assert_eq!(shop.admin.get("cm lost")["data"]["k"], "v");

    ui.wait_for("? help")
        .seek("ConfigMap held")
        .keys(":finalizer")
        .has_row(&["example.com/hold", "repair"])
        .keys(key::ENTER);
    ui.wait_for("after typing the name").keys(&format!("ywrong{}", key::ENTER)).wait_for("wrong");
    shop.admin.kubectl("get cm held").ok();
    ui.keys(&format!("{}held{}", key::CTRL_U, key::ENTER));
    eventually("it is gone", || shop.admin.kubectl("get cm held").code == 1);
}

#[test]
fn readonly_sends_no_write_whatever_is_pressed() {
    let admin = Plane::shared().namespace("ui-readonly");
    admin.apply("test", &config_map("a", json!({"k": "old"})).to_string());
    let proxy = HttpProxy::start(&admin);
    proxy.client.write("a.json", config_map("a", json!({"k": "new"})).to_string());
    let ui = proxy.client.ui("cm/a --readonly -f a.json");
    ui.wait_for("read-only").keys("3").wait_for(".data.k");
    for pressed in ["e", "p", "a", "F", "u"] {
        ui.keys(pressed).wait_for("nothing can be written").keys("y3").wait_gone("nothing can be written");
    }
    assert!(!proxy.requests().iter().any(|request| request.is_write()));
}

/// Picks a repair from the `:` menu, and commits it, typing the name if the review asks for one.
fn repair(ui: &Terminal, words: &str, name: &str) {
    ui.keys(&format!(":{words}")).has_row(&[words, "repair"]).keys(key::ENTER).wait_for("Esc cancel  c copy");
    let needs_name = ui.text().contains("after typing the name");
    ui.keys("y");
    if needs_name {
        ui.keys(&format!("{name}{}", key::ENTER));
    }
    ui.wait_until("the write is over", |screen| screen.contains("? help") || screen.contains(" Written "));
    if ui.text().contains(" Written ") {
        ui.keys(key::ESC).wait_for("? help");
    }
}

#[test]
fn pausing_resuming_handing_back_migrating_and_recreating_work_from_the_menu() {
    let shop = Shop::open("ui-menu");
    let widget = shop.widget("w", json!({}));
    shop.child(&[&widget], deployment("web", json!({})));
    let mut crd = shop.crd("Widget", "Namespaced");
    let mut next = crd["spec"]["versions"][0].clone();
    (next["name"], crd["spec"]["versions"][0]["storage"]) = ("v2".into(), false.into());
    crd["spec"]["versions"].as_array_mut().unwrap().push(next);
    shop.admin.apply("installer", &crd.to_string());
    let mut wanted = deployment("web", json!({}));
    wanted["spec"]["selector"]["matchLabels"]["tier"] = "front".into();
    wanted["spec"]["template"]["metadata"]["labels"]["tier"] = "front".into();
    shop.admin.write("web.json", wanted.to_string());
    let ui = shop.admin.ui(&format!("{}/w -f web.json", shop.widgets()));
    ui.wait_for("Deployment web");

    repair(&ui, "Migrate", &shop.widgets());
    assert_eq!(shop.admin.get(&format!("crd {}", shop.widgets()))["status"]["storedVersions"], json!(["v2"]));

    ui.seek("Deployment web");
    repair(&ui, "Recreate", "web");
    assert_eq!(shop.admin.get("deploy web")["spec"]["selector"], wanted["spec"]["selector"]);
    shop.admin.operand("patch deploy/web --yes --watch-after 0s -p 'spec: {replicas: 2}'").ok();
    ui.keys("2").wait_for("operand (Update)");
    repair(&ui, "Hand our", "web");
    assert!(!shop.admin.get("deploy web")["metadata"]["managedFields"].to_string().contains("operand"));
    repair(&ui, "Pause", "web");
    assert_eq!(shop.admin.get("deploy web")["spec"]["paused"], true);
    repair(&ui, "Resume", "web");
    assert!(shop.admin.get("deploy web")["spec"]["paused"].is_null());
}

#[test]
fn a_childs_value_leads_to_the_field_of_the_spec_that_it_comes_from() {
    let shop = Shop::open("ui-lead");
    let widget = shop.widget("w", json!({"image": "example.com/lead:1"}));
    let mut child = deployment("web", json!({}));
    child["spec"]["template"]["spec"]["containers"][0]["image"] = "example.com/lead:1".into();
    shop.child(&[&widget], child);
    let ui = shop.admin.command("deploy/web").terminal(120, 70);
    ui.wait_for("Deployment web").keys("e").wait_for("1 Edit Widget w").wait_for("2 Edit Deployment web anyway");
    ui.keys("q").wait_gone("anyway").keys("2").wait_for("replicas").seek("example.com/lead:1").keys("p");
    ui.wait_for("1 Change .spec.image of Widget w").keys("1").wait_for("image = ");
    ui.keys(&format!("0{}", key::ENTER)).wait_for("y commit").keys("y");
    let name = format!("widgets.{}/w", widget["apiVersion"].as_str().unwrap().split('/').next().unwrap());
    eventually("the spec is written", || shop.admin.get(&name)["spec"]["image"] == "example.com/lead:10");
}
