//! Opening a record store and a ledger in one database.

use std::{path::Path, sync::Arc};

use super::store::Opening;
use crate::{
    Error, Options, Result, Store,
    db::Database,
    ledger::{self, Ledger, Profile},
    store::start::start,
};

impl Options {
    /// Opens the store and the ledger in the directory at `path`, creating them if needed.
    ///
    /// The ledger's head is the store's height, unless `host.chain` is set. Each new head expires
    /// and prunes records as [`Store::maintain`] does, but a block's commit waits for no more than
    /// a slice of that, and later blocks and writes do the rest. Records are durable when
    /// acknowledged, whatever the ledger's profile.
    ///
    /// A memory budget wins over the profile's cache and write buffer: the ledger's
    /// `memory_bytes`, or else ours if it is not the default. [`Store::close`] closes both parts.
    pub fn open_with_ledger(
        mut self,
        path: impl AsRef<Path>,
        ledger_options: ledger::Options,
    ) -> Result<(Store, Ledger)> {
        let has_budget = ledger_options.memory_bytes.is_some()
            || self.memory_bytes != Self::default().memory_bytes;
        self.memory_bytes = ledger_options.memory_bytes.unwrap_or(self.memory_bytes);

        let opening = Opening::begin(&self, path.as_ref())?;
        let database = match ledger_options.profile {
            Some(profile) => open_tuned(&opening, profile, has_budget)?,
            None => opening.open_database()?,
        };
        let ledger = ledger_options.open(database.clone()).map_err(as_store_error)?;
        if self.host.chain.is_none() {
            // A head that is not a block would leave the store without a height.
            ledger.head().map_err(as_store_error)?;
            self.host.chain = Some(ledger.chain());
        }
        let store = start(opening.assemble(self, database)?)?;

        #[cfg(feature = "node")]
        store.context().ledger_metrics.get_or_init(|| Box::new(ledger.quick_metrics()));
        let maintained = store.clone();
        ledger.on_new_head(move |height| {
            // The block is committed, so its caller must not be told of a failure.
            if let Err(error) = maintained.maintain_after_block() {
                log::error!("upkeep after block {height} failed: {error}");
            }
        });
        Ok((store, ledger))
    }
}

/// Opens the database with a ledger's profile. A memory budget wins over the profile's sizes.
fn open_tuned(opening: &Opening, profile: Profile, has_budget: bool) -> Result<Arc<Database>> {
    let Opening { directory, .. } = opening;
    let mut limits = opening.limits;
    let kind = directory.backend();
    #[cfg(feature = "rocksdb")]
    if kind == crate::db::BackendKind::Rocksdb && opening.access == crate::db::Access::ReadWrite {
        let mut tuning = sealkv_rocksdb::Tuning::within(limits.cache_bytes);
        if !has_budget {
            tuning.block_cache_bytes = profile.cache_bytes;
            tuning.write_buffer_bytes = profile.write_buffer_bytes;
        }
        tuning.max_open_files = profile.max_open_files;
        tuning.compression = profile.compression;
        return directory.open_database(opening.access, move |directory, access| match access {
            crate::db::Access::ReadOnly => directory.open_backend(limits, access),
            crate::db::Access::ReadWrite => {
                Ok(Arc::new(sealkv_rocksdb::Rocksdb::open_tuned(directory.current_path(), tuning)?))
            }
        });
    }
    let ignored = kind.inapplicable_settings().join(", ");
    log::info!("these settings of the profile do not apply to {kind}: {ignored}");
    if !has_budget {
        limits.cache_bytes = profile.cache_bytes;
    }
    opening.open_within(limits)
}

fn as_store_error(error: ledger::Error) -> Error {
    match error {
        ledger::Error::Storage(cause) => cause.into(),
        ledger::Error::Corrupt { .. } => sealkv_backend::Error::failed(error).into(),
        other => Error::Settings(other.to_string()),
    }
}
