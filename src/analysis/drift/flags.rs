//! The drift that shows in a CRD alone, without its schemas or resources.

use std::fmt;

use crate::model::schema::{Crd, CrdCondition};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Flag {
    /// A condition is in its bad state.
    Failing(CrdCondition),
    /// Objects may still be stored in these older versions.
    Stored(Vec<String>),
    StorageDeprecated(String),
    StorageNotServed(String),
}

/// The worst first. Empty for a CRD in good order.
pub fn flags(crd: &Crd) -> Vec<Flag> {
    let failing = crd.conditions.iter().filter(|condition| match condition.ty.as_str() {
        "NamesAccepted" => condition.status == Some(false),
        // Every CRD passes through `Installing`, and one whose names are refused is flagged for that.
        "Established" => {
            condition.status == Some(false) && !["Installing", "NotAccepted"].contains(&&*condition.reason)
        }
        "NonStructuralSchema" | "Terminating" => condition.status == Some(true),
        _ => false,
    });
    let old: Vec<_> = crd.old_stored_versions().map(str::to_owned).collect();
    let storage = crd.storage_version().and_then(|version| match (version.served, version.deprecated) {
        (false, _) => Some(Flag::StorageNotServed(version.name.clone())),
        (true, true) => Some(Flag::StorageDeprecated(version.name.clone())),
        (true, false) => None,
    });
    failing.cloned().map(Flag::Failing).chain((!old.is_empty()).then_some(Flag::Stored(old))).chain(storage).collect()
}

/// A few words, for a table's cell.
impl fmt::Display for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failing(CrdCondition { ty, status: Some(false), .. }) => write!(f, "not {ty}"),
            Self::Failing(condition) => f.write_str(&condition.ty),
            Self::Stored(versions) => write!(f, "{} still stored", versions.join(", ")),
            Self::StorageDeprecated(version) => write!(f, "stores deprecated {version}"),
            Self::StorageNotServed(version) => write!(f, "stores unserved {version}"),
        }
    }
}
