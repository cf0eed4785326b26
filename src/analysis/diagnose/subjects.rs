//! From a scope to the families and objects that are judged.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use super::Scope;
use super::trail::references;
use crate::analysis::desired::Manifests;
use crate::analysis::drift::RightsChange;
use crate::analysis::family::{Family, OwnerIndex, Reach, pod_spec_path};
use crate::analysis::projects::helm;
use crate::analysis::store::{Gap, Origin, Pace, Query, Resource, View};
use crate::model::object::{GroupKind, Name, Object, ObjectKey, Selector, text};

/// Past this many namespaces, one survey of the cluster is cheaper than one of each.
const MOST_NAMESPACES: usize = 3;
/// The most Secrets that are watched whole, the latest written first.
const MOST_SECRETS: usize = 8;
/// So many resources of a kind tell under which name their operator writes.
const SAMPLES: usize = 3;

/// Kinds that change all the time by design.
pub(super) const SELF_RENEWING: &[&str] = &["Lease", "Endpoints", "EndpointSlice", "Node"];

#[derive(Default)]
pub(super) struct Subjects<'a> {
    pub families: Vec<Cow<'a, Family>>,
    /// What a survey found that is in scope, whether it is in a family or not.
    pub surveyed: Vec<Arc<Object>>,
}

impl<'a> Scope<'a> {
    /// The one namespace that holds all of the scope, if there is one.
    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Resource(key) => key.namespace.as_deref(),
            Self::Family(family) => family.root().namespace.as_deref(),
            Self::Kind(query) => query.namespace.as_deref(),
            Self::Namespace { namespace, .. } => namespace.as_deref(),
            Self::Release { .. } => None,
        }
    }

    /// The one object that the admin asks about, if there is one.
    pub fn target(&self) -> Option<&ObjectKey> {
        match self {
            Self::Resource(key) => Some(key),
            Self::Family(family) => Some(family.root()),
            Self::Kind(_) | Self::Namespace { .. } | Self::Release { .. } => None,
        }
    }

    /// The kinds that are asked about, even if none of their objects can be read.
    pub(super) fn kinds(&self, view: &View) -> Vec<GroupKind> {
        match self {
            Self::Kind(query) => vec![query.kind.clone()],
            Self::Namespace { .. } => view.catalog().resources().iter().map(|kind| kind.kind.clone()).collect(),
            _ => self.target().map(|key| key.kind.clone()).into_iter().collect(),
        }
    }

    /// One family, or else a few resources of each custom kind that is held already.
    pub(super) fn samples(&self, view: &View) -> Subjects<'a> {
        let queries = match self {
            Self::Kind(query) => vec![query.clone()],
            Self::Namespace { namespace, selector } => {
                let query = |resource: &Arc<Resource>| {
                    let namespace = namespace.as_deref().filter(|_| resource.namespaced);
                    Query::new(resource.kind.clone(), namespace).labelled(selector.clone())
                };
                view.catalog().resources().iter().map(query).collect()
            }
            _ => return self.subjects(view, &Manifests::default()).unwrap_or_default(),
        };
        let mut surveyed = Vec::new();
        for query in queries.into_iter().filter(|query| !query.kind.is_built_in()) {
            if view.origin() == Origin::Archive {
                surveyed.extend(view.list(query).objects.into_iter().take(SAMPLES));
            } else if view.held(&query) > 0 {
                let held = view.feed(&query, Pace::Watch).into_iter().flat_map(|feed| feed.objects(None));
                surveyed.extend(held.take(SAMPLES).cloned());
            }
        }
        Subjects { families: Vec::new(), surveyed }
    }

    /// None while a wide survey is still arriving, since judging a part of it would be wasted.
    pub(super) fn subjects(&self, view: &View, manifests: &Manifests) -> Option<Subjects<'a>> {
        let one = |family| Some(Subjects { families: vec![family], surveyed: Vec::new() });
        let mut subjects = match self {
            Self::Resource(key) => one(Cow::Owned(Family::of(view, key))),
            Self::Family(family) => one(Cow::Borrowed(*family)),
            Self::Kind(query) => families_of(view, &view.list(query.clone()).objects),
            Self::Namespace { namespace, selector } => everything(view, namespace.as_deref(), selector),
            Self::Release { namespace } => return families_of(view, &affected(view, manifests, namespace.as_deref())),
        }?;
        if let Some(target) = self.target().and_then(|key| view.get(key).found()) {
            add_hooks(view, &mut subjects.families, &target);
        }
        add_dependencies(view, &mut subjects.families, self.target());
        Some(subjects)
    }
}

impl Subjects<'_> {
    /// What a survey of the cluster has in these namespaces.
    pub fn in_each(view: &View, namespaces: &BTreeSet<Name>, selector: &Selector) -> Option<Self> {
        let mut all = Self::default();
        for namespace in namespaces {
            let Subjects { families, surveyed } = everything(view, Some(namespace), selector)?;
            all.families.extend(families);
            all.surveyed.extend(surveyed);
        }
        add_dependencies(view, &mut all.families, None);
        Some(all)
    }
}

/// The Jobs in trouble that are hooks of an object's Helm release.
fn add_hooks(view: &View, families: &mut Vec<Cow<Family>>, object: &Object) {
    let Some((release, namespace)) = helm::release_name(object).zip(object.namespace()) else { return };
    let jobs = view.sweep(Query::new(GroupKind::new("batch", "Job"), Some(namespace)).metadata()).objects;
    let hooks =
        jobs.iter().filter(|job| helm::is_hook(job) && helm::release_or_hook_of(job).as_ref() == Some(&release));
    for hook in hooks.filter_map(|hook| view.get(&hook.key).found()) {
        if hook.health.is_troubled() && families.iter().all(|family| family.member(&hook.key).is_none()) {
            families.push(Cow::Owned(Family::of(view, &hook.key)));
        }
    }
}

/// Steps from each resource that is in trouble to what it names, for as long as that is in trouble or at rest.
pub(super) fn add_dependencies(view: &View, families: &mut Vec<Cow<Family>>, target: Option<&ObjectKey>) {
    // One that was asked about and says nothing may be waiting as well.
    let may_wait =
        |object: &Object| object.health.is_troubled() || (object.health.is_silent() && Some(&object.key) == target);
    let is_failing = |object: &&Arc<Object>| may_wait(object) && !object.kind().is_built_in();
    let failing = |family: &Family| family.own().filter(is_failing).cloned().collect::<Vec<_>>();
    let mut waiting: VecDeque<_> = families.iter().flat_map(|family| failing(family)).collect();
    if waiting.is_empty() {
        return;
    }
    let mut known: HashSet<_> =
        families.iter().flat_map(|family| family.own()).map(|object| object.key.clone()).collect();
    let mut surveys = HashMap::new();
    while let Some(resource) = waiting.pop_front() {
        for named in references::of(view, &resource) {
            if known.contains(&named.key) || !can_head(&named.key.kind) {
                continue;
            }
            if view.get(&named.key).object().is_some_and(|found| {
                found.health.is_troubled() || (found.health.is_at_rest() && !found.kind().is_built_in())
            }) {
                let survey = || OwnerIndex::survey(view, named.key.namespace.as_deref(), Reach::OneFamily);
                let family = surveys.entry(named.key.namespace.clone()).or_insert_with(survey).family(view, &named.key);
                known.extend(family.own().map(|object| object.key.clone()));
                waiting.extend(failing(&family));
                families.push(Cow::Owned(family));
            }
        }
    }
}

/// The live workloads and resources that a release names, and the resources of its CRDs and of its operator.
fn affected(view: &View, manifests: &Manifests, namespace: Option<&str>) -> Vec<Arc<Object>> {
    let (rules, _) = RightsChange::of(view, manifests, &[]).map(|change| change.of_release()).unwrap_or_default();
    let custom = view.catalog().resources().iter().filter(|resource| !resource.kind.is_built_in());
    let operated = custom.filter(|resource| rules.iter().any(|rule| rule.operates(resource)));
    let mut kinds: BTreeSet<_> = operated.map(|resource| resource.kind.clone()).collect();
    let mut objects = Vec::new();
    for manifest in manifests.iter() {
        if manifest.key.kind == GroupKind::crd() {
            let spec = &manifest.value["spec"];
            kinds.insert(GroupKind::new(text(&spec["group"]), text(&spec["names"]["kind"])));
        } else if can_head(&manifest.key.kind) {
            objects.extend(view.get(&manifest.key).found());
        }
    }
    for kind in kinds {
        let mut listing = view.list(Query::new(kind.clone(), None));
        if listing.gap.as_ref().is_some_and(Gap::is_forbidden) {
            listing = view.list(Query::new(kind, namespace));
        }
        objects.extend(listing.objects);
    }
    objects
}

/// Any other kind is at most a member of a family.
fn can_head(kind: &GroupKind) -> bool {
    !kind.is_built_in() || pod_spec_path(kind).is_some()
}

fn everything<'a>(view: &View, namespace: Option<&str>, selector: &Selector) -> Option<Subjects<'a>> {
    let index = OwnerIndex::survey(view, namespace, Reach::AllFamilies);
    view.list(Query::crd_outlines());
    if index.objects().is_empty() && view.is_loading() {
        return None;
    }
    let in_scope =
        |object: &&Arc<Object>| (namespace.is_none() || object.namespace() == namespace) && selector.matches(object);
    let surveyed: Vec<_> = index.objects().iter().filter(in_scope).cloned().collect();
    watch(view, namespace, surveyed.iter());
    let heads = surveyed.iter().filter(|object| can_head(object.kind()));
    Some(Subjects { families: grow(view, &index, heads), surveyed })
}

pub(super) fn families_of<'a>(view: &View, objects: &[Arc<Object>]) -> Option<Subjects<'a>> {
    let mut by_namespace: BTreeMap<Option<&str>, Vec<&Arc<Object>>> = BTreeMap::new();
    for object in objects {
        by_namespace.entry(object.namespace()).or_default().push(object);
    }
    if by_namespace.len() > MOST_NAMESPACES || by_namespace.contains_key(&None) {
        by_namespace = [(None, objects.iter().collect())].into();
    }
    let is_large = objects.len() > 12;
    let reach = if is_large { Reach::AllFamilies } else { Reach::OneFamily };
    let surveys: Vec<_> =
        by_namespace.into_iter().map(|(at, heads)| (at, OwnerIndex::survey(view, at, reach), heads)).collect();
    if is_large && view.is_loading() {
        return None;
    }
    let mut families = Vec::new();
    for (namespace, index, heads) in &surveys {
        let grown = grow(view, index, heads.iter().copied());
        if is_large {
            watch(view, *namespace, grown.iter().flat_map(|family| family.own()));
        }
        families.extend(grown);
    }
    Some(Subjects { families, surveyed: Vec::new() })
}

/// A fight or a loop would go unseen on a kind that is only swept, and on a Secret that is only held as metadata.
fn watch<'o>(view: &View, namespace: Option<&str>, objects: impl Iterator<Item = &'o Arc<Object>>) {
    let (secrets, others): (Vec<_>, Vec<_>) = objects.partition(|object| object.kind().is("", "Secret"));
    let kinds: BTreeSet<_> = others.iter().map(|object| object.kind()).collect();
    for kind in kinds.into_iter().filter(|kind| !SELF_RENEWING.contains(&&*kind.kind)) {
        view.feed(&Query::new(kind.clone(), namespace), Pace::Watch);
    }
    if secrets.is_empty() || view.is_loading() {
        return;
    }
    view.feed(&Query::new(GroupKind::core("Secret"), namespace).metadata(), Pace::Watch);
    // Values are fetched only for those that were written since an earlier pass. Losing that memory only delays it.
    let version = |secret: &Object| (secret.uid.clone(), secret.resource_version.clone());
    let first = view
        .memo(("first Secrets", namespace), || secrets.iter().map(|secret| version(secret)).collect::<HashSet<_>>());
    let mut written = secrets;
    written.retain(|secret| !first.contains(&version(secret)) && !helm::is_record(secret));
    written.sort_by_key(|secret| Reverse((secret.resource_version.len(), &secret.resource_version)));
    written.iter().take(MOST_SECRETS).for_each(|secret| drop(view.get(&secret.key)));
}

fn grow<'a, 'o>(view: &View, index: &OwnerIndex, heads: impl Iterator<Item = &'o Arc<Object>>) -> Vec<Cow<'a, Family>> {
    let mut roots = BTreeSet::new();
    // Siblings have one top, so it is looked for once.
    let mut climbed = HashSet::new();
    for head in heads {
        match head.owners.first() {
            None if !head.kind().is_built_in() => roots.insert(head.key.clone()),
            Some(owner)
                if !climbed.insert((&owner.uid, &owner.name))
                    && index.owner(view, head, owner).1.object().is_some() =>
            {
                false
            }
            _ => roots.insert(index.top(view, &head.key)),
        };
    }
    roots.iter().map(|root| Cow::Owned(index.family(view, root))).collect()
}
