//! A CustomResourceDefinition, from a cluster or from a `v1` or `v1beta1` file.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::model::Schema;
use super::parse::{strings, text};
use crate::model::object::items;
use crate::model::object::{GroupKind, ObjectKey};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Crd {
    /// `PLURAL.GROUP`.
    #[serde(skip)]
    pub name: String,
    pub group: String,
    pub names: CrdNames,
    pub scope: CrdScope,
    pub versions: Vec<CrdVersion>,
    /// Versions in which objects may be stored. It stays as it is after they are migrated.
    pub stored_versions: Vec<String>,
    pub conversion: Conversion,
    #[serde(skip)]
    pub conditions: Vec<CrdCondition>,
    /// `spec.preserveUnknownFields`: nothing is pruned. It was the default in `v1beta1`.
    #[serde(skip)]
    pub preserve_unknown: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CrdNames {
    pub kind: String,
    pub plural: String,
    pub short_names: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum CrdScope {
    Namespaced,
    Cluster,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CrdVersion {
    pub name: String,
    pub served: bool,
    pub storage: bool,
    pub deprecated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deprecation_warning: Option<String>,
    #[serde(skip)]
    pub status_subresource: bool,
    #[serde(skip)]
    pub scale: Option<Scale>,
    #[serde(skip)]
    pub columns: Vec<Column>,
    #[serde(skip)]
    pub selectable_fields: Vec<String>,
    /// `None` when the CRD was read without its schemas.
    #[serde(skip)]
    pub schema: Option<Arc<Schema>>,
}

/// The paths behind the `scale` subresource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scale {
    pub spec_replicas: String,
    pub status_replicas: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    /// `string`, `integer`, `number`, `boolean` or `date`.
    pub ty: String,
    pub json_path: String,
    /// Above 0, kubectl shows the column only with `-o wide`.
    pub priority: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Conversion {
    /// Only `apiVersion` is rewritten.
    None,
    Service(ServiceRef),
    /// A webhook outside the cluster.
    Url(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ServiceRef {
    pub namespace: String,
    pub name: String,
}

impl ServiceRef {
    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(GroupKind::core("Service"), Some(&self.namespace), &self.name)
    }
}

impl fmt::Display for Conversion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Service(service) => write!(f, "webhook Service {}/{}", service.namespace, service.name),
            Self::Url(url) => write!(f, "webhook {url}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CrdCondition {
    pub ty: String,
    /// `None` is `Unknown`.
    pub status: Option<bool>,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the CustomResourceDefinition has no {0}")]
pub struct InvalidCrd(&'static str);

impl Crd {
    pub fn is_crd(object: &Value) -> bool {
        object["kind"] == "CustomResourceDefinition"
            && object["apiVersion"].as_str().is_some_and(|it| it.starts_with("apiextensions.k8s.io/"))
    }

    pub fn from_value(object: &Value) -> Result<Self, InvalidCrd> {
        let (spec, status) = (&object["spec"], &object["status"]);
        let required = |value: &Value, name| text(value).ok_or(InvalidCrd(name));
        let group = required(&spec["group"], "spec.group")?;
        let names = CrdNames {
            kind: required(&spec["names"]["kind"], "spec.names.kind")?,
            plural: required(&spec["names"]["plural"], "spec.names.plural")?,
            short_names: strings(&spec["names"]["shortNames"]),
        };
        let is_beta = object["apiVersion"] == "apiextensions.k8s.io/v1beta1";
        let preserve_unknown = spec["preserveUnknownFields"].as_bool().unwrap_or(is_beta);
        Ok(Self {
            name: format!("{}.{group}", names.plural),
            group,
            names,
            scope: if spec["scope"] == "Cluster" { CrdScope::Cluster } else { CrdScope::Namespaced },
            versions: versions(spec, is_beta, preserve_unknown)?,
            stored_versions: strings(&status["storedVersions"]),
            conversion: conversion(&spec["conversion"]),
            conditions: items(&status["conditions"]).iter().map(condition).collect(),
            preserve_unknown,
        })
    }

    pub fn version(&self, name: &str) -> Option<&CrdVersion> {
        self.versions.iter().find(|version| version.name == name)
    }

    pub fn storage_version(&self) -> Option<&CrdVersion> {
        self.versions.iter().find(|version| version.storage)
    }

    pub fn served_versions(&self) -> impl Iterator<Item = &CrdVersion> {
        self.versions.iter().filter(|version| version.served)
    }

    pub fn schema(&self, version: &str) -> Option<&Arc<Schema>> {
        self.version(version)?.schema.as_ref()
    }

    /// The entries of `status.storedVersions` other than the storage version.
    pub fn old_stored_versions(&self) -> impl Iterator<Item = &str> {
        self.stored_versions.iter().map(String::as_str).filter(|name| !self.version(name).is_some_and(|it| it.storage))
    }
}

fn string(value: &Value) -> String {
    text(value).unwrap_or_default()
}

fn versions(spec: &Value, is_beta: bool, preserve_unknown: bool) -> Result<Vec<CrdVersion>, InvalidCrd> {
    let schema_in = |holder: &Value| {
        holder.get("openAPIV3Schema").map(|source| Arc::new(Schema::of_resource(source, preserve_unknown)))
    };
    // v1beta1 can state a schema, subresources and columns once for all versions, and needs no schema.
    let shared_schema =
        schema_in(&spec["validation"]).or_else(|| is_beta.then(|| Arc::new(Schema::of_resource(&Value::Null, true))));
    let version = |source: &Value, name: &Value, is_only: bool| {
        let own_or_shared = |key: &str| source.get(key).unwrap_or(&spec[key]);
        let subresources = own_or_shared("subresources");
        Ok(CrdVersion {
            name: text(name).ok_or(InvalidCrd("name for one of its versions"))?,
            served: is_only || source["served"] == true,
            storage: is_only || source["storage"] == true,
            deprecated: source["deprecated"] == true,
            deprecation_warning: text(&source["deprecationWarning"]),
            status_subresource: subresources["status"].is_object(),
            scale: subresources.get("scale").filter(|scale| scale.is_object()).map(|scale| Scale {
                spec_replicas: string(&scale["specReplicasPath"]),
                status_replicas: string(&scale["statusReplicasPath"]),
            }),
            columns: items(own_or_shared("additionalPrinterColumns")).iter().map(column).collect(),
            selectable_fields: items(&source["selectableFields"])
                .iter()
                .filter_map(|it| text(&it["jsonPath"]))
                .collect(),
            schema: schema_in(&source["schema"]).or_else(|| shared_schema.clone()),
        })
    };
    match (items(&spec["versions"]).first(), spec.get("version")) {
        (Some(_), _) => items(&spec["versions"]).iter().map(|source| version(source, &source["name"], false)).collect(),
        (None, Some(name)) => Ok(vec![version(&Value::Null, name, true)?]),
        (None, None) => Err(InvalidCrd("spec.versions")),
    }
}

fn column(source: &Value) -> Column {
    Column {
        name: string(&source["name"]),
        ty: string(&source["type"]),
        json_path: string(source.get("jsonPath").unwrap_or(&source["JSONPath"])),
        priority: source["priority"].as_u64().unwrap_or_default(),
    }
}

fn conversion(source: &Value) -> Conversion {
    let client = source.get("webhookClientConfig").unwrap_or(&source["webhook"]["clientConfig"]);
    match client.get("service") {
        _ if source["strategy"] != "Webhook" => Conversion::None,
        Some(service) => {
            Conversion::Service(ServiceRef { namespace: string(&service["namespace"]), name: string(&service["name"]) })
        }
        None => Conversion::Url(string(&client["url"])),
    }
}

fn condition(source: &Value) -> CrdCondition {
    CrdCondition {
        ty: string(&source["type"]),
        status: source["status"].as_str().and_then(|status| status.to_lowercase().parse().ok()),
        reason: string(&source["reason"]),
        message: string(&source["message"]),
    }
}
