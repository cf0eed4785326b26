//! Two releases of a CRD: names, versions and subresources, then the schemas of each version.

use super::Compatibility::{self, Breaking, Safe};
use super::{Aspect, SchemaChange, SchemaPath, compare_schemas};
use crate::model::schema::crd::{Conversion, Crd, CrdVersion};

/// Every change from `old` to `new`, breaking ones first.
pub fn compare_crds(old: &Crd, new: &Crd) -> Vec<SchemaChange> {
    let mut changes = Changes::default();
    changes.definition(old, new);
    for before in &old.versions {
        changes.version = Some(before.name.clone());
        match new.version(&before.name) {
            Some(after) => {
                changes.serving(before, after);
                changes.subresources(before, after);
                changes.schemas(before, after, |_| true);
            }
            None if old.stored_versions.contains(&before.name) => {
                changes.note(Breaking, Aspect::Version, "is removed, but is in status.storedVersions");
            }
            None => changes.note(Compatibility::breaking_if(before.served), Aspect::Version, "is removed"),
        }
    }
    for added in new.versions.iter().filter(|version| old.version(&version.name).is_none()) {
        changes.version = Some(added.name.clone());
        changes.note(Safe, Aspect::VersionAdded, "is added");
    }
    if let (Some(before), Some(after)) = (old.storage_version(), new.storage_version())
        && before.name != after.name
    {
        changes.version = Some(after.name.clone());
        changes.note(Safe, Aspect::Storage, format!("becomes the storage version, after {}", before.name));
        // With no webhook, today's objects are stored as they are under the new version's schema.
        if new.conversion == Conversion::None && old.version(&after.name).is_none() {
            changes.schemas(before, after, |change| change.effect == Breaking);
        }
    }
    let known = old.lossy_versions();
    for (version, lacking) in new.lossy_versions() {
        let is_new =
            |path: &&SchemaPath| !known.iter().any(|(it, paths)| it.name == version.name && paths.contains(path));
        if let Some(path) = lacking.iter().find(is_new) {
            changes.version = Some(version.name.clone());
            changes.note(
                Breaking,
                Aspect::Conversion,
                format!("lacks stored fields such as {path}: a write through it erases them"),
            );
        }
    }
    changes.list.sort();
    changes.list
}

impl Crd {
    /// The served versions that lack fields of the storage version, with no webhook to keep them.
    pub fn lossy_versions(&self) -> Vec<(&CrdVersion, Vec<SchemaPath>)> {
        let storage = self.storage_version().filter(|_| self.conversion == Conversion::None && !self.preserve_unknown);
        let Some(stored) = storage.and_then(|version| version.schema.as_ref()) else { return Vec::new() };
        let lossy = self.served_versions().filter(|version| !version.storage).filter_map(|version| {
            let changes = compare_schemas(stored, version.schema.as_ref()?).into_iter();
            let lost = changes
                .filter(|it| it.effect == Breaking && matches!(it.aspect, Aspect::FieldRemoved | Aspect::Pruning));
            let paths: Vec<_> = lost.filter_map(|change| change.path).collect();
            (!paths.is_empty()).then_some((version, paths))
        });
        lossy.collect()
    }
}

#[derive(Default)]
struct Changes {
    version: Option<String>,
    list: Vec<SchemaChange>,
}

impl Changes {
    fn note(&mut self, effect: Compatibility, aspect: Aspect, detail: impl Into<String>) {
        self.list.push(SchemaChange {
            effect,
            aspect,
            version: self.version.clone(),
            path: None,
            detail: detail.into(),
        });
    }

    fn definition(&mut self, old: &Crd, new: &Crd) {
        if old.scope != new.scope {
            self.note(Breaking, Aspect::Scope, format!("the scope changes from {:?} to {:?}", old.scope, new.scope));
        }
        if old.names.kind != new.names.kind {
            self.note(
                Breaking,
                Aspect::Scope,
                format!("the kind changes from {} to {}", old.names.kind, new.names.kind),
            );
        }
        if old.names.short_names != new.names.short_names {
            self.note(Safe, Aspect::Names, "the short names change");
        }
        match (old.preserve_unknown, new.preserve_unknown) {
            (true, false) => self.note(Breaking, Aspect::Pruning, "unknown fields are pruned from now on"),
            (false, true) => self.note(Safe, Aspect::Pruning, "unknown fields are no longer pruned"),
            _ => {}
        }
        if old.conversion != new.conversion {
            let drops_webhook = new.conversion == Conversion::None && new.versions.len() > 1;
            let detail = format!("conversion changes from {} to {}", old.conversion, new.conversion);
            self.note(Compatibility::breaking_if(drops_webhook), Aspect::Conversion, detail);
        }
    }

    fn serving(&mut self, old: &CrdVersion, new: &CrdVersion) {
        match (old.served, new.served) {
            (true, false) => self.note(Breaking, Aspect::Version, "is no longer served"),
            (false, true) => self.note(Safe, Aspect::Version, "is served again"),
            _ => {}
        }
        if old.deprecated != new.deprecated {
            self.note(Safe, Aspect::Version, if new.deprecated { "is deprecated" } else { "is no longer deprecated" });
        }
        if old.columns != new.columns {
            self.note(Safe, Aspect::Columns, "has other printer columns");
        }
    }

    fn subresources(&mut self, old: &CrdVersion, new: &CrdVersion) {
        let mut note = |effect, detail: &str| self.note(effect, Aspect::Subresource, detail);
        match (old.status_subresource, new.status_subresource) {
            (false, true) if old.schema.as_ref().is_some_and(|schema| schema.field("status").is_none()) => {
                note(Safe, "gets the status subresource");
            }
            (false, true) => note(Breaking, "gets the status subresource: writes to the object no longer set status"),
            (true, false) => note(Breaking, "loses the status subresource: writes to /status fail"),
            _ => {}
        }
        match (&old.scale, &new.scale) {
            (None, Some(_)) => note(Safe, "gets the scale subresource"),
            (Some(_), None) => note(Breaking, "loses the scale subresource: autoscalers fail"),
            (before, after) if before != after => note(Breaking, "scales by other fields"),
            _ => {}
        }
        for field in old.selectable_fields.iter().filter(|field| !new.selectable_fields.contains(field)) {
            note(Breaking, &format!("can no longer be selected by {field}"));
        }
    }

    fn schemas(&mut self, old: &CrdVersion, new: &CrdVersion, keep: impl Fn(&SchemaChange) -> bool) {
        if let (Some(old), Some(new)) = (&old.schema, &new.schema) {
            let changes = compare_schemas(old, new).into_iter().filter(keep);
            self.list.extend(changes.map(|change| SchemaChange { version: self.version.clone(), ..change }));
        }
    }
}
