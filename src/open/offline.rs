//! The work on a data directory that nothing else may have open.

use std::{io::Read, path::Path};

use super::store::Opening;
use crate::{
    Error, Options, Result,
    db::{BackendKind, Budget, Compacted, Contents, DataDir, Migrated, backup, migrate},
    store::{Checked, Damage, FeePolicy, Repair, start},
};

impl Options {
    /// Fills the directory at `path`, which must have no database, from a backup.
    ///
    /// The database appears whole or not at all. With no network set here or in the directory,
    /// it takes the backup's. Watchers of the original get a gap.
    pub fn restore(mut self, path: impl AsRef<Path>, backup: impl Read) -> Result<Contents> {
        if self.read_only {
            return Err(sealkv_backend::Error::ReadOnly.into());
        }
        let budget = Budget::divide(self.memory_bytes)?;
        let directory = DataDir::inspect(path, self.backend, self.network)?;
        backup::restore(directory, backup, budget, |backend, network| {
            // No record is written here, and this is the one fee policy that every network allows.
            self.policy.fees = Some(FeePolicy::Closed);
            self.network = Some(network);
            let store = self.open_backend(backend)?;
            start::restart_feed(&store)?;
            store.close()
        })
    }

    /// Runs [`Store::check`](crate::Store::check) on the directory at `path`,
    /// even if its rows are too damaged for [`open`](Self::open).
    pub fn check(
        self,
        path: impl AsRef<Path>,
        repair: Repair,
        on_damage: impl FnMut(Damage<'_>),
        progress: impl FnMut(u64) -> Result<()>,
    ) -> Result<Checked> {
        self.existing_directory(&path)?;
        let opening = Opening::begin(&self, path.as_ref())?;
        let database = opening.open_database()?;
        let store = opening.assemble(self, database)?;
        start::start_for_check(&store, repair)?;
        let checked = store.check(repair, on_damage, progress)?;
        store.close()?;
        Ok(checked)
    }

    /// Compacts the database in the directory at `path`, which nothing else may have open.
    ///
    /// If its files are then still over twice the size of its rows, as on a backend that cannot
    /// shrink in place, it is rewritten. `progress` is as for [`migrate`](Self::migrate).
    pub fn compact(
        self,
        path: impl AsRef<Path>,
        mut progress: impl FnMut(u64) -> Result<()>,
    ) -> Result<Compacted> {
        let directory = self.existing_directory(path)?;
        let store = self.open(directory.path())?;
        let context = store.context();
        migrate::compact(&context.database, directory, context.budget, &mut progress)
    }

    /// Moves every column of the database in the directory at `path` to the backend `to`.
    ///
    /// The copy is compared with the original before the directory switches to it, and until
    /// then a failure or a crash leaves the original in use. `progress` is told how many more
    /// bytes of rows have been read, and stops the work by failing.
    pub fn migrate(
        self,
        path: impl AsRef<Path>,
        to: BackendKind,
        mut progress: impl FnMut(u64) -> Result<()>,
    ) -> Result<Migrated> {
        to.require_files()?;
        let directory = self.existing_directory(path)?;
        if directory.backend() == to {
            return Err(Error::Settings(format!("the directory uses the {to} backend already")));
        }
        let store = self.open(directory.path())?;
        let context = store.context();
        context.database.check_writable()?;
        migrate::migrate(&context.database, directory, to, context.budget, &mut progress)
    }

    /// The directory at `path`, if it has a database.
    fn existing_directory(&self, path: impl AsRef<Path>) -> Result<DataDir> {
        let directory = DataDir::inspect(path, self.backend, self.network)?;
        directory.require_database()?;
        Ok(directory)
    }
}
