//! Applying one staged record, as an install and its rehearsal both do.

use super::{
    apply::apply,
    candidate::{Announce, Candidate},
    owners,
    writer::Writer,
};
use crate::{
    Result,
    db::{RowWalk, damaged},
    record::{BlobPart, Cause, Record, Shape, codec::Reader},
    store::{
        rules::{
            fate,
            source::{Outcome, Source},
        },
        schema::{
            column,
            staging::{Section, Staged},
        },
    },
};

/// The next staged row that was admitted and, if it is a record, has not expired since.
pub(super) fn next_staged(writer: &Writer<'_>, rows: &mut RowWalk) -> Result<Option<Staged>> {
    while let Some((row_key, row)) = rows.next(writer.rows())? {
        let staged = Staged::read(&row_key, &mut Reader(&row)).map_err(damaged(column::STAGING))?;
        let has_expired = !staged.record.is_delete() && staged.record.is_expired(writer.now);
        if staged.is_admitted && !has_expired {
            return Ok(Some(staged));
        }
    }
    Ok(None)
}

/// Returns how many records changed.
pub(super) fn apply_staged(
    writer: &mut Writer<'_>,
    staged: &Staged,
    source: Source,
) -> Result<u64> {
    let record = &staged.record;
    let has_lost_permission = owners::has_lost_permission(writer, record)?;
    Cause::PermissionDenied.unless(!has_lost_permission, "the name has changed hands")?;
    let shape = record.shape()?;
    if let Shape::Blob { path, part: BlobPart::Chunk(index), .. } = shape
        && comes_with_manifest(writer, record, path, index, source)?
    {
        return Ok(0);
    }
    let announce = if source == Source::Mirror { Announce::Nothing } else { Announce::Write };
    let head = writer.head();
    let candidate = Candidate { record, capacity: staged.capacity, source, announce };
    let outcome = apply(writer, candidate)?.outcome;
    // A manifest changes its chunks too, and each of them counts.
    let is_blob = matches!(shape, Shape::Blob { .. }) && !record.is_delete();
    Ok(if is_blob { writer.head() - head } else { u64::from(outcome == Outcome::Stored) })
}

/// Whether a staged chunk will be installed by its staged manifest. One that belongs to no
/// manifest is refused, since it would otherwise vanish unreported.
fn comes_with_manifest(
    writer: &Writer<'_>,
    chunk: &Record,
    path: &str,
    index: u32,
    source: Source,
) -> Result<bool> {
    let key = BlobPart::Manifest.key(path);
    if let Some(manifest) = Staged::get(writer.rows(), Section::Records, key.as_bytes())? {
        let fits = fate::takes_chunk(&manifest.record, index, chunk)?;
        Cause::InvalidChunk.unless(fits, fate::WRONG_CHUNK)?;
        return Ok(true);
    }
    // A Mirror that patches the differences brings a chunk alone if only its signature differs.
    let may_be_alone = source == Source::Mirror && writer.slot(key.as_bytes())?.active().is_some();
    Cause::InvalidManifest.unless(may_be_alone, "a chunk came without its manifest")?;
    Ok(false)
}
