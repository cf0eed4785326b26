//! The string formats that the server enforces. It ignores any other.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use regex::Regex;

/// Formats that are a matter of shape. Where servers differ, the wider reading is taken, so that a
/// valid resource is never called invalid.
const SHAPES: &[(&str, &str)] = &[
    ("bsonobjectid", "(?i)[0-9a-f]{24}"),
    ("byte", "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{4})"),
    (
        "duration",
        r"[-+]?0|.*[0-9]\.?\s*((?i)(ns|us|µs|μs|ms|s|m|h|hr|d|w|wk)([^a-z].*)?|(nano|micro|milli|sec|min|hour|day|week).*)",
    ),
    ("email", r#"(.*<)?([^\s@<>]+|".*")@[^\s@<>]+>?( *\(.*\))?"#),
    ("hexcolor", "(?i)#?([0-9a-f]{3}|[0-9a-f]{6})"),
    ("hostname", r"[0-9\pL\pS]([-0-9\pL\pS]*[0-9\pL\pS])?(\.[0-9\pL\pS]([-0-9\pL\pS]*[0-9\pL\pS])?)*"),
    ("k8slongname", r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"),
    ("k8sshortname", "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"),
    ("mac", r"(?i)[0-9a-f]{2}([:-][0-9a-f]{2}){5,19}|[0-9a-f]{4}(\.[0-9a-f]{4}){2,9}"),
    ("uri", r"\*|(/|[A-Za-z][-+.A-Za-z0-9]*:)[^\x00-\x1f\x7f]*"),
    ("uuid", "(?i)[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"),
    ("uuid3", "(?i)[0-9a-f]{8}-?[0-9a-f]{4}-?3[0-9a-f]{3}-?[0-9a-f]{4}-?[0-9a-f]{12}"),
    ("uuid4", "(?i)[0-9a-f]{8}-?[0-9a-f]{4}-?4[0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12}"),
    ("uuid5", "(?i)[0-9a-f]{8}-?[0-9a-f]{4}-?5[0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12}"),
];
const PARSED: &[&str] = &["cidr", "date", "datetime", "ipv4", "ipv6"];
const NOT_CHECKED: &[&str] = &["creditcard", "isbn", "isbn10", "isbn13", "rgbcolor", "ssn"];
/// Servers up to 1.34 ignore these.
const NEWER: &[&str] = &["k8slongname", "k8sshortname"];
const TIME: &str = r"([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](.[0-9]+)?([Zz]|[-+][0-9]{2}:[0-9]{2})";

fn whole(pattern: &str) -> Option<Regex> {
    Regex::new(&format!("^(?:{pattern})$")).ok()
}

pub(super) fn is_enforced(format: &str) -> bool {
    let name = format.replace('-', "");
    SHAPES.iter().map(|(name, _)| name).chain(PARSED).chain(NOT_CHECKED).any(|known| *known == name)
}

/// `None` where only the server can tell.
pub(super) fn accepts(format: &str, text: &str) -> Option<bool> {
    static COMPILED: [std::sync::OnceLock<Option<Regex>>; SHAPES.len()] = [const { std::sync::OnceLock::new() }; _];
    static TIME_OF_DAY: LazyLock<Option<Regex>> = LazyLock::new(|| whole(TIME));
    Some(match format.replace('-', "").as_str() {
        "date" => is_date(text),
        "datetime" => match text.split_once(['T', 't']) {
            Some((date, time)) => is_date(date) && TIME_OF_DAY.as_ref()?.is_match(time),
            None => false,
        },
        "ipv4" => text.contains('.') && address(text).is_some(),
        "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
        "cidr" => text.split_once('/').is_some_and(|(ip, bits)| {
            let longest = address(ip).map(|ip| if ip.is_ipv4() { 32 } else { 128 });
            bits.parse::<u8>().is_ok_and(|bits| Some(bits) <= longest)
        }),
        name if NOT_CHECKED.contains(&name) => return None,
        name => match SHAPES.iter().zip(&COMPILED).find(|((known, _), _)| *known == name) {
            Some(((_, shape), compiled)) => match compiled.get_or_init(|| whole(shape)).as_ref()?.is_match(text) {
                false if NEWER.contains(&name) => return None,
                fits => fits,
            },
            None => true,
        },
    })
}

fn is_date(text: &str) -> bool {
    matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _]) && text.parse::<jiff::civil::Date>().is_ok()
}

/// Unlike Rust, the server allows leading zeros in an IPv4 address.
fn address(text: &str) -> Option<IpAddr> {
    text.parse().ok().or_else(|| {
        let octets: Vec<u8> = text.split('.').map(|octet| octet.parse().ok()).collect::<Option<_>>()?;
        Some(Ipv4Addr::from(<[u8; 4]>::try_from(octets).ok()?).into())
    })
}
