//! A file that has changed gives an error that names it, or the right answer.

use std::{fs, path::Path};

use sealkv_backend::{Backend, Batch, Durability, Error, Result};
use sealkv_redb::Redb;

const PAGE_BYTES: usize = 4096;

/// Leaves its last commit for the close to make durable.
fn fill(path: &Path, cache_bytes: usize, keys: u32, value_bytes: usize) -> Result<()> {
    let backend = Redb::open(path, cache_bytes)?;
    for (round, durability) in [(1, Durability::Synced), (2, Durability::Deferred)] {
        let mut batch = Batch::new();
        (0..keys).for_each(|key| batch.put("data", key.to_be_bytes(), vec![round; value_bytes]));
        backend.commit(batch, durability)?;
    }
    backend.close()
}

fn read_all(backend: &Redb, keys: u32, value_bytes: usize) -> Result<()> {
    for key in 0..keys {
        assert!(backend.get("data", &key.to_be_bytes())? == Some(vec![2; value_bytes]));
    }
    Ok(())
}

#[test]
fn no_changed_bit_of_the_header_and_no_changed_page_gives_a_wrong_answer() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("data.redb");
    fill(&path, 1 << 20, 100, 200)?;
    let sound = fs::read(&path)?;
    let header = (0..32 * 8).chain((32 * 8..320 * 8).step_by(61));
    let pages = sound.chunks(PAGE_BYTES).enumerate().filter(|(_, page)| page[0] != 0);
    let pages = pages.flat_map(|(page, _)| [0, 2, 700].map(|at| (page * PAGE_BYTES + at) * 8));
    let mut refusals = 0;
    for bit in header.chain(pages).chain([sound.len() * 8 - 1]) {
        let mut bytes = sound.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        fs::write(&path, bytes)?;
        if let Err(error) = Redb::open(&path, 1 << 20).and_then(|it| read_all(&it, 100, 200)) {
            assert!(error.to_string().contains("data.redb"), "{error}");
            refusals += 1;
        }
    }
    assert!(refusals > 100, "{refusals}");
    Ok(())
}

#[test]
fn checksums_that_outgrow_their_memory_are_kept_across_a_close() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("data.redb");
    fill(&path, 0, 100, 3000)?;
    read_all(&Redb::open(&path, 0)?, 100, 3000)?;

    let mut bytes = fs::read(&path)?;
    bytes.chunks_mut(PAGE_BYTES).filter(|page| page[2000] == 2).for_each(|page| page[2000] = 3);
    fs::write(&path, bytes)?;
    // That the open succeeds shows that it has not walked the file.
    let backend = Redb::open(&path, 0)?;
    assert!(matches!(read_all(&backend, 100, 3000), Err(Error::Corrupt(_))));
    drop(backend);
    assert!(matches!(Redb::open(&path, 0), Err(Error::Corrupt(_))));
    Ok(())
}

/// A copy of the file of an open database is what a kill would leave.
#[test]
fn damage_to_the_last_commit_before_a_kill_is_not_taken_for_a_torn_write() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let (path, copy) = (directory.path().join("data.redb"), directory.path().join("copy.redb"));
    let backend = Redb::open(&path, 1 << 20)?;
    for value in ["the older", "the newer"] {
        let mut batch = Batch::new();
        batch.put("data", "key", value);
        backend.commit(batch, Durability::Synced)?;
    }
    let mut bytes = fs::read(&path)?;
    let at = bytes.windows(9).position(|found| found == b"the newer").unwrap();
    bytes[at] ^= 1;
    fs::write(&copy, bytes)?;
    assert!(matches!(Redb::open(&copy, 1 << 20), Err(Error::Corrupt(_))));
    Ok(())
}
