//! The timeline, and the change that a finding began with.

use kubectl_operand::analysis::diagnose::{self, Scope};
use kubectl_operand::analysis::family::Family;
use kubectl_operand::analysis::finding::ReadFrom;
use kubectl_operand::analysis::timeline::{self, Telling};
use kubectl_operand::model::object::{GroupKind, ObjectKey};
use kubectl_operand::ui::present;
use kubectl_operand::ui::present::timeline::Clock;
use serde_json::{Value, json};

use super::scene::Scene;
use crate::support::{Client, Plane};

const PATH: &str = "/api/v1/namespaces/{ns}/configmaps/c";

fn apply(client: &Client, manager: &str, data: Value) -> Value {
    let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": data});
    client.api("PATCH", PATH).apply(manager, body).ok()
}

fn patch(client: &Client, manager: &str, data: Value) -> Value {
    client.api("PATCH", PATH).manager(manager).body(json!({"data": data})).ok()
}

/// The story of an object's family, as the command prints it.
pub fn told(scene: &Scene, key: ObjectKey) -> Vec<String> {
    let view = scene.store.view(scene.now);
    let family = Family::of(&view, &key);
    let report = diagnose::why(&view, &Scope::Family(&family), &scene.inputs);
    let story =
        diagnose::story(&view, &family, &report, Telling { audit: scene.inputs.audit.as_ref(), ..Telling::default() });
    present::timeline::lines(&story, Clock::Utc, "").iter().map(ToString::to_string).collect()
}

/// The first line of each row about a change, oldest first, from the object's name on.
fn headlines(scene: &Scene, first: &Value) -> Vec<String> {
    let lines = told(scene, ObjectKey::of(first).unwrap()).into_iter();
    let titles = lines.filter_map(|line| Some(line.split_once("ConfigMap c ")?.1.to_owned()));
    titles.filter(|title| title.contains("changed")).collect()
}

#[test]
fn a_change_is_put_down_to_its_writer_only_as_far_as_managed_fields_allow() {
    let client = Plane::shared().namespace("timeline-authors");
    let first = apply(&client, "operator", json!({"a": "1", "b": "1", "c": "1"}));
    let mut scene = Scene::new(std::slice::from_ref(&first));
    scene.change(1000, &patch(&client, "tuner", json!({"a": "2"})));
    scene.change(1000, &patch(&client, "remover", json!({"b": null})));
    scene.change(1000, &patch(&client, "replacer", json!({"c": null, "d": "1"})));
    scene.relist(&patch(&client, "unseen", json!({"e": "1"})));
    let expected = [
        "changed by tuner (Update)",
        "changed by an unknown writer",
        "changed by replacer (Update)",
        "gap: changed while it was not watched",
    ];
    assert_eq!(headlines(&scene, &first), expected);

    let (view, key) = (scene.store.view(scene.now), ObjectKey::of(&first).unwrap());
    let versions = timeline::versions(&view, &key);
    let whole = present::timeline::between(&view, &versions[0].object, &versions[4].object, Default::default());
    let text: String = whole.iter().map(ToString::to_string).collect();
    assert!(["a", "b", "c", "d", "e"].iter().all(|name| text.contains(&format!(".data.{name}"))), "{text}");
}

#[test]
fn a_fight_folds_into_a_row_for_each_side() {
    let client = Plane::shared().namespace("timeline-folds");
    let first = apply(&client, "operator", json!({"a": "0"}));
    let mut scene = Scene::new(std::slice::from_ref(&first));
    for _ in 0..5 {
        scene.change(1000, &patch(&client, "one", json!({"a": "1"})));
        scene.change(1000, &patch(&client, "other", json!({"a": "2"})));
    }
    let expected = ["changed by one (Update), 5 times in 8s", "changed by other (Update), 5 times in 8s"];
    assert_eq!(headlines(&scene, &first), expected);
    assert_eq!(scene.verdicts(), ["field-fight ConfigMap/c"]);
}

/// Version 2 takes rights away, moves one to another role, renames an object, and has a newer CRD in `crds/`.
fn write_chart(admin: &Client, version: u32) {
    let pick = |old: &'static str, new: &'static str| if version == 1 { old } else { new };
    admin.write("chart/Chart.yaml", format!("{{apiVersion: v2, name: gear, version: {version}.0.0}}"));
    let spec = json!({"type": "object", "properties": {pick("size", "tier"): {"type": "string"}}});
    let schema = json!({"type": "object", "properties": {"spec": spec, "status": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "gears.story.example"},
        "spec": {"group": "story.example", "scope": "Namespaced", "names": {"kind": "Gear", "plural": "gears"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}]}});
    admin.write("chart/crds/gear.yaml", crd.to_string());
    let role = |name: &str, rules: &str| {
        format!(
            "{{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{name: {name}}}, rules: [{rules}]}}\n---\n\
            {{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: {name}}}, \
            roleRef: {{kind: Role, name: {name}}}, subjects: [{{kind: ServiceAccount, name: gear}}]}}"
        )
    };
    let own = "{apiGroups: [story.example], resources: [gears, gears/status], verbs: ['*']}";
    let (moved, sets) = ("{apiGroups: [''], resources: [pods], verbs: [get]}", pick("get, update", "get"));
    let documents = [
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: gear}}".to_owned(),
        "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {file: 'a=b {{ .Values.plain }} c'}}"
            .to_owned(),
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: settings-{version}}}}}"),
        role("gear", &format!("{own}, {{apiGroups: [apps], resources: [statefulsets], verbs: [{sets}]}}")),
        role(pick("old", "new"), moved),
        format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: gear}}, spec: {{selector: {{matchLabels: {{a: b}}}}, \
            template: {{metadata: {{labels: {{a: b}}}}, spec: {{serviceAccountName: gear, containers: [{{name: manager, image: 'gear:{version}', \
            args: ['--workers={{{{ .Values.workers }}}}', '--admin={{{{ .Values.password }}}}'], env: [{{name: API_TOKEN, value: '{{{{ .Values.other }}}}'}}]}}]}}}}}}}}"
        ),
    ];
    admin.write("chart/templates/all.yaml", format!("---\n{}", documents.join("\n---\n")));
}

#[test]
fn a_helm_upgrade_is_told_named_compared_and_recorded_without_its_passwords() {
    let admin = Plane::shared().namespace("timeline-helm");
    let values = |n: u32| format!("--set workers={n},password=LEAK_pw{n},plain=LEAK_file{n},other=LEAK_env{n}");
    let has_revision = |n: u32| {
        let path = r"{.metadata.annotations.deployment\.kubernetes\.io/revision}";
        admin.program("kubectl").words("wait deploy/gear").args([format!("--for=jsonpath={path}={n}")]).run().ok();
    };
    write_chart(&admin, 1);
    admin.helm(&format!("install shop chart {}", values(1))).ok();
    admin.wait_until_served("gears.story.example");
    has_revision(1);
    write_chart(&admin, 2);
    admin.helm(&format!("upgrade shop chart {}", values(2))).ok();
    has_revision(2);
    let message = r#"statefulsets.apps "main" is forbidden: User "system:serviceaccount:timeline-helm:gear" cannot update resource "statefulsets" in API group "apps" in the namespace "timeline-helm""#;
    let since = format!("{:.0}", jiff::Timestamp::now());
    let status =
        json!({"conditions": [{"type": "Ready", "status": "False", "message": message, "lastTransitionTime": since}]});
    let gear =
        json!({"apiVersion": "story.example/v1", "kind": "Gear", "metadata": {"name": "main"}, "status": status});
    admin.apply("gear", &gear.to_string());

    let right = "removed right to update statefulsets.apps in timeline-helm (ServiceAccount gear)";
    admin.operand("record story.gz gear/main --watch-for 0").ok().never_says("disagree");
    assert!(!crate::archive::leaks::unpacked(&admin, "story.gz").contains("LEAK_"));
    for from in ["", "--from story.gz"] {
        let story = admin.operand(&format!("timeline gear/main {from}")).ok();
        let story = story.says("Helm release shop revision 2, chart 1.0.0 → 2.0.0").says(right).never_says("pods");
        let story = story.says("left behind CRD gears.story.example: .spec.size").says("removed ConfigMap settings-1");
        let story = story.says("changed image of manager: gear:1 → 2").says("changed flag --workers: 1 → 2");
        story.says("changed value plain (masked)").says("rbac-denied began here").never_says("ScalingReplicaSet");
        admin.operand(&format!("why gear/main {from}")).exits(1).says("revision 2 of Helm release shop").says(right);
        for flags in ["--all", "--all -o json", "--revisions 1,2", "--revisions 2,1 -o json"] {
            admin.operand(&format!("timeline gear/main {flags} {from}")).ok().says("API_TOKEN").never_says("LEAK_");
        }
    }
    admin.operand("timeline gear/main --all").says("ScalingReplicaSet").says("changed value workers: 1 → 2");
    admin.operand("timeline gear/main --revisions 1,9").exits(2).says("It keeps 1, 2");

    let rules = r#"[{"apiGroups": ["story.example", "apps"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]"#;
    let viewer = Plane::shared().user_in("timeline-helm", rules);
    let part = viewer.operand("timeline gear/main --operator timeline-helm/gear").ok().says("gear:1 → 2");
    part.says("Not checked: the revisions of Helm release")
        .says("Not checked: the events in timeline-helm (forbidden)");

    admin.helm("rollback shop 1").ok();
    has_revision(3);
    let rows = admin.operand("timeline deploy/gear -o json").ok().json()["rows"].take();
    let last = |word: &str| rows.as_array().unwrap().iter().rfind(|row| row["type"] == word).unwrap();
    let (release, rollout) = (last("release"), last("rollout"));
    assert_eq!((&release["message"], &rollout["rollbackTo"]), (&json!("Rollback to 1"), &json!(1)));
    assert!(rollout["time"].as_str() >= release["time"].as_str(), "{rows:#}");
}

/// A Deployment's ReplicaSet. Its times are of the scene's day.
fn replica_set(numbers: &[u32], image: &str, created: &str, written: &str, replicas: u32) -> String {
    let (number, earlier) = numbers.split_last().unwrap();
    let earlier = earlier.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
    format!(
        "{{apiVersion: apps/v1, kind: ReplicaSet, metadata: {{name: web-{image}, creationTimestamp: '2030-01-01T{created}Z',
        annotations: {{deployment.kubernetes.io/revision: '{number}', deployment.kubernetes.io/revision-history: '{earlier}'}},
        managedFields: [{{manager: kube-controller-manager, operation: Update, time: '2030-01-01T{written}Z', fieldsType: FieldsV1, fieldsV1: {{'f:spec': {{'f:replicas': {{}}}}}}}}],
        ownerReferences: [{{apiVersion: apps/v1, kind: Deployment, name: web, uid: web, controller: true}}]}},
        spec: {{replicas: {replicas}, template: {{spec: {{containers: [{{name: app, image: 'app:{image}'}}]}}}}}}}}"
    )
}

const WEB: &str = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, generation: 3, creationTimestamp: '2030-01-01T01:00:00Z'},
    spec: {replicas: 1}, status: {observedGeneration: 3, replicas: 1, updatedReplicas: 1}}";

fn web() -> ObjectKey {
    ObjectKey::new(GroupKind::apps("Deployment"), Some("a"), "web")
}

#[test]
fn a_rollback_has_the_time_of_the_rollback_and_not_of_its_replica_set() {
    // The old ReplicaSet was scaled again at 11.
    let sets =
        [replica_set(&[1, 3], "1", "01:00:00", "11:00:00", 1), replica_set(&[2], "2", "05:00:00", "09:00:00", 0)];
    let expected = [
        "01:00:00  Deployment web created",
        "05:00:00  Deployment web changed to revision 2",
        "            changed image of app: app:1 → 2",
        "09:00:00  Deployment web put back to revision 1, as revision 3 (then or earlier)",
        "            changed image of app: app:2 → 1",
    ];
    assert_eq!(told(&Scene::of(&format!("{WEB}---{}", sets.join("---"))), web())[1..6], expected);
}

#[test]
fn a_finding_names_a_rollout_only_if_it_began_just_after_it() {
    let named = |unready: &[&str]| {
        let pod = |(number, time): (usize, &&str)| {
            format!(
                "{{apiVersion: v1, kind: Pod, metadata: {{name: web-2-{number}, ownerReferences: [{{apiVersion: apps/v1, kind: ReplicaSet, name: web-2, uid: web-2, controller: true}}]}},
                status: {{phase: Pending, conditions: [{{type: Ready, status: 'False', lastTransitionTime: '2030-01-01T{time}Z'}}],
                containerStatuses: [{{name: app, state: {{waiting: {{reason: ImagePullBackOff}}}}}}]}}}}"
            )
        };
        let sets =
            [replica_set(&[1], "1", "01:00:00", "01:00:00", 0), replica_set(&[2], "2", "09:00:00", "09:00:00", 1)];
        let all: Vec<_> = [WEB.to_owned()].into_iter().chain(sets).chain(unready.iter().enumerate().map(pod)).collect();
        let finding = Scene::of(&all.join("---")).report_on("apps", "Deployment", "web").findings.remove(0);
        assert!(finding.is_alarm());
        finding.evidence.into_iter().find(|evidence| evidence.source == ReadFrom::Change).map(|evidence| evidence.text)
    };
    let expected = "it began 20s after revision 2 of Deployment web, which changed image of app: app:1 → 2";
    assert_eq!(named(&["09:00:20"]).as_deref(), Some(expected));
    assert_eq!(named(&["11:00:00"]), None, "it ran for two hours");
    assert_eq!(named(&["09:00:20", "08:59:00"]), None, "another Pod had failed before");
}

#[test]
fn an_operators_versions_and_a_change_of_the_spec_are_one_story() {
    let mut scene = Scene::of(
        "{apiVersion: x.example/v1, kind: Thing, metadata: {name: t, generation: 2, creationTimestamp: '2030-01-01T01:00:00Z',
            managedFields: [{manager: gitops, operation: Apply, time: '2030-01-01T10:00:00Z', fieldsType: FieldsV1, fieldsV1: {'f:spec': {'f:size': {}}}}]},
            spec: {size: 2}, status: {conditions: [{type: Ready, status: 'False', reason: Failed, message: size 2 is not allowed, lastTransitionTime: '2030-01-01T10:00:05Z'}]}}
        ---{apiVersion: apps/v1, kind: Deployment, metadata: {name: op, ownerReferences: [{apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, name: op.v2, uid: op.v2}]},
            spec: {replicas: 1}, status: {replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}}
        ---{apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, metadata: {name: op.v2, creationTimestamp: '2030-01-01T05:00:00Z'},
            spec: {version: 2.0.0, replaces: op.v1}, status: {phase: Succeeded, conditions: [{phase: Succeeded, lastTransitionTime: '2030-01-01T05:01:00Z'}]}}",
    );
    scene.inputs.operator = Some("a/op".parse().unwrap());
    let lines = told(&scene, ObjectKey::new(GroupKind::new("x.example", "Thing"), Some("a"), "t"));
    let expected = [
        "01:00:00  Thing t created",
        "05:00:00  ClusterServiceVersion op.v2 created",
        "            version 2.0.0, which replaces op.v1",
        "05:01:00  ClusterServiceVersion op.v2 became Succeeded",
        "10:00:00  Thing t spec written by gitops",
        "10:00:05  Thing t became Ready=False",
        "            size 2 is not allowed",
        "10:00:05  ✗ reported-failure began here",
    ];
    assert_eq!(lines[1..9], expected);
    assert_eq!(scene.alarms_of_thing()[0].evidence[0].text, "it began 5s after gitops last wrote the spec of Thing t");
}

#[test]
fn a_password_that_is_seen_to_change_is_not_shown() {
    let map = |version: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c", "namespace": "a", "resourceVersion": version}, "data": {"password": format!("LEAK_{version}")}});
    let mut scene = Scene::new(&[map("1")]);
    scene.change(1000, &map("2"));
    let text = told(&scene, ObjectKey::of(&map("1")).unwrap()).concat();
    assert!(text.contains(".data.password") && !text.contains("LEAK_"), "{text}");
}

#[test]
fn a_node_that_fails_after_a_rollout_is_not_put_down_to_it() {
    let down = "conditions: [{type: Ready, status: Unknown, lastTransitionTime: '2030-01-01T09:00:20Z'}]";
    let pod = |name: &str| {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, ownerReferences: [{{apiVersion: apps/v1, kind: ReplicaSet, name: web-2, uid: web-2, controller: true}}]}},
            spec: {{nodeName: n1}}, status: {{phase: Running, {}}}}}
            ---{{apiVersion: v1, kind: Event, metadata: {{name: {name}}}, involvedObject: {{apiVersion: v1, kind: Pod, namespace: a, name: {name}}},
            type: Warning, reason: NodeNotReady, message: Node is not ready, lastTimestamp: '2030-01-01T09:00:20Z'}}",
            down.replace("Unknown", "'False'")
        )
    };
    let node = format!("{{apiVersion: v1, kind: Node, metadata: {{name: n1}}, status: {{{down}}}}}");
    let sets = [replica_set(&[1], "1", "01:00:00", "01:00:00", 0), replica_set(&[2], "2", "09:00:00", "09:00:00", 2)];
    let scene = Scene::of(&[WEB.to_owned(), node, sets.join("---"), pod("web-2-a"), pod("web-2-b")].join("---"));
    let cause = scene.report_on("apps", "Deployment", "web").findings.remove(0);
    assert_eq!(cause.code.0, "node-down");
    assert!(cause.evidence.iter().all(|evidence| evidence.source != ReadFrom::Change), "{cause:#?}");
    let text = told(&scene, web()).concat();
    assert!(text.contains("and 1 other Pod warning NodeNotReady") && text.contains("node-down began here"), "{text}");
}
