//! Each column is one redb table, from bytes to bytes.

use std::ops::Bound;

use redb::{ReadableTable, TableDefinition};
use sealkv_backend::Write;

pub(crate) type Bytes = &'static [u8];

pub(crate) fn definition(column: &str) -> TableDefinition<'_, Bytes, Bytes> {
    TableDefinition::new(column)
}

/// Applies sorted writes. Those past the table's last key take redb's faster append path.
pub(crate) fn apply(
    table: &mut redb::Table<'_, Bytes, Bytes>,
    writes: impl Iterator<Item = Write>,
) -> Result<(), redb::Error> {
    let last = table.last()?.map(|(key, _)| key.value().to_vec());
    let mut writes = writes.peekable();
    while let Some((key, value)) = writes.next_if(|(key, _)| Some(key) <= last.as_ref()) {
        match value {
            Some(value) => table.insert(&key[..], &value[..])?,
            None => table.remove(&key[..])?,
        };
    }
    if writes.peek().is_some() {
        let mut end = table.upper_bound_mut(Bound::<&[u8]>::Unbounded)?;
        for (key, value) in writes {
            if let Some(value) = value {
                end.insert_before(&key[..], &value[..])?;
            }
        }
        end.close()?;
    }
    Ok(())
}
