//! How every transaction on the store begins and ends.

use sealkv_backend::Durability;

use super::{
    context::Context,
    displace,
    expiry::{self, Allowance},
    retire,
    writer::Writer,
};
use crate::{Result, db::Turn, store::schema::column};

/// Runs `work` as the only writer, on a store from which all that is due has been swept, and
/// commits what it wrote. After an error, only its whole steps remain.
pub fn transact<T>(
    context: &Context,
    durability: Durability,
    work: impl FnOnce(&mut Writer<'_>) -> Result<T>,
) -> Result<T> {
    transact_bare(context, Turn::take(&context.database), durability, |writer| {
        let head = writer.head();
        expiry::sweep(writer, &mut Allowance::unlimited())?;
        let value = work(writer)?;
        retire::evict_excess(writer)?;
        displace::evict_excess(writer)?;
        writer.tidy_log(writer.head() - head)?;
        Ok(value)
    })
}

/// Like [`transact`], but without the sweep before and the fold after, either of which can be
/// long. So `work` must not judge records: it could meet some that have expired.
pub(in crate::store) fn transact_bare<'a, T>(
    context: &'a Context,
    turn: Turn<'a>,
    durability: Durability,
    work: impl FnOnce(&mut Writer<'_>) -> Result<T>,
) -> Result<T> {
    let mut has_changes = false;
    let result = turn.run(column::PREFIX, context.budget.step(), |transaction| {
        let mut writer = Writer::open(context, transaction)?;
        let head = writer.head();
        let result = work(&mut writer);
        // Even work that failed may have committed steps, of which watchers must hear.
        has_changes = writer.head() != head;
        let value = result?;
        writer.commit(durability)?;
        Ok(value)
    });
    if has_changes {
        context.listeners.wake();
    }
    result
}
