//! What keeps one Pod from being ready, from its status, its events and its containers' logs.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::analysis::desired::spec;
use crate::analysis::diagnose::budget::Costly;
use crate::analysis::diagnose::evidence::{Channel, Sighting, errors};
use crate::analysis::diagnose::trail::container_log::LastWords;
use crate::analysis::diagnose::trail::{container_log, origin};
use crate::analysis::diagnose::{Context, words};
use crate::analysis::family::Event;
use crate::model::fields::{FieldPath, Segment};
use crate::model::object::Selector;
use crate::model::object::quantity::Quantity;
use crate::model::object::{Condition, GroupKind, Object, ObjectKey, PodProblem, items, text};
use crate::model::text::shortened;

/// The most bytes of a quoted line or message, which leaves a summary room for the rest.
const LONGEST_QUOTE: usize = 250;
/// The kubelet's warnings about a Pod that it cannot set up, in the order in which it meets them.
const SETUP_EVENTS: &[&str] =
    &["FailedAttachVolume", "FailedMount", "FailedMapVolume", "NetworkNotReady", "FailedCreatePodSandBox"];

pub struct PodAccount {
    /// A clause on what is wrong.
    pub trouble: String,
    pub remedy: String,
}

pub fn account(context: &Context, pod: &Object) -> PodAccount {
    let reading = PodReading { context, pod, value: &context.value(pod) };
    let found = match pod.health.pod_problem() {
        _ if pod.deleting_since.is_some() => reading.ending(),
        Some(PodProblem::Image) => reading.image(),
        Some(PodProblem::Crash | PodProblem::Ended) => reading.crash(),
        Some(PodProblem::Setup) => reading.setup(),
        Some(PodProblem::Unschedulable) => Some(reading.unschedulable()),
        Some(PodProblem::Gated) => reading.gated(),
        Some(PodProblem::Resize) => None,
        None => {
            reading.sidecar().or_else(|| reading.crash()).or_else(|| reading.volume()).or_else(|| reading.unready())
        }
    };
    let (trouble, remedy) = found.unwrap_or_else(|| {
        (
            format!("Pod {} is {}", pod.name(), words::status(pod)),
            "Remove the cause that its status or its events name.".to_owned(),
        )
    });
    PodAccount { trouble, remedy }
}

/// The field of a Pod that its trouble points to.
pub fn field_at_fault(context: &Context, pod: &Object) -> Option<FieldPath> {
    let reading = PodReading { context, pod, value: &context.value(pod) };
    let of_container = |status: &Value| {
        let is_init = items(&reading.value["status"]["initContainerStatuses"]).contains(status);
        let list = FieldPath::of(["spec", if is_init { "initContainers" } else { "containers" }]);
        list.child(Segment::key([("name".to_owned(), status["name"].clone())]))
    };
    let was_killed = |status: &&Value| {
        ["state", "lastState"].iter().any(|state| status[state]["terminated"]["reason"] == "OOMKilled")
    };
    match pod.health.pod_problem()? {
        PodProblem::Image => Some(of_container(reading.waiting()?).field("image")),
        PodProblem::Crash | PodProblem::Ended => {
            Some(of_container(reading.statuses().find(was_killed)?).field("resources").field("limits").field("memory"))
        }
        _ => None,
    }
}

/// When a Pod was told to stop. Its deletionTimestamp is the end of its grace period.
pub fn stopping_since(context: &Context, pod: &Object) -> Option<Timestamp> {
    let grace = context.value(pod)["metadata"]["deletionGracePeriodSeconds"].as_i64().unwrap_or(0);
    let told = pod.deleting_since?.checked_sub(SignedDuration::from_secs(grace)).ok();
    let killed =
        context.events.about(pod).filter(|event| event.reason == "Killing").last().and_then(|event| event.last);
    told.into_iter().chain(killed).min()
}

/// The Node that a Pod is on, or that a DaemonSet's Pod is meant for.
pub fn node_of(pod: &Value) -> Option<ObjectKey> {
    let required = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let pinned = required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0].as_str();
    let name = pod["spec"]["nodeName"].as_str().filter(|name| !name.is_empty()).or(pinned)?;
    Some(ObjectKey::new(GroupKind::core("Node"), None, name))
}

struct PodReading<'a> {
    context: &'a Context<'a>,
    pod: &'a Object,
    value: &'a Value,
}

/// The trouble and its remedy.
type Told = (String, String);

impl<'a> PodReading<'a> {
    fn statuses(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        let status = &self.value["status"];
        items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]))
    }

    fn spec_of(&self, status: &Value) -> &'a Value {
        spec::containers(&self.value["spec"])
            .find(|container| container["name"] == status["name"])
            .unwrap_or(&Value::Null)
    }

    fn subject(&self, status: &Value) -> String {
        format!("container {} of Pod {}", text(&status["name"]), self.pod.name())
    }

    /// The container that waits for the very reason that the Pod gives.
    fn waiting(&self) -> Option<&'a Value> {
        self.statuses().find(|status| status["state"]["waiting"]["reason"] == *self.pod.health.reason)
    }

    /// The latest event that still holds and fits.
    fn warning(&self, fits: impl Fn(&str, &str) -> bool) -> Option<String> {
        let warnings = errors::warnings(self.context, self.pod);
        let is_it = |one: &&Sighting<String>| matches!(&one.channel, Channel::Event { reason, .. } if fits(reason, &one.seen.said));
        warnings
            .iter()
            .find(is_it)
            .map(|warning| quote(&words::quoted_from(self.context, self.pod, &warning.seen.said)))
    }

    fn log(&self, status: &Value, previous: bool) -> Option<LastWords> {
        let ending = &status["lastState"]["terminated"]["exitCode"];
        let cause = (text(&self.spec_of(status)["image"]), &self.pod.health.reason, ending.as_i64());
        if !self.context.may_check(Costly::PodLog, &self.pod.key, cause) {
            return None;
        }
        container_log::last_words(self.context, self.pod, text(&status["name"]), previous)
    }

    /// ` It comes from .spec.image of Kind name.`
    fn source(&self, find: impl Fn(&Value) -> Option<FieldPath>) -> String {
        let found = origin::source(self.context, &self.pod.key, find);
        found.map(|(resource, path)| format!(" It comes from {path} of {}.", resource.short())).unwrap_or_default()
    }

    fn image(&self) -> Option<Told> {
        let status = self.waiting()?;
        let image = self.spec_of(status)["image"].as_str().unwrap_or(text(&status["image"]));
        let opening = format!("Failed to pull image \"{image}\": ");
        let warnings = errors::warnings(self.context, self.pod);
        let pulled = warnings.iter().find_map(|warning| warning.seen.said.strip_prefix(&opening));
        let pulled =
            pulled.map(|said| shortened(&quote(&said.replace(&format!("\"{image}\""), "it")), LONGEST_QUOTE * 3 / 4));
        let waits = text(&status["state"]["waiting"]["message"]);
        // Before Kubernetes 1.32 a back-off's message only repeats the image.
        let said = pulled
            .or_else(|| waits.contains(": ").then(|| quote(waits)))
            .map(|said| format!(": {said}"))
            .unwrap_or_default();
        let trouble = format!("{} is in {} for image {image}{said}", self.subject(status), self.pod.health.reason);
        // A whole digest would crowd out the image's name.
        let digest = image.split_once("@sha256:").map(|(_, digest)| digest).filter(|digest| digest.len() > 12);
        let trouble = match digest {
            Some(digest) => trouble.replace(digest, &format!("{}…", digest.get(..12).unwrap_or_default())),
            None => trouble,
        };
        let source = self.source(|spec| origin::image_field(spec, image));
        Some((trouble, format!("Check the image's name and tag, and the registry's pull Secret.{source}")))
    }

    fn crash(&self) -> Option<Told> {
        let has_failed = |state: &Value| state["terminated"]["exitCode"].as_i64().is_some_and(|code| code != 0);
        let is_down = |status: &&Value| {
            has_failed(&status["state"]) || (status["ready"] != true && has_failed(&status["lastState"]))
        };
        let status = self.waiting().or_else(|| self.statuses().find(is_down))?;
        let is_restarted = status["state"].get("terminated").is_none();
        let ended = &status[if is_restarted { "lastState" } else { "state" }]["terminated"];
        let (code, reason) = (ended["exitCode"].as_i64()?, ended["reason"].as_str().unwrap_or("Error"));
        let state = if status["state"]["waiting"].is_object() { "is in CrashLoopBackOff, and " } else { "" };
        let subject = format!("{} {state}", self.subject(status));
        if reason == "OOMKilled" {
            return Some(self.out_of_memory(status, &subject));
        }
        let is_killed = |event: &Arc<Event>| {
            event.reason == "Killing" && event.message.contains(&format!("Container {} failed ", text(&status["name"])))
        };
        let probe = self.warning(|reason, message| reason == "Unhealthy" && !message.starts_with("Readiness"));
        if let Some(probe) = probe.filter(|_| self.context.events.about(self.pod).any(is_killed)) {
            let remedy = "Correct the probe's port or path, or give the container more time to start.";
            return Some((format!("{subject}is killed by its probe: {probe}"), remedy.to_owned()));
        }
        let own = container_log::of_message(self.context, self.pod, text(&ended["message"]));
        let last = own.or_else(|| self.log(status, is_restarted)).or_else(|| self.log(status, false));
        let trouble = format!("{subject}ended by {reason} with exit code {code}");
        let lag = self.lagging_image(status);
        Some(match last {
            Some(LastWords { line, is_error: true }) => {
                (format!("{trouble}: {}", quote(&line)), format!("Remove the cause that the container names.{lag}"))
            }
            Some(LastWords { line, .. }) => (
                format!("{trouble}. Its last line is: {}", quote(&line)),
                format!("Its log names no error. Check its command and what it was given.{lag}"),
            ),
            None => {
                let logs: &[&str] = if is_restarted {
                    &["logs", "--previous", "--all-containers"]
                } else {
                    &["logs", "--all-containers"]
                };
                let read = format!(
                    "{lag} Its log was not read. To see why it exits: {}",
                    words::kubectl(self.context, logs, &self.pod.key)
                );
                (trouble, read.trim_start().to_owned())
            }
        })
    }

    fn out_of_memory(&self, status: &Value, subject: &str) -> Told {
        let Some(limit) = self.spec_of(status)["resources"]["limits"]["memory"].as_str() else {
            let remedy = "Its Node ran out of memory. Give the container a request for what it uses.";
            return (format!("{subject}was OOMKilled, with no memory limit of its own"), remedy.to_owned());
        };
        let source = self.source(|spec| {
            origin::amounts(spec, "limits", "memory")
                .into_iter()
                .find(|(_, amount)| spec::is_same_amount(amount, limit))
                .map(|(path, _)| path)
        });
        (format!("{subject}was OOMKilled at its memory limit of {limit}"), format!("Raise that limit.{source}"))
    }

    /// Operators put their own program beside what they run, and give it the flags of their own release.
    fn lagging_image(&self, status: &Value) -> String {
        let image = text(&self.spec_of(status)["image"]);
        let Some(operator) =
            self.context.resource_of(&self.pod.key).and_then(|_| self.context.operator_of(&self.pod.key))
        else {
            return String::new();
        };
        let workload = self.context.value(&operator.workload);
        let mut own =
            spec::containers(&workload["spec"]["template"]["spec"]).map(|container| text(&container["image"]));
        let Some(newer) = own.find(|own| *own != image && spec::repository(own) == spec::repository(image)) else {
            return String::new();
        };
        format!(
            " It runs {image}, while the operator itself runs {newer}.{}",
            self.source(|spec| origin::image_field(spec, image))
        )
    }

    fn setup(&self) -> Option<Told> {
        let trouble =
            format!("{} cannot be set up: {}", self.subject(self.waiting()?), quote(&words::status(self.pod)));
        Some((trouble, "Create or correct what the message names. The kubelet then tries again by itself.".to_owned()))
    }

    fn unschedulable(&self) -> Told {
        // What follows is the same list again, for preemption.
        let said = words::status(self.pod);
        let said = quote(said.split(" preemption: ").next().unwrap_or_default());
        let asked = |name: &str| {
            let amounts =
                spec::containers(&self.value["spec"]).filter_map(|one| one["resources"]["requests"][name].as_str());
            let largest = amounts.max_by_key(|amount| Quantity::parse(amount).map(|quantity| quantity.0))?;
            said.contains(&format!("Insufficient {name}")).then(|| format!("{largest} of {name}"))
        };
        let amounts = words::listed(["memory", "cpu", "ephemeral-storage"].into_iter().filter_map(asked));
        let selector = Selector::from_value(&json!({"matchLabels": self.value["spec"]["nodeSelector"]}));
        let asks = if !amounts.is_empty() {
            format!(". It asks for {amounts}")
        } else if said.contains("node affinity/selector") && !selector.is_empty() {
            format!(". It asks for a Node with {selector}")
        } else {
            String::new()
        };
        let remedy = "Make room for the Pod, or ease its requests, affinity or volume.";
        (format!("Pod {} is {said}{asks}", self.pod.name()), remedy.to_owned())
    }

    fn gated(&self) -> Option<Told> {
        let gates = words::listed(items(&self.value["spec"]["schedulingGates"]).iter().map(|gate| text(&gate["name"])));
        let trouble = format!("Pod {} is not scheduled until its gate {gates} is removed", self.pod.name());
        (!gates.is_empty()).then(|| (trouble, "Find out what the controller of that gate waits for.".to_owned()))
    }

    fn volume(&self) -> Option<Told> {
        // Once a container runs, the Pod has been set up.
        if self.statuses().any(|status| status["state"]["running"].is_object()) {
            return None;
        }
        let said = SETUP_EVENTS.iter().find_map(|wanted| self.warning(|reason, _| reason == *wanted))?;
        let remedy = "Remove the cause that the message names. The kubelet then tries again by itself.";
        Some((format!("Pod {} cannot be set up: {said}", self.pod.name()), remedy.to_owned()))
    }

    /// A Job's Pod is done only when all its containers are.
    fn sidecar(&self) -> Option<Told> {
        let containers = items(&self.value["status"]["containerStatuses"]);
        let done = containers.iter().find(|status| status["state"]["terminated"]["exitCode"] == 0)?;
        let running = containers.iter().find(|status| status["state"]["running"].is_object())?;
        let (done, running) = (text(&done["name"]), text(&running["name"]));
        let trouble =
            format!("container {done} of Pod {} has finished, but {running} keeps running beside it", self.pod.name());
        let remedy = format!(
            "Keep {running} out of this Pod, or have it run as an init container with restartPolicy: Always, which ends with the others."
        );
        (self.value["spec"]["restartPolicy"] != "Always").then_some((trouble, remedy))
    }

    fn unready(&self) -> Option<Told> {
        let status = &self.value["status"];
        let is_unready = |one: &&Value| one["state"]["running"].is_object() && one["ready"] != true;
        let Some(container) = self.statuses().find(is_unready) else {
            let gates = items(&self.value["spec"]["readinessGates"]).iter().map(|gate| text(&gate["conditionType"]));
            let gate =
                gates.into_iter().find(|gate| !Condition::find(status, gate).is_some_and(|one| one.is_true()))?;
            let said = Condition::find(status, gate).map_or(String::new(), |one| format!(": {}", quote(one.message())));
            let trouble = format!("Pod {} waits for its readiness gate {gate}{said}", self.pod.name());
            return Some((trouble, "Find out what the controller of that gate waits for.".to_owned()));
        };
        let is_init = items(&status["initContainerStatuses"]).contains(container);
        let probe = self.warning(|reason, _| reason == "Unhealthy").filter(|_| !is_init);
        let mut trouble = format!(
            "{} {}",
            self.subject(container),
            if is_init { "does not finish" } else { "does not become ready" }
        );
        if let Some(probe) = &probe {
            trouble += &format!(": {}", shortened(probe, LONGEST_QUOTE / 2));
        }
        match self.log(container, false) {
            Some(last) if last.is_error || probe.is_none() => {
                trouble += &format!(". It logs: {}", shortened(&last.line, LONGEST_QUOTE * 3 / 4))
            }
            _ => {}
        }
        Some((trouble, "Remove what the container waits for, or correct its probe.".to_owned()))
    }

    fn ending(&self) -> Option<Told> {
        let (name, since) = (self.pod.name(), words::ago(self.context, stopping_since(self.context, self.pod)));
        let Some(running) = self.statuses().find(|status| status["state"]["running"].is_object()) else {
            let trouble =
                format!("Pod {name} was deleted{since}, and is held by the finalizer {}", self.pod.finalizers.first()?);
            return Some((trouble, "Find out what the controller of that finalizer waits for.".to_owned()));
        };
        let grace = self.value["metadata"]["deletionGracePeriodSeconds"].as_i64().unwrap_or(0);
        let hook = self.spec_of(running)["lifecycle"].get("preStop");
        let trouble = format!(
            "Pod {name} was told to stop{since}, and container {} still runs, with a grace period of {grace} s",
            text(&running["name"])
        );
        Some(match hook {
            Some(hook) => {
                let command: Vec<_> = items(&hook["exec"]["command"]).iter().map(text).collect();
                let shown = container_log::of_message(self.context, self.pod, &command.join(" ").replace('\n', "; "));
                let shown = shown.map(|words| format!(": {}", quote(&words.line))).unwrap_or_default();
                let remedy = "Give the hook what it waits for, or end it in the way that the operator's manual says. Forcing the Pod away skips what the hook protects.";
                (format!("{trouble}. It has a preStop hook{shown}"), remedy.to_owned())
            }
            None => (
                trouble,
                "It is killed when that time is up. If it outlasts that, check the kubelet on its Node.".to_owned(),
            ),
        })
    }
}

fn quote(message: &str) -> String {
    shortened(&words::quoted(message), LONGEST_QUOTE)
}
