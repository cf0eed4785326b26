//! The fixes that a finding or the admin can ask for.

use std::sync::Arc;

use serde_json::Value;

use crate::model::fields::{FieldPath, Manager};
use crate::model::object::{Object, ObjectKey};

#[derive(Clone, Debug)]
pub enum Repair {
    /// Sets fields, or removes those with no value. The admin did not name those, so each is a loss.
    Set {
        object: ObjectKey,
        fields: Vec<(FieldPath, Option<Value>)>,
    },
    /// Applies whole manifests.
    Apply {
        manifests: Vec<Arc<Value>>,
    },
    /// Deletes the object and creates it with an immutable field changed.
    Recreate {
        object: ObjectKey,
        replacement: Arc<Value>,
    },
    /// Takes a manager's claim off these fields, or off all of its own, and keeps the values.
    DropManager {
        object: ObjectKey,
        manager: Manager,
        fields: Option<Vec<FieldPath>>,
    },
    /// Removes the fields that this manager alone keeps alive.
    RemoveFieldsOf {
        object: ObjectKey,
        manager: Manager,
    },
    /// Gives the fields that we took back to their former managers.
    HandBack {
        object: ObjectKey,
    },
    /// Adds rules to a Role or a ClusterRole.
    Grant {
        role: ObjectKey,
        rules: Vec<Value>,
    },
    /// Deletes this very Pod or StatefulSet, for its controller to make again. A StatefulSet leaves its Pods.
    Replace {
        object: Arc<Object>,
    },
    Restart {
        workload: ObjectKey,
    },
    /// Gives a workload the Pod template of an earlier revision.
    RollBack {
        workload: ObjectKey,
        template: Arc<Value>,
    },
    /// Asks the operator to look at a resource now.
    Reconcile {
        resource: ObjectKey,
    },
    /// In one review.
    Several(Vec<Repair>),
    MigrateStoredVersions {
        crd: String,
    },
    /// Creates an object again from its last state.
    Restore {
        last: Arc<Object>,
    },
    RemoveFinalizer {
        object: ObjectKey,
        finalizer: String,
    },
    /// With no switch named, it is the kind's usual one.
    Pause {
        object: ObjectKey,
        switch: Option<String>,
    },
    Resume {
        object: ObjectKey,
        switch: Option<String>,
    },
}
