//! Compacting a database, and moving it to another backend.

use std::path::Path;

use sealkv_backend::{Direction, KeyRange, Snapshot};
use serde::Serialize;

use super::{
    BackendKind, DataDir, Options, Store,
    copy::{self, Contents, Loader, Progress},
    directory::Incoming,
};
use crate::{Error, Result};

/// What even an empty database may take.
const SLACK_BYTES: u64 = 1 << 20;

/// The size of a database's files around a compaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Compacted {
    /// Before it.
    pub bytes_before: u64,
    /// After it.
    pub bytes_after: u64,
}

/// What a migration did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Migrated {
    /// The backend that was left.
    pub from: BackendKind,
    /// The one now in use.
    pub to: BackendKind,
    /// What was copied and compared.
    #[serde(flatten)]
    pub contents: Contents,
    /// The size of the old database's files.
    pub bytes_before: u64,
    /// The size of the new one's.
    pub bytes_after: u64,
}

/// A closed copy of a database, which was read back and found equal.
struct Duplicate {
    incoming: Incoming,
    contents: Contents,
    size_bytes: u64,
}

impl Store {
    /// Gives back the space that the backend can free in place. Writes wait meanwhile, and the
    /// backend may refuse while a [`View`](super::View) is alive.
    pub fn compact(&self) -> Result<Compacted> {
        let database = &self.0.database;
        let bytes_before = database.backend.size_bytes()?;
        database.compact()?;
        Ok(Compacted { bytes_before, bytes_after: database.backend.size_bytes()? })
    }

    fn duplicate(
        &self,
        directory: &DataDir,
        kind: BackendKind,
        progress: Progress<'_>,
    ) -> Result<Duplicate> {
        let (open, budget) = (directory.opener(kind)?, self.budget());
        let (source, incoming) = (self.0.database.read()?, directory.incoming());
        // No record is on its way to a commit, so the queue's share has room for a second cache.
        let target = open(&incoming.path, budget.cache)?;
        let mut loader = Loader::new(&*target, budget);
        let contents = copy::each_row(source.snapshot(), progress, |column, key, value| {
            loader.write(column, key, Some(value))
        })?;
        loader.sync()?;
        target.compact()?;
        target.close()?;

        // Opened anew, so that what is compared comes from the files.
        let target = open(&incoming.path, budget.cache)?;
        compare(source.snapshot(), &*target.snapshot()?, progress)?;
        let size_bytes = target.size_bytes()?;
        target.close()?;
        Ok(Duplicate { incoming, contents, size_bytes })
    }

    fn switch(self, mut directory: DataDir, copy: Duplicate, kind: BackendKind) -> Result<()> {
        // The backend alone, since the directory must stay locked.
        self.0.database.backend.close()?;
        directory.switch(copy.incoming, kind)
    }
}

impl Options {
    /// Compacts the database in the directory at `path`, which nothing else may have open.
    ///
    /// If its files are then still over twice the size of its rows, as on a backend that cannot
    /// shrink in place, it is rewritten. `progress` is as for [`migrate`](Self::migrate).
    pub fn compact(
        self,
        path: impl AsRef<Path>,
        mut progress: impl FnMut(u64) -> Result<()>,
    ) -> Result<Compacted> {
        let directory = self.existing(path)?;
        let (store, kind) = (self.open(directory.path())?, directory.backend());
        let mut sizes = store.compact()?;
        let rows = store.0.database.read()?;
        let held = copy::each_row(rows.snapshot(), &mut progress, |_, _, _| Ok(()))?;
        drop(rows);
        if sizes.bytes_after > 2 * held.bytes + SLACK_BYTES {
            let copy = store.duplicate(&directory, kind, &mut progress)?;
            if copy.size_bytes < sizes.bytes_after {
                sizes.bytes_after = copy.size_bytes;
                return store.switch(directory, copy, kind).map(|()| sizes);
            }
        }
        store.close().map(|()| sizes)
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
        let directory = self.existing(path)?;
        let from = directory.backend();
        if from == to {
            return Err(Error::Settings(format!("the directory uses the {to} backend already")));
        }
        let store = self.open(directory.path())?;
        let bytes_before = store.0.database.backend.size_bytes()?;
        let copy = store.duplicate(&directory, to, &mut progress)?;
        let Duplicate { contents, size_bytes: bytes_after, .. } = copy;
        store.switch(directory, copy, to)?;
        Ok(Migrated { from, to, contents, bytes_before, bytes_after })
    }

    /// The directory at `path`, if it has a database.
    pub(super) fn existing(&self, path: impl AsRef<Path>) -> Result<DataDir> {
        let directory = DataDir::inspect(path, self.backend, self.network)?;
        directory.require_database().map(|()| directory)
    }
}

impl BackendKind {
    pub(super) fn require_files(self) -> Result<()> {
        if self == Self::Memory {
            let loss = "the memory backend has no files, so it would lose everything at once";
            return Err(Error::Settings(loss.into()));
        }
        Ok(())
    }
}

fn compare(original: &dyn Snapshot, copy: &dyn Snapshot, progress: Progress<'_>) -> Result<()> {
    let differs = |place: String| {
        Err(sealkv_backend::Error::Corrupt(format!("the copy differs {place}")).into())
    };
    let columns = original.columns()?;
    if columns != copy.columns()? {
        return differs("in its columns".into());
    }
    for column in columns {
        let mut copied = copy.scan(&column, &KeyRange::all(), Direction::Forward)?;
        copy::each_row_of(original, &column, progress, |key, value| {
            if copied.next()? == Some((key, value)) {
                return Ok(());
            }
            differs(format!("in {column} at {}", key.escape_ascii()))
        })?;
        if copied.next()?.is_some() {
            return differs(format!("at the end of {column}"));
        }
    }
    Ok(())
}

#[cfg(all(test, feature = "memory"))]
mod tests {
    use sealkv_backend::{Backend, Batch, Durability, Snapshot};

    fn holding(rows: &[[&str; 3]]) -> Box<dyn Snapshot> {
        let (backend, mut batch) = (sealkv_memory::Memory::new(), Batch::new());
        rows.iter().for_each(|&[column, key, value]| batch.put(column, key, value));
        backend.commit(batch, Durability::Synced).unwrap();
        backend.snapshot().unwrap()
    }

    #[test]
    fn a_copy_that_differs_in_any_way_is_noticed() {
        let [first, second] = [["a", "1", "x"], ["a", "2", "y"]];
        let original = holding(&[first, second]);
        let compare = |rows| super::compare(&*original, &*holding(rows), &mut |_| Ok(()));
        let faulty = [
            vec![first],
            vec![first, ["a", "2", "z"]],
            vec![first, second, ["a", "3", ""]],
            vec![first, second, ["b", "", ""]],
        ];
        let same = [first, second];
        compare(&same).unwrap();
        for rows in &faulty {
            assert!(compare(rows).unwrap_err().to_string().contains("the copy differs"));
        }
    }
}
