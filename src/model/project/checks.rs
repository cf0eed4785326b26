//! The mistakes that the types of the format cannot rule out. Each would otherwise do nothing, or the wrong thing, in silence.

use serde_json::Value;

use super::format::*;
use super::read::{Check, require};
use super::{Tests, Words};

fn check_kinds(groups: &Words, kinds: Option<&Words>) -> Result<(), String> {
    require(groups.iter().all(is_group), "a group is in lower case and has no version, as in db.example.com")?;
    require(
        kinds.is_none_or(|kinds| kinds.iter().all(is_kind)),
        "a kind is one word that begins with a capital, as in Database",
    )
}

fn is_group(group: &str) -> bool {
    let is_label =
        |label: &str| !label.is_empty() && label.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '*'));
    group.is_empty() || group.split('.').all(is_label)
}

fn is_kind(kind: &str) -> bool {
    kind.starts_with(|c: char| c.is_ascii_uppercase() || c == '*')
        && kind.chars().all(|c| c.is_ascii_alphanumeric() || "-*".contains(c))
}

fn check_tests(tests: &Tests, roots: &[&str]) -> Result<(), String> {
    require(!tests.is_empty(), "`when` needs at least one test")?;
    let is_in_reach = tests.paths().iter().all(|path| roots.contains(&path.root()));
    require(is_in_reach, &format!("each path here begins with {}", roots.join(" or ")))
}

impl Check for KindEntry {
    fn check(&self) -> Result<(), String> {
        check_kinds(&self.groups, Some(&self.kinds))?;
        let is_in_status = self.harmless.iter().all(|path| path.root() == "status" && !path.is_root());
        require(is_in_status, "each path in `harmless` leads to a part of status")
    }
}

impl Check for StatusRule {
    fn check(&self) -> Result<(), String> {
        check_tests(&self.when, &["status", "spec"])?;
        require(
            self.message_from.as_ref().is_none_or(|path| path.root() == "status"),
            "`message-from` begins with status",
        )
    }
}

impl Check for ReferenceRule {
    fn check(&self) -> Result<(), String> {
        require(self.group.as_deref().is_none_or(is_group), "a group is in lower case and has no version")?;
        require(
            self.kind.as_deref().is_none_or(is_kind),
            "a kind is one word that begins with a capital, as in Database",
        )?;
        require(self.namespace.is_none() || self.namespace_from.is_none(), "give `namespace` or `namespace-from`")
    }
}

impl Check for SwitchRule {
    fn check(&self) -> Result<(), String> {
        let is_mark = self.path.mark().is_some();
        let is_in_spec = self.path.root() == "spec" && !self.path.is_root() && self.path.fields().is_some();
        require(is_mark || is_in_spec, "a switch is one label, one annotation, or one field below spec")?;
        let mut values = [&self.value].into_iter().chain(&self.resume_value);
        if is_mark {
            require(values.all(Value::is_string), "the value of a label or an annotation is text: put it in quotes")?;
        } else {
            let is_plain = |value: &Value| value.is_string() || value.is_boolean() || value.is_number();
            require(values.all(is_plain), "a switch's value is text, a number, true or false")?;
        }
        require(self.is_on(&self.value), "`read-as` does not take this `value` for a pause")?;
        require(self.resume_value.as_ref().is_none_or(|off| !self.is_on(off)), "this `resume-value` would pause too")
    }
}

impl SwitchRule {
    /// Whether the operator takes this value for a pause.
    pub fn is_on(&self, set: &Value) -> bool {
        let is_any_of = |words: &[&str]| words.iter().any(|word| set == word);
        match (self.read_as, set, &self.value) {
            (SwitchReading::AnyCase, Value::String(set), Value::String(on)) => set.eq_ignore_ascii_case(on),
            (SwitchReading::Exact | SwitchReading::AnyCase, ..) => *set == self.value,
            (SwitchReading::Boolean, ..) => *set == true || is_any_of(&["1", "t", "T", "true", "True", "TRUE"]),
            (SwitchReading::UnlessFalse, ..) => {
                *set != false && !is_any_of(&["0", "f", "F", "false", "False", "FALSE"])
            }
            (SwitchReading::Presence, ..) => true,
        }
    }
}

impl Check for ParentMark {
    fn check(&self) -> Result<(), String> {
        check_kinds(&self.groups, self.kinds.as_ref())?;
        let ways = [self.kinds.is_some(), self.kind_from.is_some(), self.id.is_some()];
        require(ways.iter().filter(|is_given| **is_given).count() <= 1, "give one of `kinds`, `kind-from` and `id`")?;
        require(self.id.as_ref().is_none_or(|id| !id.labels.is_empty()), "an `id` needs at least one label")
    }
}

impl Check for Deployer {
    fn check(&self) -> Result<(), String> {
        require(!self.managers.is_empty() || !self.marks.is_empty(), "a deployer needs `managers` or `marks`")?;
        let is_marked = self.marks.iter().any(|mark| !mark.shared);
        require(self.pause.is_empty() || is_marked, "a deployer's `pause` needs a mark that is not shared")
    }
}

impl Check for HandlingRule {
    fn check(&self) -> Result<(), String> {
        check_tests(&self.when, &["manifest", "live", "parent"])
    }
}

impl Check for RevertRule {
    fn check(&self) -> Result<(), String> {
        require(
            self.interval_from.as_ref().is_none_or(|path| path.root() == "parent"),
            "`interval-from` begins with parent",
        )?;
        if self.when.is_empty() { Ok(()) } else { check_tests(&self.when, &["live", "parent"]) }
    }
}

impl Check for SourceRule {
    fn check(&self) -> Result<(), String> {
        require(["live", "parent", "source"].contains(&self.from.root()), "`from` begins with live, parent or source")
    }
}
