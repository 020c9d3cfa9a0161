//! How sled's errors and panics become ours, and how a failed database is let go.

use std::{
    mem::ManuallyDrop,
    panic::{self, AssertUnwindSafe},
    path::Path,
    thread,
};

use sealkv_backend::{Error, Result};

pub(crate) fn convert(cause: sled::Error) -> Error {
    match cause {
        sled::Error::Corruption { .. } => Error::Corrupt(cause.to_string()),
        sled::Error::Io(cause) => cause.into(),
        other => Error::failed(other),
    }
}

/// Runs `work` on the database in `directory`, and adds that path to its error.
///
/// sled panics on some damaged pages, so a panic is reported as damage.
pub(crate) fn guarded<T>(directory: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let result = match panic::catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result,
        Err(_) => Err(Error::Corrupt("sled cannot read it".into())),
    };
    result.map_err(|error| error.at(directory))
}

/// Whether sled's flushes may hang after this failure.
///
/// When sled fails to write a blob, it never frees the blob's place in its log, and every later
/// flush waits for that for ever. Even a read can make sled write a blob.
pub(crate) fn may_hang_flushes(failure: &Error) -> bool {
    matches!(failure, Error::OutOfSpace { .. } | Error::OutOfFiles { .. } | Error::Failed { .. })
}

/// Drops a database after `failure`. sled flushes when it is dropped, so if that may hang, it is
/// done on a thread of its own.
pub(crate) fn release(database: impl Send + 'static, failure: &Error) {
    if !may_hang_flushes(failure) {
        drop(database);
        return;
    }
    // If no thread can be started, the database is leaked rather than dropped here. The directory
    // then stays locked until the process ends.
    let database = ManuallyDrop::new(database);
    let _ = thread::Builder::new().spawn(|| drop(ManuallyDrop::into_inner(database)));
}
