//! Previewing a pause, and the resume that puts its switch back.

use std::sync::Arc;

use serde_json::Value;

use super::job::{ADVICE_PATIENCE, Job, Ready};
use super::tasks::Task;
use crate::fields::Ownership;
use crate::object::Object;
use crate::plan::goal::Goal;
use crate::plan::pause::{self, Switch};
use crate::plan::record::{Deed, Record, uid};
use crate::plan::{Error, claims, offers};

impl Job {
    pub(super) async fn prepare_pause(&self, task: &Task, name: Option<&str>) -> Result<Ready, Error> {
        let object = Object::from_value(&self.read_existing(task).await?).map_err(Error::new)?;
        let switch = pause::to_set(&object, name)?;
        if !switch.is_on {
            self.writer
                .cluster
                .reason(ADVICE_PATIENCE, |view| offers::pause_would_last(view, &object, &switch))
                .await?;
        }
        let mut ready =
            self.prepare_patch(task, &Goal::Switch(switch.path.clone(), Some(switch.on.clone())), None).await?;
        ready.step.cautions.extend(if switch.is_on {
            set_by_others(&ready.live, &switch)
        } else {
            Some(switch.effect().to_owned())
        });
        Ok(ready)
    }

    pub(super) async fn prepare_resume(&self, task: &Task, name: Option<&str>) -> Result<Ready, Error> {
        let live = self.read_existing(task).await?;
        let object = Object::from_value(&live).map_err(Error::new)?;
        let Some(switch) = pause::to_clear(&object, name)? else {
            return self.prepare_patch(task, &Goal::Fields(Vec::new()), None).await;
        };
        let pause = self.pause_of(&live, &switch);
        let earlier = pause.as_ref().map_or(switch.off.clone(), |pause| switch.path.get(&pause.before).cloned());
        let mut ready =
            self.prepare_patch(task, &Goal::Switch(switch.path.clone(), earlier), pause.map(Goal::Reclaim)).await?;
        let others = pause::paused_by(&object).into_iter().filter(|other| other.path != switch.path);
        ready.step.cautions.extend(set_by_others(&live, &switch));
        ready.step.cautions.push("Whatever has waited is acted on at once.".to_owned());
        ready.step.notes.extend(others.map(|other| format!("{} stays {}.", other.path, other.on)));
        Ok(ready)
    }

    /// The last write to this switch, if it turned that on and did nothing else.
    fn pause_of(&self, live: &Value, switch: &Switch) -> Option<Arc<Record>> {
        let mut records = self.writer.journal.records();
        let last = records.find(|record| {
            record.deed == Deed::Changed
                && uid(&record.after) == uid(live)
                && switch.path.get(&record.before) != switch.path.get(&record.after)
        })?;
        (switch.path.get(&last.after) == Some(&switch.on) && last.wrote_only(&switch.path)).then_some(last)
    }
}

fn set_by_others(live: &Value, switch: &Switch) -> Option<String> {
    let ownership = Ownership::of(live);
    let other = ownership.holders(&switch.path).into_iter().find(|entry| !claims::is_ours(entry))?;
    Some(format!("It was paused by {}, whose reason may still hold.", other.manager.name))
}
