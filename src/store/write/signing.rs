//! Signing a write with its key's next seq, for a store and for a client of a node alike.

use crate::{
    record::{Draft, Record, Timestamp},
    store::rules::{cover, source::Outcome},
};

/// How often a write is signed before it gives up on a key that others keep winning.
const MAX_ATTEMPTS: usize = 8;

/// A record that the store signed, and what became of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Written {
    /// The record; for a blob, its manifest.
    pub record: Record,
    /// [`Outcome::Unchanged`] only if the key's seq can go no higher, or others kept winning.
    pub outcome: Outcome,
    /// It may expire before the record that it replaced. It is then retired when it expires, to
    /// keep that record out.
    pub ends_earlier: bool,
}

/// What a signer must know of a key.
pub(crate) struct KeyHistory {
    pub next_seq: u64,
    pub active: Option<Record>,
    /// Whether the signer is known to have written what the key last held.
    pub is_own: bool,
    /// The time by which the store dates writes.
    pub now: Timestamp,
    pub is_clock_in_doubt: bool,
}

/// Calls `sign_and_put` with the key's next seq and an issue time, and again if a concurrent write took that seq.
pub(crate) fn write_with_next_seq<E>(
    draft: &Draft,
    read_history: impl Fn() -> Result<KeyHistory, E>,
    sign_and_put: impl Fn(u64, Timestamp) -> Result<(Record, Outcome), E>,
) -> Result<Written, E> {
    let is_name = draft.key().shape().owned_path().is_some();
    let mut attempt = 1;
    loop {
        let history = read_history()?;
        // A name's former owner may have left a seq with little room above it. The new owner wins
        // with any seq, and so tries 1 first.
        let starts_anew =
            attempt == 1 && is_name && !history.is_own && history.next_seq > u64::MAX / 2;
        let seq = if starts_anew { 1 } else { history.next_seq };
        let issued = match &history.active {
            Some(target) if draft.is_delete() => {
                cover::date_delete(target, history.is_own, history.now, history.is_clock_in_doubt)
            }
            _ => history.now,
        };
        let (record, outcome) = sign_and_put(seq, issued)?;
        if outcome != Outcome::Unchanged || seq == u64::MAX || attempt == MAX_ATTEMPTS {
            let ends_earlier = history.active.is_some_and(|old| record.ends_before(&old));
            return Ok(Written { record, outcome, ends_earlier });
        }
        attempt += 1;
    }
}
