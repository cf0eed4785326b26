//! Where dumps keep containers' logs.

use std::collections::BTreeMap;
use std::sync::Arc;

use memchr::memmem;

use crate::analysis::store::LogSource;
use crate::model::object::secret::LogScrubber;

/// How much of the end of each log is kept. A dump may have thousands.
pub(super) const MAX_BYTES: usize = 1 << 20;

const START: &str = "==== START logs for container ";

/// must-gather: `NAMESPACE/pods/POD/CONTAINER/CONTAINER/logs/current.log`, or `previous.log`.
/// A support bundle: `pods/logs/NAMESPACE/POD/CONTAINER.log`, or `CONTAINER-previous.log`.
pub(super) fn gathered(path: &[String]) -> Option<LogSource> {
    if let [.., pods, logs, namespace, pod, file] = path
        && pods == "pods"
        && logs == "logs"
    {
        let name = file.strip_suffix(".log")?;
        let (container, previous) = name.strip_suffix("-previous").map_or((name, false), |container| (container, true));
        return Some(LogSource {
            namespace: namespace.as_str().into(),
            pod: pod.as_str().into(),
            container: container.into(),
            previous,
        });
    }
    let [.., namespace, pods, pod, _, container, logs, file] = path else { return None };
    let previous = file == "previous.log";
    (pods == "pods" && logs == "logs" && (previous || file == "current.log")).then(|| LogSource {
        namespace: namespace.as_str().into(),
        pod: pod.as_str().into(),
        container: container.as_str().into(),
        previous,
    })
}

/// The last whole lines, with Secret values masked.
pub(super) fn tail(log: &[u8]) -> Arc<str> {
    let end = log.split_at(log.len().saturating_sub(MAX_BYTES)).1;
    let partial = memchr::memchr(b'\n', end).filter(|_| end.len() == MAX_BYTES).map_or(0, |at| at + 1);
    let text = String::from_utf8_lossy(end.split_at(partial).1);
    let mut scrubber = LogScrubber::default();
    text.lines().map(|line| scrubber.line(line) + "\n").collect::<String>().into()
}

/// Parts `cluster-info dump`'s output into the stretches that hold objects, and the logs between them.
pub(super) fn separate(mut rest: &[u8]) -> (Vec<&[u8]>, BTreeMap<LogSource, Arc<str>>) {
    let (mut parts, mut logs) = (Vec::new(), BTreeMap::new());
    let starts_line = |text: &[u8], at: usize| text.split_at(at).0.last().is_none_or(|before| *before == b'\n');
    while let Some(at) = memmem::find_iter(rest, START).find(|at| starts_line(rest, *at)) {
        let (objects, section) = rest.split_at(at);
        parts.push(objects);
        let (title, body) = split_line(section);
        let title = String::from_utf8_lossy(title);
        let last_line = title.trim_end().replacen("START", "END", 1);
        let (log, after) = body.split_at(memmem::find(body, last_line.as_bytes()).unwrap_or(body.len()));
        // kubectl puts its own complaint where a log could not be read.
        let is_log = !log.starts_with(b"Request log error: ");
        logs.extend(titled(&title).filter(|_| is_log).map(|source| (source, tail(log))));
        rest = split_line(after).1;
    }
    parts.push(rest);
    (parts, logs)
}

fn split_line(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(memchr::memchr(b'\n', text).map_or(text.len(), |at| at + 1))
}

fn titled(title: &str) -> Option<LogSource> {
    let (container, pod) = title.trim_end().strip_prefix(START)?.strip_suffix(" ====")?.split_once(" of pod ")?;
    let (namespace, pod) = pod.split_once('/')?;
    Some(LogSource { namespace: namespace.into(), pod: pod.into(), container: container.into(), previous: false })
}
