//! A pool of connections to one server, straight or through a proxy.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::Context as _;
use http::header::{PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Request, Response, Uri};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::Body;
use rustls::ClientConfig;
use tower::{BoxError, Service, ServiceExt};
use tower_http::decompression::Decompression;

use super::address::Address;
use super::tls::{self, ClientIdentity, Trust};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// All that it takes to send a request to a server as somebody.
#[derive(Clone, PartialEq, Eq)]
pub(in crate::io::cluster) struct Endpoint {
    pub server: Address,
    pub proxy: Option<Address>,
    pub(super) trust: Trust,
    pub(super) server_name: Option<String>,
    pub(super) identity: Option<ClientIdentity>,
    pub(super) headers: HeaderMap,
    pub(super) compress: bool,
}

#[derive(Clone)]
pub(in crate::io::cluster) struct Transport {
    client: kube::Client,
    headers: HeaderMap,
}

impl Transport {
    pub fn new(endpoint: &Endpoint) -> anyhow::Result<Self> {
        let mut headers = endpoint.headers.clone();
        headers.insert(USER_AGENT, HeaderValue::from_static(concat!("kubectl-operand/", env!("CARGO_PKG_VERSION"))));
        // Without TLS, a system that has no authorities will do.
        let uses_tls = endpoint.server.is_tls() || endpoint.proxy.as_ref().is_some_and(Address::is_tls);
        let tls = tls::config(if uses_tls { &endpoint.trust } else { &Trust::Anyone }, endpoint.identity.as_ref())?;
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let Some(proxy) = &endpoint.proxy else { return Ok(Self { client: client(tcp, endpoint, &tls)?, headers }) };

        let host = proxy.url.host().unwrap_or_default();
        let url: Uri = format!("{}://{host}:{}", proxy.scheme(), proxy.port()).parse()?;
        let authorization = proxy.account.as_ref().map(|account| account.header()).transpose()?;
        let client = if proxy.scheme().starts_with("socks") {
            let mut socks = SocksV5::new(url, tcp);
            if let Some(account) = &proxy.account {
                socks = socks.with_auth(account.name.clone(), account.password.clone());
            }
            client(socks, endpoint, &tls)?
        } else if endpoint.server.is_tls() {
            let mut tunnel = Tunnel::new(url, secured(tcp, endpoint, &tls)?);
            if let Some(authorization) = authorization {
                tunnel = tunnel.with_auth(authorization);
            }
            client(tunnel, endpoint, &tls)?
        } else {
            // A plain request is handed to the proxy whole. Most proxies tunnel only to port 443.
            headers.extend(authorization.map(|value| (PROXY_AUTHORIZATION, value)));
            let to_proxy = secured(tcp, endpoint, &tls)?.map_request(move |_: Uri| url.clone());
            client(to_proxy.map_response(ToProxy), endpoint, &tls)?
        };
        Ok(Self { client, headers })
    }

    /// Sends a request for a whole URL of this server.
    pub async fn send(&self, mut request: Request<Body>) -> kube::Result<Response<Body>> {
        request.headers_mut().extend(self.headers.clone());
        self.client.send(request).await
    }
}

/// The innermost error says what happened, and the others only where.
pub(in crate::io::cluster) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

/// Adds TLS for `https` URLs.
fn secured<C>(connector: C, endpoint: &Endpoint, tls: &ClientConfig) -> anyhow::Result<HttpsConnector<C>> {
    let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
    if let Some(name) = &endpoint.server_name {
        let name = name.clone().try_into().with_context(|| format!("cannot use the tls-server-name {name:?}"))?;
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    Ok(builder.enable_http1().wrap_connector(connector))
}

fn client<C>(connector: C, endpoint: &Endpoint, tls: &ClientConfig) -> anyhow::Result<kube::Client>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Into<BoxError>,
{
    let mut connector = TimeoutConnector::new(secured(connector, endpoint, tls)?);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let mut builder = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
    let pool = builder.pool_timer(TokioTimer::new()).build::<_, Body>(connector);
    Ok(kube::Client::new(Decompression::new(pool).gzip(endpoint.compress), "default"))
}

/// A connection on which hyper is to write whole URLs.
struct ToProxy<T>(T);

impl<T: Connection> Connection for ToProxy<T> {
    fn connected(&self) -> Connected {
        self.0.connected().proxy(true)
    }
}

impl<T: Read + Unpin> Read for ToProxy<T> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl<T: Write + Unpin> Write for ToProxy<T> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
