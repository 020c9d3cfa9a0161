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
    /// How often the database had been reopened when the first row was staged. Not every staged row
    /// is synced, so another reopening may lose some.
    pub reopenings: u64,
}

impl Bookmark {
    /// Whether a session may still go on from here.
    ///
    /// A Mirror counts as a sync of the moment at which it is finished, though its first pages are
    /// older. They may be so by the policy's margin, and no delete is missed.
    pub fn is_recent(&self, now: Timestamp, policy: &Policy) -> bool {
        (self.started..self.started + policy.delete_margin()).contains(&now)
    }
}
