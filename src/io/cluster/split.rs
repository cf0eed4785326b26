//! Cutting a list into its items while it is still arriving, so that it is never held whole.

use crate::analysis::store::{Failure, FailureKind};

/// Well above what etcd stores as one object.
pub(super) const MAX_ITEM: usize = 32 << 20;

/// Items are the objects in an array that is a field of the top object. The rest is the envelope.
#[derive(Default)]
pub(super) struct Splitter {
    depth: usize,
    in_array: bool,
    in_string: bool,
    escaped: bool,
    /// The start of an item that earlier chunks brought.
    partial: Vec<u8>,
    envelope: Vec<u8>,
}

impl Splitter {
    pub fn feed(&mut self, chunk: &[u8], mut item: impl FnMut(&[u8])) -> Result<(), Failure> {
        let piece = |from: usize, to: usize| chunk.get(from..to).unwrap_or_default();
        let (mut at, mut start) = (0, 0);
        while let Some(&byte) = chunk.get(at) {
            at += 1;
            if self.in_string {
                match (std::mem::take(&mut self.escaped), byte) {
                    (false, b'\\') => self.escaped = true,
                    (false, b'"') => self.in_string = false,
                    _ => at += memchr::memchr2(b'"', b'\\', piece(at, chunk.len())).unwrap_or(chunk.len() - at),
                }
                continue;
            }
            match (byte, self.depth, self.in_array) {
                (b'"', ..) => self.in_string = true,
                (b'[', 1, _) => {
                    self.envelope.extend_from_slice(piece(start, at));
                    (self.depth, self.in_array) = (2, true);
                }
                (b']', 2, true) => (self.depth, self.in_array, start) = (1, false, at - 1),
                (b'{', 2, true) => (self.depth, start) = (3, at - 1),
                (b'}', 3, true) => {
                    self.depth = 2;
                    if self.partial.is_empty() {
                        item(piece(start, at));
                    } else {
                        self.partial.extend_from_slice(piece(start, at));
                        item(&self.partial);
                        self.partial.clear();
                    }
                }
                (b'{' | b'[', ..) => self.depth += 1,
                (b'}' | b']', ..) => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
        match (self.in_array, self.depth) {
            (false, _) => self.envelope.extend_from_slice(piece(start, chunk.len())),
            (true, 3..) => self.partial.extend_from_slice(piece(start, chunk.len())),
            (true, _) => {}
        }
        if self.partial.len().max(self.envelope.len()) > MAX_ITEM {
            return Err(Failure::new(FailureKind::Broken, "an object is larger than 32 MiB"));
        }
        Ok(())
    }

    /// The list with no items in it.
    pub fn finish(self) -> Result<serde_json::Value, Failure> {
        serde_json::from_slice(&self.envelope)
            .map_err(|_| Failure::new(FailureKind::Broken, "the list is cut short or is not JSON"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn items_come_out_whole_however_the_list_is_cut(texts in prop::collection::vec(r#"[\[\]{}"\\a]{0,6}"#, 0..5), size in 1..40usize) {
            let items: Vec<_> = texts.iter().map(|text| json!({text: [text, {"b": []}]})).collect();
            let list = json!({"apiVersion": "v[1", "items": items, "metadata": {"resourceVersion": "7"}});
            let (mut splitter, mut found) = (Splitter::default(), Vec::<Value>::new());
            for chunk in list.to_string().as_bytes().chunks(size) {
                splitter.feed(chunk, |item| found.push(serde_json::from_slice(item).unwrap())).unwrap();
            }
            prop_assert_eq!(found, items);
            prop_assert_eq!(splitter.finish().unwrap(), json!({"apiVersion": "v[1", "items": [], "metadata": {"resourceVersion": "7"}}));
        }
    }
}
