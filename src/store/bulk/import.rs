//! Importing a stream of records, or a snapshot.

use std::{io::Read, mem, sync::Arc, thread};

use super::{
    backlog::Backlog,
    pipeline::{self, CheckedGroup, CheckedPieces, Inlet},
    report::{ImportReport, Imported, PartId, Rejected},
    snapshot::{self, SnapshotPart},
    split::Splitter,
};
use crate::{
    Error, Result, Unavailable,
    db::Rows,
    record::Cause,
    store::{
        derived::checkpoint::Checkpoint,
        rules::{
            fate,
            source::{Outcome, Source},
        },
        schema::{column, slot::Slot},
        write::{
            batch::naming_key, commit::Committer, context::Context, fold::FoldLock, intake::Intake,
            staging::Staging, trees, upkeep,
        },
    },
};

/// An import of records that is under way.
struct Import<'a, F> {
    committer: &'a Committer,
    report: ImportReport<F>,
    backlog: Backlog,
}

/// Checks and stores JSON Lines or one JSON array, and goes on after a bad record.
pub fn records(
    committer: &Committer,
    input: impl Read,
    on_rejected: impl FnMut(Rejected) + Send,
) -> Result<Imported> {
    let context = &*committer.context;
    let report = ImportReport::new(on_rejected, context.sorter());
    let mut import = Import { committer, report, backlog: Backlog::new(context)? };
    let read = |inlet: &mut Inlet| {
        Splitter::new(input).records(|piece, may_pause| {
            inlet.push(piece)?;
            if may_pause { inlet.flush() } else { Ok(()) }
        })
    };
    pipeline::run(context, Source::Import, read, |group| import.write(group))?;
    update_indexes(context)?;
    let rows = context.rows()?;
    import.report.finish(|part| outcome_of_part(&rows, part))
}

/// Brings the Merkle trees and the hash index up to date, side by side if there is a core for each.
fn update_indexes(context: &Context) -> Result<()> {
    // The trees would sweep first, and the fold beside them could miss those changes.
    upkeep::finish_sweep(context)?;
    let update_trees = || trees::update(context).map(drop);
    let fold = || FoldLock::take(context).fold_all();
    if context.threads.get() == 1 {
        update_trees()?;
        return fold();
    }
    thread::scope(|scope| {
        let trees = thread::Builder::new().spawn_scoped(scope, update_trees)?;
        let folded = fold();
        trees.join().expect("the update of the trees does not panic").and(folded)
    })
}

/// Stages a snapshot, compares it with its checkpoint, and installs all of it or nothing.
/// Returns how many records changed.
pub fn snapshot(context: &Arc<Context>, input: impl Read) -> Result<u64> {
    let mut staging = Staging::begin(context).ok_or(Unavailable::Busy)?;
    if let Err(error) = stage_snapshot(context, input, &mut staging) {
        staging.discard()?;
        return Err(error);
    }
    Ok(staging.install_snapshot()?.applied)
}

/// What has become of a part of a blob that was pending at its turn.
pub fn outcome_of_part(rows: &Rows, part: &PartId) -> Result<Outcome> {
    let slot = Slot::get(rows, part.key.as_bytes())?;
    let is_still_pending = rows.has(column::PENDING, &part.pending_row)?;
    Ok(fate::of_pending_part(part.hash, slot.active(), is_still_pending))
}

impl<F: FnMut(Rejected)> Import<'_, F> {
    fn write(&mut self, group: CheckedGroup) -> Result<()> {
        let context = &*self.committer.context;
        let (lines, mut intakes): (Vec<_>, Vec<_>) =
            group.parts.into_iter().map(|part| (part.lines, part.intake)).unzip();

        // An import that fits in one group is sorted by its commit, and needs no backlog.
        let is_long = group.has_more || !self.backlog.is_empty();
        let withdrawn = if is_long && self.backlog.is_open() {
            intakes.iter_mut().map(Intake::withdraw_admitted).collect()
        } else {
            Vec::new()
        };
        self.committer.finish(&mut intakes)?;

        // Each line was no record, or was withdrawn, or has the next verdict.
        let mut put_off = Vec::with_capacity(withdrawn.iter().flatten().flatten().count());
        let mut withdrawn = withdrawn.into_iter().flatten();
        let mut verdicts = intakes.into_iter().flat_map(|intake| intake.into_verdicts());
        for (line, refusal) in lines.into_iter().flatten() {
            let place = self.report.next_place(line);
            if let Some(refusal) = refusal {
                self.report.count(place, Err(Error::from(*refusal)));
            } else if let Some(record) = withdrawn.next().flatten() {
                put_off.push((place, record));
            } else {
                let (record, verdict) = verdicts.next().expect("each record has a verdict");
                self.report.count_record(place, &record, verdict)?;
            }
        }

        self.backlog.add(put_off)?;
        if !group.has_more || self.backlog.is_full(context)? {
            let backlog = mem::replace(&mut self.backlog, Backlog::new(context)?);
            backlog.commit(self.committer, |place, record, verdict| {
                self.report.count_record(place, record, verdict)
            })?;
        }
        Ok(())
    }
}

fn stage_snapshot(context: &Context, input: impl Read, staging: &mut Staging) -> Result<()> {
    let read = |inlet: &mut Inlet| {
        snapshot::read(input, |part| match part {
            SnapshotPart::Record(piece) => inlet.push(piece),
            _ => Ok(()),
        })
    };
    let write = |group: CheckedGroup| {
        for pieces in group.parts {
            stage(pieces, staging)?;
        }
        Ok(())
    };
    let claimed = pipeline::run(context, Source::Snapshot, read, write)?;

    // The Merkle root is not compared: the protocol's root covers the same records.
    let Checkpoint { height, merkle_root, .. } = claimed;
    let found = Checkpoint { height, merkle_root, ..staging.checkpoint()? };
    if found.active_record_count != claimed.active_record_count {
        let detail = format!(
            "it has {} records, and its checkpoint says {}",
            found.active_record_count, claimed.active_record_count
        );
        return Err(Cause::InvalidSnapshot.because(detail).into());
    }
    Cause::InvalidSnapshot.unless(found == claimed, "its records do not match its checkpoint")?;
    Ok(())
}

fn stage(pieces: CheckedPieces, staging: &mut Staging) -> Result<()> {
    for (line, refusal) in &pieces.lines {
        if let Some(refusal) = refusal {
            return Err(snapshot::invalid(*line, refusal.detail()).into());
        }
    }
    staging.add(pieces.intake, |record, error| Err(naming_key(record, error)))?;
    Cause::InvalidSnapshot.unless(!staging.has_deletes(), "it holds a delete command")?;
    Ok(())
}
