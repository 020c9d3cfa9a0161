//! What happens after a storage error. The rule is the same for all three kinds of state.
//!
//! When a commit or a sync fails, nobody knows what the disk holds. Writing on could acknowledge
//! something that rests on a lost write, so the first failure is kept, and every later write gets
//! it as its error. Reads go on. Only opening the backend again ends this state, which `reopen`
//! does by itself after a shortage of space or of file descriptors.
//!
//! These count as a failure too, because each can leave half of a change behind:
//!
//! - a panic during a write;
//! - a failed read, or a row that makes no sense, within a transaction of the store;
//! - any error once a staged install or a rebuild of the indexes has begun.

use std::{
    fmt,
    panic::{self, AssertUnwindSafe},
};

use parking_lot::RwLock;
use sealkv_backend::{Error, Result};

/// Whether a database takes writes. Records, the ledger and private events share one answer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Health {
    /// It takes writes.
    Working,
    /// The disk's free space is down to the reserve. Growth is refused, and deletes and pruning
    /// still work.
    NearlyFull,
    /// It was opened for reading only.
    ReadOnly,
    /// A write failed with this error, and every write gets it until the database is opened again.
    /// A data directory does that by itself once a shortage of space or of files is over.
    Failed(Error),
    /// It was closed.
    Closed,
}

impl Health {
    /// Whether the database takes writes of every kind.
    pub fn is_working(&self) -> bool {
        matches!(self, Self::Working)
    }

    /// Whether opening the database again is likely to bring writes back.
    ///
    /// A restart neither ends a shortage nor mends damage, and it would interrupt the reads that
    /// still work.
    pub fn restart_would_help(&self) -> bool {
        match self {
            Self::Working | Self::NearlyFull | Self::ReadOnly => false,
            Self::Failed(cause) => !is_shortage(cause) && !matches!(cause, Error::Corrupt(_)),
            Self::Closed => true,
        }
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Working => f.write_str("the database is working"),
            Self::NearlyFull => f.write_str("the disk is nearly full, so growth is refused"),
            Self::ReadOnly => f.write_str("the database is read-only"),
            Self::Failed(cause) if is_shortage(cause) => {
                write!(f, "the database takes no writes for now: {cause}")
            }
            Self::Failed(cause) => write!(f, "the database takes no more writes: {cause}"),
            Self::Closed => f.write_str("the database is closed"),
        }
    }
}

/// The error that ended all writing, once there is one.
#[derive(Debug, Default)]
pub(super) struct FailureState(RwLock<Option<Error>>);

impl FailureState {
    /// Fails if writing has ended.
    pub fn check(&self) -> Result<()> {
        match &*self.0.read() {
            Some(cause) => Err(cause.clone()),
            None => Ok(()),
        }
    }

    /// Ends all writing. The first cause is kept, since later ones tend to follow from it.
    pub fn stop_writes(&self, cause: &Error) {
        let mut first = self.0.write();
        if first.is_some() {
            return;
        }
        *first = Some(cause.clone());
        drop(first);
        if !matches!(cause, Error::Closed | Error::ReadOnly) {
            log::error!("{}", self.health());
        }
    }

    /// Keeps writes stopped after an attempt to bring them back has failed with `cause`.
    pub fn replace(&self, cause: Error) {
        *self.0.write() = Some(cause);
        log::error!("{}", self.health());
    }

    /// Lets writing go on, once the backend has been opened again.
    pub fn clear(&self) {
        *self.0.write() = None;
    }

    /// Runs a call that changes the backend, unless writing has ended, and ends writing if the
    /// call fails or panics.
    pub fn guard(&self, write: impl FnOnce() -> Result<()>) -> Result<()> {
        self.check()?;
        let result = catch_panic(write).flatten();
        if let Err(cause) = &result {
            self.stop_writes(cause);
        }
        result
    }

    pub fn health(&self) -> Health {
        match &*self.0.read() {
            None => Health::Working,
            Some(Error::ReadOnly) => Health::ReadOnly,
            Some(Error::Closed) => Health::Closed,
            Some(cause) => Health::Failed(cause.clone()),
        }
    }
}

/// Whether an error is for want of something that may come back: space, or file descriptors.
pub(crate) fn is_shortage(cause: &Error) -> bool {
    matches!(cause, Error::OutOfSpace(_) | Error::OutOfFiles(_))
}

/// The panic hook has reported the message and the place already.
#[derive(Debug, thiserror::Error)]
#[error("a commit panicked")]
struct Panicked;

/// The error of a writer whose commit panicked.
pub(super) fn panicked() -> Error {
    Error::failed(Panicked)
}

/// Turns a panic into an error, so that the writers who wait for `work` get an answer.
///
/// The caller must throw away whatever `work` was changing, or stop all writes.
pub(super) fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|_| panicked())
}
