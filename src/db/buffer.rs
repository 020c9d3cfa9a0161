//! Where the write buffer is used: around redb, which copies a page for each key that it changes.

use std::{path::Path, sync::Arc};

use sealkv_backend::{Backend, Batch, Durability, Error, Result, Snapshot};
use sealkv_buffered::{Buffered, Limits};
use sealkv_redb::Redb;

use super::kind::{Access, BackendLimits};

/// The journal and the runs take at most the database's size limit divided by this.
const DISK_DIVISOR: u64 = 16;

/// Opens the redb file at `path`, with a journal in `directory`.
pub(crate) fn open_redb(
    path: &Path,
    directory: &Path,
    limits: BackendLimits,
    access: Access,
) -> Result<Arc<dyn Backend>> {
    let BackendLimits { cache_bytes, buffer_bytes, max_disk_bytes } = limits;
    let limits = Limits { memory_bytes: buffer_bytes, disk_bytes: max_disk_bytes / DISK_DIVISOR };
    Ok(Arc::new(match access {
        Access::ReadWrite => {
            Buffered::open(Redb::open_bounded(path, cache_bytes)?, directory, limits)?
        }
        Access::ReadOnly => {
            Buffered::open_read_only(Redb::open_read_only(path, cache_bytes)?, directory, limits)?
        }
    }))
}

/// Returns `backend`, unless it was opened without the buffer that holds its newest writes.
/// Reading it would then give old rows, and writing it would be undone, so every call fails.
pub(super) fn refuse_if_bare(backend: Arc<dyn Backend>) -> Arc<dyn Backend> {
    // A backend that cannot be read now will say so to its first user.
    if Buffered::is_needed_by(&*backend).unwrap_or(false) {
        Arc::new(Bare(backend))
    } else {
        backend
    }
}

#[derive(Debug)]
struct Bare(Arc<dyn Backend>);

#[derive(Debug, thiserror::Error)]
#[error(
    "this database is not whole without its journal; open its directory, or wrap it in `Buffered`"
)]
struct NotWhole;

impl Backend for Bare {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        Err(Error::failed(NotWhole))
    }

    fn commit(&self, _: Batch, _: Durability) -> Result<()> {
        Err(Error::failed(NotWhole))
    }

    fn flush(&self) -> Result<()> {
        Err(Error::failed(NotWhole))
    }

    fn compact(&self) -> Result<()> {
        Err(Error::failed(NotWhole))
    }

    fn close(&self) -> Result<()> {
        self.0.close()
    }

    fn size_bytes(&self) -> Result<u64> {
        self.0.size_bytes()
    }

    fn is_persistent(&self) -> bool {
        self.0.is_persistent()
    }
}
