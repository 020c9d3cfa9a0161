//! The parts of blobs that are not complete yet. No reader sees them.

use sealkv_backend::KeyRange;

use super::{
    Outcome,
    counters::{Counter, Sign},
    deadlines::Deadline,
    rows::{Decoded, Rows, column},
};
use crate::{
    Result,
    record::{
        BlobPart, Hash, Record, Shape, Timestamp,
        codec::{Put, Reader},
    },
};

#[derive(Clone, Debug)]
pub(super) struct Pending {
    pub record: Record,
    pub until: Timestamp,
    pub is_from_peer: bool,
}

/// The start of the row keys of one blob's generations that begin with `numbers`.
///
/// A generation's numbers are those of [`Record::generation`], so its rows sort by rank.
pub(super) fn generations(path: &str, numbers: &[u64]) -> Vec<u8> {
    let mut key = [path.as_bytes(), &[0]].concat();
    key.extend(numbers.iter().flat_map(|number| number.to_be_bytes()));
    key
}

/// The row of a generation's manifest.
pub(super) fn manifest_row(path: &str, generation: [u64; 4]) -> Vec<u8> {
    generations(path, &generation)
}

/// The row of a chunk. Its value's hash keeps a wrong chunk from taking the right one's place.
pub(super) fn chunk_row(path: &str, generation: [u64; 4], index: u32, value: Hash) -> Vec<u8> {
    let mut key = generations(path, &generation);
    key.put(index.to_be_bytes()).put(value);
    key
}

impl Pending {
    pub fn read(row: &mut Reader<'_>) -> Decoded<Self> {
        let (until, is_from_peer) = (Timestamp(row.u64()?), row.u8()? != 0);
        Ok(Self { record: Record::read(row)?, until, is_from_peer })
    }

    /// The signer's counter, the total, and that of all peers if one brought the part.
    pub fn counters(&self) -> impl Iterator<Item = Counter> + use<> {
        let from_peers = self.is_from_peer.then(Counter::pending_from_peers);
        [Counter::pending(self.record.pubkey()), Counter::pending(&[])]
            .into_iter()
            .chain(from_peers)
    }
}

impl Rows {
    pub fn pending(&self, row: &[u8]) -> Result<Option<Pending>> {
        self.get(column::PENDING, row, Pending::read)
    }

    /// Replaces or removes what waits in `row`.
    pub fn set_pending(&mut self, row: &[u8], new: Option<&Pending>) -> Result<()> {
        let old = self.pending(row)?;
        for (sign, pending) in [(Sign::Minus, old.as_ref()), (Sign::Plus, new)] {
            let Some(pending) = pending else { continue };
            pending
                .counters()
                .try_for_each(|counter| self.count(counter, sign, &pending.record))?;
            self.schedule(sign, (Deadline::Pending, pending.until.0), row);
        }
        match new {
            Some(Pending { record, until, is_from_peer }) => {
                let mut value = Vec::new();
                value.put_u64(until.0).put([u8::from(*is_from_peer)]).put(record.as_bytes());
                self.overlay.put(column::PENDING, row, value);
            }
            None => self.overlay.delete(column::PENDING, row),
        }
        Ok(())
    }

    /// What has become of a part that had to wait: later ones may have completed or replaced it.
    pub fn fate_of_part(&self, part: &Record) -> Result<Outcome> {
        if self.slot(part.key_bytes())?.holds(part) {
            return Ok(Outcome::Stored);
        }
        let waits = row_of(part).map_or(Ok(false), |row| self.has(column::PENDING, &row))?;
        Ok(if waits { Outcome::Pending } else { Outcome::Unchanged })
    }

    /// The greatest seq among the waiting generations of a key's blob.
    pub fn pending_seq(&self, key: Shape<'_>) -> Result<Option<u64>> {
        let Shape::Blob { path, .. } = key else { return Ok(None) };
        let blob = generations(path, &[]);
        let mut seqs = self.scan(column::PENDING, vec![KeyRange::prefix(&blob)], |row, _| {
            Ok(Some(u64::from_be_bytes(Reader(&row[blob.len()..]).array()?)))
        });
        seqs.try_fold(None, |_, seq| seq.map(Some))
    }
}

/// The row in which `record` would wait, if it is a part of a blob.
pub(super) fn row_of(record: &Record) -> Option<Vec<u8>> {
    let Ok(Shape::Blob { path, part, .. }) = record.shape() else { return None };
    Some(match part {
        BlobPart::Manifest => manifest_row(path, record.generation()),
        BlobPart::Chunk(index) => {
            chunk_row(path, record.generation(), index, Hash::of(record.value()))
        }
    })
}
