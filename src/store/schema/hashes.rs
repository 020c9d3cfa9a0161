//! The column `hashes`: from a record's hash to its key.
//!
//! A row's key is the start of the hash and then the record's key. It has no value.

use sealkv_backend::KeyRange;

use super::column;
use crate::{Result, db::Rows, record::Hash};

/// The part of a record hash that the index keeps.
pub type ShortHash = [u8; 8];

pub fn shorten(hash: Hash) -> ShortHash {
    *hash.as_bytes().first_chunk().expect("a hash is longer than its short form")
}

pub fn row_key(hash: ShortHash, key: &[u8]) -> Vec<u8> {
    [&hash, key].concat()
}

/// The keys whose records may have `hash`.
pub fn candidates(rows: &Rows, hash: Hash) -> impl Iterator<Item = Result<Vec<u8>>> {
    rows.scan(column::HASHES, vec![KeyRange::prefix(&shorten(hash))], |row_key, _| {
        Ok(row_key.get(size_of::<ShortHash>()..).map(<[u8]>::to_vec))
    })
}
