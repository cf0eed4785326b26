//! Doing what the app asked for, and bringing back what came of it.

use std::io::Write;

use super::app::Effect;
use super::source::EventSource;
use super::terminal::{self, Signal, Signals, Terminal};
use super::writing::{News, Writing};
use super::{Completed, Ui, editor};
use crate::analysis::desired::Manifests;
use crate::analysis::diagnose::Inputs;
use crate::analysis::store::{Origin, Store};
use crate::io::archive::manifests::ManifestUse;
use crate::io::cluster::write::Writer;
use crate::io::cluster::{Cluster, Flags, Mode};
use crate::io::config::Theme;
use crate::ui::present::Role;

impl Ui {
    pub(super) fn take_terminal(&mut self) -> std::io::Result<()> {
        if self.terminal.is_none() {
            self.terminal = Some(Terminal::take(self.config.mouse.unwrap_or(true))?);
            self.app.changed = true;
        }
        Ok(())
    }

    pub(super) fn signal(&mut self, signal: Signal) -> std::io::Result<()> {
        match signal {
            Signal::Interrupt => self.quitting |= self.terminal.is_some(),
            Signal::Terminate => self.quitting = true,
            #[cfg(unix)]
            Signal::Suspend => self.suspend()?,
        }
        Ok(())
    }

    /// Lets a write that is under way finish its object, so that a recreate does not end at the delete.
    pub(super) async fn finish_write(&mut self, signals: &mut Signals) {
        let Some((brake, task)) = self.commit.take().filter(|(_, task)| !task.is_finished()) else { return };
        brake.pull();
        self.terminal = None;
        writeln!(std::io::stderr(), "Stopping after the object under way. Interrupt again to leave at once.").ok();
        let interrupt = async { while signals.next().await != Signal::Interrupt {} };
        tokio::select! {
            _ = task => {}
            () = interrupt => {}
        }
    }

    fn suspend(&mut self) -> std::io::Result<()> {
        let was_ours = self.terminal.take().is_some();
        terminal::stop();
        if was_ours { self.take_terminal() } else { Ok(()) }
    }

    pub(super) fn carry_out(&mut self) -> std::io::Result<()> {
        for effect in
            std::mem::take(&mut self.app.effects).into_iter().chain(std::mem::take(&mut self.app.writing.effects))
        {
            let reports = self.reports.clone();
            let tell = move |news| drop(reports.send(Completed::Writing(news)));
            match (effect, &self.source) {
                (Effect::Quit, _) => self.quitting = true,
                (Effect::Suspend, _) => self.suspend()?,
                (Effect::Copy(text), _) => self.terminal.iter().try_for_each(|terminal| terminal.copy(&text))?,
                (Effect::Edit(text), _) => {
                    self.terminal = None;
                    std::thread::spawn(move || tell(News::Edited(editor::edit(&text))));
                }
                (Effect::Preview(serial, intent), EventSource::Cluster { writer, .. }) => {
                    let writer = writer.clone();
                    tokio::spawn(async move { tell(News::Previewed(serial, Box::new(writer.preview(intent).await))) });
                }
                (Effect::Preview(..), EventSource::Archive { .. }) => {}
                (Effect::Commit(preview, consent), _) => {
                    let brake = preview.brake();
                    let task = tokio::spawn(async move {
                        let outcome = preview.commit(consent, |progress| tell(News::Progress(progress))).await;
                        tell(News::Committed(Box::new(outcome)));
                    });
                    self.commit = Some((brake, task));
                }
                (Effect::Connect(context), _) => self.connect(context),
                (Effect::Theme(name), _) => match Theme::load(&name) {
                    Ok(theme) => self.app.look.theme = theme,
                    Err(error) => self.app.say(Role::Error, format!("{error:#}")),
                },
                (Effect::Replay(control), _) => {
                    self.source.control(control).into_iter().for_each(|(at, event)| self.app.observe(at, event));
                    self.app.workers.hurry_all();
                }
            }
        }
        Ok(())
    }

    /// A login plugin may need the terminal, so a context that has one is connected to away from the screen.
    fn connect(&mut self, context: Option<String>) {
        let flags = match (&context, &self.source) {
            (Some(context), _) => self.flags.switched_to(context),
            (None, EventSource::Cluster { driver, .. }) => driver.cluster().flags().clone(),
            (None, EventSource::Archive { .. }) => return,
        };
        let interactive = flags.has_login_plugin();
        if interactive {
            self.terminal = None;
        }
        self.app.say(Role::Info, format!("Connecting to {}…", context.as_ref().unwrap_or(&self.app.source.context)));
        let (reports, config, readonly) = (self.reports.clone(), self.config.clone(), self.readonly);
        tokio::spawn(async move {
            let mode = |context: &str| Mode::read_only_if(readonly || config.is_readonly(context));
            let connected = Cluster::connect(&flags, mode, interactive).await;
            reports.send(Completed::Connected(Box::new(flags), connected)).ok();
        });
    }

    fn switch(&mut self, flags: Flags, cluster: Cluster) {
        // A review must never be confirmed under another cluster's name.
        if self.app.writing.is_busy() {
            return self.app.say(Role::Warning, "The context was not switched, since a write had been started.");
        }
        let is_same = cluster.context() == self.app.source.context;
        if !is_same {
            cluster.namespace().clone_into(&mut self.home);
            self.app.source.home.clone_from(&self.home);
            self.app.given.namespace = self.app.given.namespace.as_ref().map(|_| self.home.clone());
            self.app.store = Store::new(Origin::Cluster);
            self.app.writing = Writing::default();
        } else {
            self.app.store.forget_feeds();
        }
        // A writer remembers how to undo writes to Secrets, in every cluster.
        let writer = match &self.source {
            EventSource::Cluster { writer, .. } => writer.clone().reconnected(cluster.clone()),
            EventSource::Archive { .. } => Writer::new(cluster.clone()),
        };
        (self.flags, self.source, self.app.notice, self.app.overlay) =
            (flags, EventSource::cluster(cluster, writer), None, None);
        self.open_source();
        if !is_same {
            self.app.refocus();
        }
        (self.app.changed, self.app.needs_changed) = (true, true);
    }

    pub(super) fn open_source(&mut self) {
        self.source.opening().into_iter().for_each(|(at, event)| self.app.observe(at, event));
        self.source.describe(&mut self.app.source);
        self.place_files();
    }

    fn place_files(&mut self) {
        let manifests = Manifests::new(&self.files, self.app.store.catalog(), &self.home);
        if let Some(problem) = manifests.problems().iter().find(|problem| problem.broken) {
            self.app.say(Role::Warning, problem.to_string());
        }
        self.app.set_inputs(Inputs { manifests, ..Inputs::clone(&self.app.given.inputs) });
    }

    pub(super) fn look_at_files(&mut self) {
        let Some(known) = self.fingerprint.take_if(|_| !self.paths.is_empty()) else { return };
        let (paths, reports) = (self.paths.clone(), self.reports.clone());
        tokio::task::spawn_blocking(move || {
            let fingerprint = paths.fingerprint();
            reports
                .send(Completed::Files(fingerprint, (fingerprint != known).then(|| paths.load(ManifestUse::Read))))
                .ok();
        });
    }

    pub(super) fn hear(&mut self, report: Completed) -> std::io::Result<()> {
        match report {
            Completed::Writing(news) => {
                let is_back = matches!(news, News::Edited(_));
                let request = self.app.writing.hear(news);
                self.app.grant(request);
                self.app.workers.hurry(super::Worker::Verdict);
                self.app.changed = true;
                if is_back {
                    self.take_terminal()?;
                }
            }
            Completed::Connected(flags, connected) => {
                if !self.app.writing.is_busy() {
                    self.take_terminal()?;
                }
                match connected {
                    Ok(cluster) => self.switch(*flags, cluster),
                    Err(error) => self.app.say(Role::Error, format!("{error:#}")),
                }
            }
            Completed::Files(fingerprint, loaded) => {
                self.fingerprint = Some(fingerprint);
                // Files that are gone must not go on being offered for `a`.
                let Some(loaded) = loaded else { return Ok(()) };
                self.files =
                    loaded.inspect_err(|error| self.app.say(Role::Error, format!("{error:#}"))).unwrap_or_default();
                self.place_files();
            }
        }
        Ok(())
    }
}
