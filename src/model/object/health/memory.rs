//! The objects of a kind repeat the same few keys, types, phases and messages, so each is read once.

use std::cell::RefCell;
use std::collections::HashMap;

const MOST_NAMES: usize = 1000;
const LONGEST_NAME: usize = 80;

/// One for each thread and each way of reading a name.
pub(super) struct Memory<T>(RefCell<HashMap<Box<str>, T>>);

impl<T: Copy> Memory<T> {
    pub fn new() -> Self {
        Self(RefCell::default())
    }

    pub fn recall(&self, name: &str, read: fn(&str) -> T) -> T {
        if name.len() > LONGEST_NAME {
            return read(name);
        }
        if let Some(known) = self.0.borrow().get(name) {
            return *known;
        }
        let meaning = read(name);
        let mut all = self.0.borrow_mut();
        if all.len() >= MOST_NAMES {
            all.clear();
        }
        all.insert(name.into(), meaning);
        meaning
    }
}
