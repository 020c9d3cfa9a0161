//! Blobs change as whole generations. Parts are pending, and out of sight, until the last one
//! arrives and they all become active together.

use sealkv_backend::KeyRange;

use super::{candidate::Candidate, room, succession::hand_over, writer::Writer};
use crate::{
    Error, Result,
    db::RowWalk,
    record::{BlobLimits, BlobPart, Cause, Manifest, Record, Shape},
    store::{
        rules::{
            fate,
            source::{Outcome, Source},
        },
        schema::{
            changes::Notice,
            column,
            pending::{self, PendingPart},
            slot::Slot,
            staging::{Section, Staged},
        },
    },
};

/// Adds a part to its generation, and makes the generation active if that completes it.
///
/// `pending_manifest` is the manifest of the part's generation, if that is pending.
pub fn join_generation(
    writer: &mut Writer<'_>,
    candidate: Candidate<'_>,
    path: &str,
    part: BlobPart,
    pending_manifest: Option<&Record>,
) -> Result<Outcome> {
    let record = candidate.record;
    let manifest = match (part, pending_manifest) {
        (BlobPart::Manifest, _) if candidate.source.is_staged() => {
            let parts = staged_parts(writer, record, path, candidate.source)?;
            return activate(writer, candidate, path, &parts);
        }
        (BlobPart::Manifest, _) => record,
        (BlobPart::Chunk(index), Some(manifest)) if fate::takes_chunk(manifest, index, record)? => {
            manifest
        }
        (BlobPart::Chunk(_), _) => return keep_pending(writer, candidate),
    };
    let Some(parts) = all_parts(writer, manifest, path, record)? else {
        return keep_pending(writer, candidate);
    };
    let outcome = activate(writer, candidate, path, &parts);
    // If the chunks do not add up to what the manifest says, no later part can mend that.
    if outcome.as_ref().is_err_and(|error| error.cause() == Some(Cause::InvalidManifest)) {
        remove_pending_parts(writer, &parts)?;
    }
    outcome
}

/// Removes the blob's chunks from number `first` on.
pub fn remove_chunks(writer: &mut Writer<'_>, path: &str, first: u32) -> Result<()> {
    for column in [column::RECORDS, column::LAPSED] {
        let mut chunks =
            RowWalk::new(column, KeyRange::prefix(format!("{path}/chunk/").as_bytes()));
        while let Some((key, _)) = chunks.next(writer.rows())? {
            if let Ok(Shape::Blob { part: BlobPart::Chunk(index), .. }) = Shape::parse(&key)
                && index >= first
            {
                let old = writer.slot(&key)?;
                writer.set(&old, &Slot::Empty, Notice::default())?;
            }
        }
    }
    Ok(())
}

/// Removes the blob's pending generations whose seq is at most `seq`.
pub fn remove_pending_through(writer: &mut Writer<'_>, path: &str, seq: u64) -> Result<()> {
    remove_pending_below(writer, path, &[seq])?;
    remove_pending_in(writer, KeyRange::prefix(&pending::prefix(path, &[seq])))
}

/// Replaces the blob at `path` with `parts`, which are a manifest and then all of its chunks.
fn activate(
    writer: &mut Writer<'_>,
    candidate: Candidate<'_>,
    path: &str,
    parts: &[Record],
) -> Result<Outcome> {
    let (manifest, chunks) = parts.split_first().expect("a generation has a manifest");
    // Joining the chunks checks the whole content's size and hash.
    let mut unread = chunks.iter().cloned();
    Manifest::join::<Error>(manifest, |_| Ok(unread.next()))?;
    let old: Vec<_> = parts.iter().map(|it| writer.slot(it.key_bytes())).collect::<Result<_>>()?;
    room::check_records(writer, candidate, parts, &old)?;

    let mut outcome = Outcome::Unchanged;
    for (part, old) in parts.iter().zip(&old) {
        if !old.holds(part) {
            let new = Slot::Active(part.clone(), hand_over(writer, old, part, candidate.source)?);
            writer.set(old, &new, candidate.notice(part, old))?;
            outcome = Outcome::Stored;
        }
    }
    remove_chunks(writer, path, chunks.len() as u32)?;
    remove_pending_below(writer, path, &fate::generation_rank(manifest))?;
    remove_pending_parts(writer, parts)?;
    Ok(outcome)
}

fn keep_pending(writer: &mut Writer<'_>, candidate: Candidate<'_>) -> Result<Outcome> {
    let record = candidate.record;
    let row_key = pending::key_of(record).expect("only a part of a blob gets here");
    let earlier = PendingPart::get(writer.rows(), &row_key)?;
    if earlier.is_none_or(|earlier| earlier.record.rank() < record.rank()) {
        let part = PendingPart {
            record: record.clone(),
            until: writer.now.time + writer.context.policy.pending_ttl,
            is_from_peer: candidate.source.is_replica(),
        };
        room::check_pending_part(writer, &part)?;
        writer.set_pending(&row_key, Some(&part))?;
    }
    Ok(Outcome::Pending)
}

/// The manifest and all its chunks, if none is missing. A chunk may be `newcomer`, be pending, or
/// be active already.
fn all_parts(
    writer: &Writer<'_>,
    manifest: &Record,
    path: &str,
    newcomer: &Record,
) -> Result<Option<Vec<Record>>> {
    let contents = Manifest::of(manifest, &BlobLimits::NONE)?;
    let mut parts = Vec::new();
    // Chunks mostly arrive in order, so a search from the end finds a missing one at once.
    for (index, &hash) in contents.indexes().zip(contents.chunk_hashes()).rev() {
        let key = BlobPart::Chunk(index).key(path);
        let row_key = pending::chunk_key(path, manifest.generation(), index, hash);
        let copies = [
            (newcomer.key() == key).then(|| newcomer.clone()),
            PendingPart::get(writer.rows(), &row_key)?.map(|part| part.record),
            writer.slot(key.as_bytes())?.active().cloned(),
        ];
        let fitting = copies.into_iter().flatten().filter(|it| contents.takes(manifest, index, it));
        let Some(chunk) = fitting.max_by_key(Record::rank) else { return Ok(None) };
        parts.push(chunk);
    }
    parts.push(manifest.clone());
    parts.reverse();
    Ok(Some(parts))
}

/// A staged manifest and all its chunks.
fn staged_parts(
    writer: &Writer<'_>,
    manifest: &Record,
    path: &str,
    source: Source,
) -> Result<Vec<Record>> {
    let mut parts = vec![manifest.clone()];
    for index in Manifest::of(manifest, &BlobLimits::NONE)?.indexes() {
        let key = BlobPart::Chunk(index).key(path);
        let chunk = match Staged::get(writer.rows(), Section::Records, key.as_bytes())? {
            Some(staged) if staged.is_admitted => Some(staged.record),
            // A Mirror that only patches the differences leaves out the chunks that we have.
            None if source == Source::Mirror => writer.slot(key.as_bytes())?.active().cloned(),
            _ => None,
        };
        parts.push(chunk.ok_or_else(|| Manifest::missing_chunk(index))?);
    }
    Ok(parts)
}

/// Removes the blob's pending generations whose numbers sort below `numbers`.
fn remove_pending_below(writer: &mut Writer<'_>, path: &str, numbers: &[u64]) -> Result<()> {
    let blob = KeyRange::prefix(&pending::prefix(path, &[]));
    remove_pending_in(writer, blob.before(&pending::prefix(path, numbers)))
}

fn remove_pending_in(writer: &mut Writer<'_>, range: KeyRange) -> Result<()> {
    let mut parts = RowWalk::new(column::PENDING, range);
    while let Some((row_key, _)) = parts.next(writer.rows())? {
        writer.set_pending(&row_key, None)?;
        writer.step()?;
    }
    Ok(())
}

/// Removes the rows of just these parts. A rival manifest with the same numbers keeps its chunks.
fn remove_pending_parts(writer: &mut Writer<'_>, parts: &[Record]) -> Result<()> {
    for row_key in parts.iter().filter_map(pending::key_of) {
        writer.set_pending(&row_key, None)?;
    }
    Ok(())
}
