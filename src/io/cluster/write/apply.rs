//! Previewing the apply of a whole manifest.

use std::sync::Arc;

use serde_json::{Value, json};

use super::job::{Ready, StepRequest, WriteJob, refused};
use super::replace;
use super::tasks::WriteTask;
use super::wire::{self, Call, Verb};
use crate::analysis::desired;
use crate::analysis::diff::Change;
use crate::analysis::plan::kind::KindFacts;
use crate::analysis::plan::patch::{Lock, identity};
use crate::analysis::plan::patch_goal::{CLIENT_SIDE, PatchGoal};
use crate::analysis::plan::record::{is_same_version, require_current};
use crate::analysis::plan::{
    Action, Conflict, Intent, Loss, MANAGER, Offer, Suggested, WriteError, WriteStep, client_side, edit, effect,
    losses, masks, some_of,
};
use crate::analysis::projects::deployers;
use crate::model::fields::{FieldPath, Manager, Operation, Ownership};
use crate::model::object::{Object, split_api_version};

/// What the server allows for all of an object's annotations.
const MOST_ANNOTATED: usize = 256 << 10;
/// An object's own annotations are in its copy a second time.
const MOST_RECORDED: usize = 120 << 10;

/// An apply's body with its preconditions. With the uid, a deleted object is not made anew.
pub(super) fn locked(body: &Value, live: &Value, lock: Lock) -> Result<Value, WriteError> {
    masks::refuse(body)?;
    let metadata = match live {
        // A create ignores the version, and an object that has appeared meanwhile cannot have this one.
        Value::Null => json!({"resourceVersion": "1"}),
        _ => identity(live)
            .map(|(uid, version)| json!({"uid": uid, "resourceVersion": (lock == Lock::Version).then_some(version)}))?,
    };
    let mut body = body.clone();
    json_patch::merge(&mut body, &json!({"metadata": metadata}));
    Ok(body)
}

impl WriteJob {
    pub(super) async fn prepare_apply(
        &self,
        task: &WriteTask,
        manifest: &Arc<Value>,
        chosen: Option<&str>,
        force: bool,
    ) -> Result<Ready, WriteError> {
        let kind = self.kind(&task.object)?;
        let mut may_try_again = true;
        loop {
            let live = self.read_for_apply(task, kind).await?;
            require_current(manifest, &live)?;
            let mut body = desired::clean(manifest, &task.object.key());
            masks::resolve(&mut body, &[&live]);
            if live.is_null() && chosen.is_none() && may_be_recorded(&body) {
                return self.prepare_creation(task, kind, &body).await;
            }
            let ownership = Ownership::of(&live);
            let name = chosen.or_else(|| desired::applier(&body, &ownership));
            let is_client_side = match name {
                Some(desired::KUBECTL) => ownership.entry(&applying(desired::KUBECTL)).is_none(),
                other => other.is_none_or(|name| name == CLIENT_SIDE),
            };
            let last = client_side::last_applied(&live);
            if let Some(last) = last.as_ref().filter(|_| is_client_side && body.to_string().len() < MOST_ANNOTATED) {
                return self.prepare_client_side(task, manifest, last, force).await;
            }
            let writer = applying(name.unwrap_or(if would_lose_additions(&live) { MANAGER } else { desired::KUBECTL }));
            let as_written = body.clone();
            desired::keep_marks(&mut body, &live, &ownership, &writer.name);
            let held = ownership.entry(&writer).map(|entry| entry.fields.clone()).unwrap_or_default();
            let may_go = |path: &FieldPath| {
                // The server keeps the annotation of a server-side `kubectl` up to date, and nobody else's.
                let was_applied = last.as_ref().is_some_and(|last| path.get(last).is_some());
                chosen.is_some() || (writer.name == desired::KUBECTL && was_applied) || is_last_applied(path)
            };
            let omitted = desired::keep_omitted(&mut body, &live, &ownership, &held, may_go);
            let keeping = (!omitted.kept.is_empty()).then(|| keeping(&omitted.kept, &writer.name, chosen.is_some()));
            let is_as_written = body == as_written;
            if live.is_object() {
                edit::set(&mut body, &FieldPath::of(["apiVersion"]), Some(live["apiVersion"].clone()))?;
            }
            // Forced, since the conflicts are better read from the result than from an error's text.
            let verb = Verb::Apply { body: locked(&body, &live, Lock::Values)?, force: true };
            let call = Call { verb, path: wire::path_of(&kind.resource, &body), manager: writer.name.clone() };
            let answer = self.writer.dry_run(&call).await.map_err(|failure| {
                let mut error = refused(&failure, &live, &body);
                error.message.extend(keeping.iter().map(|keeping| format!("\n  {keeping}")));
                error
            })?;
            // A dry run on the very version that was read shows what webhooks do, too.
            if live.is_object() && !is_same_version(&live, &answer.object) && std::mem::take(&mut may_try_again) {
                continue;
            }
            let mut ready = judge(task, kind, body, &writer, (live, answer.object), force)?;
            let is_replaced = edit::overlapping(&omitted.replaced);
            let is_named = |path: &FieldPath| may_go(path) || is_replaced(path);
            ready.step.lose(losses::of_apply(&ready.before, &ready.after, &as_written, is_named));
            if let Some(entry) = ownership.entry(&writer).filter(|_| chosen.is_none() && !kind.versions_agree()) {
                ready.step.lose(losses::of_other_version(&ready.live, entry));
            }
            if chosen.is_none() {
                keep_from_deployer(&mut ready, &writer);
            }
            let kubectl = self.kubectl(kind, &ready.step.object);
            // With the file alone, kubectl would remove what has been added to it here.
            ready.step.command = if is_as_written {
                kubectl.apply(Some(&writer.name), force)
            } else {
                kubectl.values(&ready.before, &ready.after)
            };
            if keeping.is_some() && chosen.is_none() {
                let manifests = vec![manifest.clone()];
                let whole = Intent::Apply { manifests, manager: Some(writer.name.clone()), force_conflicts: force };
                let label = format!("Apply {} as {}, and remove what it lacks", task.object.key().short(), writer.name);
                ready.offers.push(Offer { label, choice: Suggested::Write(whole) });
            }
            ready.step.cautions.extend(keeping);
            ready.warn(&answer.warnings);
            return Ok(ready);
        }
    }

    /// Creates an object as `kubectl apply` does, so that the next apply knows what this manifest had.
    async fn prepare_creation(
        &self,
        task: &WriteTask,
        kind: &KindFacts,
        manifest: &Value,
    ) -> Result<Ready, WriteError> {
        let metadata = json!({"name": task.object.name, "namespace": task.object.namespace});
        let mut blank = json!({});
        json_patch::merge(
            &mut blank,
            &json!({"apiVersion": manifest["apiVersion"], "kind": manifest["kind"], "metadata": metadata}),
        );
        let body = client_side::applied(&blank, manifest)?;
        let call = Call { manager: CLIENT_SIDE.to_owned(), ..replace::create(kind, &body)? };
        let answer = self.writer.dry_run(&call).await.map_err(|failure| refused(&failure, &Value::Null, &body))?;
        let mut step = WriteStep::new(task.object.clone(), Action::Create);
        step.changes = effect::content(&answer.object);
        step.changes.retain(|change| !is_last_applied(&change.path));
        step.command = self.kubectl(kind, &step.object).apply(None, false);
        let act = StepRequest::Create { body, manager: CLIENT_SIDE };
        let mut ready = Ready { after: answer.object.into(), ..Ready::new(task, step, act, Value::Null) };
        ready.warn(&answer.warnings);
        Ok(ready)
    }

    /// Reads in the manifest's own version, unless that lacks a stored field.
    async fn read_for_apply(&self, task: &WriteTask, kind: &KindFacts) -> Result<Value, WriteError> {
        let asked = split_api_version(&task.object.api_version).1;
        if !kind.resource.versions.iter().any(|version| version == asked) {
            return Err(WriteError::new(format!("the server does not serve {}", task.object.api_version)));
        }
        let live = self.read(task).await?.unwrap_or_default();
        let fits = kind.schema_in(asked).is_some_and(|schema| schema.pruned(&live).is_empty());
        if live.is_null() || wire::version_of(&live) == asked || !fits {
            return Ok(live);
        }
        let path = kind.resource.path(asked, task.object.namespace.as_deref(), Some(&task.object.name));
        let again = self.writer.get(&path).await.map_err(WriteError::new)?;
        Ok(again.filter(|again| is_same_version(again, &live)).unwrap_or(live))
    }

    /// One patch does what `kubectl apply` would, and so the object stays client-side applied. A
    /// server-side apply would take several writes, and no dry run could show its removals.
    async fn prepare_client_side(
        &self,
        task: &WriteTask,
        manifest: &Arc<Value>,
        last: &Value,
        force: bool,
    ) -> Result<Ready, WriteError> {
        let mut ready = self.prepare_patch(task, &PatchGoal::ClientSide { manifest: manifest.clone() }, None).await?;
        let writer = Manager { name: CLIENT_SIDE.to_owned(), operation: Operation::Update, subresource: None };
        let is_anothers = |conflict: &Conflict| {
            !is_last_applied(&conflict.field) && conflict.field.get(last) != conflict.field.get(&ready.before)
        };
        let was_not_applied = |loss: &Loss| loss.field.as_ref().is_none_or(|path| path.get(last).is_none());
        ready
            .step
            .losses
            .extend(losses::of_others(&ready.before, &ready.after, &writer).into_iter().filter(was_not_applied));
        let conflicts = effect::conflicts(&ready.before, &ready.after, &writer);
        ready.step.conflicts = conflicts.into_iter().filter(|conflict| !force && is_anothers(conflict)).collect();
        ready.step.changes.retain(|change| !is_last_applied(&change.path));
        let is_named = |path: &FieldPath| {
            path.get(last).is_some() || *path == FieldPath::of(["spec", "strategy", "rollingUpdate"])
        };
        ready.step.lose(losses::of_apply(&ready.before, &ready.after, manifest, is_named));
        ready
            .step
            .notes
            .push("It was applied on the client side and stays so: its last-applied annotation is updated.".to_owned());
        // kubectl would strip the marks that have been kept here, so then the command stays a patch.
        let omitted = edit::between(last, manifest);
        if !omitted.iter().any(|change| change.after().is_none() && desired::is_mark(&change.path)) {
            ready.step.command = self.kubectl(self.kind(&task.object)?, &ready.step.object).apply(None, false);
        }
        Ok(ready)
    }
}

fn is_last_applied(path: &FieldPath) -> bool {
    path.is_under(&["metadata", "annotations", desired::LAST_APPLIED])
}

/// Whether a copy of a manifest may stand in its object's annotations.
fn may_be_recorded(manifest: &Value) -> bool {
    !masks::holds_secret(manifest) && manifest.to_string().len() < MOST_RECORDED
}

/// Whether an object's deployer would take over what `kubectl` holds, and remove it.
fn would_lose_additions(live: &Value) -> bool {
    Object::from_value(live).is_ok_and(|live| deployers::marked_on(&live).any(|(_, it)| it.removes_additions))
}

/// Where a deployer's next apply would remove the fields that are new in its name, they become ours.
fn keep_from_deployer(ready: &mut Ready, writer: &Manager) {
    let Some((name, _)) = deployers::of_manager(&writer.name).filter(|(_, it)| it.removes_additions) else { return };
    let ownership = Ownership::of(&ready.after);
    let mut added = ownership.entry(writer).map(|entry| entry.fields.paths()).unwrap_or_default();
    added.retain(|path| path.get(&ready.before).is_none());
    if !added.is_empty() && ready.before.is_object() {
        ready.step.notes.push(format!("{MANAGER} will manage what is added, so that {name} does not remove it."));
        ready.then = Some(PatchGoal::Take(added.into_iter().collect()));
    }
}

fn keeping(kept: &[FieldPath], manager: &str, is_named: bool) -> String {
    let how = if is_named { String::new() } else { format!(" To remove that, pass --field-manager={manager}.") };
    format!("The manifest lacks {}, which stays.{how}", some_of(kept))
}

fn applying(name: &str) -> Manager {
    Manager { name: name.to_owned(), operation: Operation::Apply, subresource: None }
}

fn judge(
    task: &WriteTask,
    kind: &KindFacts,
    body: Value,
    writer: &Manager,
    (live, after): (Value, Value),
    force: bool,
) -> Result<Ready, WriteError> {
    let (live, after) = (Arc::new(live), Arc::new(after));
    if live.is_null() {
        let mut step = WriteStep::new(task.object.clone(), Action::Create);
        step.changes = effect::content(&after);
        let act = StepRequest::Apply { body, manager: writer.name.clone(), force: false };
        return Ok(Ready { after, ..Ready::new(task, step, act, live) });
    }
    let own = |object: &Value| Ownership::of(object).entry(writer).map(|entry| entry.fields.clone());
    let (held, holds) = (own(&live), own(&after).unwrap_or_default());
    let touched = held.as_ref().map_or_else(|| holds.leaves(), |held| held.union(&holds).leaves());
    let before = if is_same_version(&live, &after) {
        live.clone()
    } else {
        effect::just_before(&live, &after, &touched)?.into()
    };
    let mut step = effect::describe(&before, &after, writer)?;
    let conflicts = effect::conflicts(&before, &after, writer);
    let is_forced = force && !conflicts.is_empty();
    step.conflicts = if force { Vec::new() } else { conflicts };
    step.losses.extend(losses::of_others(&before, &after, writer));
    let let_go = own(&before).unwrap_or_default().difference(&holds);
    let is_dropped = |change: &&Change| change.after().is_none() && let_go.at(&change.path).is_some();
    let dropped: Vec<_> = step.changes.iter().filter(is_dropped).map(|change| change.path.to_string()).collect();
    if !dropped.is_empty() {
        step.cautions.push(format!(
            "The manifest lacks {}, which {} applied before: that is removed.",
            some_of(&dropped),
            writer.name
        ));
    }
    step.notes.push(match held {
        Some(_) => format!("It is applied as {}, its manager.", writer.name),
        None => format!(
            "It is applied as {}, a new manager here, so live fields that the manifest lacks stay.",
            writer.name
        ),
    });
    let act = StepRequest::Apply { body, manager: writer.name.clone(), force: is_forced };
    let mut ready = Ready { before, after, touched, ..Ready::new(task, step, act, live) };
    if ready.step.action != Action::Unchanged {
        ready.erase_hidden(kind);
    }
    Ok(ready)
}
