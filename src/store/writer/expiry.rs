//! Acting on deadlines. Each key is read again at its turn, so a renewal is never swept.

use super::Writer;
use crate::{
    Result,
    store::{changes::Notice, deadlines::Deadline, rows::column, slot::Slot},
};

impl Writer<'_> {
    /// Takes expired records out of the active view, and ends delete windows and waits.
    pub(super) fn sweep(&mut self) -> Result<()> {
        let now = self.now;
        for kind in Deadline::EXPIRIES {
            self.each_due(kind, |slot| {
                let expired = slot.active().filter(|record| record.is_expired(now));
                expired.map(|record| Slot::Lapsed(record.clone()))
            })?;
        }
        self.each_due(Deadline::DeleteWindow, |slot| {
            matches!(slot, Slot::Deleted(held) if held.until <= now.time).then_some(Slot::Empty)
        })?;
        self.each_row(column::DEADLINES, Deadline::Pending.due(now), |writer, due, _| {
            writer.rows.set_pending(Deadline::subject(due), None)?;
            writer.step()
        })
    }

    /// Removes the free records that have lapsed, and returns their number.
    pub fn prune(&mut self) -> Result<u64> {
        self.each_due(Deadline::Prune, |slot| {
            matches!(slot, Slot::Lapsed(record) if !record.is_paid()).then_some(Slot::Empty)
        })
    }

    fn each_due(&mut self, kind: Deadline, next: impl Fn(&Slot) -> Option<Slot>) -> Result<u64> {
        let mut changed = 0;
        self.each_row(column::DEADLINES, kind.due(self.now), |writer, due, _| {
            let old = writer.rows.slot(Deadline::subject(due))?;
            if let Some(new) = next(&old) {
                writer.set(&old, &new, Notice::default())?;
                changed += 1;
            }
            writer.step()
        })?;
        Ok(changed)
    }
}
