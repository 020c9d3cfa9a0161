//! What the parts of one connection's protocol share.

use std::{
    collections::{BTreeSet, VecDeque},
    fmt,
    net::SocketAddr,
    sync::Arc,
    task::Waker,
    time::{Duration, Instant},
};

use super::{
    fault::{Fault, Offence},
    output::Output,
    replica::Replica,
    state::recheck::SourceRun,
    supervisor::{Activity, Memory, Reservation, Supervisor},
    task::{Reports, Task},
    verdicts::Verdicts,
};
use crate::{
    Result,
    host::{ClockDoubt, ClockSample},
    record::{Event, Filter, Moment, PublicKey, Record, Timestamp},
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
    /// The trusted ids at the start of this poll.
    trusted: Arc<[PublicKey]>,
    /// Asks for a poll from any thread, if the driver allows that.
    pub waker: Option<Waker>,
    /// Whether the peer has proven that it holds a trusted key, by signing a reply in a session
    /// of ours.
    pub is_proven: bool,
    /// Why our clock was in doubt at the start of this poll, if it was.
    pub clock_doubt: Option<ClockDoubt>,
    /// Whether our clock was believed then, and confirmed time had kept up with it.
    pub is_time_confirmed: bool,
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
    /// How many of our offers the peer is known to have taken.
    pub offers_taken: u64,
    /// How many batches of the peer's records have been handed to the store.
    pub batches: u64,
    /// The numbers of those that are still on their way.
    in_flight: BTreeSet<u64>,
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
    pub nonce: u64,
    /// `None` if its clock has never been set.
    pub time: Option<ClockSample>,
}

/// The result of one call of [`Link::store`].
pub(super) struct StoredBatch {
    number: u64,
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
            trusted: replica.trusted(),
            waker: None,
            is_proven: false,
            now,
            is_ready: false,
            scope: replica.scope(),
            wake: now,
            output: Output::default(),
            tasks: VecDeque::new(),
            offers_taken: 0,
            batches: 0,
            in_flight: BTreeSet::new(),
            clock_doubt: None,
            is_time_confirmed: true,
            stored: Reports::default(),
            quiet_until: now,
        }
    }

    /// Reads the node's clock, readiness, scope and trusted ids for this poll.
    pub fn refresh(&mut self) -> Result<(), Fault> {
        let time = self.replica.timekeeper().read();
        self.clock_doubt = time.doubt;
        self.is_time_confirmed = time.confirmed == time.now && time.doubt.is_none();
        self.is_ready = self.replica.is_ready_at(time);
        self.scope = self.replica.scope();
        self.output.must_save_memory = self.must_save_memory();

        // The state of every part depends on whether the peer is trusted and is a source. If either
        // changes, the connection ends, so that the next one starts afresh.
        let trust_before = (self.trusted_id(), self.is_source());
        self.trusted = self.replica.trusted();
        if trust_before != (self.trusted_id(), self.is_source()) {
            return Err(Fault::TrustChanged);
        }
        Ok(())
    }

    /// Whether the peer is a stranger, and the node is short of memory for slow peers.
    pub fn must_save_memory(&self) -> bool {
        !self.is_known() && !self.has_room(Memory::Backlog)
    }

    /// Whether the peer has this bit of [`services`].
    pub fn has_service(&self, service: u64) -> bool {
        self.remote.services & service != 0
    }

    pub fn magic(&self) -> u32 {
        self.replica.store.network().magic()
    }

    pub fn send(&mut self, message: &Message) {
        self.output.push(message, self.magic());
    }

    /// Pushes a record whose history is not known.
    pub fn notify(&mut self, record: &Record) {
        self.notify_as(Event::of_copy(record), record);
    }

    pub fn notify_as(&mut self, event: Event, record: &Record) {
        self.send(&Message::Notify { event: event as u8, data: record.as_bytes().into() });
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
        self.has_service(services::MINER)
    }

    /// Whether this node has sessions in which it copies from the peer. The peer must store every
    /// record, and an ordinary node must also trust it.
    pub fn will_sync(&self) -> bool {
        self.is_miner() && (self.replica.settings.role.stores_all() || self.trusted_id().is_some())
    }

    /// The trusted key that the peer says it holds.
    pub fn trusted_id(&self) -> Option<PublicKey> {
        self.remote.node_id.filter(|id| self.trusted.contains(id))
    }

    /// Checks the signature on a reply if the peer claims a trusted id, and then counts the peer as
    /// proven. Such a peer must prove its id even in a Merge, which needs no trust.
    ///
    /// `is_signed_by` is given the trusted key and the network's magic.
    pub fn check_signature(
        &mut self,
        is_signed_by: impl FnOnce(&PublicKey, u32) -> bool,
    ) -> Result<(), Offence> {
        let Some(key) = self.trusted_id() else { return Ok(()) };
        if !is_signed_by(&key, self.magic()) {
            return Err(Offence::BadSignature);
        }
        if !self.is_known() {
            self.count_time(Duration::ZERO);
        }
        self.is_proven = true;
        Ok(())
    }

    /// Has the timekeeper check our clock against the peer's time while the peer is connected, and
    /// for at least `kept_for`.
    pub fn count_time(&self, kept_for: Duration) {
        if let Some(time) = &self.remote.time {
            self.replica.timekeeper().add_witness(time, kept_for);
        }
    }

    /// Whether the peer has given a time, and our clock agrees with it.
    pub fn agrees_on_time(&self) -> bool {
        self.remote.time.as_ref().is_some_and(|time| self.replica.timekeeper().agrees_with(time))
    }

    /// The latest moment that both nodes have reached: we by confirmed time, and the peer by its clock.
    pub fn moment_for_both(&self) -> Moment {
        let timekeeper = self.replica.timekeeper();
        let theirs = self.remote.time.as_ref().map(|sample| timekeeper.time_by(sample));
        let time = timekeeper.read().confirmed.min(theirs.unwrap_or_default());
        self.replica.store.context().moment_at(time)
    }

    /// Whether a new handshake could tell us more about the time: the peer's is far from ours, or
    /// it gave none while ours waits to be confirmed.
    pub fn needs_new_time(&self) -> bool {
        let timekeeper = self.replica.timekeeper();
        match &self.remote.time {
            _ if !self.is_known() => false,
            Some(time) => !timekeeper.agrees_with(time),
            None => !self.is_time_confirmed,
        }
    }

    /// Whether what the peer shows confirms our writes. Without trust, configured peers count.
    pub fn is_source(&self) -> bool {
        self.is_proven || (self.is_configured && self.trusted.is_empty())
    }

    /// The peer's id and the nonce that it drew at its last start, if it is proven.
    pub fn source_run(&self) -> Option<SourceRun> {
        let node_id = self.trusted_id().filter(|_| self.is_proven)?;
        Some(SourceRun { node_id, nonce: self.remote.nonce })
    }

    /// Whether we answer the peer and take its records. An authority does so for the nodes that it
    /// trusts even when it is not Ready, or two that trust each other would wait for ever.
    pub fn is_served(&self) -> bool {
        let Replica { settings, .. } = &*self.replica;
        self.is_ready
            || (settings.role.is_authority()
                && self.trusted_id().is_some()
                && self.replica.knows_height())
    }

    /// Warns if a peer that should make this node Ready never can. Nothing fails in that case, so
    /// without the warning the operator would see no reason.
    pub fn warn_if_unsuitable(&mut self) {
        let address = self.address;
        match self.trusted_id() {
            Some(_) if !self.is_miner() => self.log_sparingly(format_args!(
                "it is trusted, but lacks the miner bit, so nothing is copied from it; \
                 it is a subscriber, or runs sealkv 0.1 and must be upgraded"
            )),
            None if self.is_configured && !self.is_ready => {
                log::warn!(
                    "peer {address}: its node id is not trusted, so no Mirror is taken from it"
                );
            }
            _ => {}
        }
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
    pub fn intake_source(&self) -> Source {
        Source::Peer { connection: self.id, is_source: self.is_source() }
    }

    /// Starts a task that stores records. [`next_stored`](Self::next_stored) returns its result.
    pub fn store(&mut self, intake: Intake, session: Option<u64>) {
        let memory = self.supervisor.reserve(Memory::Queue, intake.size_bytes());
        let stored = self.stored.clone();
        self.batches += 1;
        let number = self.batches;
        self.in_flight.insert(number);
        self.tasks.push_back(Task::store(intake, move |intake| {
            let verdicts = intake.map(Verdicts::of);
            drop(memory);
            stored.push(StoredBatch { number, session, verdicts });
        }));
    }

    pub fn next_stored(&mut self) -> Option<StoredBatch> {
        let batch = self.stored.pop()?;
        self.in_flight.remove(&batch.number);
        Some(batch)
    }

    /// Whether the first `batches` of the peer's records have all had their verdicts.
    pub fn has_stored(&self, batches: u64) -> bool {
        self.in_flight.first().is_none_or(|&oldest| oldest > batches)
    }

    pub fn is_storing(&self) -> bool {
        !self.in_flight.is_empty()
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

impl Remote {
    pub fn new(version: &Version, replica: &Replica) -> Self {
        let id = str::from_utf8(&version.validator_id).ok();
        let seconds = u64::try_from(version.timestamp).unwrap_or(0);
        Self {
            services: version.services,
            has_id: !version.validator_id.is_empty(),
            node_id: id.and_then(|id| id.trim().parse().ok()),
            nonce: version.nonce,
            time: replica.timekeeper().sample(Timestamp(seconds.saturating_mul(1000))),
        }
    }
}
