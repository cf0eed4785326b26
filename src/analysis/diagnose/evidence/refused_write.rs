//! A refused write with its object and its writer, and the parts that its findings share.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::analysis::definitions;
use crate::analysis::desired::keyed;
use crate::analysis::diagnose::budget::Costly;
use crate::analysis::diagnose::evidence::liveness::{Liveness, Stake};
use crate::analysis::diagnose::evidence::{Channel, Dismissal, Sighting, dry_runs, liveness};
use crate::analysis::diagnose::{Context, words};
use crate::analysis::finding::{Code, Evidence, Finding, Goal, Severity};
use crate::analysis::projects::helm;
use crate::analysis::store::{DryRun, DryRunMethod, Gap, Lookup, Question};
use crate::model::fields::{FieldPath, ListKeys};
use crate::model::object::{GroupKind, Object, ObjectKey, ObjectRef, State};
use crate::model::refusal::{FieldError, Refusal, RefusalKind};
use crate::model::schema::Schema;

pub const NO_CRD: Dismissal = "it cannot be tied to a CRD";

/// A finding, or why there is none.
pub type Judgement = Result<Finding, Dismissal>;

pub struct RefusedWrite<'a> {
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
        matches!(self.sighting.channel, Channel::DryRun(_))
    }

    /// The workload that reported it, for a write by one of Kubernetes' own controllers.
    pub fn workload(&self) -> Option<&Arc<Object>> {
        let is_reported = matches!(self.sighting.channel, Channel::Event { .. } | Channel::Status { .. });
        let creates =
            self.kind.as_ref().is_none_or(|kind| matches!(&*kind.kind, "Pod" | "Job" | "PersistentVolumeClaim"));
        let is_workload = |object: &&Arc<Object>| matches!(&*object.kind().group, "apps" | "batch");
        let holder = self.holder.as_ref().filter(|_| is_reported && creates)?;
        // A resource may quote its workload, whose Pods are named after it.
        let quoted = || {
            let name = self.refusal().object.name.as_deref()?.strip_suffix('-')?;
            let below = self.context.below(&holder.key).filter_map(|member| member.lookup.object());
            below.filter(is_workload).find(|workload| workload.name() == name)
        };
        Some(holder).filter(is_workload).or_else(quoted)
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
        self.subject().is_some_and(|subject| subject.health.is_troubled()) || (self.is_shared && is_down())
    }

    pub fn is_persistent(&self) -> bool {
        self.sighting.seen.streak >= 3 || self.is_current_reason()
    }

    /// Whether it is the one thing that the admin passed, or that the cluster gives as its reason.
    pub fn is_current_reason(&self) -> bool {
        self.sighting.is_standing() || matches!(self.sighting.channel, Channel::Log { is_pasted: true, .. })
    }

    pub fn stake(&self) -> Stake<'_> {
        Stake { subject: self.subject().map(Arc::as_ref), is_troubled: self.is_troubled(), is_shared: self.is_shared }
    }

    pub fn still_matters(&self, is_confirmed: bool) -> Liveness {
        liveness::not_faded(&self.sighting, &self.stake(), is_confirmed)
    }

    pub fn dismiss(&self, why: Dismissal) {
        let about = self.target.as_ref().or(self.resource.as_ref().map(|resource| &resource.key));
        self.context.dismiss(|| self.sighting.dismissed(self.context, about, &self.refusal().text, why));
    }

    /// The errors of a write that failed validation.
    pub fn field_errors(&self) -> &[FieldError] {
        if let RefusalKind::Invalid(errors) = &self.refusal().cause { errors } else { &[] }
    }

    /// The kind that was written. A message that names none is most often about the operator's own.
    pub fn written_kind(&self) -> Option<&GroupKind> {
        let is_unnamed = self.refusal().object.kind.is_none();
        self.kind.as_ref().or(self.resource.as_ref().filter(|_| is_unnamed).map(|resource| resource.kind()))
    }

    pub fn crd(&self, kind: &GroupKind) -> Option<ObjectRef> {
        let name = definitions::crd_name(self.context.view, kind)?;
        Some(ObjectRef::new(&definitions::crd_key(&name), "v1"))
    }

    /// The kind, the version that the error says is gone, and the CRD that still lacks it.
    pub fn removed_version(&self) -> Result<(&GroupKind, &str, ObjectRef), Dismissal> {
        let named = &self.refusal().object;
        let kind = self.written_kind().filter(|kind| named.group.as_deref() == Some(&kind.group)).ok_or(NO_CRD)?;
        let (version, crd) = named.version.as_deref().zip(self.crd(kind)).ok_or(NO_CRD)?;
        if definitions::crd_of(self.context.view, kind).ok().flatten().is_some_and(|crd| crd.version(version).is_some())
        {
            return Err("the CRD has that version again");
        }
        Ok((kind, version, crd))
    }

    pub fn schema(&self, kind: &GroupKind) -> Result<Arc<Schema>, Gap> {
        let served = self.context.view.catalog().get(kind).ok_or(Gap::NotHeld)?;
        let named = self.refusal().object.version.as_ref().filter(|version| served.versions.contains(version));
        definitions::schema_of(self.context.view, kind, named.map_or(served.version(), String::as_str))
    }

    pub fn namespace(&self) -> Option<&str> {
        let of_target = self.target.as_ref().and_then(|target| target.namespace.as_deref());
        let named = of_target.or(self.refusal().object.namespace.as_deref());
        named.or(self.subject().and_then(|subject| subject.namespace())).or(self.context.scope.namespace())
    }

    /// The object to name in a finding. For a Pod that was never made, that is its workload.
    pub fn reference(&self) -> Result<ObjectRef, Dismissal> {
        let context = self.context;
        if let Some(workload) =
            self.workload().filter(|_| self.found().is_none() || self.refusal().object.resource.is_some())
        {
            let above = workload.controller().filter(|owner| &*owner.kind == "Deployment");
            let above = above.map(|owner| ObjectKey::new(owner.group_kind(), workload.namespace(), &owner.name));
            return Ok(words::reference(context, above.as_ref().unwrap_or(&workload.key)));
        }
        let key = self.target.as_ref().or(self.subject().map(|subject| &subject.key)).or(context.scope.target());
        Ok(words::reference(context, key.ok_or("it names no object")?))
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
        match (&self.sighting.channel, stated) {
            (_, Some(stated)) => vec![stated],
            (Channel::DryRun(comparison), _) => comparison.manager.iter().cloned().collect(),
            (Channel::Helm { .. }, _) => vec![helm::MANAGER.to_owned()],
            _ if self.workload().is_some() => Vec::new(),
            _ => self.resource.iter().flat_map(|resource| self.context.managers_of(resource)).collect(),
        }
    }

    /// The writer as the admin knows it. Many operators' field manager is just `manager`.
    pub fn writer(&self) -> String {
        let operator = self.resource.as_ref().and_then(|resource| self.context.operator_of(&resource.key));
        let request = self.sighting.seen.request.as_ref();
        let operator = operator.filter(|operator| request.is_none_or(|request| request.user == operator.user()));
        match (&self.sighting.channel, operator) {
            (Channel::DryRun(comparison), _) => comparison.desired.source.to_string(),
            (Channel::Helm { revision, .. }, _) => format!("Helm release {}", revision.name),
            (_, Some(operator)) => operator.object.name.to_string(),
            (Channel::Log { operator: Some(logger), .. }, None) if self.resource.is_none() => {
                logger.object.name.to_string()
            }
            _ => self
                .managers()
                .first()
                .map_or_else(|| "the operator".to_owned(), |manager| format!("the operator ({manager})")),
        }
    }

    /// The start of a summary: who cannot do what.
    pub fn opening(&self) -> String {
        let named = &self.refusal().object;
        let in_words = named.kind.as_ref().zip(named.name.as_ref()).filter(|_| !self.field_errors().is_empty());
        let what = match (&self.target, &self.kind) {
            (Some(target), _) => target.short(),
            (None, _) if let Some((kind, name)) = in_words => format!("{kind} {name}"),
            (None, Some(kind)) => format!("a {}", kind.kind),
            (None, None) => self.subject().map_or_else(|| "an object".to_owned(), |subject| subject.key.short()),
        };
        let verb = match &self.live {
            Some(Lookup::Found(_)) => "update",
            Some(Lookup::Absent) => "create",
            _ if self.kind.is_none() && in_words.is_none() && self.resource.is_some() => "reconcile",
            _ => "write",
        };
        match self.workload().and(self.reference().ok()) {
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
    pub fn finding(&self, code: Code, reason: &str, next: String) -> Judgement {
        Ok(Finding::new(code, Severity::Error, self.reference()?, format!("{}: {reason}", self.opening()), next))
    }

    /// Adds where the refusal was seen, its writer, and what it holds up.
    pub fn attest(&self, mut finding: Finding) -> Finding {
        let (source, origin) = self.sighting.origin(self.context);
        finding.evidence.insert(0, Evidence::new(source, format!("{origin}\n{}", self.refusal().text)));
        let writer = self.managers().into_iter().next().filter(|writer| !finding.managers.contains(writer));
        finding.managers.extend(writer);
        if matches!(&self.sighting.channel, Channel::DryRun(comparison) if dry_runs::changes_nothing(comparison)) {
            finding.severity = finding.severity.min(Severity::Warning);
        }
        finding.first_seen = finding.first_seen.into_iter().chain(self.sighting.seen.first).min();
        let held_up = self.held_up();
        finding.related.extend(self.reference().into_iter().chain(held_up.clone()));
        finding.blocking(self.blocked(&held_up))
    }

    /// What cannot happen for as long as the write is refused.
    pub fn blocked(&self, held_up: &[ObjectRef]) -> Vec<Goal> {
        let mut goals: Vec<_> = self.target.iter().cloned().map(Goal::Write).collect();
        if let Some(workload) = self.workload() {
            for key in self.reference().into_iter().map(|above| above.key()).chain([workload.key.clone()]) {
                goals.extend([Goal::CleanStatus(key.clone()), Goal::Run(key.clone()), Goal::Ready(key)]);
            }
        } else if self.is_absent() {
            goals.extend(self.target.clone().map(Goal::Ready));
        }
        // Nobody has tried the write of a dry run, so it explains nothing that is wrong today.
        if !self.is_dry_run() {
            goals.extend(held_up.iter().map(|resource| Goal::Reconcile(resource.key())));
        }
        match &self.sighting.channel {
            Channel::Status { holder, is_verdict: true } => goals.push(Goal::CleanStatus(holder.key.clone())),
            Channel::Log { .. } if !self.is_shared => {
                goals.extend(self.resource.iter().map(|resource| Goal::CleanLog(resource.key.clone())));
            }
            Channel::Helm { record, .. } => goals.push(Goal::CleanStatus(record.clone())),
            _ => {}
        }
        // An operator that cannot read what it watches, or take its Lease, does not start.
        let operator = self.resource.as_ref().and_then(|resource| self.context.operator_of(&resource.key));
        if let (true, Some(operator)) = (self.is_shared, operator) {
            goals.push(Goal::Run(operator.workload.key.clone()));
        }
        goals
    }

    pub fn held_up(&self) -> Vec<ObjectRef> {
        let others = self.resource.iter().filter(|_| self.is_shared).flat_map(|sample| {
            let is_near = move |other: &Object| !self.sighting.is_local() || other.namespace() == sample.namespace();
            self.context
                .resources()
                .filter(move |other| other.kind() == sample.kind() && other.health.is_troubled() && is_near(other))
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
pub fn probe(context: &Context, object: &Object, as_of: String) -> Result<Option<Refusal>, Gap> {
    let resource = context.view.catalog().get(object.kind()).ok_or(Gap::NotHeld)?;
    if !context.may_check(Costly::DryRun, (&object.key, &as_of), (object.kind(), &as_of)) {
        return Err(Gap::NotHeld);
    }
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
