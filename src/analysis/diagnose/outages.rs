//! What a diagnosis means for the marks beside objects, above all where an operator is down.

use std::collections::{HashMap, HashSet};

use crate::analysis::diagnose::faults::operator_down;
use crate::analysis::diagnose::operator::OperatorSearch;
use crate::analysis::diagnose::trail::unmet;
use crate::analysis::diagnose::{Context, Report, verdict};
use crate::analysis::family::Member;
use crate::analysis::finding::{Finding, Goal, Identity};
use crate::analysis::store::Gap;
use crate::model::object::{GroupKind, ObjectKey, State};

/// The places in a report's findings of the operators that are down, or of their causes.
#[derive(Clone, Debug, Default)]
pub struct Outages {
    /// A workload can be ready and still do no work.
    pub workloads: HashMap<ObjectKey, usize>,
    /// Nobody keeps up the status of these kinds, so a good one proves nothing.
    pub kinds: HashMap<GroupKind, usize>,
    /// The same, where the outage is only `info`: the operator has just started, or may run outside the cluster.
    /// With no finding, RBAC shows that there is an operator, and its workload could not be looked for.
    pub doubted: HashMap<GroupKind, Option<usize>>,
    /// Who reconciles each kind that was judged.
    pub operators: HashMap<GroupKind, OperatorSearch>,
    /// The custom resources whose health is proved.
    pub proven: HashSet<ObjectKey>,
}

impl Outages {
    pub(super) fn of(context: &Context, findings: &[Finding]) -> Self {
        let mut outages = Self { proven: proven(context, findings), ..Self::default() };
        let chains =
            findings.iter().enumerate().flat_map(|(index, root)| root.chain().map(move |(_, one)| (index, one)));
        let down: Vec<_> = chains.filter(|(_, finding)| finding.code == operator_down::CODE).collect();
        for &(index, finding) in &down {
            let is_lease = &*finding.object.kind == "Lease";
            let workload = if is_lease { finding.related.first() } else { Some(&finding.object) };
            if let Some(key) = workload.map(|workload| workload.key()).filter(|key| &*key.kind.group == "apps") {
                outages.workloads.entry(key).or_insert(index);
            }
        }
        for kind in context.kinds() {
            let search = context.operator(kind).within(context.scope.namespace());
            outages.operators.insert(kind.clone(), search.clone());
            let place = match search {
                // One copy's outage says nothing of the resources of another.
                OperatorSearch::Found(operator)
                    if !operator.copies.is_empty() && context.scope.namespace().is_none() =>
                {
                    let copies = [&operator].into_iter().chain(&operator.copies);
                    let places: Option<Vec<_>> =
                        copies.map(|copy| outages.workloads.get(&copy.workload.key).copied()).collect();
                    places.and_then(|places| places.first().copied())
                }
                OperatorSearch::Found(operator) => outages.workloads.get(&operator.workload.key).copied(),
                OperatorSearch::None { account: Some(account), .. } => {
                    down.iter().find(|(_, finding)| finding.identity == Identity::of(&account)).map(|(index, _)| *index)
                }
                OperatorSearch::Unknown(gap)
                    if gap != Gap::Loading && !context.rbac.writers_of(context.view, kind).is_empty() =>
                {
                    outages.doubted.insert(kind.clone(), None);
                    None
                }
                OperatorSearch::None { account: None, .. } | OperatorSearch::Unknown(_) => None,
            };
            let Some(place) = place else { continue };
            if findings.get(place).is_some_and(Finding::is_alarm) {
                outages.kinds.insert(kind.clone(), place);
            } else {
                outages.doubted.insert(kind.clone(), Some(place));
            }
        }
        outages
    }

    pub fn is_empty(&self) -> bool {
        self.workloads.is_empty() && self.kinds.is_empty() && self.doubted.values().all(Option::is_none)
    }

    /// The finding which says that this object, or its operator, is down.
    pub fn about(&self, key: &ObjectKey) -> Option<usize> {
        self.workloads.get(key).or(self.kinds.get(&key.kind)).copied()
    }
}

impl Report {
    /// The finding which says that this object, or its operator, is down or may be.
    pub fn outage_of(&self, key: &ObjectKey) -> Option<&Finding> {
        let place = self.outages.about(key).or_else(|| *self.outages.doubted.get(&key.kind)?)?;
        outage_in(self.findings.get(place)?)
    }
}

/// The finding itself, or the one among its effects, that says that an operator is down.
pub fn outage_in(cause: &Finding) -> Option<&Finding> {
    cause.chain().map(|(_, finding)| finding).find(|finding| finding.code == operator_down::CODE)
}

/// The resources that deserve a tick: they are ready, and neither their CRD nor anything at or below them is
/// at fault, held up or unfinished.
fn proven(context: &Context, findings: &[Finding]) -> HashSet<ObjectKey> {
    let holds_up = |finding: &Finding| finding.blocks.iter().any(|goal| matches!(goal, Goal::Reconcile(_)));
    let faults = findings.iter().filter(|finding| finding.is_alarm() || holds_up(finding));
    let mut faulty: HashSet<_> = faults.flat_map(Finding::chain).map(|(_, finding)| finding.object.key()).collect();
    faulty.extend(findings.iter().filter(|finding| finding.is_alarm()).flat_map(|finding| finding.affects.clone()));
    let mut unsettled = HashSet::new();
    for family in &context.families {
        let mut above: Vec<&Member> = Vec::new();
        for member in &family.members {
            above.truncate(above.partition_point(|one| one.depth < member.depth));
            above.push(member);
            let troubled = member.lookup.object().filter(|one| member.link.is_descent() && one.health.is_troubled());
            if faulty.contains(&member.key) || troubled.is_some_and(|one| verdict::is_unfinished(context, one)) {
                unsettled.extend(above.drain(..).map(|one| &one.key));
            }
        }
    }
    let has_faulty_crd = |kind: &&GroupKind| {
        let name = context.view.catalog().get(kind).map(|resource| resource.full_name());
        name.is_some_and(|name| faulty.contains(&ObjectKey::new(GroupKind::crd(), None, &name)))
    };
    let doubted: HashSet<_> = context.kinds().iter().filter(has_faulty_crd).collect();
    let ready = context.resources().filter(|one| {
        one.health.state == State::Ready && !unsettled.contains(&one.key) && !doubted.contains(one.kind())
    });
    let lacks_a_value = |one| unmet::pairs(context, one).iter().any(|pair| !pair.is_met);
    ready
        .filter(|one| verdict::doubt(context, one).is_none() && verdict::repeated_warning(context, one).is_none())
        .filter(|one| one.generation == Some(1) || !lacks_a_value(one))
        .map(|resource| resource.key.clone())
        .collect()
}
