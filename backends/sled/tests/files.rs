//! What ends up in sled's directory.

use std::{fs, io, path::Path};

use sealkv_backend::{Backend, Batch, Durability, Result};
use sealkv_sled::Sled;

const CACHE_BYTES: usize = 4 << 20;

fn copy_directory(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_directory(&entry.path(), &target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}

/// A copy of the files of an open database is what a kill would leave.
#[test]
fn a_synced_commit_and_those_before_it_are_in_the_files() -> Result<()> {
    let (original, copy) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let backend = Sled::open(&original, CACHE_BYTES)?;
    let commits = [("blob", 300_000, Durability::Deferred), ("inline", 10, Durability::Synced)];
    for (column, length, durability) in commits {
        let mut batch = Batch::new();
        batch.put(column, "key", vec![7; length]);
        backend.commit(batch, durability)?;
    }
    copy_directory(original.path(), copy.path())?;

    let recovered = Sled::open(&copy, CACHE_BYTES)?;
    for (column, length, _) in commits {
        assert!(recovered.snapshot()?.get(column, b"key")? == Some(vec![7; length]), "{column}");
    }
    Ok(())
}

#[test]
fn dead_space_is_reused_without_a_background_cleaner() -> Result<()> {
    const KEYS: u32 = 2000;
    let directory = tempfile::tempdir()?;
    let backend = Sled::open(&directory, CACHE_BYTES)?;
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..=u8::MAX {
        let mut batch = Batch::new();
        (0..250).for_each(|_| batch.put("data", random.u32(..KEYS).to_be_bytes(), [round; 500]));
        backend.commit(batch, Durability::Synced)?;
    }
    // 1 MB is live, out of about 30 MB that were written.
    let size = backend.size_bytes()?;
    assert!(size < 15 << 20, "the files take {size} bytes");
    Ok(())
}
