//! The stored time of the last finished sync.
//!
//! The *baseline* is the last sync with a trusted source: when it was, and how much it covered. It
//! decides whether the node is Ready. A sync with any other peer is stored only for the status.

use serde::{Deserialize, Serialize};

use super::subscriptions;
use crate::{
    Result,
    db::Rows,
    record::{Filter, Timestamp},
    store::{Writer, schema::column},
};

const META_KEY: &str = "baseline";
/// The time of the last sync with a configured peer, on a node that trusts nobody.
const UNTRUSTED_KEY: &str = "last_untrusted_sync";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Baseline {
    pub at: Timestamp,
    /// False if the sync covered only the subscriptions.
    pub is_whole: bool,
    /// Whether it covered nothing, because there were no subscriptions.
    #[serde(default)]
    pub is_empty: bool,
}

impl Baseline {
    fn of(filters: &[Filter], at: Timestamp) -> Self {
        Self { at, is_whole: filters.is_empty(), is_empty: *filters == *subscriptions::nothing() }
    }
}

pub fn get(rows: &Rows) -> Result<Option<Baseline>> {
    rows.get_json(column::META, META_KEY)
}

/// The time of the last sync with any source, as far as it was stored.
pub fn last_sync(rows: &Rows) -> Result<Option<Timestamp>> {
    let untrusted = rows.get_json(column::META, UNTRUSTED_KEY)?;
    Ok(get(rows)?.map(|baseline| baseline.at).max(untrusted))
}

/// Records a trusted sync of `filters`.
pub fn renew(writer: &mut Writer<'_>, filters: &[Filter]) -> Result<()> {
    let is_current = get(writer.rows())?
        .is_some_and(|old| old == Baseline::of(filters, old.at) && is_recent(writer, old.at));
    if !is_current {
        let now = writer.now.time;
        put(writer.rows_mut(), filters, now);
    }
    Ok(())
}

pub fn note_untrusted_sync(writer: &mut Writer<'_>) -> Result<()> {
    let old = writer.rows().get_json(column::META, UNTRUSTED_KEY)?;
    if !old.is_some_and(|old| is_recent(writer, old)) {
        let now = writer.now.time;
        writer.rows_mut().put_json(column::META, UNTRUSTED_KEY, &now);
    }
    Ok(())
}

pub(super) fn put(rows: &mut Rows, filters: &[Filter], at: Timestamp) {
    rows.put_json(column::META, META_KEY, &Baseline::of(filters, at));
}

/// A recent time is not stored again, or an idle node would write to disk every minute.
fn is_recent(writer: &Writer<'_>, stored: Timestamp) -> bool {
    let slack = writer.context.policy.delete_window / 1000;
    (stored..stored + slack).contains(&writer.now.time)
}
