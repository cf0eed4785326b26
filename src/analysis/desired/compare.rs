//! Comparing one desired state with its live object: by a dry run where one is needed and allowed.

use std::cell::Cell;
use std::sync::Arc;

use serde_json::{Value, json};

use super::finder::Finder;
use super::prepare::{Prediction, Prepared, Unresolved, lacks_namespace, prepare, prune, stored};
use super::source::Coverage;
use super::{Authority, Comparison, Desired, DesiredSource, Method, body, client_side};
use crate::analysis::definitions::schema_of;
use crate::analysis::diff::Delta;
use crate::analysis::projects::helm;
use crate::analysis::store::{
    DryRun, DryRunMethod, Failure, FailureKind, Gap, Lookup, Origin, Query, Question, Reply, Resource, View,
};
use crate::model::fields::{FieldPath, ManagedEntry, Operation, Ownership};
use crate::model::object::{Object, split_api_version, stamp, text};
use crate::model::refusal::{FieldProblem, Refusal, RefusalKind};
use crate::model::schema::Schema;

/// Each dry run costs the server a write's work and calls its webhooks. Files are not counted.
const MOST_DRY_RUNS: usize = 200;
const ON_ITS_WAY: &str = "the dry run is on its way";
/// Every cluster has this namespace, and hardly any gives it a LimitRange or an injector that would change an object.
const STAND_IN: &str = "kube-public";

/// The answer to a client-side patch, and the fields that it drops.
type Patched = (Result<Arc<Reply>, Gap>, Vec<FieldPath>);

/// Fails only if the live object cannot be read, or its schema is on its way. With no `manager`, it is chosen from the object.
pub fn compare(view: &View, desired: &Desired, manager: Option<&str>) -> Result<Arc<Comparison>, Gap> {
    Comparer::new(view, manager).compare(desired)
}

pub(super) struct Comparer<'a> {
    view: &'a View<'a>,
    manager: Option<&'a str>,
    dry_runs: Cell<usize>,
    finder: Finder<'a>,
}

impl<'a> Comparer<'a> {
    pub fn new(view: &'a View<'a>, manager: Option<&'a str>) -> Self {
        Self { view, manager, dry_runs: Cell::new(0), finder: Finder::new(view) }
    }

    pub fn compare(&self, desired: &Desired) -> Result<Arc<Comparison>, Gap> {
        let live = self.live(desired)?;
        if let Coverage::Changes(changes) = &desired.form {
            return Ok(Arc::new(stored(desired, live, changes)));
        }
        let is_served = self.is_served(desired);
        let content = live.as_ref().map(|live| live.content_stamp());
        let id =
            stamp((&desired.key, &desired.source, desired.standing, desired.stamp, content, self.manager, is_served));
        match &*self.view.memo(id, || prepare(desired, live, self.manager, is_served, id)) {
            Prepared::Done(comparison) => Ok(comparison.clone()),
            Prepared::Open(case) => self.resolve(case),
        }
    }

    fn is_served(&self, desired: &Desired) -> bool {
        let resource = self.view.catalog().get(&desired.key.kind);
        self.view.catalog().is_partial()
            || resource.is_some_and(|resource| resource.versions.iter().any(|it| it == version(desired)))
    }

    /// In the manifest's own version, if the server can give that.
    fn live(&self, desired: &Desired) -> Result<Option<Arc<Object>>, Gap> {
        let resource = self.view.catalog().get(&desired.key.kind);
        let other = resource.filter(|resource| resource.versions.iter().skip(1).any(|it| it == version(desired)));
        let in_version = other.map(|_| self.view.find(Query::one(&desired.key).in_version(version(desired))));
        let in_version = in_version.filter(|lookup| !matches!(lookup, Lookup::Unknown(Gap::NotHeld | Gap::Failed(_))));
        match in_version.unwrap_or_else(|| self.view.get(&desired.key)) {
            Lookup::Found(object) => Ok(Some(object)),
            Lookup::Absent => Ok(None),
            Lookup::Unknown(gap) => Err(gap),
        }
    }

    fn schema(&self, case: &Unresolved) -> Result<Arc<Schema>, Gap> {
        schema_of(self.view, &case.desired.key.kind, version(&case.desired))
    }

    fn resolve(&self, case: &Unresolved) -> Result<Arc<Comparison>, Gap> {
        // The schemas of built-in kinds come in documents of megabytes, so they are asked for last.
        let mut schema = match (!case.desired.key.kind.is_built_in()).then(|| self.schema(case)) {
            // Without it, every default would seem a difference. The dry run need not wait for it.
            Some(Err(Gap::Loading)) => {
                if case.desired.standing == Authority::Wanted {
                    self.ask(case, &case.body);
                }
                return Err(Gap::Loading);
            }
            schema => schema.and_then(Result::ok),
        };
        if case.desired.standing != Authority::Wanted {
            // The server has taken this manifest before, so it is not troubled unless something differs.
            let local = self.finish(
                case,
                Prediction::Local("the server has taken this manifest before".to_owned()),
                None,
                &schema,
            );
            if local.pending().next().is_none() && local.pruned.is_empty() {
                return Ok(local);
            }
        }
        let mut outcome = if case.is_settled { Prediction::Unchanged } else { self.ask(case, &case.body) };
        let mut objection = None;
        if let Prediction::Refused(failure, _) = &outcome
            && names_unknown_field(failure)
        {
            schema = schema.or_else(|| self.schema(case).ok());
            let mut body = Value::clone(&case.body);
            if schema.as_ref().is_some_and(|schema| !prune(&mut body, schema).is_empty()) {
                objection = Some(failure.clone());
                outcome = self.ask(case, &Arc::new(body));
            }
        }
        let mut comparison = self.finish(case, outcome, objection, &schema);
        if let Some(outcome) = self.without_leftovers(case, &comparison) {
            comparison = self.finish(case, outcome, None, &schema);
        }
        let adds = comparison.differences.iter().any(|difference| matches!(difference.change.delta, Delta::Added(_)));
        Ok(match &comparison.method {
            Method::Local(reason)
                if adds && schema.is_none() && comparison.refusal.is_none() && !self.view.is_loading() =>
            {
                self.finish(
                    case,
                    Prediction::Local(reason.clone()),
                    comparison.objection.clone(),
                    &self.schema(case).ok(),
                )
            }
            _ => comparison,
        })
    }

    fn ask(&self, case: &Unresolved, body: &Arc<Value>) -> Prediction {
        let (desired, key) = (&case.desired, &case.desired.key);
        let local = |reason: &str| Prediction::Local(reason.to_owned());
        let resource = match (&desired.form, self.view.catalog().get(&key.kind)) {
            (Coverage::Partial(reason), _) => return local(reason),
            (_, resource) if !self.is_served(desired) && (resource.is_some() || key.kind.is_built_in()) => {
                let message = format!("the server does not serve {} in {}", key.kind.kind, text(&body["apiVersion"]));
                return Prediction::refused(Failure::new(FailureKind::NotFound, message));
            }
            // A recording has the answer that the real values got.
            _ if case.has_masks && self.view.origin() == Origin::Cluster => {
                return local("the manifest has masked values");
            }
            (_, None) => return local("the server does not have this kind yet"),
            (_, Some(resource)) => resource,
        };
        if !matches!(desired.source, DesiredSource::File { .. })
            && self.dry_runs.replace(self.dry_runs.get() + 1) >= MOST_DRY_RUNS
        {
            return local("too many objects differ to ask the server about each");
        }
        let run = DryRun {
            method: DryRunMethod::Apply { force: true },
            path: resource.path(version(desired), key.namespace.as_deref(), Some(&key.name)),
            manager: case.manager.clone(),
            strict: true,
            body: body.clone(),
            as_of: case.as_of.to_string(),
        };
        match self.view.ask(Question::DryRun(run.clone())) {
            Ok(reply) => Prediction::Server(reply),
            Err(gap) => match refusal_in(gap, "patch") {
                Err(reason) => Prediction::Local(reason),
                Ok(failure) if lacks_namespace(&failure) => {
                    self.elsewhere(case, resource, run).unwrap_or(Prediction::refused(failure))
                }
                Ok(failure) if names_unknown_field(&failure) => Prediction::refused(failure),
                Ok(failure) => match self.on_client_side(case, body) {
                    Some((Ok(reply), _)) => Prediction::Server(reply),
                    Some((Err(Gap::Loading), _)) => local(ON_ITS_WAY),
                    // For a value that it cannot decode, the server quotes the whole object. The apply's refusal is plainer.
                    Some((Err(gap), dropped)) => {
                        let own =
                            refusal_in(gap, "patch").ok().filter(|own| !own.message.contains("patch: Invalid value"));
                        Prediction::Refused(own.unwrap_or(failure), dropped)
                    }
                    None => Prediction::refused(failure),
                },
            },
        }
    }

    /// The refusal that an object would meet in any namespace, for one whose own does not exist yet.
    fn elsewhere(&self, case: &Unresolved, resource: &Resource, apply: DryRun) -> Option<Prediction> {
        let mut body = Value::clone(&apply.body);
        json_patch::merge(&mut body, &json!({"metadata": {"namespace": STAND_IN}}));
        let path = resource.path(version(&case.desired), Some(STAND_IN), None);
        let run = DryRun { method: DryRunMethod::Create, path, body: Arc::new(body), ..apply };
        let gap = self.view.ask(Question::DryRun(run)).err()?;
        let is_invalid = |failure: &&Failure| {
            failure.message.contains("cannot be handled as")
                || Refusal::parse(&failure.message)
                    .is_some_and(|refusal| matches!(refusal.cause, RefusalKind::Invalid(_)))
        };
        gap.failure().filter(is_invalid).cloned().map(Prediction::refused)
    }

    /// The answer to the patch that a client-side deployer would send. Such a patch removes what the manifest
    /// dropped, while a first server-side apply leaves it there to clash with what takes its place.
    fn on_client_side(&self, case: &Unresolved, manifest: &Value) -> Option<Patched> {
        let object =
            case.live.as_ref().filter(|live| self.manager.is_none() && manifest["apiVersion"] == *live.api_version)?;
        let released = self.finder.released(object).into_iter().find(|it| it.standing == Authority::Written);
        let patch = self.view.memo((case.id, manifest, released.as_ref().map(|it| it.stamp)), || {
            let live = object.unmasked();
            let ownership = Ownership::of(&live);
            if body::apply_entry(&ownership, &case.manager).is_some() {
                return None;
            }
            let is_helms = |ManagedEntry { manager, .. }: &ManagedEntry| {
                manager.operation == Operation::Update && helm::is_manager(&manager.name)
            };
            let last = match released.as_ref().filter(|_| ownership.entries().iter().any(is_helms)) {
                Some(released) => body::clean(released.manifest(), &object.key),
                None => client_side::last_applied(&live)?,
            };
            client_side::patch(&live, &last, manifest)
        });
        let (patch, resource) = Option::as_ref(&patch).zip(self.view.catalog().get(object.kind()))?;
        let run = DryRun {
            method: DryRunMethod::MergePatch,
            path: resource.path(object.version(), object.namespace(), Some(object.name())),
            manager: case.manager.clone(),
            strict: true,
            body: patch.body.clone(),
            as_of: case.as_of.to_string(),
        };
        Some((self.view.ask(Question::DryRun(run)), patch.dropped.clone()))
    }

    /// What becomes of a manifest that has dropped fields, if its deployer removes them. That can be refused too.
    fn without_leftovers(&self, case: &Unresolved, applied: &Comparison) -> Option<Prediction> {
        let is_accepted = !matches!(applied.method, Method::Local(_)) && applied.objection.is_none();
        if applied.kept.is_empty() || !is_accepted || case.desired.standing != Authority::Wanted {
            return None;
        }
        let (answer, dropped) = self.on_client_side(case, &case.body)?;
        match answer {
            Ok(reply) => Some(Prediction::Server(reply)),
            Err(Gap::NotHeld) => None,
            Err(gap) => Some(
                refusal_in(gap, "patch")
                    .map_or_else(Prediction::Local, |failure| Prediction::Refused(failure, dropped)),
            ),
        }
    }

    fn finish(
        &self,
        case: &Unresolved,
        outcome: Prediction,
        objection: Option<Failure>,
        schema: &Option<Arc<Schema>>,
    ) -> Arc<Comparison> {
        let (reply, words) = match &outcome {
            Prediction::Unchanged => (None, ""),
            Prediction::Server(reply) => (Some(reply.clone()), ""),
            Prediction::Local(reason) => (None, reason.as_str()),
            Prediction::Refused(failure, _) => (None, failure.message.as_str()),
        };
        // The entry holds on to both, so that nothing else can take their addresses.
        let addresses = (reply.as_ref().map(Arc::as_ptr), schema.as_ref().map(Arc::as_ptr));
        let objected = objection.as_ref().map(|failure| &failure.message);
        let dropped = if let Prediction::Refused(_, dropped) = &outcome { dropped.as_slice() } else { &[] };
        let entry = self.view.memo((case.id, addresses, words, objected, dropped), || {
            let live = case.live.as_ref().map_or(Value::Null, |live| live.value());
            let custom = schema.as_ref().filter(|_| !case.desired.key.kind.is_built_in());
            let ownership = Ownership::with_atomic_maps(&live, |path| custom?.at(path).map(Schema::is_atomic));
            let mut comparison = case.finish(&live, &ownership, &outcome, schema.as_deref());
            comparison.objection = objection.clone().or(comparison.objection);
            (Arc::new(comparison), reply.clone(), schema.clone())
        });
        entry.0.clone()
    }
}

fn version(desired: &Desired) -> &str {
    split_api_version(text(&desired.manifest()["apiVersion"])).1
}

/// The server's refusal of a dry run, or else why it has not judged the write.
pub fn refusal_in(gap: Gap, verb: &str) -> Result<Failure, String> {
    match gap {
        Gap::Loading => Err(ON_ITS_WAY.to_owned()),
        Gap::NotHeld => Err("an archive has no server to ask".to_owned()),
        Gap::Failed(failure) => match failure.kind {
            FailureKind::Forbidden if lacks_rights(&failure) => Err(format!("a dry run needs the right to {verb}")),
            FailureKind::Unauthorized | FailureKind::Throttled | FailureKind::Slow | FailureKind::Unreachable => {
                Err(format!("the dry run failed: {failure}"))
            }
            _ => Ok(failure),
        },
    }
}

fn lacks_rights(failure: &Failure) -> bool {
    Refusal::parse(&failure.message).is_some_and(|refusal| {
        matches!(
            refusal.cause,
            RefusalKind::Forbidden { .. } | RefusalKind::Escalation { .. } | RefusalKind::OwnerFinalizers
        )
    })
}

fn names_unknown_field(failure: &Failure) -> bool {
    Refusal::parse(&failure.message).is_some_and(|refusal| {
        matches!(refusal.cause, RefusalKind::Invalid(errors) if errors.iter().any(|error| error.problem == FieldProblem::Unknown))
    })
}
