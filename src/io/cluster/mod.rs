//! Talking to an API server. Requests that change a cluster are made in [`write`] and nowhere else.

mod ask;
mod connect;
mod discover;
mod driver;
mod feed;
mod http;
mod list;
mod logs;
mod settle;
mod split;
mod watch_batching;
pub mod write;

use std::sync::{Arc, PoisonError, RwLock};

use anyhow::anyhow;
use connect::Chosen;
pub use connect::{Flags, serve_refresh};
pub use driver::Driver;
pub use http::trace_requests;
use tokio::sync::Semaphore;

use crate::analysis::store::{Catalog, Failure, FailureKind};

/// How many lists, gets and dry runs are under way at once.
const CONCURRENCY: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    ReadWrite,
    ReadOnly,
}

impl Mode {
    pub fn read_only_if(read_only: bool) -> Self {
        if read_only { Self::ReadOnly } else { Self::ReadWrite }
    }
}

/// A cheap handle to one connection.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    context: String,
    namespace: String,
    mode: Mode,
    link: http::Connection,
    turns: Semaphore,
    catalog: RwLock<Arc<Catalog>>,
}

impl Cluster {
    /// Logs in and discovers the kinds. `mode` is asked once the context's name is known.
    /// A login plugin may use the terminal only if `interactive`, and only during this call.
    pub async fn connect(flags: &Flags, mode: impl FnOnce(&str) -> Mode, interactive: bool) -> anyhow::Result<Self> {
        // Each watch is a socket, and some systems allow only 256 by default.
        rlimit::increase_nofile_limit(4096).ok();
        let chosen = Chosen::by(flags)?;
        let (mode, may_be_tls) = (mode(&chosen.name), chosen.is_bare && !chosen.server.is_tls());
        let mut cluster = Self::open(flags, chosen, mode, interactive).await?;
        let mut discovered = cluster.discover().await;
        // kubectl takes `host:port` for plain HTTP. A server that speaks TLS answers that with a 400.
        if may_be_tls && discovered.as_ref().is_err_and(|failure| failure.code == Some(400)) {
            let flags = cluster.flags().assuming_tls();
            cluster = Self::open(&flags, Chosen::by(&flags)?, mode, interactive).await?;
            discovered = cluster.discover().await;
        }
        discovered.map_err(|failure| cluster.explain(&failure).context(format!("context {}", cluster.context())))?;
        Ok(cluster)
    }

    async fn open(flags: &Flags, chosen: Chosen, mode: Mode, interactive: bool) -> anyhow::Result<Self> {
        Ok(Self(Arc::new(Shared {
            context: chosen.name.clone(),
            namespace: chosen.namespace.clone(),
            mode,
            link: http::Connection::open(flags, chosen, interactive).await?,
            turns: Semaphore::new(CONCURRENCY),
            catalog: RwLock::default(),
        })))
    }

    fn explain(&self, failure: &Failure) -> anyhow::Error {
        let server = self.server();
        let way = self.0.link.proxy().map(|proxy| format!(" through the proxy {proxy}")).unwrap_or_default();
        match failure.kind {
            FailureKind::Unauthorized | FailureKind::Forbidden if server.starts_with("http:") => {
                anyhow!("{server} asks for a login, and credentials are sent only over https: {failure}")
            }
            FailureKind::Unauthorized => {
                anyhow!("{server} did not accept the login, which may have expired: log in again")
            }
            FailureKind::Unreachable if failure.message.contains("certificate") => {
                anyhow!("cannot trust {server}{way}: {failure}; check certificate-authority in the kubeconfig")
            }
            FailureKind::Unreachable | FailureKind::Slow => anyhow!("cannot reach {server}{way}: {failure}"),
            _ => anyhow!("{server} would not list its APIs: {failure}"),
        }
    }

    pub fn context(&self) -> &str {
        &self.0.context
    }

    pub fn server(&self) -> &str {
        self.0.link.server()
    }

    /// The context's namespace.
    pub fn namespace(&self) -> &str {
        &self.0.namespace
    }

    pub fn mode(&self) -> Mode {
        self.0.mode
    }

    /// The flags that lead to this same context again.
    pub fn flags(&self) -> &Flags {
        self.0.link.flags()
    }

    /// The flags that take kubectl to the same cluster as the same user, credentials left out.
    pub fn kubectl_flags(&self) -> Vec<String> {
        self.0.link.flags().for_kubectl()
    }

    /// The kinds as last discovered.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.0.catalog.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
