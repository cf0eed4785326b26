//! The forms in which logs are exported, and the lines or rows of each.

use std::fmt;
use std::io::{self, BufReader, Read};

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::HEAD;
use super::envelope::{self, ExportRow, LineSink, SavedLine, TimePrefix};
use crate::analysis::logs::{self, MAX_EVENT};
use crate::model::text::Pattern;
use crate::model::yaml;

/// How many lines tell whether a log's lines are wrapped.
const SAMPLE: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum LogForm {
    /// As the program wrote it, or as `kubectl logs` gives it.
    Plain,
    /// Each line follows a collector's time, or is inside a collector's JSON.
    Wrapped,
    /// From this byte on. A prompt or a warning may stand before it.
    Json {
        start: usize,
    },
    /// What `gcloud logging read` prints by default.
    Yaml,
    Csv {
        delimiter: u8,
    },
}

impl LogForm {
    pub fn of(head: &str) -> io::Result<Self> {
        static JSON: Pattern = Pattern::new(r#"^\s*(?:\[\s*[\[\]{"]|\{\s*\n)"#);
        static AWS: Pattern =
            Pattern::new(r"^(?:.*\n){0,4}(?:EVENTS\t|(?:events|results):\r?\n- |\| +(?:Filter|Get)LogEvents )");
        static BARE_CSV: Pattern = Pattern::new(r#"^"?\d{4}-[\d-]+[T ][\d:.+Z-]+"?[,;][^\d\s]"#);
        if AWS.is_in(head) {
            return Err(io::Error::other("it is the text or YAML output of `aws logs`: export it with --output json"));
        }
        if BARE_CSV.is_in(head) {
            return Err(io::Error::other("it is CSV with no header: add a first line such as `time,message`"));
        }
        if JSON.is_in(head) || head.starts_with('{') && head.len() >= HEAD && !head.contains('\n') {
            return Ok(Self::Json { start: 0 });
        }
        if let Some(start) = export_start(head) {
            return Ok(Self::Json { start });
        }
        if head.starts_with("---") && head.contains("\nlogName: ") {
            return Ok(Self::Yaml);
        }
        let header = head.lines().find(|line| !line.starts_with("sep=")).unwrap_or_default();
        if let Some(delimiter) = [b',', b';', b'\t'].into_iter().find(|delimiter| is_header(header, *delimiter)) {
            return Ok(Self::Csv { delimiter });
        }
        let signs = head.lines().filter_map(envelope::is_wrapped).take(SAMPLE);
        let (wrapped, plain): (Vec<bool>, Vec<bool>) = signs.partition(|is_wrapped| *is_wrapped);
        Ok(if wrapped.len() > plain.len() { Self::Wrapped } else { Self::Plain })
    }

    pub fn each_line(self, mut input: impl Read, take: LineSink<'_>) -> io::Result<()> {
        match self {
            Self::Plain => lines(input, |line| take(SavedLine::new(line, None))),
            Self::Wrapped => lines(input, |line| match TimePrefix::of(line) {
                Some(prefix) => envelope::unwrap_line(prefix.line, 0, take),
                None => envelope::unwrap_line(SavedLine::new(line, None), 0, take),
            }),
            Self::Json { start } => {
                io::copy(&mut input.by_ref().take(start as u64), &mut io::sink())?;
                json(input, take)
            }
            Self::Yaml => yaml_entries(input, take),
            Self::Csv { delimiter } => csv_rows(input, delimiter, take),
        }
    }
}

/// Where an export starts below a few lines that are no log's.
fn export_start(head: &str) -> Option<usize> {
    static EXPORT: Pattern = Pattern::new(
        r#"^(?<remarks>(?:.*\n){1,8}?)(?:\{\s*"(?:events|results|records|entries|took)"\s*:|\[\r?\n\s+\{)"#,
    );
    let remarks = EXPORT.first(head)?.get("remarks")?;
    (!remarks.lines().any(envelope::is_whole)).then_some(remarks.len())
}

fn lines(input: impl Read, mut take: impl FnMut(&str) -> io::Result<()>) -> io::Result<()> {
    let mut result = Ok(());
    logs::each_line(input, MAX_EVENT, |line| {
        if result.is_ok() {
            result = take(line);
        }
    })?;
    result
}

fn is_header(line: &str, delimiter: u8) -> bool {
    static NAME: Pattern = Pattern::new(r#"^[^\d{:=][^{:=]*$"#);
    NAME.is_in(line) && line.split(char::from(delimiter)).any(|cell| envelope::is_column(column(cell)))
}

/// Cloud Logging has a column for each field of a record, and Azure's portal adds the zone to a time's name.
fn column(cell: &str) -> &str {
    cell.trim().trim_matches('"').trim_start_matches("jsonPayload.").trim_end_matches(" [UTC]")
}

fn csv_rows(input: impl Read, delimiter: u8, take: LineSink<'_>) -> io::Result<()> {
    let reader = csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(input);
    let mut names: Vec<String> = Vec::new();
    for record in reader.into_byte_records() {
        let record = record?;
        let cells = record.iter().map(String::from_utf8_lossy);
        if names.is_empty() {
            // Before the header, a line may tell Excel the delimiter.
            if !record.as_slice().starts_with(b"sep=") {
                names = cells.map(|cell| column(&cell).to_owned()).collect();
            }
        } else if record.len() > names.len() {
            let line = record.position().map_or(0, csv::Position::line);
            return Err(io::Error::other(format!("it starts as CSV, but line {line} has more cells than the header")));
        } else {
            envelope::unwrap(
                &Value::Object(names.iter().cloned().zip(cells.map(Value::from)).collect()),
                None,
                0,
                take,
            )?;
        }
    }
    Ok(())
}

fn yaml_entries(input: impl Read, take: LineSink<'_>) -> io::Result<()> {
    let mut entry = String::new();
    lines(input.chain(&b"\n---\n"[..]), |line| {
        if line != "---" {
            entry.extend([line, "\n"]);
            return Ok(());
        }
        yaml::documents(std::mem::take(&mut entry).as_bytes()).into_iter().try_for_each(|entry| {
            let entry = entry.map_err(|error| io::Error::other(format!("an entry is not YAML: {}", error.message)))?;
            envelope::unwrap(&entry.value, None, 0, take)
        })
    })
}

/// One document, or several, such as the pages of one export.
fn json(input: impl Read, take: LineSink<'_>) -> io::Result<()> {
    let mut reader = serde_json::Deserializer::from_reader(BufReader::new(input));
    loop {
        let read = JsonRows(take).deserialize(&mut reader);
        read.map_err(|error| io::Error::other(format!("it starts as JSON, but: {error}")))?;
        match reader.end() {
            Err(error) if !error.is_io() => {}
            end => return Ok(end?),
        }
    }
}

/// Reads a document's list one row at a time, since all of them would take ten times the file's size.
struct JsonRows<'a>(LineSink<'a>);

impl<'de> DeserializeSeed<'de> for JsonRows<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for JsonRows<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of log entries")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<(), A::Error> {
        while let Some(row) = rows.next_element()? {
            envelope::unwrap(&row, None, 0, self.0).map_err(A::Error::custom)?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let (mut row, mut is_list) = (ExportRow::new(), false);
        while let Some(name) = fields.next_key::<String>()? {
            if envelope::LISTS.contains(&name.as_str()) && !envelope::is_record(&row) {
                is_list = true;
                fields.next_value_seed(JsonRows(self.0))?;
            } else {
                row.insert(name, fields.next_value()?);
            }
        }
        if is_list {
            return Ok(());
        }
        if envelope::is_unknown_export(&row) {
            return Err(A::Error::custom("its form is not known: pass one entry on each line, as `jq -c` gives them"));
        }
        envelope::unwrap(&row.into(), None, 0, self.0).map_err(A::Error::custom)
    }
}
