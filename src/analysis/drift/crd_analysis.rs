//! Everything that the rules know of one CRD: what is installed, what is coming, and how the resources fare.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::thread;

use super::incoming::{Candidates, Incoming};
use super::inspect::{Applied, CheckedAs, Inspection, Lossy, Validator, judge};
use super::installed::Installed;
use super::resources::ResourceReader;
use crate::analysis::definitions::{crd_key, kind_of};
use crate::analysis::desired::{self, Authority, DesiredSource, Manifest, Manifests};
use crate::analysis::finding::{Goal, Severity};
use crate::analysis::store::{Gap, Unchecked, View};
use crate::model::fields::FieldPath;
use crate::model::object::{Object, ObjectRef};
use crate::model::refusal::Refusal;
use crate::model::schema::{Conversion, Crd, Validation, Violation, ViolationKind};

/// Fewer resources than this are not worth a thread.
const RESOURCES_PER_THREAD: usize = 256;

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// Is anything adrift? Every resource is read.
    Survey,
    /// Is the CRD to blame for the state of these? Others are read only to see what a release does to them.
    Diagnosis { resources: &'a [Arc<Object>] },
}

pub struct CrdAnalysis<'a> {
    pub view: &'a View<'a>,
    pub name: String,
    pub installed: Option<Arc<Crd>>,
    pub incoming: Vec<Incoming>,
    pub manifests: &'a Manifests,
    /// The manifests of this kind.
    pub proposed: Vec<Proposal>,
    pub examined: Vec<Examined>,
    /// Why the CRD, or else some of the resources, could not be read.
    pub gap: Option<Gap>,
    pub refused_reads: Vec<Refusal>,
    pub is_slow: bool,
    is_whole: bool,
    is_survey: bool,
    validator: Option<Arc<Validator>>,
}

pub struct Examined {
    pub object: Arc<Object>,
    pub inspection: Arc<Inspection>,
    is_asked: bool,
}

pub struct Proposal {
    pub reference: ObjectRef,
    pub place: String,
    pub installed: Validation,
    /// Under the CRD among the same files, if there is one.
    pub incoming: Option<Validation>,
}

impl<'a> CrdAnalysis<'a> {
    pub fn gather(
        view: &'a View<'a>,
        name: &str,
        candidates: &Candidates<'a>,
        purpose: Purpose,
        namespace: Option<&str>,
    ) -> Self {
        let (installed, gap) = Installed::read(view, name).map_or_else(|gap| (None, Some(gap)), |found| (found, None));
        let mut analysis = Self {
            view,
            name: name.to_owned(),
            installed: installed.as_ref().map(|installed| installed.crd.clone()),
            incoming: candidates.named(view, name, installed.as_ref()),
            manifests: candidates.manifests,
            proposed: Vec::new(),
            examined: Vec::new(),
            gap,
            refused_reads: Vec::new(),
            is_slow: false,
            is_whole: installed.as_ref().is_some_and(|installed| installed.is_whole),
            is_survey: matches!(purpose, Purpose::Survey),
            validator: None,
        };
        analysis.proposed = analysis.proposals(installed.as_ref());
        if let Some(installed) = &installed {
            analysis.examine(installed, purpose, namespace);
        }
        analysis
    }

    /// The installed CRD, if it could be read itself and not only pieced together.
    pub fn whole_crd(&self) -> Option<&Crd> {
        self.installed.as_deref().filter(|_| self.is_whole)
    }

    pub fn reference(&self) -> ObjectRef {
        ObjectRef::new(&crd_key(&self.name), "v1")
    }

    /// Checks that could not be made. Lists that could not be read are in [`View::unchecked`].
    pub fn unchecked(&self) -> Vec<Unchecked> {
        let mut skipped: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        let of_manifests = self.proposed.iter().map(|it| &it.incoming.as_ref().unwrap_or(&it.installed).skipped);
        for check in self.examined.iter().map(|resource| &resource.inspection.skipped).chain(of_manifests).flatten() {
            skipped.entry(check.why).or_default().insert(&check.what);
        }
        let checks = skipped.into_iter().map(|(why, checks)| {
            let more = if checks.len() > 1 { format!(" and {} more", checks.len() - 1) } else { String::new() };
            let first = checks.first().copied().unwrap_or_default();
            Unchecked { what: format!("{first}{more} of {}", self.name), why: why.to_owned() }
        });
        let conversions = self.incoming.iter().flat_map(|incoming| {
            let read_as = self.examined.first().map(|resource| resource.object.version());
            let by_webhook = read_as.filter(|_| incoming.crd.conversion != Conversion::None);
            let others =
                incoming.crd.served_versions().filter(move |it| by_webhook.is_some_and(|read| read != it.name));
            others.filter(|version| incoming.changes.iter().any(|it| it.version.as_ref() == Some(&version.name))).map(
                |version| Unchecked {
                    what: format!("existing {} as {} of {}", self.name, version.name, incoming.source),
                    why: "only the conversion webhook knows what they become".to_owned(),
                },
            )
        });
        checks.chain(conversions).collect()
    }

    /// The reconciling of all its resources.
    pub fn reconciles(&self) -> Option<Goal> {
        let served = || self.view.catalog().resources().iter().find(|resource| resource.full_name() == self.name);
        let kind = self.installed.as_deref().map(kind_of).or_else(|| Some(served()?.kind.clone()));
        kind.map(Goal::ReconcileAll)
    }

    /// What is held up by harm that an incoming CRD would do. Nobody has asked to apply a chart's.
    pub fn applying(&self, incoming: &Incoming) -> Option<Goal> {
        incoming.is_file.then(|| Goal::Write(crd_key(&self.name)))
    }

    pub fn is_survey(&self) -> bool {
        self.is_survey
    }

    /// Of drift that does no harm yet: what a survey is for, but no cause of a failure, and no reason to stop a release.
    pub fn latent(&self) -> Severity {
        if self.is_survey() && self.manifests.is_empty() { Severity::Warning } else { Severity::Info }
    }

    /// The incoming CRDs that are yet to be applied, with their places in [`Inspection::impacts`].
    pub fn due(&self) -> impl Iterator<Item = (usize, &Incoming)> {
        self.incoming.iter().enumerate().filter(|(_, incoming)| incoming.is_due)
    }

    /// The resources whose present state is of interest.
    pub fn asked(&self) -> impl Iterator<Item = &Examined> {
        self.examined.iter().filter(|resource| resource.is_asked)
    }

    /// What an incoming CRD does to each resource, less what the release's own manifest of it puts right.
    pub fn impacts(&self, index: usize) -> Vec<(ObjectRef, Validation)> {
        let Some(incoming) = self.incoming.get(index) else { return Vec::new() };
        let impacts = self.examined.iter().filter_map(|resource| {
            let impact = resource.inspection.impacts.get(index)?;
            let mut impact = (!impact.violations.is_empty() || !impact.pruned.is_empty()).then(|| impact.clone())?;
            if let Some(manifest) = self.manifests.get(&resource.object.key).filter(|_| incoming.is_file) {
                let anew = as_created(self.view, manifest, (&incoming.crd, incoming.stamp), CheckedAs::Stored);
                // Leaving a field out of a manifest removes it only if nobody else holds it.
                let has_one_author = resource.inspection.authors().count() <= 1;
                let remains = |path: &FieldPath| {
                    let mut faults = anew.violations.iter().map(|violation| &violation.path).chain(&anew.pruned);
                    let is_in_reach =
                        !path.is_under(&["status"]) && (has_one_author || path.get(&manifest.value).is_some());
                    !is_in_reach || faults.any(|fault| fault.overlaps(path))
                };
                impact.violations.retain(|violation| remains(&violation.path));
                impact.pruned.retain(remains);
            }
            Some((resource.object.reference(), impact))
        });
        impacts.collect()
    }

    pub fn lossy_versions(&self) -> &[Lossy] {
        self.validator.as_ref().map_or(&[], |validator| &validator.lossy)
    }

    fn proposals(&self, installed: Option<&Installed>) -> Vec<Proposal> {
        let installed = installed.map(|installed| (&*installed.crd, installed.stamp));
        let release = self.incoming.iter().find(|it| it.is_file).map(|incoming| (&*incoming.crd, incoming.stamp));
        let Some(kind) = release.or(installed).map(|(crd, _)| kind_of(crd)) else { return Vec::new() };
        let proposal = |manifest: &Manifest| Proposal {
            reference: manifest.reference(),
            place: manifest.place(),
            installed: installed.map(|crd| verdict(self.view, manifest, crd)).unwrap_or_default(),
            incoming: release.map(|crd| verdict(self.view, manifest, crd)),
        };
        self.manifests.iter().filter(|manifest| manifest.key.kind == kind).map(proposal).collect()
    }

    fn examine(&mut self, installed: &Installed, purpose: Purpose, namespace: Option<&str>) {
        let mut reader = ResourceReader::new(self.view, kind_of(&installed.crd), &installed.crd);
        let (mut objects, needs_all) = match purpose {
            Purpose::Survey => (Vec::new(), true),
            Purpose::Diagnosis { resources } => (reader.these(resources), self.due().any(|(_, it)| it.is_file)),
        };
        let asked = if self.is_survey() { usize::MAX } else { objects.len() };
        if needs_all {
            let known: HashSet<_> = objects.iter().map(|object| object.key.clone()).collect();
            let (all, gap) = reader.all(namespace);
            objects.extend(all.into_iter().filter(|object| !known.contains(&object.key)));
            self.gap = gap;
        }
        if self.gap != Some(Gap::Loading) {
            let scope = namespace.filter(|_| !needs_all || self.gap.as_ref().is_some_and(Gap::is_forbidden));
            reader.probe(&installed.crd, installed.is_whole, objects.first().map(Arc::as_ref), scope);
        }
        (self.refused_reads, self.is_slow) = (reader.refused, reader.is_slow);

        let stamp = (installed.stamp, self.incoming.iter().map(|it| (it.stamp, it.is_due)).collect::<Vec<_>>());
        let validator = self.view.memo(&stamp, || {
            let incoming = self.incoming.iter().map(|incoming| incoming.is_due.then(|| incoming.crd.clone()));
            Validator::new(installed.crd.clone(), incoming.collect())
        });
        let view = self.view;
        let resources: Vec<_> = objects.iter().zip(desired::released(view, &objects)).collect();
        let inspections = in_parallel(&resources, |(object, released)| {
            view.memo((&stamp, &object.key, object.content_stamp(), released.as_ref().map(|it| &it.source)), || {
                let applied: Vec<_> =
                    released.iter().chain(&desired::recorded(object)).filter_map(as_applied).collect();
                validator.inspect(object.value(), &applied)
            })
        });
        let examined = objects.into_iter().zip(inspections).enumerate();
        self.examined = examined
            .map(|(index, (object, inspection))| Examined { object, inspection, is_asked: index < asked })
            .collect();
        self.validator = Some(validator);
    }
}

/// An operator's note of what it has handled is made from the live object, and says nothing new.
fn as_applied(record: &desired::Desired) -> Option<Applied> {
    let is_current =
        record.standing != Authority::Superseded && !matches!(record.source, DesiredSource::Handled { .. });
    is_current.then(|| (record.source.to_string(), record.manifest().clone()))
}

fn as_created(view: &View, manifest: &Manifest, (crd, stamp): (&Crd, u64), at: CheckedAs) -> Arc<Validation> {
    let judged = || judge(crd, &desired::clean(&manifest.value, &manifest.key), at);
    view.memo((stamp, &manifest.key, manifest.stamp, at), judged)
}

/// What applying a manifest would meet.
fn verdict(view: &View, manifest: &Manifest, crd: (&Crd, u64)) -> Validation {
    let mut verdict = Validation::clone(&as_created(view, manifest, crd, CheckedAs::Sent));
    if verdict.violations.is_empty() {
        return verdict;
    }
    let live = view.get(&manifest.key);
    if !live.is_absent() {
        let live = live.found().map(|object| object.value()).unwrap_or_default();
        // The manifest is merged into the live object, and the server lets unchanged values pass.
        let would_fail = |violation: &Violation| {
            let wanted = violation.path.get(&manifest.value);
            let needs_whole =
                violation.problem != ViolationKind::Type && wanted.is_none_or(serde_json::Value::is_object);
            !needs_whole && wanted != violation.path.get(&live)
        };
        verdict.violations.retain(would_fail);
    }
    verdict
}

fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let share = items.len().div_ceil(threads).max(RESOURCES_PER_THREAD);
    if items.len() <= share {
        return items.iter().map(work).collect();
    }
    thread::scope(|scope| {
        let workers: Vec<_> =
            items.chunks(share).map(|part| scope.spawn(|| part.iter().map(&work).collect::<Vec<_>>())).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause)))
            .collect()
    })
}
