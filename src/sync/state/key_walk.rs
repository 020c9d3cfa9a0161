//! Visiting many keys in several transactions, so that other writers get their turns in between.

use std::collections::VecDeque;

use crate::{
    Result,
    db::RowWalk,
    store::{Scope, Writer},
};

/// How many keys one transaction visits.
pub const SLICE_KEYS: usize = 256;

/// The keys that are still to be visited. One that is added meanwhile may be missed, and one that is
/// removed may still be visited.
pub struct KeyWalk(VecDeque<(&'static str, RowWalk)>);

impl KeyWalk {
    /// Covers the keys within `scope` in each of `columns`.
    pub fn new(columns: &[&'static str], scope: &Scope) -> Self {
        let mut walks = VecDeque::new();
        for &column in columns {
            for range in scope.ranges() {
                walks.push_back((column, RowWalk::new(column, range)));
            }
        }
        Self(walks)
    }

    /// Calls `visit` with the column and the key of each row of the next slice. Returns whether the
    /// walk has ended.
    pub fn visit_slice(
        &mut self,
        writer: &mut Writer<'_>,
        mut visit: impl FnMut(&mut Writer<'_>, &str, &[u8]) -> Result<()>,
    ) -> Result<bool> {
        let mut visited = 0;
        while visited < SLICE_KEYS
            && let Some((column, walk)) = self.0.front_mut()
        {
            let Some((key, _)) = walk.next(writer.rows())? else {
                self.0.pop_front();
                continue;
            };
            visit(writer, column, &key)?;
            writer.step()?;
            visited += 1;
        }
        Ok(self.0.is_empty())
    }
}
