//! Requests and answers: deadlines, logging in again, and retrying reads that were throttled.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, RETRY_AFTER, WARNING};
use http::{HeaderValue, Method, StatusCode};
use http_body_util::BodyExt;
use jiff::Timestamp;
use serde_json::Value;

use super::connect::{Chosen, Endpoint, Transport, root_cause};
use super::{Cluster, Flags};
use crate::analysis::store::{Failure, FailureKind, Resource};

const PATIENCE: Duration = Duration::from_secs(10);
/// Far above the largest OpenAPI document. Lists are streamed and have no such limit.
const MAX_BODY: usize = 128 << 20;

static TRACE: OnceLock<fn(&str)> = OnceLock::new();

/// From now on, `show` is given a line for each request. No line has a header or a body.
pub fn trace_requests(show: fn(&str)) {
    TRACE.get_or_init(|| show);
}

#[derive(Clone)]
pub(super) struct HttpRequest {
    method: Method,
    url: String,
    accept: &'static str,
    body: Option<(&'static str, Bytes)>,
    streaming: bool,
    patience: Option<Duration>,
}

impl HttpRequest {
    pub fn new(method: Method, path: impl Into<String>) -> Self {
        Self { method, url: path.into(), accept: "application/json", body: None, streaming: false, patience: None }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path)
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        let joint = if self.url.contains('?') { '&' } else { '?' };
        self.url = format!("{}{joint}{name}={}", self.url, Resource::escape(value));
        self
    }

    pub fn accepting(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    pub fn body(self, content_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self { body: Some((content_type, body.into())), ..self }
    }

    /// For watches and followed logs, which must not be compressed: only a first gzip member is decoded.
    pub fn streaming(self) -> Self {
        Self { streaming: true, ..self }
    }

    /// Waits at least this long for the answer, as for a write that webhooks may hold up.
    pub fn patient(self, patience: Duration) -> Self {
        Self { patience: Some(patience), ..self }
    }

    fn is_dry_run(&self) -> bool {
        self.url.split(['?', '&']).any(|parameter| parameter == "dryRun=All")
    }

    fn build(&self, url: &str) -> Result<http::Request<kube::client::Body>, Failure> {
        let mut request = http::Request::builder().method(&self.method).uri(url).header(ACCEPT, self.accept);
        if self.streaming {
            request = request.header(ACCEPT_ENCODING, "identity");
        }
        let built = match &self.body {
            Some((content_type, body)) => request.header(CONTENT_TYPE, *content_type).body(body.clone().into()),
            None => request.body(kube::client::Body::empty()),
        };
        built.map_err(|error| Failure::new(FailureKind::Refused, format!("cannot make the request: {error}")))
    }
}

/// A successful answer whose body is still to be read.
pub(super) struct Response {
    inner: http::Response<kube::client::Body>,
    patience: Duration,
}

impl Response {
    pub fn warnings(&self) -> Vec<String> {
        let read = |header: &HeaderValue| {
            let header = String::from_utf8_lossy(header.as_bytes());
            let quoted = header.splitn(3, ' ').nth(2)?;
            let text = serde_json::from_str(quoted).unwrap_or_else(|_| quoted.trim_matches('"').to_owned());
            Some(crate::model::object::secret::scrub(&text).into_owned())
        };
        self.inner.headers().get_all(WARNING).iter().filter_map(read).collect()
    }

    /// The next piece of the body, or none at its end.
    pub async fn chunk_within(&mut self, patience: Duration) -> Result<Option<Bytes>, Failure> {
        loop {
            match tokio::time::timeout(patience, self.inner.body_mut().frame()).await.map_err(|_| slow(patience))? {
                None => return Ok(None),
                Some(Err(error)) => return Err(unreachable(&error)),
                Some(Ok(frame)) => match frame.into_data() {
                    Ok(data) => return Ok(Some(data)),
                    Err(_trailers) => {}
                },
            }
        }
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Failure> {
        self.chunk_within(self.patience).await
    }

    pub async fn bytes(mut self) -> Result<Vec<u8>, Failure> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_BODY {
                return Err(Failure::new(FailureKind::Broken, "the answer is larger than 128 MiB"));
            }
        }
        Ok(body)
    }

    /// The body, with any Secret values in it.
    pub async fn json(self) -> Result<Value, Failure> {
        serde_json::from_slice(&self.bytes().await?)
            .map_err(|_| Failure::new(FailureKind::Broken, "the answer is not JSON"))
    }
}

fn slow(patience: Duration) -> Failure {
    Failure::new(FailureKind::Slow, format!("no answer in {:.0} s", patience.as_secs_f32()))
}

fn unreachable(error: &(dyn std::error::Error + 'static)) -> Failure {
    Failure::new(FailureKind::Unreachable, root_cause(error))
}

struct LoggedIn {
    transport: Transport,
    endpoint: Endpoint,
    expires: Option<Timestamp>,
    /// When the connections were last thrown away.
    built: Instant,
}

impl LoggedIn {
    async fn log_in(chosen: Chosen, interactive: bool) -> anyhow::Result<Self> {
        let (endpoint, expires) = tokio::task::spawn_blocking(move || chosen.log_in(interactive)).await??;
        Ok(Self { transport: Transport::new(&endpoint)?, endpoint, expires, built: Instant::now() })
    }
}

pub(super) struct Connection {
    flags: Flags,
    server: String,
    session: Mutex<LoggedIn>,
    /// When a login was last tried. Held while one runs.
    login: tokio::sync::Mutex<Option<Instant>>,
}

impl Connection {
    pub async fn open(flags: &Flags, chosen: Chosen, interactive: bool) -> anyhow::Result<Self> {
        let flags = flags.pinned(&chosen);
        Ok(Self {
            flags,
            server: chosen.server.to_string(),
            session: Mutex::new(LoggedIn::log_in(chosen, interactive).await?),
            login: Default::default(),
        })
    }

    pub fn flags(&self) -> &Flags {
        &self.flags
    }

    pub fn server(&self) -> &str {
        &self.server
    }

    pub fn proxy(&self) -> Option<String> {
        self.session().endpoint.proxy.as_ref().map(ToString::to_string)
    }

    fn session(&self) -> MutexGuard<'_, LoggedIn> {
        self.session.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads the kubeconfig again, since a login in another terminal leaves its token there.
    async fn log_in_again(&self) {
        let mut tried = self.login.lock().await;
        if tried.is_some_and(|at| at.elapsed() < Duration::from_secs(3)) {
            return;
        }
        if let Some(chosen) = Chosen::by(&self.flags).ok().filter(|chosen| chosen.server.to_string() == self.server)
            && let Ok(Ok(new)) = tokio::time::timeout(PATIENCE * 2, LoggedIn::log_in(chosen, false)).await
        {
            let mut session = self.session();
            if session.endpoint == new.endpoint {
                session.expires = new.expires;
            } else {
                *session = new;
            }
        }
        *tried = Some(Instant::now());
    }

    /// When one connection has gone silent, the idle ones beside it usually have too.
    pub fn drop_connections(&self) {
        let mut session = self.session();
        if session.built.elapsed() > Duration::from_secs(2)
            && let Ok(transport) = Transport::new(&session.endpoint)
        {
            (session.transport, session.built) = (transport, Instant::now());
        }
    }

    async fn exchange(&self, request: &HttpRequest) -> Result<Response, (Failure, Duration)> {
        let asked =
            self.flags.request_timeout.map(|limit| if limit.is_zero() { Duration::from_secs(86_400) } else { limit });
        let patience = asked.unwrap_or(PATIENCE.max(request.patience.unwrap_or_default()));
        let transport = self.session().transport.clone();
        let at_once = |failure| (failure, Duration::ZERO);
        let (url, started) = (format!("{}{}", self.server, request.url), Instant::now());
        let sent = tokio::time::timeout(patience, transport.send(request.build(&url).map_err(at_once)?)).await;
        if let Some(show) = TRACE.get() {
            let outcome = if let Ok(Ok(answer)) = &sent { answer.status().to_string() } else { "no answer".to_owned() };
            show(&format!("{} {url}: {outcome} in {} ms", request.method, started.elapsed().as_millis()));
        }
        let inner = sent.map_err(|_| at_once(slow(patience))).inspect_err(|_| self.drop_connections())?;
        let response = Response { inner: inner.map_err(|error| at_once(unreachable(&error)))?, patience };
        let status = response.inner.status();
        // The dry run of a replacement passes with a 409, since the old object is still there.
        if self.flags.refuses_warnings()
            && request.is_dry_run()
            && (status.is_success() || status == StatusCode::CONFLICT)
            && let Some(warning) = response.warnings().first()
        {
            return Err(at_once(Failure::new(FailureKind::Refused, format!("{warning} (--warnings-as-errors)"))));
        }
        if status.is_success() {
            return Ok(response);
        }
        let wait = response.inner.headers().get(RETRY_AFTER).and_then(|header| header.to_str().ok()?.parse().ok());
        let body = response.bytes().await.unwrap_or_default();
        Err((Failure::from_answer(status.as_u16(), &body), Duration::from_secs(wait.unwrap_or(1).clamp(1, 60))))
    }
}

impl Cluster {
    /// Sends a request. It is sent again only after a 401 or a 429, which the server gives before it acts.
    pub(super) async fn send(&self, request: &HttpRequest) -> Result<Response, Failure> {
        let link = &self.0.link;
        let expires = link.session().expires;
        if expires.is_some_and(|expiry| expiry <= Timestamp::now()) {
            link.log_in_again().await;
        }
        let (mut may_log_in, mut waits) = (true, 0);
        loop {
            let (failure, wait) = match link.exchange(request).await {
                Ok(response) => return Ok(response),
                Err(refusal) => refusal,
            };
            match failure.kind {
                FailureKind::Unauthorized if std::mem::take(&mut may_log_in) => link.log_in_again().await,
                // A cache that is not ready can stay so. Its caller asks in another way.
                FailureKind::Throttled if request.method == Method::GET && failure.message.contains("initializing") => {
                    return Err(failure);
                }
                FailureKind::Throttled => {
                    tokio::time::sleep(wait).await;
                    waits += 1;
                    if waits == 4 {
                        return Err(failure);
                    }
                }
                _ => return Err(failure),
            }
        }
    }

    /// Runs requests when it is their turn. Slow ones give up their place, so that they hold nothing else up.
    pub(super) async fn in_turn<T>(&self, work: impl Future<Output = T>) -> T {
        let turn = self.0.turns.acquire().await;
        let mut work = std::pin::pin!(work);
        if let Ok(done) = tokio::time::timeout(Duration::from_secs(2), &mut work).await {
            return done;
        }
        drop(turn);
        work.await
    }
}
