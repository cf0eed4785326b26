//! Reads what `kubectl get`, `kubectl cluster-info dump` and support tools write, as a stream.
//!
//! A dump shows what exists, and hardly ever what does not: a kind counts as listed only in the one
//! case that [`layout::whole_list`] describes. Whatever looks like objects and is not read is named.

mod catalog;
mod contents;
mod documents;
mod json;
mod layout;
mod left_out;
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
use self::left_out::{DumpPart, LeftOut};
use super::files::{Visitor, Walk, Want};
use super::packing::{Allowance, Peeked};
use super::{Archive, ArchiveKind, recording};
use crate::model::object::secret::HIDDEN;
use crate::model::text::count;

/// Of objects, and of other documents and items. The largest clusters have a tenth as many.
const MOST_PIECES: usize = 3_000_000;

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
            dump.left_out.add_first(DumpPart { file: format!("the rest of {name}"), line: None }, error.to_string());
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
    has_earlier_archives: bool,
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
        } else {
            self.read_unless_other(path, content)?;
        }
        Ok(())
    }

    fn leave_out(&mut self, path: &[String], cause: String) {
        self.left_out.add(DumpPart::of(path, None), cause);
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
    /// A file whose name does not say what it is. Objects further down in it may be mere quotes, so they are only named.
    fn read_unless_other(&mut self, path: &[String], content: Peeked) -> io::Result<()> {
        let head = encoding_rs::UTF_8.decode(content.head()).0;
        if text::is_table(head.as_bytes()) && layout::is_from_kubectl(path) {
            return Err(io::Error::other(text::NO_OBJECTS));
        } else if layout::lacks_its_start(path) {
            return Err(io::Error::other("sos kept only its end: run sos with --all-logs"));
        } else if text::starts_with_objects(&head.replace('\0', "")) {
            return self.read_objects(path, content);
        } else if !head.contains('\0')
            && (!layout::is_named_as_log(path) || head.contains("\napiVersion: "))
            && let Some(line) = text::first_object_line(&mut BufReader::new(decoded(content)))?
        {
            let cause = "other text comes before its objects: to have them read, end its name with .yaml";
            self.left_out.add(DumpPart::of(path, Some(line)), cause.to_owned());
        }
        Ok(())
    }

    fn read_objects(&mut self, path: &[String], content: Peeked) -> io::Result<()> {
        let mut leave_out = |line, cause| self.left_out.add(DumpPart::of(path, Some(line)), cause);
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

    fn finish(self, name: &str) -> io::Result<Archive> {
        if self.contents.objects().next().is_none() {
            return Err(io::Error::other(match self.left_out.first_cause() {
                Some(cause) => cause,
                None if self.has_earlier_archives => EARLIER.to_owned(),
                None => "it holds no Kubernetes object: --from takes `kubectl get -o yaml` or `-o json` output, \
                    a folder or an archive of it, or a recording"
                    .to_owned(),
            }));
        }
        let namespaces: BTreeSet<_> = self.contents.objects().filter_map(|object| object.namespace()).collect();
        let at = self.contents.newest.unwrap_or_else(Timestamp::now);
        Ok(Archive {
            form: ArchiveKind::Dump,
            context: name.to_owned(),
            namespace: namespaces.first().filter(|_| namespaces.len() == 1).map(|&only| only.to_owned()),
            target: None,
            selector: Default::default(),
            release: false,
            notes: self.notes(name),
            files: Vec::new(),
            start: at,
            end: at,
            events: self.contents.events(self.left_out.unchecked(name)).into_iter().map(|event| (at, event)).collect(),
        })
    }

    fn notes(&self, name: &str) -> Vec<String> {
        let mut notes = self.left_out.notes(name);
        if let Some(key) = self.contents.namesakes.first() {
            let names = count(self.contents.namesakes.len(), "name");
            notes.push(format!(
                "the dump has two different objects under {names}, such as {key}, and only the later one is read: \
                it may mix two clusters or two moments"
            ));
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
