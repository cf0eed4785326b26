//! Moving a CRD's objects to its storage version, and only then trimming `status.storedVersions`.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::Progress;
use super::commit::{OnProgress, Stop};
use super::job::{AT_ONCE, Ready, StepRequest, WriteJob};
use super::tasks::{Work, WriteTask};
use super::wire::{self, Call, Verb};
use crate::analysis::plan::kind::{KindFacts, Pruned};
use crate::analysis::plan::managed_fields::Claims;
use crate::analysis::plan::patch::identity;
use crate::analysis::plan::patch_goal::PatchGoal;
use crate::analysis::plan::{Action, Loss, MANAGER, WriteError, WriteStep, Written, effect, some_of};
use crate::model::object::{GroupKind, ObjectKey, ObjectRef, Selector};
use crate::model::schema::{Conversion, Crd};

/// The resources of a CRD, as one consistent list found them.
struct StoredResources {
    /// A job that knows their kind.
    job: WriteJob,
    storage: String,
    objects: Vec<ObjectKey>,
    /// The other versions that their managedFields name.
    named: BTreeSet<String>,
    losses: Vec<Loss>,
}

impl WriteJob {
    async fn census(&self, crd: &Crd) -> Result<StoredResources, WriteError> {
        let storage = crd.storage_version().filter(|version| version.served).map(|version| version.name.clone());
        let storage = storage
            .ok_or_else(|| WriteError::new("its storage version is not served, so nothing can be written in it"))?;
        let name = GroupKind::new(&crd.group, &crd.names.kind);
        let mut job = WriteJob { brake: self.brake.clone(), ..WriteJob::new(&self.writer, self.intent.clone()) };
        job.survey([name.clone()].into()).await?;
        let kind: &KindFacts =
            job.kinds.get(&name).ok_or_else(|| WriteError::new(format!("the server has no kind {name}")))?;
        let (mut objects, mut named, mut pruned) = (Vec::new(), BTreeSet::new(), Pruned::default());
        let unlisted = |failure| WriteError::new(failure).within("its resources cannot be listed");
        let count = |page: Vec<Value>| {
            for object in &page {
                objects.extend(ObjectKey::of(object));
                named.extend(Claims::of(object).other_versions(object).map(str::to_owned));
                kind.hidden(object)
                    .into_iter()
                    .filter_map(|loss| loss.field)
                    .for_each(|path| pruned.add(&path, object));
            }
        };
        self.writer
            .each_page(&kind.resource.path(&storage, None, None), &Selector::default(), count)
            .await
            .map_err(unlisted)?;
        // Read in the storage version, an object has already lost what that lacks.
        let old = crd.served_versions().filter(|version| crd.old_stored_versions().any(|old| old == version.name));
        let old: Vec<_> = old
            .filter(|_| crd.conversion == Conversion::None)
            .map(|version| kind.resource.path(&version.name, None, None))
            .collect();
        for path in old {
            self.writer
                .each_page(&path, &Selector::default(), |page| pruned.check(crd, &page))
                .await
                .map_err(unlisted)?;
        }
        let losses = pruned.losses(&format!("would be erased: {storage} lacks it"));
        Ok(StoredResources { job, storage, objects, named, losses })
    }

    pub(super) async fn prepare_migration(&self, task: &WriteTask) -> Result<Ready, WriteError> {
        let live = self.read_existing(task).await?;
        let crd = Crd::from_value(&live).map_err(WriteError::new)?;
        let StoredResources { storage, objects, named, losses, .. } = self.census(&crd).await?;
        let is_done = crd.old_stored_versions().next().is_none() && named.is_empty();
        let mut step = WriteStep::new(task.object.clone(), if is_done { Action::Unchanged } else { Action::Migrate });
        let kind = self.kind(&task.object)?;
        let trimmed = self.writer.dry_run(&trim(kind, &live, &storage, false)?).await.map_err(WriteError::new)?;
        step.changes = effect::shown_changes(&live, &trimmed.object);
        step.losses = losses;
        step.notes.push(format!(
            "Its resources ({} in all namespaces) are stored again in {storage}, with no change of value.",
            objects.len()
        ));
        if crd.conditions.iter().any(|condition| condition.ty == "StorageMigrating" && condition.status == Some(true)) {
            step.notes
                .push("A StorageVersionMigration is storing them again too. You may just wait for it.".to_owned());
        }
        if !named.is_empty() {
            step.notes.push(format!("Managers that name {} are moved to {storage}.", some_of(&Vec::from_iter(named))));
        }
        step.notes
            .push("storedVersions is trimmed only after all of them. It can be interrupted and run again.".to_owned());
        step.command = self
            .kubectl(kind, &step.object)
            .migrate(&format!("{}.{storage}.{}", crd.names.plural, crd.group), &storage);
        Ok(Ready::new(task, step, StepRequest::Migrate, live))
    }

    pub(super) async fn migrate(&self, ready: &Ready, report: OnProgress<'_>) -> Result<Written, Stop> {
        // Read before the objects: if the storage version moves meanwhile, the lock on this fails.
        let live = self.read_existing(&ready.task).await?;
        let StoredResources { job, storage, objects, losses, .. } =
            self.census(&Crd::from_value(&live).map_err(WriteError::new)?).await?;
        if losses != ready.step.losses || live["spec"] != ready.live["spec"] {
            return Err(Stop::Overtaken);
        }
        let total = objects.len();
        let rewrites: Vec<_> =
            objects.iter().map(|key| job.rewrite(ObjectRef::new(key, &storage), !losses.is_empty())).collect();
        let mut rewrites = stream::iter(rewrites).buffer_unordered(AT_ONCE);
        let (mut done, mut cautions, mut failure) = (0, BTreeSet::new(), None);
        // Those under way are awaited, so that the count is exact.
        while let Some(result) = rewrites.next().await {
            match result {
                Ok(said) => {
                    done += 1;
                    cautions.extend(said);
                    report(Progress { what: format!("Storing in {storage}"), done, total });
                }
                Err(error) => {
                    failure.get_or_insert(error);
                    self.brake.pull();
                }
            }
        }
        let call = trim(self.kind(&ready.task.object)?, &live, &storage, true)?;
        let trimmed = match failure {
            Some(error) => Err(error),
            None => self.trim(&call, &live, &storage).await,
        };
        let so_far = format!("{done} of {total} resources are stored in {storage}");
        trimmed.map_err(|error| {
            WriteError::new(format!(
                "{error}\n{so_far}, and storedVersions is not trimmed. It is safe to run this again."
            ))
        })?;
        let mut written = Written::new(ready.step.object.clone(), Action::Migrate);
        written.notes = [format!("{so_far}. Other versions can now be removed from the CRD.")]
            .into_iter()
            .chain(cautions)
            .collect();
        Ok(written)
    }

    async fn trim(&self, call: &Call, live: &Value, storage: &str) -> Result<(), WriteError> {
        let Err(failure) = self.writer.write(call).await else { return Ok(()) };
        let now = self.writer.get(&call.path).await.ok().flatten().unwrap_or_default();
        match wire::is_inconclusive(&failure)
            && now["spec"] == live["spec"]
            && now["status"]["storedVersions"] == json!([storage])
        {
            true => Ok(()),
            false if wire::is_lost_lock(&failure) => Err(WriteError::new("the CRD changed meanwhile")),
            false => Err(WriteError::new(failure)),
        }
    }

    /// Stores one object anew, and says what is left to do about it.
    async fn rewrite(&self, object: ObjectRef, may_prune: bool) -> Result<Vec<String>, WriteError> {
        self.brake.check()?;
        let task = WriteTask { object, uid: None, work: Work::Patch(PatchGoal::Rewrite) };
        let rewrite = async {
            let ready = self.prepare(&task).await?;
            let wipes = |loss: &&Loss| loss.field.as_ref().is_some_and(|path| path.is_under(&["metadata"]));
            if let Some(loss) = ready.step.losses.iter().find(|loss| !may_prune || wipes(loss)) {
                return Err(WriteError::new(&loss.text).within(&task.object));
            }
            let cautions = ready.step.cautions.clone();
            self.send_unasked(ready).await.map(|_| cautions)
        };
        match rewrite.await {
            Err(_) if matches!(self.read(&task).await, Ok(None)) => Ok(Vec::new()),
            result => result,
        }
    }
}

fn trim(kind: &KindFacts, crd: &Value, storage: &str, is_locked: bool) -> Result<Call, WriteError> {
    let (uid, version) = identity(crd)?;
    let metadata = if is_locked { json!({"uid": uid, "resourceVersion": version}) } else { json!({"uid": uid}) };
    let verb = Verb::MergePatch(json!({"metadata": metadata, "status": {"storedVersions": [storage]}}));
    Ok(Call { verb, path: format!("{}/status", wire::path_of(&kind.resource, crd)), manager: MANAGER.to_owned() })
}
