//! Where each rule about state draws its line.

use kubectl_operand::ui::present::findings::{self, Fixer};
use kubectl_operand::ui::present::tree::KindNames;

use super::scene::Scene;

const OPERATOR: &str = "
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: op},
 rules: [{apiGroups: [x.example], resources: [things, things/status], verbs: ['*']}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: op},
 roleRef: {kind: ClusterRole, name: op}, subjects: [{kind: ServiceAccount, name: op, namespace: a}]}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: op}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: thing-operator},
 spec: {replicas: WANTED, template: {spec: {serviceAccountName: op, containers: [{name: manager, args: [FLAG]}]}}},
 status: {replicas: WANTED, readyReplicas: WANTED, updatedReplicas: WANTED}}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: lock},
 spec: {holderIdentity: thing-operator-5d-x7k2p_1, leaseDurationSeconds: 15, renewTime: 'RENEWED'}}
---";

pub(super) fn operator(replicas: u8, flag: &str, renewed: &str) -> String {
    OPERATOR
        .replace("WANTED", &replicas.to_string())
        .replace("FLAG", flag)
        .replace("RENEWED", &format!("2030-01-01T{renewed}Z"))
}

/// A resource at generation 2, with the times of its last spec and status writes.
pub(super) fn thing(name: &str, observed: u8, changed: &str, answered: &str) -> String {
    format!(
        "{{apiVersion: x.example/v1, kind: Thing, spec: {{size: 1}}, status: {{observedGeneration: {observed}}},
          metadata: {{name: {name}, generation: 2, managedFields: [
            {{manager: sync, operation: Apply, time: '2030-01-01T{changed}Z', fieldsV1: {{'f:spec': {{'f:size': {{}}}}}}}},
            {{manager: manager, operation: Update, subresource: status, time: '2030-01-01T{answered}Z',
              fieldsV1: {{'f:status': {{'f:observedGeneration': {{}}}}}}}}]}}}}"
    )
}

#[track_caller]
fn check(yaml: &str, expected: &[&str]) {
    assert_eq!(Scene::of(yaml).verdicts(), expected);
}

#[test]
fn a_change_is_overdue_only_when_its_operator_shows_no_sign_of_work() {
    let with = |changed, answered| operator(1, "--x", "11:59:58") + &thing("t", 1, changed, answered);
    check(&with("11:00:00", "10:00:00"), &["not-reconciled Thing/t"]);
    check(&with("11:57:00", "10:00:00"), &["not-reconciled Thing/t"]);
    check(&with("11:58:30", "10:00:00"), &[]);
    check(&with("11:00:00", "11:58:00"), &[]);
    check(&with("11:00:00", "11:01:00"), &["not-reconciled Thing/t"]);
}

#[test]
fn a_lapsed_lease_counts_only_if_it_is_still_used_or_something_waits() {
    let with = |flag, observed| operator(1, flag, "09:00:00") + &thing("t", observed, "11:00:00", "10:00:00");
    check(&with("--leader-elect=false", 2), &[]);
    check(&with("--leader-elect", 2), &["operator-down Lease/lock"]);
    check(&with("--x", 1), &["operator-down Lease/lock"]);
    let child_written_by = |manager: &str| {
        let entry = format!(
            "{{manager: {manager}, operation: Update, time: '2030-01-01T11:59:00Z', fieldsV1: {{'f:data': {{}}}}}}"
        );
        let owner = "{apiVersion: x.example/v1, kind: Thing, name: t, uid: t, controller: true}";
        let child = format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c, ownerReferences: [{owner}], managedFields: [{entry}]}}}}"
        );
        Scene::of(&format!("{}\n---\n{child}", with("--x", 1)))
            .verdicts()
            .contains(&"operator-down Lease/lock".to_owned())
    };
    assert!(child_written_by("kubectl-edit"), "a hot fix is no sign of life");
    assert!(!child_written_by("manager"));
}

#[test]
fn one_cause_that_hits_200_resources_is_one_finding() {
    let things: Vec<_> = (0..200).map(|number| thing(&format!("t{number}"), 1, "11:00:00", "10:00:00")).collect();
    for (replicas, code) in [(0, "operator-down"), (1, "not-reconciled")] {
        let alarms = Scene::of(&(operator(replicas, "--x", "11:59:58") + &things.join("\n---\n"))).alarms();
        assert_eq!(alarms.iter().map(|found| found.code.to_string()).collect::<Vec<_>>(), [code]);
        assert_eq!(alarms[0].affects.len(), 200);
    }
}

#[test]
fn a_working_operator_is_given_time_to_finalize() {
    let deleted = |replicas, at: &str| {
        let mark = format!("name: t, deletionTimestamp: '2030-01-01T{at}Z', finalizers: [x.example/clean],");
        operator(replicas, "--x", "11:59:58") + &thing("t", 2, "10:00:00", "10:00:00").replace("name: t,", &mark)
    };
    check(&deleted(1, "11:55:00"), &[]);
    check(&deleted(1, "11:00:00"), &["stuck-finalizer Thing/t"]);
    check(&deleted(0, "11:59:59"), &["operator-down Deployment/thing-operator"]);
    let effect = &Scene::of(&deleted(0, "11:00:00")).alarms()[0].effects[0];
    assert_eq!(effect.code.0, "stuck-finalizer");
    assert!(effect.fix.is_none(), "the operator can still clean up");
}

#[test]
fn olm_is_heard_in_whichever_object_it_speaks() {
    let subscription = |status: &str| {
        format!(
            "{{apiVersion: operators.coreos.com/v1alpha1, kind: Subscription, metadata: {{name: s}}, status: {status}}}"
        )
    };
    let with_plan = |status: &str| {
        let plan =
            "{apiVersion: operators.coreos.com/v1alpha1, kind: InstallPlan, metadata: {name: p}, status: STATUS}";
        subscription("{installPlanRef: {name: p}}") + "\n---\n" + &plan.replace("STATUS", status)
    };
    check(
        &subscription("{conditions: [{type: ResolutionFailed, status: 'True'}]}"),
        &["upgrade-blocked Subscription/s"],
    );
    for (since, expected) in [("10:00:00", &["upgrade-blocked Subscription/s"][..]), ("11:58:00", &[])] {
        let unpacking = "conditions: [{type: BundleUnpacking, status: 'True'}]";
        check(&subscription(&format!("{{lastUpdated: '2030-01-01T{since}Z', {unpacking}}}")), expected);
    }
    check(&subscription("{state: AtLatestKnown, conditions: [{type: InstallPlanMissing, status: 'True'}]}"), &[]);
    check(
        &with_plan("{phase: Failed, conditions: [{type: Installed, status: 'False'}]}"),
        &["upgrade-blocked InstallPlan/p"],
    );
    check(&with_plan("{phase: Complete}"), &[]);
    check(&with_plan("{phase: Installing}"), &[]);
    check(
        &with_plan("{phase: Installing, conditions: [{type: Installed, status: 'False', reason: InstallCheckFailed}]}"),
        &["upgrade-blocked InstallPlan/p"],
    );
    let group = |name: &str| {
        format!("\n---\n{{apiVersion: operators.coreos.com/v1, kind: OperatorGroup, metadata: {{name: {name}}}}}")
    };
    check(&(subscription("{}") + &group("one")), &[]);
    check(&(subscription("{}") + &group("one") + &group("two")), &["upgrade-blocked Subscription/s"]);
    let mut elsewhere = kubectl_operand::model::yaml::value(&group("one")).unwrap();
    let mut alone = kubectl_operand::model::yaml::value(&subscription("{}")).unwrap();
    (elsewhere["metadata"]["namespace"], alone["metadata"]["namespace"]) = ("b".into(), "a".into());
    assert!(Scene::new(&[elsewhere, alone]).alarms()[0].summary.contains("no OperatorGroup"));
    let superseded = "{apiVersion: operators.coreos.com/v1alpha1, kind: InstallPlan, metadata: {name: old}, status: {phase: Failed}}";
    check(&(with_plan("{phase: Complete}") + "\n---\n" + superseded), &[]);
}

const LATELY: &[&str] = &["11:58:00", "11:58:30", "11:59:30"];

#[test]
fn a_clean_up_that_fails_only_in_the_log_is_stuck() {
    let mark = "name: t, deletionTimestamp: '2030-01-01T11:57:00Z', finalizers: [x.example/clean],";
    let yaml = operator(1, "--x", "11:59:58") + &thing("t", 2, "10:00:00", "10:00:00").replace("name: t,", mark);
    let alarms = Scene::of(&yaml).logging("bucket is not empty", LATELY).alarms();
    assert_eq!(alarms.iter().map(|found| found.code.to_string()).collect::<Vec<_>>(), ["stuck-finalizer"]);
    assert!(alarms[0].next.contains("bucket is not empty") && alarms[0].fix.is_none(), "{alarms:?}");
    assert!(Scene::of(&yaml).logging("before the deletion", &["11:50:00", "11:51:00"]).alarms().is_empty());
}

#[test]
fn a_finalizer_that_only_some_resources_have_was_not_renamed() {
    let with = |name: &str, marks: &str| {
        let entry = "{manager: manager, operation: Update, fieldsV1: {'f:metadata': {'f:finalizers': {'v:\"x.example/all\"': {}}}}}";
        thing(name, 2, "10:00:00", "10:00:00")
            .replace("managedFields: [", &format!("{marks}, managedFields: [{entry},"))
    };
    let deleted = |finalizers| {
        let marks = format!("deletionTimestamp: '2030-01-01T11:59:00Z', finalizers: {finalizers}");
        operator(1, "--x", "11:59:58") + &with("t", &marks) + "\n---\n" + &with("u", "finalizers: [x.example/all]")
    };
    check(&deleted("[x.example/all, x.example/some]"), &[]);
    check(&deleted("[x.example/old]"), &["stuck-finalizer Thing/t"]);
}

#[test]
fn an_error_that_leaves_no_status_counts_while_it_goes_on_and_a_change_waits() {
    let verdicts = |changed, error, times| {
        let thing = thing("t", 2, changed, "10:00:00")
            .replace("observedGeneration: 2", "phase: Running")
            .replace("size: 1", "login: key");
        let secret = "\n---\n{apiVersion: v1, kind: Secret, metadata: {name: other}}";
        Scene::of(&(operator(1, "--x", "11:59:58") + &thing + secret)).logging(error, times).verdicts()
    };
    assert_eq!(verdicts("11:57:00", "no such tier", LATELY), ["reported-failure Thing/t"]);
    assert_eq!(verdicts("11:57:00", r#"Secret "key" not found"#, LATELY), ["missing-reference Secret/key"]);
    let owner = "cross-namespace owner references are disallowed, owner's namespace a, obj's namespace b";
    assert_eq!(verdicts("11:57:00", owner, LATELY), ["invalid-owner Thing/t"]);
    assert!(verdicts("11:50:00", "no such tier", &["11:50:01", "11:50:02", "11:50:04"]).is_empty(), "it has stopped");
    assert!(verdicts("11:57:00", "no such tier", &["11:59:50", "11:59:50", "11:59:51"]).is_empty(), "one stumble");
    assert!(verdicts("11:57:00", "timed out", &["03:00:00", "07:00:00", "11:59:00"]).is_empty(), "three accidents");
    assert!(verdicts("09:00:00", "no such tier", LATELY).is_empty(), "nothing waits");
}

#[test]
fn a_resource_that_stays_on_its_way_while_its_operator_fails_has_stalled() {
    let with = |since| {
        let thing = thing("t", 2, "10:00:00", since).replace("observedGeneration: 2", "state: initializing");
        Scene::of(&(operator(1, "--x", "11:59:58") + &thing))
    };
    assert_eq!(with("11:00:00").logging("bad certificate", LATELY).verdicts(), ["reported-failure Thing/t"]);
    assert!(with("11:57:00").logging("not ready yet", LATELY).verdicts().is_empty());
    assert!(with("10:00:00").verdicts().is_empty());
}

#[test]
fn an_observed_generation_that_is_never_filled_in_is_not_behind() {
    let ready = "observedGeneration: 0, conditions: [{type: Ready, status: 'True'}]";
    let with = |changed| {
        operator(1, "--x", "11:59:58") + &thing("t", 0, changed, "10:00:00").replace("observedGeneration: 0", ready)
    };
    check(&with("09:00:00"), &[]);
    assert!(Scene::of(&with("09:00:00")).alarms_of_thing().is_empty());
    check(&with("11:00:00"), &["not-reconciled Thing/t"]);
}

#[test]
fn a_lock_for_life_is_a_fault_only_when_its_pod_is_dead() {
    let with = |renewed, metadata: &str, status: &str| {
        let pod = format!(
"{{apiVersion: v1, kind: Pod, metadata: {{name: thing-operator-5d-old, {metadata}}}, status: {status}}}\n---
{{apiVersion: v1, kind: ConfigMap, metadata: {{name: lock-for-life,
  ownerReferences: [{{apiVersion: v1, kind: Pod, name: thing-operator-5d-old, uid: thing-operator-5d-old}}]}}}}\n---\n"
);
        let operator = operator(1, "--x", renewed);
        let operator = if renewed.is_empty() { operator.replace("kind: Lease", "kind: Other") } else { operator };
        let alarms = Scene::of(&(pod + &operator + &thing("t", 1, "11:00:00", "10:00:00"))).alarms();
        alarms[0].summary.contains("ConfigMap lock-for-life")
    };
    let evicted = "{phase: Failed, reason: Evicted}";
    assert!(with("", "labels: {}", evicted));
    assert!(with("", "deletionTimestamp: '2030-01-01T11:00:00Z'", "{phase: Running}"));
    assert!(!with("", "deletionTimestamp: '2030-01-01T11:59:55Z'", "{phase: Running}"), "an ordinary restart");
    assert!(!with("11:59:58", "labels: {}", evicted), "it has gone over to a Lease");
}

#[test]
fn a_broken_pod_that_is_being_replaced_holds_nothing_up() {
    let with = |revision: u8| {
        let owner = |kind, name| {
            format!(
                "ownerReferences: [{{apiVersion: apps/v1, kind: {kind}, name: {name}, uid: {name}, controller: true}}]"
            )
        };
        let (deployment, set) = (owner("Deployment", "web"), owner("ReplicaSet", "web-1"));
        format!(
"{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web, annotations: {{deployment.kubernetes.io/revision: '{revision}'}}}},
  spec: {{replicas: 1}}, status: {{replicas: 2, updatedReplicas: 1}}}}\n---
{{apiVersion: apps/v1, kind: ReplicaSet, metadata: {{name: web-1, annotations: {{deployment.kubernetes.io/revision: '1'}}, {deployment}}}}}\n---
{{apiVersion: v1, kind: Pod, metadata: {{name: web-1-a, {set}}},
  status: {{phase: Running, containerStatuses: [{{state: {{waiting: {{reason: CrashLoopBackOff}}}}}}]}}}}"
)
    };
    check(&with(1), &["rollout-stuck Deployment/web"]);
    check(&with(2), &[]);
}

#[test]
fn a_veto_is_one_finding_and_only_while_a_successor_waits() {
    let with = |phase: &str, overrides: &str| {
        format!(
"{{apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, metadata: {{name: v1}}, status: {{phase: Replacing}}}}\n---
{{apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, metadata: {{name: v2}}, spec: {{replaces: v1}}, status: {phase}}}\n---
{{apiVersion: operators.coreos.com/v2, kind: OperatorCondition, metadata: {{name: v1}},
  spec: {{overrides: {overrides}, conditions: [{{type: Upgradeable, status: 'False', message: migrating}}]}}}}"
)
    };
    check(&with("{phase: Pending}", "[]"), &["upgrade-blocked OperatorCondition/v1"]);
    check(&with("{phase: Succeeded}", "[]"), &[]);
    let fresh = "{phase: Pending, lastTransitionTime: '2030-01-01T11:59:50Z'}";
    check(&with(fresh, "[{type: Upgradeable, status: 'True'}]"), &[]);
}

#[test]
fn an_extension_is_blocked_while_olm_retries_its_present_spec() {
    let with = |reason: &str, seen: u8| {
        format!(
"{{apiVersion: olm.operatorframework.io/v1, kind: ClusterExtension, metadata: {{name: e, generation: 2, managedFields: [
  {{manager: sync, operation: Apply, time: '2030-01-01T11:59:59Z', fieldsV1: {{'f:spec': {{'f:source': {{}}}}}}}}]}},
  status: {{conditions: [{{type: Progressing, status: 'True', reason: {reason}, observedGeneration: {seen}}}]}}}}"
)
    };
    check(&with("Retrying", 2), &["upgrade-blocked ClusterExtension/e"]);
    check(&with("Retrying", 1), &[]);
    check(&with("Succeeded", 2), &[]);
    check(&with("RollingOut", 2), &[]);
    for reason in ["InvalidConfiguration", "ProgressDeadlineExceeded", "OfALaterRelease"] {
        check(&with(reason, 2).replace("'True'", "'False'"), &["upgrade-blocked ClusterExtension/e"]);
    }
}

#[test]
fn a_warning_that_repeats_takes_the_tick_in_a_list_too() {
    let has_tick = |kind: &str| {
        let ready = thing("t", 2, "10:00:00", "10:00:00").replace("status: {", "status: {phase: Running, ");
        let event = format!(
            "{{apiVersion: v1, kind: Event, metadata: {{name: e}}, type: {kind}, reason: Slow, message: late, count: 40,
              firstTimestamp: '2030-01-01T11:00:00Z', lastTimestamp: '2030-01-01T11:59:00Z',
              involvedObject: {{apiVersion: x.example/v1, kind: Thing, namespace: a, name: t, uid: t}}}}\n---\n"
        );
        !Scene::of(&(event + &operator(1, "--x", "11:59:58") + &ready)).survey().outages.proven.is_empty()
    };
    assert!(has_tick("Normal") && !has_tick("Warning"));
}

#[test]
fn there_is_no_tick_unless_the_operator_works() {
    let has_tick = |operator: String| {
        let ready = thing("t", 2, "10:00:00", "10:00:00").replace("status: {", "status: {phase: Running, ");
        let scene = Scene::of(&(operator + &ready));
        let report = scene.report_on("x.example", "Thing", "t");
        findings::report(&report, Fixer::Key("F"), &KindNames::default(), scene.now)[0].to_string().starts_with('✓')
    };
    let rightless = |replicas| operator(replicas, "--x", "11:59:58").replace("[things, things/status]", "[things]");
    assert!(has_tick(operator(1, "--x", "11:59:58")));
    assert!(has_tick(rightless(1).replace("thing-operator", "worker")));
    assert!(!has_tick(rightless(0).replace("thing-operator", "worker")), "perhaps the operator, and scaled to 0");
    assert!(
        !has_tick(
            operator(1, "--x", "11:59:58")
                .replace("serviceAccountName: op", "serviceAccountName: x")
                .replace("thing-operator", "web")
        ),
        "deleted"
    );
}

#[test]
fn an_audited_refusal_is_a_finding_whatever_its_words() {
    let alarms = |code: u16, message: &str| {
        let event = serde_json::json!({"stage": "ResponseComplete", "verb": "create", "requestURI": "/api/v1/namespaces/a/pods",
            "user": {"username": "system:serviceaccount:a:op"}, "objectRef": {"resource": "pods", "namespace": "a", "name": "t-0"},
            "responseStatus": {"code": code, "message": message}, "stageTimestamp": "2030-01-01T11:59:00Z"});
        let mut scene = Scene::of(&(operator(1, "--x", "11:59:58") + &thing("t", 2, "10:00:00", "10:00:00")));
        scene.inputs.audit =
            Some(kubectl_operand::analysis::logs::Digest::of_audit_log(format!("{event}\n").as_bytes()).unwrap());
        scene.alarms_of_thing()
    };
    let found = alarms(403, r#"pods "t-0" is forbidden: pod rejected: RuntimeClass "kata" not found"#);
    assert!(found[0].summary.contains(r#"RuntimeClass "kata" not found"#), "{found:?}");
    assert!(alarms(500, "etcdserver: leader changed").is_empty());
}
