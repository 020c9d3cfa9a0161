//! Shares of the memory budget that connections borrow from.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

/// A number of bytes. Users look for room before they start on something, and then take what it
/// needs, so a pool can be overdrawn by one frame for each thread.
#[derive(Debug)]
pub(crate) struct Pool {
    used: Arc<AtomicUsize>,
    limit: usize,
}

/// Borrowed bytes, given back on drop.
#[derive(Debug)]
pub(crate) struct Lease {
    used: Arc<AtomicUsize>,
    bytes: usize,
}

impl Pool {
    pub fn new(limit: usize) -> Self {
        Self { used: Arc::default(), limit }
    }

    /// The last fifth is kept for favoured users, so that the others cannot lock them out.
    pub fn has_room(&self, is_favoured: bool) -> bool {
        self.used() < if is_favoured { self.limit } else { self.limit / 5 * 4 }
    }

    /// Whether some room would be left after taking `bytes`. What is larger than the pool fits
    /// when it is alone.
    pub fn fits(&self, bytes: usize) -> bool {
        let used = self.used();
        used == 0 || used + bytes < self.limit
    }

    /// Whether all others together hold little, so that the holder of `lease` may outgrow the pool.
    #[cfg(feature = "node")]
    pub fn is_left_to(&self, lease: &Lease) -> bool {
        self.used().saturating_sub(lease.bytes) < self.limit / 5
    }

    pub fn take(&self, bytes: usize) -> Lease {
        self.used.fetch_add(bytes, Relaxed);
        Lease { used: self.used.clone(), bytes }
    }

    #[cfg(feature = "node")]
    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes, Relaxed);
    }
}
