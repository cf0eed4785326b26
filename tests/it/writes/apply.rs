use super::*;

#[test]
fn dropped_fields_are_removed_under_a_manager_that_is_named() {
    let admin = namespace("apply");
    admin.apply("deployer", &config_map("a", json!({"kept": "1", "dropped": "1"})));
    admin.kubectl("label cm a other=theirs").ok();
    let original = admin.get("cm a");
    admin.write("dir/a.yaml", config_map("a", json!({"kept": "2"})));
    admin.write("dir/below/b.yaml", config_map("b", json!({})));
    admin.operand("apply -f dir --yes --field-manager deployer").ok().says("applied as deployer").says(".data.dropped");
    let applied = admin.get("cm a");
    assert_eq!(
        (&applied["data"], &applied["metadata"]["labels"]),
        (&json!({"kept": "2"}), &json!({"other": "theirs"}))
    );
    admin.kubectl("get cm b").exits(1);
    admin.operand("apply -f dir --yes").ok().says("Nothing would change");
    admin.operand("undo --yes").ok();
    let undone = admin.get("cm a");
    assert_eq!((&undone["data"], claims(&undone)), (&original["data"], claims(&original)));
}

#[test]
fn a_client_side_applied_object_loses_what_the_review_shows_and_stays_client_side() {
    let admin = namespace("client-side");
    admin.feed("apply", WEB);
    admin.write("web.yaml", WEB);
    admin.operand("apply -f web.yaml --yes").ok().says("Nothing would change");
    admin.kubectl("set env deploy/web -c app THEIRS=1").ok();
    admin.write("web.yaml", WEB.replace("      - {name: proxy, image: 'proxy:1'}\n", "").replace("app:1", "app:2"));
    admin.operand("apply -f web.yaml --yes").ok().says(r#"containers[name="proxy"]"#);
    let after = containers(&admin);
    assert!(after[1].is_null() && after[0]["image"] == "app:2" && after[0]["env"][1]["name"] == "THEIRS");
    let generation = admin.get("deploy web")["metadata"]["generation"].take();
    admin.kubectl("apply -f web.yaml").ok();
    assert_eq!(admin.get("deploy web")["metadata"]["generation"], generation);
    admin.write("less.yaml", WEB.replace(", env: [{name: MODE, value: 'a<b&c>'}]", ""));
    admin.operand("apply -f less.yaml --yes").exits(2).says("was set by kubectl-set");
    admin.write("web.yaml", WEB.replace("  replicas: 2", "  replicas: 2\n  strategy: {type: Recreate}"));
    admin.operand("apply -f web.yaml --yes").ok().says("all at once");
    admin.kubectl("scale deploy web --replicas 5").ok();
    admin.operand("apply -f web.yaml --yes").exits(2).says(".spec.replicas is managed by");
}

#[test]
fn conflicts_are_shown_and_taken_only_when_forced() {
    let admin = namespace("conflict");
    admin.apply("helm", WEB);
    admin.kubectl("set image deploy/web app=fix:1").ok();
    admin.kubectl("set env deploy/web -c proxy THEIRS=1").ok();
    admin.write("web.yaml", WEB);
    admin
        .operand("apply -f web.yaml --yes --force")
        .exits(2)
        .says("image is managed by kubectl-set")
        .says("--force-conflicts");
    assert_eq!(containers(&admin)[0]["image"], "fix:1");
    admin.write("less.yaml", WEB.replace("      - {name: proxy, image: 'proxy:1'}\n", ""));
    admin.operand("apply -f less.yaml --yes --force-conflicts --field-manager helm").exits(2).says("THEIRS");
    admin.operand("apply -f web.yaml --yes --force-conflicts").ok();
    assert_eq!(containers(&admin)[0]["image"], "app:1");
}

#[test]
fn a_secrets_dropped_string_data_is_removed() {
    let admin = namespace("string-data");
    for data in ["{a: one, b: two}", "{a: one}"] {
        admin.write("s.yaml", format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {data}}}"));
        admin.operand("apply -f s.yaml --yes --field-manager kubectl").ok();
    }
    assert_eq!(admin.get("secret s")["data"], json!({"a": "b25l"}));
    admin.write("t.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: t}, stringData: {a: one}}");
    admin.operand("apply -f t.yaml --yes").ok();
    admin.operand("undo --yes").ok().says("t deleted");
}

#[test]
fn a_saved_copy_and_another_spelling_of_a_quantity_change_no_value() {
    let admin = namespace("copy");
    admin.write("web.yaml", WEB.replace("image: 'proxy:1'", "image: 'proxy:1', resources: {requests: {cpu: 0.5}}"));
    admin.operand("apply -f web.yaml --yes").ok();
    admin.operand("apply -f web.yaml --yes").ok().says("Nothing would change");
    let cpu = r#"'[{"op":"replace","path":"/spec/template/spec/containers/1/resources/requests/cpu","value":"0.5"}]'"#;
    admin.operand(&format!("patch deploy/web --type json --yes -p {cpu}")).ok().says("Nothing would change");
    let mut copy = admin.get("deploy web");
    // Its controller moves that on.
    copy["metadata"]["resourceVersion"].take();
    admin.write("copy.json", copy.to_string());
    assert_eq!(admin.operand("apply -f copy.json --yes -o json").ok().json()["review"][0]["changes"], json!([]));
}

#[test]
fn namespaces_and_crds_go_first_and_one_bad_manifest_stops_all() {
    let admin = namespace("order");
    let rings = Rings::named(&admin);
    let release = |size: Value| {
        let mut ring: Value = serde_json::from_str(&rings.ring("v1", "a", json!({"size": size}))).unwrap();
        ring["metadata"]["namespace"] = "writes-order-new".into();
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": ring["metadata"]});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "writes-order-new"}});
        admin.write("all.json", format!("{ring}{map}{}{namespace}", rings.crd("v1", &[("v1", Rings::fields())])));
    };
    release(json!("many"));
    admin.operand("apply -f all.json --yes").exits(2).says(".spec.size");
    admin.kubectl("get ns writes-order-new").exits(1);
    release(json!(3));
    admin
        .operand("apply -f all.json --yes --watch-after 0s")
        .ok()
        .says("not dry-run")
        .says("Ring writes-order-new/a created");
    assert_eq!(admin.get(&format!("{} a -n writes-order-new", rings.name()))["spec"]["size"], 3);
    admin.operand("undo --yes").exits(2).says("everything in the namespace");
    admin.operand("undo --yes --force --watch-after 0s").ok();
    eventually("the CRD goes", || admin.kubectl(&format!("get crd {}", rings.name())).code == 1);
}

#[test]
fn a_resource_that_needs_its_new_crd_is_reviewed_once_that_is_written() {
    let admin = namespace("upgrade");
    let rings = Rings::named(&admin);
    rings.define(&admin, "v1", &[("v1", Rings::fields_without("note"))]);
    admin.apply("ops", &rings.ring("v1", "a", json!({"size": 1})));
    admin.write(
        "all.json",
        format!("{}{}", rings.ring("v1", "a", json!({"note": "new"})), rings.crd("v1", &[("v1", Rings::fields())])),
    );
    admin.operand("apply -f all.json --yes --watch-after 0s").ok().says("could now be dry-run").says(".spec.size");
    assert_eq!(rings.get(&admin, "v1")["spec"], json!({"note": "new", "size": 1, "tier": "cold"}));
    admin.write("old.json", rings.crd("v1", &[("v1", Rings::fields_without("note"))]).to_string());
    admin.operand("apply -f old.json --yes").exits(2).says(".spec.note of Ring writes-upgrade/a would be pruned");
}

#[test]
fn a_release_that_upgrades_two_crds_reaches_the_resources_of_both() {
    let admin = namespace("two-crds");
    let kinds = ["a", "b"].map(|name| Rings { group: format!("{name}.{}", Rings::named(&admin).group) });
    for rings in &kinds {
        rings.define(&admin, "v1", &[("v1", Rings::fields_without("note"))]);
        admin.apply("ops", &rings.ring("v1", "a", json!({"size": 1})));
        let (ring, crd) = (rings.ring("v1", "a", json!({"note": "new"})), rings.crd("v1", &[("v1", Rings::fields())]));
        admin.write(&format!("release/{}.json", rings.group), format!("{ring}{crd}"));
    }
    admin.operand("apply -f release --yes --watch-after 0s").ok();
    assert_eq!(kinds.map(|rings| rings.get(&admin, "v1")["spec"]["note"].take()), ["new", "new"]);
}

#[test]
fn an_apply_that_stops_midway_says_what_was_written() {
    let admin = namespace("midway");
    let proxy = HttpProxy::start(&admin);
    proxy.client.write("all.json", ["a", "b", "c"].map(|name| config_map(name, json!({}))).concat());
    proxy.inject(1, Fault::Status(403), |seen| seen.is_write() && seen.body.contains(r#""name":"b""#));
    let run = proxy.client.operand("apply -f all.json --yes").exits(2).says("writes-midway/a created");
    run.says("cannot apply ConfigMap writes-midway/b").says("1 of 3 objects").never_says("c created");
    proxy.client.operand("undo --yes").ok().says("writes-midway/a deleted").never_says("writes-midway/b");
    admin.kubectl("get cm a").exits(1);
}

/// kubectl is the oracle: each manifest is applied by it to a twin, which was made in the same way.
#[test]
fn nothing_is_removed_that_kubectl_apply_would_keep() {
    let (ours, theirs) = (namespace("keeps"), namespace("keeps-kubectl"));
    let secret = |data: &str| format!("{{apiVersion: v1, kind: Secret, metadata: {{name: NAME}}, {data}}}");
    let web = |spec: &str, pod: &str| {
        let template = format!("{{metadata: {{labels: {{app: NAME}}}}, spec: {{{pod}}}}}");
        let spec = format!("{{{spec} selector: {{matchLabels: {{app: NAME}}}}, template: {template}}}");
        format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: NAME}}, spec: {spec}}}")
    };
    let whole = web(
        "replicas: 0, strategy: {rollingUpdate: {maxSurge: 3}},",
        "nodeSelector: {a: b, c: d}, volumes: [{name: v, emptyDir: {}}, {name: w, emptyDir: {}}], containers: [
          {name: a, image: 'a:1', ports: [{containerPort: 80}], env: [{name: A, value: a}, {name: B, value: b}]},
          {name: b, image: 'b:1', args: [one, two], resources: {limits: {memory: 1Gi}}}]",
    );
    let changes = [
        (secret("data: {a: YQ==, b: Yg==}"), secret("data: {a: Yw==}")),
        (secret("stringData: {a: a, b: b}"), secret("stringData: {a: c}")),
        (whole.clone(), web("", "containers: [{name: b, image: 'b:2', args: [one]}]")),
        (
            whole.clone(),
            web("", "nodeSelector: {a: e}, containers: [{name: a, image: 'a:1', env: [{name: B, value: c}]}]"),
        ),
        (whole.clone(), whole.replace("w, emptyDir: {}", "w, secret: {secretName: s}")),
    ];
    let makers = ["apply --server-side --field-manager helm", "apply --server-side", "apply"];
    let all = |manifests: Vec<&String>, number: usize| {
        let named = manifests.iter().zip(0..).map(|(it, index)| it.replace("NAME", &format!("n{number}-{index}")));
        named.map(|manifest| format!("---\n{manifest}\n")).collect::<String>()
    };
    for (number, maker) in makers.into_iter().enumerate() {
        let (old, new) = changes.iter().map(|(old, new)| (old, new)).unzip();
        let (old, new) = (all(old, number), all(new, number));
        [&ours, &theirs].iter().for_each(|admin| admin.feed(maker, &old));
        theirs.feed("apply", &new);
        ours.command("apply -f - --yes --force-conflicts").stdin(&new).run().ok();
    }
    let content = |admin: &Client| {
        let objects = admin.get("secrets,deploy")["items"].take();
        let content = |it: &Value| json!([it["metadata"]["name"], it["data"], it["spec"]]);
        objects.as_array().unwrap().iter().map(content).collect::<Vec<_>>()
    };
    content(&ours).iter().zip(content(&theirs)).for_each(|(ours, theirs)| assert_eq!(*ours, theirs));
    // And kubectl can go on from what was recorded.
    ours.feed("apply", &secret("stringData: {a: d}").replace("NAME", "n2-1"));
    assert_eq!(ours.get("secret n2-1")["data"], json!({"a": "ZA==", "b": "Yg=="}));
}

#[test]
fn the_kubectl_line_of_a_review_keeps_what_the_apply_keeps() {
    let admin = namespace("kubectl-line");
    let mark = "argocd.argoproj.io/tracking-id";
    for (name, maker) in [("a", "apply --server-side --field-manager helm"), ("b", "apply --field-manager argocd")] {
        let marked = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "annotations": {mark: "x"}}, "data": {"k": "1"}});
        admin.feed(maker, &marked.to_string());
        for (value, by_kubectl) in [("2", false), ("3", true)] {
            admin.write("FILE", config_map(name, json!({"k": value})));
            if by_kubectl {
                let review = admin.operand("apply -f FILE --dry-run -o json").ok().json();
                admin.program("sh").args(["-c", review["review"][0]["command"].as_str().unwrap()]).run().ok();
            } else {
                admin.operand("apply -f FILE --yes").ok();
            }
            let live = admin.get(&format!("cm {name}"));
            assert_eq!((&live["data"]["k"], &live["metadata"]["annotations"][mark]), (&json!(value), &json!("x")));
        }
    }
}

#[test]
fn a_stale_export_is_refused_as_by_kubectl() {
    let admin = namespace("stale-export");
    for (name, maker) in [("a", "apply"), ("b", "apply --server-side")] {
        admin.feed(maker, &config_map(name, json!({"k": "1", "rotated": "old"})));
        let mut export = admin.get(&format!("cm {name}"));
        export["data"]["k"] = "2".into();
        admin.write("export.json", export.to_string());
        admin.operand("apply -f export.json --dry-run").ok();
        admin.feed(maker, &config_map(name, json!({"k": "1", "rotated": "new"})));
        admin
            .operand("apply -f export.json --yes --force --force-conflicts")
            .exits(2)
            .says("since the manifest was exported");
        admin.kubectl("apply -f export.json").exits(1);
    }
}

#[test]
fn an_object_that_apply_made_follows_its_edited_manifest() {
    let admin = namespace("twice");
    for manifest in [WEB.to_owned(), WEB.replace("name: proxy", "name: relay")] {
        admin.command("apply -f - --yes").stdin(manifest).run().ok();
    }
    let after = containers(&admin);
    assert!(after[1]["name"] == "relay" && after[2].is_null());
    // A list that no manager holds is merged all the same.
    admin.kubectl("set env deploy/web -c relay THEIRS=1").ok();
    admin.kubectl("patch deploy/web --type merge -p 'metadata: {managedFields: [{}]}'").ok();
    let manifest = WEB.replace("name: proxy", "name: relay, env: [{name: OURS, value: a}]");
    admin.command("apply -f - --yes").stdin(manifest).run().ok();
    assert_eq!(containers(&admin)[1]["env"].as_array().unwrap().len(), 2);
}

#[test]
fn what_cannot_be_kept_is_a_loss_and_what_is_added_is_kept_from_flux() {
    let admin = namespace("backstop");
    let scaler = |version: &str, more: Value| {
        let mut spec = json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}});
        json_patch::merge(&mut spec, &more);
        json!({"apiVersion": format!("autoscaling/{version}"), "kind": "HorizontalPodAutoscaler", "metadata": {"name": "a"}, "spec": spec}).to_string()
    };
    admin.apply(
        "helm",
        &scaler("v2", json!({"maxReplicas": 3, "behavior": {"scaleDown": {"selectPolicy": "Disabled"}}})),
    );
    admin.command("apply -f - --yes").stdin(scaler("v1", json!({"maxReplicas": 4}))).run().exits(2).says("behavior");

    let name = define_open_kind(&admin, "backstop.example.org/v1", "Backup");
    let backup = |strategy: Value| {
        json!({"apiVersion": "backstop.example.org/v1", "kind": "Backup", "metadata": {"name": "a"}, "spec": {"strategy": strategy}}).to_string()
    };
    admin.apply("kustomize-controller", &backup(json!({"hour": 1, "bucket": "b"})));
    admin.command("apply -f - --yes --watch-after 0s").stdin(backup(json!({"hour": 2, "keep": 7}))).run().ok();
    assert_eq!(admin.get(&format!("{name} a"))["spec"]["strategy"], json!({"hour": 2, "bucket": "b", "keep": 7}));
    admin.apply("kustomize-controller", &backup(json!({"hour": 2, "bucket": "b"})));
    assert_eq!(admin.get(&format!("{name} a"))["spec"]["strategy"]["keep"], 7);
}
