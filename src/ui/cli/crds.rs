//! `crds`.

use anyhow::{bail, ensure};

use super::args::{Format, Global};
use super::session::Session;
use super::{Outcome, output, why};
use crate::analysis::desired::Manifests;
use crate::analysis::diagnose::crds;
use crate::analysis::diagnose::crds::CrdSurvey;
use crate::analysis::finding::Finding;
use crate::io::archive::chart::ChartArgs;
use crate::io::archive::manifests::{self, ManifestUse};
use crate::model::object::GroupKind;
use crate::model::schema::Crd;
use crate::ui::present::findings::Fixer;
use crate::ui::present::{self, Line, Role, markdown};

const EXAMPLES: &str = "\
Examples:
  kubectl operand crds                     Every CRD, with its drift
  kubectl operand crds kafkas              One CRD, its versions and who writes them
  kubectl operand crds -f release/         Will this release's CRDs break what is there?
  kubectl operand crds --chart ./kafka     The same for a chart, with the installed release's values";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct CrdsArgs {
    /// A CRD's name, or its kind in any spelling that kubectl takes
    name: Option<String>,
    #[command(flatten)]
    files: manifests::ManifestArgs,
    #[command(flatten)]
    chart: ChartArgs,
    /// List every schema change, safe ones and descriptions too
    #[arg(long)]
    all_changes: bool,
}

pub(super) async fn run(mut args: CrdsArgs, global: &Global) -> anyhow::Result<Outcome> {
    ensure!(global.selector.is_none(), "crds takes no selector: a CRD concerns all of its resources");
    let mut session = Session::open(global).await?;
    session.render(&args.chart, &mut args.files, global).await?;
    let manifests = session.manifests(&args.files, ManifestUse::Read)?;
    ensure!(!manifests.has_broken(), "some manifests cannot be read, so the answer could be wrong");
    for manifest in manifests.iter().filter(|manifest| manifest.key.kind == GroupKind::crd()) {
        Crd::from_value(&manifest.value).map_err(|error| anyhow::anyhow!("{}: {error}", manifest.place()))?;
    }
    let name = args.name.as_deref().map(|spelling| crd_name(&session, spelling)).transpose()?;
    let home = session.home.clone();
    let survey = session.settle(|view| crds::survey(view, name.as_deref(), &manifests, Some(&home))).await;
    let is_alarming = survey.findings.iter().any(Finding::is_alarm);
    if !is_alarming {
        ensure_judged(&survey, &manifests)?;
    }
    match global.output {
        Format::Markdown => {
            let credentials = why::credentials(&mut session, &manifests, &survey.findings).await;
            output::lines(markdown::findings("CRD drift", &survey.findings, &survey.unchecked, credentials))?
        }
        _ => output::result(global, &survey, || text(&survey, &args, name.as_deref()))?,
    }
    Ok(if is_alarming { Outcome::Found } else { Outcome::Clean })
}

fn text(survey: &CrdSurvey, args: &CrdsArgs, name: Option<&str>) -> Vec<Line> {
    let fix = match args.files.is_empty() {
        _ if args.chart.chart.is_some() => "why --chart PATH --fix".to_owned(),
        true => format!("why {} -A --fix", name.unwrap_or("KIND")),
        false => "why -f PATH --fix".to_owned(),
    };
    let is_detailed = name.is_some() || !args.files.is_empty() || args.all_changes;
    let mut lines = match is_detailed {
        true => present::drift::detailed(survey, args.all_changes, Fixer::Command(&fix)),
        false => present::drift::overview(survey, Fixer::Command(&fix)),
    };
    let has_changes = survey.crds.iter().flat_map(|report| &report.incoming).any(|it| !it.changes.is_empty());
    let is_folded = is_detailed && has_changes && !args.all_changes;
    lines.extend(is_folded.then(|| Line::new(Role::Dim, "--all-changes lists every change.")));
    lines.extend((!survey.unchecked.is_empty()).then(Line::blank));
    lines.into_iter().chain(output::unchecked(&survey.unchecked)).collect()
}

fn crd_name(session: &Session, spelling: &str) -> anyhow::Result<String> {
    let spelling = spelling.rsplit('/').next().unwrap_or(spelling);
    match session.store().catalog().resolve(spelling) {
        Ok((resource, _)) if resource.kind.is_built_in() => bail!("{} is built in, and has no CRD", resource.kind),
        Ok((resource, _)) => Ok(resource.full_name()),
        // Discovery does not show a CRD that serves nothing, or that is only in the files.
        Err(_) if spelling.contains('.') => Ok(spelling.to_lowercase()),
        Err(error) => Err(error.into()),
    }
}

/// Finding nothing in what could not be read must not pass a release in CI.
fn ensure_judged(survey: &CrdSurvey, manifests: &Manifests) -> anyhow::Result<()> {
    let is_meant = manifests.is_empty() || manifests.release().is_some();
    ensure!(is_meant || !survey.crds.is_empty(), "the files hold no CRD and no custom resource");
    for report in &survey.crds {
        let (name, is_compared) = (&report.name, !manifests.is_empty() || survey.crds.len() == 1);
        match (&report.installed, &report.gap) {
            (None, Some(gap)) if is_compared => bail!("cannot read the CRD {name}: {gap}"),
            (None, None) if is_compared && report.incoming.is_empty() => bail!("no CRD is called {name}"),
            _ => {}
        }
    }
    Ok(())
}
