//! With no command: the terminal UI.

use std::io::{IsTerminal, stdin, stdout};

use anyhow::ensure;

use super::args::{Format, Global, TargetArgs};
use super::session::Session;
use super::{Outcome, logs};
use crate::analysis::store::{AccessReview, Question};
use crate::io::archive::chart::ChartArgs;
use crate::io::archive::manifests::{self, ManifestUse};
use crate::io::config::{Config, Theme};
use crate::ui::tui::{self, Launch, Opening, Place};

#[derive(clap::Args)]
#[group(id = "ui")]
pub(super) struct UiArgs {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    files: manifests::ManifestArgs,
    #[command(flatten)]
    chart: ChartArgs,
    #[command(flatten)]
    logs: logs::LogArgs,
}

impl UiArgs {
    /// Whether an input was given before the command's name, where it would be ignored.
    pub fn is_empty(&self) -> bool {
        self.target.words.is_empty() && self.files.is_empty() && self.chart.chart.is_none() && self.logs.is_empty()
    }
}

pub(super) async fn run(mut args: UiArgs, global: &Global) -> anyhow::Result<Outcome> {
    let advice = "for text or JSON, use a command such as why or tree (see --help)";
    ensure!(global.output == Format::Text, "the inspector has no -o: {advice}");
    // Keys are read from the terminal itself, so standard input is free for a pipe.
    let has_keys = stdin().is_terminal() || (cfg!(unix) && std::fs::File::open("/dev/tty").is_ok());
    let has_screen = stdout().is_terminal() && std::env::var("TERM").as_deref() != Ok("dumb");
    ensure!(has_keys && has_screen, "the inspector needs a terminal: {advice}");
    let config = Config::load()?;
    let no_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let theme = Theme::load(
        global.theme.as_deref().or(no_colour.then_some("mono")).or(config.theme.as_deref()).unwrap_or("dark"),
    )?;
    // A theme that was asked for by name overrides NO_COLOR, which crossterm would obey by itself.
    crossterm::style::force_color_output(!no_colour || global.theme.is_some());
    let mut session = Session::open(global).await?;
    session.render(&args.chart, &mut args.files, global).await?;
    let mut places = Vec::new();
    match session.target(&args.target)? {
        Some(target) => {
            places.push(Place::List { resource: target.resource.clone(), version: target.version.clone() });
            match (session.place(&target), &target.name) {
                (Some(key), _) => places.push(Place::Object(key)),
                (None, Some(_)) => places.push(Place::Object(session.object(&args.target).await?.key.clone())),
                (None, None) => {}
            }
        }
        None if global.namespace.is_none() && sees_everywhere(&session).await => session.namespace = None,
        None => places.extend(session.archive.iter().filter_map(|archive| archive.target.clone()).map(Place::Object)),
    }
    let files = session.files(&args.files, ManifestUse::Read)?;
    let inputs = args.logs.inputs(&mut session).await?;
    let opening = match session.archive.take() {
        Some(archive) => Opening::Archive(Box::new(archive)),
        None => Opening::Cluster(session.cluster()?.clone()),
    };
    let (namespace, home, selector) = (session.namespace.clone(), session.home.clone(), session.selector.clone());
    drop(session);
    let (flags, readonly, paths) = (global.connection.clone(), global.readonly, args.files);
    tui::run(Launch {
        opening,
        flags,
        readonly,
        config,
        theme,
        namespace,
        home,
        selector,
        places,
        paths,
        files,
        inputs,
    })
    .await?;
    Ok(Outcome::Clean)
}

/// Operators rarely work in `default`, so an admin who has chosen no namespace is shown all.
async fn sees_everywhere(session: &Session) -> bool {
    let (Ok(cluster), Some("default")) = (session.cluster(), session.namespace.as_deref()) else { return false };
    let access = AccessReview { verb: "list".into(), resource: "pods".into(), ..AccessReview::default() };
    cluster.ask(&Question::Access(access)).await.is_ok_and(|reply| reply.body["status"]["allowed"] == true)
}
