//! Finding a resource's operator, and hearing what it says.

use kubectl_operand::analysis::diagnose::Report;
use kubectl_operand::analysis::logs::Digest;
use kubectl_operand::analysis::store::{LogSource, StoreEvent};
use serde_json::{Value, json};

use super::scene::Scene;

const GROUP: &str = "gizmo.example";
const WRITES: &[&str] = &["things", "things/status"];
const RBAC: &str = "rbac.authorization.k8s.io/v1";

fn at(time: &str) -> String {
    format!("2030-01-01T{time}Z")
}

fn object(api_version: &str, kind: &str, place: &str, mut rest: Value) -> Value {
    let (namespace, name) = place.split_once('/').map_or((None, place), |(namespace, name)| (Some(namespace), name));
    (rest["apiVersion"], rest["kind"]) = (api_version.into(), kind.into());
    let metadata = &mut rest["metadata"];
    (metadata["name"], metadata["uid"]) = (name.into(), format!("{kind}/{place}").into());
    if let Some(namespace) = namespace {
        metadata["namespace"] = namespace.into();
    }
    rest
}

/// A workload with its rights on Things, and one Pod.
struct Controller<'a> {
    kind: &'a str,
    place: &'a str,
    image: &'a str,
    args: &'a [&'a str],
    resources: &'a [&'a str],
    verbs: &'a [&'a str],
    ready: u8,
}

const OPERATOR: Controller = Controller {
    kind: "Deployment",
    place: "ops/gizmo-operator",
    image: "gizmo-operator:1",
    args: &[],
    resources: WRITES,
    verbs: &["*"],
    ready: 1,
};
const WATCHER: Controller =
    Controller { place: "ops/edge", image: "gizmo:1", resources: &["things"], verbs: &["list", "watch"], ..OPERATOR };

impl Controller<'_> {
    fn pod(&self) -> String {
        format!("{}-{}", self.place, if self.kind == "Deployment" { "5d-x" } else { "0" })
    }

    fn objects(&self) -> Vec<Value> {
        let (namespace, name) = self.place.split_once('/').unwrap();
        let (role, ready) = (self.place.replace('/', "-"), self.ready);
        let pod =
            json!({"serviceAccountName": name, "containers": [{"name": "c", "image": self.image, "args": self.args}]});
        let rules = json!([{"apiGroups": [GROUP], "resources": self.resources, "verbs": self.verbs}]);
        let subjects = json!([{"kind": "ServiceAccount", "name": name, "namespace": namespace}]);
        let status = json!({"replicas": 1, "readyReplicas": ready, "availableReplicas": ready, "updatedReplicas": 1});
        let running = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": if ready > 0 { "True" } else { "False" }}],
            "containerStatuses": [{"name": "c", "ready": ready > 0}]});
        vec![
            object(RBAC, "ClusterRole", &role, json!({"rules": rules})),
            object(
                RBAC,
                "ClusterRoleBinding",
                &role,
                json!({"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": subjects}),
            ),
            object("v1", "ServiceAccount", self.place, json!({})),
            object(
                "apps/v1",
                self.kind,
                self.place,
                json!({"spec": {"replicas": 1, "template": {"spec": pod}}, "status": status}),
            ),
            object("v1", "Pod", &self.pod(), json!({"status": running})),
        ]
    }

    /// With this in its Pod's log, where `@` stands for the day.
    fn scene(&self, others: &[Value], log: &str) -> Scene {
        let mut scene = Scene::new(&[&self.objects(), others].concat());
        let pod = self.pod();
        let (namespace, pod) = pod.split_once('/').unwrap();
        let source = LogSource { namespace: namespace.into(), pod: pod.into(), container: "c".into(), previous: false };
        let text = format!("{}\n", log.replace("@1", "2030-01-01T1")).into();
        scene.store.apply(scene.now, StoreEvent::LogText { source, text, first: true });
        scene
    }
}

/// Changed at one time, and answered at another with this status.
fn thing(place: &str, changed: &str, answer: Option<(&str, Value)>) -> Value {
    let spec =
        json!({"manager": "sync", "operation": "Apply", "time": at(changed), "fieldsV1": {"f:spec": {"f:size": {}}}});
    let mut rest = json!({"spec": {"size": 1, "filters": [{"name": "auth"}]}, "metadata": {"generation": 2, "managedFields": [spec]}});
    if let Some((time, status)) = answer {
        let entry = json!({"manager": "manager", "operation": "Update", "subresource": "status", "time": at(time), "fieldsV1": {"f:status": {"f:phase": {}}}});
        rest["metadata"]["managedFields"].as_array_mut().unwrap().push(entry);
        rest["status"] = status;
    }
    object("gizmo.example/v1", "Thing", place, rest)
}

fn silent(place: &str) -> Value {
    thing(place, "11:00:00", None)
}

fn failed(place: &str) -> Value {
    thing(place, "11:00:00", Some(("11:50:00", json!({"phase": "Failed"}))))
}

fn behind(place: &str, changed: &str) -> Value {
    thing(place, changed, Some(("10:00:00", json!({"observedGeneration": 1}))))
}

fn current(place: &str, changed: &str, answered: &str) -> Value {
    thing(place, changed, Some((answered, json!({"observedGeneration": 2, "phase": "Ready"}))))
}

fn asked(scene: &Scene) -> Report {
    scene.report_on(GROUP, "Thing", "t")
}

/// The summaries of the alarms.
fn said(report: &Report) -> String {
    report.findings.iter().filter(|finding| finding.is_alarm()).map(|finding| finding.summary.as_str()).collect()
}

#[track_caller]
fn says(scene: &Scene, words: &str) {
    let said = said(&asked(scene));
    assert!(said.contains(words) && said.is_empty() == words.is_empty(), "{said:?}");
}

fn operators(report: &Report) -> Vec<&str> {
    report.operators.iter().map(|operator| &*operator.object.name).collect()
}

#[test]
fn the_operator_may_only_watch_or_be_a_stateful_set_but_is_never_a_toss_up() {
    let found = |controller: &Controller, others: Vec<Value>| {
        operators(&asked(&controller.scene(&[others, vec![silent("a/t")]].concat(), ""))).join(" ")
    };
    assert_eq!(found(&WATCHER, vec![]), "edge");
    assert_eq!(found(&Controller { image: "state-metrics:1", ..WATCHER }, vec![]), "");
    assert_eq!(found(&WATCHER, OPERATOR.objects()), "gizmo-operator");
    assert_eq!(found(&Controller { kind: "StatefulSet", ..OPERATOR }, vec![]), "gizmo-operator");
    let [red, blue] =
        [("ops/red", "red:1"), ("ops/blue", "blue:1")].map(|(place, image)| Controller { place, image, ..OPERATOR });
    assert_eq!(found(&red, blue.objects()), "");

    let mut scene = red.scene(&[blue.objects(), vec![silent("a/t")]].concat(), "");
    scene.inputs.operator = "ops/blue".parse().ok();
    assert_eq!(operators(&asked(&scene)), ["blue"]);

    let down = Controller { ready: 0, ..blue };
    says(
        &red.scene(&[down.objects(), vec![behind("a/t", "11:00:00")]].concat(), ""),
        "ops/blue, one of the controllers of Thing",
    );
}

#[test]
fn each_copy_answers_for_its_own_namespaces_and_two_for_one_are_a_fault() {
    let copy = |place, image, args, ready| Controller { place, image, args, ready, ..OPERATOR };
    let (a, b) =
        (copy("a/op", "op:1", &["--watch-namespace=a"], 1), copy("b/op", "op:2", &["--watch-namespace", "b"], 0));
    let scene =
        a.scene(&[b.objects(), vec![current("a/t", "11:00:00", "11:00:00"), behind("b/t", "11:00:00")]].concat(), "");
    says(&scene, "");
    let alarms = scene.alarms();
    assert_eq!((&*alarms[0].object.to_string(), alarms[0].affects.len()), ("Deployment b/op", 1));

    let beside = |args| a.scene(&[copy("b/op", "op:2", args, 1).objects(), vec![failed("a/t")]].concat(), "");
    says(&beside(&[]), "Two copies");
    assert!(!said(&asked(&beside(&["--class=other"]))).contains("Two copies"));
}

#[test]
fn a_namespace_or_a_group_that_is_not_watched_is_named_at_once() {
    let confined = |args, thing| Controller { args, ..OPERATOR }.scene(&[thing], "");
    says(&confined(&["--namespace=b"], behind("a/t", "11:59:40")), "watches only b, by --namespace");
    says(&confined(&["--namespace=b", "--all-namespaces"], behind("a/t", "11:59:40")), "");
    let good = || current("a/t", "11:00:00", "11:00:00");
    says(&confined(&["--providers.gizmo.namespaces=b,c"], good()), "watches only b and c");
    for harmless in
        [&["--namespace=b"], &["--providers.other.namespaces=b"], &["--ignore-namespaces=b"], &["--namespaces=b,a"]]
    {
        says(&confined(harmless, good()), "");
    }

    let old = |group: &str| object(&format!("{group}/v1"), "Thing", "a/t", json!({}));
    let left = |group, twin| said(&WATCHER.scene(&[old(group), silent(twin)], "").report_on(group, "Thing", "t"));
    assert!(left("gizmo.old.example", "a/u").contains("watches only those of gizmo.example"));
    assert_eq!(left("gizmo.old.example", "a/t"), "");
    assert_eq!(left("unrelated.example", "a/u"), "");
}

#[test]
fn asking_about_a_controller_reads_its_log_and_judges_its_kinds() {
    let own = Controller { place: "a/gizmo-operator", ..OPERATOR };
    let ask = |thing, log| said(&own.scene(&[thing], log).report_on("apps", "Deployment", "gizmo-operator"));
    let refused = r#"@11:59:00Z ERROR secrets is forbidden: User "system:serviceaccount:a:gizmo-operator" cannot list resource "secrets" in API group "" at the cluster scope"#;
    assert!(ask(silent("b/t"), refused).contains("may not list secrets"));
    assert!(ask(failed("b/t"), "").contains("Thing t reports Failed"));
    assert_eq!(ask(silent("b/t"), ""), "");
}

#[test]
fn a_busy_queue_is_no_alarm() {
    let alarms = |things: &[Value]| OPERATOR.scene(things, "").verdicts().len();
    assert_eq!(alarms(&[behind("a/t", "11:59:00")]), 0);
    assert_eq!(alarms(&[behind("a/t", "11:55:00")]), 1);
    let queue = |changed| [behind("a/t", changed), behind("a/u", changed), current("a/v", changed, "11:59:30")];
    assert_eq!(alarms(&queue("11:55:00")), 0);
    assert_eq!(alarms(&queue("11:45:00")), 1);
    assert_eq!(alarms(&[behind("a/t", "11:59:00"), current("a/v", "11:59:00", "11:59:40")]), 0, "it is slow");
    assert_eq!(alarms(&[behind("a/t", "11:59:00"), current("a/v", "11:59:30", "11:59:31")]), 1, "it is quick and idle");
    says(&OPERATOR.scene(&[behind("a/t", "11:59:00")], "@11:59:01Z ERROR [a/t] disk is full"), "has not acted on");
}

#[test]
fn a_reason_is_heard_once_at_any_level_and_only_for_its_own_resource() {
    let heard = |log: &str| said(&asked(&OPERATOR.scene(&[failed("a/t"), silent("b/t")], log))).contains("no licence");
    assert!(heard("@11:50:00Z ERROR [a/t] no licence"));
    assert!(heard("\x1b[32m[I 2030-01-01 11:50:00.000 Main]\x1b[0m Cluster a.t cannot start: no licence"));
    assert!(heard(r#"{"level":"info","ts":"@11:50:00Z","msg":"Skipping, no licence","name":"t","namespace":"a"}"#));
    assert!(!heard("@11:50:00Z ERROR [b/t] no licence"));
    assert!(!heard(r#"[2030-01-01 11:50:00,000] kopf.objects [ERROR] [b/t] no licence for name: "t" namespace: "a"."#));
    assert!(!heard("@11:50:00Z ERROR no licence name=t"));
    assert!(!heard("@11:50:00Z ERROR there is no licence in b/t"));
    assert!(!heard("@11:20:00Z ERROR [a/t] no licence"), "it failed much later");
    let step = "@11:50:00Z ERROR [a/t] Handler 'make' failed temporarily: no licence\n@11:50:09Z INFO [a/t] Handler";
    assert!(heard(&format!("{step} 'other' succeeded.")));
    assert!(!heard(&format!("{step} 'make' succeeded.")));

    let event = |count| {
        let about = json!({"kind": "Thing", "namespace": "a", "name": "t"});
        let event = json!({"involvedObject": about, "type": "Normal", "reason": "Held", "message": "Waiting for a licence", "count": count, "lastTimestamp": at("11:59:00")});
        said(&asked(&OPERATOR.scene(&[failed("a/t"), object("v1", "Event", "a/e", event)], ""))).contains("a licence")
    };
    assert!(event(5) && !event(1));

    let about = json!({"kind": "Thing", "namespace": "a", "name": "t"});
    let pending =
        json!({"involvedObject": about, "type": "Warning", "message": "No quota", "lastTimestamp": at("11:59:00")});
    let queued = asked(&OPERATOR.scene(&[silent("a/t"), object("v1", "Event", "a/e", pending)], ""));
    assert!(said(&queued).is_empty() && queued.findings[0].summary.ends_with("last said: No quota."));

    let mut lost = failed("a/t");
    lost["status"]["leaderPod"] = "t-0".into();
    says(
        &OPERATOR.scene(&[lost], "@11:50:00Z INFO [a/t] Leader terminated"),
        "Pod t-0, which its .status.leaderPod names, is gone",
    );
}

#[test]
fn a_handler_that_keeps_failing_is_read_from_its_annotation() {
    let scene = |started, message| {
        let progress =
            json!({"started": at(started), "purpose": "create", "retries": 2, "success": false, "message": message});
        let mut thing = silent("a/t");
        thing["metadata"]["annotations"] =
            json!({"gizmo.example/kopf-managed": "yes", "gizmo.example/make": progress.to_string()});
        OPERATOR.scene(&[thing], "")
    };
    says(&scene("11:58:00", "No such pool"), "fails with: No such pool");
    says(&scene("11:59:40", "No such pool"), "");
    says(&scene("11:58:00", "Waiting for the pool"), "");
}

#[test]
fn a_failing_handler_tells_what_is_missing_with_no_log() {
    let verdicts = |named: &str| {
        let message = r#"secrets "login" not found"#;
        let progress =
            json!({"started": at("11:59:50"), "purpose": "create", "retries": 1, "success": false, "message": message});
        let mut thing = silent("a/t");
        thing["spec"] = json!({"credentials": named});
        thing["metadata"]["annotations"] = json!({"kopf.zalando.org/make": progress.to_string()});
        OPERATOR.scene(&[thing, object("v1", "Secret", "a/other", json!({}))], "").verdicts()
    };
    assert_eq!(verdicts("login"), ["missing-reference Secret/login"]);
    assert_eq!(verdicts("other"), [""; 0]);
}

#[test]
fn the_references_of_a_resource_with_no_status_are_checked_once_its_handler_fails() {
    let verdicts = |success: bool| {
        let progress =
            json!({"started": at("11:59:50"), "purpose": "create", "retries": 1, "success": success, "message": "bad"});
        let mut thing = silent("a/t");
        thing["spec"]["priorityClassName"] = "low".into();
        thing["metadata"]["annotations"] = json!({"kopf.zalando.org/make": progress.to_string()});
        OPERATOR.scene(&[thing, object("scheduling.k8s.io/v1", "PriorityClass", "other", json!({}))], "").verdicts()
    };
    assert_eq!(verdicts(false), ["missing-reference PriorityClass/low"]);
    assert_eq!(verdicts(true), [""; 0]);
}

#[test]
fn a_resource_with_no_status_is_dropped_until_what_it_lacks_is_there() {
    let log = |name: &str| {
        format!(
            "\x1b[90m2030-01-01T11:30:00Z\x1b[0m \x1b[31mERR\x1b[0m \x1b[36merror=\x1b[0m\"filter a-auth does not exist\" \x1b[36mthingName=\x1b[0m{name}-0123456789abcdef@crd"
        )
    };
    says(&WATCHER.scene(&[silent("a/t")], &log("a-t")), "logs: filter a-auth does not exist.");
    assert_eq!(
        WATCHER.scene(&[silent("a/t"), silent("b/t"), silent("a/t-eu")], &log("a-t")).alarms()[0].affects.len(),
        1
    );
    says(&WATCHER.scene(&[silent("a/t")], &log("b-t")), "");
    says(&OPERATOR.scene(&[silent("a/t")], &log("a-t")), "");
    says(&WATCHER.scene(&[thing("a/t", "11:40:00", None)], &log("a-t")), "");

    let filter =
        object("gizmo.example/v1", "Filter", "a/auth", json!({"metadata": {"creationTimestamp": at("11:40:00")}}));
    let mut mended = WATCHER.scene(&[silent("a/t"), filter], &log("a-t"));
    mended.inputs.explain = true;
    says(&mended, "");
    let reasons: Vec<_> = asked(&mended).dismissed.unwrap().iter().map(|dismissed| dismissed.why).collect();
    assert_eq!(reasons, ["the object that it names was created since"]);
}

#[test]
fn a_refusal_stays_with_its_tenant_and_ends_with_its_echo() {
    let denied = r#"pods "p" is forbidden: violates PodSecurity "restricted:latest": privileged"#;
    let heard = |log: String| {
        let mut scene = OPERATOR.scene(&[silent("a/t"), silent("b/t")], "");
        scene.inputs.logs = Some(
            Digest::of_log(format!("{}\n{log}", "I0101 11:00:00.0 1 a.go:1] up\n".repeat(3)).as_bytes(), scene.now)
                .unwrap(),
        );
        !said(&asked(&scene)).is_empty()
    };
    let traced = |who| {
        format!(
            "[W 2030-01-01 11:59:00.000 Main] Error while reconciling cluster {who}\nbody: {denied}\n{{'name':\"p\"}}"
        )
    };
    assert!(heard(traced("a.t")) && !heard(traced("b.t")));
    let echoed = |who| {
        format!(
            "{}\n2030-01-01T11:59:00Z ERROR [{who}] {denied}\n",
            json!({"ts": at("11:59:00"), "level": "error", "msg": denied})
        )
    };
    assert!(heard(echoed("a/t")) && !heard(echoed("b/t")));
    assert!(!heard(echoed("a/t") + "2030-01-01T11:59:30Z INFO [a/t] Updating is processed: 1 succeeded; 0 failed."));
}

#[test]
fn a_refusal_is_over_once_its_pod_has_run_or_the_role_lists_the_right() {
    let forbidden = |resource| {
        format!(
            r#"User "system:serviceaccount:ops:gizmo-operator" cannot get resource "{resource}" in API group "gizmo.example" in the namespace "a""#
        )
    };
    says(&OPERATOR.scene(&[silent("a/t")], &format!("@11:59:00Z ERROR [a/t] {}", forbidden("things/status"))), "");
    says(&OPERATOR.scene(&[silent("a/t")], &format!("@11:59:00Z ERROR [a/t] {}", forbidden("others"))), "may not get");
    let with_pod = |phase| {
        let event = json!({"involvedObject": {"kind": "Pod", "namespace": "a", "name": "p"}, "type": "Warning",
            "reason": "FailedCreatePodSandBox", "message": forbidden("others"), "lastTimestamp": at("11:59:00")});
        let pod = object("v1", "Pod", "a/p", json!({"status": {"phase": phase}}));
        Scene::new(&[pod, object("v1", "Event", "a/e", event)]).verdicts().len()
    };
    assert_eq!((with_pod("Pending"), with_pod("Succeeded")), (1, 0));
}

#[test]
fn a_vague_refusal_is_traced_to_what_the_admin_can_change() {
    let owner = json!([{"apiVersion": "gizmo.example/v1", "kind": "Thing", "name": "t", "uid": "Thing/a/t", "controller": true}]);
    let scaled = json!([{"manager": "kube-controller-manager", "operation": "Update", "subresource": "scale", "fieldsV1": {"f:spec": {"f:replicas": {}}}}]);
    let set = json!({"metadata": {"ownerReferences": owner, "managedFields": scaled},
        "spec": {"replicas": 2, "selector": {"matchLabels": {"app": "t", "chart": "1"}}}, "status": {"replicas": 2, "readyReplicas": 2, "updatedReplicas": 2}});
    let target = json!({"spec": {"scaleTargetRef": {"kind": "StatefulSet", "name": "s"}}});
    let policy = |kind, spec| object("admissionregistration.k8s.io/v1", kind, "keep", json!({"spec": spec}));
    let rules = json!([{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["statefulsets"]}]);
    let others = [
        object("apps/v1", "StatefulSet", "a/s", set),
        object("autoscaling/v2", "HorizontalPodAutoscaler", "a/h", target),
        policy("ValidatingAdmissionPolicy", json!({"matchConstraints": {"resourceRules": rules}})),
        policy("ValidatingAdmissionPolicyBinding", json!({"policyName": "keep", "validationActions": ["Deny"]})),
    ];
    let check = |thing: &Value, error: &str, words| {
        let log = format!("@11:59:00Z ERROR [a/t] {error}\n@11:59:30Z ERROR [a/t] {error}");
        says(&OPERATOR.scene(&[&others[..], std::slice::from_ref(thing)].concat(), &log), words);
    };
    let mut thing = behind("a/t", "11:00:00");
    thing["metadata"]["labels"] = json!({"app": "t", "chart": "2"});
    thing["spec"]["memory"] = "2GB".into();
    thing["status"]["steps"] = json!([{"name": "one"}]);
    check(&thing, "quantities must match the regular expression", r#".spec.memory of Thing t is "2GB""#);
    check(
        &thing,
        r#"StatefulSet.apps "s" is invalid: spec: Forbidden: updates to statefulset spec for fields other than 'replicas' are forbidden"#,
        "sets chart=2",
    );
    check(
        &thing,
        r#"Apply failed with 1 conflict: conflict with "kube-controller-manager" with subresource "scale" using apps/v1: .spec.replicas"#,
        "HorizontalPodAutoscaler h scales it",
    );
    check(
        &thing,
        r#"Thing.gizmo.example "t" is invalid: status.steps[0].due: Required value"#,
        "its stored status has no .status.steps[0].due",
    );
    check(
        &thing,
        r#"Part.other.example "p" is invalid: status.due: Required value"#,
        "the CRD of Part.other.example requires",
    );
    (thing["metadata"]["deletionTimestamp"], thing["metadata"]["finalizers"]) =
        (at("11:58:00").into(), json!(["gizmo.example/f"]));
    check(&thing, "could not clean up", "ValidatingAdmissionPolicy keep may deny deleting StatefulSet s");
}

#[test]
fn a_lease_is_found_where_a_flag_puts_it_and_a_pause_for_a_peer_is_an_outage() {
    let elected = Controller { args: &["--leader-election-namespace=kube-system"], ..OPERATOR };
    let with_lease = |renewed| {
        let spec =
            json!({"holderIdentity": "gizmo-operator-5d8f7c9b64-x7k2p-external-gizmo", "renewTime": at(renewed)});
        let lease = object("coordination.k8s.io/v1", "Lease", "kube-system/gizmo", json!({"spec": spec}));
        said(&asked(&elected.scene(&[behind("a/t", "11:00:00"), lease], "")))
    };
    assert!(with_lease("10:00:00").contains("no working leader") && !with_lease("11:59:59").contains("leader"));

    let paused =
        "[2030-01-01 10:00:00,000] kopf._core.engines.p [INFO    ] Pausing operations in favour of [<Peer dev>].";
    says(&OPERATOR.scene(&[behind("a/t", "11:00:00")], paused), "has paused itself");
    says(&OPERATOR.scene(&[current("a/t", "11:00:00", "11:00:01")], paused), "");
    let resumed = format!("{paused}\n[2030-01-01 10:01:00,000] kopf [INFO    ] Resuming operations after the pause.");
    assert!(!said(&asked(&OPERATOR.scene(&[behind("a/t", "11:00:00")], &resumed))).contains("paused"));
}

#[test]
fn a_right_on_one_named_resource_makes_no_operator() {
    let mut objects = OPERATOR.objects();
    objects.push(behind("a/t", "11:00:00"));
    let is_by_role = |objects: &[Value]| asked(&Scene::new(objects)).operators.iter().any(|found| found.role.is_some());
    assert!(is_by_role(&objects));
    objects[0]["rules"][0]["resourceNames"] = json!(["other"]);
    assert!(!is_by_role(&objects));
}

#[test]
fn a_quota_that_is_missing_or_not_counted_is_named_until_that_is_over() {
    let quota = |created, used| {
        let rest = json!({"metadata": {"creationTimestamp": at(created)}, "spec": {"hard": {"pods": "9"}}, "status": {"used": used}});
        object("v1", "ResourceQuota", "a/q", rest)
    };
    let scene = |quota, error| OPERATOR.scene(&[silent("a/t"), quota], &format!("@11:59:00Z ERROR [a/t] {error}"));
    let uncounted = r#"pods "p" is forbidden: status unknown for quota: q, resources: pods"#;
    says(&scene(quota("10:00:00", json!({})), uncounted), "until its use has been counted");
    says(&scene(quota("10:00:00", json!({"pods": "1"})), uncounted), "");
    let missing = "insufficient quota to match these scopes: [{PriorityClass In [system-node-critical]}]";
    says(&scene(quota("10:00:00", json!({})), missing), "admits PriorityClass In [system-node-critical] only under");
    says(&scene(quota("11:59:30", json!({})), missing), "");
}

#[test]
fn a_claim_templates_new_size_is_told_whichever_field_the_server_names() {
    let mut resource = failed("a/t");
    resource["spec"]["storage"] = "20Gi".into();
    let owner =
        json!({"apiVersion": "gizmo.example/v1", "kind": "Thing", "name": "t", "uid": "Thing/a/t", "controller": true});
    let claims = json!([{"spec": {"resources": {"requests": {"storage": "10Gi"}}}}]);
    let set =
        json!({"metadata": {"ownerReferences": [owner]}, "spec": {"replicas": 0, "volumeClaimTemplates": claims}});
    let error = r#"StatefulSet.apps "t" is invalid: spec.volumeClaimTemplates: Invalid value: [{"Spec":{}}]: field is immutable"#;
    let objects = [resource, object("apps/v1", "StatefulSet", "a/t", set)];
    says(&OPERATOR.scene(&objects, &format!("@11:59:00Z ERROR [a/t] {error}")), "from 10Gi to 20Gi");
}

#[test]
fn a_webhook_for_all_subresources_is_asked_about_the_resource_too() {
    let is_blamed = |resources| {
        let rules =
            json!([{"apiGroups": [GROUP], "apiVersions": ["*"], "operations": ["*"], "resources": [resources]}]);
        let hook = json!({"name": "h.example", "rules": rules, "clientConfig": {"service": {"namespace": "ops", "name": "gone"}}});
        let kind = "ValidatingWebhookConfiguration";
        let hooks = object("admissionregistration.k8s.io/v1", kind, "h", json!({"webhooks": [hook]}));
        let scene =
            OPERATOR.scene(&[behind("a/t", "11:00:00"), hooks, object("v1", "Service", "ops/other", json!({}))], "");
        said(&asked(&scene)).contains("h.example")
    };
    assert_eq!(["things", "things/*", "things/status"].map(is_blamed), [true, true, false]);
}
