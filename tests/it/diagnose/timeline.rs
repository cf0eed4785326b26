//! Authors and rows, from the managedFields that a real server keeps.

use kubectl_operand::analysis::timeline;
use kubectl_operand::model::object::ObjectKey;
use kubectl_operand::ui::present;
use serde_json::{Value, json};

use super::scene::Scene;
use crate::support::{Client, Plane};

const PATH: &str = "/api/v1/namespaces/{ns}/configmaps/c";

fn apply(client: &Client, manager: &str, data: Value) -> Value {
    let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": data});
    client.api("PATCH", PATH).apply(manager, body).ok()
}

fn patch(client: &Client, manager: &str, data: Value) -> Value {
    client.api("PATCH", PATH).manager(manager).body(json!({"data": data})).ok()
}

/// The first line of each row about a change, oldest first, from the object's name on.
fn headlines(scene: &Scene, first: &Value) -> Vec<String> {
    let found = timeline::of(&scene.store.view(scene.now), &[ObjectKey::of(first).unwrap()], None);
    let lines = present::timeline::lines(&found, scene.now).into_iter().rev().map(|line| line.to_string());
    let titles = lines.filter_map(|line| Some(line.split_once("ConfigMap c ")?.1.to_owned()));
    titles.filter(|title| title.contains("changed")).collect()
}

#[test]
fn a_change_is_put_down_to_its_writer_only_as_far_as_managed_fields_allow() {
    let client = Plane::shared().namespace("timeline-authors");
    let first = apply(&client, "operator", json!({"a": "1", "b": "1", "c": "1"}));
    let mut scene = Scene::new(std::slice::from_ref(&first));
    scene.change(1000, &patch(&client, "tuner", json!({"a": "2"})));
    scene.change(1000, &patch(&client, "remover", json!({"b": null})));
    scene.change(1000, &patch(&client, "replacer", json!({"c": null, "d": "1"})));
    scene.relist(&patch(&client, "unseen", json!({"e": "1"})));
    let expected = [
        "changed by tuner (Update)",
        "changed by an unknown writer",
        "changed by replacer (Update)",
        "gap: changed while it was not watched",
    ];
    assert_eq!(headlines(&scene, &first), expected);

    let (view, key) = (scene.store.view(scene.now), ObjectKey::of(&first).unwrap());
    let versions = timeline::versions(&view, &key);
    let whole = present::timeline::between(&view, &versions[0].object, &versions[4].object, Default::default());
    let text: String = whole.iter().map(ToString::to_string).collect();
    assert!(["a", "b", "c", "d", "e"].iter().all(|name| text.contains(&format!(".data.{name}"))), "{text}");
}

#[test]
fn a_fight_folds_into_a_row_for_each_side() {
    let client = Plane::shared().namespace("timeline-folds");
    let first = apply(&client, "operator", json!({"a": "0"}));
    let mut scene = Scene::new(std::slice::from_ref(&first));
    for _ in 0..5 {
        scene.change(1000, &patch(&client, "one", json!({"a": "1"})));
        scene.change(1000, &patch(&client, "other", json!({"a": "2"})));
    }
    let expected = ["changed by one (Update), 5 times in 8s", "changed by other (Update), 5 times in 8s"];
    assert_eq!(headlines(&scene, &first), expected);
    assert_eq!(scene.verdicts(), ["field-fight ConfigMap/c"]);
}
