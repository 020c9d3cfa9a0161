//! The rows that hold a signed record, and what must be true of each.

use std::{panic, thread};

use super::fault::RowFault;
use crate::{
    Result,
    db::{Decoded, Row},
    record::{BlobLimits, BlobPart, Height, Manifest, Moment, Record, Shape, codec::Reader},
    store::{
        derived::indexes::IndexEntries,
        rules::permission,
        schema::{
            column,
            pending::{self, PendingPart},
            slot::{Slot, StoredDelete, read_record},
        },
        write::context::Context,
    },
    verify::{Claim, VERIFY_RUN},
};

/// The columns from which all indexes follow. A key is looked up in the first three in turn.
pub const COLUMNS: [&str; 4] = [column::RECORDS, column::LAPSED, column::DELETES, column::PENDING];

/// A row of one of [`COLUMNS`].
pub enum SignedRow {
    Slot(Slot),
    Pending { row_key: Vec<u8>, part: PendingPart },
}

impl SignedRow {
    pub fn read(column: &str, key: &[u8], row: &[u8]) -> Decoded<Self> {
        let row = &mut Reader(row);
        Ok(match column {
            column::PENDING => {
                Self::Pending { row_key: key.to_vec(), part: PendingPart::read(row)? }
            }
            column::RECORDS => Self::Slot(Slot::Active(read_record(key, row)?)),
            column::LAPSED => Self::Slot(Slot::Lapsed(read_record(key, row)?)),
            _ => Self::Slot(Slot::Deleted(StoredDelete::read(key, row)?)),
        })
    }

    /// The record or the delete command.
    pub fn record(&self) -> &Record {
        match self {
            Self::Slot(slot) => slot.signed().expect("no row reads as an empty slot"),
            Self::Pending { part, .. } => &part.record,
        }
    }

    pub fn active(&self) -> Option<&Record> {
        if let Self::Slot(slot) = self { slot.active() } else { None }
    }

    pub fn index_entries(&self) -> IndexEntries {
        match self {
            Self::Slot(slot) => IndexEntries::of_slot(slot),
            Self::Pending { row_key, part } => IndexEntries::of_pending_part(row_key, part),
        }
    }

    /// Checks everything but the signature.
    fn check(&self, context: &Context) -> Result<(), RowFault> {
        let record = self.record();
        if Record::new(record.fields())?.hash() != record.hash() {
            return Err("its stored hash is not that of its content".into());
        }
        // The record may have expired since it was stored, so it is judged as of its issue time.
        record.check_header(Moment { time: record.issue_time(), height: Height(0) }, true)?;
        record.check_body()?;
        if record.is_delete() != matches!(self, Self::Slot(Slot::Deleted(_))) {
            return Err("its delete flag does not fit its column".into());
        }
        if let Self::Pending { row_key, .. } = self
            && pending::key_of(record).as_ref() != Some(row_key)
        {
            return Err("it is not the part of a blob that its row names".into());
        }
        let shape = record.shape()?;
        match shape {
            // Who may write these changes with the resolver and the configuration.
            Shape::Name { .. } | Shape::Service { .. } | Shape::System => return Ok(()),
            Shape::Blob { part: BlobPart::Manifest, .. } if !record.is_delete() => {
                Manifest::of(record, &BlobLimits::NONE)?;
            }
            _ => {}
        }
        Ok(permission::check_signer(&context.policy, record, shape)?)
    }
}

/// Checks `rows` of `column` on all cores, and returns the key and the fault of each damaged one.
pub fn find_faults<'a>(
    context: &Context,
    column: &str,
    rows: &'a [Row],
) -> Result<Vec<(&'a [u8], RowFault)>> {
    let mut shares = rows.chunks(rows.len().div_ceil(context.threads.get()).max(1));
    let own_share = shares.next().unwrap_or_default();
    thread::scope(|scope| {
        let mut workers = Vec::new();
        for share in shares {
            let work = move || faults_in(context, column, share);
            workers.push(thread::Builder::new().spawn_scoped(scope, work)?);
        }
        let mut faults = faults_in(context, column, own_share);
        for worker in workers {
            faults.extend(worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        }
        Ok(faults)
    })
}

fn faults_in<'a>(context: &Context, column: &str, rows: &'a [Row]) -> Vec<(&'a [u8], RowFault)> {
    let read_and_check = |(key, row): &Row| -> Result<SignedRow, RowFault> {
        let row = SignedRow::read(column, key, row)?;
        row.check(context)?;
        Ok(row)
    };
    let mut faults = Vec::new();
    for run in rows.chunks(VERIFY_RUN) {
        let checked: Vec<_> = run.iter().map(read_and_check).collect();
        let claims: Vec<_> = checked.iter().flatten().map(|row| Claim::of(row.record())).collect();
        let mut signatures_hold = context.verifier.verify(&claims).into_iter();
        for ((key, _), row) in run.iter().zip(checked) {
            match row {
                Ok(_) if signatures_hold.next() == Some(true) => {}
                Ok(_) => faults.push((&key[..], "its signature does not verify".into())),
                Err(fault) => faults.push((&key[..], fault)),
            }
        }
    }
    faults
}
