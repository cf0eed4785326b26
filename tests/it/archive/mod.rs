//! Dumps, recordings and the demo. `cases` also holds every case's recording and dump against the live cluster.

mod dumps;
pub mod leaks;
mod recordings;
