//! Summaries of collections and prefixes.

use serde::{Deserialize, Serialize};

use super::{
    Scope, View,
    counters::{Counter, Sign, Tally},
    deadlines::Deadline,
    rows::{Decoded, Rows, column, read_count},
    slot::Slot,
};
use crate::{
    Result,
    record::{
        Cause, Hash, Height, Moment, Prefix, Record, Shape, Timestamp,
        codec::{Put, Reader},
    },
};

/// The summary of one collection: an account's personal records, a service, one kind of a
/// mailbox's mail, or a blob.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PathMeta {
    /// 2.
    pub version: u32,
    /// The collection.
    pub path: String,
    /// Grows with every change on this node.
    pub generation: u64,
    /// The number of active records.
    pub active_records: u64,
    /// The sum of their sizes.
    pub active_total_size: u64,
    /// The XOR of a hash of each, in the reversed byte order in which the protocol shows it.
    /// It can be forged, so base no trust on it.
    pub active_root: Hash,
    /// The greatest seq among them.
    pub max_seq: u64,
    /// The lowest expiry height among them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_expiry_height: Option<Height>,
    /// The earliest end of a time to live among them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_expiry_time: Option<Timestamp>,
    /// The height at the last change.
    pub updated_height: Height,
    /// The time of the last change.
    pub updated_at: Timestamp,
}

/// The active records under a prefix.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// Their number.
    pub active_records: u64,
    /// The sum of their sizes.
    pub active_total_size: u64,
}

/// A collection's row. An empty collection has none.
#[derive(Clone, Debug, Default)]
pub(super) struct Summary {
    pub tally: Tally,
    generation: u64,
    root: [u8; 32],
    extremes: Extremes,
    /// A record that held an extreme has left, and only a scan can find the next.
    is_dirty: bool,
    updated: Moment,
}

/// `u64::MAX` stands for no expiry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Extremes {
    max_seq: u64,
    min_height: u64,
    min_time: u64,
}

impl View {
    /// Summarises the collection at `path`.
    pub fn path_meta(&self, path: &Prefix) -> Result<PathMeta> {
        let not_one = || Cause::InvalidKey.because("the path is not a collection");
        let mut summary = self.summary(path)?.ok_or_else(not_one)?;
        if summary.is_dirty {
            let mut records = self.list(path, None);
            summary.extremes = records.try_fold(Extremes::default(), |extremes, record| {
                record.map(|record| extremes.join(Extremes::of(&record)))
            })?;
        }
        let Summary { tally, extremes, updated, .. } = summary;
        let finite = |bound| Some(bound).filter(|&bound| bound != u64::MAX);
        Ok(PathMeta {
            version: 2,
            path: path.to_string(),
            generation: if tally.count == 0 { self.head()? } else { summary.generation },
            active_records: tally.count,
            active_total_size: tally.bytes,
            active_root: Hash::from(summary.root).reversed(),
            max_seq: extremes.max_seq,
            min_expiry_height: finite(extremes.min_height).map(Height),
            min_expiry_time: finite(extremes.min_time).map(Timestamp),
            updated_height: updated.height,
            updated_at: updated.time,
        })
    }

    /// Counts the active records under `prefix`: at once for a collection, else by a scan.
    pub fn usage(&self, prefix: &Prefix) -> Result<Usage> {
        if let Some(summary) = self.summary(prefix)? {
            return Ok(summary.tally.into());
        }
        let mut sizes = self.pick(&Scope::from(prefix), |_, fields| fields.encoded_len() as u64);
        sizes.try_fold(Usage::default(), |sum, size| {
            Ok(Tally { count: sum.active_records + 1, bytes: sum.active_total_size + size? }.into())
        })
    }

    /// Counts all active records, without a scan.
    pub fn total_usage(&self) -> Result<Usage> {
        let mut tally = self.rows.tally(&Counter::active())?;
        self.each_overdue(|_| true, |record| tally.apply(Sign::Minus, record))?;
        let system = sealkv_backend::KeyRange::prefix(b"/sys/");
        let stored = self.rows.scan(column::RECORDS, vec![system], |key, row| {
            super::slot::read_record(key, row).map(Some)
        });
        for record in stored {
            let record = record?;
            if !record.is_expired(self.now) && !self.shows(&record.fields()) {
                tally.apply(Sign::Minus, &record);
            }
        }
        Ok(tally.into())
    }

    /// The summary as of now, if `path` is a collection.
    fn summary(&self, path: &Prefix) -> Result<Option<Summary>> {
        let is_collection = ["/x", "/x/x", "/manifest"].iter().any(|rest| {
            let key = format!("{path}{rest}");
            Shape::parse(key.as_bytes()).is_ok_and(|key| key.collection() == Some(path.as_str()))
        });
        if !is_collection {
            return Ok(None);
        }
        let mut summary = self.rows.summary(path.as_str())?.unwrap_or_default();
        self.each_overdue(|key| path.matches(key), |record| summary.replace(Some(record), None))?;
        Ok(Some(summary))
    }

    /// Visits the records that have expired since the last commit, and so are still counted.
    fn each_overdue(
        &self,
        is_wanted: impl Fn(&[u8]) -> bool,
        mut visit: impl FnMut(&Record),
    ) -> Result<()> {
        for kind in Deadline::EXPIRIES {
            let keys = self.rows.scan(column::DEADLINES, vec![kind.due(self.now)], |key, _| {
                Ok(Some(Deadline::subject(key)).filter(|key| is_wanted(key)).map(<[u8]>::to_vec))
            });
            for key in keys {
                let Slot::Active(record) = self.rows.slot(&key?)? else { continue };
                let is_timed_out = record.is_expired(Moment { height: Height(0), ..self.now });
                if is_timed_out == (kind == Deadline::ExpiryTime) {
                    visit(&record);
                }
            }
        }
        Ok(())
    }
}

impl Rows {
    pub fn summary(&self, path: &str) -> Result<Option<Summary>> {
        self.get(column::PATHS, path.as_bytes(), Summary::read)
    }

    /// Accounts for a change of one key's active record. `change` is its number in the log.
    pub fn summarise(
        &mut self,
        (old, new): (Option<&Record>, Option<&Record>),
        change: u64,
        now: Moment,
    ) -> Result<()> {
        let path = old.or(new).and_then(|record| record.shape().ok()?.collection());
        let Some(path) = path else { return Ok(()) };
        let stored = self.summary(path)?;
        // Starting from the change's number keeps it growing after the collection was empty.
        let generation = stored.as_ref().map_or(change, |stored| stored.generation + 1);
        let mut summary = Summary { generation, updated: now, ..stored.unwrap_or_default() };
        summary.replace(old, new);
        match summary.tally.count {
            0 => self.overlay.delete(column::PATHS, path),
            _ => self.overlay.put(column::PATHS, path, summary.encode()),
        }
        Ok(())
    }
}

impl Summary {
    /// The row of a collection that holds only `record`.
    pub fn row_of(record: &Record, generation: u64, updated: Moment) -> Vec<u8> {
        let mut summary = Self { generation, updated, ..Self::default() };
        summary.replace(None, Some(record));
        summary.encode()
    }

    /// The row for the records of two rows together.
    pub fn add_rows(first: &[u8], second: &[u8]) -> Decoded<Vec<u8>> {
        let (mut sum, more) = (Self::read(&mut Reader(first))?, Self::read(&mut Reader(second))?);
        sum.tally.count += more.tally.count;
        sum.tally.bytes += more.tally.bytes;
        sum.root.iter_mut().zip(more.root).for_each(|(sum, byte)| *sum ^= byte);
        sum.extremes = sum.extremes.join(more.extremes);
        Ok(sum.encode())
    }

    /// Whether a stored row says what a recount does. No recount can tell its history.
    pub fn rows_agree(stored: &[u8], recount: &[u8]) -> bool {
        let [Ok(stored), Ok(recount)] = [stored, recount].map(|row| Self::read(&mut Reader(row)))
        else {
            return false;
        };
        (stored.tally, stored.root) == (recount.tally, recount.root)
            && (stored.is_dirty || stored.extremes == recount.extremes)
    }

    fn replace(&mut self, old: Option<&Record>, new: Option<&Record>) {
        for (sign, record) in [(Sign::Plus, new), (Sign::Minus, old)] {
            let Some(record) = record else { continue };
            self.tally.apply(sign, record);
            let leaf = Hash::double([record.key_bytes(), record.hash().as_bytes()].concat());
            self.root.iter_mut().zip(leaf.as_bytes()).for_each(|(sum, byte)| *sum ^= byte);
        }
        let [old, new] = [old, new].map(|record| record.map(Extremes::of).unwrap_or_default());
        self.extremes = self.extremes.join(new);
        let loses = |bound: fn(Extremes) -> u64| {
            bound(old) == bound(self.extremes)
                && bound(old) != bound(new)
                && bound(old) != bound(Extremes::default())
        };
        self.is_dirty |= loses(|e| e.max_seq) || loses(|e| e.min_height) || loses(|e| e.min_time);
    }

    fn encode(&self) -> Vec<u8> {
        let Self { tally, generation, extremes, updated, .. } = *self;
        let mut row = Vec::with_capacity(97);
        row.put_u64(tally.count).put_u64(tally.bytes).put_u64(generation).put(self.root);
        row.put_u64(extremes.max_seq).put_u64(extremes.min_height).put_u64(extremes.min_time);
        row.put([u8::from(self.is_dirty)]).put_u64(updated.time.0).put_u64(updated.height.0);
        row
    }

    fn read(row: &mut Reader<'_>) -> Decoded<Self> {
        Ok(Self {
            tally: Tally::read(row)?,
            generation: read_count(row)?,
            root: row.array()?,
            extremes: Extremes {
                max_seq: row.u64()?,
                min_height: row.u64()?,
                min_time: row.u64()?,
            },
            is_dirty: row.u8()? != 0,
            updated: Moment { time: Timestamp(row.u64()?), height: Height(row.u64()?) },
        })
    }
}

impl Extremes {
    fn of(record: &Record) -> Self {
        Self {
            max_seq: record.seq(),
            min_height: record.expiry_height().map_or(u64::MAX, |height| height.0),
            min_time: record.ttl().map_or(u64::MAX, |ttl| (record.issue_time() + ttl).0),
        }
    }

    fn join(self, other: Self) -> Self {
        Self {
            max_seq: self.max_seq.max(other.max_seq),
            min_height: self.min_height.min(other.min_height),
            min_time: self.min_time.min(other.min_time),
        }
    }
}

impl Default for Extremes {
    fn default() -> Self {
        Self { max_seq: 0, min_height: u64::MAX, min_time: u64::MAX }
    }
}

impl From<Tally> for Usage {
    fn from(tally: Tally) -> Self {
        Self { active_records: tally.count, active_total_size: tally.bytes }
    }
}
