//! Stored rows as readers get them: entries, read markers and pages.

use std::ops::ControlFlow;

use sealkv_backend::{KeyRange, Snapshot};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::rows::{self, StationRow};
use crate::private::{
    Code, Problem, Result, Time,
    format::{b64u, from_b64u},
};

/// A page takes no more rows past this size.
const PAGE_BYTES: usize = 1 << 20;

/// A live value of an account.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// Its key.
    pub account_data_key: String,
    /// What the next write must expect.
    pub revision: u64,
    /// The value, encrypted if its writer encrypted it.
    pub content: Value,
    /// When its writer says it was written.
    pub updated_at: Time,
}

/// About 1 MiB of a list.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Page<T> {
    /// The items, in key order.
    pub items: Vec<T>,
    /// What to pass as `after` for the rest, if there is any.
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// Reads a page of the rows under `prefix`. `view` makes a row an item, or leaves it out.
    pub(in crate::private) fn read(
        snapshot: &dyn Snapshot,
        column: &str,
        prefix: &[u8],
        after: Option<&str>,
        view: impl Fn(&[u8]) -> Result<Option<T>>,
    ) -> Result<Self> {
        let damaged = || Code::CursorIntegrityInvalid.because("`after` is damaged");
        let start = from_b64u(after.unwrap_or_default()).ok_or_else(damaged)?;
        let range = KeyRange::prefix(prefix).from(&[prefix, &start].concat());
        let mut page = Self { items: Vec::new(), next: None };
        let mut bytes = 0;
        rows::scan(snapshot, column, &range, |key, row| {
            if bytes >= PAGE_BYTES {
                page.next = Some(b64u(&key[prefix.len()..]));
                return Ok(ControlFlow::Break(()));
            }
            bytes += row.len();
            page.items.extend(view(row)?);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(page)
    }
}

/// Whether stored account data has a value. A tombstone has none, nor has a key never written.
pub fn is_live(stored: &Value) -> bool {
    stored.get("content").is_some()
}

/// Adds a key's current revision and value to a refusal, so that the client can merge and retry.
pub fn with_current_value(problem: Problem, key: &str, row: StationRow) -> Problem {
    let problem = problem.with("account_data_key", key).with("current_revision", row.revision());
    if is_live(&row.value) { problem.with("current_entry", row.value) } else { problem }
}

/// The read marker that devices get for a stored cursor.
pub fn marker(stored: Value) -> Value {
    let mut marker = stored["cursor"].as_object().cloned().unwrap_or_default();
    marker.remove("schema");
    marker.insert("updated_at".into(), stored["updated_at"].clone());
    marker.into()
}
