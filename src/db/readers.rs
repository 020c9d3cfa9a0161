//! Snapshots that are read at somebody else's pace, and so may have to be ended.
//!
//! While a snapshot lives, the backend cannot reuse the space of what is overwritten. One stalled
//! reader could make the files grow without end, so the database takes its snapshot back first.

use std::{
    ops::Range,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::{Mutex, RwLock};
use sealkv_backend::{Cursor, Direction, Error, KeyRange, Result, Snapshot};

/// A snapshot is not ended before it has outlived this many commits, or before the files have grown
/// by this much during its life. So a short read is left alone, however full the database is.
const MIN_COMMITS: u64 = 8;
const MIN_GROWTH_BYTES: u64 = 256 << 10;
/// A scan reads this many rows at first, and then four times as many each time.
const FIRST_PIECE_ROWS: usize = 32;
const PIECE_BYTES: usize = 128 << 10;

/// The snapshots that are lent out, and the size to which they may make the files grow.
pub(super) struct Readers {
    /// Oldest first.
    loans: Mutex<Vec<Loan>>,
    max_disk_bytes: AtomicU64,
    /// Whether a snapshot was ended for making the files grow, since they were last compacted.
    pub has_grown_files: AtomicBool,
}

struct Loan {
    snapshot: Weak<LentState>,
    commits_outlived: u64,
    /// The size of the files above which it is ended. The first commit in its life sets this.
    ceiling_bytes: Option<u64>,
}

/// A snapshot that can be taken back.
pub(super) struct Lent(Arc<LentState>);

/// The snapshot, or why it was taken back.
type LentState = RwLock<std::result::Result<Arc<dyn Snapshot>, &'static str>>;

/// A scan that copies its rows in pieces, and holds nothing of the snapshot in between. A cursor
/// of the backend would keep the snapshot alive for as long as the reader stalls.
struct PiecewiseCursor<'a> {
    snapshot: &'a Lent,
    column: String,
    direction: Direction,
    /// `None` once the last piece has been read.
    unread: Option<KeyRange>,
    piece_rows: usize,
    bytes: Vec<u8>,
    /// Where the key and the value of each row of the piece are in `bytes`.
    rows: Vec<[Range<usize>; 2]>,
    next_row: usize,
    /// What ended the piece early. The rows before it are delivered first.
    failure: Option<Error>,
}

impl Readers {
    pub fn new() -> Self {
        Self {
            loans: Mutex::default(),
            max_disk_bytes: u64::MAX.into(),
            has_grown_files: false.into(),
        }
    }

    pub fn set_max_disk(&self, bytes: u64) {
        self.max_disk_bytes.store(bytes, Relaxed);
    }

    pub fn max_disk_bytes(&self) -> u64 {
        self.max_disk_bytes.load(Relaxed)
    }

    pub fn lend(&self, snapshot: Arc<dyn Snapshot>) -> Lent {
        let lent = Arc::new(RwLock::new(Ok(snapshot)));
        let mut loans = self.loans.lock();
        if loans.len() == loans.capacity() {
            loans.retain(Loan::is_alive);
        }
        loans.push(Loan {
            snapshot: Arc::downgrade(&lent),
            commits_outlived: 0,
            ceiling_bytes: None,
        });
        Lent(lent)
    }

    /// Ends the oldest snapshot that has made the files grow as far as it may.
    ///
    /// `measure` gives the size of the files, and how much room the disk has for them to grow.
    pub fn after_commit(&self, measure: impl FnOnce() -> Option<(u64, u64)>) {
        let mut loans = self.loans.lock();
        loans.retain(Loan::is_alive);
        if loans.is_empty() {
            return;
        }
        drop(loans);
        let Some((size, room)) = measure() else { return };
        let ceiling_bytes = ceiling(size, self.max_disk_bytes(), room);

        let mut loans = self.loans.lock();
        for loan in loans.iter_mut() {
            loan.commits_outlived += 1;
            loan.ceiling_bytes.get_or_insert(ceiling_bytes);
        }
        let is_overdue =
            |loan: &Loan| loan.commits_outlived > MIN_COMMITS && loan.ceiling_bytes < Some(size);
        let Some(oldest) = loans.iter().position(is_overdue) else { return };
        let loan = loans.remove(oldest);
        drop(loans);
        self.has_grown_files.store(true, Relaxed);
        log::warn!("a slow reader was ended, since it made the database grow to {size} bytes");
        loan.end("it was so slow that the database would have outgrown its size limit or its disk");
    }

    pub fn end_all(&self, reason: &'static str) {
        let loans = std::mem::take(&mut *self.loans.lock());
        loans.into_iter().for_each(|loan| loan.end(reason));
    }
}

/// The size to which the files may grow during the life of a snapshot that found them at `size`.
///
/// That is nine tenths of the limit, so that new records are still taken afterwards. A snapshot
/// that begins above that gets an eighth of what is left up to eleven tenths. None gets more than
/// half of the disk's `room`.
fn ceiling(size: u64, limit: u64, room: u64) -> u64 {
    let left = limit.saturating_add(limit / 10).saturating_sub(size);
    let growth = (limit - limit / 10).saturating_sub(size).max(left / 8);
    size + growth.min(room / 2).max(MIN_GROWTH_BYTES)
}

impl Loan {
    fn is_alive(&self) -> bool {
        self.snapshot.strong_count() > 0
    }

    fn end(self, reason: &'static str) {
        if let Some(lent) = self.snapshot.upgrade() {
            *lent.write() = Err(reason);
        }
    }
}

impl Lent {
    fn read<T>(&self, read: impl FnOnce(&dyn Snapshot) -> Result<T>) -> Result<T> {
        match &*self.0.read() {
            Ok(snapshot) => read(&**snapshot),
            Err(reason) => Err(Error::SnapshotEnded(reason)),
        }
    }
}

impl Snapshot for Lent {
    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.read(|snapshot| snapshot.get(column, key))
    }

    fn scan(
        &self,
        column: &str,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<Box<dyn Cursor + '_>> {
        Ok(Box::new(PiecewiseCursor {
            snapshot: self,
            column: column.to_owned(),
            direction,
            unread: Some(range.clone()),
            piece_rows: FIRST_PIECE_ROWS,
            bytes: Vec::new(),
            rows: Vec::new(),
            next_row: 0,
            failure: None,
        }))
    }

    fn columns(&self) -> Result<Vec<String>> {
        self.read(|snapshot| snapshot.columns())
    }
}

impl PiecewiseCursor<'_> {
    fn read_piece(&mut self, snapshot: &dyn Snapshot, range: KeyRange) -> Result<()> {
        self.bytes.clear();
        self.rows.clear();
        self.next_row = 0;
        let mut cursor = snapshot.scan(&self.column, &range, self.direction)?;
        while let Some((key, value)) = cursor.next()? {
            self.rows.push([key, value].map(|part| {
                self.bytes.extend(part);
                self.bytes.len() - part.len()..self.bytes.len()
            }));
            if self.rows.len() == self.piece_rows || self.bytes.len() >= PIECE_BYTES {
                self.piece_rows = self.rows.len() * 4;
                self.unread = Some(match self.direction {
                    Direction::Forward => range.clone().after(key),
                    Direction::Backward => range.clone().before(key),
                });
                break;
            }
        }
        Ok(())
    }
}

impl Cursor for PiecewiseCursor<'_> {
    fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        if self.next_row == self.rows.len()
            && let Some(range) = self.unread.take()
        {
            let lent = self.snapshot;
            self.failure = lent.read(|snapshot| self.read_piece(snapshot, range)).err();
        }
        let Some([key, value]) = self.rows.get(self.next_row).cloned() else {
            return match &self.failure {
                Some(failure) => Err(failure.clone()),
                None => Ok(None),
            };
        };
        self.next_row += 1;
        Ok(Some((&self.bytes[key], &self.bytes[value])))
    }
}

#[cfg(all(test, feature = "memory"))]
mod tests {
    use sealkv_backend::{Backend, Batch, Durability};

    use super::*;

    const MIB: u64 = 1 << 20;

    fn numbers(count: u32) -> Arc<dyn Snapshot> {
        let (backend, mut batch) = (sealkv_memory::Memory::new(), Batch::new());
        (0..count).for_each(|number| batch.put("numbers", number.to_be_bytes(), [7; 1000]));
        backend.commit(batch, Durability::Synced).unwrap();
        backend.snapshot().unwrap().into()
    }

    #[test]
    fn a_scan_in_pieces_gives_every_row_once_in_either_direction() {
        for count in [0, 31, 32, 33, 160, 1000] {
            let lent = Readers::new().lend(numbers(count));
            for direction in [Direction::Forward, Direction::Backward] {
                let mut cursor = lent.scan("numbers", &KeyRange::all(), direction).unwrap();
                for step in 0..count {
                    let number =
                        if direction == Direction::Forward { step } else { count - 1 - step };
                    let row = (&number.to_be_bytes()[..], &[7; 1000][..]);
                    assert_eq!(cursor.next().unwrap(), Some(row));
                }
                assert_eq!(cursor.next().unwrap(), None);
            }
        }
    }

    #[test]
    fn the_oldest_is_ended_first_and_only_once_the_files_have_grown_too_far() {
        // The limit, the disk's room, and the sizes at the start, at the ceiling and past it.
        let cases =
            [(100, 1000, [10, 90, 91]), (100, 1000, [102, 103, 104]), (100, 20, [10, 20, 21])];
        for (limit, room, [start, ceiling, beyond]) in cases {
            let (readers, snapshot) = (Readers::new(), numbers(1));
            readers.set_max_disk(limit * MIB);
            let lent = [(); 2].map(|()| readers.lend(snapshot.clone()));
            let commit = |size: u64| readers.after_commit(|| Some((size * MIB, room * MIB)));
            let are_ended = || lent.each_ref().map(|lent| lent.columns().is_err());
            commit(start);
            (0..MIN_COMMITS).for_each(|_| commit(ceiling));
            assert_eq!(are_ended(), [false, false]);
            commit(beyond);
            assert_eq!(are_ended(), [true, false]);
            commit(beyond);
            assert_eq!(Arc::strong_count(&snapshot), 1);
        }
    }
}
