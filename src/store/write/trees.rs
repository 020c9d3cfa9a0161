//! Getting Merkle trees that are up to date. Nothing else changes the stored trees, so a store that
//! nobody asks for a root writes none.

use sealkv_backend::Durability;

use super::{context::Context, transaction::transact};
use crate::{
    Result,
    db::Rows,
    record::Moment,
    store::{
        derived::tree::{self, Branches, TreeUpdate},
        read::Active,
        schema::deadline_bounds,
    },
};

/// The store at one moment, with the branches of its trees.
pub struct TreeSnapshot {
    pub rows: Rows,
    pub now: Moment,
    pub branches: Branches,
}

/// The trees of the store as it is now. If the database takes no writes, they are computed and not
/// stored.
pub fn current(context: &Context) -> Result<TreeSnapshot> {
    let (rows, now) = (context.rows()?, context.now());
    if tree::is_current(Active { rows: &rows, now, policy: &context.policy })? {
        return Ok(TreeSnapshot { branches: Branches::Stored(rows.clone()), rows, now });
    }
    drop(rows);
    let is_working = || context.database.health().is_working();
    if is_working() {
        match update(context) {
            Err(_) if !is_working() => {}
            updated => return updated,
        }
    }
    let (rows, now) = (context.rows()?, context.now());
    let outline = context.outline.get(Active { rows: &rows, now, policy: &context.policy })?;
    Ok(TreeSnapshot { rows, now, branches: Branches::Computed(outline) })
}

/// Takes the changes since the last update into the stored trees.
pub fn update(context: &Context) -> Result<TreeSnapshot> {
    store_trees(context, |update| update.run())
}

/// Builds the stored trees anew, whatever they hold.
pub fn rebuild(context: &Context) -> Result<TreeSnapshot> {
    store_trees(context, |update| update.run_from_nothing())
}

fn store_trees(
    context: &Context,
    run: impl FnOnce(TreeUpdate<'_>) -> Result<Rows>,
) -> Result<TreeSnapshot> {
    let _only_update = context.tree_update.lock();
    let (rows, now) = swept_rows(context)?;
    let active = Active { rows: &rows, now, policy: &context.policy };
    let branches = run(TreeUpdate::new(&context.database, active, context.budget)?)?;
    Ok(TreeSnapshot { rows, now, branches: Branches::Stored(branches) })
}

/// A state in which the change log has every expiry up to the moment that comes with it.
fn swept_rows(context: &Context) -> Result<(Rows, Moment)> {
    let (rows, now) = (context.rows()?, context.now());
    if !deadline_bounds::is_sweep_due(&rows, now)? {
        return Ok((rows, now));
    }
    drop(rows);
    transact(context, Durability::Synced, |writer| {
        writer.commit(Durability::Synced)?;
        Ok((writer.rows().clone(), writer.now))
    })
}
