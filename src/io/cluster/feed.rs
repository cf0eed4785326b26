//! Keeping one query's objects current: list, watch from there, and recover.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep};

use super::Cluster;
use super::driver::{Outbox, SWEEP, Upkeep};
use super::list::{Listed, Route};
use super::split::MAX_ITEM;
use super::watch_batching::WatchBatching;
use crate::analysis::store::{Failure, FailureKind, Pace, Query, QueryFilter, StoreEvent};
use crate::model::object::{Detail, GroupKind, text};

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

/// The server sends no heartbeat, but it ends each watch on time. One that outlasts that by the
/// grace period is on a dead connection.
const WATCH_SECONDS: u64 = 20;
const GRACE: Duration = Duration::from_secs(5);
/// Most kinds have no object in the whole cluster, and seldom get one.
const SWEEP_OF_UNUSED: Duration = Duration::from_secs(75);

enum FeedPhase {
    List,
    /// `proven` once a watch of this list has been accepted.
    Watch {
        route: Route,
        from: String,
        proven: bool,
    },
}

pub(super) async fn run(cluster: Cluster, query: Query, is_awaited: bool, mut upkeep: Upkeep, out: Outbox) {
    if is_awaited {
        cluster.peek(&query, &out).await;
    }
    let mut step = FeedPhase::List;
    let (mut failures, mut sweep) = (0u32, SWEEP);
    loop {
        let outcome = match step {
            FeedPhase::List => match cluster.in_turn(cluster.list(&query, &out)).await {
                Ok(Listed { route, resource_version: Some(from), is_empty }) => {
                    let is_unused = is_empty && query.namespace.is_none() && query.filter == QueryFilter::All;
                    sweep = if is_unused { SWEEP_OF_UNUSED } else { SWEEP };
                    Ok(FeedPhase::Watch { route, from, proven: false })
                }
                Ok(_) => Ok(rest(&mut upkeep, SWEEP / 5).await),
                Err(failure) => Err((failure, FeedPhase::List)),
            },
            FeedPhase::Watch { route, from, proven } => {
                let mut watch = Watch { route, from, proven, stale: failures > 0 };
                if upkeep.pace() != Some(Pace::Watch) && !upkeep.until_watched(sweep).await {
                    failures = 0;
                    step = FeedPhase::List;
                    continue;
                }
                let started = Instant::now();
                let ended = watch.follow(&cluster, &out).await;
                if started.elapsed() > GRACE && !watch.stale {
                    failures = 0;
                }
                let again = FeedPhase::Watch { route: watch.route, from: watch.from, proven: watch.proven };
                match ended {
                    Ok(()) => {
                        // A proxy that closes every watch at once must not make a busy loop.
                        tokio::time::sleep_until(started + Duration::from_millis(500)).await;
                        Ok(again)
                    }
                    // A user who may list but not watch is served by listing again.
                    Err(failure) if failure.kind == FailureKind::Forbidden && !watch.proven => {
                        Ok(rest(&mut upkeep, SWEEP / 2).await)
                    }
                    Err(failure) if matches!(failure.kind, FailureKind::Slow | FailureKind::Unreachable) => {
                        Err((failure, again))
                    }
                    Err(failure) if failure.kind == FailureKind::Throttled && failures < 3 => Err((failure, again)),
                    Err(failure) => Err((failure, FeedPhase::List)),
                }
            }
        };
        step = match outcome {
            Ok(next) => next,
            Err((failure, next)) => {
                let pause = backoff(&failure, failures, upkeep.pace());
                failures = failures.saturating_add(1);
                if failure.kind == FailureKind::NotFound {
                    out.kinds_may_have_changed();
                }
                out.send(StoreEvent::Failed { query: query.clone(), failure }).await;
                rest(&mut upkeep, pause).await;
                next
            }
        };
    }
}

async fn rest(upkeep: &mut Upkeep, pause: Duration) -> FeedPhase {
    upkeep.until_live().await;
    sleep(pause).await;
    FeedPhase::List
}

fn backoff(failure: &Failure, failures: u32, pace: Option<Pace>) -> Duration {
    let longest = match (failure.kind, pace) {
        (FailureKind::Unreachable, _) => Duration::from_secs(4),
        (_, Some(Pace::Watch)) => Duration::from_secs(10),
        _ => SWEEP,
    };
    let shortest = match failure.kind {
        FailureKind::Forbidden => Duration::from_secs(10),
        FailureKind::Unreachable | FailureKind::Gone => Duration::from_millis(100),
        _ => Duration::from_secs(1),
    };
    shortest.saturating_mul(1 << failures.min(8)).min(longest)
}

struct Watch {
    route: Route,
    from: String,
    proven: bool,
    stale: bool,
}

#[derive(Deserialize)]
struct WatchMessage<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Watch {
    /// Follows one watch request to its end.
    async fn follow(&mut self, cluster: &Cluster, out: &Outbox) -> Result<(), Failure> {
        let mut request = self.route.request().streaming().with("watch", "true").with("allowWatchBookmarks", "true");
        request = request.with("resourceVersion", &self.from).with("timeoutSeconds", &WATCH_SECONDS.to_string());
        if self.route.query.detail == Detail::Metadata {
            request = request.accepting(METADATA);
        }
        let due = Instant::now() + Duration::from_secs(WATCH_SECONDS);
        let mut response = cluster.send(&request).await?;
        self.proven = true;
        if std::mem::take(&mut self.stale) {
            out.send(StoreEvent::Resumed { query: self.route.query.clone() }).await;
        }
        let (mut pending, mut trickle) = (Vec::new(), WatchBatching::default());
        loop {
            let asked = Instant::now();
            let chunk = response.chunk_within(due.saturating_duration_since(asked) + GRACE).await;
            let waited = asked.elapsed();
            let Some(chunk) = chunk.inspect_err(|_| cluster.0.link.drop_connections())? else { return Ok(()) };
            for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                pending.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    self.take(&std::mem::take(&mut pending), out).await?;
                } else if pending.len() > MAX_ITEM {
                    return Err(Failure::new(FailureKind::Broken, "a watch event is larger than 32 MiB"));
                }
            }
            if pending.is_empty()
                && let Some(rest) = trickle.rest_after(waited)
            {
                sleep(rest).await;
            }
        }
    }

    async fn take(&mut self, line: &[u8], out: &Outbox) -> Result<(), Failure> {
        let message: WatchMessage =
            serde_json::from_slice(line).map_err(|_| Failure::new(FailureKind::Broken, "a watch event is not JSON"))?;
        let json = message.object.get();
        let loosely = || serde_json::from_str::<Value>(json).unwrap_or_default();
        match message.kind {
            "BOOKMARK" => text(&loosely()["metadata"]["resourceVersion"]).clone_into(&mut self.from),
            "ERROR" => {
                let code = loosely()["code"].as_u64().and_then(|code| code.try_into().ok());
                return Err(Failure::from_answer(code.unwrap_or(500), json.as_bytes()));
            }
            kind => {
                let (query, object) = (self.route.query.clone(), self.route.decode(json.as_bytes())?);
                self.from = object.resource_version.to_string();
                if query.kind == GroupKind::crd() {
                    out.kinds_may_have_changed();
                }
                out.send(if kind == "DELETED" {
                    StoreEvent::Deleted { query, object }
                } else {
                    StoreEvent::Changed { query, object }
                })
                .await;
            }
        }
        Ok(())
    }
}
