//! Reading every row of one snapshot, and reporting those that are not as they should be.

use sealkv_backend::KeyRange;
use serde::de::IgnoredAny;

use super::{
    change_log,
    fault::RowFault,
    findings::Findings,
    recount::{self, Difference, INDEXES},
    signed_rows::{self, SignedRow},
    upgrade,
};
use crate::{
    Error, Result,
    db::{
        Row, Rows,
        copy::{self, Progress},
    },
    record::{BlobLimits, BlobPart, Manifest, Record, Shape, codec::Reader},
    store::{
        derived::hashes,
        schema::{
            changes::LogState, column, counters::Counter, deadline_bounds, meta, names::NameRow,
            staging,
        },
        write::context::Context,
    },
};

/// What the allocator spends on a row that waits for its signature check, besides its bytes.
const ROW_OVERHEAD_BYTES: usize = 96;

pub struct Inspection<'a> {
    pub context: &'a Context,
    pub progress: Progress<'a>,
    pub findings: Findings<'a>,
}

impl Inspection<'_> {
    /// Checks everything but the Merkle trees, and returns whether the change log is sound.
    pub fn run(&mut self, as_found: Rows) -> Result<bool> {
        self.check_unsigned_rows(&as_found)?;
        // Each step sees what the ones before it removed: a blob that lost a chunk is not whole.
        let mut rows = as_found.clone();
        for column in signed_rows::COLUMNS {
            self.check_signed_rows(&rows, column)?;
            rows = self.findings.after_removals(rows)?;
        }
        self.check_blobs(&rows)?;
        self.findings.after_removals(rows)?;
        let log = self.check_log(&as_found)?;
        self.check_indexes(&as_found, log)?;
        Ok(log.is_some())
    }

    /// Reads the columns that no other step does, those of the ledger and private events too.
    fn check_unsigned_rows(&mut self, rows: &Rows) -> Result<()> {
        let Self { context, progress, findings } = self;
        for column in rows.snapshot().columns()? {
            let has_own_step = signed_rows::COLUMNS.contains(&column.as_str())
                || INDEXES.iter().any(|index| index.column == column)
                || [column::CHANGES, column::TREE].contains(&column.as_str());
            if has_own_step {
                continue;
            }
            copy::each_row_of(rows.snapshot(), &column, *progress, |key, row| {
                findings.checked.other_rows += 1;
                match check_layout(context, &column, key, row) {
                    Ok(()) => Ok(()),
                    Err(fault) => findings.report_lost_row(&column, key, fault),
                }
            })?;
        }
        Ok(())
    }

    /// Verifies every record, delete command or pending part in `column`.
    fn check_signed_rows(&mut self, rows: &Rows, column: &'static str) -> Result<()> {
        let Self { context, progress, findings } = self;
        // A row is hidden by one with the same key in a column that is looked up earlier.
        let earlier_columns: &[&str] = match column {
            column::LAPSED => &[column::RECORDS],
            column::DELETES => &[column::RECORDS, column::LAPSED],
            _ => &[],
        };
        let mut group = Vec::new();
        let mut group_bytes = 0;
        copy::each_row_of(rows.snapshot(), column, *progress, |key, row| {
            findings.checked.records += 1;
            for other in earlier_columns {
                if rows.has(other, key)? {
                    let fault = format!("it is also in {other}").into();
                    return findings.report_lost_row(column, key, fault);
                }
            }
            group.push((key.to_vec(), row.to_vec()));
            group_bytes += key.len() + row.len() + ROW_OVERHEAD_BYTES;
            if group_bytes >= context.budget.queue / 4 {
                verify_group(context, findings, column, &group)?;
                group.clear();
                group_bytes = 0;
            }
            Ok(())
        })?;
        verify_group(context, findings, column, &group)
    }

    /// Checks that each active part of a blob belongs to a whole generation.
    fn check_blobs(&mut self, rows: &Rows) -> Result<()> {
        let blobs = vec![KeyRange::prefix(b"/blob/")];
        // The parts of a blob lie together, so each blob is joined only once.
        let mut current_path = String::new();
        let mut chunk_count = Ok(0);
        for key in rows.scan(column::RECORDS, blobs, |key, _| Ok(Some(key.to_vec()))) {
            let key = key?;
            let Ok(Shape::Blob { path, part, .. }) = Shape::parse(&key) else { continue };
            if path != current_path {
                current_path = path.into();
                chunk_count = count_chunks(rows, path)?;
            }
            let fault = match (&chunk_count, part) {
                (Err(fault), _) => Some(format!("its blob is not whole: {}", fault.0)),
                (&Ok(count), BlobPart::Chunk(index)) if index as usize >= count => {
                    Some("its manifest has no such chunk".into())
                }
                _ => None,
            };
            if let Some(fault) = fault {
                self.findings.report_lost_row(column::RECORDS, &key, fault.into())?;
            }
            (self.progress)(key.len() as u64)?;
        }
        Ok(())
    }

    /// Returns the log's state if the log is sound.
    fn check_log(&mut self, rows: &Rows) -> Result<Option<LogState>> {
        let Self { progress, findings, .. } = self;
        let state = change_log::read_state(rows)?;
        let mut last_change = state.map(|state| state.trimmed);
        let mut are_blocks_sound = true;
        copy::each_row_of(rows.snapshot(), column::CHANGES, *progress, |key, block| {
            findings.checked.index_rows += 1;
            match change_log::check_block(key, block, last_change) {
                Ok(last) => last_change = Some(last),
                Err(fault) => {
                    findings.report_index_fault(column::CHANGES, key, fault);
                    last_change = None;
                    are_blocks_sound = false;
                }
            }
            Ok(())
        })?;
        match state {
            Some(_) if !are_blocks_sound => Ok(None),
            Some(state) if last_change == Some(state.head) => Ok(Some(state)),
            _ => {
                let fault = "it does not describe the change log".into();
                findings.report_index_fault(column::META, meta::LOG.as_bytes(), fault);
                Ok(None)
            }
        }
    }

    /// `log` is `None` if the change log is damaged.
    fn check_indexes(&mut self, rows: &Rows, log: Option<LogState>) -> Result<()> {
        let Self { context, progress, findings } = self;
        let awaits_upgrade = upgrade::is_due(rows);
        let recounts = recount::recount(context, rows, 0, *progress)?;
        for (index, recounted) in INDEXES.iter().zip(recounts) {
            let mut stored: Box<dyn Iterator<Item = Result<Row>>> = Box::new(index.stored(rows));
            if index.column == column::HASHES {
                // The newest hashes are only in the log, so without it there is no telling.
                let Some(log) = log else { continue };
                let tail = hashes::sorted_tail(rows, log.folded, recount::sorter(context))?;
                stored = Box::new(recount::with_tail(stored, tail));
            }
            let keys = index.compare(stored, recounted, *progress, |difference| {
                if awaits_upgrade
                    && index.column == column::COUNTERS
                    && Counter::is_of_sender(&difference.key)
                {
                    return Ok(());
                }
                let fault = match difference {
                    Difference { is_stored: false, .. } => "it is missing",
                    Difference { expected: None, .. } => "no record accounts for it",
                    _ => "it disagrees with a recount",
                };
                findings.report_index_fault(index.column, &difference.key, fault.into());
                Ok(())
            })?;
            findings.checked.index_rows += keys;
        }
        // Wrong deadlines may well lie out of bounds, and their repair resets the bounds too.
        if findings.index_faults == 0 && !deadline_bounds::are_sound(rows)? {
            let fault = "some deadlines lie outside it".into();
            findings.report_index_fault(column::META, meta::DEADLINE_BOUNDS.as_bytes(), fault);
        }
        Ok(())
    }
}

fn verify_group(
    context: &Context,
    findings: &mut Findings<'_>,
    column: &str,
    group: &[Row],
) -> Result<()> {
    for (key, fault) in signed_rows::find_faults(context, column, group)? {
        findings.report_lost_row(column, key, fault)?;
    }
    Ok(())
}

/// Parses a row, if its column's layout is known here.
fn check_layout(context: &Context, column: &str, key: &[u8], row: &[u8]) -> Result<(), RowFault> {
    match column {
        // The check of the change log looks at this one, and can repair it.
        column::META if key == meta::LOG.as_bytes() => {}
        column::META => {
            serde_json::from_slice::<IgnoredAny>(row)?;
        }
        column::NAMES => {
            serde_json::from_slice::<NameRow>(row)?;
        }
        column::STAGING => staging::check_row(key, &mut Reader(row))?,
        _ => context.replication.check_row(column, row)?,
    }
    Ok(())
}

/// The number of chunks of the blob at `path`, or why it is not whole.
fn count_chunks(rows: &Rows, path: &str) -> Result<Result<usize, RowFault>> {
    let Some(manifest) = read_part(rows, &BlobPart::Manifest.key(path))? else {
        return Ok(Err("it has no manifest".into()));
    };
    match Manifest::join(&manifest, |key| read_part(rows, key)) {
        Ok(_) => Ok(Ok(Manifest::of(&manifest, &BlobLimits::NONE)?.indexes().len())),
        Err(Error::Refused(refusal)) => Ok(Err(refusal.into())),
        Err(error) => Err(error),
    }
}

/// A part counts even if it has lapsed, because a crash during a sweep can leave an expired blob
/// spread over both columns.
fn read_part(rows: &Rows, key: &str) -> Result<Option<Record>> {
    for column in [column::RECORDS, column::LAPSED] {
        if let Some(row) = rows.snapshot().get(column, key.as_bytes())? {
            let row = SignedRow::read(column, key.as_bytes(), &row).ok();
            return Ok(row.and_then(|row| row.records().pop().cloned()));
        }
    }
    Ok(None)
}
