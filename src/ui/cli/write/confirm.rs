//! Showing a review, asking, committing, and saying what became of the write.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use serde_json::{Value, json};

use crate::analysis::diagnose::{Fixing, Inputs};
use crate::analysis::plan::{
    self, Again, Intent, Offer, Persistence, Repair, Review, Suggested, WriteStep, Written, command,
};
use crate::analysis::store::View;
use crate::io::cluster::Cluster;
use crate::io::cluster::write::{self, Brake, Consent, End, Preview, Writer};
use crate::ui::cli::args::{Format, Global};
use crate::ui::cli::session::Session;
use crate::ui::cli::{Outcome, output};
use crate::ui::present::review::Run;
use crate::ui::present::{self, Line, Role, escape};

/// How long a write that an operator may act on is watched, unless the admin says otherwise.
const USUAL_WATCH: Duration = Duration::from_secs(3);
/// Time for a fix to come back through the watches.
const FIX_WATCH: Duration = Duration::from_millis(500);

/// Whether no write is under way, so that a signal may end the process.
static IS_IDLE: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

#[derive(Clone, Default, clap::Args)]
pub(in crate::ui::cli) struct Answers {
    /// Write without asking
    #[arg(short, long, global = true)]
    pub yes: bool,
    /// Stop at the review
    #[arg(long, global = true, num_args = 0..=1, require_equals = true, default_missing_value = "server", value_parser = ["server", "client"], hide_possible_values = true, value_name = "server")]
    pub dry_run: Option<String>,
    /// Write even if that loses data which you did not name
    #[arg(long, global = true)]
    pub force: bool,
    /// Show every line in the review, with no CRD or new object folded
    #[arg(long, global = true)]
    pub all_changes: bool,
    /// How long to watch whether the write holds [default: 3s if an operator may revert it]
    #[arg(long, global = true, value_name = "DURATION", value_parser = crate::io::cluster::Flags::duration)]
    pub watch_after: Option<Duration>,
}

/// What a run has to say. Text is printed as it comes, and JSON at the end.
struct Transcript<'a> {
    global: &'a Global,
    reviews: Vec<Value>,
    written: Vec<Written>,
    is_operated: bool,
}

impl Transcript<'_> {
    fn say(&self, lines: Vec<Line>) -> anyhow::Result<()> {
        if self.global.output == Format::Json { output::aside(lines) } else { output::lines(lines) }
    }
}

/// Reviews a write, asks, and commits it. For a finding's fix it then tells how that is getting on.
pub(in crate::ui::cli) async fn carry_out(
    session: &mut Session,
    global: &Global,
    answers: &Answers,
    intent: Intent,
    fixing: Option<(&Fixing, &Inputs)>,
) -> anyhow::Result<Outcome> {
    ensure!(global.output != Format::Markdown, "a write has no markdown form: use -o text or -o json");

    let mut account = Transcript { global, reviews: Vec::new(), written: Vec::new(), is_operated: false };
    let ended = review_and_commit(session.cluster()?, answers, intent, &mut account).await;
    let patience = answers.watch_after.unwrap_or(if account.is_operated { USUAL_WATCH } else { Duration::ZERO });
    let mut verdicts = Vec::new();
    if ended.is_ok() && !patience.is_zero() && account.written.iter().any(Written::is_watchable) {
        let judge = |view: &View| account.written.iter().map(|written| plan::verdict(view, written)).collect();
        verdicts = tokio::select! {
            verdicts = session.watch_for(patience, judge) => verdicts,
            _ = tokio::signal::ctrl_c() => Vec::new(),
        };
        let watched = account.written.iter().zip(&verdicts).filter(|(written, _)| written.is_watchable());
        account.say(watched.map(|(written, verdict)| present::review::verdict(written, verdict)).collect())?;
    }
    let is_lost = verdicts.iter().any(Persistence::is_lost);
    if let Some((fixing, inputs)) = fixing.filter(|_| ended.is_ok() && !account.written.is_empty() && !is_lost) {
        let recovery = session.watch_for(FIX_WATCH, |view| fixing.recovery(view, inputs)).await;
        account.say(recovery.iter().map(present::review::recovery).collect())?;
    }
    if global.output == Format::Json {
        let entry = |(index, it): (usize, &Written)| json!({"object": it.object, "action": it.action, "notes": it.notes, "verdict": verdicts.get(index)});
        let written: Vec<_> = account.written.iter().enumerate().map(entry).collect();
        output::json(
            &json!({"review": account.reviews, "written": written, "error": ended.as_ref().err().map(ToString::to_string)}),
        )?;
    }
    ended.map(|()| if is_lost { Outcome::Found } else { Outcome::Clean })
}

async fn review_and_commit(
    cluster: &Cluster,
    answers: &Answers,
    intent: Intent,
    account: &mut Transcript<'_>,
) -> anyhow::Result<()> {
    let flags = cluster.kubectl_flags();
    let explained = |error| explained(error, &flags);
    let mut preview = Writer::new(cluster.clone()).preview(intent).await.map_err(explained)?;
    loop {
        let review = preview.review();
        account.reviews.extend(review.steps.iter().map(step_json));
        account.is_operated |= review.effective().any(|step| step.is_operated || !step.object.key().kind.is_built_in());
        let hints = review.offers.iter().filter_map(|offer| hint(offer, &flags));
        let hints = hints.map(|hint| Line::new(Role::Dim, "Or          ").and(Role::Plain, hint).hanging(12));
        account.say(
            present::review::folded_unless(answers.all_changes, review, Run::Command)
                .into_iter()
                .chain(hints)
                .collect(),
        )?;
        let so_far = if account.written.is_empty() { "nothing was written" } else { "nothing more was written" };
        let Some(consent) = ask(review, answers).await.map_err(|error| anyhow!("{so_far}: {error}"))? else {
            return Ok(());
        };
        let total = review.effective().count();
        let write::WriteOutcome { written, end } = commit(preview, consent).await;
        account.say(present::review::written(&written))?;
        let tally = format!("{} of {total} objects were written, as listed", written.len());
        account.written.extend(written);
        preview = match end {
            End::Done => return Ok(()),
            End::Changed(preview) => *preview,
            End::Failed(error) if total > 1 => bail!("{}\n{tally}", explained(error)),
            End::Failed(error) => return Err(explained(error)),
        };
    }
}

/// The admin's consent, or none if the run ends at the review.
async fn ask(review: &Review, answers: &Answers) -> anyhow::Result<Option<Consent>> {
    if review.is_noop() {
        return Ok(None);
    }
    ensure!(
        !review.has_conflicts(),
        "other managers hold fields that it would change\n  remove them from the manifest, or take them with --force-conflicts"
    );
    let lacks_force = review.needs_force() && !answers.force;
    if answers.dry_run.is_some() {
        output::note(if lacks_force {
            "Dry run: nothing was written. The write would need --force."
        } else {
            "Dry run: nothing was written."
        });
        return Ok(None);
    }
    ensure!(
        !lacks_force,
        "it would lose data that you did not name\n  see the review's Loss lines; pass --force to accept them"
    );
    let consent = review.name_to_type().map_or(Consent::Yes, |name| Consent::Typed(name.to_owned()));
    if answers.yes {
        ensure!(
            review.again != Some(Again::Overtaken),
            "someone changed what it touches; run it again if the review above is right"
        );
        return Ok(Some(consent));
    }
    ensure!(std::io::stdin().is_terminal(), "there is no terminal to ask on; pass --yes to write");
    let name = review.name_to_type().filter(|_| review.is_destructive());
    match name {
        Some(name) => eprint!("Type {} to go on: ", escape(name)),
        None => eprint!("Write to {}? [y/N] ", escape(&review.context)),
    }
    let typed = tokio::select! {
        typed = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()) => typed?.transpose()?.unwrap_or_default(),
        _ = tokio::signal::ctrl_c() => String::new(),
    };
    let agrees =
        name.map_or_else(|| ["y", "yes"].contains(&&*typed.trim().to_lowercase()), |name| typed.trim() == name);
    ensure!(agrees, "cancelled");
    Ok(Some(consent))
}

/// The first interrupt stops between two objects, so that what was written can be told. The second gives up on that.
async fn commit(preview: Preview, consent: Consent) -> write::WriteOutcome {
    let bar = output::progress_bar("{bar:30} {pos}/{len} {wide_msg}");
    let brake = preview.brake();
    IS_IDLE.store(false, Ordering::SeqCst);
    outlast_signals(&brake);
    let interrupts = tokio::spawn(async move {
        if tokio::signal::ctrl_c().await.is_ok() {
            brake.pull();
            output::note("Stopping after the object under way. Interrupt again to leave at once.");
            tokio::signal::ctrl_c().await.ok();
            std::process::exit(130);
        }
    });
    let show = |progress: write::Progress| {
        bar.set_length(progress.total as u64);
        bar.set_position(progress.done as u64);
        bar.set_message(escape(&progress.what).into_owned());
    };
    let outcome = preview.commit(consent, show).await;
    interrupts.abort();
    IS_IDLE.store(true, Ordering::SeqCst);
    outcome
}

/// Until the write is over, a request to end stops it between two objects, and a lost terminal does not stop it.
#[cfg(unix)]
fn outlast_signals(brake: &Brake) {
    use signal_hook::consts::{SIGHUP, SIGQUIT, SIGTERM};
    for signal in [SIGHUP, SIGQUIT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, IS_IDLE.clone()).ok();
        if signal != SIGHUP {
            signal_hook::flag::register(signal, brake.flag()).ok();
        }
    }
}

#[cfg(not(unix))]
fn outlast_signals(_: &Brake) {}

fn explained(error: plan::WriteError, flags: &[String]) -> anyhow::Error {
    let hints: BTreeSet<_> = error.offers.iter().filter_map(|offer| hint(offer, flags)).collect();
    anyhow!("{error}{}", hints.iter().map(|hint| format!("\n  {hint}")).collect::<String>())
}

/// An offer, and the command that takes it up on the same cluster.
fn hint(offer: &Offer, flags: &[String]) -> Option<String> {
    let (verb, object, more) = match &offer.choice {
        Suggested::Open(_) | Suggested::Edit(..) | Suggested::Copy(_) => return Some(offer.label.clone()),
        Suggested::Write(Intent::Repair(Repair::Pause { object, switch })) => {
            ("repair pause".to_owned(), Some(object), switch.as_ref().map(|name| format!("--switch={name}")))
        }
        Suggested::Write(Intent::Repair(Repair::Recreate { object, .. })) => {
            ("repair recreate -f FILE".to_owned(), Some(object), None)
        }
        Suggested::Write(Intent::Repair(Repair::Several(repairs))) => match repairs.first()? {
            Repair::Recreate { object, .. } => ("repair expand".to_owned(), Some(object), None),
            _ => return None,
        },
        Suggested::Write(Intent::Patch { object, patch, .. }) => {
            ("patch".to_owned(), Some(object), Some(format!("--patch={patch}")))
        }
        Suggested::Write(Intent::Undo { skip }) => (format!("undo {}", skip + 1), None, None),
        Suggested::Write(_) => return None,
    };
    let name = object.map(|key| format!("{}/{}", key.kind.to_string().to_lowercase(), key.name));
    let namespace = object.and_then(|key| key.namespace.as_ref()).map(|namespace| format!("--namespace={namespace}"));
    let rest = command::quoted(name.iter().chain(&more).chain(&namespace).chain(flags).map(String::as_str));
    Some(format!("{}: kubectl operand {verb} {rest}", offer.label))
}

fn step_json(step: &WriteStep) -> Value {
    let changes = step
        .changes
        .iter()
        .map(|change| json!({"path": change.path, "before": change.before(), "after": change.after()}));
    json!({
        "object": step.object,
        "action": step.action,
        "dryRun": step.is_dry_run,
        "changes": changes.collect::<Vec<_>>(),
        "schemaChanges": step.schema_changes,
    "losses": step.losses,
        "conflicts": step.conflicts,
        "takeovers": step.takeovers,
        "cautions": step.cautions,
        "warnings": step.warnings,
        "notes": step.notes,
        "command": step.command,
        "undo": step.undo,
    })
}
