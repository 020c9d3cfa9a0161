//! The column `paths`: a summary of each collection that has an active record.

use super::{column, count::read_count, counters::Tally};
use crate::{
    Result,
    db::{Decoded, Rows},
    record::{
        Height, Moment, Timestamp,
        codec::{Put, Reader},
    },
};

const ROW_BYTES: usize = 97;

/// A collection's row.
#[derive(Clone, Debug, Default)]
pub struct PathRow {
    pub tally: Tally,
    pub generation: u64,
    /// The XOR of a hash of each record.
    pub root: [u8; 32],
    pub extremes: Extremes,
    /// Whether a record that set one of the extremes has left. Only a scan can find the next.
    pub needs_rescan: bool,
    pub updated: Moment,
}

/// The greatest seq and the earliest expiries among some records. `u64::MAX` stands for no expiry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extremes {
    pub max_seq: u64,
    pub min_height: u64,
    pub min_time: u64,
}

impl PathRow {
    pub fn get(rows: &Rows, path: &str) -> Result<Option<Self>> {
        rows.get(column::PATHS, path.as_bytes(), Self::read)
    }

    /// An empty collection has no row.
    pub fn put(&self, rows: &mut Rows, path: &str) {
        if self.tally.count == 0 {
            rows.writes.delete(column::PATHS, path);
        } else {
            rows.writes.put(column::PATHS, path, self.encode());
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let Self { tally, generation, root, extremes, needs_rescan, updated } = *self;
        let mut row = Vec::with_capacity(ROW_BYTES);
        row.put_u64(tally.count).put_u64(tally.bytes).put_u64(generation).put(root);
        row.put_u64(extremes.max_seq).put_u64(extremes.min_height).put_u64(extremes.min_time);
        row.put([u8::from(needs_rescan)]).put_u64(updated.time.0).put_u64(updated.height.0);
        row
    }

    pub fn read(row: &mut Reader<'_>) -> Decoded<Self> {
        Ok(Self {
            tally: Tally::read(row)?,
            generation: read_count(row)?,
            root: row.array()?,
            extremes: Extremes {
                max_seq: row.u64()?,
                min_height: row.u64()?,
                min_time: row.u64()?,
            },
            needs_rescan: row.u8()? != 0,
            updated: Moment { time: Timestamp(row.u64()?), height: Height(row.u64()?) },
        })
    }
}

impl Default for Extremes {
    /// The extremes of no records.
    fn default() -> Self {
        Self { max_seq: 0, min_height: u64::MAX, min_time: u64::MAX }
    }
}
