//! How columns share one tree, which lets a plain sled batch be atomic across them.
//!
//! A stored key is the column's name, a zero byte, and the key with 0xFE and 0xFF escaped.
//!
//! The escape keeps 0xFF out of the tree. To step back from a page, sled guesses the key before it
//! by appending four 0xFF bytes. If pages of real keys lie above that guess, it spins and panics.

use std::ops::Bound;

use sealkv_backend::{Error, KeyRange, Result};

const SEPARATOR: u8 = 0;
/// Followed by 0 for 0xFE or by 1 for 0xFF, which preserves the order.
const ESCAPE: u8 = 0xfe;

/// The key of the row that holds the last commit's number and the digest of all other rows. It
/// sorts before every column.
pub(crate) const LAST_COMMIT: &[u8] = &[SEPARATOR];

pub(crate) fn encode(column: &str, key: &[u8]) -> Vec<u8> {
    let mut stored = Vec::with_capacity(column.len() + key.len() + 4);
    stored.extend_from_slice(column.as_bytes());
    stored.push(SEPARATOR);
    for &byte in key {
        match byte.checked_sub(ESCAPE) {
            Some(excess) => stored.extend([ESCAPE, excess]),
            None => stored.push(byte),
        }
    }
    stored
}

/// Returns the column of a stored key, and replaces the contents of `key` with the rest.
pub(crate) fn decode<'a>(stored: &'a [u8], key: &mut Vec<u8>) -> Result<&'a str> {
    let malformed = || Error::Corrupt("a key is malformed".into());
    let end = stored.iter().position(|&byte| byte == SEPARATOR).ok_or_else(malformed)?;
    let mut bytes = stored[end + 1..].iter();
    key.clear();
    while let Some(&byte) = bytes.next() {
        let excess = if byte == ESCAPE { *bytes.next().ok_or_else(malformed)? } else { 0 };
        key.push(byte.checked_add(excess).ok_or_else(malformed)?);
    }
    str::from_utf8(&stored[..end]).map_err(|_| malformed())
}

/// The stored keys of `range` in `column`.
pub(crate) fn encode_range(column: &str, range: &KeyRange) -> KeyRange {
    let (start, end) = range.bounds();
    let stored = KeyRange::prefix(&encode(column, &[]));
    let stored = match start {
        Bound::Included(key) => stored.from(&encode(column, key)),
        Bound::Excluded(key) => stored.after(&encode(column, key)),
        Bound::Unbounded => stored,
    };
    match end {
        Bound::Included(key) => stored.through(&encode(column, key)),
        Bound::Excluded(key) => stored.before(&encode(column, key)),
        Bound::Unbounded => stored,
    }
}

/// The stored keys of every column that sorts after `column`.
pub(crate) fn columns_after(column: &str) -> KeyRange {
    KeyRange::all().from(&[column.as_bytes(), &[SEPARATOR + 1]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn malformed_keys_are_reported() {
        for stored in [&b"no separator"[..], b"a\0\xfe", b"a\0\xfe\x02", b"\x80\0key"] {
            assert!(matches!(decode(stored, &mut Vec::new()), Err(Error::Corrupt(_))));
        }
    }
}
