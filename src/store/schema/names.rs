//! The column `names`: who owns each name and service, as far as this store knows.

use serde::{Deserialize, Serialize};

use super::column;
use crate::{Result, db::Rows, host::Identity, record::Timestamp};

/// The row of `/name/<id>` or `/svc/<id>`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NameRow {
    /// The resolver's last answer.
    pub identity: Option<Identity>,
    pub resolved_at: Timestamp,
    /// Whether a transfer was announced, and no write has passed a look-up since.
    pub is_marked: bool,
    /// Counts the transfers that were announced, so that a slow look-up can tell it is outdated.
    pub marks: u64,
    /// Counts the changes of `identity`, for the same reason.
    pub answers: u64,
}

impl NameRow {
    pub fn get(rows: &Rows, path: &str) -> Result<Option<Self>> {
        rows.get_json(column::NAMES, path)
    }

    pub fn put(&self, rows: &mut Rows, path: &str) {
        rows.put_json(column::NAMES, path, self);
    }
}
