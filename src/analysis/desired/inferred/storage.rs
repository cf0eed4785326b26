//! The sizes of volumes, against claims and claim templates.

use std::sync::Arc;

use serde_json::Value;

use super::children::{Child, has_word};
use super::parts::{Part, word_of};
use super::{Matter, Pair};
use crate::analysis::desired::spec;
use crate::model::fields::{FieldPath, Segment};
use crate::model::object::quantity::Quantity;
use crate::model::object::{Object, items, text};
use crate::model::text::Pattern;

static OF_VOLUMES: Pattern = Pattern::new(r"(?i)storage|persist|volume|disk|pvc");
static PLAIN: Pattern =
    Pattern::new(r"^(?:storage|persisten(?:t|ce)|volumes?|claims?|disks?|pvc|size|capacity|data|templates?|spec)$");
const REQUEST: [&str; 4] = ["spec", "resources", "requests", "storage"];

struct Volume<'a> {
    holder: &'a Arc<Object>,
    name: String,
    path: FieldPath,
    size: Value,
}

pub(super) fn of(part: &Part, below: &[&Arc<Object>]) -> Vec<Pair> {
    let asked = sizes(part);
    if asked.is_empty() || part.children.is_empty() {
        return Vec::new();
    }
    let volumes: Vec<_> = part.children.iter().flat_map(|child| volumes(child, below)).collect();
    let is_called = |volume: &Volume, words: &[String]| words.iter().any(|word| has_word(&volume.name, word));
    let mut pairs = Vec::new();
    for (field, wanted, words) in &asked {
        let is_others = |volume: &Volume| asked.iter().any(|(_, _, others)| is_called(volume, others));
        let is_its = |volume: &&Volume| if words.is_empty() { !is_others(volume) } else { is_called(volume, words) };
        let its: Vec<_> = volumes.iter().filter(is_its).collect();
        let (size, largest) = (Quantity::of(wanted), its.iter().filter_map(|one| Quantity::of(&one.size)).max());
        // A claim cannot shrink, and a small one beside it may be for something else.
        for volume in its.iter().filter(|volume| Quantity::of(&volume.size) == largest && largest <= size) {
            pairs.push(Pair {
                matter: Matter::Storage,
                tie: part.tie,
                field: field.clone(),
                wanted: Value::clone(wanted),
                child: volume.holder.clone(),
                path: volume.path.clone(),
                actual: Some(volume.size.clone()),
                is_met: largest == size,
            });
        }
        let has_no_claim = |child: &&&Child| {
            child.object.kind().is("apps", "StatefulSet") && !child.value["spec"].to_string().contains("Claim")
        };
        for set in part.children.iter().filter(has_no_claim).filter(|_| field.to_string().contains("ClaimTemplate")) {
            let path = FieldPath::of(["spec", "volumeClaimTemplates"]);
            pairs.push(part.pair(Matter::Storage, field.clone(), wanted, set, path));
        }
    }
    pairs
}

/// Each size in a part's fields for volumes, with the words that tell its volume from others: `wal` in `walStorage`.
fn sizes<'a>(part: &Part<'a>) -> Vec<(FieldPath, &'a Value, Vec<String>)> {
    let mut found = Vec::new();
    for (name, value) in part.value.as_object().into_iter().flatten().filter(|(name, _)| OF_VOLUMES.is_in(name)) {
        let mut take = |within: &[Segment], size: &'a Value| {
            let field = part.path.field(name).joined(within);
            let is_size =
                ["storage", "size", "capacity"].iter().any(|end| word_of(spec::name_of(&field)).ends_with(end));
            if is_size && text(size).ends_with(['i', 'G', 'T']) && Quantity::of(size).is_some() {
                let names = [name.as_str()].into_iter().chain(within.iter().filter_map(Segment::as_field));
                let words = names.filter(|name| !["resources", "requests"].contains(name)).map(word_of);
                let words = words.flat_map(|word| word.split('-').map(str::to_owned).collect::<Vec<_>>());
                found.push((field, size, words.filter(|word| !word.is_empty() && !PLAIN.is_in(word)).collect()));
            }
        };
        take(&[], value);
        spec::walk(value, &mut |path, size| take(path.segments().get(1..).unwrap_or_default(), size));
    }
    found
}

/// Its claims and its claim templates. Some operators grow the first, and others make the workload again with a new template.
fn volumes<'a>(child: &'a Child, below: &[&'a Arc<Object>]) -> Vec<Volume<'a>> {
    let request = FieldPath::of(REQUEST);
    let templates = items(&child.value["spec"]["volumeClaimTemplates"]);
    let is_its = |claim: &&&Arc<Object>| {
        let is_mounted = |volume: &Value| volume["persistentVolumeClaim"]["claimName"] == claim.name();
        let stem = claim.name().rsplit_once('-').map_or("", |(stem, _)| stem);
        let is_made = |it: &Value| stem == format!("{}-{}", text(&it["metadata"]["name"]), child.object.name());
        claim.kind().is("", "PersistentVolumeClaim")
            && (items(&child.pod()["volumes"]).iter().any(is_mounted) || templates.iter().any(is_made))
    };
    let of_claim = |holder: &&'a Arc<Object>| {
        let (name, size) = (holder.name().replace(child.object.name(), ""), request.get(&holder.value())?.clone());
        Some(Volume { holder, name, path: request.clone(), size })
    };
    let claims = below.iter().filter(is_its).filter_map(of_claim);
    let of_template = |(index, template): (usize, &Value)| {
        let list = FieldPath::of(["spec", "volumeClaimTemplates"]).child(Segment::Index(index));
        let path = list.joined(request.segments());
        let (name, size) = (text(&template["metadata"]["name"]).to_owned(), request.get(template)?.clone());
        Some(Volume { holder: &child.object, name, path, size })
    };
    claims.chain(templates.iter().enumerate().filter_map(of_template)).collect()
}
