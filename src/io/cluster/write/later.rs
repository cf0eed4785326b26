//! Previewing what no dry run can judge: an object that needs an earlier step, and the resources of a changed CRD.

use std::sync::Arc;

use serde_json::Value;

use super::job::{Ready, StepRequest, WriteJob, failed};
use super::tasks::{Work, WriteTask};
use super::wire;
use crate::analysis::desired;
use crate::analysis::plan::{Action, WriteError, WriteStep, effect, kind, masks};
use crate::model::object::{GroupKind, Selector, text};
use crate::model::schema::Crd;

impl WriteJob {
    /// Turns an error into a step for later, if an earlier step brings what the object needs.
    pub(super) async fn postpone(
        &self,
        task: &WriteTask,
        error: WriteError,
        earlier: &[Ready],
    ) -> Result<Ready, WriteError> {
        let Work::Apply { manifest, .. } = &task.work else { return Err(error) };
        let key = task.object.key();
        let manifest = &Arc::new(desired::clean(manifest, &key));
        let coming = || earlier.iter().filter(|ready| ready.step.action != Action::Unchanged);
        let defines = |crd: &&Value| {
            Crd::is_crd(crd) && key.kind.is(text(&crd["spec"]["group"]), text(&crd["spec"]["names"]["kind"]))
        };
        let crd = coming().map(|ready| &*ready.after).find(defines).filter(|_| !error.message.contains("is forbidden"));
        let crd = crd.and_then(|crd| Crd::from_value(crd).ok());
        let is_missed = |ready: &&Ready| {
            ready.step.action == Action::Create
                && error.message.contains(&format!("\"{}\" not found", ready.step.object.name))
        };
        let awaited = match (&crd, coming().find(is_missed)) {
            (Some(crd), _) => format!("the CRD {}", crd.name),
            (None, Some(ready)) => ready.step.object.key().short(),
            (None, None) => return Err(error),
        };
        masks::refuse(manifest)
            .and_then(|()| crd.map_or(Ok(()), |crd| check_offline(&crd, manifest)))
            .map_err(|error| failed(task, error))?;
        let live = self.read(&self.writer.task(&key, task.work.clone())).await.ok().flatten().unwrap_or_default();
        let mut step =
            WriteStep::new(task.object.clone(), if live.is_null() { Action::Create } else { Action::Change });
        step.is_dry_run = false;
        step.notes.push(format!("It cannot be dry-run before {awaited} is written."));
        match live.is_null() {
            true => step.changes = effect::content(manifest),
            false => step.notes.push("Its changes will be shown for review then.".to_owned()),
        }
        Ok(Ready { after: manifest.clone(), ..Ready::new(task, step, StepRequest::Later, live) })
    }

    /// The server accepts a CRD whose schema drops every field of its resources.
    pub(super) async fn check_resources_of_crd(&self, ready: &mut Ready) {
        let changes_schema = ready.step.changes.iter().any(|change| change.path.is_under(&["spec"]));
        let crds = (Crd::is_crd(&ready.live) && changes_schema)
            .then(|| (Crd::from_value(&ready.live), Crd::from_value(&ready.after)));
        let Some((Ok(old), Ok(new))) = crds else { return };
        let catalog = self.writer.cluster.catalog();
        let Some(resource) = catalog.get(&GroupKind::new(&old.group, &old.names.kind)) else { return };
        let version =
            old.storage_version().filter(|version| version.served).map_or(resource.version(), |version| &version.name);
        let mut pruned = kind::Pruned::default();
        let path = resource.path(version, None, None);
        if let Err(failure) =
            self.writer.each_page(&path, &Selector::default(), |objects| pruned.check(&new, &objects)).await
        {
            ready.step.cautions.push(format!("Its resources could not be checked against the new schema: {failure}"));
        }
        ready.step.losses.extend(pruned.losses("would be pruned: the new schema lacks it"));
    }
}

fn check_offline(crd: &Crd, manifest: &Value) -> Result<(), WriteError> {
    let version = crd.version(wire::version_of(manifest)).filter(|version| version.served);
    let version = version.ok_or_else(|| WriteError::new(format!("the CRD {} will not serve its version", crd.name)))?;
    let Some(verdict) = version.schema.as_ref().map(|schema| schema.check(manifest.clone())) else { return Ok(()) };
    let unknown = verdict.pruned.iter().map(|path| format!("{path} is not in the schema"));
    let problems: Vec<_> =
        verdict.violations.iter().map(|it| format!("{}: {}", it.path, it.message)).chain(unknown).collect();
    if problems.is_empty() {
        Ok(())
    } else {
        Err(WriteError::new(format!("the CRD {} will refuse it: {}", crd.name, problems.join("; "))))
    }
}
