//! The journal: the durable copy of the tables.
//!
//! Table number `n` has file `n % 2`. A file is a chain of entries, each a header and some of the
//! table's rows. An entry is synced before anything is written after it, so any sound header
//! proves that all before it was synced. A header without rows, called a seal, is put after each
//! entry for that purpose, and the next entry overwrites it.
//!
//! Files are overwritten in place, since a sync that changes a file's length costs the file system
//! more writes. Each table has its own salt, so that older entries never pass for its own.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use sealkv_backend::{Error, Result};
use twox_hash::XxHash3_64;

use crate::{files::Files, limits::MAX_TABLE_BYTES};

/// The salt, the rows' length, its complement, and a checksum of the rows and their place.
const HEADER_BYTES: usize = 8 + 4 + 4 + 8;
/// A file grows, and is read, by this much at a time.
const STEP_BYTES: usize = 64 << 10;
const PAGE_BYTES: usize = 4096;

pub(crate) struct Journal {
    files: Box<dyn Files>,
    /// The database's secret, from which each table's salt is made.
    salt: u64,
    lengths: [u64; 2],
    /// Where each file's last entry that is known to be synced ends.
    synced_ends: [u64; 2],
    /// The size of all of the buffer's files, to which the journal's lengths are added.
    file_bytes: Arc<AtomicU64>,
}

/// What a table's file holds.
#[derive(Default)]
pub(crate) struct Replayed {
    /// The rows of all entries.
    pub rows: Vec<u8>,
    /// How many of those bytes are known to be synced. A last entry without a seal can be read
    /// after a kill although it is not on the disk yet.
    pub synced_bytes: usize,
    pub is_sealed: bool,
}

impl Journal {
    pub fn open(mut files: Box<dyn Files>, salt: u64, file_bytes: Arc<AtomicU64>) -> Result<Self> {
        let lengths = [files.len(0)?, files.len(1)?];
        file_bytes.fetch_add(lengths[0] + lengths[1], Relaxed);
        Ok(Self { files, salt, lengths, synced_ends: [0; 2], file_bytes })
    }

    pub fn files(&self) -> &dyn Files {
        &*self.files
    }

    pub fn synced_ends(&self) -> [u64; 2] {
        self.synced_ends
    }

    /// Makes empty files for the tables 0 and 1.
    pub fn create(&mut self) -> Result<()> {
        self.files.create()?;
        for table in 0..2 {
            self.note_length(file_of(table), 0);
            self.make_room(table, HEADER_BYTES)?;
            self.seal(table)?;
        }
        Ok(())
    }

    /// Makes durable what an earlier handle wrote without a sync, before this one relies on it. That
    /// may be room at the end of a file, or the seal that took back a failed entry.
    pub fn take_over(&mut self) -> Result<()> {
        (0..2).try_for_each(|file| self.files.sync(file))
    }

    /// Adds an entry, and returns once it is durable. If that fails, the entry is taken back.
    pub fn append(&mut self, table: u64, rows: &[u8]) -> Result<()> {
        let written = self.write_entry(table, rows);
        // After a failure the seal overwrites the entry's own header, which takes the entry back.
        let sealed = self.seal(table);
        written.and(sealed)
    }

    /// Writes and syncs the last entry of a replay again, since it had no seal. It may have been
    /// acknowledged, so it is never taken back.
    pub fn write_again(&mut self, table: u64, rows: &[u8]) -> Result<()> {
        self.write_entry(table, rows)?;
        self.seal(table)
    }

    /// Makes the seal of a table durable, before the next table gets an entry.
    pub fn finish(&mut self, table: u64) -> Result<()> {
        self.seal(table)?;
        self.files.sync(file_of(table))
    }

    /// Frees the file of `table`, whose rows are durable in the inner backend, for `table + 2`.
    pub fn cut(&mut self, table: u64, table_bytes: usize) -> Result<()> {
        self.synced_ends[file_of(table)] = 0;
        // A file is this long only if the limits were higher once.
        self.shorten(table + 2, 2 * table_bytes)?;
        self.seal(table + 2)
    }

    /// Gives back the room beyond `max_bytes` in the file of a table that has no entry.
    pub fn shorten(&mut self, table: u64, max_bytes: usize) -> Result<()> {
        let file = file_of(table);
        let length = max_bytes.max(HEADER_BYTES).next_multiple_of(STEP_BYTES) as u64;
        if self.lengths[file] > length {
            // The header of a torn entry must go first, or the file would seem to be cut short.
            self.finish(table)?;
            self.files.shorten(file, length)?;
            self.note_length(file, length);
        }
        Ok(())
    }

    /// Reads the entries of a table, which are known to reach `recorded_end` at least.
    pub fn replay(&mut self, table: u64, recorded_end: u64) -> Result<Replayed> {
        let file = file_of(table);
        let salt = self.salt_of(table);
        // The rows are moved together within the buffer that the file is read into.
        let mut bytes = Vec::new();
        let mut replayed = Replayed::default();
        let (mut start, mut last_start, mut rows_end) = (0, 0, 0);
        loop {
            // A file is made longer, durably, before the room is used. So no crash leaves it short.
            if !self.read_up_to(file, start + HEADER_BYTES, &mut bytes)? {
                return Err(self.damage(table, "it is missing or was cut short"));
            }
            let Some(length) = length_in(&bytes[start..], salt) else { break };
            let rows = start + HEADER_BYTES..(start + HEADER_BYTES).saturating_add(length);
            if !self.read_up_to(file, rows.end, &mut bytes)? {
                return Err(self.damage(table, "it was cut short"));
            }
            if bytes[start..rows.start] != header(salt, start as u64, &bytes[rows.clone()]) {
                break;
            }
            (last_start, replayed.synced_bytes) = (start, rows_end);
            if length == 0 {
                replayed.is_sealed = true;
                break;
            }
            start = rows.end;
            bytes.copy_within(rows, rows_end);
            rows_end += length;
        }
        if (start as u64) < recorded_end
            || (!replayed.is_sealed && self.has_header_after(file, start, salt)?)
        {
            return Err(self.damage(table, &format!("the synced entry at byte {start} is lost")));
        }
        self.synced_ends[file] = last_start as u64;
        bytes.truncate(rows_end);
        replayed.rows = bytes;
        Ok(replayed)
    }

    pub fn damage(&self, table: u64, what: &str) -> Error {
        let what = format!("{what}, and it may have held acknowledged writes; restore a backup");
        Error::Corrupt(what).at(&self.files.path(file_of(table)))
    }

    fn salt_of(&self, table: u64) -> u64 {
        XxHash3_64::oneshot_with_seed(self.salt, &table.to_le_bytes())
    }

    fn write_entry(&mut self, table: u64, rows: &[u8]) -> Result<()> {
        let file = file_of(table);
        let start = self.synced_ends[file];
        self.make_room(table, HEADER_BYTES + rows.len() + HEADER_BYTES)?;
        self.files.write(file, start, &header(self.salt_of(table), start, rows))?;
        self.files.write(file, start + HEADER_BYTES as u64, rows)?;
        self.files.sync(file)?;
        self.synced_ends[file] += (HEADER_BYTES + rows.len()) as u64;
        Ok(())
    }

    /// The seal is not synced. It shares its page with the next entry, so it adds no write.
    fn seal(&mut self, table: u64) -> Result<()> {
        let file = file_of(table);
        let end = self.synced_ends[file];
        self.files.write(file, end, &header(self.salt_of(table), end, &[]))
    }

    /// Makes a table's file durably long enough for so many bytes after its last entry.
    fn make_room(&mut self, table: u64, bytes: usize) -> Result<()> {
        let file = file_of(table);
        let needed = self.synced_ends[file] + bytes as u64;
        if needed <= self.lengths[file] {
            return Ok(());
        }
        let length = needed.next_multiple_of(STEP_BYTES as u64);
        // One large write would make Linux cache the pages as one, and count them as one later.
        for offset in (self.lengths[file]..length).step_by(PAGE_BYTES) {
            let zeros = &[0; PAGE_BYTES][..(length - offset).min(PAGE_BYTES as u64) as usize];
            self.files.write(file, offset, zeros)?;
        }
        self.files.sync(file)?;
        self.note_length(file, length);
        Ok(())
    }

    fn note_length(&mut self, file: usize, length: u64) {
        self.file_bytes.fetch_add(length, Relaxed);
        self.file_bytes.fetch_sub(self.lengths[file], Relaxed);
        self.lengths[file] = length;
    }

    /// Reads on until `bytes` holds the file up to `end`. It is `false` if the file is shorter.
    fn read_up_to(&mut self, file: usize, end: usize, bytes: &mut Vec<u8>) -> Result<bool> {
        if end as u64 > self.lengths[file] {
            return Ok(false);
        }
        let start = bytes.len();
        if end > start {
            let file_end = usize::try_from(self.lengths[file]).unwrap_or(usize::MAX);
            // Reserving once spares the copies of growing, but damage can give a file any length.
            bytes.reserve_exact(file_end.min(2 * MAX_TABLE_BYTES).saturating_sub(start));
            bytes.resize(end.next_multiple_of(STEP_BYTES).min(file_end), 0);
            self.files.read(file, start as u64, &mut bytes[start..])?;
        }
        Ok(true)
    }

    /// Whether a header with this salt begins anywhere after `start`.
    fn has_header_after(&mut self, file: usize, start: usize, salt: u64) -> Result<bool> {
        let mut step = vec![0; STEP_BYTES + HEADER_BYTES];
        for offset in (start as u64 + 1..self.lengths[file]).step_by(STEP_BYTES) {
            let length = (self.lengths[file] - offset).min(step.len() as u64) as usize;
            self.files.read(file, offset, &mut step[..length])?;
            if step[..length].windows(HEADER_BYTES).any(|it| length_in(it, salt).is_some()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

pub(crate) fn file_of(table: u64) -> usize {
    (table % 2) as usize
}

fn header(salt: u64, offset: u64, rows: &[u8]) -> [u8; HEADER_BYTES] {
    // A table is far smaller than 4 GiB.
    let length = rows.len() as u32;
    let checksum = XxHash3_64::oneshot_with_seed(salt.wrapping_add(offset), rows);
    let mut header = [0; HEADER_BYTES];
    header[..8].copy_from_slice(&salt.to_le_bytes());
    header[8..12].copy_from_slice(&length.to_le_bytes());
    header[12..16].copy_from_slice(&(!length).to_le_bytes());
    header[16..].copy_from_slice(&checksum.to_le_bytes());
    header
}

/// The length of the rows, if `bytes` begins like a header with this salt.
fn length_in(bytes: &[u8], salt: u64) -> Option<usize> {
    let (found, rest) = bytes.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    let length = u32::from_le_bytes(*length);
    let is_header = *found == salt.to_le_bytes() && rest.starts_with(&(!length).to_le_bytes());
    is_header.then_some(length as usize)
}
