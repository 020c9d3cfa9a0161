//! The ledger, through its public interface.

mod entries;
mod node;
mod properties;

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
};

use sealkv::{
    backend::{Backend, Batch, Durability, Result, Snapshot},
    ledger::{Ledger, Options},
};

/// A backend that counts its syncs, and can report a commit as failed after applying it.
#[derive(Debug, Default)]
struct Probe {
    memory: sealkv_memory::Memory,
    syncs: AtomicU64,
    is_failing: AtomicBool,
}

impl Backend for Probe {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        let snapshot = self.memory.snapshot();
        // Widens the gap between a cache's miss and its fill.
        std::thread::yield_now();
        snapshot
    }

    fn commit(&self, batch: Batch, durability: Durability) -> Result<()> {
        self.syncs.fetch_add((durability == Durability::Synced).into(), SeqCst);
        self.memory.commit(batch, durability)?;
        if self.is_failing.load(SeqCst) {
            Err(std::io::Error::other("full").into())
        } else {
            Ok(())
        }
    }

    fn flush(&self) -> Result<()> {
        self.commit(Batch::new(), Durability::Synced)
    }

    fn compact(&self) -> Result<()> {
        self.memory.compact()
    }

    fn close(&self) -> Result<()> {
        self.memory.close()
    }

    fn size_bytes(&self) -> Result<u64> {
        self.memory.size_bytes()
    }

    fn is_persistent(&self) -> bool {
        false
    }
}

fn probed(configure: impl FnOnce(&mut Options)) -> (Ledger, Arc<Probe>) {
    let (mut options, probe) = (Options::default(), Arc::new(Probe::default()));
    configure(&mut options);
    (options.open(probe.clone()).unwrap(), probe)
}

fn fresh() -> Ledger {
    probed(|_| ()).0
}
