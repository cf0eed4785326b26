//! The cluster or the network fails under an open screen. Keys work, stale data is marked, and recovery needs no key.

use std::time::Duration;

use serde_json::{Value, json};

use crate::core::{Shop, config_map};
use crate::support::{Fault, HttpProxy, Plane, TcpProxy, Terminal, eventually, key};

fn stocked(plane: &Plane, namespace: &str) -> Shop {
    let shop = Shop::on(plane, namespace);
    ["w-1", "w-2", "w-3"].into_iter().for_each(|name| drop(shop.widget(name, json!({"flavour": "plain"}))));
    shop
}

fn reader(shop: &Shop) -> crate::support::Client {
    let rules =
        format!("[{{apiGroups: [{}, apiextensions.k8s.io], resources: ['*'], verbs: [get, list, watch]}}]", shop.group);
    Plane::shared().cluster_user(&shop.admin.namespace, &rules)
}

/// Creates, changes and deletes, under names that `round` makes new.
fn churn(shop: &Shop, round: u32) {
    shop.widget(&format!("w-{round}0"), json!({"flavour": "fresh"}));
    shop.widget("w-2", json!({"flavour": format!("round-{round}")}));
    shop.admin.api("DELETE", &shop.widget_path(&format!("w-{}0", round - 1))).send();
}

impl Terminal {
    fn agrees_with(&self, shop: &Shop) -> &Self {
        let listed = shop.admin.get(&shop.widgets());
        let widgets = listed["items"].as_array().unwrap();
        for widget in widgets {
            self.has_row(&[
                &format!("{} ", widget["metadata"]["name"].as_str().unwrap()),
                widget["spec"]["flavour"].as_str().unwrap(),
            ]);
        }
        self.wait_for(&format!("({})", widgets.len())).wait_for("● live")
    }

    fn still_takes_keys(&self) -> &Self {
        self.keys("?").wait_for("Page down").keys(key::ESC).wait_gone("Page down")
    }
}

#[test]
fn the_api_server_restarts_under_an_open_review() {
    let plane = Plane::options().no_controllers().start();
    let shop = stocked(&plane, "restart");
    let list = shop.admin.ui(&shop.widgets());
    list.agrees_with(&shop).keys("j");
    let review = shop.admin.ui(&format!("{}/w-3", shop.widgets()));
    review
        .wait_for("● live")
        .keys("2")
        .seek("flavour: plain")
        .keys("p")
        .wait_for(".flavour = ")
        .keys(&format!("er{}", key::ENTER))
        .wait_for("y commit");
    plane.stop_api();
    list.wait_for("stale").wait_for("w-3").still_takes_keys();
    review.wait_for("stale").wait_for("y commit");
    plane.start_api();
    churn(&shop, 1);
    list.agrees_with(&shop).keys("c").wait_for("Copied w-2");
    review.wait_for("● live").keys("y");
    list.wait_for("plainer");
}

#[test]
fn a_connection_is_cut_and_then_goes_silent() {
    let shop = stocked(Plane::shared(), "silence");
    let proxy = TcpProxy::start(&reader(&shop));
    let ui = proxy.client.ui(&shop.widgets());
    ui.agrees_with(&shop);
    for (round, fault) in [(1, TcpProxy::cut as fn(&TcpProxy)), (2, TcpProxy::go_silent)] {
        fault(&proxy);
        churn(&shop, round);
        ui.wait_for("stale").still_takes_keys();
        proxy.restore();
        ui.agrees_with(&shop);
    }
}

#[test]
fn expired_versions_errors_in_watches_and_throttling_are_ridden_out() {
    let shop = stocked(Plane::shared(), "errors");
    let proxy = HttpProxy::start(&reader(&shop));
    let is_widgets = |request: &crate::support::Seen| request.path.contains("/widgets?");
    let ui = proxy.client.ui(&shop.widgets());
    for (round, code) in [(1, 410), (2, 500)] {
        ui.agrees_with(&shop);
        proxy.inject(usize::MAX, Fault::Status(503), is_widgets);
        eventually("the list is stale", || {
            proxy.end_watches(Some(code));
            ui.text().contains("stale")
        });
        churn(&shop, round);
        proxy.heal();
    }
    ui.agrees_with(&shop);
    proxy.inject(3, Fault::Status(429), is_widgets);
    eventually("requests were throttled", || {
        proxy.end_watches(None);
        proxy.requests().iter().filter(|request| request.code == 429).count() == 3
    });
    churn(&shop, 3);
    ui.agrees_with(&shop);
    let requests = proxy.requests();
    for (index, throttled) in requests.iter().enumerate().filter(|(_, request)| request.code == 429) {
        let again = requests[index + 1..].iter().find(|request| request.path == throttled.path);
        assert!(again.is_none_or(|again| again.at - throttled.at >= Duration::from_secs(1)), "Retry-After is honoured");
    }
}

#[test]
fn a_token_expires_and_rights_are_taken_away_and_given_back() {
    let shop = stocked(Plane::shared(), "rights");
    let (first, second) = (reader(&shop), reader(&shop));
    let account = |user: &str| user.rsplit(':').next().unwrap().to_owned();
    let ui = first.ui(&shop.widgets());
    ui.agrees_with(&shop);
    shop.admin.kubectl(&format!("delete serviceaccount {}", account(&first.user))).ok();
    ui.wait_for("login expired").still_takes_keys();
    churn(&shop, 1);
    // As a login in another terminal would.
    std::fs::copy(second.kubeconfig(), first.kubeconfig()).unwrap();
    ui.agrees_with(&shop);

    let role = format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{}", account(&second.user));
    let rules = shop.admin.api("GET", &role).ok()["rules"].clone();
    shop.admin.api("PATCH", &role).body(json!({"rules": []})).ok();
    ui.has_row(&["stale", "forbidden"]).wait_for("w-3");
    churn(&shop, 2);
    shop.admin.api("PATCH", &role).body(json!({"rules": rules})).ok();
    ui.agrees_with(&shop);
}

#[test]
fn a_crd_changes_goes_and_comes_back_under_its_list() {
    let shop = stocked(Plane::shared(), "redefined");
    let ui = shop.admin.ui(&shop.widgets());
    ui.agrees_with(&shop);
    let mut crd = shop.crd("Widget", "Namespaced");
    let version = &mut crd["spec"]["versions"][0];
    version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"] =
        json!({"size": {"type": "string", "default": "defaulted"}});
    version["additionalPrinterColumns"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "Size", "type": "string", "jsonPath": ".spec.size"}));
    shop.admin.apply("installer", &crd.to_string());
    // The default appears on reading, with no new resourceVersion.
    ui.has_row(&["w-1", "defaulted"]).agrees_with(&shop);
    shop.admin.kubectl(&format!("delete crd {}", shop.widgets())).ok();
    ui.wait_for("not served").still_takes_keys();
    shop.admin.apply("installer", &crd.to_string());
    shop.widget("w-9", json!({"flavour": "reborn"}));
    ui.agrees_with(&shop);
}

#[test]
fn a_hanging_conversion_webhook_and_a_dead_api_service_hold_nothing_else_up() {
    let plane = Plane::options().no_controllers().start();
    let shop = stocked(&plane, "hanging");
    shop.child(&[&shop.admin.get(&format!("{} w-1", shop.widgets()))], config_map("settings", json!({})));
    // It accepts connections, as the kernel does for it, and never answers.
    let webhook = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut crd = shop.crd("Gadget", "Namespaced");
    shop.admin.apply("installer", &crd.to_string());
    let gadget = |version: &str| json!({"apiVersion": format!("{}/{version}", shop.group), "kind": "Gadget", "metadata": {"name": format!("in-{version}")}});
    shop.admin.apply("test", &gadget("v1").to_string());
    let mut next = crd["spec"]["versions"][0].clone();
    (next["name"], crd["spec"]["versions"][0]["storage"]) = ("v2".into(), false.into());
    crd["spec"]["versions"].as_array_mut().unwrap().push(next);
    shop.admin.apply("installer", &crd.to_string());
    shop.admin.apply("test", &gadget("v2").to_string());
    let healthy = crd.clone();
    let target = json!({"url": format!("https://{}/convert", webhook.local_addr().unwrap())});
    crd["spec"]["conversion"] =
        json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": target}});
    shop.admin.apply("installer", &crd.to_string());
    let service: Value = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.dead.example.com"}, "spec": {
        "group": "dead.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1, "insecureSkipTLSVerify": true,
        "service": {"namespace": "hanging", "name": "absent"}}});
    shop.admin.apply("installer", &service.to_string());
    eventually("the webhook hangs", || {
        shop.admin.kubectl(&format!("get gadgets.{} --request-timeout 1s", shop.group)).code != 0
    });

    let inspector = shop.admin.ui(&format!("{}/w-1", shop.widgets()));
    let overview = shop.admin.ui("");
    inspector.wait_for("ConfigMap settings").still_takes_keys().wait_for("There may be more").wait_for("gadgets");
    overview.has_row(&["Widget", " 3 "]).wait_for("dead.example.com").has_row(&["✗ Gadget"]);
    shop.admin.apply("installer", &healthy.to_string());
    overview.has_row(&["Gadget", " 2 "]);
}
