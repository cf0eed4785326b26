//! What was written down about errors and changes, and whether it still holds.
//!
//! Every error, whatever its words and wherever it was read, is a [`Sighting`], and `liveness` alone decides whether it
//! is over. One that is a refusal is then tied to its object and its writer (`attribute`), as a [`RefusedWrite`].

pub mod attribute;
pub mod collect;
pub mod dry_runs;
pub mod edits;
pub mod errors;
pub mod liveness;
mod refused_write;
pub mod releases;
mod sighting;
mod subjects;
pub mod submitted;

pub use refused_write::{Judgement, NO_CRD, RefusedWrite, probe};
pub use sighting::{Channel, Sighting};

use std::collections::HashSet;

use serde::Serialize;

use crate::analysis::diagnose::Context;
use crate::analysis::finding::Finding;

/// Why something is no finding, as a clause.
pub type Dismissal = &'static str;

/// Something that was looked at, and is not among the findings.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Dismissed {
    pub what: String,
    pub why: Dismissal,
}

impl Dismissed {
    pub fn link(cause: &Finding, effect: &Finding) -> Self {
        let what = format!("{} on {} as the cause of {} on {}", cause.code, cause.object, effect.code, effect.object);
        Self { what, why: "it began later" }
    }
}

/// All that was dismissed on the way, and the errors that hold but that no finding quotes.
pub fn dismissed(context: &Context, findings: &[Finding]) -> Vec<Dismissed> {
    const MOST_SUMMARIES: usize = 100;
    let chains = || findings.iter().flat_map(Finding::chain);
    let summaries: Vec<_> = chains().map(|(_, finding)| &finding.summary).take(MOST_SUMMARIES).collect();
    let quoted: HashSet<_> =
        chains().flat_map(|(_, finding)| &finding.evidence).map(|evidence| &evidence.text).collect();
    for object in &context.objects {
        let mut all = errors::warnings(context, object);
        if !object.kind().is_built_in() {
            all.extend(errors::logged(context, object).into_iter().cloned());
        }
        let is_quoted = |error: &&Sighting<String>| {
            let words = error.words();
            quoted.contains(&error.evidence(context).text) || summaries.iter().any(|summary| summary.contains(&words))
        };
        for error in all.iter().filter(|error| !is_quoted(error)) {
            let is_anonymous =
                matches!(error.channel, Channel::Log { .. }) && !errors::is_about(context, error, object);
            if is_anonymous {
                context.dismiss(|| {
                    error.dismissed(context, None, &error.seen.said, "it names no resource that you asked about")
                });
                continue;
            }
            let why = liveness::is_repeating(error)
                .err()
                .unwrap_or("it adds nothing to the findings, or no rule takes it for a cause");
            context.dismiss(|| errors::dismissed(context, object, error, why));
        }
    }
    let (mut all, mut seen) = (context.dismissed.take(), HashSet::new());
    all.retain(|dismissed| seen.insert(dismissed.what.clone()));
    // These are of any resource of the operator, and have passed no rule that would leave a password out.
    let mut credentials = context.view.credentials();
    for dismissed in &mut all {
        dismissed.what = credentials.masked(&dismissed.what).into();
    }
    all
}
