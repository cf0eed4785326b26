//! Themes: a style for each role that text can have.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::{Context, bail};
use serde::Deserialize;

use crate::model::text::FormatVersion;

const BUILT_IN: &[(&str, &str)] = &[
    ("dark", include_str!("../../../themes/dark.yaml")),
    ("light", include_str!("../../../themes/light.yaml")),
    ("high-contrast", include_str!("../../../themes/high-contrast.yaml")),
    ("colour-blind", include_str!("../../../themes/colour-blind.yaml")),
    ("terminal", include_str!("../../../themes/terminal.yaml")),
    ("mono", include_str!("../../../themes/mono.yaml")),
    ("dracula", include_str!("../../../themes/dracula.yaml")),
    ("gruvbox", include_str!("../../../themes/gruvbox.yaml")),
    ("solarized-light", include_str!("../../../themes/solarized-light.yaml")),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ThemeSlot {
    Plain,
    Dim,
    Strong,
    Heading,
    Key,
    Hint,
    Good,
    Info,
    Warning,
    Error,
    Added,
    Removed,
    AddedWord,
    RemovedWord,
    Border,
    Focus,
    Selected,
    Match,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colour {
    /// The terminal's own foreground or background.
    Default,
    Indexed(u8),
    Rgb(u8, u8, u8),
}

impl Colour {
    fn parse(word: &str) -> Option<Self> {
        const NAMES: &[&str] = &["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"];
        if let Some(hex) = word.strip_prefix('#').filter(|hex| hex.len() == 6) {
            let [_, red, green, blue] = u32::from_str_radix(hex, 16).ok()?.to_be_bytes();
            return Some(Self::Rgb(red, green, blue));
        }
        let (first, name) = word.strip_prefix("bright-").map_or((0, word), |name| (8, name));
        let named = (first..).zip(NAMES).find(|(_, known)| **known == name).map(|(index, _)| index);
        named.or_else(|| word.parse().ok()).map(Self::Indexed).or((word == "default").then_some(Self::Default))
    }
}

/// Written as words: `#d0d0d0 on blue bold`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Style {
    pub foreground: Option<Colour>,
    pub background: Option<Colour>,
    pub bold: bool,
    pub dim: bool,
    pub underline: bool,
    pub reverse: bool,
}

impl FromStr for Style {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("the style is empty: a colour that starts with # must be in quotes".to_owned());
        }
        let colour = |word: &str| {
            Colour::parse(word)
                .ok_or_else(|| format!("{word:?} is not a colour such as red, bright-red, 208 or #ff8700"))
        };
        let (mut style, lower) = (Self::default(), text.to_lowercase());
        let mut words = lower.split_whitespace();
        while let Some(word) = words.next() {
            match word {
                "bold" => style.bold = true,
                "dim" => style.dim = true,
                "underline" => style.underline = true,
                "reverse" => style.reverse = true,
                "on" => style.background = Some(colour(words.next().unwrap_or_default())?),
                _ => style.foreground = Some(colour(word)?),
            }
        }
        Ok(style)
    }
}

impl<'de> Deserialize<'de> for Style {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::model::text::from_text(deserializer, str::parse)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Theme {
    #[serde(skip)]
    pub name: String,
    version: FormatVersion,
    /// The built-in theme that gives what this one leaves out.
    extends: Option<String>,
    styles: BTreeMap<ThemeSlot, Style>,
    managers: Vec<Style>,
}

impl Theme {
    pub(super) fn built_in_names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name)
    }

    pub(super) fn built_in(name: &str) -> Option<anyhow::Result<Self>> {
        let (name, text) = BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        Some(super::parse(text).map(|theme| Self { name: (*name).to_owned(), ..theme }).map_err(Into::into))
    }

    fn files() -> BTreeMap<String, std::path::PathBuf> {
        super::folder()
            .and_then(|folder| super::yaml_files(&folder.join("themes")).ok())
            .into_iter()
            .flatten()
            .collect()
    }

    pub fn names() -> Vec<String> {
        let own = Self::files().into_keys().filter(|name| Self::built_in_names().all(|known| known != name));
        Self::built_in_names().map(str::to_owned).chain(own).collect()
    }

    /// The user's theme of this name, or else the built-in one.
    pub fn load(name: &str) -> anyhow::Result<Self> {
        let Some(path) = Self::files().remove(&name.to_lowercase()) else {
            let Some(theme) = Self::built_in(name) else {
                bail!("no theme is called {name:?}; there are {}", Self::names().join(", "))
            };
            return theme;
        };
        let own = super::read::<Option<Self>>(&path)?.unwrap_or_default();
        let base = own.extends.as_deref().unwrap_or("dark");
        let mut theme = Self::built_in(base)
            .with_context(|| format!("{}: extends {base:?}, which is not a built-in theme", path.display()))??;
        theme.styles.extend(own.styles);
        if !own.managers.is_empty() {
            theme.managers = own.managers;
        }
        Ok(Self { name: name.to_lowercase(), ..theme })
    }

    pub fn style(&self, slot: ThemeSlot) -> Style {
        self.styles.get(&slot).copied().unwrap_or_default()
    }

    pub fn manager(&self, turn: usize) -> Style {
        self.managers.get(turn % self.managers.len().max(1)).copied().unwrap_or_default()
    }

    #[cfg(test)]
    pub(super) fn is_complete(&self) -> bool {
        self.styles.len() == ThemeSlot::Match as usize + 1 && !self.managers.is_empty()
    }
}
