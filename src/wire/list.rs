//! Lists: a count, then the items.

use crate::record::{
    DecodeError, Record,
    codec::{Put, Reader},
};

/// The most records in a sync page or a data message.
pub const MAX_PAGE_RECORDS: usize = 200;
/// The most items in a list of keys, hashes or inventory.
pub const MAX_LIST_ITEMS: usize = 1024;

pub(super) fn read<'a, T>(
    reader: &mut Reader<'a>,
    limit: usize,
    mut read_item: impl FnMut(&mut Reader<'a>) -> Result<T, DecodeError>,
) -> Result<Vec<T>, DecodeError> {
    // The count is only a claim, so the list grows with the items that are really there.
    let mut items = Vec::new();
    for _ in 0..reader.count(limit)? {
        items.push(read_item(reader)?);
    }
    Ok(items)
}

pub(super) fn write<Out: Put, T>(
    out: &mut Out,
    items: &[T],
    mut write_item: impl for<'a> FnMut(&'a mut Out, &T) -> &'a mut Out,
) {
    out.put_varint(items.len() as u64);
    for item in items {
        write_item(out, item);
    }
}

pub(super) fn read_records(reader: &mut Reader<'_>) -> Result<Vec<Record>, DecodeError> {
    read(reader, MAX_PAGE_RECORDS, Record::read)
}

pub(super) fn write_records(out: &mut impl Put, records: &[Record]) {
    write(out, records, |out, record| out.put(record.as_bytes()));
}
