//! Cases staged on a real server. `why` must give the same answer live, on a recording and on the fixture that is made
//! of it, and stay silent on a dump of a healthy case.

use serde_json::Value;

use super::fixture::{self, DUMP, RECORDING};
use super::{FILE_FLAGS, LOG_FLAGS, check_all, chosen, why_without};
use crate::support::{Case, Plane, Run, server_minor, tests_path};

/// The cases whose answers depend most on what a server does.
const LIVE: [&str; 15] = [
    // Dry runs
    "children-not-updated",
    "immutable-volume-claim",
    "policy-denies-update",
    // Access reviews
    "rbac-after-upgrade",
    // Watches
    "fight-over-replicas",
    "merge-patch-list",
    // What a write leaves in managedFields
    "replace-drops-field",
    // Webhooks, conversion and schemas
    "webhook-that-only-a-call-shows",
    "dead-conversion-webhook",
    "crd-schema-drift",
    // Helm
    "crd-behind-helm-release",
    // Healthy look-alikes
    "healthy-at-work",
    "healthy-refusals-overcome",
    "healthy-release",
    "healthy-webhooks-out-of-the-way",
];

#[test]
fn why_names_the_cause_on_a_real_server() {
    let all = std::fs::read_dir(tests_path("cases")).unwrap().flatten();
    assert_eq!(all.filter(|entry| LIVE.iter().any(|name| entry.file_name() == *name)).count(), LIVE.len());
    check_all(&chosen(|name| LIVE.contains(&name)), |case| {
        if server_minor() < case.min_minor {
            println!("{}: not run: it needs Kubernetes 1.{}", case.name, case.min_minor);
            return Ok(());
        }
        // One is enough to show that fixtures can still be made.
        stage(case, case.name == LIVE[0]).map(drop)
    });
}

#[test]
#[ignore = "it rewrites the fixtures: run tests/bin/record-cases"]
fn record_the_fixtures_again() {
    check_all(&chosen(|_| true), |case| {
        for (name, packed) in stage(case, true)? {
            std::fs::write(tests_path("cases").join(&case.name).join(name), packed).unwrap();
        }
        println!("{}: recorded", case.name);
        Ok(())
    });
}

/// Gives the files of the case's fixture, if one is asked for.
fn stage(case: &Case, makes_fixture: bool) -> Result<Vec<(&'static str, Vec<u8>)>, String> {
    let plane = Plane::fresh();
    let admin = case.stage(&plane);
    let _during = case.during(&admin);
    let value_of = |flag: &str| case.args.windows(2).find(|pair| pair[0] == flag);
    let watch = value_of("--watch-for");
    let moment = if watch.is_some() { "" } else { "--watch-for 0" };
    let recorder = admin.command("record asked.gz").words(moment).args(&case.args).spawn();
    let shared = LOG_FLAGS.into_iter().filter_map(value_of).chain(watch).flatten();
    let whole_recorder = makes_fixture.then(|| admin.command("record whole.gz -A").words(moment).args(shared).spawn());
    let live = admin.command("why -o json").args(&case.args).run();
    let recorded = recorder.wait();
    if let Some(recorder) = whole_recorder {
        recorder.wait().ok();
    }
    case.judge(&live).map_err(|shortfall| format!("{shortfall}\n{live}"))?;
    if recorded.stderr.contains("disagree") {
        return Err(format!("the recording does not replay what its recorder found\n{recorded}"));
    }

    let agrees = |archive: &str| {
        let replayed = admin.offline_on(archive, &format!("{} -o json", why_without(case, &FILE_FLAGS)));
        case.judge(&replayed).map_err(|shortfall| format!("{archive}: {shortfall}\n{recorded}\n{replayed}"))?;
        // Two watchers of a moving cluster do not see quite the same changes.
        if watch.is_none() && alarms(&replayed) != alarms(&live) {
            return Err(format!("{archive} has other findings\n{live}\n{replayed}"));
        }
        Ok(())
    };
    agrees("asked.gz")?;
    if !makes_fixture && !case.is_healthy() {
        return Ok(Vec::new());
    }

    let kinds = admin.kubectl("api-resources --verbs list -o name").stdout.replace('\n', ",");
    let dump = admin.kubectl(&format!("get {} -A -o json --show-managed-fields", kinds.trim_end_matches(',')));
    admin.write("dump.json", &dump.stdout);
    // A dump has no history and no dry runs, and cannot show what is absent, so it need not show a failure's cause.
    // Only a server can tell that a logged refusal has been overcome since.
    let unread: &[&str] = if case.is_healthy() { &LOG_FLAGS } else { &[] };
    let dumped = admin.offline_on("dump.json", &format!("{} -o json", why_without(case, unread)));
    match case.judge(&dumped) {
        Err(shortfall) if case.is_healthy() => return Err(format!("dumped: {shortfall}\n{dumped}")),
        Err(shortfall) => println!("{}: on a dump: {shortfall}", case.name),
        Ok(()) => {}
    }
    if !makes_fixture {
        return Ok(Vec::new());
    }

    let (dump, read) = (dump.json(), |name: &str| fixture::unpack(&std::fs::read(admin.home().join(name)).unwrap()));
    let mut texts = vec![(RECORDING, fixture::recording(&read("asked.gz"), &read("whole.gz"), &dump))];
    if case.is_healthy() {
        texts.push((DUMP, fixture::dump(&dump)));
    }
    let mut files = Vec::new();
    for (name, text) in texts {
        fixture::ensure_shareable(&text)?;
        files.push((name, fixture::pack(&text)));
    }
    admin.write(RECORDING, &files[0].1);
    agrees(RECORDING)?;
    Ok(files)
}

/// Each warning and error, without the texts, which give ages.
fn alarms(run: &Run) -> Vec<[Value; 6]> {
    let report = run.json();
    let alarms = report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] != "info");
    alarms
        .map(|finding| {
            ["code", "severity", "certainty", "object", "fields", "managers"].map(|key| finding[key].clone())
        })
        .collect()
}
