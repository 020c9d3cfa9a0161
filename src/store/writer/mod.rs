//! The one writer: it applies the rules that need the stored state, and keeps every index in
//! step with the records.

mod blob;
mod expiry;
mod install;
mod quota;
mod select;

use std::mem;

use sealkv_backend::{Durability, KeyRange};

pub(super) use install::Install;
pub(crate) use install::Installed;
pub(super) use select::Candidate;

use super::{
    Shared,
    changes::{Entry, Log, Notice},
    counters::{Counter, Sign},
    deadlines::Deadline,
    rows::{Rows, column},
    slot::Slot,
};
use crate::{Result, record::Moment};

const HIGH_WATER_KEY: &str = "high_water";

pub(super) struct Writer<'a> {
    pub store: &'a Shared,
    pub rows: Rows,
    pub log: Log,
    pub now: Moment,
    pub pace: Pace,
    pub keeps_outbox: bool,
    /// The most record bytes ever held, which the files have room for even when they are full.
    high_water: u64,
    is_disk_full: bool,
    has_flushed: bool,
}

/// What happens to a long run of writes before the commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pace {
    /// They go to the backend in steps, each of which a crash may keep.
    Stepwise,
    /// They are judged and then forgotten.
    Rehearsal,
    /// They stay in memory, to reach the backend together.
    Atomic,
}

impl Shared {
    /// Runs `work` as the only writer, on a store from which all that is due has been swept,
    /// and commits what it wrote. After an error, only its whole steps remain.
    pub(super) fn transact<T>(
        &self,
        durability: Durability,
        work: impl FnOnce(&mut Writer<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut has_news = false;
        let result = self.database.write(|rows| {
            let mut writer = Writer::open(self, rows)?;
            let head = writer.log.state.head;
            let result = writer.sweep().and_then(|()| work(&mut writer));
            has_news = writer.log.state.head != head;
            let value = result?;
            writer.fold_if_due(writer.log.state.head - head)?;
            writer.log.trim(&mut writer.rows, self.policy.change_log_bytes)?;
            writer.commit(durability).map(|()| value)
        });
        if has_news {
            self.listeners.wake();
        }
        result
    }
}

impl<'a> Writer<'a> {
    fn open(store: &'a Shared, rows: Rows) -> Result<Self> {
        Ok(Self {
            store,
            log: Log::open(&rows)?,
            now: store.now(),
            pace: Pace::Stepwise,
            keeps_outbox: rows.keeps_outbox()?,
            high_water: rows.get_json(column::META, HIGH_WATER_KEY)?.unwrap_or(0),
            is_disk_full: store.is_disk_full()?,
            has_flushed: false,
            rows,
        })
    }

    /// Changes what one key holds. Every such change goes through here.
    pub fn set(&mut self, old: &Slot, new: &Slot, notice: Notice) -> Result<()> {
        for (sign, slot) in [(Sign::Minus, old), (Sign::Plus, new)] {
            let (Some(record), Some(column)) = (slot.record(), slot.column()) else { continue };
            match sign {
                Sign::Minus => self.rows.overlay.delete(column, record.key_bytes()),
                Sign::Plus => self.rows.overlay.put(column, record.key_bytes(), slot.encode()),
            }
            for counter in Counter::of_slot(slot) {
                self.rows.count(counter, sign, record)?;
            }
            for deadline in Deadline::of_slot(slot) {
                self.rows.schedule(sign, deadline, record.key_bytes());
            }
        }
        if let Some(entry) = Entry::of(old, new, notice, self.now) {
            self.log.append(&mut self.rows, entry);
        }
        self.rows.summarise((old.active(), new.active()), self.log.state.head, self.now)
    }

    /// Visits the rows of `range`, which `visit` may change: a row can be stale by its turn.
    pub fn each_row(
        &mut self,
        column: &str,
        mut range: KeyRange,
        mut visit: impl FnMut(&mut Self, &[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        loop {
            let page = self.rows.page(column, &range)?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            range = range.after(last);
            page.iter().try_for_each(|(key, row)| visit(self, key, row))?;
        }
    }

    /// Marks a point at which the store is consistent, and flushes if enough has piled up.
    pub fn step(&mut self) -> Result<()> {
        let is_due = self.rows.overlay.size_bytes() >= self.store.budget.step();
        if is_due && self.pace == Pace::Stepwise { self.flush() } else { Ok(()) }
    }

    /// Runs `work` with no step in it, and undoes its writes unless it succeeds and `keeps` agrees.
    pub fn all_or_none<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T>,
        keeps: impl FnOnce(&T) -> bool,
    ) -> Result<T> {
        self.log.save(&mut self.rows);
        let before = self.rows.overlay.clone();
        self.pace = Pace::Atomic;
        let result = work(self);
        self.pace = Pace::Stepwise;
        if !result.as_ref().is_ok_and(keeps) {
            self.rows.overlay = before;
            self.log = Log::open(&self.rows)?;
        }
        result
    }

    pub fn flush(&mut self) -> Result<()> {
        self.commit(Durability::Deferred)
    }

    /// Hands the writes so far to the backend. Readers see none until the transaction ends.
    pub fn commit(&mut self, durability: Durability) -> Result<()> {
        self.log.save(&mut self.rows);
        let must_sync = self.has_flushed && durability == Durability::Synced;
        if self.rows.overlay.is_empty() && !must_sync {
            return Ok(());
        }
        let stored_bytes = self.rows.stored_bytes()?;
        if stored_bytes > self.high_water {
            self.high_water = stored_bytes;
            self.rows.put_json(column::META, HIGH_WATER_KEY, &stored_bytes);
        }
        let backend = &self.store.database.backend;
        backend.commit(mem::take(&mut self.rows.overlay), durability)?;
        self.rows = Rows::new(backend.snapshot()?.into());
        self.is_disk_full = self.store.is_disk_full()?;
        self.has_flushed = durability == Durability::Deferred;
        Ok(())
    }
}
