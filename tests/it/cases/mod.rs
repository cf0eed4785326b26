//! Every folder in `tests/cases` is an operator failure, or a healthy look-alike, with the answer that `why` must give.
//! All are replayed from their stored fixtures, and a few are staged on a real server too.
//! `CASES=word,word` runs only those whose names contain one of the words.

mod agreement;
mod fixture;
mod replayed;
mod staged;

use std::sync::Mutex;

use crate::support::{Case, tests_path};

/// The cases that `CASES` asks for, or else those that pass `by_default`.
fn chosen(by_default: impl Fn(&str) -> bool) -> Vec<Case> {
    let filter = std::env::var("CASES").unwrap_or_default();
    let folders = std::fs::read_dir(tests_path("cases")).unwrap().flatten().filter(|entry| entry.path().is_dir());
    let mut names: Vec<_> = folders.map(|entry| entry.file_name().into_string().unwrap()).collect();
    if filter.is_empty() {
        names.retain(|name| by_default(name));
    } else {
        names.retain(|name| filter.split(',').any(|word| name.contains(word)));
    }
    names.sort();
    assert!(!names.is_empty(), "no case matches {filter}");
    names.iter().map(|name| Case::named(name)).collect()
}

/// Tries every case, as many at once as tests run at once, and then reports all that failed.
fn check_all(cases: &[Case], check: impl Fn(&Case) -> Result<(), String> + Sync) {
    let (queue, failures) = (Mutex::new(cases.iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    let work = || {
        while let Some(case) = next() {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(case)));
            if let Err(shortfall) = outcome.unwrap_or_else(|_| Err("failed, as printed above".into())) {
                println!("{}: {shortfall}", case.name);
                failures.lock().unwrap().push(case.name.as_str());
            }
        }
    };
    let workers = match std::env::var("RUST_TEST_THREADS") {
        Ok(count) => count.parse().unwrap(),
        Err(_) => std::thread::available_parallelism().unwrap().get().min(8),
    };
    std::thread::scope(|threads| {
        for _ in 0..workers {
            threads.spawn(work);
        }
    });
    let mut failures = failures.into_inner().unwrap();
    failures.sort();
    assert!(failures.is_empty(), "{} of {} cases failed: {}", failures.len(), cases.len(), failures.join(","));
}

const LOG_FLAGS: [&str; 2] = ["--logs", "--audit-log"];
/// A recording carries these files, and stands in for their flags.
const FILE_FLAGS: [&str; 4] = ["--logs", "--audit-log", "-f", "-k"];

/// The case's command, less these flags and their values.
fn why_without(case: &Case, flags: &[&str]) -> String {
    let is_dropped = |at: usize| flags.contains(&case.args[at].as_str());
    let kept = (0..case.args.len()).filter(|at| !is_dropped(*at) && !is_dropped(at.saturating_sub(1)));
    format!("why {}", shlex::try_join(kept.map(|at| case.args[at].as_str())).unwrap()).trim_end().to_owned()
}
