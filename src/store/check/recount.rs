//! Comparing the derived columns with a recount, and rebuilding them from one.

use std::{cmp::Ordering, ops::ControlFlow};

use sealkv_backend::KeyRange;

use super::{
    Inspection,
    held::{self, Held},
    history,
    indexes::{self, INDEXES, Index, Stamp},
};
use crate::{
    Result,
    store::{
        Shared,
        changes::{ChangeKind, LogState, STATE_KEY, shorten},
        copy::{self, Loader, Progress},
        rows::{Rows, column},
        spill::{Combine, Runs, Sorted},
    },
};

/// Set from the first write of a repair to the last, and says whether the log must be cleared.
pub(super) const INTENT_KEY: &str = "rebuild";

impl Inspection<'_> {
    /// `log` is `None` if the change log is damaged, which leaves the hash index's tail unknown.
    pub fn check_indexes(&mut self, rows: &Rows, log: Option<LogState>) -> Result<()> {
        let Self { store, progress, findings } = self;
        for (index, recount) in INDEXES.iter().zip(store.recount(rows, 0, *progress)?) {
            let stored = match log {
                _ if index.column != column::HASHES => stored(rows, index),
                Some(log) => store.tail(rows, log)?.sorted(Some(stored(rows, index))),
                None => continue,
            };
            let compared = each_difference(index, stored, recount, *progress, |key, found, due| {
                let fault = match (found, due) {
                    (None, _) => "it is missing",
                    (_, None) => "no record accounts for it",
                    _ => "it disagrees with a recount",
                };
                findings.note(index.column, key, fault.into());
                Ok(())
            });
            findings.checked.index_rows += compared?;
        }
        Ok(())
    }
}

impl Shared {
    /// Makes sure that the store is not used again before a rebuild has run to its end.
    pub(super) fn intend_rebuild(&self, clears_log: bool) -> Result<()> {
        let mut loader = Loader::new(&*self.database.backend, self.budget);
        let intent = clears_log.to_string();
        loader.write(column::META, INTENT_KEY.as_bytes(), Some(intent.as_bytes()))?;
        loader.sync()
    }

    /// Makes every derived column equal to a recount, and returns those in which a row changed.
    /// The caller has the writer's turn, and has stored its intent.
    pub(super) fn rebuild(
        &self,
        clears_log: bool,
        progress: Progress<'_>,
    ) -> Result<Vec<&'static str>> {
        let rows = Rows::new(self.database.backend.snapshot()?.into());
        let (mut loader, mut changed) = (Loader::new(&*self.database.backend, self.budget), vec![]);
        let log = match history::read_state(&rows)?.filter(|_| !clears_log) {
            Some(log) => LogState { folded: log.head, ..log },
            None => history::clear(&rows, &mut loader)?,
        };
        for (index, recount) in INDEXES.iter().zip(self.recount(&rows, log.head, progress)?) {
            each_difference(index, stored(&rows, index), recount, progress, |key, _, due| {
                if changed.last() != Some(&index.column) {
                    changed.push(index.column);
                }
                loader.write(index.column, key, due)
            })?;
        }
        let log = serde_json::to_vec(&log).expect("numbers always serialise");
        loader.write(column::META, STATE_KEY.as_bytes(), Some(&log))?;
        loader.write(column::META, INTENT_KEY.as_bytes(), None)?;
        loader.sync().map(|()| changed)
    }

    /// What each of [`INDEXES`] should hold. A row that cannot be read counts for nothing.
    fn recount(&self, rows: &Rows, change: u64, progress: Progress<'_>) -> Result<Vec<Runs>> {
        let stamp = Stamp { change, now: self.now() };
        let mut recounts: Vec<_> = INDEXES.iter().map(|index| self.runs(index.add)).collect();
        for column in held::COLUMNS {
            copy::each_row_of(rows.snapshot(), column, progress, |key, row| {
                let Ok(held) = Held::read(column, key, row) else { return Ok(()) };
                for (index, recount) in INDEXES.iter().zip(&mut recounts) {
                    for (key, row) in (index.rows_of)(&held, stamp) {
                        recount.write(key, Some(row))?;
                    }
                }
                Ok(())
            })?;
        }
        Ok(recounts)
    }

    /// What the next fold will write to the hash index.
    fn tail(&self, rows: &Rows, log: LogState) -> Result<Runs> {
        let (mut tail, mut written) = (self.runs(indexes::later), Ok(()));
        rows.each_change(log.folded, |_, entry| {
            let added = (entry.kind == Some(ChangeKind::Put)).then(|| shorten(entry.hash));
            let writes = [(entry.replaced, None), (added, Some(Vec::new()))];
            written = writes.into_iter().try_for_each(|(hash, row)| {
                hash.map_or(Ok(()), |hash| tail.write([&hash, entry.key].concat(), row))
            });
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        written.map(|()| tail)
    }

    /// The indexes and the tail share half of the queue's memory.
    fn runs(&self, combine: Combine) -> Runs {
        Runs::new(combine, self.budget.queue / 2 / (INDEXES.len() + 1), self.scratch_dir())
    }
}

fn stored<'a>(rows: &'a Rows, index: &Index) -> Sorted<'a> {
    Box::new(rows.scan(index.column, vec![KeyRange::all()], |key, row| {
        Ok(Some((key.to_vec(), Some(row.0.to_vec()))))
    }))
}

/// Visits each key whose stored row is not the recounted one, with both. Returns how many keys
/// it compared.
fn each_difference(
    index: &Index,
    mut stored: Sorted<'_>,
    recount: Runs,
    progress: Progress<'_>,
    mut visit: impl FnMut(&[u8], Option<&[u8]>, Option<&[u8]>) -> Result<()>,
) -> Result<u64> {
    let mut recount = recount.sorted(None);
    let (mut left, mut right) = (stored.next().transpose()?, recount.next().transpose()?);
    let mut compared = 0;
    loop {
        let (order, key) = match (&left, &right) {
            (None, None) => return Ok(compared),
            (Some((key, _)), None) => (Ordering::Less, key),
            (None, Some((key, _))) => (Ordering::Greater, key),
            (Some((left, _)), Some((right, _))) => (left.cmp(right), left.min(right)),
        };
        let found = left.as_ref().filter(|_| order.is_le()).and_then(|(_, row)| row.as_deref());
        let due = right.as_ref().filter(|_| order.is_ge()).and_then(|(_, row)| row.as_deref());
        if !found.zip(due).map_or(found == due, |(found, due)| (index.agrees)(found, due)) {
            visit(key, found, due)?;
        }
        compared += u64::from(found.or(due).is_some());
        progress(key.len() as u64)?;
        if order.is_le() {
            left = stored.next().transpose()?;
        }
        if order.is_ge() {
            right = recount.next().transpose()?;
        }
    }
}
