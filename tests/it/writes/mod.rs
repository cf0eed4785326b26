//! Writes, on a real server. Most tests set a trap of the API and show that nothing falls into it.

mod aftermath;
mod apply;
mod edits;
mod locks;
mod patches;
mod pauses;
mod remaking;
mod remedies;
mod repairs;
mod rival;
mod secrets;
mod undo;
mod versions;
mod webhooks;

use std::sync::Arc;

use kubectl_operand::analysis::plan::{Intent, Repair};
use kubectl_operand::io::cluster::write::{Consent, End, WriteOutcome, Writer};
use kubectl_operand::io::cluster::{Cluster, Flags, Mode};
use kubectl_operand::model::object::Object;
use serde_json::{Value, json};

use crate::support::*;

fn namespace(name: &str) -> Client {
    Plane::shared().namespace(&format!("writes-{name}"))
}

const WEB: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      tolerations: [{key: a, operator: Exists}, {key: b, operator: Exists}]
      containers:
      - {name: app, image: 'app:1', env: [{name: MODE, value: 'a<b&c>'}]}
      - {name: proxy, image: 'proxy:1'}
";

fn config_map(name: &str, data: Value) -> String {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}).to_string()
}

fn claim(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}})
}

/// A retained volume, whose name and class are the namespace's.
fn volume(admin: &Client) -> Value {
    json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": admin.namespace},
        "spec": {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "storageClassName": admin.namespace,
            "persistentVolumeReclaimPolicy": "Retain", "csi": {"driver": "disk.example.com", "volumeHandle": "v"}}})
}

fn containers(admin: &Client) -> Value {
    admin.get("deploy web")["spec"]["template"]["spec"]["containers"].take()
}

/// Who holds what, but for status and what the controllers add.
fn claims(object: &Value) -> Vec<Value> {
    let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    let mut claims: Vec<_> = entries
        .filter(|entry| entry["subresource"] != "status")
        .map(|entry| json!([entry["manager"], entry["operation"], entry["fieldsV1"]]))
        .collect();
    claims.sort_by_key(Value::to_string);
    claims
}

/// Installs a namespaced kind that takes any fields, and gives its CRD's name.
fn define_open_kind(admin: &Client, api_version: &str, kind: &str) -> String {
    let (group, version) = api_version.split_once('/').unwrap();
    let plural = format!("{}s", kind.to_lowercase());
    let name = format!("{plural}.{group}");
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}]}});
    admin.apply("installer", &crd.to_string());
    name
}

/// Runs the command that a refusal suggests.
#[track_caller]
fn follow_hint(user: &Client, refusal: &Run) -> Run {
    let (_, words) = refusal.stderr.lines().find_map(|line| line.split_once(": kubectl operand ")).unwrap();
    user.operand(&format!("{words} --yes --watch-after 0s"))
}

/// The kind `Ring`, in a group of its own.
struct Rings {
    group: String,
}

impl Rings {
    fn fields() -> Value {
        let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
        let member = json!({"type": "object", "required": ["name"], "properties": {"name": text, "weight": number, "zone": text}});
        json!({
            "size": number, "note": text, "paused": {"type": "boolean"},
            "tier": {"type": "string", "default": "cold"},
            "members": {"type": "array", "items": member, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
            "seeds": {"type": "array", "items": text},
            "options": {"type": "object", "additionalProperties": text},
        })
    }

    fn fields_without(name: &str) -> Value {
        let mut fields = Self::fields();
        fields.as_object_mut().unwrap().remove(name);
        fields
    }

    fn named(admin: &Client) -> Self {
        Self { group: format!("{}.example.org", admin.namespace) }
    }

    fn install(admin: &Client) -> Self {
        let rings = Self::named(admin);
        rings.define(admin, "v1", &[("v1", Self::fields())]);
        rings
    }

    fn crd(&self, storage: &str, versions: &[(&str, Value)]) -> Value {
        let version = |(name, fields): &(&str, Value)| {
            let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
            let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}, "status": status}});
            json!({"name": name, "served": true, "storage": *name == storage, "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema}})
        };
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": self.name()},
            "spec": {"group": self.group, "scope": "Namespaced", "names": {"kind": "Ring", "plural": "rings"},
                "versions": versions.iter().map(version).collect::<Vec<_>>()}})
    }

    fn define(&self, admin: &Client, storage: &str, versions: &[(&str, Value)]) {
        admin.apply("installer", &self.crd(storage, versions).to_string());
    }

    fn name(&self) -> String {
        format!("rings.{}", self.group)
    }

    fn ring(&self, version: &str, name: &str, spec: Value) -> String {
        json!({"apiVersion": format!("{}/{version}", self.group), "kind": "Ring", "metadata": {"name": name}, "spec": spec}).to_string()
    }

    fn path(&self, version: &str, name: &str) -> String {
        format!("/apis/{}/{version}/namespaces/{{ns}}/rings/{name}", self.group)
    }

    /// The ring called `a`.
    fn get(&self, admin: &Client, version: &str) -> Value {
        admin.api("GET", &self.path(version, "a")).ok()
    }

    /// Patches the ring called `a`.
    #[track_caller]
    fn patch(&self, user: &Client, flags: &str, patch: Value) -> Run {
        user.operand(&format!("patch {}/a --watch-after 0s {flags} -p '{patch}'", self.name()))
    }
}

/// The library as the UI uses it.
struct Desk {
    runtime: tokio::runtime::Runtime,
    cluster: Cluster,
    writer: Writer,
}

impl Desk {
    fn of(user: &Client) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        let mut flags = Flags::default();
        flags.kubeconfig = Some(user.kubeconfig());
        let cluster = runtime.block_on(Cluster::connect(&flags, |_| Mode::ReadWrite, false)).unwrap();
        Self { writer: Writer::with_journal(cluster.clone(), Some(&user.home().join("journal"))), cluster, runtime }
    }

    #[track_caller]
    fn preview(&self, intent: Intent) -> kubectl_operand::io::cluster::write::Preview {
        self.runtime.block_on(self.writer.preview(intent)).unwrap()
    }

    #[track_caller]
    fn write(&self, intent: Intent) {
        assert_done(&self.runtime.block_on(self.preview(intent).commit(Consent::Yes, |_| {})));
    }
}

#[track_caller]
fn assert_done(outcome: &WriteOutcome) {
    match &outcome.end {
        End::Done => {}
        End::Changed(preview) => panic!("reviewed again: {:?}", preview.review()),
        End::Failed(error) => panic!("{error}"),
    }
}

fn shown(object: &Value) -> Arc<Object> {
    Arc::new(Object::from_value(object).unwrap())
}

/// Runs kubectl as a rival just before the proxy passes on the next real write.
fn before_write(proxy: &HttpProxy, rival: Client, commands: &[&str]) {
    let commands: Vec<_> = commands.iter().map(ToString::to_string).collect();
    let interfere = move || commands.iter().for_each(|words| drop(rival.kubectl(words).ok()));
    proxy.inject(1, Fault::Before(Arc::new(interfere)), Seen::is_write);
}

fn writes(proxy: &HttpProxy) -> Vec<Seen> {
    proxy.requests().into_iter().filter(Seen::is_write).collect()
}
