//! The rows that hold a signed record, and what must be true of each.

use std::{panic, thread};

use super::fault::RowFault;
use crate::{
    Result,
    db::{Decoded, Row},
    record::{BlobLimits, BlobPart, Manifest, Record, Shape, codec::Reader},
    store::{
        derived::indexes::IndexEntries,
        rules::permission,
        schema::{
            column,
            displaced::Displaced,
            pending::{self, PendingPart},
            retired::Retired,
            slot::Slot,
        },
        write::context::Context,
    },
    verify::{Claim, VERIFY_RUN},
};

/// The columns from which all indexes follow. A key is looked up in the first three in turn.
pub const COLUMNS: [&str; 6] = [
    column::RECORDS,
    column::LAPSED,
    column::DELETES,
    column::PENDING,
    column::RETIRED,
    column::DISPLACED,
];

const WRONG_DELETE_FLAG: &str = "its delete flag does not fit its column";

/// A row of one of [`COLUMNS`].
pub enum SignedRow {
    Slot(Slot),
    Pending { row_key: Vec<u8>, part: PendingPart },
    Retired(Vec<Retired>),
    Displaced { row_key: Vec<u8>, displaced: Displaced },
}

impl SignedRow {
    pub fn read(column: &str, key: &[u8], row: &[u8]) -> Decoded<Self> {
        let row = &mut Reader(row);
        Ok(match column {
            column::PENDING => {
                Self::Pending { row_key: key.to_vec(), part: PendingPart::read(row)? }
            }
            column::RETIRED => Self::Retired(Retired::read_all(key, row)?),
            column::DISPLACED => {
                Self::Displaced { row_key: key.to_vec(), displaced: Displaced::read(row)? }
            }
            _ => Self::Slot(Slot::read(column, key, row)?),
        })
    }

    /// Its records and delete commands.
    pub fn records(&self) -> Vec<&Record> {
        match self {
            Self::Slot(slot) => slot.signed().into_iter().collect(),
            Self::Pending { part, .. } => vec![&part.record],
            Self::Retired(entries) => entries.iter().map(|entry| &entry.record).collect(),
            Self::Displaced { displaced, .. } => displaced.parts().collect(),
        }
    }

    pub fn active(&self) -> Option<&Record> {
        if let Self::Slot(slot) = self { slot.active() } else { None }
    }

    pub fn index_entries(&self) -> Vec<IndexEntries> {
        match self {
            Self::Slot(slot) => vec![IndexEntries::of_slot(slot)],
            Self::Pending { row_key, part } => vec![IndexEntries::of_pending_part(row_key, part)],
            Self::Retired(entries) => entries.iter().map(IndexEntries::of_retired).collect(),
            Self::Displaced { displaced, .. } => vec![IndexEntries::of_displaced(displaced)],
        }
    }

    /// Checks everything but the signatures.
    fn check(&self, context: &Context) -> Result<(), RowFault> {
        for record in self.records() {
            check_record(context, record)?;
        }
        let fault = match self {
            Self::Slot(slot)
                if slot.signed().is_some_and(Record::is_delete)
                    != matches!(slot, Slot::Deleted(_)) =>
            {
                WRONG_DELETE_FLAG
            }
            Self::Pending { part, .. } if part.record.is_delete() => WRONG_DELETE_FLAG,
            Self::Pending { row_key, part }
                if pending::key_of(&part.record).as_ref() != Some(row_key) =>
            {
                "it is not the part of a blob that its row names"
            }
            Self::Displaced { row_key, displaced } if displaced.row_key() != *row_key => {
                "it is not the record that its row names"
            }
            _ => return Ok(()),
        };
        Err(fault.into())
    }
}

fn check_record(context: &Context, record: &Record) -> Result<(), RowFault> {
    if Record::new(record.fields())?.hash() != record.hash() {
        return Err("its stored hash is not that of its content".into());
    }
    // The record may have expired since it was stored, so it is judged as of its issue time.
    record.check_header(record.issue_moment(), true)?;
    record.check_body()?;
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
        let claims: Vec<_> =
            checked.iter().flatten().flat_map(SignedRow::records).map(Claim::of).collect();
        let mut signatures_hold = context.verifier.verify(&claims).into_iter();
        for ((key, _), row) in run.iter().zip(checked) {
            match row {
                Ok(row) => {
                    let verdicts = signatures_hold.by_ref().take(row.records().len());
                    if verdicts.filter(|holds| !holds).count() > 0 {
                        faults.push((&key[..], "its signature does not verify".into()));
                    }
                }
                Err(fault) => faults.push((&key[..], fault)),
            }
        }
    }
    faults
}
