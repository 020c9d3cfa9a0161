use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

/// The result of a backend call.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a backend call failed. It is `Clone` because one failed commit answers many writers.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another handle, in this process or another, has the database open.
    #[error("{0:?} is in use by another process or handle")]
    InUse(PathBuf),
    /// The backend was closed.
    #[error("the database is closed")]
    Closed,
    /// The call needs every snapshot to be dropped first.
    #[error("the database is busy with open snapshots")]
    Busy,
    /// Stored data is damaged.
    #[error("the database is damaged: {0}")]
    Corrupt(String),
    /// The disk or a quota has no room for a write, or a file may not grow.
    #[error("the disk is full: {0}")]
    OutOfSpace(String),
    /// The process or the system has no file descriptor left.
    #[error("no more files can be opened: {0}")]
    OutOfFiles(String),
    /// The database was opened for reading only.
    #[error("the database is read-only")]
    ReadOnly,
    /// The snapshot can no longer be read, for this reason. A new one can.
    #[error("the read was ended, because {0}; begin it again")]
    SnapshotEnded(&'static str),
    /// The disk or the storage library failed.
    #[error("storage failure: {0}")]
    Failed(Arc<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Wraps an error of the disk or the storage library.
    pub fn failed(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Failed(Arc::new(cause))
    }

    /// Adds the path of the database to an error about damage, space or a failure.
    #[must_use]
    pub fn at(self, path: &Path) -> Self {
        match self {
            Self::Corrupt(what) => Self::Corrupt(format!("{path:?}: {what}")),
            Self::OutOfSpace(what) => Self::OutOfSpace(format!("{path:?}: {what}")),
            Self::OutOfFiles(what) => Self::OutOfFiles(format!("{path:?}: {what}")),
            Self::Failed(cause) => Self::failed(FailureAtPath { path: path.to_owned(), cause }),
            other => other,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{path:?}: {cause}")]
struct FailureAtPath {
    path: PathBuf,
    #[source]
    cause: Arc<dyn std::error::Error + Send + Sync>,
}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        // `ENFILE` and `EMFILE` have no kind of their own, but the same numbers on every Unix.
        if cfg!(unix) && matches!(cause.raw_os_error(), Some(23 | 24)) {
            return Self::OutOfFiles(cause.to_string());
        }
        match cause.kind() {
            StorageFull | QuotaExceeded | FileTooLarge => Self::OutOfSpace(cause.to_string()),
            _ => Self::failed(cause),
        }
    }
}
