//! The backends of this build, and direct access to their rows.

use std::{path::Path, sync::Arc};

use sealkv::{
    backend::{Backend, Direction, KeyRange},
    store::BackendKind,
};

/// Every backend that the build has.
pub const BACKENDS: &[BackendKind] = &[
    BackendKind::Redb,
    BackendKind::Sled,
    BackendKind::Memory,
    #[cfg(feature = "rocksdb")]
    BackendKind::Rocksdb,
];

/// The backends that keep their data in files.
pub const DISK_BACKENDS: &[BackendKind] = &[
    BackendKind::Redb,
    BackendKind::Sled,
    #[cfg(feature = "rocksdb")]
    BackendKind::Rocksdb,
];

/// Opens or creates a database. The memory backend ignores the path and the cache size.
pub fn open(kind: BackendKind, path: impl AsRef<Path>, cache_bytes: usize) -> Arc<dyn Backend> {
    match kind {
        BackendKind::Memory => Arc::new(sealkv_memory::Memory::new()),
        BackendKind::Redb => Arc::new(sealkv_redb::Redb::open(path, cache_bytes).unwrap()),
        BackendKind::Sled => Arc::new(sealkv_sled::Sled::open(path, cache_bytes).unwrap()),
        #[cfg(feature = "rocksdb")]
        BackendKind::Rocksdb => Arc::new(sealkv_rocksdb::Rocksdb::open(path, cache_bytes).unwrap()),
        _ => panic!("this build has no {kind}"),
    }
}

/// Opens the database of a data directory as the store would, with its write buffer.
pub fn open_in(directory: &Path, kind: BackendKind) -> Arc<dyn Backend> {
    const BYTES: usize = 2 << 20;
    let path = directory.join(format!("data.{kind}"));
    if kind != BackendKind::Redb {
        return open(kind, path, BYTES);
    }
    let limits = sealkv_buffered::Limits { memory_bytes: BYTES, disk_bytes: u64::MAX };
    let redb = sealkv_redb::Redb::open(path, BYTES).unwrap();
    Arc::new(sealkv_buffered::Buffered::open(redb, directory, limits).unwrap())
}

/// Every column, key and value.
pub fn rows(backend: &dyn Backend) -> Vec<(String, Vec<u8>, Vec<u8>)> {
    let snapshot = backend.snapshot().unwrap();
    let mut rows = Vec::new();
    for column in snapshot.columns().unwrap() {
        let mut cursor = snapshot.scan(&column, &KeyRange::all(), Direction::Forward).unwrap();
        while let Some((key, value)) = cursor.next().unwrap() {
            rows.push((column.clone(), key.to_vec(), value.to_vec()));
        }
    }
    rows
}
