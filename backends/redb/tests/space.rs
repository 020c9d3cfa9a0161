//! The file must not fill up with dead space.

use sealkv_backend::{Backend, Batch, Durability, Result};
use sealkv_redb::Redb;

const KEYS: u32 = 500;
const VALUE_BYTES: usize = 1000;

/// Overwrites every key in each round, and returns the largest size that the file had.
fn overwrite(backend: &Redb, rounds: u8) -> Result<u64> {
    let mut largest = 0;
    for round in 1..=rounds {
        let mut batch = Batch::new();
        (0..KEYS).for_each(|key| batch.put("data", key.to_be_bytes(), [round; VALUE_BYTES]));
        let durability = if round % 4 == 0 { Durability::Synced } else { Durability::Deferred };
        backend.commit(batch, durability)?;
        largest = largest.max(backend.size_bytes()?);
    }
    Ok(largest)
}

#[test]
fn the_file_levels_off_under_heavy_overwriting() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let backend = Redb::open(directory.path().join("data.redb"), 1 << 20)?;
    let early = overwrite(&backend, 16)?;
    let late = overwrite(&backend, 80)?;
    assert!(late <= early, "the file grew from {early} to {late} bytes");
    Ok(())
}

#[test]
fn compact_gives_back_the_space_that_a_snapshot_held() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let backend = Redb::open(directory.path().join("data.redb"), 1 << 20)?;
    overwrite(&backend, 4)?;
    let snapshot = backend.snapshot()?;
    overwrite(&backend, 20)?;
    drop(snapshot);

    let bloated = backend.size_bytes()?;
    backend.compact()?;
    let compacted = backend.size_bytes()?;
    assert!(compacted < bloated / 2, "{bloated} bytes became {compacted}");
    assert!(compacted < 3 * u64::from(KEYS) * VALUE_BYTES as u64, "{compacted} bytes are left");
    assert_eq!(backend.snapshot()?.get("data", &[0; 4])?, Some(vec![20; VALUE_BYTES]));
    Ok(())
}

#[cfg(unix)]
#[test]
fn the_size_leaves_out_holes() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("data.redb");
    let backend = Redb::open(&path, 1 << 20)?;
    overwrite(&backend, 4)?;
    let (size, file) = (backend.size_bytes()?, path.metadata()?);
    assert_eq!(size, std::os::unix::fs::MetadataExt::blocks(&file) * 512);
    assert!(size < file.len(), "redb no longer grows its file ahead of its pages");
    Ok(())
}

/// redb's memory grows with what is unsynced. A copy of the open file is what a kill would leave.
#[test]
fn a_long_series_of_deferred_commits_is_synced_on_the_way() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let [path, copy] = ["data.redb", "copy.redb"].map(|name| directory.path().join(name));
    let backend = Redb::open(&path, 1 << 20)?;
    for megabyte in 0..24 {
        let mut batch = Batch::new();
        (0..=255).for_each(|key| batch.put("data", [megabyte, key], [1; 4000]));
        backend.commit(batch, Durability::Deferred)?;
    }
    std::fs::copy(&path, &copy)?;
    let left = Redb::open(&copy, 1 << 20)?;
    assert_eq!(left.get("data", &[12, 255])?, Some(vec![1; 4000]));
    Ok(())
}
