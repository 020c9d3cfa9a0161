//! The settings of a store.

use std::{num::NonZeroUsize, thread};

use crate::{Network, db::BackendKind, host::Host, store::rules::policy::Policy};

/// The settings for opening a [`Store`](crate::Store).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// `None` takes the directory's backend, or redb for a new one.
    pub backend: Option<BackendKind>,
    /// `None` takes the directory's network, or the local one for a new one.
    pub network: Option<Network>,
    /// The budget for caches, tables and queues; 64 MiB by default, and at least 16.
    pub memory_bytes: usize,
    /// How many threads may check signatures in bulk calls and in a node; all cores by default.
    pub threads: NonZeroUsize,
    /// Opens a directory without changing anything in it, so that every write fails. One on a
    /// read-only mount, or without write permission, is opened like that in any case.
    pub read_only: bool,
    /// The rules and limits.
    pub policy: Policy,
    /// The sources of time, height, owners and payments.
    pub host: Host,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            backend: None,
            network: None,
            memory_bytes: 64 << 20,
            threads: thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
            read_only: false,
            policy: Policy::default(),
            host: Host::default(),
        }
    }
}
