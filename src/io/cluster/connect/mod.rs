//! From flags, kubeconfig files and the environment to a connection, by kubectl's rules.
//!
//! kube's own rules differ from client-go's in many places, so it only carries the requests.

mod address;
mod choose;
mod flags;
mod kubeconfig;
mod login;
mod nist_p521;
mod proxy;
mod tls;
mod transport;

pub(super) use choose::Chosen;
pub use flags::Flags;
pub use login::serve_refresh;
pub(super) use transport::{Endpoint, Transport, root_cause};

/// An environment variable that is set and not empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
