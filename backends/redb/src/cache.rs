//! A cache of pages below redb's own, in one block of memory that is allocated once.
//!
//! redb allocates each page of its cache on the thread that reads it. An allocator with a heap for
//! each thread, such as glibc's, then grows every one of those heaps to the size of that cache.
//! So redb gets only a small cache, and most of the memory is spent here.
//!
//! A leaf never takes the place of a branch, which is on the way to many leaves and so much more
//! likely to be read again.

use std::{
    fmt,
    sync::{PoisonError, RwLock, RwLockWriteGuard},
};

use redb::{BackendError, StorageBackend};

use crate::checksums::{PAGE_BYTES, page_offset};

/// The first byte of a branch. If redb changed it, reads would be slower but still right.
const BRANCH: u8 = 2;
/// Marks a slot as empty. Page 0 is redb's header, which is never cached.
const NO_PAGE: u64 = 0;
/// The block is allocated at once, so a budget far above the machine's memory would end the process.
const MAX_BLOCK_BYTES: usize = 1 << 30;

/// How the memory for pages is divided, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct CacheSizes {
    pub total: usize,
    /// What redb itself gets. Several threads' heaps may each grow by that much.
    pub of_redb: usize,
    /// What [`Cached`] gets.
    pub block: usize,
}

impl CacheSizes {
    pub(crate) fn fastest(total: usize) -> Self {
        Self { total, of_redb: total, block: 0 }
    }

    pub(crate) fn bounded(total: usize) -> Self {
        Self { total, of_redb: total / 6, block: (total / 2).min(MAX_BLOCK_BYTES) }
    }
}

/// Storage whose pages are remembered as they are read. Writes go straight through.
pub(crate) struct Cached<S> {
    storage: S,
    slots: RwLock<Slots>,
}

/// Each page has one slot that it can be in, which is chosen by its number.
struct Slots {
    /// For each slot, the number of the page in it.
    pages: Vec<u64>,
    /// The pages' contents. These start as zeros, which take no memory until they are written to.
    bytes: Vec<u8>,
}

impl<S> Cached<S> {
    pub(crate) fn new(storage: S, memory_bytes: usize) -> Self {
        let count = (memory_bytes / PAGE_BYTES).max(1);
        let slots = Slots { pages: vec![NO_PAGE; count], bytes: vec![0; count * PAGE_BYTES] };
        Self { storage, slots: RwLock::new(slots) }
    }

    fn slots_mut(&self) -> RwLockWriteGuard<'_, Slots> {
        self.slots.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<S: StorageBackend> StorageBackend for Cached<S> {
    fn len(&self) -> Result<u64, BackendError> {
        self.storage.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let page = offset / PAGE_BYTES as u64;
        if page == NO_PAGE || page_offset(page) != offset || out.len() != PAGE_BYTES {
            return self.storage.read(offset, out);
        }
        let slots = self.slots.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(bytes) = slots.get(page) {
            out.copy_from_slice(bytes);
            return Ok(());
        }
        let is_slot_free = !slots.has_branch_in_slot_of(page);
        drop(slots);
        // No lock is needed meanwhile, because redb never writes a page that is being read.
        self.storage.read(offset, out)?;
        if out[0] == BRANCH || is_slot_free {
            self.slots_mut().put(page, out);
        }
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let end = offset + data.len() as u64;
        for page in offset / PAGE_BYTES as u64..end.div_ceil(PAGE_BYTES as u64) {
            self.slots_mut().forget(page);
        }
        self.storage.write(offset, data)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.slots_mut().forget_from(len / PAGE_BYTES as u64);
        self.storage.set_len(len)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.storage.sync_data()
    }

    fn close(&self) -> Result<(), BackendError> {
        self.storage.close()
    }
}

impl<S: fmt::Debug> fmt::Debug for Cached<S> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.storage.fmt(formatter)
    }
}

impl Slots {
    fn slot_of(&self, page: u64) -> usize {
        (page % self.pages.len() as u64) as usize
    }

    fn get(&self, page: u64) -> Option<&[u8]> {
        let slot = self.slot_of(page);
        (self.pages[slot] == page).then(|| &self.bytes[slot * PAGE_BYTES..][..PAGE_BYTES])
    }

    fn has_branch_in_slot_of(&self, page: u64) -> bool {
        let slot = self.slot_of(page);
        self.pages[slot] != NO_PAGE && self.bytes[slot * PAGE_BYTES] == BRANCH
    }

    fn put(&mut self, page: u64, bytes: &[u8]) {
        let slot = self.slot_of(page);
        self.pages[slot] = page;
        self.bytes[slot * PAGE_BYTES..][..PAGE_BYTES].copy_from_slice(bytes);
    }

    fn forget(&mut self, page: u64) {
        let slot = self.slot_of(page);
        if self.pages[slot] == page {
            self.pages[slot] = NO_PAGE;
        }
    }

    fn forget_from(&mut self, first_page: u64) {
        for page in self.pages.iter_mut().filter(|page| **page >= first_page) {
            *page = NO_PAGE;
        }
    }
}

#[cfg(test)]
mod tests {
    use redb::backends::InMemoryBackend;

    use super::*;

    const PAGES: u64 = 8;

    fn cached(slots: usize) -> Cached<InMemoryBackend> {
        let cached = Cached::new(InMemoryBackend::new(), slots * PAGE_BYTES);
        cached.set_len(page_offset(PAGES)).unwrap();
        cached
    }

    fn read(storage: &impl StorageBackend, page: u64) -> Vec<u8> {
        let mut bytes = vec![0; PAGE_BYTES];
        storage.read(page_offset(page), &mut bytes).unwrap();
        bytes
    }

    #[test]
    fn a_page_is_read_from_the_storage_once_unless_it_is_a_leaf_in_a_branchs_slot() {
        const LEAF: u8 = 1;
        let cached = cached(4);
        for (page, kind, second_read) in [(1, LEAF, LEAF), (5, BRANCH, BRANCH), (1, LEAF, 9)] {
            cached.write(page_offset(page), &[kind; PAGE_BYTES]).unwrap();
            assert_eq!(read(&cached, page), [kind; PAGE_BYTES]);
            cached.storage.write(page_offset(page), &[9; PAGE_BYTES]).unwrap();
            assert_eq!(read(&cached, page), [second_read; PAGE_BYTES]);
        }
    }

    #[test]
    fn reads_show_every_write_and_every_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        let cached = cached(3);
        for _ in 0..2000 {
            let page = random.u64(..PAGES - 1);
            match random.u8(..8) {
                0 => {
                    cached.set_len(page_offset(page)).unwrap();
                    cached.set_len(page_offset(PAGES)).unwrap();
                }
                1..4 => {
                    let bytes =
                        [BRANCH, random.u8(..)].repeat(random.usize(1..=2) * PAGE_BYTES / 2);
                    cached.write(page_offset(page), &bytes).unwrap();
                }
                _ => assert!(read(&cached, page) == read(&cached.storage, page)),
            }
        }
    }
}
