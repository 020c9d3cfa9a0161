//! Admission: the fee, permission and lifetime rules, which run outside every lock.

use std::{collections::HashMap, sync::Arc, time::Duration};

use super::{
    Shared,
    names::{NOT_THE_OWNER, Resolution},
};
use crate::{
    Result, Unavailable,
    record::{BlobPart, Cause, Manifest, Record, Refusal, Shape},
    verify::Verified,
};

/// A verified record that its signer may write and has paid for.
#[derive(Debug)]
pub(super) struct Admitted {
    pub record: Verified,
    pub grant: Grant,
}

/// What admission found out, for the commit to act on.
#[derive(Debug, Default)]
pub(super) struct Grant {
    /// How many records the payer may have.
    pub capacity: Option<u64>,
    /// The answer about the key's name, if one was needed.
    pub resolution: Option<Arc<Resolution>>,
}

/// Admits a run of records, asking about each name and signer at most once.
pub(super) struct Gate<'a> {
    store: &'a Shared,
    answers: HashMap<(String, Vec<u8>), Result<Arc<Resolution>>>,
}

impl<'a> Gate<'a> {
    pub fn new(store: &'a Shared) -> Self {
        Self { store, answers: HashMap::new() }
    }

    /// Whether admitting `record` may have to wait for another service.
    pub fn may_block(&self, record: &Record) -> bool {
        let is_owned = || record.shape().is_ok_and(|shape| shape.owned_path().is_some());
        (self.store.fees.may_block() && !record.is_delete())
            || (self.store.host.resolver.is_some() && is_owned())
    }

    pub fn admit(&mut self, record: &Verified) -> Result<Grant> {
        let (store, shape) = (self.store, record.shape()?);
        let mut grant = Grant::default();
        if let Some(allowed) = &store.policy.allowed_signers {
            let is_listed = allowed.contains(&record.account_id());
            Cause::PermissionDenied.unless(is_listed, "the signer is not on this node's list")?;
        }
        if !record.is_delete() {
            let height = store.height();
            if height.is_none() && record.expiry_height().is_some() {
                return Err(Unavailable::Height.into());
            }
            grant.capacity = store.fees.check(record, height.unwrap_or_default())?;
        }
        match shape.owned_path() {
            Some(path) => grant.resolution = self.check_owner(path, record)?,
            None => self.check_permission(record, shape)?,
        }
        self.check_namespace(record, shape)?;
        Ok(grant)
    }

    pub fn check_permission(&self, record: &Record, shape: Shape<'_>) -> Result<(), Refusal> {
        let is_allowed = shape != Shape::System || self.store.policy.is_system_key(record.pubkey());
        Cause::PermissionDenied.unless(is_allowed, "it is not a system key")?;
        record.check_signer()
    }

    fn check_owner(&mut self, path: &str, record: &Record) -> Result<Option<Arc<Resolution>>> {
        let store = self.store;
        let rows = store.database.read()?;
        if store.host.resolver.is_some() && store.is_same_signer(&rows, path, record)? {
            return Ok(None);
        }
        let answer = self.answers.entry((path.to_owned(), record.pubkey().to_vec()));
        let ask = || store.resolve(&rows, path, record).map(Arc::new);
        let resolution = answer.or_insert_with(ask).clone()?;
        // For a name with records here, even a refusal may show that their signer has lost it.
        let goes_on = rows.knows_name(path)? || store.may_sign(&resolution.identity, path, record);
        Cause::PermissionDenied.unless(goes_on, NOT_THE_OWNER)?;
        Ok(Some(resolution))
    }

    fn check_namespace(&self, record: &Record, shape: Shape<'_>) -> Result<(), Refusal> {
        let policy = &self.store.policy;
        if record.is_delete() {
            let is_chunk = matches!(shape, Shape::Blob { part: BlobPart::Chunk(_), .. });
            return Cause::InvalidChunk.unless(!is_chunk, "a blob is deleted by its manifest");
        }
        match shape {
            Shape::Message { .. } => {
                // No delete could ever outrank it.
                Cause::InvalidSeq.unless(record.seq() < u64::MAX, "a message's seq is too high")?;
                check_lease(record, policy.messages.max_ttl, policy.messages.record_bytes)
            }
            Shape::Share { .. } => {
                check_lease(record, policy.shares.max_ttl, policy.shares.record_bytes)
            }
            Shape::Temporary => check_lease(record, policy.tmp_max_ttl, policy.tmp_record_bytes),
            Shape::Blob { part: BlobPart::Manifest, .. } => {
                Manifest::of(record, &policy.blobs).map(drop)
            }
            Shape::Blob { part: BlobPart::Chunk(index), .. } => Cause::InvalidChunk.unless(
                (index as usize) < policy.blobs.chunks
                    && (1..=policy.blobs.chunk_bytes).contains(&record.value().len()),
                "no manifest could have a chunk of this number or size",
            ),
            _ => Ok(()),
        }
    }
}

/// The rule for records that must be small and must end.
fn check_lease(record: &Record, max_ttl: Duration, max_bytes: u64) -> Result<(), Refusal> {
    if record.ttl().is_none_or(|ttl| ttl > max_ttl) {
        let detail = format!("this key needs a time to live of 1 ms to {} s", max_ttl.as_secs());
        return Err(Cause::InvalidTtl.because(detail));
    }
    if record.size() > max_bytes {
        return Err(Cause::TooLarge.because(format!("this key takes {max_bytes} bytes at most")));
    }
    Ok(())
}
