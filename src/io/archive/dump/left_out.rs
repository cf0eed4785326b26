//! The parts of a dump that were not read, by cause. One cause often holds for thousands of files.

use crate::analysis::store::Unchecked;
use crate::model::text::count;

/// Past this many causes, the rest are named only under "Not checked".
const MOST_NOTED: usize = 3;
/// Past this many causes, or places with one cause, they are only counted.
const MOST_NAMED: usize = 100;

#[derive(Default)]
pub(super) struct LeftOut {
    groups: Vec<CauseGroup>,
    /// The places whose causes are not kept.
    unnamed: usize,
}

struct CauseGroup {
    cause: String,
    first: DumpPart,
    others: Vec<DumpPart>,
    unnamed: usize,
}

pub(super) struct DumpPart {
    /// Empty for the file that was opened.
    pub file: String,
    pub line: Option<usize>,
}

impl DumpPart {
    pub fn of(path: &[String], line: Option<usize>) -> Self {
        Self { file: path.join("/"), line }
    }

    /// `opened` is the name of the file that was opened.
    fn told(&self, opened: &str) -> String {
        let file = if self.file.is_empty() { opened } else { &self.file };
        match self.line {
            Some(line) if file.is_empty() => format!("line {line}"),
            Some(line) => format!("{file}, line {line}"),
            None => file.to_owned(),
        }
    }
}

impl CauseGroup {
    fn count(&self) -> usize {
        1 + self.others.len() + self.unnamed
    }
}

impl LeftOut {
    pub fn add(&mut self, place: DumpPart, cause: String) {
        let is_full = self.groups.len() >= MOST_NAMED;
        match self.groups.iter_mut().find(|group| group.cause == cause) {
            Some(group) if group.count() < MOST_NAMED => group.others.push(place),
            Some(group) => group.unnamed += 1,
            None if is_full => self.unnamed += 1,
            None => self.groups.push(CauseGroup { cause, first: place, others: Vec::new(), unnamed: 0 }),
        }
    }

    /// For what is worse than all else.
    pub fn add_first(&mut self, place: DumpPart, cause: String) {
        self.groups.insert(0, CauseGroup { cause, first: place, others: Vec::new(), unnamed: 0 });
    }

    /// Why a dump has no objects.
    pub fn first_cause(&self) -> Option<String> {
        let CauseGroup { cause, first, .. } = self.groups.first()?;
        let place = first.told("");
        Some(if place.is_empty() { cause.clone() } else { format!("{place}: {cause}") })
    }

    pub fn unchecked(&self, opened: &str) -> Vec<Unchecked> {
        let more = |unnamed| (unnamed > 0).then(|| count(unnamed, "more part"));
        let entry = |what, cause: &str| Unchecked { what, why: format!("unreadable: {cause}") };
        let named = self.groups.iter().flat_map(|group| {
            let places = [&group.first].into_iter().chain(&group.others).map(|place| place.told(opened));
            places.chain(more(group.unnamed)).map(|what| entry(what, &group.cause))
        });
        named.chain(more(self.unnamed).map(|what| entry(what, "too many causes to name"))).collect()
    }

    pub fn notes(&self, opened: &str) -> Vec<String> {
        let note = |group: &CauseGroup| match (group.first.told(opened), group.count()) {
            (place, 1) => format!("left out {place}: {}", group.cause),
            (place, parts) => format!("left out {parts} parts, such as {place}: {}", group.cause),
        };
        let rest = self.groups.iter().skip(MOST_NOTED).map(CauseGroup::count).sum::<usize>() + self.unnamed;
        let rest = (rest > 0).then(|| format!("left out {}: `why --explain` says why", count(rest, "more part")));
        self.groups.iter().take(MOST_NOTED).map(note).chain(rest).collect()
    }
}
