//! Checking the columns that nothing can rebuild.

use std::{mem, panic, thread};

use sealkv_backend::KeyRange;
use serde::de::IgnoredAny;

use super::{
    Fault, Inspection,
    held::{self, Held},
    indexes::INDEXES,
};
use crate::{
    Error, Result,
    record::{BlobLimits, BlobPart, Manifest, Record, Shape, codec::Reader},
    store::{
        Shared, changes, copy,
        names::NameRow,
        rows::{Rows, column},
        staging::Staged,
    },
};

/// What the allocator spends on a row in a group, besides its bytes.
const ROW_OVERHEAD_BYTES: usize = 96;

impl Inspection<'_> {
    /// Verifies every record, command and waiting part in `column`.
    pub fn check_signed(&mut self, rows: &Rows, column: &'static str) -> Result<()> {
        let Self { store, progress, findings } = self;
        let earlier = held::COLUMNS.into_iter().take_while(|&other| other != column);
        let (mut group, mut bytes) = (Vec::new(), 0);
        copy::each_row_of(rows.snapshot(), column, *progress, |key, row| {
            findings.checked.records += 1;
            for other in earlier.clone().filter(|_| column != column::PENDING) {
                if rows.has(other, key)? {
                    return findings.condemn(column, key, format!("it is also in {other}").into());
                }
            }
            group.push((key.to_vec(), row.to_vec()));
            bytes += key.len() + row.len() + ROW_OVERHEAD_BYTES;
            if bytes >= store.budget.queue / 4 {
                bytes = 0;
                for (key, fault) in on_all_cores(store, column, &mem::take(&mut group))? {
                    findings.condemn(column, key, fault)?;
                }
            }
            Ok(())
        })?;
        let faults = on_all_cores(store, column, &group)?;
        faults.into_iter().try_for_each(|(key, fault)| findings.condemn(column, key, fault))
    }

    /// Checks that each active part of a blob belongs to a whole generation.
    pub fn check_blobs(&mut self, rows: &Rows) -> Result<()> {
        let blobs = vec![KeyRange::prefix(b"/blob/")];
        let mut last: Option<(String, Result<usize, Fault>)> = None;
        for key in rows.scan(column::RECORDS, blobs, |key, _| Ok(Some(key.to_vec()))) {
            let key = key?;
            let Ok(Shape::Blob { path, part, .. }) = Shape::parse(&key) else { continue };
            let known = last.take().filter(|(known, _)| known == path);
            let chunks =
                known.map_or_else(|| count_chunks(rows, path), |(_, chunks)| Ok(chunks))?;
            let fault = match (&chunks, part) {
                (Err(fault), _) => Some(format!("its blob is not whole: {}", fault.0)),
                (&Ok(chunks), BlobPart::Chunk(index)) if index as usize >= chunks => {
                    Some("its manifest has no such chunk".into())
                }
                _ => None,
            };
            if let Some(fault) = fault {
                self.findings.condemn(column::RECORDS, &key, fault.into())?;
            }
            last = Some((path.into(), chunks));
            (self.progress)(key.len() as u64)?;
        }
        Ok(())
    }

    /// Reads every row of the remaining columns, and parses those whose layout is the store's.
    pub fn check_unsigned(&mut self, rows: &Rows) -> Result<()> {
        let Self { progress, findings, .. } = self;
        for column in rows.snapshot().columns()? {
            let is_checked_elsewhere = held::COLUMNS.contains(&&*column)
                || INDEXES.iter().any(|index| index.column == column)
                || [column::CHANGES, column::TREE].contains(&column.as_str());
            if !is_checked_elsewhere {
                copy::each_row_of(rows.snapshot(), &column, *progress, |key, row| {
                    findings.checked.other_rows += 1;
                    parse(&column, key, row).or_else(|fault| findings.condemn(&column, key, fault))
                })?;
            }
        }
        Ok(())
    }
}

fn on_all_cores<'a>(
    store: &Shared,
    column: &str,
    rows: &'a [(Vec<u8>, Vec<u8>)],
) -> Result<Vec<(&'a [u8], Fault)>> {
    let mut shares = rows.chunks(rows.len().div_ceil(store.threads.get()).max(1));
    let own = shares.next().unwrap_or_default();
    thread::scope(|scope| {
        let start = |share| {
            thread::Builder::new().spawn_scoped(scope, move || held::faults(store, column, share))
        };
        let workers = shares.map(start).collect::<Result<Vec<_>, _>>()?;
        let mut faults = held::faults(store, column, own);
        for worker in workers {
            faults.extend(worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        }
        Ok(faults)
    })
}

/// The number of chunks of the blob at `path`, or why it is not whole.
fn count_chunks(rows: &Rows, path: &str) -> Result<Result<usize, Fault>> {
    // A crash during a sweep can leave an expired blob in both columns.
    let part = |key: &str| -> Result<Option<Record>> {
        for column in [column::RECORDS, column::LAPSED] {
            if let Some(row) = rows.snapshot().get(column, key.as_bytes())? {
                let held = Held::read(column, key.as_bytes(), &row).ok();
                return Ok(held.map(|held| held.record().clone()));
            }
        }
        Ok(None)
    };
    let Some(head) = part(&BlobPart::Manifest.key(path))? else {
        return Ok(Err("it has no manifest".into()));
    };
    match Manifest::join(&head, part) {
        Ok(_) => Ok(Ok(Manifest::of(&head, &BlobLimits::NONE)?.indexes().len())),
        Err(Error::Refused(refusal)) => Ok(Err(refusal.into())),
        Err(error) => Err(error),
    }
}

fn parse(column: &str, key: &[u8], row: &[u8]) -> Result<(), Fault> {
    match column {
        // The log's own check looks at this one.
        column::META if key == changes::STATE_KEY.as_bytes() => {}
        column::META => drop(serde_json::from_slice::<IgnoredAny>(row)?),
        column::NAMES => drop(serde_json::from_slice::<NameRow>(row)?),
        column::OUTBOX => drop(Reader(row).u64()?),
        column::STAGING => drop(Staged::read(key.get(1..).unwrap_or_default(), &mut Reader(row))?),
        _ => {}
    }
    Ok(())
}
