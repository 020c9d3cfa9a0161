//! What the parts of one connection's protocol share.

use std::{
    collections::VecDeque,
    fmt,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    fault::{Fault, Offence},
    output::Output,
    replica::Replica,
    supervisor::{Activity, Memory, Reservation, Supervisor},
    task::{Reports, Task},
    verdicts::Verdicts,
};
use crate::{
    Result,
    record::{Filter, PublicKey},
    store::{Intake, Source},
    wire::{Message, Version, services},
};

/// How long to wait before looking for free memory again.
pub(super) const MEMORY_RETRY: Duration = Duration::from_millis(10);
/// How long to wait before trying again to start a session that could not start.
pub(super) const SESSION_RETRY: Duration = Duration::from_millis(200);
/// A peer causes at most one warning in this time.
const LOG_PERIOD: Duration = Duration::from_secs(10);

/// The state of one connection that all of its parts use: who the peer is, what waits to be sent
/// or run, and when the next poll is due.
pub(super) struct Link {
    pub replica: Arc<Replica>,
    pub supervisor: Box<dyn Supervisor>,
    /// Marks this connection's records in the change log, so that they are not sent back to it.
    pub id: u64,
    pub address: SocketAddr,
    /// Whether this node dialled the peer.
    pub is_configured: bool,
    pub remote: Remote,
    /// Whether the peer has proven that it holds a trusted key, by signing a reply in a session
    /// of ours.
    pub is_proven: bool,
    /// The time of this poll.
    pub now: Instant,
    /// Whether the replica was Ready at the start of this poll.
    pub is_ready: bool,
    /// The replica's scope at the start of this poll.
    pub scope: Arc<[Filter]>,
    /// The latest time for the next poll.
    pub wake: Instant,
    pub output: Output,
    /// Tasks that the driver has not taken yet.
    pub tasks: VecDeque<Task>,
    /// How many batches of the peer's records are on their way to the store.
    pub in_flight: usize,
    stored: Reports<StoredBatch>,
    /// Until this time, warnings about the peer are logged at the debug level.
    quiet_until: Instant,
}

/// What the peer says of itself.
#[derive(Debug, Default)]
pub(super) struct Remote {
    pub services: u64,
    pub has_id: bool,
    pub node_id: Option<PublicKey>,
}

/// The result of one call of [`Link::store`].
pub(super) struct StoredBatch {
    /// The sync session that brought the records, or `None` if the peer pushed them.
    pub session: Option<u64>,
    pub verdicts: Result<Verdicts>,
}

impl Link {
    pub fn new(
        replica: &Arc<Replica>,
        supervisor: Box<dyn Supervisor>,
        id: u64,
        address: SocketAddr,
        is_configured: bool,
        now: Instant,
    ) -> Self {
        Self {
            replica: replica.clone(),
            supervisor,
            id,
            address,
            is_configured,
            remote: Remote::default(),
            is_proven: false,
            now,
            is_ready: false,
            scope: replica.scope(),
            wake: now,
            output: Output::default(),
            tasks: VecDeque::new(),
            in_flight: 0,
            stored: Reports::default(),
            quiet_until: now,
        }
    }

    pub fn magic(&self) -> u32 {
        self.replica.store.network().magic()
    }

    pub fn send(&mut self, message: &Message) {
        self.output.push(message, self.magic());
    }

    /// Whether a page or a data message may be built now.
    pub fn can_send_large(&mut self) -> bool {
        let has_memory = self.has_room(Memory::Buffers);
        if !has_memory {
            self.wake_in(MEMORY_RETRY);
        }
        has_memory && self.output.has_room()
    }

    /// Whether this peer may start on something that needs `memory`. Known peers are favoured.
    pub fn has_room(&self, memory: Memory) -> bool {
        self.supervisor.has_room(memory, self.is_known())
    }

    /// Sends a message, and counts the output against the node's memory until it is sent.
    pub fn send_large(&mut self, message: &Message) {
        self.send(message);
        let bytes = self.output.unsent().len();
        self.output.memory = Some(self.supervisor.reserve(Memory::Buffers, bytes));
    }

    pub fn wake_at(&mut self, instant: Instant) {
        self.wake = self.wake.min(instant);
    }

    pub fn wake_in(&mut self, span: Duration) {
        self.wake_at(self.now + span);
    }

    /// Whether `deadline` has passed. If not, the next poll comes no later.
    pub fn is_past(&mut self, deadline: Instant) -> bool {
        if self.now < deadline {
            self.wake_at(deadline);
        }
        self.now >= deadline
    }

    pub fn is_miner(&self) -> bool {
        self.remote.services & services::MINER != 0
    }

    /// The trusted key that the peer says it holds.
    pub fn trusted_id(&self) -> Option<PublicKey> {
        self.remote.node_id.filter(|id| self.replica.settings.trusted.contains(id))
    }

    /// Warns if a configured peer can never make this node Ready. Nothing fails in that case, so
    /// without the warning the operator would see no reason.
    pub fn warn_if_unsuitable(&self) {
        if !self.is_configured || self.is_ready {
            return;
        }
        let serves_filters = self.remote.services & (services::CORE | services::BOOTSTRAP) != 0;
        let problem = if self.trusted_id().is_none() {
            "its node id is not trusted, so no Mirror is taken from it"
        } else if !self.replica.settings.role.stores_all() && !serves_filters {
            "it is no core or bootstrap node, so it will not serve a subscriber"
        } else {
            return;
        };
        log::warn!("peer {}: {problem}", self.address);
    }

    /// Whether the peer is configured or proven. Any other peer is a stranger.
    pub fn is_known(&self) -> bool {
        self.is_configured || self.is_proven
    }

    /// Whether this node keeps records under `key`.
    pub fn wants(&self, key: &[u8]) -> bool {
        self.replica.settings.role.stores_all()
            || self.scope.iter().any(|filter| filter.matches(key))
    }

    /// Takes a session slot. If there is none, the connection is polled again a little later.
    pub fn reserve_session(&mut self, activity: Activity) -> Option<Reservation> {
        let slot = self.supervisor.reserve_session(activity, !self.is_known(), self.now);
        if slot.is_none() {
            self.wake_in(SESSION_RETRY);
        }
        slot
    }

    /// Makes a stranger wait for its next session, after it made us scan since `started`.
    pub fn charge_scan(&self, started: Instant) {
        if !self.is_known() {
            self.supervisor.charge_scan(started, self.now);
        }
    }

    /// The source to give to the store for this peer's records.
    pub fn source(&self) -> Source {
        // A trusted peer's copy of a write confirms it, except during a Mirror. The Mirror's
        // snapshot may be older than the copy, and installing it would remove the confirmed write.
        let confirms = self.is_proven && !self.supervisor.is_any_mirroring();
        Source::Peer { connection: self.id, confirms }
    }

    /// Starts a task that stores records. [`next_stored`](Self::next_stored) returns its result.
    pub fn store(&mut self, intake: Intake, session: Option<u64>) {
        let memory = self.supervisor.reserve(Memory::Queue, intake.size_bytes());
        let stored = self.stored.clone();
        self.in_flight += 1;
        self.tasks.push_back(Task::store(intake, move |intake| {
            let verdicts = intake.map(Verdicts::of);
            drop(memory);
            stored.push(StoredBatch { session, verdicts });
        }));
    }

    pub fn next_stored(&mut self) -> Option<StoredBatch> {
        let batch = self.stored.pop()?;
        self.in_flight -= 1;
        Some(batch)
    }

    /// Runs `job` on a thread where it may block, and adds its result to `reports`.
    pub fn spawn<T: Send + 'static>(
        &mut self,
        reports: &Reports<T>,
        job: impl FnOnce(&Replica) -> T + Send + 'static,
    ) {
        let replica = self.replica.clone();
        let reports = reports.clone();
        self.tasks.push_back(Task::slow(move || reports.push(job(&replica))));
    }

    /// Scores an offence. Past the threshold the connection ends, unless the peer is proven.
    pub fn punish(&mut self, offence: Offence) -> Result<(), Fault> {
        self.log_sparingly(format_args!("sent {offence}"));
        let is_over_threshold = self.supervisor.add_penalty(offence.penalty(), self.now);
        if !is_over_threshold || self.is_proven {
            return Ok(());
        }
        self.supervisor.ban(self.now);
        Err(Fault::Banned(offence))
    }

    /// Logs something that a peer can cause at will. Only some of these are warnings, so that a
    /// peer cannot fill the log.
    pub fn log_sparingly(&mut self, what: fmt::Arguments<'_>) {
        if self.now < self.quiet_until {
            log::debug!("peer {}: {what}", self.address);
            return;
        }
        self.quiet_until = self.now + LOG_PERIOD;
        log::warn!("peer {}: {what}", self.address);
    }
}

impl From<&Version> for Remote {
    fn from(version: &Version) -> Self {
        let id = str::from_utf8(&version.validator_id).ok();
        Self {
            services: version.services,
            has_id: !version.validator_id.is_empty(),
            node_id: id.and_then(|id| id.trim().parse().ok()),
        }
    }
}
