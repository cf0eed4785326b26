//! `why` as it is typed: its exit status, its formats, and whether its repairs cure what it found.

use crate::support::{Case, Plane};

#[test]
fn what_cannot_be_judged_is_a_failure_and_not_a_clean_result() {
    let plane = Plane::shared();
    let admin = plane.namespace("why-unjudged");
    admin.kubectl("create configmap plain").ok();
    admin.operand("why configmap/plain").exits(0).says("No fault found");
    admin.operand("why configmap/absent").exits(2).says("not found");
    admin.operand("why -n mistyped").exits(2).says("Namespace mistyped not found");
    admin.operand("why -l no=match").exits(0).says("nothing here to judge");
    admin.operand("why configmap/plain --operator why-unjudged/none").exits(2).says("has no Deployment");
    admin.operand("why configmap/plain --yes").exits(2).says("--fix");
    let stranger = plane.user_in("why-unjudged", "[{apiGroups: [''], resources: [events], verbs: [list]}]");
    stranger.operand("why configmap/plain").exits(2).says("forbidden");
    stranger.operand("why").exits(2).says("nothing could be checked");
}

#[test]
fn a_user_of_one_namespace_gets_the_cause_and_what_was_not_checked() {
    let plane = Plane::shared();
    plane.namespace("why-narrow").apply(
        "ci",
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {a: b}},
          template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i, envFrom: [{configMapRef: {name: lost}}]}]}}}}",
    );
    let user = plane.user_in("why-narrow", "[{apiGroups: ['*'], resources: ['*'], verbs: [get, list, watch]}]");
    user.operand("why deploy/web").exits(1).says("ConfigMap lost does not exist").says("Not checked");
    user.operand("why deploy/web -o markdown").exits(1).says("## 1. missing-reference").says("## Not checked");
}

#[test]
fn each_repair_cures_its_finding() {
    let plane = Plane::fresh();
    for name in ["finalizer-update-drops-field", "children-behind-in-config", "finalizer-of-removed-tool"] {
        let case = Case::named(name);
        let admin = case.stage(&plane);
        let why = format!("why {}", case.args.join(" "));
        admin.operand(&format!("{why} --fix")).exits(2);
        admin.operand(&why).exits(1).says(&case.codes[0]);
        admin.operand(&format!("{why} --fix --yes --force --watch-after 0")).exits(0);
        // No operator runs, so a repaired spec is then waiting for one.
        admin.operand(&why).never_says(&case.codes[0]).never_says("error:");
    }
}
