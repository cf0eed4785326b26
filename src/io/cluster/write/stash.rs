//! Keeping an object that has Secret values while it is recreated. No file may hold those, so the cluster does.

use base64::prelude::*;
use serde_json::{Value, json};

use super::Writer;
use super::wire::{Call, Verb};
use crate::analysis::plan::record::uid;
use crate::analysis::plan::{MANAGER, WriteError, masks};
use crate::analysis::store::Resource;
use crate::model::object::{ObjectKey, text};

/// A Secret beside an object, which holds the whole of it.
#[derive(Clone)]
pub(super) struct Stash {
    namespace: String,
    name: String,
}

impl Stash {
    /// Where the object with this uid is kept.
    pub fn of(key: &ObjectKey, object: &Value) -> Result<Self, WriteError> {
        let namespace = key.namespace.as_deref().ok_or_else(|| {
            WriteError::new("it holds Secret values and has no namespace, so there is no safe place for its copy")
        })?;
        Ok(Self { namespace: namespace.to_owned(), name: format!("operand-saved-{}", uid(object)) })
    }

    fn collection(&self) -> String {
        format!("/api/v1/namespaces/{}/secrets", Resource::escape(&self.namespace))
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection(), Resource::escape(&self.name))
    }

    fn create(&self, object: &Value) -> Call {
        // The server refuses to create an object that has one, and the admin may have to do that by hand.
        let mut object = object.clone();
        json_patch::merge(&mut object, &json!({"metadata": {"resourceVersion": null}}));
        let body = json!({"apiVersion": "v1", "kind": "Secret", "type": "kubectl-operand/saved-object",
            "metadata": {"name": self.name, "namespace": self.namespace},
            "data": {"object": BASE64_STANDARD.encode(object.to_string())}});
        Call { verb: Verb::Create(body), path: self.collection(), manager: MANAGER.to_owned() }
    }

    /// Says whether the copy could be made and removed again.
    pub async fn prove(&self, writer: &Writer, object: &Value) -> Result<(), WriteError> {
        for call in [self.create(object), self.delete()] {
            match writer.dry_run(&call).await {
                Err(failure) if !["AlreadyExists", "NotFound"].contains(&&*failure.reason) => {
                    return Err(self.failed(&failure.message, &call, object));
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub async fn put(&self, writer: &Writer, object: &Value) -> Result<(), WriteError> {
        // An earlier try may have left an older copy.
        self.remove(writer).await;
        let call = self.create(object);
        writer.write(&call).await.map(drop).map_err(|failure| self.failed(&failure.message, &call, object))
    }

    fn failed(&self, message: &str, call: &Call, object: &Value) -> WriteError {
        let copy = if let Verb::Create(body) = &call.verb { body } else { object };
        WriteError::new(masks::scrubbed(message, &[copy, object])).within(format!("its copy cannot be kept in {self}"))
    }

    pub async fn read(&self, writer: &Writer) -> Result<Value, WriteError> {
        let found = writer.get(&self.path()).await.map_err(|failure| WriteError::new(failure).within(self))?;
        let found =
            found.ok_or_else(|| WriteError::new(format!("the journal has no Secret values, and {self} is gone")))?;
        let bytes = BASE64_STANDARD.decode(text(&found["data"]["object"])).unwrap_or_default();
        serde_json::from_slice(&bytes).map_err(|_| WriteError::new(format!("{self} holds no object")))
    }

    fn delete(&self) -> Call {
        Call { verb: Verb::Delete(json!({})), path: self.path(), manager: MANAGER.to_owned() }
    }

    /// Gives a note for the admin if the copy is still there.
    pub async fn remove(&self, writer: &Writer) -> Option<String> {
        let failure = writer.write(&self.delete()).await.err().filter(|failure| failure.reason != "NotFound")?;
        Some(format!("{self} is no longer needed, but could not be deleted: {failure}"))
    }
}

impl std::fmt::Display for Stash {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Secret {}/{}", self.namespace, self.name)
    }
}
