//! Ties a refusal to its object and its resource, even when its text names neither.

use std::collections::HashMap;
use std::sync::Arc;

use crate::analysis::diagnose::evidence::{Channel, RefusedWrite, Sighting, subjects};
use crate::analysis::diagnose::{Context, facts};
use crate::analysis::family::is_marked;
use crate::analysis::logs::Logged;
use crate::analysis::store::{Catalog, Lookup, Resource};
use crate::model::object::{Detail, GroupKind, Object, ObjectKey};
use crate::model::refusal::{Named, RefusalKind};
use crate::model::text::names_in;

struct Index<'a> {
    context: &'a Context<'a>,
    by_name: HashMap<&'a str, Vec<&'a Arc<Object>>>,
    /// Tenants give their objects the same names.
    by_place: HashMap<(&'a str, Option<&'a str>), Vec<&'a Arc<Object>>>,
    /// A resource of each kind, one that is in trouble if there is any.
    samples: Vec<&'a Arc<Object>>,
}

/// Whom in scope a refusal is about.
struct Parties<'a> {
    /// The object that was written.
    member: Option<&'a Arc<Object>>,
    /// The custom resource that it was written for.
    resource: Option<Arc<Object>>,
    /// It names a resource outside the scope.
    is_foreign: bool,
}

/// The sightings that bear on the scope.
pub fn refused_writes<'a>(context: &'a Context<'a>, sightings: Vec<Sighting>) -> Vec<RefusedWrite<'a>> {
    if sightings.is_empty() {
        return Vec::new();
    }
    let mut index =
        Index { context, by_name: HashMap::new(), by_place: HashMap::new(), samples: context.resources().collect() };
    for object in &context.objects {
        index.by_name.entry(object.name()).or_default().push(object);
        index.by_place.entry((object.name(), object.namespace())).or_default().push(object);
    }
    index.samples.sort_by_key(|resource| (resource.kind(), !resource.health.is_troubled()));
    index.samples.dedup_by_key(|resource| resource.kind().clone());
    index.samples.sort_by_key(|resource| !resource.health.is_troubled());
    sightings.into_iter().filter_map(|sighting| index.attribute(sighting)).collect()
}

/// The served kind that a text names. Without a group, the server's own order decides, as it does for kubectl.
pub fn served<'c>(catalog: &'c Catalog, named: &Named) -> Option<&'c Arc<Resource>> {
    let fits = |resource: &&Arc<Resource>| {
        named.group.as_deref().is_none_or(|group| group == &*resource.kind.group)
            && (named.kind.as_deref() == Some(&resource.kind.kind) || named.resource.as_ref() == Some(&resource.plural))
    };
    catalog.resources().iter().find(fits)
}

fn is_of(catalog: &Catalog, named: &Named, kind: &GroupKind) -> bool {
    named.kind.as_deref().is_none_or(|named| named.eq_ignore_ascii_case(&kind.kind))
        && named.group.as_deref().is_none_or(|group| group == &*kind.group)
        && named.resource.as_ref().is_none_or(|plural| catalog.get(kind).is_some_and(|served| served.plural == *plural))
}

impl<'a> Index<'a> {
    /// The objects of a name that are in this namespace or in none.
    fn at(&self, name: &str, namespace: Option<&str>) -> Vec<&'a Arc<Object>> {
        let places = namespace.map(Some).into_iter().chain([None]);
        places.filter_map(|namespace| self.by_place.get(&(name, namespace))).flatten().copied().collect()
    }

    fn find(&self, named: &Named) -> Option<&'a Arc<Object>> {
        let (name, namespace) = (named.name.as_deref()?, named.namespace.as_deref());
        let namesakes = if namespace.is_some() { &self.at(name, namespace) } else { self.by_name.get(name)? };
        let fitting = namesakes.iter().filter(|object| is_of(self.context.view.catalog(), named, object.kind()));
        fitting.min_by_key(|object| (object.kind().is_built_in(), !object.health.is_troubled())).copied()
    }

    fn attribute(&self, sighting: Sighting) -> Option<RefusedWrite<'a>> {
        let (context, seen) = (self.context, &sighting.seen);
        let holder = match &sighting.channel {
            Channel::Status { holder, .. } => Some(holder.clone()),
            Channel::DryRun(comparison) => comparison.live.clone(),
            Channel::Event { about, uid, .. } => Some(self.event_holder(about, uid)?.clone()),
            Channel::Log { .. } => {
                let namespace = seen.about.namespace.clone().or_else(|| seen.said.object.namespace.clone());
                let found = self.find(&Named { namespace: namespace.clone(), ..seen.about.clone() });
                // The refused object may be in another namespace than its resource.
                let unique = |found: &&Arc<Object>| !context.has_namesake(found);
                let found = found.or_else(|| self.find(&seen.about).filter(unique));
                let found = found.filter(|found| !self.is_anothers_namesake(&sighting, found));
                let is_guess = |found: &Arc<Object>| {
                    namespace.is_none() && !found.kind().is_built_in() && !found.health.is_troubled() && !unique(&found)
                };
                if found.is_some_and(is_guess) {
                    context.dismiss(|| sighting.dismissed(context, None, &seen.said.text, subjects::NAMESAKE));
                    return None;
                }
                found.cloned()
            }
            Channel::Audit | Channel::Helm { .. } => None,
        };
        let home = match &sighting.channel {
            Channel::Helm { revision, .. } => Some(&*revision.namespace),
            _ => holder.as_ref().and_then(|holder| holder.namespace()).or(seen.about.namespace.as_deref()),
        };
        let mut named = seen.said.object.clone();
        named.namespace = named.namespace.or(home.map(str::to_owned));
        let Parties { member, resource, is_foreign } = self.parties(&sighting, &named, holder.as_ref());

        let kind =
            member.map(|member| member.kind()).or_else(|| Some(&served(context.view.catalog(), &named)?.kind)).cloned();
        let target = match (&sighting.channel, member) {
            (Channel::DryRun(comparison), _) => Some(comparison.key().clone()),
            (_, Some(member)) => Some(member.key.clone()),
            _ => kind.as_ref().and_then(|kind| self.key(kind, &named, resource.as_deref())),
        };
        let live = target.as_ref().filter(|_| !is_foreign).map(|key| self.live(key, member, &seen.said.cause));
        let is_told = holder.is_some() || member.is_some() || sighting.is_standing();
        // Siblings share prefixes: `orders-eu` need not be a child of `orders`.
        let has_other_owner =
            |object: &Arc<Object>| !object.owners.is_empty() || !object.kind().is_built_in() || is_marked(object);
        let is_anothers = !is_told && live.as_ref().and_then(Lookup::object).is_some_and(has_other_owner);
        let is_shared = !is_told && resource.is_none();
        let resource = if is_shared { self.sample(&sighting, &named).cloned() } else { resource };
        let attempt = RefusedWrite { context, sighting, holder, resource, is_shared, kind, target, live };
        if is_anothers || (is_shared && !self.is_shared_concern(&attempt, &named, is_foreign)) {
            let is_placed = is_anothers || is_foreign || named.namespace.is_some();
            attempt.dismiss(if is_placed {
                "it is about an object that you did not ask about"
            } else {
                "it names neither a namespace nor a resource that you asked about"
            });
            return None;
        }
        if !self.is_by_operator(&attempt) {
            attempt.dismiss("the request was not an operator's");
            return None;
        }
        Some(attempt)
    }

    /// `holder` is the object whose status, event or log record has the refusal.
    fn parties(&self, sighting: &Sighting, named: &Named, holder: Option<&Arc<Object>>) -> Parties<'a> {
        let seen = &sighting.seen;
        let resource_of = |object: &Arc<Object>| self.context.resource_of(&object.key).cloned();
        let mut resource = holder.and_then(resource_of);
        // A child may be in another namespace than its resource.
        let is_its = |child: &&Arc<Object>| {
            resource_of(child).zip(resource.as_ref()).is_some_and(|(its, told)| its.key == told.key)
        };
        let mut member = self.find(named).or_else(|| self.find(&seen.said.object).filter(is_its));
        if holder.is_none() && member.is_none() && self.is_about_another(seen) {
            return Parties { member: None, resource: None, is_foreign: true };
        }
        resource = resource.or_else(|| member.and_then(resource_of));
        if resource.is_none() && holder.is_none() {
            resource = self.resource_in_words(named, seen).cloned();
        }
        if member.is_none() {
            member = self.unnamed(sighting, named, resource.as_ref());
            resource = resource.or_else(|| member.and_then(resource_of));
        }
        Parties { member, resource, is_foreign: false }
    }

    /// Whether a record that gives no kind has only the name of a resource which another operator reconciles.
    fn is_anothers_namesake(&self, sighting: &Sighting, found: &Object) -> bool {
        let Channel::Log { operator: Some(logger), .. } = &sighting.channel else { return false };
        sighting.seen.about.kind.is_none()
            && !found.kind().is_built_in()
            && self.context.operator_of(&found.key).is_some_and(|its| its.object != logger.object)
    }

    /// Whether a record is about a resource outside the scope, and not about a child that could not be made.
    fn is_about_another(&self, seen: &Logged) -> bool {
        let about = &seen.about;
        let is_child = about.kind.is_none() && about.name == seen.said.object.name;
        about.name.is_some() && about.namespace.is_some() && !is_child
    }

    /// A Secret is fetched whole only for its managedFields.
    fn live(&self, key: &ObjectKey, member: Option<&Arc<Object>>, cause: &RefusalKind) -> Lookup {
        let is_whole =
            !key.kind.is("", "Secret") || matches!(cause, RefusalKind::ApplyConflict(_) | RefusalKind::Modified);
        match member {
            Some(member) if member.detail == Detail::Full || !is_whole => Lookup::Found(member.clone()),
            _ if is_whole => self.context.view.get(key),
            _ => self.context.view.get_metadata(key),
        }
    }

    fn event_holder(&self, about: &ObjectKey, uid: &str) -> Option<&'a Arc<Object>> {
        let is_it = |object: &&&'a Arc<Object>| {
            object.kind().kind == about.kind.kind && (uid.is_empty() || object.uid.is_empty() || *object.uid == *uid)
        };
        self.at(&about.name, about.namespace.as_deref()).iter().find(is_it).copied()
    }

    fn key(&self, kind: &GroupKind, named: &Named, resource: Option<&Object>) -> Option<ObjectKey> {
        let namespace =
            named.namespace.as_deref().or(resource.and_then(Object::namespace)).or(self.context.scope.namespace());
        let namespace = if self.context.view.catalog().get(kind)?.namespaced { Some(namespace?) } else { None };
        Some(ObjectKey::new(kind.clone(), namespace, named.name.as_deref()?))
    }

    /// The resource after which an object is named, or that a record mentions in a way that we do not know.
    fn resource_in_words(&self, named: &Named, seen: &Logged) -> Option<&'a Arc<Object>> {
        let name = named.name.as_deref().unwrap_or_default();
        // A record that does name its resource has not left it to be guessed.
        let words = if seen.about.name.is_some() { "" } else { &seen.context };
        let stems = name.rmatch_indices('-').filter_map(|(at, _)| name.get(..at));
        let resource = |word: &str| {
            let named = Named { name: Some(word.to_owned()), namespace: named.namespace.clone(), ..Named::default() };
            self.find(&named).filter(|object| !object.kind().is_built_in())
        };
        let is_known = |word: &&str| self.by_name.contains_key(word);
        [name].into_iter().chain(stems).chain(names_in(words)).filter(is_known).find_map(resource)
    }

    /// The object that a message without a name is about.
    fn unnamed(&self, sighting: &Sighting, named: &Named, resource: Option<&Arc<Object>>) -> Option<&'a Arc<Object>> {
        let (context, seen) = (self.context, &sighting.seen);
        if named.name.is_some() || matches!(seen.said.cause, RefusalKind::Forbidden { .. }) {
            return None;
        }
        let members: Vec<_> = match resource {
            Some(resource) => context.family_of(&resource.key)?.own().collect(),
            None if seen.about.name.is_none() && matches!(seen.said.cause, RefusalKind::ApplyConflict(_)) => {
                context.objects.iter().collect()
            }
            None => context.family_of(context.scope.target().filter(|_| seen.about.name.is_none())?)?.own().collect(),
        };
        let has_kind = named.kind.is_some() || named.resource.is_some();
        let words = seen.context.replace(&seen.said.text, "").to_ascii_lowercase();
        let words = words.split("stacktrace").next().unwrap_or_default().replace(' ', "");
        let score = |object: &Arc<Object>| {
            let holds = match &seen.said.cause {
                RefusalKind::ApplyConflict(conflicts) => conflicts.iter().any(|conflict| {
                    let is_data = conflict.path.is_under(&["data"]) || conflict.path.is_under(&["stringData"]);
                    let whole = (object.detail != Detail::Full && is_data && resource.is_some())
                        .then(|| context.view.get(&object.key).found());
                    let object = whole.as_ref().and_then(Option::as_ref).unwrap_or(object);
                    memchr::memmem::find(&object.json(), conflict.manager.as_bytes()).is_some()
                        && facts::conflicting_entry(context, object, conflict).is_some()
                }),
                _ => false,
            };
            let is_generated = matches!(
                &*object.kind().kind,
                "Pod" | "ReplicaSet" | "ControllerRevision" | "Endpoints" | "EndpointSlice"
            );
            let is_subject = resource.is_some_and(|resource| resource.key == object.key);
            // A Pod that is refused without a name is one that could not be created.
            let is_said = if has_kind {
                !is_generated || seen.said.is_immutable()
            } else {
                !is_generated && !is_subject && words.contains(&object.kind().kind.to_ascii_lowercase())
            };
            let is_named = names_in(&seen.context).any(|word| word == object.name());
            (holds || is_said).then_some((holds, is_said, is_named))
        };
        let candidates = members.into_iter().filter(|object| is_of(context.view.catalog(), named, object.kind()));
        candidates
            .filter_map(|object| Some((score(object)?, object)))
            .rev()
            .max_by_key(|(score, _)| *score)
            .map(|(_, object)| object)
    }

    /// A resource that stands for all those which a fault of the operator as a whole holds up.
    fn sample(&self, sighting: &Sighting, named: &Named) -> Option<&'a Arc<Object>> {
        let is_its = |resource: &&'a Arc<Object>| match &sighting.channel {
            Channel::Log { operator: Some(operator), .. } => {
                self.context.operator_of(&resource.key).is_some_and(|its| its.object == operator.object)
            }
            _ => true,
        };
        // What is refused in the operator's own namespace may be for any resource.
        let is_tenant =
            |namespace: &&str| self.context.operators().iter().all(|one| one.workload.namespace() != Some(namespace));
        let Some(namespace) = named.namespace.as_deref().filter(|_| sighting.is_local()).filter(is_tenant) else {
            return self.samples.iter().copied().find(is_its);
        };
        let there = self.context.resources().filter(|resource| resource.namespace().is_none_or(|its| its == namespace));
        there.filter(is_its).min_by_key(|resource| !resource.health.is_troubled())
    }

    /// An audit log also has the mistakes of people, and the retries of Kubernetes' own controllers.
    fn is_by_operator(&self, attempt: &RefusedWrite) -> bool {
        let Some(request) = &attempt.sighting.seen.request else { return true };
        let is_program = request.user.starts_with("system:serviceaccount:") && !request.user.contains(":kube-system:");
        let has_its_name =
            || attempt.resource.iter().any(|resource| self.context.managers_of(resource).contains(&request.manager));
        // An operator whose role is gone cannot be found by its rights.
        self.context.operators().iter().any(|operator| operator.user() == request.user)
            || if attempt.is_shared {
                self.context.operators().is_empty() && has_its_name()
            } else {
                is_program || has_its_name()
            }
    }

    /// Whether a refusal that names nothing in scope can still be what holds the scope up.
    fn is_shared_concern(&self, attempt: &RefusedWrite, named: &Named, is_foreign: bool) -> bool {
        let user = match &attempt.refusal().cause {
            RefusalKind::Forbidden { user, .. } => Some(user),
            _ => None,
        };
        let is_home = |namespace: &str| {
            self.context.operators().iter().any(|operator| operator.object.namespace.as_deref() == Some(namespace))
                || user.is_some_and(|user| user.split(':').nth(2) == Some(namespace))
        };
        let places = named.namespace.as_deref().zip(self.context.scope.namespace());
        let is_unplaced = attempt.sighting.is_local()
            && named.namespace.is_none()
            && matches!(attempt.sighting.channel, Channel::Log { operator: Some(_), .. });
        if is_unplaced && !attempt.is_troubled() {
            return false;
        }
        // A right that is missing for another resource is missing for this one.
        places.is_none_or(|(named, ours)| named == ours || is_home(named))
            && (!is_foreign || (user.is_some() && attempt.is_troubled()))
    }
}
