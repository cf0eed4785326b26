//! `--from` on what kubectl really writes.

use serde_json::json;

use crate::support::{Case, Client, Plane, eventually};

const APP: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - {name: app, image: web:1, envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: login}}]}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: correct-horse}}
";

fn running_app(namespace: &str) -> Client {
    let admin = Plane::shared().namespace(namespace);
    admin.apply("installer", APP);
    eventually("it is available", || admin.get("deploy web")["status"]["availableReplicas"] == 1);
    admin
}

fn save(admin: &Client, file: &str, words: &str) -> String {
    let text = admin.kubectl(words).ok().stdout;
    admin.write(file, &text);
    text
}

#[test]
fn every_form_of_a_dump_gives_the_live_fields_and_tree() {
    let admin = running_app("dump-forms");
    let get = "get deploy,rs,pods,cm,secrets --show-managed-fields";
    let yaml = save(&admin, "all.yaml", &format!("{get} -o yaml"));
    save(&admin, "all.json", &format!("{get} -o json"));
    admin.write("windows.yaml", format!("\u{feff}---\n{yaml}").replace('\n', "\r\n"));
    admin.write(
        "powershell.yaml",
        format!("\u{feff}{yaml}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    for kind in ["deploy", "rs", "pods", "cm", "secrets"] {
        save(&admin, &format!("folder/deep/{kind}.YML"), &format!("get {kind} --show-managed-fields -o yaml"));
    }
    admin
        .program("sh")
        .args([
            "-ec",
            "tar -czf all.tgz folder; tar -cf all.tar folder; gzip -k all.json; cat folder/deep/* >appended.yaml",
        ])
        .run()
        .ok();

    let fields = admin.operand("fields deploy/web -o json").ok().json();
    let pod = admin.get("pods")["items"][0]["metadata"]["name"].as_str().unwrap().to_owned();
    for dump in [
        "all.yaml",
        "all.json",
        "all.json.gz",
        "appended.yaml",
        "windows.yaml",
        "powershell.yaml",
        "folder",
        "all.tgz",
        "all.tar",
    ] {
        assert_eq!(
            admin.offline_on(dump, "fields deploy/web -o json").ok().json()["fields"],
            fields["fields"],
            "{dump}"
        );
        admin.offline_on(dump, "tree deployments.apps web").ok().says(&pod).never_says("--show-managed-fields");
    }
    Client::offline().command("--from - tree deploy/web").stdin(yaml).run().ok().says(&pod);
    admin
        .offline_on("all.yaml", "fields secret/login")
        .ok()
        .never_says("correct-horse")
        .never_says("Y29ycmVjdC1ob3JzZQ");
}

#[test]
fn a_partial_dump_says_what_it_cannot_tell() {
    let admin = running_app("dump-partial");
    save(&admin, "some.yaml", "get deploy,rs,pods,secrets -o yaml");
    admin.offline_on("some.yaml", "fields deploy/web").says("--show-managed-fields");
    admin.offline_on("some.yaml", "tree deploy/web").ok().says("settings").never_says("missing");
    let why = admin.offline_on("some.yaml", "why deploy/web -o json").ok().never_says("missing-reference");
    assert!(why.json()["unchecked"].to_string().contains("configmaps"), "{why}");
    admin.offline_on("some.yaml", "tree deploy/other").exits(2).says("not in the archive");
    admin.offline_on("some.yaml", "patch deploy/web -p {} --yes").exits(2).says("can only be read");
}

#[test]
fn what_is_no_dump_is_refused_by_its_cause() {
    let user = Client::offline();
    user.write("notes.txt", "just: words\n");
    user.write("broken.yaml", "kind: Pod\nmetadata: [\n");
    user.program("sh").args(["-ec", "mkdir empty; head -c 300M /dev/zero | gzip -1 >bomb.gz"]).run().ok();
    for (path, cause) in [
        ("nowhere", "No such file"),
        ("notes.txt", "no Kubernetes object"),
        ("empty", "no Kubernetes object"),
        ("broken.yaml", "line "),
        ("bomb.gz", "binary"),
    ] {
        let run = user.operand(&format!("why --from {path}")).exits(2).says(path).says(cause);
        assert_eq!(run.stderr.lines().count(), 1, "{run}");
    }
}

/// The layout of `oc adm inspect`, filled with the server's own lists.
const GATHER: &str = r#"
    save() { mkdir -p "gathered/image/${1%/*}"; kubectl get --raw "$2" >"gathered/image/$1"; }
    save cluster-scoped-resources/apiextensions.k8s.io/customresourcedefinitions.yaml /apis/apiextensions.k8s.io/v1/customresourcedefinitions
    for ns in data ringlet-system; do
        for kind in pods configmaps services events; do save namespaces/$ns/core/$kind.yaml /api/v1/namespaces/$ns/$kind; done
        for kind in deployments replicasets statefulsets; do save namespaces/$ns/apps/$kind.yaml /apis/apps/v1/namespaces/$ns/$kind; done
    done
    save namespaces/data/db.example.com/ringstores/orders.yaml /apis/db.example.com/v1alpha1/namespaces/data/ringstores/orders
    pod=$(kubectl get pods -n ringlet-system -o jsonpath='{.items[0].metadata.name}')
    save namespaces/ringlet-system/pods/$pod/manager/manager/logs/current.log "/api/v1/namespaces/ringlet-system/pods/$pod/log?timestamps=true"
    tar -czf gathered.tar.gz gathered"#;

#[test]
fn the_operators_log_in_a_dump_names_the_cause() {
    let (plane, case) = (Plane::fresh().with_kubelet(), Case::named("replace-drops-field"));
    let admin = case.stage(&plane);
    plane.log(
        "ringlet-system",
        "ringlet-operator",
        "manager",
        &std::fs::read_to_string(admin.home().join("operator.log")).unwrap(),
    );
    admin.program("sh").args(["-ec", GATHER]).run().ok();
    // cluster-info leaves out custom resources and StatefulSets.
    let rest = save(&admin, "info/rest.json", "get crds,ringstores,sts -A -o json --show-managed-fields");
    admin.kubectl("cluster-info dump -A --output-directory info").ok();
    admin.write("info.txt", admin.kubectl("cluster-info dump -A").ok().stdout + &rest);
    for dump in ["gathered", "gathered.tar.gz", "info", "info.txt"] {
        let run = admin.offline_on(dump, "why ringstore/orders -n data -o json");
        assert_eq!(case.judge(&run), Ok(()), "{run}");
    }
}

#[test]
fn a_pod_whose_workload_is_not_in_the_dump_is_judged_itself() {
    let owned = |name: &str, kind: &str, owner: &str| {
        let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": owner, "controller": true});
        json!({"name": name, "namespace": "shop", "uid": name, "creationTimestamp": "2024-05-01T10:00:00Z",
            "ownerReferences": [owner]})
    };
    let pending = json!({"phase": "Pending", "conditions": [
        {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/2 nodes have free ports"}]});
    let pulling = json!({"phase": "Pending", "containerStatuses": [
        {"name": "app", "image": "web:2", "state": {"waiting": {"reason": "ImagePullBackOff"}}}]});
    let running = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    let set = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": owned("web-1", "Deployment", "web")});
    let workload = json!({"apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": "web", "namespace": "shop", "uid": "web"}, "spec": {"replicas": 2}, "status": {"replicas": 2}});
    for (status, above, expected) in [
        (&pending, vec![], Some(("pod-stuck", "free ports"))),
        (&pulling, vec![], Some(("pod-stuck", "web:2"))),
        (&pulling, vec![&set], Some(("pod-stuck", "A Pod of Deployment web "))),
        (&pulling, vec![&set, &workload], Some(("rollout-stuck", "web:2"))),
        (&running, vec![], None),
    ] {
        let user = Client::offline();
        // As Insights saves them: the folder names the kind.
        for name in ["web-1-a", "web-1-b"] {
            let pod = json!({"metadata": owned(name, "ReplicaSet", "web-1"), "status": status});
            user.write(&format!("insights/config/pod/shop/{name}.json"), pod.to_string());
        }
        user.write("insights/more.json", json!(above).to_string());
        let run = user.operand("why -A --from insights -o json").exits(expected.is_some().into());
        let findings = run.json()["findings"].as_array().unwrap().clone();
        assert_eq!(findings.len(), expected.iter().len(), "{run}");
        for (finding, (code, words)) in findings.iter().zip(expected) {
            assert!(finding["code"] == code && finding["summary"].as_str().unwrap().contains(words), "{run}");
        }
    }
}

#[test]
fn a_chain_names_the_group_of_a_kind_that_two_groups_have() {
    let failed = json!({"conditions": [{"type": "Ready", "status": "False", "reason": "Failed",
        "message": "the disk is full", "lastTransitionTime": "2024-05-01T10:00:00Z"}]});
    let store = |group: &str| {
        json!({"apiVersion": format!("{group}/v1"), "kind": "Store", "status": failed,
            "metadata": {"name": "db", "namespace": "shop", "uid": group, "creationTimestamp": "2024-05-01T09:00:00Z"}})
    };
    let user = Client::offline();
    user.write("one.json", store("a.example").to_string());
    user.operand("why -A --from one.json").exits(1).says("Object   Store shop/db");
    user.write("two.json", json!([store("a.example"), store("b.example")]).to_string());
    let run = user.operand("why store.b.example/db -n shop --from two.json").exits(1);
    run.says("Object   Store.b.example shop/db").never_says("a.example");
    user.operand("why -A --from two.json -o markdown").exits(1).says("`a.example/v1`").says("`b.example/v1`");
}
