//! A backend that wraps another, and hands it random writes in large sorted groups.
//!
//! A copy-on-write B-tree rewrites a path of pages for each key that a commit changes. Here a
//! commit costs one append instead, and a page is rewritten once for many keys:
//!
//! 1. A commit goes into a sorted *table* in memory, and is synced to a *journal*.
//! 2. A full table is written into the inner backend as a sorted *run*, by appends.
//! 3. When there are enough runs, a *merge* moves their rows into the real columns in key order.
//!
//! A read looks in the tables, then in the runs from the newest on, then in the real column.
//! There is no thread: each commit does slices of steps 2 and 3, in proportion to its size.
//!
//! | To see | Read |
//! |---|---|
//! | what a commit does, and in which order things become durable | `writer` |
//! | what a read does | `view`, `scan` |
//! | what is on disk | `journal`, `run`, `state` |

mod files;
mod filter;
mod gaps;
mod journal;
mod limits;
mod row;
mod run;
mod scan;
mod state;
mod table;
mod view;
mod writer;

use std::{
    fmt,
    path::Path,
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
};

use sealkv_backend::{Backend, Batch, Durability, Error, Result, Snapshot};

pub use files::JOURNAL_NAMES;
pub use limits::Limits;
use view::Shared;
use writer::Writer;
#[doc(hidden)]
pub use {
    files::{Directory, Files},
    limits::Sizes,
    writer::Progress,
};

/// A [`Backend`] that buffers the writes to another.
///
/// Column names that begin with `buffer.` are its own, and a commit to one is refused. Once it has
/// written, the inner backend is whole only together with the journal, and through this type.
pub struct Buffered {
    shared: Arc<Shared>,
    /// After a close or a failure, this holds the error that every later write gets.
    writer: Mutex<Result<Writer>>,
}

impl Buffered {
    /// Wraps `inner`, with the journal's files in `directory`. Nothing is written until a commit.
    ///
    /// The lock of `inner` is what keeps a second handle away from the journal.
    pub fn open(
        inner: impl Backend + 'static,
        directory: impl AsRef<Path>,
        limits: Limits,
    ) -> Result<Self> {
        let mut files = Directory::open(directory.as_ref(), true)?;
        let room = files.free_bytes().saturating_add(files.len(0)? + files.len(1)?);
        Self::open_on(inner, files, Sizes::from(limits).within_room(room))
    }

    /// Like [`open`](Self::open), for a journal that must not or cannot be written. Commits fail.
    pub fn open_read_only(
        inner: impl Backend + 'static,
        directory: impl AsRef<Path>,
        limits: Limits,
    ) -> Result<Self> {
        let buffered =
            Self::open_on(inner, Directory::open(directory.as_ref(), false)?, limits.into())?;
        *buffered.lock_writer() = Err(Error::ReadOnly);
        Ok(buffered)
    }

    /// Opens a buffer whose journal is on other storage than files.
    #[doc(hidden)]
    pub fn open_on(
        inner: impl Backend + 'static,
        files: impl Files + 'static,
        sizes: Sizes,
    ) -> Result<Self> {
        let writer = Writer::open(Box::new(inner), Box::new(files), sizes)?;
        Ok(Self { shared: writer.shared().clone(), writer: Mutex::new(Ok(writer)) })
    }

    /// Whether `backend` is one that a buffer has written to, and so is not whole by itself.
    pub fn is_needed_by(backend: &dyn Backend) -> Result<bool> {
        state::State::exists(backend)
    }

    /// Moves everything that is buffered into the real columns. Other commits wait meanwhile.
    pub fn merge_all(&self) -> Result<()> {
        self.write(Writer::merge_all)
    }

    /// How many runs a read may have to look in.
    pub fn runs(&self) -> usize {
        self.shared.with_view(|view| Ok(view.layers.runs.len())).unwrap_or(0)
    }

    /// Whether a merge has begun and not ended.
    pub fn is_merging(&self) -> bool {
        self.lock_writer().as_ref().is_ok_and(Writer::is_merging)
    }

    /// How far the work on runs and merges has come.
    #[doc(hidden)]
    pub fn progress(&self) -> Result<Progress> {
        self.lock_writer().as_ref().map_err(Error::clone)?.progress()
    }

    /// A panic may have left the writer half-way through a change, so it counts as a failure.
    fn lock_writer(&self) -> std::sync::MutexGuard<'_, Result<Writer>> {
        self.writer.lock().unwrap_or_else(|poisoned| {
            let mut writer = poisoned.into_inner();
            *writer = Err(std::io::Error::other("a commit panicked").into());
            self.writer.clear_poison();
            writer
        })
    }

    /// Runs a call that writes. After an error nobody knows what the disk holds, so every later
    /// write gets that error.
    fn write(&self, call: impl FnOnce(&mut Writer) -> Result<()>) -> Result<()> {
        let mut writer = self.lock_writer();
        let result = call(writer.as_mut().map_err(|cause| cause.clone())?);
        if let Err(cause) = &result {
            *writer = Err(cause.clone());
        }
        result
    }
}

impl Backend for Buffered {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        self.shared.with_view(|view| Ok(Box::new(view.clone()) as Box<dyn Snapshot>))
    }

    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.shared.with_view(|view| view.get(column, key))
    }

    fn commit(&self, batch: Batch, durability: Durability) -> Result<()> {
        if let Some(column) = batch.columns().find(|column| state::is_reserved(column)) {
            return Err(std::io::Error::other(format!("the column {column} is reserved")).into());
        }
        self.write(|writer| writer.commit(batch, durability))
    }

    fn flush(&self) -> Result<()> {
        self.write(Writer::sync)
    }

    fn compact(&self) -> Result<()> {
        self.write(Writer::shrink)?;
        // Compacting takes the view away for a while, so the lock keeps commits out meanwhile.
        let _writer = self.lock_writer();
        self.shared.compact_inner()
    }

    fn close(&self) -> Result<()> {
        let mut slot = self.lock_writer();
        let finished = match std::mem::replace(&mut *slot, Err(Error::Closed)) {
            Ok(writer) => writer.finish(),
            // The caller was told of the failure when it happened.
            Err(_) => Ok(()),
        };
        self.shared.end_reads(Error::Closed);
        finished.and(self.shared.inner.close())
    }

    fn size_bytes(&self) -> Result<u64> {
        Ok(self.shared.inner.size_bytes()? + self.shared.file_bytes.load(Relaxed))
    }

    fn is_persistent(&self) -> bool {
        self.shared.inner.is_persistent()
    }
}

impl fmt::Debug for Buffered {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Buffered").field(&self.shared.inner).finish()
    }
}

impl Drop for Buffered {
    /// Only `close` can report a failure.
    fn drop(&mut self) {
        let _ = self.close();
    }
}
