//! `sealkv_sled`

use std::{fmt::Debug, path::Path};

use sealkv_backend::{Backend, Result};
use sealkv_sled::Sled;

fn sled() {
    implements!(Sled: Send + Sync + Backend + Debug);
    fn open(dir: impl AsRef<Path>, cache_bytes: usize) -> Result<Sled> {
        Sled::open(dir, cache_bytes)
    }
}
