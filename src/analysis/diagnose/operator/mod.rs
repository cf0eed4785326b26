//! The workload that reconciles a kind, and how it is doing.

mod grants;
mod leader;
mod search;
mod settings;

use std::sync::Arc;

use jiff::Timestamp;
pub use leader::Leader;
use leader::is_pod_of;
pub use search::{Operators, share_a_product};
use serde::Serialize;
use serde_json::Value;
pub use settings::{Confinement, Settings};

use crate::analysis::projects::is_sidecar;
use crate::analysis::store::{Gap, Listing, LogSource, Lookup, Query, View};
use crate::model::fields::Ownership;
use crate::model::object::{
    GroupKind, Health, Name, Object, ObjectKey, ObjectRef, Selector, State, items, text, timestamp,
};

/// The kinds that an operator runs as.
pub const WORKLOADS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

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
        /// Or these fit equally well, so that naming one would be a toss-up.
        equals: Vec<Arc<Operator>>,
    },
    Unknown(Gap),
}

impl OperatorSearch {
    pub const NONE: Self = Self::None { account: None, equals: Vec::new() };

    /// Of an operator's copies, the one that takes on a namespace.
    pub fn within(self, namespace: Option<&str>) -> Self {
        let (Self::Found(first), Some(namespace)) = (&self, namespace) else { return self };
        let copies = [first].into_iter().chain(&first.copies).filter(|copy| copy.reaches(namespace));
        match copies.min_by_key(|copy| copy.workload.health.wants_no_pods()) {
            Some(copy) => Self::Found(copy.clone()),
            // Each copy has its own namespace, and this one's was not found.
            None if first.granted.is_some() && !first.copies.is_empty() => Self::NONE,
            None => self,
        }
    }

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
    /// The kind that it was found for. It may reconcile others too: see `Context::is_served_by`.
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
    /// The other workloads that run the same program.
    #[serde(skip)]
    pub copies: Vec<Arc<Operator>>,
    /// Other programs that seem to do a part of the work on the kind.
    #[serde(skip)]
    pub partners: Vec<Arc<Operator>>,
    #[serde(skip)]
    pub settings: Settings,
    #[serde(skip)]
    pub confinement: Option<Confinement>,
    /// The namespaces in which RBAC lets it work on the kind. None for all.
    #[serde(skip)]
    granted: Option<Vec<Name>>,
    /// It may not write the kind, so its log is its only voice.
    #[serde(skip)]
    pub only_watches: bool,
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
            copies: Vec::new(),
            partners: Vec::new(),
            confinement: template.settings.confinement(kind),
            settings: template.settings.clone(),
            granted: None,
            only_watches: false,
            workload,
        }
    }

    /// Whether its rights and its settings both take in a namespace.
    pub fn reaches(&self, namespace: &str) -> bool {
        self.granted.as_ref().is_none_or(|all| all.iter().any(|name| **name == *namespace))
            && self.confinement.as_ref().is_none_or(|only| only.namespaces.iter().any(|name| name == namespace))
    }

    /// Whether both run, and would each write the resources of a namespace.
    pub fn competes_with(&self, other: &Self, namespace: Option<&str>) -> bool {
        let works = |one: &Self| {
            !one.only_watches
                && one.health.state == State::Ready
                && !one.health.wants_no_pods()
                && namespace.map_or(one.granted.is_none(), |namespace| one.reaches(namespace))
        };
        let shares_lease = self.workload.namespace() == other.workload.namespace()
            && self.settings.elects()
            && other.settings.elects();
        self.object != other.object
            && works(self)
            && works(other)
            && !shares_lease
            && !self.settings.shares_work_with(&other.settings)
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
            for status in statuses.filter(|status| !is_sidecar(text(&status["name"]))).take(3) {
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

/// A workload as the admin names it, without its kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkloadName {
    pub namespace: String,
    pub name: String,
}

impl std::str::FromStr for WorkloadName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split('/').collect::<Vec<_>>().as_slice() {
            [namespace, name] if !namespace.is_empty() && !name.is_empty() => {
                Ok(Self { namespace: (*namespace).to_owned(), name: (*name).to_owned() })
            }
            _ => Err("write it as NAMESPACE/NAME"),
        }
    }
}

impl WorkloadName {
    /// None if there is no such workload.
    pub fn find(&self, view: &View) -> Result<Option<Arc<Object>>, Gap> {
        let mut found = Ok(None);
        for kind in WORKLOADS.map(GroupKind::apps).into_iter().filter(|kind| view.catalog().get(kind).is_some()) {
            match view.get(&ObjectKey::new(kind, Some(&self.namespace), &self.name)) {
                Lookup::Found(workload) => return Ok(Some(workload)),
                Lookup::Unknown(Gap::Loading) => return Err(Gap::Loading),
                Lookup::Unknown(gap) => found = found.and(Err(gap)),
                Lookup::Absent => {}
            }
        }
        found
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
    settings: Settings,
}

struct Container {
    name: String,
    image: String,
    command: String,
    /// One image may hold several programs, of which the words before the flags pick one.
    subcommand: String,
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
            subcommand: {
                let words = items(&container["command"]).iter().chain(items(&container["args"])).map(text);
                words.take_while(|word| !word.starts_with('-')).collect::<Vec<_>>().join(" ")
            },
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
            settings: Settings::read(pod, text(&workload["metadata"]["namespace"])),
            replicas: workload["spec"]["replicas"].as_i64(),
            rolled_out: progress.and_then(|condition| timestamp(&condition["lastUpdateTime"])).or(written.max()),
        }
    }

    fn account(&self, workload: &Object) -> ObjectKey {
        ObjectKey::new(GroupKind::core("ServiceAccount"), workload.namespace(), &self.account)
    }

    fn main(&self) -> Option<&Container> {
        self.containers.iter().find(|container| !is_sidecar(&container.name))
    }

    /// Whatever the release, and the registry that it came from.
    fn is_same_program(&self, other: &Self) -> bool {
        let subcommands = self.main().zip(other.main()).map(|(one, other)| (&one.subcommand, &other.subcommand));
        self.programs().skip(1).eq(other.programs().skip(1)) && subcommands.is_some_and(|(one, other)| one == other)
    }

    /// The names that its program may have, which a client sends as its field manager.
    fn programs(&self) -> impl Iterator<Item = &str> {
        let paths = self.main().into_iter().flat_map(|main| [&main.name, &main.command, &main.image]);
        paths.filter_map(|path| path.rsplit('/').next()?.split([':', '@']).next())
    }
}
