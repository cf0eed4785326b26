//! Requests other than lists that reasoning may ask for. None of them changes a cluster.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Failure;
use crate::model::object::{Credentials, secret};

/// An access review. Its reply has `status.allowed`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct AccessReview {
    /// Whose rights to ask about. With none, our own.
    pub user: Option<String>,
    pub groups: Vec<String>,
    pub verb: String,
    pub group: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum DryRunMethod {
    Apply {
        force: bool,
    },
    /// Under a name that is taken, `AlreadyExists` means that the object is valid.
    Create,
    MergePatch,
}

/// Sent with `dryRun=All` and, if `strict`, `fieldValidation=Strict`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DryRun {
    pub method: DryRunMethod,
    /// From [`super::Resource::path`]: the object's, or the collection's for a create.
    pub path: String,
    pub manager: String,
    pub strict: bool,
    /// Unmasked, and never recorded.
    pub body: Arc<Value>,
    /// Anything that changes when the answer may, such as a hash of the live object without its status.
    pub as_of: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Question {
    /// A JSON document, such as `/version` or `/openapi/v3/apis/apps/v1`.
    Document {
        path: String,
    },
    /// A collection as the server would print it. `as_of` changes when its objects do.
    Table {
        path: String,
        as_of: u64,
    },
    Access(AccessReview),
    /// The flags, each as `--name=value`, that point kubectl at this cluster. No request is made for it.
    KubectlFlags,
    DryRun(DryRun),
}

/// The same for the same question in every run, so that a recording can hold answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QuestionId(u64);

impl Question {
    pub fn id(&self) -> QuestionId {
        let digest = Sha256::digest(serde_json::to_vec(self).unwrap_or_default());
        QuestionId(digest.iter().take(8).fold(0, |id, byte| id << 8 | u64::from(*byte)))
    }

    /// The id in a recording. It depends on no credential, since a weak one could be guessed from a plain hash, and
    /// since the question is asked again of masked objects. `as_of` is such a hash.
    pub fn recorded_id(&self, credentials: &mut Credentials) -> QuestionId {
        let Self::DryRun(run) = self else { return self.id() };
        let mut body = Value::clone(&run.body);
        credentials.mask(&mut body);
        clear_masks(&mut body);
        Self::DryRun(DryRun { body: Arc::new(body), as_of: String::new(), ..run.clone() }).id()
    }
}

fn clear_masks(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(clear_masks),
        Value::Array(items) => items.iter_mut().for_each(clear_masks),
        Value::String(text) if secret::is_masked(text) => text.clear(),
        _ => {}
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// With Secret values masked.
    pub body: Value,
    pub warnings: Vec<String>,
}

pub type Answer = Result<Arc<Reply>, Failure>;
