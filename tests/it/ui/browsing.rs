use serde_json::{Value, json};

use crate::core::{Shop, config_map};
use crate::support::{Client, Plane, key};

#[test]
fn a_list_is_live_puts_the_worst_first_and_filters() {
    let shop = Shop::open("ui-list");
    for name in ["apple", "berry", "cherry"] {
        shop.widget(name, json!({"flavour": format!("{name}-ish")}));
        shop.report(name, "True", "Fine");
    }
    let ui = shop.admin.program("kubectl").words(&format!("operand {}", shop.widgets())).terminal(80, 24);
    ui.wait_for("(3)").wait_for(" 1/3 ").has_row(&["berry ", "berry-ish"]).keys("j");
    shop.report("cherry", "False", "Rotten");
    ui.wait_until("the failed one is first", |screen| screen.lines().nth(3).is_some_and(|row| row.contains("cherry")));
    ui.keys("c").wait_for("Copied");
    assert_eq!(ui.clipboard().unwrap(), "berry", "the selection follows the object");
    shop.widget("date", json!({}));
    shop.admin.kubectl(&format!("delete {} apple", shop.widgets())).ok();
    ui.wait_for("date").wait_gone("apple").keys(&format!("/rry !rotten{}", key::ENTER)).wait_for("(1 of 3)");
    ui.keys(key::ESC).wait_for("(3)").keys("?").wait_for("Page down").keys(key::ESC).wait_gone("Page down");
    let date = ui.find("date");
    ui.click(date).click(date).wait_for("1 Why").click(ui.find("2 Fields")).wait_for("gitops (Apply)");
    ui.resize(200, 50).has_row(&["Family", "[2 Fields]", "4 Timeline"]);
}

#[test]
fn commands_switch_kind_namespace_context_and_theme() {
    let admin = Plane::shared().namespace("ui-go-a");
    admin.apply("test", &config_map("in-a", json!({})).to_string());
    Plane::shared().namespace("ui-go-b").apply("test", &config_map("in-b", json!({})).to_string());
    let mut config: Value = serde_json::from_slice(&std::fs::read(admin.kubeconfig()).unwrap()).unwrap();
    let other = json!({"name": "prod-eu", "context": {"cluster": "test", "user": "test", "namespace": "ui-go-a"}});
    config["contexts"].as_array_mut().unwrap().push(other);
    std::fs::write(admin.kubeconfig(), config.to_string()).unwrap();
    admin.write(
        ".config/kubectl-operand/config.yaml",
        "\u{feff}version: 1\r\nreadonly-contexts: [prod-*]\r\nkeys: {go-to: [':', x]}\r\n",
    );
    admin.write(".config/kubectl-operand/themes/mine.yaml", "version: 1\nextends: light\nstyles: {heading: '201'}\n");

    let ui = admin.ui("");
    ui.wait_for("Overview").command("confgmaps").wait_for("did you mean configmaps?");
    ui.keys(&format!("xcm{}", key::ENTER)).wait_for("in-a").command("ns ui-go-b").wait_for("in-b").wait_gone("in-a");
    ui.command("ctx")
        .wait_for("prod-eu")
        .keys(&format!("prod{}", key::ENTER))
        .has_row(&["prod-eu", "read-only"])
        .wait_for("in-a");
    ui.keys("e").wait_for("nothing can be written");
    let dark = ui.cell("prod-eu").bgcolor();
    ui.command("theme mine")
        .wait_until("the theme is ours", |_| ui.cell("prod-eu").fgcolor() == vt100::Color::Idx(201));
    assert_ne!(ui.cell("prod-eu").bgcolor(), dark);
    let is_marked = |line: &str| line.contains("mine") && line.contains("(now)");
    ui.command("theme").wait_until("the menu marks it", |screen| screen.lines().any(is_marked));
}

#[test]
fn a_user_of_one_namespace_has_columns_a_family_and_fields() {
    let shop = Shop::open("ui-narrow");
    shop.child(&[&shop.widget("w", json!({"flavour": "lemon"}))], config_map("settings", json!({"a": "1"})));
    let rules =
        format!("[{{apiGroups: ['', {}], resources: [widgets, configmaps], verbs: [get, list, watch]}}]", shop.group);
    let ui = Plane::shared().user_in("ui-narrow", &rules).ui("");
    ui.has_row(&["Widget", " 1 "]).keys(key::ENTER).has_row(&["w ", "lemon"]).keys(key::ENTER);
    ui.wait_for("ConfigMap settings").wait_for("? forbidden").keys("j2").has_row(&["widget-o…", "a: "]);
    ui.keys("e")
        .wait_for("patch")
        .wait_until("the missing right is told", |screen| screen.contains("may not") || screen.contains("cannot"));
}

#[test]
fn fields_fold_and_filter_by_manager_and_versions_can_be_compared() {
    let admin = Plane::shared().namespace("ui-fields");
    admin.apply("first", &config_map("a", json!({"one": "1"})).to_string());
    let set = |value: &str| admin.apply("second", &config_map("a", json!({"two": value})).to_string());
    set("early");
    let ui = admin.ui("cm/a");
    ui.wait_for("● live").keys("2").has_row(&["first", "one:"]).has_row(&["second", "two: early"]);
    assert_ne!(ui.cell("▌first").fgcolor(), ui.cell("▌second").fgcolor());
    ui.keys("m").wait_for("Showing only first").wait_gone("two:").keys("mmmm").wait_gone("Showing only");
    ui.seek("data:").keys(key::ENTER).wait_for("data: ▸ 2 fields").keys(key::ENTER).wait_for("two: early");
    set("middle");
    set("late");
    ui.wait_for("two: late")
        .keys("4")
        .wait_for(".data.two")
        .seek(".data.two")
        .keys(key::ENTER)
        .wait_for("version 3 of 3, against version 2");
    ui.keys("h")
        .wait_for("version 2 of 3")
        .keys("h")
        .wait_for("version 1 of 3")
        .keys(" l")
        .wait_for("version 2 of 3")
        .keys("l");
    ui.wait_for("version 3 of 3, against version 1").wait_for("early").wait_for("late");
}

#[test]
fn the_demo_needs_no_cluster_pauses_and_says_why_it_cannot_write() {
    let ui = Client::offline().ui("--demo");
    // A key that does nothing leaves the cursor free to go to the worst finding.
    ui.wait_for("demo recording").keys("mP").wait_for("paused").keys(">").wait_for("ended");
    ui.wait_for("Enter why").keys(key::ENTER).wait_for("Evidence");
    ui.keys("e").wait_for("no cluster behind it");
}

/// A dump of Stores that all say Ready, and their operator.
fn fleet(stores: usize, replicas: u8, renewed: &str) -> String {
    let object = |api_version, kind, name: &str, rest| super::object(api_version, kind, "a", name, rest);
    let rbac = "rbac.authorization.k8s.io/v1";
    let rule = json!({"apiGroups": ["db.example"], "resources": ["stores", "stores/status"], "verbs": ["*"]});
    let pod = json!({"serviceAccountName": "op", "containers": [{"name": "manager", "args": ["--leader-elect"]}]});
    let operator = [
        object(rbac, "Role", "op", json!({"rules": [rule]})),
        object(
            rbac,
            "RoleBinding",
            "op",
            json!({"roleRef": {"kind": "Role", "name": "op"}, "subjects": [{"kind": "ServiceAccount", "name": "op"}]}),
        ),
        object("v1", "ServiceAccount", "op", json!({})),
        object(
            "apps/v1",
            "Deployment",
            "store-operator",
            json!({"spec": {"replicas": replicas, "template": {"spec": pod}},
            "status": {"replicas": replicas, "readyReplicas": replicas, "updatedReplicas": replicas}}),
        ),
        object(
            "coordination.k8s.io/v1",
            "Lease",
            "lock",
            json!({"spec": {"holderIdentity": "store-operator-5d-x7k2p_1", "renewTime": renewed}}),
        ),
    ];
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    let stores = (0..stores).map(|number| object("db.example/v1", "Store", &format!("db-{number}"), ready.clone()));
    json!({"apiVersion": "v1", "kind": "List", "items": operator.into_iter().chain(stores).collect::<Vec<_>>()})
        .to_string()
}

#[test]
fn a_dead_operator_and_its_resources_have_no_tick_at_any_size() {
    let admin = Client::offline();
    let (now, long_ago) = ("2030-01-01T12:00:00Z", "2030-01-01T09:00:00Z");
    for (stores, replicas, renewed, mark) in
        [(20, 0, now, "!"), (2010, 0, now, "!"), (2010, 1, long_ago, "!"), (2010, 1, now, "·")]
    {
        admin.write("dump.json", fleet(stores, replicas, renewed));
        let (store, operator) = (format!("{mark} Store"), format!("{} store-operator", mark.replace('·', "✓")));
        let ui = admin.ui("--from dump.json -A");
        ui.wait_for(&store).wait_for(&operator).command("stores").wait_for(&format!("{mark} db-0"));
        ui.command("deployments").wait_for("NAME").wait_gone("db-0").wait_for(&operator);
        admin.offline_on("dump.json", "tree store/db-0 -n a").says(&format!("{mark} Store"));
        admin.offline_on("dump.json", "tree deployment/store-operator -n a").says(&format!("{mark} Deployment"));
    }
}
