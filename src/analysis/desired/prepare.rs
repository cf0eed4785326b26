//! The part of a comparison that needs no server: what to send, and what its outcome means.

use std::cell::LazyCell;
use std::mem::discriminant;
use std::sync::Arc;

use serde_json::{Value, json};

use super::body::{self, KUBECTL, LAST_APPLIED};
use super::defaults::Defaults;
use super::predict::Predictor;
use super::source::Coverage;
use super::{
    Authority, Comparison, Desired, DesiredSource, Difference, Method, Refused, leftover_fields, refused_fields,
};
use crate::analysis::diff::{Change, Delta, edit};
use crate::analysis::manifests::{self, UNNAMED, is_unnamed};
use crate::analysis::projects::helm;
use crate::analysis::store::{Failure, FailureKind, Reply};
use crate::model::fields::{FieldPath, Manager, Operation, Ownership, Segment};
use crate::model::object::{Object, items, secret, stamp, text};
use crate::model::schema::Schema;

/// What is known before the server is asked.
pub(super) struct Unresolved {
    pub desired: Desired,
    pub live: Option<Arc<Object>>,
    pub manager: String,
    pub body: Arc<Value>,
    pub has_masks: bool,
    /// A server-side apply is known to change nothing, with no dry run.
    pub is_settled: bool,
    /// Changes with the live object, but not with its status.
    pub as_of: u64,
    pub id: u64,
}

pub(super) enum Prepared {
    Done(Arc<Comparison>),
    Open(Box<Unresolved>),
}

/// Where the object after the apply comes from.
pub(super) enum Prediction {
    Unchanged,
    Server(Arc<Reply>),
    Local(String),
    /// With the fields that the write would have removed on the client side.
    Refused(Failure, Vec<FieldPath>),
}

impl Prediction {
    pub fn refused(failure: Failure) -> Self {
        Self::Refused(failure, Vec::new())
    }
}

/// Removes the fields that the schema lacks, and names them.
pub(super) fn prune(body: &mut Value, schema: &Schema) -> Vec<FieldPath> {
    let pruned = schema.pruned(body);
    for (name, parent) in pruned.iter().filter_map(|path| Some((path.last()?.as_field()?, path.parent()?))) {
        parent.get_mut(body).and_then(Value::as_object_mut).map(|parent| parent.remove(name));
    }
    pruned
}

pub(super) fn lacks_namespace(failure: &Failure) -> bool {
    failure.kind == FailureKind::NotFound && failure.message.starts_with("namespaces")
}

fn blank(desired: &Desired, live: Option<Arc<Object>>) -> Comparison {
    Comparison {
        desired: desired.clone(),
        live,
        manager: None,
        method: Method::Exact,
        differences: Vec::new(),
        kept: Vec::new(),
        pruned: Vec::new(),
        refusal: None,
        objection: None,
        caveats: Vec::new(),
        remarks: Vec::new(),
        pairs: Vec::new(),
        is_under_way: false,
        body: Err("its controller makes this change, and no apply would"),
    }
}

/// For a source whose changes are known. Only in the live resource do their fields have managers.
pub(super) fn stored(desired: &Desired, live: Option<Arc<Object>>, changes: &[Change]) -> Comparison {
    let is_own = !changes.is_empty() && !matches!(desired.source, DesiredSource::Template { .. });
    let ownership = live.as_ref().filter(|_| is_own).map(|live| Ownership::of(&live.value())).unwrap_or_default();
    let differences = changes.iter().map(|change| Difference {
        managers: managers(&ownership, &change.path),
        change: change.clone(),
        conflict: false,
        delegated: false,
    });
    Comparison { differences: differences.collect(), ..blank(desired, live) }
}

fn managers(ownership: &Ownership, path: &FieldPath) -> Vec<Manager> {
    ownership.holders_within(path).into_iter().map(|entry| entry.manager.clone()).collect()
}

pub(super) fn prepare(
    desired: &Desired,
    object: Option<Arc<Object>>,
    named: Option<&str>,
    is_served: bool,
    id: u64,
) -> Prepared {
    let live = object.as_ref().map_or(Value::Null, |object| object.unmasked());
    let ownership = Ownership::of(&live);
    let mut body = body::clean(desired.manifest(), &desired.key);
    if !matches!(desired.source, DesiredSource::File { .. }) {
        // Charts render null for what is not set, and their writers read it so.
        body::drop_nulls(&mut body);
    }
    let manager = named.unwrap_or_else(|| match &desired.source {
        // Its writer removes nothing that it did not set, and neither may we in another's name.
        DesiredSource::Annotation { key } if key == LAST_APPLIED => KUBECTL,
        DesiredSource::Annotation { .. } => "operand",
        DesiredSource::Helm(_) => body::applier(&body, &ownership).unwrap_or(helm::MANAGER),
        _ => body::applier(&body, &ownership).unwrap_or(KUBECTL),
    });
    let manager = manager.to_owned();
    body::keep_marks(&mut body, &live, &ownership, &manager);
    let defaults = Defaults::new(&desired.key.kind, None);
    let is_no_op = is_served && Predictor::new(&ownership, Some(&manager), defaults).is_no_op(&live, &body);
    let has_masks = !is_no_op && secret::is_masked(&body.to_string());
    // Only a custom kind's schema tells whether what seems kept is a default.
    let is_settled = is_no_op && defaults.is_built_in();
    let (desired, body) = (desired.clone(), Arc::new(body));
    let mut case = Unresolved { desired, live: object, manager, body, has_masks, is_settled, as_of: 0, id };
    if is_no_op {
        let comparison = case.finish(&secret::masked(live), &ownership, &Prediction::Unchanged, None);
        if comparison.kept.is_empty() || (is_settled && case.desired.standing != Authority::Wanted) {
            return Prepared::Done(Arc::new(comparison));
        }
        case.as_of = case.live.as_ref().map_or(0, |object| as_of(&object.unmasked()));
    } else {
        case.as_of = as_of(&live);
    }
    Prepared::Open(Box::new(case))
}

fn as_of(live: &Value) -> u64 {
    let fields = |value: &Value, but: &[&str]| {
        stamp(
            value
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(name, _)| !but.contains(&name.as_str()))
                .collect::<Vec<_>>(),
        )
    };
    let entries = items(&live["metadata"]["managedFields"]).iter().filter(|entry| entry["operation"] == "Apply");
    let entries: Vec<_> =
        entries.filter(|entry| entry["subresource"] != "status").map(|entry| fields(entry, &["time"])).collect();
    let metadata = fields(&live["metadata"], &["resourceVersion", "generation", "managedFields"]);
    stamp((fields(live, &["metadata", "status"]), metadata, entries))
}

impl Unresolved {
    /// `live` is masked, and null for an object that is absent.
    pub(super) fn finish(
        &self,
        live: &Value,
        ownership: &Ownership,
        outcome: &Prediction,
        schema: Option<&Schema>,
    ) -> Comparison {
        let mut comparison = blank(&self.desired, self.live.clone());
        let is_whole = matches!(self.desired.form, Coverage::Whole);
        let defaults = Defaults::new(&self.desired.key.kind, schema);
        let predictor = Predictor::new(ownership, is_whole.then_some(self.manager.as_str()), defaults);
        let mut body = manifests::masked(Value::clone(&self.body));
        let pruned = schema.map(|schema| prune(&mut body, schema)).unwrap_or_default();
        let predicted;
        let result = match outcome {
            Prediction::Unchanged => live,
            // For a new object, the server's defaults would only bury what the manifest says.
            _ if self.live.is_none() => &body,
            Prediction::Server(reply) => &reply.body,
            Prediction::Refused(_, dropped) if !dropped.is_empty() => {
                let mut rest = live.clone();
                dropped.iter().for_each(|path| drop(edit::set(&mut rest, path, None)));
                predicted = predictor.predict(&rest, &body);
                &predicted
            }
            Prediction::Local(_) | Prediction::Refused(..) => {
                predicted = predictor.predict(live, &body);
                &predicted
            }
        };
        let key = &self.desired.key;
        let mut nothing = json!({"kind": *key.kind.kind, "metadata": {"name": *key.name}});
        key.namespace.iter().for_each(|namespace| nothing["metadata"]["namespace"] = (**namespace).into());
        let mut changes = predictor.changes(if self.live.is_some() { live } else { &nothing }, result);
        comparison.caveats = self.drop_doubtful(&mut changes);
        let is_untracked = self.live.is_some() && ownership.entries().is_empty();
        let has_content =
            body.as_object().is_some_and(|fields| fields.len() > ["apiVersion", "kind", "metadata"].len());
        if is_untracked && has_content && matches!(self.desired.source, DesiredSource::File { .. }) {
            comparison
                .caveats
                .push("without managedFields, fields that the manifest dropped cannot be told from others'");
        }
        comparison.method = match outcome {
            Prediction::Unchanged => Method::Exact,
            Prediction::Server(_) => Method::DryRun,
            Prediction::Local(reason) => Method::Local(reason.clone()),
            Prediction::Refused(failure, _) if lacks_namespace(failure) => {
                comparison.objection = Some(failure.clone());
                Method::Local("its namespace does not exist yet".to_owned())
            }
            // A policy may refuse us any write, even one that changes nothing.
            Prediction::Refused(failure, _)
                if changes.is_empty() && self.live.is_some() && failure.kind != FailureKind::NotFound =>
            {
                comparison.objection = Some(failure.clone());
                Method::Local(format!("the dry run was refused: {}", refused_fields::words(failure)))
            }
            Prediction::Refused(failure, _) => {
                comparison.refusal = Some(Refused::new(failure.clone(), &changes, result, &predictor.keys));
                Method::Local("the server refuses the change".to_owned())
            }
        };
        // A writer that updates has removed what its record lacks, so whatever else it holds is a default.
        if is_whole
            && (self.desired.standing == Authority::Wanted || body::apply_entry(ownership, &self.manager).is_some())
        {
            comparison.kept = leftover_fields::kept(&body, live, result, ownership, &self.manager, defaults);
        }
        comparison.body = match self.desired.form {
            Coverage::Partial(reason) => Err(reason),
            _ if is_unnamed(self.desired.manifest()) => Err(UNNAMED),
            _ if self.has_masks => Err("the manifest has masked values"),
            _ if !pruned.is_empty() => Err("the schema lacks some of the manifest's fields"),
            _ if changes.is_empty() && self.live.is_some() => Err("there is nothing to apply"),
            _ if matches!(self.desired.source, DesiredSource::File { .. }) => {
                Ok(Arc::new(body::placed(self.desired.manifest(), &self.desired.key)))
            }
            _ => Ok(self.body.clone()),
        };
        let record = (self.manager == KUBECTL && !changes.is_empty()).then(|| body::last_applied(live)).flatten();
        comparison.differences =
            changes.into_iter().map(|change| self.difference(change, record.as_ref(), ownership, is_whole)).collect();
        Comparison { manager: is_whole.then(|| self.manager.clone()), pruned, ..comparison }
    }

    /// Drops the changes that may be none, and says what could not be compared.
    fn drop_doubtful(&self, changes: &mut Vec<Change>) -> Vec<&'static str> {
        let mut caveats = Vec::new();
        let mut keep = |caveat, is_sure: &dyn Fn(&Change) -> bool| {
            let before = changes.len();
            changes.retain(is_sure);
            caveats.extend((changes.len() < before).then_some(caveat));
        };
        // A mask from another run never equals one of ours.
        let live = LazyCell::new(|| self.live.as_ref().map_or(Value::Null, |live| live.unmasked()));
        let is_mask = |value: Option<&Value>| value.is_some_and(|value| secret::is_masked(&value.to_string()));
        keep("Secret values cannot be compared, since one side was saved masked", &|change| {
            !matches!(&change.delta, Delta::Changed { before, after } if is_mask(Some(before)) || is_mask(Some(after)))
                || is_mask(change.path.get(&live)) == is_mask(change.path.get(&self.body))
        });
        if self.live.as_ref().is_none_or(|live| self.body["apiVersion"] == *live.api_version) {
            return caveats;
        }
        if self.desired.standing == Authority::Wanted {
            let caveat = "the object was read in another version, so some fields may differ only in form";
            caveats.extend((!changes.is_empty()).then_some(caveat));
        } else {
            // Records outlive the versions that they were written in.
            keep(
                "the object was read in another version, so only fields that both have are compared",
                &|change| matches!(&change.delta, Delta::Changed { before, after } if discriminant(before) == discriminant(after)),
            );
        }
        caveats
    }

    /// `record` is the object's last-applied annotation, if it can be read.
    fn difference(&self, change: Change, record: Option<&Value>, ownership: &Ownership, is_whole: bool) -> Difference {
        let managers = managers(ownership, &change.path);
        let is_rival = |manager: &Manager| {
            let is_own =
                manager.name == self.manager && manager.operation == Operation::Apply && manager.subresource.is_none();
            !(is_own || self.desired.is_of_chart && manager.name == helm::MANAGER)
        };
        // The server lets kubectl take the values that client-side apply wrote.
        let was_kubectls = || match record {
            Some(record) => {
                ownership.unit(&change.path).get(record).is_some() && change.path.get(record) == change.before()
            }
            None => managers.iter().all(|manager| manager.name == "kubectl-client-side-apply"),
        };
        let is_merged_order =
            matches!(change.delta, Delta::Reordered { .. }) && ownership.holders(&change.path).is_empty();
        let is_released = matches!(change.delta, Delta::Removed(_)) && ownership.unit(&change.path) == change.path;
        let conflict = is_whole
            && !is_merged_order
            && !is_released
            && managers.iter().any(is_rival)
            && !(self.manager == KUBECTL && was_kubectls());
        Difference { delegated: is_delegated(&change, &managers), change, managers, conflict }
    }
}

fn is_delegated(change: &Change, managers: &[Manager]) -> bool {
    let is_autoscaler = |manager: &Manager| manager.subresource.as_deref() == Some("scale") && !manager.is_person();
    let is_injected = change.path.last().and_then(Segment::as_field) == Some("caBundle")
        && change.after().is_none_or(|placeholder| text(placeholder).len() < 16);
    is_injected
        || managers.iter().any(|manager| is_autoscaler(manager) || manager.name == "clusterrole-aggregation-controller")
}
