//! Answering a [`Question`].

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use serde_json::json;

use super::Cluster;
use super::driver::{Outbox, SWEEP, Upkeep};
use super::http::HttpRequest;
use crate::analysis::store::{AccessReview, Answer, DryRun, DryRunMethod, Question, QuestionId, Reply, StoreEvent};
use crate::model::object::secret;

/// Longer than the 30 s that the server gives a webhook, so that its own error arrives.
pub(super) const WEBHOOK_PATIENCE: Duration = Duration::from_secs(40);

impl Cluster {
    pub async fn ask(&self, question: &Question) -> Answer {
        let request = match question {
            Question::Document { path } => HttpRequest::get(path),
            Question::Table { path, .. } => HttpRequest::get(path)
                .with("includeObject", "None")
                .accepting("application/json;as=Table;g=meta.k8s.io;v=v1"),
            Question::KubectlFlags => {
                return Ok(Arc::new(Reply { body: self.kubectl_flags().into(), warnings: Vec::new() }));
            }
            Question::Access(access) => review(access),
            Question::DryRun(run) => dry_run(run),
        };
        let fetch = async {
            let response = self.send(&request).await?;
            let warnings = response.warnings();
            let mut body = response.json().await?;
            if matches!(question, Question::DryRun(_)) {
                secret::mask(&mut body);
            }
            Ok(Arc::new(Reply { body, warnings }))
        };
        self.in_turn(fetch).await
    }
}

fn review(access: &AccessReview) -> HttpRequest {
    let mut spec = json!({"resourceAttributes": {
        "verb": access.verb,
        "group": access.group,
        "resource": access.resource,
        "subresource": access.subresource,
        "namespace": access.namespace,
        "name": access.name,
    }});
    let mut plural = "selfsubjectaccessreviews";
    if let Some(user) = &access.user {
        (spec["user"], spec["groups"], plural) = (json!(user), json!(access.groups), "subjectaccessreviews");
    }
    HttpRequest::new(Method::POST, format!("/apis/authorization.k8s.io/v1/{plural}"))
        .body("application/json", json!({"spec": spec}).to_string())
}

fn dry_run(run: &DryRun) -> HttpRequest {
    let (method, content_type) = match run.method {
        DryRunMethod::Apply { .. } => (Method::PATCH, "application/apply-patch+yaml"),
        DryRunMethod::MergePatch => (Method::PATCH, "application/merge-patch+json"),
        DryRunMethod::Create => (Method::POST, "application/json"),
    };
    let mut request = HttpRequest::new(method, &run.path).with("dryRun", "All").with("fieldManager", &run.manager);
    if run.method == (DryRunMethod::Apply { force: true }) {
        request = request.with("force", "true");
    }
    if run.strict {
        request = request.with("fieldValidation", "Strict");
    }
    request.body(content_type, run.body.to_string()).patient(WEBHOOK_PATIENCE)
}

/// Rights and refusals can change with nothing to watch for it, so those are asked again.
pub(super) async fn run(cluster: Cluster, id: QuestionId, question: Question, mut upkeep: Upkeep, out: Outbox) {
    let mut last = None;
    loop {
        let answer = cluster.ask(&question).await;
        let is_final = answer.is_ok() && !matches!(question, Question::Access(_));
        if last.as_ref() != Some(&answer) {
            out.send(StoreEvent::Answered { id, answer: answer.clone() }).await;
        }
        if is_final {
            return;
        }
        last = Some(answer);
        upkeep.until_live().await;
        tokio::time::sleep(SWEEP).await;
    }
}
