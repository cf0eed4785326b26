//! The overview's diagnosis. A change is judged where it happened, and the whole cluster again only now and then.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{attention, operators};
use crate::analysis::diagnose::{Inputs, KeptReport, Scope};
use crate::analysis::store::View;
use crate::model::object::GroupKind;
use crate::ui::present::diagnosis::Diagnosis;
use crate::ui::tui::screen::ScreenInputs;

/// A whole survey stands for so many times as long as it took. For a small cluster, that is until the next change.
const LASTS: u32 = 100;
const LONGEST: Duration = Duration::from_secs(60);

/// A diagnosis, with all that the layout needs of it and that grows with the cluster.
#[derive(Clone)]
pub(in crate::ui::tui) struct Judged {
    pub(super) diagnosis: Diagnosis,
    pub(super) causes: Arc<Vec<attention::Cause>>,
    pub(super) kinds: HashMap<GroupKind, operators::KindVerdict>,
    kept: KeptReport,
    inputs: Arc<Inputs>,
    expires: Instant,
}

impl Judged {
    /// None while there is nothing to judge yet.
    pub(super) fn of(view: &View, given: &ScreenInputs, last: Option<&Self>) -> Option<Self> {
        let scope = Scope::Namespace { namespace: given.namespace.clone(), selector: given.selector.clone() };
        let start = Instant::now();
        if let Some(last) = last
            && start < last.expires
            && !last.diagnosis.loading
            && Arc::ptr_eq(&last.inputs, &given.inputs)
            && let Some(kept) = last.kept.updated(view, &scope, &given.inputs)
        {
            if Arc::ptr_eq(&kept.report, &last.kept.report) {
                return Some(Self { kept, ..last.clone() });
            }
            let mut diagnosis = Diagnosis::marking(view, kept.report.clone());
            diagnosis.has_gaps |= last.diagnosis.has_gaps;
            return Some(Self::new(view, diagnosis, kept, given, last.expires));
        }
        let kept = KeptReport::whole(view, &scope, &given.inputs)?;
        let expires = Instant::now() + LONGEST.min(start.elapsed() * LASTS);
        Some(Self::new(view, Diagnosis::marking(view, kept.report.clone()), kept, given, expires))
    }

    fn new(view: &View, diagnosis: Diagnosis, kept: KeptReport, given: &ScreenInputs, expires: Instant) -> Self {
        let (causes, kinds) =
            (attention::causes(&diagnosis.report.findings).into(), operators::verdicts(view, &diagnosis));
        Self { diagnosis, causes, kinds, kept, inputs: given.inputs.clone(), expires }
    }
}
