//! What a release takes away, and what is no reason to stop it.

use super::*;

const GROUP: &str = "sea.example.com";

fn crd(group: &str, kind: &str, properties: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": only(properties)}})
}

fn object(text: &str) -> Value {
    let mut object = yaml::value(text).unwrap();
    if !object["kind"].as_str().unwrap().starts_with("Cluster") {
        object["metadata"]["namespace"] = "a".into();
    }
    object
}

fn resource(kind: &str, spec: &str) -> Value {
    object(&format!("{{apiVersion: {GROUP}/v1, kind: {kind}, metadata: {{name: r, uid: r}}, spec: {spec}}}"))
}

fn role(name: &str, rules: &[(&str, &str, &str)]) -> Value {
    let rule = |(group, resources, verbs): &(&str, &str, &str)| {
        format!("{{apiGroups: ['{group}'], resources: [{resources}], verbs: [{verbs}]}}")
    };
    let rules = rules.iter().map(rule).collect::<Vec<_>>().join(", ");
    object(&format!(
        "{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: {name}}}, rules: [{rules}]}}"
    ))
}

fn binding(role: &str, account: &str) -> Value {
    object(&format!(
        "{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {{name: {role}}},
          roleRef: {{kind: ClusterRole, name: {role}}}, subjects: [{{kind: ServiceAccount, name: {account}, namespace: a}}]}}"
    ))
}

fn deployment(name: &str, pod: &str) -> Value {
    object(&format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}}}, spec: {{template: {{spec: {pod}}}}},
          status: {{replicas: 1, readyReplicas: 1, updatedReplicas: 1, availableReplicas: 1}}}}"
    ))
}

fn account(name: &str) -> Value {
    object(&format!("{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {name}}}}}"))
}

fn run(command: &str, cluster: &[Value], release: &[Value]) -> Run {
    let user = Client::offline();
    for (name, objects) in [("dump.yaml", cluster), ("release.yaml", release)] {
        user.write(name, objects.iter().map(yaml::to_string).collect::<Vec<_>>().join("---\n"));
    }
    user.operand(&format!("{command} --from dump.yaml -f release.yaml -n a"))
}

const ALL: &str = "get, list, watch, create, update, patch";

#[test]
fn a_kind_with_resources_is_missed_only_by_a_whole_release() {
    let crds = |group, kinds: &[&str]| kinds.iter().map(|kind| crd(group, kind, "{}")).collect::<Vec<_>>();
    let cluster = [crds(GROUP, &["Pool", "Dock", "Ship", "Buoy"]), vec![resource("Buoy", "{}")]].concat();
    for command in ["crds", "why"] {
        run(command, &cluster, &crds(GROUP, &["Pool", "Dock", "Ship"]))
            .exits(1)
            .says("no CRD for Buoy")
            .says("Buoy a/r");
        run(command, &cluster, &crds(GROUP, &["Pool", "Dock", "Buoy"])).exits(0);
        run(command, &cluster, &crds(GROUP, &["Pool", "Dock"])).exits(0);
    }
    run("crds", &cluster, &crds("sea.example.io", &["Pool", "Dock", "Ship", "Buoy"]))
        .exits(1)
        .says("move them to sea.example.io");
    let still_watched = vec![role("op", &[(GROUP, "buoys", "watch")]), binding("op", "op"), account("op")];
    run("crds", &cluster, &[crds(GROUP, &["Pool", "Dock", "Ship"]), still_watched].concat()).exits(0);
}

#[test]
fn a_right_is_missed_only_while_it_is_in_use() {
    let (own, children) = ((GROUP, "pools, pools/status", ALL), ("", "configmaps", ALL));
    let operator = |account| {
        deployment(
            "sea-operator",
            &format!("{{serviceAccountName: {account}, containers: [{{name: c, image: sea-operator}}]}}"),
        )
    };
    let child = format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c, ownerReferences: [{{apiVersion: {GROUP}/v1, kind: Pool, name: r, uid: r}}]}}}}"
    );
    let installed =
        [role("op", &[own, children, ("", "secrets", ALL)]), binding("op", "op"), account("op"), operator("op")];
    let cluster = [&installed[..], &[crd(GROUP, "Pool", "{}"), resource("Pool", "{}"), object(&child)]].concat();
    let why = |release: &[Value]| run("why", &cluster, release);

    why(&[role("op", &[own, ("", "configmaps", "get, create, patch")])]).exits(0);
    why(&[role("op", &[own])]).exits(1).says("update or patch configmaps, which its resources still own");
    why(&[role("op", &[own]), role("more", &[children]), binding("more", "op")]).exits(0);
    why(&[role("op", &[children])]).exits(1).says("1 warning").says("Pool a/r would be left with no operator");
    why(&[account("new"), binding("op", "new"), operator("new")]).exits(0);
    why(&[account("new"), binding("op", "new"), operator("op")]).exits(1).says("watch pools");
    why(&[account("new"), operator("new")]).exits(1).says("watch pools");

    // Another project's rights on the kind were too wide.
    let cluster = [cluster, vec![role("guest", &[(GROUP, "'*'", ALL)]), binding("guest", "guest")]].concat();
    run("why", &cluster, &[role("guest", &[children])]).exits(0);
}

#[test]
fn a_field_is_missed_only_where_someone_has_set_it() {
    let old = crd(
        GROUP,
        "Pool",
        "{delay: {type: integer, default: 15}, nodes: {type: array, items: {type: object, properties: {zone: {type: string}}}}}",
    );
    let changed = |path: &str, value: Value| {
        let mut new = old.clone();
        let properties = new.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties").unwrap();
        json_patch::merge(properties, &path.rsplit('.').fold(value, |value, name| json!({name: value})));
        [new]
    };
    let crds = |spec, release: &[Value]| run("crds", &[old.clone(), resource("Pool", spec)], release);
    let ignored = json!("Deprecated: this field has no effect.");
    for (release, harmless, harmed, words) in [
        (changed("delay", Value::Null), "{delay: 15}", "{delay: 5}", "would lose .spec.delay"),
        (changed("delay.description", ignored.clone()), "{delay: 15}", "{delay: 5}", "has no effect"),
        (
            changed("nodes.items.properties.zone.description", ignored),
            "{nodes: [{}]}",
            "{nodes: [{}, {zone: b}]}",
            ".spec.nodes[1].zone is set",
        ),
        (
            changed("nodes.items.properties.zone.type", json!("integer")),
            "{nodes: [{}]}",
            "{nodes: [{zone: b}]}",
            "would be invalid",
        ),
    ] {
        crds(harmless, &release).exits(0).says("1 breaking");
        crds(harmed, &release).exits(1).says(words);
    }

    let mut with_status = old.clone();
    with_status["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    crds("{}", std::slice::from_ref(&with_status)).exits(0).says("0 breaking, 1 safe");
    run("crds", &[with_status, resource("Pool", "{}")], &[old]).exits(1).says("loses the status subresource");
}

#[test]
fn what_is_wrong_already_does_not_stop_a_release() {
    let cluster = [crd(GROUP, "Pool", "size: {type: integer, maximum: 5}"), resource("Pool", "{size: 9}")];
    let release = [crd(GROUP, "Pool", "{size: {type: integer, maximum: 5}, tier: {type: string}}")];
    for command in ["crds", "why"] {
        run(command, &cluster, &release)
            .exits(0)
            .says("Already so, without the release: The installed CRD does not accept");
    }
    run("why", &cluster, &release).says("Unknown. No new fault found, but the cluster has 1 fault already");
    run("why pool/r", &cluster, &release).exits(1);
}

#[test]
fn a_secret_that_the_release_makes_is_not_missing() {
    let admin = Plane::shared().namespace("gate-secret");
    let job = |name: &str, pod: &str| {
        let spec = format!("{{template: {{spec: {{restartPolicy: Never, {pod}}}}}}}");
        format!("{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}}}, spec: {spec}}}")
    };
    let user =
        job("user", "containers: [{name: c, image: i, args: [--from=tls], envFrom: [{secretRef: {name: tls}}]}]");
    let why = |maker: &str| admin.command("why -f -").stdin(format!("{user}\n---\n{maker}")).run();
    why("").exits(1).says("Secret gate-secret/tls");
    why(&job("maker", "containers: [{name: c, image: i, command: [rotate, --secret=tls]}]")).exits(0);
    why("{apiVersion: v1, kind: Service, metadata: {name: s, annotations: {serving-secret: tls}}, spec: {clusterIP: None}}").exits(0);
}

#[test]
fn a_diff_opens_with_a_summary_and_folds_crds_and_labels() {
    let release = |version: &str, properties| {
        let mut objects = [
            crd(GROUP, "Pool", properties),
            account("x"),
            account("z"),
            deployment("op", &format!("{{containers: [{{name: c, image: 'op:{version}'}}]}}")),
        ];
        objects.iter_mut().for_each(|object| object["metadata"]["labels"] = json!({"version": version}));
        objects
    };
    let old = release("1", "{size: {type: integer, description: Old words}}");
    let new = release("2", "{size: {type: string, description: New words}, zone: {type: string}}");
    let text = run("diff", &old, &new).exits(1).never_says("New words").stdout;
    let order = [
        "Differences in 4 of 4",
        "1 with breaking changes",
        "op:2",
        "! .spec.size changes from integer to string",
        "safe: .spec.zone is added",
        "ServiceAccount a/x and ServiceAccount a/z",
    ];
    assert!(order.map(|words| text.find(words).expect(&text)).is_sorted(), "{text}");
    run("diff --all-changes", &old, &new).says("New words");
    let entry = &run("diff -o json", &old, &new).json()["diffs"][0];
    assert_eq!(entry["schemaChanges"][0]["aspect"], "type");
    assert!(entry["changes"].to_string().contains("New words"));
}
