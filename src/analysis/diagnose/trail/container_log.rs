//! The line of a container's log that says why it ended, or why it does not become ready.

use serde_json::Value;

use crate::analysis::diagnose::Context;
use crate::analysis::diagnose::words;
use crate::analysis::store::LogSource;
use crate::model::object::Object;
use crate::model::text::Pattern;

/// So many of the last lines are searched. A stack trace or a page of help may follow the line that matters.
const MOST_LINES: usize = 400;
/// An error of fewer bytes than this may only sum up one of so many lines before it.
const SHORT_LINE: usize = 100;
const NEAR_LINES: usize = 6;
const LAST_LINES: usize = 20;

static TIME: Pattern = Pattern::new(r"^\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+) ");
static COLOUR: Pattern = Pattern::new(r"\x1b\[[\d;]*m");
static OWN_TIME: Pattern = Pattern::new(r"^\[?\d{4}[-/]\d\d[-/]\d\d[T ][\d:.,]+(?:Z|[+-][\d:]+| UTC)?\]? ");
static LOGGER: Pattern = Pattern::new(r"\[\w+(?:\.\w+){2,}\] (?:\([\w,-]+\) )?");
static ADVICE: Pattern = Pattern::new(r"(?i)for more (?:details|information),? (?:run|re-?run|use)|--help' (?:for|to)");
/// From the most telling to the least.
static SIGNS: [Pattern; 4] = [
    // PostgreSQL says FATAL of every client that it turns away.
    Pattern::new(r"\bPANIC\b"),
    Pattern::new(
        r#"^(?:panic: |fatal error: |flag provided but not defined|Caused by: |Exception in thread |[\w.$]*(?:Error|Exception): |F\d{4} |exec \S+: )|\b(?:FATAL?|CRIT(?:ICAL)?|emerg)\b|(?i:\b(?:level|severity|s)"?[=:] ?"?(?:fatal|panic|f"))"#,
    ),
    Pattern::new(
        r#"^E\d{4} |\b(?:ERROR?|SEVERE)\b|\[error\]|(?i:^error\b|\berr(?:or)?"?[=:] ?"?\w|\blevel"?[=:] ?"?error)"#,
    ),
    Pattern::new(
        r"(?i)\b(?:error|failed|cannot|can't|could not|unable to|unknown|invalid|denied|refused|not found|no such|no space left|unrecognized|must be)\b",
    ),
];

pub struct LastWords {
    pub line: String,
    /// Whether it tells of a failure. If not, it is only the last line.
    pub is_error: bool,
}

/// None if the log is empty or cannot be read.
pub fn last_words(context: &Context, pod: &Object, container: &str, previous: bool) -> Option<LastWords> {
    let namespace = pod.key.namespace.clone().unwrap_or_default();
    let source = LogSource { namespace, pod: pod.key.name.clone(), container: container.into(), previous };
    let log = context.view.log(&source).ok()?;
    let found = context.view.memo((&source, log.revision()), || {
        let chunks: Vec<_> = log.chunks().collect();
        decisive(chunks.iter().rev().flat_map(|chunk| chunk.lines().rev()))
    });
    let (line, is_error) = Option::clone(&found)?;
    Some(LastWords { line: words::quoted_from(context, pod, &line), is_error })
}

/// A container's own last message, which is often the end of its log.
pub fn of_message(context: &Context, pod: &Object, message: &str) -> Option<LastWords> {
    let (line, _) = decisive(message.lines().rev())?;
    Some(LastWords { line: words::quoted_from(context, pod, &line), is_error: true })
}

fn decisive<'t>(newest_first: impl Iterator<Item = &'t str>) -> Option<(String, bool)> {
    let plain = |line: &str| {
        let line = TIME.first(line).map_or(line, |time| time.after());
        let mut line = of_json(line).unwrap_or_else(|| line.to_owned());
        for noise in [&COLOUR, &OWN_TIME, &LOGGER] {
            let spans: Vec<_> = noise.all(&line).map(|found| found.span()).collect();
            spans.into_iter().rev().for_each(|span| line.replace_range(span, ""));
        }
        line
    };
    // An indented line is a frame of a trace, or a flag's help.
    let is_own = |line: &String| !line.trim().is_empty() && !line.starts_with([' ', '\t']) && !ADVICE.is_in(line);
    let lines: Vec<_> = newest_first.take(MOST_LINES).map(plain).filter(is_own).collect();
    // A grave word long before the end was survived.
    let among = |last: usize| SIGNS.iter().find_map(|sign| lines.iter().take(last).position(|line| sign.is_in(line)));
    let Some(at) = among(LAST_LINES).or_else(|| among(MOST_LINES)) else {
        return Some((lines.first()?.clone(), false));
    };
    // A program often ends on "startup failed", a few lines after it has said why.
    let (last, is_error) = (lines.get(at)?, |line: &&String| SIGNS.iter().take(3).any(|sign| sign.is_in(line)));
    let before = lines.iter().skip(at + 1).take(NEAR_LINES).filter(is_error).max_by_key(|line| line.len());
    let is_summary = last.len() < SHORT_LINE && !last.starts_with("panic: ") && !last.starts_with("Caused by: ");
    match before.filter(|before| is_summary && before.len() > last.len()) {
        Some(before) => Some((format!("{before} Then: {last}"), true)),
        None => Some((last.clone(), true)),
    }
}

/// The level, the message and the error of a structured record, without its trace and the rest.
fn of_json(line: &str) -> Option<String> {
    let record: Value = line.starts_with('{').then(|| line.parse().ok())??;
    // A wrapper may pass on the record of the program that it runs.
    let inner =
        record.as_object()?.values().find(|inner| inner["message"].is_string() && inner["error_severity"].is_string());
    let record = inner.unwrap_or(&record);
    let field = |names: &[&str]| names.iter().find_map(|name| record[name].as_str());
    let level =
        match field(&["level", "severity", "error_severity", "log.level", "s"]).unwrap_or_default().to_uppercase() {
            letter if letter == "F" => "FATAL".to_owned(),
            letter if letter == "E" => "ERROR".to_owned(),
            word => word,
        };
    let details = field(&["error", "err", "error.message", "exception"]).or(record["attr"]["error"].as_str());
    let said = format!("{level} {}", field(&["msg", "message"])?);
    Some(details.map_or_else(|| said.clone(), |details| format!("{said}: {details}")).trim_start().to_owned())
}

#[cfg(test)]
mod tests {
    use super::decisive;

    #[test]
    fn the_line_that_matters_is_found_before_a_trace_or_a_page_of_help() {
        let check = |log: &str, line: &str, is_error| {
            assert_eq!(decisive(log.lines().rev()), Some((line.to_owned(), is_error)))
        };
        check(
            "2030-01-01T10:00:00.1Z Error: no flag -x\n2030-01-01T10:00:00.1Z Usage:\n2030-01-01T10:00:00.1Z   -e  fail on error",
            "Error: no flag -x",
            true,
        );
        check(
            "ERROR retry\npanic: nil map\n\ngoroutine 1 [running]:\nmain.failed()\n\t/a.go:1",
            "panic: nil map",
            true,
        );
        check("Traceback (most recent call last):\n  File \"a\"\nKeyError: 'tier'", "KeyError: 'tier'", true);
        check(
            "java.lang.IllegalStateException: no start\n\tat a.b\nCaused by: disk is full\n\tat c.d",
            "Caused by: disk is full",
            true,
        );
        check("\x1b[31mFATAL\x1b[0m: data is of version 14\nLOG: shut down", "FATAL: data is of version 14", true);
        check(
            r#"{"level":"error","msg":"no start","error":"bad gate","stacktrace":"a"}"#,
            "ERROR no start: bad gate",
            true,
        );
        check(
            "[error] flag q is not enabled.\nBOOT FAILED\nError: startup",
            "[error] flag q is not enabled. Then: Error: startup",
            true,
        );
        check(
            "2030-01-01 10:00:00,1 ERROR [a.b.C] (main) no cache\nERROR For more details run it again",
            "ERROR no cache",
            true,
        );
        check(&format!("FATAL: bad login\n{}cannot write", "ok\n".repeat(30)), "cannot write", true);
        check(
            r#"{"level":"info","msg":"record","record":{"error_severity":"FATAL","message":"old files"}}"#,
            "FATAL old files",
            true,
        );
        check("starting\nwaiting for peers", "waiting for peers", false);
        assert_eq!(decisive("\n \n".lines()), None);
    }
}
