//! Values: objects, field paths, schemas and the words of the API server. Nothing here reads a cluster or a store.
//!
//! A module imports only those before it: `text`, `project`, `object`, `yaml`, `fields`, `schema`, `refusal`.

pub mod fields;
pub mod object;
pub mod project;
pub mod refusal;
pub mod schema;
pub mod text;
pub mod yaml;
