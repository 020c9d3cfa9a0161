//! The writer's turn, which keeps the backend, the caches and the head in step.

use parking_lot::ReentrantMutexGuard;
use sealkv_backend::{Batch, Durability, KeyRange};

use super::{
    column::{self, CF_ACCOUNTS, CF_CONTRACTS, CHAIN_HEAD, SLOTS},
    error::{Error, Result},
    state::LedgerState,
    stats::Timed,
    value::Value,
};

/// The right to commit, which one thread has at a time.
pub(super) struct LedgerTurn<'a> {
    ledger: &'a LedgerState,
    lock: ReentrantMutexGuard<'a, ()>,
}

impl<'a> LedgerTurn<'a> {
    /// Waits until no other thread writes. It fails if this thread has the turn already.
    pub fn take(ledger: &'a LedgerState) -> Result<Self> {
        if ledger.turn.is_owned_by_current_thread() {
            return Err(Error::NestedWrite);
        }
        let lock = ledger.turn.lock();
        ledger.database.check_writable()?;
        Ok(Self { ledger, lock })
    }

    /// Commits `count` writes that have passed their checks.
    pub fn commit(self, writes: Batch, count: u64, durability: Durability) -> Result<()> {
        let ledger = self.ledger;
        if writes.is_empty() {
            if durability == Durability::Synced {
                ledger.sync_timer.sync_now()?;
            }
            return Ok(());
        }
        let accounts = changes(&writes, CF_ACCOUNTS, &KeyRange::all(), |key| key.try_into().ok())?;
        let slot_keys = KeyRange::prefix(SLOTS.prefix().as_bytes());
        let slots = changes(&writes, CF_CONTRACTS, &slot_keys, column::parse_slot)?;
        let head_key = CHAIN_HEAD.prefix().as_bytes();
        let head = writes.get(column::stored_name(CHAIN_HEAD.name())?, head_key);
        let head = head.map(|block| CHAIN_HEAD.found(head_key, block));

        // If the commit fails, both caches stay empty and shut: nobody knows what was stored.
        ledger.accounts.begin_write(&accounts);
        ledger.slots.begin_write(&slots);
        let committed =
            ledger.meters.time(Timed::Write, || ledger.sync_timer.commit(writes, durability));
        if let Err(cause) = committed {
            ledger.shut_caches();
            return Err(cause.into());
        }
        ledger.accounts.end_write(accounts);
        ledger.slots.end_write(slots);
        ledger.meters.count_batch(count);

        let height = head.and_then(|head| ledger.head.set(&head));
        drop(self.lock);
        if let Some(height) = height {
            ledger.listeners.tell(height);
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
