//! The project files at work, on made-up objects in each project's own shape.

use kubectl_operand::analysis::desired::handling::{Handling, handling};
use kubectl_operand::analysis::family;
use kubectl_operand::analysis::projects::{self, deployers, helm, kopf, olm};
use kubectl_operand::analysis::store::View;
use kubectl_operand::io::archive::Archive;
use kubectl_operand::model::object::{GroupKind, Object};
use kubectl_operand::model::yaml;
use serde_json::{Value, json};

use crate::support::{Client, Plane, tests_path};

const OWN: &str = ".config/kubectl-operand/projects";

/// `head` is `API-VERSION KIND [NAMESPACE/]NAME`, and `rest` is YAML.
fn value(head: &str, rest: &str) -> Value {
    let [api_version, kind, place] = head.split(' ').collect::<Vec<_>>()[..] else { panic!("{head}") };
    let (namespace, name) = place.split_once('/').map_or((None, place), |(namespace, name)| (Some(namespace), name));
    let mut value = yaml::value(&format!("{{{rest}}}")).unwrap();
    let metadata = json!({"name": name, "namespace": namespace, "uid": head});
    json_patch::merge(&mut value, &json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}));
    value
}

fn object(head: &str, rest: &str) -> Object {
    Object::from_value(&value(head, rest)).unwrap()
}

fn with_dump(objects: &[Value]) -> Client {
    let admin = Client::offline();
    admin.write("dump.json", json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string());
    admin
}

fn with_view(objects: &[Value], check: impl FnOnce(&View)) {
    let archive = Archive::open(&with_dump(objects).home().join("dump.json")).unwrap();
    check(&archive.store().view(archive.end));
}

/// Each member as `Kind/name link convention state`.
fn tree(admin: &Client, words: &str) -> Vec<String> {
    let tree = admin.offline_on("dump.json", &format!("tree {words} -n a -o json")).ok().json();
    let row = |it: &Value| {
        let words = [&it["name"], &it["link"], &it["convention"], &it["health"]["state"]];
        format!(
            "{}/{}",
            it["kind"].as_str().unwrap(),
            words.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
        )
    };
    tree["members"].as_array().unwrap().iter().map(row).collect()
}

/// The example in the manual.
fn example() -> String {
    let page = std::fs::read_to_string(tests_path("../docs/projects.md")).unwrap();
    page.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap().to_owned()
}

#[test]
fn a_file_sharpens_a_status_and_never_hides_a_failure() {
    let not_ready = "conditions: [{type: Ready, status: 'False', reason: ClusterIsNotReady}]";
    let restarting = format!("status: {{phase: Primary instance is being restarted in-place, {not_ready}}}");
    let unknown = "sync: {status: Unknown}, health: {status: Healthy}";
    let failed = format!("status: {{{unknown}, conditions: [{{type: ComparisonError, message: no such branch}}]}}");
    let synced = "spec: {forProvider: {}}, status: {conditions: [{type: Synced, status: 'True'}]}";
    let offline = "status: {conditions: [{type: Available, status: 'True'},
        {type: RetrievedUpdates, status: 'False', reason: RemoteFailed, message: 'failed to dial: i/o timeout'}]}";
    let pending = "status: {conditions: [{type: Available, status: 'True'}, {type: Progressing, status: Unknown}]}";
    for (kind, rest, state) in [
        ("postgresql.cnpg.io/v1 Cluster", &*restarting, "progressing"),
        ("argoproj.io/v1alpha1 Application", &format!("status: {{{unknown}}}"), "no status"),
        ("argoproj.io/v1alpha1 Application", &failed, "failed"),
        ("s3.aws.upbound.io/v1beta1 Bucket", synced, "progressing"),
        ("acme.cert-manager.io/v1 Order", "status: {state: ready}", "progressing"),
        ("acme.cert-manager.io/v1 Order", "status: {state: errored}", "failed"),
        ("elasticsearch.k8s.elastic.co/v1 Elasticsearch", "status: {phase: Ready, health: unknown}", "no status"),
        (
            "kafka.strimzi.io/v1 KafkaRebalance",
            "status: {conditions: [{type: ProposalReady, status: 'True'}]}",
            "no status",
        ),
        ("operators.coreos.com/v1alpha1 ClusterServiceVersion", "status: {phase: InstallReady}", "progressing"),
        ("config.openshift.io/v1 ClusterVersion", offline, "ready"),
        ("apps.openshift.io/v1 DeploymentConfig", pending, "progressing"),
    ] {
        assert_eq!(object(&format!("{kind} a/x"), rest).health.state.word(), state, "{kind} {rest}");
    }
    assert!(object("kafka.strimzi.io/v1 KafkaRebalance a/x", "").is_one_off());
    assert!(object("postgresql.cnpg.io/v1 Backup a/x", "").is_one_off());
    assert!(!object("postgresql.cnpg.io/v1 ScheduledBackup a/x", "").is_one_off());
}

#[test]
fn a_dependency_is_where_its_operator_looks() {
    let served = [
        "cert-manager.io/v1 ClusterIssuer x",
        "cert-manager.io/v1 Issuer a/x",
        "aws.upbound.io/v1 ProviderConfig x",
        "gateway.networking.k8s.io/v1 GatewayClass x",
    ];
    let cases: &[(&str, &str, &[&str])] = &[
        (
            "cert-manager.io/v1 Certificate",
            "spec: {issuerRef: {name: ca, group: ''}}",
            &["Issuer.cert-manager.io a/ca .spec.issuerRef"],
        ),
        (
            "acme.cert-manager.io/v1 Order",
            "spec: {issuerRef: {name: ca, kind: ClusterIssuer}}",
            &["ClusterIssuer.cert-manager.io /ca .spec.issuerRef"],
        ),
        (
            "cert-manager.io/v1 Certificate",
            "spec: {issuerRef: {name: ca, kind: Pca, group: b.io}}",
            &["Pca.b.io a/ca .spec.issuerRef"],
        ),
        (
            "kustomize.toolkit.fluxcd.io/v1 Kustomization",
            "spec: {sourceRef: {kind: GitRepository, name: git, namespace: flux}, dependsOn: [{name: x}, {name: infra}]}",
            &[
                "GitRepository.source.toolkit.fluxcd.io flux/git .spec.sourceRef",
                "Kustomization.kustomize.toolkit.fluxcd.io a/infra .spec.dependsOn[1]",
            ],
        ),
        (
            "helm.toolkit.fluxcd.io/v2 HelmRelease",
            "status: {helmChart: flux/a-x}",
            &["HelmChart.source.toolkit.fluxcd.io flux/a-x .status.helmChart"],
        ),
        (
            "gateway.networking.k8s.io/v1 HTTPRoute",
            "spec: {parentRefs: [{name: edge, namespace: b}], rules: [{backendRefs: [{name: old, weight: 0}, {name: web, group: ''}]}]}",
            &[
                "Gateway.gateway.networking.k8s.io b/edge .spec.parentRefs[0]",
                "Service a/web .spec.rules[0].backendRefs[1]",
            ],
        ),
        (
            "gateway.networking.k8s.io/v1 Gateway",
            "spec: {gatewayClassName: c}",
            &["GatewayClass.gateway.networking.k8s.io /c .spec.gatewayClassName"],
        ),
        (
            "s3.aws.upbound.io/v1 Bucket",
            "spec: {forProvider: {}, providerConfigRef: {name: p}}",
            &["ProviderConfig.aws.upbound.io /p .spec.providerConfigRef"],
        ),
        ("b.io/v1 Other", "spec: {providerConfigRef: {name: p}, issuerRef: {name: ca}}", &[]),
        (
            "cluster.x-k8s.io/v1beta2 Machine",
            "spec: {clusterName: c, infrastructureRef: {apiGroup: i.io, kind: Vm, name: v}}",
            &["Vm.i.io a/v .spec.infrastructureRef", "Cluster.cluster.x-k8s.io a/c .spec.clusterName"],
        ),
        (
            "kafka.strimzi.io/v1 KafkaConnector",
            "metadata: {labels: {strimzi.io/cluster: c}}",
            &["KafkaConnect.kafka.strimzi.io a/c .metadata.labels.strimzi.io/cluster"],
        ),
        (
            "postgresql.cnpg.io/v1 Pooler",
            "spec: {cluster: {name: c}}",
            &["Cluster.postgresql.cnpg.io a/c .spec.cluster"],
        ),
        ("kibana.k8s.elastic.co/v1 Kibana", "spec: {elasticsearchRef: {secretName: outside}}", &[]),
        (
            "operators.coreos.com/v1alpha1 Subscription",
            "spec: {source: s, sourceNamespace: b}",
            &["CatalogSource.operators.coreos.com b/s .spec.source"],
        ),
    ];
    with_view(&served.map(|head| value(head, "")), |view| {
        for (kind, rest, expected) in cases {
            let found = family::dependencies(view, &object(&format!("{kind} a/x"), rest)).into_iter();
            let spelled = found
                .map(|(key, field)| format!("{} {}/{} {field}", key.kind, key.namespace.unwrap_or_default(), key.name));
            assert_eq!(spelled.collect::<Vec<_>>(), *expected, "{kind}");
        }
    });
}

#[test]
fn a_deployers_children_are_those_that_it_lists_or_marks_in_this_cluster() {
    let resources = "status: {resources: [{kind: ConfigMap, namespace: a, name: listed}, {kind: Namespace, name: a},
        {kind: ConfigMap, namespace: a, name: hook, hook: true}]}";
    let inventory = "status: {inventory: {entries: [{id: a_listed__ConfigMap}, {id: _b__c_rbac.authorization.k8s.io_ClusterRole}]}}";
    let tracked = "metadata: {annotations: {argocd.argoproj.io/tracking-id: 'a_here:/ConfigMap:a/tracked'}}";
    let parts = "resourceRefs: [{apiVersion: v1, kind: ConfigMap, name: listed}]";
    let admin = with_dump(&[
        value(
            "argoproj.io/v1alpha1 Application a/here",
            &format!("spec: {{destination: {{server: 'https://kubernetes.default.svc'}}}}, {resources}"),
        ),
        value("argoproj.io/v1alpha1 Application a/far", &format!("spec: {{destination: {{name: edge}}}}, {resources}")),
        value("kustomize.toolkit.fluxcd.io/v1 Kustomization a/here", inventory),
        value(
            "kustomize.toolkit.fluxcd.io/v1 Kustomization a/far",
            &format!("spec: {{kubeConfig: {{}}}}, {inventory}"),
        ),
        value("b.io/v1 Shop a/composed", &format!("spec: {{crossplane: {{compositionRef: {{name: c}}, {parts}}}}}")),
        value("b.io/v1 Shop a/pointing", &format!("spec: {{{parts}}}")),
        value(
            "v1 ConfigMap a/app",
            r#"metadata: {labels: {kapp.k14s.io/is-app: ''}}, data: {spec: '{"labelValue": "17"}'}"#,
        ),
        value("v1 ConfigMap a/of-app", "metadata: {labels: {kapp.k14s.io/app: '17'}}"),
        value("v1 ConfigMap a/tracked", tracked),
        value("v1 ConfigMap a/copied", tracked),
        value("v1 ConfigMap a/listed", ""),
        value("v1 ConfigMap a/hook", ""),
        value("v1 Namespace a", ""),
        value("rbac.authorization.k8s.io/v1 ClusterRole b:c", ""),
    ]);
    let cases: &[(&str, &[&str])] = &[
        (
            "application/here",
            &["ConfigMap/tracked marked Argo CD", "ConfigMap/listed listed Argo CD", "Namespace/a listed Argo CD"],
        ),
        ("kustomization/here", &["ConfigMap/listed listed Flux", "ClusterRole/b:c listed Flux"]),
        ("shop/composed", &["ConfigMap/listed listed Crossplane"]),
        ("configmap/app", &["ConfigMap/of-app marked kapp"]),
        ("application/far", &[]),
        ("kustomization/far", &[]),
        ("shop/pointing", &[]),
        ("configmap/tracked", &[]),
        ("application/here --no-projects", &[]),
    ];
    for (target, children) in cases {
        let found = tree(&admin, target);
        assert_eq!(
            found[1..].iter().map(|row| row.trim_end_matches(" ready")).collect::<Vec<_>>(),
            *children,
            "{target}"
        );
    }
}

#[test]
fn a_deployer_skips_or_recreates_by_its_own_marks() {
    let forcing = value("kustomize.toolkit.fluxcd.io/v1 Kustomization flux/forcing", "spec: {force: true}");
    let by = |manager: &str, operation: &str| {
        format!("managedFields: [{{manager: {manager}, operation: {operation}, fieldsV1: {{'f:spec': {{}}}}}}]")
    };
    let (argo, flux) = (by("argocd-controller", "Update"), by("kustomize-controller", "Apply"));
    let of_forcing = "labels: {kustomize.toolkit.fluxcd.io/name: forcing, kustomize.toolkit.fluxcd.io/namespace: flux}";
    with_view(&[forcing], |view| {
        for (marks, live, expected) in [
            ("argocd.argoproj.io/hook: Skip", Some(&*argo), "skip"),
            ("argocd.argoproj.io/hook: PreSync", Some(&argo), "recreate"),
            (
                "argocd.argoproj.io/hook: PreSync, argocd.argoproj.io/hook-delete-policy: HookFailed",
                Some(&argo),
                "update",
            ),
            ("argocd.argoproj.io/sync-options: Force=true", Some(&argo), "recreate"),
            ("argocd.argoproj.io/sync-options: Force=true", Some(&by("argocd-controller", "Apply")), "update"),
            (
                "argocd.argoproj.io/sync-options: 'Force=true, Replace=true'",
                Some(&by("argocd-controller", "Apply")),
                "recreate",
            ),
            ("argocd.argoproj.io/sync-options: Force=true", Some(&flux), "update"),
            ("helm.sh/hook: pre-install", Some(&argo), "recreate"),
            ("helm.sh/hook: pre-install", Some(&by("helm-controller", "Update")), "skip"),
            ("helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-failed", Some(""), "update"),
            ("helm.sh/hook: test", Some(""), "skip"),
            ("kustomize.toolkit.fluxcd.io/force: Enabled", Some(&flux), "recreate"),
            ("kustomize.toolkit.fluxcd.io/force: disabled", Some(&flux), "update"),
            ("kustomize.toolkit.fluxcd.io/ssa: IfNotPresent", Some(&flux), "skip"),
            ("kustomize.toolkit.fluxcd.io/ssa: IfNotPresent", None, "update"),
            ("kustomize.toolkit.fluxcd.io/ssa: Ignore", None, "skip"),
            ("", Some(of_forcing), "recreate"),
        ] {
            let manifest = value("batch/v1 Job a/j", &format!("metadata: {{annotations: {{{marks}}}}}"));
            let held = live.map(|metadata| object("batch/v1 Job a/j", &format!("metadata: {{{metadata}}}")));
            let found = match handling(view, &manifest, held.as_ref()) {
                Some(Handling::Skipped(_)) => "skip",
                Some(Handling::Recreated(_)) => "recreate",
                None => "update",
            };
            assert_eq!(found, expected, "{marks} on {live:?}");
        }
    });
    let forces =
        ["argocd-controller", "helm-controller", "kustomize-controller", "helm", "kubectl"].map(deployers::forces);
    assert_eq!(forces, [true, true, true, false, false]);
    assert_eq!(deployers::server_side_options().collect::<Vec<_>>(), [("Argo CD", "ServerSideApply=true")]);
}

#[test]
fn an_operator_is_known_by_its_name_or_by_all_of_its_labels() {
    let workload = |name: &str, labels: &str| {
        object(&format!("apps/v1 Deployment a/{name}"), &format!("metadata: {{labels: {{{labels}}}}}"))
    };
    let part = |part: &str| {
        workload("x", &format!("app.kubernetes.io/name: cert-manager, app.kubernetes.io/component: {part}"))
    };
    let (certificate, release) =
        (GroupKind::new("cert-manager.io", "Certificate"), GroupKind::new("helm.toolkit.fluxcd.io", "HelmRelease"));
    assert_eq!(projects::operator_by_file(&part("controller"), &certificate), Some("cert-manager"));
    assert_eq!(projects::operator_by_file(&part("webhook"), &certificate), None);
    assert_eq!(projects::operator_by_file(&workload("helm-controller", ""), &release), Some("Flux"));
    assert_eq!(projects::operator_by_file(&workload("source-controller", ""), &release), None);
    assert!(projects::is_sidecar("istio-proxy") && !projects::is_sidecar("manager"));

    let packaged = |package: &str| workload("x", &format!("operators.coreos.com/{package}.a: ''"));
    assert!(olm::installed(&packaged("db")) && olm::installed_together(&packaged("db"), &packaged("db")));
    assert!(!olm::installed(&part("controller")) && !olm::installed_together(&packaged("db"), &packaged("queue")));
    assert_eq!(["helm", "helm-controller", "kubectl"].map(helm::is_manager), [true, true, false]);
}

#[test]
fn kopfs_error_is_withdrawn_once_the_change_is_undone() {
    let resource = |size: u8| {
        let copy = r#"kopf.zalando.org/last-handled-configuration: '{"spec": {"size": 1}}'"#;
        let progress =
            r#"kopf.zalando.org/resize: '{"purpose": "update", "success": false, "retries": 1, "message": "refused"}'"#;
        value("b.io/v1 Shop a/x", &format!("metadata: {{annotations: {{{copy}, {progress}}}}}, spec: {{size: {size}}}"))
    };
    let withdrawn =
        |size| Vec::from_iter(kopf::failed_handlers(&resource(size)).iter().map(|handler| handler.is_withdrawn));
    assert_eq!((withdrawn(1), withdrawn(2)), (vec![true], vec![false]));
}

#[test]
fn kopfs_error_stands_while_the_status_field_that_it_watches_is_unhandled() {
    let withdrawn = |handled: &str| {
        let copy = format!(r#"kopf.zalando.org/last-handled-configuration: '{{"spec": {{}}, "status": {handled}}}'"#);
        let progress = r#"kopf.zalando.org/make.status.step: '{"purpose": "update", "success": false, "retries": 1, "message": "refused"}'"#;
        let body =
            format!("metadata: {{annotations: {{{copy}, {progress}}}}}, spec: {{}}, status: {{step: New, other: 1}}");
        Vec::from_iter(kopf::failed_handlers(&value("b.io/v1 Shop a/x", &body)).iter().map(|one| one.is_withdrawn))
    };
    assert_eq!(["null", r#"{"step": "Old"}"#, r#"{"step": "New"}"#].map(withdrawn), [[false], [false], [true]]);
}

#[test]
fn a_resource_carries_manifests_for_others() {
    let pod = |image: &str| format!("spec: {{containers: [{{name: c, image: {image}}}]}}");
    let owner = "ownerReferences: [{apiVersion: core.strimzi.io/v1, kind: StrimziPodSet, name: set, uid: core.strimzi.io/v1 StrimziPodSet a/set}]";
    let carrier = |name: &str, policies: &str| {
        let manifest = |size: &str| {
            format!(
                "manifest: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: far, namespace: b}}, data: {{size: {size}}}}}"
            )
        };
        let spec = format!("spec: {{managementPolicies: {policies}, forProvider: {{{}}}}}", manifest("large"));
        value(
            &format!("kubernetes.crossplane.io/v1alpha2 Object {name}"),
            &format!("{spec}, status: {{atProvider: {{{}}}}}", manifest("small")),
        )
    };
    let admin = with_dump(&[
        value(
            "core.strimzi.io/v1 StrimziPodSet a/set",
            &format!("spec: {{pods: [{{apiVersion: v1, kind: Pod, metadata: {{name: p}}, {}}}]}}", pod("new")),
        ),
        value("v1 Pod a/p", &format!("metadata: {{{owner}}}, {}", pod("old"))),
        carrier("writes", "['*']"),
        carrier("looks", "[Observe]"),
    ]);
    admin.offline_on("dump.json", "diff pod/p -n a").exits(1).says("the manifest in StrimziPodSet a/set").says("new");
    admin.offline_on("dump.json", "diff object/writes").exits(1).says("large");
    admin.offline_on("dump.json", "diff object/looks").never_says("large");
}

fn databases() -> Client {
    let telemetry = "{type: TelemetryError, status: 'True', message: cannot reach the collector}";
    let database = |name: &str, status: &str| {
        value(&format!("db.acme.example/v1 Database a/{name}"), &format!("status: {{{status}}}"))
    };
    with_dump(&[
        database("split", "mode: SplitBrain, detail: two nodes lead, volumes: [data]"),
        database("noisy", &format!("mode: Quorate, conditions: [{telemetry}]")),
        database("full", "mode: Quorate, conditions: [{type: DiskError, status: 'True', message: the disk is full}]"),
        database("down", "mode: Quorate, conditions: [{type: Ready, status: 'False'}]"),
        value("v1 PersistentVolumeClaim a/data", ""),
        value("v1 ConfigMap a/settings", "metadata: {labels: {acme.example/database: split}}"),
    ])
}

#[test]
fn the_manuals_example_teaches_every_command_an_operator() {
    let admin = databases();
    let why = |words: &str| admin.offline_on("dump.json", &format!("why {words} -n a"));
    why("database/split").never_says("two nodes lead");
    why("database/noisy").exits(1);
    admin.write(&format!("{OWN}/Acme.YML"), format!("\u{feff}---\n---\n{}", example()).replace('\n', "\r\n"));
    for ignored in ["acme.yaml~", "acme.yaml.bak", ".#acme.yaml", "._acme.yaml", ".acme.yaml.swp", "old.yaml/a.yaml"] {
        admin.write(&format!("{OWN}/{ignored}"), "version: 9");
    }
    why("database/split").exits(1).says("SplitBrain").says("two nodes lead");
    why("database/noisy").exits(0);
    why("database/full").exits(1).says("the disk is full");
    why("database/noisy --no-projects").exits(1);
    assert_eq!(tree(&admin, "database/noisy"), ["Database/noisy root ready"]);
    assert_eq!(tree(&admin, "database/down"), ["Database/down root failed"]);
    assert_eq!(
        tree(&admin, "configmap/settings"),
        [
            "Database/split root failed",
            "ConfigMap/settings marked Acme DB ready",
            "PersistentVolumeClaim/data listed Acme DB ready"
        ]
    );
    admin.ui("database/split -n a --from dump.json").wait_for("SplitBrain");
}

#[test]
fn a_users_file_comes_before_a_built_in_one_and_its_text_stays_text() {
    let order =
        |name: &str| value(&format!("acme.cert-manager.io/v1 Order a/{name}"), &format!("status: {{state: {name}}}"));
    let admin = with_dump(&[order("valid"), order("ready")]);
    let rule = r#"{when: [{path: status.state, is: valid}], state: failed, reason: "Odd\e]0;x\a"}"#;
    admin.write(
        &format!("{OWN}/a.yaml"),
        format!("version: 1\nname: cert-manager\nresources: [{{groups: '*.io', status: [{rule}]}}]"),
    );
    assert_eq!(tree(&admin, "order/valid"), ["Order/valid root failed"]);
    assert_eq!(tree(&admin, "order/ready"), ["Order/ready root progressing"]);
    for command in ["tree", "why", "why -o markdown"] {
        admin.offline_on("dump.json", &format!("{command} order/valid -n a")).says("Odd").never_says("\x1b]");
    }
}

#[test]
fn a_mistake_stops_a_command_with_its_file_and_line() {
    let admin = databases();
    let tree = |flag: &str| admin.offline_on("dump.json", &format!("tree database/split -n a {flag}"));
    for (text, words) in [
        (example().replace("state: ready", "state: redy"), "acme.yaml: line 13: "),
        (example().replace("version: 1", "version: 2"), "acme.yaml: line 1: version: this release reads version 1"),
        (example().replace("version: 1\n", ""), "acme.yaml: line 1: missing field `version`"),
        ("#".repeat(2 << 20), "acme.yaml is larger than 1 MiB"),
    ] {
        admin.write(&format!("{OWN}/acme.yaml"), text);
        tree("").exits(2).says(words);
    }
    tree("--no-projects").ok();
}

#[test]
fn a_users_switch_is_written_only_after_a_review() {
    let admin = Plane::shared().namespace("own-project");
    let schema = "{openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}";
    let spec = format!(
        "spec: {{group: db.acme.example, scope: Namespaced, names: {{kind: Database, plural: databases}},
        versions: [{{name: v1, served: true, storage: true, schema: {schema}}}]}}"
    );
    let manifest = |head: &str, rest: &str| {
        let mut manifest = value(head, rest);
        manifest["metadata"].as_object_mut().unwrap().remove("uid");
        manifest.to_string()
    };
    admin.apply("ops", &manifest("apiextensions.k8s.io/v1 CustomResourceDefinition databases.db.acme.example", &spec));
    admin.wait_until_served("databases.db.acme.example");
    admin.apply("ops", &manifest("db.acme.example/v1 Database own-project/a", "spec: {size: 1}"));
    let name = "databases.db.acme.example/a";
    let switch = || admin.get(name)["metadata"]["annotations"]["acme.example/hands-off"].clone();
    let repair = |verb: &str, flags: &str| admin.operand(&format!("repair {verb} {name} --watch-after 0s {flags}"));
    repair("pause", "--yes").exits(2).says("no pause switch is known");
    admin.write(&format!("{OWN}/acme.yaml"), example());
    repair("pause", "").exits(2).says("acme.example/hands-off");
    admin.operand(&format!("patch {name} -p 'spec: {{size: 2}}' --yes --no-projects")).exits(2).says("read-only");
    assert_eq!(switch(), Value::Null);
    repair("pause", "--yes").ok();
    assert_eq!(switch(), "yes");
    admin.operand(&format!("why {name}")).says("is paused by");
    repair("resume", "--yes").ok();
    assert_eq!(switch(), Value::Null);
}
