//! Compacting a database, and moving it to another backend.

use sealkv_backend::{Backend, Direction, KeyRange, Snapshot};
use serde::Serialize;

use super::{
    budget::Budget,
    copy::{self, Contents, Loader, Progress},
    database::Database,
    directory::{DataDir, Replacement},
    kind::BackendKind,
};
use crate::{Error, Result};

/// The room that even an empty database may take.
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
    replacement: Replacement,
    kind: BackendKind,
    contents: Contents,
    size_bytes: u64,
}

/// Gives back the space that the backend can free in place.
pub(crate) fn compact_in_place(database: &Database) -> Result<Compacted> {
    let bytes_before = database.size_bytes()?;
    database.compact()?;
    Ok(Compacted { bytes_before, bytes_after: database.size_bytes()? })
}

/// Compacts and closes the database of `directory`. It is rewritten if its files are still over
/// twice the size of its rows.
pub(crate) fn compact(
    database: &Database,
    directory: DataDir,
    budget: Budget,
    progress: Progress<'_>,
) -> Result<Compacted> {
    let sizes = compact_in_place(database)?;
    let contents = copy::each_row(&*database.snapshot()?, progress, |_, _, _| Ok(()))?;
    if sizes.bytes_after > 2 * contents.bytes + SLACK_BYTES {
        let copy = Duplicate::make(database, &directory, directory.backend(), budget, progress)?;
        let bytes_after = copy.size_bytes;
        if bytes_after < sizes.bytes_after {
            copy.replace(database, directory)?;
            return Ok(Compacted { bytes_after, ..sizes });
        }
    }
    database.close()?;
    Ok(sizes)
}

/// Moves the database of `directory` to the backend `to`, and closes it.
pub(crate) fn migrate(
    database: &Database,
    directory: DataDir,
    to: BackendKind,
    budget: Budget,
    progress: Progress<'_>,
) -> Result<Migrated> {
    let from = directory.backend();
    let bytes_before = database.size_bytes()?;
    let copy = Duplicate::make(database, &directory, to, budget, progress)?;
    let Duplicate { contents, size_bytes: bytes_after, .. } = copy;
    copy.replace(database, directory)?;
    Ok(Migrated { from, to, contents, bytes_before, bytes_after })
}

impl Duplicate {
    fn make(
        database: &Database,
        directory: &DataDir,
        kind: BackendKind,
        budget: Budget,
        progress: Progress<'_>,
    ) -> Result<Self> {
        let open = directory.opener(kind)?;
        let source = database.snapshot()?;
        let replacement = Replacement::begin(directory);
        // No record is on its way to a commit, so the queue's share has room for a second cache.
        let target = open(replacement.path(), budget.cache)?;
        let mut loader = Loader::new(&*target, budget);
        let contents = copy::each_row(&*source, progress, |column, key, value| {
            loader.write(column, key, Some(value))
        })?;
        loader.sync()?;
        target.compact()?;
        target.close()?;

        // The copy is opened anew, so that what is compared comes from its files.
        let target = open(replacement.path(), budget.cache)?;
        compare(&*source, &*target.snapshot()?, progress)?;
        let size_bytes = target.size_bytes()?;
        target.close()?;
        Ok(Self { replacement, kind, contents, size_bytes })
    }

    fn replace(self, original: &Database, mut directory: DataDir) -> Result<()> {
        let _lock = original.close_but_stay_locked()?;
        self.replacement.replace_database(&mut directory, self.kind)
    }
}

fn compare(original: &dyn Snapshot, copy: &dyn Snapshot, progress: Progress<'_>) -> Result<()> {
    let columns = original.columns()?;
    if columns != copy.columns()? {
        return Err(differs("in its columns"));
    }
    for column in columns {
        let mut copied = copy.scan(&column, &KeyRange::all(), Direction::Forward)?;
        copy::each_row_of(original, &column, progress, |key, value| {
            if copied.next()? != Some((key, value)) {
                return Err(differs(&format!("in {column} at {}", key.escape_ascii())));
            }
            Ok(())
        })?;
        if copied.next()?.is_some() {
            return Err(differs(&format!("at the end of {column}")));
        }
    }
    Ok(())
}

fn differs(place: &str) -> Error {
    sealkv_backend::Error::Corrupt(format!("the copy differs {place}")).into()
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
