//! The checksum of every page, and the trailer that keeps them while the file is closed.
//!
//! The trailer is whole pages after redb's own: four bytes for each of those, zeros, their number
//! (8 bytes), and a checksum (4 bytes) of redb's first page and the trailer before it. The first
//! page names the commit, so a trailer fits no other state of the file.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use crc32fast::Hasher;
use redb::{BackendError, StorageBackend};

pub(crate) const PAGE_BYTES: usize = 4096;
const PAGE: u64 = PAGE_BYTES as u64;
const SUM_BYTES: usize = size_of::<u32>();
const FOOTER_BYTES: usize = size_of::<u64>() + SUM_BYTES;
/// The trailer is read and written in pieces of this size.
const PIECE_BYTES: usize = 16 * PAGE_BYTES;

type Outcome<T> = Result<T, BackendError>;

/// A table of checksums by page number, in which 0 stands for a page that was never seen.
pub(crate) struct Sums {
    near: Vec<u8>,
    /// An unnamed file for the part that is beyond the memory allowed.
    far: Option<File>,
    directory: PathBuf,
}

impl Sums {
    /// An empty table that spills to `directory`.
    pub(crate) fn new(memory_bytes: usize, directory: &Path) -> Self {
        let near = vec![0; memory_bytes.next_multiple_of(PIECE_BYTES)];
        Self { near, far: None, directory: directory.to_owned() }
    }

    pub(crate) fn get(&mut self, page: u64) -> io::Result<u32> {
        let mut sum = [0; SUM_BYTES];
        self.read(page * SUM_BYTES as u64, &mut sum).map(|()| u32::from_le_bytes(sum))
    }

    pub(crate) fn set(&mut self, page: u64, sum: u32) -> io::Result<()> {
        self.write(page * SUM_BYTES as u64, &sum.to_le_bytes())
    }

    /// Moves a trailer from `file` into the table. Without a sound one, both stay as they were.
    pub(crate) fn take_trailer(&mut self, file: &dyn StorageBackend) -> Outcome<bool> {
        let Some(footer_at) = file.len()?.checked_sub(FOOTER_BYTES as u64) else {
            return Ok(false);
        };
        let (mut pages, mut expected) = ([0; size_of::<u64>()], [0; SUM_BYTES]);
        file.read(footer_at, &mut pages)?;
        file.read(footer_at + pages.len() as u64, &mut expected)?;
        let count = u64::from_le_bytes(pages);
        if count == 0 || count > footer_at / PAGE || footer_offset(count) != footer_at {
            return Ok(false);
        }

        let mut whole = first_page(file)?;
        each_piece(footer_at - count * PAGE, |at, piece| {
            file.read(count * PAGE + at, piece)?;
            whole.update(piece);
            // Zeros need not take memory.
            if piece.iter().any(|&byte| byte != 0) { Ok(self.write(at, piece)?) } else { Ok(()) }
        })?;
        whole.update(&pages);
        if whole.finalize().to_le_bytes() != expected {
            *self = Self::new(self.near.len(), &self.directory);
            return Ok(false);
        }
        file.set_len(count * PAGE).map(|()| true)
    }

    /// Appends the trailer. It is not synced, since losing it costs only a check at the next open.
    pub(crate) fn put_trailer(&mut self, file: &dyn StorageBackend) -> Outcome<()> {
        let count = file.len()? / PAGE;
        let (footer_at, mut whole) = (footer_offset(count), first_page(file)?);
        // redb takes any whole pages that it does not know for free ones, but refuses a part of one.
        file.set_len(footer_at + FOOTER_BYTES as u64)?;
        each_piece(footer_at - count * PAGE, |at, piece| {
            self.read(at, piece)?;
            whole.update(piece);
            file.write(count * PAGE + at, piece)
        })?;
        whole.update(&count.to_le_bytes());
        file.write(footer_at, &[&count.to_le_bytes()[..], &whole.finalize().to_le_bytes()].concat())
    }

    /// Neither a sum nor a piece lies across the end of the near part.
    fn near(&mut self, at: u64, length: usize) -> Option<&mut [u8]> {
        self.near.get_mut(usize::try_from(at).ok()?..)?.get_mut(..length)
    }

    fn read(&mut self, at: u64, out: &mut [u8]) -> io::Result<()> {
        if let Some(near) = self.near(at, out.len()) {
            out.copy_from_slice(near);
            return Ok(());
        }
        out.fill(0);
        let Some(far) = &mut self.far else { return Ok(()) };
        far.seek(SeekFrom::Start(at))?;
        let mut rest = out;
        while !rest.is_empty()
            && let count @ 1.. = far.read(rest)?
        {
            rest = &mut rest[count..];
        }
        Ok(())
    }

    fn write(&mut self, at: u64, bytes: &[u8]) -> io::Result<()> {
        if let Some(near) = self.near(at, bytes.len()) {
            near.copy_from_slice(bytes);
            return Ok(());
        }
        let far = match &mut self.far {
            Some(far) => far,
            None => self.far.insert(tempfile::tempfile_in(&self.directory)?),
        };
        far.seek(SeekFrom::Start(at))?;
        far.write_all(bytes)
    }
}

/// Where the footer lies in a file in which redb has so many pages.
fn footer_offset(pages: u64) -> u64 {
    let trailer_bytes = (pages * SUM_BYTES as u64 + FOOTER_BYTES as u64).next_multiple_of(PAGE);
    pages * PAGE + trailer_bytes - FOOTER_BYTES as u64
}

fn first_page(file: &dyn StorageBackend) -> Outcome<Hasher> {
    let (mut page, mut hasher) = ([0; PAGE_BYTES], Hasher::new());
    file.read(0, &mut page)?;
    hasher.update(&page);
    Ok(hasher)
}

/// Lends `visit` a buffer for each piece of so many bytes, with the piece's offset.
fn each_piece(bytes: u64, mut visit: impl FnMut(u64, &mut [u8]) -> Outcome<()>) -> Outcome<()> {
    let mut buffer = vec![0; PIECE_BYTES];
    (0..bytes).step_by(PIECE_BYTES).try_for_each(|at| {
        let length = (bytes - at).min(PIECE_BYTES as u64) as usize;
        visit(at, &mut buffer[..length])
    })
}
