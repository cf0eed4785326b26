use proptest::prelude::*;

use super::folds::MAX_FOLDS;
use super::*;
use crate::model::refusal::RefusalKind;

const ERROR: &str = r#"Service "web" is invalid: spec.clusterIP: Invalid value: "": field is immutable"#;
const AUDIT: &str = include_str!("../../../tests/data/api-errors/1.34/audit.jsonl");

fn now() -> Timestamp {
    Timestamp::constant(1_798_783_200, 0) // 2027-01-01T06:00:00Z
}

fn digest(log: impl AsRef<[u8]>) -> Digest {
    Digest::of_log(log.as_ref(), now()).unwrap_or_default()
}

/// An error about shop/orders at 05:27:49, and a success of it, in each format.
fn formats() -> Vec<(String, &'static str)> {
    vec![
        (
            format!(
                r#"{{"level":"error","ts":1798781269.0,"msg":"Reconciler error","controllerKind":"Db","Db":{{"name":"orders","namespace":"shop"}},"error":{ERROR:?}}}"#
            ),
            r#"{"level":"info","msg":"Reconciled","namespace":"shop","name":"orders"}"#,
        ),
        (
            format!(
                "2027-01-01T06:27:49.000+0100\tERROR\tReconciler error\t{{\"namespace\": \"shop\", \"name\": \"orders\", \"error\": {ERROR:?}}}\nmain.run\n\tmain.go:1"
            ),
            "2027-01-01T05:30:00Z\tINFO\tReconciliation successful\t{\"Request.Namespace\": \"shop\", \"Request.Name\": \"orders\"}",
        ),
        (
            format!("E0101 05:27:49.000000       1 c.go:2] \"Sync failed\" err={ERROR:?} key=\"shop/orders\""),
            "I0101 05:30:00.000000       1 c.go:2] Successfully synced 'shop/orders'",
        ),
        (
            format!(
                "time=\"2027-01-01T05:27:49Z\" level=error msg=failed cluster=orders error={ERROR:?} namespace=shop"
            ),
            "time=\"2027-01-01T05:30:00Z\" level=info msg=\"Nothing to do\" cluster=orders namespace=shop",
        ),
        (
            format!(
                "2027-01-01 05:27:49,000 ERROR [i.j.EventProcessor] (t-9) Error in ExecutionScope{{ resource id: ResourceID{{name='orders', namespace='shop'}}}}\nio.fabric8.KubernetesClientException: Message: {ERROR}.\n\tat a.B.c(B.java:1)"
            ),
            "2027-01-01 05:30:00,000 INFO [o.e.Reconciler] (t-1) Reconciled [shop/orders]",
        ),
        (
            format!(
                "2027-01-01 05:27:49 ERROR AbstractOperator:260 - Reconciliation #12(timer) Kafka(shop/orders): createOrUpdate failed\nException: {ERROR}"
            ),
            "2027-01-01 05:30:00 INFO  AbstractOperator:510 - Reconciliation #13(timer) Kafka(shop/orders): reconciled",
        ),
        (
            format!(
                "[2027-01-01 05:27:49,000] kopf.objects [ERROR   ] [shop/orders] Handler 'f' failed.\nTraceback (most recent call last):\n  File \"o.py\"\nApiException: (422)\nHTTP response body: {{\"message\":{ERROR:?}}}\n\n[2027-01-01 05:27:49,100] kopf.objects [INFO    ] [shop/orders] Updating is processed: 0 succeeded; 1 failed."
            ),
            "[2027-01-01 05:30:00,000] kopf.objects [INFO    ] [shop/orders] Updating is processed: 1 succeeded; 0 failed.",
        ),
        (
            format!(
                "\x1b[2m2027-01-01T05:27:49.000000Z\x1b[0m \x1b[31mERROR\x1b[0m reconciling object{{object.ref=Db.v1.x.io/orders.shop}}: failed: {ERROR:?}"
            ),
            "2027-01-01T05:30:00.000000Z  INFO reconciling object{object.ref=Db.v1.x.io/orders.shop}: reconcile complete",
        ),
        (
            format!(
                r#"{{"ts":1798781269000.0,"caller":"c.go:2","msg":"Sync failed","key":"shop/orders","err":{ERROR:?}}}"#
            ),
            r#"{"ts":1798781400000.5,"caller":"c.go:2","msg":"Successfully synced","v":0,"key":"shop/orders"}"#,
        ),
        (
            format!(
                r#"{{"name":"op","hostname":"op-1","level":50,"cluster":"orders","namespace":"shop","msg":{ERROR:?},"time":1798781269000}}"#
            ),
            r#"{"name":"op","hostname":"op-1","level":30,"cluster":"orders","namespace":"shop","msg":"Reconciled"}"#,
        ),
        (
            format!(
                "{{\"level\":\"error\",\"ts\":\"2027-01-01T13:27:49+08\",\"msg\":\"\",\"name\":\"orders\",\"namespace\":\"shop\",\"error\":\"[playbook task failed]\"}}\n\n\
                --- Ansible Task StdOut ---\n\n TASK [Resize] ***\n\x1b[0;31mfatal: [localhost]: FAILED! => {{\"changed\": false, \"msg\": {ERROR:?}}}\x1b[0m\n\n------"
            ),
            r#"{"level":"info","msg":"Reconciled","namespace":"shop","name":"orders"}"#,
        ),
        (
            format!(
                "[pod/op-1/manager] 2027-01-01T05:27:49.000000000Z ERROR cannot sync shop/orders:\n[pod/op-1/manager] 2027-01-01T05:27:49.000000000Z {ERROR}"
            ),
            "[pod/op-1/manager] 2027-01-01T05:30:00.000000000Z INFO successfully reconciled shop/orders",
        ),
    ]
}

#[test]
fn every_format_gives_time_level_resource_and_count() {
    for (error, success) in formats() {
        let failing = digest(format!("{error}\n{error}\n"));
        let seen: Vec<_> = failing
            .refusals
            .iter()
            .map(|seen| (seen.about.namespace.as_deref(), seen.about.name.as_deref(), seen.count, seen.recovered))
            .collect();
        assert_eq!(seen, [(Some("shop"), Some("orders"), 2, false)], "{error}");
        assert_eq!(failing.refusals[0].last, "2027-01-01T05:27:49Z".parse().ok(), "{error}");
        let mut levels = Vec::new();
        assert!(records(error.as_bytes(), |record| levels.push(record.level())).is_ok());
        assert_eq!(levels[0], Some(Level::Error), "{error}");
        assert!(digest(format!("{error}\n{success}\n")).refusals[0].recovered, "{success}");
        assert!(
            !digest(format!("{error}\n{}\n", success.replace("orders", "carts"))).refusals[0].recovered,
            "{success}"
        );
    }
}

#[test]
fn any_other_error_is_kept_in_its_own_words_until_a_success() {
    for (error, success) in formats() {
        let error = error.replace(&format!("{ERROR:?}"), "\"disk is full\"").replace(ERROR, "disk is full");
        let failing = digest(format!("{error}\n{error}\n"));
        let seen = &failing.errors[0];
        assert_eq!((seen.about.name.as_deref(), seen.streak, seen.recovered), (Some("orders"), 2, false), "{error}");
        assert!(seen.said.contains("disk is full") && !seen.said.contains("05:27"), "{}", seen.said);
        assert!(digest(format!("{error}\n{success}\n")).errors[0].recovered, "{success}");
    }
    let crash = digest("I0101 05:27:49.000000 1 c.go:2] Starting\npanic: nil map\n\ngoroutine 1 [running]:\n");
    assert_eq!(crash.errors[0].said, "panic: nil map");
    let quoting = digest(r#"level=error msg="cannot use {\"kind\":\"Secret\",\"data\":{\"a\":\"hunter2\"}}""#);
    assert!(!quoting.errors[0].said.contains("hunter2"));
}

#[test]
fn a_step_or_the_end_of_a_failed_attempt_is_no_success() {
    let error = &formats()[3].0;
    for message in ["Successfully reconciled ConfigMap", "Reconcile finished", "not reconciled"] {
        let later = format!("time=\"2027-01-01T05:27:49Z\" level=info msg={message:?} cluster=orders namespace=shop");
        assert!(!digest(format!("{error}\n{later}\n")).refusals[0].recovered, "{message}");
    }
}

#[test]
fn a_record_below_the_level_of_an_error_is_none_whatever_it_says() {
    let allowed = formats()[10].0.replace(&format!("{ERROR:?}}}"), "\"full\"}\n...ignoring");
    for log in
        [r#"{"ts":1.5,"msg":"Error","v":2,"err":"full"}"#, r#"{"level":40,"msg":"Error","err":"full"}"#, &allowed]
    {
        assert_eq!(digest(log).errors, [], "{log}");
    }
    let both = digest("{\"level\":30,\"msg\":\"error: full\"}\n{\"level\":50,\"msg\":\"error: full\"}");
    assert_eq!(both.errors[0].count, 1);
}

#[test]
fn a_time_without_a_zone_is_placed_by_what_else_the_log_has() {
    let klog = |clock: &str| format!("E0101 {clock}.000000 1 c.go:2] {ERROR}\n");
    let zap = |time: &str| format!("{{\"level\":\"info\",\"ts\":\"2027-01-01T{time}\"}}\n");
    for log in [
        format!("2027-01-01T13:27:52.000000000+08:00 {}", klog("13:27:49")),
        format!("2027-01-01T05:27:49.000000000Z {}", klog("00:27:49")),
        zap("10:00:00+05:30") + &klog("10:57:49"),
        zap("05:20:00Z") + &klog("00:27:49") + &zap("05:30:00Z"),
        klog("13:27:49") + &zap("05:30:00Z"),
        zap("01:00:00Z") + &klog("05:27:49") + &zap("09:00:00Z"),
    ] {
        // An excerpt has no `now` but the clock's, so it is not asked for the year.
        let dated = log.replace("E0101 ", "2027/01/01 ");
        for log in [excerpt(dated.as_bytes()).unwrap_or_default(), dated, log] {
            assert_eq!(digest(&log).refusals[0].last, "2027-01-01T05:27:49Z".parse().ok(), "{log}");
        }
    }
    let (now, minute) = (Timestamp::now(), jiff::SignedDuration::from_mins(1));
    let just_saved = digest(format!("{} ERROR {ERROR}", (now + minute * (9 * 60 - 5)).strftime("%F %T")));
    assert_eq!(just_saved.end.map(|end| end.duration_until(now).as_mins()), Some(5));
}

#[test]
fn an_event_that_was_cut_short_is_counted() {
    let log = format!("{AUDIT}{}\nno event\n", AUDIT.get(..400).unwrap_or_default());
    assert_eq!(Digest::of_audit_log(log.as_bytes()).unwrap_or_default().damaged, 1);
}

#[test]
fn relapses_and_streaks_are_counted() {
    let (error, success) = &formats()[0];
    let seen = &digest([error.as_str(), success, error, success, error, error].join("\n")).refusals[0];
    assert_eq!((seen.count, seen.relapses, seen.streak, seen.recovered), (4, 2, 2, false));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let pasted = include_str!("../../../tests/data/api-errors/1.25/pod-dropped-field.txt");
    let clean = digest(pasted);
    assert_eq!(clean.refusals[0].said.fields()[0].to_string(), ".spec.os");
    let windows = format!("\u{feff}{}", pasted.replace('\n', "\r\n"));
    assert_eq!(digest(&windows), clean);
    assert_eq!(digest(windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), clean);
}

#[test]
fn records_that_differ_only_in_a_name_stay_apart() {
    let log: String = ["orders-0", "orders-1", "db1", "db2", "7", "8"]
        .map(|name| format!("ERROR {:?}\n", ERROR.replace("web", name)))
        .concat();
    assert_eq!(digest(log).refusals.len(), 6);
}

#[test]
fn a_huge_line_keeps_its_reason() {
    let line = format!(
        r#"ERROR "" is invalid: patch: Invalid value: "{}": strict decoding error: unknown field "spec.a""#,
        "x".repeat(1 << 20)
    );
    assert_eq!(digest(line).refusals[0].said.fields()[0].to_string(), ".spec.a");
}

#[test]
fn the_latest_refusals_are_kept_when_there_are_too_many() {
    let log: String = (0..=MAX_FOLDS).map(|n| format!("pods \"p{n}\" already exists\n")).collect();
    let digest = digest(log);
    assert_eq!(digest.refusals.len() + digest.forgotten, MAX_FOLDS + 1);
    assert_eq!(digest.refusals.last().and_then(|last| last.said.object.name.clone()), Some(format!("p{MAX_FOLDS}")));
}

#[test]
fn an_audit_log_gives_the_author_the_object_and_the_request() {
    let digest = Digest::of_audit_log(AUDIT.as_bytes()).unwrap_or_default();
    assert_eq!(digest.refusals.len(), AUDIT.lines().count());
    let conflict = digest.refusals.iter().rfind(|seen| matches!(seen.said.cause, RefusalKind::ApplyConflict(_)));
    let told = conflict.and_then(|seen| Some((seen.said.object.name.as_deref()?, seen.request.as_ref()?)));
    assert_eq!(
        told.map(|(name, request)| (name, request.manager.as_str(), request.body.is_some())),
        Some(("cassandra-0", "my-operator", true))
    );
}

#[test]
fn an_audited_retry_that_went_through_is_a_recovery() {
    let refused = AUDIT.lines().next().unwrap_or_default();
    let accepted = refused.replace("\"code\":422", "\"code\":200");
    let dry_run = accepted.replace("pods/cassandra-0", "pods/cassandra-0?dryRun=All");
    for (next, recovered) in [(&accepted, true), (&dry_run, false)] {
        let digest = Digest::of_audit_log(format!("{refused}\n{next}").as_bytes()).unwrap_or_default();
        assert_eq!((digest.refusals[0].recovered, digest.writes.len()), (recovered, usize::from(recovered)));
    }
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn damaged_logs_never_panic(
        (error, _) in prop::sample::select(formats()),
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..8),
    ) {
        let mut bytes = error.into_bytes();
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        prop_assert!(Digest::of_log(bytes.as_slice(), now()).is_ok());
        prop_assert!(Digest::of_audit_log(bytes.as_slice()).is_ok());
    }
}

#[test]
fn an_excerpt_has_the_same_refusals_and_no_secret_data() {
    let (error, success) = &formats()[11];
    let log = format!("INFO starting\n{error}\n{success}\n");
    assert_eq!(digest(excerpt(log.as_bytes()).unwrap_or_default()).refusals, digest(&log).refusals);

    let of_secrets = AUDIT.replace("\"resource\":\"pods\"", "\"resource\":\"secrets\"");
    for (audit, keeps_requests) in [(AUDIT, true), (&of_secrets, false)] {
        let kept = audit_excerpt(audit.as_bytes()).unwrap_or_default();
        assert_eq!(Digest::of_audit_log(kept.as_bytes()).unwrap_or_default().refusals.len(), AUDIT.lines().count());
        assert_eq!(kept.contains("requestObject"), keeps_requests);
    }

    let (patched, embedded) =
        (r#""annotations":{"patch.webhook":"hunter2"}"#, r#"{"spec":{"kind":"Secret","data":{"a":"hunter2"}}}"#);
    let event = format!(r#"{{"objectRef":{{}},"responseStatus":{{"code":422}},{patched},"requestObject":{embedded}}}"#);
    let kept = audit_excerpt(event.as_bytes()).unwrap_or_default();
    assert!(kept.contains("requestObject") && !kept.contains("hunter2"), "{kept}");
}

#[test]
fn a_password_in_a_url_is_not_quoted_and_the_last_line_is_not_kept() {
    let log =
        "2024-05-01T10:00:00Z ERROR cannot reach postgres://app:hunter2@db/x\n2024-05-01T10:09:00Z DEBUG token abc\n";
    let (whole, kept) = (digest(log), excerpt(log.as_bytes()).unwrap_or_default());
    assert!(whole.errors[0].said.ends_with("postgres://app:…@db/x"), "{:?}", whole.errors);
    assert!(!kept.contains("abc") && whole.end.is_some() && digest(&kept).end == whole.end, "{kept}");
}
