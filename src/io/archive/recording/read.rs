//! Reads a recording as far as it is sound. Errors name a line but never quote it.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use jiff::Timestamp;

use super::{Header, Milestone, RecordedLine, Stamp, VERSION};
use crate::analysis::store::StoreEvent;
use crate::io::archive::{Archive, ArchiveKind, MAX_PIECE};
use crate::model::object::ObjectKey;

pub fn read(content: impl Read) -> io::Result<Archive> {
    let mut content = BufReader::new(content);
    let header = header(&next_line(&mut content)?.unwrap_or_default())?;
    let (mut events, mut ready, mut clock) = (Vec::new(), None, None::<Timestamp>);
    let mut number = 1;
    let flaw = loop {
        number += 1;
        let Some(text) = next_line(&mut content)? else { break Some("was cut off".to_owned()) };
        let Ok(line) = serde_json::from_slice::<RecordedLine>(&text) else {
            break Some(format!("is damaged at line {number}"));
        };
        // The recording machine's clock may have been set back.
        let at = *clock.insert(clock.map_or(line.at, |last| last.max(line.at)));
        events.extend(line.event.map(|stored| (at, stored.0)));
        match line.mark {
            Some(Milestone::Ready) => ready = ready.or(Some(at)),
            Some(Milestone::End) => break None,
            Some(Milestone::Clock) | None => {}
        }
    };
    let Some(end) = clock.filter(|_| !events.is_empty()) else {
        return Err(io::Error::other(format!(
            "the recording {} before its first event",
            flaw.as_deref().unwrap_or("ends")
        )));
    };
    let mut notes = Vec::from_iter(flaw.map(|flaw| format!("the recording {flaw}: it is shown up to {end:.0}")));
    // Reading on to the end makes gzip compare its checksum.
    if notes.is_empty() && content.fill_buf().is_err_and(|error| error.kind() != ErrorKind::UnexpectedEof) {
        notes.push("the recording is damaged: its checksum is wrong".to_owned());
    }
    let Header { context, namespace, target, selector, release, files } = header;
    if events.iter().any(|(_, event)| matches!(event, StoreEvent::Sifted { .. })) {
        let place = namespace.as_ref().map(|namespace| format!("namespace {namespace}"));
        let part = release.then(|| "a release".to_owned()).or((!selector.is_empty()).then(|| selector.to_string()));
        let subject = target.as_ref().map(ObjectKey::short).or(part).or(place).unwrap_or_else(|| "one kind".to_owned());
        notes.push(format!("the recording leaves out the objects that the diagnosis of {subject} did not need"));
    }
    Ok(Archive {
        form: ArchiveKind::Recording,
        context,
        namespace,
        target,
        selector,
        release,
        notes,
        files,
        start: ready.unwrap_or(end),
        end,
        events,
    })
}

fn header(line: &[u8]) -> io::Result<Header> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let damaged = |_| io::Error::other("the recording's first line is damaged or cut off");
    let Stamp { version, .. } = serde_json::from_slice(line).map_err(damaged)?;
    if !(1..=VERSION).contains(&version) {
        return Err(io::Error::other(format!(
            "it is a recording of format version {version}, and this kubectl operand reads up to version {VERSION}"
        )));
    }
    serde_json::from_slice(line).map_err(damaged)
}

/// The next whole line. A cut or broken stream has no more of them; one past the limits is an error.
fn next_line(content: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    match content.take(MAX_PIECE).read_until(b'\n', &mut line) {
        Ok(_) if line.ends_with(b"\n") => Ok(Some(line)),
        Ok(length) if length as u64 == MAX_PIECE => {
            Err(io::Error::other(format!("a line is longer than {} MiB", MAX_PIECE >> 20)))
        }
        Err(error) if error.kind() == ErrorKind::FileTooLarge => Err(error),
        Ok(_) | Err(_) => Ok(None),
    }
}
