//! Previewing the return of an object that was deleted. It comes back able to work, or not at all.

use std::sync::Arc;

use serde_json::{Value, json};

use super::job::{Ready, StepRequest, WriteJob};
use super::replace::create;
use super::tasks::WriteTask;
use crate::analysis::plan::managed_fields::Claims;
use crate::analysis::plan::patch_goal::PatchGoal;
use crate::analysis::plan::record::uid;
use crate::analysis::plan::{
    Action, Intent, MANAGER, Offer, PatchType, Suggested, WriteError, WriteStep, edit, effect, masks, recreate,
};
use crate::model::fields::FieldPath;
use crate::model::object::{GroupKind, ObjectKey, items, text};

const CLAIM: &str = "PersistentVolumeClaim";

impl WriteJob {
    pub(super) async fn prepare_restore(&self, task: &WriteTask, last: &Value) -> Result<Ready, WriteError> {
        let (kind, key) = (self.kind(&task.object)?, task.object.key());
        if self.read(task).await?.is_some() {
            return Err(WriteError::new("an object of that name exists"));
        }
        let mut body = recreate::creatable(last, &key)?;
        let mut step = WriteStep::new(task.object.clone(), Action::Create);
        step.cautions = self.drop_dead_owners(&key, &mut body).await?;
        if key.kind.group.is_empty() {
            step.cautions.extend(match &*key.kind.kind {
                CLAIM => self.rebind_claim(&key, &mut body).await?,
                "PersistentVolume" => self.rebind_volume(&mut body).await?,
                "Pod" => self.require_claims(&key, &body).await.map(|()| None)?,
                _ => None,
            });
        }
        if key.kind.is("", "Namespace") || key.kind == GroupKind::crd() {
            step.cautions
                .extend(recreate::holds_data(&key.kind).map(|data| format!("This does not bring back {data}.")));
        } else if key.kind.is("batch", "Job") {
            step.cautions.push("It runs again, from the start.".to_owned());
        }
        let answer = self.writer.dry_run(&create(kind, &body)?).await;
        let answer = answer.map_err(|failure| WriteError::new(masks::scrubbed(&failure.message, &[&body])))?;
        step.changes = effect::content(&answer.object);
        step.warnings = answer.warnings.iter().map(|text| masks::scrubbed(text, &[&body])).collect();
        step.notes.push("It gets a new uid, and its former managers get their fields back.".to_owned());
        let then = Some(PatchGoal::HandBack(Claims::of(last))).filter(|_| !Claims::of(last).is_empty());
        Ok(Ready {
            after: answer.object.into(),
            then,
            ..Ready::new(task, step, StepRequest::Create { body, manager: MANAGER }, Value::Null)
        })
    }

    async fn look_up(&self, key: &ObjectKey) -> Result<Option<Value>, WriteError> {
        let catalog = self.writer.cluster.catalog();
        let resource =
            catalog.get(&key.kind).ok_or_else(|| WriteError::new(format!("the server has no kind {}", key.kind)))?;
        let path = resource.path(resource.version(), key.namespace.as_deref(), Some(&key.name));
        self.writer
            .get(&path)
            .await
            .map_err(|failure| WriteError::new(failure).within(format!("{} cannot be checked", key.short())))
    }

    /// Leaves out the references for which the garbage collector would delete the object again.
    async fn drop_dead_owners(&self, key: &ObjectKey, body: &mut Value) -> Result<Vec<String>, WriteError> {
        let (mut kept, mut said) = (Vec::new(), Vec::new());
        for owner in items(&body["metadata"]["ownerReferences"]) {
            let kind = GroupKind::of(text(&owner["apiVersion"]), text(&owner["kind"]));
            let place = ObjectKey::new(kind, key.namespace.as_deref(), text(&owner["name"]));
            let is_gone = self.look_up(&place).await.is_ok_and(|found| !lives_on(found.as_ref(), owner));
            if is_gone {
                said.push(format!(
                    "Its owner {} is gone. The reference is left out, or the garbage collector would delete it again.",
                    place.short()
                ));
            } else {
                kept.push(owner.clone());
            }
        }
        edit::set(body, &FieldPath::of(["metadata", "ownerReferences"]), (!kept.is_empty()).then(|| kept.into()))?;
        Ok(said)
    }

    /// A claim binds to its old volume only if that names no other uid.
    async fn rebind_claim(&self, key: &ObjectKey, body: &mut Value) -> Result<Option<String>, WriteError> {
        let name = text(&body["spec"]["volumeName"]).to_owned();
        if name.is_empty() {
            return Ok(None);
        }
        let place = ObjectKey::new(GroupKind::core("PersistentVolume"), None, &name);
        let found = self.look_up(&place).await?.filter(|volume| volume["metadata"]["deletionTimestamp"].is_null());
        let Some(volume) = found else {
            edit::set(body, &FieldPath::of(["spec", "volumeName"]), None)?;
            return Ok(Some(format!("Its volume {name} is gone, and its data with that. It asks for a new volume.")));
        };
        let holder = &volume["spec"]["claimRef"];
        let is_namesake = holder["name"] == *key.name && holder["namespace"].as_str() == key.namespace.as_deref();
        if holder.is_object() && !is_namesake {
            let other = format!("{}/{}", text(&holder["namespace"]), text(&holder["name"]));
            return Err(WriteError::new(format!("its volume {name} now belongs to the claim {other}")));
        } else if text(&holder["uid"]).is_empty() {
            return Ok(None);
        }
        let patch = json!({"spec": {"claimRef": {"uid": null, "resourceVersion": null}}});
        let free = Intent::Patch { object: place, version: None, kind: PatchType::Merge, patch: Arc::new(patch) };
        Err(WriteError {
            message: format!(
                "its volume {name} still names the uid of the deleted claim, and would not bind to a new one"
            ),
            offers: vec![Offer {
                label: "First free the volume for a claim of this name".to_owned(),
                choice: Suggested::Write(free),
            }],
        })
    }

    /// A volume that names the uid of a claim which has gone is released, and by its policy wiped.
    async fn rebind_volume(&self, body: &mut Value) -> Result<Option<String>, WriteError> {
        let holder = body["spec"]["claimRef"].clone();
        if !text(&holder["uid"]).is_empty() {
            let claim = ObjectKey::new(GroupKind::core(CLAIM), holder["namespace"].as_str(), text(&holder["name"]));
            if !lives_on(self.look_up(&claim).await?.as_ref(), &holder) {
                json_patch::merge(body, &json!({"spec": {"claimRef": {"uid": null, "resourceVersion": null}}}));
            }
        }
        Ok(Some("This does not bring back a disk that was deleted with it.".to_owned()))
    }

    /// A Pod starts only with the claims that it names, and with ephemeral ones that it owns itself.
    async fn require_claims(&self, key: &ObjectKey, pod: &Value) -> Result<(), WriteError> {
        for name in
            items(&pod["spec"]["volumes"]).iter().filter_map(|it| it["persistentVolumeClaim"]["claimName"].as_str())
        {
            if self.look_up(&ObjectKey::new(GroupKind::core(CLAIM), key.namespace.as_deref(), name)).await?.is_none() {
                return Err(WriteError::new(format!(
                    "it could not start without its claim {name}: restore that first"
                )));
            }
        }
        for volume in items(&pod["spec"]["volumes"]).iter().filter(|volume| volume["ephemeral"].is_object()) {
            let name = format!("{}-{}", key.name, text(&volume["name"]));
            if self.look_up(&ObjectKey::new(GroupKind::core(CLAIM), key.namespace.as_deref(), &name)).await?.is_some() {
                return Err(WriteError::new(format!("it could not start while the old Pod's claim {name} exists")));
            }
        }
        Ok(())
    }
}

/// Whether this is the object that a reference means, and it is not being deleted.
fn lives_on(found: Option<&Value>, reference: &Value) -> bool {
    found.is_some_and(|found| uid(found) == text(&reference["uid"]) && found["metadata"]["deletionTimestamp"].is_null())
}
