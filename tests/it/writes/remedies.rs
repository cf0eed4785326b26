//! The fixes for rights and workloads, and who is said to undo a write.

use super::*;

fn repair(admin: &Client, words: &str) -> Run {
    admin.operand(&format!("repair {words} --yes --watch-after 0s"))
}

fn owned_by(owner: &Value) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "controller": true}])
}

fn stateful_set(size: &str) -> Value {
    let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}});
    json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"},
        "spec": {"selector": {"matchLabels": {"app": "db"}}, "volumeClaimTemplates": [claim],
            "template": {"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [{"name": "db", "image": "db:1"}]}}}})
}

fn appears(admin: &Client, words: &str) -> Value {
    eventually(words, || admin.kubectl(&format!("get {words}")).code == 0);
    admin.get(words)
}

#[test]
fn a_rollback_passes_over_a_restart_and_can_be_undone() {
    let admin = namespace("rollback");
    let revision = |number: &str| {
        let key = "deployment.kubernetes.io/revision";
        eventually("the revision is made", || admin.get("deploy web")["metadata"]["annotations"][key] == number);
    };
    admin.apply("ops", WEB);
    revision("1");
    repair(&admin, "rollback deploy/web").exits(2).says("no earlier revision");
    admin.apply("ops", &WEB.replace("app:1", "app:2"));
    revision("2");
    repair(&admin, "restart deploy/web").ok().says("2 Pods will restart");
    revision("3");
    repair(&admin, "rollback deploy/web --force").ok();
    assert_eq!(containers(&admin)[0]["image"], "app:1");
    admin.operand("undo --yes --watch-after 0s").ok();
    assert_eq!(containers(&admin)[0]["image"], "app:2");
    admin.apply("ops", &config_map("c", json!({})));
    repair(&admin, "restart cm/c").exits(2).says("is no Deployment");
}

#[test]
fn only_what_a_controller_makes_again_is_replaced() {
    let admin = namespace("replace");
    admin.apply("ops", &config_map("parent", json!({})));
    let mut set = stateful_set("1Gi");
    admin.apply("ops", &set.to_string());
    let pod = appears(&admin, "pod db-0");
    repair(&admin, "replace sts/db --force").exits(2).says("no controller");
    repair(&admin, "replace pod/db-0").ok().says("emptyDir");
    // A Pod on a Node stays until its kubelet has ended it.
    eventually("a new Pod has its name", || {
        let uid = admin.kubectl("get pod db-0 -o jsonpath={.metadata.uid}");
        uid.code == 0 && pod["metadata"]["uid"] != uid.stdout.trim()
    });
    let desk = Desk::of(&admin);
    let late = desk.runtime.block_on(desk.writer.preview(Intent::Repair(Repair::Replace { object: shown(&pod) })));
    assert!(late.err().unwrap().message.contains("another object has its name"));

    set["metadata"]["ownerReferences"] = owned_by(&admin.get("cm parent"));
    admin.apply("ops", &set.to_string());
    let pod = admin.get("pod db-0");
    repair(&admin, "replace sts/db").ok().says("Pods and claims are kept").says("--cascade=orphan");
    eventually("it has gone", || admin.kubectl("get sts db").code != 0);
    assert_eq!(admin.get("pod db-0")["metadata"]["uid"], pod["metadata"]["uid"]);
}

#[test]
fn a_failed_helm_revision_is_recreated_and_its_claims_grow() {
    let admin = namespace("grow");
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": admin.namespace},
        "provisioner": "disk.example.com", "allowVolumeExpansion": true});
    admin.apply("ops", &format!("{class}\n---\n{}", volume(&admin)));
    let release = |size: &str| {
        let mut set = stateful_set(size);
        set["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"] = admin.namespace.as_str().into();
        admin.write("chart/Chart.yaml", "apiVersion: v2\nname: chart\nversion: 1.0.0\n");
        admin.write("chart/templates/db.yaml", format!("{set:#}"));
        admin.helm("upgrade --install shop chart")
    };
    release("1Gi").ok();
    appears(&admin, "pvc data-db-0");
    eventually("the claim is bound", || admin.get("pvc data-db-0")["status"]["phase"] == "Bound");
    repair(&admin, "expand sts/db").exits(2).says("no claim");
    release("2Gi").exits(1);
    admin.operand("why sts/db --fix --yes --watch-after 0s").ok().says("Recreate").says("repair expand");
    repair(&admin, "expand sts/db").ok();
    assert_eq!(admin.get("pvc data-db-0")["spec"]["resources"]["requests"]["storage"], "2Gi");
    release("2Gi").ok();
}

#[test]
fn a_right_is_granted_only_in_a_role_of_the_operators_own() {
    let admin = namespace("grant");
    let (rings, home) = (Rings::install(&admin), &admin.namespace);
    admin.apply("ops", &rings.ring("v1", "a", json!({})));
    admin.kubectl("create serviceaccount ring-operator").ok();
    admin
        .kubectl(&format!("create role own --verb=get,list,watch,update --resource={0},{0}/status", rings.name()))
        .ok();
    admin.kubectl(&format!("create rolebinding own --role=own --serviceaccount={home}:ring-operator")).ok();
    let operator = WEB
        .replace("name: web", "name: ring-operator")
        .replace("tolerations:", "serviceAccountName: ring-operator\n      tolerations:");
    admin.apply("ops", &operator);
    let user = format!("system:serviceaccount:{home}:ring-operator");
    let fix = |request: &str| {
        admin.write("error.txt", admin.kubectl(&format!("{request} --as {user}")).exits(1).stderr);
        admin.operand(&format!("why {}/a --logs error.txt --fix --yes --watch-after 0s", rings.name()))
    };
    fix("create rolebinding x --role=own --user=x").exits(2).says("no finding has a repair");
    fix("get services").ok().says("Grant rights");
    admin.kubectl(&format!("auth can-i watch services --as {user}")).ok();
    admin.kubectl(&format!("create rolebinding shared --role=own --serviceaccount={home}:default")).ok();
    fix("get configmaps").exits(2).says("no finding has a repair");
}

#[test]
fn the_review_says_which_deployer_reverts_a_change_and_where_its_source_is() {
    let admin = namespace("reverts");
    let make = |api_version: &str, kind: &str, name: &str, spec: Value| {
        let plural = define_open_kind(&admin, api_version, kind);
        admin.apply(
            "ops",
            &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string(),
        );
        format!("{plural}/{name}")
    };
    let review = |manager: &str, metadata: Value, patch: &str| {
        let mut object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "1"}});
        object["metadata"]["name"] = manager.into();
        admin.apply(manager, &object.to_string());
        admin.operand(&format!("patch cm/{manager} --dry-run -p 'data: {{{patch}}}'")).ok()
    };

    make(
        "source.toolkit.fluxcd.io/v1",
        "GitRepository",
        "fleet",
        json!({"url": "https://ci:hunter2hunter2@git.example/fleet"}),
    );
    let spec = json!({"interval": "10m", "path": "./shop", "sourceRef": {"kind": "GitRepository", "name": "fleet"}});
    let apps = make("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "apps", spec);
    let marks = json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}});
    let run = review("kustomize-controller", marks.clone(), "a: x");
    let run = run
        .says("at its next run, within 10m")
        .says("git.example/fleet")
        .says("./shop")
        .says("Pause Kustomization apps");
    assert!(!format!("{}{}", run.stdout, run.stderr).contains("hunter2"));
    let added = review("kustomize-controller", marks.clone(), "b: x");
    assert!(!added.stdout.contains("Flux"), "Flux does not set that key: {}", added.stdout);
    repair(&admin, &format!("reconcile {apps}")).ok().says("reconcile.fluxcd.io/requestedAt");
    repair(&admin, &format!("pause {apps}")).ok();
    review("kustomize-controller", marks, "a: x").says("when it is resumed");
    repair(&admin, "reconcile cm/kustomize-controller").exits(2).says("no way is known");

    let id = format!("reverts-shop:/ConfigMap:{}/argocd-controller", admin.namespace);
    for (policy, when) in [
        (json!({"automated": {"selfHeal": true}}), "by self-heal"),
        (json!({"automated": {"prune": true}}), "at the next change of its source"),
        (json!({}), "at the next sync that someone starts"),
    ] {
        let source = json!({"repoURL": "https://git.example/apps", "path": "shop"});
        make("argoproj.io/v1alpha1", "Application", "reverts-shop", json!({"source": source, "syncPolicy": policy}));
        let marks = json!({"annotations": {"argocd.argoproj.io/tracking-id": id}});
        review("argocd-controller", marks, "a: x").says(when).says("git.example/apps, path shop");
    }
}
