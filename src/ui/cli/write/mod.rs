//! The commands that write.

mod confirm;
mod repair;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
pub(super) use confirm::{Answers, carry_out};
use jiff::Timestamp;
use serde_json::Value;

use super::args::{Global, TargetArgs};
use super::session::Session;
use super::{Outcome, output};
use crate::analysis::desired::{self, Manifest};
use crate::analysis::plan::{Intent, PatchType, some_of};
use crate::io::archive::manifests::{self, ManifestUse};
use crate::io::cluster::write::Writer;
use crate::model::object::{ObjectKey, age};
use crate::model::yaml;
use crate::ui::present::{Line, Role};

#[derive(clap::Subcommand)]
pub(super) enum WriteCommand {
    /// Change some fields of an object, after a review
    Patch(PatchArgs),
    /// Apply whole manifests, after a review
    Apply(ApplyArgs),
    /// Take back the last write, with its fields' managers
    Undo(UndoArgs),
    /// Recreate, restore, migrate, pause and other repairs, each after a review
    Repair(repair::RepairArgs),
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum PatchTypeFlag {
    /// Merges lists by their keys, in custom resources too
    Strategic,
    /// Replaces whole lists
    Merge,
    /// A list of operations
    Json,
}

#[derive(clap::Args)]
pub(super) struct PatchArgs {
    #[command(flatten)]
    target: TargetArgs,
    /// The patch, in JSON or YAML
    #[arg(short, long, required_unless_present = "patch_file", allow_hyphen_values = true)]
    patch: Option<String>,
    /// A file that holds the patch
    #[arg(long, conflicts_with = "patch", value_name = "FILE")]
    patch_file: Option<PathBuf>,
    /// How the patch is read
    #[arg(long = "type", value_enum, default_value = "strategic", ignore_case = true, value_name = "TYPE")]
    kind: PatchTypeFlag,
    #[command(flatten)]
    answers: Answers,
}

#[derive(clap::Args)]
pub(super) struct ApplyArgs {
    #[command(flatten)]
    files: manifests::ManifestArgs,
    /// The manager to apply as, in place of each object's own
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    field_manager: Option<String>,
    /// Take the fields that other managers hold
    #[arg(long)]
    force_conflicts: bool,
    #[command(flatten)]
    answers: Answers,
}

#[derive(clap::Args)]
pub(super) struct UndoArgs {
    /// Which write, as --list numbers them
    #[arg(default_value = "1")]
    number: std::num::NonZeroUsize,
    /// Show the writes that the journal holds, the newest first
    #[arg(long, conflicts_with = "number")]
    list: bool,
    #[command(flatten)]
    answers: Answers,
}

pub(super) async fn run(command: WriteCommand, global: &Global) -> anyhow::Result<Outcome> {
    let mut session = Session::open(global).await?;
    let cluster = session.cluster()?.clone();
    let (intent, answers) = match command {
        WriteCommand::Patch(args) => (patch(&session, &args)?, args.answers),
        WriteCommand::Apply(args) => {
            let manifests = load(&session, global, &args.files)?.into_iter().map(placed).collect();
            (
                Intent::Apply { manifests, manager: args.field_manager, force_conflicts: args.force_conflicts },
                args.answers,
            )
        }
        WriteCommand::Undo(args) if args.list => return list(&Writer::new(cluster), global).await,
        WriteCommand::Undo(args) => (Intent::Undo { skip: args.number.get() - 1 }, args.answers),
        WriteCommand::Repair(args) => (Intent::Repair(args.repair(&mut session, global).await?), args.answers),
    };
    carry_out(&mut session, global, &answers, intent, None).await
}

/// The one object that the arguments name, and its version if they name that. A write never searches for its object.
fn named(session: &Session, args: &TargetArgs) -> anyhow::Result<(ObjectKey, Option<String>)> {
    let target =
        session.target(args)?.filter(|target| target.name.is_some()).context("name a resource, as TYPE/NAME")?;
    ensure!(session.selector.is_empty(), "a write names its object: leave out -l");
    Ok((session.place(&target).context("a write is to one namespace: pass -n in place of -A")?, target.version))
}

fn patch(session: &Session, args: &PatchArgs) -> anyhow::Result<Intent> {
    let (object, version) = named(session, &args.target)?;
    let bytes = match &args.patch_file {
        Some(path) => std::fs::File::open(path)
            .and_then(manifests::read)
            .with_context(|| format!("cannot read {}", path.display()))?,
        None => args.patch.as_deref().unwrap_or_default().as_bytes().into(),
    };
    let mut documents =
        yaml::documents(&bytes).into_iter().collect::<Result<Vec<_>, _>>().context("cannot read the patch")?;
    let patch =
        documents.pop().filter(|_| documents.is_empty()).context("the patch must be one JSON or YAML document")?;
    patch.warnings.iter().for_each(|warning| output::note(&format!("warning: the patch: {warning}")));
    let kind = match args.kind {
        PatchTypeFlag::Strategic => PatchType::Strategic,
        PatchTypeFlag::Merge => PatchType::Merge,
        PatchTypeFlag::Json => PatchType::Json,
    };
    Ok(Intent::Patch { object, version, kind, patch: Arc::new(patch.value) })
}

/// The manifests to write. One that cannot be read stops all of them.
fn load(session: &Session, global: &Global, files: &manifests::ManifestArgs) -> anyhow::Result<Vec<Manifest>> {
    ensure!(!files.is_empty(), "name the manifests with -f or -k");
    let manifests = session.manifests(files, ManifestUse::Write)?;
    if let passed @ 1.. = files.passed_over() {
        let passed = crate::ui::present::count(passed, "file");
        super::output::note(&format!(
            "warning: {passed} passed over, as by kubectl: subfolders need -R, and extensions lower case"
        ));
    }
    ensure!(!manifests.has_broken(), "nothing was written, since not every manifest could be read");
    let is_selected =
        |manifest: &&Manifest| session.selector.accepts(|label| manifest.value["metadata"]["labels"][label].as_str());
    let selected: Vec<_> = manifests.iter().filter(is_selected).cloned().collect();
    ensure!(!selected.is_empty(), "there is no manifest to write");
    for Manifest { key, .. } in &selected {
        if let (Some(own), Some(asked)) = (&key.namespace, &global.namespace) {
            ensure!(**own == *asked || asked.is_empty(), "{key} is not in namespace {asked}, which -n names");
        }
    }
    Ok(selected)
}

fn placed(manifest: Manifest) -> Arc<Value> {
    Arc::new(desired::placed(&manifest.value, &manifest.key))
}

async fn list(writer: &Writer, global: &Global) -> anyhow::Result<Outcome> {
    let past = writer.past().await?;
    let json: Vec<_> = past.iter().map(|write| write.as_ref().ok()).collect();
    output::result(global, &serde_json::json!({"writes": json}), || {
        let row = |(number, write): (usize, &anyhow::Result<crate::io::cluster::write::Past>)| match write {
            Ok(write) => Line::new(Role::Strong, format!("{number:>3}  "))
                .and(Role::Dim, format!("{:>4} ago  ", age(write.at, Timestamp::now())))
                .and(Role::Plain, format!("{}: {}", write.title, some_of(&write.objects)))
                .and(Role::Warning, if write.confirmed { "" } else { "  (no answer was seen)" })
                .and(Role::Warning, if write.undoable { "" } else { "  (cannot be undone)" }),
            Err(error) => Line::new(Role::Strong, format!("{number:>3}  ")).and(Role::Error, error.to_string()),
        };
        let empty = past.is_empty().then(|| Line::new(Role::Plain, "The journal has no write to this cluster."));
        (1..).zip(&past).map(row).chain(empty).collect()
    })?;
    Ok(Outcome::Clean)
}
