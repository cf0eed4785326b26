//! Helm: its marks, its release records, and what its next upgrade does to a change.

mod contents;
mod records;
pub mod releases;

use std::borrow::Cow;

pub use contents::{ReleaseContents, is_rollback, is_version_label, whole_records};
pub use records::{ReleaseCrd, ReleaseInfo, Revision, helm_crds, learn_record, redacted_record, release_info};
pub(crate) use records::{Rendered, current, decode, records};

use crate::model::fields::{Manager, Operation};
pub use crate::model::object::secret::is_helm_record as is_record;
use crate::model::object::{GroupKind, Object};
use crate::model::project::{self, Deployer};

/// Its program, and its field manager.
pub const MANAGER: &str = "helm";

pub fn release_name(object: &Object) -> Option<Cow<'_, str>> {
    object.annotation("meta.helm.sh/release-name")
}

pub fn release_namespace(object: &Object) -> Option<Cow<'_, str>> {
    object.annotation("meta.helm.sh/release-namespace")
}

pub fn is_hook(object: &Object) -> bool {
    object.annotation("helm.sh/hook").is_some()
}

/// The release of an object or of a hook. Helm puts no mark on a hook, but charts give it the usual label.
pub fn release_or_hook_of(object: &Object) -> Option<Cow<'_, str>> {
    let of_hook = || object.label("app.kubernetes.io/instance").filter(|_| is_hook(object)).map(Cow::from);
    release_name(object).or_else(of_hook)
}

/// The release that a custom resource's operator runs for it.
pub fn release_run_by(resource: &Object) -> Option<String> {
    if resource.kind().is_built_in() || memchr::memmem::find(&resource.json(), b"elease").is_none() {
        return None;
    }
    let value = resource.value();
    let mut fields = ["status", "spec"].into_iter().flat_map(|part| value[part].as_object()).flatten();
    let named = fields.find_map(|(field, value)| {
        let is_release = matches!(&**field, "helmRelease" | "helmReleaseName" | "releaseName" | "deployedRelease");
        value.as_str().or(value["name"].as_str()).filter(|_| is_release)
    });
    named.or((&*resource.kind().kind == "HelmRelease").then(|| resource.name())).map(str::to_owned)
}

/// The deployers that run Helm.
fn runners() -> impl Iterator<Item = &'static Deployer> {
    project::deployers().map(|(_, deployer)| deployer).filter(|deployer| deployer.runs.as_deref() == Some(MANAGER))
}

/// Whether a manager is Helm, or may be a program that is built on it.
pub fn is_manager(name: &str) -> bool {
    name.contains(MANAGER) || runners().any(|runner| runner.managers.has(name))
}

/// What the next upgrade does to a field of Helm's that someone else has changed, and perhaps taken.
pub fn next_upgrade(manager: &Manager, is_taken: bool, kind: &GroupKind) -> Option<&'static str> {
    Some(match (manager.operation, is_taken) {
        _ if manager.name != MANAGER => return None,
        (Operation::Apply, true) => "the next helm upgrade will conflict, until this is undone or handed back",
        (Operation::Apply, false) => "the next helm upgrade will put this back",
        // On the client side, Helm patches these from its old manifest to its new one, and never looks at the object.
        _ if !kind.is_built_in() || *kind == GroupKind::crd() => {
            "helm upgrade will not notice this, and leaves it until the chart changes there"
        }
        _ => "the next helm upgrade will undo this, if the chart sets it",
    })
}
