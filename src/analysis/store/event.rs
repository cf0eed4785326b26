//! Everything that can happen to the store.

use std::sync::Arc;

use super::{Answer, Catalog, Failure, LogSource, Query, QuestionId};
use crate::model::object::{Name, Object};

#[derive(Clone, Debug)]
pub enum StoreEvent {
    Catalog(Arc<Catalog>),
    /// Part of a list. `first` starts the list over. A dump sends pages and never `Listed`, since
    /// it cannot say that it holds everything.
    Page {
        query: Query,
        objects: Vec<Arc<Object>>,
        first: bool,
    },
    /// The pages since `first` are the whole list.
    Listed {
        query: Query,
    },
    /// A watch saw the object added or modified.
    Changed {
        query: Query,
        object: Arc<Object>,
    },
    /// A watch saw the object go. This is its last state.
    Deleted {
        query: Query,
        object: Arc<Object>,
    },
    /// A recording takes in an object that it has left out so far. The object did not change.
    Added {
        query: Query,
        object: Arc<Object>,
    },
    /// A recording leaves objects out of this feed, but none in the namespace `whole_in`.
    Sifted {
        query: Query,
        whole_in: Option<Name>,
    },
    /// Sifted feeds lack nothing that the recorded diagnosis needs of this query.
    Vouched {
        query: Query,
    },
    /// A broken watch goes on from where it was.
    Resumed {
        query: Query,
    },
    Failed {
        query: Query,
        failure: Failure,
    },
    /// Nothing needs the feed any more.
    Dropped {
        query: Query,
    },
    Answered {
        id: QuestionId,
        answer: Answer,
    },
    Forgotten {
        id: QuestionId,
    },
    /// Whole lines, with Secret values masked. `first` starts the log over.
    LogText {
        source: LogSource,
        text: Arc<str>,
        first: bool,
    },
    LogFailed {
        source: LogSource,
        failure: Failure,
    },
    LogDropped {
        source: LogSource,
    },
}

impl StoreEvent {
    pub fn query(&self) -> Option<&Query> {
        match self {
            Self::Page { query, .. }
            | Self::Listed { query }
            | Self::Changed { query, .. }
            | Self::Deleted { query, .. }
            | Self::Added { query, .. }
            | Self::Resumed { query }
            | Self::Failed { query, .. }
            | Self::Dropped { query } => Some(query),
            _ => None,
        }
    }
}
