//! `--chart`, with the real Helm.

use super::*;

const PASSWORD: &str = "hunter2-in-values";

impl Pools {
    fn template(&self, name: &str, text: impl AsRef<[u8]>) {
        self.admin.write(&format!("chart/templates/{name}.yaml"), text);
    }

    /// A chart of this test's own name, since releases are looked for in all namespaces.
    fn install_chart(&self) {
        self.admin
            .write("chart/Chart.yaml", format!("{{apiVersion: v2, name: {}, version: 1.0.0}}", self.admin.namespace));
        self.admin.helm(&format!("install shop chart --server-side=false --set password={PASSWORD},size=3")).ok();
    }

    fn remove(&self, path: &str) {
        std::fs::remove_file(self.admin.home().join("chart").join(path)).unwrap();
    }
}

fn map(metadata: &str, data: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{ {metadata} }}\ndata: {{ {data} }}\n")
}

#[test]
fn a_chart_is_rendered_as_its_release_would_be() {
    let pools = Pools::new("chart-values");
    let admin = &pools.admin;
    admin.feed("create", &map("name: outside", "a: found"));
    let data = r#"size: "{{ .Values.size }}", kube: "{{ .Capabilities.KubeVersion.Minor }}", at: "{{ .Release.Namespace }}",
  seen: "{{ dig "data" "a" "nothing" (lookup "v1" "ConfigMap" .Release.Namespace "outside") }}""#;
    pools.template("map", map("name: m", data));
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {a: {{ .Values.password }}, b: x{{ randAlpha 9 }} }";
    pools.template("secret", secret);
    pools.template("test", map("name: t, annotations: {helm.sh/hook: test}", "a: b"));
    pools.install_chart();
    pools.template("hook", map("name: h, annotations: {helm.sh/hook: pre-upgrade}", "a: b"));

    admin.script("bin/helm", r#"echo "$@" >>"$HOME/arguments"; PATH=${PATH#*:} exec helm "$@""#);
    let run = admin.command("diff --chart chart").env("HELM_KUBEAPISERVER", "https://127.0.0.1:1").run();
    run.exits(0).says("No differences in 2 objects").says("makes .stringData.b of Secret s anew").never_says("lookup");
    assert!(!std::fs::read_to_string(admin.home().join("arguments")).unwrap().contains(PASSWORD));
    admin.write("more.yaml", "size: 4");
    let diffs = admin.operand("diff --chart chart --values more.yaml -o json").exits(1).json()["diffs"].take();
    assert_eq!((diffs.as_array().unwrap().len(), &diffs[0]["changes"][0]["after"]), (1, &json!("4")));
    assert_eq!(diffs[0]["changes"][0]["conflict"], false);

    admin.write("dump.yaml", admin.kubectl("get cm,secret -o yaml --show-managed-fields").ok().stdout);
    admin
        .offline_on("dump.yaml", "diff --chart chart")
        .says("lookup in it found nothing")
        .says("+ nothing")
        .never_says(".data.size");
    admin.write("bare.yaml", admin.kubectl("get cm -o yaml").ok().stdout);
    admin.offline_on("bare.yaml", "why --chart chart --release shop").exits(2).says("pass them all with --values");

    pools.template("fail", r#"{{ if .Release.IsUpgrade }}{{ fail (print "weak: " .Values.password) }}{{ end }}"#);
    admin.operand("why --chart chart").exits(2).says("fail.yaml").says("weak: <masked>").never_says(PASSWORD);
    admin.command("why --chart chart").env("PATH", "/nowhere").run().exits(2).says("needs helm on PATH");
    admin.operand("why --chart chart --release other").exits(2).says("no Helm release is called other");
    std::fs::remove_dir_all(admin.home().join("chart/templates")).unwrap();
    admin.helm("install second chart").ok();
    admin
        .operand("crds --chart chart")
        .exits(2)
        .says("--release second -n chart-values, or --release shop -n chart-values");
}

#[test]
fn what_helm_would_delete_or_refuse_stops_the_upgrade() {
    let pools = Pools::new("chart-deletes");
    let (admin, crd) = (&pools.admin, yaml::to_string(&pools.crd(&only("size: {type: integer}"))));
    pools.template("crd", &crd);
    pools.template("spare", map("name: spare", "a: b"));
    pools.template("needed", map("name: needed", "a: b"));
    pools.template("kept", map("name: kept, annotations: {helm.sh/resource-policy: keep}", "a: b"));
    let web = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {replicas: 0, selector: {matchLabels: {a: b}}, template:
  {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i, envFrom: [{configMapRef: {name: needed}}]}]}}}";
    pools.template("web", web);
    pools.install_chart();
    admin.wait_until_served(&format!("pools.{}", pools.group));

    pools.remove("templates/needed.yaml");
    let rendered = admin.helm("template shop chart").ok().stdout;
    admin
        .command("why -f -")
        .stdin(rendered)
        .run()
        .exits(1)
        .says("would delete ConfigMap needed")
        .says("Deployment web still needs it");
    admin.command("why -f -").stdin(web).run().exits(0).never_says("would delete");
    pools.template("needed", map("name: needed", "a: b"));

    ["spare", "kept", "crd"].iter().for_each(|name| pools.remove(&format!("templates/{name}.yaml")));
    admin.write("chart/crds/crd.yaml", &crd);
    admin.operand("why --chart chart").exits(0).says("ConfigMap spare").never_says("ConfigMap kept");
    assert_eq!(admin.operand("diff --chart chart -o json").exits(1).json()["deleted"].as_array().unwrap().len(), 2);
    admin.apply("gitops", &pools.pool("v1", "a", "{}"));
    admin.operand("crds --chart chart").exits(1).says("That deletes Pool chart-deletes/a");

    admin.feed("create", &map("name: taken", "a: b"));
    pools.template("taken", map("name: taken", "a: b"));
    admin.operand("why --chart chart").exits(1).says("it brings ConfigMap taken");
    admin.helm("upgrade shop chart").exits(1).says("invalid ownership metadata");
    pools.remove("templates/taken.yaml");
    admin.helm("upgrade shop chart").ok();
    eventually("the CRD is gone", || admin.kubectl(&format!("get crd pools.{}", pools.group)).code != 0);
    admin.kubectl("get cm kept").ok();
}

#[test]
fn a_crd_that_helm_leaves_behind_is_an_alarm_only_if_it_is_needed() {
    let pools = Pools::new("chart-crds");
    let admin = &pools.admin;
    pools.template("map", map("name: m", "a: b"));
    pools.install_chart();
    admin.write("chart/crds/crd.yaml", yaml::to_string(&pools.crd(&only("size: {type: integer}"))));
    admin.operand("crds --chart chart").exits(0).says("never applies a chart's crds/");
    let rules = format!("rules: [{{apiGroups: [{}], resources: [pools], verbs: [watch]}}]", pools.group);
    pools.template(
        "role",
        format!("apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {{name: r}}\n{rules}"),
    );
    admin.operand("crds --chart chart").exits(1).says("the new operator would find no pools.chart-crds");
    pools.remove("templates/role.yaml");
    pools.template("pool", pools.pool("v1", "a", "{}"));
    admin.operand("why --chart chart").exits(1).says("Apply the chart's CRD before the upgrade");
    admin.helm("upgrade shop chart").exits(1).says("no matches for kind");
    admin.kubectl(&format!("get crd pools.{}", pools.group)).exits(1);
    pools.install(&only("size: {type: integer}"));
    admin.operand("why --chart chart").exits(0).never_says("never applies");

    admin.helm("upgrade shop chart").ok();
    pools.remove("templates/pool.yaml");
    admin.operand("why --chart chart").exits(0).says("would delete Pool a");
    let uid = &admin.get(&format!("pools.{} a", pools.group))["metadata"]["uid"];
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data", "ownerReferences": [
            {"apiVersion": format!("{}/v1", pools.group), "kind": "Pool", "name": "a", "uid": uid}]},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    admin.feed("create", &claim.to_string());
    admin.operand("why --chart chart").exits(1).says("goes with it: PersistentVolumeClaim data");
}

#[test]
fn the_review_of_a_release_opens_with_a_summary() {
    let pools = Pools::new("review-release");
    let release = |words: &str| {
        let fields: Vec<_> = (0..20).map(|it| format!("f{it}: {{type: string, description: {words}}}")).collect();
        let crd = yaml::to_string(&pools.crd(&only(&format!("{{{}}}", fields.join(", ")))));
        [crd, map("name: a", &format!("a: {words}")), map("name: b", &format!("a: {words}"))].join("---\n")
    };
    pools.admin.apply("kubectl", &release("before"));
    pools.admin.write("release.yaml", release("after"));
    let text = pools.admin.operand("apply -f release.yaml --dry-run").ok().stdout;
    let order =
        ["2 changed: ConfigMap a and ConfigMap b", "ConfigMap review-release/b", "CustomResourceDefinition pools"];
    assert!(order.map(|words| text.find(words).expect(&text)).is_sorted(), "{text}");
    assert!(text.contains("0 breaking, 0 safe, 20 descriptions") && !text.contains("f19"), "{text}");
    pools.admin.operand("apply -f release.yaml --dry-run --all-changes").says("f19.description");
}
