//! `tree`: a resource's family.

use serde::Serialize;

use super::args::{Global, TargetArgs};
use super::logs::LogArgs;
use super::session::Session;
use super::{Outcome, output};
use crate::analysis::diagnose::{self, Inputs, Scope, Verdict};
use crate::analysis::family::{Family, Link, Member};
use crate::analysis::finding::Finding;
use crate::analysis::store::{Catalog, Lookup, Unchecked, View};
use crate::io::archive::manifests::{ManifestArgs, ManifestUse};
use crate::model::fields::FieldPath;
use crate::model::object::{Health, ObjectRef};
use crate::ui::present::diagnosis::{self, Diagnosis};
use crate::ui::present::{Line, Role, findings, tree};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubectl operand tree kafka/main -n data\n  kubectl operand tree pod main-0 -n data -o json"
)]
pub(super) struct TreeArgs {
    #[command(flatten)]
    target: TargetArgs,
}

#[derive(Serialize)]
struct Tree<'a> {
    members: Vec<MemberOutput<'a>>,
    unchecked: &'a [Unchecked],
}

/// Members are listed flat, in the order of the tree, since a chain of owners can be deeper than JSON readers go.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct MemberOutput<'a> {
    #[serde(flatten)]
    object: ObjectRef,
    depth: usize,
    link: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    convention: Option<&'static str>,
    /// `found`, `missing`, or why it is unknown.
    presence: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    health: Option<&'a Health>,
    /// Why it, or its operator, does no work, whatever its status says.
    #[serde(skip_serializing_if = "Option::is_none")]
    operator_down: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    repeat: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    needed_by: Vec<NeedOutput<'a>>,
}

#[derive(Serialize)]
struct NeedOutput<'a> {
    object: ObjectRef,
    field: &'a FieldPath,
    optional: bool,
}

pub(super) async fn run(args: TreeArgs, global: &Global) -> anyhow::Result<Outcome> {
    let mut session = Session::open(global).await?;
    let key = match session.target(&args.target)?.and_then(|target| session.place(&target)) {
        Some(key) => key,
        None => session.object(&args.target).await?.key.clone(),
    };
    // A recording may carry manifests and logs.
    let manifests = session.manifests(&ManifestArgs::default(), ManifestUse::Read)?;
    let inputs = Inputs { manifests, ..LogArgs::default().inputs(&mut session).await? };
    let read = |view: &View| {
        let (family, unchecked) = (Family::of(view, &key), view.unchecked());
        let diagnosis = Diagnosis::of(view, &Scope::Family(&family), &inputs);
        (family, unchecked, diagnosis)
    };
    let (family, unchecked, diagnosis) = session.settle(read).await;
    if family.member(&key).is_none_or(|member| member.lookup.object().is_none()) {
        session.object(&args.target).await?;
    }
    let (report, catalog) = (&diagnosis.report, session.store().catalog());
    let members = family.members.iter().map(|member| row(member, report.outage_of(&member.key), catalog)).collect();
    let text = || {
        let notes = |member: &Member| {
            let mark = member.lookup.object().map(|object| diagnosis::mark_in(&family, Some(&diagnosis), object));
            tree::MemberNotes { mark, ..Default::default() }
        };
        let members = family.members.iter().map(|member| (member, notes(member))).collect();
        let is_marked = |finding: &&Finding| finding.is_alarm() || diagnose::outage_in(finding).is_some();
        let cause = |finding: &Finding| findings::mark(finding.severity).and(Role::Plain, &finding.summary).hanging(2);
        let causes = report.findings.iter().filter(is_marked).map(cause).collect();
        let verdict = vec![Line::blank(), findings::verdict_line(report)];
        let hint = (report.verdict != Verdict::Settled).then(|| Line::new(Role::Dim, "The command `why` says more."));
        let end = hint.into_iter().chain(output::unchecked_in_brief(&unchecked)).collect();
        [tree::lines(members, &tree::KindNames::new(catalog)), verdict, causes, end].concat()
    };
    output::result(global, &Tree { members, unchecked: &unchecked }, text)?;
    Ok(Outcome::Clean)
}

fn row<'a>(member: &'a Member, outage: Option<&'a Finding>, catalog: &Catalog) -> MemberOutput<'a> {
    let need = |need: &'a crate::analysis::family::Need| NeedOutput {
        object: catalog.reference(&need.by),
        field: &need.field,
        optional: need.optional,
    };
    MemberOutput {
        object: member.lookup.object().map_or_else(|| catalog.reference(&member.key), |object| object.reference()),
        depth: member.depth,
        link: member.link.word(),
        convention: if let Link::Marked(name) | Link::Listed(name) = member.link { Some(name) } else { None },
        presence: match &member.lookup {
            Lookup::Found(_) => "found",
            Lookup::Absent => "missing",
            Lookup::Unknown(gap) => gap.word(),
        },
        health: member.lookup.object().map(|object| &object.health),
        operator_down: outage.map(|finding| finding.summary.as_str()),
        repeat: member.repeat,
        needed_by: member.needed_by.iter().map(need).collect(),
    }
}
