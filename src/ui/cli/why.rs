//! `why`.

use std::time::Duration;

use anyhow::{Context, bail, ensure};

use super::args::{Format, Global, TargetArgs};
use super::session::{Session, Target};
use super::write::{self, Answers};
use super::{Outcome, logs, output};
use crate::analysis::desired::Manifests;
use crate::analysis::diagnose::{self, Fixing, Inputs, Report, Scope};
use crate::analysis::family::Family;
use crate::analysis::finding::Finding;
use crate::analysis::plan::Intent;
use crate::analysis::store::{Lookup, View};
use crate::io::archive::chart::ChartArgs;
use crate::io::archive::manifests::{self, ManifestUse};
use crate::io::archive::{Archive, ArchiveKind};
use crate::io::cluster::Flags;
use crate::model::object::{Credentials, ObjectKey};
use crate::ui::present::findings::{self, Fixer};
use crate::ui::present::tree::KindNames;
use crate::ui::present::{Line, markdown};

const EXAMPLES: &str = "\
Examples:
  kubectl operand why kafka/main -n data                      One resource and its family
  kubectl operand why kafka/main -n data --logs operator.log  With a saved log, or - for a pasted error
  kubectl operand why kafka/main -n data --watch-for 10s      Catch writers that undo each other
  kubectl operand why deploy/kafka-operator -n ops            An operator, its log and its resources
  kubectl operand why -A -o markdown                          The whole cluster, as a report
  kubectl operand why -f release/                             Will this upgrade fail?
  kubectl operand why --chart ./kafka-operator                The same for a chart, with the release's values";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct WhyArgs {
    #[command(flatten)]
    subject: SubjectArgs,
    #[command(flatten)]
    chart: ChartArgs,
    /// Watch this long first, to see fights, loops and lost fields as they happen
    #[arg(long, value_name = "DURATION", value_parser = Flags::duration)]
    watch_for: Option<Duration>,
    /// Also list the errors that were read and dismissed, each with the reason
    #[arg(long, conflicts_with = "fix")]
    explain: bool,
    /// Review the repair for the first finding that has one, and ask whether to make it
    #[arg(long)]
    fix: bool,
    /// With --fix, let an apply take the fields that other managers hold
    #[arg(long, requires = "fix")]
    force_conflicts: bool,
    #[command(flatten)]
    answers: Answers,
}

/// What to diagnose, and what to go by beside the cluster.
#[derive(clap::Args)]
#[group(skip)]
pub(super) struct SubjectArgs {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    pub files: manifests::ManifestArgs,
    #[command(flatten)]
    pub logs: logs::LogArgs,
}

impl SubjectArgs {
    pub async fn resolve(&self, session: &mut Session) -> anyhow::Result<(Scope<'static>, Inputs)> {
        ensure!(!(self.logs.reads_stdin() && self.files.reads_stdin()), "only one of the inputs can be standard input");
        let target = session.target(&self.target)?;
        let manifests = session.manifests(&self.files, ManifestUse::Read)?;
        ensure!(!manifests.has_broken(), "some manifests cannot be read, so the answer could be wrong");
        let inputs = Inputs { manifests, ..self.logs.inputs(session).await? };
        let namespace = session.namespace.clone();
        let scope = match target {
            Some(target) if target.name.is_some() => Scope::Resource(locate(session, &target).await?),
            Some(target) => Scope::Kind(session.query(&target)),
            None if self.files.is_empty() => match &session.archive {
                Some(Archive { target: Some(key), .. }) => Scope::Resource(key.clone()),
                Some(Archive { release: true, .. }) => Scope::Release { namespace },
                Some(archive) if session.selector.is_empty() => {
                    Scope::Namespace { namespace, selector: archive.selector.clone() }
                }
                _ => Scope::Namespace { namespace, selector: session.selector.clone() },
            },
            None => Scope::Release { namespace },
        };
        Ok((scope, inputs))
    }
}

/// Reads nothing where the arguments tell the place, since the object may be unreadable.
async fn locate(session: &mut Session, target: &Target) -> anyhow::Result<ObjectKey> {
    match session.place(target) {
        Some(key) => Ok(key),
        None => Ok(session.objects(target).await?.first().context("no such resource")?.key.clone()),
    }
}

pub(super) async fn run(mut args: WhyArgs, global: &Global) -> anyhow::Result<Outcome> {
    let Answers { yes, dry_run, force, .. } = &args.answers;
    ensure!(args.fix || !(*yes || *force || dry_run.is_some()), "--yes, --dry-run and --force go with --fix");
    let mut session = Session::open(global).await?;
    session.render(&args.chart, &mut args.subject.files, global).await?;
    let (scope, inputs) = args.subject.resolve(&mut session).await?;
    let inputs = Inputs { explain: args.explain, ..inputs };
    let is_recorded = is_recorded(&session, &scope);
    let reason = |view: &View| {
        if !is_recorded {
            view.doubt_sifted_lists();
        }
        (diagnose::why(view, &scope, &inputs), scope.target().map(|key| view.get(key)), view.now())
    };
    let (mut report, mut target, mut now) = match args.watch_for {
        Some(duration) => session.watch_for(duration, reason).await,
        None => session.settle(reason).await,
    };
    if report.provisional && !report.findings.iter().any(Finding::is_alarm) && session.cluster().is_ok() {
        output::note("Something changed a moment ago. Waiting a few seconds for its controller to react.");
        (report, target, now) = session.watch_for(diagnose::REACTION.unsigned_abs(), reason).await;
    }
    let is_alarming = report.findings.iter().any(Finding::is_alarm);
    if !is_alarming {
        ensure_judged(&report, scope.target().zip(target))?;
    }
    if args.fix && (is_alarming || report.findings.iter().any(|finding| finding.fix.is_some())) {
        return fix(&mut session, global, &args, &report, &inputs).await;
    }
    match global.output {
        Format::Markdown => {
            let credentials = credentials(&mut session, &inputs.manifests, &report.findings).await;
            output::lines(markdown::report(&title(&scope), &report, now, credentials))?
        }
        _ => output::result(global, &report, || {
            let kinds = KindNames::new(session.store().catalog());
            let mut lines = findings::report(&report, Fixer::Command("why --fix"), &kinds, now);
            lines.extend((!report.unchecked.is_empty()).then(Line::blank));
            let unchecked = if inputs.explain { output::unchecked } else { output::unchecked_in_brief };
            lines.into_iter().chain(unchecked(&report.unchecked)).collect()
        })?,
    }
    Ok(if is_alarming { Outcome::Found } else { Outcome::Clean })
}

/// False where a recording of some families, or of one namespace, is asked about something else.
fn is_recorded(session: &Session, scope: &Scope) -> bool {
    let Some(archive) = session.archive.as_ref().filter(|archive| archive.form != ArchiveKind::Dump) else {
        return true;
    };
    let view = session.store().view(archive.end);
    let root = |key| Family::of(&view, key).root().clone();
    match &archive.target {
        Some(recorded) => scope.target().is_some_and(|asked| root(asked) == root(recorded)),
        None => {
            let is_within = archive.namespace.is_none() || archive.namespace.as_deref() == scope.namespace();
            let is_whole = !archive.release && archive.selector.is_empty();
            match scope {
                Scope::Release { .. } => archive.selector.is_empty(),
                Scope::Namespace { selector, .. } if !archive.selector.is_empty() => {
                    is_within && *selector == archive.selector
                }
                Scope::Resource(key) if !is_whole => view.get(key).object().is_some(),
                _ => is_within && is_whole,
            }
        }
    }
}

/// Those of every object that was read, since a finding may quote one without its key.
pub(super) async fn credentials(session: &mut Session, manifests: &Manifests, findings: &[Finding]) -> Credentials {
    let held = session.store().credentials();
    markdown::credentials(held, &session.settle(|view| markdown::sources(view, findings)).await, manifests)
}

/// The finding goes to standard error, since the result of this command is the write.
async fn fix(
    session: &mut Session,
    global: &Global,
    args: &WhyArgs,
    report: &Report,
    inputs: &Inputs,
) -> anyhow::Result<Outcome> {
    let kinds = KindNames::new(session.store().catalog());
    let lines = |findings: &[Finding]| findings::lines(findings, Fixer::Command("why --fix"), &kinds);
    // Beside a real fault, the repair of something harmless would look like its cure.
    let is_alarming = report.findings.iter().any(Finding::is_alarm);
    let mut candidates = report.findings.iter().filter(|finding| finding.is_alarm() == is_alarming);
    let Some((finding, repair)) = candidates.find_map(|finding| Some((finding, finding.fix.clone()?))) else {
        output::aside(lines(&report.findings))?;
        bail!("no finding has a repair that is safe to make from here: see its next step");
    };
    let shown = Finding { fix: None, ..finding.clone() };
    output::aside(lines(&[shown]).into_iter().chain([Line::blank()]))?;
    let intent = Intent::Repair(repair);
    let intent = intent.forcing_conflicts().filter(|_| args.force_conflicts).unwrap_or(intent);
    let fixing = session.settle(|view| Fixing::of(view, finding)).await;
    write::carry_out(session, global, &args.answers, intent, Some((&fixing, inputs))).await
}

/// Finding nothing in what could not be read must not pass for a clean bill of health.
fn ensure_judged(report: &Report, target: Option<(&ObjectKey, Lookup)>) -> anyhow::Result<()> {
    if let Some(key) = &report.absent {
        bail!("{key} not found");
    }
    match (target, report.unchecked.first()) {
        (Some((key, Lookup::Unknown(gap))), _) => {
            bail!("cannot read {key}: {}", gap.failure().map_or_else(|| gap.to_string(), ToString::to_string))
        }
        (None, Some(first)) if report.checked == 0 => bail!("nothing could be checked: {} ({})", first.what, first.why),
        _ => Ok(()),
    }
}

fn title(scope: &Scope) -> String {
    let place = scope.namespace().map_or_else(|| "all namespaces".to_owned(), |name| format!("namespace {name}"));
    match (scope, scope.target()) {
        (_, Some(key)) => format!("Diagnosis of {key}"),
        (Scope::Release { .. }, _) => "Diagnosis of a release before it is applied".to_owned(),
        (Scope::Kind(query), _) => format!("Diagnosis of {} in {place}", query.kind),
        _ => format!("Diagnosis of {place}"),
    }
}
