//! The objects that one fault of a CRD hits.

use std::collections::BTreeSet;

use super::CrdAnalysis;
use crate::analysis::finding::{Code, Finding, Goal, Severity, listed};
use crate::model::fields::FieldPath;
use crate::model::object::ObjectRef;
use crate::model::schema::SchemaPath;

pub fn enclosing_fields<'a>(paths: impl IntoIterator<Item = &'a SchemaPath>) -> Vec<FieldPath> {
    paths.into_iter().map(SchemaPath::enclosing_field).collect::<BTreeSet<_>>().into_iter().collect()
}

/// The objects that one cause hits, and the managers involved.
#[derive(Default)]
pub struct Hit {
    pub objects: Vec<ObjectRef>,
    pub managers: BTreeSet<String>,
}

impl Hit {
    /// An object's problems come one after another, so only the last can be a repeat.
    pub fn add(&mut self, object: ObjectRef) {
        if self.objects.last() != Some(&object) {
            self.objects.push(object);
        }
    }

    /// `Pool db/main`, `Pool db/main, db/replica, shop/main and 4 more`.
    pub fn names(&self) -> String {
        let name = |object: &ObjectRef| match &object.namespace {
            Some(namespace) => format!("{namespace}/{}", object.name),
            None => object.name.to_string(),
        };
        let kind = self.objects.first().map_or("", |object| &object.kind);
        format!("{kind} {}", listed(self.objects.iter().map(name)))
    }

    /// The writes of them all.
    pub fn writes(&self) -> Vec<Goal> {
        self.objects.iter().map(|object| Goal::Write(object.key())).collect()
    }

    pub fn reconciles(&self) -> Vec<Goal> {
        self.objects.iter().map(|object| Goal::Reconcile(object.key())).collect()
    }

    /// A finding on the first object, with the others and the CRD beside it.
    pub fn finding(
        self,
        analysis: &CrdAnalysis,
        code: Code,
        severity: Severity,
        summary: String,
        next: String,
    ) -> Finding {
        let mut objects = self.objects.into_iter().chain([analysis.reference()]);
        let object = objects.next().unwrap_or_else(|| analysis.reference());
        Finding {
            related: objects.collect(),
            managers: self.managers.into_iter().collect(),
            ..Finding::new(code, severity, object, summary, next)
        }
    }
}
