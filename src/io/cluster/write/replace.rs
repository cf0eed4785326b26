//! Previewing the writes that delete an object: a recreate, a replace, and the undo of a recreate or of a create.

use std::sync::Arc;

use serde_json::{Value, json};

use super::job::{ADVICE_PATIENCE, Ready, StepRequest, WriteJob};
use super::stash::Stash;
use super::tasks::{Work, WriteTask};
use super::wire::{self, Call, Verb};
use crate::analysis::plan::kind::KindFacts;
use crate::analysis::plan::managed_fields::Claims;
use crate::analysis::plan::patch::{Lock, identity};
use crate::analysis::plan::patch_goal::PatchGoal;
use crate::analysis::plan::record::{WriteKind, WriteRecord, require_current, uid};
use crate::analysis::plan::{
    Action, Intent, MANAGER, Offer, Repair, WriteError, WriteStep, edit, masks, ports, recreate, some_of, workloads,
};
use crate::analysis::store::{AccessReview, Question};
use crate::model::fields::FieldPath;
use crate::model::object::{Detail, GroupKind, Object, ObjectKey, Selector, text};

pub(super) fn create(kind: &KindFacts, body: &Value) -> Result<Call, WriteError> {
    masks::refuse(body)?;
    let path = kind.resource.path(wire::version_of(body), body["metadata"]["namespace"].as_str(), None);
    Ok(Call { verb: Verb::Create(body.clone()), path, manager: MANAGER.to_owned() })
}

pub(super) fn delete(kind: &KindFacts, live: &Value, keeps_dependents: bool, lock: Lock) -> Result<Call, WriteError> {
    let (uid, version) = identity(live)?;
    let options = json!({
        "propagationPolicy": if keeps_dependents { "Orphan" } else { "Background" },
        "preconditions": {"uid": uid, "resourceVersion": (lock == Lock::Version).then_some(version)},
    });
    Ok(Call { verb: Verb::Delete(options), path: wire::path_of(&kind.resource, live), manager: MANAGER.to_owned() })
}

impl WriteJob {
    /// The new object's fields go to those who hold them in `former`, or else in the old object.
    pub(super) async fn prepare_recreate(
        &self,
        task: &WriteTask,
        manifest: &Value,
        former: Option<Claims>,
    ) -> Result<Ready, WriteError> {
        let (kind, key) = (self.kind(&task.object)?, task.object.key());
        let live = self.read_existing(task).await?;
        let is_undo = matches!(task.work, Work::Undo { .. });
        if !is_undo {
            require_current(manifest, &live)?;
        }
        let body = recreate::replacement(&live, manifest, &key)?;
        let probe = ports::beside(&live, &body);
        let refused = |failure: &crate::analysis::store::Failure| {
            WriteError::new(masks::scrubbed(&failure.message, &[&live, &body]))
        };
        // The server validates before it looks at the name, so that this refusal proves the replacement.
        match self.writer.dry_run(&create(kind, &probe)?).await {
            Err(failure) if failure.reason != "AlreadyExists" => {
                return Err(refused(&failure).within("the replacement would be refused"));
            }
            _ => {}
        }
        self.require_other_rights(kind, &key).await?;
        let keeps_dependents = recreate::keeps_dependents(&key.kind);
        self.writer
            .dry_run(&delete(kind, &live, keeps_dependents, Lock::Values)?)
            .await
            .map_err(|failure| refused(&failure))?;
        let mut after = self.with_defaults(kind, &probe).await?;
        ports::as_sent(&body, &mut after);
        let mut step = recreate::describe(&live, &after, &self.pods_of(&live).await?)?;
        if !is_undo {
            step.losses.extend(recreate::left_out(&live, &body, &after)?);
        }
        step.losses.extend(kind.hidden(&live));
        let carried: Vec<_> =
            edit::between(&recreate::creatable(manifest, &key)?, &body).into_iter().map(|change| change.path).collect();
        if !carried.is_empty() {
            step.notes.push(format!("It keeps {} of the old object.", some_of(&carried)));
        } else if !is_undo && !masks::holds_secret(&live) {
            // Only then would kubectl, with the file alone, make the same object.
            let kubectl = self.kubectl(kind, &step.object);
            step.command = format!("{}\n{}", kubectl.delete(keeps_dependents), kubectl.create());
        }
        let then = Some(PatchGoal::HandBack(former.unwrap_or_else(|| Claims::of(&live))));
        let is_needless = step.changes.is_empty();
        step.action = if is_needless { Action::Unchanged } else { Action::Recreate };
        let mut ready =
            Ready { after: after.into(), then, ..Ready::new(task, step, StepRequest::Recreate { body }, live) };
        if !is_needless && [&ready.live, &ready.after].iter().any(|object| masks::holds_secret(object)) {
            let stash = Stash::of(&key, ready.kept())?;
            stash.prove(&self.writer, ready.kept()).await?;
            ready.step.notes.push(format!("Until the new object exists, the old one is kept in {stash}."));
            ready.stash = Some(stash);
        }
        if let Intent::Repair(recreate @ Repair::Recreate { .. }) = &self.intent {
            let growth =
                self.writer.cluster.reason(ADVICE_PATIENCE, |view| workloads::growth(view, &ready.after)).await;
            ready.offers.extend(growth.map(|(claims, repairs)| {
                Offer::repair(
                    format!("Also expand {claims}"),
                    Repair::Several([vec![recreate.clone()], repairs].concat()),
                )
            }));
        }
        Ok(ready)
    }

    pub(super) async fn prepare_replace(&self, task: &WriteTask) -> Result<Ready, WriteError> {
        let (kind, live) = (self.kind(&task.object)?, self.read_existing(task).await?);
        let mut step = recreate::describe_replace(&live)?;
        let keeps_dependents = recreate::keeps_dependents(&kind.resource.kind);
        self.writer.dry_run(&delete(kind, &live, keeps_dependents, Lock::Values)?).await.map_err(WriteError::new)?;
        step.command = self.kubectl(kind, &step.object).delete(keeps_dependents);
        Ok(Ready::new(task, step, StepRequest::Delete { keeps_dependents }, live))
    }

    /// Refuses to delete the role or the binding without which it could not be created again.
    async fn require_other_rights(&self, kind: &KindFacts, key: &ObjectKey) -> Result<(), WriteError> {
        if &*key.kind.group != "rbac.authorization.k8s.io" {
            return Ok(());
        }
        let namespace = key.namespace.as_deref().unwrap_or_default().to_owned();
        let (verb, group, resource) = ("create".to_owned(), key.kind.group.to_string(), kind.resource.plural.clone());
        let access = AccessReview { verb, group, resource, namespace: namespace.clone(), ..AccessReview::default() };
        let reply = self.writer.cluster.ask(&Question::Access(access)).await.map_err(WriteError::new)?;
        // As in: allowed by RoleBinding "name/namespace" of Role "name".
        let reason = text(&reply.body["status"]["reason"]);
        let names = [key.name.to_string(), format!("{}/{namespace}", key.name)];
        if names.iter().any(|name| reason.contains(&format!(" {} \"{name}\"", key.kind.kind))) {
            return Err(WriteError::new("your right to create it comes from it, and would go with the delete"));
        }
        Ok(())
    }

    /// A create under a taken name has no result, so the defaults are learnt under another.
    async fn with_defaults(&self, kind: &KindFacts, body: &Value) -> Result<Value, WriteError> {
        let mut namesake = body.clone();
        json_patch::merge(&mut namesake, &json!({"metadata": {"name": null, "generateName": "operand-"}}));
        let Ok(answer) = self.writer.dry_run(&create(kind, &namesake)?).await else { return Ok(body.clone()) };
        let alias = answer.object["metadata"]["name"].to_string();
        let renamed = answer.object.to_string().replace(&alias, &body["metadata"]["name"].to_string());
        let mut defaulted: Value = serde_json::from_str(&renamed).map_err(WriteError::new)?;
        edit::set(
            &mut defaulted,
            &FieldPath::of(["metadata", "generateName"]),
            body["metadata"].get("generateName").cloned(),
        )?;
        Ok(defaulted)
    }

    /// The Pods that a StatefulSet owns.
    async fn pods_of(&self, live: &Value) -> Result<Vec<Arc<Object>>, WriteError> {
        let catalog = self.writer.cluster.catalog();
        let Some(resource) = catalog.get(&GroupKind::core("Pod")).filter(|_| live["kind"] == "StatefulSet") else {
            return Ok(Vec::new());
        };
        let (path, mut pods) = (resource.path("v1", live["metadata"]["namespace"].as_str(), None), Vec::new());
        let decode =
            |pod: &Value| Object::decode(pod.to_string().as_bytes(), Some(("v1", "Pod")), Detail::Metadata).ok();
        let collect = |page: Vec<Value>| pods.extend(page.iter().filter_map(decode).map(Arc::new));
        let listed = self.writer.each_page(&path, &Selector::from_value(&live["spec"]["selector"]), collect).await;
        listed.map_err(|failure| WriteError::new(failure).within("its Pods cannot be checked"))?;
        pods.retain(|pod| pod.owners.iter().any(|owner| *owner.uid == *uid(live)));
        Ok(pods)
    }

    /// Takes back a create or a recreate, however far it came.
    pub(super) async fn prepare_unmaking(&self, task: &WriteTask, record: &WriteRecord) -> Result<Ready, WriteError> {
        let live = self.read(task).await?.unwrap_or_default();
        let is_stashed =
            record.deed == WriteKind::Recreated && (record.lacks_secrets || record.without_secrets().lacks_secrets);
        let stash = is_stashed.then(|| Stash::of(&task.object.key(), &record.before)).transpose()?;
        if uid(&live) == uid(&record.before) {
            if !live["metadata"]["deletionTimestamp"].is_null() {
                return Err(WriteError::new("it is still being deleted: try again when it has gone"));
            }
            let step = WriteStep::new(task.object.clone(), Action::Unchanged);
            return Ok(Ready { stash, ..Ready::new(task, step, StepRequest::Nothing, live) });
        } else if live.is_null() && record.confirmed {
            return Err(WriteError::new("it has been deleted"));
        } else if live.is_null() {
            let old = match &stash {
                Some(stash) if record.lacks_secrets => stash.read(&self.writer).await?,
                _ => Value::clone(&record.before),
            };
            return Ok(Ready { stash, ..self.prepare_restore(task, &old).await? });
        } else if uid(&live) != uid(&record.after) || record.lacks_secrets {
            let copy = stash.filter(|_| !record.confirmed).map(|stash| format!(". The old one may be in {stash}"));
            let doubt = "the object that has its name may not be the one that was made";
            return Err(WriteError::new(format!("{doubt}{}", copy.unwrap_or_default())));
        }
        record.require_untouched(&live)?;
        if record.deed == WriteKind::Recreated {
            return self.prepare_recreate(task, &record.before, Some(Claims::of(&record.before))).await;
        }
        let kind = self.kind(&task.object)?;
        self.writer.dry_run(&delete(kind, &live, false, Lock::Values)?).await.map_err(WriteError::new)?;
        let mut step = WriteStep::new(task.object.clone(), Action::Delete);
        step.cautions.push("That write created it, so it is deleted.".to_owned());
        step.command = self.kubectl(kind, &step.object).delete(false);
        Ok(Ready::new(task, step, StepRequest::Delete { keeps_dependents: false }, live))
    }
}
