use proptest::prelude::*;
use serde_json::json;

use super::Standing::{self, *};
use super::*;
use crate::model::text::shortened;

fn object(api_version: &str, kind: &str, status: &Value) -> Object {
    let value = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a", "generation": 2},
        "spec": {"replicas": 2}, "status": status});
    Object::from_value(&value).unwrap()
}

fn thing(status: &Value) -> Object {
    object("a.example/v1", "Thing", status)
}

/// YAML, in which `<Type Status Reason message…>` stands for a condition and `-` for a part left out.
fn yaml(text: &str) -> Value {
    let condition = |found: &regex::Captures| {
        let parts = ["type", "status", "reason", "message"].into_iter().zip(found[1].splitn(4, ' '));
        Value::from_iter(parts.filter(|(_, part)| *part != "-")).to_string()
    };
    serde_yaml::from_str(&regex::Regex::new("<([^>]*)>").unwrap().replace_all(text, condition)).unwrap()
}

#[track_caller]
fn check_kind(api_version: &str, kind: &str, status: &str, standing: Standing, reason: &str) {
    let object = object(api_version, kind, &yaml(status));
    assert_eq!((object.health.standing, &*object.health.reason), (standing, reason), "{status}");
}

#[track_caller]
fn check(status: &str, standing: Standing, reason: &str) {
    check_kind("a.example/v1", "Thing", status, standing, reason);
}

#[track_caller]
fn conditions(list: &str, standing: Standing, reason: &str) {
    check(&format!("conditions: [{list}]"), standing, reason);
}

#[track_caller]
fn says(status: &str, message: &str) {
    assert_eq!(thing(&yaml(status)).health.message.as_deref(), Some(message));
}

#[test]
fn nothing_gets_a_tick_without_proof() {
    check("null", Unreported, "");
    check("{observedGeneration: 2, endpoint: ready}", Unreported, "");
    check("phase: Mirrored", Unreported, "Mirrored");
    check("phase: Created", Unreported, "Created");
    check("phase: NoErrors", Unreported, "NoErrors");
    check("{phase: Mirrored, store: {state: Ready}}", Unreported, "Mirrored");
    check("{health: {status: Healthy}, parts: [{status: Missing}]}", Unreported, "Missing");
    check("lastBackup: {phase: Succeeded}", Unreported, "");
    check("{phase: Running, conditions: [<CacheReady False>]}", Unreported, "NotCacheReady");
    check("{observedGeneration: 1, conditions: [<Ready True>]}", Progressing, "Behind");
    check("{parts: [{applied: false}], conditions: [<AllApplied True>]}", Unreported, "not applied");
    conditions("<Ready True>, <NodesUpdating True>", Progressing, "NodesUpdating");
    conditions("<Degraded False>, <Registered True>", Unreported, "");
}

#[test]
fn phases_are_read_under_any_key() {
    for phase in ["Unready", "Incomplete", "NotRunning", "NOT_READY", "NotAvailable"] {
        check(&format!("phase: {phase}"), Unready, phase);
    }
    check("phase: Unsuccessful", Failed, "Unsuccessful");
    check("ThingClusterStatus: SyncFailed", Failed, "SyncFailed");
    check("runState: {state: RUNNING}", Ready, "RUNNING");
    check("Healthy", Ready, "Healthy");
    check("{phase: Stalled, health: green}", Failed, "Stalled");
    check("{phase: ApplyingChanges, health: green}", Progressing, "ApplyingChanges");
    check("{phase: Ready, health: red}", Failed, "red");
    check("{phase: Ready, desiredState: Stopped, tlsStatus: Disabled}", Ready, "Ready");
    check("{health: {status: Healthy}, sync: {status: OutOfSync}}", Progressing, "OutOfSync");
}

#[test]
fn conditions_have_any_name_and_polarity() {
    conditions("<Ready True Fine>", Ready, "Ready");
    conditions("<Ready False>", Unready, "NotReady");
    conditions("<Ready Unknown>", Progressing, "Ready");
    conditions("<Ready False Creating>", Progressing, "Creating");
    conditions("<NotReady True Creating>", Progressing, "Creating");
    conditions("<NotReady True TimeoutException>", Failed, "TimeoutException");
    conditions("<InstallerDegraded True>", Failed, "InstallerDegraded");
    conditions("<NoErrors False Oops>", Failed, "Oops");
    conditions("<NoErrors True>, <NoWarnings False>, <Warning True>, <StoreReady True>", Ready, "StoreReady");
    conditions("<Available Degraded>, <Reconciled True>", Unready, "Available Degraded");
    conditions("<Available Degraded PodsNotReady pod 1 has crashed>", Failed, "PodsNotReady");
    conditions("<ClusterAvailable False NoEndpoints>, <ReconcileSuccess True>", Unready, "NoEndpoints");
    conditions("<CompareError - - the path is wrong>", Failed, "CompareError");
    conditions("<Complete True RunFailed>", Failed, "RunFailed");
    check("conditions: {Ready: {status: true}}", Ready, "Ready");
    check("parents: [{conditions: [<Accepted True>]}]", Ready, "Accepted");
    check("parents: [{conditions: [<Accepted True>, <ResolvedRefs False PoolNotFound>]}]", Failed, "PoolNotFound");
}

#[test]
fn a_failure_is_a_phase_under_any_key_but_a_setting() {
    check("{state: joined, soundness: degraded}", Failed, "degraded");
    check("{phase: Running, specStatus: Invalid}", Failed, "Invalid");
    check("now: {nowStateSummary: OvenEvicted}", Failed, "OvenEvicted");
    check("lastBake: {condition: Failed}", Failed, "Failed");
    check("state: OVENFAILURE", Failed, "OVENFAILURE");
    check("state: OutOfService", Unready, "OutOfService");
    check("{phase: Running, logLevel: ERROR, failurePolicy: Fail, threshold: critical}", Ready, "Running");
    check("{phase: Running, site: ErrorPagesDeployed, onError: Abort}", Ready, "Running");
    check("{ovenStatus: Ready, grillStatus: NotFitted}", Progressing, "NotFitted");
    check("phase: OvenPreheating", Progressing, "OvenPreheating");
    check("{phase: FailedOver, conditions: [<Available True FailedOver>]}", Ready, "Available");
}

#[test]
fn a_condition_of_unknown_words_is_read_by_what_is_said_with_it() {
    conditions("<Accepted True>, <Glazed False SugarMissing>", Failed, "SugarMissing");
    conditions("<Accepted True>, <Glazed False - could not melt it>", Failed, "NotGlazed");
    conditions("<Oven.Sulking True - Cannot light the gas>", Failed, "Oven.Sulking");
    conditions("{type: Soggy, status: 'True', severity: Critical}", Failed, "Soggy");
    conditions("<OvenReady True>, <Glazed False>", Unreported, "NotGlazed");
    conditions("<Ready True>, <Glazed False SugarMissing>", Ready, "Ready");
    conditions("<Glazed True GlazingInProgress>", Progressing, "GlazingInProgress");
    conditions("<Ready True>, <ScalingDown True>", Progressing, "ScalingDown");
    check("{phase: Running, conditions: [<Glaze InProgress>]}", Progressing, "Glaze InProgress");
    check("checks: [<Ready False OvenFailed>]", Failed, "OvenFailed");
    check("ovenCondition: {health: Healthy, healthyRacks: 1}", Ready, "Healthy");
}

#[test]
fn an_end_or_a_stop_may_be_a_failure() {
    check("{state: Complete, reason: Failed, message: it burned}", Failed, "Complete");
    check("{finished: true, successful: false}", Failed, "not successful");
    check("{finished: false, successful: false}", Progressing, "not finished");
    check("{phase: Completed, loaves: [{verdict: Fail}]}", Unreported, "Fail");
    check("{phase: Succeeded, conditions: [<RacksReady False InsufficientRacks>]}", Completed, "Succeeded");
    conditions("<Complete True DeadlineExceeded>", Failed, "DeadlineExceeded");
    check("{lastStatus: Failed, conditions: [<Ready True>]}", Failed, "Failed");
    conditions("<BakingHalted True FlourMissing>", Failed, "FlourMissing");
    conditions("<Idle False CleanupFailed>", Failed, "CleanupFailed");
    conditions("<Failed False BakeFailed it failed to rise>", Failed, "BakeFailed");
    conditions("<Ready True>, <Failed False BakeFailed it failed to rise>", Ready, "Ready");
    conditions(
        "<Ready False>, <Baking True>, <Pending True>, <Failed False BakeFailed it failed>",
        Progressing,
        "Pending",
    );
}

#[test]
fn a_stated_failure_wins_over_work_and_over_a_green_neighbour() {
    conditions("<Reconciling True ProgressingWithRetry>, <Ready False PullFailed>", Failed, "PullFailed");
    conditions("<Reconciling True ProgressingWithRetry>, <Ready False KeyNotFound>", Failed, "KeyNotFound");
    conditions("<Ready False Reconciling failed to log in>", Failed, "Reconciling");
    conditions("<Available True>, <Progressing False DeadlineExceeded>", Failed, "DeadlineExceeded");
    conditions("<Ready True>, <Archiving False ArchivingFailing>", Failed, "ArchivingFailing");
    check("{phase: Pending, message: 'cannot reach the vault'}", Failed, "Pending");
    check("{phase: Running, message: 'Failed to add a member'}", Failed, "Running");
    check("{health: {status: Healthy}, operation: {phase: Failed}}", Failed, "Failed");
    check("{conditions: [<Ready True>], tasks: [{state: FAILED}]}", Failed, "FAILED");
}

#[test]
fn work_accounts_for_what_is_not_there_yet() {
    conditions("<Ready False Ordered Delivery in progress>", Progressing, "Ordered");
    conditions("<Ready False Pending 2 ready, 0 with failure>", Progressing, "Pending");
    conditions("<Issuing True>, <Ready False DoesNotExist>", Progressing, "Issuing");
    conditions("<Available False Init>, <Progressing True Init>, <Degraded False>", Progressing, "Init");
    conditions("<Ready Unknown Progressing Running with a timeout of 5m>", Progressing, "Progressing");
}

#[test]
fn what_is_over_or_beside_the_point_is_no_failure() {
    conditions("<Available True>, <Degraded False>, <ExtrasAvailable False Forbidden>", Ready, "Available");
    conditions("<Ready True>, <Upgradeable False CheckFailed>, <Active False NoTraffic>", Ready, "Ready");
    conditions("<Available True>, <Progressing True NewSetAvailable>", Ready, "Available");
    conditions("<Ready True>, <DeadLetterSinkResolved True>, <ScalingLimited True>", Ready, "Ready");
    conditions("<Synced True>, <UpdateAvailable False>", Ready, "Synced");
    conditions("<Failed True>, <Ready True>, <Failed False>", Ready, "Ready");
    check("{phase: Succeeded, steps: [{phase: Failed}]}", Completed, "Succeeded");
    check("{phase: Running, runs: [{phase: Failed, finishedAt: x}], history: [{state: Error}]}", Ready, "Running");
    check("{phase: Running, lastError: it broke, failures: 3, error: '', errors: [], maxErrors: 1}", Ready, "Running");
    let at = |kind, generation, hour| {
        format!(
            "{{type: {kind}, status: 'True', observedGeneration: {generation}, lastTransitionTime: '2030-01-01T{hour}:00:00Z'}}"
        )
    };
    conditions(&[at("Failed", 1, 10), at("Ready", 2, 11)].join(","), Ready, "Ready");
    conditions(&[at("Failed", 2, 10), at("Ready", 2, 11)].join(","), Failed, "Failed");
}

#[test]
fn rest_is_neither_health_nor_trouble() {
    conditions("<Ready True>, <Synced False ReconcilePaused>", Suspended, "ReconcilePaused");
    conditions("<Ready False>, <a.example/hibernation True Hibernated>", Suspended, "Hibernated");
    conditions("<Ready False>, <BackupsSuspended True>", Unready, "NotReady");
    conditions("<Ready False ScaledToZero>", Idle, "ScaledToZero");
    conditions("<Active False NoTraffic>, <Ready False NoTraffic>", Idle, "NoTraffic");
    conditions("<Active False NoTraffic>, <Ready False NoPods>", Unready, "NoPods");
    conditions("<Complete True>", Completed, "Complete");
    conditions("<Available True>, <Progressing Unknown RolloutPaused>", Suspended, "RolloutPaused");
    let scaled = json!({"apiVersion": "a.example/v1", "kind": "Thing", "metadata": {"name": "a"},
        "spec": {"replicas": 0}, "status": yaml("conditions: [<Available False>]")});
    assert_eq!(Object::from_value(&scaled).unwrap().health.standing, Idle);
    check("{shownStatus: Stopped, conditions: [<Ready False GuestNotFound>]}", Suspended, "Stopped");
    check("phase: Deprovisioned", Idle, "Deprovisioned");
    check("{phase: Paused, error: disk full}", Failed, "error");
}

#[test]
fn error_fields_flags_and_counts_are_read() {
    check("{readyToUse: false, error: {message: no room}}", Failed, "error");
    check("{phase: Running, validationErrors: [a is unknown]}", Failed, "validationErrors");
    check("{state: 2, reason: the route was rejected}", Failed, "failed");
    check("readyToUse: false", Progressing, "not readyToUse");
    check("problems: [the tray is bent]", Failed, "problems");
    check("errors: {oven: [it is cold]}", Failed, "errors");
    check("a: {b: {c: {failure: true}}}", Failed, "failure");
    check("{phase: Running, racks: [{state: Ready, errorMessage: not warm yet}]}", Ready, "Running");
    check("ready: true", Ready, "ready");
    check("healthy: false", Unready, "not healthy");
    check("{replicas: 3, updatedReplicas: 1, conditions: [<Available True>]}", Progressing, "1 of 3 replaced");
    check("{conditions: [<Ready True>], site: {error: error.html}}", Ready, "Ready");
    check("{phase: Running, readyMembers: 1, members: 3}", Progressing, "1/3");
    check("{readyNodeCount: 3, nodeCount: 3}", Ready, "3/3");
    check("ready: 0/2", Progressing, "0/2");
    check("{ready: 0, size: 0}", Idle, "0/0");
}

#[test]
fn the_most_telling_message_is_picked() {
    says("{phase: Failed, extra: 'BakeError: no flour left'}", "BakeError: no flour left");
    says("{phase: Failed, detailedMessage: the tray is bent}", "the tray is bent");
    says("{phase: Failed, lastFailureInfo: {message: the tray is bent}}", "the tray is bent");
    says("{message: the door is broken, conditions: [<Ready False>]}", "the door is broken");
    says("{phase: Critical, conditions: [<Ready True>, <RackReady False - rack two is cold>]}", "rack two is cold");
    says(
        "{conditions: [<Ready False Failed one rack failed, see racks for details>], racks: [{state: Failed, message: it is too hot}]}",
        "it is too hot",
    );
    says(
        "{state: Warning, conditions: [<Warning True InUse it cannot be deleted while in use>]}",
        "it cannot be deleted while in use",
    );
    says("{phase: NotReady, rack: {phase: NotReady, reason: rack two was not created}}", "rack two was not created");
    says("{state: Failed, failureReasons: [the tray is bent]}", "the tray is bent");
    let fixed = "conditions: [<Ready False ThingIsNotReady Thing Is Not Ready>]";
    says(&format!("{{phase: Unable to make objects, phaseReason: the plugin is gone, {fixed}}}"), "the plugin is gone");
    says(&format!("{{phase: Held over, phaseReason: a person must agree, {fixed}}}"), "a person must agree");
    says("conditions: [<Degraded True>, <NodeDegraded True - node b will not drain>]", "node b will not drain");
    says(
        "conditions: [{type: Valid, status: 'False', message: See errors, errors: [{message: port 81 is taken}]}]",
        "port 81 is taken",
    );
}

#[test]
fn a_long_message_keeps_its_end_in_the_summary_and_is_whole_in_the_status() {
    let message = "failed to step: ".repeat(200) + "the disk is full";
    let object = thing(&json!({"error": message}));
    let kept = object.health.message.as_deref().unwrap();
    assert!(object.health.is_cut && kept.len() <= LONGEST_MESSAGE && kept.ends_with("the disk is full"));
    assert_eq!(object.status().said.message, message);
}

#[test]
fn the_summary_stops_before_a_value_that_may_be_secret() {
    let opening = r#"Secret "login" is invalid: data[a]: Invalid value: "#;
    let object = thing(&json!({"error": format!("{opening}\"correct-horse\"")}));
    assert_eq!((object.health.message.as_deref(), object.health.is_cut), (Some(opening), true));
}

#[test]
fn workloads_are_read_by_their_counts() {
    let counts =
        |ready: u8, updated: u8| format!("{{replicas: 2, readyReplicas: {ready}, updatedReplicas: {updated}}}");
    check_kind("apps/v1", "Deployment", &counts(2, 2), Ready, "2/2");
    check_kind("apps/v1", "Deployment", &counts(1, 2), Progressing, "1/2");
    check_kind("apps/v1", "StatefulSet", &counts(2, 1), Progressing, "2/2, 1 updated");
    check_kind("batch/v1", "Job", "conditions: [<Suspended True>]", Suspended, "Suspended");
}

#[test]
fn a_pod_is_read_by_its_containers_and_its_resize() {
    let pod = |rest: &str, standing, reason| {
        check_kind("v1", "Pod", &format!("{{phase: Running, {rest}}}"), standing, reason);
    };
    pod("containerStatuses: [{state: {waiting: {reason: CrashLoopBackOff}}}]", Failed, "CrashLoopBackOff");
    pod("conditions: [<Ready True>]", Ready, "Running");
    pod("conditions: [<Ready True>, <PodResizePending True Infeasible>]", Failed, "ResizeInfeasible");
    pod("conditions: [<Ready True>, <PodResizePending True Deferred>]", Progressing, "ResizeDeferred");
    pod("conditions: [<Ready True>, <PodResizeInProgress True Error>]", Failed, "ResizeError");
    pod("conditions: [<Ready True>], resize: Infeasible", Failed, "ResizeInfeasible");
}

#[test]
fn other_built_in_kinds_get_the_general_reading() {
    let claim = |list: &str, standing, reason| {
        check_kind("v1", "PersistentVolumeClaim", &format!("{{phase: Bound, conditions: [{list}]}}"), standing, reason);
    };
    claim("", Ready, "Bound");
    claim("<Resizing True>", Progressing, "Resizing");
    claim("<Resizing True>, <ControllerResizeError True>", Failed, "ControllerResizeError");
    check_kind("v1", "ConfigMap", "null", Ready, "");
    check_kind(
        "policy/v1",
        "PodDisruptionBudget",
        "conditions: [<DisruptionAllowed False InsufficientPods>]",
        Ready,
        "",
    );
    let node = "conditions: [<NetworkUnavailable False>, <DiskPressure False KubeletHasNoDiskPressure>, <Ready True>]";
    check_kind("v1", "Node", node, Ready, "Ready");
}

fn statuses() -> impl Strategy<Value = Value> {
    let key = "conditions|type|status|reason|message|phase|state|error|errors|ready|replicas|lastError|part|\\PC{0,6}";
    let word = "True|False|Ready|NotReady|Failed|Degraded|Paused|Creating|Completed|1/2|\\PC{0,12}";
    let leaf = prop_oneof![4 => word.prop_map(Value::from), 1 => any::<i64>().prop_map(Value::from), 1 => any::<bool>().prop_map(Value::from)];
    leaf.prop_recursive(5, 60, 6, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            3 => prop::collection::vec((key, inner), 0..6).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn the_summary_of_any_status_is_small_and_agrees_with_it(status in statuses()) {
        let object = thing(&status);
        prop_assert_eq!(object.health.state, object.status().state());
        prop_assert!(object.health.reason.len() <= LONGEST_REASON);
        prop_assert!(object.health.state != State::Ready || object.health.message.is_none());
    }

    #[test]
    fn nothing_beside_a_stated_failure_hides_it(rest in statuses()) {
        let mut status = if rest.is_object() { rest } else { json!({"part": rest}) };
        status["syncError"] = "the vault is sealed".into();
        prop_assert!(Status::read(&status).states_failure());
    }

    #[test]
    fn a_cut_text_fits_and_keeps_its_end(start in "\\PC{0,300}", limit in 40..200usize) {
        let text = start + "the cause";
        let cut = shortened(&text, limit);
        prop_assert!(cut.len() <= limit && cut.ends_with("the cause"));
    }
}
