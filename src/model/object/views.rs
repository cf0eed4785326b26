//! Small typed views for reading the parts of objects that Kubernetes defines. Writes stay untyped.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{GroupKind, Object, ObjectKey, items, text, timestamp};

/// One entry of a list of conditions.
#[derive(Clone, Copy, Debug)]
pub struct Condition<'a>(pub &'a Value);

impl<'a> Condition<'a> {
    /// Those at the top of a status.
    pub fn all(status: &'a Value) -> impl Iterator<Item = Self> + Clone {
        items(&status["conditions"]).iter().map(Self)
    }

    pub fn find(status: &'a Value, name: &str) -> Option<Self> {
        Self::all(status).find(|condition| condition.name() == name)
    }

    /// Its `type`.
    pub fn name(self) -> &'a str {
        text(&self.0["type"])
    }

    pub fn is_true(&self) -> bool {
        truth(&self.0["status"]) == Some(true)
    }

    pub fn is_false(&self) -> bool {
        truth(&self.0["status"]) == Some(false)
    }

    pub fn reason(self) -> &'a str {
        text(&self.0["reason"])
    }

    pub fn message(self) -> &'a str {
        text(&self.0["message"])
    }

    pub fn since(self) -> Option<Timestamp> {
        timestamp(&self.0["lastTransitionTime"])
    }
}

/// `True`, `"true"` and `true` are one.
pub(super) fn truth(value: &Value) -> Option<bool> {
    match value {
        Value::Bool(truth) => Some(*truth),
        Value::String(word) if word.eq_ignore_ascii_case("true") => Some(true),
        Value::String(word) if word.eq_ignore_ascii_case("false") => Some(false),
        _ => None,
    }
}

/// The Pods that a Deployment, StatefulSet, DaemonSet or ReplicaSet counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replicas {
    pub wanted: i64,
    pub running: i64,
    pub ready: i64,
    pub updated: i64,
}

impl Replicas {
    pub fn of(workload: &Value) -> Self {
        Self::read(text(&workload["kind"]), workload["spec"]["replicas"].as_i64(), &workload["status"])
    }

    pub(super) fn read(kind: &str, replicas: Option<i64>, status: &Value) -> Self {
        let count = |name: &str| status[name].as_i64().unwrap_or(0);
        if kind == "DaemonSet" {
            let wanted = count("desiredNumberScheduled");
            let updated = count("updatedNumberScheduled");
            return Self { wanted, running: wanted, ready: count("numberReady"), updated };
        }
        let wanted = replicas.unwrap_or(1);
        let updated = if kind == "ReplicaSet" { wanted } else { count("updatedReplicas") };
        Self { wanted, running: count("replicas"), ready: count("readyReplicas"), updated }
    }

    pub fn is_rolled_out(self) -> bool {
        self.updated >= self.wanted && self.running <= self.updated
    }
}

/// Why a Pod has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PodProblem {
    Image,
    Crash,
    /// A container cannot be set up, for want of a key or for another reason.
    Setup,
    Unschedulable,
    Gated,
    /// It has stopped for good, as one does that is evicted.
    Ended,
    /// It runs, and cannot be given the resources that its spec now asks for.
    Resize,
}

impl PodProblem {
    /// From the reason that a container waits for, or that the scheduler gives.
    pub(super) fn of(reason: &str) -> Self {
        match reason {
            "CrashLoopBackOff" => Self::Crash,
            "Unschedulable" => Self::Unschedulable,
            "SchedulingGated" => Self::Gated,
            _ if reason.contains("Image") => Self::Image,
            _ => Self::Setup,
        }
    }
}

/// A RoleBinding or a ClusterRoleBinding.
#[derive(Clone, Debug)]
pub struct Binding {
    pub role: ObjectKey,
    /// The ServiceAccounts among its subjects.
    pub accounts: Vec<ObjectKey>,
}

impl Binding {
    pub fn of(binding: &Object) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Fields {
            role_ref: Party,
            subjects: Option<Vec<Party>>,
        }
        #[derive(Default, Deserialize)]
        struct Party {
            kind: String,
            name: String,
            namespace: Option<String>,
        }
        let Fields { role_ref, subjects } = binding.parse().unwrap_or_default();
        let place = binding.namespace().filter(|_| role_ref.kind == "Role");
        let accounts = subjects.iter().flatten().filter(|party| party.kind == "ServiceAccount").map(|party| {
            let namespace = party.namespace.as_deref().or(binding.namespace());
            ObjectKey::new(GroupKind::core("ServiceAccount"), namespace, &party.name)
        });
        let role = ObjectKey::new(GroupKind::rbac(&role_ref.kind), place, &role_ref.name);
        Self { role, accounts: accounts.collect() }
    }
}
