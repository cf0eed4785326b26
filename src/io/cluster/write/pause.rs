//! Previewing a pause, and the resume that puts its switch back.

use std::sync::Arc;

use serde_json::Value;

use super::job::{ADVICE_PATIENCE, Ready, WriteJob};
use super::tasks::WriteTask;
use crate::analysis::plan::patch_goal::PatchGoal;
use crate::analysis::plan::pause::{self, Switch};
use crate::analysis::plan::record::{WriteKind, WriteRecord, uid};
use crate::analysis::plan::{WriteError, managed_fields, reverting};
use crate::model::fields::Ownership;
use crate::model::object::Object;

impl WriteJob {
    pub(super) async fn prepare_pause(&self, task: &WriteTask, name: Option<&str>) -> Result<Ready, WriteError> {
        let object = Object::from_value(&self.read_existing(task).await?).map_err(WriteError::new)?;
        let switch = pause::to_set(&object, name)?;
        if !switch.is_on {
            self.writer
                .cluster
                .reason(ADVICE_PATIENCE, |view| reverting::pause_would_last(view, &object, &switch))
                .await?;
        }
        let mut ready =
            self.prepare_patch(task, &PatchGoal::Switch(switch.path.clone(), Some(switch.on.clone())), None).await?;
        ready.step.cautions.extend(if switch.is_on {
            set_by_others(&ready.live, &switch)
        } else {
            Some(switch.effect().to_owned())
        });
        Ok(ready)
    }

    pub(super) async fn prepare_resume(&self, task: &WriteTask, name: Option<&str>) -> Result<Ready, WriteError> {
        let live = self.read_existing(task).await?;
        let object = Object::from_value(&live).map_err(WriteError::new)?;
        let Some(switch) = pause::to_clear(&object, name)? else {
            return self.prepare_patch(task, &PatchGoal::Fields(Vec::new()), None).await;
        };
        let pause = self.pause_of(&live, &switch);
        let earlier = pause.as_ref().map_or(switch.off.clone(), |pause| switch.path.get(&pause.before).cloned());
        let mut ready = self
            .prepare_patch(task, &PatchGoal::Switch(switch.path.clone(), earlier), pause.map(PatchGoal::Reclaim))
            .await?;
        let others = pause::paused_by(&object).into_iter().filter(|other| other.path != switch.path);
        ready.step.cautions.extend(set_by_others(&live, &switch));
        ready.step.cautions.push("Whatever has waited is acted on at once.".to_owned());
        ready.step.notes.extend(others.map(|other| format!("{} stays {}.", other.path, other.on)));
        Ok(ready)
    }

    /// The last write to this switch, if it turned that on and did nothing else.
    fn pause_of(&self, live: &Value, switch: &Switch) -> Option<Arc<WriteRecord>> {
        let mut records = self.writer.journal.records();
        let last = records.find(|record| {
            record.deed == WriteKind::Changed
                && uid(&record.after) == uid(live)
                && switch.path.get(&record.before) != switch.path.get(&record.after)
        })?;
        (switch.path.get(&last.after) == Some(&switch.on) && last.wrote_only(&switch.path)).then_some(last)
    }
}

fn set_by_others(live: &Value, switch: &Switch) -> Option<String> {
    let ownership = Ownership::of(live);
    let other = ownership.holders(&switch.path).into_iter().find(|entry| !managed_fields::is_ours(entry))?;
    Some(format!("It was paused by {}, whose reason may still hold.", other.manager.name))
}
