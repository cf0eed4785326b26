//! The cluster against the CRDs that should be installed.

use super::*;

const OLD: &str = "{size: {type: integer}, tier: {type: string}}";

impl Pools {
    fn release(&self, versions: &[Value]) {
        self.admin.write("release/crd.yaml", yaml::to_string(&self.crd(versions)));
    }
}

#[test]
fn safe_changes_pass_and_are_folded_until_asked_for() {
    let pools = Pools::new("release-safe");
    pools.install(&only(OLD));
    pools.admin.apply("gitops", &pools.pool("v1", "a", "{size: 1}"));
    pools.release(&only("{size: {type: number}, tier: {type: string, description: Price}, zone: {type: string}}"));
    pools.admin.operand("crds -f release").exits(0).says("0 breaking, 2 safe, 1 description").never_says(".spec.zone");
    pools.admin.operand("crds -f release --all-changes").exits(0).says(".spec.zone is added");
}

#[test]
fn resources_that_would_turn_invalid_or_lose_a_field_are_named_in_every_namespace() {
    let pools = Pools::new("release-impact");
    pools.install(&only(OLD));
    pools.admin.apply("gitops", &pools.pool("v1", "fine", "{size: 1}"));
    pools.admin.apply("gitops", &pools.pool("v1", "large", "{size: 9}"));
    Plane::shared().namespace("release-impact-2").apply("gitops", &pools.pool("v1", "gold", "{tier: gold}"));
    pools.release(&only("size: {type: integer, maximum: 5, x-kubernetes-validations: [{rule: self >= oldSelf}]}"));
    let report = pools.admin.operand("crds -f release -o json").exits(1).json();
    let expected = ["invalid-resource error large .spec.size", "pruned-field error gold .spec.tier"];
    assert_eq!(brief(&report), [expected[0], expected[1], "schema-mismatch info crd .spec.tier"]);
    assert!(report["unchecked"][0]["what"].as_str().unwrap().starts_with("the rule self >= oldSelf"));
    assert_eq!(
        report["crds"][0]["incoming"][0]["changes"][0],
        json!({"effect": "breaking", "aspect": "field-removed", "version": "v1", "path": ".spec.tier", "detail": "is removed"})
    );
}

#[test]
fn a_new_storage_version_is_held_against_what_is_stored_today() {
    let pools = Pools::new("release-storage");
    pools.install(&only(OLD));
    pools.admin.apply("gitops", &pools.pool("v1", "a", "{tier: gold}"));
    pools.release(&[version("v1", "{}", OLD), version("v2", "storage: true", "size: {type: integer}")]);
    assert_eq!(pools.findings("-f release")[0], "pruned-field error a .spec.tier");
    pools.release(&[version("v2", "storage: true", OLD)]);
    assert_eq!(pools.findings("-f release")[0], "stored-version error crd .status.storedVersions");
}

#[test]
fn a_v1beta1_file_is_compared_though_the_server_would_not_take_it() {
    let pools = Pools::new("release-beta");
    pools.install(&only("owners: {type: array, items: {type: string}}"));
    let mut crd = pools.crd(&only("owners: {type: array, items: {properties: {name: {type: string}}}}"));
    let schema = crd["spec"]["versions"][0]["schema"].take();
    let older = json!({"apiVersion": "apiextensions.k8s.io/v1beta1", "spec": {"versions": null, "version": "v1", "validation": schema}});
    json_patch::merge(&mut crd, &older);
    pools.admin.write("crd.json", crd.to_string());
    let run = pools.admin.operand("crds -f crd.json").exits(1).says(".spec.owners[] changes from string to object");
    run.says("apiextensions.k8s.io/v1beta1, which this cluster does not serve");
}

#[test]
fn manifests_answer_to_the_crd_beside_them_or_else_to_the_installed_one() {
    let pools = Pools::new("release-manifests");
    pools.install(&only(OLD));
    let manifests =
        [pools.pool("v1", "a", "{zone: north}"), pools.pool("v1", "b", "{size: big}"), pools.pool("v2", "c", "{}")];
    pools.admin.write("release/pools.yaml", manifests.join("---\n"));
    let found = || brief(&pools.admin.operand("crds -f release -o json").json());
    let (unserved, pruned) = ("version-not-served error c .apiVersion", "pruned-field warning a .spec.zone");
    assert_eq!(found(), ["schema-mismatch error b .spec.size", unserved, pruned]);

    pools.release(&only("{size: {type: integer}, tier: {type: string}, zone: {type: string}}"));
    assert_eq!(found(), ["invalid-resource error b .spec.size", unserved, pruned]);
    pools.admin.operand("crds -f release").says("Apply the CRD from release/crd.yaml:1 before the rest");
}

#[test]
fn a_release_that_cannot_be_judged_does_not_pass() {
    let pools = Pools::new("release-unjudged");
    pools.admin.write("map.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}");
    pools.admin.operand("crds -f map.yaml").exits(2).says("no CRD");
    pools.release(&[]);
    pools
        .admin
        .operand("crds -f release")
        .exits(2)
        .says("release/crd.yaml:1: the CustomResourceDefinition has no spec.versions");
    pools.release(&only(OLD));
    pools.admin.operand("crds -f release").exits(0).says("not installed");
    pools.install(&only(OLD));
    let user = Plane::shared().user_in("release-unjudged", "[{apiGroups: [''], resources: [pods], verbs: [get]}]");
    user.write("crd.yaml", pools.crd(&only("size: {type: integer}")).to_string());
    user.operand("crds -f crd.yaml").exits(1);
    user.write("crd.yaml", pools.crd(&only(&OLD.replace("integer", "number"))).to_string());
    user.operand("crds -f crd.yaml").exits(0).says("in what could be checked");
}

#[test]
fn a_chart_is_ahead_of_its_crd_after_an_upgrade_but_may_be_overtaken() {
    let pools = Pools::new("release-helm");
    let upgrade = |properties: &str| {
        pools.admin.write("chart/Chart.yaml", "{apiVersion: v2, name: pools, version: 1.0.0}");
        pools.admin.write("chart/crds/pools.yaml", yaml::to_string(&pools.crd(&only(properties))));
        pools.admin.write("chart/templates/map.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n");
        pools.admin.helm("upgrade --install pools ./chart").ok();
    };
    upgrade("size: {type: integer}");
    pools.crds(&pools.admin, "").exits(0).says("revision 1: no change");
    upgrade(OLD);
    assert_eq!(pools.findings(""), ["schema-mismatch warning crd .spec.tier"]);

    // Later releases drop fields too, and going back to the chart's CRD would be a downgrade.
    let size = "size: {type: integer}";
    for newer in [
        &only("{size: {type: integer}, tier: {type: string}, zone: {type: string}}")[..],
        &only("{size: {type: integer}, zone: {type: string}, rack: {type: string}}"),
        &[version("v1", "storage: true", size), version("v2", "{}", size)],
    ] {
        pools.admin.feed("apply --server-side --force-conflicts", &pools.crd(newer).to_string());
        pools.crds(&pools.admin, "").exits(0);
    }
}

#[test]
fn a_crd_that_a_chart_only_bundles_is_not_behind() {
    let pools = Pools::new("release-bundled");
    let upgrade = |release: &str, properties: &str| {
        pools.admin.write("chart/Chart.yaml", "{apiVersion: v2, name: pools, version: 1.0.0}");
        pools.admin.write("chart/crds/pools.yaml", yaml::to_string(&pools.crd(&only(properties))));
        pools.admin.write(
            "chart/templates/map.yaml",
            format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {release}}}\n"),
        );
        let flag = if release == "hub" { "--skip-crds" } else { "" };
        pools.admin.helm(&format!("upgrade --install {release} ./chart {flag}")).ok();
    };
    upgrade("proxy", "size: {type: integer}");
    for _revision in 1..=2 {
        upgrade("hub", OLD);
        assert_eq!(pools.findings(""), ["schema-mismatch info crd"]);
    }
    pools.admin.apply("ci", &pools.pool("v1", "main", "{size: 1}"));
    pools.admin.operand("why --fix --yes --watch-after 0").exits(0);
    assert_eq!(pools.admin.get(&format!("crd pools.{}", pools.group))["metadata"]["generation"], 1);

    upgrade("proxy", "{size: {type: integer}, zone: {type: string}}");
    pools.crds(&pools.admin, "").exits(1).says("proxy, revision 2").never_says("--fix");
}

#[test]
fn a_crd_that_only_the_server_can_fault_does_not_pass() {
    let pools = Pools::new("release-refused");
    let mistyped = only("size: {type: integer, x-kubernetes-validations: [{rule: self.startsWith('a')}]}");
    pools.admin.write("crd.json", pools.crd(&mistyped).to_string());
    pools.admin.operand("crds -f crd.json").exits(1).says("compilation failed").never_says("✓");
    pools.admin.operand("why -f crd.json").exits(1).says("compilation failed");
}

#[test]
fn a_manifest_is_validated_in_its_own_version_alone() {
    let pools = Pools::new("release-own-version");
    let strict = "size: {type: integer, maximum: 5}";
    let loose = "size: {type: integer, x-kubernetes-validations: [{rule: self >= oldSelf}]}";
    pools.install(&[version("v1beta1", "{}", loose), version("v1", "storage: true", strict)]);
    pools.admin.write("a.yaml", pools.pool("v1beta1", "a", "{size: 9}"));
    pools.admin.kubectl("apply --dry-run=server -f a.yaml").ok();
    pools.admin.operand("crds -f a.yaml").exits(0).says("Not checked: the rule self >= oldSelf");
}

#[test]
fn a_dump_is_judged_though_it_holds_only_the_preferred_version() {
    let pools = Pools::new("release-dump");
    pools.install(&[version("v1beta1", "storage: true", OLD), version("v1", "{}", OLD)]);
    pools.admin.apply("gitops", &pools.pool("v1", "a", "{tier: gold}"));
    let offline = Client::offline();
    let dumped = |what: String| pools.admin.kubectl(&format!("get {what} -o yaml")).ok().stdout;
    offline.write("dump/crd.yaml", dumped(format!("crd pools.{}", pools.group)));
    offline.write("dump/pools.yaml", dumped(format!("pools.{}", pools.group)));
    offline.write(
        "crd.yaml",
        pools.crd(&[version("v1beta1", "{}", OLD), only("tier: {type: integer}")[0].clone()]).to_string(),
    );
    let report = offline.operand("crds --from dump -f crd.yaml -o json").exits(1).json();
    assert_eq!(brief(&report)[0], "invalid-resource error a .spec.tier");
}

#[test]
fn what_the_release_itself_puts_right_is_no_alarm() {
    let pools = Pools::new("release-cured");
    pools.install(&[version("v1beta1", "{}", OLD), version("v1", "storage: true", OLD)]);
    pools.admin.apply("gitops", &pools.pool("v1beta1", "a", "{size: 9, tier: gold}"));
    let new = "size: {type: integer, maximum: 5}";
    pools.release(&[version("v1beta1", "served: false", new), version("v1", "storage: true", new)]);
    // With no operator here, other codes have things to say.
    let alarms = || {
        let mut found = brief(&pools.admin.operand("why -f release -o json").json());
        let codes = ["schema-", "invalid-resource", "pruned-", "version-"];
        found.retain(|finding| codes.iter().any(|code| finding.starts_with(code)) && !finding.contains(" info "));
        found
    };
    let invalid = "invalid-resource error a .spec.size";
    assert_eq!(alarms(), [invalid, "pruned-field error a .spec.tier", "version-not-served warning a"]);
    pools.admin.write("release/a.yaml", pools.pool("v1", "a", "{size: 9}"));
    assert_eq!(alarms()[0], invalid);
    pools.admin.write("release/a.yaml", pools.pool("v1", "a", "{size: 5}"));
    assert_eq!(alarms(), [""; 0]);
}
