//! A Service's addresses and node ports, which firewalls and clients know, across a recreate.

use serde_json::Value;

use super::some_of;
use crate::model::object::{items, text};

const HEALTH_CHECK: &str = "healthCheckNodePort";

fn has_node_ports(service: &Value) -> bool {
    service["kind"] == "Service" && matches!(text(&service["spec"]["type"]), "NodePort" | "LoadBalancer")
}

fn has_health_check(service: &Value) -> bool {
    service["spec"]["type"] == "LoadBalancer" && service["spec"]["externalTrafficPolicy"] == "Local"
}

fn ports_mut(service: &mut Value) -> impl Iterator<Item = &mut serde_json::Map<String, Value>> {
    let ports = service.pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten();
    ports.filter_map(Value::as_object_mut)
}

fn spec_mut(service: &mut Value) -> Option<&mut serde_json::Map<String, Value>> {
    service.get_mut("spec")?.as_object_mut()
}

/// Every node port of a Service. Zero asks for one.
fn held(service: &Value) -> Vec<u64> {
    let ports = items(&service["spec"]["ports"]).iter().map(|port| &port["nodePort"]);
    ports.chain([&service["spec"][HEALTH_CHECK]]).filter_map(Value::as_u64).filter(|port| *port != 0).collect()
}

/// Gives a new Service the old one's addresses and node ports, where it names none.
pub fn carry(old: &Value, new: &mut Value) {
    let keeps_address = new["spec"]["type"] != "ExternalName"
        && text(&new["spec"]["clusterIP"]).is_empty()
        && !matches!(text(&old["spec"]["clusterIP"]), "" | "None");
    let keeps_families = ["clusterIPs", "ipFamilies", "ipFamilyPolicy"]
        .iter()
        .all(|field| new["spec"][field].is_null() || new["spec"][field] == old["spec"][field]);
    let is_free = |port: &Value, new: &Value| port.as_u64().is_some_and(|port| !held(new).contains(&port));
    let mut carried = Vec::new();
    if keeps_address {
        carried.push("clusterIP");
        if keeps_families {
            carried.extend(["clusterIPs", "ipFamilies", "ipFamilyPolicy"]);
        }
    }
    if has_health_check(new) && new["spec"][HEALTH_CHECK].is_null() && is_free(&old["spec"][HEALTH_CHECK], new) {
        carried.push(HEALTH_CHECK);
    }
    for field in carried {
        if let (Some(spec), Some(value)) = (spec_mut(new), old["spec"].get(field)) {
            spec.insert(field.to_owned(), value.clone());
        }
    }
    if !has_node_ports(new) {
        return;
    }
    // A port is the old one of its number and protocol, or else of its name.
    let identities: [fn(&Value) -> Value; 2] = [
        |port| serde_json::json!([port["port"], port["protocol"].as_str().unwrap_or("TCP")]),
        |port| text(&port["name"]).into(),
    ];
    for identity in identities {
        let taken = held(new);
        for port in ports_mut(new).filter(|port| port.get("nodePort").and_then(Value::as_u64).unwrap_or(0) == 0) {
            let own = identity(&port.clone().into());
            let former = items(&old["spec"]["ports"]).iter().find(|former| identity(former) == own);
            if let Some(number) = former.and_then(|former| former["nodePort"].as_u64()).filter(|it| !taken.contains(it))
            {
                port.insert("nodePort".to_owned(), number.into());
            }
        }
    }
}

/// A Service that can be dry-run while the old one still holds its ports.
pub fn beside(old: &Value, new: &Value) -> Value {
    let (mut new, taken) = (new.clone(), held(old));
    let is_taken = |port: &Value| port.as_u64().is_some_and(|port| taken.contains(&port));
    if has_node_ports(&new) {
        ports_mut(&mut new).for_each(|port| port.retain(|field, value| field != "nodePort" || !is_taken(value)));
    }
    if has_node_ports(&new) && has_health_check(&new) && is_taken(&new["spec"][HEALTH_CHECK]) {
        spec_mut(&mut new).map(|spec| spec.remove(HEALTH_CHECK));
    }
    new
}

/// Replaces the node ports that a dry run made up by those that will be asked for.
pub fn as_sent(sent: &Value, answer: &mut Value) {
    if !has_node_ports(sent) {
        return;
    }
    let copy = |from: &Value, to: &mut serde_json::Map<String, Value>, field: &str| {
        to.remove(field);
        to.extend(from.get(field).map(|number| (field.to_owned(), number.clone())));
    };
    for (port, asked) in ports_mut(answer).zip(items(&sent["spec"]["ports"])) {
        copy(asked, port, "nodePort");
    }
    if let Some(spec) = spec_mut(answer) {
        copy(&sent["spec"], spec, HEALTH_CHECK);
    }
}

/// Says which node ports the server chose, which no dry run can tell.
pub fn chosen(sent: &Value, made: &Value) -> Option<String> {
    let asked = held(sent);
    let new: Vec<_> = held(made).into_iter().filter(|port| has_node_ports(made) && !asked.contains(port)).collect();
    (!new.is_empty()).then(|| format!("New node ports: {}.", some_of(&new)))
}
