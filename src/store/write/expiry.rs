//! Acting on deadlines. A key is read again when its deadline's turn comes, so a record that was
//! renewed meanwhile is never swept.
//!
//! The clock only hides a record, and shows it again if it goes back. All that cannot be undone
//! waits for confirmed time, or until its room is needed.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use sealkv_backend::KeyRange;

use super::{retire::retire, writer::Writer};
use crate::{
    Result, Unavailable,
    db::RowWalk,
    record::{MAX_CLOCK_SKEW, Moment, Record, Shape},
    store::{
        rules::{
            fate::{self, is_chunk},
            keeping::Errand,
        },
        schema::{
            changes::Notice,
            column,
            deadline_bounds::{self, DeadlineBounds},
            deadlines::{self, Deadline},
            pending::PendingPart,
            retired::Retired,
            slot::{Notes, Slot, StoredDelete},
        },
    },
};

/// The kinds of deadline that follow confirmed time, or the height.
const CONFIRMED: [Deadline; 7] = [
    Deadline::ExpiryHeight,
    Deadline::Hidden,
    Deadline::DeleteWindow,
    Deadline::PendingPart,
    Deadline::DisplacedExpiryTime,
    Deadline::DisplacedExpiryHeight,
    Deadline::DisplacedAge,
];
/// How many deadlines are acted on at a time to make room for a write.
const ROOM_SLICE: u64 = 16;
/// The deadlines in one slice of background work, which take a few milliseconds.
const SLICE_DEADLINES: u64 = 256;
/// Past this many bytes between two prunes, a free record is removed as it expires. Keeping it as
/// lapsed means writing it again, for which a mass expiry may find no room.
const MAX_KEPT_LAPSED_BYTES: u64 = 1 << 20;

/// How many more deadlines may be acted on.
pub struct Allowance(pub u64);

/// One pass over deadlines.
struct Sweep<'a> {
    allowance: &'a mut Allowance,
    /// The moment up to which rows may be destroyed.
    horizon: Moment,
    /// Whether a prune follows, so that no free record need be kept as lapsed.
    is_pruning: bool,
}

impl Allowance {
    pub fn slice() -> Self {
        Self(SLICE_DEADLINES)
    }

    pub fn is_used_up(&self) -> bool {
        self.0 == 0
    }
}

/// Makes the active records those that the clock shows, and acts on all that confirmed time has
/// made due, except pruning. `writer.is_swept` then says whether the allowance was enough.
pub fn sweep(writer: &mut Writer<'_>, allowance: &mut Allowance) -> Result<()> {
    Sweep { allowance, horizon: writer.confirmed(), is_pruning: false }.run(writer)
}

/// Sweeps, and removes the free records that have lapsed. It has finished unless the allowance is
/// used up.
pub fn sweep_and_prune(writer: &mut Writer<'_>, allowance: &mut Allowance) -> Result<()> {
    let mut sweep = Sweep { allowance, horizon: writer.confirmed(), is_pruning: true };
    sweep.run(writer)?;
    sweep.act_on_due(writer, Deadline::Prune)?;
    if !allowance.is_used_up() {
        writer.context.kept_lapsed_bytes.store(0, Relaxed);
    }
    Ok(())
}

/// Does to the key of `record`, or to its whole blob, what an unfinished sweep has yet to do. The
/// record then meets the same fate as after the sweep, unless it lacks room.
pub fn sweep_key(writer: &mut Writer<'_>, record: &Record) -> Result<()> {
    if writer.is_swept {
        return Ok(());
    }
    let horizon = writer.confirmed();
    let sweep = Sweep { allowance: &mut Allowance(0), horizon, is_pruning: false };
    // The parts of a blob expire together, and a sweep takes the manifest last.
    let has_changed = sweep.change_key(writer, &fate::object_key(record))?;
    if has_changed && let Some(path) = blob_of(record.key_bytes()) {
        let mut parts = RowWalk::new(column::RECORDS, parts_of(path));
        while let Some((key, _)) = parts.next(writer.rows())? {
            sweep.change_key(writer, &key)?;
        }
    }
    Ok(())
}

/// Removes a few rows that are due by the clock but not by confirmed time, if that can end the
/// `shortage`. Returns whether there were any.
pub fn make_room(writer: &mut Writer<'_>, shortage: &Unavailable) -> Result<bool> {
    let kinds: &[Deadline] = match shortage {
        // What is truly due must go first.
        _ if !writer.is_swept || writer.now == writer.confirmed() => return Ok(false),
        Unavailable::DeletesFull => &[Deadline::DeleteWindow],
        Unavailable::PendingFull => &[Deadline::PendingPart],
        Unavailable::DiskFull => &[Deadline::Prune, Deadline::PendingPart, Deadline::Hidden],
        _ => return Ok(false),
    };
    for &kind in kinds {
        let mut allowance = Allowance(ROOM_SLICE);
        let mut sweep = Sweep { allowance: &mut allowance, horizon: writer.now, is_pruning: false };
        if sweep.act_on_due(writer, kind)? > 0 {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Sweep<'_> {
    fn run(&mut self, writer: &mut Writer<'_>) -> Result<()> {
        let now = writer.now;
        // Acting on one kind adds no deadline that is due, except for a prune.
        let bounds = DeadlineBounds::get(writer.rows())?;
        let hidden = Deadline::Hidden;
        if let Some(returned) = bounds.clip(hidden, hidden.not_due(now)) {
            self.act_on(writer, hidden, returned)?;
            if !self.allowance.is_used_up() {
                deadline_bounds::lower_last(writer.rows_mut(), hidden, now.time)?;
            }
        }
        let confirmed = CONFIRMED.map(|kind| (kind, self.horizon));
        for (kind, moment) in [(Deadline::ExpiryTime, now)].into_iter().chain(confirmed) {
            if let Some(due) = bounds.clip(kind, kind.due(moment)) {
                self.act_on(writer, kind, due)?;
            }
        }
        self.shorten_waits(writer, &bounds)?;
        writer.is_swept = !self.allowance.is_used_up();
        Ok(())
    }

    fn act_on_due(&mut self, writer: &mut Writer<'_>, kind: Deadline) -> Result<u64> {
        match DeadlineBounds::get(writer.rows())?.clip(kind, kind.due(self.horizon)) {
            Some(due) => self.act_on(writer, kind, due),
            None => Ok(0),
        }
    }

    /// Acts on the deadlines in `range`, and returns how many changed something.
    fn act_on(&mut self, writer: &mut Writer<'_>, kind: Deadline, range: KeyRange) -> Result<u64> {
        if self.allowance.is_used_up() {
            return Ok(0);
        }
        let mut changed = 0;
        let mut due = RowWalk::new(column::DEADLINES, range);
        let mut previous = Vec::new();
        while let Some((row_key, _)) = due.next(writer.rows())? {
            let subject = deadlines::subject(&row_key);
            // A slice ends between blobs, so that no writer finds half of one swept.
            if self.allowance.is_used_up() && !are_of_one_blob(subject, &previous) {
                break;
            }
            self.allowance.0 = self.allowance.0.saturating_sub(1);
            let has_changed = match kind {
                Deadline::PendingPart => writer.set_pending(subject, None)?,
                Deadline::DisplacedExpiryTime
                | Deadline::DisplacedExpiryHeight
                | Deadline::DisplacedAge => writer.set_displaced(subject, None)?,
                Deadline::Prune => prune_key(writer, subject)?,
                _ => self.change_key(writer, subject)?,
            };
            // Only damage leaves a deadline that is truly due and changes nothing. Enough of them
            // would keep every slice from getting further.
            if !has_changed && self.horizon == writer.confirmed() {
                writer.rows_mut().writes.delete(column::DEADLINES, &row_key[..]);
            }
            changed += u64::from(has_changed);
            subject.clone_into(&mut previous);
            writer.step()?;
        }
        deadline_bounds::raise_first(writer.rows_mut(), kind)?;
        Ok(changed)
    }

    /// Restarts each wait of a pending part or a delete that would end later than a new wait. Such
    /// a wait began while the clock was ahead, and its row could hold a place in a quota for years.
    fn shorten_waits(&mut self, writer: &mut Writer<'_>, bounds: &DeadlineBounds) -> Result<()> {
        let policy = &writer.context.policy;
        let waits = [
            (Deadline::PendingPart, policy.pending_ttl),
            (Deadline::DeleteWindow, policy.delete_window),
        ];
        for (kind, span) in waits {
            let until = writer.now.time + span;
            let latest = Moment { time: until + MAX_CLOCK_SKEW, ..writer.now };
            let Some(range) = bounds.clip(kind, kind.not_due(latest)) else { continue };
            let mut too_late = RowWalk::new(column::DEADLINES, range);
            while !self.allowance.is_used_up()
                && let Some((row_key, _)) = too_late.next(writer.rows())?
            {
                self.allowance.0 -= 1;
                writer.rows_mut().writes.delete(column::DEADLINES, &row_key[..]);
                let subject = deadlines::subject(&row_key);
                if kind == Deadline::PendingPart {
                    let part = PendingPart::get(writer.rows(), subject)?;
                    writer.set_pending(
                        subject,
                        part.map(|part| PendingPart { until, ..part }).as_ref(),
                    )?;
                } else if let old @ Slot::Deleted(delete) = &writer.slot(subject)? {
                    writer
                        .rewrite(old, &Slot::Deleted(StoredDelete { until, ..delete.clone() }))?;
                }
                writer.step()?;
            }
            if !self.allowance.is_used_up() {
                deadline_bounds::lower_last(writer.rows_mut(), kind, latest.time)?;
            }
        }
        Ok(())
    }

    /// Hides, shows, lapses or retires what `key` holds, as the time requires. Returns whether
    /// anything changed.
    fn change_key(&self, writer: &mut Writer<'_>, key: &[u8]) -> Result<bool> {
        let old = writer.slot(key)?;
        let new = match &old {
            // The horizon lies beyond confirmed time only in `make_room`.
            Slot::Hidden(record, notes)
                if record.is_expired(self.horizon) && !record.is_expired(writer.confirmed()) =>
            {
                return give_up(writer, &old, record, *notes);
            }
            Slot::Active(record, notes) | Slot::Hidden(record, notes)
                if record.is_expired(self.horizon) =>
            {
                lapse(writer, &old, record, *notes, self.is_pruning)?;
                return Ok(true);
            }
            Slot::Active(record, notes) if record.is_expired(writer.now) => {
                Slot::Hidden(record.clone(), *notes)
            }
            Slot::Hidden(record, notes) if !record.is_expired(writer.now) => {
                Slot::Active(record.clone(), *notes)
            }
            Slot::Deleted(delete) if delete.until <= self.horizon.time => {
                end_window(writer, &old, delete)?;
                return Ok(true);
            }
            _ => return Ok(false),
        };
        writer.set(&old, &new, Notice::default())?;
        Ok(true)
    }
}

fn prune_key(writer: &mut Writer<'_>, key: &[u8]) -> Result<bool> {
    let old = writer.slot(key)?;
    let is_free = matches!(&old, Slot::Lapsed(record) if !record.is_paid());
    if is_free {
        writer.set(&old, &Slot::Empty, Notice::default())?;
        writer.pruned += 1;
    }
    Ok(is_free)
}

/// Removes a hidden record for the sake of its room, and returns whether it did.
fn give_up(writer: &mut Writer<'_>, old: &Slot, record: &Record, notes: Notes) -> Result<bool> {
    // A paid record is never pruned, so it would be lost for nothing.
    if record.is_paid() {
        return Ok(false);
    }
    let Shape::Blob { path, .. } = record.shape()? else {
        lapse(writer, old, record, notes, true)?;
        return Ok(true);
    };
    // A blob goes whole, or the rest of it would come back with the clock and be unreadable.
    let mut parts = RowWalk::new(column::RECORDS, parts_of(path));
    while let Some((key, _)) = parts.next(writer.rows())? {
        let slot = writer.slot(&key)?;
        if let Slot::Hidden(part, notes) = &slot {
            lapse(writer, &slot, part, *notes, true)?;
        }
    }
    Ok(true)
}

/// Takes an expired record out of `records`. With `prunes`, a free one is not kept as lapsed.
fn lapse(
    writer: &mut Writer<'_>,
    old: &Slot,
    record: &Record,
    notes: Notes,
    prunes: bool,
) -> Result<()> {
    let key = record.key_bytes();
    let had_errand = writer.errand(key)?.is_some();
    let has_room = || {
        writer.context.kept_lapsed_bytes.fetch_add(record.size(), Relaxed) < MAX_KEPT_LAPSED_BYTES
    };
    if record.is_paid() || (!prunes && has_room()) {
        writer.set(old, &Slot::Lapsed(record.clone()), Notice::default())?;
    } else {
        writer.set(old, &Slot::Empty, Notice::default())?;
        writer.pruned += 1;
    }
    if notes.ends_early && !is_chunk(record) {
        retire(writer, record, false)?;
    }
    // The source may still hold what this record replaced, or what a delete before it covers.
    if had_errand && !Retired::of_key(writer.rows(), key)?.is_empty() {
        writer.set_errand(key, Some(Errand::Share))?;
    }
    Ok(())
}

/// Retires a delete, or gives it another window if it is an own write that is still unconfirmed.
fn end_window(writer: &mut Writer<'_>, old: &Slot, delete: &StoredDelete) -> Result<()> {
    if writer.errand(delete.command.key_bytes())? == Some(Errand::Confirm) {
        let window = writer.context.policy.delete_window.max(Duration::from_millis(1));
        let prolonged = StoredDelete { until: writer.now.time + window, ..delete.clone() };
        return writer.rewrite(old, &Slot::Deleted(prolonged));
    }
    let key = delete.command.key_bytes();
    let errand = writer.errand(key)?;
    writer.set(old, &Slot::Empty, Notice::default())?;
    // A retired delete can be offered and asked about just as well.
    writer.set_errand(key, errand)?;
    retire(writer, &delete.command, delete.found_nothing)
}

/// The path of the blob that `key` is a part of.
fn blob_of(key: &[u8]) -> Option<&str> {
    match Shape::parse(key) {
        Ok(Shape::Blob { path, .. }) => Some(path),
        _ => None,
    }
}

fn are_of_one_blob(key: &[u8], other: &[u8]) -> bool {
    blob_of(key).is_some_and(|path| blob_of(other) == Some(path))
}

fn parts_of(blob: &str) -> KeyRange {
    KeyRange::prefix(format!("{blob}/").as_bytes())
}
