//! The calls that write records.

use std::{io::Read, panic, slice, thread};

use sealkv_backend::Durability;
use serde::{Serialize, de::DeserializeOwned};

use super::store::Store;
use crate::{
    Error, Result, Unavailable,
    record::{BlobLimits, Draft, Hash, Key, Record, Refusal, Signer, Timestamp},
    store::{
        bulk::{
            import,
            report::{Imported, PartId, Rejected},
        },
        rules::source::{Outcome, Source},
        schema::{displaced::Displaced, slot::Slot},
        write::{
            batch::{Batch, BatchOutcome},
            candidate::Announce,
            displace,
            intake::Intake,
            owners,
            restore::{self, Restored, Restorer},
            signing::{KeyHistory, KeyLookup, Written, sign_deletes, write_with_next_seq},
            transaction::transact,
            update::{self, Updater},
        },
    },
};

/// Fewer records than this are checked in less time than it takes to start a thread.
const MIN_RECORDS_PER_THREAD: usize = 32;

impl Store {
    /// Checks `record` and stores it durably if it wins its key. Delete commands work too.
    pub fn put(&self, record: Record) -> Result<Outcome> {
        self.put_many([record])?.pop().expect("each record has a verdict")
    }

    /// Checks `records` on all cores and stores the winners durably, with one sync for all.
    ///
    /// Each gets its own verdict, in order. The outer error is a failure of the store itself, after
    /// which some may be stored. For all or none, use [`put_batch`](Self::put_batch).
    pub fn put_many(
        &self,
        records: impl IntoIterator<Item = Record>,
    ) -> Result<Vec<Result<Outcome>>> {
        let records = Vec::from_iter(records);
        let threads = self.context().threads.get();
        let per_thread = records.len().div_ceil(threads).max(MIN_RECORDS_PER_THREAD);
        let mut records = records.into_iter();
        let mut intakes = Vec::new();
        while records.len() > 0 {
            let share = records.by_ref().take(per_thread);
            intakes.push(Intake::of(Source::Local, Announce::Write, share));
        }
        self.check_in_parallel(&mut intakes)?;
        self.committer().finish(&mut intakes)?;

        let mut verdicts = Vec::new();
        for (record, mut verdict) in intakes.into_iter().flat_map(Intake::into_verdicts) {
            if matches!(verdict, Ok(Outcome::Pending)) {
                // A later record of the same call may have completed the blob.
                let rows = self.context().rows()?;
                verdict = Ok(import::outcome_of_part(&rows, &PartId::of(&record))?);
            }
            verdicts.push(verdict);
        }
        Ok(verdicts)
    }

    /// Stores all of `batch` in one durable commit, or none of it.
    ///
    /// A record that breaks a rule fails the call, with a refusal that names its key.
    ///
    /// ```
    /// use sealkv::{Draft, Key, Signer, Store, store::{Batch, BatchOutcome}};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let (store, me) = (Store::open(dir.path())?, Signer::generate()?);
    /// let mut batch = Batch::new();
    /// for (path, value) in [("from", "7"), ("to", "3")] {
    ///     let key = Key::personal(me.account_id(), path)?;
    ///     let state = store.view()?.key_state(&key)?;
    ///     let record = Draft::new(&key, value).sign(&me, state.next_seq, store.now().time)?;
    ///     batch = batch.with(record, state.record.as_ref().into());
    /// }
    /// assert_eq!(store.put_batch(batch)?, BatchOutcome::Stored);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn put_batch(&self, batch: Batch) -> Result<BatchOutcome> {
        let mut intake = Intake::of_batch(batch)?;
        intake.check(self.context())?;
        self.committer().finish(slice::from_mut(&mut intake))?;
        intake.into_batch_outcome()
    }

    /// Signs `draft` with its key's next seq and stores it.
    ///
    /// A plain value replaces a sealed one only if the draft is marked [`plain`](Draft::plain).
    pub fn write(&self, signer: &Signer, draft: &Draft) -> Result<Written> {
        self.sign_and_put(signer, draft, |seq, issued| Ok(vec![draft.sign(signer, seq, issued)?]))
    }

    /// Changes the JSON value under `key`, or else the type's default, and returns the new value.
    ///
    /// If another writer of this store gets in between, `change` is called again on what that one
    /// wrote. The record keeps its time to live, expiry height, fee proof and seal. A node that
    /// waits for its first sync does not start from the default, but is
    /// [`NotReady`](Unavailable::NotReady).
    ///
    /// ```
    /// use sealkv::{Key, Signer, Store};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let (store, me) = (Store::open(dir.path())?, Signer::generate()?);
    /// let key = Key::personal(me.account_id(), "boots")?;
    /// store.update(&me, &key, |boots: &mut u64| *boots += 1)?;
    /// assert_eq!(store.get_as::<u64>(&key)?, Some(1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn update<T: Default + Serialize + DeserializeOwned>(
        &self,
        signer: &Signer,
        key: &Key,
        change: impl FnMut(&mut T),
    ) -> Result<T> {
        update::update(self, signer, key, change)
    }

    /// Like [`update`](Self::update), for any value and terms: `change` makes the draft that
    /// replaces the active record.
    pub fn update_with(
        &self,
        signer: &Signer,
        key: &Key,
        change: impl FnMut(Option<&Record>) -> Result<Draft, Refusal>,
    ) -> Result<Written> {
        update::update_with(self, signer, key, change)
    }

    /// Cuts the draft's value into a blob, signs its parts and stores them all or none.
    ///
    /// The draft's key is the manifest's, from [`Key::blob`].
    pub fn write_blob(&self, signer: &Signer, draft: &Draft) -> Result<Written> {
        self.sign_and_put(signer, draft, |seq, issued| {
            Ok(draft.sign_blob(signer, seq, issued, &self.policy().blobs)?)
        })
    }

    /// Signs and stores a command to delete `key`, or the blob whose manifest it is.
    ///
    /// It is refused with [`DeleteTooOld`](crate::record::Cause::DeleteTooOld) if a source has
    /// taken the record, and that is dated a week or more ahead.
    pub fn delete(&self, signer: &Signer, key: &Key) -> Result<Written> {
        self.write(signer, &Draft::delete(key))
    }

    /// Deletes `keys` with one sync for all. Each gets its own verdict, as in
    /// [`put_many`](Self::put_many).
    pub fn delete_many(&self, signer: &Signer, keys: &[Key]) -> Result<Vec<Result<Outcome>>> {
        self.put_many(sign_deletes(self, signer, keys)?)
    }

    /// Makes a record from [`View::displaced`](crate::store::View::displaced) an own write again.
    ///
    /// If it would lose its key and `signer` signed it, it is signed again with the next seq.
    pub fn restore_displaced(
        &self,
        displaced: &Displaced,
        signer: Option<&Signer>,
    ) -> Result<Restored> {
        restore::restore(self, displaced, signer)
    }

    /// Forgets the records that were displaced from `key`, or from any key, and returns their
    /// number.
    pub fn drop_displaced(&self, key: Option<&Key>) -> Result<u64> {
        self.drop_displaced_by_hash(key, None)
    }

    /// The same, but with `hash` only for the record that has it.
    pub(crate) fn drop_displaced_by_hash(
        &self,
        key: Option<&Key>,
        hash: Option<Hash>,
    ) -> Result<u64> {
        transact(self.context(), Durability::Synced, |writer| {
            displace::drop_on_request(writer, key, hash)
        })
    }

    /// Checks and stores records given as JSON Lines or as one JSON array, on all cores.
    ///
    /// The input is streamed, and may be in any order. Each bad record goes to `on_rejected`,
    /// and the good ones are stored all the same. All is durable when the call returns, and
    /// after a failure to read, so is all that came before it.
    pub fn import(
        &self,
        input: impl Read,
        on_rejected: impl FnMut(Rejected) + Send,
    ) -> Result<Imported> {
        import::records(self.committer(), input, on_rejected)
    }

    /// Merges a snapshot into the store by selection, and returns how many records changed.
    ///
    /// It is all or nothing: one record that is refused, or any difference from the snapshot's
    /// checkpoint, leaves the store as it was. Nothing is removed for being absent. The input is
    /// streamed and staged on disk; while a Mirror or another import is, this one must wait.
    pub fn import_snapshot(&self, input: impl Read) -> Result<u64> {
        import::snapshot(self.context(), input)
    }

    /// Tells the store that these names have changed hands.
    ///
    /// Each is marked durably, so that its next write is resolved whoever signs it. Then each
    /// is resolved, and the records of a signer who lost it leave the active view. Returns how
    /// many did. If the resolver is unreachable, the marks stay and the call can be repeated.
    pub fn names_transferred<S: AsRef<str>>(&self, names: &[S]) -> Result<u64> {
        owners::names_transferred(self.context(), &Vec::from_iter(names.iter().map(S::as_ref)))
    }

    /// Verifies and admits each intake on a thread of its own. A single one needs no thread.
    fn check_in_parallel(&self, intakes: &mut [Intake]) -> Result<()> {
        let check = |intake: &mut Intake| {
            intake.check(self.context())?;
            intake.look_up(self.context())
        };
        if let [only] = intakes {
            return check(only);
        }
        thread::scope(|scope| {
            let workers = intakes
                .iter_mut()
                .map(|intake| thread::Builder::new().spawn_scoped(scope, || check(intake)));
            for worker in Vec::from_iter(workers) {
                worker?.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?;
            }
            Ok(())
        })
    }

    /// `sign` gives one record, or a blob's manifest and then its chunks.
    fn sign_and_put(
        &self,
        signer: &Signer,
        draft: &Draft,
        sign: impl Fn(u64, Timestamp) -> Result<Vec<Record>>,
    ) -> Result<Written> {
        write_with_next_seq(self, signer, draft, |seq, issued| {
            let records = sign(seq, issued)?;
            Ok((records[0].clone(), self.put_parts(records)?))
        })
    }
}

impl KeyLookup for Store {
    type Error = Error;

    fn history(&self, signer: &Signer, key: &Key) -> Result<KeyHistory> {
        let view = self.view()?;
        let slot = Slot::get(&view.rows, key.as_ref())?;
        let is_own = slot.signed().is_some_and(|last| last.account_id() == signer.account_id());
        let time = self.context().timekeeper.read();
        Ok(KeyHistory {
            next_seq: view.next_seq(key)?,
            active: view.get(key)?,
            retained: slot.retained().cloned(),
            is_own,
            now: time.now,
            is_clock_in_doubt: time.doubt.is_some(),
        })
    }
}

impl Updater for Store {
    fn check_absence(&self, _: &Key) -> Result<()> {
        let context = self.context();
        if context.replication.awaits_first_mirror(&context.rows()?)? {
            return Err(Unavailable::NotReady.into());
        }
        Ok(())
    }

    fn put_first(&self, batch: Batch) -> Result<bool> {
        Ok(self.put_batch(batch)? == BatchOutcome::Stored)
    }

    fn contended() -> Error {
        Unavailable::Contended.into()
    }
}

impl Restorer for Store {
    type Error = Error;

    fn put_parts(&self, parts: Vec<Record>) -> Result<Outcome> {
        let mut verdicts = self.put_many(parts)?.into_iter();
        let outcome = verdicts.next().expect("each record has a verdict")?;
        // If the manifest has lost, its chunks are refused as a result, and that is no error.
        if outcome != Outcome::Unchanged {
            for chunk_verdict in verdicts {
                chunk_verdict?;
            }
        }
        Ok(outcome)
    }

    fn write_again(
        &self,
        signer: &Signer,
        draft: &Draft,
        blob: Option<&BlobLimits>,
    ) -> Result<Outcome> {
        let written =
            if blob.is_some() { self.write_blob(signer, draft) } else { self.write(signer, draft) };
        Ok(written?.outcome)
    }

    fn forget(&self, displaced: &Displaced) -> Result<()> {
        let key = Key::new(displaced.record.key())?;
        self.drop_displaced_by_hash(Some(&key), Some(displaced.record.hash()))?;
        Ok(())
    }

    fn time(&self) -> Timestamp {
        self.now().time
    }
}
