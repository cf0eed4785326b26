//! Learning a server's kinds, from aggregated discovery or one request for each group.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use futures::future::join_all;
use serde::Deserialize;

use super::Cluster;
use super::http::HttpRequest;
use crate::analysis::store::{Catalog, Failure, FailureKind, Resource};
use crate::model::object::GroupKind;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

/// Any of the four answers that `/api` and `/apis` give, or one group version's list.
#[derive(Default, Deserialize)]
#[serde(default)]
struct DiscoveryDocument {
    items: Option<Vec<Group>>,
    groups: Option<Vec<Group>>,
    versions: Option<Vec<String>>,
    resources: Option<Vec<DiscoveredResource>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    name: String,
    metadata: NamedItem,
    versions: Vec<DiscoveredVersion>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NamedItem {
    #[serde(alias = "kind", alias = "subresource")]
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DiscoveredVersion {
    version: String,
    resources: Option<Vec<DiscoveredResource>>,
    freshness: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DiscoveredResource {
    #[serde(alias = "resource")]
    name: String,
    #[serde(alias = "singularResource")]
    singular_name: String,
    kind: String,
    response_kind: Option<NamedItem>,
    namespaced: bool,
    scope: String,
    verbs: Option<Vec<String>>,
    short_names: Option<Vec<String>>,
    subresources: Option<Vec<NamedItem>>,
}

type Served = (String, String, Result<Vec<DiscoveredResource>, Failure>);

impl Cluster {
    pub async fn discover(&self) -> Result<Arc<Catalog>, Failure> {
        let (core, named) = futures::try_join!(self.groups("/api"), self.groups("/apis"))?;
        let mut broken = BTreeMap::new();
        let mut kinds = Vec::new();
        for (group, version, entries) in core.into_iter().chain(named) {
            match entries {
                Ok(entries) => kinds.extend(resources(&group, &version, &entries)),
                Err(failure) => drop(broken.insert(group, failure)),
            }
        }
        let catalog = Arc::new(Catalog::new(kinds, broken));
        *self.0.catalog.write().unwrap_or_else(PoisonError::into_inner) = catalog.clone();
        Ok(catalog)
    }

    async fn document(&self, request: HttpRequest) -> Result<DiscoveryDocument, Failure> {
        let body = self.send(&request).await?.bytes().await?;
        serde_json::from_slice(&body)
            .map_err(|_| Failure::new(FailureKind::Broken, "the answer is not a Kubernetes API list"))
    }

    async fn groups(&self, root: &str) -> Result<Vec<Served>, Failure> {
        let document = self.document(HttpRequest::get(root).accepting(AGGREGATED)).await?;
        let versions = |group: Group| {
            let name = if group.name.is_empty() { group.metadata.name } else { group.name };
            group.versions.into_iter().map(move |version| (name.clone(), version))
        };
        if let Some(groups) = document.items {
            let served = groups.into_iter().flat_map(versions).map(|(group, version)| {
                let entries = match version.freshness.as_str() {
                    "Stale" => Err(Failure::new(FailureKind::Broken, "its APIService is unavailable")),
                    _ => Ok(version.resources.unwrap_or_default()),
                };
                (group, version.version, entries)
            });
            return Ok(served.collect());
        }
        let core = document.versions.into_iter().flatten().map(|version| (String::new(), version));
        let named =
            document.groups.into_iter().flatten().flat_map(versions).map(|(group, version)| (group, version.version));
        let fetch = async |(group, version): (String, String)| {
            let parts = [&group, &version].into_iter().filter(|part| !part.is_empty());
            let request = HttpRequest::get(
                parts.fold(root.to_owned(), |path, part| format!("{path}/{}", Resource::escape(part))),
            );
            // An APIService that hangs must not keep the rest from starting.
            let answer = self
                .in_turn(async { tokio::time::timeout(Duration::from_secs(5), self.document(request)).await })
                .await;
            let answer = answer.unwrap_or_else(|_| Err(Failure::new(FailureKind::Slow, "no answer in 5 s")));
            (group, version, answer.map(|list| list.resources.unwrap_or_default()))
        };
        Ok(join_all(core.chain(named).map(fetch).collect::<Vec<_>>()).await)
    }
}

fn resources(group: &str, version: &str, entries: &[DiscoveredResource]) -> Vec<Resource> {
    let convert = |entry: &DiscoveredResource| {
        let kind = entry.response_kind.as_ref().map_or(&entry.kind, |kind| &kind.name);
        let below = entries.iter().filter_map(|other| other.name.strip_prefix(&entry.name)?.strip_prefix('/'));
        let declared = entry.subresources.iter().flatten().map(|subresource| subresource.name.as_str());
        (!kind.is_empty() && !entry.name.contains('/')).then(|| Resource {
            kind: GroupKind::new(group, kind),
            plural: entry.name.clone(),
            short_names: entry.short_names.clone().unwrap_or_default(),
            singular: entry.singular_name.clone(),
            namespaced: entry.namespaced || entry.scope == "Namespaced",
            versions: vec![version.to_owned()],
            verbs: entry.verbs.clone().unwrap_or_default(),
            subresources: declared.chain(below).map(str::to_owned).collect(),
        })
    };
    entries.iter().filter_map(convert).collect()
}
