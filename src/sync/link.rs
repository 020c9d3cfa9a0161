//! What the parts of one connection's protocol share.

use std::{
    collections::VecDeque,
    net::SocketAddr,
    sync::{Arc, mpsc::Sender},
    time::{Duration, Instant},
};

use super::{
    PeerStatus, Replica, Task,
    fault::{Fault, Offence},
    meter::Score,
    output::Output,
    pull::Progress,
    roster::{Activity, Permit},
    serve::Served,
};
use crate::{
    Error, Outcome, Result,
    record::{Cause, Filter, Hash, PublicKey, Record},
    store::{Intake, Source},
    wire::{Message, Version, services},
};

/// How soon to look again for memory, and for a session slot or readiness.
pub(super) const SOON: Duration = Duration::from_millis(10);
pub(super) const LATER: Duration = Duration::from_millis(200);
/// The most record bytes in a page or data message of ours.
pub(super) const MESSAGE_BYTES: usize = 256 << 10;
const LOG_PERIOD: Duration = Duration::from_secs(10);

pub(super) struct Link {
    pub replica: Arc<Replica>,
    pub id: u64,
    pub address: SocketAddr,
    pub is_configured: bool,
    pub remote: Remote,
    /// It has signed a page for a fresh session of ours with a trusted key.
    pub is_proven: bool,
    /// The time, and the replica's state, as of this poll.
    pub now: Instant,
    pub is_ready: bool,
    pub scope: Arc<[Filter]>,
    pub wake: Instant,
    pub output: Output,
    pub tasks: VecDeque<Task>,
    /// Batches of its records that have no verdicts yet.
    pub in_flight: usize,
    reports: Sender<Report>,
    score: Score,
    quiet_until: Instant,
}

/// What the peer says of itself.
#[derive(Debug, Default)]
pub(super) struct Remote {
    pub services: u64,
    pub has_id: bool,
    pub node_id: Option<PublicKey>,
}

/// What a task tells its connection.
pub(super) enum Report {
    /// With the session that brought the records, or 0.
    Stored(u64, Result<Verdicts>),
    Pull(u64, Progress),
    Served(Result<Served>),
    Keys(Result<Vec<(Hash, Option<Vec<u8>>)>>),
}

/// A summary of what became of some records.
#[derive(Debug, Default)]
pub(super) struct Verdicts {
    pub changed: u64,
    pub refused: u64,
    pub first_reason: Option<String>,
    /// One was refused that may be taken later.
    pub is_unsettled: bool,
}

impl Link {
    pub fn new(
        replica: &Arc<Replica>,
        id: u64,
        (address, is_configured): (SocketAddr, bool),
        reports: Sender<Report>,
        now: Instant,
    ) -> Self {
        Self {
            replica: replica.clone(),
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
            reports,
            score: Score::new(now),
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
        let has_memory = self.replica.buffers.has_room(self.is_known());
        if !has_memory {
            self.wake_in(SOON);
        }
        has_memory && self.output.has_room()
    }

    pub fn send_large(&mut self, message: &Message) {
        self.send(message);
        self.output.lease = Some(self.replica.buffers.take(self.output.unsent().len()));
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

    /// Says why a peer that was configured will not make this node Ready, as no error ever would.
    pub fn explain_mismatch(&self) {
        let serves_filters = self.remote.services & (services::CORE | services::BOOTSTRAP) != 0;
        let problem = match self.trusted_id() {
            _ if !self.is_configured || self.is_ready => return,
            None => "its node id is not trusted, so no Mirror is taken from it",
            Some(_) if self.replica.settings.role.stores_all() || serves_filters => return,
            Some(_) => "it is no core or bootstrap node, so it will not serve a subscriber",
        };
        log::warn!("peer {}: {problem}", self.address);
    }

    pub fn is_known(&self) -> bool {
        self.is_configured || self.is_proven
    }

    /// Whether this node keeps records under `key`.
    pub fn wants(&self, key: &[u8]) -> bool {
        self.replica.settings.role.stores_all()
            || self.scope.iter().any(|filter| filter.matches(key))
    }

    pub fn permit(&mut self, activity: Activity) -> Option<Permit> {
        let stranger = Some(self.address).filter(|_| !self.is_known());
        let permit = Permit::take(&self.replica, activity, stranger, self.now);
        if permit.is_none() {
            self.wake_in(LATER);
        }
        permit
    }

    /// Makes a stranger's address wait for its next session, after a scan that began at `start`.
    pub fn charge_scan(&self, start: Instant) {
        if !self.is_known() {
            self.replica.roster.lock().rest(self.address, self.now + (self.now - start) * 4);
        }
    }

    /// The source to give to the store for this peer's records.
    pub fn source(&self) -> Source {
        // A Mirror's snapshot may be older than what a source shows meanwhile.
        let confirms = self.is_proven && !self.replica.roster.lock().is_mirroring();
        Source::Peer { connection: self.id, confirms }
    }

    /// Sends records on their way to the store.
    pub fn store(&mut self, intake: Intake, session: u64) {
        let (lease, report) = (self.replica.queue.take(intake.size_bytes()), self.reporter());
        self.in_flight += 1;
        self.tasks.push_back(Task::store(intake, move |intake| {
            let verdicts = intake.map(Verdicts::of);
            drop(lease);
            report(Report::Stored(session, verdicts));
        }));
    }

    /// Runs `job` where it may block.
    pub fn spawn(&mut self, job: impl FnOnce(&Replica) -> Report + Send + 'static) {
        let (replica, report) = (self.replica.clone(), self.reporter());
        self.tasks.push_back(Task::slow(move || report(job(&replica))));
    }

    pub fn reporter(&self) -> impl FnOnce(Report) + Send + use<> {
        let reports = self.reports.clone();
        // The connection may have ended meanwhile.
        move |report| drop(reports.send(report))
    }

    /// Scores an offence. Past the threshold the connection ends, unless the peer is trusted.
    pub fn punish(&mut self, offence: Offence) -> Result<(), Fault> {
        self.log_sparingly(format_args!("sent {offence}"));
        let settings = &self.replica.settings;
        if self.score.add(offence, self.now) <= settings.ban_threshold || self.is_proven {
            return Ok(());
        }
        self.replica.roster.lock().ban(self.address, self.now + settings.ban_duration);
        Err(Fault::Banned(offence))
    }

    /// For what a peer can cause at will, and so could fill a log with.
    pub fn log_sparingly(&mut self, what: std::fmt::Arguments<'_>) {
        let mut level = log::Level::Debug;
        if self.now >= self.quiet_until {
            (level, self.quiet_until) = (log::Level::Warn, self.now + LOG_PERIOD);
        }
        log::log!(level, "peer {}: {what}", self.address);
    }

    pub fn update_status(&self, update: impl FnOnce(&mut PeerStatus)) {
        self.replica.roster.lock().peers.get_mut(&self.id).map(update);
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.replica.roster.lock().peers.remove(&self.id);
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

impl Verdicts {
    fn of(intake: Intake) -> Self {
        let mut verdicts = Self::default();
        for (record, verdict) in intake.into_verdicts() {
            match verdict {
                Ok(Outcome::Stored) => verdicts.changed += 1,
                Ok(Outcome::Pending) => verdicts.is_unsettled = true,
                Ok(Outcome::Unchanged) => {}
                Err(error) => verdicts.refuse(&record, &error),
            }
        }
        verdicts
    }

    pub fn refuse(&mut self, record: &Record, error: &Error) {
        self.refused += 1;
        self.is_unsettled |= error.is_retryable() || error.cause() == Some(Cause::IssuedInFuture);
        let key = record.key_bytes().escape_ascii();
        self.first_reason.get_or_insert_with(|| format!("{key}: {error}"));
    }

    pub fn add(&mut self, more: Self) {
        self.changed += more.changed;
        self.refused += more.refused;
        self.is_unsettled |= more.is_unsettled;
        self.first_reason = self.first_reason.take().or(more.first_reason);
    }
}
