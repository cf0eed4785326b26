//! Files against the live objects.

use super::*;

#[test]
fn the_diff_is_what_an_apply_then_does() {
    let admin = Plane::shared().namespace("desired-apply");
    let mut web = workload("Deployment", "web");
    admin.apply("pipeline", &web.to_string());
    admin.write("web.json", web.to_string());
    admin.operand("diff -f web.json").ok().says("No differences in 1 object");
    admin.kubectl("diff --server-side --field-manager pipeline -f web.json").ok();

    admin.kubectl("set image deploy/web app=example.com/app:hotfix").ok();
    admin.kubectl("set env deploy/web EXTRA=1").ok();
    container(&mut web)["image"] = "example.com/app:2".into();
    container(&mut web)["env"].as_array_mut().unwrap().pop();
    admin.write("web.json", web.to_string());
    let diff = only_diff(&admin, "-f web.json");
    assert_eq!((&diff["method"], &diff["fieldManager"]), (&json!("dry-run"), &json!("pipeline")));
    assert_eq!(paths(&diff["changes"]), [r#".spec.template.spec.containers[name="app"].env[name="LEGACY"]"#, IMAGE]);
    assert_eq!((&diff["changes"][0]["conflict"], &diff["changes"][1]["conflict"]), (&json!(false), &json!(true)));
    assert_eq!(diff["changes"][1]["managers"][0]["name"], "kubectl-set");
    assert_eq!(diff["kept"], json!([]));
    admin.kubectl("apply --server-side --field-manager pipeline -f web.json").exits(1).says("1 conflict").says(IMAGE);
    admin.operand("diff -f web.json").says("- example.com/app:hotfix").says("+ example.com/app:2").says("web.json:1");

    admin.kubectl("apply --server-side --field-manager pipeline --force-conflicts -f web.json").ok();
    admin.operand("diff -f web.json").ok();
}

#[test]
fn a_dropped_field_that_an_old_manager_keeps_is_shown_where_kubectl_is_silent() {
    let admin = Plane::shared().namespace("desired-kept");
    for (name, verb, manager) in
        [("created", "create", "kubectl-create"), ("applied", "apply", "kubectl-client-side-apply")]
    {
        let mut web = workload("Deployment", name);
        admin.feed(verb, &web.to_string());
        admin.kubectl(&format!("label deploy/{name} team=a")).ok();
        admin.write("web.json", web.to_string());
        admin.operand("diff -f web.json").ok();

        container(&mut web)["env"].as_array_mut().unwrap().pop();
        admin.write("web.json", web.to_string());
        let mut diff = only_diff(&admin, "-f web.json");
        if verb == "apply" {
            // Its deployer removes the field. Only a move to server-side apply would leave it.
            assert_eq!((&diff["changes"][0]["type"], &diff["kept"]), (&json!("removed"), &json!([])));
            diff = only_diff(&admin, "-f web.json --field-manager kubectl");
        }
        assert_eq!(paths(&diff["kept"]), [r#".spec.template.spec.containers[name="app"].env[name="LEGACY"]"#]);
        assert_eq!((&diff["kept"][0]["manager"]["name"], &diff["verdict"]), (&json!(manager), &json!("leftover")));
        admin.kubectl("diff --server-side -f web.json").never_says("-        - name: LEGACY");
    }
}

#[test]
fn a_fragment_is_not_applied_in_the_name_of_the_objects_writer() {
    let admin = Plane::shared().namespace("desired-fragment");
    admin.apply("operator", &workload("Deployment", "web").to_string());
    admin.write("web.yaml", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2}}");
    let diff = only_diff(&admin, "-f web.yaml");
    assert_eq!((paths(&diff["changes"]), &diff["fieldManager"]), (vec![".spec.replicas"], &json!("kubectl")));
}

#[test]
fn conflicts_with_client_side_apply_are_the_servers() {
    let admin = Plane::shared().namespace("desired-client-side");
    admin.feed("apply", &config_map("a", json!({"x": "1", "y": "1"})).to_string());
    admin.kubectl(r#"patch cm a -p '{"data":{"y":"5"}}'"#).ok();
    admin.write("a.json", config_map("a", json!({"x": "2", "y": "2"})).to_string());
    let diff = only_diff(&admin, "-f a.json");
    assert_eq!(paths(&diff["changes"]), [".data.x", ".data.y"]);
    assert_eq!((&diff["changes"][0]["conflict"], &diff["changes"][1]["conflict"]), (&json!(false), &json!(true)));
    admin.kubectl("apply --server-side -f a.json").exits(1).says(".data.y").never_says(".data.x");
}

#[test]
fn a_refused_statefulset_gets_its_diff_and_its_field() {
    let admin = Plane::shared().namespace("desired-refused");
    let claims = |size: &str| json!([{"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}}]);
    let mut db = workload("StatefulSet", "db");
    db["spec"]["volumeClaimTemplates"] = claims("1Gi");
    admin.apply("operator", &db.to_string());
    db["spec"]["volumeClaimTemplates"] = claims("2Gi");
    container(&mut db)["image"] = "example.com/app:2".into();
    admin.write("db.json", db.to_string());
    let storage = ".spec.volumeClaimTemplates[0].spec.resources.requests.storage";
    let diff = only_diff(&admin, "-f db.json");
    assert_eq!(paths(&diff["changes"]), [IMAGE, storage]);
    assert_eq!((&diff["verdict"], &diff["refusal"]["fields"]), (&json!("refused"), &json!([storage])));
    admin
        .kubectl("apply --server-side --field-manager operator -f db.json")
        .exits(1)
        .never_says("volumeClaimTemplates");
}

#[test]
fn fields_that_the_schema_lacks_are_named_beside_the_other_changes() {
    let admin = Plane::shared().namespace("desired-pruned");
    let spec = json!({"type": "object", "properties": {"size": {"type": "integer"}, "mode": {"type": "string", "default": "a"}}});
    admin.apply(
        "installer",
        &crd("pruned.example.com", "Pool", "Namespaced", json!({"type": "object", "properties": {"spec": spec}})),
    );
    let pool =
        |spec| json!({"apiVersion": "pruned.example.com/v1", "kind": "Pool", "metadata": {"name": "a"}, "spec": spec});
    admin.feed("create", &pool(json!({"size": 1})).to_string());
    admin.write("pool.json", pool(json!({"size": 1})).to_string());
    admin.operand("diff -f pool.json").ok();
    admin.write("pool.json", pool(json!({"size": 2, "limit": 5, "burst": 6})).to_string());
    let diff = only_diff(&admin, "-f pool.json");
    assert_eq!(
        (paths(&diff["changes"]), &diff["pruned"]),
        (vec![".spec.size"], &json!([".spec.burst", ".spec.limit"]))
    );
    assert_eq!(diff["method"], "dry-run");

    let mut web = workload("Deployment", "web");
    admin.apply("pipeline", &web.to_string());
    container(&mut web)["imagePullPolcy"] = "Always".into();
    admin.write("web.json", web.to_string());
    assert_eq!(
        only_diff(&admin, "-f web.json")["pruned"],
        json!([r#".spec.template.spec.containers[name="app"].imagePullPolcy"#])
    );
}

#[test]
fn files_are_read_as_admins_have_them() {
    let admin = Plane::shared().namespace("desired-forms");
    let map = |name: &str, value: &str| config_map(name, json!({"k": value})).to_string();
    admin.feed("apply", &[map("a", "1"), map("b", "1"), workload("Deployment", "web").to_string()].join("\n"));
    let exported = admin.kubectl("get cm/a cm/b deploy/web -o yaml --show-managed-fields").ok().stdout;
    admin.command("diff -f -").stdin(exported).run().ok().says("No differences in 3 objects");

    admin.write("release/a.yaml", format!("\u{feff}---\r\n---\r\n{}\r\n---\r\nkind: [\r\n", map("a", "2")));
    admin.write("release/sub/b.json", map("b", "2"));
    admin.write("release/Chart.yaml", "apiVersion: v2\nname: chart\n");
    admin.write("release/templates/c.yaml", "{{ broken");
    admin.write("release/notes.txt", "{");
    let run = admin.operand("diff -f release").exits(2).says("Differences in 2 of 2 objects").says("release/a.yaml:3");
    run.says("error: release/a.yaml:").says("warning: release/Chart.yaml:1: skipped").never_says("templates");

    admin.write("overlay/a.json", map("a", "1"));
    admin.write("overlay/kustomization.yaml", "resources: [a.json]\ncommonAnnotations: {release: next}\n");
    assert_eq!(paths(&only_diff(&admin, "-k overlay")["changes"]), [".metadata.annotations.release"]);
    admin.operand("diff -f missing.yaml").exits(2).says("cannot read missing.yaml");
}

#[test]
fn a_new_release_is_shown_whole_before_its_namespace_and_kinds_exist() {
    let admin = Plane::shared().namespace("desired-new");
    let mut map = config_map("a", json!({"k": "v"}));
    map["metadata"]["namespace"] = "desired-not-yet".into();
    let resource =
        json!({"apiVersion": "new.example.com/v1", "kind": "Zone", "metadata": {"name": "z"}, "spec": {"a": 1}});
    let old = json!({"apiVersion": "policy/v1beta1", "kind": "PodDisruptionBudget", "metadata": {"name": "p"}});
    admin.write(
        "all.json",
        format!("{}\n{map}\n{resource}\n{old}", crd("new.example.com", "Zone", "Cluster", anything())),
    );
    let diffs = admin.operand("diff -f all.json -o json").exits(1).json()["diffs"].clone();
    let verdicts: Vec<_> = diffs.as_array().unwrap().iter().map(|diff| diff["verdict"].as_str().unwrap()).collect();
    assert_eq!(verdicts, ["missing", "missing", "missing", "refused"]);
    assert_eq!(diffs[2]["object"].get("namespace"), None);
    admin.kubectl("get crd zones.new.example.com").exits(1);
}

#[test]
fn secret_values_are_compared_and_never_shown() {
    let admin = Plane::shared().namespace("desired-secret");
    let secret = |password: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"user": "root", "password": password}});
    admin.feed("apply", &secret("hunter2").to_string());
    admin.write("s.json", secret("hunter2").to_string());
    admin.operand("diff -f s.json").ok();
    admin.write("s.json", secret("hunter3").to_string());
    assert_eq!(paths(&only_diff(&admin, "-f s.json")["changes"]), [".data.password"]);
    admin.kubectl(r#"patch secret s -p '{"stringData":{"password":"hunter4"}}'"#).ok();
    for words in ["diff -f s.json", "diff -f s.json -o json", "diff secret/s", "diff secret/s -o json"] {
        admin.operand(words).exits(1).says(".data.password").never_says("hunter").never_says("aHVudGVy");
    }
    admin.operand("diff -f s.json --show-secrets").says("aHVudGVyMw==");
    for (right, wrong) in [("Secret", "secret"), ("v1", "V1"), ("stringData", "stringdata"), (r#""hunter3""#, "73501")]
    {
        admin.write("s.json", secret("hunter3").to_string().replace(right, wrong));
        for words in ["diff -f s.json", "diff -f s.json -o json"] {
            admin.operand(words).exits(1).never_says("hunter").never_says("aHVudGVy").never_says("73501");
        }
    }
}

#[test]
fn a_family_keeps_its_owner_references_and_gains_what_is_not_created() {
    let admin = Plane::shared().namespace("desired-family");
    admin.apply("installer", &config_map("shop", json!({})).to_string());
    let owner = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "shop", "uid": admin.get("cm shop")["metadata"]["uid"]}]);
    let mut child = workload("Deployment", "web");
    admin.write("release/web.json", child.to_string());
    child["metadata"]["ownerReferences"] = owner;
    admin.apply("operator", &child.to_string());
    admin.apply("other", &config_map("unrelated", json!({"k": "1"})).to_string());
    admin.write("release/unrelated.json", config_map("unrelated", json!({"k": "2"})).to_string());
    admin.operand("diff cm/shop -f release").ok().says("1 manifest outside the family");
    admin.write("release/account.yaml", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: shop-backup}}");
    let diff = only_diff(&admin, "cm/shop -f release");
    assert_eq!((&diff["object"]["name"], &diff["verdict"]), (&json!("shop-backup"), &json!("missing")));
}

#[test]
fn only_manifests_that_may_change_something_cost_a_dry_run() {
    let admin = Plane::shared().namespace("desired-cost");
    let maps = |changed: usize| {
        (0..30).map(move |n| config_map(&format!("m{n}"), json!({"k": if n < changed { "2" } else { "1" }})))
    };
    admin.apply("pipeline", &maps(0).map(|map| map.to_string()).collect::<String>());
    let proxy = HttpProxy::start(&admin);
    proxy.client.write("maps.json", maps(3).map(|map| map.to_string()).collect::<String>());
    proxy.client.operand("diff -f maps.json").exits(1).says("Differences in 3 of 30 objects");
    let patches: Vec<_> = proxy.requests().into_iter().filter(|seen| seen.method != "GET").collect();
    assert_eq!(patches.len(), 3);
    assert!(patches.iter().all(|seen| seen.path.contains("dryRun=All")));
}

#[test]
fn an_object_that_cannot_be_read_is_not_called_unchanged() {
    let plane = Plane::shared();
    plane.namespace("desired-forbidden");
    let user = plane.user_in("desired-forbidden", "[{apiGroups: [''], resources: [pods], verbs: [get]}]");
    user.write("a.json", config_map("a", json!({})).to_string());
    user.operand("diff -f a.json").exits(2).says("forbidden").never_says("No differences");
}

#[test]
fn an_operators_children_differ_only_where_its_release_does() {
    let plane = Plane::fresh();
    let admin = Case::named("healthy-shared-ownership").stage(&plane);
    admin.operand("diff webapp/catalog -n retail -f desired.yaml").ok().says("No differences");
    admin.operand("diff -A").ok();

    let plane = Plane::fresh();
    let admin = Case::named("children-not-updated").stage(&plane);
    let diff = only_diff(&admin, "workbench/team-a -n dev -f desired.yaml");
    let fields: Vec<_> = paths(&diff["changes"]).into_iter().filter_map(|path| path.rsplit('.').next()).collect();
    assert_eq!((fields, &diff["kept"]), (vec!["env", "image"], &json!([])));
}

#[test]
fn a_member_that_cannot_be_read_is_not_called_outside_the_family() {
    let plane = Plane::shared();
    let mut web = workload("Deployment", "web");
    container(&mut web)["envFrom"] = json!([{"configMapRef": {"name": "a"}}]);
    plane.namespace("desired-unread").apply("pipeline", &web.to_string());
    let user = plane.user_in("desired-unread", "[{apiGroups: [apps], resources: ['*'], verbs: [get, list, watch]}]");
    user.write("all.json", format!("{web}{}", config_map("a", json!({}))));
    user.operand("diff deploy/web -f all.json").exits(2).says("1 object could not be read").never_says("outside");
}

#[test]
fn neither_the_servers_counter_nor_argo_cds_label_is_a_difference() {
    let admin = Plane::shared().namespace("desired-counter");
    let mut agent = workload("DaemonSet", "agent");
    agent["spec"].as_object_mut().unwrap().remove("replicas");
    let mut tracked = agent.clone();
    tracked["metadata"]["labels"] = json!({"app.kubernetes.io/instance": "agents"});
    admin.apply("argocd-controller", &tracked.to_string());
    container(&mut agent)["image"] = "example.com/app:2".into();
    admin.write("agent.json", agent.to_string());
    assert_eq!(paths(&only_diff(&admin, "-f agent.json")["changes"]), [IMAGE]);
}
