use kubectl_operand::model::fields::{FieldPath, Segment};
use serde_json::{Value, json};

use super::{Shop, deployment};
use crate::support::{Client, Plane};

/// Each path with its managers' names.
fn fields(client: &Client, target: &str) -> Vec<(String, Vec<String>)> {
    let listed = client.operand(&format!("fields {target} -o json")).ok().json();
    let names = |field: &Value| {
        let names = field["managers"].as_array().unwrap().iter().map(|m| m["name"].as_str().unwrap().to_owned());
        names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    };
    listed["fields"]
        .as_array()
        .unwrap()
        .iter()
        .map(|field| (field["path"].as_str().unwrap().to_owned(), names(field)))
        .collect()
}

fn managers<'a>(fields: &'a [(String, Vec<String>)], path: &str) -> &'a [String] {
    &fields.iter().find(|(known, _)| known == path).unwrap_or_else(|| panic!("no {path} in {fields:#?}")).1
}

fn other_value(value: &Value) -> Value {
    match value {
        Value::Bool(set) => (!set).into(),
        Value::Number(number) => (number.as_i64().unwrap() + 1).into(),
        Value::Array(items) => items.iter().chain(items.first()).cloned().collect(),
        Value::Object(map) => map.clone().into_iter().take(map.len() - 1).collect::<serde_json::Map<_, _>>().into(),
        _ => "7".into(),
    }
}

/// A manifest that sets one field alone.
fn only(path: &FieldPath, value: Value) -> Value {
    path.segments().iter().rev().fold(value, |mut inner, segment| match segment {
        Segment::Field(name) => json!({name: inner}),
        Segment::Key(key) => {
            key.iter().for_each(|(name, value)| inner[name] = value.value().clone());
            json!([inner])
        }
        _ => json!([inner]),
    })
}

/// For every field in `spec`, a rival's apply of another value conflicts with exactly the managers that we name.
fn check_against_the_server(client: &Client, target: &str, url: &str) -> usize {
    let live = client.api("GET", url).ok();
    let mut checked = 0;
    for (text, ours) in fields(client, target).into_iter().filter(|(path, _)| path.starts_with(".spec")) {
        let path = text.parse::<FieldPath>().unwrap().rejoined(&live);
        let value = path.get(&live).unwrap();
        let is_key = matches!(path.segments(), [.., Segment::Key(key), Segment::Field(name)] if key.iter().any(|(part, _)| part == name));
        if is_key || matches!(path.last(), Some(Segment::Member(_))) || *value == json!({}) {
            continue;
        }
        let mut body = only(&path, other_value(value));
        (body["apiVersion"], body["kind"], body["metadata"]) =
            (live["apiVersion"].clone(), live["kind"].clone(), json!({"name": live["metadata"]["name"]}));
        let answer = client.api("PATCH", &format!("{url}?dryRun=All")).apply("rival", body).send();
        let causes =
            answer.json()["details"]["causes"].as_array().cloned().filter(|_| answer.code == 409).unwrap_or_default();
        let mut theirs: Vec<_> = causes
            .iter()
            .map(|cause| cause["message"].as_str().unwrap().split('"').nth(1).unwrap().to_owned())
            .collect();
        theirs.sort();
        theirs.dedup();
        assert_eq!(ours, theirs, "{text}: {}", answer.body);
        assert!(causes.iter().all(|cause| cause["field"] == text), "{text}: {}", answer.body);
        checked += 1;
    }
    checked
}

#[test]
fn ownership_of_a_deployment_is_what_the_server_enforces() {
    let admin = Plane::shared().namespace("fields-built-in");
    let container = json!({"args": ["-v", "2"], "ports": [{"containerPort": 80, "name": "web"}], "resources": {"limits": {"cpu": "1"}},
        "env": [{"name": "A", "value": "1"}, {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]});
    let mut manifest = deployment("app", container);
    manifest["spec"]["strategy"] = json!({});
    manifest["spec"]["minReadySeconds"] = 3.into();
    manifest["spec"]["template"]["spec"]["nodeSelector"] = json!({"a": "b", "c": "d"});
    let url = "/apis/apps/v1/namespaces/{ns}/deployments/app";
    admin.api("PATCH", url).apply("helm", &manifest).ok();
    let shared = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "app"}, "spec": {"minReadySeconds": 3}});
    admin.api("PATCH", url).apply("policy", shared).ok();
    admin.api("PATCH", &format!("{url}/scale")).manager("autoscaler").body(json!({"spec": {"replicas": 2}})).ok();
    admin.kubectl("set env deploy/app A=2").ok();
    let found = fields(&admin, "deploy/app");
    assert_eq!(managers(&found, ".spec.replicas"), ["autoscaler"]);
    assert_eq!(managers(&found, ".spec.minReadySeconds"), ["helm", "policy"]);
    assert_eq!(
        managers(&found, r#".spec.template.spec.containers[name="app"].ports[containerPort=80,protocol="TCP"].name"#),
        ["helm"]
    );
    assert!(managers(&found, ".spec.strategy.type").is_empty());
    assert!(check_against_the_server(&admin, "deploy/app", url) > 15);
    admin.operand("fields deploy/app").ok().says("autoscaler (Update, scale)").says("shared").says("unowned");
}

#[test]
fn ownership_of_a_custom_resource_follows_its_schema() {
    let shop = Shop::open("fields-custom");
    let mut crd = shop.crd("Widget", "Namespaced");
    let strings = json!({"type": "object", "additionalProperties": {"type": "string"}});
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] = json!({"type": "object", "properties": {
        "whole": {"type": "object", "x-kubernetes-map-type": "atomic", "additionalProperties": {"type": "string"}},
        "selector": {"type": "object", "properties": {"mode": {"type": "string", "default": "all"}}},
        "odd": strings,
        "plain": {"type": "array", "items": {"type": "string"}},
        "tags": {"type": "array", "x-kubernetes-list-type": "set", "items": {"type": "string"}},
        "nodes": {"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["id"],
            "items": {"type": "object", "required": ["id"], "properties": {"id": {"type": "integer"}, "size": {"type": "integer"}}}}}});
    let mut beta = crd["spec"]["versions"][0].clone();
    (beta["name"], beta["storage"]) = ("v1beta1".into(), false.into());
    crd["spec"]["versions"].as_array_mut().unwrap().push(beta);
    shop.admin.apply("installer", &crd.to_string());
    let spec = json!({"whole": {"a": "1", "b": "2"}, "selector": {}, "odd": {"a.b/c": "1", "f:x": "2"}, "plain": ["x"], "tags": ["t"], "nodes": [{"id": 1, "size": 1}]});
    crate::support::eventually("the new schema is served", || {
        shop.widget("w", spec.clone())["spec"]["selector"]["mode"] == "all"
    });
    let more = json!({"apiVersion": format!("{}/v1beta1", shop.group), "kind": "Widget", "metadata": {"name": "w"}, "spec": {"tags": ["u"], "nodes": [{"id": 2, "size": 5}]}});
    shop.admin.api("PATCH", &shop.widget_path("w").replace("/v1/", "/v1beta1/")).apply("old-client", more).ok();
    let target = format!("{}/w", shop.widgets());
    let found = fields(&shop.admin, &target);
    assert_eq!(managers(&found, ".spec.whole"), ["gitops"]);
    assert_eq!(managers(&found, r#".spec.tags[="u"]"#), ["old-client"]);
    assert!(managers(&found, ".spec.selector.mode").is_empty());
    assert!(check_against_the_server(&shop.admin, &target, &shop.widget_path("w")) >= 7);
    shop.admin.operand(&format!("fields {target}")).ok().says("written as fields-custom.example.com/v1beta1");
}

#[test]
fn secret_values_and_control_characters_stay_off_the_terminal() {
    let admin = Plane::shared().namespace("fields-secret");
    let metadata = json!({"name": "s", "annotations": {"note": "a\u{1b}[2J\u{9b}b"}});
    admin.feed(
        "apply",
        &json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"password": "hunter2"}})
            .to_string(),
    );
    for command in ["fields secret/s", "fields secret/s -o json", "tree secret/s -o json"] {
        admin
            .operand(command)
            .ok()
            .never_says("hunter2")
            .never_says("aHVudGVyMg")
            .never_says("\u{1b}")
            .never_says("\u{9b}");
    }
    admin.operand("fields secret/s").says("password: <masked");
    admin.operand("fields secret/s --show-secrets").says("aHVudGVyMg==");
}
