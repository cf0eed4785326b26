//! The UI in a real terminal, started through kubectl, on a real control plane.

mod browsing;
mod failures;
mod on_call;
mod recovery;
mod screens;
mod terminal;
mod writing;

use serde_json::{Value, json};

use crate::core::{Shop, config_map, deployment};
use crate::support::{Terminal, eventually, key};

/// For a dump.
fn object(api_version: &str, kind: &str, namespace: &str, name: &str, rest: Value) -> Value {
    let metadata = json!({"name": name, "namespace": namespace, "uid": format!("{kind}-{namespace}-{name}"),
        "creationTimestamp": "2030-01-01T12:00:00Z"});
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    json_patch::merge(&mut object, &rest);
    object
}

impl Terminal {
    /// Moves the cursor of the focused pane to the next line with this text.
    fn seek(&self, text: &str) -> &Self {
        self.wait_for(text)
            .keys(&format!("/{text}{}", key::ENTER))
            .wait_for(&format!("/{text}"))
            .keys(key::ESC)
            .wait_gone("Esc clear")
    }

    fn command(&self, text: &str) -> &Self {
        self.keys(&format!(":{text}{}", key::ENTER))
    }

    fn has_row(&self, words: &[&str]) -> &Self {
        self.wait_until(&format!("a row with {words:?}"), |screen| {
            screen.lines().any(|row| words.iter().all(|word| row.contains(word)))
        })
    }
}

#[test]
fn an_admin_watches_a_family_sees_its_managers_diff_and_drift_and_fixes_a_field() {
    let shop = Shop::open("story");
    let widget = shop.widget("shop", json!({"flavour": "mint"}));
    shop.report("shop", "False", "Overloaded");
    shop.child(&[&widget], deployment("web", json!({"env": [{"name": "WORKERS", "value": "two"}]})));
    let mut crd = shop.crd("Widget", "Namespaced");
    let mut next = crd["spec"]["versions"][0].clone();
    (next["name"], crd["spec"]["versions"][0]["storage"]) = ("v2".into(), false.into());
    crd["spec"]["versions"].as_array_mut().unwrap().push(next);
    shop.admin.apply("installer", &crd.to_string());
    let wanted = deployment("web", json!({"image": "example.com/app:2", "env": [{"name": "WORKERS", "value": "two"}]}));
    shop.admin.write("desired.json", wanted.to_string());

    let mut ui = shop.admin.ui("-f desired.json");
    ui.has_row(&["Widget", "1 failing", "drift: v1 still stored"]).command(&shop.widgets());
    ui.has_row(&["shop", "Overloaded", "mint"]).wait_for("1 warning").keys(key::ENTER);
    ui.has_row(&["Deployment web"]).has_row(&["✓ Pod web-"]).wait_for("● live").keys(key::TAB);

    shop.child(&[&widget], deployment("worker", json!({})));
    ui.wait_for("Deployment worker");
    shop.child(&[&widget], config_map("of-a-new-kind", json!({})));
    ui.wait_for("ConfigMap of-a-new-kind");

    ui.seek("Deployment web").keys("3").wait_for("example.com/app:2").wait_for("desired.json");
    ui.keys("6").wait_for("v2").wait_for("stor");
    ui.keys("2").has_row(&["widget-o… A", "replicas: 1"]).has_row(&["unowned", "revisionHistoryLimit"]);
    ui.keys(&format!("/value: two{}p", key::ENTER)).wait_for(".value = two");
    ui.keys(&format!("{}eight{}", key::CTRL_U, key::ENTER)).wait_for("y commit").wait_for("widget-operator");
    let workers =
        || shop.admin.get("deploy web")["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"].clone();
    ui.keys(key::ENTER);
    assert_eq!(workers(), "two", "Enter never commits");
    ui.keys("y").has_row(&["operand", "value: eight"]);
    assert_eq!(workers(), "eight");

    ui.keys("4").wait_for("WORKERS");
    ui.keys("u").wait_for("y commit").keys("y");
    eventually("the write is undone", || workers() == "two");
    ui.wait_for("? help").keys("q");
    assert_eq!(ui.exit_code(), 0);
    eventually("the terminal is restored", || ui.is_restored());
}
