//! The URL of a server, a proxy or an issuer.

use std::fmt;
use std::net::IpAddr;

use anyhow::{Context, ensure};
use base64::prelude::*;
use http::{HeaderValue, Uri};
use percent_encoding::percent_decode_str;

/// It is shown without its password and its query.
#[derive(Clone, PartialEq, Eq)]
pub(in crate::io::cluster) struct Address {
    /// Has a scheme and a host, and no user.
    pub url: Uri,
    pub account: Option<BasicAuth>,
}

/// A name and a password.
#[derive(Clone, PartialEq, Eq)]
pub(in crate::io::cluster) struct BasicAuth {
    pub name: String,
    pub password: String,
}

impl Address {
    /// Reads a URL or a bare `host:port`. No error quotes the text, which may hold a password.
    pub fn parse(text: &str, assume_tls: bool) -> anyhow::Result<Self> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or((if assume_tls { "https" } else { "http" }, text));
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (account, host) = match authority.rsplit_once('@') {
            Some((account, host)) => (Some(BasicAuth::decode(account)), host),
            None => (None, authority),
        };
        let url: Uri = format!("{}://{host}{path}", scheme.to_lowercase()).parse().ok().context("it is not a URL")?;
        let port = host.strip_prefix(url.host().unwrap_or_default()).unwrap_or_default();
        ensure!(url.host().is_some_and(|host| !host.is_empty()), "it names no host");
        ensure!(port.len() <= 1 || url.port().is_some(), "its port is not a number");
        Ok(Self { url, account })
    }

    pub fn scheme(&self) -> &str {
        self.url.scheme_str().unwrap_or_default()
    }

    pub fn is_tls(&self) -> bool {
        self.scheme() == "https"
    }

    pub fn host(&self) -> &str {
        self.url.host().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.host().parse().ok().map(|ip: IpAddr| ip.to_canonical())
    }

    pub fn port(&self) -> u16 {
        self.url.port_u16().unwrap_or(match self.scheme() {
            "https" => 443,
            "http" => 80,
            _ => 1080,
        })
    }

    pub fn is_loopback(&self) -> bool {
        self.host() == "localhost" || self.ip().is_some_and(|ip| ip.is_loopback())
    }

    /// The scheme, host and port.
    pub fn origin(&self) -> String {
        format!("{}://{}", self.scheme(), self.url.authority().map_or("", |authority| authority.as_str()))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin(), self.url.path().trim_end_matches('/'))
    }
}

impl BasicAuth {
    fn decode(text: &str) -> Self {
        let (name, password) = text.split_once(':').unwrap_or((text, ""));
        let decode = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        Self { name: decode(name), password: decode(password) }
    }

    pub fn header(&self) -> anyhow::Result<HeaderValue> {
        credential_header("Basic", &BASE64_STANDARD.encode(format!("{}:{}", self.name, self.password)))
    }
}

pub(super) fn credential_header(scheme: &str, credential: &str) -> anyhow::Result<HeaderValue> {
    let mut header = HeaderValue::try_from(format!("{scheme} {}", credential.trim()))
        .context("the token has a control character")?;
    header.set_sensitive(true);
    Ok(header)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Address;

    #[test]
    fn an_address_is_shown_whole_but_for_its_password() {
        for (text, shown) in [
            ("api:6443", "http://api:6443"),
            ("HTTPS://anna:p@ss%21@[::1]:6443/k8s/c-1/?a=b#c", "https://[::1]:6443/k8s/c-1"),
            ("anna:p@ss%21@proxy", "http://proxy"),
        ] {
            let address = Address::parse(text, false).unwrap();
            assert_eq!(address.to_string(), shown);
            assert_eq!(address.account.map(|account| account.password), text.contains('@').then(|| "p@ss!".to_owned()));
        }
        for text in ["", "https://", "/api", "https://api:port", "https://api:99999", "a b", "https://anna:pa/ss@api"] {
            assert!(Address::parse(text, false).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]
        #[test]
        fn what_is_shown_reads_back(text in r"(https://|socks5://)?[a1:@/\[\]?#%. é]{0,10}") {
            if let Ok(address) = Address::parse(&text, false) {
                let shown = address.to_string();
                prop_assert_eq!(Address::parse(&shown, true).unwrap().to_string(), shown);
            }
        }
    }
}
