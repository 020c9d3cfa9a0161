//! A record store and a ledger in one database. Neither part knows of the other; this does.

use std::{path::Path, sync::Arc};

use sealkv_backend::Backend;

use crate::{
    Error, Options, Result, Store,
    ledger::{self, Ledger, Profile},
    store::{BackendKind, Site},
};

impl Options {
    /// Opens the store and the ledger in the directory at `path`, creating them if needed.
    ///
    /// The ledger's head is the store's height, unless `host.chain` is set, and each new head runs
    /// [`Store::maintain`]. Records are durable when acknowledged, whatever the ledger's profile.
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

        let mut opened = None;
        let store = self.open_by(path.as_ref(), |host, site| {
            let backend = match ledger_options.profile {
                Some(profile) => open_tuned(&site, profile, has_budget)?,
                None => (site.open)(site.path, site.cache_bytes)?,
            };
            let ledger = opened.insert(ledger_options.open(backend.clone()).map_err(unopened)?);
            if host.chain.is_none() {
                ledger.head().map_err(unopened)?;
                host.chain = Some(ledger.chain());
            }
            Ok(backend)
        })?;

        let (ledger, maintained) = (opened.expect("the database was opened"), store.clone());
        ledger.on_new_head(move |height| {
            // The block is committed, so its caller must not be told of a failure.
            if let Err(error) = maintained.maintain() {
                log::error!("upkeep after block {height} failed: {error}");
            }
        });
        Ok((store, ledger))
    }
}

impl BackendKind {
    /// The fields of a ledger's [`Profile`] that mean nothing to this backend.
    pub fn inapplicable_settings(self) -> &'static [&'static str] {
        const ALL: [&str; 5] =
            ["write_buffer_bytes", "max_open_files", "compression", "cache_bytes", "sync_interval"];
        match self {
            Self::Rocksdb => &[],
            Self::Redb | Self::Sled => &ALL[..3],
            Self::Memory => &ALL,
        }
    }
}

fn open_tuned(site: &Site<'_>, profile: Profile, has_budget: bool) -> Result<Arc<dyn Backend>> {
    #[cfg(feature = "rocksdb")]
    if site.kind == BackendKind::Rocksdb {
        let mut tuning = sealkv_rocksdb::Tuning::within(site.cache_bytes);
        if !has_budget {
            tuning.block_cache_bytes = profile.cache_bytes;
            tuning.write_buffer_bytes = profile.write_buffer_bytes;
        }
        tuning.max_open_files = profile.max_open_files;
        tuning.compression = profile.compression;
        return Ok(Arc::new(sealkv_rocksdb::Rocksdb::open_tuned(site.path, tuning)?));
    }
    let ignored = site.kind.inapplicable_settings().join(", ");
    log::info!("these settings of the profile do not apply to {}: {ignored}", site.kind);
    (site.open)(site.path, if has_budget { site.cache_bytes } else { profile.cache_bytes })
}

fn unopened(error: ledger::Error) -> Error {
    match error {
        ledger::Error::Storage(cause) => cause.into(),
        ledger::Error::Corrupt { .. } => sealkv_backend::Error::failed(error).into(),
        other => Error::Settings(other.to_string()),
    }
}
