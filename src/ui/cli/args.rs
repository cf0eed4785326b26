//! The arguments as typed. Each command has its own beside its code.

use std::path::PathBuf;

use anyhow::{bail, ensure};

use super::{completion, crds, diff, fields, record, timeline, tree, ui, why, write};
use crate::io::cluster;
use crate::model::object::Selector;

const EXAMPLES: &str = "\
Examples:
  kubectl operand --demo                       Look around a recording; needs no cluster
  kubectl operand -A                           Every operator's resources, the worst first
  kubectl operand kafka/main -n data           Inspect one resource and its family
  kubectl operand why kafka/main -n data       Print the root cause
  kubectl operand timeline kafka/main -n data  Tell what changed, and when
  kubectl operand why -f release/ -A           Will this upgrade fail?

Exit status: 0 done or nothing found, 1 differences or findings, 2 failure or refused write.";

/// Finds why an operator's update failed, and fixes it safely. With no command, opens the inspector.
#[derive(clap::Parser)]
#[command(name = "kubectl-operand", bin_name = "kubectl operand", version, after_help = EXAMPLES, max_term_width = 110)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub ui: ui::UiArgs,
    #[command(flatten)]
    pub global: Global,
}

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Name the root cause of a failed update
    Why(why::WhyArgs),
    /// Show a resource's family: what it owns, marks and needs
    Tree(tree::TreeArgs),
    /// Show who manages each field of an object
    Fields(fields::FieldsArgs),
    /// Compare desired state with the live objects
    Diff(diff::DiffArgs),
    /// Tell what changed in a resource, its operator and its CRD, and when
    Timeline(timeline::TimelineArgs),
    /// Check CRDs for version and schema drift
    Crds(crds::CrdsArgs),
    #[command(flatten)]
    Write(write::WriteCommand),
    /// Save a family or a namespace as it changes, for --from
    Record(record::RecordArgs),
    /// Set up completion for kubectl or a shell
    Completion(completion::CompletionArgs),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
    /// For `why` and `crds`
    Markdown,
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Common options")]
pub(super) struct Global {
    /// The namespace, in place of the context's
    #[arg(short, long, global = true, overrides_with = "namespace")]
    pub namespace: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long, global = true)]
    pub all_namespaces: bool,
    /// Only resources with these labels
    #[arg(short = 'l', long, global = true)]
    pub selector: Option<Selector>,
    /// How a command prints its result
    #[arg(short, long, global = true, value_enum, default_value_t, ignore_case = true, value_name = "FORMAT")]
    pub output: Format,
    /// Read a dump or a recording instead of a cluster
    #[arg(long, global = true, value_name = "PATH")]
    pub from: Option<PathBuf>,
    /// Read the built-in recording instead of a cluster
    #[arg(long, global = true, conflicts_with = "from")]
    pub demo: bool,
    /// Refuse every write
    #[arg(long, global = true)]
    pub readonly: bool,
    /// Use no project files, built in or your own. This implies --readonly
    #[arg(long, global = true)]
    pub no_projects: bool,
    /// Do not mask Secret values
    #[arg(long, global = true)]
    pub show_secrets: bool,
    /// The colours: a built-in theme's name, or one of yours
    #[arg(long, global = true, value_name = "NAME")]
    pub theme: Option<String>,
    #[command(flatten)]
    pub connection: cluster::Flags,
}

/// `TYPE`, `TYPE/NAME` or `TYPE NAME`.
#[derive(Clone, Default, clap::Args)]
pub(super) struct TargetArgs {
    /// A kind in any spelling that kubectl takes, and a name after a slash or a space
    #[arg(id = "target", value_name = "TYPE[/NAME]", num_args = 0..=2)]
    pub words: Vec<String>,
}

impl TargetArgs {
    /// The kind as spelled, and the name.
    pub fn split(&self) -> anyhow::Result<Option<(&str, Option<&str>)>> {
        let (kind, name) = match self.words.as_slice() {
            [] => return Ok(None),
            [word] => word.split_once('/').map_or((word.as_str(), None), |(kind, name)| (kind, Some(name))),
            [kind, name] if !kind.contains('/') => (kind.as_str(), Some(name.as_str())),
            _ => bail!("name one resource, as TYPE/NAME or TYPE NAME"),
        };
        ensure!(
            name.is_none_or(|name| !name.is_empty() && !name.contains('/')),
            "name one resource, as TYPE/NAME or TYPE NAME"
        );
        Ok(Some((kind, name)))
    }
}
