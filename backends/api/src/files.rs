//! What every backend that has files needs of the file system.

use std::{
    fs::{File, Metadata},
    io,
    path::Path,
};

/// Makes the name `path` durable, after the file or directory was created or renamed.
///
/// Syncing a file does not sync its name. Only Unix can, or needs to, sync a directory. A parent
/// that we may write but not read cannot be opened to be synced, and is skipped.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    if !cfg!(unix) {
        return Ok(());
    }
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    match File::open(parent.unwrap_or(Path::new("."))) {
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        parent => parent?.sync_all(),
    }
}

/// Options under which a new file can be read by its owner alone, where the system has file modes.
pub fn owner_only() -> std::fs::OpenOptions {
    #[cfg_attr(not(unix), expect(unused_mut, reason = "only Unix has a mode to set"))]
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// The bytes that a file takes on disk, which leaves out its holes. Where the system does not
/// tell, it is the file's length.
pub fn allocated_bytes(file: &Metadata) -> u64 {
    // This unit is 512 bytes whatever the size of the file system's blocks.
    #[cfg(unix)]
    return std::os::unix::fs::MetadataExt::blocks(file) * 512;
    #[cfg(not(unix))]
    return file.len();
}
