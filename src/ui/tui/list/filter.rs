//! What is typed after `/` in a list: words, `!words`, or `-l` and a label selector.

use memchr::memmem::Finder;

use crate::model::object::{Labels, Object, Selector};

#[derive(Default)]
pub(super) struct RowFilter {
    pub text: String,
    selector: Selector,
    /// In lower case, each with whether it must be there.
    words: Vec<(Finder<'static>, bool)>,
}

impl RowFilter {
    pub fn new(text: &str) -> Self {
        let mut filter = Self { text: text.to_owned(), ..Self::default() };
        match text.strip_prefix("-l") {
            // A selector that is half typed selects nothing out.
            Some(selector) => filter.selector = selector.parse().unwrap_or_default(),
            None => {
                let word = |typed: &str| {
                    let (word, wanted) = typed.strip_prefix('!').map_or((typed, true), |word| (word, false));
                    (!word.is_empty()).then(|| (Finder::new(&word.to_lowercase()).into_owned(), wanted))
                };
                filter.words = text.split_whitespace().filter_map(word).collect();
            }
        }
        filter
    }

    /// The text that words are looked for in.
    pub fn words_of(object: &Object) -> Box<str> {
        let namespace = object.namespace().unwrap_or_default();
        [namespace, "/", object.name(), " ", &object.health.reason].concat().to_lowercase().into()
    }

    /// `words` is an object's [`Self::words_of`].
    pub fn passes(&self, words: &str, labels: &Labels) -> bool {
        self.words.iter().all(|(word, wanted)| word.find(words.as_bytes()).is_some() == *wanted)
            && self.selector.accepts(|key| labels.get(key))
    }
}
