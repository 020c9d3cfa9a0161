//! Putting a database that was built on the side in the place of the directory's own.
//!
//! The caller holds the lock. Each way has one step that decides, so a crash leaves either the
//! old database in use or the new one, whole.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::{DataDir, sync_parent, unusable};
use crate::{BackupProblem, DirectoryProblem, Network, Result, store::BackendKind};

const INCOMING: &str = "new";
pub(super) const OUTGOING: &str = "old";

/// A database that is being built. Dropping it removes what has not been put in place.
pub(in crate::store) struct Incoming {
    pub path: PathBuf,
}

impl DataDir {
    pub(in crate::store) fn incoming(&self) -> Incoming {
        Incoming { path: self.database_path(INCOMING) }
    }

    /// Refuses a directory that opening would only make.
    pub(in crate::store) fn require_database(&self) -> Result<()> {
        if self.has_database() { Ok(()) } else { Err(self.problem(DirectoryProblem::Empty)) }
    }

    /// Refuses a directory that has a database, or is meant for another network than a backup's.
    pub(in crate::store) fn make_way_for(&mut self, found: Network) -> Result<()> {
        let wanted = *self.marker.network.get_or_insert(found);
        if self.has_database() {
            Err(self.problem(DirectoryProblem::Occupied))
        } else if found != wanted {
            Err(BackupProblem::Network { found, wanted }.into())
        } else {
            Ok(())
        }
    }

    /// Makes `incoming` the first database of the directory. The rename decides.
    pub(in crate::store) fn adopt(&mut self, incoming: Incoming) -> Result<()> {
        self.fix_marker()?;
        rename(&incoming.path, &self.database_path(self.backend()))
    }

    /// Replaces the closed database with `incoming`, which is of the backend `kind`.
    pub(in crate::store) fn switch(&mut self, incoming: Incoming, kind: BackendKind) -> Result<()> {
        let (old, new) = (self.database_path(self.backend()), self.database_path(kind));
        let outgoing = self.database_path(OUTGOING);
        if kind == self.backend() {
            // No portable rename replaces a directory. The second of these decides.
            rename(&old, &outgoing)?;
            rename(&incoming.path, &new)?;
        } else {
            // Here the marker decides. An interrupted migration may have left its copy.
            remove(&new)?;
            rename(&incoming.path, &new)?;
            self.marker.backend = Some(kind.to_string());
            self.write_marker()?;
            rename(&old, &outgoing)?;
        }
        remove(&outgoing)
    }

    /// Undoes a replacement that was not decided, and finishes one that was.
    pub(super) fn tidy(&self) -> Result<()> {
        let (current, outgoing) =
            (self.database_path(self.backend()), self.database_path(OUTGOING));
        if outgoing.exists() && !current.try_exists()? {
            rename(&outgoing, &current)?;
        }
        remove(&outgoing)?;
        remove(&self.database_path(INCOMING))
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        if let Err(error) = remove(&self.path) {
            log::warn!("{error}");
        }
    }
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).and_then(|()| sync_parent(to)).map_err(|cause| unusable(to, cause))
}

/// Removes a file or a directory, if it is there.
fn remove(path: &Path) -> Result<()> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(unusable(path, cause)),
        _ => Ok(()),
    }
}
