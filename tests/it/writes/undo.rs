use std::os::unix::fs::PermissionsExt;

use super::*;

fn install_chart(admin: &Client) {
    admin.write("chart/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n");
    admin.write("chart/values.yaml", "tag: 1\n");
    admin.write("chart/templates/web.yaml", WEB.replace("app:1", "app:{{ .Values.tag }}"));
    admin.helm("install web chart").ok();
}

const HOT_FIX: &str = "patch deploy/web --yes -p 'spec: {template: {spec: {containers: [{name: app, image: fix}]}}}'";

#[test]
fn helm_upgrades_again_after_a_hot_fix_is_undone() {
    let admin = namespace("helm");
    install_chart(&admin);
    let original = admin.get("deploy web");
    admin.operand(HOT_FIX).ok();
    admin
        .operand("patch deploy/web --yes -p 'spec: {template: {spec: {containers: [{name: proxy, $patch: delete}]}}}'")
        .ok();
    admin.helm("upgrade web chart --set tag=2 --dry-run=none").exits(1).says("conflict");
    admin.operand("undo --list").ok().says("  2  ");
    admin.operand("undo --yes").ok();
    admin.operand("undo --yes").ok().says("helm (Apply) will manage");
    let undone = admin.get("deploy web");
    assert_eq!((&undone["spec"], claims(&undone)), (&original["spec"], claims(&original)));
    admin.helm("upgrade web chart --set tag=2").ok();
    assert_eq!(containers(&admin)[0]["image"], "app:2");
    admin.operand("undo --yes").exits(2).says("nothing to undo");
}

#[test]
fn helm_upgrades_again_after_a_hot_fix_is_handed_back() {
    let admin = namespace("hand-back");
    install_chart(&admin);
    let original = claims(&admin.get("deploy web"));
    admin.operand(HOT_FIX).ok();
    admin.operand("repair hand-back deploy/web --yes").ok().says("helm (Apply) will manage");
    assert_eq!((claims(&admin.get("deploy web")), &containers(&admin)[0]["image"]), (original, &json!("fix")));
    admin.helm("upgrade web chart --set tag=2").ok();
}

#[test]
fn undo_keeps_others_changes_and_refuses_to_overwrite_them() {
    let admin = namespace("undo");
    admin.apply("ops", &config_map("a", json!({"one": "1", "two": "1"})));
    admin.operand("patch cm/a --yes -p 'data: {one: x}'").ok();
    admin.operand("patch cm/a --yes -p 'data: {two: x}'").ok();
    admin.kubectl("patch cm a -p 'data: {two: theirs}'").ok();
    admin
        .operand("undo --yes --force")
        .exits(2)
        .says(r#".data.two is now "theirs", set by kubectl-patch"#)
        .says("undo 2");
    admin.operand("undo 2 --yes").ok();
    assert_eq!(admin.get("cm a")["data"], json!({"one": "1", "two": "theirs"}));
    admin.kubectl("delete cm a").ok();
    admin.apply("ops", &config_map("a", json!({"two": "x"})));
    admin.operand("undo --yes").exits(2).says("another object has its name");
}

#[test]
fn a_run_that_is_killed_before_the_answer_can_be_undone() {
    let admin = namespace("killed");
    admin.apply("ops", &config_map("a", json!({"k": "1"})));
    let (original, proxy) = (admin.get("cm a"), HttpProxy::start(&admin));
    let kill_at = |words: &str, is_due: fn(&Seen) -> bool| {
        let (arrived, gate) = (std::sync::mpsc::channel(), Arc::new(std::sync::Barrier::new(2)));
        let held = gate.clone();
        proxy.inject(1, Fault::Before(Arc::new(move || drop((arrived.0.send(()), held.wait())))), is_due);
        let running = proxy.client.command(words).spawn();
        arrived.1.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
        running.signal("KILL");
        gate.wait();
    };
    kill_at("patch cm/a --yes -p 'data: {k: x}'", Seen::is_write);
    eventually("the write", || admin.get("cm a")["data"]["k"] == "x");
    proxy.client.operand("undo --list").ok().says("no answer was seen");
    admin.operand("undo --yes").exits(2).says("nothing to undo");
    // Between the values and their managers.
    kill_at("undo --yes", Seen::is_write);
    eventually("the old value", || admin.get("cm a")["data"]["k"] == "1");
    proxy.client.operand("undo --yes").ok();
    assert_eq!(claims(&admin.get("cm a")), claims(&original));
}

#[test]
fn two_runs_at_once_both_reach_a_private_journal() {
    let admin = namespace("two-runs");
    admin.apply("ops", &config_map("a", json!({"k": "1"})));
    let runs =
        ["a", "b", "c", "d"].map(|key| admin.command(&format!("patch cm/a --yes -p 'data: {{{key}: x}}'")).spawn());
    runs.into_iter().for_each(|run| drop(run.wait().ok()));
    let journal = walkdir::WalkDir::new(admin.home().join(".local/state/kubectl-operand"));
    let modes: Vec<_> =
        journal.into_iter().flatten().map(|it| it.metadata().unwrap().permissions().mode() & 0o77).collect();
    assert_eq!(modes, [0; 7]);
    (0..4).for_each(|_| drop(admin.operand("undo --yes").ok()));
    assert_eq!(admin.get("cm a")["data"], json!({"k": "1"}));
    let homeless = admin.command("patch cm/a --yes -p 'data: {k: x}'").env("XDG_STATE_HOME", admin.kubeconfig());
    homeless.run().ok().says("the journal cannot be written");
}

#[test]
fn the_journal_follows_the_cluster_and_not_its_address() {
    let admin = namespace("identity");
    admin.apply("ops", &config_map("a", json!({"k": "1"})));
    let limited =
        Plane::shared().user_in(&admin.namespace, "[{apiGroups: [''], resources: [configmaps], verbs: [get, patch]}]");
    eventually("the landmark", || admin.kubectl("get cm kube-root-ca.crt").code == 0);
    let state = admin.home().join("state");
    let run = |user: &Client, words: &str| user.command(words).env("XDG_STATE_HOME", &state).run();
    run(&admin, "patch cm/a --yes -p 'data: {k: x}'").ok();
    run(&limited, "patch cm/a --yes -p 'data: {k: z}'").ok();

    // The same address leads to a cluster that has other landmarks.
    let proxy = HttpProxy::start(&admin);
    proxy.inject(2, Fault::Status(403), |seen| seen.path.contains("kube-system") || seen.path.contains("kube-root-ca"));
    run(&proxy.client, "undo --yes").exits(2).says("nothing to undo");
    run(&proxy.client, "undo --yes").ok();
    run(&proxy.client, "undo --yes").ok();
    assert_eq!(admin.get("cm a")["data"]["k"], "1");
}

#[test]
fn a_journal_of_version_1_opens_and_creates_nothing_unasked() {
    use sha2::Digest;
    let admin = namespace("journal-1");
    admin.apply("ops", &config_map("a", json!({"k": "1"})));
    admin.apply("ops", &config_map("b", json!({"k": "1"})));
    let (before, deleted) = (admin.get("cm a"), admin.get("cm b"));
    admin.kubectl("patch cm a --field-manager kubectl-operand -p 'data: {k: x}'").ok();
    admin.kubectl("delete cm b").ok();
    let server = admin.kubectl("config view -o jsonpath={.clusters[0].cluster.server}").ok().stdout;
    let folder: String = sha2::Sha256::digest(server).iter().take(8).map(|byte| format!("{byte:02x}")).collect();
    for (number, deed, before, after) in
        [(1, "recreated", &deleted, &deleted), (2, "changed", &before, &admin.get("cm a"))]
    {
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": admin.namespace, "name": before["metadata"]["name"]});
        let record = json!({"object": object, "deed": deed, "confirmed": number == 2, "lacksSecrets": false, "before": before, "after": after});
        let entry = json!({"version": 1, "at": "2027-01-01T00:00:00Z", "title": "Patch", "record": record});
        admin.write(&format!(".local/state/kubectl-operand/journal/{folder}/{number:020}-7.0.json"), entry.to_string());
    }
    admin.operand("undo --yes").ok();
    assert_eq!((&admin.get("cm a")["data"], claims(&admin.get("cm a"))), (&before["data"], claims(&before)));
    admin.operand("undo --yes").exits(2).says("only by its address");
    admin.operand("undo --yes --force").ok().says("b created");
}

#[test]
fn undo_does_not_pass_over_a_write_that_cannot_be_taken_back() {
    let admin = namespace("final");
    admin.apply("ops", &config_map("a", json!({"k": "1"})));
    admin.operand("patch cm/a --yes -p 'metadata: {labels: {a: b}}'").ok();
    admin.operand("patch cm/a --yes -p 'immutable: true'").ok().says("this cannot be taken back");
    admin.operand("undo --list").ok().says("(cannot be undone)");
    follow_hint(&admin, &admin.operand("undo --yes").exits(2).says("cannot be taken back")).ok();
    assert!(admin.get("cm a")["metadata"]["labels"].is_null());
}
