//! What a signer may write, as far as the record and the policy alone can tell.

use std::time::Duration;

use super::{fate::is_chunk, policy::Policy};
use crate::record::{BlobPart, Cause, Manifest, Record, Refusal, Shape};

/// Checks the node's list of allowed signers, if it has one.
pub fn check_listed(policy: &Policy, record: &Record) -> Result<(), Refusal> {
    let Some(allowed) = &policy.allowed_signers else { return Ok(()) };
    let is_listed = allowed.contains(&record.account_id());
    Cause::PermissionDenied.unless(is_listed, "the signer is not on this node's list")
}

/// Checks the signer of a record whose key is under no name or service.
pub fn check_signer(policy: &Policy, record: &Record, shape: Shape<'_>) -> Result<(), Refusal> {
    let is_allowed = shape != Shape::System || policy.is_system_key(record.pubkey());
    Cause::PermissionDenied.unless(is_allowed, "it is not a system key")?;
    record.check_signer()
}

/// Checks the limits of size and lifetime that the record's namespace has.
pub fn check_namespace(policy: &Policy, record: &Record, shape: Shape<'_>) -> Result<(), Refusal> {
    if record.is_delete() {
        return Cause::InvalidChunk.unless(!is_chunk(record), "a blob is deleted by its manifest");
    }
    match shape {
        Shape::Message { .. } => {
            // No delete could ever outrank a message with the highest seq.
            Cause::InvalidSeq.unless(record.seq() < u64::MAX, "a message's seq is too high")?;
            check_short_lived(record, policy.messages.max_ttl, policy.messages.record_bytes)
        }
        Shape::Share { .. } => {
            check_short_lived(record, policy.shares.max_ttl, policy.shares.record_bytes)
        }
        Shape::Temporary => check_short_lived(record, policy.tmp_max_ttl, policy.tmp_record_bytes),
        Shape::Blob { part: BlobPart::Manifest, .. } => {
            Manifest::of(record, &policy.blobs)?;
            Ok(())
        }
        Shape::Blob { part: BlobPart::Chunk(index), .. } => Cause::InvalidChunk.unless(
            (index as usize) < policy.blobs.chunks
                && (1..=policy.blobs.chunk_bytes).contains(&record.value().len()),
            "no manifest could have a chunk of this number or size",
        ),
        _ => Ok(()),
    }
}

/// Checks a record that must be small and must expire.
fn check_short_lived(record: &Record, max_ttl: Duration, max_bytes: u64) -> Result<(), Refusal> {
    if record.ttl().is_none_or(|ttl| ttl > max_ttl) {
        let detail = format!("this key needs a time to live of 1 ms to {} s", max_ttl.as_secs());
        return Err(Cause::InvalidTtl.because(detail));
    }
    if record.size() > max_bytes {
        return Err(Cause::TooLarge.because(format!("this key takes {max_bytes} bytes at most")));
    }
    Ok(())
}
