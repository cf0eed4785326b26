//! Releases that the server refuses, before they are applied and after Helm has tried.

use serde_json::{Value, json};

use crate::support::{Client, Plane, Run};

pub(super) fn workload(kind: &str, name: &str, container: Value) -> Value {
    let mut template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
    template["spec"]["containers"][0]["name"] = "main".into();
    let mut object =
        json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": {"template": template}});
    if kind == "Job" {
        (object["apiVersion"], object["spec"]["suspend"]) = ("batch/v1".into(), true.into());
        object["spec"]["template"]["spec"]["restartPolicy"] = "Never".into();
    } else {
        (object["spec"]["replicas"], object["spec"]["selector"]) = (0.into(), json!({"matchLabels": {"app": name}}));
    }
    object
}

fn limited(memory: &str) -> Value {
    workload("Deployment", "web", json!({"image": "app:1", "resources": {"limits": {"memory": memory}}}))
}

pub(super) fn why(admin: &Client, manifests: &str) -> Run {
    admin.command("why -f -").stdin(manifests).run()
}

#[test]
fn a_refused_dry_run_is_a_finding_whatever_its_words() {
    let admin = Plane::shared().namespace("why-refused");
    why(&admin, &limited("1Gi").to_string()).exits(0).says("✓ Settled");
    why(&admin, &limited("1GB").to_string()).exits(1).says("Deployment web").says("quantities must match");
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: 'hunter2 !'}}";
    why(&admin, secret).exits(1).says("illegal base64").never_says("hunter2");
    let mistyped = workload("Deployment", "web", json!({"image": "app:1", "comand": ["run"]}));
    why(&admin, &mistyped.to_string()).exits(1).says("comand");

    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {runtimeClassName: why-refused, containers: [{name: c, image: i}]}}";
    crate::support::eventually("the account exists", || admin.kubectl("get sa default").code == 0);
    why(&admin, pod).exits(1).says("RuntimeClass");
    let class = "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: why-refused}, handler: h}";
    why(&admin, &format!("{class}\n---\n{pod}")).exits(0).says("comes with the release").never_says("✓");

    let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: why-unmade}}";
    why(&admin, map).exits(1).says("Create the namespace");
    why(&admin, &format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: why-unmade}}}}\n---\n{map}")).exits(0);

    let reader = Plane::shared()
        .cluster_user("why-refused", "[{apiGroups: ['*'], resources: ['*'], verbs: [get, list, watch]}]");
    why(&reader, &limited("1GB").to_string()).says("whether the server accepts Deployment web").never_says("✓");
}

#[test]
fn an_object_is_judged_before_its_namespace_exists_or_it_has_a_name() {
    let admin = Plane::shared().namespace("why-early");
    let mut web = limited("1Gi");
    web["metadata"]["namespace"] = "why-early-new".into();
    let release =
        |web: &Value| format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: why-early-new}}}}\n---\n{web}");
    why(&admin, &release(&web)).exits(0).says("comes with the release");
    web["spec"]["selector"]["matchLabels"]["app"] = "other".into();
    why(&admin, &release(&web)).exits(1).says("does not match template").never_says("kube-public");

    let hook = |image: &str| {
        let mut job = workload("Job", "hook", json!({"image": image}));
        job["metadata"] = json!({"generateName": "hook-"});
        job.to_string()
    };
    why(&admin, &hook("app:1")).exits(0).says("✓");
    why(&admin, &(hook("") + &hook("app:1"))).exits(1).says("image");
    admin.command("apply -f - --yes").stdin(hook("app:1")).run().exits(2).says("generateName");
    assert_eq!(admin.get("jobs")["items"], json!([]));

    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {serviceAccountName: web, containers: [{name: c, image: i}]}}";
    let service = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}";
    why(&admin, &format!("{pod}\n---\n{service}")).exits(1).never_says("comes with the release");
}

#[test]
fn a_resource_that_only_the_server_can_fault_is_not_left_to_its_crd() {
    let admin = Plane::shared().namespace("why-refused-resource");
    let crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: vats.refused.example},
      spec: {group: refused.example, scope: Namespaced, names: {kind: Vat, plural: vats}, versions: [{name: v1, served: true, storage: true,
        schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer, maximum: 5}}}}}}}]}}";
    admin.apply("installer", crd);
    admin.wait_until_served("vats.refused.example");
    let vat = |label: &str, size: u8| {
        format!(
            "{crd}\n---\n{{apiVersion: refused.example/v1, kind: Vat, metadata: {{name: v, labels: {{a: '{label}'}}}}, spec: {{size: {size}}}}}"
        )
    };
    why(&admin, &vat("fine", 1)).exits(0);
    why(&admin, &vat("not fine", 1)).exits(1).says("metadata.labels");
    let report = admin.command("why -f - -o json").stdin(vat("fine", 9)).run().exits(1).json();
    assert_eq!(report["findings"].as_array().unwrap().len(), 1, "{report:#}");
    assert!(report["findings"][0]["evidence"].to_string().contains("less than or equal to 5"), "{report:#}");
}

#[test]
fn an_immutable_change_passes_only_if_the_deployer_will_replace_the_object() {
    let admin = Plane::shared().namespace("why-marks");
    admin.apply("ci", &workload("Job", "migrate", json!({"image": "app:1"})).to_string());
    for (marks, status) in [
        (json!({}), 1),
        (json!({"kustomize.toolkit.fluxcd.io/force": "disabled"}), 1),
        (json!({"kustomize.toolkit.fluxcd.io/force": "enabled"}), 0),
        (json!({"argocd.argoproj.io/sync-options": "Replace=true"}), 1),
        (json!({"argocd.argoproj.io/sync-options": "Force=true,Replace=true"}), 0),
        (json!({"argocd.argoproj.io/sync-options": "Force=true"}), 0),
        (json!({"argocd.argoproj.io/sync-options": "Force=true,ServerSideApply=true"}), 1),
        (json!({"kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent"}), 0),
        (json!({"kustomize.toolkit.fluxcd.io/ssa": "Ignore"}), 0),
        (json!({"kustomize.toolkit.fluxcd.io/ssa": "Merge"}), 1),
        (json!({"kustomize.toolkit.fluxcd.io/reconcile": "disabled"}), 0),
        (json!({"helm.sh/hook": "pre-upgrade"}), 0),
        (json!({"helm.sh/hook": "pre-upgrade", "helm.sh/hook-delete-policy": "hook-succeeded"}), 1),
    ] {
        let mut job = workload("Job", "migrate", json!({"image": "app:2"}));
        job["metadata"]["annotations"] = marks;
        why(&admin, &job.to_string()).exits(status).says("immutable");
    }
    for (applier, status) in [("helm-controller", 0), ("ci", 1)] {
        let manifest = workload("Deployment", applier, json!({"image": "app:1"})).to_string();
        admin.apply(applier, &manifest);
        admin.kubectl(&format!("set image deploy/{applier} main=app:hotfix")).ok();
        why(&admin, &manifest).exits(status);
    }
}

#[test]
fn a_failed_upgrade_is_found_wherever_helm_keeps_it_and_its_way_back_names_what_it_deletes() {
    let admin = Plane::shared().namespace("why-helm");
    let fail = |admin: &Client, driver: &str, labels: Value| {
        let helm = |words: &str| admin.program("helm").words(words).env("HELM_DRIVER", driver).run();
        let template = |memory: &str| {
            let mut web = limited(memory);
            web["metadata"]["labels"] = labels.clone();
            admin.write("chart/templates/web.yaml", web.to_string());
        };
        admin.write("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
        template("1Gi");
        helm("install shop chart").ok();
        template("1GB");
        admin.write("chart/templates/new.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: ledger}}");
        helm("upgrade shop chart").exits(1);
    };
    fail(&admin, "configmap", json!({}));
    let report = admin.operand("why deploy/web -o json").exits(1).json();
    assert_eq!(report["findings"][0]["code"], "write-refused", "{report:#}");
    assert!(report["findings"][0]["summary"].as_str().unwrap().contains("quantities must match"), "{report:#}");
    assert!(report["findings"][0]["next"].as_str().unwrap().contains("helm rollback shop 1"), "{report:#}");
    admin.kubectl("label configmap sh.helm.release.v1.shop.v2 --overwrite status=pending-upgrade").ok();
    let report = admin.operand("why configmap/ledger -o json").json().to_string();
    assert!(report.contains("deletes ConfigMap ledger"), "{report}");
    assert!(report.contains("HELM_DRIVER=configmap helm rollback shop 1 -n why-helm --kube-context="), "{report}");

    let (admin, flux) = (Plane::shared().namespace("why-helm-target"), Plane::shared().namespace("why-helm-flux"));
    fail(
        &admin,
        "secret",
        json!({"helm.toolkit.fluxcd.io/name": "shop", "helm.toolkit.fluxcd.io/namespace": "why-helm-flux"}),
    );
    for record in admin.get("secrets -l owner=helm")["items"].as_array().unwrap() {
        let metadata = json!({"name": record["metadata"]["name"], "labels": record["metadata"]["labels"]});
        flux.apply(
            "helm",
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": record["data"]}).to_string(),
        );
    }
    admin.kubectl("delete secrets -l owner=helm").ok();
    admin.operand("why deploy/web").exits(1).says("Deployment why-helm-target/web").never_says("helm rollback");
}
