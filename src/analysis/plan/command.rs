//! The kubectl command that does what a write does, quoted for a shell and without Secret values.

use serde_json::Value;

use super::patch::{Patch, json_escaping};
use super::{MANAGER, edit, masks};
use crate::analysis::store::Resource;
use crate::model::object::{ObjectRef, split_api_version};

/// A longer patch is of no use to read or to paste.
const MAX_PATCH: usize = 1500;

pub struct Kubectl {
    /// `kubectl`, and the flags that choose the cluster and the namespace.
    start: Vec<String>,
    target: String,
}

impl Kubectl {
    pub fn new(flags: Vec<String>, resource: &Resource, object: &ObjectRef) -> Self {
        let namespace = object.namespace.as_ref().map(|namespace| format!("--namespace={namespace}"));
        let kind = match split_api_version(&object.api_version) {
            (group, version) if resource.versions.len() > 1 => format!("{}.{version}.{group}", resource.plural),
            _ => resource.full_name(),
        };
        let start = ["kubectl".to_owned()].into_iter().chain(flags).chain(namespace).collect();
        Self { start, target: format!("{kind}/{}", object.name) }
    }

    fn line(&self, words: &[&str]) -> String {
        quoted(self.start.iter().map(String::as_str).chain(words.iter().copied()))
    }

    pub fn edit(&self, shows_managers: bool) -> String {
        let how =
            if shows_managers { "--show-managed-fields".to_owned() } else { format!("--field-manager={MANAGER}") };
        self.line(&["edit", &self.target, &how])
    }

    /// Where the patch would have Secret values in it, the command opens an editor: a pasted mask would be written.
    pub fn patch(&self, live: &Value, target: &Value) -> String {
        let operations = Patch::between(live, target).portable();
        let masked = Patch::between(&masks::masked(live), &masks::masked(target)).portable();
        let text = json_escaping(&operations.to_string(), |c| c > '~' || c == '\'');
        let manager = format!("--field-manager={MANAGER}");
        // managedFields can only be replaced whole, which is not safe without a lock.
        let moves_claims = live["metadata"]["managedFields"] != target["metadata"]["managedFields"];
        if moves_claims || masked != operations || masks::is_in(&operations) || text.len() > MAX_PATCH {
            return self.edit(moves_claims);
        }
        // The text has no single quote, and reads best between two of them.
        format!("{} '{text}'", self.line(&["patch", &self.target, &manager, "--type=json", "-p"]))
    }

    /// The patch that gives the same values as a write by another manager.
    pub fn values(&self, before: &Value, after: &Value) -> String {
        match edit::rebase(before, after, before, |_| true) {
            Ok(rebased) if rebased.target != *before => self.patch(before, &rebased.target),
            _ => String::new(),
        }
    }

    /// With no manager, on the client side.
    pub fn apply(&self, manager: Option<&str>, force: bool) -> String {
        let manager = manager.map(|manager| format!("--field-manager={manager}"));
        let how = manager
            .iter()
            .flat_map(|manager| ["--server-side", manager].into_iter().chain(force.then_some("--force-conflicts")));
        self.line(&["apply"].into_iter().chain(how).chain(["-f", "FILE"]).collect::<Vec<_>>())
    }

    pub fn create(&self) -> String {
        self.line(&["create", "-f", "FILE"])
    }

    pub fn delete(&self, keeps_dependents: bool) -> String {
        self.line(&["delete", &self.target, if keeps_dependents { "--cascade=orphan" } else { "--cascade=background" }])
    }

    /// The trim runs only if every resource was stored again. Unlike our migration, this leaves managedFields as they are.
    pub fn migrate(&self, resources: &str, version: &str) -> String {
        let patch = serde_json::json!({"status": {"storedVersions": [version]}}).to_string();
        let trim = self.line(&["patch", &self.target, "--subresource=status", "--type=merge", "-p", &patch]);
        format!(
            "{} | {} && {trim}",
            self.line(&["get", resources, "-A", "-o", "json"]),
            self.line(&["replace", "-f", "-"])
        )
    }
}

/// A command line on which no word means anything to a shell.
pub fn quoted<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let is_plain = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_=./:@".contains(c));
    let quote = |word| if is_plain(word) { word.into() } else { shlex::try_quote(word).unwrap_or_default() };
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}
