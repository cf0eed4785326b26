//! A walk through the UI that compares each screen on the way with its snapshot.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::Regex;

use crate::support::{Terminal, tests_path};

/// The UI does not say when it has finished. A screen that is not the stored one is final once the program has had
/// nothing to do for longer than its workers ever rest, so only a failing test waits for this.
const LONGEST_REST: Duration = Duration::from_secs(11);
/// In its place when screens are expected to differ.
const USUAL_REST: Duration = Duration::from_secs(2);
const PLACEHOLDERS: [&str; 5] = ["Looking for", "Still reading", "Loading…", "◌ loading", "Asking the server"];

/// A control plane's port differs from run to run.
static SERVER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"127\.0\.0\.1:[0-9]{5}").unwrap());

pub struct Tour {
    pub ui: Terminal,
    folder: PathBuf,
    differing: Vec<&'static str>,
}

/// Walks at 80x24 and at 120x35, and then reports every screen that differs.
pub fn at_both_sizes(start: impl Fn(u16, u16) -> Terminal + Sync, walk: impl Fn(&mut Tour) + Sync) {
    let tour = |columns, rows| {
        let size = format!("{columns}x{rows}");
        let mut tour = Tour { ui: start(columns, rows), folder: tests_path("screens").join(&size), differing: vec![] };
        walk(&mut tour);
        tour.differing.iter().map(|name| format!("{size}/{name}")).collect::<Vec<_>>()
    };
    let differing = std::thread::scope(|threads| {
        let small = threads.spawn(|| tour(80, 24));
        [tour(120, 35), small.join().unwrap()].concat()
    });
    assert!(differing.is_empty(), "these screens differ, as printed above: {}", differing.join(", "));
}

impl Tour {
    /// Types the keys, and checks the screen that they lead to.
    #[track_caller]
    pub fn see(&mut self, keys: &str, name: &'static str) -> &mut Self {
        let stored = insta::Snapshot::from_file(&self.folder.join(format!("{name}.snap"))).ok();
        let stored = stored.and_then(|snapshot| Some(snapshot.as_text()?.to_string()));
        let is_updating = std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always");
        let rest = if is_updating || !self.differing.is_empty() { USUAL_REST } else { LONGEST_REST };
        let (mut shown, mut idle, mut looked) = (String::new(), Duration::ZERO, Instant::now());
        self.ui.keys(keys).wait_until(&format!("{name} come to rest"), |screen| {
            let screen = screen.lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
            let screen = SERVER.replace_all(&screen, "127.0.0.1:#####").into_owned();
            if screen != shown || PLACEHOLDERS.iter().any(|text| screen.contains(text)) {
                idle = Duration::ZERO;
            } else if !is_working(self.ui.pid()) {
                idle += looked.elapsed();
            }
            (shown, looked) = (screen, Instant::now());
            stored.as_deref().is_some_and(|stored| stored.trim() == shown.trim()) || idle > rest
        });
        let compare = || {
            insta::with_settings!({snapshot_path => &self.folder, prepend_module_to_snapshot => false, omit_expression => true}, {
                insta::assert_snapshot!(name, shown);
            });
        };
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(compare)).is_err() {
            self.differing.push(name);
        }
        self
    }
}

/// Whether a thread of the process is running, or waiting for a core or the disk.
fn is_working(pid: u32) -> bool {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let mut states = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("stat")).ok());
    states.any(|stat| stat.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with(['R', 'D'])))
}
