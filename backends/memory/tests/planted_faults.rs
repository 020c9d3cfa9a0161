//! Plants one fault at a time in a sound backend, to show that the conformance kit finds it.

use std::{
    ops::Bound,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use sealkv_backend::{
    Backend, Batch, Cursor, Direction, Durability, KeyRange, Result, Snapshot,
    conformance::{self, Subject},
};
use sealkv_memory::Memory;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    ScanRunsPastItsEnd,
    BackwardScanGoesForward,
    SnapshotSeesLaterWrites,
    EmptyValueReadsAsAbsent,
    BatchIsTorn,
    ClaimsToPersist,
    CloseDoesNothing,
}

#[derive(Debug)]
struct Faulty {
    fault: Fault,
    sound: Arc<Memory>,
    turn: Mutex<()>,
    /// Locked across the tear and each snapshot, or a reader could die of it and not tell.
    is_torn: Mutex<bool>,
    tear_was_seen: AtomicBool,
}

impl Faulty {
    /// Commits the first column alone and waits for a reader, so that the test needs no luck.
    fn tear(&self, batch: &Batch) -> Result<()> {
        let mut part = Batch::new();
        for (column, writes) in batch.clone().into_columns().take(1) {
            writes.for_each(|(key, value)| part.put(&column, key, value.unwrap_or_default()));
        }
        let mut is_torn = self.is_torn.lock().unwrap();
        self.sound.commit(part, Durability::Deferred)?;
        *is_torn = true;
        drop(is_torn);
        while !self.tear_was_seen.load(SeqCst) {
            thread::yield_now();
        }
        Ok(())
    }
}

impl Backend for Faulty {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        let is_torn = self.is_torn.lock().unwrap();
        let sound = self.sound.snapshot()?;
        self.tear_was_seen.fetch_or(*is_torn, SeqCst);
        Ok(Box::new(FaultySnapshot { fault: self.fault, sound, live: Arc::clone(&self.sound) }))
    }

    fn commit(&self, batch: Batch, durability: Durability) -> Result<()> {
        let _turn = self.turn.lock().unwrap();
        if self.fault == Fault::BatchIsTorn && !*self.is_torn.lock().unwrap() {
            self.tear(&batch)?;
        }
        self.sound.commit(batch, durability)
    }

    fn flush(&self) -> Result<()> {
        self.sound.flush()
    }

    fn compact(&self) -> Result<()> {
        self.sound.compact()
    }

    fn close(&self) -> Result<()> {
        if self.fault == Fault::CloseDoesNothing { Ok(()) } else { self.sound.close() }
    }

    fn size_bytes(&self) -> Result<u64> {
        self.sound.size_bytes()
    }

    fn is_persistent(&self) -> bool {
        self.fault == Fault::ClaimsToPersist
    }
}

struct FaultySnapshot {
    fault: Fault,
    sound: Box<dyn Snapshot>,
    live: Arc<Memory>,
}

impl Snapshot for FaultySnapshot {
    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let value = self.sound.get(column, key)?;
        match self.fault {
            Fault::SnapshotSeesLaterWrites => self.live.snapshot()?.get(column, key),
            Fault::EmptyValueReadsAsAbsent => Ok(value.filter(|value| !value.is_empty())),
            _ => Ok(value),
        }
    }

    fn scan(
        &self,
        column: &str,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<Box<dyn Cursor + '_>> {
        match (self.fault, range.bounds()) {
            (Fault::ScanRunsPastItsEnd, (Bound::Included(start), Bound::Excluded(end))) => {
                self.sound.scan(column, &KeyRange::all().from(start).through(end), direction)
            }
            (Fault::BackwardScanGoesForward, _) => {
                self.sound.scan(column, range, Direction::Forward)
            }
            _ => self.sound.scan(column, range, direction),
        }
    }

    fn columns(&self) -> Result<Vec<String>> {
        self.sound.columns()
    }
}

fn run(check: fn(&Subject) -> Result<()>, fault: Fault) {
    let subject = Subject::new(move |_| {
        Ok(Faulty {
            fault,
            sound: Arc::default(),
            turn: Mutex::default(),
            is_torn: Mutex::default(),
            tear_was_seen: AtomicBool::default(),
        })
    });
    check(&subject.unwrap()).unwrap();
}

#[test]
#[should_panic(expected = "entry past the end")]
fn finds_a_scan_that_runs_past_its_end() {
    run(conformance::scans_stop_at_their_bounds, Fault::ScanRunsPastItsEnd);
}

#[test]
#[should_panic(expected = "Backward scan of")]
fn finds_a_scan_in_the_wrong_direction() {
    run(conformance::random_operations_match_an_ordered_map, Fault::BackwardScanGoesForward);
}

#[test]
#[should_panic(expected = "get of")]
fn finds_a_snapshot_that_sees_later_writes() {
    run(conformance::snapshots_hold_still_under_writes, Fault::SnapshotSeesLaterWrites);
}

#[test]
#[should_panic(expected = "found None")]
fn finds_an_empty_value_taken_for_a_delete() {
    run(conformance::empty_keys_and_values_are_entries, Fault::EmptyValueReadsAsAbsent);
}

#[test]
#[should_panic(expected = "part of a batch")]
fn finds_a_torn_batch() {
    run(conformance::concurrent_readers_see_whole_batches, Fault::BatchIsTorn);
}

#[test]
#[should_panic(expected = "columns")]
fn finds_data_lost_on_reopening() {
    run(conformance::reopens_at_once_after_close, Fault::ClaimsToPersist);
}

#[test]
#[should_panic(expected = "expected InUse")]
fn finds_a_missing_lock() {
    run(conformance::second_open_never_shares_the_data, Fault::ClaimsToPersist);
}

#[test]
#[should_panic(expected = "after close")]
fn finds_a_backend_that_stays_open() {
    run(conformance::calls_after_close_are_refused, Fault::CloseDoesNothing);
}
