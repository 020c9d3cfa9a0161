//! Signing a write with its key's next seq, for a store and for a client of a node alike.

use crate::{
    record::{BlobPart, Cause, Draft, Key, Record, Refusal, Shape, Signer, Timestamp},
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
    /// The active record, or else one that has expired and can still be read.
    pub retained: Option<Record>,
    /// Whether the signer is known to have written what the key last held.
    pub is_own: bool,
    /// The time by which the store dates writes.
    pub now: Timestamp,
    pub is_clock_in_doubt: bool,
}

/// Reads a key's history, from a store or through a client of a node.
pub(crate) trait KeyLookup {
    type Error: From<Refusal>;

    fn history(&self, signer: &Signer, key: &Key) -> Result<KeyHistory, Self::Error>;
}

impl KeyHistory {
    /// The seq and the issue time with which to sign `draft`, at this attempt.
    pub(super) fn next_revision(&self, draft: &Draft, attempt: usize) -> (u64, Timestamp) {
        let is_name = draft.key().shape().owned_path().is_some();
        // A name's former owner may have left a seq with little room above it. The new owner wins
        // with any seq, and so tries 1 first.
        let starts_anew = attempt == 1 && is_name && !self.is_own && self.next_seq > u64::MAX / 2;
        let issued = match &self.active {
            Some(target) if draft.is_delete() => {
                cover::date_delete(target, self.is_own, self.now, self.is_clock_in_doubt)
            }
            Some(old) if self.is_own => cover::date_revision(old, self.now),
            _ => self.now,
        };
        (if starts_anew { 1 } else { self.next_seq }, issued)
    }

    /// Whether the signer may just have read a sealed value here.
    fn is_sealed(&self) -> bool {
        let own_retained = self.retained.as_ref().filter(|_| self.is_own);
        self.active.as_ref().or(own_retained).is_some_and(Record::is_sealed)
    }

    pub(super) fn into_written(self, record: Record, outcome: Outcome) -> Written {
        let ends_earlier = self.active.is_some_and(|old| record.ends_before(&old));
        Written { record, outcome, ends_earlier }
    }
}

/// Refuses to put a plain value in the place of a sealed one, unless the draft says so. Otherwise
/// reading a value, editing it and writing it back would publish it.
pub(super) fn check_stays_sealed<H: KeyLookup>(
    lookup: &H,
    signer: &Signer,
    draft: &Draft,
    history: &KeyHistory,
) -> Result<(), H::Error> {
    let Some(old) = history.retained.as_ref().filter(|_| draft.is_plain_by_default()) else {
        return Ok(());
    };
    let is_sealed = match draft.key().shape() {
        Shape::Blob { path, part: BlobPart::Manifest, .. } => {
            let first_chunk = lookup.history(signer, &Key::new(BlobPart::Chunk(0).key(path))?)?;
            first_chunk.is_sealed()
        }
        _ => history.is_sealed(),
    };
    if is_sealed {
        let detail = "seal the new value too, or mark it as plain to publish it";
        return Err(Cause::WouldUnseal.because(detail).about(old.key_bytes()).into());
    }
    Ok(())
}

/// Signs a delete of what each key holds now.
pub(crate) fn sign_deletes<H: KeyLookup>(
    lookup: &H,
    signer: &Signer,
    keys: &[Key],
) -> Result<Vec<Record>, H::Error> {
    let sign = |key: &Key| {
        let draft = Draft::delete(key);
        let (seq, issued) = lookup.history(signer, key)?.next_revision(&draft, 1);
        Ok(draft.sign(signer, seq, issued)?)
    };
    keys.iter().map(sign).collect()
}

/// Calls `sign_and_put` with the key's next seq and an issue time. It calls it again if a
/// concurrent write took that seq.
pub(crate) fn write_with_next_seq<H: KeyLookup>(
    lookup: &H,
    signer: &Signer,
    draft: &Draft,
    sign_and_put: impl Fn(u64, Timestamp) -> Result<(Record, Outcome), H::Error>,
) -> Result<Written, H::Error> {
    let mut attempt = 1;
    loop {
        let history = lookup.history(signer, draft.key())?;
        check_stays_sealed(lookup, signer, draft, &history)?;
        let (seq, issued) = history.next_revision(draft, attempt);
        let (record, outcome) = sign_and_put(seq, issued)?;
        if outcome != Outcome::Unchanged || seq == u64::MAX || attempt == MAX_ATTEMPTS {
            return Ok(history.into_written(record, outcome));
        }
        attempt += 1;
    }
}
