//! The findings about CRDs, a code to a file.

mod conversion_failed;
mod invalid_resource;
mod pruned_field;
mod schema_mismatch;
mod stored_version;
mod version_not_served;
mod write_refused;

use std::collections::{BTreeMap, BTreeSet};

pub use conversion_failed::outage;
pub(super) use version_not_served::unserved_manifests;
pub(super) use write_refused::refused_crds;

use super::Found;
use super::crd_analysis::CrdAnalysis;
use crate::analysis::finding::{Code, Evidence, Finding, Severity, listed};
use crate::analysis::store::Unchecked;
use crate::model::fields::FieldPath;
use crate::model::object::ObjectRef;
use crate::model::schema::{Conversion, SchemaPath};

/// In the order of cause and effect: what blocks everything, then what a write meets, then what lies in wait.
const RULES: &[fn(&CrdAnalysis) -> Vec<Finding>] = &[
    conversion_failed::find,
    stored_version::find,
    schema_mismatch::find,
    invalid_resource::find,
    pruned_field::find,
    version_not_served::find,
];

pub(super) fn apply(analysis: &CrdAnalysis) -> Found {
    let mut found = Found::default();
    found.absorb(Found {
        findings: RULES.iter().flat_map(|rule| rule(analysis)).map(punctuated).collect(),
        unchecked: unchecked(analysis),
    });
    found
}

/// Rules build their texts from clauses, any of which may come first or last.
fn punctuated(finding: Finding) -> Finding {
    let mut next = finding.next.chars();
    let next = next.next().into_iter().flat_map(char::to_uppercase).chain(next).chain(['.']).collect();
    Finding { summary: finding.summary + ".", next, ..finding }
}

fn unchecked(analysis: &CrdAnalysis) -> Vec<Unchecked> {
    let mut skipped: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    let of_manifests = analysis.proposed.iter().map(|it| &it.incoming.as_ref().unwrap_or(&it.installed).skipped);
    for check in analysis.examined.iter().map(|resource| &resource.inspection.skipped).chain(of_manifests).flatten() {
        skipped.entry(check.why).or_default().insert(&check.what);
    }
    let checks = skipped.into_iter().map(|(why, checks)| {
        let more = if checks.len() > 1 { format!(" and {} more", checks.len() - 1) } else { String::new() };
        let first = checks.first().copied().unwrap_or_default();
        Unchecked { what: format!("{first}{more} of {}", analysis.name), why: why.to_owned() }
    });
    let conversions = analysis.incoming.iter().flat_map(|incoming| {
        let read_as = analysis.examined.first().map(|resource| resource.object.version());
        let by_webhook = read_as.filter(|_| incoming.crd.conversion != Conversion::None);
        let others = incoming.crd.served_versions().filter(move |it| by_webhook.is_some_and(|read| read != it.name));
        others.filter(|version| incoming.changes.iter().any(|it| it.version.as_ref() == Some(&version.name))).map(
            |version| Unchecked {
                what: format!("existing {} as {} of {}", analysis.name, version.name, incoming.source),
                why: "only the conversion webhook knows what they become".to_owned(),
            },
        )
    });
    checks.chain(conversions).collect()
}

fn enclosing_fields<'a>(paths: impl IntoIterator<Item = &'a SchemaPath>) -> Vec<FieldPath> {
    paths.into_iter().map(SchemaPath::enclosing_field).collect::<BTreeSet<_>>().into_iter().collect()
}

fn evidence(source: &'static str, text: impl Into<String>) -> Vec<Evidence> {
    vec![Evidence::new(source, text)]
}

/// The objects that one cause hits, and the managers involved.
#[derive(Default)]
struct Hit {
    objects: Vec<ObjectRef>,
    managers: BTreeSet<String>,
}

impl Hit {
    /// An object's problems come one after another, so only the last can be a repeat.
    fn add(&mut self, object: ObjectRef) {
        if self.objects.last() != Some(&object) {
            self.objects.push(object);
        }
    }

    /// `Pool db/main`, `Pool db/main, db/replica, shop/main and 4 more`.
    fn names(&self) -> String {
        let name = |object: &ObjectRef| match &object.namespace {
            Some(namespace) => format!("{namespace}/{}", object.name),
            None => object.name.to_string(),
        };
        let kind = self.objects.first().map_or("", |object| &object.kind);
        format!("{kind} {}", listed(self.objects.iter().map(name)))
    }

    /// A finding on the first object, with the others and the CRD beside it.
    fn finding(self, analysis: &CrdAnalysis, code: Code, severity: Severity, summary: String, next: String) -> Finding {
        let mut objects = self.objects.into_iter().chain([analysis.reference()]);
        let object = objects.next().unwrap_or_else(|| analysis.reference());
        Finding {
            related: objects.collect(),
            managers: self.managers.into_iter().collect(),
            ..Finding::new(code, severity, object, summary, next)
        }
    }
}
