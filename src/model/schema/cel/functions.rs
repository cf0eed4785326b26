//! The functions in which the library differs from the server.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use kube::core::cel::KubeCelExt;
use kube::core::cel::cel::extractors::{Arguments, This};
use kube::core::cel::cel::objects::OptionalValue;
use kube::core::cel::cel::{Context, FunctionContext, ResolveResult, Value as Cel, functions};
use regex::Regex;

use super::{budget, url};
use crate::model::object::quantity::Quantity;
use crate::model::schema::format;
use crate::model::schema::pattern::SchemaPattern;
use crate::model::text::Pattern;

/// One may take 10 MiB.
const MAX_PATTERNS: usize = 16;

// What an amended rule calls. No rule can spell these.
pub(super) const SAME_ITEMS: &str = "@same_items";
pub(super) const UNION: &str = "@union";
pub(super) const WITHOUT_BUILD: &str = "@without_build";
pub(super) const IN_ZONE: &str = "@in_zone";
pub(super) const USUAL_AMOUNT: &str = "@usual_amount";

/// The library reads these in the time's own zone, and ignores the one that is asked for.
pub(super) const TIME_PARTS: &str =
    "getFullYear getMonth getDayOfYear getDayOfMonth getDate getDayOfWeek getHours getMinutes getSeconds";
const FORMATS: &str = "dns1123Label dns1123Subdomain dns1035Label dns1123LabelPrefix dns1123SubdomainPrefix \
    dns1035LabelPrefix qualifiedName labelValue uri uuid byte date datetime";

type CelList = Arc<Vec<Cel>>;
pub(super) type CelText = This<Arc<String>>;

thread_local! {
    static PATTERNS: RefCell<HashMap<Arc<String>, SchemaPattern>> = RefCell::default();
}

pub(super) fn all() -> Context<'static> {
    let mut context = Context::default().with_all();
    context.add_function(budget::GOES_ON, budget::goes_on);
    context.add_function(budget::CHARGE, budget::charge);
    context.add_function(SAME_ITEMS, |left: CelList, right: CelList| {
        left.len() == right.len() && right.iter().all(|item| left.contains(item))
    });
    context.add_function(UNION, union);
    context.add_function(WITHOUT_BUILD, without_build);
    context.add_function(IN_ZONE, in_zone);
    context.add_function(USUAL_AMOUNT, usual_amount);
    // The library's counts a string's bytes.
    context.add_function("size", |call: &FunctionContext, This(this): This<Cel>| match this {
        Cel::String(text) => Ok(text.chars().count() as i64),
        other => functions::size(call, This(other)),
    });
    context.add_function("matches", |call: &FunctionContext, This(text): CelText, source: Arc<String>| {
        search(call, &text, source, |regex| regex.is_match(&text).into())
    });
    context.add_function("find", |call: &FunctionContext, This(text): CelText, source: Arc<String>| {
        search(call, &text, source, |regex| regex.find(&text).map_or("", |found| found.as_str()).into())
    });
    context.add_function("findAll", find_all);
    url::add_functions(&mut context);
    // The server has checked the rule's types, so a format can be its name.
    for name in FORMATS.split(' ') {
        context.add_function(&format!("format.{name}"), move || name.to_owned());
    }
    context.add_function("format.named", |name: Arc<String>| {
        optional(FORMATS.split(' ').find(|known| *known == *name).map(Cel::from))
    });
    context.add_function("validate", |This(name): CelText, text: Arc<String>| {
        optional((!has_format(&name, &text)).then(|| vec![format!("is no {name}")].into()))
    });
    context
}

fn optional(value: Option<Cel>) -> ResolveResult {
    Ok(Cel::Opaque(Arc::new(value.map_or_else(OptionalValue::none, OptionalValue::of))))
}

fn union(mut set: CelList, more: CelList) -> CelList {
    for item in more.iter() {
        if !set.contains(item) {
            Arc::make_mut(&mut set).push(item.clone());
        }
    }
    set
}

/// Two versions that differ only in their build are equal.
fn without_build(version: Arc<String>) -> String {
    static BUILD: Pattern = Pattern::new(r"\+[-0-9A-Za-z]+(?:\.[-0-9A-Za-z]+)*$");
    BUILD.first(&version).map_or(version.as_str(), |build| build.before()).to_owned()
}

fn in_zone(call: &FunctionContext, value: Cel, zone: Arc<String>) -> ResolveResult {
    let Cel::Timestamp(time) = value else { return Ok(value) };
    let by_name = || {
        let zone = if *zone == "UTC" { TimeZone::UTC } else { TimeZone::get(&zone).ok()? };
        let minutes = zone.to_offset(Timestamp::from_second(time.timestamp()).ok()?).seconds() / 60;
        Some(format!("{}{:02}:{:02}", if minutes < 0 { '-' } else { '+' }, minutes.abs() / 60, minutes.abs() % 60))
    };
    let offset = if zone.contains(':') { Some(zone.to_string()) } else { by_name() };
    let offset = offset.and_then(|offset| offset.parse().ok()).ok_or_else(|| call.error("not a zone"))?;
    Ok(Cel::Timestamp(time.with_timezone(&offset)))
}

/// The library's arithmetic overflows on amounts that are very large or very fine.
fn usual_amount(call: &FunctionContext, text: Arc<String>) -> ResolveResult {
    static FINE: Pattern = Pattern::new(r"\.\d{7}|[eE]-\d\d");
    let is_small = Quantity::parse(&text).is_some_and(|amount| amount.0.abs() < 10_i128.pow(28));
    if is_small && !FINE.is_in(text.as_str()) { Ok(text.into()) } else { Err(call.error("not a usual quantity")) }
}

/// The library compiles a pattern on every call, and not in Go's dialect.
fn search(call: &FunctionContext, text: &str, source: Arc<String>, run: impl FnOnce(&Regex) -> Cel) -> ResolveResult {
    PATTERNS.with_borrow_mut(|patterns| {
        if patterns.len() >= MAX_PATTERNS && !patterns.contains_key(&source) {
            patterns.clear();
        }
        let pattern = patterns.entry(source).or_insert_with_key(|source| SchemaPattern::new(source.to_string()));
        let regex = if budget::goes_on() { pattern.regex_for(text) } else { None };
        regex.map(run).ok_or_else(|| call.error("not a pattern"))
    })
}

fn find_all(call: &FunctionContext, This(text): CelText, Arguments(operands): Arguments) -> ResolveResult {
    let (source, most) = match operands.as_slice() {
        [Cel::String(source)] => (source, usize::MAX),
        [Cel::String(source), Cel::Int(most)] => (source, usize::try_from(*most).unwrap_or(usize::MAX)),
        _ => return Err(call.error("not a pattern")),
    };
    search(call, &text, source.clone(), |regex| {
        let found = regex.find_iter(&text).take(most).take_while(|_| budget::goes_on());
        found.map(|found| found.as_str()).collect::<Vec<_>>().into()
    })
}

fn has_format(name: &str, text: &str) -> bool {
    static LABEL: Pattern = Pattern::new(r"^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?$");
    static VALUE: Pattern = Pattern::new(r"^[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?$");
    let is_subdomain = |text: &str| text.len() <= 253 && text.split('.').all(|label| LABEL.is_in(label));
    match name {
        "dns1123Label" => text.len() <= 63 && LABEL.is_in(text),
        "dns1035Label" => has_format("dns1123Label", text) && !text.starts_with(|first: char| first.is_ascii_digit()),
        "dns1123Subdomain" => is_subdomain(text),
        "labelValue" => text.is_empty() || VALUE.is_in(text),
        "qualifiedName" => match text.split_once('/') {
            Some((prefix, name)) => is_subdomain(prefix) && VALUE.is_in(name),
            None => VALUE.is_in(text),
        },
        "uri" => url::is_valid(text),
        _ => match (
            name.strip_suffix("Prefix"),
            text.strip_suffix('-').and_then(|rest| rest.get(..rest.len().checked_sub(1)?)),
        ) {
            // The server puts one letter in the place of a last dash and of what is before it.
            (Some(whole), Some(start)) => has_format(whole, &format!("{start}a")),
            (Some(whole), None) => has_format(whole, text),
            (None, _) => format::accepts(name, text) == Some(true),
        },
    }
}
