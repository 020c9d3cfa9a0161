//! The stored list of an ordinary node's subscriptions.

use std::{collections::BTreeSet, sync::Arc};

use sealkv_backend::Durability;

use crate::{
    Result,
    db::{Rows, damaged},
    record::{Cause, Filter, Key, Namespace},
    store::{Store, schema::column, transact},
};

const META_KEY: &str = "subscriptions";

pub fn get(rows: &Rows) -> Result<BTreeSet<Filter>> {
    let stored = rows.get_json(column::META, META_KEY)?;
    let stored: Vec<String> = stored.unwrap_or_default();
    stored.iter().map(|filter| filter.parse().map_err(damaged(column::META))).collect()
}

pub fn set(store: &Store, filters: &BTreeSet<Filter>) -> Result<()> {
    check_count(filters.len())?;
    let spelled = Vec::from_iter(filters.iter().map(Filter::to_string));
    transact(store.context(), Durability::Synced, |writer| {
        writer.rows_mut().put_json(column::META, META_KEY, &spelled);
        Ok(())
    })
}

/// Refuses more subscriptions than one sync request can carry.
pub fn check_count(count: usize) -> Result<()> {
    if count > Filter::MAX_COUNT {
        let detail = format!("the limit is {}", Filter::MAX_COUNT);
        return Err(Cause::TooManySubscriptions.because(detail).into());
    }
    Ok(())
}

/// A blob is stored whole or not at all, so a filter on a part of one stands for all of it.
pub fn widen(filters: &BTreeSet<Filter>) -> Arc<[Filter]> {
    let widen = |filter: &Filter| {
        let object = filter.target().as_str().split('/').take(4).collect::<Vec<_>>().join("/");
        let blob =
            Key::new(object + "/manifest").ok().filter(|key| key.namespace() == Namespace::Blob);
        blob.and_then(|key| key.collection()).map_or_else(|| filter.clone(), Filter::from)
    };
    filters.iter().map(widen).collect::<BTreeSet<_>>().into_iter().collect()
}

/// What a subscriber with no subscriptions asks for. It copies nothing, but the source's signed
/// reply lets the source confirm its writes.
pub fn nothing() -> Arc<[Filter]> {
    ["key:/tmp/sealkv-no-subscriptions".parse().expect("it is a valid filter")].into()
}
