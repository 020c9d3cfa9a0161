//! A node's power, which can fail at any commit, and what its disk has kept by then.
//!
//! A process cannot be stopped in the middle of a call. So the call runs to its end with every
//! further commit refused, and the world ends the process before anyone hears from it again.

use std::{
    io, mem,
    sync::{Arc, Mutex},
};

use fastrand::Rng;
use sealkv::backend::{Backend, Batch, Durability, KeyRange, Result, Snapshot};
use sealkv_testkit::disk::{Disk, Leak, OUTBOX};

const META: &str = "dkvs.meta";
/// The row of [`META`] that is there from an install's first commit to its last.
const INSTALL_PLAN: &[u8] = b"install";
const STAGING: &str = "dkvs.staging";

/// What a node is doing when it commits. One call into the node is one operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    /// It opens its store, and finishes what the last crash cut short.
    #[default]
    Start,
    OwnWrite,
    /// It stores the records of its peers.
    GroupCommit,
    Upkeep,
    Staging,
    Install,
    /// It notes that a source has its own writes.
    Confirming,
    /// Anything else, or a task whose commits have not yet shown what it is.
    Other,
}

/// A failure of the power.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PowerCut {
    pub operation: Operation,
    /// How many commits the operation had finished.
    pub commits_before: usize,
    /// Whether the commit that it met reached the disk. Nobody is told of that commit either way.
    pub is_commit_written: bool,
    /// How many commits had been written but not synced, and how many of those the disk lost.
    pub unsynced: usize,
    pub lost: usize,
}

#[derive(Debug, Default)]
pub struct Power {
    /// While this is set the power is unsteady, and this decides when it fails.
    pub chance: Option<Rng>,
    /// A planted fault: these rows of the commit that a cut meets never reach the disk, as if the
    /// store wrote them in a later commit.
    pub late_rows: Option<Leak>,
    /// Set from a failure until the process is ended.
    cut: Option<PowerCut>,
    operation: Operation,
    commits: usize,
    /// The commits since the last sync, oldest first.
    unsynced: Vec<Batch>,
}

/// A disk that takes commits only while there is power.
#[derive(Debug)]
pub struct PoweredDisk {
    pub disk: Arc<Disk>,
    pub power: Arc<Mutex<Power>>,
}

impl Power {
    pub fn begin(&mut self, operation: Operation) {
        (self.operation, self.commits) = (operation, 0);
    }

    pub fn is_off(&self) -> bool {
        self.cut.is_some()
    }

    pub fn unsynced(&self) -> usize {
        self.unsynced.len()
    }

    /// Makes the next crash lose all commits that have not been synced so far.
    pub fn doom_unsynced(&mut self) {
        self.unsynced.clear();
    }

    /// Leaves on `disk` the synced commits, and the oldest `kept` of the others. Returns the
    /// failure of the power, if that is what ended the process.
    pub fn crash(&mut self, disk: &Disk, kept: usize) -> Option<PowerCut> {
        let batches = mem::take(&mut self.unsynced);
        let unsynced = batches.len();
        disk.crash(false);
        for batch in batches.into_iter().take(kept) {
            disk.commit(batch, Durability::Synced).unwrap();
        }
        self.cut.take().map(|cut| PowerCut { unsynced, lost: unsynced - kept, ..cut })
    }

    /// Counts a commit, at which the power may fail. Returns whether it reaches the disk.
    fn lets_through(&mut self, batch: &Batch) -> bool {
        if self.is_off() {
            return false;
        }
        if self.operation == Operation::Other {
            self.operation = operation_of(batch);
        }
        let (operation, commits_before) = (self.operation, self.commits);
        self.commits += 1;
        let Some(chance) = &mut self.chance else { return true };
        if chance.u32(..odds_of_a_cut(operation, commits_before)) > 0 {
            return true;
        }
        let is_commit_written = chance.bool();
        self.cut =
            Some(PowerCut { operation, commits_before, is_commit_written, unsynced: 0, lost: 0 });
        is_commit_written
    }
}

/// Unsteady power fails at one in so many commits. It favours the rare places, since a run would
/// otherwise seldom meet them.
fn odds_of_a_cut(operation: Operation, commits_before: usize) -> u32 {
    use Operation::{Confirming, GroupCommit, Install, Other, OwnWrite, Staging, Start, Upkeep};
    match (operation, commits_before) {
        (Upkeep, 1..) => 2,
        (Start, _) | (OwnWrite | GroupCommit, 1..) => 4,
        (Install, _) | (_, 1..) => 12,
        (Staging, 0) => 30,
        (Upkeep | Confirming, 0) => 40,
        (OwnWrite, 0) => 100,
        (GroupCommit | Other, 0) => 300,
    }
}

/// A task does not say what it is for, but the rows that it writes do.
fn operation_of(batch: &Batch) -> Operation {
    let all = KeyRange::all();
    let rows_in = |column| batch.range(column, &all);
    if batch.get(META, INSTALL_PLAN).is_some() {
        Operation::Install
    } else if rows_in(STAGING).next().is_some() {
        Operation::Staging
    } else if rows_in(OUTBOX).any(|(_, row)| row.is_none()) {
        Operation::Confirming
    } else {
        Operation::Other
    }
}

fn without(batch: &Batch, is_left_out: Leak) -> Batch {
    let mut rest = Batch::new();
    for (column, key, row) in batch.iter().filter(|(column, key, _)| !is_left_out(column, key)) {
        rest.write(column, key.into(), row.map(Vec::from));
    }
    rest
}

fn no_power() -> Result<()> {
    Err(io::Error::other("the power is gone").into())
}

impl Backend for PoweredDisk {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        self.disk.snapshot()
    }

    fn commit(&self, mut batch: Batch, durability: Durability) -> Result<()> {
        let mut power = self.power.lock().unwrap();
        if !power.lets_through(&batch) {
            return no_power();
        }
        if let Some(is_late) = power.late_rows.filter(|_| power.is_off()) {
            batch = without(&batch, is_late);
        }
        let copy = (durability == Durability::Deferred).then(|| batch.clone());
        self.disk.commit(batch, durability)?;
        match copy {
            Some(copy) => power.unsynced.push(copy),
            None => power.unsynced.clear(),
        }
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        let mut power = self.power.lock().unwrap();
        if power.is_off() {
            return no_power();
        }
        power.unsynced.clear();
        self.disk.flush()
    }

    fn compact(&self) -> Result<()> {
        self.disk.compact()
    }

    fn close(&self) -> Result<()> {
        self.flush()
    }

    fn size_bytes(&self) -> Result<u64> {
        self.disk.size_bytes()
    }

    fn is_persistent(&self) -> bool {
        self.disk.is_persistent()
    }
}
