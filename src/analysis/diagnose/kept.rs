//! A survey of the cluster that is kept, so that a change is judged within its namespace.
//!
//! That is done only where nothing ties the namespace to another. What depends on the clock, on a log or on a run of
//! changes waits for the next whole survey.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::subjects::SELF_RENEWING;
use super::{Context, Inputs, Outages, Report, Scope, Verdict, chain, faults, judge, report_of, verdict};
use crate::analysis::finding::{Finding, Goal};
use crate::analysis::store::{Checkpoint, OldAndNew, View};
use crate::model::object::{Name, Object};

/// Past this many, one survey of the cluster is cheaper than one of each.
const MOST_NAMESPACES: usize = 20;

#[derive(Clone)]
pub struct KeptReport {
    pub report: Arc<Report>,
    /// The causes that lie within one namespace, before their like are merged.
    local: BTreeMap<Name, Arc<Vec<Finding>>>,
    /// All others, merged.
    wide: Arc<Vec<Finding>>,
    /// The namespaces of operators, and those that a family or a cause reaches out of.
    tied: Arc<HashSet<Name>>,
    /// With no alarm: the namespaces that the summary may speak of.
    told: BTreeSet<Name>,
    checkpoint: Checkpoint,
}

impl KeptReport {
    /// The report is that of [`super::why`].
    pub fn whole(view: &View, scope: &Scope, inputs: &Inputs) -> Option<Self> {
        let context = &Context::gather(view, scope, inputs)?;
        let causes = chain::linked(context, judge::everything(context));
        let (local, wide) = by_namespace(context, causes.clone());
        let mut tied = operator_namespaces(context);
        tied.extend(wide.iter().flat_map(|cause| namespaces(context, cause)));
        tied.extend(reaching_out(context));
        let wide = chain::merged(context, wide).into();
        let report = report_of(context, chain::ranked(context, chain::merged(context, causes)));
        let is_open = matches!(report.verdict, Verdict::UnderWay | Verdict::Unknown);
        let told = if is_open { verdict::stirring(context, &report) } else { BTreeSet::new() };
        Some(Self { report: report.into(), local, wide, tied: tied.into(), told, checkpoint: view.checkpoint() })
    }

    /// With what has changed since. None if that takes a whole survey.
    pub fn updated(&self, view: &View, scope: &Scope, inputs: &Inputs) -> Option<Self> {
        view.resuming(&self.checkpoint, |changes| {
            let news = changes.iter().filter(|change| is_news(change));
            let places = news.filter_map(|(old, new)| Some(old.as_ref().or(new.as_ref())?.key.namespace.clone()));
            let changed = places.collect::<Option<BTreeSet<_>>>()?;
            if changed.is_empty() {
                return Some(Self { checkpoint: view.checkpoint(), ..self.clone() });
            }
            let is_apart = changed.len() <= MOST_NAMESPACES && changed.iter().all(|one| !self.tied.contains(one));
            if !is_apart || !inputs.manifests.is_empty() {
                return None;
            }
            self.with(&Context::of_part(view, scope, inputs, &changed, &self.report.outages.operators)?, &changed)
        })
    }

    fn with(&self, context: &Context, changed: &BTreeSet<Name>) -> Option<Self> {
        let (mut fresh, wide) = by_namespace(context, chain::linked(context, judge::everything(context)));
        let is_known = |cause: &Finding| {
            let is_it = |known: &Finding| known.code == cause.code && known.object == cause.object;
            namespaces(context, cause).is_disjoint(changed) && self.wide.iter().any(is_it)
        };
        let has_new_kind = context.kinds().len() > self.report.outages.operators.len();
        if has_new_kind || !wide.iter().all(is_known) || reaching_out(context).next().is_some() {
            return None;
        }
        let mut local = self.local.clone();
        local.retain(|namespace, _| !changed.contains(namespace));
        local.extend(changed.iter().filter_map(|namespace| fresh.remove_entry(namespace)));
        let mut causes: Vec<_> = local.values().flat_map(|causes| causes.iter().cloned()).collect();
        causes.sort_by_cached_key(|cause| (Reverse(cause.severity), faults::order(cause.code)));
        let findings = chain::ranked(context, [chain::merged(context, causes), self.wide.to_vec()].concat());

        let old = &*self.report;
        let mut outages = Outages::of(context, &findings);
        let proven = old.outages.proven.iter();
        outages
            .proven
            .extend(proven.filter(|key| key.namespace.as_ref().is_none_or(|at| !changed.contains(at))).cloned());
        let (unchecked, operators) = (old.unchecked.clone(), old.operators.clone());
        let mut report = Report { findings, outages, unchecked, operators, checked: old.checked, ..Report::default() };
        let (stirring, is_outdated) = (verdict::stirring(context, &report), !self.told.is_disjoint(changed));
        let told;
        ((report.verdict, report.summary), told) = match (old.verdict, verdict::of(context, &report)) {
            (_, failing @ (Verdict::Failing, _)) => (failing, BTreeSet::new()),
            // Whatever else is unfinished was not told while there was an alarm.
            (Verdict::Failing, _) => return None,
            (Verdict::Settled, part) => (part, changed.clone()),
            (_, part) if !stirring.is_empty() && (is_outdated || self.told.is_empty()) => (part, stirring),
            _ if is_outdated => return None,
            (verdict, _) => ((verdict, old.summary.clone()), self.told.clone()),
        };
        // What is too recent to be judged stays among the changes.
        report.provisional = context.is_provisional.get();
        let checkpoint = if report.provisional { self.checkpoint.clone() } else { context.view.checkpoint() };
        Some(Self { report: report.into(), local, told, checkpoint, wide: self.wide.clone(), tied: self.tied.clone() })
    }
}

/// False for a heartbeat: a status that is written again and says the same, or a Lease that is renewed.
fn is_news((old, new): &OldAndNew) -> bool {
    let Some((old, new)) = old.as_deref().zip(new.as_deref()) else { return true };
    let summary = |one: &Object| (one.uid.clone(), one.generation, one.observed_generation, one.deleting_since);
    let is_alike = summary(old) == summary(new)
        && (&old.health, &old.owners, &old.finalizers) == (&new.health, &new.owners, &new.finalizers)
        && old.labels().eq(new.labels())
        && old.has_annotations_like(new);
    // Without a generation, nothing tells that the content is the same.
    !is_alike || (new.generation.is_none() && !SELF_RENEWING.contains(&&*new.kind().kind))
}

/// The causes that lie within one namespace, and the others.
fn by_namespace(context: &Context, causes: Vec<Finding>) -> (BTreeMap<Name, Arc<Vec<Finding>>>, Vec<Finding>) {
    let (mut local, mut wide) = (BTreeMap::<_, Arc<Vec<_>>>::new(), Vec::new());
    for mut cause in causes {
        let stops_all =
            cause.chain().flat_map(|(_, one)| &one.blocks).any(|goal| matches!(goal, Goal::ReconcileAll(_)));
        match cause.object.namespace.clone() {
            Some(home) if !stops_all && namespaces(context, &cause).iter().eq([&home]) => {
                cause.affects = chain::affected(context, &cause);
                Arc::make_mut(local.entry(home).or_default()).push(cause);
            }
            _ => wide.push(cause),
        }
    }
    (local, wide)
}

/// Those of the objects that a cause names. To name an operator is not to reach into its namespace.
fn namespaces(context: &Context, cause: &Finding) -> BTreeSet<Name> {
    let named = cause.objects().filter(|object| context.operators().iter().all(|one| one.object != **object));
    named.filter_map(|object| object.namespace.clone()).collect()
}

fn operator_namespaces(context: &Context) -> HashSet<Name> {
    context.operators().iter().filter_map(|operator| operator.workload.key.namespace.clone()).collect()
}

/// The namespaces of the families that are in more than one, or whose root is in none.
fn reaching_out<'c>(context: &'c Context) -> impl Iterator<Item = Name> + use<'c> {
    context.families.iter().flat_map(|family| {
        let namespaces = family.members.iter().filter_map(|member| member.key.namespace.as_ref());
        let is_within = namespaces.clone().all(|at| Some(at) == family.root().namespace.as_ref());
        namespaces.take_while(move |_| !is_within).cloned()
    })
}
