//! What every rule is given. Whatever costs a request or a parse is worked out only when a rule asks.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::operator;
use super::subjects::Subjects;
use crate::analysis::desired;
use crate::analysis::desired::{Comparison, DesiredSource};
use crate::analysis::diagnose::evidence::edits::EditHistory;
use crate::analysis::diagnose::evidence::errors::LoggedErrors;
use crate::analysis::diagnose::evidence::{Dismissed, edits};
use crate::analysis::diagnose::operator::{Operator, OperatorSearch, Operators};
use crate::analysis::diagnose::{Inputs, Scope};
use crate::analysis::family::{Events, Family, Member};
use crate::analysis::store::{Unchecked, View};
use crate::model::fields::Ownership;
use crate::model::object::{GroupKind, Object, ObjectKey};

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
    comparisons: OnceCell<Vec<Arc<Comparison>>>,
    searches: RefCell<BTreeMap<GroupKind, OperatorSearch>>,
    errors: OnceCell<LoggedErrors>,
    histories: OnceCell<Vec<EditHistory>>,
    kinds: OnceCell<Vec<GroupKind>>,
    operators: OnceCell<Vec<Arc<Operator>>>,
}

struct FamilyPlace {
    family: usize,
    member: usize,
    /// Whether the family only needs it, and its depth. Of an object's places, the least is kept.
    distance: (bool, usize),
    resource: Option<Arc<Object>>,
}

impl<'a> Context<'a> {
    pub(super) fn gather(view: &'a View<'a>, scope: &'a Scope<'a>, inputs: &'a Inputs) -> Option<Self> {
        let subjects = scope.subjects(view, &inputs.manifests);
        let rbac = Operators::survey(view, scope.namespace());
        let events = Events::read(view, scope.namespace());
        Some(Self::new(view, scope, inputs, subjects?, rbac, events))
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
            comparisons: OnceCell::new(),
            searches: RefCell::default(),
            errors: OnceCell::new(),
            histories: OnceCell::new(),
            unchecked: RefCell::default(),
            dismissed: RefCell::default(),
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
                let place =
                    FamilyPlace { family: index, member: place, distance: (own.is_none(), member.depth), resource };
                let known = self.places.get(&member.key).map(|known| known.distance);
                if known.is_none_or(|(is_foreign, _)| is_foreign) {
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

    /// The nearest family that an object is in, or is needed by.
    pub fn family_of(&self, key: &ObjectKey) -> Option<&Family> {
        self.families.get(self.places.get(key)?.family).map(AsRef::as_ref)
    }

    /// The members of its family that stand below an object, whether it owns them or needs them.
    pub fn below(&self, key: &ObjectKey) -> impl Iterator<Item = &Member> + Clone + use<'_> {
        let rest = self.places.get(key).and_then(|place| self.families.get(place.family)?.members.get(place.member..));
        let (depth, rest) =
            rest.and_then(<[Member]>::split_first).map_or((0, &[][..]), |(own, rest)| (own.depth, rest));
        rest.iter().take_while(move |member| member.depth > depth)
    }

    /// Notes a check that could not be made. Lists that could not be read are noted without this.
    pub fn not_checked(&self, what: impl Into<String>, why: impl Into<String>) {
        self.unchecked.borrow_mut().push(Unchecked { what: what.into(), why: why.into() });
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

    /// The masked object, parsed once for as long as it does not change.
    pub fn value(&self, object: &Object) -> Arc<Value> {
        self.view.memo(("object", &object.key, object.content_stamp()), || object.value())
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

    pub fn logged_errors(&self) -> &LoggedErrors {
        self.errors.get_or_init(|| LoggedErrors::read(self))
    }

    /// The recent changes of the objects that were seen to change.
    pub fn histories(&self) -> &[EditHistory] {
        self.histories.get_or_init(|| edits::histories(self))
    }

    /// The field managers under which a custom resource's operator writes, the newest first.
    pub fn managers_of(&self, resource: &Object) -> Vec<String> {
        let members = self.family_of(&resource.key).into_iter().flat_map(Family::own);
        let children = members.filter(|child| {
            child.owners.iter().any(|owner| *owner.name == *resource.name() && owner.uid == resource.uid)
        });
        let children: Vec<_> = children.take(4).map(|child| self.ownership(child)).collect();
        operator::manager_names(&self.ownership(resource), children.iter().map(Arc::as_ref))
    }

    /// Who reconciles a kind. It is looked for once a pass.
    pub fn operator(&self, kind: &GroupKind) -> OperatorSearch {
        let search = || {
            let samples = self.resources().filter(|resource| resource.kind() == kind).take(3);
            let managers: Vec<_> = samples.flat_map(|resource| self.managers_of(resource)).collect();
            self.rbac.of(self.view, kind, &managers)
        };
        self.searches.borrow_mut().entry(kind.clone()).or_insert_with(search).clone()
    }

    /// The operator of the nearest custom resource at or above an object.
    pub fn operator_of(&self, key: &ObjectKey) -> Option<Arc<Operator>> {
        let kind = self.resource_of(key).map_or(&key.kind, |resource| resource.kind());
        self.operator(kind).found().cloned()
    }

    /// The custom kinds that have resources in scope, and the kind that is asked about.
    pub fn kinds(&self) -> &[GroupKind] {
        self.kinds.get_or_init(|| {
            let asked = self.scope.target().map(|key| &key.kind).filter(|kind| !kind.is_built_in());
            let kinds: BTreeSet<_> = self.resources().map(|resource| resource.kind()).chain(asked).collect();
            kinds.into_iter().cloned().collect()
        })
    }

    /// The workloads of the operators that are not themselves in scope.
    pub fn outside_workloads(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.operators().iter().map(|operator| &operator.workload).filter(|own| self.family_of(&own.key).is_none())
    }

    /// The operators of the custom kinds, each workload once.
    pub fn operators(&self) -> &[Arc<Operator>] {
        self.operators.get_or_init(|| {
            let mut found: Vec<_> =
                self.kinds().iter().filter_map(|kind| self.operator(kind).found().cloned()).collect();
            found.sort_by(|a, b| (&a.object, b.sureness).cmp(&(&b.object, a.sureness)));
            found.dedup_by(|later, first| later.object == first.object);
            found
        })
    }
}
