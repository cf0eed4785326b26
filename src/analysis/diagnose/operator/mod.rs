//! The workload that reconciles a kind, and how it is doing.

mod grants;
mod leader;
mod search;

use std::sync::Arc;

pub(super) use grants::allows;
use jiff::Timestamp;
pub use leader::Leader;
use leader::is_pod_of;
pub use search::Operators;
use serde::Serialize;
use serde_json::Value;

use crate::analysis::store::{Gap, Listing, LogSource, Query, View};
use crate::model::fields::Ownership;
use crate::model::object::{GroupKind, Health, Object, ObjectKey, ObjectRef, Selector, items, text, timestamp};

/// Containers that are put beside many operators, and say nothing about reconciling.
const SIDECARS: &[&str] = &["kube-rbac-proxy", "istio-proxy", "linkerd-proxy", "oauth-proxy", "vault-agent"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sureness {
    Guess,
    Likely,
    Sure,
}

#[derive(Clone, Debug)]
pub enum OperatorSearch {
    Found(Arc<Operator>),
    /// No workload fits: the operator runs elsewhere or not at all. RBAC may still name its account.
    None {
        account: Option<ObjectKey>,
    },
    Unknown(Gap),
}

impl OperatorSearch {
    pub fn found(&self) -> Option<&Arc<Operator>> {
        match self {
            Self::Found(operator) => Some(operator),
            Self::None { .. } | Self::Unknown(_) => None,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Operator {
    /// The kind that it was found for. It may reconcile others too.
    #[serde(skip)]
    pub kind: GroupKind,
    #[serde(skip)]
    pub workload: Arc<Object>,
    pub object: ObjectRef,
    pub sureness: Sureness,
    /// The clues, each a clause.
    pub reasons: Vec<String>,
    pub version: Option<String>,
    pub health: Health,
    pub last_rollout: Option<Timestamp>,
    #[serde(skip)]
    pub account: ObjectKey,
    /// The role that lets it work on the kind.
    #[serde(skip)]
    pub role: Option<ObjectKey>,
    /// Other workloads that could be doing its work.
    #[serde(skip)]
    pub peers: Vec<Arc<Object>>,
}

impl Operator {
    fn new(view: &View, kind: &GroupKind, swept: Arc<Object>) -> Self {
        // Asked for by name, so that it is watched from now on.
        let workload = view.get(&swept.key).found().unwrap_or(swept);
        let template = Template::of(view, &workload);
        let tag = template.main().and_then(|main| main.image.split('@').next()?.rsplit('/').next()?.split_once(':'));
        let tag = tag.map(|(_, tag)| tag).filter(|tag| *tag != "latest");
        Self {
            kind: kind.clone(),
            object: workload.reference(),
            sureness: Sureness::Guess,
            reasons: Vec::new(),
            version: tag.or(workload.label("app.kubernetes.io/version")).map(str::to_owned),
            health: workload.health.clone(),
            last_rollout: template.rolled_out,
            account: template.account(&workload),
            role: None,
            peers: Vec::new(),
            workload,
        }
    }

    /// Its name to the API server, as refusals and audit logs spell it.
    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.account.namespace.as_deref().unwrap_or_default(), self.account.name)
    }

    pub fn pods(&self, view: &View) -> Listing {
        let selector = Template::of(view, &self.workload).selector.clone();
        let mut pods = view.list(Query::new(GroupKind::core("Pod"), self.workload.namespace()).labelled(selector));
        // Operators that share a namespace often share their selector too.
        pods.objects.retain(|pod| is_pod_of(pod.name(), &self.workload));
        pods
    }

    /// None for an operator that elects no leader.
    pub fn leader(&self, view: &View) -> Option<Leader> {
        leader::lease_of(view, &self.workload, &self.kind).map(Leader::read)
    }

    /// The logs worth reading, the leader's first. A container that has restarted has its previous log too.
    pub fn log_sources(&self, view: &View) -> Vec<LogSource> {
        let leader = self.leader(view);
        let mut pods = self.pods(view).objects;
        let leads = |pod: &Object| leader.as_ref().is_some_and(|leader| leader.pod() == pod.name());
        pods.sort_by_key(|pod| std::cmp::Reverse((leads(pod), pod.deleting_since.is_none(), pod.created)));
        let mut sources = Vec::new();
        for pod in pods.iter().take(3) {
            let value = pod.value();
            let statuses = items(&value["status"]["containerStatuses"]).iter();
            for status in statuses.filter(|status| !SIDECARS.contains(&text(&status["name"]))).take(3) {
                let source = |previous| LogSource {
                    namespace: pod.key.namespace.clone().unwrap_or_default(),
                    pod: pod.key.name.clone(),
                    container: text(&status["name"]).into(),
                    previous,
                };
                sources.push(source(false));
                sources.extend(status["restartCount"].as_u64().is_some_and(|count| count > 0).then(|| source(true)));
            }
        }
        sources
    }
}

/// The names under which a resource's operator writes, as its status and its children's owners show them.
pub(super) fn manager_names<'a>(
    resource: &Ownership,
    children: impl IntoIterator<Item = &'a Ownership>,
) -> Vec<String> {
    let (status, owners) = (["status"], ["metadata", "ownerReferences"]);
    let holders = |ownership: &Ownership, path: &[&str]| {
        let entries = ownership.holders_within(&crate::model::fields::FieldPath::of(path.iter().copied())).into_iter();
        let actors = entries.filter(|entry| !entry.manager.is_person() && !entry.manager.is_bookkeeping());
        let mut actors: Vec<_> = actors.map(|entry| (entry.time, entry.manager.name.clone())).collect();
        actors.sort_by(|a, b| b.cmp(a));
        actors.into_iter().map(|(_, name)| name)
    };
    let mut names = Vec::new();
    for name in holders(resource, &status).chain(children.into_iter().flat_map(|child| holders(child, &owners))) {
        if !names.contains(&name) && name != "kube-controller-manager" {
            names.push(name);
        }
    }
    names
}

/// What the search needs of a workload.
struct Template {
    account: String,
    containers: Vec<Container>,
    selector: Selector,
    replicas: Option<i64>,
    rolled_out: Option<Timestamp>,
}

struct Container {
    name: String,
    image: String,
    command: String,
}

impl Template {
    fn of(view: &View, workload: &Object) -> Arc<Self> {
        view.memo(workload.content_stamp(), || Self::read(&workload.value()))
    }

    fn read(workload: &Value) -> Self {
        let pod = &workload["spec"]["template"]["spec"];
        let container = |container: &Value| Container {
            name: text(&container["name"]).to_owned(),
            image: text(&container["image"]).to_owned(),
            command: text(&container["command"][0]).to_owned(),
        };
        let progress = items(&workload["status"]["conditions"]).iter().find(|c| c["type"] == "Progressing");
        let written = items(&workload["metadata"]["managedFields"])
            .iter()
            .filter(|entry| entry["fieldsV1"]["f:spec"].get("f:template").is_some())
            .filter_map(|entry| timestamp(&entry["time"]));
        Self {
            account: pod["serviceAccountName"].as_str().filter(|name| !name.is_empty()).unwrap_or("default").to_owned(),
            containers: items(&pod["containers"]).iter().map(container).collect(),
            selector: Selector::from_value(&workload["spec"]["selector"]),
            replicas: workload["spec"]["replicas"].as_i64(),
            rolled_out: progress.and_then(|condition| timestamp(&condition["lastUpdateTime"])).or(written.max()),
        }
    }

    fn account(&self, workload: &Object) -> ObjectKey {
        ObjectKey::new(GroupKind::core("ServiceAccount"), workload.namespace(), &self.account)
    }

    fn main(&self) -> Option<&Container> {
        self.containers.iter().find(|container| !SIDECARS.contains(&container.name.as_str()))
    }

    /// The names that its program may have, which a client sends as its field manager.
    fn programs(&self) -> impl Iterator<Item = &str> {
        let paths = self.main().into_iter().flat_map(|main| [&main.name, &main.command, &main.image]);
        paths.filter_map(|path| path.rsplit('/').next()?.split([':', '@']).next())
    }
}
