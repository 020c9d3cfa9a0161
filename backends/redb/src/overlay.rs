//! Writes that redb makes, but that cannot or must not reach its file.
//!
//! redb writes when it opens a file that was not closed, and it stops reading once a write has
//! failed. So its writes are kept in memory if the file is read-only, and after the first one that
//! fails. Either way the file stays as a crash would have left it.

use std::{collections::BTreeMap, io, ops::Range};

use redb::{BackendError, StorageBackend};

use crate::checksums::{PAGE_BYTES, page_offset};

/// The file as redb believes it to be.
pub(crate) struct Overlay {
    pages: BTreeMap<u64, Box<[u8; PAGE_BYTES]>>,
    max_pages: usize,
    len: u64,
    /// How much of the real file still shows. Beyond it, a page that was not written is zeros.
    shown_len: u64,
}

impl Overlay {
    /// Covers a file of `len` bytes, and takes writes of up to `max_bytes`.
    pub(crate) fn new(len: u64, max_bytes: usize) -> Self {
        Self { pages: BTreeMap::new(), max_pages: max_bytes / PAGE_BYTES, len, shown_len: len }
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// redb only ever sets a length of whole pages.
    pub(crate) fn set_len(&mut self, len: u64) {
        self.pages.retain(|&page, _| page_offset(page) < len);
        self.shown_len = self.shown_len.min(len);
        self.len = len;
    }

    pub(crate) fn read(
        &self,
        file: &dyn StorageBackend,
        offset: u64,
        out: &mut [u8],
    ) -> Result<(), BackendError> {
        if offset.saturating_add(out.len() as u64) > self.len {
            return Err(BackendError::Io(io::ErrorKind::UnexpectedEof.into()));
        }
        self.read_shown(file, offset, out)?;
        for (page, in_page, in_bytes) in split(offset, out.len()) {
            if let Some(written) = self.pages.get(&page) {
                out[in_bytes].copy_from_slice(&written[in_page]);
            }
        }
        Ok(())
    }

    pub(crate) fn write(
        &mut self,
        file: &dyn StorageBackend,
        offset: u64,
        data: &[u8],
    ) -> Result<(), BackendError> {
        for (page, in_page, in_bytes) in split(offset, data.len()) {
            let mut bytes = match self.pages.remove(&page) {
                Some(written) => written,
                None if self.pages.len() >= self.max_pages => {
                    return Err(BackendError::Io(io::ErrorKind::OutOfMemory.into()));
                }
                None => {
                    let mut stored = Box::new([0; PAGE_BYTES]);
                    self.read_shown(file, page_offset(page), &mut *stored)?;
                    stored
                }
            };
            bytes[in_page].copy_from_slice(&data[in_bytes]);
            self.pages.insert(page, bytes);
        }
        self.len = self.len.max(offset + data.len() as u64);
        Ok(())
    }

    fn read_shown(
        &self,
        file: &dyn StorageBackend,
        offset: u64,
        out: &mut [u8],
    ) -> Result<(), BackendError> {
        let shown_bytes = self.shown_len.saturating_sub(offset).min(out.len() as u64);
        let (shown, beyond) = out.split_at_mut(shown_bytes as usize);
        beyond.fill(0);
        if shown.is_empty() { Ok(()) } else { file.read(offset, shown) }
    }
}

/// Splits `length` bytes at `offset` by page. Yields each page's number, the part of that page,
/// and the part of the bytes.
fn split(offset: u64, length: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let end = offset + length as u64;
    (offset / PAGE_BYTES as u64..end.div_ceil(PAGE_BYTES as u64)).map(move |page| {
        let (from, to) = (offset.max(page_offset(page)), end.min(page_offset(page + 1)));
        let counted_from = |start: u64| (from - start) as usize..(to - start) as usize;
        (page, counted_from(page_offset(page)), counted_from(offset))
    })
}
