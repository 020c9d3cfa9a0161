//! Where the benchmarks keep their files.

use std::{
    fs::{self, File},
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

/// Waits until no other run of the suite is working on `path`, and keeps them out until dropped.
pub fn lock(path: &Path) -> File {
    let mut name = path.as_os_str().to_owned();
    name.push(".lock");
    let file = File::create(name).unwrap();
    file.lock().unwrap();
    file
}
