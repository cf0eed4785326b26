//! Where credentials stand in a text: a configuration file, a command line, an error, a diff or a log record.

use std::ops::Range;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::bytes::{Regex, RegexBuilder};

use super::Credentials;
use super::names::{self, Naming, is_word};
use crate::model::object::quoting::{self, from, until};

pub(super) struct FoundCredential {
    pub span: Range<usize>,
    /// Without its escapes.
    pub value: String,
}

pub(super) struct Expression(Option<Regex>);

impl Expression {
    pub fn new(source: &str) -> Self {
        let regex = RegexBuilder::new(source).unicode(false).build();
        debug_assert!(regex.is_ok(), "{regex:?}");
        Self(regex.ok())
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.0.as_ref().is_none_or(|regex| regex.is_match(text.as_bytes()))
    }

    fn find(&self, text: &str, start: usize) -> Option<Range<usize>> {
        Some(self.0.as_ref()?.find_at(text.as_bytes(), start.min(text.len()))?.range())
    }

    /// Where an expression that begins with `^` ends, if it stands at `start`.
    fn after(&self, text: &str, start: usize) -> Option<usize> {
        Some(start + self.find(from(text, start), 0)?.end)
    }

    /// The one group that took part in each match.
    fn groups<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> {
        let all = self.0.iter().flat_map(|regex| regex.captures_iter(text.as_bytes()));
        all.filter_map(|found| Some(found.iter().skip(1).flatten().next()?.range()))
    }
}

macro_rules! expression {
    ($(#[$doc:meta])* $name:ident = $source:expr) => {
        $(#[$doc])* static $name: LazyLock<Expression> = LazyLock::new(|| Expression::new($source));
    };
}

expression!(KEY_PART = r"(?i)pass|pw|secret|token|key|cred|auth|cookie|psk|jks|pfx|userlist");
expression!(
    /// Credentials that are known by their own form, or by the program that is given them.
    SHAPES = r#"(?x)
      -----BEGIN\ [A-Z\ ]*PRIVATE\ KEY[A-Z\ ]*-----((?s:.+?))(?:-----END|$)
    | \b(?:Bearer|Basic)\ ([\w+/=.~-]{8,})
    | \b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)
    | ((?:H4sIAAAA|SDRzSUFBQUF)[\w+/=]+)
    | (?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]+)
    | \w:([^\s"'\\/][^\s"'\\]*)@(?:tcp|unix)\(
    | (?:^|[\s"'=,])[\w.-]+:([^\s"'\\/:@]+)@[\w.-]+:\d{2,5}\b
    | jdbc:oracle:\w+:[\w$]+/([^\s@]+)@
    | (?i:identified\ (?:with\ \w+\ )?by)\ \\*['"]([^'"\\]+)
    | \b(?:mysql\w*|mariadb[\w-]*)\ (?:[^\n|;&]*?\ )??-p\\*['"]?([^\s"'\\]+)
    | \b(?:sshpass|mongo(?:sh|dump|restore)?|docker\ login)\ (?:[^\n|;&]*?\ )??-p\ ?\\*['"]?([^\s"'\\]+)
    | \b(?:redis|valkey)-cli\ (?:[^\n|;&]*?\ )??-a\ \\*['"]?([^\s"'\\]+)
    | \b(?:sqlcmd|bcp)\ (?:[^\n|;&]*?\ )??-P\ ?\\*['"]?([^\s"'\\]+)
    | \bldap[a-z]+\ (?:[^\n|;&]*?\ )??-w\ ?\\*['"]?([^\s"'\\]+)
    | \b(?:auth-pass|add_user|change_password)\ +\S+\ +\\*['"]?([^\s"'\\]+)
    | (?:user|USER)\ \S+\ (?:[^\s>]+\ )*?>([^\s"\\=]+[^\s"\\]*(?:\ >[^\s"\\]+)*)
    | (?:LoginModule|\{\s*\S+\ required)[^;]*?user_\w+=\\*"([^;]*[^;"\\\s])
    | (?m:^)"[^"\n]+"\ +"([^"\n]+)"\ *(?m:$)
    | (?:[?&;]|u0026)(?:sig|(?:X-\w+-)?Signature)=([\w%+/=-]+)
    | ://[\w.-]+:([^\s\d/@"][^\s/@"]*(?:\ [^\s/@"]+){1,3})@\w
    | \bcurl\ (?:[^\n|;&]*?\ )??(?:-u\ ?|--user[\ =])[^\s:]+:([^\s"'\\]+)"#
);
expression!(SEPARATOR = r#"^(?:\\*["'])?\]?[ \t]*(?:=>|:=|==?|:)[ \t]*"#);
expression!(AFTER_FLAG = r#"^(?:\\*["'], ?|[ \t]+|\\*["'] |(?:\n|\\+n) *- )"#);
expression!(
    /// What the API server puts between a field and its value.
    QUOTES_VALUE = r"^(?:Invalid|Unsupported|Duplicate) value: "
);
expression!(
    SERVER_WORDS = r"^(?:Required value|Forbidden|Too (?:long|short|many)|Not found|field not declared|(?:invalid: )?expected \w+)\b"
);
expression!(
    /// What follows a key in XML: its own content, or that of the `value` beside it.
    IN_XML = r"^(?:</\w+>(?:\s|\\+[nrt])*<value|\s[^<>]*[^<>/])?>(?:\s*<!\[CDATA\[((?s:.*?))\]\]>|([^<]*))"
);
expression!(
    /// From a key to its value in `PASSWORD('…')` and `define('PASSWORD', '…')`.
    TO_ARGUMENT = r#"^(?:\(|\\*["'], ?)"#
);
expression!(TRIPLE_QUOTED = r#"(?s)^(?:(?:\\*"){3}(.*?)(?:\\*"){3}|'''(.*?)''')"#);
expression!(ENTRY = r#"([\w.-]+: +\\*["']?[^\s"'\\]+)"#);
expression!(MISSING_SECRET = r#"[Ss]ecrets? \\*"([a-z\d.-]+)\\*" not found"#);
expression!(
    /// The way from a variable's name to its value, in YAML, JSON, Go, a diff or a field's path.
    TO_VALUE = r#"^(?:\\+[nrt]|\\+u00a0|\xc2\xa0|[\\\s"',+\].{-])*[Vv]alue\\*["']?(?: ?[:=] ?| is )[ \t]*"#
);
expression!(AFTER_NAME = r#"(?:[Nn]ame|[Kk]ey|path)\\*["']? ?[:=] *\\*["']?[\w/]*$"#);
expression!(
    /// What a language puts before a literal.
    WRAPPER = r#"^(?:&|\*?string\(|\[\]byte\(|Some\()"#
);
expression!(LIST = r"^(?:\[\](?:byte|uint8|string)\{([^{}]*)\}|\[([^\[\]{}]*)\])");
expression!(BLOCK_SCALAR = r"^[|>][+\d-]*");
expression!(
    /// Where a value without quotes ends, if it does not have its line to itself.
    WORD_END = r#"\s|\\+[nrt"']|["'`](?:\W|$)|[&;,][\w.\ -]{1,32}=|\\+u0026|&amp;|</"#
);
expression!(FIELD_END = r#"[;\n]|\\+[n"]|"(?:\W|$)"#);
expression!(NEXT_PAIR = r"[ \t]+#|[ \t;&]+[\w.-]+=");
expression!(URL_END = r#"[\s"`]|\\+[nt"]|,\w+://"#);

/// As [`names::naming`], but quick for the many keys that are nothing of the kind.
pub(super) fn naming(key: &str) -> Option<Naming> {
    KEY_PART.is_in(key).then(|| names::naming(key)).flatten()
}

#[derive(Default)]
pub(super) struct Scan {
    /// In no order, and they may overlap.
    pub found: Vec<FoundCredential>,
    /// A credential is named, and its value cannot be told.
    pub has_loose_key: bool,
}

impl Credentials {
    /// Also notes what it finds.
    pub(super) fn scan(&mut self, text: &str) -> Scan {
        let mut scan = Scan::default();
        if text.len() < 6 {
            return scan;
        }
        let slice = |span: &Range<usize>| text.get(span.clone()).unwrap_or_default();
        let is_open = |span: &Range<usize>| !from(text, span.start).starts_with("<masked");
        MISSING_SECRET.groups(text).for_each(|span| self.known.add_name(slice(&span)));
        let is_sentence = |span: &Range<usize>| is_word(slice(span)) && until(text, span.start).ends_with("Basic ");
        let shapes = SHAPES.groups(text).filter(|span| !is_sentence(span)).map(|span| (slice(&span).into(), span));
        let logins = in_urls(text).into_iter().map(|span| (percent_decode_str(slice(&span)).decode_utf8_lossy(), span));
        for (value, span) in shapes.chain(logins) {
            if is_open(&span) && !names::is_placeholder(&value) {
                self.known.add(&value);
                scan.found.push(FoundCredential { span, value: value.into_owned() });
            }
        }
        let mut read_to = 0;
        while let Some(part) = KEY_PART.find(text, read_to) {
            let key = key_around(text, part, read_to);
            read_to = key.end;
            let Some(naming) = names::naming(slice(&key)) else { continue };
            let (before, spans) = (until(text, key.start), values_of(text, key.clone(), naming));
            // A variable, a part of a path, or letters in base64.
            let is_no_key = before.trim_end_matches(['{', '(']).ends_with(['$', '/', '+'])
                || from(text, key.end).starts_with(['/', '+'])
                || key.len() >= 64;
            scan.has_loose_key |= naming > Naming::Setting && !is_no_key && spans.iter().all(Range::is_empty);
            if spans.is_empty() && naming > Naming::Setting {
                self.note_entries(text, key.clone(), naming);
            }
            for span in spans {
                let value = unescaped(slice(&span));
                read_to = read_to.max(span.end);
                if is_open(&span) && self.is_credential(slice(&key), naming, &value) {
                    // As in `wrong password: expired`, which must not cost every other error that word.
                    let may_be_prose = is_word(&value) && until(text, span.start).ends_with(' ');
                    if !may_be_prose || quoting::margin(before).is_some() {
                        self.note(naming, &value);
                    }
                    scan.found.push(FoundCredential { span, value });
                }
            }
        }
        scan
    }

    /// Notes the values of the YAML map that stands under a key, which masks them there as everywhere.
    fn note_entries(&mut self, text: &str, key: Range<usize>, naming: Naming) {
        let below = from(text, key.end).strip_prefix(':').unwrap_or_default();
        let Some(margin) = quoting::margin(until(text, key.start)) else { return };
        let block = quoting::block(below, margin.indent).and_then(|lines| below.get(lines)).unwrap_or_default();
        for entry in ENTRY.groups(block).filter_map(|span| block.get(span)) {
            if let Some((name, value)) = entry.split_once(": ")
                && !names::is_reference(name)
            {
                self.note(naming, value.trim_start_matches([' ', '\\', '"', '\'']));
            }
        }
    }
}

fn unescaped(text: &str) -> String {
    let mut text = text.to_owned();
    for _ in 0..4 {
        match text.contains('\\').then(|| serde_json::from_str(&format!("\"{text}\""))) {
            Some(Ok(plainer)) => text = plainer,
            _ => break,
        }
    }
    text
}

/// The password of each URL, or the token that stands in the place of a user.
fn in_urls(text: &str) -> Vec<Range<usize>> {
    let mut starts = text.match_indices("://").map(|(at, _)| at + 3).peekable();
    let mut spans = Vec::new();
    while let Some(start) = starts.next() {
        let rest = from(until(text, starts.peek().copied().unwrap_or(text.len())), start);
        let url = until(rest, URL_END.find(rest, 0).map_or(rest.len(), |end| end.start));
        // People leave `/` and `@` in passwords unescaped.
        let login = url.find('@').map(|first| {
            let host_end = from(url, first).find(['/', '?']).map_or(url.len(), |end| first + end);
            until(url, until(url, host_end).rfind('@').unwrap_or(first))
        });
        let is_cut = from(rest, url.len()).starts_with(" …") || url.ends_with('…');
        let Some(login) = login.or(is_cut.then_some(url)) else { continue };
        match login.split_once(':') {
            Some((user, password)) if !user.contains(['/', '[']) => {
                let is_port = (password.contains('/') || is_cut)
                    && password.split('/').next().is_some_and(|port| port.parse::<u16>().is_ok());
                spans.extend((!is_port).then_some(start + user.len() + 1..start + login.len()));
            }
            None if !is_cut && !login.contains('/') && !names::is_name_like(login) => {
                spans.push(start..start + login.len());
            }
            _ => {}
        }
    }
    spans
}

fn key_around(text: &str, part: Range<usize>, floor: usize) -> Range<usize> {
    let in_key = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    let start = until(text, part.start).trim_end_matches(in_key).len().max(floor);
    let end = text.len() - from(text, part.end).trim_start_matches(in_key).len();
    // The letter of an escape is not a part of it.
    let is_escape = until(text, start).ends_with('\\') && start < part.start;
    let key = text.get(start..end).unwrap_or_default();
    start + usize::from(is_escape)..start + key.trim_end_matches('.').len()
}

/// The values that a key is given. A diff gives it two.
fn values_of(text: &str, key: Range<usize>, naming: Naming) -> Vec<Range<usize>> {
    let (before, name) = (until(text, key.start), text.get(key.clone()).unwrap_or_default());
    let near = from(before, before.floor_char_boundary(before.len().saturating_sub(48)));
    let separated = SEPARATOR.after(text, key.end);
    let mut spans = Vec::new();
    if separated.is_some() || AFTER_NAME.is_in(near) {
        let mut read_to = separated.unwrap_or(key.end);
        while let Some(start) = TO_VALUE.after(text, read_to) {
            if SERVER_WORDS.is_in(from(text, start)) {
                break;
            }
            let start = QUOTES_VALUE.after(text, start).unwrap_or(start);
            let word = read_to + from(until(text, start), read_to).rfind(['V', 'v']).unwrap_or_default();
            let Some(span) = literal(text, start).or_else(|| bare(text, word..word + 5, start)) else { break };
            read_to = span.end;
            spans.push(span);
        }
    }
    if !spans.is_empty() {
        return spans;
    }
    let span = match separated {
        Some(start) => assigned(text, key, start, naming),
        None if name.starts_with('-') && name.trim_start_matches('-').len() > 1 => AFTER_FLAG
            .after(text, key.end)
            .filter(|start| !from(text, *start).trim_start_matches(['\\', '"', '\'']).starts_with('-'))
            .and_then(|start| literal(text, start).or_else(|| word(text, start))),
        None if before.ends_with(['<', '>']) => {
            IN_XML.groups(from(text, key.end)).next().map(|span| key.end + span.start..key.end + span.end)
        }
        None if naming <= Naming::Doubtful => None,
        None if from(text, key.end).starts_with('(') || before.trim_end_matches(['\\', '"', '\'']).ends_with('(') => {
            TO_ARGUMENT.after(text, key.end).map_or_else(|| spaced(text, key), |start| literal(text, start))
        }
        // In a sentence, a token is more often a parser's.
        None if naming == Naming::Password || name.contains('_') || quoting::margin(before).is_some() => {
            spaced(text, key)
        }
        None => None,
    };
    span.into_iter().collect()
}

/// The value after `key:` or `key=`.
fn assigned(text: &str, key: Range<usize>, start: usize, naming: Naming) -> Option<Range<usize>> {
    if let Some(start) = QUOTES_VALUE.after(text, start) {
        return literal(text, start);
    }
    let (before, rest) = (until(text, key.start), from(text, start));
    let margin = quoting::margin(before);
    if let Some(end) = BLOCK_SCALAR.after(text, start)
        && let Some(lines) = quoting::block(from(text, end), margin.unwrap_or_default().indent)
    {
        return Some(end + lines.start..end + lines.end);
    }
    // A list, or a value on the next line. What has keys of its own is judged by those.
    if let Some(lines) = margin.and_then(|margin| quoting::block(rest, margin.indent)) {
        let is_value = naming > Naming::Doubtful && !rest.get(lines.clone())?.contains(':');
        return is_value.then_some(start + lines.start..start + lines.end);
    }
    let separator = text.get(key.end..start).unwrap_or_default();
    // The quote after `"enter the password: "` closes a string.
    let closes_string = ["\" ", "\",", "\"}"].iter().any(|end| rest.starts_with(end)) && !separator.contains('"');
    if let Some(span) = literal(text, start) {
        return Some(span).filter(|_| !closes_string);
    }
    if rest.starts_with(['{', '[']) && !is_hash(rest) || rest.starts_with("map[") || SERVER_WORDS.is_in(rest) {
        return None;
    }
    let is_path = [".", "spec.", "status."].iter().any(|start| from(text, key.start).starts_with(start));
    if margin.is_some() && separator != ":" && !is_path {
        return bare(text, key, start);
    }
    if before.ends_with(';') && separator == "=" {
        return Some(start..FIELD_END.find(text, start).map_or(text.len(), |end| end.start));
    }
    let span = word(text, start)?;
    let value = text.get(span.clone())?;
    let goes_on = from(text, span.end).strip_prefix(' ').is_some_and(|next| !next.starts_with(['\n', ' ']));
    let is_other = if separator == ":" {
        // As Go prints a map. Otherwise it is an image's tag, a port, or a part of an account's name.
        margin.is_none() && before.ends_with(|c| !"{[ ,".contains(c)) || value.parse::<u16>().is_ok()
    } else if separator.contains(':') {
        // Errors are chains of phrases, as in `cannot get the token: connection refused`.
        let is_phrase = value.split('.').all(is_word) || value.parse::<u16>().is_ok();
        value.ends_with(':') || value.contains("://") || is_phrase && (goes_on || naming != Naming::Password)
    } else {
        false
    };
    (!is_other).then_some(span)
}

/// As LDAP writes them: `{SSHA}…`.
fn is_hash(text: &str) -> bool {
    let scheme = text.strip_prefix('{').map(|rest| rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric()));
    scheme.and_then(|rest| rest.strip_prefix('}')).is_some_and(|rest| rest.starts_with(char::is_alphanumeric))
}

/// The value after `password ` in Redis's configuration, or in quotes as in SQL.
fn spaced(text: &str, key: Range<usize>) -> Option<Range<usize>> {
    let rest = from(text, key.end);
    let start = text.len() - rest.trim_start_matches([' ', '\t']).len();
    if start == key.end {
        return None;
    }
    let start = ["is ", "from "]
        .iter()
        .find(|verb| from(text, start).starts_with(**verb))
        .map_or(start, |verb| start + verb.len());
    if let Some(span) = literal(text, start).filter(|_| !from(text, start).starts_with('[')) {
        return Some(span);
    }
    let span = word(text, start)?;
    let value = text.get(span.clone())?;
    let is_setting = quoting::margin(until(text, key.start))
        .is_some_and(|margin| quoting::line_end(from(text, span.end), margin.depth).0 <= 1);
    let is_sentence = ["password", "token"].contains(&&*text.get(key)?.to_ascii_lowercase()) && is_word(value);
    let is_no_word = value.contains(|c: char| c.is_ascii_digit() || c == '_') && !value.contains(['=', '{', ':', '/']);
    (is_setting && !is_sentence || is_no_word).then_some(span)
}

/// The inside of a string or of a flat list.
fn literal(text: &str, start: usize) -> Option<Range<usize>> {
    let start = WRAPPER.after(text, start).unwrap_or(start);
    let start = start + usize::from(from(text, start).starts_with("b'"));
    let rest = from(text, start);
    let inside = TRIPLE_QUOTED.groups(rest).next().or_else(|| Some(quoting::string(rest)?.0));
    let inside = inside.or_else(|| LIST.groups(rest).next())?;
    Some(start + inside.start..start + inside.end)
}

/// A value without quotes. It is the rest of the line, if its key is the first thing in that.
fn bare(text: &str, key: Range<usize>, start: usize) -> Option<Range<usize>> {
    let Some(margin) = quoting::margin(until(text, key.start)) else { return word(text, start) };
    let rest = from(text, start);
    let line = until(rest, quoting::line_end(rest, margin.depth).0);
    let line = until(line, NEXT_PAIR.find(line, 0).map_or(line.len(), |next| next.start)).trim_end();
    (!line.is_empty()).then_some(start..start + line.len())
}

fn word(text: &str, start: usize) -> Option<Range<usize>> {
    let rest = from(text, start);
    let word = until(rest, WORD_END.find(rest, 0).map_or(rest.len(), |end| end.start));
    let word = if word.starts_with('$') { word } else { word.trim_end_matches([',', ';', ')', '}', ']']) };
    (!word.is_empty()).then_some(start..start + word.len())
}
