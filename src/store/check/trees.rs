//! Checking the Merkle trees, which unlike the other indexes are no sum over the records.

use sealkv_backend::{Durability, KeyRange};

use super::{Findings, Repair};
use crate::{
    Result,
    store::{Store, rows::column, tree::Kind},
};

impl Findings<'_> {
    /// Needs sound records and indexes. Trees that lag cannot be compared, so a repair makes
    /// those anew too.
    pub fn check_trees(&mut self, store: &Store, repair: Repair) -> Result<()> {
        let (view, faults) = (store.view()?, self.checked.unrepaired);
        let is_current = view.has_current_tree()?;
        for kind in Kind::ALL.into_iter().filter(|_| is_current) {
            let due = view.audit_tree(kind, |key| {
                self.report(column::TREE, key, "it is not what the records give".into())
            })?;
            let rows = KeyRange::prefix(&[kind as u8]);
            let found = view
                .rows
                .scan(column::TREE, vec![rows], |_, _| Ok(Some(1)))
                .sum::<Result<u64>>()?;
            self.checked.index_rows += found;
            if found > due {
                self.report(
                    column::TREE,
                    &[kind as u8],
                    "it has branches that no records give".into(),
                );
            }
        }
        let is_damaged = self.checked.unrepaired > faults;
        if repair != Repair::Nothing && (is_damaged || !is_current) {
            store.0.transact(Durability::Synced, |writer| {
                writer.forget_trees();
                writer.update_trees()
            })?;
            self.checked.rebuilt.extend(is_damaged.then_some(column::TREE));
            self.checked.unrepaired = faults;
        }
        Ok(())
    }
}
