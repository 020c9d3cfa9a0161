//! `sealkv_rocksdb`

use std::{fmt::Debug, path::Path};

use sealkv_backend::{Backend, Result};
use sealkv_rocksdb::{Rocksdb, Tuning};

fn rocksdb() {
    implements!(Rocksdb: Send + Sync + Backend + Debug);
    fn open(path: impl AsRef<Path>, cache_bytes: usize) -> Result<Rocksdb> {
        Rocksdb::open(path, cache_bytes)
    }
    fn open_tuned(path: impl AsRef<Path>, tuning: Tuning) -> Result<Rocksdb> {
        Rocksdb::open_tuned(path, tuning)
    }
}

fn tuning(it: &Tuning) {
    implements!(Tuning: Send + Sync + Copy + Debug + Eq);
    let _: &usize = &it.block_cache_bytes;
    let _: &usize = &it.write_buffer_bytes;
    let _: &u32 = &it.max_open_files;
    let _: &bool = &it.compression;
    let _: fn(usize) -> Tuning = Tuning::within;
}
