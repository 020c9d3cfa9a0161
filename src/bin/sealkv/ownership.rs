//! Giving the files that root has made in a service's directory to the service.
//!
//! The directory's owner can rename and link things in it at any moment. So each name is looked up
//! in a directory that is already open, and no link is followed.

use std::{fs::File, io, path::Path};

use rustix::{
    fd::{AsFd, BorrowedFd},
    fs::{AtFlags, Dir, FileType, Gid, Mode, OFlags, Uid, chownat, fstat, openat, statat},
};
use sealkv::store::DataDir;

use crate::config;

/// No backend nests its folders more deeply.
const MAX_DEPTH: usize = 3;

/// Does nothing if root owns the directory, or if this process may not give files away.
pub fn give_to_owner_of(directory: &Path) {
    use io::ErrorKind::{NotFound, PermissionDenied, ReadOnlyFilesystem};

    let give = || -> io::Result<()> {
        let folder = File::open(directory)?;
        let status = fstat(&folder)?;
        if status.st_uid == 0 {
            return Ok(());
        }
        give_entries(folder.as_fd(), Uid::from_raw(status.st_uid), Gid::from_raw(status.st_gid), 0)
    };
    if let Err(error) = give()
        && !matches!(error.kind(), NotFound | PermissionDenied | ReadOnlyFilesystem)
    {
        log::warn!("root may still own files in {}: {error}", directory.display());
    }
}

fn give_entries(folder: BorrowedFd<'_>, user: Uid, group: Gid, depth: usize) -> io::Result<()> {
    for entry in Dir::read_from(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        let is_own = match (depth, name.to_bytes()) {
            // Any other file is left to whoever put it there, and so is the configuration.
            (0, name) => {
                name != config::FILE_NAME.as_bytes()
                    && DataDir::own_names().any(|own| name == own.as_bytes())
            }
            (_, name) => name != b"." && name != b"..",
        };
        // A running node may have removed the file since it was listed.
        let (true, Ok(status)) = (is_own, statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)) else {
            continue;
        };
        let is_folder = FileType::from_raw_mode(status.st_mode) == FileType::Directory;
        // A file with a second name may be a hard link to one of root's own.
        if status.st_uid == 0 && (is_folder || status.st_nlink == 1) {
            chownat(folder, name, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW)?;
        }
        if is_folder && depth < MAX_DEPTH {
            let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let inner = openat(folder, name, flags, Mode::empty())?;
            give_entries(inner.as_fd(), user, group, depth + 1)?;
        }
    }
    Ok(())
}
