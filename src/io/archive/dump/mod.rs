//! Reads what `kubectl get`, `kubectl cluster-info dump` and support tools write, as a stream.
//!
//! A dump shows what exists, and hardly ever what does not: a kind counts as listed only in the one
//! case that [`layout::whole_list`] describes. Whatever looks like objects and is not read is named.

mod catalog;
mod contents;
mod documents;
mod json;
mod layout;
mod lines;
mod logs;
mod redaction;
#[cfg(test)]
mod tests;
mod text;
mod yaml;

use std::collections::BTreeSet;
use std::io::{self, BufReader, ErrorKind, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use jiff::Timestamp;

use self::contents::Contents;
use self::documents::Documents;
use super::files::{Visitor, Walk, Want};
use super::packing::{Allowance, Peeked};
use super::{Archive, ArchiveKind, recording};
use crate::analysis::store::Unchecked;
use crate::model::object::secret::HIDDEN;
use crate::model::text::count;

/// Of objects, and of other documents and items. The largest clusters have a tenth as many.
const MOST_PIECES: usize = 3_000_000;
/// Past this many, what was left out is named only under "Not checked".
const MOST_NOTED: usize = 3;
/// Past this many, it is only counted.
const MOST_NAMED: usize = 1000;

const EARLIER: &str = "left out insights-data, which shows earlier states: open one of its archives to see one";

pub(super) fn read(
    name: &str,
    allowance: &Allowance,
    walk: impl FnOnce(Walk) -> io::Result<()>,
) -> io::Result<Archive> {
    let name = std::path::Path::new(name).file_name().map_or(name.into(), |name| name.to_string_lossy());
    let mut dump = Dump::default();
    match walk(Walk { visitor: &mut dump, allowance }) {
        Err(error) if error.kind() != ErrorKind::FileTooLarge && dump.contents.objects().next().is_some() => {
            dump.left_out.first.insert(0, (format!("the rest of {name}"), error.to_string()));
        }
        other => other?,
    }
    dump.finish(&name)
}

#[derive(Default)]
struct Dump {
    contents: Contents,
    pieces: usize,
    left_out: LeftOut,
    /// Tables and descriptions, of which a sosreport has thousands.
    tables: LeftOut,
    has_earlier_archives: bool,
}

#[derive(Default)]
struct LeftOut {
    /// The file, which is empty for the one that was opened, and the cause.
    first: Vec<(String, String)>,
    more: usize,
}

impl LeftOut {
    fn add(&mut self, path: &[String], cause: String) {
        if self.first.len() < MOST_NAMED {
            self.first.push((path.join("/"), cause));
        } else {
            self.more += 1;
        }
    }

    fn count(&self) -> usize {
        self.first.len() + self.more
    }
}

impl Visitor for Dump {
    fn wants(&self, path: &[String]) -> Want {
        if layout::is_beside_the_point(path) {
            Want::Nothing
        } else if layout::log(path).is_some() {
            Want::Tail(logs::MAX_BYTES as u64)
        } else {
            Want::Whole
        }
    }

    fn visit(&mut self, path: &[String], content: Peeked) -> io::Result<()> {
        if layout::is_earlier_archive(path) {
            self.has_earlier_archives = true;
        } else if let Some(source) = layout::log(path) {
            let mut log = logs::LogEnd::default();
            io::copy(&mut decoded(content), &mut log)?;
            let text = log.text().filter(|text| !(source.previous && text.is_empty()));
            self.contents.logs.extend(text.map(|text| (source, text)));
        } else if recording::starts(content.head()) {
            return Err(io::Error::other("it is a recording: unpack it, and open it by itself"));
        } else if path.is_empty() || layout::has_object_ending(path) || content.is_broken() {
            self.read_objects(path, content)?;
        } else if text::is_table(content.head()) && layout::is_from_kubectl(path) {
            self.tables.add(path, text::NO_OBJECTS.to_owned());
        } else if layout::starts_with_objects(path, &encoding_rs::UTF_8.decode(content.head()).0) {
            self.read_objects(path, content)?;
        } else if layout::lacks_its_start(path) {
            return Err(io::Error::other("sos kept only its end: run sos with --all-logs"));
        }
        Ok(())
    }

    fn leave_out(&mut self, path: &[String], cause: String) {
        self.left_out.add(path, cause);
    }

    fn pass_link(&mut self, path: &[String]) {
        if layout::has_object_ending(path) && !layout::is_beside_the_point(path) {
            self.leave_out(path, "it is a link that leads out of the folder".to_owned());
        }
    }
}

/// As UTF-8, from that or from UTF-16 with a byte order mark.
fn decoded(content: Peeked) -> impl Read {
    DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).strip_bom(true).build(content)
}

impl Dump {
    fn read_objects(&mut self, path: &[String], content: Peeked) -> io::Result<()> {
        let mut leave_out = |line, cause| self.left_out.add(path, format!("line {line}: {cause}"));
        let mut documents = Documents::new(&mut self.contents, path, &mut leave_out);
        text::read(&mut BufReader::new(decoded(content)), layout::redactor(path), &mut |line, piece| {
            self.pieces += 1;
            if self.pieces > MOST_PIECES {
                let limit = format!("it holds more than {} million objects", MOST_PIECES / 1_000_000);
                return Err(io::Error::new(ErrorKind::FileTooLarge, format!("{limit}: open a part of it")));
            }
            documents.take(line, piece);
            Ok(())
        })
    }

    fn finish(mut self, name: &str) -> io::Result<Archive> {
        if self.contents.objects().next().is_none() {
            return Err(io::Error::other(match self.left_out.first.first().or(self.tables.first.first()) {
                Some((file, cause)) if file.is_empty() => cause.clone(),
                Some((file, cause)) => format!("{file}: {cause}"),
                None if self.has_earlier_archives => EARLIER.to_owned(),
                None => "it holds no Kubernetes object: --from takes `kubectl get -o yaml` or `-o json` output, \
                    a folder or an archive of it, or a recording"
                    .to_owned(),
            }));
        }
        self.left_out
            .first
            .iter_mut()
            .filter(|(file, _)| file.is_empty())
            .for_each(|(file, _)| *file = name.to_owned());
        let namespaces: BTreeSet<_> = self.contents.objects().filter_map(|object| object.namespace()).collect();
        let at = self.contents.newest.unwrap_or_else(Timestamp::now);
        Ok(Archive {
            form: ArchiveKind::Dump,
            context: name.to_owned(),
            namespace: namespaces.first().filter(|_| namespaces.len() == 1).map(|&only| only.to_owned()),
            target: None,
            selector: Default::default(),
            release: false,
            notes: self.notes(),
            files: Vec::new(),
            start: at,
            end: at,
            events: self.contents.events(self.unread()).into_iter().map(|event| (at, event)).collect(),
        })
    }

    fn unread(&self) -> Vec<Unchecked> {
        let entry = |what: String, cause: &str| Unchecked { what, why: format!("unreadable: {cause}") };
        let mut unread: Vec<_> = self.left_out.first.iter().map(|(file, cause)| entry(file.clone(), cause)).collect();
        if self.left_out.more > 0 {
            unread.push(entry(count(self.left_out.more, "more part"), "too many to name"));
        }
        if let Some((file, cause)) = self.tables.first.first() {
            unread.push(entry(format!("{} such as {file}", count(self.tables.count(), "file")), cause));
        }
        unread
    }

    fn notes(&self) -> Vec<String> {
        let noted = self.left_out.first.iter().take(MOST_NOTED);
        let mut notes: Vec<_> = noted.map(|(file, cause)| format!("left out {file}: {cause}")).collect();
        if let Some(more @ 1..) = self.left_out.count().checked_sub(MOST_NOTED) {
            notes.push(format!(
                "left out {} that could not be read: `why --explain` lists them",
                count(more, "more part")
            ));
        }
        if let Some((file, cause)) = self.tables.first.first() {
            notes.push(format!("left out {} such as {file}: {cause}", count(self.tables.count(), "file")));
        }
        if self.has_earlier_archives {
            notes.push(EARLIER.to_owned());
        }
        if !self.contents.redacted.is_empty() {
            notes.push(format!("some values in the dump were redacted: they show as {HIDDEN}, and count as unknown"));
        }
        if !self.contents.has_managers() {
            let advice = "dump with `kubectl get --show-managed-fields`";
            notes.push(format!("the dump has no managedFields, so it cannot tell who set a field: {advice}"));
        }
        notes
    }
}
