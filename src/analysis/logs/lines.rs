//! The lines of a stream of any size.

use std::io::{self, ErrorKind, Read};

const CHUNK: usize = 64 << 10;

/// Calls `take` with each line, without its ending. Of a line over `limit` bytes, the middle is left out.
pub fn each_line(mut input: impl Read, limit: usize, mut take: impl FnMut(&str)) -> io::Result<()> {
    // The decoder follows a byte order mark, which PowerShell's `>` writes before UTF-16.
    let mut decoder = encoding_rs::UTF_8.new_decoder();
    let (mut bytes, mut text, mut partial) = (vec![0; CHUNK], String::new(), String::new());
    loop {
        let length = match input.read(&mut bytes) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            result => result?,
        };
        text.clear();
        text.reserve(decoder.max_utf8_buffer_length(length).unwrap_or(CHUNK));
        let _ = decoder.decode_to_string(bytes.get(..length).unwrap_or_default(), &mut text, length == 0);
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', text.as_bytes()) {
            let line = text.get(start..end).unwrap_or_default();
            if partial.is_empty() && line.len() <= limit {
                take(line.trim_end_matches('\r'));
            } else {
                append(&mut partial, line, limit);
                take(partial.trim_end_matches('\r'));
                partial.clear();
            }
            start = end + 1;
        }
        append(&mut partial, text.get(start..).unwrap_or_default(), limit);
        if length == 0 {
            if !partial.is_empty() {
                take(partial.trim_end_matches('\r'));
            }
            return Ok(());
        }
    }
}

/// An error that quotes a large object names it at its start and gives the reason at its end.
fn append(line: &mut String, more: &str, limit: usize) {
    line.push_str(more);
    if line.len() > limit {
        let middle = line.floor_char_boundary(limit / 2)..line.ceil_char_boundary(line.len() - limit / 4);
        line.replace_range(middle, "…");
    }
}
