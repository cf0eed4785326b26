//! A refused write with its object and its writer, and the parts that its findings share.

use std::sync::Arc;

use serde_json::{Value, json};

use super::manifests::changes_nothing;
use super::sightings::{Channel, Sighting};
use crate::analysis::desired::keyed;
use crate::analysis::diagnose::Context;
use crate::analysis::diagnose::words;
use crate::analysis::finding::{Code, Evidence, Finding, Severity};
use crate::analysis::store::{DryRun, DryRunMethod, Gap, Lookup, Question};
use crate::model::fields::{FieldPath, ListKeys};
use crate::model::object::{GroupKind, Object, ObjectKey, ObjectRef, State};
use crate::model::refusal::Refusal;

/// The source of the evidence which shows that the obstacle is still there.
pub(super) const CONFIRMED: &str = "cluster";

pub(super) struct RefusedWrite<'a> {
    pub context: &'a Context<'a>,
    pub sighting: Sighting,
    /// The object whose status, event or log record told of it.
    pub holder: Option<Arc<Object>>,
    /// The custom resource for which the write was made.
    pub resource: Option<Arc<Object>>,
    /// Whether it is a fault of the operator as a whole, so that `resource` only stands for the others.
    pub is_shared: bool,
    pub kind: Option<GroupKind>,
    pub target: Option<ObjectKey>,
    pub live: Option<Lookup>,
}

impl RefusedWrite<'_> {
    pub fn refusal(&self) -> &Refusal {
        &self.sighting.seen.said
    }

    pub fn found(&self) -> Option<&Arc<Object>> {
        self.live.as_ref()?.object()
    }

    pub fn value(&self) -> Option<Arc<Value>> {
        self.found().map(|object| self.context.value(object))
    }

    pub fn is_absent(&self) -> bool {
        self.live.as_ref().is_some_and(Lookup::is_absent)
    }

    pub fn is_dry_run(&self) -> bool {
        matches!(self.sighting.source, Channel::DryRun(_))
    }

    /// The workload that reported it, for a write by one of Kubernetes' own controllers.
    pub fn workload(&self) -> Option<&Arc<Object>> {
        let is_reported = matches!(self.sighting.source, Channel::Event { .. } | Channel::Status { .. });
        let creates =
            self.kind.as_ref().is_none_or(|kind| matches!(&*kind.kind, "Pod" | "Job" | "PersistentVolumeClaim"));
        self.holder
            .as_ref()
            .filter(|holder| is_reported && creates && matches!(&*holder.kind().group, "apps" | "batch"))
    }

    /// The object whose health shows whether the refusal still matters.
    pub fn subject(&self) -> Option<&Arc<Object>> {
        self.workload().or(self.resource.as_ref()).or(self.holder.as_ref())
    }

    pub fn is_troubled(&self) -> bool {
        let operator = || self.context.operator_of(&self.resource.as_ref()?.key);
        // An operator that cannot start leaves its resources looking as they did.
        let is_down = || {
            operator().is_some_and(|operator| {
                operator.health.state == State::Failed
                    || operator.pods(self.context.view).objects.iter().any(|pod| pod.health.state == State::Failed)
            })
        };
        self.subject().is_some_and(|subject| subject.health.is_troubled()) || self.is_shared && is_down()
    }

    pub fn is_persistent(&self) -> bool {
        self.sighting.seen.streak >= 3 || self.is_put_forward()
    }

    /// Whether it is the one thing that the admin passed, or that the cluster gives as its reason.
    pub fn is_put_forward(&self) -> bool {
        self.is_standing() || matches!(self.sighting.source, Channel::Log { is_pasted: true, .. })
    }

    /// Whether its source describes the present, and not a moment in the past.
    pub fn is_standing(&self) -> bool {
        matches!(
            self.sighting.source,
            Channel::Status { is_verdict: true, .. } | Channel::DryRun(_) | Channel::Helm { .. }
        )
    }

    pub fn namespace(&self) -> Option<&str> {
        let of_target = self.target.as_ref().and_then(|target| target.namespace.as_deref());
        let named = of_target.or(self.refusal().object.namespace.as_deref());
        named.or(self.subject().and_then(|subject| subject.namespace())).or(self.context.scope.namespace())
    }

    /// The object to name in a finding. For a Pod that was never made, that is its workload.
    pub fn reference(&self) -> Option<ObjectRef> {
        let context = self.context;
        if let Some(workload) =
            self.workload().filter(|_| self.found().is_none() || self.refusal().object.resource.is_some())
        {
            let above = workload.controller().filter(|owner| &*owner.kind == "Deployment");
            let above = above.map(|owner| ObjectKey::new(owner.group_kind(), workload.namespace(), &owner.name));
            return Some(words::reference(context, above.as_ref().unwrap_or(&workload.key)));
        }
        let key = self.target.as_ref().or(self.subject().map(|subject| &subject.key)).or(context.scope.target())?;
        Some(words::reference(context, key))
    }

    /// The field managers under which the refused write may have been made, the likeliest first.
    pub fn managers(&self) -> Vec<String> {
        let stated = self
            .sighting
            .seen
            .request
            .as_ref()
            .map(|request| request.manager.clone())
            .or(self.refusal().manager.clone());
        match (&self.sighting.source, stated) {
            (_, Some(stated)) => vec![stated],
            (Channel::DryRun(comparison), _) => comparison.manager.iter().cloned().collect(),
            (Channel::Helm { .. }, _) => vec!["helm".to_owned()],
            _ if self.workload().is_some() => Vec::new(),
            _ => self.resource.iter().flat_map(|resource| self.context.managers_of(resource)).collect(),
        }
    }

    /// The writer as the admin knows it. Many operators' field manager is just `manager`.
    pub fn writer(&self) -> String {
        let operator = self.resource.as_ref().and_then(|resource| self.context.operator_of(&resource.key));
        let request = self.sighting.seen.request.as_ref();
        let operator = operator.filter(|operator| request.is_none_or(|request| request.user == operator.user()));
        match (&self.sighting.source, operator) {
            (Channel::DryRun(comparison), _) => comparison.desired.source.to_string(),
            (Channel::Helm { release, .. }, _) => format!("Helm release {release}"),
            (_, Some(operator)) => operator.object.name.to_string(),
            _ => self
                .managers()
                .first()
                .map_or_else(|| "the operator".to_owned(), |manager| format!("the operator ({manager})")),
        }
    }

    /// The start of a summary: who cannot do what.
    pub fn opening(&self) -> String {
        let what = match (&self.target, &self.kind) {
            (Some(target), _) => target.short(),
            (None, Some(kind)) => format!("a {}", kind.kind),
            (None, None) => self.subject().map_or_else(|| "an object".to_owned(), |subject| subject.key.short()),
        };
        let verb = match &self.live {
            Some(Lookup::Found(_)) => "update",
            Some(Lookup::Absent) => "create",
            _ if self.kind.is_none() && self.resource.is_some() => "reconcile",
            _ => "write",
        };
        match self.workload().and(self.reference()) {
            Some(workload) => format!(
                "{} cannot create its {}s",
                workload.key().short(),
                self.kind.as_ref().map_or("Pod", |kind| &kind.kind)
            ),
            None if self.is_dry_run() => format!("{what} from {} will be refused", self.writer()),
            None => format!("{} cannot {verb} {what}", self.writer()),
        }
    }

    /// An error on the refused object, whose summary is the opening and then this reason.
    pub fn finding(&self, code: Code, reason: &str, next: String) -> Option<Finding> {
        Some(Finding::new(code, Severity::Error, self.reference()?, format!("{}: {reason}", self.opening()), next))
    }

    /// Adds where the refusal was seen, its writer, and what it holds up.
    pub fn attest(&self, mut finding: Finding) -> Finding {
        let seen = &self.sighting.seen;
        let times = if seen.count > 1 { format!(", {} times", seen.count) } else { String::new() };
        let when = words::ago(self.context, seen.last);
        let last = if seen.count > 1 && !when.is_empty() { ", last" } else { "" };
        let (source, place) = match &self.sighting.source {
            Channel::DryRun(_) => ("dry-run", format!("of {}", self.writer())),
            Channel::Audit => {
                ("audit", seen.request.iter().map(|request| format!("{} by {}", request.verb, request.user)).collect())
            }
            Channel::Log { operator: Some(operator), .. } => ("log", format!("of {}", operator.object.name)),
            Channel::Log { .. } => ("log", "in --logs".to_owned()),
            Channel::Status { holder, .. } => ("status", format!("of {}", holder.key.short())),
            Channel::Event { about, .. } => ("event", format!("on {}", about.short())),
            Channel::Helm { release, .. } => ("helm", format!("the last revision of {release}")),
        };
        finding.evidence.insert(0, Evidence::new(source, format!("{place}{times}{last}{when}\n{}", seen.said.text)));
        let writer = self.managers().into_iter().next().filter(|writer| !finding.managers.contains(writer));
        finding.managers.extend(writer);
        if matches!(&self.sighting.source, Channel::DryRun(comparison) if changes_nothing(comparison)) {
            finding.severity = finding.severity.min(Severity::Warning);
        }
        finding.related.extend(self.reference());
        finding.related.extend(self.held_up());
        finding
    }

    fn held_up(&self) -> Vec<ObjectRef> {
        let others = self.resource.iter().filter(|_| self.is_shared).flat_map(|sample| {
            self.context.resources().filter(|other| other.kind() == sample.kind() && other.health.is_troubled())
        });
        self.resource.iter().chain(others).map(|resource| resource.reference()).collect()
    }

    /// A path as managedFields would spell it: list items by key, and dotted names whole.
    pub fn located(&self, path: &FieldPath) -> FieldPath {
        let Some((object, value)) = self.found().zip(self.value()) else { return path.rejoined(&Value::Null) };
        keyed(&path.rejoined(&value), &value, &ListKeys::learn([&*self.context.ownership(object)]))
    }
}

/// What the server says to a dry run of an update that changes nothing: admission is asked all the same.
pub(super) fn probe(context: &Context, object: &Object, as_of: String) -> Result<Option<Refusal>, Gap> {
    let resource = context.view.catalog().get(object.kind()).ok_or(Gap::NotHeld)?;
    let run = DryRun {
        method: DryRunMethod::MergePatch,
        path: resource.path(object.version(), object.namespace(), Some(object.name())),
        manager: env!("CARGO_PKG_NAME").to_owned(),
        strict: false,
        body: Arc::new(json!({})),
        as_of,
    };
    match context.view.ask(Question::DryRun(run)) {
        Ok(_) => Ok(None),
        Err(gap) => gap
            .failure()
            .filter(|_| !gap.is_forbidden())
            .and_then(|failure| Refusal::parse(&failure.message))
            .map(Some)
            .ok_or(gap),
    }
}
