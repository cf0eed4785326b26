//! What the keys do: the one list behind the bindings, the hints and the help.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::Deserialize;
use serde::de::Error as _;

macro_rules! actions {
    ($($action:ident $keys:literal $help:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum Action { $($action,)* }

        /// Each action, its default keys, and what it does.
        const ACTIONS: &[(Action, &str, &str)] = &[$((Action::$action, $keys, $help),)*];
    };
}

actions! {
    Up "k up" "Up",
    Down "j down" "Down",
    Left "h left" "Scroll left",
    Right "l right" "Scroll right",
    Top "g home" "First row",
    Bottom "G end" "Last row",
    PageUp "pgup ctrl-b" "Page up",
    PageDown "pgdn ctrl-f" "Page down",
    Open "enter" "Open, fold or unfold",
    Back "esc" "Back, or clear the filter",
    OtherPane "tab shift-tab" "Other pane",
    Zoom "f" "This pane alone, or both",
    Why "1" "Why: the cause and the next step",
    Fields "2 y" "Fields: the YAML and who manages each field",
    Diff "3" "Diff: desired against live",
    Timeline "4 d" "Timeline: changes and events",
    Logs "5" "Logs: of the Pod or workload, and of the operator",
    Crd "6" "CRD: versions and schema drift",
    Filter "/" "Filter or search",
    Next "n" "Next match",
    Previous "N" "Previous match",
    GoTo ":" "Go to a kind, namespace, context, theme or repair",
    AllNamespaces "0" "All namespaces, or one",
    Manager "m" "Fields: only one manager's",
    Source "s" "Diff: another source. Logs: another container",
    Variant "v" "Side by side; in Logs, every line; in CRD, safe changes",
    Wrap "w" "Wrap long lines",
    Mark "space" "Fold or unfold. Timeline: mark the version to compare with",
    Edit "e" "Edit in $KUBE_EDITOR",
    Patch "p" "Patch the field under the cursor",
    Apply "a" "Apply the diff",
    Fix "F" "Fix the finding",
    Undo "u" "Undo the last write",
    Copy "c" "Copy the name, path or finding",
    Pause "P" "Recording: pause or play",
    Step "." "Recording: one step",
    Skip ">" "Recording: skip to the end",
    Help "?" "Help",
    Suspend "ctrl-z" "Suspend",
    Quit "q ctrl-c" "Quit",
}

const NAMED: &[&str] = &[
    "up",
    "down",
    "left",
    "right",
    "home",
    "end",
    "pgup",
    "pgdn",
    "enter",
    "esc",
    "tab",
    "shift-tab",
    "space",
    "backspace",
    "delete",
    "insert",
    "f1",
    "f2",
    "f3",
    "f4",
    "f5",
    "f6",
    "f7",
    "f8",
    "f9",
    "f10",
    "f11",
    "f12",
];

/// A key in its one spelling: `x`, `X`, `enter`, `ctrl-x`, `alt-x`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(String);

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_lowercase().replacen('+', "-", 1);
        let bare = lower.strip_prefix("ctrl-").or(lower.strip_prefix("alt-")).unwrap_or(&lower);
        match (text.chars().count(), bare.chars().count()) {
            (1, _) => Ok(Self(text.to_owned())),
            (_, length) if length == 1 || NAMED.contains(&bare) => Ok(Self(lower)),
            _ => Err(format!("{text:?} is not a key such as x, X, enter, f2 or ctrl-x")),
        }
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::model::text::from_text(deserializer, str::parse)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.split_at_checked(1) {
            Some((first, rest)) if !rest.is_empty() => write!(f, "{}{rest}", first.to_uppercase()),
            _ => f.write_str(&self.0),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Keymap(BTreeMap<Action, Vec<Key>>);

impl Default for Keymap {
    fn default() -> Self {
        Self(
            ACTIONS
                .iter()
                .map(|(action, keys, _)| (*action, keys.split(' ').map(|key| Key(key.to_owned())).collect()))
                .collect(),
        )
    }
}

/// The keys given for an action replace its own, and are taken from any other action that had them.
impl<'de> Deserialize<'de> for Keymap {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let given = Option::<BTreeMap<Action, Vec<Key>>>::deserialize(deserializer)?.unwrap_or_default();
        let mut taken = BTreeMap::new();
        for (action, key) in given.iter().flat_map(|(action, keys)| keys.iter().map(move |key| (action, key))) {
            if let Some(other) = taken.insert(key, action).filter(|other| *other != action) {
                return Err(D::Error::custom(format!("{key} is bound to both {other:?} and {action:?}")));
            }
        }
        let mut map = Self::default();
        map.0.values_mut().for_each(|keys| keys.retain(|key| !taken.contains_key(key)));
        map.0.extend(given);
        Ok(map)
    }
}

impl Keymap {
    pub fn action(&self, key: &Key) -> Option<Action> {
        self.0.iter().find(|(_, keys)| keys.contains(key)).map(|(action, _)| *action)
    }

    pub fn keys(&self, action: Action) -> &[Key] {
        self.0.get(&action).map(Vec::as_slice).unwrap_or_default()
    }

    /// Every action with what it does, in the order of the help.
    pub fn help() -> impl Iterator<Item = (Action, &'static str)> {
        ACTIONS.iter().map(|(action, _, help)| (*action, *help))
    }
}
