//! Which finding explains which, the verdict, and what `--explain` says was dismissed.

use kubectl_operand::analysis::diagnose::{Report, Verdict};
use kubectl_operand::analysis::finding::Finding;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::rules::operator;
use super::scene::Scene;

fn resource(name: &str, spec: Value, status: Value) -> Value {
    json!({"apiVersion": "x.example/v1", "kind": "Thing", "spec": spec, "status": status,
           "metadata": {"name": name, "namespace": "a", "uid": name, "generation": 1}})
}

fn ready(truth: &str, reason: &str, message: &str, since: &str) -> Value {
    let since = format!("2030-01-01T{since}Z");
    json!({"observedGeneration": 1,
           "conditions": [{"type": "Ready", "status": truth, "reason": reason, "message": message, "lastTransitionTime": since}]})
}

fn owned_by(api_version: &str, kind: &str, name: &str) -> Value {
    json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": true}])
}

/// Deployment `web` of Thing `t`, unavailable since a time, with a Pod that waits for this reason.
fn workload(waiting: &str, since: &str) -> String {
    let unavailable =
        json!({"type": "Available", "status": "False", "lastTransitionTime": format!("2030-01-01T{since}Z")});
    let container = json!({"name": "c", "envFrom": [{"configMapRef": {"name": "settings"}}]});
    let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": "web", "ownerReferences": owned_by("x.example/v1", "Thing", "t")},
        "spec": {"replicas": 1, "template": {"spec": {"containers": [container]}}},
        "status": {"replicas": 1, "updatedReplicas": 1, "conditions": [unavailable]}});
    let pod = json!({"apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "web-1", "ownerReferences": owned_by("apps/v1", "Deployment", "web")},
        "status": {"phase": "Pending", "containerStatuses": [{"name": "c", "state": {"waiting": {"reason": waiting}}}]}});
    format!("{deployment}\n---\n{pod}\n---\n")
}

fn config_map(name: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}\n---\n")
}

/// Each alarm as `code name`, with its effects in brackets.
fn shape(findings: &[Finding]) -> String {
    let one = |finding: &Finding| match shape(&finding.effects) {
        none if none.is_empty() => format!("{} {}", finding.code, finding.object.name),
        effects => format!("{} {} [{effects}]", finding.code, finding.object.name),
    };
    findings.iter().filter(|finding| finding.is_alarm()).map(one).collect::<Vec<_>>().join(", ")
}

fn report(others: &str, status: Value) -> Report {
    Scene::of(&format!("{others}\n{}", resource("t", json!({}), status))).report_on("x.example", "Thing", "t")
}

#[test]
fn a_resources_own_error_is_an_effect_only_of_what_it_names() {
    let broken = config_map("settings") + &workload("ImagePullBackOff", "09:00:00");
    let with = |reason, message| shape(&report(&broken, ready("False", reason, message, "09:00:00")).findings);
    assert_eq!(with("Failed", "the trial period has expired"), "reported-failure t, rollout-stuck web");
    assert_eq!(with("Failed", "timed out waiting for the pods"), "rollout-stuck web [reported-failure t]");
    assert_eq!(with("Failed", "deployment web has failed to progress"), "rollout-stuck web [reported-failure t]");
    assert_eq!(with("NotReady", ""), "rollout-stuck web [unexplained t]");
}

#[test]
fn what_began_later_is_no_cause() {
    let with = |since| {
        let broken = config_map("settings") + &workload("ImagePullBackOff", since);
        shape(&report(&broken, ready("False", "NotReady", "", "09:00:00")).findings)
    };
    assert_eq!(with("09:00:30"), "rollout-stuck web [unexplained t]");
    assert_eq!(with("11:30:00"), "rollout-stuck web, unexplained t");
}

#[test]
fn a_cause_explains_only_the_pods_that_wait_for_it() {
    let with = |waiting| {
        let broken = config_map("another") + &workload(waiting, "09:00:00");
        shape(&report(&broken, ready("False", "NotReady", "", "09:00:00")).findings)
    };
    assert_eq!(with("CreateContainerConfigError"), "missing-reference settings [rollout-stuck web [unexplained t]]");
    assert_eq!(with("ImagePullBackOff"), "missing-reference settings, rollout-stuck web [unexplained t]");
}

#[test]
fn an_operator_that_is_down_does_not_explain_a_stated_failure() {
    let status = ready("False", "Failed", "the trial period has expired", "09:00:00");
    let found = report(&operator(0, "--x", "11:59:58"), status).findings;
    assert_eq!(shape(&found), "operator-down thing-operator, reported-failure t");
}

/// Resource `t{n}` waits for the one that `needs[n]` gives, or fails by itself.
fn waiting_for(needs: &[Option<usize>]) -> Vec<Finding> {
    let one = |(number, need): (usize, &Option<usize>)| match need {
        Some(need) => resource(
            &format!("t{number}"),
            json!({"dependsOn": [{"name": format!("t{need}")}]}),
            ready("False", "Failed", &format!("dependency 'a/t{need}' has failed"), "09:00:00"),
        ),
        None => {
            resource(&format!("t{number}"), json!({}), ready("False", "Failed", "the login was refused", "09:00:00"))
        }
    };
    Scene::new(&needs.iter().enumerate().map(one).collect::<Vec<_>>()).alarms()
}

#[test]
fn a_chain_runs_through_dependencies_to_the_one_that_fails() {
    let found = waiting_for(&[Some(1), Some(2), None]);
    assert_eq!(shape(&found), "reported-failure t2 [reported-failure t1 [reported-failure t0]]");
    assert_eq!(found[0].related.len(), 2);
}

#[test]
fn a_very_long_chain_is_one_finding_of_bounded_depth() {
    let needs: Vec<_> = (0..500usize).map(|number| number.checked_sub(1)).collect();
    let found = waiting_for(&needs);
    assert_eq!((found.len(), &*found[0].object.name, found[0].related.len()), (1, "t0", 499));
    assert!(found[0].chain().all(|(depth, _)| depth <= 12));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn no_failure_is_lost_whatever_waits_for_what(needs in prop::collection::vec(prop::option::of(0..8usize), 8)) {
        let found = waiting_for(&needs);
        let named = found.iter().flat_map(|finding| [&finding.object].into_iter().chain(&finding.related));
        prop_assert_eq!(named.collect::<std::collections::HashSet<_>>().len(), needs.len());
        for (_, cause) in found.iter().flat_map(Finding::chain) {
            // What fails by itself is never an effect.
            prop_assert!(cause.effects.iter().all(|effect| effect.summary.contains("dependency")));
        }
    }
}

#[test]
fn the_verdict_is_settled_only_with_proof() {
    let running = operator(1, "--x", "11:59:58");
    let good = || ready("True", "Ready", "", "09:00:00");
    let said = |report: Report| (report.verdict, report.summary);
    let doubts = |report: Report, words: &str| {
        assert!(report.verdict == Verdict::Unknown && report.summary.contains(words), "{:?}", said(report));
    };
    assert_eq!(report(&running, good()).verdict, Verdict::Settled);
    assert_eq!(
        said(report(&running, ready("False", "Failed", "", "09:00:00"))),
        (Verdict::Failing, "1 warning.".into())
    );
    doubts(report(&running, json!({})), "Thing t reports no health");
    doubts(report(&running, json!({"phase": "Suspended"})), "suspended");
    doubts(report(&running, json!({"phase": "Running"})), "no children");
    doubts(report("", good()), "no operator");
    doubts(report(&running, json!({"phase": "Provisioning"})), "no progress");

    let mut fresh = resource("t", json!({}), json!({"phase": "Provisioning"}));
    fresh["metadata"]["creationTimestamp"] = "2030-01-01T11:58:00Z".into();
    let (verdict, summary) = said(Scene::of(&format!("{running}\n{fresh}")).report_on("x.example", "Thing", "t"));
    assert!(verdict == Verdict::UnderWay && summary.contains("(Provisioning). It was changed 2m ago"), "{summary}");
}

#[test]
fn explain_says_why_each_error_is_no_finding() {
    let why = |error: &str, times: &[&str], ready_since: &str| {
        let thing = resource("t", json!({}), ready("True", "Ready", "", ready_since));
        let mut scene = Scene::of(&format!("{}\n{thing}", operator(1, "--x", "11:59:58"))).logging(error, times);
        assert!(scene.report_on("x.example", "Thing", "t").dismissed.is_none());
        scene.inputs.explain = true;
        let dismissed = scene.report_on("x.example", "Thing", "t").dismissed.unwrap();
        assert!(dismissed.len() == 1 && dismissed[0].what.contains(error), "{dismissed:?}");
        dismissed[0].why
    };
    let refusal = r#"configmaps "c" is forbidden: exceeded quota: q, requested: configmaps=1, used: configmaps=1, limited: configmaps=1"#;
    // The same reasons end a refusal and any other error.
    for error in ["no such tier", refusal] {
        assert_eq!(why(error, &["11:50:00", "11:51:00"], "11:55:00"), "the resource turned ready later");
    }
    assert_eq!(why(refusal, &["11:58:00"], "09:00:00"), "the quota no longer exists");
    assert_eq!(why("no such tier", &["11:58:00"], "09:00:00"), "it was seen fewer than 3 times in a row");
    assert!(why("no such tier", &["10:00:00"], "09:00:00").contains("20 minutes"));
}
