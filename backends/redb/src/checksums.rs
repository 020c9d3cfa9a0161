//! The checksum of every page, and the trailer that keeps them while the file is closed.
//!
//! The trailer follows redb's own pages and fills whole pages too. It holds, in this order:
//!
//! - a checksum of 4 bytes for each of redb's pages;
//! - zeros as padding;
//! - a footer: the number of redb's pages (8 bytes), and a checksum (4 bytes) of redb's first page
//!   and of the trailer up to there.
//!
//! redb's first page changes with each durable commit, so a trailer that was written for another
//! state of the file fails the footer's checksum.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use crc32fast::Hasher;
use redb::{BackendError, StorageBackend};
use sealkv_backend::allocated_bytes;

/// The size of redb's pages, which it has no setting for.
pub(crate) const PAGE_BYTES: usize = 4096;
const CHECKSUM_BYTES: usize = size_of::<u32>();
const FOOTER_BYTES: usize = size_of::<u64>() + CHECKSUM_BYTES;
/// The trailer is read and written in pieces of this size.
const PIECE_BYTES: usize = 16 * PAGE_BYTES;
/// The table's memory is allocated at once. This much of it covers a file of 256 GiB.
const MAX_MEMORY_BYTES: usize = 256 << 20;

/// A table of checksums by page number. It holds 0 for a page that was never read or written.
pub(crate) struct Checksums {
    /// The start of the table. It is a whole number of pieces long, so each read or write of the
    /// table lies either all in memory or all in the spill file.
    in_memory: Vec<u8>,
    /// An unnamed file for the rest of the table, created when it is first needed.
    spill_file: Option<File>,
    directory: PathBuf,
    /// Set once the table will never be saved. A checksum that cannot be spilled is then dropped,
    /// so that reading needs no room on any disk.
    pub(crate) may_forget: bool,
}

impl Checksums {
    /// An empty table that spills to `directory`.
    pub(crate) fn new(memory_bytes: usize, directory: &Path) -> Self {
        let in_memory = vec![0; memory_bytes.min(MAX_MEMORY_BYTES).next_multiple_of(PIECE_BYTES)];
        Self { in_memory, spill_file: None, directory: directory.to_owned(), may_forget: false }
    }

    /// What the spill file takes on disk.
    pub(crate) fn spilled_bytes(&self) -> io::Result<u64> {
        self.spill_file.as_ref().map_or(Ok(0), |file| Ok(allocated_bytes(&file.metadata()?)))
    }

    pub(crate) fn get(&mut self, page: u64) -> io::Result<u32> {
        let mut checksum = [0; CHECKSUM_BYTES];
        self.read(page * CHECKSUM_BYTES as u64, &mut checksum)?;
        Ok(u32::from_le_bytes(checksum))
    }

    pub(crate) fn set(&mut self, page: u64, checksum: u32) -> io::Result<()> {
        self.write(page * CHECKSUM_BYTES as u64, &checksum.to_le_bytes())
    }

    /// Loads the trailer of `file` into this empty table, and cuts it off the file.
    ///
    /// Returns `false`, and leaves both as they were, if the file has no valid trailer.
    pub(crate) fn take_trailer(&mut self, file: &dyn StorageBackend) -> Result<bool, BackendError> {
        let Some(footer_at) = file.len()?.checked_sub(FOOTER_BYTES as u64) else {
            return Ok(false);
        };
        let mut stored_pages = [0; size_of::<u64>()];
        file.read(footer_at, &mut stored_pages)?;
        let mut expected = [0; CHECKSUM_BYTES];
        file.read(footer_at + stored_pages.len() as u64, &mut expected)?;
        let pages = u64::from_le_bytes(stored_pages);
        if pages == 0 || pages > footer_at / PAGE_BYTES as u64 || footer_offset(pages) != footer_at
        {
            return Ok(false);
        }

        let trailer_at = page_offset(pages);
        let mut hasher = hash_first_page(file)?;
        let mut buffer = vec![0; PIECE_BYTES];
        for (at, length) in pieces(footer_at - trailer_at) {
            let piece = &mut buffer[..length];
            file.read(trailer_at + at, piece)?;
            hasher.update(piece);
            // The table starts as zeros, which take no memory until they are written to.
            if piece.iter().any(|&byte| byte != 0) {
                self.write(at, piece)?;
            }
        }
        hasher.update(&stored_pages);
        if hasher.finalize().to_le_bytes() != expected {
            let empty = Self::new(self.in_memory.len(), &self.directory);
            *self = Self { may_forget: self.may_forget, ..empty };
            return Ok(false);
        }
        file.set_len(trailer_at)?;
        Ok(true)
    }

    /// Appends the trailer. It is not synced, since losing it costs only a check at the next open.
    pub(crate) fn put_trailer(&mut self, file: &dyn StorageBackend) -> Result<(), BackendError> {
        let pages = file.len()? / PAGE_BYTES as u64;
        let trailer_at = page_offset(pages);
        let footer_at = footer_offset(pages);
        let mut hasher = hash_first_page(file)?;
        // redb refuses a file that ends within a page, but takes extra whole pages for free space.
        // Growing the file in one step keeps it usable if a crash interrupts the writes below.
        file.set_len(footer_at + FOOTER_BYTES as u64)?;

        let mut buffer = vec![0; PIECE_BYTES];
        for (at, length) in pieces(footer_at - trailer_at) {
            let piece = &mut buffer[..length];
            self.read(at, piece)?;
            hasher.update(piece);
            file.write(trailer_at + at, piece)?;
        }
        let mut footer = pages.to_le_bytes().to_vec();
        hasher.update(&footer);
        footer.extend(hasher.finalize().to_le_bytes());
        file.write(footer_at, &footer)
    }

    /// Returns these bytes of the table, unless they belong in the spill file.
    fn part_in_memory(&mut self, at: u64, length: usize) -> Option<&mut [u8]> {
        let at = usize::try_from(at).ok()?;
        self.in_memory.get_mut(at..)?.get_mut(..length)
    }

    fn read(&mut self, at: u64, mut out: &mut [u8]) -> io::Result<()> {
        if let Some(part) = self.part_in_memory(at, out.len()) {
            out.copy_from_slice(part);
            return Ok(());
        }
        // Whatever lies past the end of the spill file was never written, and reads as zeros.
        out.fill(0);
        let Some(file) = &mut self.spill_file else { return Ok(()) };
        file.seek(SeekFrom::Start(at))?;
        io::copy(&mut file.take(out.len() as u64), &mut out)?;
        Ok(())
    }

    fn write(&mut self, at: u64, bytes: &[u8]) -> io::Result<()> {
        if let Some(part) = self.part_in_memory(at, bytes.len()) {
            part.copy_from_slice(bytes);
            return Ok(());
        }
        let spilled = self.spill(at, bytes);
        if spilled.is_err() && self.may_forget {
            // The file may still hold the old checksum of this page.
            self.spill_file = None;
            return Ok(());
        }
        spilled
    }

    fn spill(&mut self, at: u64, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.spill_file {
            Some(file) => file,
            None => self.spill_file.insert(tempfile::tempfile_in(&self.directory)?),
        };
        file.seek(SeekFrom::Start(at))?;
        file.write_all(bytes)
    }
}

/// Where the page with this number starts in the file.
pub(crate) fn page_offset(page: u64) -> u64 {
    page * PAGE_BYTES as u64
}

/// Where the footer starts in a file in which redb has this many pages.
fn footer_offset(pages: u64) -> u64 {
    let unpadded_bytes = pages * CHECKSUM_BYTES as u64 + FOOTER_BYTES as u64;
    let trailer_bytes = unpadded_bytes.next_multiple_of(PAGE_BYTES as u64);
    page_offset(pages) + trailer_bytes - FOOTER_BYTES as u64
}

fn hash_first_page(file: &dyn StorageBackend) -> Result<Hasher, BackendError> {
    let mut page = [0; PAGE_BYTES];
    file.read(0, &mut page)?;
    let mut hasher = Hasher::new();
    hasher.update(&page);
    Ok(hasher)
}

/// Divides `total_bytes` into pieces, and yields the offset and the length of each.
fn pieces(total_bytes: u64) -> impl Iterator<Item = (u64, usize)> {
    let offsets = (0..total_bytes).step_by(PIECE_BYTES);
    offsets.map(move |at| (at, (total_bytes - at).min(PIECE_BYTES as u64) as usize))
}
