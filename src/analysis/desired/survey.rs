//! Many objects, each against its best source.

use std::collections::HashSet;
use std::sync::Arc;

use super::compare::Comparer;
use super::finder::Finder;
use super::{Authority, Comparison, Desired, Manifest, Manifests};
use crate::analysis::family::{Family, Member, OwnerIndex, Reach};
use crate::analysis::store::{Unchecked, View};
use crate::model::object::{Object, ObjectKey, items};

#[derive(Clone, Default)]
pub struct DiffSurvey {
    /// One for each object that has a source. An object has more only if they all have something to say.
    pub comparisons: Vec<Arc<Comparison>>,
    /// Sources that could not be decoded. Objects that could not be read are in [`View::unchecked`].
    pub unchecked: Vec<Unchecked>,
    /// How many objects have a source but could not be read.
    pub unread: usize,
    /// How many objects have no source.
    pub sourceless: usize,
}

impl DiffSurvey {
    /// Adds comparisons that the diagnosis has worked out. One that has something to say replaces one that has not.
    pub fn with(mut self, derived: &[Arc<Comparison>]) -> Self {
        let keys = |all: &[Arc<Comparison>]| all.iter().map(|one| one.key().clone()).collect::<HashSet<_>>();
        let (notable, quiet): (Vec<_>, Vec<_>) = derived.iter().cloned().partition(|one| one.is_notable());
        let (before, outdone) = (keys(&self.comparisons).len(), keys(&notable));
        self.comparisons.retain(|one| one.is_notable() || !outdone.contains(one.key()));
        self.comparisons.extend(notable);
        let mut known = keys(&self.comparisons);
        self.comparisons.extend(quiet.into_iter().filter(|one| known.insert(one.key().clone())));
        self.sourceless = self.sourceless.saturating_sub(known.len() - before);
        self
    }

    /// How many objects have a comparison that passes.
    pub fn count(&self, passes: impl Fn(&Comparison) -> bool) -> usize {
        self.comparisons.iter().filter(|one| passes(one)).map(|one| one.key()).collect::<HashSet<_>>().len()
    }
}

/// Every manifest against its object.
pub fn files(view: &View, manifests: &Manifests, manager: Option<&str>) -> DiffSurvey {
    let mut surveyor = Surveyor::new(view, manifests, manager);
    manifests.iter().for_each(|manifest| surveyor.add(&Desired::of_file(manifest)));
    surveyor.finish()
}

/// Each object against its best source.
pub fn objects<'a>(
    view: &View,
    objects: impl IntoIterator<Item = &'a Arc<Object>>,
    manifests: &Manifests,
    manager: Option<&str>,
) -> DiffSurvey {
    let mut surveyor = Surveyor::new(view, manifests, manager);
    objects.into_iter().for_each(|object| surveyor.add_object(object));
    surveyor.finish()
}

/// All that a namespace or the cluster holds a source for, with what its Helm releases lack.
pub fn everything(view: &View, namespace: Option<&str>, manager: Option<&str>) -> DiffSurvey {
    let none = Manifests::default();
    let mut surveyor = Surveyor::new(view, &none, manager);
    surveyor.finder.load_releases(namespace);
    let index = OwnerIndex::survey(view, namespace, Reach::OneFamily);
    let is_inside = |object: &&Arc<Object>| namespace.is_none() || object.namespace() == namespace;
    index.objects().iter().filter(is_inside).for_each(|object| surveyor.add_object(object));
    // Finished Jobs and Pods are cleaned up.
    let lasts =
        |desired: &&Desired| desired.standing == Authority::Wanted || !matches!(&*desired.key.kind.kind, "Job" | "Pod");
    surveyor.finder.release_objects(false).iter().filter(lasts).for_each(|desired| surveyor.add(desired));
    surveyor.finish()
}

/// A family's members, and the objects that should be in it and were not created.
pub fn family(view: &View, family: &Family, manifests: &Manifests, manager: Option<&str>) -> DiffSurvey {
    let mut surveyor = Surveyor::new(view, manifests, manager);
    family.objects().for_each(|object| surveyor.add_object(object));
    for Member { key, lookup, .. } in family.members.iter().filter(|member| member.lookup.object().is_none()) {
        let rendered = || surveyor.finder.rendered(key).into_iter().next().filter(|_| lookup.is_absent());
        manifests.get(key).map(Desired::of_file).or_else(rendered).inspect(|desired| surveyor.add(desired));
    }
    let members = family.keys();
    let outside = manifests.iter().filter(|manifest| !members.contains(&manifest.key));
    let (absent, present): (Vec<_>, Vec<_>) =
        outside.partition(|manifest| view.get_metadata(&manifest.key).is_absent());
    // Files that describe this family and nothing else that exists are all about it.
    let is_all_ours = present.is_empty() && absent.len() < manifests.iter().len();
    let ours = absent.into_iter().filter(|manifest| is_all_ours || names_root(manifest, family.root()));
    ours.for_each(|manifest| surveyor.add(&Desired::of_file(manifest)));
    let carried = family.own().flat_map(|object| surveyor.finder.carried_by(object));
    let unmade: Vec<_> = carried.chain(surveyor.finder.release_objects(true)).collect();
    for desired in unmade.iter().filter(|desired| !members.contains(&desired.key) && view.get(&desired.key).is_absent())
    {
        surveyor.add(desired);
    }
    surveyor.finish()
}

/// Whether a manifest is tied to a resource by its owner, its name or a label.
fn names_root(manifest: &Manifest, root: &ObjectKey) -> bool {
    let (metadata, name) = (&manifest.value["metadata"], &*root.name);
    let is_near =
        manifest.key.namespace.is_none() || root.namespace.is_none() || manifest.key.namespace == root.namespace;
    let is_owned = items(&metadata["ownerReferences"]).iter().any(|owner| owner["name"] == name);
    let is_labelled = metadata["labels"].as_object().is_some_and(|labels| labels.values().any(|value| value == name));
    let is_named = manifest.key.name.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'));
    is_near && (is_owned || (manifest.key.kind != root.kind && (is_labelled || is_named)))
}

struct Surveyor<'a> {
    finder: Finder<'a>,
    comparer: Comparer<'a>,
    manifests: &'a Manifests,
    seen: HashSet<ObjectKey>,
    survey: DiffSurvey,
}

impl<'a> Surveyor<'a> {
    fn new(view: &'a View<'a>, manifests: &'a Manifests, manager: Option<&'a str>) -> Self {
        let (finder, comparer) = (Finder::new(view), Comparer::new(view, manager));
        Self { finder, comparer, manifests, seen: HashSet::new(), survey: DiffSurvey::default() }
    }

    fn add_object(&mut self, object: &Arc<Object>) {
        let file = self.manifests.get(&object.key).map(Desired::of_file);
        match file.or_else(|| self.finder.held(object).into_iter().next()) {
            Some(desired) => self.add(&desired),
            None => self.survey.sourceless += 1,
        }
    }

    fn add(&mut self, desired: &Desired) {
        if self.seen.insert(desired.key.clone()) {
            match self.comparer.compare(desired) {
                Ok(comparison) => self.survey.comparisons.push(comparison),
                Err(_) => self.survey.unread += 1,
            }
        }
    }

    fn finish(self) -> DiffSurvey {
        DiffSurvey { unchecked: self.finder.into_unreadable(), ..self.survey }
    }
}
