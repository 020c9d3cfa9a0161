//! The writer's turn, which keeps the backend, the caches and the head in step.

use parking_lot::ReentrantMutexGuard;
use sealkv_backend::{Batch, Durability, KeyRange};

use super::{
    Error, Ledger, Result, Value,
    column::{self, CF_ACCOUNTS, CF_CONTRACTS, CHAIN_HEAD, SLOTS},
    stats::Timed,
};

/// The right to commit, which one thread has at a time.
pub(super) struct Turn<'a> {
    ledger: &'a Ledger,
    lock: ReentrantMutexGuard<'a, ()>,
}

impl Ledger {
    pub(super) fn take_turn(&self) -> Result<Turn<'_>> {
        if self.0.turn.is_owned_by_current_thread() {
            return Err(Error::NestedWrite);
        }
        let lock = self.0.turn.lock();
        self.0.disk.check()?;
        Ok(Turn { ledger: self, lock })
    }
}

impl Turn<'_> {
    /// Commits `count` writes that have passed their checks.
    pub fn commit(self, writes: Batch, count: u64, durability: Durability) -> Result<()> {
        let shared = &*self.ledger.0;
        if writes.is_empty() {
            return if durability == Durability::Synced { shared.disk.settle() } else { Ok(()) };
        }
        let accounts = changes(&writes, CF_ACCOUNTS, &KeyRange::all(), |key| key.try_into().ok())?;
        let slot_keys = KeyRange::prefix(SLOTS.prefix().as_bytes());
        let slots = changes(&writes, CF_CONTRACTS, &slot_keys, column::parse_slot)?;
        let head_key = CHAIN_HEAD.prefix().as_bytes();
        let head = writes.get(column::stored_name(CHAIN_HEAD.name())?, head_key);
        let head = head.map(|block| CHAIN_HEAD.found(head_key, block));

        // If the commit fails, both caches stay empty and shut: nobody knows what was stored.
        shared.accounts.begin_write(&accounts);
        shared.slots.begin_write(&slots);
        let committed = shared.meters.time(Timed::Write, || shared.disk.commit(writes, durability));
        committed.inspect_err(|_| shared.shut_caches())?;
        shared.accounts.end_write(accounts);
        shared.slots.end_write(slots);
        shared.meters.count_batch(count);

        let height = head.and_then(|head| shared.head.set(&head));
        drop(self.lock);
        if let Some(height) = height {
            shared.listeners.tell(height);
        }
        Ok(())
    }
}

/// What the cached keys in `range` will read as once `writes` is committed.
fn changes<K, V: Value<Read = V>>(
    writes: &Batch,
    column: &str,
    range: &KeyRange,
    parse_key: impl Fn(&[u8]) -> Option<K>,
) -> Result<Vec<(K, V)>> {
    let writes = writes.range(column::stored_name(column)?, range);
    writes
        .filter_map(|(key, value)| Some((parse_key(key)?, value)))
        .map(|(key, value)| Ok((key, V::found(value.map(V::decode).transpose()?))))
        .collect()
}
