//! One simulated node: its settings, and what lasts across its restarts.

use std::{
    num::NonZeroUsize,
    sync::{Arc, LazyLock, Mutex, MutexGuard},
    time::Duration,
};

use sealkv::{
    Key, Options, Record, Store,
    host::{Clock, Identity, ManualClock, StaticResolver},
    node::Roster,
    record::{Filter, Height, Timestamp},
    store::{BackendKind, Displaced},
    sync::{Replica, Replication, Role, Task},
};
use sealkv_testkit::{clock::START, disk::Disk};

use super::{
    power::{Power, PoweredDisk},
    signing::{leave_plain_path, node_key, writer},
};

pub const SYNC_INTERVAL: Duration = Duration::from_secs(30);
/// Short, so that a script can outlast it. A node stays Ready for six sevenths of it.
pub const DELETE_WINDOW: Duration = Duration::from_secs(700);
pub const BLOCK_TIME: Duration = Duration::from_secs(10);
pub const CHUNK_BYTES: usize = 64;
/// The one service, which writer 0 owns.
pub const SERVICE: &str = "chat";

/// Making these counts the cores, for which the system reads several files.
static DEFAULT_OPTIONS: LazyLock<Options> = LazyLock::new(Options::default);

#[derive(Clone, Debug)]
pub struct Spec {
    pub role: Role,
    pub backend: BackendKind,
    /// The nodes that it dials.
    pub sources: Vec<usize>,
    /// Whether it also trusts them. Only a bootstrap node can do without.
    pub has_trust: bool,
    pub delete_window: Duration,
    /// Subscribed to at its first start only.
    pub filters: Vec<Filter>,
    /// How far its clock is ahead even when it counts as right.
    pub skew: Duration,
    /// Service bits that its peers do not get to see, as if it lacked those features.
    pub hidden_services: u64,
    /// The page size that it seems to ask for, so that small stores have long sessions.
    pub page_records: Option<u32>,
    /// Whether it checks signatures on the fast lanes from its start on.
    pub starts_on_lanes: bool,
    pub adjust: fn(&mut Options, &mut Replication),
}

pub struct Node {
    pub spec: Spec,
    pub disk: Arc<Disk>,
    pub process: Option<Process>,
    /// Nodes hear one another only while they are on the same side.
    pub side: usize,
    /// Whether it sends only a trickle on each connection.
    pub is_slow: bool,
    pub clock_error: ClockError,
    /// Whether its power has failed since it last ran.
    pub has_lost_power: bool,
    index: usize,
    clock: Arc<ManualClock>,
    power: Arc<Mutex<Power>>,
}

/// How a node's wall clock differs from the true time. Its running time is always true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClockError {
    None,
    Ahead(Duration),
    Behind(Duration),
    /// It started from 1970 at this moment of the run.
    Unset {
        since: Duration,
    },
}

/// All that a crash takes.
pub struct Process {
    pub store: Store,
    pub replica: Arc<Replica>,
    pub roster: Arc<Roster>,
    /// Tasks that wait for the next commit, each with its socket.
    pub commits: Vec<(Task, usize)>,
}

impl Spec {
    pub fn new(role: Role, sources: &[usize]) -> Self {
        Self {
            role,
            backend: BackendKind::Memory,
            sources: sources.to_vec(),
            has_trust: true,
            delete_window: DELETE_WINDOW,
            filters: Vec::new(),
            skew: Duration::ZERO,
            hidden_services: 0,
            page_records: None,
            starts_on_lanes: false,
            adjust: |_, _| {},
        }
    }

    pub fn covers(&self, key: &str) -> bool {
        self.role != Role::Ordinary || self.filters.iter().any(|filter| filter.matches(key))
    }
}

impl Node {
    pub fn new(index: usize, spec: Spec) -> Self {
        let (disk, clock) = (Disk::new(spec.backend), Arc::new(ManualClock::new(START)));
        let (clock_error, power) = (ClockError::None, Arc::default());
        Self {
            spec,
            disk,
            process: None,
            side: 0,
            is_slow: false,
            has_lost_power: false,
            clock_error,
            index,
            clock,
            power,
        }
    }

    /// It can fail only for want of power.
    pub fn start(&mut self, seed: [u8; 32]) -> sealkv::Result<()> {
        let resolver = StaticResolver::new();
        resolver.set_service(Identity::new(SERVICE).signed_by(writer(0).public_key()));
        let mut options = DEFAULT_OPTIONS.clone();
        (options.threads, options.memory_bytes) = (NonZeroUsize::MIN, 16 << 20);
        options.policy.delete_window = self.spec.delete_window;
        options.policy.blobs.chunk_bytes = CHUNK_BYTES;
        options.host.clock = self.clock.clone();
        options.host.chain = Some(self.clock.clone());
        options.host.resolver = Some(Arc::new(resolver));

        let mut settings = Replication::default();
        settings.role = self.spec.role;
        let trusted = self.spec.sources.iter().filter(|_| self.spec.has_trust);
        settings.trusted = trusted.map(|&at| node_key(at).public_key()).collect();
        settings.has_configured_peers = !self.spec.sources.is_empty();
        settings.sync_interval = SYNC_INTERVAL;
        settings.page_timeout = SYNC_INTERVAL;
        settings.stall_timeout = SYNC_INTERVAL;
        (self.spec.adjust)(&mut options, &mut settings);

        let disk = PoweredDisk { disk: self.disk.clone(), power: self.power.clone() };
        let store = options.open_backend(Arc::new(disk))?;
        if self.spec.starts_on_lanes {
            leave_plain_path(&store);
        }
        let key = node_key(self.index);
        let replica = Replica::new(store.clone(), key, settings, seed)?;
        let roster = Roster::new(replica.clone());
        self.process = Some(Process { store, replica, roster, commits: Vec::new() });
        Ok(())
    }

    pub fn power(&self) -> MutexGuard<'_, Power> {
        self.power.lock().unwrap()
    }

    pub fn set_time(&self, now: Duration) {
        let own = now + self.spec.skew;
        self.clock.advance(now.saturating_sub(self.clock.running_time()));
        self.clock.set_time(match self.clock_error {
            ClockError::None => START + own,
            ClockError::Ahead(span) => START + own + span,
            ClockError::Behind(span) => START + own - span,
            ClockError::Unset { since } => Timestamp(1) + (now - since),
        });
        self.clock.set_height(height_at(own));
    }

    pub fn store(&self) -> &Store {
        &self.process.as_ref().expect("the node is up").store
    }

    pub fn replica(&self) -> &Arc<Replica> {
        &self.process.as_ref().expect("the node is up").replica
    }

    pub fn roster(&self) -> &Arc<Roster> {
        &self.process.as_ref().expect("the node is up").roster
    }

    pub fn get(&self, key: &Key) -> Option<Record> {
        self.store().get(key).unwrap()
    }

    pub fn records(&self) -> Vec<Record> {
        self.store().view().unwrap().records(None).map(Result::unwrap).collect()
    }

    pub fn displaced(&self) -> Vec<Displaced> {
        self.store().view().unwrap().displaced(None).map(Result::unwrap).collect()
    }
}

pub fn height_at(now: Duration) -> Height {
    Height(1 + now.as_secs() / BLOCK_TIME.as_secs())
}
