//! The baseline: when the store last agreed with a trusted source. A node is Ready while it is
//! recent.

use sealkv_backend::Durability;
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    db::Rows,
    record::{Filter, Timestamp},
    store::{Store, schema::column, transact},
};

const META_KEY: &str = "baseline";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Baseline {
    pub at: Timestamp,
    /// False if the sync covered only the subscriptions.
    pub is_whole: bool,
}

pub fn get(store: &Store) -> Result<Option<Baseline>> {
    store.context().rows()?.get_json(column::META, META_KEY)
}

/// Records a trusted sync of `filters` that needed no install.
pub fn renew(store: &Store, filters: &[Filter]) -> Result<()> {
    transact(store.context(), Durability::Synced, |writer| {
        let now = writer.now.time;
        put(writer.rows_mut(), filters, now);
        Ok(())
    })
}

pub(super) fn put(rows: &mut Rows, filters: &[Filter], now: Timestamp) {
    rows.put_json(column::META, META_KEY, &Baseline { at: now, is_whole: filters.is_empty() });
}
