//! What readers see while others write.

use std::{
    panic::resume_unwind,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use super::{
    model::{DIRECTIONS, Model, check_cursor, check_entries, numbered},
    subject::Subject,
};
use crate::{Backend, Batch, Direction, Durability::Deferred, KeyRange, Result, Snapshot};

/// Each batch writes one value to all keys of both columns, so a snapshot that shows two values
/// shows part of a batch.
const TWIN_COLUMNS: [&str; 2] = ["left", "right"];
const TWIN_KEYS: u8 = 20;

/// With two writers and two readers at work, no snapshot shows part of a batch.
pub fn concurrent_readers_see_whole_batches(subject: &Subject) -> Result<()> {
    let backend = subject.open()?;
    let backend = &*backend;
    let is_writing_done = AtomicBool::new(false);
    let read = || {
        while !is_writing_done.load(Ordering::Acquire) {
            check_one_batch_shows(&*backend.snapshot()?)?;
            thread::yield_now();
        }
        Ok(())
    };
    thread::scope(|scope| -> Result<()> {
        let readers = [scope.spawn(read), scope.spawn(read)];
        let writers = [0, 1].map(|writer| scope.spawn(move || write_twins(backend, writer)));
        // The readers must be stopped even if a writer panicked.
        let writers = writers.map(|writer| writer.join());
        is_writing_done.store(true, Ordering::Release);
        let readers = readers.map(|reader| reader.join());
        for joined in writers.into_iter().chain(readers) {
            joined.unwrap_or_else(|panic| resume_unwind(panic))?;
        }
        Ok(())
    })?;
    let snapshot = backend.snapshot()?;
    assert_eq!(snapshot.columns()?, TWIN_COLUMNS, "columns");
    check_one_batch_shows(&*snapshot)
}

/// Sets every key of both columns to a value that names the batch.
fn twins(value: &[u8]) -> Batch {
    let mut batch = Batch::new();
    for column in TWIN_COLUMNS {
        for key in 0..TWIN_KEYS {
            batch.put(column, [key], value);
        }
    }
    batch
}

fn write_twins(backend: &dyn Backend, writer: u8) -> Result<()> {
    for round in 0..100 {
        backend.commit(twins(&[writer, round]), Deferred)?;
    }
    Ok(())
}

fn check_one_batch_shows(snapshot: &dyn Snapshot) -> Result<()> {
    let expected = match snapshot.get(TWIN_COLUMNS[0], &[0])? {
        Some(value) => (0..TWIN_KEYS).map(|key| (vec![key], value.clone())).collect(),
        None => Vec::new(),
    };
    for column in TWIN_COLUMNS {
        let mut cursor = snapshot.scan(column, &KeyRange::all(), Direction::Forward)?;
        check_cursor(&mut *cursor, &expected, "part of a batch")?;
    }
    Ok(())
}

/// A snapshot sees no later put, overwrite, delete or new column, even if it reads only then.
pub fn snapshots_hold_still_under_writes(subject: &Subject) -> Result<()> {
    let backend = subject.open()?;
    let mut model = Model::default();
    let mut snapshots = vec![(backend.snapshot()?, model.clone())];
    let steps = [
        ("one", Some("first")),
        ("one", Some("second")),
        ("two", Some("other")),
        ("one", None),
        ("one", Some("back")),
        ("two", None),
    ];
    for (column, value) in steps {
        let mut batch = Batch::new();
        batch.write(column, "key".into(), value.map(Vec::from));
        model.commit(&*backend, batch, Deferred)?;
        snapshots.push((backend.snapshot()?, model.clone()));
    }
    // Dropping from the middle must not take away what older or newer snapshots need.
    while !snapshots.is_empty() {
        for (snapshot, old_model) in &snapshots {
            old_model.check_get(&**snapshot, "one", b"key")?;
            old_model.check_get(&**snapshot, "two", b"key")?;
            old_model.check_all(&**snapshot)?;
        }
        snapshots.remove(snapshots.len() / 2);
        model.commit(&*backend, numbered("one", 3, snapshots.len() as u8, 8), Deferred)?;
    }
    Ok(())
}

/// An open cursor neither sees nor blocks writes on either side of its position.
pub fn half_read_cursors_hold_still_under_writes(subject: &Subject) -> Result<()> {
    const KEYS: u32 = 600;
    let backend = subject.open()?;
    let mut model = Model::default();
    for direction in DIRECTIONS {
        model.commit(&*backend, numbered("data", KEYS, 0, 20), Deferred)?;
        let expected = model.scan("data", &KeyRange::all(), direction);
        let snapshot = backend.snapshot()?;
        let mut cursor = snapshot.scan("data", &KeyRange::all(), direction)?;
        for (round, part) in (1..).zip(expected.chunks(170)) {
            check_entries(&mut *cursor, part, "half-read cursor")?;
            let mut batch = numbered("data", KEYS, round, 20);
            for number in (u32::from(round)..KEYS).step_by(3) {
                batch.delete("data", number.to_be_bytes());
                batch.put("data", [&number.to_be_bytes()[..], &[round]].concat(), "between");
            }
            model.commit(&*backend, batch, Deferred)?;
        }
        check_cursor(&mut *cursor, &[], "half-read cursor")?;
    }
    model.check_all(&*backend.snapshot()?)
}

/// Snapshots and a cursor stay right when the data they need is larger than a small cache.
pub fn snapshots_outlast_megabytes_of_overwrites(subject: &Subject) -> Result<()> {
    const KEYS: u32 = 1024;
    let mebibyte = |round| numbered("data", KEYS, round, 1024);
    let backend = subject.open()?;
    let mut model = Model::default();
    model.commit(&*backend, mebibyte(0), Deferred)?;
    let oldest = backend.snapshot()?;
    let expected = model.scan("data", &KeyRange::all(), Direction::Forward);
    let mut cursor = oldest.scan("data", &KeyRange::all(), Direction::Forward)?;
    check_entries(&mut *cursor, &expected[..10], "old cursor")?;

    let mut snapshots = Vec::new();
    for round in 1..=6 {
        model.commit(&*backend, mebibyte(round), Deferred)?;
        if round % 2 == 0 {
            snapshots.push((backend.snapshot()?, model.clone()));
        }
    }
    let mut deletes = Batch::new();
    for number in 0..KEYS {
        deletes.delete("data", number.to_be_bytes());
    }
    model.commit(&*backend, deletes, Deferred)?;
    backend.flush()?;

    check_cursor(&mut *cursor, &expected[10..], "old cursor")?;
    snapshots.push((backend.snapshot()?, model));
    for (snapshot, old_model) in &snapshots {
        old_model.check_all(&**snapshot)?;
    }
    Ok(())
}
