//! How RocksDB's errors become ours.

use rocksdb::ErrorKind;
use sealkv_backend::Error;

/// RocksDB has no error kind for a full disk, so its messages are searched for these words.
const NO_SPACE: [&str; 3] = ["No space left", "quota exceeded", "File too large"];

pub(crate) fn convert(cause: rocksdb::Error) -> Error {
    match cause.kind() {
        ErrorKind::Corruption => Error::Corrupt(cause.into_string()),
        ErrorKind::IOError if NO_SPACE.iter().any(|words| cause.as_ref().contains(words)) => {
            Error::OutOfSpace(cause.into_string())
        }
        ErrorKind::IOError if cause.as_ref().contains("Too many open files") => {
            Error::OutOfFiles(cause.into_string())
        }
        _ => Error::failed(cause),
    }
}
