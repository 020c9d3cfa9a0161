//! What is remembered about recent signers, in bounded memory.

use std::{num::NonZeroUsize, sync::Arc};

use k256::AffinePoint;
use lru::LruCache;

use super::table::Table;

pub(super) type SignerTable = Table<6>;

/// A signer gets a table after this many valid signatures, which is about as many as it takes to
/// repay building one. Invalid signatures do not count, so forgeries cannot cause that work.
const VALID_BEFORE_TABLE: u32 = 8;
/// For each table, the cache has room for the parsed keys of this many signers that have none.
const POINTS_PER_TABLE: usize = 16;
/// A table is replaced only once it has gone unused for this many look-ups per table. Plain LRU
/// would rebuild tables all the time when there are more busy signers than tables.
const IDLE_LOOKUPS_PER_TABLE: u64 = 64;

/// A signer's public key in a form that is ready for arithmetic.
#[derive(Clone, Debug)]
pub(super) enum PreparedKey {
    Table(Arc<SignerTable>),
    Point(AffinePoint),
}

#[derive(Debug)]
pub(super) struct SignerCache {
    /// The tables by public key, each with the value of `lookups` when it was last used.
    tables: LruCache<Box<[u8]>, (Arc<SignerTable>, u64)>,
    /// The parsed keys of signers that have no table, each with its count of valid signatures.
    points: LruCache<Box<[u8]>, (AffinePoint, u32)>,
    /// The places in `tables` that are reserved for tables being built.
    reserved: usize,
    lookups: u64,
}

impl SignerCache {
    pub fn new(memory_bytes: usize) -> Self {
        const POINT_BYTES: usize = 240;
        let tables = memory_bytes / (SignerTable::BYTES + POINTS_PER_TABLE * POINT_BYTES);
        let capacity = |count| NonZeroUsize::new(count).unwrap_or(NonZeroUsize::MIN);
        Self {
            tables: LruCache::new(capacity(tables)),
            points: LruCache::new(capacity(tables.max(1) * POINTS_PER_TABLE)),
            reserved: 0,
            lookups: 0,
        }
    }

    pub fn look_up(&mut self, pubkey: &[u8]) -> Option<PreparedKey> {
        self.lookups += 1;
        if let Some((table, last_used)) = self.tables.get_mut(pubkey) {
            *last_used = self.lookups;
            return Some(PreparedKey::Table(table.clone()));
        }
        self.points.peek(pubkey).map(|(point, _)| PreparedKey::Point(*point))
    }

    pub fn has_table(&self, pubkey: &[u8]) -> bool {
        self.tables.contains(pubkey)
    }

    /// Counts a valid signature. After `true`, the caller builds a table and [`Self::keep`]s it.
    pub fn count_valid(&mut self, pubkey: &[u8], point: &AffinePoint) -> bool {
        if self.has_table(pubkey) {
            return false;
        }
        let Some((_, valid)) = self.points.get_mut(pubkey) else {
            self.points.put(pubkey.into(), (*point, 1));
            return false;
        };
        *valid += 1;
        if *valid < VALID_BEFORE_TABLE {
            return false;
        }
        *valid = 0;
        self.reserve_place()
    }

    pub fn keep(&mut self, pubkey: &[u8], table: SignerTable) {
        self.reserved -= 1;
        self.points.pop(pubkey);
        self.tables.put(pubkey.into(), (Arc::new(table), self.lookups));
    }

    /// Reserves a place for a new table, evicting an idle one if needed. Returns whether it could.
    fn reserve_place(&mut self) -> bool {
        let capacity = self.tables.cap().get();
        if self.tables.len() + self.reserved >= capacity {
            let idle_before = self.lookups.saturating_sub(IDLE_LOOKUPS_PER_TABLE * capacity as u64);
            if self.tables.peek_lru().is_none_or(|(_, (_, last_used))| *last_used >= idle_before) {
                return false;
            }
            self.tables.pop_lru();
        }
        self.reserved += 1;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays valid signatures from these signers, and returns how many tables were built.
    fn play(signers: &mut SignerCache, ids: impl Iterator<Item = u32>) -> usize {
        let builds = |id: &u32| {
            let (pubkey, point) = (id.to_be_bytes(), AffinePoint::GENERATOR);
            let has_table = matches!(signers.look_up(&pubkey), Some(PreparedKey::Table(_)));
            let builds = !has_table && signers.count_valid(&pubkey, &point);
            if builds {
                signers.keep(&pubkey, SignerTable::new(&point));
            }
            builds
        };
        ids.filter(builds).count()
    }

    #[test]
    fn more_busy_signers_than_tables_cause_no_rebuilding() {
        let mut signers = SignerCache::new(5 * SignerTable::BYTES);
        let capacity = signers.tables.cap().get();
        assert_eq!(play(&mut signers, (0..20).cycle().take(10_000)), capacity);
    }

    #[test]
    fn idle_tables_give_way_to_new_signers() {
        let mut signers = SignerCache::new(5 * SignerTable::BYTES);
        play(&mut signers, (0..4).cycle().take(100));
        assert_eq!(play(&mut signers, (4..8).cycle().take(1000)), 4);
    }

    #[test]
    fn passing_signers_get_no_table_and_bounded_memory() {
        let mut signers = SignerCache::new(5 * SignerTable::BYTES);
        assert_eq!(play(&mut signers, 0..10_000), 0);
        assert_eq!(signers.points.len(), 4 * POINTS_PER_TABLE);
    }
}
