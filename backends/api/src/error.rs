use std::{path::PathBuf, sync::Arc};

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
    /// The disk or the storage library failed.
    #[error("storage failure: {0}")]
    Failed(Arc<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Wraps an error of the disk or the storage library.
    pub fn failed(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Failed(Arc::new(cause))
    }
}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::failed(cause)
    }
}
