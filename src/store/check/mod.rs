//! Verifying all that is stored, and repairing what can be.
//!
//! Nothing here goes through the writer, which trusts the indexes.

mod held;
mod history;
mod indexes;
mod primary;
mod recount;
mod trees;

use std::{collections::BTreeMap, fmt, path::Path};

use serde::Serialize;

use super::{
    Options, Shared, Store,
    copy::{Loader, Progress},
    rows::{Rows, column},
};
use crate::{Error, Result};
use recount::INTENT_KEY;

/// What a check may change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Repair {
    /// It only reports.
    Nothing,
    /// It rebuilds the indexes if one is wrong, and clears a damaged change log.
    #[default]
    Indexes,
    /// It also removes damaged rows, with no delete floor, so that peers can supply them again.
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
    /// Records, delete commands and waiting parts.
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

/// Why a row is damaged.
#[derive(Debug)]
struct Fault(String);

struct Inspection<'a> {
    store: &'a Shared,
    progress: Progress<'a>,
    findings: Findings<'a>,
}

struct Findings<'a> {
    store: &'a Shared,
    checked: Checked,
    on_damage: &'a mut dyn FnMut(Damage<'_>),
    /// There if damaged rows are to be removed.
    remover: Option<Loader<'a>>,
    /// Faults that a rebuild would put right.
    in_indexes: u64,
}

impl Store {
    /// Verifies every record, command and waiting part, compares every index with a recount, and
    /// reads all other rows. It works on one snapshot, and signatures are checked on all threads.
    ///
    /// `on_damage` is told of each fault. `progress` is told how many more bytes have been read,
    /// and stops the work by failing. If a repair is cut short, writes fail until the store is
    /// opened again, which finishes it. For a store that does not open, see [`Options::check`].
    pub fn check(
        &self,
        repair: Repair,
        mut on_damage: impl FnMut(Damage<'_>),
        mut progress: impl FnMut(u64) -> Result<()>,
    ) -> Result<Checked> {
        let store = &*self.0;
        let remover = Loader::new(&*store.database.backend, store.budget);
        let findings = Findings {
            store,
            checked: Checked::default(),
            on_damage: &mut on_damage,
            remover: (repair == Repair::DropDamaged).then_some(remover),
            in_indexes: 0,
        };
        let mut inspection = Inspection { store, progress: &mut progress, findings };
        if repair == Repair::DropDamaged {
            store
                .repairing(|rows| inspection.inspect(rows).and_then(|log| inspection.mend(log)))?;
        } else {
            let is_log_sound = inspection.inspect(store.database.read()?)?;
            if repair == Repair::Indexes && inspection.findings.in_indexes > 0 {
                store.repairing(|_| inspection.mend(is_log_sound))?;
            }
        }
        if inspection.findings.checked.unrepaired == 0 {
            inspection.findings.check_trees(self, repair)?;
        }
        Ok(inspection.findings.checked)
    }

    /// Finishes a repair that was cut short.
    pub(super) fn resume_rebuild(&self) -> Result<()> {
        let Some(clears_log) = self.0.rebuild_intent()? else { return Ok(()) };
        log::warn!("finishing a rebuild of the indexes that was interrupted");
        self.0.repairing(|_| self.0.rebuild(clears_log, &mut |_| Ok(())).map(drop))
    }
}

impl Options {
    /// Runs [`Store::check`] on the directory at `path`, even if its rows are too damaged for
    /// [`open`](Self::open).
    pub fn check(
        self,
        path: impl AsRef<Path>,
        repair: Repair,
        on_damage: impl FnMut(Damage<'_>),
        progress: impl FnMut(u64) -> Result<()>,
    ) -> Result<Checked> {
        self.existing(&path)?;
        let store = self.open_as_found(path.as_ref())?;
        // A label that cannot be read is damage, but one of another format makes all rows look so.
        if let Err(mismatch @ Error::Settings(_)) = store.check_label() {
            return Err(mismatch);
        }
        if repair != Repair::Nothing {
            store.resume_rebuild()?;
        }
        let checked = store.check(repair, on_damage, progress)?;
        store.close().map(|()| checked)
    }
}

impl Shared {
    /// Runs `work` as the only writer. If it fails in mid-repair, the store stays as it was for
    /// readers and takes no more writes.
    fn repairing(&self, work: impl FnOnce(Rows) -> Result<()>) -> Result<()> {
        let result = self.database.write(|rows| match work(rows) {
            Err(error)
                if !matches!(error, Error::Storage(_)) && self.rebuild_intent()?.is_some() =>
            {
                Err(sealkv_backend::Error::failed(error).into())
            }
            result => result,
        });
        self.listeners.wake();
        result
    }

    fn rebuild_intent(&self) -> Result<Option<bool>> {
        let intent = self.database.backend.snapshot()?.get(column::META, INTENT_KEY.as_bytes())?;
        Ok(intent.map(|clears_log| clears_log != b"false"))
    }
}

impl Inspection<'_> {
    /// Returns whether the change log is sound.
    fn inspect(&mut self, as_found: Rows) -> Result<bool> {
        self.check_unsigned(&as_found)?;
        // Each step sees what the ones before it removed: a blob that lost a chunk is not whole.
        let mut rows = as_found.clone();
        for column in held::COLUMNS {
            self.check_signed(&rows, column)?;
            rows = self.findings.after_removals(rows)?;
        }
        self.check_blobs(&rows)?;
        self.findings.after_removals(rows)?;
        let log = self.check_log(&as_found)?;
        self.check_indexes(&as_found, log)?;
        Ok(log.is_some())
    }

    fn mend(&mut self, is_log_sound: bool) -> Result<()> {
        let Findings { checked, in_indexes, .. } = &mut self.findings;
        if *in_indexes + checked.dropped > 0 {
            // The log cannot say what a damaged row once was, so it would hide the removal.
            checked.log_cleared = !is_log_sound || checked.dropped > 0;
            self.store.intend_rebuild(checked.log_cleared)?;
            checked.rebuilt = self.store.rebuild(checked.log_cleared, self.progress)?;
            checked.unrepaired -= *in_indexes;
        }
        Ok(())
    }
}

impl Findings<'_> {
    /// Reports a fault that a rebuild would put right.
    fn note(&mut self, column: &str, key: &[u8], fault: Fault) {
        self.in_indexes += 1;
        self.report(column, key, fault);
    }

    /// Reports a row that nothing can rebuild, and removes it if that was asked for.
    fn condemn(&mut self, column: &str, key: &[u8], fault: Fault) -> Result<()> {
        self.report(column, key, fault);
        let Some(remover) = &mut self.remover else { return Ok(()) };
        if self.checked.dropped == 0 {
            self.store.intend_rebuild(true)?;
        }
        self.checked.dropped += 1;
        self.checked.unrepaired -= 1;
        remover.write(column, key, None)
    }

    fn report(&mut self, column: &str, key: &[u8], fault: Fault) {
        *self.checked.damage.entry(column.into()).or_default() += 1;
        self.checked.unrepaired += 1;
        (self.on_damage)(Damage { column, key, fault: &fault.0 });
    }

    fn after_removals(&mut self, rows: Rows) -> Result<Rows> {
        let Some(remover) = self.remover.as_mut().filter(|_| self.checked.dropped > 0) else {
            return Ok(rows);
        };
        remover.sync()?;
        Ok(Rows::new(self.store.database.backend.snapshot()?.into()))
    }
}

impl<T: fmt::Display> From<T> for Fault {
    fn from(cause: T) -> Self {
        Self(cause.to_string())
    }
}
