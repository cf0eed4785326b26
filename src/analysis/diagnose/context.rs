//! What every rule is given. Whatever costs a request or a parse is worked out only when a rule asks.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use serde_json::Value;

use super::budget::{Budget, Costly};
use super::operator;
use super::subjects::{Subjects, add_dependencies, families_of};
use crate::analysis::desired;
use crate::analysis::desired::{Comparison, DesiredSource};
use crate::analysis::diagnose::evidence::edits::EditHistory;
use crate::analysis::diagnose::evidence::errors::LoggedErrors;
use crate::analysis::diagnose::evidence::{Dismissed, edits};
use crate::analysis::diagnose::operator::{Operator, OperatorSearch, Operators};
use crate::analysis::diagnose::{Inputs, Scope, facts};
use crate::analysis::family::{Events, Family, Member};
use crate::analysis::finding::command;
use crate::analysis::store::{LogSource, Origin, Query, Unchecked, View};
use crate::model::fields::Ownership;
use crate::model::object::{GroupKind, Name, Object, ObjectKey, stamp};

pub struct Context<'a> {
    pub view: &'a View<'a>,
    pub scope: &'a Scope<'a>,
    pub inputs: &'a Inputs,
    /// An object is in several when a deployer's family holds an operator's.
    pub families: Vec<Cow<'a, Family>>,
    /// Each object in scope once, without those that are only needed. Secrets may be metadata alone.
    pub objects: Vec<Arc<Object>>,
    /// Of every type, in the scope's namespace.
    pub events: Events,
    places: HashMap<ObjectKey, FamilyPlace>,
    pub(super) rbac: Operators,
    pub(super) is_provisional: Cell<bool>,
    pub(super) unchecked: RefCell<Vec<Unchecked>>,
    pub(super) dismissed: RefCell<Vec<Dismissed>>,
    pub(super) budget: RefCell<Budget>,
    /// The objects that were parsed last, by their content.
    values: RefCell<HashMap<u64, Arc<Value>>>,
    comparisons: OnceCell<Vec<Arc<Comparison>>>,
    searches: RefCell<HashMap<GroupKind, OperatorSearch>>,
    /// How many resources of a kind have each name, in all namespaces.
    names: RefCell<HashMap<GroupKind, HashMap<Name, usize>>>,
    errors: OnceCell<LoggedErrors>,
    histories: OnceCell<Vec<EditHistory>>,
    /// The kinds that count though none of their resources may be here: those of the workload that was asked about, or
    /// of the rest of the cluster.
    hosted: Vec<GroupKind>,
    kinds: OnceCell<Vec<GroupKind>>,
    operators: OnceCell<Vec<Arc<Operator>>>,
}

struct FamilyPlace {
    family: usize,
    member: usize,
    /// Whether the family only needs it, whether no resource is above it, and its depth. The least place is kept.
    distance: (bool, bool, usize),
    resource: Option<Arc<Object>>,
}

/// So many parsed objects are kept in a survey. One takes many times the memory that it takes in the store.
const MOST_PARSED: usize = 128;

/// The kinds that the workload which was asked about reconciles. Their resources that are in trouble join the subjects.
fn hosted(view: &View, scope: &Scope, rbac: &Operators, subjects: &mut Subjects) -> Vec<GroupKind> {
    let is_workload = |key: &&ObjectKey| operator::WORKLOADS.iter().any(|kind| key.kind.is("apps", kind));
    let Some(workload) = scope.target().filter(is_workload).and_then(|key| view.get(key).found()) else {
        return Vec::new();
    };
    let is_it = |one: &Arc<Operator>| one.workload.key == workload.key;
    let (mut kinds, mut troubled) = (Vec::new(), Vec::new());
    for kind in rbac.kinds_of(view, &workload) {
        let search = rbac.of(view, kind, &[]);
        if search.found().is_some_and(|first| is_it(first) || first.copies.iter().any(is_it)) {
            kinds.push(kind.clone());
            let mut resources = view.sweep(Query::new(kind.clone(), None)).objects;
            resources.retain(|one| {
                one.health.is_troubled() && search.clone().within(one.namespace()).found().is_some_and(is_it)
            });
            troubled.extend(resources);
        }
    }
    let known: HashSet<_> = subjects.families.iter().flat_map(|family| family.own()).map(|own| &own.key).collect();
    troubled.retain(|resource| !known.contains(&resource.key));
    let mut families = families_of(view, &troubled).unwrap_or_default().families;
    families.sort_by_key(|family| family.own().next().map(|root| (root.is_one_off(), Reverse(root.health.state))));
    subjects.families.extend(families);
    kinds
}

impl<'a> Context<'a> {
    pub(super) fn gather(view: &'a View<'a>, scope: &'a Scope<'a>, inputs: &'a Inputs) -> Option<Self> {
        // Asked for with the first facts, so that wording a command costs no further pass.
        command::flags(view);
        let subjects = scope.subjects(view, &inputs.manifests);
        let rbac = Operators::survey(view, scope.namespace());
        let events = Events::read(view, scope.namespace());
        let mut subjects = subjects?;
        let hosted = hosted(view, scope, &rbac, &mut subjects);
        Some(Self { hosted, ..Self::new(view, scope, inputs, subjects, rbac, events) })
    }

    /// A survey of the cluster that holds only some namespaces. It knows the operators from a whole one.
    pub(super) fn of_part(
        view: &'a View<'a>,
        scope: &'a Scope<'a>,
        inputs: &'a Inputs,
        namespaces: &BTreeSet<Name>,
        operators: &HashMap<GroupKind, OperatorSearch>,
    ) -> Option<Self> {
        let Scope::Namespace { namespace: None, selector } = scope else { return None };
        let subjects = Subjects::in_each(view, namespaces, selector)?;
        let events = Events::in_each(view, namespaces.iter().map(|namespace| Some(&**namespace)));
        Some(Self {
            searches: RefCell::new(operators.clone()),
            hosted: operators.keys().cloned().collect(),
            ..Self::new(view, scope, inputs, subjects, Operators::survey(view, None), events)
        })
    }

    /// As [`Self::gather`] for a kind, with only the families of the resources that say that they are in trouble.
    pub(super) fn of_troubled(view: &'a View<'a>, scope: &'a Scope<'a>, inputs: &'a Inputs) -> Option<Self> {
        let Scope::Kind(query) = scope else { return None };
        let mut troubled = view.list(query.clone()).objects;
        troubled.retain(|resource| resource.health.is_troubled());
        if troubled.is_empty() {
            return None;
        }
        let (rbac, events) = (Operators::survey(view, scope.namespace()), Events::read(view, scope.namespace()));
        let mut subjects = families_of(view, &troubled)?;
        add_dependencies(view, &mut subjects.families, None);
        Some(Self::new(view, scope, inputs, subjects, rbac, events))
    }

    /// Enough to find the operators and judge them, at a cost that does not grow with their resources.
    pub(super) fn of_operators(view: &'a View<'a>, scope: &'a Scope<'a>, inputs: &'a Inputs) -> Self {
        let rbac = Operators::survey(view, scope.namespace());
        let context = Self::new(view, scope, inputs, scope.samples(view), rbac, Events::default());
        if matches!(scope, Scope::Kind(query) if query.kind.is_built_in()) {
            let is_home = |namespace: &str| scope.namespace().is_none_or(|own| own == namespace);
            context.kinds.get_or_init(|| context.rbac.kinds_served_from(view, is_home).into_iter().cloned().collect());
        }
        context
    }

    fn new(
        view: &'a View<'a>,
        scope: &'a Scope<'a>,
        inputs: &'a Inputs,
        subjects: Subjects<'a>,
        rbac: Operators,
        events: Events,
    ) -> Self {
        let mut context = Self {
            view,
            scope,
            inputs,
            families: subjects.families,
            objects: Vec::new(),
            events,
            places: HashMap::new(),
            rbac,
            is_provisional: Cell::new(false),
            budget: RefCell::default(),
            values: RefCell::default(),
            comparisons: OnceCell::new(),
            searches: RefCell::default(),
            names: RefCell::default(),
            errors: OnceCell::new(),
            histories: OnceCell::new(),
            unchecked: RefCell::default(),
            dismissed: RefCell::default(),
            hosted: Vec::new(),
            kinds: OnceCell::new(),
            operators: OnceCell::new(),
        };
        context.index();
        let is_loose = |object: &Arc<Object>| context.places.get(&object.key).is_none_or(|place| place.distance.0);
        let loose: Vec<_> = subjects.surveyed.into_iter().filter(is_loose).collect();
        context.objects.extend(loose);
        context
    }

    fn index(&mut self) {
        for (index, family) in self.families.iter().enumerate() {
            let mut above: Vec<Option<Arc<Object>>> = Vec::new();
            for (place, member) in family.members.iter().enumerate().filter(|(_, member)| !member.repeat) {
                above.truncate(member.depth);
                let own = member.lookup.object().filter(|_| member.link.is_descent());
                let custom = own.filter(|object| !object.kind().is_built_in());
                let resource = custom.or(above.last().and_then(Option::as_ref)).cloned();
                above.push(resource.clone());
                let distance = (own.is_none(), resource.is_none(), member.depth);
                let place = FamilyPlace { family: index, member: place, distance, resource };
                let known = self.places.get(&member.key).map(|known| known.distance);
                if known.is_none_or(|(is_foreign, ..)| is_foreign) {
                    self.objects.extend(own.cloned());
                }
                if known.is_none_or(|known| place.distance < known) {
                    self.places.insert(member.key.clone(), place);
                }
            }
        }
    }

    /// The custom resources in scope.
    pub fn resources(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.iter().filter(|object| !object.kind().is_built_in())
    }

    /// The resources of a kind that are in scope, also where only a part of the scope is judged.
    pub fn all_of(&self, kind: &GroupKind) -> Vec<Arc<Object>> {
        match self.scope {
            Scope::Namespace { namespace: None, selector } if selector.is_empty() => {
                self.view.list(Query::new(kind.clone(), None)).objects
            }
            Scope::Kind(query) if query.kind == *kind => self.view.list(query.clone()).objects,
            _ => self.resources().filter(|resource| resource.kind() == kind).cloned().collect(),
        }
    }

    /// The object that was asked about, if it is a custom resource.
    pub fn asked_resource(&self) -> Option<&Arc<Object>> {
        let key = self.scope.target()?;
        self.resource_of(key).filter(|resource| resource.key == *key)
    }

    /// The resource that was asked about, or else all in scope. `sign` is a text without which one need not be parsed.
    pub fn looked_into(&self, sign: &'static str) -> impl Iterator<Item = &Arc<Object>> {
        let sign = memchr::memmem::Finder::new(sign);
        let all = self.resources().take_while(|_| self.scope.target().is_none());
        self.asked_resource().into_iter().chain(all.filter(move |one| sign.find(&one.json()).is_some()))
    }

    /// The nearest family that an object is in, or is needed by.
    pub fn family_of(&self, key: &ObjectKey) -> Option<&Family> {
        self.families.get(self.places.get(key)?.family).map(AsRef::as_ref)
    }

    /// The members of its family that stand below an object, whether it owns them or needs them.
    pub fn below(&self, key: &ObjectKey) -> impl Iterator<Item = &Member> + Clone + use<'_> {
        self.within(key, usize::MAX)
    }

    /// As [`Self::below`], down to so many levels.
    pub fn within(&self, key: &ObjectKey, levels: usize) -> impl Iterator<Item = &Member> + Clone + use<'_> {
        let family = self.places.get(key).and_then(|place| Some((self.families.get(place.family)?, place.member)));
        family.map(|(family, place)| family.within(place, levels)).into_iter().flatten()
    }

    /// The objects below one that are its own, and not only needed by it.
    pub fn descendants(&self, key: &ObjectKey) -> impl Iterator<Item = &Arc<Object>> + Clone + use<'_> {
        self.below(key).filter(|member| member.link.is_descent()).filter_map(|member| member.lookup.object())
    }

    /// Notes a check that could not be made. Lists that could not be read are noted without this.
    pub fn not_checked(&self, what: impl Into<String>, why: impl Into<String>) {
        self.unchecked.borrow_mut().push(Unchecked { what: what.into(), why: why.into() });
    }

    /// Whether a check that costs a request is made. If not, that is noted. `cause` is the same for like troubles.
    pub fn may_check(&self, check: Costly, subject: impl Hash, cause: impl Hash) -> bool {
        self.view.origin() == Origin::Archive || self.budget.borrow_mut().allows(check, subject, cause)
    }

    /// Notes what was looked at and is no finding, if the admin asked for that.
    pub fn dismiss(&self, dismissed: impl FnOnce() -> Dismissed) {
        if self.inputs.explain {
            let dismissed = dismissed();
            self.dismissed.borrow_mut().push(dismissed);
        }
    }

    /// The object itself if it is a custom resource, or else the nearest one above it.
    pub fn resource_of(&self, key: &ObjectKey) -> Option<&Arc<Object>> {
        self.places.get(key)?.resource.as_ref()
    }

    /// The top resource of an object's family, and the nearest one.
    pub fn resources_above(&self, key: &ObjectKey) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        let nearest = self.resource_of(key);
        let top = self.family_of(key).and_then(|family| self.resource_of(family.root()));
        top.filter(|top| nearest.is_some_and(|nearest| nearest.key != top.key)).into_iter().chain(nearest)
    }

    /// The masked object, parsed. Within one family, that is done once for as long as it does not change.
    pub fn value(&self, object: &Object) -> Arc<Value> {
        let id = stamp((&object.key, object.content_stamp()));
        if self.scope.target().is_some() && self.objects.len() <= MOST_PARSED {
            return self.view.memo(("object", id), || object.value());
        }
        let mut values = self.values.borrow_mut();
        if values.len() == MOST_PARSED {
            values.clear();
        }
        values.entry(id).or_insert_with(|| object.value().into()).clone()
    }

    pub fn ownership(&self, object: &Object) -> Arc<Ownership> {
        self.view.memo(("object", &object.key, object.content_stamp()), || Ownership::of(&self.value(object)))
    }

    /// The manifests that were passed and are in scope, each against its live object.
    pub fn comparisons(&self) -> &[Arc<Comparison>] {
        let manifests = &self.inputs.manifests;
        self.comparisons.get_or_init(|| {
            let mut all = match (self.scope, self.families.as_slice()) {
                _ if manifests.is_empty() => Vec::new(),
                (Scope::Release { .. }, _) => desired::files(self.view, manifests, None).comparisons,
                (_, [family]) => desired::family(self.view, family, manifests, None).comparisons,
                _ => {
                    let named = self.objects.iter().filter(|object| manifests.get(&object.key).is_some());
                    desired::objects(self.view, named, manifests, None).comparisons
                }
            };
            all.retain(|comparison| matches!(comparison.desired.source, DesiredSource::File { .. }));
            all
        })
    }

    /// Whether a resource of the same kind and name is seen in another namespace.
    pub fn has_namesake(&self, resource: &Object) -> bool {
        // One who is kept to a namespace is not made to read outside it.
        if resource.namespace().is_none() || !self.rbac.is_known() {
            return false;
        }
        let mut kinds = self.names.borrow_mut();
        let names = kinds.entry(resource.kind().clone()).or_insert_with_key(|kind| {
            let mut names = HashMap::new();
            for one in self.view.sweep(Query::new(kind.clone(), None)).objects {
                *names.entry(one.key.name.clone()).or_default() += 1;
            }
            names
        });
        names.get(resource.name()).is_some_and(|count| *count > 1)
    }

    pub fn logged_errors(&self) -> &LoggedErrors {
        self.errors.get_or_init(|| LoggedErrors::read(self))
    }

    /// The recent changes of the objects that were seen to change.
    pub fn histories(&self) -> &[EditHistory] {
        self.histories.get_or_init(|| edits::histories(self))
    }

    /// The field managers under which a custom resource's operator writes, the newest first.
    pub fn managers_of(&self, resource: &Object) -> Vec<String> {
        let children: Vec<_> = facts::children(self, resource).take(4).map(|child| self.ownership(child)).collect();
        operator::manager_names(&self.ownership(resource), children.iter().map(Arc::as_ref))
    }

    /// Who reconciles a kind. It is looked for once a pass.
    pub fn operator(&self, kind: &GroupKind) -> OperatorSearch {
        let search = || {
            let samples = self.resources().filter(|resource| resource.kind() == kind).take(3);
            let managers: Vec<_> = samples.flat_map(|resource| self.managers_of(resource)).collect();
            let found = self.rbac.of(self.view, kind, &managers);
            self.chosen(kind, &found).unwrap_or(found)
        };
        self.searches.borrow_mut().entry(kind.clone()).or_insert_with(search).clone()
    }

    /// `--operator` stands for the kind that is asked about. In a wider scope, for those that it has rights on or that have none.
    fn chosen(&self, kind: &GroupKind, found: &OperatorSearch) -> Option<OperatorSearch> {
        let workload = match self.inputs.operator.as_ref().filter(|_| !kind.is_built_in())?.find(self.view) {
            Ok(workload) => workload?,
            Err(gap) => return Some(OperatorSearch::Unknown(gap)),
        };
        let is_asked = match self.scope {
            Scope::Kind(query) => query.kind == *kind,
            _ => self.scope.target().is_some_and(|key| key.kind == *kind),
        };
        if !is_asked && found.found().is_some() && !self.rbac.kinds_of(self.view, &workload).contains(&kind) {
            return None;
        }
        Some(OperatorSearch::Found(Arc::new(self.rbac.chosen(self.view, kind, workload))))
    }

    /// Who reconciles one resource, where an operator may have a copy for each namespace.
    pub fn operator_for(&self, resource: &ObjectKey) -> OperatorSearch {
        self.operator(&resource.kind).within(resource.namespace.as_deref())
    }

    /// The operator of the nearest custom resource at or above an object.
    pub fn operator_of(&self, key: &ObjectKey) -> Option<Arc<Operator>> {
        self.operator_for(self.resource_of(key).map_or(key, |resource| &resource.key)).found().cloned()
    }

    pub fn is_served_by(&self, resource: &Object, operator: &Operator) -> bool {
        self.operator_for(&resource.key).found().is_some_and(|its| its.object == operator.object)
    }

    /// The custom kinds that have resources in scope, the kind that is asked about, and those of an operator that is.
    pub fn kinds(&self) -> &[GroupKind] {
        self.kinds.get_or_init(|| {
            let asked = self.scope.target().map(|key| &key.kind).filter(|kind| !kind.is_built_in());
            let kinds: BTreeSet<_> =
                self.resources().map(|resource| resource.kind()).chain(asked).chain(&self.hosted).collect();
            kinds.into_iter().cloned().collect()
        })
    }

    /// The workloads of the operators that are not themselves in scope.
    pub fn outside_workloads(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.operators().iter().map(|operator| &operator.workload).filter(|own| self.family_of(&own.key).is_none())
    }

    /// The logs of the operators.
    pub fn operator_logs(&self) -> impl Iterator<Item = (&Arc<Operator>, LogSource)> {
        let is_read = |operator: &&Arc<Operator>| {
            let is_sole = self.operator(&operator.kind).found().is_none_or(|first| first.copies.is_empty());
            let cause = (&operator.kind, &operator.version, operator.health.state);
            is_sole || self.may_check(Costly::CopyLog, &operator.object, cause)
        };
        let read = self.operators().iter().filter(is_read);
        read.flat_map(|operator| operator.log_sources(self.view).into_iter().map(move |source| (operator, source)))
    }

    /// The operators of the custom kinds, each workload once.
    pub fn operators(&self) -> &[Arc<Operator>] {
        self.operators.get_or_init(|| {
            let of_kind = |kind| self.operator(kind).within(self.scope.namespace()).found().cloned();
            let mut found: Vec<_> = self.kinds().iter().filter_map(of_kind).collect();
            // Of an operator's other copies, only those are looked into that have a resource in trouble.
            let copied: Vec<_> =
                found.iter().filter(|one| !one.copies.is_empty()).map(|one| one.kind.clone()).collect();
            let troubled = self.resources().filter(|one| one.health.is_troubled() && copied.contains(one.kind()));
            found.extend(troubled.filter_map(|resource| self.operator_of(&resource.key)));
            found.sort_by(|a, b| (&a.object, b.sureness).cmp(&(&b.object, a.sureness)));
            found.dedup_by(|later, first| later.object == first.object);
            found
        })
    }
}
