//! Asking an OpenID issuer for new tokens.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, Method, Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use serde_json::Value;

use super::oidc::OidcSettings;
use crate::io::cluster::connect::address::{Address, BasicAuth};
use crate::io::cluster::connect::kubeconfig::data_or_file;
use crate::io::cluster::connect::tls::Trust;
use crate::io::cluster::connect::{Endpoint, Transport, proxy, root_cause};
use crate::model::object::text;

const DISCOVERY_PATIENCE: Duration = Duration::from_secs(15);
/// Long, since giving up may lose the answer to a token that is spent.
const TOKEN_PATIENCE: Duration = Duration::from_secs(120);
const MAX_ANSWER: usize = 1 << 20;
const MAX_REDIRECTS: usize = 10;

/// Either may be empty.
pub(super) struct Tokens {
    pub id_token: String,
    pub refresh_token: String,
}

pub(super) async fn token_endpoint(settings: &OidcSettings) -> anyhow::Result<Address> {
    let issuer = Address::parse(settings.get("idp-issuer-url"), true).context("cannot use idp-issuer-url")?;
    let url = Address::parse(&format!("{issuer}/.well-known/openid-configuration"), true)?;
    let (status, answer) = ask(settings, url, HeaderMap::new(), None, DISCOVERY_PATIENCE).await?;
    ensure!(status.is_success(), "the issuer {issuer} does not describe itself ({status})");
    Address::parse(text(&answer["token_endpoint"]), true)
        .map_err(|_| anyhow!("the issuer {issuer} names no token_endpoint"))
}

/// Spends the refresh token. Like Go's oauth2, it names the client in a header, and if that is refused, in the form.
pub(super) async fn redeem(settings: &OidcSettings, endpoint: &Address) -> anyhow::Result<Tokens> {
    let [id, secret, token] = ["client-id", "client-secret", "refresh-token"].map(|key| settings.get(key));
    let escape = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let mut form = format!("grant_type=refresh_token&refresh_token={}", escape(token));
    let basic =
        HeaderMap::from_iter([(AUTHORIZATION, BasicAuth { name: escape(id), password: escape(secret) }.header()?)]);
    let is_refusal = |status: StatusCode, answer: &Value| !status.is_success() || !text(&answer["error"]).is_empty();

    let (mut status, mut answer) = ask(settings, endpoint.clone(), basic, Some(&form), TOKEN_PATIENCE).await?;
    if is_refusal(status, &answer) {
        form += &format!("&client_id={}", escape(id));
        if !secret.is_empty() {
            form += &format!("&client_secret={}", escape(secret));
        }
        (status, answer) = ask(settings, endpoint.clone(), HeaderMap::new(), Some(&form), TOKEN_PATIENCE).await?;
    }
    if is_refusal(status, &answer) {
        // Its description is left out, since some issuers quote the token there.
        let code = answer["error"].as_str().filter(|code| code.len() < 40).map_or(status.to_string(), str::to_owned);
        bail!("the issuer at {endpoint} refused ({code}): log in again");
    }
    Ok(Tokens {
        id_token: text(&answer["id_token"]).to_owned(),
        refresh_token: text(&answer["refresh_token"]).to_owned(),
    })
}

/// Gets a document, or posts a form. The answer is JSON or a form.
async fn ask(
    settings: &OidcSettings,
    mut url: Address,
    headers: HeaderMap,
    form: Option<&str>,
    patience: Duration,
) -> anyhow::Result<(StatusCode, Value)> {
    for _ in 0..MAX_REDIRECTS {
        let answer = tokio::time::timeout(patience, exchange(settings, &url, headers.clone(), form)).await;
        let answer = answer.unwrap_or_else(|_| Err(anyhow!("no answer in {} s", patience.as_secs())));
        let answer = answer.with_context(|| format!("cannot ask the issuer at {}", url.origin()))?;
        let (status, body) = (answer.status(), answer.body());
        let location = answer.headers().get(LOCATION).and_then(|location| location.to_str().ok());
        let Some(location) = location.filter(|_| status.is_redirection()) else {
            let as_form = |_| form_urlencoded::parse(body).map(|(key, value)| (key, value.into_owned())).collect();
            return Ok((status, serde_json::from_slice(body).unwrap_or_else(as_form)));
        };
        let origin = if location.starts_with('/') { url.origin() } else { String::new() };
        let next =
            Address::parse(&format!("{origin}{location}"), true).context("cannot follow the issuer's redirect")?;
        // Credentials stay with the host that was named for them, and TLS is never given up.
        let is_safe = if form.is_some() { next.origin() == url.origin() } else { next.is_tls() || !url.is_tls() };
        ensure!(is_safe, "the issuer at {} redirects to {}", url.origin(), next.origin());
        url = next;
    }
    bail!("the issuer redirects more than {MAX_REDIRECTS} times")
}

async fn exchange(
    settings: &OidcSettings,
    url: &Address,
    headers: HeaderMap,
    form: Option<&str>,
) -> anyhow::Result<http::Response<Bytes>> {
    const AUTHORITY: &str = "idp-certificate-authority";
    let authority =
        data_or_file(AUTHORITY, settings.get("idp-certificate-authority-data"), settings.get(AUTHORITY).as_ref())?;
    let transport = Transport::new(&Endpoint {
        server: url.clone(),
        proxy: proxy::from_environment(url)?,
        trust: authority.map_or(Trust::System, Trust::Authority),
        server_name: None,
        identity: None,
        headers,
        compress: false,
    })?;
    let mut request = Request::builder().uri(&url.url).header(ACCEPT, "application/json");
    if form.is_some() {
        request = request.method(Method::POST).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
    }
    let request = request.body(form.unwrap_or_default().as_bytes().to_vec().into())?;
    let answer = transport.send(request).await.map_err(|error| match root_cause(&error) {
        cause if cause.contains("certificate") => anyhow!("{cause}; check {AUTHORITY} in the kubeconfig"),
        cause => anyhow!(cause),
    })?;
    let (head, body) = answer.into_parts();
    let body = Limited::new(body, MAX_ANSWER).collect().await.map_err(|error| anyhow!(root_cause(&*error)))?;
    Ok(http::Response::from_parts(head, body.to_bytes()))
}
