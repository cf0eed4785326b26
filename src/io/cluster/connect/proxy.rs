//! Which proxy a connection goes through, as Go's `httpproxy` package decides it.
//!
//! hyper-util's matcher differs: it reads ALL_PROXY, knows no ports, and takes `.a.com` to cover `a.com`.

use std::net::IpAddr;

use anyhow::{Context, ensure};
use ipnet::IpNet;

use super::address::Address;
use super::variable;

pub(super) fn parse(text: &str) -> anyhow::Result<Address> {
    let proxy = Address::parse(text, false)?;
    let scheme = proxy.scheme();
    ensure!(["http", "https", "socks5", "socks5h"].contains(&scheme), "a proxy is http, https or socks5, not {scheme}");
    Ok(proxy)
}

pub(super) fn from_environment(target: &Address) -> anyhow::Result<Option<Address>> {
    choose(target, variable)
}

fn choose(target: &Address, variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<Option<Address>> {
    let in_either_case = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
    let name = if target.is_tls() { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    let exempt = in_either_case("NO_PROXY").unwrap_or_default().to_lowercase();
    if target.is_loopback() || exempt.split(',').any(|entry| covers(entry.trim(), target)) {
        return Ok(None);
    }
    in_either_case(name).map(|text| parse(&text).with_context(|| format!("cannot use {name}"))).transpose()
}

/// Whether an entry of NO_PROXY covers the target. One that makes no sense covers nothing.
fn covers(entry: &str, target: &Address) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return target.ip().is_some_and(|ip| network.contains(&ip));
    }
    let (host, port) = match entry.rsplit_once(':') {
        Some((host, port)) if entry.parse::<IpAddr>().is_err() => (host.trim_matches(['[', ']']), port),
        _ => (entry, ""),
    };
    if host.is_empty() || !(port.is_empty() || port == target.port().to_string()) {
        return false;
    }
    if let Some(ip) = target.ip() {
        return host.parse::<IpAddr>().is_ok_and(|listed| listed.to_canonical() == ip);
    }
    let name = target.host().to_lowercase();
    match host.strip_prefix("*.").or(host.strip_prefix('.')) {
        Some(domain) => name.ends_with(&format!(".{domain}")),
        None => name == host || name.ends_with(&format!(".{host}")),
    }
}

#[cfg(test)]
mod tests {
    use super::{Address, choose};

    fn proxy(target: &str, variables: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        choose(&Address::parse(target, true).unwrap(), variable).unwrap().map(|proxy| proxy.to_string())
    }

    /// The answers are those of Go 1.26's `http.ProxyFromEnvironment`.
    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        let cases: &[(&str, &[&str], &[&str])] = &[
            // The target, lists that exempt it, and lists that do not.
            (
                "api.Corp.io:6443",
                &["*", "a, *", ",corp.io,", "<local>, CORP.io", ".corp.io", "*.corp.io", "api.corp.io:6443", "io:"],
                &[
                    ",",
                    "<local>",
                    "orp.io",
                    ".api.corp.io",
                    "corp.io:443",
                    "*corp.io",
                    "a corp.io",
                    "https://corp.io",
                    ":6443",
                ],
            ),
            ("corp.io", &["corp.io", "corp.io:443"], &[".corp.io", "*.corp.io", "0.0.0.0/0"]),
            (
                "10.1.2.3:6443",
                &["10.1.2.3", "10.1.2.3:6443", "10.9.9.9/8", "::ffff:10.1.2.3"],
                &["10.1.2.3:443", "10.2.0.0/16", "10.*", ".3", "10.0.0.0/99"],
            ),
            ("[fd00::1]:6443", &["fd00:0::1", "[fd00::1]:6443", "fd00::/8"], &["[fd00::1]:1", "[fd00::1]", "fd00::2"]),
            ("localhost:1", &[""], &[]),
            ("127.0.0.2", &[""], &[]),
            ("[::1]", &[""], &[]),
        ];
        for (target, exempt, proxied) in cases {
            for list in exempt.iter().chain(*proxied) {
                let chosen = proxy(target, &[("HTTPS_PROXY", "p:1"), ("NO_PROXY", list)]);
                assert_eq!(chosen.is_none(), exempt.contains(list), "{target} with NO_PROXY={list}");
            }
        }
    }

    #[test]
    fn the_targets_scheme_picks_the_variable() {
        let all = [("ALL_PROXY", "a:1"), ("http_proxy", "b:1"), ("https_proxy", "c:1"), ("HTTPS_PROXY", "socks5://d")];
        assert_eq!(proxy("https://api", &all[..2]), None);
        assert_eq!(proxy("https://api", &all[..3]).unwrap(), "http://c:1");
        assert_eq!(proxy("https://api", &all).unwrap(), "socks5://d");
        assert_eq!(proxy("http://api", &all).unwrap(), "http://b:1");
        let broken = |name: &str| (name == "HTTPS_PROXY").then(|| "not a url".to_owned());
        assert!(choose(&Address::parse("api", true).unwrap(), broken).is_err(), "a proxy is not bypassed");
    }
}
