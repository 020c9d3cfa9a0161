use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
};

use crate::{Error, Result};

const FILE_NAME: &str = "synced";

/// How far a log was synced, kept in a file beside it.
///
/// A database that replays its log cannot tell damage from the unfinished write that a crash
/// leaves, and silently drops everything from there on. If the replay ends below this mark, synced
/// data was lost. The mark itself is not synced: one that is too low can miss a loss, but never
/// reports a false one.
#[derive(Debug)]
pub struct Watermark {
    path: PathBuf,
    file: File,
    position: u64,
}

impl Watermark {
    /// Opens or creates the mark in `directory`. A new or damaged mark counts as 0.
    pub fn open(directory: &Path) -> Result<Self> {
        let path = directory.join(FILE_NAME);
        let mut file =
            File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
        let mut stored = [[0; 8]; 2];
        let position = match file.read_exact(stored.as_flattened_mut()) {
            Ok(()) => decode(stored).unwrap_or(0),
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => 0,
            Err(cause) => return Err(cause.into()),
        };
        Ok(Self { path, file, position })
    }

    /// Refuses a log whose replay ended at `position`, if more than that was synced.
    pub fn check(&self, position: u64) -> Result<()> {
        if position >= self.position {
            return Ok(());
        }
        Err(Error::Corrupt(format!(
            "its log ends at {position}, but was synced up to {}; restore a backup, or remove {:?} \
             to go on without the rest",
            self.position, self.path
        )))
    }

    /// Notes that the log is on disk up to `position`.
    pub fn raise(&mut self, position: u64) -> Result<()> {
        if position > self.position {
            self.file.rewind()?;
            self.file.write_all(encode(position).as_flattened())?;
            self.position = position;
        }
        Ok(())
    }
}

/// The position is followed by its complement, so that damage to the mark shows.
fn encode(position: u64) -> [[u8; 8]; 2] {
    [position, !position].map(u64::to_le_bytes)
}

fn decode(stored: [[u8; 8]; 2]) -> Option<u64> {
    let position = u64::from_le_bytes(stored[0]);
    (stored == encode(position)).then_some(position)
}
