use std::collections::BTreeMap;

use crate::KeyRange;

/// A key with its new value, or with `None` if it is to be deleted.
pub type Write = (Vec<u8>, Option<Vec<u8>>);

type Writes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

/// Writes to any columns, to be committed together. The last write to a key wins.
///
/// Writes are kept sorted, so a backend visits each of its pages once.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    columns: BTreeMap<String, Writes>,
    size_bytes: usize,
}

impl Batch {
    /// What the map and the allocator spend on one write, besides its bytes.
    const WRITE_OVERHEAD_BYTES: usize = 96;

    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets `key` to `value`.
    pub fn put(&mut self, column: &str, key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) {
        self.write(column, key.into(), Some(value.into()));
    }

    /// Removes `key`, if it exists.
    pub fn delete(&mut self, column: &str, key: impl Into<Vec<u8>>) {
        self.write(column, key.into(), None);
    }

    /// The batch's write to `key`: `None` if it has none, `Some(None)` for a delete, or else the
    /// new value.
    pub fn get(&self, column: &str, key: &[u8]) -> Option<Option<&[u8]>> {
        self.columns.get(column)?.get(key).map(Option::as_deref)
    }

    /// The writes to the keys in `range`, in key order.
    pub fn range<'a>(
        &'a self,
        column: &str,
        range: &'a KeyRange,
    ) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + use<'a> {
        let writes = self.columns.get(column).into_iter();
        writes
            .flat_map(|writes| writes.range::<[u8], _>(range.bounds()))
            .map(|(key, value)| (&key[..], value.as_deref()))
    }

    /// The names of the columns that the batch writes to, in ascending order.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.columns.keys().map(String::as_str)
    }

    /// Each write as its column, key and value, in the order of columns and keys.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8], Option<&[u8]>)> {
        self.columns.iter().flat_map(|(column, writes)| {
            writes.iter().map(move |(key, value)| (&column[..], &key[..], value.as_deref()))
        })
    }

    /// Whether the batch has no writes.
    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    /// An upper estimate of the memory that the batch holds.
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// Yields each column's name with its writes, both in ascending order.
    pub fn into_columns(self) -> impl Iterator<Item = (String, impl Iterator<Item = Write>)> {
        self.columns.into_iter().map(|(name, writes)| (name, writes.into_iter()))
    }

    /// Sets `key` to `value`, or with `None` removes it.
    pub fn write(&mut self, column: &str, key: Vec<u8>, value: Option<Vec<u8>>) {
        self.size_bytes +=
            Self::WRITE_OVERHEAD_BYTES + key.len() + value.as_ref().map_or(0, Vec::len);
        // `entry` would copy the name of the column for every write.
        if let Some(writes) = self.columns.get_mut(column) {
            writes.insert(key, value);
        } else {
            self.columns.insert(column.to_owned(), Writes::from([(key, value)]));
        }
    }
}
