//! Which rows go straight into their column, and which wait in a run.
//!
//! A run pays only for rows that are scattered over a large column. Rows that are appended, or lie
//! close together, already share the pages that they change. So do the rows of a small column.

use std::sync::Arc;

use sealkv_backend::{Batch, Direction, KeyRange, Result};

use super::Writer;
use crate::{filter::KeyHash, limits::Sizes, row::full_key, run::RunBuilder, view::Layers};

/// A row of this size costs little more in its column than in a run. Keeping such rows out of the
/// runs also keeps scans small, since a scan holds one row of each run.
const LARGE_ROW_BYTES: usize = 8 << 10;
/// Rows count as close together while the stored rows between them fit in an allowance of bytes,
/// to which each new row adds. The allowance starts at what this many rows add, and at most 8
/// times that is carried from one row to the next.
const ALLOWANCE_ROWS: usize = 16;

/// A key and its value, or `None` for a delete.
type Write<'a> = (&'a [u8], Option<&'a [u8]>);

pub(super) struct Placement {
    layers: Arc<Layers>,
    sizes: Sizes,
}

impl Writer {
    pub(super) fn placement(&self) -> Result<Placement> {
        Ok(Placement { layers: self.layers()?, sizes: self.sizes })
    }
}

impl Placement {
    pub fn is_all_direct(&self, batch: &Batch) -> Result<bool> {
        Ok(!self.judge(batch)?.contains(&false))
    }

    /// Turns `batch` into the writes that store it: some to their columns, the others to a run.
    pub fn divide(&self, batch: Batch, run: &mut RunBuilder) -> Result<Batch> {
        let verdicts = self.judge(&batch)?;
        if !verdicts.contains(&false) {
            return Ok(batch);
        }
        let mut verdicts = verdicts.into_iter();
        let mut divided = Batch::new();
        for (column, writes) in batch.into_columns() {
            for ((key, value), is_direct) in writes.zip(&mut verdicts) {
                if is_direct {
                    divided.write(&column, key, value);
                } else {
                    let full_key = full_key(&column, &key);
                    run.write(&*self.layers.inner, &full_key, value.as_deref(), &mut divided)?;
                }
            }
        }
        Ok(divided)
    }

    /// Says for each write of `batch`, in order, whether it goes straight into its column.
    fn judge(&self, batch: &Batch) -> Result<Vec<bool>> {
        let mut verdicts = Vec::new();
        let all = KeyRange::all();
        for column in batch.columns() {
            let writes = Vec::from_iter(batch.range(column, &all));
            let mut rest = &writes[..];
            while !rest.is_empty() {
                let dense = self.dense_rows(column, rest)?;
                let is_dense = dense >= self.sizes.min_dense_rows.min(writes.len());
                // Scattered rows are not tried one by one, since each try is a seek.
                let count = if is_dense { dense } else { 2 * self.sizes.min_dense_rows };
                let (stretch, later) = rest.split_at(count.min(rest.len()));
                for &(key, value) in stretch {
                    let is_cheap = is_dense || bytes_of((key, value)) >= LARGE_ROW_BYTES;
                    // A run's older write to the key would hide one in the column.
                    verdicts.push(is_cheap && !self.is_in_a_run(column, key)?);
                }
                rest = later;
            }
        }
        Ok(verdicts)
    }

    /// How many of the first `writes` have few stored rows between them. It is at least one.
    fn dense_rows(&self, column: &str, writes: &[Write<'_>]) -> Result<usize> {
        let per_row = self.sizes.copied_bytes_per_row;
        let range = KeyRange::all().after(writes[0].0);
        let mut stored = self.layers.inner.scan(column, &range, Direction::Forward)?;
        let mut allowance = ALLOWANCE_ROWS * per_row;
        let mut reached = writes[0].0.to_vec();
        for (count, &write) in writes.iter().enumerate() {
            allowance = allowance.min(8 * ALLOWANCE_ROWS * per_row) + per_row + bytes_of(write);
            while &reached[..] < write.0 {
                let Some((key, value)) = stored.next()? else { return Ok(writes.len()) };
                key.clone_into(&mut reached);
                if key < write.0 {
                    let Some(left) = allowance.checked_sub(key.len() + value.len()) else {
                        return Ok(count);
                    };
                    allowance = left;
                }
            }
        }
        Ok(writes.len())
    }

    fn is_in_a_run(&self, column: &str, key: &[u8]) -> Result<bool> {
        let Layers { salt, runs, inner, .. } = &*self.layers;
        if runs.spans_of(column).is_empty() {
            return Ok(false);
        }
        let full_key = full_key(column, key);
        let probe = KeyHash::of(*salt, &full_key).probe();
        Ok(runs.get(&**inner, column, &full_key, &probe)?.is_some())
    }
}

fn bytes_of((key, value): Write<'_>) -> usize {
    key.len() + value.map_or(0, <[u8]>::len)
}
