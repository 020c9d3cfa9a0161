//! Which files of a data directory are sealkv's own, and keeping them from other users.

use std::{fs, path::Path};

use strum::VariantNames;

use super::{
    files::unusable,
    keys::{OwnKey, TOKEN_FILE},
};
use crate::{Result, db::kind::BackendKind};

pub(super) const LOCK_FILE: &str = "lock";
pub(super) const MARKER_FILE: &str = "sealkv.json";
/// Stands for the backend in the name of a database that is being built.
pub(super) const INCOMING: &str = "new";
/// The same for a database that is being replaced.
pub(super) const OUTGOING: &str = "old";
/// The write buffer's files. They are named here too, since a build without redb may find them.
const JOURNAL_FILES: [&str; 2] = ["journal.0", "journal.1"];
const CONFIG_FILE: &str = "sealkv.toml";
/// What the `sealkv` command keeps in a data directory.
const COMMAND_FILES: [&str; 3] = ["device.json", "node.json", CONFIG_FILE];

pub(super) fn names() -> impl Iterator<Item = String> {
    let databases = BackendKind::VARIANTS.iter().chain(&[INCOMING, OUTGOING]);
    let keys = OwnKey::ALL.into_iter().flat_map(|key| [key.secret_file, key.public_file]);
    let others =
        [LOCK_FILE, MARKER_FILE, TOKEN_FILE].into_iter().chain(JOURNAL_FILES).chain(COMMAND_FILES);
    databases.map(|name| format!("data.{name}")).chain(keys.chain(others).map(String::from))
}

/// A link to a disk that is not mounted must not pass for a file or a directory that is yet to be
/// made.
pub(super) fn refuse_broken_links(directory: &Path) -> Result<()> {
    // A trailing slash would make the system follow the link that is to be looked at.
    let directory = directory.components().as_path();
    let above = directory.ancestors().map(Path::to_owned);
    for path in above.chain(names().map(|name| directory.join(name))) {
        if let Ok(target) = fs::read_link(&path)
            && path.try_exists().is_ok_and(|exists| !exists)
        {
            let cause =
                format!("it is a link to {target:?}, which is not there; is its disk mounted?");
            return Err(unusable(&path, cause));
        }
    }
    Ok(())
}

/// Takes the rights of group and others from sealkv's files. It does the same to `directory`,
/// unless that has other uses, as a home directory or `/tmp` has.
///
/// Some file systems have no such rights, so a failure is only logged.
#[cfg(unix)]
pub(super) fn restrict_to_owner(directory: &Path) {
    use std::{fs::File, io, os::unix::fs::PermissionsExt};

    use rustix::fs::{Mode, OFlags};

    const STICKY: u32 = 0o1000;
    const GROUP_AND_OTHERS: u32 = 0o077;

    let is_open = |file: &fs::Metadata| file.permissions().mode() & GROUP_AND_OTHERS != 0;
    let close = |file: File| {
        let mode = file.metadata()?.permissions().mode();
        file.set_permissions(fs::Permissions::from_mode(mode & !GROUP_AND_OTHERS))
    };
    let report = |path: &Path, result: io::Result<()>| match result {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
            log::warn!("{path:?} stays open to other users: {cause}");
        }
        _ => {}
    };

    let own = Vec::from_iter(names());
    // The configuration is skipped, since an administrator may own it and let the service read it.
    for path in own.iter().filter(|name| *name != CONFIG_FILE).map(|name| directory.join(name)) {
        // No link is followed, or root could be led to change any file.
        if path.symlink_metadata().is_ok_and(|file| !file.is_symlink() && is_open(&file)) {
            let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let opened = rustix::fs::open(&path, flags, Mode::empty());
            report(&path, opened.map_err(io::Error::from).and_then(|file| close(file.into())));
        }
    }

    let is_ours = |entry: io::Result<fs::DirEntry>| {
        let name = entry.map(|entry| entry.file_name().display().to_string()).unwrap_or_default();
        own.contains(&name) || name.starts_with(".tmp") || name == "lost+found"
    };
    if directory.metadata().is_ok_and(|it| is_open(&it) && it.permissions().mode() & STICKY == 0)
        && directory.read_dir().is_ok_and(|mut entries| entries.all(is_ours))
    {
        report(directory, File::open(directory).and_then(close));
    }
}

#[cfg(not(unix))]
pub(super) fn restrict_to_owner(_: &Path) {}

#[cfg(all(test, feature = "redb"))]
mod tests {
    #[test]
    fn the_journal_is_known_by_its_names() {
        assert_eq!(super::JOURNAL_FILES, sealkv_buffered::JOURNAL_NAMES);
    }
}
