//! Applying what is staged, atomically and in bounded memory.
//!
//! The plan is synced first. The records then go to the backend in steps, while readers stay on
//! the state from before. After a crash, the next open finds the plan and does it all again.

use sealkv_backend::{Durability, KeyRange};
use serde::{Deserialize, Serialize};

use super::{
    apply,
    apply_staged::{apply_staged, next_staged},
    displace, rehearsal,
    writer::Writer,
};
use crate::{
    Error, Result, Unavailable,
    db::{RowWalk, damaged},
    record::{Filter, Timestamp},
    store::{
        read::Scope,
        rules::{
            keeping::{self, Errand, MirrorFate, Mirrored, Standing},
            source::Source,
        },
        schema::{
            column,
            displaced::DisplacedReason,
            meta,
            staging::{self, Install, Section, Staged},
        },
    },
};

/// What an install did.
#[derive(Clone, Debug, Default)]
pub(crate) struct Installed {
    /// Records and delete commands that changed the store.
    pub applied: u64,
    /// Local records that the source lacks, and that were displaced.
    pub displaced: u64,
    /// Local records that the source lacks, and that are now to be offered to it.
    pub offered: u64,
    /// Staged records that found no room, or whose blob was not whole.
    pub left_out: u64,
    /// Why the first of those was left out.
    pub first_reason: Option<String>,
}

/// How the node stood when a Mirror's install began. It is stored with the plan, because an
/// install that a crash cut short may be finished weeks later.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct MirrorStart {
    standing: Standing,
    at: Timestamp,
}

pub(super) fn install(writer: &mut Writer<'_>, plan: &Install) -> Result<Installed> {
    if matches!(plan, Install::Snapshot) {
        rehearsal::rehearse(writer)?;
    } else {
        if let Some(doubt) = writer.time.doubt {
            return Err(Unavailable::Clock(doubt).into());
        }
        let context = writer.context;
        let standing = context.replication.standing(writer.rows(), writer.time, &context.policy)?;
        let start = MirrorStart { standing, at: writer.now.time };
        writer.rows_mut().put_json(column::META, meta::STANDING, &start);
    }
    writer.rows_mut().put_json(column::META, meta::INSTALL, plan);
    writer.commit(Durability::Synced)?;
    // From here on, part of the install may be stored. Only finishing it puts that right, so any
    // error must stop all writes until the next open, and keep the staged rows for it.
    carry_out(writer, plan).map_err(Error::into_storage_failure)
}

/// Finishes an install that a crash cut short.
pub fn resume(writer: &mut Writer<'_>) -> Result<()> {
    if let Some(plan) = writer.rows().get_json(column::META, meta::INSTALL)? {
        log::warn!("finishing an install that was interrupted");
        carry_out(writer, &plan)?;
    }
    Ok(())
}

fn carry_out(writer: &mut Writer<'_>, plan: &Install) -> Result<Installed> {
    let mut installed = Installed::default();
    let mut source = Source::Snapshot;
    if let Install::Mirror(filters) | Install::Patch(filters) = plan {
        source = Source::Mirror;
        let filters: Result<Vec<Filter>, _> = filters.iter().map(|filter| filter.parse()).collect();
        let filters = filters.map_err(damaged(column::META))?;
        // An install that format 1 began has no such row. Keeping everything is the safe choice.
        let start: Option<MirrorStart> = writer.rows().get_json(column::META, meta::STANDING)?;
        let standing = start.map_or(Standing::Authority, |start| start.standing);
        // Displacing comes first, so that the new records can have the room that it frees.
        if matches!(plan, Install::Mirror(_)) {
            for range in Scope::of(&filters).ranges() {
                offer_or_displace(writer, range, standing, &mut installed)?;
            }
        }
        let mut ranges = RowWalk::new(column::STAGING, Section::Ranges.all_rows());
        while let Some((row_key, end)) = ranges.next(writer.rows())? {
            let range = staging::read_range(&row_key, &end);
            offer_or_displace(writer, range, standing, &mut installed)?;
        }
        if let Some(MirrorStart { at, .. }) = start {
            let context = writer.context;
            context.replication.note_mirror(writer.rows_mut(), &filters, at);
        }
    }
    for section in [Section::Records, Section::Deletes] {
        apply_section(writer, section, source, &mut installed)?;
    }
    writer.rows_mut().writes.delete(column::META, meta::INSTALL);
    writer.rows_mut().writes.delete(column::META, meta::STANDING);
    Ok(installed)
}

/// Offers or displaces the records in `range` that the Mirror's source lacks.
fn offer_or_displace(
    writer: &mut Writer<'_>,
    range: KeyRange,
    standing: Standing,
    installed: &mut Installed,
) -> Result<()> {
    let mut records = RowWalk::new(column::RECORDS, range);
    while let Some((key, _)) = records.next(writer.rows())? {
        let errand = writer.errand(&key)?;
        let slot = writer.slot(&key)?;
        let Some(local) = slot.active() else { continue };
        let copy = Staged::get(writer.rows(), Section::Records, &key)?;
        let delete = Staged::get(writer.rows(), Section::Deletes, &key)?;
        let mirrored = Mirrored {
            local,
            is_own: slot.notes().own_change.is_some(),
            is_unconfirmed: errand == Some(Errand::Confirm),
            copy: copy.as_ref(),
            delete: delete.as_ref(),
        };
        let head = writer.head();
        match keeping::in_mirror(mirrored, standing) {
            MirrorFate::Offered(wanted) if errand != Some(wanted) => {
                writer.set_errand(&key, Some(wanted))?;
                installed.offered += 1;
            }
            MirrorFate::Stays | MirrorFate::Offered(_) => continue,
            MirrorFate::Displaced => {
                displace::keep_copy(writer, &slot, DisplacedReason::Missing)?;
                apply::remove(writer, &slot)?;
                writer.set_errand(&key, Some(Errand::Ask))?;
                installed.displaced += 1;
            }
        }
        // A blob counts with all its parts.
        writer.step_or_sync((writer.head() - head).max(1))?;
    }
    Ok(())
}

fn apply_section(
    writer: &mut Writer<'_>,
    section: Section,
    source: Source,
    installed: &mut Installed,
) -> Result<()> {
    let mut rows = RowWalk::new(column::STAGING, section.all_rows());
    while let Some(staged) = next_staged(writer, &mut rows)? {
        match apply_staged(writer, &staged, source) {
            Ok(changed) => installed.applied += changed,
            Err(error) if error.is_verdict() => {
                installed.left_out += 1;
                let key = staged.record.key_bytes().escape_ascii();
                installed.first_reason.get_or_insert_with(|| format!("{key}: {error}"));
            }
            Err(error) => return Err(error),
        }
        writer.step_or_sync(1)?;
    }
    Ok(())
}
