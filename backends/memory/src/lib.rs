//! The in-memory backend of sealkv: a persistent ordered map per column.
//!
//! Nothing outlives the handle, and nothing bounds the memory that the data takes. A snapshot
//! costs one reference count, and later commits copy only the tree nodes that they change.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use rpds::RedBlackTreeMapSync;
use sealkv_backend::{
    Backend, Batch, Cursor, Direction, Durability, Error, KeyRange, Result, Snapshot,
};

type Column = RedBlackTreeMapSync<Vec<u8>, Vec<u8>>;
/// The columns by name. A column is removed when its last entry is.
type Columns = BTreeMap<String, Column>;

/// A [`Backend`] that keeps everything in memory.
pub struct Memory {
    /// `None` once closed.
    contents: Mutex<Option<Contents>>,
}

#[derive(Default)]
struct Contents {
    columns: Arc<Columns>,
    /// The bytes of all keys and values.
    size_bytes: u64,
}

impl Memory {
    /// An empty backend.
    pub fn new() -> Self {
        Self { contents: Mutex::new(Some(Contents::default())) }
    }

    fn lock(&self) -> MutexGuard<'_, Option<Contents>> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_contents<T>(&self, call: impl FnOnce(&mut Contents) -> T) -> Result<T> {
        let mut contents = self.lock();
        let contents = contents.as_mut().ok_or(Error::Closed)?;
        Ok(call(contents))
    }

    fn check_open(&self) -> Result<()> {
        self.with_contents(|_| ())
    }
}

impl Default for Memory {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Memory").field("size_bytes", &self.size_bytes()).finish()
    }
}

impl Backend for Memory {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        let columns = self.with_contents(|contents| Arc::clone(&contents.columns))?;
        Ok(Box::new(MemorySnapshot { columns }))
    }

    fn commit(&self, batch: Batch, _: Durability) -> Result<()> {
        self.with_contents(|contents| contents.apply(batch))
    }

    fn flush(&self) -> Result<()> {
        self.check_open()
    }

    fn compact(&self) -> Result<()> {
        self.check_open()
    }

    fn close(&self) -> Result<()> {
        *self.lock() = None;
        Ok(())
    }

    fn size_bytes(&self) -> Result<u64> {
        self.with_contents(|contents| contents.size_bytes)
    }

    fn is_persistent(&self) -> bool {
        false
    }
}

impl Contents {
    fn apply(&mut self, batch: Batch) {
        let columns = Arc::make_mut(&mut self.columns);
        for (name, writes) in batch.into_columns() {
            let mut column = columns.remove(&name).unwrap_or_default();
            for (key, value) in writes {
                let entry_bytes = |value: &Vec<u8>| (key.len() + value.len()) as u64;
                self.size_bytes -= column.get(&key).map_or(0, entry_bytes);
                self.size_bytes += value.as_ref().map_or(0, entry_bytes);
                match value {
                    Some(value) => column.insert_mut(key, value),
                    None => {
                        column.remove_mut(&key);
                    }
                }
            }
            if !column.is_empty() {
                columns.insert(name, column);
            }
        }
    }
}

struct MemorySnapshot {
    columns: Arc<Columns>,
}

impl Snapshot for MemorySnapshot {
    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.columns.get(column).and_then(|column| column.get(key)).cloned())
    }

    fn scan(
        &self,
        column: &str,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<Box<dyn Cursor + '_>> {
        // The cursor outlives `range`, so it needs bounds of its own.
        let (start, end) = range.bounds();
        let bounds = (start.map(<[u8]>::to_vec), end.map(<[u8]>::to_vec));
        let entries = self.columns.get(column).map(|column| column.range::<Vec<u8>, _>(bounds));
        let entries = entries.into_iter().flatten();
        Ok(Box::new(MemoryCursor(match direction {
            Direction::Forward => Box::new(entries),
            Direction::Backward => Box::new(entries.rev()),
        })))
    }

    fn columns(&self) -> Result<Vec<String>> {
        Ok(self.columns.keys().cloned().collect())
    }
}

struct MemoryCursor<'a>(Box<dyn Iterator<Item = (&'a Vec<u8>, &'a Vec<u8>)> + 'a>);

impl Cursor for MemoryCursor<'_> {
    fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        Ok(self.0.next().map(|(key, value)| (&key[..], &value[..])))
    }
}
