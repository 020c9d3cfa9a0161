//! The in-memory backend of sealkv: a persistent ordered map per column.
//!
//! Nothing outlives the handle, and nothing bounds the memory that the data takes. A snapshot
//! costs one reference count, and later commits copy only the tree nodes that they change.

mod snapshot;

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use rpds::RedBlackTreeMapSync;
use sealkv_backend::{Backend, Batch, Durability, Error, Result, Snapshot};

use snapshot::MemorySnapshot;

type Column = RedBlackTreeMapSync<Vec<u8>, Vec<u8>>;
/// Holds no empty column.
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

    fn with<T>(&self, call: impl FnOnce(&mut Contents) -> T) -> Result<T> {
        self.lock().as_mut().map(call).ok_or(Error::Closed)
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
        let columns = self.with(|contents| Arc::clone(&contents.columns))?;
        Ok(Box::new(MemorySnapshot { columns }))
    }

    fn commit(&self, batch: Batch, _: Durability) -> Result<()> {
        self.with(|contents| contents.apply(batch))
    }

    fn flush(&self) -> Result<()> {
        self.with(|_| ())
    }

    fn compact(&self) -> Result<()> {
        self.with(|_| ())
    }

    fn close(&self) -> Result<()> {
        *self.lock() = None;
        Ok(())
    }

    fn size_bytes(&self) -> Result<u64> {
        self.with(|contents| contents.size_bytes)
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
                    None => drop(column.remove_mut(&key)),
                }
            }
            if !column.is_empty() {
                columns.insert(name, column);
            }
        }
    }
}
