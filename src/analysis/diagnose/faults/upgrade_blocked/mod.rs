//! `upgrade-blocked`: the operator's own upgrade cannot finish, or will not work once it has.

mod helm;
mod olm;
mod rights;

use crate::analysis::diagnose::Context;
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::finding::{Code, Finding};

pub const CODE: Code = Code("upgrade-blocked");

pub struct UpgradeBlocked;

impl Rule for UpgradeBlocked {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            means: "The operator's own upgrade cannot finish, or will not work once it has.",
            found: "From a Helm revision that failed, or that has been pending for 10 minutes. From what OLM says in a \
                ClusterServiceVersion, InstallPlan, Subscription, OperatorCondition or ClusterExtension. From a \
                bundle that has been unpacking for 20 minutes, and from a namespace without exactly one \
                OperatorGroup. With `-f`, from a release that takes away a right which is in use.",
            action: "Remove the cause that the finding quotes, and upgrade again or go back. `F` approves an \
                InstallPlan.",
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        [olm::find(context), helm::find(context), rights::find(context)].concat()
    }
}
