//! The trail from a resource to its relatives, its Pods and what those wait for. Each fault has a look-alike that is none.

use kubectl_operand::analysis::finding::Finding;

use kubectl_operand::analysis::logs::Digest;

use super::scene::Scene;

const LONG_AGO: &str = "'2030-01-01T09:00:00Z'";
const OWNED: &str = "ownerReferences: [{apiVersion: x.example/v1, kind: Thing, name: t, uid: t, controller: true}]";

/// Thing `t`, whose spec was written three hours ago.
fn thing(spec: &str, status: &str) -> String {
    format!(
        "{{apiVersion: x.example/v1, kind: Thing, spec: {{{spec}}}, status: {{{status}}},
          metadata: {{name: t, generation: 2, creationTimestamp: {LONG_AGO}, managedFields: [
            {{manager: sync, operation: Apply, time: {LONG_AGO}, fieldsV1: {{'f:spec': {{'f:size': {{}}}}}}}}]}}}}"
    )
}

fn ready(truth: &str, reason: &str, message: &str) -> String {
    format!(
        "observedGeneration: 2, conditions: [
          {{type: Ready, status: '{truth}', reason: {reason}, message: '{message}', lastTransitionTime: {LONG_AGO}}}]"
    )
}

fn unready() -> String {
    ready("False", "NotReady", "")
}

/// Pod `p`, which has not been ready for three hours.
fn pod(metadata: &str, spec: &str, status: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: p, creationTimestamp: {LONG_AGO}, {metadata}}}, spec: {{{spec}}},
          status: {{conditions: [{{type: Ready, status: 'False', lastTransitionTime: {LONG_AGO}}}], {status}}}}}"
    )
}

fn warning(reason: &str, message: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Event, metadata: {{name: {reason}}}, type: Warning, reason: {reason}, message: '{message}',
          count: 40, firstTimestamp: {LONG_AGO}, lastTimestamp: '2030-01-01T11:59:00Z',
          involvedObject: {{apiVersion: v1, kind: Pod, namespace: a, name: p, uid: p}}}}"
    )
}

fn alarms(objects: &[&str]) -> Vec<Finding> {
    Scene::of(&objects.join("\n---\n")).alarms_of_thing()
}

#[track_caller]
fn first(objects: &[&str], code: &str, name: &str, words: &[&str]) {
    let alarms = alarms(objects);
    let found = alarms.first().expect("no alarm");
    assert_eq!((found.code.0, &*found.object.name), (code, name), "{}", found.summary);
    let said = format!("{} {}", found.summary, found.next);
    words.iter().for_each(|word| assert!(said.contains(word), "no {word:?} in {said}"));
}

#[track_caller]
fn none(objects: &[&str], code: &str) {
    let alarms = alarms(objects);
    let mut all = alarms.iter().flat_map(Finding::chain).map(|(_, finding)| finding);
    assert_eq!(all.find(|finding| finding.code.0 == code).map(|finding| &finding.summary), None);
}

#[test]
fn a_pod_tells_what_it_waits_for() {
    let thing = thing("image: 'db:9', resources: {limits: {memory: 1Gi}}", &unready());
    let container = "containers: [{name: c, image: 'db:9', resources: {limits: {memory: 1024Mi}}}]";
    let check = |phase: &str, state: &str, events: &[&str], words: &[&str]| {
        let pod = pod(OWNED, container, &format!("phase: {phase}, containerStatuses: [{{name: c, {state}}}]"));
        first(&[&[&*thing, &*pod], events].concat(), "rollout-stuck", "p", words);
    };
    let crashing = |last: &str| {
        format!(
            "restartCount: 9, state: {{waiting: {{reason: CrashLoopBackOff}}}}, lastState: {{terminated: {{{last}}}}}"
        )
    };
    let pull = warning("Failed", "Failed to pull image \"db:9\": manifest unknown");
    check("Pending", "state: {waiting: {reason: ImagePullBackOff}}", &[&pull], &["manifest unknown", ".spec.image"]);
    check("Running", &crashing("reason: OOMKilled, exitCode: 137"), &[], &["1024Mi", ".spec.resources.limits.memory"]);
    check("Running", &crashing("exitCode: 1, message: 'FATAL: data is of version 8'"), &[], &["data is of version 8"]);
    let probe = warning("Unhealthy", "Liveness probe failed: connection refused");
    let killed = warning("Killing", "Container c failed liveness probe, will be restarted");
    check("Running", &crashing("exitCode: 143"), &[&probe, &killed], &["killed by its probe", "connection refused"]);
    let mount = warning("FailedAttachVolume", "Multi-Attach error for volume \"v\"");
    check("Pending", "state: {waiting: {reason: ContainerCreating}}", &[&mount], &["Multi-Attach"]);
    let unready = warning("Unhealthy", "Readiness probe failed: statuscode: 503");
    check("Running", "ready: false, state: {running: {}}", &[&unready], &["503"]);
}

#[test]
fn a_child_is_found_by_the_operators_own_label_or_its_helm_release() {
    let broken = |metadata: &str| {
        let waiting = "phase: Pending, containerStatuses: [{name: c, state: {waiting: {reason: ImagePullBackOff}}}]";
        pod(metadata, "containers: [{name: c, image: 'db:9'}]", waiting)
    };
    let thing = thing("", &format!("helmRelease: db-t, {}", unready()));
    let release =
        |name| format!("annotations: {{meta.helm.sh/release-name: {name}, meta.helm.sh/release-namespace: a}}");
    for tie in [
        "labels: {thing: t}",
        "labels: {x.example/cluster-name: t}",
        "labels: {db.x.example/thing: t}",
        &release("db-t"),
    ] {
        first(&[&thing, &broken(tie)], "rollout-stuck", "p", &[]);
    }
    for other in
        ["labels: {y.example/cluster: t}", "labels: {x.example/team: t}", "labels: {cluster: t}", &release("t")]
    {
        none(&[&thing, &broken(other)], "rollout-stuck");
    }
}

#[test]
fn a_reference_leads_to_what_is_missing_or_failing() {
    let issuer = |name: &str, status: &str| {
        format!(
            "{{apiVersion: x.example/v1, kind: Issuer, metadata: {{name: {name}, generation: 2}}, status: {{{status}}}}}"
        )
    };
    let thing = thing("issuerRef: {name: ca}", &ready("False", "Pending", "Issuing thing as planned"));
    first(&[&thing, &issuer("other", "")], "missing-reference", "ca", &[]);
    let failing = issuer("ca", &ready("False", "ErrRegister", "the address is not valid"));
    first(&[&thing, &failing], "reported-failure", "ca", &["the address is not valid"]);
    none(&[&thing, &issuer("ca", &ready("True", "Verified", ""))], "missing-reference");
}

#[test]
fn a_dead_node_explains_the_pod_on_it() {
    let node = |truth: &str| {
        format!(
            "{{apiVersion: v1, kind: Node, metadata: {{name: n1}}, status: {{conditions: [{{type: Ready, status: '{truth}',
              message: Kubelet stopped posting node status., lastTransitionTime: {LONG_AGO}}}]}}}}"
        )
    };
    let (thing, pod) = (thing("", &unready()), pod(OWNED, "nodeName: n1", "phase: Running"));
    first(&[&thing, &pod, &node("Unknown")], "node-down", "n1", &["Kubelet stopped"]);
    none(&[&thing, &pod, &node("True")], "node-down");
}

#[test]
fn a_budget_is_the_cause_only_while_it_allows_no_eviction() {
    let said = "Cannot evict pod as it would violate the pod''s disruption budget.";
    let thing = thing("", &ready("False", "DrainFailed", said));
    let pod = format!("{{apiVersion: v1, kind: Pod, metadata: {{name: p, labels: {{app: db}}, {OWNED}}}}}");
    let budget = |allowed: u8| {
        format!(
            "{{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {{name: b}}, spec: {{selector: {{matchLabels: {{app: db}}}}}},
              status: {{disruptionsAllowed: {allowed}, currentHealthy: 1, desiredHealthy: 1, expectedPods: 1}}}}"
        )
    };
    first(&[&thing, &pod, &budget(0)], "disruption-blocked", "b", &["Add a replica"]);
    none(&[&thing, &pod, &budget(1)], "disruption-blocked");
}

#[test]
fn a_resource_that_no_selector_takes_is_not_used() {
    let server = |name: &str, labels: &str| {
        format!(
            "{{apiVersion: x.example/v1, kind: Server, metadata: {{name: {name}}}, spec: {{thingSelector: {{{labels}}}}}}}"
        )
    };
    let (thing, picky) = (thing("", ""), server("s", "matchLabels: {team: a}"));
    first(&[&thing, &picky], "not-selected", "t", &["team=a", "thingSelector"]);
    none(&[&thing, &picky, &server("all", "")], "not-selected");
}

#[test]
fn a_fixed_name_that_another_resource_holds_is_taken() {
    let thing = thing("headService: {metadata: {name: head}}", &unready());
    let service = |owner: &str| {
        let owned = OWNED.replace("name: t, uid: t", &format!("name: {owner}, uid: {owner}"));
        format!("{{apiVersion: v1, kind: Service, metadata: {{name: head, {owned}}}}}")
    };
    first(&[&thing, &service("old")], "name-taken", "head", &["Thing old", ".spec.headService.metadata.name"]);
    none(&[&thing, &service("t")], "name-taken");
}

#[test]
fn a_service_that_is_called_and_selects_nothing_is_empty() {
    let thing = thing("", &ready("True", "Running", ""));
    let service = format!(
        "{{apiVersion: v1, kind: Service, metadata: {{name: head, {OWNED}}}, spec: {{selector: {{role: head}}}}}}"
    );
    let worker = |role: &str, calls: &str| {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: p, labels: {{role: {role}}}, {OWNED}}},
              spec: {{containers: [{{name: c, args: ['tcp://{calls}.a.svc:80']}}]}}}}"
        )
    };
    first(&[&thing, &service, &worker("worker", "head")], "service-empty", "head", &["role=head"]);
    none(&[&thing, &service, &worker("head", "head")], "service-empty");
    none(&[&thing, &service, &worker("worker", "other")], "service-empty");
}

#[test]
fn an_image_that_no_child_took_is_an_ignored_change() {
    let thing = thing("image: 'db:9'", &ready("True", "Running", ""));
    let child = |image: &str| {
        format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: db, {OWNED}}},
              spec: {{replicas: 1, template: {{spec: {{containers: [{{name: c, image: '{image}'}}]}}}}}},
              status: {{replicas: 1, readyReplicas: 1, availableReplicas: 1, updatedReplicas: 1}}}}"
        )
    };
    first(&[&thing, &child("db:8")], "change-ignored", "t", &["db:9", "db:8"]);
    for same in ["db:9", "mirror.example/db:9", "db:9-alpine", "db@sha256:0a"] {
        none(&[&thing, &child(same)], "change-ignored");
    }
}

#[test]
fn a_claim_that_has_not_grown_is_a_cause() {
    let thing = thing("", &ready("True", "Running", ""));
    let claim = |capacity: &str, asked_at: &str| {
        format!(
            "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data, {OWNED}, managedFields: [
                {{manager: op, operation: Update, time: {asked_at}, fieldsV1: {{'f:spec': {{'f:resources': {{}}}}}}}}]}},
              spec: {{resources: {{requests: {{storage: 20Gi}}}}}}, status: {{phase: Bound, capacity: {{storage: {capacity}}}}}}}"
        )
    };
    first(&[&thing, &claim("10Gi", LONG_AGO)], "reported-failure", "data", &["20Gi", "10Gi"]);
    none(&[&thing, &claim("10Gi", "'2030-01-01T11:59:00Z'")], "reported-failure");
    none(&[&thing, &claim("25Gi", LONG_AGO)], "reported-failure");
}

#[test]
fn an_amount_that_no_child_took_is_an_ignored_change() {
    let set = |memory: &str, storage: &str| {
        format!(
            "{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: db, {OWNED}}},
              spec: {{replicas: 1, volumeClaimTemplates: [{{spec: {{resources: {{requests: {{storage: {storage}}}}}}}}}],
                      template: {{spec: {{containers: [{{name: c, resources: {{limits: {{memory: {memory}}}}}}}]}}}}}},
              status: {{replicas: 1, readyReplicas: 1, availableReplicas: 1, updatedReplicas: 1}}}}"
        )
    };
    let with = |enabled: bool| {
        let pod = "pod: {containers: [{name: c, resources: {limits: {memory: 2Gi}}}]}";
        thing(&format!("{pod}, persistence: {{enabled: {enabled}, size: 20Gi}}"), &ready("True", "Running", ""))
    };
    first(&[&with(true), &set("1Gi", "20Gi")], "change-ignored", "t", &["2Gi", "limits.memory"]);
    first(&[&with(true), &set("2048Mi", "10Gi")], "change-ignored", "t", &["20Gi", "10Gi"]);
    none(&[&with(true), &set("2048Mi", "30Gi")], "change-ignored");
    none(&[&with(false), &set("2048Mi", "10Gi")], "change-ignored");
}

#[test]
fn a_backend_that_selects_no_pod_is_empty() {
    let thing = thing("backendRefs: [{kind: Service, name: shop}]", &ready("True", "Accepted", ""));
    let service = "{apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {selector: {app: shop}}}";
    let pod = |app: &str| format!("{{apiVersion: v1, kind: Pod, metadata: {{name: p, labels: {{app: {app}}}}}}}");
    first(&[&thing, service, &pod("store")], "service-empty", "shop", &["app=shop"]);
    none(&[&thing, service, &pod("shop")], "service-empty");
}

#[test]
fn an_operator_that_cannot_decode_its_kind_is_the_cause() {
    let logging = |minutes: &[u8]| {
        let mut scene = Scene::of(&thing("", &ready("True", "Running", "")));
        let line = |minute| {
            format!(
                "E0101 11:{minute}:00.000000 1 reflector.go:1] Failed to watch *v1.Thing: failed to list *v1.Thing: v1.Thing.Secure: expects a string in |\"id\":1,\"name\":\"0-0\",\"secure\":true|\n"
            )
        };
        let log = minutes.iter().map(line).collect::<String>() + "I0101 12:00:00.000000 1 main.go:1] alive\n";
        scene.inputs.logs = Some(Digest::of_log(log.as_bytes(), scene.now).unwrap());
        scene.alarms_of_thing()
    };
    assert!(logging(&[56, 57, 58, 59])[0].summary.contains("Thing.Secure"));
    assert!(logging(&[10, 11, 12, 13]).is_empty());
}

#[test]
fn an_unavailable_api_explains_the_status_that_names_it() {
    let thing = thing("", &ready("False", "FailedGetMetric", "unable to fetch from metrics.x.io: service unavailable"));
    let api = |truth: &str| {
        format!(
            "{{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {{name: v1.metrics.x.io}},
              spec: {{group: metrics.x.io, service: {{namespace: a, name: adapter}}}},
              status: {{conditions: [{{type: Available, status: '{truth}', reason: MissingEndpoints}}]}}}}"
        )
    };
    let alarms = |truth| Scene::of(&format!("{thing}\n---\n{}", api(truth))).partial().alarms_of_thing();
    assert_eq!(alarms("False")[0].code.0, "api-unavailable");
    assert_eq!(alarms("True")[0].code.0, "reported-failure");
}

#[test]
fn a_version_that_only_some_workloads_got_is_an_ignored_change() {
    let rack = |name: &str, tag: &str, written: &str| {
        format!(
            "{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: {name}, {OWNED}, managedFields: [
                {{manager: op, operation: Update, time: {written}, fieldsV1: {{'f:spec': {{'f:replicas': {{}}}}}}}}]}},
              spec: {{replicas: 1, template: {{spec: {{containers: [{{name: c, image: 'db:{tag}'}}]}}}}}},
              status: {{replicas: 1, readyReplicas: 1, availableReplicas: 1, updatedReplicas: 1}}}}"
        )
    };
    let (all, behind) = (thing("version: 4.2.0", ""), rack("west", "4.1.0", LONG_AGO));
    first(&[&all, &rack("east", "4.2.0", LONG_AGO), &behind], "change-ignored", "t", &["west", "db:4.1.0"]);
    none(&[&all, &rack("east", "4.2.0", "'2030-01-01T11:55:00Z'"), &behind], "change-ignored");
    let pinned = thing("version: 4.2.0, west: {version: 4.1.0}", "");
    none(&[&pinned, &rack("east", "4.2.0", LONG_AGO), &behind], "change-ignored");
}

#[test]
fn a_pod_that_has_ended_counts_only_if_it_was_the_last() {
    let thing = thing("", &ready("False", "Failed", "there is no backup"));
    let ended = "phase: Failed, containerStatuses: [{name: c, state: {terminated: {exitCode: 137}}}]";
    let ended = pod(OWNED, "restartPolicy: Never", ended);
    first(&[&thing, &ended], "rollout-stuck", "p", &["137", "Never"]);
    let running = "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}";
    let other = format!("{{apiVersion: v1, kind: Pod, metadata: {{name: q, {OWNED}}}, {running}}}");
    none(&[&thing, &ended, &other], "rollout-stuck");
}

#[test]
fn a_stopped_resource_is_the_cause_for_one_that_names_it() {
    let queue = "{apiVersion: x.example/v1, kind: Queue, metadata: {name: pool}, status: {phase: Stopped}}";
    first(&[&thing("", &ready("False", "Inadmissible", "Queue pool is inactive")), queue], "paused", "pool", &[]);
    none(&[&thing("queueName: pool", &ready("False", "Failed", "the disk is full")), queue], "paused");
}

#[test]
fn a_count_or_a_setting_that_no_pod_took_is_an_ignored_change() {
    let well = ready("True", "Running", "");
    let child = format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: db, {OWNED}}}, spec: {{replicas: 1, template: {{spec: {{}}}}}},
          status: {{replicas: 1, readyReplicas: 1, availableReplicas: 1, updatedReplicas: 1}}}}"
    );
    first(&[&thing("replicas: 3", &well), &child], "change-ignored", "t", &["3 in .spec.replicas"]);
    none(&[&thing("replicas: 3, autoscaler: {min: 1}", &well), &child], "change-ignored");
    first(&[&thing("group: {replicas: 8, maxReplicas: 5}", &well)], "change-ignored", "t", &["maxReplicas"]);

    let map = format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: conf, {OWNED}, managedFields: [
            {{manager: op, operation: Update, time: {LONG_AGO}, fieldsV1: {{'f:data': {{'f:a': {{}}}}}}}}]}}}}"
    );
    let pod = |mount: &str, started: &str| {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: p, {OWNED}}},
              spec: {{volumes: [{{name: v, configMap: {{name: conf}}}}], containers: [{{name: c, volumeMounts: [{{name: v, {mount}}}]}}]}},
              status: {{phase: Running, conditions: [{{type: Ready, status: 'True'}}],
                        containerStatuses: [{{name: c, ready: true, state: {{running: {{startedAt: '2030-01-01T{started}Z'}}}}}}]}}}}"
        )
    };
    let thing = thing("", &well);
    first(&[&thing, &map, &pod("subPath: a", "08:00:00")], "change-ignored", "conf", &["Pod p"]);
    none(&[&thing, &map, &pod("subPath: a", "09:01:00")], "change-ignored");
    none(&[&thing, &map, &pod("mountPath: /a", "08:00:00")], "change-ignored");
}

#[test]
fn a_value_for_another_part_or_one_that_admission_raised_is_not_ignored() {
    let child = format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: db, {OWNED}}},
          spec: {{replicas: 1, template: {{spec: {{containers: [{{name: c, image: 'db:16.10', resources: {{requests: {{memory: 1Gi}}}}}}]}}}}}},
          status: {{replicas: 1, readyReplicas: 1, availableReplicas: 1, updatedReplicas: 1}}}}"
    );
    let with = |spec: &str| thing(spec, &ready("True", "Running", ""));
    let asks = |amount: &str| format!("resources: {{requests: {{memory: {amount}}}}}");
    first(&[&with(&asks("2Gi")), &child], "change-ignored", "t", &["2Gi"]);
    first(&[&with("image: 'db:16.1'"), &child], "change-ignored", "t", &["db:16.10"]);
    for spec in [
        &asks("256Mi"),
        &format!("pooler: {{{}}}", asks("2Gi")),
        "values: {image: 'db:9'}",
        "test: {enabled: false, image: 'db:9'}",
    ] {
        none(&[&with(spec), &child], "change-ignored");
    }
}

#[test]
fn a_job_that_failed_long_before_is_a_record() {
    let job = |ended: &str| {
        format!(
            "{{apiVersion: batch/v1, kind: Job, metadata: {{name: migrate, {OWNED}}},
              status: {{conditions: [{{type: Failed, status: 'True', lastTransitionTime: {ended}}}]}}}}"
        )
    };
    first(&[&thing("", &unready()), &job(LONG_AGO)], "rollout-stuck", "migrate", &[]);
    none(&[&thing("", &unready()), &job("'2029-12-01T09:00:00Z'")], "rollout-stuck");
}

#[test]
fn what_a_container_or_its_probe_prints_is_masked() {
    let spec = "containers: [{name: c, env: [{name: A, valueFrom: {secretKeyRef: {name: login, key: a}}}]}]";
    let pod = pod(OWNED, spec, "phase: Running, containerStatuses: [{name: c, state: {running: {}}}]");
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: login}, data: {a: Y29ycmVjdC1ob3JzZQ==}}";
    let probe = warning("Unhealthy", "Readiness probe failed: + cli correct-horse Zq8vTk29LmXw");
    let mut scene = Scene::of(&[&*thing("", &unready()), &pod, secret, &probe].join("\n---\n"));
    scene.inputs.explain = true;
    let said = serde_json::to_string(&scene.report_on("x.example", "Thing", "t")).unwrap();
    assert!(said.contains("+ cli") && !said.contains("correct-horse") && !said.contains("Zq8v"), "{said}");
}

#[test]
fn what_is_not_found_is_looked_for_where_the_spec_says() {
    let other = "{apiVersion: v1, kind: Secret, metadata: {name: other}}";
    let with = |spec: &str| thing(spec, &ready("False", "Failed", "secrets \"login\" not found"));
    assert_eq!(alarms(&[&with("targetNamespace: b"), other])[0].object.namespace.as_deref(), Some("b"));
    none(&[&with("data: [{remoteRef: {key: login}}]"), other], "missing-reference");
}

#[test]
fn a_long_wait_with_a_reason_is_reported_only_when_asked_about() {
    let waiting = ready("False", "Pending", "insufficient quota for cpu in pool a").replace("Ready", "QuotaReserved");
    let status_write = format!(
        "managedFields: [{{manager: op, operation: Update, time: {LONG_AGO}, fieldsV1: {{'f:status': {{'f:conditions': {{}}}}}}}},"
    );
    let thing = thing("", &waiting).replace("managedFields: [", &status_write);
    first(&[&thing], "reported-failure", "t", &["insufficient quota"]);
    assert_eq!(Scene::of(&thing).verdicts(), [""; 0]);
    let by_default = ready("Unknown", "Pending", "Waiting for controller").replace(LONG_AGO, "'1970-01-01T00:00:00Z'");
    none(&[&self::thing("", &by_default)], "reported-failure");
}

#[test]
fn a_side_condition_that_turned_false_with_the_change_is_reported() {
    let with = |since: &str| {
        let side = format!(
            "{{type: TopologyReconciled, status: 'False', severity: Info, message: a hook is blocking, lastTransitionTime: {since}}}"
        );
        thing("", &ready("True", "Running", "").replace("conditions: [", &format!("conditions: [{side},")))
    };
    first(&[&with(LONG_AGO)], "reported-failure", "t", &["a hook is blocking"]);
    none(&[&with("'2029-06-01T09:00:00Z'")], "reported-failure");
    assert_eq!(Scene::of(&with(LONG_AGO)).verdicts(), ["reported-failure Thing/t"]);
    assert_eq!(Scene::of(&with(LONG_AGO).replace("eneration: 2", "eneration: 1")).verdicts(), [""; 0]);
}
