//! Telling a backend that lacks its buffer from one that has it.

use sealkv_backend::{Backend, Batch, Durability, Result};
use sealkv_buffered::{Buffered, Limits};
use sealkv_redb::Redb;

#[test]
fn a_buffer_is_needed_by_its_inner_backend_and_not_by_itself() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let inner = || Redb::open(directory.path().join("data.redb"), 1 << 20);
    let limits = Limits { memory_bytes: 1 << 20, disk_bytes: u64::MAX };
    let buffered = Buffered::open(inner()?, directory.path(), limits)?;
    let mut batch = Batch::new();
    batch.put("data", "key", "value");
    buffered.commit(batch, Durability::Synced)?;
    buffered.merge_all()?;
    assert!(!Buffered::is_needed_by(&buffered)?);
    buffered.close()?;
    assert!(Buffered::is_needed_by(&inner()?)?);
    Ok(())
}
