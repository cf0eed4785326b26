//! The Logs tab: one container's log at a time, or what the operator logged about the family.

use std::sync::Arc;

use super::{TabRequest, TabState, note};
use crate::analysis::store::{LogSource, View};
use crate::model::object::{Object, items, text};
use crate::ui::present::{Line, Role, logs};

/// Of a workload or a resource, so many Pods are offered, the worst first.
const MOST_PODS: usize = 5;

/// A Pod's logs, the most telling first: a container in trouble before the others, and the run that ended before a wait.
fn sources(pod: &Object) -> Vec<LogSource> {
    let value = pod.value();
    let statuses = ["containerStatuses", "initContainerStatuses"].map(|list| items(&value["status"][list]));
    let mut ranked = Vec::new();
    for status in statuses.into_iter().flatten() {
        let (state, has_run) = (&status["state"], status["restartCount"].as_u64().is_some_and(|count| count > 0));
        let is_waiting = state.get("waiting").is_some();
        let is_well = status["ready"] == true || state["terminated"]["exitCode"] == 0;
        let runs = if is_waiting { [true, false] } else { [false, true] };
        for previous in runs.into_iter().filter(|previous| has_run || !previous) {
            let (namespace, container) = (pod.key.namespace.clone().unwrap_or_default(), text(&status["name"]).into());
            let source = LogSource { namespace, pod: pod.key.name.clone(), container, previous };
            ranked.push(((is_waiting && !has_run, is_well), source));
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, source)| source).collect()
}

impl TabRequest {
    /// The selected object if it is a Pod, or else the Pods below it.
    fn pods(&self) -> Vec<&Arc<Object>> {
        let Some((place, selected)) = self.family.path_to(&self.key).pop() else { return Vec::new() };
        let below = self.family.below(place).filter(|member| !member.repeat);
        let objects = [selected].into_iter().chain(below).filter_map(|member| member.lookup.object());
        let mut pods: Vec<_> = objects.filter(|object| object.kind().is_pod()).collect();
        pods.sort_by_key(|pod| !pod.health.is_troubled());
        pods.truncate(MOST_PODS);
        pods
    }

    pub(super) fn logs(&self, view: &View) -> (Arc<Vec<Line>>, TabState) {
        let of_pod = |pod| sources(Arc::as_ref(pod)).into_iter().map(move |source| Some((pod, source)));
        // None is the operator's. A custom resource has it first, and a Pod or a workload last.
        let mut choices: Vec<_> = self.pods().into_iter().flat_map(of_pod).collect();
        choices.insert(if self.key.kind.is_built_in() { choices.len() } else { 0 }, None);
        let (at, every_line) = (self.settings.log % choices.len(), self.settings.every_log_line);
        let chosen = choices.get(at).and_then(Option::as_ref);
        let (title, lines) = match (chosen, &self.diagnosis) {
            (Some((pod, source)), _) => (logs::title(source), logs::of_pod(view, pod, source, every_line)),
            (None, found) => {
                let lines = match found.as_ref().filter(|found| !found.loading || !found.report.operators.is_empty()) {
                    Some(found) => {
                        logs::of_operators(view, &self.family, &found.report.operators, &self.given.inputs, every_line)
                    }
                    None => note("Looking for the operator…"),
                };
                (Line::new(Role::Heading, "The operator's log"), lines)
            }
        };
        let place = if choices.len() > 1 { format!(" ({} of {})", at + 1, choices.len()) } else { String::new() };
        let state =
            TabState::Logs { title: title.and(Role::Dim, place), sources: choices.len(), is_tail: chosen.is_some() };
        (self.finish(lines), state)
    }
}
