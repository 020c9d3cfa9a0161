//! A snapshot that hides an unfinished transaction, and nothing else.

use std::sync::Arc;

use sealkv_backend::{Cursor, Direction, KeyRange, Result, Snapshot};

/// The columns of a running transaction, as they were before it began.
#[derive(Clone)]
pub(super) struct Frozen {
    /// What the names of those columns begin with.
    pub prefix: &'static str,
    pub snapshot: Arc<dyn Snapshot>,
}

impl Frozen {
    pub fn covers(&self, column: &str) -> bool {
        column.starts_with(self.prefix)
    }
}

/// Reads the frozen columns as they were, and all others as they are now.
///
/// The older snapshot alone would miss what the other kinds of state have acknowledged since.
pub(super) struct PartlyFrozen {
    pub frozen: Frozen,
    pub latest: Box<dyn Snapshot>,
}

impl PartlyFrozen {
    fn source_of(&self, column: &str) -> &dyn Snapshot {
        if self.frozen.covers(column) { &*self.frozen.snapshot } else { &*self.latest }
    }
}

impl Snapshot for PartlyFrozen {
    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.source_of(column).get(column, key)
    }

    fn scan(
        &self,
        column: &str,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<Box<dyn Cursor + '_>> {
        self.source_of(column).scan(column, range, direction)
    }

    fn columns(&self) -> Result<Vec<String>> {
        let mut columns = self.latest.columns()?;
        columns.retain(|column| !self.frozen.covers(column));
        let earlier = self.frozen.snapshot.columns()?;
        columns.extend(earlier.into_iter().filter(|column| self.frozen.covers(column)));
        columns.sort();
        Ok(columns)
    }
}
