//! What is passed on, a recording or a report, holds no credential and nothing of other objects.

use base64::prelude::*;
use serde_json::{Value, json};

use crate::support::{Client, Plane, Run, eventually};

/// A recording's text, with the Helm records in it unpacked.
pub fn unpacked(owner: &Client, file: &str) -> String {
    let mut text = owner.program("gzip").args(["-dc", file]).run().stdout;
    for packed in regex::Regex::new(r"(H4sI|SDRzS)[\w+/=]+").unwrap().find_iter(&text.clone()) {
        let mut bytes = BASE64_STANDARD.decode(packed.as_str()).unwrap();
        if bytes.starts_with(b"H4sI") {
            bytes = BASE64_STANDARD.decode(bytes).unwrap();
        }
        text += &std::io::read_to_string(flate2::read::GzDecoder::new(&bytes[..])).unwrap();
    }
    text
}

/// Every credential in these tests begins with `LEAK_`.
#[track_caller]
fn assert_lacks(text: &str, words: &[&str]) {
    for word in words.iter().copied().chain(["LEAK_", "TEVBS1"]) {
        let around = |at: usize| &text[text.floor_char_boundary(at.saturating_sub(300))..at + word.len()];
        assert_eq!(text.find(word).map(around), None, "it holds {word}");
    }
}

fn alarms(run: &Run) -> Vec<[Value; 4]> {
    let findings = run.json()["findings"].as_array().unwrap().clone();
    let alarms = findings.iter().filter(|finding| finding["severity"] != "info");
    alarms.map(|finding| ["code", "certainty", "object", "fields"].map(|key| finding[key].clone())).collect()
}

fn deployment(name: &str, container: Value) -> Value {
    let mut main = json!({"name": "main", "image": "app:1"});
    json_patch::merge(&mut main, &container);
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": {"replicas": 0,
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [main]}}}})
}

/// The Bazaar `main` of this group, which fails with these words. Gives the ownerReferences of its children.
fn failing_bazaar(admin: &Client, group: &str, spec: Value, message: &str) -> Value {
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("bazaars.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": "Bazaar", "plural": "bazaars"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": open}}]}});
    admin.feed("apply", &crd.to_string());
    let condition = json!({"type": "Ready", "status": "False", "reason": "Error", "message": message});
    let bazaar = json!({"apiVersion": format!("{group}/v1"), "kind": "Bazaar", "metadata": {"name": "main"}, "spec": spec,
        "status": {"conditions": [condition]}});
    admin.feed("apply", &bazaar.to_string());
    let uid = &admin.get(&format!("bazaars.{group}/main"))["metadata"]["uid"];
    json!([{"apiVersion": bazaar["apiVersion"], "kind": "Bazaar", "name": "main", "uid": uid, "controller": true}])
}

fn create_child(admin: &Client, owners: &Value, mut child: Value) {
    child["metadata"]["ownerReferences"] = owners.clone();
    admin.feed("apply", &child.to_string());
}

/// Three repeats of each error, as logrus writes them.
fn log(namespace: &str, errors: &[(&str, &str)]) -> String {
    let mut log = String::new();
    for age in [40, 20, 0] {
        let time = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(age);
        for (name, error) in errors {
            log +=
                &format!("time=\"{time}\" level=error msg=failed error={error:?} name={name} namespace={namespace}\n");
        }
    }
    log
}

#[test]
fn reports_and_recordings_hold_no_credential() {
    let admin = Plane::shared().namespace("leak-credentials");
    let spec = json!({"adminPassword": "LEAK_spec", "passwordSecretRef": {"name": "db", "key": "password"}});
    let message = "cannot connect to postgres://app:LEAK_condition@db:5432/orders, nor with LEAK_bare";
    let owners = failing_bazaar(&admin, "credentials.example.com", spec, message);
    let main = json!({"env": [{"name": "DB_PASSWORD", "value": "LEAK_spec"}], "args": ["--api-key", "LEAK_flag"]});
    create_child(&admin, &owners, deployment("web", main));
    let child = |kind: &str, name: &str| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
    let (mut secret, mut settings) = (child("Secret", "db"), child("ConfigMap", "settings"));
    secret["stringData"] = json!({"password": "LEAK_stored", "a": "LEAK_bare"});
    settings["data"] = json!({"app.yaml": "db:\n  host: kept-host\n  password: LEAK_file\n"});
    create_child(&admin, &owners, secret);
    create_child(&admin, &owners, settings);
    let quoted = format!(
        "disk is full: apiVersion: v1\ndata:\n  a: {}\nkind: Secret\nstringData:\n  b: LEAK_yaml\n",
        BASE64_STANDARD.encode("LEAK_data")
    );
    admin.write("operator.log", log("leak-credentials", &[("main", "dial amqp://a:LEAK_log@mq"), ("main", &quoted)]));
    let refused = json!({"stage": "ResponseComplete", "verb": "patch", "requestURI": "/", "user": {"username": "a"},
        "objectRef": {"resource": "deployments", "namespace": "leak-credentials", "name": "web"},
        "responseStatus": {"code": 500, "message": "kept-refusal"}, "requestObject": {"spec": {"token": "LEAK_audit"}}});
    admin.write("audit.log", refused.to_string());
    let next = deployment("web", json!({"env": [{"name": "DB_PASSWORD", "value": "LEAK_next"}]}));
    admin.write("next.json", next.to_string());

    let bazaar = "bazaars.credentials.example.com/main";
    let subject = format!("{bazaar} --logs operator.log --audit-log audit.log");
    let report = admin.operand(&format!("why {subject} -o markdown")).exits(1).says("postgres://app:<masked ");
    assert_lacks(&report.says("disk is full").to_string(), &[]);
    assert_lacks(&admin.operand("why -o markdown").exits(1).says("nor with").to_string(), &[]);
    let subject = format!("{subject} -f next.json");
    assert_lacks(&admin.operand(&format!("why {subject} -o markdown")).exits(1).to_string(), &[]);

    admin.operand(&format!("record bazaar.gz {subject} --watch-for 0")).ok().never_says("disagree");
    let text = unpacked(&admin, "bazaar.gz");
    assert_lacks(&text, &[]);
    for kept in ["kept-host", "kept-refusal", "disk is full", r#""passwordSecretRef":{"key":"password","name":"db"}"#] {
        assert!(text.contains(kept), "it lacks {kept}");
    }
    let mask = regex::Regex::new(r#""adminPassword":"(<masked \w+>)""#).unwrap().captures(&text).unwrap();
    assert!(text.contains(&format!(r#""name":"DB_PASSWORD","value":"{}""#, &mask[1])), "equal values stay equal");
    let live = admin.operand(&format!("why {subject} -o json"));
    assert_eq!(alarms(&admin.offline_on("bazaar.gz", "why -o json")), alarms(&live));
    admin.offline_on("bazaar.gz", "diff deploy/web").exits(1).says("DB_PASSWORD");

    admin.operand("record all.gz --watch-for 0").ok();
    let again = unpacked(&admin, "all.gz");
    assert_lacks(&again, &[&mask[1]]);

    // Here the mask stands inside a longer string.
    admin.kubectl("delete configmap settings").ok();
    admin.operand("repair restore configmap/settings --recording bazaar.gz --yes").exits(2).says("a mask stands");
    admin.kubectl("get configmap settings").exits(1);
}

#[test]
fn a_recording_holds_nothing_of_other_objects() {
    let plane = Plane::fresh().with_kubelet();
    let (admin, other, home) =
        (plane.namespace("leak-others"), plane.namespace("leak-payroll"), plane.namespace("leak-operators"));
    let owners = failing_bazaar(&admin, "others.example.com", json!({}), "it is out of stock");
    create_child(&admin, &owners, deployment("web", json!({})));
    let mut operator = deployment("till-operator", json!({}));
    operator["spec"]["template"]["spec"]["serviceAccountName"] = "till-operator".into();
    operator["spec"]["replicas"] = 1.into();
    home.kubectl("create serviceaccount till-operator").ok();
    home.feed("apply", &operator.to_string());
    let followed = log("leak-others", &[("main", "kept-line for mysql://a:LEAK_line@db"), ("neighbour", "is late")]);
    plane.log("leak-operators", "till-operator", "main", &(followed + &log("leak-payroll", &[("payroll", "is late")])));
    eventually("the operator runs", || home.get("deploy/till-operator")["status"]["readyReplicas"] == 1);
    home.kubectl("create clusterrole leak-bazaars --verb=update --resource=bazaars.others.example.com/status").ok();
    home.kubectl(
        "create clusterrolebinding leak-bazaars --clusterrole=leak-bazaars --serviceaccount=leak-operators:till-operator",
    )
    .ok();
    home.kubectl("create clusterrolebinding leak-payroll --clusterrole=view --serviceaccount=leak-payroll:default")
        .ok();
    for (tenant, name) in [(&other, "payroll"), (&home, "payroll-operator"), (&admin, "neighbour")] {
        tenant.feed("apply", &deployment(name, json!({})).to_string());
        let bazaar = json!({"apiVersion": "others.example.com/v1", "kind": "Bazaar", "metadata": {"name": name}});
        tenant.feed("apply", &bazaar.to_string());
    }
    for (name, message) in [("web", "kept-event"), ("neighbour", "of the neighbour")] {
        let about = json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "leak-others", "name": name});
        let event = json!({"metadata": {"name": name}, "involvedObject": about, "message": message});
        admin.api("POST", "/api/v1/namespaces/{ns}/events").body(event).ok();
    }
    let own = log("leak-others", &[("main", "kept-error"), ("neighbour", "is closed")]);
    admin.write("operator.log", own + &log("leak-payroll", &[("main", "payroll is late")]));
    let next = ["web", "neighbour"].map(|name| deployment(name, json!({"image": format!("{name}:2")})).to_string());
    admin.write("next.json", next.join("\n"));

    let subject = "bazaars.others.example.com/main --logs operator.log -f next.json";
    let recorder = admin.command(&format!("record bazaar.gz {subject}")).spawn();
    eventually("it is recording", || recorder.stderr().contains("Recording to"));
    admin.kubectl("label deploy neighbour changed=yes").ok();
    create_child(&admin, &owners, deployment("latecomer", json!({})));
    eventually("the new child is in the file", || unpacked(&admin, "bazaar.gz").contains("latecomer"));
    recorder.signal("INT");
    recorder.wait().ok().never_says("disagree");
    let text = unpacked(&admin, "bazaar.gz");
    assert_lacks(&text, &["payroll", "neighbour"]);
    for kept in ["kept-event", "kept-error", "kept-line", "web:2"] {
        assert!(text.contains(kept), "it lacks {kept}");
    }
    let (live, replayed) =
        (admin.operand(&format!("why {subject} -o json")), admin.offline_on("bazaar.gz", "why -o json"));
    assert_eq!(alarms(&replayed), alarms(&live));
    assert_eq!(replayed.json()["operators"][0]["object"]["name"], "till-operator");
    admin.offline_on("bazaar.gz", "why deploy/neighbour").exits(2).says("not in the archive").never_says("not found");
    let kind = admin.offline_on("bazaar.gz", "why deploy -o json").json();
    assert!(kind["unchecked"].as_array().unwrap().iter().any(|gap| gap["what"].to_string().contains("deployments")));

    admin.operand("record namespace.gz --logs operator.log --watch-for 0").ok().never_says("disagree");
    let text = unpacked(&admin, "namespace.gz");
    assert_lacks(&text, &["payroll"]);
    assert!(text.contains("of the neighbour") && text.contains("till-operator"));
    admin.offline_on("namespace.gz", "why deploy/nothing").exits(2).says("not found");
}

#[test]
fn a_helm_record_in_a_config_map_is_masked_as_one_in_a_secret_is() {
    let admin = Plane::shared().namespace("leak-helm");
    admin.write("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    let documents = [
        "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {a: '{{ .Values.a }}'}}",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: kept-value, password: LEAK_map}}",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: unrelated}, data: {a: b}}",
    ];
    admin.write("chart/templates/all.yaml", documents.join("\n---\n"));
    let install = admin.program("helm").words("install shop ./chart --set a=LEAK_secret,unused=LEAK_value");
    install.env("HELM_DRIVER", "configmap").run().ok();

    admin.operand("fields configmap/sh.helm.release.v1.shop.v1").ok().says("<masked ").never_says("H4sI");
    admin.operand("record namespace.gz --watch-for 0").ok();
    assert_lacks(&unpacked(&admin, "namespace.gz"), &[]);
    admin.operand("record one.gz configmap/settings --watch-for 0").ok();
    assert_lacks(&unpacked(&admin, "one.gz"), &["unrelated"]);
    admin.offline_on("one.gz", "fields configmap/settings").ok().says("kept-value");
    admin.offline_on("one.gz", "diff configmap/settings").ok();
}

#[test]
fn masks_change_no_finding() {
    let admin = Plane::shared().namespace("leak-replay");
    let owners = failing_bazaar(&admin, "replay.example.com", json!({"password": "LEAK_spec"}), "it is closed");
    let spec = json!({"type": "object", "properties": {"password": {"type": "string", "maxLength": 16}},
        "x-kubernetes-validations": [{"rule": "size(self.password) < 16"}]});
    let path = "/spec/versions/0/schema/openAPIV3Schema/properties";
    let patch = json!([{"op": "add", "path": path, "value": {"spec": spec}}]).to_string();
    admin.program("kubectl").words("patch crd bazaars.replay.example.com --type json -p").args([patch]).run().ok();
    let mut web = deployment("web", json!({"args": ["--token=LEAK_flag"]}));
    create_child(&admin, &owners, web.clone());
    admin.write("same.json", web.to_string());
    web["spec"]["selector"]["matchLabels"]["tier"] = "a".into();
    web["spec"]["template"]["metadata"]["labels"]["tier"] = "a".into();
    admin.write("next.json", web.to_string());

    let subject = "bazaars.replay.example.com/main -f next.json";
    admin.operand(&format!("record bazaar.gz {subject} --watch-for 0")).ok().never_says("disagree");
    assert_lacks(&unpacked(&admin, "bazaar.gz"), &[]);
    let live = admin.operand(&format!("why {subject} -o json")).says("immutable-field");
    for words in ["why -o json", "why bazaars.replay.example.com/main -f next.json -o json"] {
        assert_eq!(alarms(&admin.offline_on("bazaar.gz", words)), alarms(&live));
    }
    admin.offline_on("bazaar.gz", "diff -f same.json").never_says("LEAK_");
}

#[test]
fn a_secret_that_nothing_refers_to_is_masked_where_it_is_quoted() {
    let admin = Plane::shared().namespace("leak-quoted");
    admin.kubectl("create secret generic db --from-literal=a=LEAK_bare --from-literal=b=sunshine").ok();
    failing_bazaar(&admin, "quoted.example.com", json!({"motto": "sunshine"}), "no login as LEAK_bare or a/sunshine");
    let bazaar = "bazaars.quoted.example.com/main";
    assert_lacks(&admin.operand(&format!("why {bazaar} -o markdown")).says("no login").to_string(), &["sunshine"]);
    for (file, subject) in [("one.gz", bazaar), ("all.gz", "")] {
        admin.operand(&format!("record {file} {subject} --watch-for 0")).ok().never_says("disagree");
        assert_lacks(&unpacked(&admin, file), &["sunshine"]);
    }

    let mut crd = admin.get("crd bazaars.quoted.example.com");
    crd["metadata"] = json!({"name": "bazaars.quoted.example.com"});
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] =
        json!({"spec": {"type": "object", "properties": {"motto": {"type": "string", "enum": ["rain"]}}}});
    admin.write("crd.json", crd.to_string());
    admin.operand("crds -f crd.json").says("sunshine");
    admin.operand("crds -f crd.json -o markdown").says("motto").never_says("sunshine");

    let ui = admin.program("kubectl").words(&format!("operand {bazaar}")).terminal(120, 30);
    ui.wait_until("the diagnosis is final", |screen| {
        screen.contains("no login") && !screen.contains("Looking for") && !screen.contains("Still reading")
    });
    ui.keys("1").wait_for("c copy").keys("c").wait_for("Copied");
    let copied = ui.clipboard().unwrap();
    assert!(copied.contains("## 1.") && copied.contains("no login"), "{copied}");
    assert_lacks(&copied, &["sunshine"]);
}

#[test]
fn labels_and_files_record_only_their_families() {
    let admin = Plane::shared().namespace("leak-sets");
    let owners = failing_bazaar(&admin, "sets.example.com", json!({}), "it is closed");
    create_child(&admin, &owners, deployment("web", json!({})));
    admin.kubectl("label bazaars.sets.example.com/main team=a").ok();
    admin.feed("apply", &deployment("neighbour", json!({})).to_string());
    admin.kubectl("create configmap payroll").ok();
    let numeric = json!({"env": [{"name": "DB_PASSWORD", "value": 918_273_645}]});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": 918_273_645}});
    admin.write("next.json", format!("{}\n{secret}", deployment("web", numeric)));
    admin.operand("why -f next.json -o markdown").says("is invalid: expected string").never_says("918273645");

    for (file, subject) in [("labels.gz", "-l team=a"), ("files.gz", "-f next.json")] {
        admin.operand(&format!("record {file} {subject} --watch-for 0")).ok().never_says("disagree");
        assert_lacks(&unpacked(&admin, file), &["neighbour", "payroll", "918273645"]);
        let live = admin.operand(&format!("why {subject} -o json"));
        assert_eq!(alarms(&admin.offline_on(file, "why -o json")), alarms(&live));
        admin.offline_on(file, "tree bazaars.sets.example.com/main").says("web");
        admin.offline_on(file, "why deploy/neighbour").exits(2).says("not in the archive");
    }
}
