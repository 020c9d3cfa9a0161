//! Putting a database that was built on the side in the place of the directory's own.
//!
//! The caller holds the directory's lock. One atomic step decides each replacement, so a crash
//! leaves either the old database in use or the new one, whole.

use std::path::{Path, PathBuf};

use super::{
    data_dir::DataDir,
    files::{remove, rename},
    own_files::{self, INCOMING, OUTGOING},
};
use crate::{Result, db::kind::BackendKind};

/// A database that is being built. Dropping it removes what has not been put in place.
pub(crate) struct Replacement {
    path: PathBuf,
}

impl Replacement {
    pub fn begin(directory: &DataDir) -> Self {
        Self { path: directory.database_path(INCOMING) }
    }

    /// Where to build it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Puts it into a directory that has no database. The rename is the deciding step.
    pub fn become_first_database(self, directory: &mut DataDir) -> Result<()> {
        own_files::restrict_to_owner(directory.path());
        directory.fix_marker()?;
        remove_journal(directory)?;
        rename(&self.path, &directory.database_path(directory.backend()))
    }

    /// Puts it in the place of the directory's closed database. `kind` is its own backend.
    pub fn replace_database(self, directory: &mut DataDir, kind: BackendKind) -> Result<()> {
        own_files::restrict_to_owner(directory.path());
        let old = directory.database_path(directory.backend());
        let new = directory.database_path(kind);
        let outgoing = directory.database_path(OUTGOING);
        if kind == directory.backend() {
            // No portable rename replaces a folder, so it takes two.
            // The second is the deciding step.
            rename(&old, &outgoing)?;
            rename(&self.path, &new)?;
        } else {
            // An interrupted migration may have left its copy under the new name.
            remove(&new)?;
            rename(&self.path, &new)?;
            // Writing the marker is the deciding step.
            directory.set_backend(kind)?;
            rename(&old, &outgoing)?;
        }
        remove(&outgoing)?;
        remove_journal(directory)
    }
}

/// A database is built without a write buffer, so any journal is that of an earlier one. Should a
/// crash leave it, it is never read.
#[cfg_attr(not(feature = "redb"), expect(unused_variables, reason = "only redb has a journal"))]
fn remove_journal(directory: &DataDir) -> Result<()> {
    #[cfg(feature = "redb")]
    for name in sealkv_buffered::JOURNAL_NAMES {
        remove(&directory.path().join(name))?;
    }
    Ok(())
}

impl Drop for Replacement {
    fn drop(&mut self) {
        if let Err(error) = remove(&self.path) {
            log::warn!("{error}");
        }
    }
}
