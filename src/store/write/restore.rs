//! Making a displaced record an own write again, for a store and for a client of a node alike.

use serde::Serialize;

use crate::{
    record::{
        BlobLimits, Cause, Draft, MAX_CLOCK_SKEW, Manifest, Record, Refusal, Signer, Timestamp,
    },
    store::{rules::source::Outcome, schema::displaced::Displaced},
};

/// What became of a displaced record that was to be restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Restored {
    /// It is back as it was.
    AsItWas,
    /// It would have lost its key or was dated in the future, so its content was signed again with
    /// the next seq.
    SignedAgain,
    /// It would lose its key or is dated in the future, and cannot be signed again here. It stays
    /// displaced.
    WouldLose,
}

/// What a restore needs of a store, or of a client of a node.
pub(crate) trait Restorer {
    type Error: From<Refusal>;

    /// Puts a record, or a manifest and its chunks, and returns the first one's outcome.
    fn put_parts(&self, parts: Vec<Record>) -> Result<Outcome, Self::Error>;

    /// Signs and stores `draft`, as a blob if `blob` is given. A client cuts the blob by those
    /// limits, and a store by its own policy's.
    fn write_again(
        &self,
        signer: &Signer,
        draft: &Draft,
        blob: Option<&BlobLimits>,
    ) -> Result<Outcome, Self::Error>;

    fn forget(&self, displaced: &Displaced) -> Result<(), Self::Error>;

    fn time(&self) -> Timestamp;
}

pub(crate) fn restore<R: Restorer>(
    to: &R,
    displaced: &Displaced,
    signer: Option<&Signer>,
) -> Result<Restored, R::Error> {
    // A record from a time when the clock was ahead would be refused as it is.
    let is_ahead = displaced.record.issue_time() > to.time() + MAX_CLOCK_SKEW;
    // Storing a record drops its displaced copy.
    if !is_ahead && to.put_parts(displaced.parts().cloned().collect())? == Outcome::Stored {
        return Ok(Restored::AsItWas);
    }
    let Some(signer) = signer.filter(|it| it.account_id() == displaced.record.account_id()) else {
        return Ok(Restored::WouldLose);
    };
    let draft = draft_again(displaced, to.time())?;
    // Chunks of the same size as before fit the limits that the blob was stored under.
    let limits = displaced
        .chunks
        .first()
        .map(|chunk| BlobLimits { chunk_bytes: chunk.value().len(), ..BlobLimits::NONE });
    if to.write_again(signer, &draft, limits.as_ref())? != Outcome::Stored {
        return Ok(Restored::WouldLose);
    }
    to.forget(displaced)?;
    Ok(Restored::SignedAgain)
}

/// A draft with the content of a displaced record, which ends when the record would have.
fn draft_again(displaced: &Displaced, now: Timestamp) -> Result<Draft, Refusal> {
    let record = &displaced.record;
    let mut draft = Draft::revise(record)?;
    if !displaced.chunks.is_empty() {
        let mut chunks = displaced.chunks.iter().cloned();
        draft = draft.with_value(Manifest::join::<Refusal>(record, |_| Ok(chunks.next()))?);
    }
    if let Some(ttl) = record.ttl() {
        let left = (record.issue_time() + ttl).since(now).min(ttl);
        Cause::Expired.unless(!left.is_zero(), "it ran out while it was displaced")?;
        draft = draft.ttl(left);
    }
    Ok(draft)
}
