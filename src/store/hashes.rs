//! The index from record hash to key.
//!
//! Hashes are random, so writing each with its record would dirty a page apiece. They wait in
//! the change log instead, and are folded in as large sorted runs. Look-ups search both.

use std::{collections::BTreeMap, ops::ControlFlow};

use sealkv_backend::KeyRange;

use super::{
    View,
    changes::{ChangeKind, ShortHash, shorten},
    rows::column,
    writer::Writer,
};
use crate::{
    Result,
    record::{Hash, Record},
};

/// The unfolded tail follows the load: long for bulk writes, short when look-ups matter.
const TAIL_PER_CHANGE: u64 = 16;
const TAIL_CHANGES: (u64, u64) = (1024, 1 << 18);
/// What an index row with a typical key takes in a batch.
const ROW_BYTES: u64 = 200;

impl View {
    /// The active record with this record hash.
    pub fn get_by_hash(&self, hash: Hash) -> Result<Option<Record>> {
        let key = self.keys_by_hash(&[hash])?.remove(&hash);
        key.map_or(Ok(None), |key| self.active(&key))
    }

    /// The keys of the active records among `hashes`, in one pass over the tail.
    pub(crate) fn keys_by_hash(&self, hashes: &[Hash]) -> Result<BTreeMap<Hash, Vec<u8>>> {
        let is_at = |key: &[u8], hash| -> Result<bool> {
            Ok(self.active(key)?.is_some_and(|record| record.hash() == hash))
        };
        let (mut found, mut in_tail) = (BTreeMap::new(), BTreeMap::new());
        for &hash in hashes {
            let range = KeyRange::prefix(&shorten(hash));
            for key in self.rows.scan(column::HASHES, vec![range], |row, _| {
                Ok(row.get(size_of::<ShortHash>()..).map(<[u8]>::to_vec))
            }) {
                let key = key?;
                if is_at(&key, hash)? {
                    found.insert(hash, key);
                }
            }
            if !found.contains_key(&hash) {
                in_tail.insert(hash, None);
            }
        }
        if !in_tail.is_empty() {
            self.rows.each_change(self.rows.log_state()?.folded, |_, entry| {
                in_tail.entry(entry.hash).and_modify(|key| *key = Some(entry.key.to_vec()));
                ControlFlow::Continue(())
            })?;
        }
        for (hash, key) in in_tail {
            if let Some(key) = key
                && is_at(&key, hash)?
            {
                found.insert(hash, key);
            }
        }
        Ok(found)
    }
}

impl Writer<'_> {
    /// Folds the tail if it is long for a commit of so many changes.
    pub fn fold_if_due(&mut self, changes: u64) -> Result<()> {
        let due = changes.saturating_mul(TAIL_PER_CHANGE).clamp(TAIL_CHANGES.0, TAIL_CHANGES.1);
        if self.log.state.head - self.log.state.folded >= due { self.fold() } else { Ok(()) }
    }

    /// Moves the tail into the index, one slice of the hash space at a time to bound memory.
    /// A crash leaves the tail in place, and folding it again does no harm.
    pub fn fold(&mut self) -> Result<()> {
        let (folded, head) = (self.log.state.folded, self.log.state.head);
        if folded == head {
            return Ok(());
        }
        self.flush()?;
        let slices = ((head - folded) * ROW_BYTES).div_ceil(self.store.budget.sort as u64);
        let slice_of = |hash| (u128::from(u64::from_be_bytes(hash)) * u128::from(slices)) >> 64;
        let tail = self.rows.clone();
        for slice in 0..u128::from(slices) {
            let batch = &mut self.rows.overlay;
            tail.each_change(folded, |_, entry| {
                let row = |hash| (slice_of(hash) == slice).then(|| [&hash, entry.key].concat());
                if let Some(row) = entry.replaced.and_then(row) {
                    batch.delete(column::HASHES, row);
                }
                if let Some(row) =
                    row(shorten(entry.hash)).filter(|_| entry.kind == Some(ChangeKind::Put))
                {
                    batch.put(column::HASHES, row, []);
                }
                ControlFlow::Continue(())
            })?;
            self.flush()?;
        }
        self.log.state.folded = head;
        Ok(())
    }
}
