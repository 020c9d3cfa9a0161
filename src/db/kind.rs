//! The backends that a data directory can hold, and how each is opened.

use std::{path::Path, sync::Arc};

use sealkv_backend::Backend;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use crate::{Error, Result};

/// The backends that a data directory can hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[derive(Display, EnumString, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[non_exhaustive]
pub enum BackendKind {
    /// One redb file.
    #[default]
    Redb,
    /// A sled directory.
    Sled,
    /// A map that is lost when the store is closed.
    Memory,
    /// A RocksDB directory. Opening it needs the feature `rocksdb`, which is off by default.
    Rocksdb,
}

/// Whether a database's files may be changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    ReadWrite,
    ReadOnly,
}

/// What a data directory's backend may take.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "redb"), expect(dead_code, reason = "only redb has a write buffer"))]
pub(crate) struct BackendLimits {
    pub cache_bytes: usize,
    pub buffer_bytes: usize,
    pub max_disk_bytes: u64,
}

/// Opens a backend at a path, with a cache of so many bytes and no write buffer.
pub(crate) type Opener = fn(&Path, usize) -> Result<Arc<dyn Backend>>;

impl BackendKind {
    /// The fields of a ledger's [`Profile`](crate::ledger::Profile) that mean nothing to this
    /// backend.
    #[cfg(feature = "ledger")]
    pub fn inapplicable_settings(self) -> &'static [&'static str] {
        const ALL: [&str; 5] =
            ["write_buffer_bytes", "max_open_files", "compression", "cache_bytes", "sync_interval"];
        match self {
            Self::Rocksdb => &[],
            Self::Redb | Self::Sled => &ALL[..3],
            Self::Memory => &ALL,
        }
    }

    /// `None` if the backend was left out of this build.
    pub(super) fn opener(self) -> Option<Opener> {
        match self {
            #[cfg(feature = "redb")]
            Self::Redb => {
                Some(|path, cache| Ok(Arc::new(sealkv_redb::Redb::open_bounded(path, cache)?)))
            }
            #[cfg(feature = "sled")]
            Self::Sled => Some(|path, cache| Ok(Arc::new(sealkv_sled::Sled::open(path, cache)?))),
            #[cfg(feature = "memory")]
            Self::Memory => Some(|_, _| Ok(Arc::new(sealkv_memory::Memory::new()))),
            #[cfg(feature = "rocksdb")]
            Self::Rocksdb => {
                Some(|path, cache| Ok(Arc::new(sealkv_rocksdb::Rocksdb::open(path, cache)?)))
            }
            #[allow(unreachable_patterns)]
            _ => None,
        }
    }

    /// The free space without which the backend refuses every commit.
    pub(super) fn spare_bytes(self) -> u64 {
        #[cfg(feature = "sled")]
        if self == Self::Sled {
            return sealkv_sled::SPARE_BYTES;
        }
        0
    }

    /// Refuses the memory backend as the target of a restore or a migration.
    pub(crate) fn require_files(self) -> Result<()> {
        if self == Self::Memory {
            let loss = "the memory backend has no files, so it would lose everything at once";
            return Err(Error::Settings(loss.into()));
        }
        Ok(())
    }
}
