//! CRD drift.

mod chart;
mod differential;
mod gate;
mod live;
mod release;
mod written;

use kubectl_operand::model::yaml;
use serde_json::{Value, json};

use crate::support::*;

/// A namespace and a kind of one test's own.
struct Pools {
    admin: Client,
    group: String,
}

/// A version whose `spec` has these properties. `flags` is merged over a served version that is not the storage one.
fn version(name: &str, flags: &str, properties: &str) -> Value {
    let spec = json!({"type": "object", "properties": yaml::value(properties).unwrap()});
    let mut version = json!({"name": name, "served": true, "storage": false,
        "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}});
    json_patch::merge(&mut version, &yaml::value(flags).unwrap());
    version
}

fn only(properties: &str) -> [Value; 1] {
    [version("v1", "storage: true", properties)]
}

impl Pools {
    fn new(name: &str) -> Self {
        Self { admin: Plane::shared().namespace(name), group: format!("{name}.example.com") }
    }

    fn crd(&self, versions: &[Value]) -> Value {
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("pools.{}", self.group)},
            "spec": {"group": self.group, "scope": "Namespaced", "names": {"kind": "Pool", "plural": "pools"},
                "versions": versions}})
    }

    /// Returns once these schemas are published, which is a moment after the CRD is written.
    fn install(&self, versions: &[Value]) {
        self.admin.apply("installer", &self.crd(versions).to_string());
        let served = versions.iter().filter(|version| version["served"] == true);
        let spec = |schema: &Value| schema["properties"]["spec"].clone();
        for version in served {
            let path = format!("/openapi/v3/apis/{}/{}", self.group, version["name"].as_str().unwrap());
            eventually("the new schema", || {
                let document: Value =
                    serde_json::from_str(&self.admin.api("GET", &path).send().body).unwrap_or_default();
                let mut published = document["components"]["schemas"].as_object().into_iter().flatten();
                published.any(|(_, schema)| spec(schema) == spec(&version["schema"]["openAPIV3Schema"]))
            });
        }
    }

    fn pool(&self, version: &str, name: &str, spec: &str) -> String {
        format!("apiVersion: {}/{version}\nkind: Pool\nmetadata: {{name: {name}}}\nspec: {spec}\n", self.group)
    }

    fn crds(&self, user: &Client, more: &str) -> Run {
        user.operand(&format!("crds pools.{} {more}", self.group))
    }

    /// Each finding as `CODE SEVERITY OBJECT FIELDS`.
    fn findings(&self, more: &str) -> Vec<String> {
        brief(&self.crds(&self.admin, &format!("{more} -o json")).json())
    }
}

fn brief(report: &Value) -> Vec<String> {
    let findings = report["findings"].as_array().unwrap().iter().map(|finding| {
        let object = if finding["object"]["kind"] == "Pool" { &finding["object"]["name"] } else { &json!("crd") };
        let words =
            [&finding["code"], &finding["severity"], object].into_iter().chain(finding["fields"].as_array().unwrap());
        words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
    });
    findings.collect()
}
