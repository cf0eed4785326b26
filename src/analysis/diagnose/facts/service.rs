//! Whether the Service of a webhook can answer.

use crate::analysis::store::{Query, View};
use crate::model::object::{GroupKind, Selector, items};
use crate::model::refusal::CallFailure;
use crate::model::schema::ServiceRef;

/// Why no call to a webhook's Service can succeed, as far as the Service and its endpoints show.
pub fn outage(view: &View, service: &ServiceRef) -> Option<CallFailure> {
    let found = view.get(&service.key());
    let slices = Query::new(GroupKind::new("discovery.k8s.io", "EndpointSlice"), Some(&service.namespace));
    let slices = view.list(slices.labelled(Selector::equal([("kubernetes.io/service-name", &*service.name)])));
    if found.is_absent() {
        return Some(CallFailure::NoService);
    }
    let is_ready = |endpoint: &serde_json::Value| endpoint["conditions"]["ready"] != false;
    let has_endpoint = slices.objects.iter().any(|slice| items(&slice.value()["endpoints"]).iter().any(is_ready));
    let needs_endpoint = found.object()?.value()["spec"]["type"] != "ExternalName";
    (needs_endpoint && slices.gap.is_none() && !has_endpoint).then_some(CallFailure::NoEndpoints)
}
