use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
};

use crate::{Error, Result};

const FILE_NAME: &str = "synced";

/// How far a log was synced, kept in a file beside it.
///
/// A database that replays a log takes damage for the torn end that a crash leaves, and drops the
/// rest in silence. A mark that lies beyond what was replayed tells the two apart. The mark itself
/// is not synced, as one that is too low only proves less.
#[derive(Debug)]
pub struct Watermark {
    path: PathBuf,
    file: File,
    position: u64,
}

impl Watermark {
    /// Opens or creates the mark in `directory`. One that cannot be understood counts as 0.
    pub fn open(directory: &Path) -> Result<Self> {
        let path = directory.join(FILE_NAME);
        let mut file =
            File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
        let mut stored = [[0; 8]; 2];
        let position = match file.read_exact(stored.as_flattened_mut()) {
            Err(cause) if cause.kind() != io::ErrorKind::UnexpectedEof => return Err(cause.into()),
            Ok(()) if stored == encode(u64::from_le_bytes(stored[0])) => {
                u64::from_le_bytes(stored[0])
            }
            _ => 0,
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

fn encode(position: u64) -> [[u8; 8]; 2] {
    [position, !position].map(u64::to_le_bytes)
}
