//! Acting on deadlines. A key is read again when its deadline's turn comes, so a record that was
//! renewed meanwhile is never swept.
//!
//! The clock only hides a record, and shows it again if it goes back. All that cannot be undone
//! waits for confirmed time, or until its room is needed.

use std::time::Duration;

use sealkv_backend::KeyRange;

use super::{retire::retire, writer::Writer};
use crate::{
    Result, Unavailable,
    db::RowWalk,
    record::{MAX_CLOCK_SKEW, Moment, Record, Shape},
    store::{
        rules::{fate::is_chunk, keeping::Errand},
        schema::{
            changes::Notice,
            column,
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
/// How many rows are given up at a time for a write that lacks room.
const ROOM_SLICE: u64 = 16;

/// How many more deadlines may be acted on.
pub struct Allowance(pub u64);

/// One pass over deadlines.
struct Sweep<'a> {
    allowance: &'a mut Allowance,
    /// The moment up to which rows may be destroyed.
    horizon: Moment,
}

impl Allowance {
    pub fn unlimited() -> Self {
        Self(u64::MAX)
    }

    pub fn is_used_up(&self) -> bool {
        self.0 == 0
    }
}

/// Makes the active records those that the clock shows, and acts on all that confirmed time has
/// made due, except pruning.
pub fn sweep(writer: &mut Writer<'_>, allowance: &mut Allowance) -> Result<()> {
    let (now, horizon) = (writer.now, writer.confirmed());
    let mut sweep = Sweep { allowance, horizon };
    sweep.act_on(writer, Deadline::Hidden, Deadline::Hidden.not_due(now))?;
    sweep.act_on(writer, Deadline::ExpiryTime, Deadline::ExpiryTime.due(now))?;
    for kind in CONFIRMED {
        sweep.act_on_due(writer, kind)?;
    }
    sweep.shorten_waits(writer)
}

/// Removes the free records that have lapsed, and returns their number.
pub fn prune(writer: &mut Writer<'_>, allowance: &mut Allowance) -> Result<u64> {
    Sweep { allowance, horizon: writer.confirmed() }.act_on_due(writer, Deadline::Prune)
}

/// Gives up a few rows that are due only by unconfirmed time, if that can end the want of room.
/// Returns whether there were any.
pub fn make_room(writer: &mut Writer<'_>, want: &Unavailable) -> Result<bool> {
    let kinds: &[Deadline] = match want {
        _ if writer.now == writer.confirmed() => return Ok(false),
        Unavailable::DeletesFull => &[Deadline::DeleteWindow],
        Unavailable::PendingFull => &[Deadline::PendingPart],
        // A hidden record takes two rounds: it lapses in one, and is pruned in the next.
        Unavailable::DiskFull => &[Deadline::Prune, Deadline::PendingPart, Deadline::Hidden],
        _ => return Ok(false),
    };
    for &kind in kinds {
        let mut allowance = Allowance(ROOM_SLICE);
        let mut sweep = Sweep { allowance: &mut allowance, horizon: writer.now };
        if sweep.act_on_due(writer, kind)? > 0 {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Sweep<'_> {
    fn act_on_due(&mut self, writer: &mut Writer<'_>, kind: Deadline) -> Result<u64> {
        self.act_on(writer, kind, kind.due(self.horizon))
    }

    /// Acts on the deadlines in `range`, and returns how many changed something.
    fn act_on(&mut self, writer: &mut Writer<'_>, kind: Deadline, range: KeyRange) -> Result<u64> {
        let mut changed = 0;
        let mut due = RowWalk::new(column::DEADLINES, range);
        while !self.allowance.is_used_up()
            && let Some((row_key, _)) = due.next(writer.rows())?
        {
            self.allowance.0 -= 1;
            let subject = deadlines::subject(&row_key);
            let has_changed = match kind {
                Deadline::PendingPart => writer.set_pending(subject, None)?,
                Deadline::DisplacedExpiryTime
                | Deadline::DisplacedExpiryHeight
                | Deadline::DisplacedAge => writer.set_displaced(subject, None)?,
                _ => self.change_key(writer, kind, subject)?,
            };
            changed += u64::from(has_changed);
            writer.step()?;
        }
        Ok(changed)
    }

    /// Starts anew each wait that ends later than one that began now would. It began while the clock
    /// was ahead, and its row could otherwise hold a place in a quota for years.
    fn shorten_waits(&mut self, writer: &mut Writer<'_>) -> Result<()> {
        let policy = &writer.context.policy;
        let waits = [
            (Deadline::PendingPart, policy.pending_ttl),
            (Deadline::DeleteWindow, policy.delete_window),
        ];
        for (kind, span) in waits {
            let until = writer.now.time + span;
            let latest = Moment { time: until + MAX_CLOCK_SKEW, ..writer.now };
            let mut too_late = RowWalk::new(column::DEADLINES, kind.not_due(latest));
            while !self.allowance.is_used_up()
                && let Some((row_key, _)) = too_late.next(writer.rows())?
            {
                self.allowance.0 -= 1;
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
        }
        Ok(())
    }

    fn change_key(&self, writer: &mut Writer<'_>, kind: Deadline, key: &[u8]) -> Result<bool> {
        let old = writer.slot(key)?;
        let new = match &old {
            // Only a want of room looks further than confirmed time.
            Slot::Hidden(record, notes)
                if record.is_expired(self.horizon) && !record.is_expired(writer.confirmed()) =>
            {
                return give_up(writer, &old, record, *notes);
            }
            Slot::Active(record, notes) | Slot::Hidden(record, notes)
                if record.is_expired(self.horizon) =>
            {
                lapse(writer, &old, record, *notes)?;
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
            Slot::Lapsed(record) if kind == Deadline::Prune && !record.is_paid() => Slot::Empty,
            _ => return Ok(false),
        };
        writer.set(&old, &new, Notice::default())?;
        Ok(true)
    }
}

/// Lapses a hidden record for the sake of its room, and returns whether it did.
fn give_up(writer: &mut Writer<'_>, old: &Slot, record: &Record, notes: Notes) -> Result<bool> {
    // A paid record is never pruned, so it would be lost for nothing.
    if record.is_paid() {
        return Ok(false);
    }
    let Shape::Blob { path, .. } = record.shape()? else {
        lapse(writer, old, record, notes)?;
        return Ok(true);
    };
    // A blob goes whole, or the rest of it would come back with the clock and be unreadable.
    let mut parts = RowWalk::new(column::RECORDS, KeyRange::prefix(format!("{path}/").as_bytes()));
    while let Some((key, _)) = parts.next(writer.rows())? {
        let slot = writer.slot(&key)?;
        if let Slot::Hidden(part, notes) = &slot {
            lapse(writer, &slot, part, *notes)?;
        }
    }
    Ok(true)
}

fn lapse(writer: &mut Writer<'_>, old: &Slot, record: &Record, notes: Notes) -> Result<()> {
    let key = record.key_bytes();
    let had_errand = writer.errand(key)?.is_some();
    writer.set(old, &Slot::Lapsed(record.clone()), Notice::default())?;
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
