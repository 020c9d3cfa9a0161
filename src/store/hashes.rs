//! The index from record hash to key.
//!
//! Hashes are random, so writing each with its record would dirty a page apiece. They wait in
//! the change log instead, and are folded in as large sorted runs. Look-ups search both.

use std::{collections::BTreeMap, ops::ControlFlow};

use sealkv_backend::{Batch, KeyRange};

use super::{
    View,
    changes::{ChangeKind, ShortHash, shorten},
    rows::{Decoded, column, damaged},
    spill::Buckets,
    writer::Writer,
};
use crate::{
    Result,
    record::{
        Hash, Record,
        codec::{Put, Reader},
    },
};

/// The unfolded tail follows the load: long for bulk writes, short when look-ups matter.
const TAIL_PER_CHANGE: u64 = 16;
const TAIL_CHANGES: (u64, u64) = (1024, 1 << 18);
/// What an index row with a typical key takes in a batch.
const ROW_BYTES: u64 = 200;
/// More than any true tail needs. A damaged log can claim one of any length.
const MAX_SLICES: u64 = 1 << 16;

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
        let (sort_bytes, directory) = (self.store.budget.sort, self.store.scratch_dir());
        let count = ((head - folded) * ROW_BYTES).div_ceil(sort_bytes as u64);
        let count = count.min(MAX_SLICES) as usize;
        let (mut slices, mut dealt) = (Buckets::new(count, sort_bytes, directory), Ok(()));
        self.rows.each_change(folded, |_, entry| {
            let added = (entry.kind == Some(ChangeKind::Put)).then(|| shorten(entry.hash));
            let mut deal = |hash: ShortHash, is_put: bool| {
                let slice = (u128::from(u64::from_be_bytes(hash)) * count as u128) >> 64;
                slices.push(slice as usize, |rows| {
                    rows.put([u8::from(is_put)]).put_varint((hash.len() + entry.key.len()) as u64);
                    rows.put(hash).put(entry.key);
                })
            };
            dealt = (entry.replaced.map_or(Ok(()), |hash| deal(hash, false)))
                .and_then(|()| added.map_or(Ok(()), |hash| deal(hash, true)));
            if dealt.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        dealt?;
        for slice in 0..count {
            for piece in slices.take(slice) {
                index(&mut self.rows.overlay, Reader(&piece?)).map_err(damaged(column::HASHES))?;
            }
            self.flush()?;
        }
        self.log.state.folded = head;
        Ok(())
    }
}

/// Writes the index rows that a fold has dealt to one slice.
fn index(batch: &mut Batch, mut rows: Reader<'_>) -> Decoded<()> {
    while !rows.is_empty() {
        match (rows.u8()?, rows.varbytes(usize::MAX)?) {
            (0, row) => batch.delete(column::HASHES, row),
            (_, row) => batch.put(column::HASHES, row, []),
        }
    }
    Ok(())
}
