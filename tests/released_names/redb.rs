//! `sealkv_redb`

use std::{fmt::Debug, path::Path};

use sealkv_backend::{Backend, Result};
use sealkv_redb::Redb;

fn redb() {
    implements!(Redb: Send + Sync + Debug + Backend);
    fn open(path: impl AsRef<Path>, cache_bytes: usize) -> Result<Redb> {
        Redb::open(path, cache_bytes)
    }
}
