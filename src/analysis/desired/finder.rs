//! Every source that an object has, the one that says most first.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::embedded::{self, Carried};
use super::rollout::{self, Cohort};
use super::source::Coverage;
use super::{Authority, Desired, DesiredSource, Manifests, annotations};
use crate::analysis::projects::helm::releases::{self, Release, Revisions};
use crate::analysis::projects::helm::{self, Rendered, Revision};
use crate::analysis::store::{Lookup, Unchecked, View};
use crate::model::object::encoding::Unreadable;
use crate::model::object::{Detail, Name, Object, ObjectKey};

type RenderedRevisions = Vec<Arc<Result<Rendered, (Revision, Unreadable)>>>;

impl Rendered {
    fn desired(&self, key: &ObjectKey) -> Option<Desired> {
        let standing = if self.revision.is_unfinished() { Authority::Wanted } else { Authority::Written };
        Some(Desired::of_manifest(self.manifests.get(key)?, DesiredSource::Helm(self.revision.clone()), standing))
    }
}

/// The sources of one object, the best first. For an absent one, they are files and Helm releases.
pub fn sources(view: &View, key: &ObjectKey, manifests: &Manifests) -> Vec<Desired> {
    let finder = Finder::new(view);
    let held = match view.get(key) {
        Lookup::Found(object) => finder.held(&object),
        Lookup::Absent => {
            finder.load_releases(key.namespace.as_deref());
            finder.rendered(key)
        }
        Lookup::Unknown(_) => Vec::new(),
    };
    manifests.get(key).map(Desired::of_file).into_iter().chain(held).collect()
}

/// For each object, its manifest in the newest revision of its Helm release that has it.
pub fn released(view: &View, objects: &[Arc<Object>]) -> Vec<Option<Desired>> {
    let finder = Finder::new(view);
    objects.iter().map(|object| finder.released(object).into_iter().next()).collect()
}

/// Looks each release, revision and holder up once, however many objects share it.
pub(super) struct Finder<'a> {
    view: &'a View<'a>,
    records: RefCell<HashMap<Name, HashMap<Release, Revisions>>>,
    releases: RefCell<BTreeMap<Release, RenderedRevisions>>,
    templates: RefCell<HashMap<Cohort, Option<Desired>>>,
    unlinked: OnceCell<HashMap<ObjectKey, Vec<Arc<Vec<Carried>>>>>,
    unreadable: RefCell<BTreeSet<Unchecked>>,
}

impl<'a> Finder<'a> {
    pub fn new(view: &'a View<'a>) -> Self {
        Self {
            view,
            records: RefCell::default(),
            releases: RefCell::default(),
            templates: RefCell::default(),
            unlinked: OnceCell::new(),
            unreadable: RefCell::default(),
        }
    }

    /// The sources that the cluster itself holds.
    pub fn held(&self, object: &Arc<Object>) -> Vec<Desired> {
        let mut found = self.released(object);
        found.extend(self.embedded(object));
        found.extend(self.template(object));
        found.extend(self.recorded(object));
        // A source that is known to have nothing to say must not hide one that may.
        let is_silent = |desired: &Desired| matches!(&desired.form, Coverage::Changes(changes) if changes.is_empty());
        found.sort_by_key(|desired| (desired.standing == Authority::Superseded, is_silent(desired), desired.standing));
        found
    }

    pub fn released(&self, object: &Object) -> Vec<Desired> {
        let revisions = releases::releases_of(self.view, object).into_iter().flat_map(|id| self.release(id));
        revisions.filter_map(|revision| revision.as_ref().as_ref().ok()?.desired(&object.key)).collect()
    }

    fn release(&self, id: Release) -> RenderedRevisions {
        let (mut releases, mut records) = (self.releases.borrow_mut(), self.records.borrow_mut());
        let records = records.entry(id.0.clone()).or_insert_with(|| helm::records(self.view, Some(&id.0)));
        let current = |id: &Release| records.get(id).map(|own| helm::current(self.view, own)).unwrap_or_default();
        releases.entry(id).or_insert_with_key(current).clone()
    }

    pub fn load_releases(&self, namespace: Option<&str>) {
        helm::records(self.view, namespace).into_keys().for_each(|id| drop(self.release(id)));
    }

    /// What the releases that were met so far have for a key.
    pub fn rendered(&self, key: &ObjectKey) -> Vec<Desired> {
        let releases = self.releases.borrow();
        releases.values().flatten().filter_map(|revision| revision.as_ref().as_ref().ok()?.desired(key)).collect()
    }

    /// The objects in the newest revision of each release that was met so far. With `only_new`,
    /// just those that an unfinished revision adds.
    pub fn release_objects(&self, only_new: bool) -> Vec<Desired> {
        let releases = self.releases.borrow();
        let objects = releases.values().flat_map(|revisions| {
            let mut readable = revisions.iter().filter_map(|revision| revision.as_ref().as_ref().ok());
            let (newest, deployed) = (readable.next(), readable.next());
            let is_new = move |key: &ObjectKey| deployed.is_none_or(|deployed| deployed.manifests.get(key).is_none());
            newest.filter(|newest| !only_new || newest.revision.is_unfinished()).into_iter().flat_map(move |newest| {
                let keys = newest.manifests.iter().map(|manifest| &manifest.key);
                keys.filter(move |key| !only_new || is_new(key)).filter_map(|key| newest.desired(key))
            })
        });
        objects.collect()
    }

    fn embedded(&self, object: &Object) -> Vec<Desired> {
        let unlinked = self.unlinked.get_or_init(|| {
            let mut index: HashMap<_, Vec<_>> = HashMap::new();
            for all in embedded::unlinked(self.view).iter().map(|holder| embedded::carried(self.view, holder)) {
                all.iter().for_each(|carried| index.entry(carried.desired.key.clone()).or_default().push(all.clone()));
            }
            index
        });
        let owners = object.owners.iter().filter(|owner| embedded::is_holder(&owner.group_kind()));
        let owners = owners.filter_map(|owner| {
            self.view.get(&ObjectKey::new(owner.group_kind(), object.namespace(), &owner.name)).found()
        });
        let holders = owners.map(|holder| embedded::carried(self.view, &holder));
        let holders = holders.chain(unlinked.get(&object.key).into_iter().flatten().cloned());
        holders.filter_map(|all| Some(all.iter().find(|carried| carried.is_for(object))?.desired.clone())).collect()
    }

    /// What an object carries for others that should be in this cluster.
    pub fn carried_by(&self, object: &Arc<Object>) -> Vec<Desired> {
        let whole = embedded::is_holder(object.kind()).then(|| self.whole(object)).flatten();
        let all = whole.map(|holder| embedded::carried(self.view, &holder));
        all.iter()
            .flat_map(|all| all.iter())
            .filter(|carried| carried.is_local())
            .map(|carried| carried.desired.clone())
            .collect()
    }

    fn template(&self, pod: &Arc<Object>) -> Option<Desired> {
        let mut templates = self.templates.borrow_mut();
        let mut desired =
            templates.entry(rollout::cohort(pod)?).or_insert_with(|| rollout::template(self.view, pod)).clone()?;
        desired.key = pod.key.clone();
        let is_behind = matches!(&desired.form, Coverage::Changes(changes) if !changes.is_empty());
        let has_ended = || {
            self.whole(pod)
                .is_some_and(|pod| *self.view.memo(("ended", pod.content_stamp()), || rollout::has_ended(&pod)))
        };
        (!is_behind || !has_ended()).then_some(desired)
    }

    fn whole(&self, object: &Arc<Object>) -> Option<Arc<Object>> {
        if object.detail == Detail::Full { Some(object.clone()) } else { self.view.get(&object.key).found() }
    }

    fn recorded(&self, object: &Arc<Object>) -> Vec<Desired> {
        let Some(object) = annotations::may_have_record(object).then(|| self.whole(object)).flatten() else {
            return Vec::new();
        };
        let records = self.view.memo(object.content_stamp(), || annotations::read(&object));
        let unreadable = records.iter().filter_map(|record| record.as_ref().err());
        self.unreadable.borrow_mut().extend(
            unreadable
                .map(|(key, reason)| Unchecked { what: format!("{key} of {}", object.key), why: reason.to_string() }),
        );
        records.iter().flatten().cloned().collect()
    }

    /// The sources that were found and could not be decoded.
    pub fn into_unreadable(self) -> Vec<Unchecked> {
        let releases = self.releases.into_inner();
        let releases = releases.values().flatten().filter_map(|revision| revision.as_ref().as_ref().err());
        let releases =
            releases.map(|(revision, reason)| Unchecked { what: revision.to_string(), why: reason.to_string() });
        releases.chain(self.unreadable.into_inner()).collect()
    }
}
