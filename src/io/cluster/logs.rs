//! Reading the end of a container's log, and following it.

use std::time::Duration;

use jiff::Timestamp;

use super::Cluster;
use super::driver::{Outbox, Upkeep};
use super::http::HttpRequest;
use crate::analysis::store::{Failure, FailureKind, LogSource, Resource, StoreEvent};
use crate::model::object::secret::LogScrubber;

const TAIL_LINES: &str = "5000";
const MAX_LINE: usize = 256 << 10;

pub(super) async fn run(cluster: Cluster, source: LogSource, mut upkeep: Upkeep, out: Outbox) {
    let mut reader =
        LogFollower { cluster, source, out, newest: None, started: false, scrubber: LogScrubber::default() };
    let mut quiet = 0;
    loop {
        let (following, newest) = (reader.started, reader.newest);
        let read = if following { reader.read().await } else { reader.cluster.clone().in_turn(reader.read()).await };
        // The log of a container that has stopped ends at once, every time.
        quiet = if following && reader.newest == newest { 4.min(quiet + 1) } else { 0 };
        let pause = match read {
            Ok(()) if reader.source.previous => 60,
            Ok(()) if following => 2 << quiet,
            Ok(()) => 0,
            Err(failure) if following && failure.kind == FailureKind::Slow => 0,
            Err(failure) => {
                reader.out.send(StoreEvent::LogFailed { source: reader.source.clone(), failure }).await;
                15
            }
        };
        upkeep.until_live().await;
        tokio::time::sleep(Duration::from_secs(pause)).await;
        reader.started &= !reader.source.previous;
    }
}

struct LogFollower {
    cluster: Cluster,
    source: LogSource,
    out: Outbox,
    newest: Option<Timestamp>,
    started: bool,
    scrubber: LogScrubber,
}

impl LogFollower {
    /// Reads the tail at first, and from then on follows.
    async fn read(&mut self) -> Result<(), Failure> {
        let LogSource { namespace, pod, container, previous } = &self.source;
        let path = format!("/api/v1/namespaces/{}/pods/{}/log", Resource::escape(namespace), Resource::escape(pod));
        let mut request =
            HttpRequest::get(path).accepting("*/*").with("container", container).with("timestamps", "true");
        request = request.with("previous", &previous.to_string()).with("tailLines", TAIL_LINES);
        if !self.started {
            let text = self.cluster.send(&request).await?.bytes().await?;
            self.deliver(&text, None).await;
            return Ok(());
        }
        // sinceTime has whole seconds only, so the lines that we have may come again.
        let seen = self.newest;
        if let Some(time) = seen {
            request = request.with("sinceTime", &format!("{time:.0}"));
        }
        let mut response = self.cluster.send(&request.with("follow", "true").streaming()).await?;
        let mut pending = Vec::new();
        while let Some(chunk) = response.chunk_within(Duration::from_secs(60)).await? {
            pending.extend_from_slice(&chunk);
            let whole = memchr::memrchr(b'\n', &pending).map_or(0, |at| at + 1);
            let unfinished = pending.split_off(whole);
            self.deliver(&std::mem::replace(&mut pending, unfinished), seen).await;
            pending.truncate(MAX_LINE);
        }
        Ok(())
    }

    async fn deliver(&mut self, lines: &[u8], seen: Option<Timestamp>) {
        let mut text = String::new();
        for line in String::from_utf8_lossy(lines).lines() {
            let time = line.split_once(' ').and_then(|(time, _)| time.parse().ok());
            if seen.is_none() || time.is_none() || time > seen {
                self.newest = self.newest.max(time);
                text.push_str(&self.scrubber.line(line));
                text.push('\n');
            }
        }
        if !text.is_empty() || !self.started {
            let first = !std::mem::replace(&mut self.started, true);
            self.out.send(StoreEvent::LogText { source: self.source.clone(), text: text.into(), first }).await;
        }
    }
}
