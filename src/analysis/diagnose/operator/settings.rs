//! What an operator's flags and environment say of the resources that it takes on.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::object::{GroupKind, items, text};
use crate::model::text::Pattern;

static NAME: Pattern = Pattern::new(r"^[a-z0-9-]+$");
static ELECTION: Pattern = Pattern::new(r"(?i)(?:^|[^s])elect.*namespace");

/// The flags and variables of a Pod's containers, each with its value.
#[derive(Clone, Debug, Default)]
pub struct Settings(Vec<(String, String)>);

/// The namespaces to which a setting confines an operator.
#[derive(Clone, Debug)]
pub struct Confinement {
    pub setting: String,
    pub namespaces: Vec<String>,
    /// A plain `--namespace` may as well be where the operator keeps its own things.
    pub is_certain: bool,
}

impl Settings {
    pub(super) fn read(pod: &Value, own_namespace: &str) -> Self {
        let mut all: Vec<(String, String)> = Vec::new();
        for container in items(&pod["containers"]) {
            for variable in items(&container["env"]) {
                let is_own = variable["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.namespace";
                let value = if is_own { own_namespace } else { text(&variable["value"]) };
                all.push((text(&variable["name"]).to_owned(), value.to_owned()));
            }
            let mut words = items(&container["command"]).iter().chain(items(&container["args"])).map(text).peekable();
            while let Some(word) = words.next() {
                if !word.starts_with('-') {
                    continue;
                }
                let apart = || (word, words.next_if(|next| !next.starts_with('-')).unwrap_or_default());
                let (flag, value) = word.split_once('=').unwrap_or_else(apart);
                let variable = value.strip_prefix("$(").and_then(|rest| rest.strip_suffix(')'));
                let known = all.iter().find(|(name, _)| Some(name.as_str()) == variable);
                all.push((flag.to_owned(), known.map_or(value, |(_, value)| value).to_owned()));
            }
        }
        Self(all)
    }

    fn named(&self, name: &'static Pattern) -> impl Iterator<Item = &(String, String)> {
        self.0.iter().filter(|(its, _)| name.is_in(its))
    }

    /// None if it watches all namespaces, or chooses them in a way that cannot be followed.
    pub fn confinement(&self, kind: &GroupKind) -> Option<Confinement> {
        static CERTAIN: Pattern =
            Pattern::new(r"(?i)watch(?:ed)?[-_]?namespaces?$|namespaces[-_]?to[-_]?watch$|(?:^-*|\.)namespaces$");
        static LEAVES_OUT: Pattern = Pattern::new(r"(?i)exclu|ignor|deny|skip|(?:un|no|not|dont)[-_]?watch");
        static PLAIN: Pattern = Pattern::new(r"^--?namespace$");
        static ALL: Pattern = Pattern::new(r"(?i)all[-_]?namespaces$|^-A$|cluster[-_]?(?:wide|scoped?)$");
        if self.named(&ALL).any(|(_, value)| value != "false") {
            return None;
        }
        // A kind may have a list of its own, in the place of the general one.
        let own = kind.kind.to_lowercase();
        if self.0.iter().any(|(name, _)| name.ends_with("-namespaces") && name.contains(&own) && !CERTAIN.is_in(name)) {
            return None;
        }
        let certain: Vec<_> =
            self.named(&CERTAIN).filter(|(name, _)| is_for(name, kind) && !LEAVES_OUT.is_in(name)).collect();
        let is_certain = !certain.is_empty();
        let settings = if is_certain { certain } else { self.named(&PLAIN).collect() };
        let namespaces: Vec<_> =
            settings.iter().flat_map(|(_, set)| set.split(',')).map(|name| name.trim().to_owned()).collect();
        let (setting, _) = settings.first().filter(|_| namespaces.iter().all(|name| NAME.is_in(name)))?;
        Some(Confinement { setting: setting.clone(), namespaces, is_certain })
    }

    pub fn elects(&self) -> bool {
        static ELECTS: Pattern = Pattern::new(r"^-.*leader-elect(?:ion)?$");
        self.named(&ELECTS).any(|(_, value)| value != "false")
    }

    /// Where it keeps its Lease, if a setting says so.
    pub(super) fn election_namespace(&self) -> Option<&str> {
        self.named(&ELECTION).map(|(_, value)| value.as_str()).find(|value| NAME.is_in(value))
    }

    /// Whether two copies are told to take different resources, or may share one election.
    pub(super) fn shares_work_with(&self, other: &Self) -> bool {
        static DIVIDES: Pattern = Pattern::new(
            r"(?i)class|selector|shard|instance|label|filter|revision|controllers|controller[-_]?(?:name|id)|mode|role|component",
        );
        let of = |settings: &Self, name| settings.named(name).cloned().collect::<BTreeSet<_>>();
        let election = of(self, &ELECTION);
        of(self, &DIVIDES) != of(other, &DIVIDES) || (!election.is_empty() && election == of(other, &ELECTION))
    }
}

/// A flag such as `--providers.gateway.namespaces` is only for the kinds of its section.
fn is_for(flag: &str, kind: &GroupKind) -> bool {
    let Some((section, _)) = flag.rsplit_once('.') else { return true };
    let section = section.to_lowercase();
    let is_named = kind.group.split('.').next().is_some_and(|word| section.contains(word));
    is_named || (section.ends_with("crd") && !kind.group.ends_with("k8s.io"))
}
