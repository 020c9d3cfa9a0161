//! The digest: a sum of the checksums of all current rows, which each commit stores.
//!
//! When sled replays its log, it skips a damaged stretch in silence and goes on with the next
//! segment. Some pages then lack their newer writes, and only a recount shows it.

use sealkv_backend::{Error, Result};
use sled::Tree;

use crate::{error::convert, keys};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Digest(u64);

impl Digest {
    /// Works out the digest anew, by reading every row.
    pub(crate) fn of(tree: &Tree) -> Result<Self> {
        let mut digest = Self::default();
        for row in tree {
            let (key, stored) = row.map_err(convert)?;
            if key != keys::LAST_COMMIT {
                digest.add(&key, &stored);
            }
        }
        Ok(digest)
    }

    pub(crate) fn decode(stored: &[u8]) -> Result<Self> {
        let Ok(bytes) = stored.try_into() else {
            return Err(Error::Corrupt("the sum of the rows is malformed".into()));
        };
        Ok(Self(u64::from_be_bytes(bytes)))
    }

    pub(crate) fn encode(self) -> [u8; 8] {
        self.0.to_be_bytes()
    }

    pub(crate) fn add(&mut self, key: &[u8], stored: &[u8]) {
        self.0 = self.0.wrapping_add(checksum(key, stored));
    }

    pub(crate) fn remove(&mut self, key: &[u8], stored: &[u8]) {
        self.0 = self.0.wrapping_sub(checksum(key, stored));
    }
}

fn checksum(key: &[u8], stored: &[u8]) -> u64 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(stored);
    hasher.finalize().into()
}
