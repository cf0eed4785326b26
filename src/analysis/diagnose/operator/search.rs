//! Weighs the clues that tie a workload to a kind. No object says outright who reconciles what.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::grants::{Grant, Grants, Right};
use super::{Operator, OperatorSearch, Sureness, Template, WORKLOADS, leader};
use crate::analysis::projects::{self, helm, kopf, olm};
use crate::analysis::store::{AccessReview, Gap, Origin, Query, Question, Resource, View};
use crate::model::object::{GroupKind, Object, ObjectKey};
use crate::model::refusal::Access;

/// Past this many namespaces, the workloads of the whole cluster are listed.
const MOST_NAMESPACES: usize = 6;
/// Frameworks give these names to every operator built with them.
const COMMON_NAMES: &[&str] = &["manager", "operator", "controller", "controller-manager", "main", kopf::NAME, "app"];
const OPERATOR_WORDS: &[&str] = &["operator", "controller", "manager"];
const HELPER_WORDS: &[&str] = &["webhook", "admission", "injector", "metrics", "exporter", "dashboard", "-ui", "agent"];

/// What RBAC says, read once to find the operators of any number of kinds.
pub struct Operators {
    grants: Grants,
    namespace: Option<String>,
}

struct Candidate {
    workload: Arc<Object>,
    grant: Option<Grant>,
    score: i32,
    reasons: Vec<String>,
    is_seen_writing: bool,
}

impl Candidate {
    fn new(workload: Arc<Object>) -> Self {
        Self { workload, grant: None, score: 0, reasons: Vec::new(), is_seen_writing: false }
    }

    fn operator(&self, view: &View, kind: &GroupKind, sureness: Sureness) -> Operator {
        let grant = self.grant.as_ref();
        Operator {
            sureness,
            reasons: self.reasons.clone(),
            role: grant.map(|grant| grant.role.clone()),
            granted: grant.and_then(|grant| grant.namespaces.clone()),
            only_watches: grant.is_some_and(|grant| grant.right == Right::Watch),
            ..Operator::new(view, kind, self.workload.clone())
        }
    }

    fn credit(&mut self, points: i32, reason: String) {
        self.score += points;
        self.reasons.push(reason);
    }
}

impl Operators {
    /// For resources in a namespace, or in all.
    pub fn survey(view: &View, namespace: Option<&str>) -> Self {
        Self { grants: Grants::read(view, namespace), namespace: namespace.map(str::to_owned) }
    }

    /// The workload that reconciles a kind. `managers` are the names under which it was seen to write, if any.
    pub fn of(&self, view: &View, kind: &GroupKind, managers: &[String]) -> OperatorSearch {
        let Some(resource) = view.catalog().get(kind).filter(|_| !kind.is_built_in()) else {
            return OperatorSearch::NONE;
        };
        if self.grants.gap == Some(Gap::Loading) {
            return OperatorSearch::Unknown(Gap::Loading);
        }
        let mut gap = self.grants.gap.clone();
        let grants = self.grants.on(resource);
        let mut candidates = self.granted(view, resource, &grants, &mut gap);
        weigh_watchers(view, &mut candidates, &grants, kind);
        let is_weak = |candidate: &Candidate| candidate.grant.as_ref().is_none_or(|grant| grant.right == Right::Watch);
        if gap != Some(Gap::Loading) && candidates.iter().all(|one| is_weak(one) && one.score == 0) {
            let named = self.named(view, resource, managers, &mut gap);
            let is_new = |found: &Candidate| candidates.iter().all(|known| known.workload.key != found.workload.key);
            candidates.extend(named.into_iter().filter(is_new).collect::<Vec<_>>());
        }
        if gap == Some(Gap::Loading) {
            return OperatorSearch::Unknown(Gap::Loading);
        }
        let is_open = candidates.len() > 1 || candidates.iter().any(is_weak);
        for candidate in &mut candidates {
            weigh_names(view, candidate, kind, managers);
            if is_open {
                weigh_marks(view, candidate, resource);
            }
        }
        candidates.retain(|candidate| candidate.score >= 2);
        // Of equals, one that runs is the operator and the other a leftover.
        candidates.sort_by_key(|candidate| {
            let is_idle = Template::of(view, &candidate.workload).replicas == Some(0);
            (-candidate.score, is_idle, std::cmp::Reverse(candidate.workload.created), candidate.workload.key.clone())
        });
        let mut ranked = candidates.into_iter();
        let Some(best) = ranked.next() else {
            let account = grants.into_iter().find(|grant| grant.right == Right::WriteStatus).map(|grant| grant.account);
            return gap.map_or(OperatorSearch::None { account, equals: Vec::new() }, OperatorSearch::Unknown);
        };
        let template = Template::of(view, &best.workload);
        let is_close = |other: &Candidate| other.score + 1 >= best.score;
        let mut others: Vec<_> = ranked.collect();
        others.retain(|other| is_close(other) || !is_weak(other));
        let peers: Vec<_> = others.iter().map(|other| other.workload.clone()).collect();
        let (copies, others): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|other| Template::of(view, &other.workload).is_same_program(&template));
        let sureness = match (best.score, best.score - others.first().map_or(0, |second| second.score)) {
            (5.., 2..) if !is_weak(&best) => Sureness::Sure,
            (4.., 1..) => Sureness::Likely,
            _ => Sureness::Guess,
        };
        let is_partner = |other: &&Candidate| is_close(other) || other.is_seen_writing;
        let partners: Vec<_> = others
            .iter()
            .filter(is_partner)
            .map(|other| Arc::new(other.operator(view, kind, Sureness::Guess)))
            .collect();
        let is_equal = |other: &Candidate| other.score == best.score && !other.workload.health.wants_no_pods();
        if others.iter().any(is_equal) {
            let equals = [Arc::new(best.operator(view, kind, sureness))].into_iter().chain(partners).collect();
            return OperatorSearch::None { account: None, equals };
        }
        let copies = copies.iter().map(|copy| Arc::new(copy.operator(view, kind, sureness))).collect();
        OperatorSearch::Found(Arc::new(Operator { peers, copies, partners, ..best.operator(view, kind, sureness) }))
    }

    /// The workload that the admin named as the operator of a kind.
    pub fn chosen(&self, view: &View, kind: &GroupKind, workload: Arc<Object>) -> Operator {
        let account = Template::of(view, &workload).account(&workload);
        let mut grants = view.catalog().get(kind).into_iter().flat_map(|resource| self.grants.on(resource));
        let (grant, reasons) =
            (grants.find(|grant| grant.account == account), vec!["you named it with --operator".to_owned()]);
        Candidate { grant, reasons, ..Candidate::new(workload) }.operator(view, kind, Sureness::Sure)
    }

    /// Whether a role that is bound to an account lists a right. That none does proves nothing: see [`Self::is_known`].
    pub fn lets(&self, account: &ObjectKey, access: &Access) -> bool {
        self.grants.lets(account, access)
    }

    pub fn is_own_role(&self, role: &ObjectKey, account: &ObjectKey, access: &Access) -> bool {
        self.grants.is_own_role(role, account, access)
    }

    /// Whether the roles and bindings could be read. A dump never says that it holds them all.
    pub fn is_known(&self) -> bool {
        matches!(self.grants.gap, None | Some(Gap::NotHeld))
    }

    /// Whether any role names the kind for a workload to watch.
    pub fn is_watched(&self, resource: &Resource) -> bool {
        !self.grants.on(resource).is_empty()
    }

    /// The custom kinds that a workload's account has rights on.
    pub fn kinds_of<'v>(&self, view: &View<'v>, workload: &Object) -> Vec<&'v GroupKind> {
        let account = Template::of(view, workload).account(workload);
        let custom = view.catalog().resources().iter().filter(|resource| !resource.kind.is_built_in());
        let is_its = |resource: &&Arc<Resource>| self.grants.on(resource).iter().any(|grant| grant.account == account);
        custom.filter(is_its).map(|resource| &resource.kind).collect()
    }

    /// The bindings of an account whose roles do not exist, each with its role.
    pub fn missing_roles(&self, account: &ObjectKey) -> &[(ObjectKey, ObjectKey)] {
        self.grants.dangling(account)
    }

    /// The accounts that a role lets change a kind.
    pub fn writers_of(&self, view: &View, kind: &GroupKind) -> Vec<ObjectKey> {
        let grants = view.catalog().get(kind).into_iter().flat_map(|resource| self.grants.on(resource));
        grants.filter(|grant| grant.right > Right::Watch).map(|grant| grant.account).collect()
    }

    /// The kinds whose status some account of the accepted namespaces may write.
    pub fn kinds_served_from<'v>(&self, view: &View<'v>, is_home: impl Fn(&str) -> bool) -> Vec<&'v GroupKind> {
        let is_here = |grant: &Grant| {
            grant.right == Right::WriteStatus && grant.account.namespace.as_deref().is_some_and(&is_home)
        };
        let custom = view.catalog().resources().iter().filter(|resource| !resource.kind.is_built_in());
        custom.filter(|resource| self.grants.on(resource).iter().any(is_here)).map(|resource| &resource.kind).collect()
    }

    /// Whether any Deployment may be the program behind one of these field managers. None if that cannot be told.
    pub fn is_any_named(view: &View, managers: &[String]) -> Option<bool> {
        let telling: Vec<_> = managers.iter().filter(|manager| !COMMON_NAMES.contains(&manager.as_str())).collect();
        if telling.is_empty() {
            return None;
        }
        let listing = view.sweep(Query::new(GroupKind::apps("Deployment"), None).metadata());
        let stems: Vec<_> = telling.iter().filter_map(|manager| manager.split(['-', '_', '.']).next()).collect();

        listing
            .gap
            .is_none()
            .then(|| listing.objects.iter().any(|workload| is_standalone(workload) && has_any(workload.name(), &stems)))
    }

    fn granted(&self, view: &View, resource: &Resource, grants: &[Grant], gap: &mut Option<Gap>) -> Vec<Candidate> {
        let mut namespaces = Vec::new();
        for namespace in grants.iter().map(|grant| grant.account.namespace.as_deref()) {
            if !namespaces.contains(&namespace) && namespaces.len() <= MOST_NAMESPACES {
                namespaces.push(namespace);
            }
        }
        // Each tenant may have a copy. One who may not list them all may still see their own.
        if namespaces.len() > MOST_NAMESPACES {
            let everywhere = view.sweep(Query::new(GroupKind::apps("Deployment"), None));
            let own = self.namespace.as_deref();
            if !everywhere.gap.as_ref().is_some_and(Gap::is_forbidden) {
                namespaces = vec![None];
            } else if own.is_some() && !namespaces.contains(&own) {
                namespaces.push(own);
            }
        }
        let by_account: HashMap<_, _> = grants.iter().map(|grant| (&grant.account, grant)).collect();
        let mut candidates = Vec::new();
        for (namespace, kind) in namespaces.iter().flat_map(|at| WORKLOADS.map(|kind| (at, kind))) {
            let listing = view.sweep(Query::new(GroupKind::apps(kind), *namespace));
            *gap = listing.gap.or(gap.take());
            for workload in listing.objects.into_iter().filter(|workload| !is_operand(workload, &resource.kind)) {
                let Some(&grant) = by_account.get(&Template::of(view, &workload).account(&workload)) else { continue };
                let (score, right) = match grant.right {
                    Right::WriteStatus => (4, "write the status of"),
                    Right::Write => (2, "watch and change"),
                    Right::Watch => (0, "watch"),
                };
                let reasons = vec![format!("{} lets it {right} {}", grant.role.short(), resource.plural)];
                candidates.push(Candidate { grant: Some(grant.clone()), score, reasons, ..Candidate::new(workload) });
            }
        }
        candidates
    }

    /// An operator may be cluster-admin, or have lost its role, or RBAC may be closed to us.
    fn named(&self, view: &View, resource: &Resource, managers: &[String], gap: &mut Option<Gap>) -> Vec<Candidate> {
        let mut everywhere = |kind: GroupKind| {
            // A user who is kept from RBAC is most often kept to a namespace, and should not read outside it.
            if self.namespace.is_some() && self.grants.gap.as_ref().is_some_and(Gap::is_forbidden) {
                match may_list_everywhere(view, &kind) {
                    Ok(false) => return view.sweep(Query::new(kind, self.namespace.as_deref()).metadata()).objects,
                    Err(Gap::Loading) => {
                        *gap = Some(Gap::Loading);
                        return Vec::new();
                    }
                    Ok(true) | Err(_) => {}
                }
            }
            let mut listing = view.sweep(Query::new(kind.clone(), None).metadata());
            *gap = listing.gap.clone().or(gap.take());
            if listing.gap.as_ref().is_some_and(Gap::is_forbidden) && self.namespace.is_some() {
                listing = view.sweep(Query::new(kind, self.namespace.as_deref()).metadata());
            }
            listing.objects
        };
        let (mut workloads, leases) = (everywhere(GroupKind::apps("Deployment")), everywhere(leader::lease_kind()));
        let group = &*resource.kind.group;
        let leased: BTreeSet<_> =
            leases.iter().filter(|lease| lease.name().ends_with(group)).map(|lease| lease.namespace()).collect();
        let is_suspect = |workload: &&Arc<Object>| {
            let name = workload.name();
            let is_named = projects::operator_by_file(workload, &resource.kind).is_some()
                || managers.iter().any(|manager| goes_by(name, manager))
                || (has_any(name, OPERATOR_WORDS) && product_words(&resource.kind).any(|word| name.contains(&word)));
            (is_named || leased.contains(&workload.namespace())) && is_standalone(workload)
        };
        // Few operators are anything else, so the other lists are spared unless something hints at one.
        let is_products = |account: &ObjectKey| {
            managers.iter().any(|manager| goes_by(&account.name, manager))
                || product_words(&resource.kind).any(|word| account.name.contains(&word))
        };
        let has_hint =
            || !leased.is_empty() || view.origin() == Origin::Archive || self.grants.bound_accounts().any(is_products);
        if !workloads.iter().any(|workload| is_suspect(&workload)) && self.is_known() && has_hint() {
            workloads = WORKLOADS.into_iter().skip(1).flat_map(|kind| everywhere(GroupKind::apps(kind))).collect();
        }
        let whole = workloads.iter().filter(is_suspect).filter_map(|workload| view.get(&workload.key).found());
        // The default account has no rights, unless RBAC is closed to us and we cannot tell.
        let whole = whole.filter(|workload| {
            self.grants.gap.is_some()
                || &*Template::of(view, workload).account != "default"
                || has_any(workload.name(), OPERATOR_WORDS)
        });
        whole.map(Candidate::new).collect()
    }
}

fn may_list_everywhere(view: &View, kind: &GroupKind) -> Result<bool, Gap> {
    let resource = view.catalog().get(kind).ok_or(Gap::NotHeld)?.plural.clone();
    let access =
        AccessReview { verb: "list".to_owned(), group: kind.group.to_string(), resource, ..AccessReview::default() };
    Ok(view.ask(Question::Access(access))?.body["status"]["allowed"] == true)
}

/// A proxy or a scraper only reads its kinds. It is their controller if it is the product's, and nothing else of that writes.
fn weigh_watchers(view: &View, candidates: &mut [Candidate], grants: &[Grant], kind: &GroupKind) {
    let is_products = |name: &str| group_words(&kind.group).any(|word| name.contains(word));
    let is_writer = |grant: &Grant| {
        let account = &grant.account;
        let is_own = is_products(&account.name) || account.namespace.as_deref().is_some_and(is_products);
        grant.right == Right::WriteStatus || (grant.right == Right::Write && is_own)
    };
    if grants.iter().any(is_writer) {
        return;
    }
    for candidate in candidates.iter_mut().filter(|candidate| candidate.score == 0) {
        if Template::of(view, &candidate.workload).programs().any(is_products) {
            candidate
                .credit(4, format!("its program is named after {}, and no other of that name writes them", kind.group));
        }
    }
}

/// Without RBAC to go by, a name is too little to call another resource's child an operator.
fn is_standalone(workload: &Object) -> bool {
    workload.controller().is_none_or(|owner| olm::is_csv(&owner.group_kind()))
}

fn is_operand(workload: &Object, kind: &GroupKind) -> bool {
    workload.owners.iter().any(|owner| owner.group_kind() == *kind)
}

fn weigh_names(view: &View, candidate: &mut Candidate, kind: &GroupKind, managers: &[String]) {
    let workload = candidate.workload.clone();
    let (name, template) = (workload.name(), Template::of(view, &workload));
    let is_its = |manager: &&String| goes_by(name, manager) || template.programs().any(|own| goes_by(own, manager));
    if let Some(manager) = managers.iter().find(is_its) {
        candidate.is_seen_writing = true;
        candidate.credit(3, format!("it goes by {manager}, the name that the resources are written under"));
    }
    if let Some(project) = projects::operator_by_file(&workload, kind) {
        candidate.credit(5, format!("the project file of {project} names it"));
    }
    let is_controller = has_any(name, OPERATOR_WORDS);
    if is_controller && product_words(kind).any(|word| name.contains(&word)) {
        candidate.credit(1, format!("it is named after {}", kind.group));
    }
    let is_helper = HELPER_WORDS.iter().any(|word| name.contains(word) && !kind.group.contains(word));
    candidate.score += i32::from(is_controller) - 2 * i32::from(is_helper);
}

fn weigh_marks(view: &View, candidate: &mut Candidate, resource: &Resource) {
    let workload = candidate.workload.clone();
    if let Some(lease) = leader::lease_of(view, &workload, &resource.kind) {
        let points = if lease.name().ends_with(&*resource.kind.group) { 3 } else { 1 };
        candidate.credit(points, format!("it is elected through Lease {}", lease.name()));
    }
    let Some(crd) = view.get_metadata(&ObjectKey::new(GroupKind::crd(), None, &resource.full_name())).found() else {
        return;
    };

    if let Some(release) = helm::release_name(&crd).filter(|own| helm::release_name(&workload).as_ref() == Some(own)) {
        candidate.credit(1, format!("it is in Helm release {release}, as the CRD is"));
    }
    if olm::installed_together(&crd, &workload) {
        candidate.credit(2, "OLM installed it together with the CRD".to_owned());
    }
}

fn goes_by(name: &str, manager: &str) -> bool {
    let is_telling = manager.len() > 3 && !COMMON_NAMES.contains(&manager);
    is_telling && (name == manager || name.strip_suffix(manager).is_some_and(|release| release.ends_with('-')))
}

fn has_any(name: &str, words: &[&str]) -> bool {
    words.iter().any(|word| name.contains(word))
}

/// The parts of a group and kind that may name a product: `kafka` and `strimzi` of `kafka.strimzi.io`.
fn product_words(kind: &GroupKind) -> impl Iterator<Item = String> {
    let own = Some(kind.kind.to_lowercase()).filter(|word| is_telling(word));
    group_words(&kind.group).map(str::to_owned).chain(own)
}

fn group_words(group: &str) -> impl Iterator<Item = &str> {
    group.split('.').filter(|word| is_telling(word))
}

fn is_telling(word: &str) -> bool {
    const EMPTY: &[&str] = &["example", "cluster", "x-k8s", "operator", "operators", "apps", "core", "config"];
    word.len() > 3 && !EMPTY.contains(&word)
}

/// Whether two API groups begin with the name of one product, as they do after a move to another domain.
pub fn share_a_product(one: &str, other: &str) -> bool {
    let product = |group| group_words(group).next().map(|word| word.replace('-', ""));
    product(one).is_some_and(|word| Some(word) == product(other))
}
