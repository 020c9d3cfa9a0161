//! Which signers have a table, in bounded memory.
//!
//! Only valid signatures count here, so forgeries neither earn a table nor keep one.

use std::{
    num::NonZeroUsize,
    sync::Arc,
    time::{Duration, Instant},
};

use lru::LruCache;
use sealkv_curve::SignerTable;

/// More tables would not repay their memory, whatever the budget.
const MAX_TABLES: usize = 4096;
/// For each table, the cache has room to count the signatures of this many signers that have none.
const CANDIDATES_PER_TABLE: usize = 16;
const CANDIDATE_BYTES: usize = 128;
/// A table stays until others have made this many signatures for each table. Otherwise tables would
/// be rebuilt all the time when there are more busy signers than tables.
const IDLE_SIGNATURES_PER_TABLE: u64 = 64;
/// After its last use, a table is also kept for as long as its signer had been active, up to this
/// limit. So a flood of new keys cannot evict a long-standing signer, while the signers of a sorted
/// import, who are each active only briefly, soon give way.
const LONGEST_GRACE: Duration = Duration::from_secs(3600);

/// A public key in its SEC1 compressed form.
pub(super) type CompressedKey = [u8; 33];

#[derive(Debug)]
pub(super) struct SignerCache {
    regulars: LruCache<CompressedKey, Regular>,
    candidates: LruCache<CompressedKey, Candidate>,
    valid_before_table: usize,
    /// How many valid signatures there have been.
    signatures: u64,
}

/// A signer that has earned a table.
#[derive(Debug)]
struct Regular {
    /// `None` while it is being built.
    table: Option<Arc<SignerTable>>,
    first_seen: Instant,
    last_seen: Instant,
    /// The cache's count of signatures at `last_seen`.
    last_signature: u64,
}

/// A signer that may earn one.
#[derive(Debug)]
struct Candidate {
    first_seen: Instant,
    signatures: usize,
}

impl SignerCache {
    pub fn new(memory_bytes: usize, valid_before_table: usize) -> Self {
        let tables = memory_bytes / (SignerTable::BYTES + CANDIDATES_PER_TABLE * CANDIDATE_BYTES);
        let tables = tables.clamp(1, MAX_TABLES);
        let capacity = |count| NonZeroUsize::new(count).expect("there is room for one table");
        Self {
            regulars: LruCache::new(capacity(tables)),
            candidates: LruCache::new(capacity(tables * CANDIDATES_PER_TABLE)),
            valid_before_table,
            signatures: 0,
        }
    }

    pub fn table(&self, key: &CompressedKey) -> Option<Arc<SignerTable>> {
        self.regulars.peek(key)?.table.clone()
    }

    /// Counts a valid signature. After `true`, the caller builds a table and [`Self::keep`]s it.
    pub fn count_valid(&mut self, key: &CompressedKey, now: Instant) -> bool {
        self.signatures += 1;
        if let Some(regular) = self.regulars.get_mut(key) {
            regular.last_seen = now;
            regular.last_signature = self.signatures;
            return false;
        }
        let candidate = self
            .candidates
            .get_or_insert_mut(*key, || Candidate { first_seen: now, signatures: 0 });
        candidate.signatures += 1;
        let first_seen = candidate.first_seen;
        // A signer that found no place asks again only after as many more signatures.
        if !candidate.signatures.is_multiple_of(self.valid_before_table) || !self.make_place(now) {
            return false;
        }
        self.candidates.pop(key);
        let last_signature = self.signatures;
        self.regulars
            .put(*key, Regular { table: None, first_seen, last_seen: now, last_signature });
        true
    }

    pub fn keep(&mut self, key: &CompressedKey, table: SignerTable) {
        if let Some(regular) = self.regulars.peek_mut(key) {
            regular.table = Some(Arc::new(table));
        }
    }

    /// Evicts an idle table if there is no free place. Returns whether there is one now.
    fn make_place(&mut self, now: Instant) -> bool {
        let capacity = self.regulars.cap().get();
        if self.regulars.len() < capacity {
            return true;
        }
        let idle_before =
            self.signatures.saturating_sub(IDLE_SIGNATURES_PER_TABLE * capacity as u64);
        let oldest_first = self.regulars.iter().rev();
        let mut idle = oldest_first.take_while(|(_, regular)| regular.last_signature < idle_before);
        let Some((&key, _)) = idle.find(|(_, regular)| !regular.is_expected_back(now)) else {
            return false;
        };
        self.regulars.pop(&key);
        true
    }
}

impl Regular {
    fn is_expected_back(&self, now: Instant) -> bool {
        now - self.last_seen < (self.last_seen - self.first_seen).min(LONGEST_GRACE)
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;

    const TABLES: usize = 4;
    const BUSY: Duration = Duration::from_micros(20);

    /// A cache with a clock of its own.
    struct Player {
        signers: SignerCache,
        now: Instant,
    }

    impl Player {
        fn new() -> Self {
            Self {
                signers: SignerCache::new((TABLES + 1) * SignerTable::BYTES, 16),
                now: Instant::now(),
            }
        }

        /// Plays a valid signature from each signer, and returns how many earned a table.
        fn play(&mut self, pause: Duration, ids: impl Iterator<Item = u32>) -> usize {
            let earns = |id: &u32| {
                self.now += pause;
                self.signers.count_valid(&key(*id), self.now)
            };
            ids.filter(earns).count()
        }

        fn has_table(&self, id: u32) -> bool {
            self.signers.regulars.contains(&key(id))
        }
    }

    fn key(id: u32) -> CompressedKey {
        let mut key = [0; _];
        key[..4].copy_from_slice(&id.to_be_bytes());
        key
    }

    fn in_bursts(ids: impl Iterator<Item = u32>, length: usize) -> impl Iterator<Item = u32> {
        ids.flat_map(move |id| iter::repeat_n(id, length))
    }

    #[test]
    fn more_busy_signers_than_tables_cause_no_rebuilding() {
        assert_eq!(Player::new().play(BUSY, (0..20).cycle().take(10_000)), TABLES);
    }

    #[test]
    fn idle_tables_give_way_to_new_signers() {
        let mut player = Player::new();
        player.play(BUSY, (0..4).cycle().take(100));
        assert_eq!(player.play(BUSY, (4..8).cycle().take(1000)), 4);
    }

    #[test]
    fn each_signer_of_a_sorted_import_gets_a_table() {
        assert_eq!(Player::new().play(BUSY, in_bursts(0..50, 1000)), 50);
    }

    #[test]
    fn passing_signers_get_no_table_and_bounded_memory() {
        let mut player = Player::new();
        assert_eq!(player.play(BUSY, 0..10_000), 0);
        assert_eq!(player.signers.candidates.len(), TABLES * CANDIDATES_PER_TABLE);
    }

    #[test]
    fn a_flood_of_throwaway_signers_evicts_no_regular() {
        let mut player = Player::new();
        assert_eq!(player.play(Duration::from_secs(5), (0..3).cycle().take(48)), 3);
        for round in 1..=5 {
            player.play(BUSY, in_bursts(round * 10_000..round * 10_000 + 2000, 40));
            assert!((0..3).all(|id| player.has_table(id)));
            player.play(BUSY, 0..3);
        }
    }

    #[test]
    fn a_regular_that_has_gone_gives_way_within_an_hour() {
        let mut player = Player::new();
        player.play(Duration::from_secs(86_400), (0..4).cycle().take(100));
        player.now += LONGEST_GRACE;
        assert_eq!(player.play(BUSY, (4..8).cycle().take(1000)), 4);
    }
}
