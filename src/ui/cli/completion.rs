//! Tab completion, for kubectl and for shells. A completion that cannot be made in time is silently none.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches};
use clap_complete::engine::{ArgValueCompleter, CompletionCandidate};
use clap_complete::env::{CompleteEnv, Shells};

use super::args::{Cli, Global};
use super::session::open_archive;
use super::{Outcome, output};
use crate::analysis::store::{Query, View};
use crate::io::archive::Archive;
use crate::io::cluster::{Cluster, Mode};
use crate::io::config::Theme;
use crate::ui::present::{Line, Role};

const BINARY: &str = "kubectl-operand";
/// The program that kubectl looks for on `PATH`.
const KUBECTL_HELPER: &str = "kubectl_complete-operand";
/// Set by the shell scripts, to the shell's name.
const SHELL_VARIABLE: &str = "KUBECTL_OPERAND_COMPLETE";
const PATIENCE: Duration = Duration::from_secs(5);

const EXAMPLES: &str = "\
Examples:
  For `kubectl operand`, in any shell that completes kubectl 1.26 or later. The folder must be on PATH:
    kubectl operand completion kubectl > ~/.local/bin/kubectl_complete-operand
    chmod +x ~/.local/bin/kubectl_complete-operand

  For `kubectl-operand`, in the shell's start-up file:
    source <(kubectl-operand completion bash)
    source <(kubectl-operand completion zsh)
    kubectl-operand completion fish | source";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct CompletionArgs {
    /// Who is to complete
    #[arg(value_parser = ["kubectl", "bash", "zsh", "fish"])]
    program: String,
}

pub(super) fn run(args: CompletionArgs) -> anyhow::Result<Outcome> {
    let mut script = Vec::new();
    match Shells::builtins().completer(&args.program) {
        Some(shell) => shell.write_registration(SHELL_VARIABLE, BINARY, BINARY, BINARY, &mut script)?,
        None => script.extend(format!("#!/bin/sh\nexec {BINARY} __complete \"$@\"").bytes()),
    }
    output::lines(String::from_utf8(script)?.lines().map(|line| Line::new(Role::Plain, line)))?;
    Ok(Outcome::Clean)
}

/// Answers kubectl or a shell, if this run is a request for completions.
pub(super) fn answer() -> Option<ExitCode> {
    let all: Vec<OsString> = std::env::args_os().collect();
    let folder = || std::env::current_dir().ok();
    let answered = match all.as_slice() {
        [program, words @ ..] if Path::new(program).file_stem() == Some(KUBECTL_HELPER.as_ref()) => {
            for_kubectl(words, folder().as_deref())
        }
        [_, marker, words @ ..] if marker == "__complete" => for_kubectl(words, folder().as_deref()),
        [_, marker, _, words @ ..] if marker == "--" && std::env::var_os(SHELL_VARIABLE).is_some() => {
            let shell = CompleteEnv::with_factory(|| command(words)).var(SHELL_VARIABLE);
            shell.try_complete(&all, folder().as_deref()).map(drop).map_err(Into::into)
        }
        _ => return None,
    };
    Some(if answered.is_ok() { ExitCode::SUCCESS } else { ExitCode::from(Outcome::Failed as u8) })
}

/// Cobra's protocol: a candidate a line, with its description after a tab, and then a directive.
fn for_kubectl(words: &[OsString], folder: Option<&Path>) -> anyhow::Result<()> {
    const NO_SPACE: u8 = 2;
    const NO_FILES: u8 = 4;
    let mut line: Vec<OsString> = [BINARY.into()].into_iter().chain(words.iter().cloned()).collect();
    line.extend(words.is_empty().then(OsString::new));
    let is_flag = line.last().is_some_and(|word| word.as_encoded_bytes().starts_with(b"-"));
    let cursor = line.len() - 1;
    let mut candidates = clap_complete::engine::complete(&mut command(words), line, cursor, folder)?;
    candidates.retain(|candidate| is_flag || !candidate.get_value().as_encoded_bytes().starts_with(b"-"));
    let mut text = String::new();
    for candidate in &candidates {
        let value = candidate.get_value().to_string_lossy();
        // For `--flag=value`, Cobra's scripts want the value alone.
        let value = value.split_once('=').filter(|_| is_flag).map_or(&*value, |(_, value)| value);
        let help = candidate.get_help().map(ToString::to_string).unwrap_or_default();
        text += format!("{value}\t{}", help.lines().next().unwrap_or_default()).trim_end();
        text.push('\n');
    }
    let is_folder = matches!(candidates.as_slice(), [only] if only.get_value().as_encoded_bytes().ends_with(b"/"));
    text += &format!(":{}\n", if is_folder { NO_FILES | NO_SPACE } else { NO_FILES });
    Ok(std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes())?)
}

/// The command line's grammar, with candidates from wherever the words so far point.
fn command(words: &[OsString]) -> clap::Command {
    let typed = Arc::new(Typed::parse(words));
    let completer = |candidates: fn(&Typed, &str) -> anyhow::Result<Vec<String>>| {
        let typed = typed.clone();
        ArgValueCompleter::new(move |word: &OsStr| {
            let word = word.to_string_lossy();
            let all = candidates(&typed, &word).unwrap_or_default().into_iter();
            all.filter(|text| text.starts_with(&*word) && is_plain(text)).map(CompletionCandidate::new).collect()
        })
    };
    let equip = |arg: clap::Arg| match arg.get_id().as_str() {
        "target" => arg.add(completer(Typed::targets)),
        "namespace" => arg.add(completer(|typed, _| typed.namespaces())),
        "context" => arg.add(completer(|typed, _| typed.global.connection.contexts())),
        "theme" => arg.add(completer(|_, _| Ok(Theme::names()))),
        _ => arg,
    };
    with_each_argument(Cli::command(), &equip)
}

fn with_each_argument(command: clap::Command, change: &impl Fn(clap::Arg) -> clap::Arg) -> clap::Command {
    command.mut_args(change).mut_subcommands(|command| with_each_argument(command, change))
}

/// A role may be called `$(anything)`, and not every shell quotes what it inserts.
fn is_plain(text: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || "-_.:/@".contains(c))
}

/// What the words before the one under the cursor say.
#[derive(Default)]
struct Typed {
    global: Global,
    target: Vec<String>,
}

impl Typed {
    fn parse(words: &[OsString]) -> Self {
        let mut before = words.split_last().map_or(words, |(_, before)| before);
        // A flag whose value is being completed.
        if let [rest @ .., last] = before
            && ["-n", "--namespace", "--context"].iter().any(|flag| last == flag)
        {
            before = rest;
        }
        let line = [OsString::from(BINARY)].into_iter().chain(before.iter().cloned());
        let Ok(matches) = Cli::command().ignore_errors(true).try_get_matches_from(line) else { return Self::default() };
        let levels = std::iter::successors(Some(&matches), |outer| Some(outer.subcommand()?.1));
        let matches = levels.last().unwrap_or(&matches);
        let target = matches.try_get_many::<String>("target").ok().flatten().into_iter().flatten().cloned().collect();
        Self { global: Global::from_arg_matches(matches).unwrap_or_default(), target }
    }

    fn targets(&self, word: &str) -> anyhow::Result<Vec<String>> {
        match (self.target.as_slice(), word.split_once('/')) {
            ([], Some((kind, _))) => Ok(self.names(kind)?.into_iter().map(|name| format!("{kind}/{name}")).collect()),
            ([], None) => self.kinds(),
            ([kind], None) if !kind.contains('/') => self.names(kind),
            _ => Ok(Vec::new()),
        }
    }

    /// Plurals, with the group only where it is needed to tell two kinds apart.
    fn kinds(&self) -> anyhow::Result<Vec<String>> {
        self.reason(|view, _| {
            let catalog = view.catalog();
            let spellings = catalog.resources().iter().filter(|resource| resource.allows("list")).map(|resource| {
                let is_first = catalog.resolve(&resource.plural).is_ok_and(|(first, _)| first.kind == resource.kind);
                if is_first { resource.plural.clone() } else { resource.full_name() }
            });
            spellings.collect()
        })
    }

    fn names(&self, kind: &str) -> anyhow::Result<Vec<String>> {
        let names = self.reason(|view, namespace| {
            let query = Query::new(view.catalog().resolve(kind).ok()?.0.kind.clone(), namespace).metadata();
            Some(view.list(query).objects.iter().map(|object| object.name().to_owned()).collect::<BTreeSet<_>>())
        })?;
        Ok(names.into_iter().flatten().collect())
    }

    fn namespaces(&self) -> anyhow::Result<Vec<String>> {
        let Some(archive) = self.archive()? else { return self.names("namespaces") };
        // An archive has objects in namespaces, but seldom the Namespace objects.
        let store = archive.store();
        let objects = store.feeds().flat_map(|(_, feed)| feed.objects(None));
        Ok(Vec::from_iter(objects.filter_map(|object| object.namespace().map(String::from)).collect::<BTreeSet<_>>()))
    }

    fn archive(&self) -> anyhow::Result<Option<Archive>> {
        // Standard input is the user's terminal.
        anyhow::ensure!(self.global.from.as_deref() != Some("-".as_ref()), "no file to read");
        open_archive(&self.global)
    }

    /// Runs reasoning in the namespace that the words mean. It never prompts for a login or draws progress.
    fn reason<T>(&self, reason: impl Fn(&View, Option<&str>) -> T) -> anyhow::Result<T> {
        let global = &self.global;
        let within = |view: &View, home: Option<&str>| {
            reason(view, global.namespace.as_deref().or(home).filter(|_| !global.all_namespaces))
        };
        if let Some(archive) = self.archive()? {
            return Ok(within(&archive.store().view(archive.end), archive.namespace.as_deref()));
        }
        let from_cluster = async {
            let cluster = Cluster::connect(&global.connection, |_| Mode::ReadOnly, false).await?;
            Ok(cluster.reason(PATIENCE, |view| within(view, Some(cluster.namespace()))).await)
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let fetched = runtime.block_on(async { tokio::time::timeout(PATIENCE, from_cluster).await });
        runtime.shutdown_background();
        fetched?
    }
}
