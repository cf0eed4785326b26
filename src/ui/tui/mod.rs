//! The terminal UI. One loop owns the state, and does all of the waiting and all of the I/O.

mod app;
mod command;
mod editor;
mod effects;
mod fixes;
mod frame;
mod input;
mod inspector;
mod list;
mod menu;
mod overview;
mod paint;
mod pane;
mod prompt;
mod screen;
mod source;
mod terminal;
mod workers;
mod writing;

use std::sync::Arc;
use std::time::Duration;

use app::App;
use futures::FutureExt;
use paint::Look;
pub use screen::Place;
use screen::ScreenInputs;
use source::EventSource;
use terminal::{Signal, Signals, Terminal};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, sleep_until};
use workers::{Done, Worker};

use crate::analysis::desired::ManifestFile;
use crate::analysis::diagnose::Inputs;
use crate::analysis::store::{Origin, Store, StoreEvent};
use crate::io::archive::{Archive, manifests};
use crate::io::cluster::write::{Brake, Writer};
use crate::io::cluster::{Cluster, Flags};
use crate::io::config::{Action, Config, Theme};
use crate::model::object::Selector;
use crate::ui::present::Role;

/// Frames that no key asked for are spaced this far apart, and further while changes keep coming.
const FRAME: Duration = Duration::from_millis(25);
const BUSY_FRAME: Duration = Duration::from_millis(100);

pub enum Opening {
    Cluster(Cluster),
    Archive(Box<Archive>),
}

/// What the command line asked for.
pub struct Launch {
    pub opening: Opening,
    pub flags: Flags,
    pub readonly: bool,
    pub config: Config,
    pub theme: Theme,
    /// The namespace to look in, or none for all.
    pub namespace: Option<String>,
    /// The namespace of manifests that name none.
    pub home: String,
    pub selector: Selector,
    /// The screens to open above the overview.
    pub places: Vec<Place>,
    pub paths: manifests::ManifestArgs,
    pub files: Vec<ManifestFile>,
    pub inputs: Inputs,
}

/// What background work reports.
enum Completed {
    Writing(writing::News),
    Connected(Box<Flags>, anyhow::Result<Cluster>),
    Files(u64, Option<anyhow::Result<Vec<ManifestFile>>>),
}

struct Ui {
    app: App,
    source: EventSource,
    /// None while another program has the terminal.
    terminal: Option<Terminal>,
    reports: mpsc::UnboundedSender<Completed>,
    flags: Flags,
    readonly: bool,
    config: Arc<Config>,
    /// The last write, which may be under way.
    commit: Option<(Brake, tokio::task::JoinHandle<()>)>,
    paths: manifests::ManifestArgs,
    files: Vec<ManifestFile>,
    /// None while the files are being looked at.
    fingerprint: Option<u64>,
    /// The namespace of manifests that name none. `:ns` does not move it, so that browsing cannot redirect an apply.
    home: String,
    quitting: bool,
}

pub async fn run(launch: Launch) -> anyhow::Result<()> {
    let mut signals = Signals::listen()?;
    let (reports, inbox) = mpsc::unbounded_channel();
    let mut ui = Ui::new(launch, reports);
    let ended = serve(&mut ui, &mut signals, inbox).await;
    ui.finish_write(&mut signals).await;
    ended
}

async fn serve(
    ui: &mut Ui,
    signals: &mut Signals,
    mut inbox: mpsc::UnboundedReceiver<Completed>,
) -> anyhow::Result<()> {
    let (done, mut results) = mpsc::unbounded_channel::<Done>();
    terminal::restore_on_panic();
    ui.take_terminal()?;
    let mut clock = tokio::time::interval(Duration::from_secs(1));
    clock.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let (mut ticks, mut pace, mut next_frame) = (0u64, FRAME, Instant::now());
    // Whether something has happened since the last layout, and whether the admin is waiting for it.
    let (mut stirred, mut urgent, mut backlog) = (true, true, false);
    while !ui.quitting {
        if urgent || (stirred && Instant::now() >= next_frame) {
            pace = if !urgent && next_frame.elapsed() < pace { (pace * 2).min(BUSY_FRAME) } else { FRAME };
            ui.show()?;
            next_frame = Instant::now() + pace;
            (stirred, urgent) = (false, false);
        }
        ui.work(&done);
        let wake = ui.app.workers.next_due().into_iter().chain(stirred.then_some(next_frame)).min();
        tokio::select! {
            biased;
            signal = signals.next() => ui.signal(signal)?,
            input = input(&mut ui.terminal) => {
                // A terminal that has hung up leaves nobody to tell.
                let Ok(input) = input else { break };
                ui.app.input(&input);
                urgent = ui.app.changed;
            }
            Some(report) = inbox.recv() => {
                // An interrupt that was typed at the editor or a login prompt was not meant for us.
                if ui.terminal.is_none() && signals.next().now_or_never() == Some(Signal::Terminate) {
                    break;
                }
                ui.hear(report)?;
                urgent = ui.app.changed;
            }
            Some(result) = results.recv() => {
                urgent = result.awaited;
                ui.app.take(result);
            }
            _ = clock.tick() => {
                ticks += 1;
                ui.tick(ticks);
            }
            () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => continue,
            // A steady trickle of changes is taken in once a frame, which saves waking for each.
            events = ui.source.next(), if !stirred || pace < BUSY_FRAME || backlog => {
                backlog = events.len() >= source::BATCH || events.iter().any(|(_, event)| matches!(event, StoreEvent::Page { .. }));
                // The first rows of the list on screen, and its last, are drawn at once.
                urgent = events.iter().any(|(_, event)| match event {
                    StoreEvent::Page { query, first: true, .. } | StoreEvent::Listed { query } => ui.app.is_shown(query),
                    _ => false,
                });
                events.into_iter().for_each(|(at, event)| ui.app.observe(at, event));
            }
        }
        stirred = true;
        ui.carry_out()?;
    }
    Ok(())
}

async fn input(terminal: &mut Option<Terminal>) -> std::io::Result<crossterm::event::Event> {
    match terminal {
        Some(terminal) => terminal.input().await,
        None => std::future::pending().await,
    }
}

impl Ui {
    fn new(launch: Launch, reports: mpsc::UnboundedSender<Completed>) -> Self {
        let (source, origin, notes) = match launch.opening {
            Opening::Cluster(cluster) => {
                (EventSource::cluster(cluster.clone(), Writer::new(cluster)), Origin::Cluster, Vec::new())
            }
            Opening::Archive(archive) => (EventSource::archive(&archive), Origin::Archive, archive.notes),
        };
        let fix_key = launch.config.keys.keys(Action::Fix).first().map(ToString::to_string).unwrap_or_default();
        let given = ScreenInputs {
            namespace: launch.namespace,
            selector: launch.selector,
            inputs: launch.inputs.into(),
            fix_key,
        };
        let contexts = if origin == Origin::Cluster { launch.flags.contexts().unwrap_or_default() } else { Vec::new() };
        let shown = app::SourceInfo { contexts, home: launch.home.clone(), ..Default::default() };
        let look = Look::new(launch.theme, launch.config.ascii);
        let app =
            App::new(Store::new(origin), source.now(), given, shown, look, launch.config.keys.clone(), Theme::names());
        let mut ui = Self {
            app,
            source,
            terminal: None,
            reports,
            flags: launch.flags,
            readonly: launch.readonly,
            config: launch.config.into(),
            commit: None,
            fingerprint: Some(launch.paths.fingerprint()),
            paths: launch.paths,
            files: launch.files,
            home: launch.home,
            quitting: false,
        };
        ui.open_source();
        launch.places.into_iter().for_each(|place| ui.app.open(place));
        if !notes.is_empty() {
            ui.app.say(Role::Info, notes.join(" "));
        }
        ui
    }

    fn show(&mut self) -> std::io::Result<()> {
        self.app.now = self.source.now();
        self.source.describe(&mut self.app.source);
        let Some(terminal) = &mut self.terminal else { return Ok(()) };
        if self.app.prepare(terminal.area()?) {
            terminal.draw(|frame| self.app.draw(frame))?;
        }
        Ok(())
    }

    /// Starts the workers that are due, and tells the driver what they need.
    fn work(&mut self, done: &mpsc::UnboundedSender<Done>) {
        let mut workers = std::mem::take(&mut self.app.workers);
        workers.start(&self.app.store, self.source.now(), self.app.top().id, |worker| self.app.job(worker), done);
        self.app.workers = workers;
        if std::mem::take(&mut self.app.needs_changed) {
            self.source.want(&self.app.needs());
        }
    }

    /// Ages on screen move on, and so do the rules that depend on how long something has lasted.
    fn tick(&mut self, ticks: u64) {
        self.app.changed = true;
        self.app.workers.outdate(Worker::Tab);
        let is_provisional = self.app.top().screen.diagnosis().is_some_and(|found| found.report.provisional);
        if ticks.is_multiple_of(if is_provisional { 2 } else { 10 }) {
            self.app.workers.outdate_all();
        }
        self.look_at_files();
    }
}
