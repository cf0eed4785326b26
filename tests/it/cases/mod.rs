//! Every folder in `tests/cases` is an operator failure, or a healthy look-alike, with the answer that `why` must give.
//! It must give it on a recording too, and stay silent on a dump of a healthy case.
//! `CASES=word,word` runs only those whose names contain one of the words.

use std::sync::Mutex;

use serde_json::Value;

use crate::support::{Case, Plane, Run, server_minor, tests_path};

#[test]
fn why_names_the_cause_of_every_case() {
    let filter = std::env::var("CASES").unwrap_or_default();
    let folders = std::fs::read_dir(tests_path("cases")).unwrap().flatten().filter(|entry| entry.path().is_dir());
    let mut names: Vec<_> = folders.map(|entry| entry.file_name().into_string().unwrap()).collect();
    names.retain(|name| filter.split(',').any(|word| name.contains(word)));
    names.sort();
    assert!(!names.is_empty(), "no case matches {filter}");

    let (queue, failures) = (Mutex::new(names.iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    let work = || {
        while let Some(name) = next() {
            let outcome = std::panic::catch_unwind(|| attempt(&Case::named(name)));
            match outcome.unwrap_or_else(|_| Err("the case itself failed, as printed above".into())) {
                Ok(verdict) => println!("{name}: {verdict}"),
                Err(shortfall) => failures.lock().unwrap().push(format!("{name}: {shortfall}")),
            }
        }
    };
    std::thread::scope(|threads| {
        threads.spawn(work);
        work();
    });
    let failures = failures.into_inner().unwrap();
    assert!(failures.is_empty(), "{} of {} cases failed:\n{}", failures.len(), names.len(), failures.join("\n"));
}

fn attempt(case: &Case) -> Result<String, String> {
    if server_minor() < case.min_minor {
        return Ok(format!("not run: it needs Kubernetes 1.{}", case.min_minor));
    }
    let plane = Plane::fresh();
    let admin = case.stage(&plane);
    let _during = case.during(&admin);
    let watches = case.args.iter().any(|word| word == "--watch-for");
    let moment = if watches { "" } else { "--watch-for 0" };
    let recorder = admin.command("record recording.gz").words(moment).args(&case.args).spawn();
    let live = admin.command("why -o json").args(&case.args).run();
    let recorded = recorder.wait();
    case.judge(&live).map_err(|shortfall| format!("{shortfall}\n{live}"))?;

    // A recording carries its files. Only where nothing else is named is `-f` itself the question.
    let names_resource = case.args.first().is_some_and(|word| !word.starts_with('-'));
    let carried = ["--logs", "--audit-log", "-f", "-k"];
    let replayed = admin.offline_on("recording.gz", &why_without(case, &carried[..if names_resource { 4 } else { 2 }]));
    case.judge(&replayed).map_err(|shortfall| format!("recorded: {shortfall}\n{recorded}\n{replayed}"))?;
    if recorded.stderr.contains("disagree") {
        return Err(format!("the recording does not replay what its recorder found\n{recorded}"));
    }
    // Two watchers of a moving cluster do not see quite the same changes.
    if !watches && alarms(&replayed) != alarms(&live) {
        return Err(format!("the recording has other findings\n{live}\n{replayed}"));
    }

    let kinds = admin.kubectl("api-resources --verbs list -o name").stdout.replace('\n', ",");
    let dump = admin.kubectl(&format!("get {} -A -o json --show-managed-fields", kinds.trim_end_matches(',')));
    admin.write("dump.json", dump.stdout);
    // Only a server can tell that a logged refusal has been overcome since.
    let dumped =
        admin.offline_on("dump.json", &why_without(case, if case.codes.is_empty() { &carried[..2] } else { &[] }));
    if case.codes.is_empty() {
        case.judge(&dumped).map_err(|shortfall| format!("dumped: {shortfall}\n{dumped}"))?;
    }
    // A dump has no history and no dry runs, and cannot show what is absent.
    Ok(case.judge(&dumped).map_or_else(|shortfall| format!("holds; on a dump: {shortfall}"), |()| "holds".into()))
}

/// The case's command, less these flags and their values.
fn why_without(case: &Case, flags: &[&str]) -> String {
    let is_dropped = |at: usize| flags.contains(&case.args[at].as_str());
    let kept = (0..case.args.len()).filter(|at| !is_dropped(*at) && !is_dropped(at.saturating_sub(1)));
    format!("why -o json {}", shlex::try_join(kept.map(|at| case.args[at].as_str())).unwrap())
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
