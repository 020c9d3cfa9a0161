//! Reading ahead in a way that does not make later writes larger.
//!
//! When Linux reads ahead by itself, it may cache the file in large units. A whole unit then counts
//! as changed when one page in it is written. When Linux is asked to read ahead, it caches page by
//! page. So its own reading ahead is turned off, and it is asked for the parts that a scan is in.

use std::{
    fs::File,
    ops::Bound,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use redb::{BackendError, StorageBackend, backends::FileBackend};

type Result<T> = std::result::Result<T, BackendError>;

/// The file is watched in windows of this size.
const WINDOW_BYTES: u64 = 256 << 10;
/// This many reads in one window mean a scan. In a large file, point reads seldom hit a window
/// that often before another window replaces it among the watched ones.
const READS_OF_A_SCAN: u64 = 4;
const WATCHED_WINDOWS: usize = 16;

/// A file that is read ahead only where it is being scanned.
#[derive(Debug)]
pub(crate) struct ReadAhead {
    storage: FileBackend,
    file: Arc<File>,
    windows: Windows,
}

/// The recent windows by number, each with its count of reads. A race only costs some advice.
#[derive(Debug, Default)]
struct Windows([(AtomicU64, AtomicU64); WATCHED_WINDOWS]);

impl ReadAhead {
    pub(crate) fn new(file: Arc<File>) -> std::io::Result<Self> {
        // All of this is only advice, which a file system may decline.
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::Random);
        Ok(Self { storage: FileBackend::new(file.try_clone()?), file, windows: Windows::default() })
    }
}

impl Windows {
    /// Counts a read, and returns the start of its window if it shows that a scan has come there.
    fn note_read(&self, offset: u64) -> Option<u64> {
        let window = offset / WINDOW_BYTES;
        let (watched, reads) = &self.0[(window % WATCHED_WINDOWS as u64) as usize];
        let is_watched = watched.load(Relaxed) == window;
        let count = if is_watched { reads.load(Relaxed) + 1 } else { 1 };
        watched.store(window, Relaxed);
        reads.store(count, Relaxed);
        (count == READS_OF_A_SCAN).then_some(window * WINDOW_BYTES)
    }
}

impl StorageBackend for ReadAhead {
    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        if let Some(start) = self.windows.note_read(offset) {
            ask_for(&self.file, start, 2 * WINDOW_BYTES);
        }
        self.storage.read(offset, out)
    }

    fn len(&self) -> Result<u64> {
        self.storage.len()
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        self.storage.write(offset, data)
    }

    fn set_len(&self, len: u64) -> Result<()> {
        self.storage.set_len(len)
    }

    fn sync_data(&self) -> Result<()> {
        self.storage.sync_data()
    }

    fn close(&self) -> Result<()> {
        self.storage.close()
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool> {
        self.storage.try_lock_range(start, end)
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool> {
        self.storage.try_lock_shared_range(start, end)
    }
}

#[cfg(target_os = "linux")]
fn ask_for(file: &File, offset: u64, bytes: u64) {
    let bytes = std::num::NonZeroU64::new(bytes);
    let _ = rustix::fs::fadvise(file, offset, bytes, rustix::fs::Advice::WillNeed);
}

#[cfg(not(target_os = "linux"))]
fn ask_for(_: &File, _: u64, _: u64) {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scan_asks_for_each_window_once_and_scattered_reads_for_none() {
        let asked_by = |offsets: &mut dyn Iterator<Item = u64>| {
            let windows = Windows::default();
            Vec::from_iter(offsets.filter_map(|offset| windows.note_read(offset)))
        };
        let scan = asked_by(&mut (0..100 * WINDOW_BYTES).step_by(4096));
        assert!(scan.into_iter().eq((0..100).map(|window| window * WINDOW_BYTES)));
        let mut scattered = (0..10_000).map(|read| read * 7919 % 4001 * WINDOW_BYTES);
        assert_eq!(asked_by(&mut scattered), []);
    }
}
