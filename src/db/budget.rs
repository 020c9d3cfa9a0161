//! How one memory budget is divided.

use crate::{Error, Result};

const MIB: usize = 1 << 20;
/// Kept back for code, thread stacks, the verifier's fixed table and the allocator.
const RESERVE_BYTES: usize = 17 * MIB;
/// At least this much is divided into shares, even if that takes from the reserve. With less, a
/// peer's page of records would not fit.
const MIN_SHARED_BYTES: usize = 7 * MIB;
const MIN_BYTES: usize = 16 * MIB;

/// Each consumer's share, in bytes. The shares leave a tenth for fragmentation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    /// The whole budget, reserve included.
    #[cfg(feature = "node")]
    pub total: usize,
    /// The backend's page cache.
    pub cache: usize,
    /// The write buffer's tables and filters.
    pub buffer: usize,
    /// Tables for repeat signers.
    pub signers: usize,
    /// Records on their way to a commit.
    pub queue: usize,
    /// One external sort.
    pub sort: usize,
    /// Connections' buffers.
    #[cfg(feature = "node")]
    pub connections: usize,
}

impl Budget {
    pub fn divide(total: usize) -> Result<Self> {
        if total < MIN_BYTES {
            return Err(Error::Settings("the memory budget must be at least 16 MiB".into()));
        }
        if isize::try_from(total).is_err() {
            let mistake = "the memory budget must be under half of what the processor can address";
            return Err(Error::Settings(mistake.into()));
        }
        let percent = total.saturating_sub(RESERVE_BYTES).max(MIN_SHARED_BYTES) / 100;
        Ok(Self {
            #[cfg(feature = "node")]
            total,
            cache: 20 * percent,
            buffer: 20 * percent,
            signers: 10 * percent,
            queue: 25 * percent,
            sort: 5 * percent,
            #[cfg(feature = "node")]
            connections: 10 * percent,
        })
    }

    /// The size at which a long write hands its rows to the backend. It is well below the cache,
    /// so that the pages which were read to judge the rows are still there when they are written.
    pub fn step(&self) -> usize {
        self.cache / 16
    }
}
