//! `record`: the reasoning of every screen, run under watches, with the store's events written down.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use jiff::Timestamp;

use super::args::Global;
use super::session::Session;
use super::why::SubjectArgs;
use super::{Outcome, logs, output};
use crate::analysis::desired::{self, Manifests};
use crate::analysis::diagnose::{self, Inputs, Report, Scope};
use crate::analysis::store::{StoreEvent, View};
use crate::io::archive::recording::{Header, Interest, Masked, Masker, Milestone, Recorder, Sieve};
use crate::io::archive::{Archive, FileRole};
use crate::io::cluster::Flags;
use crate::ui::present::escape;

/// While answers are on their way, what is needed cannot be told. Events wait for them this long at most.
const PATIENCE: Duration = Duration::from_secs(5);

const EXAMPLES: &str = "\
Examples:
  kubectl operand record main.jsonl.gz kafka/main -n data     One family, for ten minutes or until Ctrl-C
  kubectl operand record data.jsonl.gz -n data --watch-for 0  A namespace, as it is now
  kubectl operand --from main.jsonl.gz                        Replay it";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct RecordArgs {
    /// The recording to write: gzipped JSON Lines. It must not exist yet
    file: PathBuf,
    #[command(flatten)]
    subject: SubjectArgs,
    /// How long to record
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = Flags::duration)]
    watch_for: Duration,
}

pub(super) async fn run(mut args: RecordArgs, global: &Global) -> anyhow::Result<Outcome> {
    ensure!(!global.show_secrets, "a recording never holds Secret values: leave out --show-secrets");
    let mut session = Session::open(global).await?;
    let context = session.cluster()?.context().to_owned();
    let (sender, events) = mpsc::channel();
    session.tap = Box::new(move |at, event| drop(sender.send((at, event.clone()))));

    // Standard input can be read only once, so the logs are judged from the excerpts that are kept.
    let files = args.subject.logs.files()?;
    args.subject.logs = args.subject.logs.without_files();
    let (scope, given) = args.subject.resolve(&mut session).await?;
    let inputs =
        Inputs { manifests: given.manifests, operator: given.operator, ..logs::of_files(&files, Timestamp::now())? };
    let target = scope.target().cloned();
    if let Some(key) = &target {
        ensure!(!session.settle(|view| view.get(key).is_absent()).await, "{key} not found");
    }
    let namespace = target.as_ref().and_then(|key| key.namespace.as_deref()).or(session.namespace.as_deref());
    let namespace = namespace.map(String::from);
    let mut sifter = Sifter {
        masker: Masker::new(&inputs.manifests, &files),
        sieve: Sieve::new(
            Interest { scope: scope.clone(), namespace: namespace.clone() },
            inputs.manifests.clone(),
            files,
        ),
        events,
    };

    let name = escape(&args.file.display().to_string()).into_owned();
    let file = create(&args.file).with_context(|| format!("cannot create {name}"))?;
    let recorded = async {
        let mut stop = std::pin::pin!(interrupted());
        let is_provisional = tokio::select! {
            is_provisional = session.watch_for(Duration::ZERO, |view| sifter.look(view)) => Some(is_provisional),
            () = &mut stop => None,
        };
        let mut header = Header { context, namespace, target, ..Header::default() };
        match &scope {
            Scope::Namespace { selector, .. } => header.selector = selector.clone(),
            Scope::Release { .. } => header.release = true,
            Scope::Resource(_) | Scope::Family(_) | Scope::Kind(_) => {}
        }
        let mut tape = Tape::start(file, header, sifter)?;
        // `why` would wait for a controller to react, and must find the same on the recording.
        let duration = is_provisional.map_or(Duration::ZERO, |is_provisional| {
            args.watch_for.max(diagnose::REACTION.unsigned_abs() * u32::from(is_provisional))
        });
        if !duration.is_zero() {
            output::note(&format!("Recording to {name} for {}s. Ctrl-C ends it early.", duration.as_secs()));
            tape.follow(&mut session, duration, stop).await?;
        }
        tape.finish()
    };
    let changes = recorded.await.with_context(|| format!("cannot write {name}"))?;

    let archive = Archive::open(&args.file)?;
    let live = diagnose::why(&session.store().view(archive.end), &scope, &inputs);
    output::aside(output::unchecked(&live.unchecked))?;
    for alarm in alarms(&live).symmetric_difference(&alarms(&replay(&archive, &scope, &session.home)?)) {
        output::note(&escape(&format!("warning: the cluster and the recording disagree about {alarm}")));
    }
    output::note(&format!("Saved {name}, with {changes} changes. Open it with --from."));
    Ok(Outcome::Clean)
}

/// What a reader will be told. A finding may rest on the very value that is masked.
fn replay(archive: &Archive, scope: &Scope, home: &str) -> anyhow::Result<Report> {
    let store = archive.store();
    let files = archive.files.iter().filter(|file| file.role == FileRole::Manifests);
    let files: Vec<_> = files.map(|file| desired::ManifestFile::new(&file.name, &file.text)).collect();
    let manifests = Manifests::new(&files, store.catalog(), home);
    let inputs = Inputs { manifests, ..logs::of_files(&archive.files, archive.end)? };
    Ok(diagnose::why(&store.view(archive.end), scope, &inputs))
}

fn alarms(report: &Report) -> BTreeSet<String> {
    let alarms = report.findings.iter().filter(|finding| finding.is_alarm());
    alarms.map(|finding| format!("{} on {}", finding.code, finding.object)).collect()
}

/// Readable by its owner alone, who decides whom to pass it on to.
fn create(path: &Path) -> io::Result<fs::File> {
    let mut options = fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)
}

async fn interrupted() {
    #[cfg(unix)]
    if let Ok(mut terminate) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()) {
        return tokio::select! {
            _ = terminate.recv() => {}
            Ok(()) = tokio::signal::ctrl_c() => {}
        };
    }
    tokio::signal::ctrl_c().await.ok();
}

/// The events that the session has seen, on their way to being safe to pass on.
struct Sifter {
    events: mpsc::Receiver<(Timestamp, StoreEvent)>,
    sieve: Sieve,
    masker: Masker,
}

impl Sifter {
    /// Says whether a change is too recent to be judged.
    fn look(&mut self, view: &View) -> bool {
        let look = self.sieve.look(view);
        self.sieve.note(&look);
        self.masker.note(&look);
        look.is_provisional()
    }

    fn take(&mut self, now: Timestamp) -> impl Iterator<Item = (Timestamp, Masked)> {
        let events: Vec<_> = self.events.try_iter().collect();
        events.iter().for_each(|(_, event)| self.masker.learn(event));
        let events = self.sieve.sift(events, now);
        events.iter().for_each(|(_, event)| self.masker.learn_releases(event));
        events.into_iter().filter_map(|(at, event)| Some((at, self.masker.event(event, &self.sieve)?)))
    }
}

struct Tape {
    sifter: Sifter,
    recorder: Recorder<fs::File>,
    written: Instant,
    changes: usize,
}

impl Tape {
    /// Writes the opening state, which also tells what is needed of the files.
    fn start(file: fs::File, header: Header, mut sifter: Sifter) -> io::Result<Self> {
        let now = Timestamp::now();
        let events: Vec<_> = sifter.take(now).collect();
        let files = sifter.sieve.files().into_iter().map(|file| sifter.masker.file(file)).collect();
        let mut recorder = Recorder::new(file, &Header { files, ..header })?;
        events.iter().try_for_each(|(at, event)| recorder.event(*at, event))?;
        recorder.mark(now, Milestone::Ready)?;
        Ok(Self { sifter, recorder, written: Instant::now(), changes: 0 })
    }

    /// Keeps the file current, after each pass of reasoning.
    async fn follow(&mut self, session: &mut Session, duration: Duration, stop: impl Future) -> io::Result<()> {
        let (ended, mut end) = tokio::sync::mpsc::channel(1);
        let pass = |view: &View| {
            self.sifter.look(view);
            if view.is_unsettled() && self.written.elapsed() < PATIENCE || ended.capacity() == 0 {
                return;
            }
            let written = self.write();
            if written.is_err() || self.recorder.is_full() {
                ended.try_send(written).ok();
            }
        };
        tokio::select! {
            () = session.watch_for(duration, pass) => {}
            _ = stop => {}
            Some(written) = end.recv() => {
                written?;
                output::note("The recording has reached the largest size that --from opens, and ends here.");
            }
        }
        end.try_recv().unwrap_or(Ok(()))
    }

    fn write(&mut self) -> io::Result<()> {
        let now = Timestamp::now();
        for (at, event) in self.sifter.take(now) {
            self.changes += usize::from(event.is_change());
            self.recorder.event(at, &event)?;
        }
        self.written = Instant::now();
        self.recorder.mark(now, Milestone::Clock)
    }

    /// Gives the number of changes.
    fn finish(mut self) -> io::Result<usize> {
        self.write()?;
        self.recorder.finish(Timestamp::now())?.sync_all()?;
        Ok(self.changes)
    }
}
