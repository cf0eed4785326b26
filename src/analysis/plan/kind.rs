//! The version through which a kind can be written without erasing stored fields.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::prelude::*;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Loss;
use super::managed_fields::Claims;
use crate::analysis::definitions;
use crate::analysis::store::{Gap, Question, Resource, View};
use crate::model::fields::FieldPath;
use crate::model::object::{GroupKind, ObjectKey, items, split_api_version, text};
use crate::model::schema::{Conversion, Crd, Schema};

#[derive(PartialEq)]
pub struct KindFacts {
    pub resource: Arc<Resource>,
    /// None for a built-in kind, and for a user who may not read it.
    pub crd: Option<Arc<Crd>>,
    /// The storage version, if it is known and served.
    pub storage: Option<String>,
    /// Of custom kinds only.
    schemas: BTreeMap<String, Arc<Schema>>,
}

impl KindFacts {
    /// Fails when the CRD may be read but was not: its hazards would go unchecked.
    pub fn survey(view: &View, kind: &GroupKind) -> Result<Option<Self>, Gap> {
        let Some(resource) = view.catalog().get(kind).cloned() else { return Ok(None) };
        let (crd, is_hidden) = match definitions::crd_of(view, kind) {
            Ok(crd) => (crd, false),
            Err(gap) if gap.is_forbidden() => (None, true),
            Err(gap) => return Err(gap),
        };
        let storage = match &crd {
            Some(crd) => crd.storage_version().filter(|version| version.served).map(|version| version.name.clone()),
            None => is_hidden.then(|| storage_by_hash(view, &resource)).flatten(),
        };
        let versions = resource.versions.iter().filter(|_| crd.is_some() || is_hidden);
        let schema = |version: &String| Some((version.clone(), definitions::schema_of(view, kind, version).ok()?));
        let schemas = versions.filter_map(schema).collect();
        Ok(Some(Self { resource, crd, storage, schemas }))
    }

    /// The schema of the version that an object was read in.
    pub fn schema(&self, object: &Value) -> Option<&Schema> {
        self.schema_in(split_api_version(text(&object["apiVersion"])).1)
    }

    pub fn schema_in(&self, version: &str) -> Option<&Schema> {
        self.schemas.get(version).map(Arc::as_ref)
    }

    pub fn is_custom(&self) -> bool {
        self.crd.is_some() || !self.schemas.is_empty()
    }

    /// Whether conversion only rewrites `apiVersion`, so that a path means the same in every version.
    pub fn versions_agree(&self) -> bool {
        self.crd.as_ref().is_some_and(|crd| crd.conversion == Conversion::None)
    }

    /// Fields that a manager set and that the schema lacks. Reads and dry runs hide them, and any write erases them.
    pub fn hidden(&self, live: &Value) -> Vec<Loss> {
        let Some(schema) = self.schema(live) else { return Vec::new() };
        let claims = Claims::of(live);
        let entries =
            claims.entries().filter(|entry| self.versions_agree() || entry.api_version == text(&live["apiVersion"]));
        let missing = entries.flat_map(|entry| entry.fields.leaves()).filter_map(|path| schema.missing(&path));
        let version = split_api_version(text(&live["apiVersion"])).1;
        let lose = |path: FieldPath| {
            Loss::of(
                &path,
                format!("is hidden, since {version} lacks it: if it is still stored, any write erases it for good"),
            )
            .for_good()
        };
        missing.filter(|path| path.get(live).is_none()).collect::<BTreeSet<_>>().into_iter().map(lose).collect()
    }
}

/// Discovery has a hash of the storage version, and anyone may read that.
fn storage_by_hash(view: &View, resource: &Resource) -> Option<String> {
    if resource.versions.len() < 2 {
        return None;
    }
    let GroupKind { group, kind } = &resource.kind;
    let path = format!("/apis/{}/{}", Resource::escape(group), Resource::escape(resource.version()));
    let reply = view.ask(Question::Document { path }).ok()?;
    let entry = items(&reply.body["resources"]).iter().find(|entry| entry["name"] == *resource.plural)?;
    let hash =
        |version: &str| BASE64_STANDARD.encode(Sha256::digest(format!("{group}/{version}/{kind}")).split_at(8).0);
    resource.versions.iter().find(|version| entry["storageVersionHash"] == *hash(version)).cloned()
}

/// Stored fields that a schema lacks, and the objects that have each.
#[derive(Default)]
pub struct Pruned(BTreeMap<FieldPath, BTreeSet<ObjectKey>>);

impl Pruned {
    pub fn add(&mut self, path: &FieldPath, object: &Value) {
        self.0.entry(path.clone()).or_default().extend(ObjectKey::of(object));
    }

    /// Adds what storing these objects under this CRD would prune.
    pub fn check(&mut self, crd: &Crd, objects: &[Value]) {
        let storage = crd.storage_version().filter(|_| crd.conversion == Conversion::None);
        for object in objects {
            let version = storage.or_else(|| crd.version(split_api_version(text(&object["apiVersion"])).1));
            let pruned = version.and_then(|version| version.schema.as_ref()).map(|schema| schema.pruned(object));
            pruned.iter().flatten().for_each(|path| self.add(path, object));
        }
    }

    pub fn losses(&self, fate: &str) -> Vec<Loss> {
        self.0
            .iter()
            .map(|(path, keys)| {
                Loss::of(path, format!("of {} {fate}", super::some_of(&Vec::from_iter(keys)))).for_good()
            })
            .collect()
    }
}
