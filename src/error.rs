//! What can go wrong, sorted by what the caller should do about it.

use std::{io, path::PathBuf, sync::Arc};

use crate::{
    Network,
    host::{ClockDoubt, Unreachable},
    record::{Cause, Refusal},
};

/// The result of a call to sealkv.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. It is `Clone` because one failed commit answers many writers.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input broke a rule. Sending it again will not help.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Nothing was done, and the same call may work later.
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    /// The database failed or is damaged. If it was writing, it may take no more writes for now:
    /// see [`Health`](crate::Health).
    #[error(transparent)]
    Storage(#[from] sealkv_backend::Error),
    /// The data directory cannot be used as asked, and was left untouched.
    #[error("{path:?} {problem}")]
    Directory {
        /// The directory, or the file in it that is at fault.
        path: PathBuf,
        /// What is wrong with it.
        problem: DirectoryProblem,
    },
    /// A backup cannot be restored, and nothing was changed.
    #[error("the backup {0}")]
    Backup(#[from] BackupProblem),
    /// The settings contradict each other, or one is out of range.
    #[error("{0}")]
    Settings(String),
    /// A file, a stream or a socket failed.
    #[error(transparent)]
    Io(Arc<io::Error>),
}

/// The reasons to try again later.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Unavailable {
    /// The name service gave no usable answer.
    #[error("dkvs did resolver unavailable: {0}")]
    Resolver(Unreachable),
    /// The fee contract's state could not be read.
    #[error("the fee contract cannot be read: {0}")]
    Contract(Unreachable),
    /// The record expires by height, and the chain's height is not known yet.
    #[error("the chain's height is not known yet")]
    Height,
    /// The key or its owner kept changing while the write was being checked.
    #[error("concurrent dkvs update")]
    Contended,
    /// The database has reached its size limit, or its disk is down to the reserve. Deletes and
    /// pruning still work.
    #[error("the disk is full, or the database has reached its size limit")]
    DiskFull,
    /// Too many incomplete blobs are waiting for their other parts.
    #[error("too many incomplete blobs are waiting")]
    PendingFull,
    /// Too many deletes of keys that were not stored are in their window.
    #[error("too many deletes of absent keys are in their window")]
    DeletesFull,
    /// A Mirror or a snapshot import is under way, and only one can run at a time.
    #[error("a Mirror or a snapshot import is under way")]
    Busy,
    /// The node has no recent copy from a trusted source, or does not know the chain's height.
    #[error("the node is not ready: it has no recent copy from a trusted peer")]
    NotReady,
    /// The clock is in doubt, so neither a record with a time to live nor a Mirror can be taken.
    #[error("this needs a clock that is right, but {0}")]
    Clock(ClockDoubt),
}

/// Why a data directory cannot be opened.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DirectoryProblem {
    /// Another process or handle has it open.
    #[error("is in use by another process")]
    InUse,
    /// It holds a database without the marker that says what it is.
    #[error("holds a database but no sealkv.json, so its format is unknown")]
    Foreign,
    /// A restore found a database there.
    #[error("already holds a database; restore into a new directory")]
    Occupied,
    /// There is nothing to check, compact, migrate or back up.
    #[error("holds no database")]
    Empty,
    /// It was written in a format that this release does not know.
    #[error("has format {found}, and this release of sealkv reads formats up to {supported}")]
    Format {
        /// The directory's format.
        found: u32,
        /// The newest that this release reads.
        supported: u32,
    },
    /// It holds another backend's database.
    #[error("uses the {found} backend, not {wanted}")]
    Backend {
        /// The directory's backend.
        found: String,
        /// The one that was asked for.
        wanted: String,
    },
    /// Its backend was left out of this build.
    #[error("needs the {0} backend, which this build of sealkv lacks")]
    MissingBackend(String),
    /// It belongs to another network.
    #[error("belongs to the {found} network, not {wanted}")]
    Network {
        /// The directory's network.
        found: Network,
        /// The one that was asked for.
        wanted: Network,
    },
    /// It is read-only, and this backend writes to its files even to read them.
    #[error("is read-only, and the {0} backend cannot be read without writing; copy it first")]
    NeedsWriting(String),
    /// One of its key files has vanished. The named file records that it was there.
    #[error("is missing: put it back, or remove {0} beside it to start anew with another identity")]
    KeyLost(String),
    /// It cannot be read, written or understood.
    #[error("cannot be used: {0}")]
    Unusable(String),
}

/// Why a backup is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BackupProblem {
    /// It does not begin as a backup does.
    #[error("is not one that `sealkv backup` wrote")]
    Foreign,
    /// It stops before its end mark.
    #[error("is truncated: it ends after {0} bytes")]
    Truncated(u64),
    /// It is not as it was written.
    #[error("is damaged near byte {offset}: {fault}")]
    Damaged {
        /// Where the frame at fault begins.
        offset: u64,
        /// What is wrong there.
        fault: &'static str,
    },
    /// The stream or the rows in it have a format that this release does not know.
    #[error(
        "has {part} format {found}, and this release of sealkv reads formats up to {supported}"
    )]
    Format {
        /// `stream` or `storage`.
        part: &'static str,
        /// The backup's format.
        found: u32,
        /// The newest that this release reads.
        supported: u32,
    },
    /// It was taken on another network.
    #[error("belongs to the {found} network, not {wanted}")]
    Network {
        /// The backup's network.
        found: Network,
        /// The directory's, or the one that was asked for.
        wanted: Network,
    },
}

impl Error {
    /// Which kind of rule was broken, if this is a refusal.
    pub fn cause(&self) -> Option<Cause> {
        match self {
            Self::Refused(refusal) => Some(refusal.cause()),
            _ => None,
        }
    }

    /// Whether the same call may work later.
    pub fn is_retryable(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }

    /// Whether the error is a verdict on one record, so that other records can go on.
    pub(crate) fn is_verdict(&self) -> bool {
        matches!(self, Self::Refused(_) | Self::Unavailable(_))
    }

    /// Makes any error a failure of the database, for work that must not be left half done.
    pub(crate) fn into_storage_failure(self) -> Self {
        Self::Storage(self.into_storage_cause())
    }

    pub(crate) fn into_storage_cause(self) -> sealkv_backend::Error {
        match self {
            Self::Storage(cause) => cause,
            // Keeping the number or the kind lets a shortage be known as one.
            Self::Io(cause) => match cause.raw_os_error() {
                Some(number) => io::Error::from_raw_os_error(number).into(),
                None => io::Error::new(cause.kind(), cause).into(),
            },
            other => sealkv_backend::Error::failed(other),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}
