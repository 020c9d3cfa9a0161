//! The stored list of an ordinary node's subscriptions.

use std::collections::BTreeSet;

use sealkv_backend::Durability;

use crate::{
    Result,
    db::damaged,
    record::Filter,
    store::{Store, schema::column, transact},
};

const META_KEY: &str = "subscriptions";

pub fn get(store: &Store) -> Result<BTreeSet<Filter>> {
    let stored = store.context().rows()?.get_json(column::META, META_KEY)?;
    let stored: Vec<String> = stored.unwrap_or_default();
    stored.iter().map(|filter| filter.parse().map_err(damaged(column::META))).collect()
}

pub fn set(store: &Store, filters: &BTreeSet<Filter>) -> Result<()> {
    let spelled = Vec::from_iter(filters.iter().map(Filter::to_string));
    transact(store.context(), Durability::Synced, |writer| {
        writer.rows_mut().put_json(column::META, META_KEY, &spelled);
        Ok(())
    })
}
