//! The admission webhooks that are registered, and which writes each is asked about.

use std::sync::Arc;

use serde_json::Value;

use crate::analysis::diagnose::Context;
use crate::analysis::diagnose::evidence::Dismissal;
use crate::analysis::store::Query;
use crate::model::object::{GroupKind, Object, ObjectKey, Selector, items, text};
use crate::model::schema::ServiceRef;

pub const GROUP: &str = "admissionregistration.k8s.io";

pub struct Webhook {
    pub configuration: Arc<Object>,
    spec: Value,
}

/// Every webhook, and whether both lists could be read.
pub fn all(context: &Context) -> (Vec<Webhook>, bool) {
    let kinds = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];
    let listings = kinds.map(|kind| context.view.sweep(Query::new(GroupKind::new(GROUP, kind), None)));
    let is_whole = listings.iter().all(|listing| listing.gap.is_none());
    let webhooks = listings.into_iter().flat_map(|listing| listing.objects).flat_map(|configuration| {
        let specs = items(&context.value(&configuration)["webhooks"]).to_vec();
        specs.into_iter().map(move |spec| Webhook { configuration: configuration.clone(), spec })
    });
    (webhooks.collect(), is_whole)
}

/// Each admission policy that a binding enforces, with that binding. Both choose their requests as a webhook does.
pub fn denying_policies(context: &Context) -> Vec<(Webhook, Webhook)> {
    let list = |kind| {
        let kind = GroupKind::new(GROUP, kind);
        context
            .view
            .catalog()
            .get(&kind)
            .map(|_| context.view.sweep(Query::new(kind, None)).objects)
            .unwrap_or_default()
    };
    let matcher = |configuration: &Arc<Object>, field: &str| {
        let mut spec = context.value(configuration)["spec"][field].as_object().cloned().unwrap_or_default();
        let rules = spec.remove("resourceRules").unwrap_or_default();
        spec.insert("rules".to_owned(), rules);
        Webhook { configuration: configuration.clone(), spec: Value::Object(spec) }
    };
    let policies = list("ValidatingAdmissionPolicy");
    let enforced = |binding: &Arc<Object>| {
        let spec = &context.value(binding)["spec"];
        let policy = policies.iter().find(|policy| spec["policyName"] == policy.name())?;
        let denies = items(&spec["validationActions"]).iter().any(|action| action == "Deny");
        denies.then(|| (matcher(policy, "matchConstraints"), matcher(binding, "matchResources")))
    };
    list("ValidatingAdmissionPolicyBinding").iter().filter_map(enforced).collect()
}

/// The webhook of this name: `Err` if it is no longer registered, and `Ok(None)` if that cannot be told.
pub fn named(context: &Context, name: &str) -> Result<Option<Webhook>, Dismissal> {
    let (webhooks, is_whole) = all(context);
    let found = webhooks.into_iter().filter(|webhook| webhook.name() == name).max_by_key(Webhook::fails_closed);
    if found.is_none() && is_whole && !is_static(name) { Err("the webhook is no longer registered") } else { Ok(found) }
}

/// Admission that the API server reads from its own files has no object in the cluster.
pub fn is_static(name: &str) -> bool {
    name.ends_with(".static.k8s.io")
}

impl Webhook {
    pub fn name(&self) -> &str {
        text(&self.spec["name"])
    }

    pub fn fails_closed(&self) -> bool {
        self.spec["failurePolicy"] != "Ignore"
    }

    /// Its CEL conditions are for the server to evaluate.
    pub fn has_conditions(&self) -> bool {
        !items(&self.spec["matchConditions"]).is_empty()
    }

    pub fn service(&self) -> Option<ServiceRef> {
        let service = self.spec["clientConfig"].get("service")?;
        Some(ServiceRef { namespace: text(&service["namespace"]).to_owned(), name: text(&service["name"]).to_owned() })
    }

    /// Whether a rule names this kind and operation.
    pub fn covers_kind(&self, context: &Context, kind: &GroupKind, operation: &str) -> bool {
        let Some(resource) = context.view.catalog().get(kind) else { return false };
        let scope = if resource.namespaced { "Namespaced" } else { "Cluster" };
        items(&self.spec["rules"]).iter().any(|rule| {
            let has = |list: &str, wanted: &str| {
                // `pods/*` takes in `pods` itself.
                let mut names = items(&rule[list]).iter().map(|item| text(item).trim_end_matches("/*"));
                names.any(|name| name == "*" || name == wanted)
            };
            has("apiGroups", &kind.group)
                && has("resources", &resource.plural)
                && has("operations", operation)
                && resource.versions.iter().any(|version| has("apiVersions", version))
                && rule["scope"].as_str().is_none_or(|wanted| wanted == "*" || wanted == scope)
        })
    }

    /// Whether its selectors take in this object. A namespace that cannot be read counts as left out.
    pub fn selects(&self, context: &Context, object: &Object) -> bool {
        let namespaces = Selector::from_value(&self.spec["namespaceSelector"]);
        let is_in = |namespace| {
            let namespace = context.view.get_metadata(&ObjectKey::new(GroupKind::core("Namespace"), None, namespace));
            namespace.object().is_some_and(|namespace| namespaces.matches(namespace))
        };
        Selector::from_value(&self.spec["objectSelector"]).matches(object)
            && (namespaces.is_empty() || object.namespace().is_none_or(is_in))
    }
}
