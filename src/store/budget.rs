//! How one memory budget is divided.

use crate::{Error, Result};

const MIB: usize = 1 << 20;
/// Code, thread stacks, the table for G and what the allocator holds back.
const RESERVE_BYTES: usize = 12 * MIB;
const MIN_BYTES: usize = 16 * MIB;

/// Each consumer's share, in bytes. The shares leave a seventh for fragmentation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    /// The whole, with what is kept in reserve.
    #[cfg(feature = "node")]
    pub total: usize,
    /// The backend's page cache.
    pub cache: usize,
    /// Tables for repeat signers.
    pub signers: usize,
    /// Records on their way to a commit.
    pub queue: usize,
    /// Hashes being sorted for a root, or index rows for a fold.
    pub sort: usize,
    /// Connections' buffers.
    #[cfg_attr(not(feature = "node"), expect(dead_code))]
    pub connections: usize,
}

impl Budget {
    pub fn divide(total: usize) -> Result<Self> {
        if total < MIN_BYTES {
            return Err(Error::Settings("the memory budget must be at least 16 MiB".into()));
        }
        // With less than half of the smallest budget, a page of records would not fit.
        let percent = (total - RESERVE_BYTES.min(total / 2)) / 100;
        Ok(Self {
            #[cfg(feature = "node")]
            total,
            cache: 20 * percent,
            signers: 15 * percent,
            queue: 35 * percent,
            sort: 5 * percent,
            connections: 10 * percent,
        })
    }

    /// The size at which a long commit hands its writes to the backend: the pages read to judge
    /// them must still be in the cache when they are written.
    pub fn step(&self) -> usize {
        self.cache / 16
    }
}
