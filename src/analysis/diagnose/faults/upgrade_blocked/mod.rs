//! `upgrade-blocked`: the operator's own upgrade cannot finish, or will not work once it has.

mod crds;
mod helm;
mod kinds;
mod objects;
mod olm;
mod rights;

use crate::analysis::desired::Manifests;
use crate::analysis::diagnose::Context;
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::drift::{CrdAnalysis, deleted};
use crate::analysis::finding::{Code, Finding};
use crate::analysis::store::View;

pub const CODE: Code = Code("upgrade-blocked");

pub struct UpgradeBlocked;

impl Rule for UpgradeBlocked {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "A Helm or OLM upgrade of the operator fails or hangs. Or a check before the upgrade fails.",
            means: "The operator's own upgrade cannot finish, or it takes away something that is in use.",
            action: "Remove the cause that the finding quotes. Then upgrade again, or go back. `F` approves an \
                InstallPlan.",
            found: &[
                "A Helm revision that failed, or that has been pending for 10 minutes.",
                "What OLM says in a ClusterServiceVersion, InstallPlan, Subscription, OperatorCondition or \
                    ClusterExtension.",
                "An OLM bundle that has been unpacking for 20 minutes, or a namespace without exactly one \
                    OperatorGroup.",
                "With `-f` or `--chart`: [what a release takes away](upgrades.md), and a chart's CRDs that Helm \
                    would not upgrade.",
            ],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        [olm::find(context), helm::find(context), rights::find(context)].concat()
    }

    fn in_crd(&self, analysis: &CrdAnalysis) -> Vec<Finding> {
        let files = analysis.due().filter(|(_, incoming)| incoming.is_file);
        files.flat_map(|(_, incoming)| crds::ignored_fields(analysis, incoming)).collect()
    }

    fn in_manifests(&self, view: &View, manifests: &Manifests) -> Vec<Finding> {
        if manifests.is_empty() {
            return Vec::new();
        }
        let deleted = deleted(view, manifests);
        let mut findings = objects::deletions(view, manifests, &deleted);
        findings.extend(objects::refused(view, manifests));
        findings.extend(kinds::find(view, manifests, &deleted));
        findings.extend(crds::left_behind(view, manifests));
        findings
    }
}
