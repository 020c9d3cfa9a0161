//! Where the benchmarks keep their files.

use std::{
    fs,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

/// A directory under `target/` for what is kept between runs.
pub fn cache() -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("suite");
    fs::create_dir_all(&path).unwrap();
    path
}

/// An empty directory on a real disk, which the system's temporary one may not be.
pub fn scratch() -> TempDir {
    TempDir::new_in(cache()).unwrap()
}
