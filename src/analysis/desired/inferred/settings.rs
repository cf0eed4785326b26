//! Amounts, variables, and the other fields of a Pod that a spec spells as Kubernetes does.

use serde_json::Value;

use super::children::{Child, named};
use super::parts::Part;
use super::{Matter, Pair};
use crate::model::fields::{FieldPath, Segment};
use crate::model::object::quantity::Quantity;
use crate::model::object::{items, text};

/// These mean the same wherever a spec has them.
const OF_ANY_PART: &[&str] = &["nodeSelector", "tolerations", "priorityClassName"];
/// These may have a form of the operator's own, unless they stand in a Pod template.
const OF_TEMPLATE: &[&str] = &[
    "affinity",
    "imagePullSecrets",
    "runtimeClassName",
    "schedulerName",
    "securityContext",
    "serviceAccountName",
    "topologySpreadConstraints",
    "volumes",
];
const OF_CONTAINER: &[&str] =
    &["envFrom", "livenessProbe", "readinessProbe", "securityContext", "startupProbe", "volumeMounts"];
const VARIABLES: &[&str] = &["env", "envs", "envVars", "extraEnv", "extraEnvs", "extraEnvVars"];

pub(super) fn of(part: &Part) -> Vec<Pair> {
    let mut pairs = Vec::new();
    let is_template = items(&part.value["containers"]).iter().any(|container| container["name"].is_string());
    for child in &part.children {
        let Some(main) = part.containers(child).next() else {
            pairs.extend(missing_container(part, child));
            continue;
        };
        let mut whole = |names: &[&str], at: &FieldPath| {
            for name in names.iter().filter(|name| !is_unset(&part.value[name])) {
                let pair =
                    part.pair(Matter::Setting, part.path.field(*name), &part.value[name], child, at.field(*name));
                pairs.push(judged(pair));
            }
        };
        if part.is_container() {
            whole(OF_CONTAINER, &main.path());
        } else if part.container.is_none() {
            whole(OF_ANY_PART, &child.pod_path);
            whole(if is_template { OF_TEMPLATE } else { &[] }, &child.pod_path);
        }
        pairs.extend(amounts(part, child).chain(variables(part, child)).chain(arguments(part, child)));
    }
    pairs
}

fn judged(pair: Pair) -> Pair {
    Pair { is_met: carries(pair.actual.as_ref().unwrap_or(&Value::Null), &pair.wanted), ..pair }
}

/// One without an image only changes a container of that name, if there is one.
fn missing_container(part: &Part, child: &Child) -> Option<Pair> {
    let list = if part.path.to_string().contains("initContainers") { "initContainers" } else { "containers" };
    let path = child.pod_path.field(list).child(named(&part.value["name"]));
    // An operator may give the main container a name of its own.
    let is_renamed = child.containers().any(|container| container.value["image"] == part.value["image"]);
    let is_first = part.path.last() == Some(&Segment::Index(0)) && child.containers().count() == 1;
    let is_main = is_first && part.path.to_string().to_lowercase().contains("template");
    (part.is_container() && part.value["image"].is_string() && !is_renamed && !is_main)
        .then(|| part.pair(Matter::Setting, part.path.clone(), part.value, child, path))
}

/// With the container that has the value, or else with the likeliest.
fn in_any_container(part: &Part, child: &Child, matter: Matter, field: FieldPath, within: &[Segment]) -> Option<Pair> {
    let wanted = field.segments().iter().skip(part.path.segments().len()).try_fold(part.value, |at, to| to.get(at))?;
    let mut all = part
        .containers(child)
        .map(|container| judged(part.pair(matter, field.clone(), wanted, child, container.path().joined(within))));
    all.clone().find(|pair| pair.is_met).or_else(|| all.next())
}

fn amounts<'a>(part: &'a Part, child: &'a Child) -> impl Iterator<Item = Pair> + 'a {
    let of_bound = move |bound: &'static str| {
        let asked = part.value["resources"][bound].as_object().into_iter().flatten();
        let asked = asked.filter(|(name, amount)| *name != "storage" && Quantity::of(amount) > Some(Quantity(0)));
        asked.filter_map(move |(name, _)| {
            let within = ["resources", bound, name].map(Segment::field);
            let field = part.path.field("resources").field(bound).field(name);
            in_any_container(part, child, Matter::Amount, field, &within)
        })
    };
    of_bound("limits").chain(of_bound("requests"))
}

fn variables<'a>(part: &'a Part, child: &'a Child) -> impl Iterator<Item = Pair> + 'a {
    let of_list = move |list: &&'static str| {
        let field = part.path.field(*list);
        let asked = items(&part.value[list]).iter().enumerate().filter(|(_, it)| it["name"].is_string());
        asked.filter_map(move |(index, variable)| {
            let within = [Segment::field("env"), named(&variable["name"])];
            in_any_container(part, child, Matter::Setting, field.child(Segment::Index(index)), &within)
        })
    };
    // An operator may pass variables on through a ConfigMap or a Secret.
    let has_others = !part.is_container() && part.containers(child).any(|one| one.value["envFrom"].is_array());
    VARIABLES.iter().flat_map(of_list).filter(move |pair| pair.actual.is_some() || !has_others)
}

/// Operators add arguments of their own, and join them all into one script.
fn arguments(part: &Part, child: &Child) -> Option<Pair> {
    let container = part.containers(child).next().filter(|_| part.is_container())?;
    let asked = Some(&part.value["args"]).filter(|asked| !is_unset(asked))?;
    let line: Vec<_> = ["command", "args"].iter().flat_map(|list| items(&container.value[list])).map(text).collect();
    let line = line.join(" ");
    let is_met = items(asked).iter().map(text).all(|word| is_templated(word) || line.contains(word));
    let pair = part.pair(Matter::Setting, part.path.field("args"), asked, child, container.path().field("args"));
    Some(Pair { is_met, ..pair })
}

/// Go's clients drop these as they write.
fn is_unset(value: &Value) -> bool {
    match value {
        Value::Array(list) => list.is_empty(),
        Value::Object(fields) => fields.values().all(is_unset),
        other => other.is_null() || other == "" || other == false || other == 0,
    }
}

fn is_templated(text: &str) -> bool {
    ["{{", "${", "$("].iter().any(|start| text.contains(start))
}

/// Whether a child's value has all that the spec's has. It may have more.
pub(super) fn carries(actual: &Value, wanted: &Value) -> bool {
    match (actual, wanted) {
        _ if actual == wanted || (actual.is_null() && is_unset(wanted)) => true,
        (_, Value::Object(fields)) => fields.iter().all(|(name, field)| carries(&actual[name], field)),
        (_, Value::Array(list)) => list.iter().all(|one| items(actual).iter().any(|item| carries(item, one))),
        (_, Value::Null) => true,
        _ => is_templated(text(wanted)) || Quantity::of(wanted).is_some_and(|it| Some(it) == Quantity::of(actual)),
    }
}
