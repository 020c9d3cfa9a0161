//! The state that all of a node's HTTP connections share.

use std::{sync::Arc, time::Instant};

#[cfg(feature = "private")]
use super::private_workers::PrivateWorkers;
use super::{
    limits::ConnectionLimits,
    options::HttpOptions,
    reads::{ReadQueue, ReadWorker},
    transfer::TransferThreads,
};
use crate::{
    Result, Store,
    node::{control::Control, hub::Hub, pools::Pools},
    sync::Replica,
};

pub(in crate::node) struct Api {
    pub(super) hub: Arc<Hub>,
    pub(super) control: Arc<Control>,
    pub(super) options: HttpOptions,
    pub(super) connections: Arc<ConnectionLimits>,
    /// Reads whose time grows with the number of records.
    pub(super) scans: ReadQueue,
    /// Reads of the node's counters, which must be answered however long the scans take.
    pub(super) reports: ReadQueue,
    pub(super) transfers: TransferThreads,
    #[cfg(feature = "private")]
    pub(super) private_workers: PrivateWorkers,
    pub(super) started: Instant,
}

impl Api {
    /// The caller must run each of the returned workers on a thread of its own.
    pub fn new(
        hub: Arc<Hub>,
        control: Arc<Control>,
        options: HttpOptions,
    ) -> Result<(Arc<Self>, Vec<ReadWorker>)> {
        let options = options.normalise(&hub.replica.store)?;
        let (scans, scan_workers) = ReadQueue::new("scan");
        let (reports, report_workers) = ReadQueue::new("report");
        let api = Self {
            #[cfg(feature = "private")]
            private_workers: PrivateWorkers::start(&hub.replica.store)?,
            hub,
            control,
            options,
            connections: Arc::default(),
            scans,
            reports,
            transfers: TransferThreads::default(),
            started: Instant::now(),
        };
        Ok((Arc::new(api), scan_workers.into_iter().chain(report_workers).collect()))
    }

    /// The path under which the routes lie: empty, or with a leading slash and no trailing one.
    pub fn prefix(&self) -> &str {
        &self.options.prefix
    }

    /// Waits for the threads that requests have started, which end soon after their connections.
    pub fn finish(&self) {
        self.transfers.join();
        #[cfg(feature = "private")]
        self.private_workers.finish();
    }

    pub(super) fn replica(&self) -> &Replica {
        &self.hub.replica
    }

    pub(super) fn store(&self) -> &Store {
        &self.hub.replica.store
    }

    pub(super) fn pools(&self) -> &Pools {
        &self.hub.pools
    }
}
