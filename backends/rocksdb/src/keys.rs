//! All columns share one column family: a stored key is the column's name, a zero, and the key.
//!
//! A family per column would need a write buffer per column, too many for a small budget.

const SEPARATOR: u8 = 0;

pub(crate) fn encode(column: &str, key: &[u8]) -> Vec<u8> {
    let mut stored = Vec::with_capacity(prefix_len(column) + key.len());
    encode_into(&mut stored, column, key);
    stored
}

/// Like `encode`, but reuses the buffer `stored`.
pub(crate) fn encode_into(stored: &mut Vec<u8>, column: &str, key: &[u8]) {
    stored.clear();
    stored.extend_from_slice(column.as_bytes());
    stored.push(SEPARATOR);
    stored.extend_from_slice(key);
}

pub(crate) fn prefix_len(column: &str) -> usize {
    column.len() + 1
}

/// A bound above all of the column's keys, and below those of the next column.
pub(crate) fn end_of(column: &str) -> Vec<u8> {
    [column.as_bytes(), &[SEPARATOR + 1]].concat()
}

/// The column of a stored key, or `None` if this crate did not write the key.
pub(crate) fn column_of(stored: &[u8]) -> Option<&str> {
    let end = stored.iter().position(|&byte| byte == SEPARATOR)?;
    str::from_utf8(&stored[..end]).ok()
}
