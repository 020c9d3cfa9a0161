//! What a check finds, and the removal of damaged rows.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{fault::RowFault, rebuild};
use crate::{
    Result,
    db::{Rows, copy::Loader},
    store::write::context::Context,
};

/// What a check may change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Repair {
    /// It only reports.
    Nothing,
    /// It rebuilds the indexes if one is wrong, and clears a damaged change log.
    #[default]
    Indexes,
    /// It also removes damaged rows, and leaves no delete, so that peers can supply them again.
    /// A blob goes whole. Writes wait until such a check has ended.
    DropDamaged,
}

/// A row that is not as it should be.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Damage<'a> {
    /// Its column.
    pub column: &'a str,
    /// Its key, which can be any bytes.
    pub key: &'a [u8],
    /// What is wrong with it.
    pub fault: &'a str,
}

/// What a check found and did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Checked {
    /// Records, delete commands and pending parts.
    pub records: u64,
    /// Rows of the indexes and the change log.
    pub index_rows: u64,
    /// Rows of all other columns.
    pub other_rows: u64,
    /// The number of faults in each column that has any.
    pub damage: BTreeMap<String, u64>,
    /// The faults among them that are still there.
    pub unrepaired: u64,
    /// The damaged rows that were removed.
    pub dropped: u64,
    /// The derived columns that were put right.
    pub rebuilt: Vec<&'static str>,
    /// Whether the change log was begun afresh, which gives watchers a gap.
    pub log_cleared: bool,
}

/// The findings of a check that is under way.
pub(super) struct Findings<'a> {
    pub checked: Checked,
    /// How many of the faults a rebuild would put right.
    pub index_faults: u64,
    context: &'a Context,
    on_damage: &'a mut dyn FnMut(Damage<'_>),
    /// `None` unless damaged rows are to be removed.
    remover: Option<Loader<'a>>,
}

impl<'a> Findings<'a> {
    pub fn new(
        context: &'a Context,
        repair: Repair,
        on_damage: &'a mut dyn FnMut(Damage<'_>),
    ) -> Self {
        let removes = repair == Repair::DropDamaged;
        let remover = removes.then(|| Loader::new(&*context.database, context.budget));
        Self { checked: Checked::default(), index_faults: 0, context, on_damage, remover }
    }

    pub fn report(&mut self, column: &str, key: &[u8], fault: RowFault) {
        *self.checked.damage.entry(column.into()).or_default() += 1;
        self.checked.unrepaired += 1;
        (self.on_damage)(Damage { column, key, fault: &fault.0 });
    }

    /// Reports a fault that a rebuild would put right.
    pub fn report_index_fault(&mut self, column: &str, key: &[u8], fault: RowFault) {
        self.index_faults += 1;
        self.report(column, key, fault);
    }

    /// Reports a row that nothing can rebuild, and removes it if that was asked for.
    pub fn report_lost_row(&mut self, column: &str, key: &[u8], fault: RowFault) -> Result<()> {
        self.report(column, key, fault);
        let Some(remover) = &mut self.remover else { return Ok(()) };
        if self.checked.dropped == 0 {
            rebuild::store_intent(self.context, true)?;
        }
        self.checked.dropped += 1;
        self.checked.unrepaired -= 1;
        remover.write(column, key, None)
    }

    /// Returns `rows` without those that have been removed so far.
    pub fn after_removals(&mut self, rows: Rows) -> Result<Rows> {
        match &mut self.remover {
            Some(remover) if self.checked.dropped > 0 => {
                remover.sync()?;
                Ok(Rows::new(self.context.database.latest()?))
            }
            _ => Ok(rows),
        }
    }
}
