//! The user's configuration file, themes and project files.

mod keys;
mod projects;
mod theme;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use etcetera::BaseStrategy;
pub use keys::{Action, Key, Keymap};
pub use projects::own_projects;
use serde::Deserialize;
use serde::de::DeserializeOwned;
pub use theme::{Colour, Style, Theme, ThemeSlot};

use crate::model::text::FormatVersion;

const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    version: FormatVersion,
    pub theme: Option<String>,
    /// With no value, the locale decides.
    pub ascii: Option<bool>,
    pub mouse: Option<bool>,
    readonly_contexts: Option<Vec<String>>,
    pub keys: Keymap,
}

impl Config {
    pub fn load() -> anyhow::Result<Self> {
        let Some(folder) = folder() else { return Ok(Self::default()) };
        // A file that is passed over may be what makes a context read-only.
        let files = yaml_files(&folder).with_context(|| format!("cannot read {}", folder.display()))?;
        let mut paths = files.into_iter().filter(|(name, _)| name == "config").map(|(_, path)| path);
        match (paths.next(), paths.next()) {
            (None, _) => Ok(Self::default()),
            (Some(path), None) => Ok(read::<Option<Self>>(&path)?.unwrap_or_default()),
            (Some(one), Some(other)) => bail!("{} and {} both exist: keep one", one.display(), other.display()),
        }
    }

    /// Whether a pattern, in which `*` is any text, makes this context read-only. Letter case is ignored.
    pub fn is_readonly(&self, context: &str) -> bool {
        self.readonly_contexts.iter().flatten().any(|pattern| {
            let parts: Vec<_> = pattern.trim().split('*').map(regex::escape).collect();
            regex::Regex::new(&format!("(?is)^{}$", parts.join(".*"))).map_or(true, |pattern| pattern.is_match(context))
        })
    }
}

fn folder() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.config_dir().join("kubectl-operand"))
}

/// The `.yaml` and `.yml` files of a folder, each with its name in lower case and without that ending.
fn yaml_files(folder: &Path) -> io::Result<Vec<(String, PathBuf)>> {
    let entries = match folder.read_dir() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(Vec::new()),
        entries => entries?.collect::<io::Result<Vec<_>>>()?,
    };
    let named = |entry: &std::fs::DirEntry| {
        let name = entry.file_name().to_str()?.to_lowercase();
        Some((name.strip_suffix(".yaml").or(name.strip_suffix(".yml"))?.to_owned(), entry.path()))
    };
    Ok(entries.iter().filter_map(named).collect())
}

fn read<T: DeserializeOwned>(path: &Path) -> anyhow::Result<T> {
    parse(&read_text(path)?).map_err(|error| anyhow!("{}: {error}", path.display()))
}

fn read_text(path: &Path) -> anyhow::Result<String> {
    let unreadable = || format!("cannot read {}", path.display());
    let size = std::fs::metadata(path).with_context(unreadable)?.len();
    anyhow::ensure!(size <= MAX_BYTES, "{} is larger than 1 MiB", path.display());
    Ok(encoding_rs::UTF_8.decode(&std::fs::read(path).with_context(unreadable)?).0.into_owned())
}

/// The parser's messages end with the line and column.
fn parse<T: DeserializeOwned>(text: &str) -> Result<T, serde_yaml::Error> {
    serde_yaml::from_str(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contexts_are_read_only_by_pattern() {
        let config: Config = parse("readonly-contexts: ['prod-*', 'arn:*/live.eu']").unwrap();
        assert!(config.is_readonly("Prod-eu") && config.is_readonly("arn:aws:eks/live.eu"));
        assert!(!config.is_readonly("preprod-eu") && !config.is_readonly("arn:aws/livexeu"));
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (text, words) in [
            ("version: 1\ntheem: dark", "unknown field `theem`"),
            ("version: 1\nkeys: {edit: [hyper-e]}", "\"hyper-e\" is not a key"),
            ("version: 1\nkeys: {edti: [e]}", "edti"),
            ("theme: dark\nmouse: sometimes", "expected a boolean"),
        ] {
            let error = parse::<Config>(text).unwrap_err().to_string();
            assert!(error.contains(words) && error.contains("line 2"), "{error}");
        }
        assert!(parse::<Config>("version: 2").unwrap_err().to_string().contains("not version 2"));
        assert!(parse::<Config>("keys: {edit: [x], patch: [x]}").unwrap_err().to_string().contains("both"));
    }

    #[test]
    fn a_rebound_key_leaves_its_old_action() {
        let config: Config = parse("keys: {edit: [p, Ctrl-E]}").unwrap();
        let action = |key: &str| config.keys.action(&key.parse().unwrap());
        assert_eq!([action("p"), action("ctrl-e"), action("e")], [Some(Action::Edit), Some(Action::Edit), None]);
    }

    #[test]
    fn every_built_in_theme_styles_every_slot() {
        for name in Theme::built_in_names() {
            assert!(Theme::built_in(name).unwrap().unwrap().is_complete(), "{name}");
        }
    }
}
