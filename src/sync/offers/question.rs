//! A question to a source about one key, and what its answer means.

use std::{ops::Range, time::Instant};

use crate::{
    Result,
    record::{BlobLimits, BlobPart, Hash, Manifest, Record, Shape},
    store::{Errand, View, covers, schema::slot::Slot, supersedes},
    sync::{gossip::REQUEST_LIFETIME, link::Link},
};

/// What a key held when the source was asked about it.
#[derive(Debug)]
pub(super) struct Question {
    pub key: Vec<u8>,
    pub errand: Errand,
    pub held: Option<Hash>,
    pub own_change: Option<u64>,
    /// Whether it belongs to a pass, which waits for the answer.
    pub is_of_pass: bool,
    pub until: Instant,
}

/// The keys of a blob's chunks that are left.
#[derive(Debug)]
pub(super) struct Chunks {
    path: String,
    indexes: Range<u32>,
}

/// How the source's record or delete command stands to what we hold under its key.
pub(super) enum Finding {
    /// The source has taken ours, or has no need of it.
    Has,
    /// The source still needs ours.
    Lacks,
    /// The source's would take the key from ours.
    Beats,
}

impl Question {
    pub fn new(key: Vec<u8>, errand: Errand, slot: &Slot, is_of_pass: bool, now: Instant) -> Self {
        let held = slot.current().map(Record::hash);
        let own_change = slot.notes().own_change;
        Self { key, errand, held, own_change, is_of_pass, until: now + REQUEST_LIFETIME }
    }

    /// Whether the question must be asked again if the answer does not show what we offered. These
    /// errands end at the first refusal, and while the clocks disagree a refusal may be a mistake.
    pub fn must_be_repeated(&self, link: &Link) -> bool {
        let is_offered_once = match self.errand {
            Errand::Share | Errand::GiveBack => true,
            // The key holds only what has retired, and no answer shows that it was refused.
            Errand::Recheck => self.held.is_none(),
            Errand::Confirm | Errand::Ask => false,
        };
        is_offered_once && !link.agrees_on_time()
    }
}

impl Chunks {
    /// `None` unless `record` is a manifest.
    pub fn of(record: &Record) -> Option<Self> {
        let Ok(Shape::Blob { path, part: BlobPart::Manifest, .. }) = record.shape() else {
            return None;
        };
        let count = Manifest::of(record, &BlobLimits::NONE).ok()?.indexes().len();
        Some(Self { path: path.into(), indexes: 0..count as u32 })
    }

    pub fn next(&mut self) -> Option<String> {
        Some(BlobPart::Chunk(self.indexes.next()?).key(&self.path))
    }
}

/// Judges an answer that is not the very record that we hold.
pub(super) fn compare(view: &View, theirs: &Record) -> Result<Finding> {
    let slot = Slot::get(view.active().rows, theirs.key_bytes())?;
    let Some(ours) = slot.current() else {
        let held = view.active().covers(theirs.key_bytes())?;
        let is_revived = !theirs.is_delete() && held.iter().any(|cover| covers(cover, theirs));
        return Ok(if is_revived { Finding::Lacks } else { Finding::Has });
    };
    let is_cover = theirs.is_cover(view.now());
    let beats_ours = match (ours.is_delete(), is_cover) {
        // Both sides have ended the key. A source answers with only one of its deletes, so if that
        // outranks ours, ours would never show even if it was taken, and asking again is no use.
        // With any lesser delete, or an expired revision, the source has not taken ours.
        (true, true) => {
            let is_as_good =
                theirs.is_delete() && (supersedes(theirs, ours) || theirs.rank() > ours.rank());
            return Ok(if is_as_good { Finding::Has } else { Finding::Lacks });
        }
        (true, false) => !covers(ours, theirs),
        (false, true) => covers(theirs, ours),
        (false, false) => theirs.rank() > ours.rank(),
    };
    Ok(if beats_ours { Finding::Beats } else { Finding::Lacks })
}
