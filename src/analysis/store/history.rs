//! The versions of each object that were seen while it was watched, within a fixed amount of memory.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

use crate::model::object::{Detail, Object, ObjectKey};

const MAX_BYTES: usize = 16 << 20;
const MAX_VERSIONS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seen {
    /// How the object stood before the first change that was seen. Its time is that change's.
    Before,
    Created,
    Changed,
    /// The object's last state.
    Deleted,
}

#[derive(Clone, Debug)]
pub struct ObjectVersion {
    pub at: Timestamp,
    pub seen: Seen,
    /// False when a new list found this, so that there may have been versions in between.
    pub continuous: bool,
    pub object: Arc<Object>,
}

/// Oldest first. The uid changes where an object was deleted and made again.
#[derive(Clone, Debug, Default)]
pub struct Track {
    pub versions: VecDeque<ObjectVersion>,
    /// How many older versions were let go.
    pub dropped: usize,
}

impl Track {
    fn weight(&self) -> usize {
        self.versions.iter().map(|version| version.object.weight()).sum()
    }

    /// Several feeds can bring the same change.
    fn has(&self, object: &Object, deleted: bool) -> bool {
        self.versions.iter().rev().filter(|version| version.object.uid == object.uid).any(|version| {
            version.seen == Seen::Deleted || (!deleted && version.object.resource_version == object.resource_version)
        })
    }

    fn shorten(&mut self, length: usize) -> usize {
        let excess = self.versions.len().saturating_sub(length);
        self.dropped += excess;
        self.versions.drain(..excess).map(|version| version.object.weight()).sum()
    }
}

/// Only objects that changed have a track. Events and objects not held whole have none.
#[derive(Clone, Debug, Default)]
pub struct History {
    tracks: BTreeMap<ObjectKey, Arc<Track>>,
    favoured: HashSet<ObjectKey>,
    bytes: usize,
}

impl History {
    pub fn track(&self, key: &ObjectKey) -> Option<&Arc<Track>> {
        self.tracks.get(key)
    }

    pub fn tracks(&self) -> impl Iterator<Item = (&ObjectKey, &Arc<Track>)> {
        self.tracks.iter()
    }

    /// The last state of an object that was seen to go and has not come back.
    pub fn deleted(&self, key: &ObjectKey) -> Option<&ObjectVersion> {
        self.track(key)?.versions.back().filter(|version| version.seen == Seen::Deleted)
    }

    pub(super) fn favoured(&self) -> &HashSet<ObjectKey> {
        &self.favoured
    }

    pub(super) fn favour(&mut self, keys: HashSet<ObjectKey>) {
        self.favoured = keys;
    }

    pub(super) fn observe(
        &mut self,
        at: Timestamp,
        before: Option<Arc<Object>>,
        after: Option<Arc<Object>>,
        continuous: bool,
    ) {
        let Some(subject) = after.as_ref().or(before.as_ref()) else { return };
        if subject.detail != Detail::Full || &*subject.kind().kind == "Event" {
            return;
        }
        let track = Arc::make_mut(self.tracks.entry(subject.key.clone()).or_default());
        let steps = match (before, after) {
            (Some(before), Some(after)) if before.uid == after.uid => {
                vec![(Seen::Before, before), (Seen::Changed, after)]
            }
            (before, after) => {
                let gone = before.map(|object| (Seen::Deleted, object));
                gone.into_iter().chain(after.map(|object| (Seen::Created, object))).collect()
            }
        };
        for (seen, object) in steps {
            if !track.has(&object, seen == Seen::Deleted) {
                self.bytes += object.weight();
                // A `Before` behind other versions means that nothing watched the object in between.
                let continuous = continuous && (seen != Seen::Before || track.versions.is_empty());
                track.versions.push_back(ObjectVersion { at, seen, continuous, object });
            }
        }
        self.bytes -= track.shorten(MAX_VERSIONS);
        if self.bytes > MAX_BYTES {
            self.make_room();
        }
    }

    fn make_room(&mut self) {
        let target = MAX_BYTES / 4 * 3;
        let rank = |(key, track): (&ObjectKey, &Arc<Track>)| {
            (self.favoured.contains(key), track.versions.back().map(|version| version.at), key.clone())
        };
        let mut order: Vec<_> = self.tracks.iter().map(rank).collect();
        order.sort_unstable();
        for (favoured, _, key) in &order {
            if self.bytes <= target {
                return;
            } else if !favoured {
                self.bytes -= self.tracks.remove(key).map_or(0, |track| track.weight());
            } else if let Some(track) = self.tracks.get_mut(key).map(Arc::make_mut) {
                self.bytes -= track.shorten(track.versions.len() / 2);
            }
        }
    }
}
