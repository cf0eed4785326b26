//! The CRD that is installed, or as much of it as the user may see.

use std::sync::Arc;

use crate::analysis::definitions::{crd_key, parsed, published};
use crate::analysis::store::{Gap, Lookup, Resource, View};
use crate::model::object::stamp;
use crate::model::schema::{Conversion, Crd, CrdNames, CrdScope, CrdVersion, SchemaChange, compare_crds};

pub struct Installed {
    pub crd: Arc<Crd>,
    /// Unless it is, only the served versions and their schemas are known.
    pub is_whole: bool,
    pub stamp: u64,
}

impl Installed {
    pub fn read(view: &View, name: &str) -> Result<Option<Self>, Gap> {
        match view.get(&crd_key(name)) {
            Lookup::Found(object) => {
                Ok(parsed(view, &object).map(|crd| Self { crd, is_whole: true, stamp: object.content_stamp() }))
            }
            Lookup::Absent => Ok(None),
            Lookup::Unknown(Gap::Loading) => Err(Gap::Loading),
            Lookup::Unknown(gap) => match view.catalog().resources().iter().find(|it| it.full_name() == name) {
                Some(resource) => Self::published(view, resource).map(Some),
                None => Err(gap),
            },
        }
    }

    fn published(view: &View, resource: &Resource) -> Result<Self, Gap> {
        let asked: Vec<_> = resource.versions.iter().map(|name| published(view, &resource.kind, name)).collect();
        let schemas: Vec<_> = asked.into_iter().collect::<Result<_, _>>()?;
        let stamp = stamp((&resource.kind, schemas.iter().map(Arc::as_ptr).collect::<Vec<_>>()));
        let version = |(name, schema): (&String, _)| CrdVersion {
            name: name.clone(),
            served: true,
            schema: Some(schema),
            ..CrdVersion::default()
        };
        let crd = Crd {
            name: resource.full_name(),
            group: resource.kind.group.to_string(),
            names: CrdNames {
                kind: resource.kind.kind.to_string(),
                plural: resource.plural.clone(),
                short_names: Vec::new(),
            },
            scope: if resource.namespaced { CrdScope::Namespaced } else { CrdScope::Cluster },
            versions: resource.versions.iter().zip(schemas).map(version).collect(),
            stored_versions: Vec::new(),
            conversion: Conversion::None,
            conditions: Vec::new(),
            preserve_unknown: false,
        };
        Ok(Self { crd: Arc::new(crd), is_whole: false, stamp })
    }

    pub fn changes_to(&self, incoming: &Crd) -> Vec<SchemaChange> {
        let mut changes = compare_crds(&self.crd, incoming);
        changes.retain(|change| self.is_whole || change.path.is_some());
        changes
    }
}
