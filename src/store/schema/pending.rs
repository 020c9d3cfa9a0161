//! The column `pending`: the parts of blobs that are not complete yet. No reader sees them.
//!
//! A row's key is the blob's path, a zero, and the numbers of [`Record::generation`]. So the rows
//! of one blob lie together, with its generations in the order of their rank.

use sealkv_backend::KeyRange;

use super::column;
use crate::{
    Result,
    db::{Decoded, Rows},
    record::{
        BlobPart, Hash, Record, Shape, Timestamp,
        codec::{Put, Reader},
    },
};

/// A manifest or a chunk that waits for the rest of its generation.
#[derive(Clone, Debug)]
pub struct PendingPart {
    pub record: Record,
    /// When it is dropped if the others have not come.
    pub until: Timestamp,
    pub is_from_peer: bool,
}

impl PendingPart {
    pub fn get(rows: &Rows, row_key: &[u8]) -> Result<Option<Self>> {
        rows.get(column::PENDING, row_key, Self::read)
    }

    pub fn put(&self, rows: &mut Rows, row_key: &[u8]) {
        let mut row = Vec::new();
        row.put_u64(self.until.0).put([u8::from(self.is_from_peer)]).put(self.record.as_bytes());
        rows.writes.put(column::PENDING, row_key, row);
    }

    pub fn read(row: &mut Reader<'_>) -> Decoded<Self> {
        let until = Timestamp(row.u64()?);
        let is_from_peer = row.u8()? != 0;
        Ok(Self { record: Record::read(row)?, until, is_from_peer })
    }
}

/// The common start of the row keys of those generations of a blob whose first numbers are
/// `numbers`. With no numbers, it matches all of the blob's rows.
pub fn prefix(path: &str, numbers: &[u64]) -> Vec<u8> {
    let mut key = [path.as_bytes(), &[0]].concat();
    key.extend(numbers.iter().flat_map(|number| number.to_be_bytes()));
    key
}

pub fn manifest_key(path: &str, generation: [u64; 4]) -> Vec<u8> {
    prefix(path, &generation)
}

/// A chunk's key ends in its value's hash, so that a wrong chunk cannot take the right one's row.
pub fn chunk_key(path: &str, generation: [u64; 4], index: u32, value: Hash) -> Vec<u8> {
    let mut key = prefix(path, &generation);
    key.put(index.to_be_bytes()).put(value);
    key
}

/// The key of the row in which `record` would wait, if it is a part of a blob.
pub fn key_of(record: &Record) -> Option<Vec<u8>> {
    let Ok(Shape::Blob { path, part, .. }) = record.shape() else { return None };
    Some(match part {
        BlobPart::Manifest => manifest_key(path, record.generation()),
        BlobPart::Chunk(index) => {
            chunk_key(path, record.generation(), index, Hash::of(record.value()))
        }
    })
}

/// The greatest seq among the pending generations of the blob at `path`.
pub fn greatest_seq(rows: &Rows, path: &str) -> Result<Option<u64>> {
    let blob = prefix(path, &[]);
    let seqs = rows.scan(column::PENDING, vec![KeyRange::prefix(&blob)], |key, _| {
        Ok(Some(u64::from_be_bytes(Reader(&key[blob.len()..]).array()?)))
    });
    seqs.last().transpose()
}
