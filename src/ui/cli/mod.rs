//! The command line: parsing it, running a command, and the one way out.

mod args;
mod completion;
mod crds;
mod diff;
mod fields;
mod logs;
mod output;
mod record;
mod session;
mod timeline;
mod tree;
mod ui;
mod why;
mod write;

use std::process::ExitCode;

use args::{Cli, Command};
use clap::Parser;

use crate::io::config;
use crate::model::object::secret;
use crate::model::project;
use crate::ui::present::escape;

/// How a command that ran to its end came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    /// Done, or nothing found.
    Clean = 0,
    /// Differences, or a warning or error finding.
    Found = 1,
    /// A failure that the command has already reported.
    Failed = 2,
}

pub fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    if let Some(code) = crate::io::cluster::serve_refresh(&words).or_else(completion::answer) {
        return code;
    }
    let cli = Cli::parse();
    if cli.global.show_secrets {
        secret::show();
    }
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let outcome = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(run(cli));
        // A login plugin or a half-read list must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    let outcome = outcome.unwrap_or_else(|error| {
        let text = format!("error: {error:#}");
        secret::scrub(&text).lines().for_each(|line| output::note(&escape(line)));
        Outcome::Failed
    });
    ExitCode::from(outcome as u8)
}

async fn run(mut cli: Cli) -> anyhow::Result<Outcome> {
    if cli.global.no_projects {
        project::turn_off();
        // A write would strip the marks by which a deployer knows its object.
        cli.global.readonly = true;
    } else if !matches!(cli.command, Some(Command::Completion(_))) {
        project::add(config::own_projects()?);
    }
    let global = &cli.global;
    match cli.command {
        None => ui::run(cli.ui, global).await,
        Some(_) if !cli.ui.is_empty() => anyhow::bail!("put the command first, before its resource and files"),
        Some(Command::Tree(args)) => tree::run(args, global).await,
        Some(Command::Fields(args)) => fields::run(args, global).await,
        Some(Command::Diff(args)) => diff::run(args, global).await,
        Some(Command::Timeline(args)) => timeline::run(args, global).await,
        Some(Command::Crds(args)) => crds::run(args, global).await,
        Some(Command::Why(args)) => why::run(args, global).await,
        Some(Command::Write(command)) => write::run(command, global).await,
        Some(Command::Record(args)) => record::run(args, global).await,
        Some(Command::Completion(args)) => completion::run(args),
    }
}
