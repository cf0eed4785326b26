//! The requests of a write.

use http::Method;
use serde_json::{Value, json};

use super::Writer;
use crate::analysis::plan::WriteError;
use crate::analysis::store::{Failure, FailureKind, Resource};
use crate::io::cluster::Mode;
use crate::io::cluster::ask::WEBHOOK_PATIENCE;
use crate::io::cluster::http::HttpRequest;
use crate::model::object::{Selector, split_api_version, text};

pub(super) enum Verb {
    JsonPatch(String),
    MergePatch(Value),
    StrategicPatch(Value),
    Apply {
        body: Value,
        force: bool,
    },
    Create(Value),
    /// With its DeleteOptions.
    Delete(Value),
}

pub(super) struct Call {
    pub verb: Verb,
    pub path: String,
    pub manager: String,
}

pub(super) struct Accepted {
    /// With its Secret values.
    pub object: Value,
    pub warnings: Vec<String>,
}

impl Call {
    fn request(&self, is_dry: bool) -> HttpRequest {
        let (method, content_type, body) = match &self.verb {
            Verb::JsonPatch(body) => (Method::PATCH, "application/json-patch+json", body.clone()),
            Verb::MergePatch(body) => (Method::PATCH, "application/merge-patch+json", body.to_string()),
            Verb::StrategicPatch(body) => (Method::PATCH, "application/strategic-merge-patch+json", body.to_string()),
            Verb::Apply { body, .. } => (Method::PATCH, "application/apply-patch+yaml", body.to_string()),
            Verb::Create(body) => (Method::POST, "application/json", body.to_string()),
            Verb::Delete(options) => {
                // A DELETE with a body ignores its query, and so would really delete.
                let mut options = options.clone();
                json_patch::merge(&mut options, &json!({"dryRun": is_dry.then_some(["All"])}));
                let request =
                    HttpRequest::new(Method::DELETE, &self.path).body("application/json", options.to_string());
                return request.patient(WEBHOOK_PATIENCE);
            }
        };
        let mut request =
            HttpRequest::new(method, &self.path).with("fieldManager", &self.manager).with("fieldValidation", "Strict");
        if matches!(self.verb, Verb::Apply { force: true, .. }) {
            request = request.with("force", "true");
        }
        if is_dry {
            request = request.with("dryRun", "All");
        }
        request.body(content_type, body).patient(WEBHOOK_PATIENCE)
    }
}

/// Whether the object was no longer the one that a request was made for. A patch that no longer fits
/// its object, or fails a `test`, is a 422 that gives no cause.
pub(super) fn is_lost_lock(failure: &Failure) -> bool {
    let is_bare = failure.causes.is_empty() && failure.message.contains("rejected our request");
    let is_other_uid = failure.causes.iter().any(|cause| cause.field == "metadata.uid");
    matches!(failure.kind, FailureKind::Conflict | FailureKind::NotFound)
        || (failure.code == Some(422) && (is_bare || is_other_uid))
}

/// Whether the server may have acted on a request all the same.
pub(super) fn is_inconclusive(failure: &Failure) -> bool {
    matches!(failure.kind, FailureKind::Slow | FailureKind::Unreachable | FailureKind::Broken)
}

/// The URL path of an object, in the version that it was read in.
pub(super) fn path_of(resource: &Resource, object: &Value) -> String {
    let metadata = &object["metadata"];
    resource.path(version_of(object), metadata["namespace"].as_str(), Some(text(&metadata["name"])))
}

pub(super) fn version_of(object: &Value) -> &str {
    split_api_version(text(&object["apiVersion"])).1
}

impl Writer {
    pub(super) fn require_writable(&self) -> Result<(), WriteError> {
        match self.cluster.mode() {
            Mode::ReadWrite => Ok(()),
            Mode::ReadOnly => Err(WriteError::new(format!(
                "context {} is read-only, by --readonly or by the configuration",
                self.cluster.context()
            ))),
        }
    }

    pub(super) async fn dry_run(&self, call: &Call) -> Result<Accepted, Failure> {
        self.exchange(&call.request(true)).await
    }

    /// Every change to a cluster is made here.
    pub(super) async fn write(&self, call: &Call) -> Result<Accepted, Failure> {
        self.require_writable().map_err(|error| Failure::new(FailureKind::Refused, error.message))?;
        self.exchange(&call.request(false)).await
    }

    async fn exchange(&self, request: &HttpRequest) -> Result<Accepted, Failure> {
        let response = self.cluster.send(request).await?;
        let warnings = response.warnings();
        let object = response.json().await?;
        if object.is_object() {
            Ok(Accepted { object, warnings })
        } else {
            Err(Failure::new(FailureKind::Broken, "the answer is no object"))
        }
    }

    pub(super) async fn get(&self, path: &str) -> Result<Option<Value>, Failure> {
        match self.exchange(&HttpRequest::get(path)).await {
            Ok(answer) => Ok(Some(answer.object)),
            Err(failure) if failure.kind == FailureKind::NotFound && !failure.reason.is_empty() => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    /// Lists from etcd, since the server's cache may lack an object.
    pub(super) async fn each_page(
        &self,
        path: &str,
        selector: &Selector,
        mut see: impl FnMut(Vec<Value>),
    ) -> Result<(), Failure> {
        let all = HttpRequest::get(path)
            .with("limit", "250")
            .with("labelSelector", &selector.to_string())
            .patient(WEBHOOK_PATIENCE);
        let mut request = all.clone();
        loop {
            let mut page = self.exchange(&request).await?.object;
            see(page["items"].as_array_mut().map(std::mem::take).unwrap_or_default());
            match text(&page["metadata"]["continue"]) {
                "" => return Ok(()),
                token => request = all.clone().with("continue", token),
            }
        }
    }
}
