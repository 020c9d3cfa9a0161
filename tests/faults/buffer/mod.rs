//! Faults in the write buffer's own work: the journal, a run that is being written, and a merge.
//!
//! The store's scenarios are too small to reach all of that. So these tests commit rows straight to
//! a buffer with tiny sizes over redb, and compare it with a map.

mod failing_calls;
mod history;
mod power_cuts;
mod script;

use std::path::Path;

use sealkv_buffered::{Buffered, Directory, Progress, Sizes};
use sealkv_redb::Redb;

/// A few hundred rows pass through many tables, runs and merges.
pub const TINY: Sizes = Sizes {
    table_bytes: 4 << 10,
    merge_at_runs: 3,
    merge_at_filter_bytes: usize::MAX,
    merge_at_run_bytes: u64::MAX,
    merge_at_share_of_disk: None,
    slice_rows: 3,
    min_dense_rows: 4,
    copied_bytes_per_row: 0,
};

/// How many faults found the buffer in the middle of each kind of work.
#[derive(Debug, Default)]
pub struct Coverage {
    writing_run: usize,
    moving_rows: usize,
    removing_runs: usize,
}

impl Coverage {
    pub fn note(&mut self, progress: Progress) {
        self.writing_run += usize::from(progress.is_writing_run);
        self.moving_rows += usize::from(progress.is_moving_rows);
        self.removing_runs += usize::from(progress.is_removing_runs);
    }

    #[track_caller]
    fn assert_whole(&self) {
        assert!(self.writing_run > 0 && self.moving_rows > 0 && self.removing_runs > 0, "{self:?}");
    }
}

/// Opens the buffer of a data directory that is not in use, and changes no file.
pub fn inspect(directory: &Path) -> Buffered {
    let redb = Redb::open_read_only(directory.join("data.redb"), 1 << 20).unwrap();
    Buffered::open_on(redb, Directory::open(directory, false).unwrap(), TINY).unwrap()
}
