use super::*;

const IMAGE: &str = r#"'{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"app:2"}]}}}}'"#;

#[test]
fn only_the_changed_path_is_sent_and_the_review_says_what_follows() {
    let admin = namespace("paths");
    admin.apply("helm", WEB);
    // A status write would cost the patch its first lock.
    admin.kubectl("rollout status deploy/web --timeout 60s").ok();
    let proxy = HttpProxy::start(&admin);
    let run = proxy.client.operand(&format!("patch deploy/web --yes -p {IMAGE}")).ok();
    let run = run.says("in context test").says("2 Pods will restart").says("the next helm upgrade will conflict");
    let [write] = writes(&proxy).try_into().unwrap_or_else(|all| panic!("{all:?}"));
    let operations: Vec<Value> = serde_json::from_str(&write.body).unwrap();
    let paths: Vec<_> = operations.iter().map(|operation| operation["path"].as_str().unwrap()).collect();
    assert_eq!(paths, ["/metadata/resourceVersion", "/metadata/uid", "/spec/template/spec/containers/0/image"]);
    assert!(write.path.contains("fieldValidation=Strict") && write.path.contains("fieldManager=operand"));
    assert_eq!(containers(&admin)[0]["env"][0]["name"], "MODE");

    admin.kubectl("set image deploy/web app=app:1").ok();
    let command = run.stdout.lines().find_map(|line| line.strip_prefix("As kubectl")).unwrap();
    admin.program("sh").args(["-c", command]).run().ok();
    assert_eq!(containers(&admin)[0]["image"], "app:2");
}

#[test]
fn a_pod_takes_a_label_whatever_its_spec_holds() {
    let admin = namespace("pod");
    admin.feed("create", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: own}}");
    let spec = "{serviceAccountName: own, os: {name: linux}, containers: [{name: a, image: a}]}";
    admin.feed("create", &format!("{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {spec}}}"));
    admin.operand("patch pod a --yes -p 'metadata: {labels: {role: primary}}'").ok();
    let pod = admin.get("pod a");
    assert_eq!((&pod["metadata"]["labels"]["role"], &pod["spec"]["os"]["name"]), (&json!("primary"), &json!("linux")));
}

#[test]
fn a_merge_patch_that_drops_what_it_does_not_name_needs_force() {
    let admin = namespace("merge");
    admin.apply("helm", WEB);
    let patch = format!("patch deploy/web --type merge --yes -p {IMAGE}");
    admin.operand(&patch).exits(2).says(r#"containers[name="app"].env"#).says(r#"[name="proxy"]"#).says("--force");
    let toleration = r#"'{"spec":{"template":{"spec":{"tolerations":[{"key":"c","operator":"Exists"}]}}}}'"#;
    admin
        .operand(&format!("patch deploy/web --yes -p {toleration}"))
        .exits(2)
        .says("has no key")
        .says(r#"tolerations[key="b"]"#);
    let overwrite = r#"'[{"op":"add","path":"/spec/template/spec/containers/0/env","value":[{"name":"B"}]}]'"#;
    admin.operand(&format!("patch deploy/web --type json --yes -p {overwrite}")).exits(2).says(r#"env[name="MODE"]"#);
    assert_eq!(admin.get("deploy web")["metadata"]["generation"], 1);
    admin.operand(&format!("{patch} --force")).ok();
    assert_eq!(containers(&admin).as_array().unwrap().len(), 1);
}

#[test]
fn a_removal_that_is_named_needs_no_force() {
    let admin = namespace("named");
    admin.apply("helm", WEB);
    let delete = r#"'{"spec":{"template":{"spec":{"containers":[{"name":"proxy","$patch":"delete"}]}}}}'"#;
    admin.operand(&format!("patch deploy/web --yes -p {delete}")).ok().says("the next helm upgrade will put this back");
    let remove = r#"'[{"op":"test","path":"/spec/template/spec/containers/0/env/0/value","value":"a<b&c>"},
        {"op":"remove","path":"/spec/template/spec/containers/0/env"},{"op":"remove","path":"/spec/template/spec/tolerations/0"}]'"#;
    admin.operand(&format!("patch deploy/web --type json --yes -p {remove}")).ok();
    let containers = containers(&admin);
    assert!(containers[0]["env"].is_null() && containers[1].is_null());
    admin.operand(&format!("patch deploy/web --type json --yes -p {remove}")).exits(2).says("operation 1 (test");
}

#[test]
fn a_strategic_patch_merges_a_custom_resource_by_its_list_keys() {
    let admin = namespace("strategic");
    let rings = Rings::install(&admin);
    let members = json!([{"name": "a", "weight": 1, "zone": "x"}, {"name": "b"}, {"name": "c"}]);
    admin.apply("ops", &rings.ring("v1", "a", json!({"members": members, "seeds": ["s1", "s2"]})));
    let user = Plane::shared().user_in(
        &admin.namespace,
        &format!("[{{apiGroups: [{}], resources: [rings], verbs: [get, patch]}}]", rings.group),
    );
    let patch = json!([{"name": "a", "weight": 5}, {"name": "b", "$patch": "delete"}, {"name": "d"}]);
    rings.patch(&user, "--yes", json!({"spec": {"members": patch}})).ok();
    let expected = json!([{"name": "a", "weight": 5, "zone": "x"}, {"name": "c"}, {"name": "d"}]);
    assert_eq!(rings.get(&admin, "v1")["spec"]["members"], expected);
    rings.patch(&admin, "--yes", json!({"spec": {"members": [{"weight": 2}]}})).exits(2).says("the list's key");
    rings.patch(&admin, "--yes", json!({"spec": {"seeds": ["s3"]}})).exits(2).says(".spec.seeds has no key").says("s2");
    rings.patch(&admin, "--yes", json!({"spec": {"seeds": ["s1", "s2", "s3"]}})).ok().says("has no key");
}

#[test]
fn what_the_server_would_ignore_is_said() {
    let admin = namespace("ignored");
    let rings = Rings::install(&admin);
    admin.apply("ops", &rings.ring("v1", "a", json!({"size": 1})));
    admin.apply("ops", WEB);
    rings.patch(&admin, "--yes", json!({"status": {"phase": "Ready"}})).exits(2).says("/status");
    admin.operand("patch deploy/web --yes -p 'status: {replicas: 9}'").exits(2).says("/status");
    rings.patch(&admin, "--yes", json!({"spec": {"sise": 2}})).exits(2).says("unknown field").says("sise");
    rings
        .patch(&admin, "--yes", json!({"spec": {"tier": null}}))
        .ok()
        .says("comes back as its default")
        .says("Nothing would change");
    rings.patch(&admin, "--yes", json!({"metadata": {"name": "b"}})).exits(2).says("cannot be changed");
    rings.patch(&admin, "--yes", json!({"metadata": {"resourceVersion": "1"}, "spec": {"size": 2}})).exits(2);
    rings.patch(&admin, "--yes", json!({"metadata": {"managedFields": [{}]}})).exits(2).says("wiped");
    assert_eq!(rings.get(&admin, "v1")["metadata"]["generation"], 1);
    let duplicate = r#"'[{"op":"add","path":"/spec/template/spec/containers/0/env/-","value":{"name":"MODE"}}]'"#;
    admin.operand(&format!("patch deploy/web --type json --dry-run -p {duplicate}")).ok().says("Server");
}

#[test]
fn nothing_is_written_without_consent_or_rights() {
    let admin = namespace("consent");
    admin.apply("ops", &config_map("a", json!({"k": "1"})));
    let patch = "patch cm/a -p 'data: {k: x}'";
    let proxy = HttpProxy::start(&admin);
    proxy.client.operand(patch).exits(2).says("--yes");
    proxy.client.operand(&format!("{patch} --dry-run --yes")).ok().says(".data.k");
    proxy.client.operand(&format!("{patch} --readonly --yes")).exits(2).says("read-only");
    let configuration = proxy.client.write(".config/kubectl-operand/Config.yml", "readonly-contexts: [test]");
    proxy.client.operand(&format!("{patch} --yes")).exits(2).says("read-only");
    std::fs::remove_file(configuration).unwrap();
    let mut terminal = proxy.client.command(patch).terminal(100, 30);
    terminal.wait_for("[y/N]").keys(key::ENTER);
    assert_eq!(terminal.exit_code(), 2);
    assert!(writes(&proxy).is_empty());
    let reader =
        Plane::shared().user_in(&admin.namespace, "[{apiGroups: [''], resources: [configmaps], verbs: [get]}]");
    reader.operand(&format!("{patch} --yes")).exits(2).says("cannot patch");
    let mut terminal = admin.command(patch).terminal(100, 30);
    terminal.wait_for("[y/N]").keys("y").keys(key::ENTER);
    assert_eq!(terminal.exit_code(), 0);
    admin.write("latin-1.yaml", b"data: {k: caf\xe9}");
    admin.operand("patch cm/a --patch-file latin-1.yaml --dry-run").ok().says("not UTF-8");
    let account = admin.operand("patch cm/a -p 'data: {k: z}' --yes -o json").ok().json();
    assert_eq!(account["review"][0]["changes"], json!([{"path": ".data.k", "before": "x", "after": "z"}]));
    assert_eq!(account["written"][0]["action"], "change");
}

#[test]
fn a_write_to_an_operators_child_warns_and_is_watched() {
    let admin = namespace("child");
    let rings = Rings::install(&admin);
    admin.apply("ops", &rings.ring("v1", "a", json!({"size": 1})));
    let ring = rings.get(&admin, "v1");
    let owner = json!({"apiVersion": ring["apiVersion"], "kind": "Ring", "name": "a", "uid": ring["metadata"]["uid"], "controller": true});
    let child = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c", "ownerReferences": [owner]}, "data": {"k": "1"}});
    admin.apply("ring-operator", &child.to_string());
    let running = admin.command("patch cm/c --yes --watch-after 4s -p 'data: {k: x}'").spawn();
    eventually("the write", || running.stdout().contains("changed"));
    admin.feed("apply --server-side --force-conflicts --field-manager ring-operator", &child.to_string());
    let run = running.wait().exits(1).says("whose operator may revert this").says("Change Ring a instead");
    run.never_says("Pause Ring").says("reverted by ring-operator: .data.k");

    admin.operand("patch cm/c --yes --watch-after 1s -p 'data: {k: z}'").ok().says("has held");
    admin.apply("ops", WEB);
    admin
        .operand("patch deploy/web --yes --watch-after 3s -p 'spec: {replicas: 1}'")
        .ok()
        .says("1 Pod will be deleted")
        .says("was reconciled");
}
