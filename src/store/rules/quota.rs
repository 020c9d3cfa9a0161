//! Whether there is room: in a mailbox, in a payer's records, for pending parts, for deletes of
//! absent keys, and on the disk.

use super::{
    policy::{MailLimits, Policy},
    source::Source,
};
use crate::{
    Error, Unavailable,
    record::{Cause, Record, Refusal},
    store::schema::counters::Tally,
};

/// What a write would do to one quota.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub used: Tally,
    pub added: Tally,
    /// The records that the write replaces.
    pub freed: Tally,
    pub source: Source,
}

impl Demand {
    pub fn check_mailbox(self, limits: MailLimits) -> Result<(), Refusal> {
        let has_place = self.fits(|tally| tally.count, limits.count);
        Cause::MailboxFull.unless(has_place, "it holds as many records as it may")?;
        let has_bytes = self.fits(|tally| tally.bytes, limits.total_bytes);
        Cause::MailboxFull.unless(has_bytes, "it holds as many bytes as it may")
    }

    /// Checks one sender's share of a mailbox. `used` must be what that sender has there.
    pub fn check_sender(self, limits: MailLimits) -> Result<(), Refusal> {
        // The share only stops one sender from filling a mailbox. It must not keep a node from
        // holding what its source holds, nor a sender from having one message.
        if self.source.is_trusted() || self.source.is_staged() || self.used == self.freed {
            return Ok(());
        }
        let percent = limits.sender_percent;
        let share = |limit: u64| limit.saturating_mul(percent.into()) / 100;
        if self.fits(|tally| tally.count, share(limits.count))
            && self.fits(|tally| tally.bytes, share(limits.total_bytes))
        {
            return Ok(());
        }
        let detail =
            format!("this sender fills its {percent}% of it (policy.messages.sender_percent)");
        Err(Cause::MailboxFull.because(detail))
    }

    /// `capacity` is how many records the payer's payments cover.
    pub fn check_payer(self, capacity: u64) -> Result<(), Refusal> {
        if self.fits(|tally| tally.count, capacity) {
            return Ok(());
        }
        let detail = format!("the payer's payments cover {capacity} records");
        Err(Cause::FeeCapacityExceeded.because(detail))
    }

    fn fits(self, measure: fn(Tally) -> u64, limit: u64) -> bool {
        // Nodes meet records in different orders. Each takes a quarter more from its peers than
        // from writers, or they would refuse one another's last records.
        let headroom = if self.source.is_replica() { limit / 4 } else { 0 };
        let growth = measure(self.added).saturating_sub(measure(self.freed));
        growth == 0 || measure(self.used) + growth <= limit.saturating_add(headroom)
    }
}

/// The bytes of pending parts that there would be with one more.
pub struct PendingBytes {
    pub of_signer: u64,
    pub in_all: u64,
    /// `None` if the new part is not from a peer.
    pub from_peers: Option<u64>,
}

impl PendingBytes {
    pub fn check(self, policy: &Policy) -> Result<(), Unavailable> {
        // The last quarter is kept for this node's own writers.
        let peers_share = policy.pending_bytes / 4 * 3;
        let fits = self.of_signer <= policy.pending_bytes_per_signer
            && self.in_all <= policy.pending_bytes
            && self.from_peers.is_none_or(|bytes| bytes <= peers_share);
        if fits { Ok(()) } else { Err(Unavailable::PendingFull) }
    }
}

/// Checks that one more delete of an absent key fits beside those that are stored.
pub fn check_absent_deletes(
    policy: &Policy,
    of_signer: u64,
    in_all: u64,
    source: Source,
) -> Result<(), Unavailable> {
    // A peer's deletes may all have removed records that this node never had. A signer can have
    // any number of those, and a node that lacks one would take the deleted record back.
    let fits_signer = source.is_replica() || of_signer < policy.absent_deletes_per_signer;
    let fits = fits_signer && in_all < policy.absent_deletes;
    if fits { Ok(()) } else { Err(Unavailable::DeletesFull) }
}

/// How many more bytes `new` takes than the record that it replaces. Signatures differ in length by
/// chance, so theirs is left out: a value can always be replaced by one of the same size.
pub fn growth(old: Option<&Record>, new: &Record) -> u64 {
    let unsigned_size = |record: &Record| record.size() - record.fields().signature.len() as u64;
    old.map_or(new.size(), |old| unsigned_size(new).saturating_sub(unsigned_size(old)))
}

/// Checks a write to a database whose files have reached their limit.
///
/// Files do not shrink when records leave, so they still have room for as many bytes as the store
/// has ever held, which is `high_water`.
pub fn check_full_disk(stored_bytes: u64, growth: u64, high_water: u64) -> Result<(), Unavailable> {
    let fits = growth == 0 || stored_bytes + growth <= high_water;
    if fits { Ok(()) } else { Err(Unavailable::DiskFull) }
}

/// Whether a record was refused for want of room that another record of its commit may yet free.
pub fn lacks_room(error: &Error) -> bool {
    matches!(error.cause(), Some(Cause::MailboxFull | Cause::FeeCapacityExceeded))
}
