//! Space, locking, crashes and damage.

use std::{
    fs,
    path::{Path, PathBuf},
};

use sealkv_backend::{Backend, Batch, Direction, Durability, Error, KeyRange, Result};
use sealkv_rocksdb::Rocksdb;

const CACHE_BYTES: usize = 1 << 20;
const KEYS: u32 = 500;
const VALUE_BYTES: usize = 1000;
const DATA_BYTES: u64 = KEYS as u64 * VALUE_BYTES as u64;

fn overwrite(backend: &Rocksdb, seed: u64) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut batch = Batch::new();
    for key in 0..KEYS {
        let mut value = vec![0; VALUE_BYTES];
        random.fill(&mut value);
        batch.put("data", key.to_be_bytes(), value);
    }
    backend.commit(batch, Durability::Deferred)
}

fn files(directory: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory)? {
        paths.push(entry?.path());
    }
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    Ok(paths)
}

#[test]
fn compact_gives_back_what_snapshots_held_and_what_was_deleted() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let backend = Rocksdb::open(directory.path(), CACHE_BYTES)?;
    let empty = backend.size_bytes()?;
    let mut snapshots = Vec::new();
    for seed in 0..8 {
        overwrite(&backend, seed)?;
        snapshots.push(backend.snapshot()?);
    }
    backend.compact()?;
    assert!(backend.size_bytes()? > 8 * DATA_BYTES);

    drop(snapshots);
    backend.compact()?;
    let size = backend.size_bytes()?;
    assert!((DATA_BYTES..empty + DATA_BYTES * 5 / 4).contains(&size), "{size} bytes are left");

    let mut batch = Batch::new();
    (0..KEYS).for_each(|key| batch.delete("data", key.to_be_bytes()));
    backend.commit(batch, Durability::Synced)?;
    backend.compact()?;
    let size = backend.size_bytes()?;
    assert!(size < empty + DATA_BYTES / 10, "{size} bytes are left");
    Ok(())
}

#[test]
fn files_do_not_pile_up_over_many_opens() -> Result<()> {
    let directory = tempfile::tempdir()?;
    overwrite(&Rocksdb::open(directory.path(), CACHE_BYTES)?, 0)?;
    let count_after = |opens| -> Result<usize> {
        for _ in 0..opens {
            Rocksdb::open(directory.path(), CACHE_BYTES)?.close()?;
        }
        Ok(fs::read_dir(directory.path())?.count())
    };
    let (early, late) = (count_after(4)?, count_after(12)?);
    assert!(late <= early, "{early} files became {late}");
    Ok(())
}

#[test]
fn another_spelling_of_the_path_is_in_use_too() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let _first = Rocksdb::open(directory.path().join("data"), CACHE_BYTES)?;
    let second = Rocksdb::open(directory.path().join("data/../data"), CACHE_BYTES);
    assert!(matches!(second, Err(Error::InUse(_))), "{second:?}");
    Ok(())
}

#[test]
fn a_half_read_cursor_fails_after_close_and_does_not_keep_the_files() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let backend = Rocksdb::open(directory.path(), CACHE_BYTES)?;
    overwrite(&backend, 0)?;
    let snapshot = backend.snapshot()?;
    let mut cursor = snapshot.scan("data", &KeyRange::all(), Direction::Forward)?;
    assert!(cursor.next()?.is_some());

    backend.close()?;
    let _reopened = Rocksdb::open(directory.path(), CACHE_BYTES)?;
    while let Ok(entry) = cursor.next() {
        assert!(entry.is_some(), "the scan ended early without an error");
    }
    assert!(matches!(cursor.next(), Err(Error::Closed)));
    Ok(())
}

/// A copy of an open database's files is what a kill leaves. A power cut may also tear the log.
#[test]
fn a_crash_keeps_deferred_commits_up_to_the_first_torn_one() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let backend = Rocksdb::open(directory.path(), CACHE_BYTES)?;
    for round in 1..=3 {
        let mut batch = Batch::new();
        batch.put("left", *b"key", [round; VALUE_BYTES]);
        batch.put("right", *b"key", [round; VALUE_BYTES]);
        backend.commit(batch, Durability::Deferred)?;
    }

    for (lost_bytes, round) in [(0, 3), (1, 2), (3 * VALUE_BYTES as u64, 1)] {
        let copy = tempfile::tempdir()?;
        for entry in fs::read_dir(directory.path())? {
            let entry = entry?;
            fs::copy(entry.path(), copy.path().join(entry.file_name()))?;
        }
        let log = fs::File::options().write(true).open(&files(copy.path(), "log")?[0])?;
        log.set_len(log.metadata()?.len() - lost_bytes)?;

        let recovered = Rocksdb::open(copy.path(), CACHE_BYTES)?;
        for column in ["left", "right"] {
            assert_eq!(recovered.snapshot()?.get(column, b"key")?, Some(vec![round; VALUE_BYTES]));
        }
    }
    Ok(())
}

#[test]
fn a_damaged_table_is_an_error_and_never_an_absent_key() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let backend = Rocksdb::open(directory.path(), CACHE_BYTES)?;
    overwrite(&backend, 0)?;
    backend.compact()?;
    backend.close()?;
    let table = &files(directory.path(), "sst")?[0];
    let mut bytes = fs::read(table)?;
    bytes[100] ^= 1;
    fs::write(table, bytes)?;

    let backend = Rocksdb::open(directory.path(), CACHE_BYTES)?;
    let snapshot = backend.snapshot()?;
    assert!(matches!(snapshot.get("data", &[0; 4]), Err(Error::Corrupt(_))));
    let mut cursor = snapshot.scan("data", &KeyRange::all(), Direction::Forward)?;
    assert!(matches!(cursor.next(), Err(Error::Corrupt(_))));
    assert!(backend.compact().is_err());
    Ok(())
}

/// RocksDB takes the end of a manifest for torn, and would forget the tables that it names.
#[test]
fn a_manifest_that_is_cut_short_is_an_error_and_never_an_absent_key() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let backend = Rocksdb::open(directory.path(), CACHE_BYTES)?;
    let columns = ["in_a_table", "in_the_log"];
    for column in columns {
        backend.compact()?;
        let mut batch = Batch::new();
        batch.put(column, "key", "value");
        backend.commit(batch, Durability::Synced)?;
    }
    backend.close()?;

    let manifest = fs::read_to_string(directory.path().join("CURRENT"))?;
    let whole = fs::read(directory.path().join(manifest.trim()))?;
    for length in (0..whole.len()).step_by(17) {
        let copy = tempfile::tempdir()?;
        for entry in fs::read_dir(directory.path())? {
            let entry = entry?;
            fs::copy(entry.path(), copy.path().join(entry.file_name()))?;
        }
        fs::write(copy.path().join(manifest.trim()), &whole[..length])?;
        match Rocksdb::open(copy.path(), CACHE_BYTES) {
            Ok(opened) => assert_eq!(opened.snapshot()?.columns()?, columns, "at {length}"),
            Err(error) => assert!(matches!(error, Error::Corrupt(_)), "{error}"),
        }
    }
    Ok(())
}
