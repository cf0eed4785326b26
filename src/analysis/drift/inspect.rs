//! What one resource shows when it is held against the installed CRD and the incoming ones.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::model::fields::{FieldPath, FieldSet};
use crate::model::object::{items, split_api_version, text};
use crate::model::schema::{Conversion, Crd, Schema, SchemaPath, Skipped, Type, Validation, Violation};

/// What resources are held against.
pub struct Validator {
    installed: Arc<Crd>,
    pub lossy: Vec<Lossy>,
    /// `None` in the place of one that calls for no check.
    incoming: Vec<Option<Arc<Crd>>>,
}

/// A served version through which a write erases fields.
pub struct Lossy {
    pub version: String,
    pub lacking: Vec<SchemaPath>,
    schema: Arc<Schema>,
}

#[derive(Clone, Debug, Default)]
pub struct Inspection {
    pub writers: Vec<VersionWriter>,
    /// Under the installed schema.
    pub violations: Vec<Violation>,
    pub losses: Vec<LostField>,
    /// One for each incoming CRD: only what the installed schema does not object to already.
    pub impacts: Vec<Validation>,
    pub skipped: BTreeSet<Skipped>,
}

impl Inspection {
    /// The entries of managers other than the operator, which is told by its writing the status.
    pub fn authors(&self) -> impl Iterator<Item = &VersionWriter> {
        let is_operator = |name: &str| self.writers.iter().any(|writer| writer.writes_status && writer.manager == name);
        self.writers.iter().filter(move |writer| !is_operator(&writer.manager))
    }
}

/// An entry of managedFields.
#[derive(Clone, Debug)]
pub struct VersionWriter {
    pub manager: String,
    pub version: String,
    pub writes_status: bool,
}

/// A field that someone wants, and that the resource does not keep or may not keep for long.
#[derive(Clone, Debug)]
pub struct LostField {
    pub path: FieldPath,
    pub wanted_by: Witness,
    pub cause: LossCause,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Witness {
    /// A manifest that was applied, by the name of its source.
    Source(String),
    Manager(String),
    /// The resource has the field now.
    Live,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LossCause {
    /// The version that it was written in, or the storage version, lacks the field.
    NotInSchema { version: String },
    /// The field is gone, and this manager writes through a version that lacks it.
    Erased { version: String, manager: String },
    /// The next write through this version will erase it.
    AtRisk { version: String },
}

/// A manifest that was applied to a resource, and the name of its source.
pub type Applied = (String, Arc<Value>);

fn version_of(object: &Value) -> &str {
    split_api_version(text(&object["apiVersion"])).1
}

/// The schemas that an object written in `version` passes on its way to storage.
fn schemas_on_the_way<'a>(crd: &'a Crd, version: &str) -> impl Iterator<Item = (&'a str, &'a Schema)> {
    let storage = crd.storage_version().filter(|storage| crd.conversion == Conversion::None && storage.name != version);
    let versions = crd.version(version).into_iter().chain(storage);
    versions.filter_map(|version| Some((version.name.as_str(), version.schema.as_deref()?)))
}

impl Validator {
    pub fn new(installed: Arc<Crd>, incoming: Vec<Option<Arc<Crd>>>) -> Self {
        let lossy = installed.lossy_versions().into_iter().filter_map(|(version, lacking)| {
            Some(Lossy { version: version.name.clone(), schema: version.schema.clone()?, lacking })
        });
        let lossy = lossy.collect();
        Self { installed, lossy, incoming }
    }

    pub fn inspect(&self, mut object: Value, applied: &[Applied]) -> Inspection {
        let metadata = object.get_mut("metadata").and_then(Value::as_object_mut);
        let entries = metadata.and_then(|metadata| metadata.remove("managedFields")).unwrap_or_default();
        let writers: Vec<_> = items(&entries).iter().map(writer).collect();
        let mut losses = Vec::new();
        for (entry, writer) in items(&entries).iter().zip(&writers) {
            let lacks = |schema: &Schema| named_but_lacking(&entry["fieldsV1"], schema);
            let witness = || Witness::Manager(writer.manager.clone());
            losses.extend(self.losses(&object, &writer.version, &writers, lacks, witness));
        }
        for (source, manifest) in applied {
            // Generated manifests are full of empty structs, and nobody means their status.
            let is_meant = |path: &FieldPath| !path.is_under(&["status"]) && path.get(manifest) != Some(&json!({}));
            let lacks = |schema: &Schema| schema.pruned(manifest).into_iter().filter(is_meant).collect();
            losses.extend(
                self.losses(&object, version_of(manifest), &writers, lacks, || Witness::Source(source.clone())),
            );
        }
        for Lossy { version, schema, .. } in &self.lossy {
            let cause = LossCause::AtRisk { version: version.clone() };
            let at_risk = schema.pruned(&object).into_iter();
            losses.extend(at_risk.map(|path| LostField { path, wanted_by: Witness::Live, cause: cause.clone() }));
        }
        let mut impacts: Vec<_> = self
            .incoming
            .iter()
            .map(|crd| crd.as_ref().map(|crd| judge(crd, &object, CheckedAs::Stored)).unwrap_or_default())
            .collect();
        let schema = self.installed.schema(version_of(&object));
        for impact in &mut impacts {
            impact.pruned.retain(|path| !schema.is_some_and(|schema| schema.holds_default(path, &object)));
        }
        let mut now = schema.map(|schema| schema.check(object)).unwrap_or_default();
        for impact in &mut impacts {
            subtract(impact, &now);
            now.skipped.append(&mut impact.skipped);
        }
        Inspection { writers, violations: now.violations, losses, impacts, skipped: now.skipped }
    }

    /// What became of the fields that someone wrote in `version`. `lacks` gives those that a schema does not have.
    fn losses(
        &self,
        live: &Value,
        version: &str,
        writers: &[VersionWriter],
        lacks: impl Fn(&Schema) -> Vec<FieldPath>,
        witness: impl Fn() -> Witness,
    ) -> Vec<LostField> {
        let unknown = schemas_on_the_way(&self.installed, version)
            .map(|(version, schema)| (schema, LossCause::NotInSchema { version: version.to_owned() }));
        let erasing = self.lossy.iter().filter_map(|Lossy { version, schema, .. }| {
            let manager = writers.iter().find(|writer| writer.version == *version)?.manager.clone();
            Some((&**schema, LossCause::Erased { version: version.clone(), manager }))
        });
        let mut losses: Vec<LostField> = Vec::new();
        let mut seen = BTreeSet::new();
        for (schema, cause) in unknown.chain(erasing) {
            let lost = lacks(schema).into_iter().filter(|path| path.get(live).is_none() && seen.insert(path.clone()));
            losses.extend(lost.map(|path| LostField { path, wanted_by: witness(), cause: cause.clone() }));
        }
        losses
    }
}

fn writer(entry: &Value) -> VersionWriter {
    VersionWriter {
        manager: text(&entry["manager"]).to_owned(),
        version: version_of(entry).to_owned(),
        writes_status: entry["fieldsV1"].get("f:status").is_some(),
    }
}

/// The fields of a managedFields entry that a schema does not have.
fn named_but_lacking(fields: &Value, schema: &Schema) -> Vec<FieldPath> {
    // Nearly every entry fits, and this is several times quicker than building its set.
    fn fits(fields: &Value, schema: &Schema) -> bool {
        fields.as_object().into_iter().flatten().all(|(key, below)| match key.strip_prefix("f:") {
            Some(name) => schema.field(name).is_some_and(|schema| fits(below, schema)),
            None => schema.items.as_ref().is_none_or(|schema| key == "." || fits(below, schema)),
        })
    }
    if fits(fields, schema) {
        return Vec::new();
    }
    let named = FieldSet::from_fields_v1(fields).unwrap_or_default().leaves();
    // Below a field whose type changed, the fault is the type.
    let is_field_of_object = |path: &FieldPath| {
        let parent = path.parent().and_then(|parent| schema.at(&parent));
        path.last().is_some_and(|last| last.as_field().is_some())
            && parent.is_some_and(|parent| parent.ty.includes(Type::Object))
    };
    named.iter().filter_map(|path| schema.missing(path)).filter(is_field_of_object).collect()
}

#[derive(Clone, Copy, PartialEq, Hash)]
pub enum CheckedAs {
    /// The server validates a request in its own version alone. The storage version only prunes it.
    Sent,
    /// Clients will read and write it in the storage version too.
    Stored,
}

/// What a CRD makes of an object, in its own version and in the one that it is stored in.
pub fn judge(crd: &Crd, object: &Value, at: CheckedAs) -> Validation {
    let mut verdicts = schemas_on_the_way(crd, version_of(object)).map(|(_, schema)| schema.check(object.clone()));
    let mut all = verdicts.next().unwrap_or_default();
    for mut stored in verdicts {
        subtract(&mut stored, &all);
        all.pruned.append(&mut stored.pruned);
        if at == CheckedAs::Stored {
            all.violations.append(&mut stored.violations);
            all.skipped.append(&mut stored.skipped);
        }
    }
    all
}

/// Leaves in a verdict only what another does not object to already.
fn subtract(verdict: &mut Validation, known: &Validation) {
    let violations: HashSet<_> = known.violations.iter().map(|it| (&it.path, it.problem)).collect();
    let pruned: HashSet<_> = known.pruned.iter().collect();
    verdict.violations.retain(|it| !violations.contains(&(&it.path, it.problem)));
    verdict.pruned.retain(|path| !pruned.contains(path));
}
