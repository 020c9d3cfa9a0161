//! What sessions that were cut short leave for those of later connections.

use std::{
    any::Any,
    num::NonZeroUsize,
    sync::Weak,
    time::{Duration, Instant},
};

use lru::LruCache;

use crate::{record::PublicKey, store::Bookmark};

/// For how many peers a Merge's bookmark is kept.
const MAX_MERGES: NonZeroUsize = NonZeroUsize::new(16).unwrap();
/// After this many Mirrors were cut short with nothing to resume, the next asks for all pages and
/// for no root. That costs more bytes, but needs no connection to outlast a walk or a scan.
const MAX_LOST_MIRRORS: u32 = 3;
/// A Mirror that waits for the staging area says so more often than this.
const WANTED_FOR: Duration = Duration::from_secs(1);

/// What a node remembers of its unfinished sessions. A Mirror's bookmark is not here: it is kept
/// with the Mirror's rows in the staging area.
#[derive(Debug)]
pub(super) struct Unfinished {
    pub merges: LruCache<PublicKey, Bookmark>,
    /// The staging area of a Mirror whose session has ended, while its tasks are still running.
    pub ending_mirror: Option<Weak<dyn Any + Send + Sync>>,
    /// How many Mirrors were cut short with nothing to resume since a session last finished.
    pub lost_mirrors: u32,
    /// How often trust in an id was withdrawn. Records that were staged before a withdrawal may
    /// have come from that id, so their Mirror is not resumed.
    pub withdrawals: u64,
    /// When a Mirror last found the staging area in use.
    pub staging_wanted_at: Option<Instant>,
}

impl Default for Unfinished {
    fn default() -> Self {
        Self {
            merges: LruCache::sparse(MAX_MERGES),
            ending_mirror: None,
            lost_mirrors: 0,
            withdrawals: 0,
            staging_wanted_at: None,
        }
    }
}

impl Unfinished {
    pub fn is_mirror_ending(&self) -> bool {
        self.ending_mirror.as_ref().is_some_and(|mirror| mirror.strong_count() > 0)
    }

    pub fn are_mirrors_being_lost(&self) -> bool {
        self.lost_mirrors >= MAX_LOST_MIRRORS
    }

    pub fn is_staging_wanted(&self, now: Instant) -> bool {
        self.staging_wanted_at.is_some_and(|at| now < at + WANTED_FOR)
    }
}
