//! Many records in and out as JSON: imports, exports and snapshots.
//!
//! The client of a node reads and writes the same files, with `split`, `report`, `lines` and
//! `snapshot`.

mod backlog;
pub(super) mod import;
pub(crate) mod lines;
mod pipeline;
pub(crate) mod report;
pub(crate) mod snapshot;
pub(crate) mod split;
