//! A script of batches, snapshots, scans, merges, reopening and crashes, for a write buffer with
//! tiny sizes and an ordered map.

#![no_main]

use std::{collections::BTreeMap, mem, ops::RangeBounds, rc::Rc};

use sealkv::backend::{Backend, Batch, Direction, Durability, Error, KeyRange, Result, Snapshot};
use sealkv_buffered::{Buffered, Sizes};
use sealkv_fuzz::{Input, disk::Disk};

/// In order. One name begins another, since the buffer joins a column's name to its keys.
const COLUMNS: [&str; 2] = ["a", "a.b"];
const MAX_STEPS: usize = 100;
const MAX_SNAPSHOTS: usize = 3;

/// The values by column and key.
type Rows = BTreeMap<(&'static str, Vec<u8>), Rc<[u8]>>;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let input = &mut Input(bytes);
    // On a disk that is nearly full, a merge keeps another pace.
    let disk = Disk::new(*input.pick(&[u64::MAX, u64::MAX, 1 << 20]));
    let mut model = Model { rows: Rc::default(), earlier: Vec::new(), commits: 0 };
    let (mut steps_left, mut is_damaged) = (MAX_STEPS, false);
    loop {
        let buffer = match Buffered::open_on(disk.clone(), disk.clone(), any_sizes(input)) {
            Err(Error::Corrupt(_)) if is_damaged => return,
            opened => opened.unwrap(),
        };
        model.go_on_from(&*buffer.snapshot().unwrap());
        if input.is_empty() || steps_left == 0 {
            return;
        }

        let (snapshots, has_committed) = (Vec::new(), false);
        let mut run = Run { buffer, disk: &disk, model: &mut model, snapshots, has_committed };
        let ended = run.until_closed(input, &mut steps_left);
        drop(run);
        assert!(ended.is_ok() || disk.has_stopped(), "{ended:?}");
        disk.recover(input);
        is_damaged = input.below(16) == 15;
        if is_damaged {
            disk.cut_short(input.below(2).into(), input.number() >> input.below(8));
        }
    }
});

/// What the buffer must hold.
struct Model {
    /// The rows after the last commit that has begun.
    rows: Rc<Rows>,
    /// The rows that a crash may leave instead: those from the last durable commit on.
    earlier: Vec<Rc<Rows>>,
    commits: u8,
}

/// The life of one handle, from its opening to a close or a crash.
struct Run<'a> {
    buffer: Buffered,
    disk: &'a Disk,
    model: &'a mut Model,
    snapshots: Vec<(Rc<dyn Snapshot>, Rc<Rows>)>,
    /// A close makes commits durable only if its own handle has made one.
    has_committed: bool,
}

impl Model {
    fn commit(&mut self, batch: &Batch) {
        self.earlier.push(self.rows.clone());
        let rows = Rc::make_mut(&mut self.rows);
        for column in COLUMNS {
            for (key, value) in batch.range(column, &KeyRange::all()) {
                match value {
                    Some(value) => rows.insert((column, key.into()), value.into()),
                    None => rows.remove(&(column, key.into())),
                };
            }
        }
    }

    fn note_durable(&mut self) {
        self.earlier.clear();
    }

    /// Checks that a buffer which was just opened holds what a crash may leave. That is not durable
    /// for having been read, so the other outcomes stay possible.
    fn go_on_from(&mut self, opened: &dyn Snapshot) {
        let found = Rc::new(read_all(opened));
        let is_possible = found == self.rows || self.earlier.contains(&found);
        assert!(is_possible, "something durable is lost, or a commit is torn");
        self.earlier.push(mem::replace(&mut self.rows, found));
    }
}

impl Run<'_> {
    /// Returns an error if the program has stopped before the close was done.
    fn until_closed(&mut self, input: &mut Input<'_>, steps_left: &mut usize) -> Result<()> {
        while *steps_left > 0 && !input.is_empty() {
            *steps_left -= 1;
            match input.below(32) {
                0..16 => self.commit(input)?,
                16..20 => self.scan(input)?,
                20..23 => self.get(input),
                23..25 => self.keep_snapshot(),
                25 => {
                    self.buffer.flush()?;
                    self.model.note_durable();
                }
                26 if input.flag() => self.buffer.merge_all()?,
                26 => self.buffer.compact()?,
                27..31 => self.disk.stop_after(usize::from(input.byte() >> input.below(8))),
                _ => break,
            }
        }
        self.keep_snapshot();
        self.snapshots.iter().for_each(|(snapshot, rows)| check_all(&**snapshot, rows));
        self.buffer.close()?;
        if self.has_committed {
            self.model.note_durable();
        }
        Ok(())
    }

    fn commit(&mut self, input: &mut Input<'_>) -> Result<()> {
        let durability = if input.flag() { Durability::Deferred } else { Durability::Synced };
        // Each commit has its own values, so that an old one never passes for a new one.
        self.model.commits += 1;
        let batch = any_batch(self.model.commits, input);
        self.has_committed |= !batch.is_empty();
        self.model.commit(&batch);
        self.buffer.commit(batch, durability)?;
        if durability == Durability::Synced {
            self.model.note_durable();
        }
        Ok(())
    }

    fn snapshot(&self) -> (Rc<dyn Snapshot>, Rc<Rows>) {
        (self.buffer.snapshot().unwrap().into(), self.model.rows.clone())
    }

    fn keep_snapshot(&mut self) {
        if self.snapshots.len() == MAX_SNAPSHOTS {
            let (oldest, rows) = self.snapshots.remove(0);
            check_all(&*oldest, &rows);
        }
        self.snapshots.push(self.snapshot());
    }

    /// A kept snapshot or a new one.
    fn any_snapshot(&self, input: &mut Input<'_>) -> (Rc<dyn Snapshot>, Rc<Rows>) {
        let kept = self.snapshots.get(usize::from(input.below(2 * MAX_SNAPSHOTS as u8)));
        kept.cloned().unwrap_or_else(|| self.snapshot())
    }

    /// Gets neighbouring keys, both those that have a row and those that have none.
    fn get(&self, input: &mut Input<'_>) {
        let (snapshot, rows) = self.any_snapshot(input);
        let column = *input.pick(&COLUMNS);
        for key in (input.byte()..=u8::MAX).take(32).map(key) {
            let found = snapshot.get(column, &key).unwrap();
            assert_eq!(found.as_deref(), rows.get(&(column, key)).map(|value| &value[..]));
        }
    }

    /// A commit may come while the cursor is open.
    fn scan(&mut self, input: &mut Input<'_>) -> Result<()> {
        let (snapshot, rows) = self.any_snapshot(input);
        let (column, range) = (*input.pick(&COLUMNS), any_range(input));
        let direction = *input.pick(&[Direction::Forward, Direction::Backward]);
        let is_wanted = |(in_column, key): &(&str, Vec<u8>)| {
            *in_column == column && RangeBounds::<[u8]>::contains(&range.bounds(), &key[..])
        };
        let mut expected = Vec::from_iter(rows.iter().filter(|(place, _)| is_wanted(place)));
        if direction == Direction::Backward {
            expected.reverse();
        }

        let mut cursor = snapshot.scan(column, &range, direction).unwrap();
        let commit_at = usize::from(input.byte());
        for (number, ((_, key), value)) in expected.into_iter().enumerate() {
            if number == commit_at {
                self.commit(input)?;
            }
            assert_eq!(cursor.next().unwrap(), Some((&key[..], &value[..])));
        }
        assert_eq!(cursor.next().unwrap(), None);
        Ok(())
    }
}

fn any_sizes(input: &mut Input<'_>) -> Sizes {
    Sizes {
        // With the largest table, the journal's files grow, and a later handle shortens them.
        table_bytes: *input.pick(&[1 << 10, 2 << 10, 4 << 10, 8 << 10, 256 << 10]),
        merge_at_runs: *input.pick(&[2, 3, 5, 1]),
        merge_at_filter_bytes: *input.pick(&[usize::MAX, 256]),
        merge_at_run_bytes: *input.pick(&[u64::MAX, 16 << 10]),
        merge_at_share_of_disk: *input.pick(&[None, None, Some(4)]),
        slice_rows: *input.pick(&[1, 3, 8]),
        min_dense_rows: *input.pick(&[4, 2, 32]),
        copied_bytes_per_row: *input.pick(&[0, 0, 512]),
    }
}

/// Up to three series of puts or deletes. The keys of a series are neighbours, or lie far apart.
fn any_batch(value_byte: u8, input: &mut Input<'_>) -> Batch {
    let mut batch = Batch::new();
    for _ in 0..*input.pick(&[1, 1, 2, 3, 0]) {
        let (column, first) = (*input.pick(&COLUMNS), input.byte());
        let (count, stride) = (*input.pick(&[1, 2, 3, 5, 9, 20, 60]), *input.pick(&[1, 7, 37]));
        let value_bytes = match input.byte() {
            0..64 => None,
            // These are too large for a run, and the second is more than a journal grows at once.
            250.. if count == 1 => Some(*input.pick(&[9000, 70_000])),
            _ => Some(*input.pick(&[1, 0, 10, 40, 100, 600])),
        };
        for index in 0..count {
            let key = key(first.wrapping_add(u8::wrapping_mul(index, stride)));
            batch.write(column, key, value_bytes.map(|bytes| vec![value_byte; bytes]));
        }
    }
    batch
}

fn any_range(input: &mut Input<'_>) -> KeyRange {
    let (all, start, end) = (KeyRange::all(), key(input.byte()), key(input.byte()));
    match input.below(6) {
        0 => all,
        1 => all.from(&start),
        2 => all.through(&end),
        3 => KeyRange::prefix(&start),
        _ => all.after(&start).before(&end),
    }
}

/// The keys are in the order of their numbers. They include the empty one, keys that begin others,
/// and the bytes 0 and 255.
fn key(number: u8) -> Vec<u8> {
    let (high, low) = (number / 16 * 17, number % 16 * 17);
    match number {
        0 => vec![],
        1 => vec![0],
        _ if low == 0 => vec![high],
        _ => vec![high, low],
    }
}

fn read_all(snapshot: &dyn Snapshot) -> Rows {
    let mut rows = Rows::new();
    for column in COLUMNS {
        let mut cursor = snapshot.scan(column, &KeyRange::all(), Direction::Forward).unwrap();
        while let Some((key, value)) = cursor.next().unwrap() {
            let repeated = rows.insert((column, key.into()), value.into());
            assert_eq!(repeated, None);
        }
    }
    rows
}

fn check_all(snapshot: &dyn Snapshot, rows: &Rows) {
    assert!(read_all(snapshot) == *rows, "a scan is wrong");
    let has_rows = |column: &&str| rows.keys().any(|(in_column, _)| in_column == column);
    assert_eq!(snapshot.columns().unwrap(), Vec::from_iter(COLUMNS.into_iter().filter(has_rows)));
}
