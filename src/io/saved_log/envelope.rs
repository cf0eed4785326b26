//! What collectors put around a line: a time before it, or a row of fields that has it in one of them.
//!
//! They differ only in the names of the fields, and one may hold another.

use std::borrow::Cow;
use std::io;

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::managed_audit;
use crate::analysis::logs::{LogRecord, LogTime};
use crate::model::object::{items, text};
use crate::model::text::Pattern;

/// Fields that hold all the rows of an export.
pub(super) const LISTS: [&str; 6] = ["events", "items", "records", "results", "entries", "hits"];
/// Fields that hold rows further down: Loki's, CloudWatch's subscriptions', Azure's and Elasticsearch's.
const GROUPS: [&str; 7] = ["data", "result", "values", "logEvents", "tables", "properties", "_source"];
/// Fields that hold the line, unless the row has a message beside them.
const LINES: [&str; 8] = ["@message", "line", "log", "textPayload", "log_s", "LogMessage", "LogEntry", "_raw"];
/// Fields that hold the line, unless the row is a program's own record.
const MESSAGES: [&str; 4] = ["message", "content", "body", "text"];
/// Fields that show a row to be a program's own record.
const OWN: [&str; 9] = ["msg", "level", "log.level", "levelname", "severity", "error", "err", "name", "namespace"];
/// The most exact come first.
const TIMES: [&str; 9] =
    ["tsNs", "timestamp", "@timestamp", "time", "ts", "date", "datetime", "TimeGenerated", "_time"];
const MAX_LAYERS: usize = 6;
/// Docker and containerd cut a longer line into parts of this size.
const PART: usize = 16 << 10;

pub(super) type ExportRow = Map<String, Value>;
pub(super) type LineSink<'a> = &'a mut dyn FnMut(SavedLine<'_>) -> io::Result<()>;

#[derive(Clone, Copy)]
pub(super) struct SavedLine<'a> {
    /// Several lines, if a collector joined them.
    pub text: &'a str,
    /// The collector's.
    pub time: Option<LogTime>,
    /// The line goes on in the next one.
    pub is_partial: bool,
}

impl<'a> SavedLine<'a> {
    pub fn new(text: &'a str, time: Option<LogTime>) -> Self {
        Self { text, time, is_partial: false }
    }
}

/// A time at the start of a line, which may be the program's own.
pub(super) struct TimePrefix<'a> {
    pub line: SavedLine<'a>,
    /// It comes with what only a collector writes: Grafana's milliseconds, Loki's labels, or a runtime's stream.
    is_marked: bool,
}

impl<'a> TimePrefix<'a> {
    pub fn of(line: &'a str) -> Option<Self> {
        static PREFIX: Pattern = Pattern::new(
            r#"(?x)^(?:(?<aws>[\d-]{10}T[\d:]{8}\.\d{6}\+00:00)\ \S+(?:\ |$)
            | (?<millis>\d{13}\t)?(?<time>\d{4}-\d\d-\d\d[T\ ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?)
              (?:\ (?<mark>\{(?:[\w.]+="(?:[^"\\]|\\.)*"(?:,\ )?)*\}\ *|std(?:out|err)\ [FP](?:\ |$))|[\t\ ]|$))"#,
        );
        let found = PREFIX.first(line)?;
        let (mark, time) = (found.get("mark"), LogTime::parse(found.get("aws").or(found.get("time"))?));
        let line = SavedLine { text: found.after(), time, is_partial: mark.is_some_and(|mark| mark.ends_with("P ")) };
        Some(Self { line, is_marked: mark.or(found.get("millis")).is_some() })
    }
}

/// Whether a line of a file is a collector's or a program's. `None` if it does not tell.
pub(super) fn is_wrapped(line: &str) -> Option<bool> {
    let (record, prefix) = (LogRecord::of_line(line), TimePrefix::of(line));
    match prefix {
        Some(prefix) if prefix.is_marked => Some(true),
        // What `kubectl logs --timestamps` adds can stay.
        Some(prefix) if record.received().is_none() && is_whole(prefix.line.text) => Some(true),
        _ => match parsed(record.text) {
            Some(row) => Some(!matches!(contents(&row), Ok(None))),
            None => record.level().map(|_| false),
        },
    }
}

/// Whether a text is all of a record, and not only its message.
pub(super) fn is_whole(text: &str) -> bool {
    text.starts_with("{\"") || LogRecord::of_line(text).own_time(Timestamp::now()).is_some()
}

fn parsed(text: &str) -> Option<ExportRow> {
    serde_json::from_str(Some(text).filter(|text| text.starts_with('{'))?).ok()
}

pub(super) fn is_column(name: &str) -> bool {
    LINES.iter().chain(&MESSAGES).chain(&TIMES).chain(&["RequestUri"]).any(|known| known.eq_ignore_ascii_case(name))
}

pub(super) fn is_record(row: &ExportRow) -> bool {
    has(row, &OWN)
}

/// Whether a document is no record and no known envelope, and yet holds a list. As one record it would mix many.
pub(super) fn is_unknown_export(document: &ExportRow) -> bool {
    fn holds_list(value: &Value) -> bool {
        items(value).len() > 1 || value.as_object().is_some_and(|fields| fields.values().any(holds_list))
    }
    let is_known = is_record(document) || has(document, &MESSAGES) || !matches!(contents(document), Ok(None));
    !is_known && document.values().any(holds_list)
}

/// In any letter case.
pub(super) fn field<'r>(row: &'r ExportRow, name: &str) -> Option<&'r Value> {
    row.iter().find(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_null()).map(|(_, value)| value)
}

fn has(row: &ExportRow, names: &[&str]) -> bool {
    names.iter().any(|name| field(row, name).is_some_and(|value| value != ""))
}

/// Calls `take` with each line in a part of an export. `layers` counts the texts that it was inside.
pub(super) fn unwrap(value: &Value, time: Option<LogTime>, layers: usize, take: LineSink<'_>) -> io::Result<()> {
    match value {
        Value::String(text) => {
            let line =
                SavedLine { is_partial: text.len() == PART && !text.ends_with('\n'), ..SavedLine::new(text, time) };
            unwrap_line(line, layers + 1, take)
        }
        Value::Array(cells) => match as_row(cells) {
            Some(row) => unwrap(&row, time, layers, take),
            None => cells.iter().try_for_each(|row| unwrap(row, time, layers, take)),
        },
        Value::Object(row) => {
            let time = time_of(row).or(time);
            match contents(row)? {
                Some(inside) => unwrap(&inside, time, layers, take),
                None => take(SavedLine::new(&as_record(row), time)),
            }
        }
        _ => Ok(()),
    }
}

pub(super) fn unwrap_line(line: SavedLine<'_>, layers: usize, take: LineSink<'_>) -> io::Result<()> {
    if layers < MAX_LAYERS {
        if let Some(prefix) = TimePrefix::of(line.text).filter(|prefix| prefix.is_marked) {
            return unwrap_line(prefix.line, layers + 1, take);
        }
        if let Some(row) = parsed(line.text)
            && let Some(inside) = contents(&row)?
        {
            return unwrap(&inside, time_of(&row).or(line.time), layers, take);
        }
    }
    take(line)
}

/// Loki gives a row as a time and a line, and Logs Insights as a list of names and values.
fn as_row(cells: &[Value]) -> Option<Value> {
    if let [Value::String(time), line, ..] = cells {
        return LogTime::parse(time).map(|_| json!({"timestamp": time, "line": line}));
    }
    let named = |cell: &Value| Some((cell["field"].as_str()?.to_owned(), cell.get("value")?.clone()));
    cells.iter().map(named).collect::<Option<ExportRow>>().filter(|row| !row.is_empty()).map(Value::Object)
}

fn time_of(row: &ExportRow) -> Option<LogTime> {
    let read = |name: &&str| {
        let time = match field(row, name)? {
            Value::String(time) => LogTime::parse(time),
            other => LogTime::parse(&other.to_string()),
        }?;
        // Logs Insights leaves out that it is UTC.
        Some(if *name == "@timestamp" { LogTime::exact(time.at) } else { time })
    };
    TIMES.iter().filter_map(read).min_by_key(|time| time.zone.is_none())
}

/// What a row holds, or `None` if it is the record itself.
fn contents(row: &ExportRow) -> io::Result<Option<Cow<'_, Value>>> {
    if let Some(event) = managed_audit::event(row)? {
        return Ok(Some(Cow::Owned(event)));
    }
    if let Some(Value::Object(payload)) = row.get("jsonPayload") {
        // Cloud Logging's agent moves the level out of a record. It makes one up for a record that has none.
        let mut record = payload.clone();
        if LogRecord::of_line(&as_record(payload)).level().is_none() {
            record.extend(row.get("severity").map(|severity| ("severity".to_owned(), severity.clone())));
        }
        return Ok(Some(Cow::Owned(record.into())));
    }
    if let (Some(columns), Some(rows)) = (row.get("columns"), row.get("rows")) {
        let names = || items(columns).iter().map(|column| text(&column["name"]).to_owned());
        let named = |cells| Value::Object(names().zip(items(cells).iter().cloned()).collect());
        return Ok(Some(Cow::Owned(items(rows).iter().map(named).collect())));
    }
    let (has_message, is_record) = (has(row, &["msg", "message"]), is_record(row));
    let holding = |name: &&str, is_doubtful: bool| match field(row, name)? {
        line @ Value::String(text) => (!is_doubtful || is_whole(text)).then_some(line),
        inside @ (Value::Object(_) | Value::Array(_)) => (!is_doubtful).then_some(inside),
        _ => None,
    };
    let line = LINES.iter().find_map(|name| holding(name, has_message));
    let message = || MESSAGES.iter().find_map(|name| holding(name, is_record));
    let rows = || LISTS.iter().chain(&GROUPS).find_map(|name| holding(name, is_record || has_message));
    Ok(line.or_else(message).or_else(rows).map(Cow::Borrowed))
}

/// A row as a line of JSON. The long fields go last, since only a record's ends are searched for its level and subject.
fn as_record(row: &ExportRow) -> String {
    let fields = row.iter().filter(|(_, value)| *value != "").map(|(name, value)| format!("{}:{value}", json!(name)));
    let mut fields: Vec<_> = fields.collect();
    fields.sort_by_key(|field| field.len() > 128);
    format!("{{{}}}", fields.join(","))
}
