//! What the fix key does on a finding.

use std::sync::Arc;

use super::screen::ScreenRequest;
use super::writing::WriteRequest;
use crate::analysis::finding::Finding;
use crate::ui::present::diagnosis::Diagnosis;
use crate::ui::present::{Line, Role};

/// Whether the fix key does more than give advice.
pub(super) fn can_fix(finding: &Finding) -> bool {
    finding.fix.is_some() || finding.is_alarm()
}

/// Asks for a finding's repair, or for the other ways to mend it.
pub(super) fn fix(diagnosis: Option<&Diagnosis>, finding: Option<&Finding>) -> ScreenRequest {
    let request = if diagnosis.is_some_and(|found| found.loading) { WriteRequest::FixEarly } else { WriteRequest::Fix };
    match finding {
        Some(finding) => ScreenRequest::Write(request(Arc::new(finding.clone()))),
        None => ScreenRequest::Say(Line::new(Role::Info, "There is no finding to fix.")),
    }
}
