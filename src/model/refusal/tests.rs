use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use serde_json::json;

use super::*;

/// Every recorded message: its version's minor number, its name and its text.
fn recorded() -> Vec<(u32, String, String)> {
    let entries = |dir: &Path| -> Vec<PathBuf> {
        fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
    };
    let files = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/api-errors"))
        .into_iter()
        .flat_map(|dir| entries(&dir));
    let read = |file: PathBuf| {
        let minor = file.parent()?.extension()?.to_str()?.parse().ok()?;
        let name = file.file_name()?.to_str()?.strip_suffix(".txt")?.to_owned();
        Some((minor, name, fs::read_to_string(&file).ok()?.trim_end().to_owned()))
    };
    let all: Vec<_> = files.filter_map(read).collect();
    assert!(all.len() > 130, "only {} recorded messages", all.len());
    all
}

fn message(minor: u32, name: &str) -> String {
    recorded().into_iter().find(|found| found.0 == minor && found.1 == name).map(|found| found.2).unwrap_or_default()
}

/// `object: cause`, without what differs between versions.
fn gist(refusal: &Refusal) -> String {
    let Named { kind, resource, namespace, name, .. } = &refusal.object;
    let object: Vec<_> = [kind.as_ref().or(resource.as_ref()), namespace.as_ref(), name.as_ref()]
        .into_iter()
        .flatten()
        .cloned()
        .collect();
    let list = |items: Vec<String>| items.join(", ");
    let cause = match &refusal.cause {
        RefusalKind::Invalid(errors) => list(
            errors
                .iter()
                .flat_map(|error| error.paths().into_iter().map(|path| format!("{:?} {path}", error.problem)))
                .collect(),
        ),
        RefusalKind::ApplyConflict(conflicts) => {
            list(conflicts.iter().map(|conflict| format!("{} {}", conflict.manager, conflict.path)).collect())
        }
        RefusalKind::Forbidden { user, access } => {
            format!("{user} {} {}/{}", access.verb, access.group, access.resource)
        }
        RefusalKind::Escalation { missing, .. } => {
            list(missing.iter().map(|access| format!("grant {} {}", access.verb, access.resource)).collect())
        }
        RefusalKind::WebhookFailed { webhook, call } => format!("{webhook} {:?} {:?}", call.failure, call.service),
        RefusalKind::ConversionFailed(call) => format!("conversion {:?} {:?}", call.failure, call.service),
        other => format!("{other:?}"),
    };
    format!("{}: {cause}", object.join("/")).replace('"', "")
}

fn gists(text: &str) -> Vec<String> {
    Refusal::find_all(text).iter().map(gist).collect()
}

fn expected(minor: u32, name: &str) -> &'static str {
    match name {
        "admission-policy-denied" => {
            "deployments/web: Denied { by: Policy { name: max-replicas, binding: Some(max-replicas-binding) }, reason: failed expression: object.spec.replicas <= 1 }"
        }
        "annotation-too-long" => "ConfigMap/big: TooLong .metadata.annotations",
        "apply-conflict-many" if minor == 25 => {
            ": kubectl-edit .spec.replicas, my-operator .spec.template.spec.containers[name=app].imagePullPolicy"
        }
        "apply-conflict-many" => {
            ": kubectl-edit .spec.replicas, my-operator .spec.template.spec.containers[name=app].image, my-operator .spec.template.spec.containers[name=app].imagePullPolicy"
        }
        "apply-conflict-one" => ": kubectl-edit .spec.replicas",
        "apply-uid-gone" => "configmaps/gone: Gone",
        "apply-unknown-field" => "Deployment/typo: Unknown .spec.replicass",
        "cel-immutable" => "Cluster/main: Immutable .spec.storageClass",
        "conversion-webhook" => "Cluster: conversion NoEndpoints Some((default, webhook-service))",
        "immutable-clusterip" => "Service/web: Immutable .spec.clusterIPs[0]",
        "immutable-configmap" => "ConfigMap/frozen: Immutable .data",
        "immutable-job-template" => "Job/migrate: Immutable .spec.template",
        "immutable-pvc" => "PersistentVolumeClaim/data: Immutable .spec.storageClassName",
        "immutable-roleref" => "RoleBinding/web: Immutable .roleRef",
        "immutable-selector" => "Deployment/web: Immutable .spec.selector",
        "json-patch-test-failed" => ": Rejected",
        "managedfields-removed-version" => ": RemovedVersion { stored: false }",
        "optimistic-lock" => "deployments/web: Modified",
        "pod-changed-field" if minor == 34 => "Pod/cassandra-0: Immutable .spec.env[0].value",
        "pod-changed-field" => "Pod/cassandra-0: Immutable .spec.containers[0].env[0].value",
        "pod-dropped-field" => "Pod/cassandra-0: Immutable .spec.os",
        "pod-dropped-preemptionpolicy" => "Pod/cassandra-0: Immutable .spec.preemptionPolicy",
        "pvc-shrink" => "PersistentVolumeClaim/data: Immutable .spec.resources.requests.storage",
        "quota-exceeded" => "secrets/tls: QuotaExceeded { quota: limits, requested: [(secrets, 1)] }",
        "quota-must-specify" => "pods/p: QuotaUnspecified { quota: limits, resources: [requests.cpu] }",
        "rbac-escalation" => "roles/operand: grant get secrets, grant list secrets",
        "rbac-forbidden-cluster" => "statefulsets: system:serviceaccount:demo:my-operator list apps/statefulsets",
        "rbac-forbidden-subresource" => {
            "deployments/demo/web: system:serviceaccount:demo:my-operator patch apps/deployments/status"
        }
        "rbac-forbidden" => "deployments/demo/web: system:serviceaccount:demo:my-operator patch apps/deployments",
        "schema-type-mismatch-apply" | "schema-type-mismatch" => {
            "Cluster/main: WrongType { expected: string } .spec.maintainers[0]"
        }
        "statefulset-forbidden" => "StatefulSet/db: Immutable .spec",
        "stored-in-removed-version" => ": RemovedVersion { stored: true }",
        "stored-versions" => "CustomResourceDefinition/clusters.example.com: Other .status.storedVersions[0]",
        "strategic-merge-on-cr" => ": UnsupportedPatch",
        "strict-decoding-cr" => "Cluster: Unknown .spec.sizee",
        "strict-decoding-create" => "Deployment: Unknown .spec.replicass",
        "strict-decoding-patch" => ": Unknown .spec.sizee",
        "type-mismatch-builtin" => "Deployment: WrongType { expected: int32 } .spec.replicas",
        "update-without-resourceversion" => "clusters/main: Other .metadata.resourceVersion",
        "webhook-bad-certificate" => ": cert.example.com Certificate None",
        "webhook-denied" => ": Denied { by: Webhook(deny.example.com), reason: replicas must be odd }",
        "webhook-no-endpoints" => ": dead.example.com NoEndpoints Some((default, webhook-service))",
        "webhook-no-service" => ": nosvc.example.com NoService Some((default, missing))",
        "webhook-refused" => ": refused.example.com Refused None",
        _ => "a message without an expectation",
    }
}

/// The ways in which clients and loggers pass a message on.
fn wrapped(message: &str) -> Vec<String> {
    let python = |text: &str| {
        format!(
            "'{}'",
            text.replace('\\', r"\\")
                .replace('\'', r"\'")
                .replace('\n', r"\n")
                .replace('\t', r"\t")
                .replace('\u{a0}', r"\xa0")
        )
    };
    let status = format!(r#"{{"kind":"Status","message":{},"reason":"Invalid","code":422}}"#, json!(message));
    let zap = json!({"error": format!("sync: {message}"), "level": "error", "stacktrace": "main.run\n\tmain.go:1"})
        .to_string();
    vec![
        message.to_owned(),
        message.replace('\n', "\r\n"),
        json!({"log": zap}).to_string(),
        zap.replace('<', r"\u003c"),
        format!("HTTP response body: {status}\n"),
        json!({"msg": format!("Failed to patch object: b{}", python(&status))}).to_string(),
        format!("APIError: ({0}, {{'kind': 'Status', 'message': {0}, 'reason': 'Invalid'}})", python(message)),
        format!(
            "Message: {message}. Received status: Status(code=422, message={message}, metadata=ListMeta(), reason=Invalid).\n\tat a.B.c(B.java:1)"
        ),
        format!("Api(ErrorResponse {{ status: \"Failure\", message: {message:?}, reason: \"Invalid\", code: 422 }})"),
        format!("\"Sync failed\" err=<\n\t{}\n > key=\"a\"", message.replace('\n', "\n\t")),
    ]
}

#[test]
fn every_recorded_message_is_read_in_every_wrapping() {
    let mut wrong = Vec::new();
    for (minor, name, text) in recorded() {
        let misread = wrapped(&text).into_iter().enumerate().find(|(_, text)| gists(text) != [expected(minor, &name)]);
        wrong.extend(misread.map(|(index, text)| format!("1.{minor} {name} in wrapping {index}: {:?}", gists(&text))));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn wrappers_name_the_object() {
    let conflict =
        r#"Apply failed with 1 conflict: conflict with "hpa" with subresource "scale" using apps/v1: .spec.replicas"#;
    for wrapper in [
        "Deployment/shop/web dry-run failed (Conflict): ",
        "UPGRADE FAILED: conflict occurred while applying object shop/web apps/v1, Kind=Deployment: ",
        "could not apply (apps/v1, Kind=Deployment) shop/web: ",
        "cannot apply Deployment shop/web: ",
        "GroupVersionKind: \"apps/v1, Kind=Deployment\"\nName: \"web\", Namespace: \"shop\"\nfor: \"x.yaml\": ",
    ] {
        assert_eq!(gists(&format!("{wrapper}{conflict}")), ["Deployment/shop/web: hpa .spec.replicas"], "{wrapper}");
    }
    let fabric8 = format!(
        "PATCH at: https://h/apis/apps/v1/namespaces/shop/deployments/web?fieldManager=shopper&force=false. Message: {conflict}."
    );
    assert_eq!(gists(&fabric8), ["deployments/shop/web: hpa .spec.replicas"]);
    assert_eq!(Refusal::parse(&fabric8).and_then(|refusal| refusal.manager).as_deref(), Some("shopper"));
}

#[test]
fn neighbouring_messages_are_read() {
    for (text, want) in [
        (
            r#"Error creating: pods "a-1" is forbidden: violates PodSecurity "restricted:latest": runAsNonRoot != true"#,
            "pods/a-1: Denied { by: PodSecurity(restricted:latest), reason: runAsNonRoot != true }",
        ),
        (
            r#"pods "a" is forbidden: [maximum cpu usage per Container is 1, but limit is 2]"#,
            "pods/a: Denied { by: LimitRange, reason: maximum cpu usage per Container is 1, but limit is 2 }",
        ),
        (
            "admission webhook \"k.svc\" denied the request: \n\nresource Deployment/a/b was blocked\n\nneed-team:\n  check: no",
            "Deployment/a/b: Denied { by: Webhook(k.svc), reason: resource Deployment/a/b was blocked need-team: check: no }",
        ),
        (
            r#"for name: "a" namespace: "" from "": no matches for kind "CronJob" in version "batch/v1beta1""#,
            "CronJob/a: NotServed",
        ),
        ("failed to list *v1beta1.CronJob: the server could not find the requested resource", "CronJob: NotServed"),
        (
            r#"pods "a" is forbidden: status unknown for quota: q, resources: cpu,pods"#,
            "pods/a: QuotaUncounted { quota: q }",
        ),
        (
            r#"Db "a" is invalid: [spec.a: Internal error: no answer, spec.b: Too short: must be at least 2 bytes]"#,
            "Db/a: Other .spec.a, Other .spec.b",
        ),
        (
            r#"secrets "a" is forbidden: unable to create new content in namespace b because it is being terminated"#,
            "secrets/b/a: NamespaceTerminating",
        ),
        (
            r#"Service "a" in namespace "b" exists and cannot be imported into the current release: invalid ownership metadata"#,
            "Service/b/a: ForeignToRelease",
        ),
        ("etcdserver: request is too large", ": TooLarge"),
        (
            r#"INFO KubeAPIWarningLogger unknown field "status.phase""#,
            ": Pruned(FieldPath([Field(status), Field(phase)]))",
        ),
        (
            "The Job \"a\" is invalid: \n* spec.selector: Required value\n* spec.completions: Invalid value: 2: field is immutable",
            "Job/a: Required .spec.selector, Immutable .spec.completions",
        ),
        (
            r#"Job.batch "a" is invalid: spec.template: Invalid value: core.PodTemplateSpec{ObjectMeta:v1.ObjectMeta{Name:"", Gen..."#,
            "Job/a: Immutable .spec.template",
        ),
        (
            "spec: Forbidden: updates to statefulset spec for fields other than 'replicas' are forbidden",
            "StatefulSet: Immutable .spec",
        ),
    ] {
        assert_eq!(gists(text), [want]);
    }
}

#[test]
fn several_refusals_in_one_text_are_kept_apart() {
    let text = format!("[{}, {}]", message(29, "immutable-selector"), message(29, "immutable-clusterip"));
    assert_eq!(gists(&text), [expected(29, "immutable-selector"), expected(29, "immutable-clusterip")]);
}

#[test]
fn ordinary_text_holds_no_refusal() {
    for text in [
        r#"Warning: would violate PodSecurity "restricted:latest": runAsNonRoot != true"#,
        r#"the password "x" is invalid: too short"#,
        "configmap already exists, patching it",
        r#"json: unknown field "colour""#,
    ] {
        assert_eq!(gists(text), [""; 0], "{text}");
    }
}

fn changes(text: &str, live: Option<&serde_json::Value>, minor: Option<u32>) -> Vec<RefusedChange> {
    let Some(RefusalKind::Invalid(errors)) = Refusal::parse(text).map(|refusal| refusal.cause) else {
        return Vec::new();
    };
    errors.iter().filter_map(|error| error.diff.as_ref()).flat_map(|diff| diff.changes(live, minor)).collect()
}

#[test]
fn the_sides_of_a_diff_follow_the_version_or_the_live_object() {
    let live = json!({"spec": {"preemptionPolicy": "PreemptLowerPriority"}});
    let want = [RefusedChange {
        path: FieldPath::of(["spec", "preemptionPolicy"]),
        live: Some("PreemptLowerPriority".into()),
        submitted: None,
    }];
    for (minor, _, text) in recorded().into_iter().filter(|(_, name, _)| name == "pod-dropped-preemptionpolicy") {
        assert_eq!(changes(&text, None, Some(minor)), want, "1.{minor}");
        assert_eq!(changes(&text, Some(&live), Some(34)), want, "1.{minor}");
        assert_eq!(changes(&text.replace('\n', " "), Some(&live), None), want, "1.{minor} on one line");
    }
}

#[test]
fn a_diff_without_parents_is_located_in_the_live_object() {
    let env = |name, value| json!({"env": [{"name": "OTHER", "value": "live-value"}, {"name": name, "value": value}]});
    let live = json!({"spec": {"containers": [env("SIZE", "1"), env("MODE", "live-value")]}});
    let paths: Vec<_> = changes(&message(34, "pod-changed-field"), Some(&live), None)
        .iter()
        .map(|change| change.path.to_string())
        .collect();
    assert_eq!(paths, [".spec.containers[1].env[1].value"]);
}

#[test]
fn secret_values_are_in_no_result() {
    let object = json!({"kind": "Secret", "data": {"password": "aHVudGVyMg"}}).to_string();
    for message in [
        format!(r#" "" is invalid: patch: Invalid value: {object:?}: strict decoding error: unknown field "dat""#),
        format!(r#" "" is invalid: patch: Invalid value: {}"#, object.trim_end_matches('}')),
        r#"Secret "a" is invalid: data[tls.crt]: Invalid value: "aHVudGVyMg": not PEM"#.to_owned(),
        r#"failed to create typed patch object (b/a; /v1, Kind=Secret): .stringData.pin: expected string, got &value.valueUnstructured{Value:aHVudGVyMg}"#.to_owned(),
        format!("error when applying patch:\n{object}\nto:\nResource: etcdserver: request is too large"),
    ] {
        for text in wrapped(&message) {
            let shown = format!("{:?} {}", Refusal::find_all(&text), masked(&text));
            assert!(!shown.contains("aHVudGVyMg"), "{shown}");
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn damaged_messages_never_panic(
        (text, other) in (prop::sample::select(recorded()), prop::sample::select(recorded())),
        cuts in any::<[prop::sample::Index; 2]>(),
        noise in r#"[\\"'{}\[\]:,\n é\u{a0}ux+-]{0,8}"#,
    ) {
        let start = text.2.chars().take(cuts[0].index(text.2.len()));
        let damaged: String = start.chain(noise.chars()).chain(other.2.chars().skip(cuts[1].index(other.2.len()))).collect();
        masked(&damaged);
        for refusal in Refusal::find_all(&damaged) {
            refusal.fields();
            prop_assert!(refusal.text.len() <= MAX_TEXT + 8);
        }
    }
}

#[test]
fn a_write_that_is_known_to_have_failed_is_a_refusal_in_any_words() {
    let causes = |description| -> Vec<_> {
        Refusal::of_release(description).into_iter().map(|it| (it.object.name.unwrap_or_default(), it.text)).collect()
    };
    let helm_3 = r#"Upgrade "a" failed: cannot patch "web" with kind Deployment:  "" is invalid: patch: Invalid value: "map[env:hunter2]": quantities must match && cannot patch "db" with kind Service: no such thing"#;
    let pair = |name: &str, text: &str| (name.to_owned(), text.to_owned());
    assert_eq!(causes(helm_3), [pair("web", "quantities must match"), pair("db", "no such thing")]);
    assert_eq!(causes(r#"Upgrade "a" failed: context deadline exceeded"#), []);

    let audited = |code, message| Refusal::of_audited_write(code, message, &Named::default()).map(|it| it.cause);
    assert_eq!(audited(403, r#"pods "p" is forbidden: not on Fridays"#), Some(RefusalKind::Other));
    assert_eq!(audited(500, "failed to convert new object"), Some(RefusalKind::Other));
    assert_eq!(audited(500, "etcdserver: leader changed"), None);
    assert_eq!(audited(404, r#"pods "p" not found"#), None);
    let denied = audited(422, r#"pods "p" is forbidden: policy 'x' with binding 'y' denied request: no such key"#);
    assert_eq!(
        denied,
        Some(RefusalKind::Denied { by: Denier::MutatingPolicy("x".into()), reason: "no such key".into() })
    );
}
