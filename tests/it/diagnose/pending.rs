//! What is pending although nothing stores it. The specs have the shapes that well-known operators use.

use kubectl_operand::analysis::desired::{DesiredSource, SyncState};
use kubectl_operand::analysis::diagnose::Verdict;
use kubectl_operand::analysis::diagnose::operator::WorkloadName;
use kubectl_operand::analysis::logs::Digest;
use kubectl_operand::model::yaml;
use serde_json::json;

use super::scene::Scene;

const OWNED: &str = "ownerReferences: [{apiVersion: x.example/v1, kind: Thing, name: t, uid: t, controller: true}]";

/// Its spec was changed an hour ago, and its operator says that all is well.
fn thing(spec: &str) -> String {
    format!(
        "{{apiVersion: x.example/v1, kind: Thing, metadata: {{name: t, generation: 2, managedFields: [
            {{manager: gitops, operation: Update, time: '2030-01-01T11:00:00Z', fieldsV1: {{'f:spec': {{}}}}}}]}},
          spec: {{{spec}}}, status: {{observedGeneration: 2, conditions: [{{type: Ready, status: 'True'}}]}}}}"
    )
}

fn set(name: &str, replicas: u8, pod: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: {name}, {OWNED}}},
          spec: {{replicas: {replicas}, template: {{spec: {{{pod}}}}}}},
          status: {{replicas: {replicas}, readyReplicas: {replicas}, availableReplicas: {replicas}, updatedReplicas: {replicas}}}}}"
    )
}

fn pod(name: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, {OWNED}}}, spec: {{{spec}}},
          status: {{phase: Running, conditions: [{{type: Ready, status: 'True'}}]}}}}"
    )
}

fn scene(objects: &[&str]) -> Scene {
    Scene::of(&objects.join("\n---\n"))
}

/// Each difference as `name path: before > after`, with the Pod template left out of the path.
fn changes(scene: &Scene) -> Vec<String> {
    let mut lines = Vec::new();
    for comparison in scene.pending() {
        assert!(comparison.applicable().is_err());
        for change in comparison.differences.iter().map(|difference| &difference.change) {
            let [before, after] = [change.before(), change.after()].map(|side| side.cloned().unwrap_or_default());
            let line = format!("{} {}: {before} > {after}", comparison.key().name, change.path);
            lines.push(line.replace(".spec.template.spec", "").replace("name=", "").replace('"', ""));
        }
    }
    lines
}

#[track_caller]
fn check(spec: &str, children: &[&str], expected: &[&str]) {
    assert_eq!(changes(&scene(&[&[thing(spec).as_str()], children].concat())), expected, "{spec}");
}

#[test]
fn an_embedded_template_is_compared_with_the_child_that_has_its_containers() {
    let child = set(
        "t-a",
        1,
        "nodeSelector: {zone: a}, containers: [{name: app, image: 'app:1', command: [sh, -c, 'exec app --port 1'],
           env: [{name: OWN, value: x}, {name: MODE, value: slow}], resources: {limits: {cpu: '1'}}}]",
    );
    let template = |pod: &str| format!("frontend: {{template: {{spec: {{{pod}}}}}}}");
    let same = "containers: [{name: app, image: 'app:1', args: [--port, '1'], env: [{name: MODE, value: slow}],
        resources: {limits: {cpu: 1000m}}}], nodeSelector: {zone: a}, tolerations: []";
    check(&template(same), &[&child], &[]);
    let other =
        "containers: [{name: app, image: 'new:2', env: [{name: MODE, value: fast}], resources: {limits: {cpu: 2}}},
        {name: proxy, image: 'proxy:1'}], nodeSelector: {zone: b}";
    let expected = [
        "t-a .containers[app].image: app:1 > new:2",
        "t-a .containers[app].resources.limits.cpu: 1 > 2",
        "t-a .containers[app].env[MODE]: {name:MODE,value:slow} > {name:MODE,value:fast}",
        "t-a .containers[proxy]: null > {image:proxy:1,name:proxy}",
        "t-a .nodeSelector: {zone:a} > {zone:b}",
    ];
    check(&template(other), &[&child], &expected);
}

#[test]
fn a_part_is_for_the_child_that_is_named_for_it() {
    let with = |name: &str, memory: &str| {
        format!("containers: [{{name: {name}, image: 'all:1', resources: {{requests: {{memory: {memory}}}}}}}]")
    };
    let (broker, keeper) = (set("t-broker", 3, &with("b", "1Gi")), set("t-entity-keeper", 1, &with("k", "2Gi")));
    let asks = |memory: &str| format!("resources: {{requests: {{memory: {memory}}}}}");
    let spec = format!(
        "broker: {{replicas: 5, {0}}}, entityKeeper: {{replicas: 1, {0}}}, backup: {{{1}}}",
        asks("2Gi"),
        asks("9Gi")
    );
    let expected = ["t-broker .containers[b].resources.requests.memory: 1Gi > 2Gi", "t-broker .spec.replicas: 3 > 5"];
    check(&spec, &[&broker, &keeper], &expected);
    // Nothing tells which of two unlike children these are for.
    check(&format!("replicas: 7, {}", asks("4Gi")), &[&broker, &keeper], &[]);
    check(&format!("entityKeeper: {{}}, {}", asks("2Gi")), &[&broker, &keeper], &expected[..1]);
}

#[test]
fn groups_with_the_same_container_are_told_apart_by_name() {
    let worker = |name: &str, tag: u8| pod(name, &format!("containers: [{{name: w, image: 'w:{tag}'}}]"));
    let group = |name: &str, replicas: u8, tag: u8| {
        format!(
            "{{groupName: {name}, replicas: {replicas}, template: {{spec: {{containers: [{{name: w, image: 'w:{tag}'}}]}}}}}}"
        )
    };
    let pods = [worker("t-gpu-x", 1), worker("t-gpu-large-x", 2), worker("t-gpu-large-y", 2)];
    let pods = pods.each_ref().map(String::as_str);
    let groups = |all: &[String]| format!("groups: [{}]", all.join(", "));
    check(&groups(&[group("gpu", 1, 1), group("gpu-large", 2, 2), group("idle", 0, 3)]), &pods, &[]);
    let expected = [
        "t .spec.groups[1].replicas: 2 > 1",
        "t .spec.groups[2].replicas: 0 > 2",
        "t-gpu-x .spec.containers[w].image: w:1 > w:2",
    ];
    let mut found = changes(&scene(
        &[&[&*thing(&groups(&[group("gpu", 1, 2), group("gpu-large", 1, 2), group("new", 2, 2)]))], &pods[..]].concat(),
    ));
    found.sort();
    assert_eq!(found, expected);
}

#[test]
fn a_version_is_paired_with_a_tag_of_its_form() {
    let runs = |image: &str| set("t", 1, &format!("containers: [{{name: c, image: '{image}'}}]"));
    check(
        "version: 3.8.0",
        &[&runs("k:0.45.0-k-3.7.1")],
        &["t .containers[c].image: k:0.45.0-k-3.7.1 > k:0.45.0-k-3.8.0"],
    );
    for fine in ["k:v3.8.0-alpine", "k:12.1", "k:latest", "k:3.7.1@sha256:0a"] {
        check("version: 3.8.0", &[&runs(fine)], &[]);
    }
}

#[test]
fn each_size_is_for_its_own_claims() {
    let claim = |name: &str, size: &str| {
        format!(
            "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: {name}, {OWNED}}},
              spec: {{resources: {{requests: {{storage: {size}}}}}}}, status: {{phase: Bound}}}}"
        )
    };
    let mounts = "volumes: [{persistentVolumeClaim: {claimName: t-1}}, {persistentVolumeClaim: {claimName: t-1-wal}}]";
    let member = pod("t-1", &format!("containers: [{{name: c}}], {mounts}"));
    let (data, wal) = (claim("t-1", "10Gi"), claim("t-1-wal", "1Gi"));
    check("storage: {size: 10240Mi}, walStorage: {size: 1Gi}", &[&member, &data, &wal], &[]);
    let expected = ["t-1-wal .spec.resources.requests.storage: 1Gi > 5Gi"];
    check("storage: {size: 10Gi}, walStorage: {size: 5Gi}", &[&member, &data, &wal], &expected);
}

#[test]
fn what_an_operator_makes_of_a_spec_is_not_pending() {
    let child = set("t", 6, "containers: [{name: c, image: 'mirror.example/db:1', resources: {limits: {cpu: '2'}}}]");
    let limit = |cpu: u8| format!("resources: {{limits: {{cpu: {cpu}}}}}");
    for spec in [
        "image: 'db:1', replicas: 3, shards: 2".to_owned(),
        "replicas: 1, autoscaling: {max: 9}".to_owned(),
        format!("enabled: false, {}", limit(1)),
        format!("{}, override: {{containers: [{{name: c, {}}}]}}", limit(1), limit(2)),
        "affinity: {antiAffinityType: preferred}, containers: [], values: {replicas: 1}".to_owned(),
    ] {
        check(&spec, &[&child], &[]);
    }
    let made_later = child.replace("metadata: {", "metadata: {creationTimestamp: '2030-01-01T11:30:00Z', ");
    check(&limit(1), &[&made_later], &[]);
    assert!(changes(&scene(&[&thing(&limit(1)).replace("eneration: 2", "eneration: 1"), &child])).is_empty());
}

#[test]
fn a_value_that_no_child_has_takes_the_tick_away() {
    let child = set("t", 1, "containers: [{name: c}]");
    let report = scene(&[&thing("env: [{name: A, value: b}]"), &child]).report_on("x.example", "Thing", "t");
    assert_eq!(report.verdict, Verdict::Unknown);
    assert!(report.summary.contains("that StatefulSet t seems to lack"), "{}", report.summary);
}

#[test]
fn a_change_of_a_moment_ago_is_under_way() {
    let (thing, child) = (thing("replicas: 3"), set("t", 1, "containers: [{name: c}]"));
    let state = |thing: &str| scene(&[thing, &child]).pending()[0].verdict();
    assert_eq!(state(&thing.replace("11:00:00", "11:59:59")), SyncState::UnderWay);
    assert_eq!(state(&thing), SyncState::Pending);
}

#[test]
fn a_sidecar_of_an_older_operator_is_pending() {
    let operator = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: op},
        spec: {template: {spec: {containers: [{name: proxy, image: 'proxy:0.9'}, {name: manager, image: 'op:1.10.0'}]}}}}";
    let with = |tag: &str| {
        let pod =
            format!("containers: [{{name: c, image: 'proxy:0.8'}}], initContainers: [{{name: s, image: 'op:{tag}'}}]");
        let mut scene = scene(&[&thing(""), &set("t", 1, &pod), operator]);
        scene.inputs.operator = Some("a/op".parse::<WorkloadName>().unwrap());
        changes(&scene)
    };
    assert_eq!(with("1.9.0"), ["t .initContainers[s].image: op:1.9.0 > op:1.10.0"]);
    assert!(with("1.10.0").is_empty() && with("1.11.0").is_empty());
}

#[test]
fn a_generation_that_waits_shows_what_changed_and_who_changed_it() {
    let mut scene = scene(&[&thing("mode: slow, size: large")]);
    let mut next = yaml::value(&thing("mode: fast, size: large").replace("generation: 2", "generation: 3")).unwrap();
    json_patch::merge(&mut next, &json!({"metadata": {"uid": "t", "namespace": "a", "resourceVersion": "2"}}));
    scene.change(1000, &next);
    assert_eq!(changes(&scene), ["t .spec.mode: slow > fast"]);
    assert!(scene.pending()[0].remarks[0].contains("by gitops"));
}

#[test]
fn an_audited_request_that_was_refused_is_shown() {
    let patched = |body: serde_json::Value| {
        let failing = thing("").replace("'True'", "'False'");
        let mut scene = scene(&[&failing, &set("t", 1, "containers: [{name: c}]")]);
        let event = json!({"stage": "ResponseComplete", "verb": "patch", "requestURI": "/t", "user": {"username": "system:serviceaccount:a:op"},
            "objectRef": {"resource": "statefulsets", "apiGroup": "apps", "namespace": "a", "name": "t"}, "requestObject": body,
            "responseStatus": {"code": 422, "message": "StatefulSet.apps \"t\" is invalid: spec: Forbidden: updates to \
                statefulset spec for fields other than 'replicas', 'template' are forbidden"},
            "stageTimestamp": scene.now});
        scene.inputs.audit = Some(Digest::of_audit_log(format!("{event}\n").repeat(3).as_bytes()).unwrap());
        let attempt = &scene.pending()[0];
        assert!(matches!(attempt.desired.source, DesiredSource::Attempt { .. }));
        assert_eq!(attempt.refusal.as_ref().unwrap().fields, [".spec.serviceName".parse().unwrap()]);
        changes(&scene)
    };
    let expected = ["t .spec.replicas: 1 > 2", "t .spec.serviceName: null > new"];
    assert_eq!(patched(json!({"spec": {"replicas": 2, "serviceName": "new", "$retainKeys": ["replicas"]}})), expected);
    let steps = json!([{"op": "replace", "path": "/spec/replicas", "value": 2}, {"op": "add", "path": "/spec/serviceName", "value": "new"}]);
    assert_eq!(patched(steps), expected);
}
