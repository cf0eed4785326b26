//! A file's bytes, cut into documents as kubectl cuts them: a JSON stream, or YAML split at `---`.

use serde_json::Value;

use super::{Document, JsonDocument, Warning, YamlError, block, plain, tree};

/// The largest input that is read.
pub const MAX_BYTES: usize = 512 << 20;

/// Every document that is not empty, in order. A broken one does not hide the others.
pub fn documents(bytes: &[u8]) -> Vec<Result<Document, YamlError>> {
    if let Err(error) = check_size(bytes) {
        return vec![Err(error)];
    }
    let (text, _, replaced) = encoding_rs::UTF_8.decode(bytes);
    let mut found = Vec::new();
    if let Some((rest, line)) = read_json(&text, &mut found) {
        read_yaml(rest, line, &mut found);
    }
    found.retain(|document| !matches!(document, Ok(Document { value: Value::Null, .. })));
    if replaced && let Some(first) = found.iter_mut().flatten().next() {
        let line = 1 + line_breaks(text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default());
        first.warnings.push(Warning { line, message: "bytes that are not UTF-8 are read as U+FFFD" });
    }
    found
}

/// One value, such as a patch or a typed scalar. Empty text is null.
pub fn value(text: &str) -> Result<Value, YamlError> {
    check_size(text.as_bytes())?;
    if let Ok(value) = serde_json::from_str(text) {
        return Ok(with_whole_floats_as_integers(value));
    }
    let mut found = documents(text.as_bytes()).into_iter();
    let first = found.next().transpose()?;
    match found.next().transpose()? {
        Some(second) => Err(YamlError::new(second.line, "expected one value, but a second document starts here")),
        None => Ok(first.map_or(Value::Null, |document| document.value)),
    }
}

/// One YAML document that starts on this line of its file. It is several times faster than [`documents`].
pub fn to_json(bytes: &[u8], first_line: usize) -> Result<JsonDocument, YamlError> {
    let text = str::from_utf8(bytes).map_err(|_| YamlError::new(first_line, "this is not UTF-8"))?;
    if let Some(json) = block::to_json(text) {
        return Ok(JsonDocument { json, has_anchors: false });
    }
    let Document { value, warnings, has_anchors, .. } = tree::parse(text, first_line)?;
    match warnings.iter().find(|warning| warning.message == tree::TEXT_AFTER_END) {
        Some(warning) => Err(YamlError::new(warning.line, "more follows the end of the document")),
        None => Ok(JsonDocument { json: value.to_string().into_bytes(), has_anchors }),
    }
}

fn check_size(bytes: &[u8]) -> Result<(), YamlError> {
    if bytes.len() > MAX_BYTES {
        return Err(YamlError::new(1, format!("the input is larger than {} MiB", MAX_BYTES >> 20)));
    }
    Ok(())
}

fn line_breaks(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}

/// Reads leading JSON objects, and returns what is left to read as YAML, with its line.
///
/// Like kubectl, this takes two objects in a row as proof that the file is not YAML.
fn read_json<'a>(text: &'a str, found: &mut Vec<Result<Document, YamlError>>) -> Option<(&'a str, usize)> {
    if !text.trim_start().starts_with('{') {
        return Some((text, 1));
    }
    let (mut rest, mut line) = (text, 1);
    loop {
        let mut stream = serde_json::Deserializer::from_str(rest).into_iter();
        match stream.next()? {
            Ok(value) => {
                let (read, after) = rest.split_at_checked(stream.byte_offset())?;
                let end = line + line_breaks(read);
                let value = with_whole_floats_as_integers(value);
                let start = end - line_breaks(read.trim_start());
                found.push(Ok(Document { value, line: start, warnings: Vec::new(), has_anchors: false }));
                (rest, line) = (after, end);
            }
            Err(_) if found.len() < 2 => return Some((rest, line)),
            Err(error) => {
                found.push(Err(YamlError::new(line + error.line().saturating_sub(1), "this is not valid JSON")));
                return None;
            }
        }
    }
}

fn with_whole_floats_as_integers(mut value: Value) -> Value {
    fn convert(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(convert),
            Value::Object(map) => map.values_mut().for_each(convert),
            Value::Number(number) if !number.is_i64() => {
                if let Some(converted) = number.as_f64().and_then(plain::float_value) {
                    *value = converted;
                }
            }
            _ => {}
        }
    }
    convert(&mut value);
    value
}

fn read_yaml(text: &str, first_line: usize, found: &mut Vec<Result<Document, YamlError>>) {
    let mut chunk = String::new();
    let mut start = Ok(first_line);
    for (line, content) in (first_line..).zip(text.lines()) {
        let Some(after) = content.strip_prefix("---").map(str::trim) else {
            chunk.push_str(content);
            chunk.push('\n');
            continue;
        };
        found.push(start.and_then(|start| tree::parse(&chunk, start)));
        chunk.clear();
        start = if after.is_empty() || after.starts_with('#') {
            Ok(line + 1)
        } else {
            Err(YamlError::new(line, "only a comment may follow `---` on its line"))
        };
    }
    found.push(start.and_then(|start| tree::parse(&chunk, start)));
}
