//! Reads the counters that the rules of `rules::quota` need.

use super::{candidate::Candidate, writer::Writer};
use crate::{
    Result,
    record::{Record, Shape},
    store::{
        rules::{
            quota::{self, Demand, PendingBytes},
            source::Source,
        },
        schema::{
            counters::{self, Counter},
            paths::PathRow,
            pending::PendingPart,
            slot::Slot,
        },
    },
};

/// Checks that the records `new` fit in place of `old`. They are the candidate alone, or all the
/// parts of its blob.
pub fn check_records(
    writer: &Writer<'_>,
    candidate: Candidate<'_>,
    new: &[Record],
    old: &[Slot],
) -> Result<()> {
    let Candidate { record, source, capacity, .. } = candidate;
    let policy = &writer.context.policy;
    let replaced = || old.iter().filter_map(Slot::active);

    let mailbox = match record.shape()? {
        Shape::Message { path, .. } => Some((path, policy.messages)),
        Shape::Share { path, .. } => Some((path, policy.shares)),
        _ => None,
    };
    if let Some((path, limits)) = mailbox {
        let used = PathRow::get(writer.rows(), path)?.unwrap_or_default().tally;
        let demand =
            Demand { used, added: new.iter().collect(), freed: replaced().collect(), source };
        demand.check_mailbox(limits)?;
    }

    // What the write would do to the counter that `counter_of` gives for the candidate.
    let demand_on =
        |counter: Counter, counter_of: fn(&Record) -> Option<Counter>| -> Result<Demand> {
            let is_counted = |other: &&Record| counter_of(other).as_ref() == Some(&counter);
            let added = new.iter().filter(is_counted).collect();
            let freed = replaced().filter(is_counted).collect();
            Ok(Demand { used: counter.get(writer.rows())?, added, freed, source })
        };
    if let Some(sender) = Counter::sender_of(record) {
        demand_on(sender, Counter::sender_of)?.check_sender(policy.messages)?;
    }
    if let Some(capacity) = capacity
        && let Some(payer) = Counter::payer_of(record)
    {
        demand_on(payer, Counter::payer_of)?.check_payer(capacity)?;
    }

    // The parts of a blob, and staged records, were checked against the disk as they arrived.
    if let ([new], [old]) = (new, old)
        && !source.is_staged()
    {
        check_disk(writer, quota::growth(old.signed(), new))?;
    }
    Ok(())
}

pub fn check_pending_part(writer: &Writer<'_>, part: &PendingPart) -> Result<()> {
    let size = part.record.size();
    let with_part = |counter: Counter| counter.get(writer.rows()).map(|used| used.bytes + size);
    let from_peers =
        if part.is_from_peer { Some(with_part(Counter::pending_from_peers())?) } else { None };
    let bytes = PendingBytes {
        of_signer: with_part(Counter::pending_of(part.record.pubkey()))?,
        in_all: with_part(Counter::pending())?,
        from_peers,
    };
    bytes.check(&writer.context.policy)?;
    check_disk(writer, size)
}

pub fn check_absent_delete(writer: &Writer<'_>, command: &Record, source: Source) -> Result<()> {
    let of_signer = Counter::absent_deletes_of(command.pubkey()).get(writer.rows())?.count;
    let in_all = Counter::absent_deletes().get(writer.rows())?.count;
    Ok(quota::check_absent_deletes(&writer.context.policy, of_signer, in_all, source)?)
}

pub fn check_disk(writer: &Writer<'_>, growth_bytes: u64) -> Result<()> {
    if writer.is_disk_full {
        let stored_bytes = counters::stored_bytes(writer.rows())?;
        // A record that takes the place of deleted ones still needs new room until it is merged.
        let is_reserve_low = writer.context.database.is_reserve_low();
        let high_water = if is_reserve_low { 0 } else { writer.high_water };
        quota::check_full_disk(stored_bytes, growth_bytes, high_water)?;
    }
    Ok(())
}
