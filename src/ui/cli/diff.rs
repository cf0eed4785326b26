//! `diff`: desired state against the live objects.

use std::sync::Arc;

use anyhow::{bail, ensure};
use serde_json::json;

use super::args::{Format, Global, TargetArgs};
use super::logs::LogArgs;
use super::session::{Session, Target};
use super::{Outcome, output};
use crate::analysis::desired::{self, Comparison, DiffSurvey, Manifest, Manifests};
use crate::analysis::diagnose::{self, Inputs, Scope};
use crate::analysis::drift;
use crate::analysis::family::{Family, OwnerIndex, Reach};
use crate::analysis::store::{Query, Unchecked, View};
use crate::io::archive::chart::ChartArgs;
use crate::io::archive::manifests::{self, ManifestUse};
use crate::model::object::{GroupKind, ObjectKey, Selector};
use crate::ui::present::diff::{self, Layout};
use crate::ui::present::{Line, Role, count, release};

/// For two columns in a file or a pipe.
const PLAIN_WIDTH: usize = 160;

#[derive(clap::Args)]
pub(super) struct DiffArgs {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    manifests: manifests::ManifestArgs,
    #[command(flatten)]
    chart: ChartArgs,
    #[command(flatten)]
    logs: LogArgs,
    /// The manager to apply as, in place of the one that applied the object
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    field_manager: Option<String>,
    /// Compare the named object alone, with each of its sources
    #[arg(long, requires = "target")]
    all_sources: bool,
    /// Show live and desired in two columns
    #[arg(short = 'y', long)]
    side_by_side: bool,
    /// Show every line of a release, with no CRD or label folded
    #[arg(long)]
    all_changes: bool,
}

/// What is compared.
enum DiffScope {
    Files,
    Namespace(Option<String>),
    Family(ObjectKey),
    Families(Vec<ObjectKey>, Query),
    Sources(ObjectKey),
}

pub(super) async fn run(mut args: DiffArgs, global: &Global) -> anyhow::Result<Outcome> {
    ensure!(!(args.logs.reads_stdin() && args.manifests.reads_stdin()), "only one of the inputs can be standard input");
    let mut session = Session::open(global).await?;
    session.render(&args.chart, &mut args.manifests, global).await?;
    let mut manifests = session.manifests(&args.manifests, ManifestUse::Read)?;
    if manifests.release().is_some() {
        // Helm makes these anew for each run, so there is nothing to compare them with.
        manifests =
            manifests.only(|manifest| drift::hook_events(manifest).is_none() || manifest.key.kind == GroupKind::crd());
    }
    let scope = match session.target(&args.target)? {
        Some(target) => scope(&mut session, &target, &manifests, args.all_sources).await?,
        None if manifests.is_empty() => {
            ensure!(session.selector.is_empty(), "-l needs a kind, or files to choose from");
            DiffScope::Namespace(session.namespace.clone())
        }
        None => {
            let is_chosen = |manifest: &Manifest| {
                session.selector.accepts(|key| manifest.value["metadata"]["labels"][key].as_str())
            };
            manifests = manifests.only(is_chosen);
            ensure!(!manifests.is_empty(), "no manifest has the labels {}", session.selector);
            DiffScope::Files
        }
    };
    let manager = args.field_manager.as_deref();
    let inputs = Inputs { manifests: manifests.clone(), ..args.logs.inputs(&mut session).await? };
    let is_release = matches!(scope, DiffScope::Files) && session.selector.is_empty();
    let reason = |view: &View| {
        let deleted = if is_release { drift::deleted(view, &manifests) } else { Vec::new() };
        (with_derived(view, &scope, &inputs, manager), deleted)
    };
    let ((survey, gaps), deleted) = session.settle(reason).await;
    let unchecked: Vec<_> = survey.unchecked.iter().cloned().chain(gaps).collect();
    let is_listed = |comparison: &&Arc<Comparison>| args.all_sources || comparison.is_notable();
    let json = || {
        json!({
            "compared": survey.count(|_| true),
            "withoutSource": survey.sourceless,
            "diffs": survey.comparisons.iter().filter(is_listed).map(|comparison| release::to_json(comparison)).collect::<Vec<_>>(),
            "deleted": deleted.iter().map(|object| object.reference()).collect::<Vec<_>>(),
            "problems": manifests.problems(),
            "unchecked": unchecked,
        })
    };
    let layout =
        if args.side_by_side { Layout::SideBySide(output::columns().unwrap_or(PLAIN_WIDTH)) } else { Layout::Unified };
    output::result(global, &(global.output == Format::Json).then(json), || {
        let mut lines = match scope {
            DiffScope::Sources(_) if !survey.comparisons.is_empty() => {
                let each = survey.comparisons.iter().map(|comparison| diff::comparison(comparison, layout));
                each.collect::<Vec<_>>().join(&Line::blank())
            }
            DiffScope::Files => release::survey(&survey, &deleted, layout, args.all_changes),
            _ => diff::survey(&survey, layout),
        };
        lines.extend(left_out(&survey, &scope, &manifests).map(|text| Line::new(Role::Dim, text).hanging(2)));
        let is_unapplied =
            |it: &Arc<Comparison>| it.is_notable() && manifests.get(it.key()).is_some_and(Manifest::is_in_crds_folder);
        if survey.comparisons.iter().any(is_unapplied) {
            lines.push(Line::prose(
                Role::Warning,
                "helm upgrade does not apply the CRDs in a chart's crds/: apply them first.",
            ));
        }
        lines.extend(output::unchecked(&unchecked));
        lines
    })?;
    if survey.unread > 0 {
        bail!("{} could not be read", count(survey.unread, "object"));
    }
    Ok(match !deleted.is_empty() || survey.comparisons.iter().any(|comparison| comparison.is_alarm()) {
        _ if manifests.has_broken() => Outcome::Failed,
        true => Outcome::Found,
        false => Outcome::Clean,
    })
}

async fn scope(
    session: &mut Session,
    target: &Target,
    manifests: &Manifests,
    all_sources: bool,
) -> anyhow::Result<DiffScope> {
    // An object that is only in the files so far can be named too.
    let mut keys: Vec<_> = match session.place(target).filter(|key| manifests.get(key).is_some()) {
        Some(key) => vec![key],
        None => session.objects(target).await?.iter().map(|object| object.key.clone()).collect(),
    };
    Ok(match (keys.pop_if(|_| target.name.is_some()), all_sources) {
        (Some(key), true) => DiffScope::Sources(key),
        (Some(key), false) => DiffScope::Family(key),
        (None, true) => bail!("--all-sources needs one object, as TYPE/NAME"),
        (None, false) => DiffScope::Families(keys, session.query(target)),
    })
}

/// Adds what nothing stores. The diagnosis behind that reads far more than a diff needs, so its gaps are left out.
fn with_derived(
    view: &View,
    scope: &DiffScope,
    inputs: &Inputs,
    manager: Option<&str>,
) -> (DiffSurvey, Vec<Unchecked>) {
    let (mut survey, gaps) = (survey(view, scope, &inputs.manifests, manager), view.unchecked());
    let judged = match scope {
        DiffScope::Files => return (survey, gaps),
        DiffScope::Family(key) | DiffScope::Sources(key) => Scope::Resource(key.clone()),
        DiffScope::Families(_, query) => Scope::Kind(query.clone()),
        DiffScope::Namespace(namespace) => {
            Scope::Namespace { namespace: namespace.clone(), selector: Selector::default() }
        }
    };
    let (_, derived) = diagnose::why_and_pending(view, &judged, inputs);
    if let DiffScope::Sources(key) = scope {
        survey.comparisons.extend(derived.into_iter().filter(|comparison| comparison.key() == key));
        return (survey, gaps);
    }
    (survey.with(&derived), gaps)
}

fn survey(view: &View, scope: &DiffScope, manifests: &Manifests, manager: Option<&str>) -> DiffSurvey {
    match scope {
        DiffScope::Files => desired::files(view, manifests, manager),
        DiffScope::Namespace(namespace) => desired::everything(view, namespace.as_deref(), manager),
        DiffScope::Family(key) => desired::family(view, &Family::of(view, key), manifests, manager),
        DiffScope::Families(keys, query) => {
            let index = OwnerIndex::survey(view, query.namespace.as_deref(), Reach::AllFamilies);
            let families: Vec<_> = keys.iter().map(|key| index.family(view, key)).collect();
            desired::objects(view, families.iter().flat_map(Family::objects), manifests, manager)
        }
        DiffScope::Sources(key) => {
            let sources = desired::sources(view, key, manifests);
            let comparisons: Vec<_> =
                sources.iter().flat_map(|desired| desired::compare(view, desired, manager)).collect();
            DiffSurvey { unread: usize::from(comparisons.len() < sources.len()), comparisons, ..DiffSurvey::default() }
        }
    }
}

/// Says what a family's comparison leaves out: files that are not about it, or members with no source.
fn left_out(survey: &DiffSurvey, scope: &DiffScope, manifests: &Manifests) -> Option<String> {
    let compared = survey.comparisons.iter().filter(|comparison| manifests.get(comparison.key()).is_some()).count();
    match manifests.iter().len().saturating_sub(compared + survey.unread) {
        _ if !matches!(scope, DiffScope::Family(_) | DiffScope::Families(..)) => None,
        0 if manifests.is_empty() && survey.sourceless > 0 && !survey.comparisons.is_empty() => Some(format!(
            "Not compared: {} with no desired state in the cluster. Pass manifests with -f.",
            count(survey.sourceless, "member")
        )),
        0 => None,
        others => Some(format!(
            "Not compared: {} outside the family. Name no resource to compare them all.",
            count(others, "manifest")
        )),
    }
}
