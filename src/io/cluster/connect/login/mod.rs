//! Turning a kubeconfig's user into credentials, in client-go's order.

mod issuer;
mod kuberc;
mod oidc;
mod plugin;
mod save;

use anyhow::{Context, bail, ensure};
use http::HeaderValue;
use http::header::AUTHORIZATION;
use jiff::{SignedDuration, Timestamp};
pub use oidc::serve_refresh;

use super::address::{BasicAuth, credential_header};
use super::kubeconfig::{Plugin, UserEntry, data_or_file, is_set, read_file};
use super::tls::ClientIdentity;
use super::{Chosen, Endpoint};

/// A token file is read again this often, since the kubelet replaces it.
const TOKEN_FILE_LIFE: SignedDuration = SignedDuration::from_secs(60);

#[derive(Default)]
struct LoginResult {
    authorization: Option<HeaderValue>,
    identity: Option<ClientIdentity>,
    expires: Option<Timestamp>,
}

impl LoginResult {
    fn bearer(token: &str, expires: Option<Timestamp>) -> anyhow::Result<Self> {
        Ok(Self { authorization: Some(credential_header("Bearer", token)?), identity: None, expires })
    }

    fn basic(account: &BasicAuth) -> anyhow::Result<Self> {
        Ok(Self { authorization: Some(account.header()?), ..Self::default() })
    }
}

impl Chosen {
    /// The way to the server as the user, and until when it holds. This may wait for another program.
    pub fn log_in(&self, interactive: bool) -> anyhow::Result<(Endpoint, Option<Timestamp>)> {
        let mut endpoint = self.endpoint()?;
        let identity = self.user.identity()?;
        let credentials = self.credentials(interactive)?;
        endpoint.identity = identity.or(credentials.identity);
        endpoint.headers.extend(credentials.authorization.map(|value| (AUTHORIZATION, value)));
        Ok((endpoint, credentials.expires))
    }

    fn credentials(&self, interactive: bool) -> anyhow::Result<LoginResult> {
        let user = &self.user;
        if let Some(account) = &self.server.account {
            return LoginResult::basic(account);
        }
        if !user.username.is_empty() {
            ensure!(!user.has_token(), "the user has both a token and a username: keep one");
            return LoginResult::basic(&BasicAuth { name: user.username.clone(), password: user.password.clone() });
        }
        if is_set(&user.token_file) {
            let token = match user.token_from_file() {
                Err(_) if !user.token.is_empty() => user.token.clone(),
                from_file => from_file?,
            };
            return LoginResult::bearer(&token, Timestamp::now().checked_add(TOKEN_FILE_LIFE).ok());
        }
        if !user.token.is_empty() {
            return LoginResult::bearer(&user.token, None);
        }
        if let Some(plugin) = user.plugin() {
            return plugin::run(plugin, self, interactive);
        }
        match &user.auth_provider {
            None => Ok(LoginResult::default()),
            Some(provider) if provider.name == "oidc" => oidc::log_in(user),
            Some(provider) => bail!(
                "the auth-provider {:?} is not known: since kubectl 1.26, gcp and azure log in through the plugins \
                 gke-gcloud-auth-plugin and kubelogin",
                provider.name
            ),
        }
    }
}

impl UserEntry {
    /// The login plugin, unless other credentials make it needless.
    pub(in crate::io::cluster::connect) fn plugin(&self) -> Option<&Plugin> {
        self.exec.as_ref().filter(|_| !self.has_token() && self.username.is_empty() && !self.has_certificate())
    }

    pub(in crate::io::cluster::connect) fn has_credentials(&self) -> bool {
        let has_login = self.exec.is_some() || self.auth_provider.is_some();
        has_login || self.has_token() || !self.username.is_empty() || self.has_certificate()
    }

    fn has_token(&self) -> bool {
        !self.token.is_empty() || is_set(&self.token_file)
    }

    fn has_certificate(&self) -> bool {
        !self.client_certificate_data.is_empty() || is_set(&self.client_certificate)
    }

    fn token_from_file(&self) -> anyhow::Result<String> {
        let token = String::from_utf8_lossy(&read_file(&self.token_file)?).trim().to_owned();
        ensure!(!token.is_empty(), "the token file {} is empty", self.token_file.display());
        Ok(token)
    }

    fn identity(&self) -> anyhow::Result<Option<ClientIdentity>> {
        let certificate = data_or_file("client-certificate", &self.client_certificate_data, &self.client_certificate)?;
        let Some(certificate) = certificate else { return Ok(None) };
        let key = data_or_file("client-key", &self.client_key_data, &self.client_key)?;
        Ok(Some(ClientIdentity { certificate, key: key.context("the client certificate comes without a client-key")? }))
    }
}
