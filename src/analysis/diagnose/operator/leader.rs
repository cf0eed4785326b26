//! The Lease through which an operator's Pods elect the one that works.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;

use super::Template;
use crate::analysis::store::{Query, View};
use crate::model::object::{GroupKind, Object};
use crate::model::text::Pattern;

/// Leases are swept, not watched, and the holder's clock is not ours.
const SLACK_SECONDS: i64 = 90;

#[derive(Clone, Debug)]
pub struct Leader {
    pub lease: Arc<Object>,
    /// Empty when the Lease was given up.
    pub holder: String,
    pub renewed: Option<Timestamp>,
    pub duration_seconds: i64,
}

impl Leader {
    pub(super) fn read(lease: Arc<Object>) -> Self {
        #[derive(Default, Deserialize)]
        struct Lease {
            spec: Spec,
        }
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            holder_identity: Option<String>,
            renew_time: Option<Timestamp>,
            lease_duration_seconds: Option<i64>,
        }
        let spec = lease.parse::<Lease>().unwrap_or_default().spec;
        Self {
            lease,
            holder: spec.holder_identity.unwrap_or_default(),
            renewed: spec.renew_time,
            duration_seconds: spec.lease_duration_seconds.unwrap_or(15),
        }
    }

    /// The Leases of these names in any namespace. None if they cannot all be read.
    pub fn all(view: &View, is_named: impl Fn(&str) -> bool) -> Option<Vec<Self>> {
        let leases = view.sweep(Query::new(lease_kind(), None));
        let named = leases.objects.into_iter().filter(|lease| is_named(lease.name()));
        leases.gap.is_none().then(|| named.map(Self::read).collect())
    }

    /// By convention a holder is a Pod's name, then `_` and a random id. Some put `-` and a word of their own.
    pub fn pod(&self) -> &str {
        static GENERATED: Pattern = Pattern::new(r"^(?<pod>.+-[bcdf-hj-np-tv-xz2-9]{8,10}-[bcdf-hj-np-tv-xz2-9]{5})-");
        let name = self.holder.split('_').next().unwrap_or_default();
        GENERATED.first(name).and_then(|found| found.get("pod")).unwrap_or(name)
    }

    pub fn has_lapsed(&self, now: Timestamp) -> bool {
        let limit = self.duration_seconds.saturating_add(SLACK_SECONDS);
        self.renewed.is_some_and(|renewed| now.as_second().saturating_sub(renewed.as_second()) > limit)
    }
}

pub(super) fn lease_kind() -> GroupKind {
    GroupKind::new("coordination.k8s.io", "Lease")
}

/// The newest, since an earlier release may have left a Lease of another name behind.
pub(super) fn lease_of(view: &View, workload: &Object, kind: &GroupKind) -> Option<Arc<Object>> {
    let template = Template::of(view, workload);
    let namespace = template.settings.election_namespace().or(workload.namespace());
    let leases = view.sweep(Query::new(lease_kind(), namespace)).objects.into_iter().map(Leader::read);
    let own = leases.filter(|leader| {
        is_pod_of(leader.pod(), workload) || (leader.holder.is_empty() && leader.lease.name().ends_with(&*kind.group))
    });
    own.max_by_key(|leader| leader.renewed).map(|leader| leader.lease)
}

/// Goes by the name alone, because the Pod may be long gone.
pub(super) fn is_pod_of(pod: &str, workload: &Object) -> bool {
    /// The server cuts a generated name here, before it adds five characters.
    const MOST_PREFIX: usize = 58;
    let parts = if &*workload.kind().kind == "Deployment" { 2 } else { 1 };
    let prefix = format!("{}-", workload.name());
    match pod.strip_prefix(&prefix) {
        Some(rest) => rest.split('-').count() == parts || pod.len() == MOST_PREFIX + 5,
        None => pod.len() == MOST_PREFIX + 5 && pod.get(..MOST_PREFIX).is_some_and(|cut| prefix.starts_with(cut)),
    }
}
