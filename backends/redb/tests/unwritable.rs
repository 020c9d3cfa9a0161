//! A file that may not be written, or that stops taking writes, can still be read.

use std::{
    fs::{self, File},
    io,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::SeqCst},
    },
};

use redb::{BackendError, StorageBackend, backends::FileBackend};
use sealkv_backend::{Backend, Batch, Durability, Error, Result, Snapshot};
use sealkv_redb::Redb;

/// The rows outgrow it, so that reads reach the file.
const CACHE_BYTES: usize = 64 << 10;
const KEYS: u32 = 300;

fn write_round(backend: &Redb, round: u8) -> Result<()> {
    let mut batch = Batch::new();
    (0..KEYS).for_each(|key| batch.put("data", key.to_be_bytes(), [round; 1000]));
    backend.commit(batch, Durability::Synced)
}

/// The round that wrote all the rows.
fn round_of(snapshot: &dyn Snapshot) -> u8 {
    let row = |key: u32| snapshot.get("data", &key.to_be_bytes()).unwrap().unwrap();
    let first = row(0);
    assert!((1..KEYS).all(|key| row(key) == first));
    first[0]
}

#[test]
fn a_file_is_read_without_a_change_after_a_close_and_after_a_crash() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let [closed, crashed] = ["closed", "crashed"].map(|name| directory.path().join(name));
    let writer = Redb::open(&closed, CACHE_BYTES)?;
    write_round(&writer, 1)?;
    fs::copy(&closed, &crashed)?;
    assert!(matches!(Redb::open_read_only(&closed, CACHE_BYTES), Err(Error::InUse(_))));
    writer.close()?;

    for path in [closed, crashed] {
        let before = fs::read(&path)?;
        let readers = [(); 2].map(|()| Redb::open_read_only(&path, CACHE_BYTES).unwrap());
        assert!(matches!(Redb::open(&path, CACHE_BYTES), Err(Error::InUse(_))));
        for reader in readers {
            assert!(matches!(write_round(&reader, 2), Err(Error::ReadOnly)));
            assert!(matches!(reader.compact(), Err(Error::ReadOnly)));
            assert_eq!(round_of(&*reader.snapshot()?), 1);
            reader.close()?;
        }
        assert!(fs::read(&path)? == before);
    }
    Ok(())
}

/// A file on a disk that is full after so many changes.
#[derive(Debug)]
struct Filling(FileBackend, Arc<AtomicI64>);

type FileResult<T> = std::result::Result<T, BackendError>;

impl Filling {
    fn take_room(&self) -> FileResult<&FileBackend> {
        let is_full = self.1.fetch_sub(1, SeqCst) <= 0;
        if is_full { Err(BackendError::Io(io::ErrorKind::StorageFull.into())) } else { Ok(&self.0) }
    }
}

impl StorageBackend for Filling {
    fn len(&self) -> FileResult<u64> {
        self.0.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> FileResult<()> {
        self.0.read(offset, out)
    }

    fn set_len(&self, len: u64) -> FileResult<()> {
        self.take_room()?.set_len(len)
    }

    fn sync_data(&self) -> FileResult<()> {
        self.take_room()?.sync_data()
    }

    fn write(&self, offset: u64, data: &[u8]) -> FileResult<()> {
        self.take_room()?.write(offset, data)
    }
}

fn open_filling(path: &Path) -> Result<(Redb, Arc<AtomicI64>)> {
    let file = File::options().read(true).write(true).create_new(true).open(path)?;
    let room = Arc::new(AtomicI64::new(i64::MAX));
    let backend = Redb::open_on(Filling(FileBackend::new(file), room.clone()), path, CACHE_BYTES)?;
    write_round(&backend, 1)?;
    Ok((backend, room))
}

/// By itself, redb fails every read of the file once a write has failed.
#[test]
fn reads_show_the_state_from_before_a_commit_that_failed_at_any_point() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let (backend, room) = open_filling(&directory.path().join("counted"))?;
    let room_before = room.load(SeqCst);
    write_round(&backend, 2)?;
    let changes = room_before - room.load(SeqCst);

    for allowed in (0..changes - 6).step_by(11).chain(changes - 6..changes) {
        let path = directory.path().join(allowed.to_string());
        let (backend, room) = open_filling(&path)?;
        let earlier = backend.snapshot()?;
        room.store(allowed, SeqCst);
        assert!(matches!(write_round(&backend, 2), Err(Error::OutOfSpace(_))), "at {allowed}");
        room.store(i64::MAX, SeqCst);
        assert!(matches!(write_round(&backend, 3), Err(Error::OutOfSpace(_))));
        assert_eq!([round_of(&*earlier), round_of(&*backend.snapshot()?)], [1, 1]);
        backend.close()?;
        assert_eq!(room.load(SeqCst), i64::MAX, "the file was changed after the failure");
        assert!(round_of(&*Redb::open(&path, CACHE_BYTES)?.snapshot()?) <= 2);
    }
    Ok(())
}

#[test]
fn a_close_needs_room_only_for_deferred_commits() -> Result<()> {
    for durability in [Durability::Synced, Durability::Deferred] {
        let directory = tempfile::tempdir()?;
        let path = directory.path().join("data.redb");
        let (backend, room) = open_filling(&path)?;
        let mut batch = Batch::new();
        batch.put("other", "key", "value");
        backend.commit(batch, durability)?;
        room.store(0, SeqCst);
        assert_eq!(backend.close().is_ok(), durability == Durability::Synced);
        assert_eq!(round_of(&*Redb::open(&path, CACHE_BYTES)?.snapshot()?), 1);
    }
    Ok(())
}
