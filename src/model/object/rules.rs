//! The rules of a Role or a ClusterRole.

use serde::Deserialize;
use serde_json::Value;

use super::items;

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RbacRule {
    pub api_groups: Vec<String>,
    pub resources: Vec<String>,
    /// Empty for every object.
    pub resource_names: Vec<String>,
    pub verbs: Vec<String>,
}

impl RbacRule {
    pub fn all(role: &Value) -> Vec<Self> {
        items(&role["rules"]).iter().filter_map(|rule| Self::deserialize(rule).ok()).collect()
    }

    /// Whether an entry of a rule, which may be `*` or `*/status`, stands for a name.
    pub fn is_for(entry: &str, name: &str) -> bool {
        entry == name
            || entry
                .strip_prefix('*')
                .is_some_and(|end| end.is_empty() || (end.starts_with('/') && name.ends_with(end)))
    }

    /// In any group, and on some objects. `resource` is a kind's plural, or a subresource.
    pub fn covers(&self, verb: &str, resource: &str) -> bool {
        let lists = |entries: &[String], name| entries.iter().any(|entry| Self::is_for(entry, name));
        lists(&self.verbs, verb) && lists(&self.resources, resource)
    }

    /// A rule for every group says nothing about any one.
    pub fn names_group(&self, group: &str) -> bool {
        self.api_groups.iter().any(|named| named == group)
    }

    pub fn allows(&self, verb: &str, group: &str, resource: &str) -> bool {
        (self.names_group(group) || self.names_group("*")) && self.covers(verb, resource)
    }
}
