//! The names of the store's columns.

/// What all of them begin with.
pub const PREFIX: &str = crate::db::STORE_PREFIX;

pub const RECORDS: &str = "dkvs.records";
pub const LAPSED: &str = "dkvs.lapsed";
pub const DELETES: &str = "dkvs.deletes";
pub const RETIRED: &str = "dkvs.retired";
pub const DISPLACED: &str = "dkvs.displaced";
pub const PENDING: &str = "dkvs.pending";
pub const NAMES: &str = "dkvs.names";
pub const STAGING: &str = "dkvs.staging";
pub const META: &str = "dkvs.meta";
pub const CHANGES: &str = "dkvs.changes";

// These follow from the others, and a check can rebuild them.
pub const DEADLINES: &str = "dkvs.deadlines";
pub const PATHS: &str = "dkvs.paths";
pub const COUNTERS: &str = "dkvs.counters";
pub const HASHES: &str = "dkvs.hashes";
pub const TREE: &str = "dkvs.tree";
