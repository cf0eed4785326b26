//! Listing what a query asks for, by whichever way the server will answer.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::Cluster;
use super::driver::Outbox;
use super::http::HttpRequest;
use super::split::Splitter;
use crate::analysis::store::{Failure, FailureKind, Query, QueryFilter, Resource, StoreEvent};
use crate::model::object::{Detail, Object, text};

/// Objects reach the store in batches, since each event wakes its owner.
const BATCH: usize = 100;
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// A query, bound to the version that it is read in.
#[derive(Clone)]
pub(super) struct Route {
    pub query: Query,
    resource: Arc<Resource>,
    version: String,
    api_version: String,
}

impl Route {
    pub fn request(&self) -> HttpRequest {
        let request = HttpRequest::get(self.resource.path(&self.version, self.query.namespace.as_deref(), None));
        let exact = |path: &str, value: &str| {
            format!("{path}={}", value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\="))
        };
        match &self.query.filter {
            QueryFilter::All => request,
            QueryFilter::Name(name) => request.with("fieldSelector", &exact("metadata.name", name)),
            QueryFilter::Field { path, value } => request.with("fieldSelector", &exact(path, value)),
            QueryFilter::Labels(selector) => request.with("labelSelector", &selector.to_string()),
        }
    }

    pub fn decode(&self, json: &[u8]) -> Result<Arc<Object>, Failure> {
        let object = Object::decode(json, Some((&self.api_version, &self.query.kind.kind)), self.query.detail);
        object.map(Arc::new).map_err(|error| Failure::new(FailureKind::Broken, error.to_string()))
    }
}

/// Where a list ended. With no resourceVersion, it cannot be watched from there.
pub(super) struct Listed {
    pub route: Route,
    pub resource_version: Option<String>,
    pub is_empty: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Reading {
    /// From the server's watch cache, several times cheaper for it than etcd.
    Cached,
    /// From etcd. Only this gives the real error when the cache cannot fill.
    Consistent,
}

impl Cluster {
    /// The ways to read a query, the preferred one first.
    fn routes(&self, query: &Query) -> Vec<Route> {
        let Some(resource) = self.catalog().get(&query.kind).cloned() else { return Vec::new() };
        let versions =
            query.version.as_ref().map_or_else(|| resource.versions.clone(), |version| vec![version.to_string()]);
        let route = |version: String| Route {
            query: query.clone(),
            resource: resource.clone(),
            api_version: query.kind.api_version(&version),
            version,
        };
        versions.into_iter().map(route).collect()
    }

    /// Fetches a screenful from etcd. The cache cannot page, and copies a whole list before it sends any of it.
    pub(super) async fn peek(&self, query: &Query, out: &Outbox) {
        // With a selector, etcd might have to be read to its end to fill the page.
        let Some(route) = self.routes(query).into_iter().next().filter(|_| query.filter == QueryFilter::All) else {
            return;
        };
        let request = route.request().with("limit", "50");
        // Whatever is wrong, the list itself will tell.
        tokio::time::timeout(Duration::from_secs(1), self.page(&route, &request, &mut 0, out)).await.ok();
    }

    pub(super) async fn list(&self, query: &Query, out: &Outbox) -> Result<Listed, Failure> {
        let gone = || Failure::new(FailureKind::NotFound, format!("the server no longer has {}", query.kind));
        // A dead conversion webhook breaks every version but the one that objects are stored in.
        let mut first_failure = None;
        for route in self.routes(query) {
            match self.list_version(&route, out).await {
                Ok(listed) => {
                    out.send(StoreEvent::Listed { query: query.clone() }).await;
                    return Ok(listed);
                }
                Err(failure)
                    if matches!(failure.kind, FailureKind::Broken | FailureKind::Slow | FailureKind::NotFound) =>
                {
                    first_failure.get_or_insert(failure);
                }
                Err(failure) => return Err(failure),
            }
        }
        Err(first_failure.unwrap_or_else(gone))
    }

    async fn list_version(&self, route: &Route, out: &Outbox) -> Result<Listed, Failure> {
        let listed = match &route.query.filter {
            QueryFilter::Name(name) => match self.pages(route, Reading::Consistent, out).await {
                Err(failure) if failure.kind == FailureKind::Forbidden || failure.code == Some(405) => {
                    self.get_alone(route, name, out).await?;
                    return Ok(Listed { route: route.clone(), resource_version: None, is_empty: false });
                }
                listed => listed,
            },
            _ => match self.pages(route, Reading::Cached, out).await {
                Err(failure)
                    if matches!(failure.kind, FailureKind::Throttled | FailureKind::Broken | FailureKind::Gone) =>
                {
                    self.pages(route, Reading::Consistent, out).await
                }
                listed => listed,
            },
        };
        let (version, count) = listed?;
        let resource_version = Some(version).filter(|version| !version.is_empty() && route.resource.allows("watch"));
        Ok(Listed { route: route.clone(), resource_version, is_empty: count == 0 })
    }

    /// For a user who may get an object but not list it.
    async fn get_alone(&self, route: &Route, name: &str, out: &Outbox) -> Result<(), Failure> {
        let path = route.resource.path(&route.version, route.query.namespace.as_deref(), Some(name));
        let objects = match self.send(&HttpRequest::get(path)).await {
            Ok(response) => vec![route.decode(&response.bytes().await?)?],
            Err(failure) if failure.kind == FailureKind::NotFound => Vec::new(),
            Err(failure) => return Err(failure),
        };
        out.send(StoreEvent::Page { query: route.query.clone(), objects, first: true }).await;
        Ok(())
    }

    /// Gives the resourceVersion of the list, and how many objects it has.
    async fn pages(&self, route: &Route, reading: Reading, out: &Outbox) -> Result<(String, usize), Failure> {
        let mut all = route.request().with("limit", "500");
        if route.query.detail == Detail::Metadata {
            all = all.accepting(METADATA_LIST);
        }
        let mut request =
            if reading == Reading::Cached { all.clone().with("resourceVersion", "0") } else { all.clone() };
        let mut count = 0;
        loop {
            let metadata = self.page(route, &request, &mut count, out).await?;
            match text(&metadata["continue"]) {
                "" => return Ok((text(&metadata["resourceVersion"]).to_owned(), count)),
                token => request = all.clone().with("continue", token),
            }
        }
    }

    /// Passes on one answer's objects as they arrive, adds them to `count`, and gives the list's metadata.
    async fn page(
        &self,
        route: &Route,
        request: &HttpRequest,
        count: &mut usize,
        out: &Outbox,
    ) -> Result<Value, Failure> {
        let mut response = self.send(request).await?;
        let (mut splitter, mut decoded) = (Splitter::default(), Vec::new());
        loop {
            let chunk = response.chunk().await?;
            if let Some(chunk) = &chunk {
                splitter.feed(chunk, |item| decoded.push(route.decode(item)))?;
            }
            if chunk.is_none() || decoded.len() >= BATCH {
                let objects = decoded.drain(..).collect::<Result<Vec<_>, _>>()?;
                let first = *count == 0;
                *count += objects.len();
                out.send(StoreEvent::Page { query: route.query.clone(), objects, first }).await;
            }
            if chunk.is_none() {
                return Ok(splitter.finish()?.get_mut("metadata").map(Value::take).unwrap_or_default());
            }
        }
    }
}
