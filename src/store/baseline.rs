//! What a replicating node must remember across restarts.

use sealkv_backend::Durability;
use serde::{Deserialize, Serialize};

use super::{
    Staging, Store,
    rows::{column, damaged},
    writer::{Install, Installed, Writer},
};
use crate::{
    Result,
    record::{Filter, Timestamp},
};

const BASELINE_KEY: &str = "baseline";
const SUBSCRIPTIONS_KEY: &str = "subscriptions";

/// The last time that the store agreed with a trusted source, and on what.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Baseline {
    pub at: Timestamp,
    /// False if it covered only subscriptions.
    pub is_whole: bool,
}

impl Store {
    pub(crate) fn baseline(&self) -> Result<Option<Baseline>> {
        self.0.database.read()?.get_json(column::META, BASELINE_KEY)
    }

    /// Notes a trusted sync of `filters` that needed no install.
    pub(crate) fn renew_baseline(&self, filters: &[Filter]) -> Result<()> {
        self.0.transact(Durability::Synced, |writer| {
            writer.set_baseline(filters);
            Ok(())
        })
    }

    pub(crate) fn subscriptions(&self) -> Result<Vec<Filter>> {
        let stored = self.0.database.read()?.get_json(column::META, SUBSCRIPTIONS_KEY)?;
        let stored: Vec<String> = stored.unwrap_or_default();
        stored.iter().map(|filter| filter.parse().map_err(damaged(column::META))).collect()
    }

    pub(crate) fn set_subscriptions(&self, filters: &[Filter]) -> Result<()> {
        self.0.transact(Durability::Synced, |writer| {
            writer.rows.put_json(column::META, SUBSCRIPTIONS_KEY, &spell(filters));
            Ok(())
        })
    }
}

impl Staging {
    /// Makes the keys that match `filters`, or with none all keys, what is staged.
    pub fn install_mirror(self, filters: &[Filter]) -> Result<Installed> {
        self.install(Install::Mirror(spell(filters)))
    }

    /// Does the same for just the covered ranges, the rest of `filters` being known to agree.
    pub fn install_patch(self, filters: &[Filter]) -> Result<Installed> {
        self.install(Install::Patch(spell(filters)))
    }
}

impl Writer<'_> {
    pub fn set_baseline(&mut self, filters: &[Filter]) {
        let baseline = Baseline { at: self.now.time, is_whole: filters.is_empty() };
        self.rows.put_json(column::META, BASELINE_KEY, &baseline);
    }
}

fn spell(filters: &[Filter]) -> Vec<String> {
    filters.iter().map(Filter::to_string).collect()
}
