//! Choosing a cluster, a user and a namespace: flags over the kubeconfig, and a Pod's own account without either.

use std::path::Path;

use anyhow::{Context as _, bail, ensure};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::address::Address;
use super::flags::{Flags, given};
use super::kubeconfig::{ClusterEntry, ContextEntry, Kubeconfig, UserEntry, data_or_file};
use super::tls::Trust;
use super::transport::Endpoint;
use super::{proxy, variable};

const POD_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub(in crate::io::cluster) struct Chosen {
    /// The kubeconfig's context, if one is used.
    pub context: Option<String>,
    /// The context's name, or what stands in for one.
    pub name: String,
    pub namespace: String,
    pub server: Address,
    /// Whether the address came without a scheme.
    pub is_bare: bool,
    pub(super) cluster: ClusterEntry,
    pub(super) user: UserEntry,
    pub(super) kuberc: Option<String>,
}

impl Chosen {
    pub fn by(flags: &Flags) -> anyhow::Result<Self> {
        let file = Kubeconfig::load(flags.kubeconfig.as_deref())?;
        let context_name = given(&flags.context).or(file.current_context());
        let context = context_name.map(|name| file.context(name)).transpose()?.unwrap_or_else(ContextEntry::default);
        let cluster_name = given(&flags.cluster).unwrap_or(&context.cluster);
        let user_name = given(&flags.user).unwrap_or(&context.user);

        let pod = pod_account();
        let pod_namespace = pod.as_ref().and_then(|_| variable("POD_NAMESPACE").or_else(pod_namespace));
        let namespace = Some(context.namespace.clone()).filter(|name| !name.is_empty()).or(pod_namespace);

        let needs_cluster =
            given(&flags.cluster).is_some() || (given(&flags.server).is_none() && !cluster_name.is_empty());
        let mut cluster = ClusterEntry::default();
        if needs_cluster || file.has("cluster", cluster_name) {
            cluster = file.cluster(cluster_name)?;
        }
        let mut user = UserEntry::default();
        if given(&flags.user).is_some() || file.has("user", user_name) {
            user = file.user(user_name)?;
        }
        let mut stand_in = None;
        if cluster.server.is_empty() && given(&flags.server).is_none() {
            match (context_name, pod) {
                _ if !cluster_name.is_empty() => bail!("the kubeconfig's cluster {cluster_name:?} has no server"),
                (_, Some(account)) => ((cluster, user), stand_in) = (account, Some("in-cluster")),
                (Some(name), None) => bail!("the kubeconfig's context {name:?} names no cluster"),
                _ if !file.contexts().is_empty() => bail!("the kubeconfig has no current context: pass --context"),
                _ => bail!(
                    "no kubeconfig with a context at {}: set KUBECONFIG or pass --kubeconfig, or try --demo",
                    file.places()
                ),
            }
        }
        override_cluster(&mut cluster, flags);
        override_user(&mut user, flags);

        let server = Address::parse(&cluster.server, flags.assumes_tls).context("cannot use the server's address")?;
        ensure!(["http", "https"].contains(&server.scheme()), "the server {server} is neither http nor https");
        if !server.is_tls() {
            user = without_credentials(user);
        } else if !user_name.is_empty() && stand_in.is_none() && !user.has_credentials() {
            // A misspelt user would otherwise pass for an anonymous one.
            file.user(user_name)?;
        }
        Ok(Self {
            context: context_name.map(str::to_owned),
            name: context_name.or(stand_in).or(server.url.host()).unwrap_or_default().to_owned(),
            namespace: namespace.unwrap_or_else(|| "default".to_owned()),
            is_bare: !cluster.server.contains("://"),
            server,
            cluster,
            user,
            kuberc: flags.kuberc.clone(),
        })
    }

    pub(super) fn authority(&self) -> anyhow::Result<Option<Vec<u8>>> {
        let ClusterEntry { certificate_authority: file, certificate_authority_data: data, .. } = &self.cluster;
        data_or_file("certificate-authority", data, file)
    }

    /// The way to the server, still without credentials.
    pub(super) fn endpoint(&self) -> anyhow::Result<Endpoint> {
        let cluster = &self.cluster;
        let proxy = match cluster.proxy_url.as_str() {
            "" => proxy::from_environment(&self.server)?,
            url => Some(proxy::parse(url).context("cannot use the kubeconfig's proxy-url")?),
        };
        let trust = match self.server.is_tls() {
            true if cluster.insecure_skip_tls_verify => Trust::Anyone,
            true => self.authority()?.map_or(Trust::System, Trust::Authority),
            false => Trust::System,
        };
        // Compressing costs the server more time than it saves on loopback.
        let is_near = proxy.is_none() && self.server.is_loopback();
        Ok(Endpoint {
            server: self.server.clone(),
            proxy,
            trust,
            server_name: Some(cluster.tls_server_name.clone()).filter(|name| !name.is_empty()),
            identity: None,
            headers: impersonation(&self.user)?,
            compress: !cluster.disable_compression && !is_near,
        })
    }
}

fn pod_account() -> Option<(ClusterEntry, UserEntry)> {
    let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let server = if port == "443" { format!("https://{host}") } else { format!("https://{host}:{port}") };
    let folder = Path::new(POD_ACCOUNT);
    let cluster = ClusterEntry { server, certificate_authority: folder.join("ca.crt"), ..ClusterEntry::default() };
    let user = UserEntry { token_file: folder.join("token"), ..UserEntry::default() };
    user.token_file.is_file().then_some((cluster, user))
}

fn pod_namespace() -> Option<String> {
    let text = std::fs::read_to_string(Path::new(POD_ACCOUNT).join("namespace")).ok()?;
    Some(text.trim().to_owned()).filter(|name| !name.is_empty())
}

fn replace(field: &mut String, flag: &Option<String>) {
    if let Some(value) = given(flag) {
        value.clone_into(field);
    }
}

fn override_cluster(cluster: &mut ClusterEntry, flags: &Flags) {
    if let Some(server) = given(&flags.server) {
        (cluster.server, cluster.tls_server_name) = (server.to_owned(), String::new());
    }
    if let Some(file) = given(&flags.certificate_authority) {
        (cluster.certificate_authority, cluster.certificate_authority_data) = (file.into(), String::new());
        cluster.insecure_skip_tls_verify = false;
    }
    replace(&mut cluster.tls_server_name, &flags.tls_server_name);
    cluster.insecure_skip_tls_verify = flags.insecure_skip_tls_verify.unwrap_or(cluster.insecure_skip_tls_verify);
    cluster.disable_compression |= flags.disable_compression == Some(true);
}

fn override_user(user: &mut UserEntry, flags: &Flags) {
    // What is typed stands in for the file's token or password, so that we never act as somebody else.
    if given(&flags.token).or(given(&flags.username)).is_some() {
        user.token.clear();
        user.token_file.clear();
    }
    if given(&flags.token).is_some() {
        user.username.clear();
        user.password.clear();
    }
    replace(&mut user.token, &flags.token);
    replace(&mut user.username, &flags.username);
    replace(&mut user.password, &flags.password);
    if let Some(file) = given(&flags.client_certificate) {
        (user.client_certificate, user.client_certificate_data) = (file.into(), String::new());
    }
    if let Some(file) = given(&flags.client_key) {
        (user.client_key, user.client_key_data) = (file.into(), String::new());
    }
    replace(&mut user.as_user, &flags.as_user);
    replace(&mut user.as_uid, &flags.as_uid);
    if !flags.as_group.is_empty() {
        user.as_groups.clone_from(&flags.as_group);
    }
    user.as_user_extra.retain(|key, _| flags.as_user_extra.iter().all(|(typed, _)| typed != key));
    for (key, value) in &flags.as_user_extra {
        user.as_user_extra.entry(key.clone()).or_default().push(value.clone());
    }
}

/// kubectl sends no credentials in the clear, and runs no login for such a server.
fn without_credentials(user: UserEntry) -> UserEntry {
    let UserEntry { as_user, as_uid, as_groups, as_user_extra, .. } = user;
    UserEntry { as_user, as_uid, as_groups, as_user_extra, ..UserEntry::default() }
}

fn impersonation(user: &UserEntry) -> anyhow::Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    let mut add = |name: &str, value: &String| {
        let value = HeaderValue::try_from(value).with_context(|| format!("cannot impersonate {value:?}"))?;
        headers.try_append(HeaderName::try_from(format!("impersonate-{name}"))?, value)?;
        anyhow::Ok(())
    };
    for (name, value) in [("user", &user.as_user), ("uid", &user.as_uid)] {
        if !value.is_empty() {
            add(name, value)?;
        }
    }
    for group in &user.as_groups {
        add("group", group)?;
    }
    for (key, values) in &user.as_user_extra {
        for value in values {
            add(&format!("extra-{}", utf8_percent_encode(key, NON_ALPHANUMERIC)), value)?;
        }
    }
    ensure!(headers.is_empty() || !user.as_user.is_empty(), "--as-group, --as-uid and --as-user-extra need --as");
    Ok(headers)
}
