//! Where the UI's events come from: a cluster's driver, or an archive's replay.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use super::app::{self, Control};
use crate::analysis::store::{Needs, StoreEvent};
use crate::io::archive::{Archive, ArchiveKind, Replay};
use crate::io::cluster::write::Writer;
use crate::io::cluster::{Cluster, Driver, Mode};
use crate::ui::present::{Line, Role};

/// How many events are taken in before keys are looked at again.
pub(super) const BATCH: usize = 256;

pub(super) enum EventSource {
    Cluster { driver: Box<Driver>, writer: Writer },
    Archive { replay: Replay, form: ArchiveKind, context: String, playing_since: Option<Instant> },
}

impl EventSource {
    pub fn cluster(cluster: Cluster, writer: Writer) -> Self {
        let mut driver = Box::new(Driver::new(cluster));
        driver.go_live();
        Self::Cluster { driver, writer }
    }

    pub fn archive(archive: &Archive) -> Self {
        Self::Archive {
            replay: archive.replay(),
            form: archive.form,
            context: archive.context.clone(),
            playing_since: Some(Instant::now()),
        }
    }

    pub fn now(&self) -> Timestamp {
        match self {
            Self::Cluster { .. } => Timestamp::now(),
            Self::Archive { replay, .. } => replay.now(),
        }
    }

    pub fn want(&mut self, needs: &Needs) {
        if let Self::Cluster { driver, .. } = self {
            driver.want(needs);
        }
    }

    /// The events that are there without waiting: the catalog, or an archive's opening state.
    pub fn opening(&mut self) -> Vec<(Timestamp, StoreEvent)> {
        match self {
            Self::Cluster { driver, .. } => {
                driver.try_next().map(|event| (Timestamp::now(), event)).into_iter().collect()
            }
            Self::Archive { replay, .. } => replay.advance(Duration::ZERO),
        }
    }

    /// Waits for events. It is safe to cancel.
    pub async fn next(&mut self) -> Vec<(Timestamp, StoreEvent)> {
        match self {
            Self::Cluster { driver, .. } => {
                let first = driver.next().await;
                let now = Timestamp::now();
                [first]
                    .into_iter()
                    .chain(std::iter::from_fn(|| driver.try_next()).take(BATCH))
                    .map(|event| (now, event))
                    .collect()
            }
            Self::Archive { replay, playing_since, .. } => {
                let Some((since, wait)) = playing_since.zip(replay.until_next()) else {
                    return std::future::pending().await;
                };
                sleep_until(since + wait.clamp(Duration::from_millis(20), Duration::from_millis(500))).await;
                *playing_since = Some(Instant::now());
                replay.advance(since.elapsed())
            }
        }
    }

    pub fn control(&mut self, control: Control) -> Vec<(Timestamp, StoreEvent)> {
        let Self::Archive { replay, playing_since, .. } = self else { return Vec::new() };
        let was_playing = playing_since.take().is_some();
        match control {
            Control::PauseOrPlay => *playing_since = (!was_playing).then(Instant::now),
            Control::Step => return replay.step(),
            Control::Skip => return replay.advance(replay.length()),
        }
        Vec::new()
    }

    /// Keeps the screen's account of the source current.
    pub fn describe(&self, shown: &mut app::SourceInfo) {
        match self {
            Self::Cluster { driver, .. } => {
                let context = driver.cluster().context();
                context.clone_into(&mut shown.context);
                let reason = || {
                    format!(
                        "Context {context} is read-only, by --readonly or the configuration, so nothing can be written."
                    )
                };
                shown.unwritable = (driver.cluster().mode() == Mode::ReadOnly).then(reason);
            }
            Self::Archive { replay, form, context, playing_since } => {
                shown.context.clone_from(context);
                shown.is_replay = replay.until_next().is_some();
                shown.unwritable =
                    Some(format!("This is a {form}: there is no cluster behind it, so nothing can be written."));
                let place = format!(" {}/{} s", replay.elapsed().as_secs(), replay.length().as_secs());
                let place = match (form, shown.is_replay, playing_since) {
                    (ArchiveKind::Dump, ..) => String::new(),
                    (_, false, _) => ", ended".to_owned(),
                    (_, true, None) => format!("{place}, paused"),
                    (_, true, Some(_)) => place,
                };
                shown.label = Some(Line::new(Role::Info, format!("{form}{place}")));
            }
        }
    }
}
