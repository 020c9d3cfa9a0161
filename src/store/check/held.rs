//! The rows that hold a signed record, and what must be true of each.

use super::Fault;
use crate::{
    record::{BlobLimits, BlobPart, Height, Manifest, Moment, Record, Shape, codec::Reader},
    store::{
        Shared,
        admit::Gate,
        pending::{self, Pending},
        rows::{Decoded, column},
        slot::{Slot, Tombstone, read_record},
    },
    verify::Claim,
};

/// The columns from which all indexes follow. A key is looked up in the first three in turn.
pub(super) const COLUMNS: [&str; 4] =
    [column::RECORDS, column::LAPSED, column::DELETES, column::PENDING];
/// How many signatures share their inversions.
const CLAIMS_AT_ONCE: usize = 256;

/// A row of one of [`COLUMNS`], read as the store reads it.
pub(super) enum Held {
    Slot(Slot),
    /// A waiting part of a blob, after the key of its row.
    Part(Vec<u8>, Pending),
}

impl Held {
    pub fn read(column: &str, key: &[u8], row: &[u8]) -> Decoded<Self> {
        let row = &mut Reader(row);
        Ok(match column {
            column::PENDING => Self::Part(key.to_vec(), Pending::read(row)?),
            column::RECORDS => Self::Slot(Slot::Active(read_record(key, row)?)),
            column::LAPSED => Self::Slot(Slot::Lapsed(read_record(key, row)?)),
            _ => Self::Slot(Slot::Deleted(Tombstone::read(key, row)?)),
        })
    }

    /// The record or the delete command.
    pub fn record(&self) -> &Record {
        match self {
            Self::Slot(slot) => slot.record().expect("no row reads as an empty slot"),
            Self::Part(_, part) => &part.record,
        }
    }

    pub fn active(&self) -> Option<&Record> {
        if let Self::Slot(slot) = self { slot.active() } else { None }
    }

    /// The key of the row.
    pub fn key(&self) -> &[u8] {
        if let Self::Part(key, _) = self { key } else { self.record().key_bytes() }
    }

    /// All but the signature.
    fn check(&self, store: &Shared) -> Result<(), Fault> {
        let record = self.record();
        if Record::new(record.fields())?.hash() != record.hash() {
            return Err("its stored hash is not that of its content".into());
        }
        // It was alive when it came, and may have expired since.
        record.check_header(Moment { time: record.issue_time(), height: Height(0) }, true)?;
        record.check_body()?;
        if record.is_delete() != matches!(self, Self::Slot(Slot::Deleted(_))) {
            return Err("its delete flag does not fit its column".into());
        }
        if matches!(self, Self::Part(key, _) if pending::row_of(record).as_ref() != Some(key)) {
            return Err("it is not the part of a blob that its row names".into());
        }
        match record.shape()? {
            // Who may write these changes with the resolver and the configuration.
            Shape::Name { .. } | Shape::Service { .. } | Shape::System => return Ok(()),
            Shape::Blob { part: BlobPart::Manifest, .. } if !record.is_delete() => {
                Manifest::of(record, &BlobLimits::NONE)?;
            }
            _ => {}
        }
        Ok(Gate::new(store).check_permission(record, record.shape()?)?)
    }
}

/// The faults among `rows` of `column`, each after its row's key.
pub(super) fn faults<'a>(
    store: &Shared,
    column: &str,
    rows: &'a [(Vec<u8>, Vec<u8>)],
) -> Vec<(&'a [u8], Fault)> {
    let mut faults = Vec::new();
    for rows in rows.chunks(CLAIMS_AT_ONCE) {
        let read = |(key, row): &(Vec<u8>, Vec<u8>)| -> Result<Held, Fault> {
            let held = Held::read(column, key, row)?;
            held.check(store).map(|()| held)
        };
        let read: Vec<_> = rows.iter().map(read).collect();
        let claims: Vec<_> = read.iter().flatten().map(|held| Claim::of(held.record())).collect();
        let mut verdicts = store.verifier.verify(&claims).into_iter();
        for ((key, _), held) in rows.iter().zip(read) {
            match held {
                Ok(_) if verdicts.next() == Some(true) => {}
                Ok(_) => faults.push((&key[..], "its signature does not verify".into())),
                Err(fault) => faults.push((&key[..], fault)),
            }
        }
    }
    faults
}
