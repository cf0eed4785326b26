//! What findings block and wait on. One finding explains another only where the two meet.

use crate::model::object::{GroupKind, ObjectKey};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Goal {
    /// The object is written, and stays as it was written.
    Write(ObjectKey),
    /// The resource's operator brings it up to date.
    Reconcile(ObjectKey),
    /// The same, for every resource of a kind.
    ReconcileAll(GroupKind),
    /// The Pods of a workload get their images.
    Pull(ObjectKey),
    /// A Pod, or those of a workload, are created and start. For a claim, it is bound.
    Run(ObjectKey),
    /// The object exists and is ready.
    Ready(ObjectKey),
    /// A Service has a ready Pod behind it.
    Serve(ObjectKey),
    Delete(ObjectKey),
    /// The object's own status is free of errors. Only the finding that is made from that status blocks this.
    CleanStatus(ObjectKey),
    /// The same, for what its operator logs about it.
    CleanLog(ObjectKey),
}
