//! Results that are costly to work out, kept from one pass over the store to the next.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use crate::model::object::stamp;

type Results = HashMap<(TypeId, u64), Arc<dyn Any + Send + Sync>>;

/// Holds what the last two passes used.
#[derive(Default)]
pub struct Memo(Mutex<(Results, Results)>);

impl Memo {
    pub(super) fn get<T: Send + Sync + 'static>(&self, key: impl Hash, make: impl FnOnce() -> T) -> Arc<T> {
        let slot = (TypeId::of::<T>(), stamp(key));
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = {
            let (current, last) = &mut *lock();
            current.get(&slot).cloned().or_else(|| last.remove(&slot))
        };
        let result = known.and_then(|known| known.downcast().ok()).unwrap_or_else(|| Arc::new(make()));
        lock().0.insert(slot, result.clone());
        result
    }

    pub(super) fn end_pass(&self) {
        let (current, last) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *last = std::mem::take(current);
    }
}
