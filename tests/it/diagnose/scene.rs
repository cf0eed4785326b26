//! A store filled by hand, for what a control plane cannot stage quickly: old times, and other projects' controllers.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kubectl_operand::analysis::desired::Comparison;
use kubectl_operand::analysis::diagnose::{self, Inputs, Report, Scope};
use kubectl_operand::analysis::finding::Finding;
use kubectl_operand::analysis::logs::Digest;
use kubectl_operand::analysis::store::{Catalog, Origin, Query, Resource, Store, StoreEvent};
use kubectl_operand::model::object::{GroupKind, Object, ObjectKey, Selector};
use serde_json::{Value, json};

pub struct Scene {
    pub store: Store,
    pub now: Timestamp,
    pub inputs: Inputs,
}

fn object(value: &Value) -> Arc<Object> {
    Object::from_value(value).unwrap().into()
}

impl Scene {
    /// The catalog has the kinds of these objects and no others. It is noon on 1 January 2030.
    pub fn new(values: &[Value]) -> Self {
        let objects: Vec<_> = values.iter().map(object).collect();
        let mut kinds: BTreeMap<GroupKind, Vec<Arc<Object>>> = BTreeMap::new();
        objects.iter().for_each(|object| kinds.entry(object.kind().clone()).or_default().push(object.clone()));
        let resource = |object: &Arc<Object>| Resource {
            kind: object.kind().clone(),
            plural: format!("{}s", object.kind().kind.to_lowercase()),
            short_names: Vec::new(),
            singular: object.kind().kind.to_lowercase(),
            namespaced: object.namespace().is_some(),
            versions: vec![object.version().to_owned()],
            verbs: vec!["list".into(), "watch".into(), "delete".into()],
            subresources: vec!["status".into()],
        };
        let mut scene = Self {
            store: Store::new(Origin::Archive),
            now: "2030-01-01T12:00:00Z".parse().unwrap(),
            inputs: Inputs::default(),
        };
        let catalog = Catalog::new(objects.iter().map(resource), BTreeMap::new());
        scene.store.apply(scene.now, StoreEvent::Catalog(catalog.into()));
        kinds.into_iter().for_each(|(kind, objects)| scene.list(kind, objects));
        scene
    }

    /// YAML documents, to which a uid and the namespace `a` are added.
    pub fn of(yaml: &str) -> Self {
        let complete = |text: &str| {
            let mut value = kubectl_operand::model::yaml::value(text).unwrap();
            value["metadata"]["uid"] = value["metadata"]["name"].clone();
            let kind = value["kind"].as_str().unwrap();
            if !(kind.starts_with("Cluster") || ["Node", "APIService"].contains(&kind))
                || kind == "ClusterServiceVersion"
            {
                value["metadata"]["namespace"] = "a".into();
            }
            value
        };
        Self::new(&yaml.split("---").map(complete).collect::<Vec<_>>())
    }

    /// As in a dump, the cluster may have had other kinds too.
    pub fn partial(mut self) -> Self {
        let kinds: Vec<_> =
            self.store.view(self.now).catalog().resources().iter().map(|one| Resource::clone(one)).collect();
        self.store.apply(self.now, StoreEvent::Catalog(Catalog::partial(kinds).into()));
        self
    }

    /// The operator logged this error about Thing `t` at each of these times.
    pub fn logging(mut self, error: &str, times: &[&str]) -> Self {
        let line = |time| {
            format!(
                "2030-01-01T{time}Z\tERROR\tReconciler error\t{}\n",
                json!({"name": "t", "namespace": "a", "error": error})
            )
        };
        let log = times.iter().map(line).collect::<String>() + "2030-01-01T12:00:00Z\tINFO\tAlive\n";
        self.inputs.logs = Some(Digest::of_log(log.as_bytes(), self.now).unwrap());
        self
    }

    /// In the last seconds these accounts took turns to patch ConfigMap `c`, each as a manager.
    pub fn audited(mut self, writers: &[(&str, &str)], writes: usize) -> Self {
        let event = |(turn, (user, manager)): (usize, &(&str, &str))| {
            let time = self.now - SignedDuration::from_millis(500 * (writes - turn) as i64);
            let object = json!({"resource": "configmaps", "namespace": "a", "name": "c"});
            let event = json!({"stage": "ResponseComplete", "verb": "patch", "requestURI": format!("/c?fieldManager={manager}"),
    "user": {"username": user}, "objectRef": object, "responseStatus": {"code": 200}, "stageTimestamp": time});
            format!("{event}\n")
        };
        let log: String = writers.iter().cycle().take(writes).enumerate().map(event).collect();
        self.inputs.audit = Some(Digest::of_audit_log(log.as_bytes()).unwrap());
        self
    }

    fn list(&mut self, kind: GroupKind, objects: Vec<Arc<Object>>) {
        let query = Query::new(kind, None);
        self.store.apply(self.now, StoreEvent::Page { query: query.clone(), objects, first: true });
        self.store.apply(self.now, StoreEvent::Listed { query });
    }

    /// A watch brings this version, so many milliseconds after the last.
    pub fn change(&mut self, milliseconds: i64, value: &Value) {
        self.now += SignedDuration::from_millis(milliseconds);
        let object = object(value);
        self.store.apply(self.now, StoreEvent::Changed { query: Query::new(object.kind().clone(), None), object });
    }

    /// A new list finds this version, the only one of its kind.
    pub fn relist(&mut self, value: &Value) {
        self.now += SignedDuration::from_secs(1);
        self.list(object(value).kind().clone(), vec![object(value)]);
    }

    /// All that is said of the whole cluster.
    pub fn survey(&self) -> Report {
        self.report(&Scope::Namespace { namespace: None, selector: Selector::default() })
    }

    /// The warnings and errors of the whole cluster.
    pub fn alarms(&self) -> Vec<Finding> {
        alarms_in(self.survey())
    }

    /// Those of Thing `t`, when it is asked about by name.
    pub fn alarms_of_thing(&self) -> Vec<Finding> {
        alarms_in(self.report_on("x.example", "Thing", "t"))
    }

    /// All that is said of one object in the namespace `a`.
    pub fn report_on(&self, group: &str, kind: &str, name: &str) -> Report {
        self.report(&Scope::Resource(ObjectKey::new(GroupKind::new(group, kind), Some("a"), name)))
    }

    /// What `diff` derives for Thing `t`.
    pub fn pending(&self) -> Vec<Arc<Comparison>> {
        let thing = ObjectKey::new(GroupKind::new("x.example", "Thing"), Some("a"), "t");
        diagnose::why_and_pending(&self.store.view(self.now), &Scope::Resource(thing), &self.inputs).1
    }

    fn report(&self, scope: &Scope) -> Report {
        diagnose::why(&self.store.view(self.now), scope, &self.inputs)
    }

    /// Each alarm as `code Kind/name`.
    pub fn verdicts(&self) -> Vec<String> {
        self.alarms()
            .iter()
            .map(|found| format!("{} {}/{}", found.code, found.object.kind, found.object.name))
            .collect()
    }
}

fn alarms_in(report: Report) -> Vec<Finding> {
    report.findings.into_iter().filter(Finding::is_alarm).collect()
}
