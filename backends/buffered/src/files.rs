//! The two files of the journal, and the disk that they are on.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use sealkv_backend::{Error, Result, sync_parent};

/// The names of the journal's files. They take turns, one for each table.
pub const JOURNAL_NAMES: [&str; 2] = ["journal.0", "journal.1"];

/// What the buffer asks of the disk. `file` is 0 or 1. Tests replace this to cut the power.
pub trait Files: Send {
    /// Makes both files exist, empty, with durable names.
    fn create(&mut self) -> Result<()>;
    /// The length of a file, which is 0 if it is missing.
    fn len(&mut self, file: usize) -> Result<u64>;
    /// Fills `out` from `offset` on.
    fn read(&mut self, file: usize, offset: u64, out: &mut [u8]) -> Result<()>;
    /// Writes `bytes` at `offset`, which may make the file longer.
    fn write(&mut self, file: usize, offset: u64, bytes: &[u8]) -> Result<()>;
    /// Cuts a file down to `len` bytes.
    fn shorten(&mut self, file: usize, len: u64) -> Result<()>;
    /// Makes the writes to a file durable.
    fn sync(&mut self, file: usize) -> Result<()>;
    /// Where a file is, for messages.
    fn path(&self, file: usize) -> PathBuf;
    /// The free space of the disk.
    fn free_bytes(&self) -> u64;
    /// A new file without a name, which goes when it is closed.
    fn temporary(&self) -> Result<File>;
}

/// The journal's files in a real directory.
#[derive(Debug)]
pub struct Directory {
    path: PathBuf,
    files: [Option<File>; 2],
}

impl Directory {
    /// Opens the files that exist.
    pub fn open(path: &Path, is_writable: bool) -> Result<Self> {
        let mut directory = Self { path: std::path::absolute(path)?, files: [None, None] };
        for file in 0..2 {
            match File::options().read(true).write(is_writable).open(directory.path(file)) {
                Ok(opened) => directory.keep(file, opened),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => return Err(Error::from(cause).at(&directory.path(file))),
            }
        }
        Ok(directory)
    }

    fn keep(&mut self, file: usize, opened: File) {
        // Read-ahead makes Linux cache a file in large units, each of which counts as written
        // when one byte of it changes. This is only advice, so a refusal does no harm.
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fadvise(&opened, 0, None, rustix::fs::Advice::Random);
        self.files[file] = Some(opened);
    }

    fn with<T>(&mut self, file: usize, call: impl FnOnce(&mut File) -> io::Result<T>) -> Result<T> {
        let opened = self.files[file].as_mut().ok_or(io::ErrorKind::NotFound.into());
        opened.and_then(call).map_err(|cause| Error::from(cause).at(&self.path(file)))
    }
}

impl Files for Directory {
    fn create(&mut self) -> Result<()> {
        let mut options = sealkv_backend::owner_only();
        options.read(true).write(true).create(true).truncate(true);
        for file in 0..2 {
            let path = self.path(file);
            self.keep(file, options.open(&path).map_err(|cause| Error::from(cause).at(&path))?);
        }
        sync_parent(&self.path(0)).map_err(|cause| Error::from(cause).at(&self.path))
    }

    fn len(&mut self, file: usize) -> Result<u64> {
        if self.files[file].is_none() {
            return Ok(0);
        }
        self.with(file, |opened| Ok(opened.metadata()?.len()))
    }

    fn read(&mut self, file: usize, offset: u64, out: &mut [u8]) -> Result<()> {
        self.with(file, |opened| {
            opened.seek(SeekFrom::Start(offset))?;
            opened.read_exact(out)
        })
    }

    fn write(&mut self, file: usize, offset: u64, bytes: &[u8]) -> Result<()> {
        self.with(file, |opened| {
            opened.seek(SeekFrom::Start(offset))?;
            opened.write_all(bytes)
        })
    }

    fn shorten(&mut self, file: usize, len: u64) -> Result<()> {
        self.with(file, |opened| opened.set_len(len))
    }

    fn sync(&mut self, file: usize) -> Result<()> {
        self.with(file, |opened| opened.sync_data())
    }

    fn path(&self, file: usize) -> PathBuf {
        self.path.join(JOURNAL_NAMES[file])
    }

    /// A file system that cannot say sets no limit.
    fn free_bytes(&self) -> u64 {
        fs4::available_space(&self.path).unwrap_or(u64::MAX)
    }

    fn temporary(&self) -> Result<File> {
        tempfile::tempfile_in(&self.path).map_err(|cause| Error::from(cause).at(&self.path))
    }
}
