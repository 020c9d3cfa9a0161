//! What the history keeps and frees, which the backend's interface does not show.

use sealkv_backend::{Backend, Batch, Durability, Result, Snapshot};
use tempfile::TempDir;

use crate::{HISTORY_DIVISOR, Sled};

const CACHE_BYTES: usize = 256 << 10;
const KEYS: u16 = 1000;

fn open() -> Result<(TempDir, Sled)> {
    let directory = tempfile::tempdir()?;
    let backend = Sled::open(&directory, CACHE_BYTES)?;
    Ok((directory, backend))
}

fn fill(backend: &Sled, column: &str, keys: u16, round: u8) -> Result<()> {
    let mut batch = Batch::new();
    for key in 0..keys {
        batch.put(column, key.to_be_bytes(), [round; 100]);
    }
    backend.commit(batch, Durability::Deferred)
}

fn check_sees(snapshot: &dyn Snapshot, column: &str, round: u8) -> Result<()> {
    for key in 0..KEYS {
        assert_eq!(snapshot.get(column, &key.to_be_bytes())?, Some(vec![round; 100]));
    }
    Ok(())
}

/// The bytes in memory and the keys on disk.
fn kept(backend: &Sled) -> Result<(usize, usize)> {
    backend.shared.read(|tree| Ok((tree.history.memory_bytes(), tree.history.spill.key_count())))
}

#[test]
fn new_keys_and_values_that_no_snapshot_saw_leave_no_history() -> Result<()> {
    let (_directory, backend) = open()?;
    let _snapshot = backend.snapshot()?;
    fill(&backend, "data", KEYS, 0)?;
    fill(&backend, "data", KEYS, 1)?;
    assert_eq!(kept(&backend)?, (0, 0));
    Ok(())
}

#[test]
fn history_spills_at_its_cap_and_is_freed_after_the_snapshot() -> Result<()> {
    let (_directory, backend) = open()?;
    fill(&backend, "data", KEYS, 0)?;
    let snapshot = backend.snapshot()?;
    fill(&backend, "data", KEYS, 1)?;
    let (memory_bytes, spilled_keys) = kept(&backend)?;
    assert!((1..=CACHE_BYTES / HISTORY_DIVISOR).contains(&memory_bytes));
    assert!(spilled_keys > 800);
    check_sees(&*snapshot, "data", 0)?;

    drop(snapshot);
    assert_eq!(kept(&backend)?, (0, spilled_keys));
    for round in 0..10 {
        fill(&backend, "other", 1, round)?;
    }
    assert_eq!(kept(&backend)?, (0, 0));
    Ok(())
}

#[test]
fn history_is_freed_even_if_some_snapshot_is_always_alive() -> Result<()> {
    let (_directory, backend) = open()?;
    let columns = ["a", "b", "c", "d"];
    for column in columns {
        fill(&backend, column, KEYS, 0)?;
    }
    let mut snapshot = backend.snapshot()?;
    for column in columns {
        fill(&backend, column, KEYS, 1)?;
        backend.compact()?;
        assert!(kept(&backend)?.1 <= KEYS.into());
        check_sees(&*snapshot, column, 0)?;
        snapshot = backend.snapshot()?;
    }
    backend.compact()?;
    assert_eq!(kept(&backend)?, (0, 0));
    Ok(())
}

#[test]
fn spilled_history_is_cleared_at_open() -> Result<()> {
    let (directory, backend) = open()?;
    fill(&backend, "data", KEYS, 0)?;
    let _snapshot = backend.snapshot()?;
    fill(&backend, "data", KEYS, 1)?;
    assert!(kept(&backend)?.1 > 0);
    backend.close()?;

    let backend = Sled::open(&directory, CACHE_BYTES)?;
    assert_eq!(kept(&backend)?, (0, 0));
    check_sees(&*backend.snapshot()?, "data", 1)
}
