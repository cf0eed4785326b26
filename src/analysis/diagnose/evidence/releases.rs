//! The Helm releases in scope whose last revision failed, or never ended.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::analysis::desired::Revision;
use crate::analysis::desired::releases::{Release, Revisions, helm_release_of, releases_in, releases_of};
use crate::analysis::diagnose::{Context, Scope};
use crate::analysis::projects::helm;
use crate::model::object::{Object, ObjectKey, ObjectRef};

pub struct Unfinished {
    pub revision: Revision,
    /// Its metadata at least.
    pub record: Arc<Object>,
    pub history: Revisions,
    /// The latest revision that went through.
    pub deployed: Option<u64>,
    pub members: Vec<ObjectRef>,
    /// The Flux HelmRelease that runs it.
    pub deployer: Option<ObjectKey>,
}

pub fn unfinished(context: &Context) -> Vec<Unfinished> {
    let operators = context.operators();
    let mut members: BTreeMap<Release, Vec<&Arc<Object>>> = BTreeMap::new();
    for object in context.objects.iter().chain(operators.iter().map(|operator| &operator.workload)) {
        for release in releases_of(context.view, object) {
            members.entry(release).or_default().push(object);
        }
    }
    let is_survey = matches!(context.scope, Scope::Namespace { selector, .. } if selector.is_empty());
    let is_surveyed = |namespace: &str| is_survey && context.scope.namespace().is_none_or(|own| own == namespace);
    let mut releases: BTreeMap<Release, Revisions> = BTreeMap::new();
    for record in context.objects.iter().filter(|object| helm::is_record(object)) {
        let Some(revision) = Revision::of(record) else { continue };
        if is_surveyed(&revision.namespace) || context.scope.target() == Some(&record.key) {
            let release = (revision.namespace.clone(), revision.name.clone());
            releases.entry(release).or_default().push((revision, record.clone()));
        }
    }
    let namespaces: BTreeSet<_> = members.keys().map(|(namespace, _)| &**namespace).collect();
    let elsewhere = namespaces.into_iter().filter(|at| !is_surveyed(at)).flat_map(|at| releases_in(context.view, at));
    releases.extend(elsewhere.filter(|(release, _)| members.contains_key(release)));
    let unfinished = releases.into_iter().filter_map(|(release, mut history)| {
        history.sort_by_key(|(revision, _)| revision.number);
        let (revision, record) = history.last().filter(|(revision, _)| revision.is_unfinished())?.clone();
        // A rollback that fails marks the last good revision as superseded all the same.
        let latest = |status: &str| history.iter().rfind(|(revision, _)| &*revision.status == status);
        let deployed = latest("deployed").or_else(|| latest("superseded")).map(|(revision, _)| revision.number);
        let members = members.remove(&release).unwrap_or_default();
        let deployer = members.iter().find_map(|member| helm_release_of(member));
        let members = members.iter().map(|member| member.reference()).collect();
        Some(Unfinished { revision, record, history, deployed, members, deployer })
    });
    unfinished.collect()
}
