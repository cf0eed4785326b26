//! Drift that the cluster shows by itself.

use super::*;

const SIZE: &str = "size: {type: integer}";
const SIZE_AND_TIER: &str = "{size: {type: integer}, tier: {type: string}}";

#[test]
fn a_crd_in_good_order_has_no_findings_even_with_two_versions() {
    let pools = Pools::new("drift-clean");
    pools.install(&[version("v1", "storage: true", SIZE), version("v1beta1", "{}", SIZE)]);
    pools.admin.apply("gitops", &pools.pool("v1beta1", "a", "{size: 1}"));
    pools.crds(&pools.admin, "").exits(0).says("No drift found.").says("1 resource checked").says("written by gitops");
}

#[test]
fn old_stored_and_deprecated_versions_are_drift_but_no_cause_of_failure() {
    let pools = Pools::new("drift-versions");
    pools.install(&[version("v1beta1", "storage: true", SIZE)]);
    pools.admin.apply("gitops", &pools.pool("v1beta1", "a", "{size: 1}"));
    pools.install(&[version("v1beta1", "deprecated: true", SIZE), version("v1", "storage: true", SIZE)]);
    assert_eq!(
        pools.findings(""),
        ["version-not-served warning a", "stored-version warning crd .status.storedVersions"]
    );
    pools.crds(&pools.admin, "").exits(1).says("served, still stored, deprecated").says("Have gitops use v1.");
    pools.admin.operand(&format!("why pools.{}/a", pools.group)).exits(0);
}

#[test]
fn a_field_that_the_schema_lost_is_found_by_its_manager() {
    let pools = Pools::new("drift-downgrade");
    pools.install(&only(SIZE_AND_TIER));
    pools.admin.apply("gitops", &pools.pool("v1", "a", "{size: 1, tier: gold}"));
    pools.install(&only(SIZE));
    eventually("the field to be hidden", || pools.findings("") == ["pruned-field warning a .spec.tier"]);
    pools.crds(&pools.admin, "").says("still claimed by gitops");
}

#[test]
fn a_served_version_that_would_erase_a_field_is_found_though_it_is_the_preferred_one() {
    let pools = Pools::new("drift-lossy");
    pools.install(&[version("v1beta1", "storage: true", SIZE_AND_TIER), version("v1", "{}", SIZE)]);
    assert_eq!(pools.findings(""), ["pruned-field warning crd .spec.tier"]);
    pools.admin.apply("gitops", &pools.pool("v1beta1", "a", "{tier: gold}"));
    assert_eq!(pools.findings(""), ["pruned-field warning a .spec.tier"]);
}

#[test]
fn resources_that_the_schema_no_longer_accepts_share_one_finding_and_a_namespace_user_sees_it() {
    let pools = Pools::new("drift-ratchet");
    pools.install(&only(SIZE));
    for (name, spec) in [("a", "{size: 1}"), ("b", "{size: 8}"), ("c", "{size: 9}")] {
        pools.admin.apply("gitops", &pools.pool("v1", name, spec));
    }
    pools.install(&only("size: {type: integer, maximum: 5}"));
    assert_eq!(pools.findings(""), ["invalid-resource warning b .spec.size"]);

    let rules = format!("[{{apiGroups: [{}], resources: [pools], verbs: [get, list]}}]", pools.group);
    let user = Plane::shared().user_in("drift-ratchet", &rules);
    let run = pools.crds(&user, "").exits(1).says("From OpenAPI").says("(forbidden)");
    run.says("drift-ratchet/b and drift-ratchet/c: .spec.size must be at most 5, not 8");
}

#[test]
fn a_crd_whose_names_clash_is_an_error() {
    let pools = Pools::new("drift-clash");
    pools.install(&only(SIZE));
    let (mut rival, name) = (pools.crd(&only(SIZE)), format!("ponds.{}", pools.group));
    (rival["metadata"]["name"], rival["spec"]["names"]["plural"]) = (json!(name), json!("ponds"));
    pools.admin.api("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions").body(rival).ok();
    eventually("the condition", || pools.admin.operand(&format!("crds {name}")).stdout.contains("is already in use"));
    pools.admin.api("DELETE", &format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}")).ok();
}

#[test]
fn a_name_that_is_no_crd_is_a_failure() {
    let admin = Plane::shared().admin();
    admin.operand("crds deploy").exits(2).says("is built in");
    admin.operand("crds nothings.example.com").exits(2).says("no CRD is called nothings.example.com");
}
