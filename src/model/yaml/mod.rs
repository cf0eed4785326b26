//! Manifests, read as kubectl reads them and written so that kubectl reads them back.
//!
//! No message from here quotes its input, which may be a Secret.

mod block;
mod plain;
mod read;
mod tree;
mod write;

#[cfg(test)]
mod tests;

pub use read::{MAX_BYTES, documents, to_json, value};
pub use tree::MAX_DEPTH;
pub use write::{key, scalar, to_string};

#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    pub value: serde_json::Value,
    /// Where the document's content starts, counted from 1.
    pub line: usize,
    pub warnings: Vec<Warning>,
    pub has_anchors: bool,
}

/// A document as JSON text.
pub struct JsonDocument {
    pub json: Vec<u8>,
    pub has_anchors: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct YamlError {
    pub line: usize,
    pub message: String,
}

impl YamlError {
    fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

/// Something that kubectl accepts, but the author probably did not mean.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub line: usize,
    pub message: &'static str,
}

impl std::fmt::Display for Warning {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}
