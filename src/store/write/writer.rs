//! The store's one writer. It keeps the indexes and the change log in step with the records.

use std::sync::atomic::Ordering::SeqCst;

use sealkv_backend::Durability;

use super::context::Context;
use crate::{
    Result,
    db::{Rows, Transaction, copy::ROWS_PER_SYNC},
    host::TimeReading,
    record::{MAX_CLOCK_SKEW, Moment, Record, Timestamp},
    store::{
        derived::{hashes, indexes::IndexEntries, paths, tree},
        feed::log::{self, LogWriter},
        read::Active,
        rules::keeping::Errand,
        schema::{
            changes::Notice, column, counters, displaced::Displaced, meta, pending::PendingPart,
            retired::Retired, slot::Slot,
        },
    },
};

/// The most blocks that one commit trims from the log, besides one for each of its own changes.
const TRIM_BLOCKS: usize = 256;

/// A transaction on the store. Everything in it happens at the one moment `now`.
pub(crate) struct Writer<'a> {
    pub context: &'a Context,
    pub now: Moment,
    /// How far the time of `now` is believed.
    pub time: TimeReading,
    /// Whether the node has a source, and so keeps errands.
    pub keeps_errands: bool,
    /// The most record bytes that the store has ever held.
    pub high_water: u64,
    /// Whether the database's files have reached the policy's limit, or the disk its reserve.
    pub is_disk_full: bool,
    /// Whether a sweep has left nothing due. If not, rows and counters may hold expired records.
    pub is_swept: bool,
    /// How many expired records this transaction has removed for good.
    pub pruned: u64,
    transaction: Transaction<'a>,
    log: LogWriter,
    /// False while the writes must stay in memory, because they may yet be undone.
    may_step: bool,
    /// How many rows [`step_or_sync`](Self::step_or_sync) has been told of since the last sync.
    unsynced_rows: u64,
}

impl<'a> Writer<'a> {
    pub(super) fn open(context: &'a Context, transaction: Transaction<'a>) -> Result<Self> {
        let rows = &transaction.rows;
        let time = context.timekeeper.read();
        Ok(Self {
            context,
            log: LogWriter::open(rows)?,
            now: context.moment_at(time.now),
            time,
            keeps_errands: context.replication.keeps_errands(rows)?,
            high_water: rows.get_json(column::META, meta::HIGH_WATER)?.unwrap_or(0),
            is_disk_full: context.is_disk_full()?,
            is_swept: false,
            pruned: 0,
            may_step: true,
            unsynced_rows: 0,
            transaction,
        })
    }

    /// The rows, with this transaction's writes.
    pub fn rows(&self) -> &Rows {
        &self.transaction.rows
    }

    /// Use this only for rows from which no index follows. The others must change through
    /// [`set`](Self::set), [`rewrite`](Self::rewrite) or another `set_` method.
    pub fn rows_mut(&mut self) -> &mut Rows {
        &mut self.transaction.rows
    }

    pub fn slot(&self, key: &[u8]) -> Result<Slot> {
        Slot::get(self.rows(), key)
    }

    pub fn active(&self) -> Active<'_> {
        Active { rows: self.rows(), now: self.now, policy: &self.context.policy }
    }

    /// Confirmed time and the height: the moment by which anything is destroyed.
    pub fn confirmed(&self) -> Moment {
        Moment { time: self.time.confirmed, ..self.now }
    }

    /// The number of the last change, this transaction's included.
    pub fn head(&self) -> u64 {
        self.log.state.head
    }

    /// Changes what one key holds. Every such change goes through here.
    pub fn set(&mut self, old: &Slot, new: &Slot, notice: Notice) -> Result<()> {
        self.rewrite(old, new)?;
        if let (Some(gone), None) = (old.current(), new.current()) {
            self.end_errand(gone.key_bytes())?;
        }
        let rows = &mut self.transaction.rows;
        self.log.append(rows, old, new, notice, self.now);
        paths::update(rows, old.active(), new.active(), self.log.state.head, self.now)
    }

    /// Changes only what a key's row says about its record, which no reader sees.
    pub fn rewrite(&mut self, old: &Slot, new: &Slot) -> Result<()> {
        let rows = &mut self.transaction.rows;
        old.remove(rows);
        IndexEntries::of_slot(old).remove_from(rows)?;
        new.put(rows);
        IndexEntries::of_slot(new).add_to(rows)
    }

    /// Replaces the retired entries of `key`.
    pub fn set_retired(&mut self, key: &[u8], new: &[Retired]) -> Result<()> {
        let rows = &mut self.transaction.rows;
        for old in Retired::of_key(rows, key)? {
            IndexEntries::of_retired(&old).remove_from(rows)?;
        }
        Retired::put_all(rows, key, new);
        for new in new {
            IndexEntries::of_retired(new).add_to(rows)?;
        }
        Ok(())
    }

    /// Replaces or removes the displaced record in one row, and returns whether there was one.
    pub fn set_displaced(&mut self, row_key: &[u8], new: Option<&Displaced>) -> Result<bool> {
        let rows = &mut self.transaction.rows;
        let old = Displaced::get(rows, row_key)?;
        if let Some(old) = &old {
            IndexEntries::of_displaced(old).remove_from(rows)?;
            rows.writes.delete(column::DISPLACED, row_key);
        }
        if let Some(new) = new {
            new.put(rows);
            IndexEntries::of_displaced(new).add_to(rows)?;
        }
        Ok(old.is_some())
    }

    pub fn log_conflict(&mut self, loser: &Record) {
        self.log.append_conflict(&mut self.transaction.rows, loser);
    }

    pub fn errand(&self, key: &[u8]) -> Result<Option<Errand>> {
        if !self.keeps_errands {
            return Ok(None);
        }
        self.context.replication.errand(self.rows(), key)
    }

    /// Does nothing on a node that has no source.
    pub fn set_errand(&mut self, key: &[u8], errand: Option<Errand>) -> Result<()> {
        if !self.keeps_errands {
            return Ok(());
        }
        self.context.replication.set_errand(&mut self.transaction.rows, key, errand, self.now.time)
    }

    /// Ends the key's errand, if it has one. But no source takes a delete from a time when the
    /// clock was ahead until that time has come, so a key with such a delete keeps sharing it.
    pub fn end_errand(&mut self, key: &[u8]) -> Result<()> {
        if self.errand(key)?.is_none() {
            return Ok(());
        }
        // Only half of the allowed skew is used, because the source's clock may be behind ours.
        let latest = self.now.time + MAX_CLOCK_SKEW / 2;
        let must_wait = self.active().covers(key)?.iter().any(|it| it.issue_time() > latest);
        self.set_errand(key, must_wait.then_some(Errand::Share))
    }

    /// Replaces or removes the pending part in one row, and returns whether there was one.
    pub fn set_pending(&mut self, row_key: &[u8], new: Option<&PendingPart>) -> Result<bool> {
        let rows = &mut self.transaction.rows;
        let old = PendingPart::get(rows, row_key)?;
        if let Some(old) = &old {
            IndexEntries::of_pending_part(row_key, old).remove_from(rows)?;
        }
        match new {
            Some(new) => {
                new.put(rows, row_key);
                IndexEntries::of_pending_part(row_key, new).add_to(rows)?;
            }
            None => rows.writes.delete(column::PENDING, row_key),
        }
        Ok(old.is_some())
    }

    /// Marks a point at which the store is consistent, so that a crash may keep all before it.
    /// If enough writes have gathered, they go to the backend.
    pub fn step(&mut self) -> Result<()> {
        if self.may_step && self.transaction.is_step_due() {
            self.commit(Durability::Deferred)?;
        }
        Ok(())
    }

    /// Takes a step after `rows` more rows, and from time to time a sync. A very long transaction
    /// needs that, because the backend keeps unsynced changes in memory.
    pub fn step_or_sync(&mut self, rows: u64) -> Result<()> {
        self.unsynced_rows += rows;
        if self.unsynced_rows < ROWS_PER_SYNC {
            return self.step();
        }
        self.unsynced_rows = 0;
        self.fold_if_due()?;
        self.trim_log(ROWS_PER_SYNC)?;
        self.commit(Durability::Synced)
    }

    /// Hands the writes so far to the database. Readers see none until the transaction ends.
    pub fn commit(&mut self, durability: Durability) -> Result<()> {
        self.log.save(&mut self.transaction.rows);
        if !self.transaction.needs_commit(durability) {
            return Ok(());
        }
        let stored_bytes = counters::stored_bytes(self.rows())?;
        if stored_bytes > self.high_water {
            self.set_high_water(stored_bytes);
        }
        self.save_time_and_sent_mark()?;
        self.transaction.commit(durability)?;
        self.is_disk_full = self.context.is_disk_full()?;
        Ok(())
    }

    pub fn set_high_water(&mut self, bytes: u64) {
        self.high_water = bytes;
        self.rows_mut().put_json(column::META, meta::HIGH_WATER, &bytes);
    }

    /// Writes confirmed time and the mark of how far own writes have been sent, if they have moved.
    /// They go along with other writes, so that they seldom cost the flash a commit of their own.
    pub fn save_time_and_sent_mark(&mut self) -> Result<()> {
        let confirmed = self.time.confirmed;
        if self.stored_confirmed_time()? != Some(confirmed) {
            self.rows_mut().put_json(column::META, meta::CONFIRMED_TIME, &confirmed);
        }
        let sent_through = self.context.sent_through.load(SeqCst);
        if self.rows().get_json(column::META, meta::SENT_THROUGH)?.unwrap_or(0) != sent_through {
            self.rows_mut().put_json(column::META, meta::SENT_THROUGH, &sent_through);
        }
        Ok(())
    }

    pub fn stored_confirmed_time(&self) -> Result<Option<Timestamp>> {
        self.rows().get_json(column::META, meta::CONFIRMED_TIME)
    }

    /// Runs `work`, and undoes its writes.
    pub fn rehearse<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.all_or_none(work, |_| false)
    }

    /// Runs `work` with all its writes held in memory, and undoes them unless it succeeds and
    /// `should_keep` agrees.
    pub fn all_or_none<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T>,
        should_keep: impl FnOnce(&T) -> bool,
    ) -> Result<T> {
        self.log.save(&mut self.transaction.rows);
        let earlier_writes = self.rows().writes.clone();
        self.may_step = false;
        let result = work(self);
        self.may_step = true;
        if !result.as_ref().is_ok_and(should_keep) {
            self.rows_mut().writes = earlier_writes;
            self.log = LogWriter::open(self.rows())?;
        }
        result
    }

    /// Trims the change log, to which `changes` entries have just been added. It keeps the changes
    /// that the hash index lacks. While the log is within its greatest size, it also keeps those
    /// that the trees lack.
    pub fn trim_log(&mut self, changes: u64) -> Result<()> {
        let policy = &self.context.policy;
        if !self.log.is_trim_due(policy.change_log_bytes) {
            return Ok(());
        }
        let state = self.log.state;
        let mut through = state.folded;
        if state.trimmed < through
            && state.bytes <= log::max_bytes(policy)
            && let Some(covered) = tree::needs_changes_after(self.rows(), state, policy)?
        {
            through = through.min(covered);
        }
        let max_blocks = TRIM_BLOCKS.saturating_add(changes as usize);
        self.log.trim(&mut self.transaction.rows, policy.change_log_bytes, through, max_blocks)
    }

    /// Folds the hash index within this transaction, which would otherwise let the log grow without
    /// bound.
    fn fold_if_due(&mut self) -> Result<()> {
        let context = self.context;
        if hashes::is_fold_due(self.log.state, &context.policy) {
            self.commit(Durability::Deferred)?;
            let (folded, sorter) = (self.log.state.folded, context.sorter());
            hashes::fold_at_once(&mut self.transaction, folded, sorter, context.budget.sort)?;
            self.log.state.folded = self.head();
        }
        Ok(())
    }
}
