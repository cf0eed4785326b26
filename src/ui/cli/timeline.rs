//! `timeline`: what changed in a family, in its operator and in its CRD.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};

use super::args::{Global, TargetArgs};
use super::logs::LogArgs;
use super::session::Session;
use super::{Outcome, output};
use crate::analysis::diagnose::{self, Inputs, Scope};
use crate::analysis::family::Family;
use crate::analysis::store::View;
use crate::analysis::timeline::{self, ReleaseComparison, Telling};
use crate::io::cluster::Flags;
use crate::model::object::ObjectKey;
use crate::ui::present::diff::Layout;
use crate::ui::present::timeline::{self as present, Clock};

const EXAMPLES: &str = "\
Examples:
  kubectl operand timeline kafka/main -n data                   All that the cluster remembers
  kubectl operand timeline kafka/main -n data --since 2h --all  Two hours, with the routine rows
  kubectl operand timeline deploy/kafka-operator -n ops --revisions 3,7
                                                                Two revisions of its Helm release";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct TimelineArgs {
    #[command(flatten)]
    target: TargetArgs,
    /// Only what is newer than this, such as 30m or 48h
    #[arg(long, value_name = "DURATION", value_parser = Flags::duration)]
    since: Option<Duration>,
    /// Also the routine rows, and every change of each row
    #[arg(long)]
    all: bool,
    /// Compare two revisions of a Helm release
    #[arg(long, value_name = "FROM,TO", value_parser = two_numbers, conflicts_with_all = ["since", "all"])]
    revisions: Option<[u64; 2]>,
    /// With --revisions, which release, if the resource and its operator have one each
    #[arg(long, value_name = "NAME", requires = "revisions")]
    release: Option<String>,
    #[command(flatten)]
    logs: LogArgs,
}

fn two_numbers(text: &str) -> Result<[u64; 2], &'static str> {
    let numbers = text.split_once(',').and_then(|(from, to)| Some([from.parse().ok()?, to.parse().ok()?]));
    numbers.ok_or("expected two numbers, such as 3,7")
}

pub(super) async fn run(args: TimelineArgs, global: &Global) -> anyhow::Result<Outcome> {
    let mut session = Session::open(global).await?;
    let recorded = session.archive.as_ref().and_then(|archive| archive.target.clone());
    let key = match recorded.filter(|_| args.target.words.is_empty()) {
        Some(key) => key,
        None => session.object(&args.target).await?.key.clone(),
    };
    let inputs = args.logs.inputs(&mut session).await?;
    if let Some(numbers) = args.revisions {
        let comparison = session.settle(|view| compare(view, &key, &inputs, numbers, args.release.as_deref())).await?;
        let json = present::comparison_json(&comparison, session.store().catalog());
        output::result(global, &json, || present::comparison(&comparison, Layout::Unified))?;
        return Ok(Outcome::Clean);
    }
    let tell = |view: &View| {
        let (family, unread) = (Family::of(view, &key), view.unchecked());
        let report = diagnose::why(view, &Scope::Family(&family), &inputs);
        let since = args.since.and_then(|span| view.now().checked_sub(span).ok());
        let mut story =
            diagnose::story(view, &family, &report, Telling { audit: inputs.audit.as_ref(), since, all: args.all });
        story.unchecked.extend(unread);
        story
    };
    let story = session.settle(tell).await;
    let json = present::to_json(&story, session.store().catalog());
    output::result(global, &json, || present::lines(&story, Clock::Utc, " Pass --all to see them."))?;
    Ok(Outcome::Clean)
}

fn compare(
    view: &View,
    key: &ObjectKey,
    inputs: &Inputs,
    numbers: [u64; 2],
    release: Option<&str>,
) -> anyhow::Result<ReleaseComparison> {
    let family = Family::of(view, key);
    let cast = diagnose::cast(view, &family, &diagnose::why(view, &Scope::Family(&family), inputs));
    let mut histories = timeline::histories(view, &timeline::principals(view, &cast));
    let all =
        histories.iter().map(|((namespace, name), _)| format!("{namespace}/{name}")).collect::<Vec<_>>().join(", ");
    histories
        .retain(|((namespace, name), _)| release.is_none_or(|it| it == &**name || it == format!("{namespace}/{name}")));
    let ((namespace, name), history) = match histories.as_slice() {
        [only] => only,
        _ if all.is_empty() => bail!("neither {key} nor its operator is known to belong to a Helm release"),
        _ => bail!("pass --release with one of these: {all}"),
    };
    let kept = history.iter().map(|(revision, _)| revision.number.to_string()).collect::<Vec<_>>().join(", ");
    let find = |number| {
        history.iter().find(|(revision, _)| revision.number == number).cloned().with_context(|| match kept.is_empty() {
            true => format!(
                "no record of Helm release {namespace}/{name} can be read: that takes the right to list Secrets"
            ),
            false => format!("Helm release {namespace}/{name} has no revision {number}. It keeps {kept}"),
        })
    };
    timeline::compare_revisions(view, &[find(numbers[0])?, find(numbers[1])?])
        .map_err(|gap| anyhow!("cannot read {}: {}", gap.what, gap.why))
}
