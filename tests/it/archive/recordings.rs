//! `record`, and reading what it wrote.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Case, Client, Plane, eventually};

fn unpacked(owner: &Client, file: &str) -> String {
    owner.program("gzip").args(["-dc", file]).run().stdout
}

#[test]
fn a_killed_recording_opens_and_an_interrupted_one_is_whole() {
    let admin = Plane::shared().namespace("record-killed");
    admin.kubectl("create configmap settings --from-literal mode=first").ok();
    let recorders = ["KILL", "INT", "TERM"]
        .map(|signal| (signal, admin.command(&format!("record {signal}.gz cm/settings")).spawn()));
    eventually("all are recording", || {
        recorders.iter().all(|(_, recorder)| recorder.stderr().contains("Recording to"))
    });
    let change = admin.api("PATCH", "/api/v1/namespaces/{ns}/configmaps/settings").manager("late-writer");
    change.body(r#"{"data": {"mode": "second"}}"#).ok();
    for (signal, recorder) in recorders {
        let file = format!("{signal}.gz");
        eventually("the change is in the file", || unpacked(&admin, &file).contains("late-writer"));
        recorder.signal(signal);
        recorder.wait().exits(if signal == "KILL" { -1 } else { 0 });
        let fields = admin.offline_on(&file, "fields cm/settings").ok().says("late-writer");
        assert_eq!(fields.stderr.contains("cut off"), signal == "KILL", "{fields}");
    }
}

#[test]
fn a_recording_holds_no_secret_value() {
    let admin = Plane::shared().namespace("record-secrets");
    let secret = |value: &str| {
        format!(
            "{{\"apiVersion\":\"v1\",\"kind\":\"Secret\",\"metadata\":{{\"name\":\"login\"}},\"stringData\":{{\"password\":\"{value}\"}}}}"
        )
    };
    admin.feed("apply", &secret("correct-horse"));
    admin.write("next.json", secret("battery-staple"));
    admin.write(
        "operator.log",
        format!(
            "E0101 00:00:00.000000 1 a.go:1] cannot update {}: the object has been modified\n",
            secret("logged-value")
        ),
    );
    for (file, words) in [("one.gz", "secret/login"), ("all.gz", "")] {
        admin.operand(&format!("record {file} {words} -f next.json --logs operator.log --watch-for 0")).ok();
        let text = unpacked(&admin, file);
        assert!(text.contains("login") && text.contains("cannot update"));
        for value in ["correct-horse", "Y29ycmVjdC1ob3JzZQ", "battery-staple", "YmF0dGVyeS1zdGFwbGU", "logged-value"] {
            assert!(!text.contains(value), "{file} holds {value}");
        }
        assert_eq!(admin.home().join(file).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    admin.operand("record shown.gz --show-secrets").exits(2).says("never holds Secret values");
}

#[test]
fn a_recorded_helm_release_keeps_its_manifests_and_loses_its_values() {
    for driver in ["secret", "configmap"] {
        let admin = Plane::shared().namespace(&format!("record-helm-{driver}"));
        admin.write("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
        let settings = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {mode: charted}\n";
        let login =
            "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {a: {{ .Values.a | quote }} }\n";
        admin.write("chart/templates/all.yaml", [settings, login].join("---\n"));
        admin.program("helm").words("install shop ./chart --set a=correct-horse").env("HELM_DRIVER", driver).run().ok();
        admin.api("PATCH", "/api/v1/namespaces/{ns}/configmaps/settings").body(r#"{"data": {"mode": "edited"}}"#).ok();
        admin.operand("record taken.gz cm/settings --watch-for 0").ok();

        admin.offline_on("taken.gz", "diff cm/settings").exits(1).says("Helm release").says("charted");
        let mut unpack = "gzip -dc taken.gz | jq -r '.. | .data?.release? | strings' | head -1 | base64 -d".to_owned();
        unpack += if driver == "secret" { " | base64 -d | gzip -d" } else { " | gzip -d" };
        admin.program("sh").args(["-c", &unpack]).run().ok().says("charted").never_says("correct-horse");
    }
}

#[test]
fn record_overwrites_nothing_and_leaves_nothing_when_it_fails() {
    let admin = Plane::shared().namespace("record-refusals");
    let precious = admin.write("precious", "mine");
    admin.operand("record precious --watch-for 0").exits(2).says("exists");
    assert_eq!(std::fs::read_to_string(precious).unwrap(), "mine");
    admin.operand("record new.gz cm/nothing").exits(2).says("not found");
    assert!(!admin.home().join("new.gz").exists());
}

#[test]
fn the_demo_and_a_recording_of_version_1_show_each_failure_and_spare_the_healthy() {
    let user = Client::offline();
    for (name, words) in [
        ("replace-drops-field", "ringstore/orders -n data"),
        ("shared-role-deleted", "edgeproxy/public -n edge"),
        ("children-not-updated", "workbench/team-a -n dev"),
        ("optimistic-lock", "pipeline/clicks -n streams"),
        ("merge-patch-list", "flowcluster/ingest -n flows"),
        ("crd-schema-drift", "-n apps"),
        ("fight-over-replicas", "workerpool/render -n jobs"),
        ("healthy-shared-ownership", "webapp/catalog -n retail"),
    ] {
        for source in [
            "--demo".to_owned(),
            format!("--from {}", crate::support::tests_path("data/recording-1.jsonl.gz").display()),
        ] {
            let run = user.operand(&format!("why {source} -o json {words}"));
            assert_eq!(Case::named(name).judge(&run), Ok(()), "{run}");
        }
    }
    let broker = |command: &str| user.operand(&format!("{command} --demo broker/invoices -n billing"));
    broker("why").exits(1).says("revision 2 of Helm release spool");
    broker("diff").exits(1).says("From .spec.version");
    broker("timeline").ok().says("removed right to");
}
