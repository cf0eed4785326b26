//! Version 1 of the format of a project file. Users keep such files, so a key may be added here, and never be changed.
//!
//! docs/project-format.md is the reference.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::read::{checked, words};
use super::{Mark, Tests, ValuePath, Words};
use crate::model::text::FormatVersion;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Project {
    #[serde(rename = "version")]
    _version: FormatVersion,
    #[serde(deserialize_with = "words")]
    pub name: String,
    #[serde(default, deserialize_with = "checked")]
    pub resources: Vec<KindEntry>,
    /// The marks by which its operator ties what it makes to a resource.
    #[serde(default, deserialize_with = "checked")]
    pub parent_marks: Vec<ParentMark>,
    #[serde(default, deserialize_with = "checked")]
    pub deployers: Vec<Deployer>,
    #[serde(default)]
    pub copies: Vec<CopyRule>,
    /// The labels and annotations that it adds to a manifest as it sends it, besides a deployer's marks.
    #[serde(default)]
    pub added_keys: Words,
    /// The values of `app.kubernetes.io/managed-by` by which it says that it deployed an object.
    #[serde(default)]
    pub managed_by: Words,
    /// The containers that it adds to other programs' Pods.
    #[serde(default)]
    pub sidecars: Words,
}

/// What holds for some kinds.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KindEntry {
    pub groups: Words,
    #[serde(default = "Words::any")]
    pub kinds: Words,
    pub one_off: Option<bool>,
    pub operator: Option<OperatorMarks>,
    /// The parts of the status that the general reading must not see.
    #[serde(default)]
    pub harmless: Vec<ValuePath>,
    #[serde(default, deserialize_with = "checked")]
    pub status: Vec<StatusRule>,
    #[serde(default, deserialize_with = "checked")]
    pub children: Vec<ReferenceRule>,
    #[serde(default, deserialize_with = "checked")]
    pub depends_on: Vec<ReferenceRule>,
    #[serde(default, deserialize_with = "checked")]
    pub pause: Vec<SwitchRule>,
    #[serde(default)]
    pub manifests: Vec<ManifestRule>,
    pub reconcile: Option<ReconcileRule>,
}

/// The annotation that asks its operator to look at a resource now.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReconcileRule {
    #[serde(deserialize_with = "words")]
    pub annotation: String,
    /// With none, it is the time. Its operator removes a fixed one.
    pub value: Option<String>,
}

/// A workload is the operator if it has one of the names, or all of the labels.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OperatorMarks {
    #[serde(default)]
    pub names: Words,
    #[serde(default)]
    pub labels: BTreeMap<String, Words>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct StatusRule {
    pub when: Tests,
    pub state: StatedState,
    /// With none, it is the text that the first test looked at.
    pub reason: Option<String>,
    pub message_from: Option<ValuePath>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StatedState {
    Ready,
    Completed,
    Progressing,
    Suspended,
    Idle,
    Failed,
    Unknown,
}

/// Where an object names others.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ReferenceRule {
    pub path: ValuePath,
    #[serde(default)]
    pub when: Tests,
    #[serde(default)]
    pub format: ReferenceFormat,
    /// These four count where the reference itself does not say.
    pub group: Option<String>,
    pub kind: Option<String>,
    pub namespace: Option<String>,
    pub namespace_from: Option<ValuePath>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReferenceFormat {
    /// `NAME`, `NAMESPACE/NAME`, or a map with a `name`.
    #[default]
    Usual,
    /// A map in which no group means the core group, and no namespace means none.
    Complete,
    /// `NAMESPACE_NAME_GROUP_KIND`.
    InventoryId,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SwitchRule {
    pub path: ValuePath,
    /// The value that pauses.
    pub value: Value,
    /// The usual value of a field that has several states.
    pub resume_value: Option<Value>,
    #[serde(default)]
    pub read_as: SwitchReading,
    #[serde(default)]
    pub role: SwitchUse,
    #[serde(default)]
    pub when: Tests,
    /// What setting it does, as a sentence.
    pub effect: Option<String>,
}

/// Which values the operator takes for the one that pauses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SwitchReading {
    #[default]
    Exact,
    AnyCase,
    /// What Go's `strconv.ParseBool` reads as true.
    Boolean,
    /// Whatever that does not read as false.
    UnlessFalse,
    /// Even `"false"`.
    Presence,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SwitchUse {
    #[default]
    Pause,
    ResumeOnly,
    ReadOnly,
}

/// Where a resource carries the manifests of other objects.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ManifestRule {
    pub path: ValuePath,
    #[serde(default)]
    pub when: Tests,
    /// Where it keeps the object as it last saw it. Such an object may be in another cluster, and has no owner.
    pub observed: Option<ValuePath>,
    /// Why the manifest cannot stand for a write.
    pub not_applied_because: Option<String>,
}

/// A label or an annotation that names an object's parent. With no kinds and no id, that is any custom resource.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ParentMark {
    pub name_from: Mark,
    pub namespace_from: Option<Mark>,
    pub kind_from: Option<Mark>,
    #[serde(default = "Words::any")]
    pub groups: Words,
    pub kinds: Option<Words>,
    pub id: Option<ParentId>,
    #[serde(default)]
    pub format: MarkFormat,
    /// Other tools write the same key, so that it proves nothing by itself.
    #[serde(default)]
    pub shared: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MarkFormat {
    /// `NAME` or `NAMESPACE/NAME`.
    #[default]
    Usual,
    /// `[NAMESPACE_]NAME:GROUP/KIND:NAMESPACE/NAME`, of the parent and then of the object itself.
    TrackingId,
}

/// A parent that has these labels goes by an id, and not by its name.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ParentId {
    pub labels: BTreeMap<String, Words>,
    pub path: ValuePath,
    /// If the text at the path is JSON, its field that has the id.
    pub json_field: Option<String>,
}

/// A tool that writes the manifests that it is given.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Deployer {
    #[serde(default)]
    pub managers: Words,
    #[serde(default, deserialize_with = "checked")]
    pub marks: Vec<ParentMark>,
    /// Its applies take fields from other managers.
    #[serde(default)]
    pub forces: bool,
    /// Its next run removes the fields that someone added in its name or in kubectl's.
    #[serde(default)]
    pub removes_additions: bool,
    /// The manager of the tool that it runs, whose rules then hold.
    pub runs: Option<String>,
    /// Where its resource names the namespace of that tool's records.
    pub records_namespace_from: Option<ValuePath>,
    /// The option that makes it apply on the server side.
    pub server_side_option: Option<String>,
    #[serde(default, deserialize_with = "checked")]
    pub pause: Vec<SwitchRule>,
    #[serde(default, deserialize_with = "checked")]
    pub rules: Vec<HandlingRule>,
    #[serde(default, deserialize_with = "checked")]
    pub reverts: Vec<RevertRule>,
    /// Where the manifests come from.
    #[serde(default, deserialize_with = "checked")]
    pub source: Vec<SourceRule>,
}

/// When a deployer puts back a field that someone else has changed.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct RevertRule {
    #[serde(default)]
    pub when: Tests,
    /// A phrase such as `at its next run`.
    #[serde(deserialize_with = "words")]
    pub at: String,
    pub interval_from: Option<ValuePath>,
    /// It waits for something that a person does, so that there is no need to pause it.
    #[serde(default)]
    pub waits: bool,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceRule {
    #[serde(deserialize_with = "words")]
    pub label: String,
    pub from: ValuePath,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct HandlingRule {
    pub when: Tests,
    pub then: Treatment,
    #[serde(deserialize_with = "words")]
    pub because: String,
    /// It holds for an object that does not exist yet, too.
    #[serde(default)]
    pub even_if_new: bool,
}

/// Ordered by how much of the manifest the server gets to judge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Treatment {
    Skip,
    Recreate,
    Update,
}

/// An annotation that holds a copy of its object.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct CopyRule {
    pub annotation: Words,
    pub holds: CopyContent,
    /// Its strings are cut to so many bytes.
    pub cut_at: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CopyContent {
    /// The manifest that was last written.
    Manifest,
    /// The resource as its operator last dealt with it.
    HandledResource,
    /// The same, but only its `spec` is kept faithfully.
    HandledSpec,
}
