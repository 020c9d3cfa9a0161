//! Who has the store's one staging area, and what is kept in it between two users.

use std::sync::Arc;

use crate::{
    record::{Filter, Timestamp},
    store::rules::policy::Policy,
};

#[derive(Debug, Default)]
pub enum StagingArea {
    /// It may still have rows, which its next user removes.
    #[default]
    Free,
    InUse,
    /// It keeps the rows of a Mirror that was cut short, until that goes on or someone else needs
    /// the area.
    Parked(Bookmark, StagedSoFar),
}

/// How far a session of pages has come, so that another can go on from there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Bookmark {
    pub filters: Arc<[Filter]>,
    /// The source's cursor, up to which nothing is missing.
    pub cursor: Vec<u8>,
    /// When the first of these sessions began.
    pub started: Timestamp,
    /// How often the node had withdrawn its trust from a source by then.
    pub withdrawals: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct StagedSoFar {
    pub rows: u64,
    pub record_bytes: u64,
    pub has_deletes: bool,
    /// The database's count at the first row. Staged rows are not synced, so a reopening may
    /// lose some.
    pub reopenings: u64,
}

impl Bookmark {
    /// Whether a session may still go on from here. The finished copy counts as a sync of that
    /// moment, though its first pages are older. A node is stale a seventh of the delete window
    /// early, which makes up for that much.
    pub fn is_recent(&self, now: Timestamp, policy: &Policy) -> bool {
        (self.started..self.started + policy.delete_window / 7).contains(&now)
    }
}
