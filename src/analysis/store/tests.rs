use serde_json::json;

use super::*;
use crate::model::object::Object;

fn kind() -> GroupKind {
    GroupKind::core("ConfigMap")
}

fn store(origin: Origin) -> Store {
    let resource = Resource {
        kind: kind(),
        plural: "configmaps".into(),
        short_names: vec!["cm".into()],
        singular: "configmap".into(),
        namespaced: true,
        versions: vec!["v1".into()],
        verbs: vec!["list".into()],
        subresources: Vec::new(),
    };
    let mut store = Store::new(origin);
    store.apply(Timestamp::UNIX_EPOCH, StoreEvent::Catalog(Catalog::new([resource], BTreeMap::new()).into()));
    store
}

fn object(name: &str, version: usize) -> Arc<Object> {
    let metadata = json!({"name": name, "namespace": "a", "uid": name, "resourceVersion": version.to_string()});
    Object::from_value(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})).unwrap().into()
}

fn key(name: &str) -> ObjectKey {
    ObjectKey::new(kind(), Some("a"), name)
}

fn play(store: &mut Store, events: impl IntoIterator<Item = StoreEvent>) {
    events.into_iter().for_each(|event| store.apply(Timestamp::UNIX_EPOCH, event));
}

fn page(objects: Vec<Arc<Object>>) -> StoreEvent {
    StoreEvent::Page { query: Query::new(kind(), None), objects, first: true }
}

fn listed() -> StoreEvent {
    StoreEvent::Listed { query: Query::new(kind(), None) }
}

#[test]
fn an_object_is_absent_only_once_a_whole_list_lacks_it() {
    for (origin, gap) in [(Origin::Cluster, Gap::Loading), (Origin::Archive, Gap::NotHeld)] {
        let mut store = store(origin);
        play(&mut store, [page(vec![object("x", 1)])]);
        assert!(store.view(Timestamp::UNIX_EPOCH).get(&key("x")).found().is_some());
        assert!(matches!(store.view(Timestamp::UNIX_EPOCH).get(&key("y")), Lookup::Unknown(found) if found == gap));
        play(&mut store, [listed()]);
        assert!(store.view(Timestamp::UNIX_EPOCH).get(&key("y")).is_absent());
    }
}

#[test]
fn a_relist_shows_only_when_whole_and_leaves_a_gap_in_the_history() {
    let mut store = store(Origin::Cluster);
    play(&mut store, [page(vec![object("x", 1), object("y", 1)]), listed(), page(vec![object("x", 5)])]);
    let snapshot = store.clone();
    play(&mut store, [listed()]);
    assert!(snapshot.view(Timestamp::UNIX_EPOCH).get(&key("y")).found().is_some());
    let view = store.view(Timestamp::UNIX_EPOCH);
    assert!(view.get(&key("y")).is_absent() && view.history().deleted(&key("y")).is_some());
    let last = view.history().track(&key("x")).unwrap().versions.back().unwrap();
    assert_eq!((last.seen, last.continuous), (Seen::Changed, false));
}

#[test]
fn many_lookups_become_one_list_unless_that_is_forbidden() {
    let mut store = store(Origin::Cluster);
    let wanted = |store: &Store| {
        let view = store.view(Timestamp::UNIX_EPOCH);
        (0..50).for_each(|n| drop(view.get(&key(&n.to_string()))));
        view.into_needs().queries().len()
    };
    assert_eq!(wanted(&store), 1);
    let failure = Failure::from_answer(403, b"no");
    play(&mut store, [StoreEvent::Failed { query: Query::new(kind(), Some("a")), failure }]);
    assert_eq!(wanted(&store), 51);
}

#[test]
fn history_is_bounded_and_spares_the_favoured() {
    let mut store = store(Origin::Cluster);
    store.keep_history_of([key("kept")].into());
    let change = |name: String| StoreEvent::Changed { query: Query::new(kind(), None), object: object(&name, 1) };
    play(&mut store, ["kept".to_owned()].into_iter().chain((0..40_000).map(|n| format!("x{n}"))).map(change));
    assert!(store.history.track(&key("kept")).is_some());
    assert!(store.history.tracks().count() < 35_000);
}

#[test]
fn kinds_resolve_by_any_spelling() {
    let store = store(Origin::Cluster);
    for spelling in ["cm", "ConfigMap", "configmaps", "configmaps.v1."] {
        assert_eq!(store.catalog().resolve(spelling).unwrap().0.kind, kind());
    }
    assert!(store.catalog().resolve("confgmap").unwrap_err().to_string().ends_with("did you mean configmap?"));
}

#[test]
fn an_object_that_leaves_a_selection_between_two_lists_is_not_taken_for_deleted() {
    let (mut store, query) = (store(Origin::Cluster), Query::new(kind(), None).labelled("a=b".parse().unwrap()));
    for objects in [vec![object("x", 1)], Vec::new()] {
        play(
            &mut store,
            [
                StoreEvent::Page { query: query.clone(), objects, first: true },
                StoreEvent::Listed { query: query.clone() },
            ],
        );
    }
    assert!(store.view(Timestamp::UNIX_EPOCH).history().deleted(&key("x")).is_none());
}
