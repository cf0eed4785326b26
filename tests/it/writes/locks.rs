use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::rival::Rival;
use super::*;

fn stage(name: &str) -> (Client, HttpProxy) {
    let admin = namespace(name);
    admin.apply("ops", &config_map("a", json!({"ours": "1", "theirs": "1"})));
    let proxy = HttpProxy::start(&admin);
    proxy.client.write("a.yaml", config_map("a", json!({"ours": "x", "theirs": "1"})));
    (admin, proxy)
}

fn rival(admin: &Client) -> Client {
    Plane::shared().user_in(&admin.namespace, "[{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]")
}

const PATCH: &str = "patch cm/a --yes -p 'data: {ours: x}'";

#[test]
fn a_change_elsewhere_is_kept_and_the_write_goes_on() {
    let admin = namespace("shifted");
    admin.apply("ops", WEB);
    let proxy = HttpProxy::start(&admin);
    let first = r#"patch deploy web --type json -p '[{"op":"add","path":"/spec/template/spec/containers/0","value":{"name":"new","image":"new:1"}}]'"#;
    before_write(&proxy, rival(&admin), &[first]);
    proxy
        .client
        .operand("patch deploy/web --yes -p 'spec: {template: {spec: {containers: [{name: app, image: app2}]}}}'")
        .ok();
    let containers = containers(&admin);
    assert_eq!([0, 1, 2].map(|index| containers[index]["image"].as_str().unwrap()), ["new:1", "app2", "proxy:1"]);
}

#[test]
fn a_change_to_the_touched_field_is_reviewed_again() {
    let (admin, proxy) = stage("overtaken");
    before_write(&proxy, rival(&admin), &["patch cm a -p 'data: {ours: rivals}'"]);
    proxy.client.operand(PATCH).exits(2).says("It changed after the last review").says("rivals");
    assert_eq!(admin.get("cm a")["data"]["ours"], "rivals");
    proxy.client.operand("undo --yes").exits(2).says("nothing to undo");
}

#[test]
fn a_deleted_or_replaced_object_is_neither_recreated_nor_hit() {
    let (admin, proxy) = stage("replaced");
    let replace = ["delete cm a", "create cm a --from-literal ours=1 --from-literal theirs=1"];
    for write in ["apply -f a.yaml --yes --force-conflicts", PATCH] {
        before_write(&proxy, rival(&admin), &replace);
        proxy.client.operand(write).exits(2).says("another object has its name");
        assert_eq!(admin.get("cm a")["data"]["ours"], "1");
        before_write(&proxy, rival(&admin), &replace[..1]);
        proxy.client.operand(write).exits(2).says("has been deleted");
        admin.kubectl(replace[1]).ok();
    }
    admin.kubectl(replace[0]).ok();
    before_write(&proxy, rival(&admin), &["create cm a --from-literal other=1"]);
    proxy.client.operand("apply -f a.yaml --yes").exits(2).says("It changed after the last review");
    assert_eq!(admin.get("cm a")["data"], json!({"other": "1"}));
}

#[test]
fn a_write_whose_answer_is_lost_is_checked_and_not_sent_again() {
    let (admin, proxy) = stage("lost");
    for write in [PATCH, "undo --yes", "apply -f a.yaml --yes"] {
        let before = writes(&proxy).len();
        proxy.inject(1, Fault::LoseAnswer, Seen::is_write);
        proxy.client.operand(write).ok().says("The answer was lost");
        assert_eq!(writes(&proxy).len() - before, if write.starts_with("undo") { 2 } else { 1 });
    }
    assert_eq!(admin.get("cm a")["data"]["ours"], "x");

    let before = writes(&proxy).len();
    proxy.inject(1, Fault::Status(504), Seen::is_write);
    proxy.client.operand("patch cm/a --yes -p 'data: {ours: z}'").exits(2).says("may or may not have been made");
    assert_eq!((writes(&proxy).len() - before, &admin.get("cm a")["data"]["ours"]), (1, &json!("x")));
    proxy.client.operand("undo --yes").ok().says("already as it was");
    proxy.client.operand("undo --yes").ok();
    assert_eq!(admin.get("cm a")["data"]["ours"], "1");
}

#[test]
fn writes_succeed_while_the_status_changes_twenty_times_a_second() {
    let admin = namespace("busy");
    let rings = Rings::install(&admin);
    let spec = |size: u32| json!({"size": size, "note": "a<b&c>é\u{2028}", "members": [{"name": "a", "zone": "<x>"}]});
    admin.apply("ops", &rings.ring("v1", "a", spec(1)));
    let original = claims(&rings.get(&admin, "v1"));
    // With this delay every resourceVersion is stale when it arrives.
    let slow = TcpProxy::start(&admin);
    slow.delay(Duration::from_millis(70));
    slow.client.write("a.yaml", rings.ring("v1", "a", spec(7)));
    let (desk, is_over) = (Desk::of(&admin), Arc::new(AtomicBool::new(false)));
    let (operator, path, flag) =
        (desk.runtime.block_on(Rival::of(&admin)), rings.path("v1", "a/status"), is_over.clone());
    let beats = desk.runtime.spawn(async move {
        let (mut clock, mut beats) = (tokio::time::interval(Duration::from_millis(50)), 0);
        while !flag.load(Ordering::Relaxed) {
            clock.tick().await;
            beats += 1;
            operator.patch(&path, json!([{"op": "add", "path": "/status", "value": {"beat": beats}}])).await;
        }
        beats
    });

    let patch = json!({"spec": {"size": 2, "note": "b", "members": [{"name": "b"}], "options": {"k": "v"}}});
    rings.patch(&slow.client, "--yes", patch).ok().never_says(".status");
    assert_eq!(rings.get(&admin, "v1")["spec"]["members"][1]["name"], "b");
    slow.client.operand("undo --yes --watch-after 0s").ok();
    let ring = rings.get(&admin, "v1");
    assert_eq!((&ring["spec"]["note"], claims(&ring)), (&spec(1)["note"], original.clone()));
    admin.api("PATCH", &rings.path("v1", "a")).manager("other").body(json!({"spec": {"size": 3}})).ok();
    let contested = claims(&rings.get(&admin, "v1"));
    slow.client.operand("apply -f a.yaml --yes --force-conflicts --watch-after 0s").ok().never_says(".status");
    let applied = rings.get(&admin, "v1");
    assert_eq!((&applied["spec"]["size"], claims(&applied)), (&json!(7), original));
    slow.client.operand("undo --yes --watch-after 0s").ok();
    let undone = rings.get(&admin, "v1");
    assert_eq!((&undone["spec"]["size"], claims(&undone)), (&json!(3), contested));
    is_over.store(true, Ordering::Relaxed);
    assert!(desk.runtime.block_on(beats).unwrap() > 20);
}
