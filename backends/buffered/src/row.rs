//! Rows of all columns in one order, and the reading of stored bytes.
//!
//! A *full key* is a column's name, a zero byte and a key. No name holds a zero, so full keys sort
//! by column and then by key.

use std::ops::Bound;

use sealkv_backend::{Error, KeyRange, Result};

/// A write under its full key. Its buffers are reused from one row to the next.
#[derive(Debug, Default)]
pub(crate) struct Row {
    pub key: Vec<u8>,
    value: Vec<u8>,
    is_delete: bool,
}

impl Row {
    /// `None` for a delete.
    pub fn value(&self) -> Option<&[u8]> {
        (!self.is_delete).then_some(&self.value)
    }

    /// Sets the key to `key_parts` joined.
    pub fn set(&mut self, key_parts: &[&[u8]], value: Option<&[u8]>) {
        self.key.clear();
        for part in key_parts {
            self.key.extend_from_slice(part);
        }
        self.value.clear();
        self.value.extend_from_slice(value.unwrap_or_default());
        self.is_delete = value.is_none();
    }
}

pub(crate) fn full_key(column: &str, key: &[u8]) -> Vec<u8> {
    [column.as_bytes(), &[0], key].concat()
}

/// The column and the key in a full key.
pub(crate) fn split(full_key: &[u8]) -> Result<(&str, &[u8])> {
    let end = full_key.iter().position(|&byte| byte == 0).ok_or_else(garbled)?;
    let column = str::from_utf8(&full_key[..end]).map_err(|_| garbled())?;
    Ok((column, &full_key[end + 1..]))
}

/// The first key of a range, and the key past its end if it has an end.
pub(crate) fn ends(range: &KeyRange) -> (&[u8], Option<&[u8]>) {
    fn key(bound: Bound<&[u8]>) -> Option<&[u8]> {
        match bound {
            Bound::Included(key) | Bound::Excluded(key) => Some(key),
            Bound::Unbounded => None,
        }
    }
    let (start, end) = range.bounds();
    (key(start).unwrap_or_default(), key(end))
}

/// The keys of `range`, each with `prefix` before it.
pub(crate) fn prefixed(prefix: &[u8], range: &KeyRange) -> KeyRange {
    let (start, end) = ends(range);
    let range = KeyRange::prefix(prefix).from(&[prefix, start].concat());
    match end {
        Some(end) => range.before(&[prefix, end].concat()),
        None => range,
    }
}

/// Takes little-endian numbers and byte strings off the front of a stored value.
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn number(&mut self) -> Result<u64> {
        let (number, rest) = self.0.split_first_chunk().ok_or_else(garbled)?;
        self.0 = rest;
        Ok(u64::from_le_bytes(*number))
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = usize::try_from(self.number()?).map_err(|_| garbled())?;
        let (bytes, rest) = self.0.split_at_checked(length).ok_or_else(garbled)?;
        self.0 = rest;
        Ok(bytes)
    }
}

pub(crate) fn put_number(out: &mut Vec<u8>, number: u64) {
    out.extend_from_slice(&number.to_le_bytes());
}

pub(crate) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

pub(crate) fn garbled() -> Error {
    Error::Corrupt("a row of the write buffer makes no sense".into())
}
