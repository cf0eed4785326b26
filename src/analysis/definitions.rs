//! The CRD and the schema of a kind, from wherever the user's rights reach.

use std::sync::Arc;

use serde_json::Value;

use crate::analysis::store::{Failure, FailureKind, Gap, Lookup, Question, Resource, View};
use crate::model::fields::Ownership;
use crate::model::object::{GroupKind, Object, ObjectKey};
use crate::model::schema::{Crd, Schema};

pub fn crd_key(name: &str) -> ObjectKey {
    ObjectKey::new(GroupKind::crd(), None, name)
}

pub fn crd_name(view: &View, kind: &GroupKind) -> Option<String> {
    view.catalog().get(kind).filter(|_| !kind.is_built_in()).map(|resource| resource.full_name())
}

pub fn kind_of(crd: &Crd) -> GroupKind {
    GroupKind::new(&crd.group, &crd.names.kind)
}

/// A CRD object, whole or in outline, parsed once for as long as it does not change.
pub fn parsed(view: &View, object: &Object) -> Option<Arc<Crd>> {
    Option::clone(&view.memo(object.content_stamp(), || Crd::from_value(&object.value()).ok().map(Arc::new)))
}

/// The CRD that defines a kind, with its schemas. Built-in and aggregated kinds have none.
pub fn crd_of(view: &View, kind: &GroupKind) -> Result<Option<Arc<Crd>>, Gap> {
    let Some(name) = crd_name(view, kind) else { return Ok(None) };
    match view.get(&crd_key(&name)) {
        Lookup::Found(object) => Ok(parsed(view, &object)),
        Lookup::Absent => Ok(None),
        Lookup::Unknown(gap) => Err(gap),
    }
}

/// The schema of a kind in one version: its CRD's if that can be read, or else the published one.
pub fn schema_of(view: &View, kind: &GroupKind, version: &str) -> Result<Arc<Schema>, Gap> {
    match crd_of(view, kind) {
        Ok(Some(crd)) => crd.schema(version).cloned().ok_or_else(|| no_schema(kind, version)),
        Err(Gap::Loading) => Err(Gap::Loading),
        Ok(None) | Err(_) => published(view, kind, version),
    }
}

/// Who manages an object's fields, with its schema's word on what is atomic if it is a custom resource.
pub fn ownership(view: &View, object: &Object, value: &Value) -> Ownership {
    let schema =
        (!object.kind().is_built_in()).then(|| schema_of(view, object.kind(), object.version()).ok()).flatten();
    let read = || Ownership::with_atomic_maps(value, |path| schema.as_ref()?.at(path).map(Schema::is_atomic));
    // The entry holds on to the schema, so that no other can take its address.
    view.memo((object.content_stamp(), schema.as_ref().map(Arc::as_ptr)), || (read(), schema.clone())).0.clone()
}

/// From `/openapi/v3`, which every user may read.
pub fn published(view: &View, kind: &GroupKind, version: &str) -> Result<Arc<Schema>, Gap> {
    let root = if kind.group.is_empty() { "api".to_owned() } else { format!("apis/{}", Resource::escape(&kind.group)) };
    let reply = view.ask(Question::Document { path: format!("/openapi/v3/{root}/{}", Resource::escape(version)) })?;
    // The entry holds on to the reply, so that no other reply can take its address.
    let entry = view.memo((Arc::as_ptr(&reply).addr(), kind, version), || {
        (Schema::from_openapi(&reply.body, &kind.group, version, &kind.kind).map(Arc::new), reply.clone())
    });
    entry.0.clone().ok_or_else(|| no_schema(kind, version))
}

fn no_schema(kind: &GroupKind, version: &str) -> Gap {
    Gap::Failed(Failure::new(FailureKind::NotFound, format!("the server has no schema for {kind} in {version}")))
}
