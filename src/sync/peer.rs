//! One connection to another node: the handshake, its deadlines, and who gets each message.

use std::{
    fmt, mem,
    net::SocketAddr,
    sync::{Arc, atomic::Ordering::SeqCst},
    task::Waker,
    time::{Duration, Instant},
};

use super::{
    announce::Announcer,
    backlog::Backlog,
    fault::{Fault, Offence},
    gaps::Gaps,
    gets::Gets,
    gossip::Gossip,
    input::{Handling, Input, WholeFrame},
    link::{Link, MEMORY_RETRY, Remote, StoredBatch},
    offers::Offers,
    protocol::Protocol,
    pull::Puller,
    rebuttals::Rebuttals,
    replica::Replica,
    serve::{Server, SessionRequest},
    supervisor::{Lag, Memory, PeerEvent, Supervisor},
    task::Task,
};
use crate::wire::{Address, Ask, Command, Header, MAX_PAGE_RECORDS, Message, Version, services};

const HANDSHAKE_TIME: Duration = Duration::from_secs(30);
const PING_PERIOD: Duration = Duration::from_secs(120);
const IDLE_TIME: Duration = Duration::from_secs(300);
/// A peer gives its time only in the handshake. While it disagrees with ours, a connection lasts
/// this long, so that we notice when the peer's clock is set.
const CLOCK_RETRY: Duration = Duration::from_secs(60);
/// After a connection is closed for that reason, the peer's time counts for this long, which should
/// be enough to connect again.
const RECONNECT_TIME: Duration = Duration::from_secs(5);
/// Frames up to this size, which covers any notify, need no reservation.
const SMALL_FRAME_BYTES: usize = 17 << 10;
const USER_AGENT: &str = concat!("/sealkv:", env!("CARGO_PKG_VERSION"), "/");

/// The protocol of one connection to another node.
pub struct Peer {
    link: Link,
    phase: Phase,
    input: Input,
    gossip: Gossip,
    gets: Gets,
    announcer: Announcer,
    offers: Offers,
    rebuttals: Rebuttals,
    server: Server,
    puller: Puller,
    gaps: Gaps,
    backlog: Backlog,
    /// The lag that was last reported to the supervisor.
    lag: Lag,
    opened: Instant,
    last_heard: Instant,
    next_ping: Instant,
    /// The nonce of the peer's latest ping, if there was no room to answer it yet.
    ping: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    AwaitingVersion,
    AwaitingVerack,
    Established,
    Closed,
}

impl Peer {
    /// Starts a connection that this node dialled, or else accepted. `id` must differ from that
    /// of every other connection of `replica`, and must not be 0.
    pub fn new(
        replica: &Arc<Replica>,
        supervisor: Box<dyn Supervisor>,
        id: u64,
        address: SocketAddr,
        is_dialled: bool,
        now: Instant,
    ) -> Self {
        let mut peer = Self {
            link: Link::new(replica, supervisor, id, address, is_dialled, now),
            phase: Phase::AwaitingVersion,
            input: Input::default(),
            gossip: Gossip::default(),
            gets: Gets::default(),
            announcer: Announcer::default(),
            offers: Offers::default(),
            rebuttals: Rebuttals::default(),
            server: Server::default(),
            puller: Puller::new(replica, now),
            gaps: Gaps::default(),
            backlog: Backlog::default(),
            lag: Lag::Unknown,
            opened: now,
            last_heard: now,
            next_ping: now + PING_PERIOD,
            ping: None,
        };
        if is_dialled {
            peer.send_version();
        }
        peer
    }

    fn advance(&mut self) -> Result<(), Fault> {
        self.handle_reports()?;
        self.link.refresh()?;
        let read = self.read_messages();
        // The records that came before a bad frame are stored all the same.
        self.gossip.flush(&mut self.link);
        read?;

        let is_input_paused = self.input.is_paused();
        if self.phase == Phase::Established {
            self.keep_alive();
            let link = &mut self.link;
            self.gossip.poll(link);
            if mem::take(&mut self.gossip.has_missed) {
                self.puller.hurry(link.now + link.replica.settings.sync_interval);
            }
            self.puller.poll(link, is_input_paused, self.offers.is_passing())?;
            self.gets.poll(link)?;
            self.server.poll(link, &mut self.announcer)?;
            self.announce()?;
            self.offers.poll(&mut self.link, &mut self.gossip)?;
            self.rebuttals.poll(&mut self.link)?;
            self.note_sent();
            self.check_clock()?;
        }
        self.count_backlog()?;
        self.check_deadlines(is_input_paused)
    }

    fn keep_alive(&mut self) {
        let link = &mut self.link;
        if link.output.has_room()
            && let Some(nonce) = self.ping.take()
        {
            link.send(&Message::Pong(nonce));
        }
        if link.is_past(self.next_ping) {
            self.next_ping = link.now + PING_PERIOD;
            link.wake_at(self.next_ping);
            link.send(&Message::Ping(link.replica.random()));
        }
    }

    /// Sends the peer our changes, and reports the progress to the other parts and the supervisor.
    fn announce(&mut self) -> Result<(), Fault> {
        let link = &mut self.link;
        let announced = self.announcer.cursor;
        self.announcer.poll(link, self.server.pinned())?;
        let is_serving = self.server.pinned().is_some();
        // The server may have been waiting for these announcements before it replies.
        if self.announcer.cursor != announced && is_serving {
            link.wake_at(link.now);
        }
        self.offers.handle_announced(&mut self.announcer.announced);
        if self.announcer.take_gap() {
            // The peer has not been told of some changes, so it is no longer caught up.
            self.gaps.note(mem::take(&mut self.server.has_served));
            self.offers.handle_gap();
        }
        self.gaps.poll(link, is_serving)?;

        let is_in_step = self.server.has_served || self.offers.heard_through().is_some();
        let lag = if is_in_step { self.announcer.lag() } else { Lag::Unknown };
        if mem::replace(&mut self.lag, lag) != lag {
            link.supervisor.report(PeerEvent::Announced(lag));
        }
        Ok(())
    }

    fn count_backlog(&mut self) -> Result<(), Fault> {
        let bytes = self.input.unreserved_bytes()
            + self.link.output.unreserved_bytes()
            + self.server.waiting_bytes()
            + self.gossip.held_bytes()
            + self.rebuttals.held_bytes();
        self.backlog.count(&mut self.link, bytes)
    }

    /// Tells the store how far its changes have left this node, once the peer has had all of the
    /// earlier ones. An own write that loses its key before that is a conflict.
    fn note_sent(&self) {
        let link = &self.link;
        let announced = self.announcer.cursor;
        let sent_through = if link.is_source() {
            self.offers.heard_through()
        } else if link.is_miner() {
            // Our own session comes first, since it is what finds the conflicts.
            (self.server.has_served && self.puller.has_synced()).then_some(announced)
        } else {
            (self.server.has_served && !link.replica.has_source()).then_some(announced)
        };
        if let Some(change) = sent_through {
            link.replica.store.context().sent_through.fetch_max(change, SeqCst);
        }
    }

    /// Ends the connection from time to time while the two clocks disagree, since only a handshake
    /// gives the peer's time. If this node is Ready, a session that is under way may finish first.
    fn check_clock(&mut self) -> Result<(), Fault> {
        let link = &mut self.link;
        let needs_new_time = link.needs_new_time() || self.offers.awaits_time();
        if !needs_new_time || !link.is_past(self.opened + CLOCK_RETRY) {
            return Ok(());
        }
        let is_busy = self.puller.is_busy() || self.server.pinned().is_some();
        if is_busy && link.is_ready {
            return Ok(());
        }
        link.count_time(RECONNECT_TIME);
        Err(Fault::Clock)
    }

    /// Gives each part the results of its finished tasks.
    fn handle_reports(&mut self) -> Result<(), Fault> {
        let link = &mut self.link;
        while let Some(StoredBatch { session, verdicts, .. }) = link.next_stored() {
            let mut verdicts = verdicts?;
            self.rebuttals.add(mem::take(&mut verdicts.covered_keys));
            if verdicts.forged > 0 {
                link.punish(Offence::Forged(verdicts.forged))?;
            }
            if let Some(session) = session {
                self.puller.handle_stored(session, verdicts);
            } else if let Some(reason) = &verdicts.first_reason {
                self.gossip.has_missed |= verdicts.is_unsettled;
                let count = verdicts.refused;
                link.log_sparingly(format_args!("refused {count} of its records; first: {reason}"));
            }
        }
        self.server.handle_reports(link)?;
        self.gets.handle_reports()?;
        match self.puller.handle_reports(link)? {
            Some(round) if link.is_source() => self.offers.handle_synced(round),
            Some(round) => {
                link.supervisor.report(PeerEvent::RoundFinished { round, not_taken: None })
            }
            None => {}
        }
        Ok(())
    }

    fn read_messages(&mut self) -> Result<(), Fault> {
        loop {
            if let Some(header) = self.input.header(self.link.magic())? {
                let Some(handling) = self.admit(&header)? else { break };
                self.input.admit(header, handling, self.link.now);
            }
            let Some(frame) = self.input.finish()? else { break };
            self.last_heard = self.link.now;
            if let WholeFrame::Message(message) = frame {
                self.handle_message(message)?;
            }
        }
        self.input.shrink();
        Ok(())
    }

    /// Decides on a frame before its payload is read. `None` leaves the socket unread for now.
    fn admit(&mut self, header: &Header) -> Result<Option<Handling>, Fault> {
        use Command::{Data, Get, Notify, RangeReply, SendAddrV2, SyncResponse, Verack, Version};

        let link = &mut self.link;
        let is_greeting = matches!(header.command, None | Some(Version | Verack | SendAddrV2));
        if self.phase != Phase::Established && !is_greeting {
            return Err(Fault::Handshake("a message came before verack"));
        }
        if self.puller.blocks_input() {
            return Ok(None);
        }
        let is_large = header.length > SMALL_FRAME_BYTES;
        let is_page =
            matches!(header.command, Some(SyncResponse | RangeReply)) && self.puller.expects_page();
        let brings_records = is_page || matches!(header.command, Some(Notify | Data));
        let needs_buffer = is_large && !is_page && header.command.is_some();
        // While a page is decoded, its bytes and its records are both in memory.
        let (memory, bytes) = if is_page {
            (Memory::ArrivingPage, 2 * header.length)
        } else {
            (Memory::Buffers, header.length)
        };
        // A stranger could announce a huge frame and then hold all the memory by not sending it.
        let may_overdraw = link.is_known() || !is_large || header.command.is_none();
        let has_room = (is_page || link.supervisor.is_within_rate(link.now))
            && (!brings_records || link.supervisor.has_room(Memory::Queue, !link.is_storing()))
            && (!needs_buffer || link.has_room(Memory::Buffers))
            && (header.command != Some(Get) || link.has_room(Memory::Gets))
            && (may_overdraw || link.supervisor.fits(memory, bytes));
        if !has_room {
            link.wake_in(MEMORY_RETRY);
            return Ok(None);
        }

        // A frame is also charged for its size, or large frames that we skip would cost nothing.
        let items = if is_page { 0 } else { 1 + header.length / 4096 };
        link.supervisor.charge_items(items, link.now);
        let handling = match header.command {
            None => Handling::Skip,
            _ if is_page => Handling::Read(Some(link.supervisor.reserve(memory, bytes))),
            _ if !is_large => Handling::Read(None),
            Some(SyncResponse | RangeReply) => {
                link.punish(Offence::StrayPage)?;
                Handling::Skip
            }
            Some(Data) if !self.gossip.expects_data() => {
                // The payload is not read, so the score counts the fewest records that it can hold.
                let records =
                    header.length.div_ceil(crate::Record::MAX_BYTES).min(MAX_PAGE_RECORDS);
                link.punish(Offence::Unrequested(records as u32))?;
                Handling::Skip
            }
            Some(_) => Handling::Read(Some(link.supervisor.reserve(memory, bytes))),
        };
        Ok(Some(handling))
    }

    fn handle_message(&mut self, message: Message) -> Result<(), Fault> {
        let link = &mut self.link;
        match message {
            Message::Version(version) => self.handle_version(&version)?,
            Message::Verack => self.handle_verack()?,
            Message::SendAddrV2 | Message::Pong(_) => {}
            Message::Ping(nonce) if link.output.has_room() => link.send(&Message::Pong(nonce)),
            Message::Ping(nonce) => self.ping = Some(nonce),
            Message::Notify { event, data } => self.gossip.handle_notify(link, event, &data)?,
            Message::Inv(items) => {
                link.supervisor.charge_items(items.len(), link.now);
                let needs_sync = self.gossip.handle_inv(link, items)?;
                if needs_sync {
                    self.puller.hurry(link.now);
                }
            }
            Message::Get { keys, hashes } => {
                link.supervisor.charge_items(keys.len() + hashes.len(), link.now);
                self.gossip.flush(link);
                self.gets.handle_get(link, keys, hashes)?;
            }
            Message::Data { records, not_found } => {
                link.supervisor.charge_items(records.len(), link.now);
                self.offers.handle_not_found(link, &not_found);
                let is_news = |link: &Link, record: &_| self.offers.handle_record(link, record);
                self.gossip.handle_data(link, records, &not_found, is_news)?;
            }
            Message::Gap => self.puller.handle_gap(link),
            Message::SyncRequest(request) => {
                self.server.handle_request(link, SessionRequest::Page(request))?;
            }
            Message::RangeRequest(request) => {
                if let Ask::Ranges(ranges) = &request.ask {
                    link.supervisor.charge_items(ranges.len(), link.now);
                }
                self.server.handle_request(link, SessionRequest::Ranges(request))?;
            }
            Message::RangeReply(reply) => {
                self.gossip.flush(link);
                self.puller.handle_ranges(link, reply)?;
            }
            Message::SyncResponse(page) => {
                // The flush keeps records in order: notifies that came earlier are queued first.
                self.gossip.flush(link);
                self.puller.handle_page(link, page)?;
            }
        }
        Ok(())
    }

    fn handle_version(&mut self, version: &Version) -> Result<(), Fault> {
        if self.phase != Phase::AwaitingVersion {
            return Err(Fault::Handshake("a second version"));
        }
        if version.nonce == self.link.replica.nonce {
            return Err(Fault::Ourselves);
        }
        self.link.remote = Remote::new(version, &self.link.replica);
        if !self.link.is_configured {
            self.send_version();
        }
        self.link.send(&Message::Verack);
        self.phase = Phase::AwaitingVerack;
        // Once it has our verack the peer counts as connected, so every later change is announced.
        self.announcer.cursor = self.link.replica.store.view()?.head()?;
        Ok(())
    }

    fn handle_verack(&mut self) -> Result<(), Fault> {
        match self.phase {
            Phase::AwaitingVersion => return Err(Fault::Handshake("verack came before version")),
            Phase::AwaitingVerack => self.phase = Phase::Established,
            Phase::Established | Phase::Closed => return Ok(()),
        }
        let link = &mut self.link;
        if link.is_configured {
            link.count_time(Duration::ZERO);
            link.clock_doubt = link.replica.timekeeper().read().doubt;
        }
        let id = link.remote.node_id.map_or_else(|| "none".into(), |id| id.to_string());
        log::info!("peer {}: connected, with node id {id}", link.address);
        link.warn_if_unsuitable();
        let (node_id, is_miner) = (link.remote.node_id, link.is_miner());
        let will_sync = link.will_sync();
        link.supervisor.report(PeerEvent::Established { node_id, is_miner, will_sync });
        Ok(())
    }

    fn send_version(&mut self) {
        let Link { ref replica, address, .. } = self.link;
        let ranges = if replica.settings.reconciles { services::RANGES } else { 0 };
        let services = replica.settings.role.services() | ranges;
        let now = replica.store.now();
        let ip = match address.ip() {
            std::net::IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            std::net::IpAddr::V6(ip) => ip,
        };
        self.link.send(&Message::Version(Box::new(Version {
            protocol: Version::PROTOCOL,
            services,
            // The peer is to judge our clock itself, so confirmed time does not stand in for it.
            timestamp: (replica.store.context().host.clock.now().0 / 1000).cast_signed(),
            receiver: Address { services: 0, ip, port: address.port() },
            sender: Address { services, ..Address::default() },
            nonce: replica.nonce,
            user_agent: USER_AGENT.into(),
            height: now.height.0.try_into().unwrap_or(i32::MAX),
            relay: false,
            validator_id: replica.node_id().to_string().into(),
        })));
    }

    fn check_deadlines(&mut self, is_input_paused: bool) -> Result<(), Fault> {
        let link = &mut self.link;
        if link.output.is_overflowing() {
            return Err(Fault::Timeout("it goes on sending, but stopped reading"));
        }
        if is_input_paused {
            // The peer cannot be blamed for silence while we are not reading.
            self.last_heard = link.now;
        }
        let stall_time = link.replica.settings.stall_timeout;
        let handshake = (self.phase != Phase::Established).then(|| self.opened + HANDSHAKE_TIME);
        let deadlines = [
            (handshake, "the handshake took too long"),
            (self.input.deadline(), "a frame took too long"),
            (
                self.input.deadline().is_none().then(|| self.last_heard + IDLE_TIME),
                "it went silent",
            ),
            (
                link.output.waiting_since(link.now).map(|since| since + stall_time),
                "it stopped reading",
            ),
        ];
        for (deadline, cause) in deadlines {
            if deadline.is_some_and(|deadline| link.is_past(deadline)) {
                return Err(Fault::Timeout(cause));
            }
        }
        Ok(())
    }

    fn close(&mut self, level: log::Level, cause: impl fmt::Display) {
        if self.phase == Phase::Closed {
            return;
        }
        log::log!(level, "peer {}: closed: {cause}", self.link.address);
        self.phase = Phase::Closed;
        self.link.supervisor.report(PeerEvent::Closed(cause.to_string()));
        self.puller.close(&mut self.link);
        // These hold memory and a session slot, which other peers should get without delay.
        self.input = Input::default();
        self.gets = Gets::default();
        self.backlog = Backlog::default();
        self.link.remote.time = None;
        self.server = Server::default();
    }
}

impl Protocol for Peer {
    fn wants_bytes(&self) -> usize {
        if self.is_closed() { 0 } else { self.input.wants_bytes(self.link.must_save_memory()) }
    }

    fn handle_bytes(&mut self, bytes: &[u8]) {
        self.input.push(bytes);
    }

    fn handle_end(&mut self, cause: &str) {
        let is_notable = self.phase == Phase::Established || self.link.is_configured;
        self.close(if is_notable { log::Level::Info } else { log::Level::Debug }, cause);
    }

    fn handle_sent(&mut self, count: usize) {
        self.link.output.advance(count);
    }

    fn poll(&mut self, now: Instant) -> Instant {
        self.link.now = now;
        self.link.wake = now + IDLE_TIME;
        if !self.is_closed()
            && let Err(fault) = self.advance()
        {
            let level = match fault {
                Fault::Store(_) => log::Level::Error,
                Fault::TrustChanged => log::Level::Info,
                _ => log::Level::Warn,
            };
            self.close(level, fault);
        }
        self.link.wake
    }

    fn poll_task(&mut self) -> Option<Task> {
        self.link.tasks.pop_front()
    }

    fn output(&self) -> &[u8] {
        self.link.output.unsent()
    }

    fn follows_store(&self) -> bool {
        self.link.waker.is_none()
            || self.link.is_known()
            || self.announcer.follows_store(&self.link)
    }

    fn is_closed(&self) -> bool {
        self.phase == Phase::Closed
    }

    fn set_waker(&mut self, waker: Waker) {
        self.link.supervisor.set_waker(waker.clone());
        self.link.waker = Some(waker);
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut peer = f.debug_struct("Peer");
        peer.field("address", &self.link.address)
            .field("phase", &self.phase)
            .finish_non_exhaustive()
    }
}
