//! Acting on deadlines. A key is read again when its deadline's turn comes, so a record that was
//! renewed meanwhile is never swept.

use super::writer::Writer;
use crate::{
    Result,
    db::RowWalk,
    store::schema::{
        changes::Notice,
        column,
        deadlines::{self, Deadline},
        slot::Slot,
    },
};

/// The kinds of deadline that every transaction acts on first.
const SWEPT: [Deadline; 4] =
    [Deadline::ExpiryTime, Deadline::ExpiryHeight, Deadline::DeleteWindow, Deadline::PendingPart];

/// How many more deadlines may be acted on.
pub struct Allowance(pub u64);

impl Allowance {
    pub fn unlimited() -> Self {
        Self(u64::MAX)
    }

    pub fn is_used_up(&self) -> bool {
        self.0 == 0
    }
}

/// Makes expired records lapse, and drops the delete commands and pending parts whose time is up.
pub fn sweep(writer: &mut Writer<'_>, allowance: &mut Allowance) -> Result<()> {
    for kind in SWEPT {
        act_on_due(writer, kind, allowance)?;
    }
    Ok(())
}

/// Removes the free records that have lapsed, and returns their number.
pub fn prune(writer: &mut Writer<'_>, allowance: &mut Allowance) -> Result<u64> {
    act_on_due(writer, Deadline::Prune, allowance)
}

/// Returns how many keys changed.
fn act_on_due(writer: &mut Writer<'_>, kind: Deadline, allowance: &mut Allowance) -> Result<u64> {
    let mut changed = 0;
    let mut due = RowWalk::new(column::DEADLINES, kind.due(writer.now));
    while !allowance.is_used_up()
        && let Some((row_key, _)) = due.next(writer.rows())?
    {
        allowance.0 -= 1;
        let subject = deadlines::subject(&row_key);
        if kind == Deadline::PendingPart {
            writer.set_pending(subject, None)?;
        } else if change_if_due(writer, kind, subject)? {
            changed += 1;
        }
        writer.step()?;
    }
    Ok(changed)
}

fn change_if_due(writer: &mut Writer<'_>, kind: Deadline, key: &[u8]) -> Result<bool> {
    let old = writer.slot(key)?;
    let new = match (kind, &old) {
        (Deadline::ExpiryTime | Deadline::ExpiryHeight, Slot::Active(record))
            if record.is_expired(writer.now) =>
        {
            Slot::Lapsed(record.clone())
        }
        (Deadline::DeleteWindow, Slot::Deleted(delete)) if delete.until <= writer.now.time => {
            Slot::Empty
        }
        (Deadline::Prune, Slot::Lapsed(record)) if !record.is_paid() => Slot::Empty,
        _ => return Ok(false),
    };
    writer.set(&old, &new, Notice::default())?;
    Ok(true)
}
