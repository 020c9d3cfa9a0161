//! The data directory: which database it holds, who may open it, and its key files.

mod data_dir;
mod files;
mod keys;
mod lock;
mod own_files;
mod replace;

pub use data_dir::DataDir;
pub(crate) use {
    data_dir::{FORMAT, OLDEST_FORMAT},
    lock::DirectoryLock,
    replace::Replacement,
};
