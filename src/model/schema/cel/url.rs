//! URLs as Go reads them. The library follows browsers, which drop `:443`, add a `/` and lower the host's case.

use std::collections::HashMap;
use std::sync::Arc;

use kube::core::cel::cel::extractors::This;
use kube::core::cel::cel::{Context, FunctionContext, ResolveResult};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::functions::CelText;
use crate::model::text::Pattern;

const ESCAPED: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'^').add(b'`').add(b'{').add(b'|').add(b'}');

/// What `url.ParseRequestURI` accepts: a URL with a scheme, or an absolute path.
pub(super) fn is_valid(text: &str) -> bool {
    static VALID: Pattern = Pattern::new(
        r#"(?x)^(?: \* | /(?:[^?%]|%[[:xdigit:]]{2})* | [A-Za-z][-+.A-Za-z0-9]*:(?: [^/?][^?]*
        | (?://(?:[-\w.~!$&'()*+,;=:%@]*@)?(?:\[[\w:.%]+\]|[-\w.~!$&'()*+,;=<>"\x80-\xff]*)(?::\d*)?(?:/(?:[^?%]|%[[:xdigit:]]{2})*)?)
        | /(?:[^/?](?:[^?%]|%[[:xdigit:]]{2})*)? )? )(?:\?.*)?$"#,
    );
    VALID.is_in(text) && !text.contains(|c: char| c.is_ascii_control())
}

fn part<'a>(url: &'a str, name: &str) -> &'a str {
    static PARTS: Pattern = Pattern::new(
        r"(?x)^(?:(?<scheme>[^:/?\#]+):)?(?://(?:[^/?\#]*@)?(?<host>(?<hostname>\[[^\]]*\]|[^:/?\#]*)(?::(?<port>\d*))?))?
        (?:(?<path>/[^?\#]*)|[^?\#]*)(?:\?(?<query>[^\#]*))?",
    );
    PARTS.first(url).and_then(|parts| parts.get(name)).unwrap_or_default()
}

/// The server has checked the rule's types, so a URL can be its text.
pub(super) fn add_functions(context: &mut Context<'_>) {
    context.add_function("isURL", |text: Arc<String>| is_valid(&text));
    context.add_function("url", |call: &FunctionContext, text: Arc<String>| -> ResolveResult {
        if is_valid(&text) { Ok(text.into()) } else { Err(call.error("not a URL")) }
    });
    context.add_function("getScheme", |This(url): CelText| part(&url, "scheme").to_ascii_lowercase());
    context.add_function("getHost", |This(url): CelText| part(&url, "host").to_owned());
    context
        .add_function("getHostname", |This(url): CelText| part(&url, "hostname").trim_matches(['[', ']']).to_owned());
    context.add_function("getPort", |This(url): CelText| part(&url, "port").to_owned());
    context.add_function("getEscapedPath", |call: &FunctionContext, This(url): CelText| -> ResolveResult {
        let path = part(&url, "path");
        let escaped = utf8_percent_encode(path, ESCAPED).to_string();
        // Go escapes such a path anew, from its decoded form.
        if escaped != path && path.contains('%') { Err(call.error("partly escaped")) } else { Ok(escaped.into()) }
    });
    context.add_function("getQuery", |This(url): CelText| -> ResolveResult {
        let mut query: HashMap<String, Vec<String>> = HashMap::new();
        for (key, value) in form_urlencoded::parse(part(&url, "query").as_bytes()).into_owned() {
            query.entry(key).or_default().push(value);
        }
        Ok(query.into())
    });
}
