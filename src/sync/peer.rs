//! One connection to another node: the handshake, its deadlines, and who gets each message.

use std::{
    fmt,
    net::SocketAddr,
    sync::{
        Arc,
        mpsc::{Receiver, channel},
    },
    time::{Duration, Instant},
};

use super::{
    Protocol, Replica, Task,
    announce::Announcer,
    answer::Answers,
    fault::{Fault, Offence},
    gossip::Gossip,
    input::{Admission, Input},
    link::{Link, Remote, Report, SOON},
    meter::Rate,
    pull::{Progress, Puller},
    serve::{Request, Server},
};
use crate::wire::{
    Address, Ask, Command, Header, MAX_PAGE_RECORDS, MAX_PARTS, Message, Version, services,
};

const HANDSHAKE_TIME: Duration = Duration::from_secs(30);
const PING_PERIOD: Duration = Duration::from_secs(120);
const IDLE_TIME: Duration = Duration::from_secs(300);
/// Frames up to this size, which covers any notify, need no reservation.
const SMALL_FRAME_BYTES: usize = 17 << 10;
const USER_AGENT: &str = concat!("/sealkv:", env!("CARGO_PKG_VERSION"), "/");

/// The protocol of one connection to another node.
pub struct Peer {
    link: Link,
    phase: Phase,
    input: Input,
    reports: Receiver<Report>,
    rate: Rate,
    gossip: Gossip,
    answers: Answers,
    announcer: Announcer,
    server: Server,
    puller: Puller,
    opened: Instant,
    last_heard: Instant,
    next_ping: Instant,
    /// The latest ping that is not answered yet.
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
    /// Starts a connection that this node dialled, or else accepted, unless there is no place
    /// for it.
    pub fn new(
        replica: &Arc<Replica>,
        address: SocketAddr,
        is_dialled: bool,
        now: Instant,
    ) -> Result<Self, &'static str> {
        let id = replica.roster.lock().join(address, is_dialled, &replica.settings, now)?;
        let (reporter, reports) = channel();
        let mut peer = Self {
            link: Link::new(replica, id, (address, is_dialled), reporter, now),
            phase: Phase::AwaitingVersion,
            input: Input::default(),
            reports,
            rate: Rate::new(replica.settings.max_items_per_second, now),
            gossip: Gossip::default(),
            answers: Answers::default(),
            announcer: Announcer::default(),
            server: Server::default(),
            puller: Puller::new(now),
            opened: now,
            last_heard: now,
            next_ping: now + PING_PERIOD,
            ping: None,
        };
        if is_dialled {
            peer.send_version();
        }
        Ok(peer)
    }

    fn advance(&mut self) -> Result<(), Fault> {
        while let Ok(report) = self.reports.try_recv() {
            self.handle_report(report)?;
        }
        self.link.is_ready = self.link.replica.is_ready();
        self.link.scope = self.link.replica.scope();
        let read = self.read_messages();
        // What came before a bad frame is still good.
        self.gossip.flush(&mut self.link);
        read?;

        let is_held_up = self.input.wants_bytes() == 0;
        if self.phase == Phase::Established {
            let link = &mut self.link;
            if let Some(nonce) = self.ping.take_if(|_| link.output.has_room()) {
                link.send(&Message::Pong(nonce));
            }
            if link.is_past(self.next_ping) {
                self.next_ping = link.now + PING_PERIOD;
                link.wake_at(self.next_ping);
                link.send(&Message::Ping(link.replica.random()));
            }
            self.puller.poll(link, is_held_up)?;
            self.answers.poll(link)?;
            self.server.poll(link, &mut self.announcer)?;
            let told = self.announcer.cursor;
            self.announcer.poll(link, self.server.pinned())?;
            if self.announcer.cursor != told && self.server.pinned().is_some() {
                link.wake_at(link.now);
            }
            self.announcer.poll_outbox(link, &mut self.gossip)?;
        }
        self.check_deadlines(is_held_up)
    }

    fn handle_report(&mut self, report: Report) -> Result<(), Fault> {
        let link = &mut self.link;
        let (session, progress) = match report {
            Report::Stored(session, verdicts) => {
                link.in_flight -= 1;
                let verdicts = verdicts?;
                if let (0, Some(reason)) = (session, &verdicts.first_reason) {
                    link.log_sparingly(format_args!(
                        "{} records refused; first: {reason}",
                        verdicts.refused
                    ));
                }
                (session, Progress::Staged(Ok(verdicts)))
            }
            Report::Pull(session, progress) => (session, progress),
            Report::Served(served) => return Ok(self.server.handle_served(link, served?)?),
            Report::Keys(keys) => {
                self.answers.handle_keys(keys?);
                return Ok(());
            }
        };
        if self.puller.handle_progress(link, session, progress)? && link.is_proven {
            self.announcer.resend_outbox();
        }
        Ok(())
    }

    fn read_messages(&mut self) -> Result<(), Fault> {
        loop {
            if let Some(header) = self.input.header(self.link.magic())? {
                let Some(admission) = self.admit(&header)? else { break };
                self.input.admit(header, admission, self.link.now);
            }
            let Some(message) = self.input.finish()? else { break };
            self.last_heard = self.link.now;
            message.map_or(Ok(()), |message| self.handle_message(message))?;
        }
        self.input.tidy();
        Ok(())
    }

    /// Decides on a frame before its payload is read. `None` leaves the socket unread for now.
    fn admit(&mut self, header: &Header) -> Result<Option<Admission>, Fault> {
        use Command::{Data, Get, Notify, RangeReply, SendAddrV2, SyncResponse, Verack, Version};

        let link = &mut self.link;
        let is_greeting = matches!(header.command, None | Some(Version | Verack | SendAddrV2));
        if self.phase != Phase::Established && !is_greeting {
            return Err(Fault::Handshake("a message came before verack"));
        } else if self.puller.blocks_input() {
            return Ok(None);
        }
        let is_large = header.length > SMALL_FRAME_BYTES;
        let is_page =
            matches!(header.command, Some(SyncResponse | RangeReply)) && self.puller.expects_page();
        let (queue, buffers) = (&link.replica.queue, &link.replica.buffers);
        let brings_records = is_page || matches!(header.command, Some(Notify | Data));
        let needs_buffer = is_large && !is_page && header.command.is_some();
        // Its records take as much again while a page is decoded.
        let (pool, bytes) =
            if is_page { (queue, 2 * header.length) } else { (buffers, header.length) };
        // A stranger could announce a huge frame and then hold the whole pool by not sending it.
        let may_overdraw = link.is_known() || !is_large || header.command.is_none();
        let has_room = (is_page || self.rate.has_room(link.now))
            && (!brings_records || queue.has_room(link.in_flight == 0))
            && (!needs_buffer || buffers.has_room(link.is_known()))
            && (header.command != Some(Get) || link.replica.gets.has_room(link.is_known()))
            && (may_overdraw || pool.fits(bytes));
        if !has_room {
            link.wake_in(SOON);
            return Ok(None);
        }

        // Size counts too, or skipped frames would be free.
        self.rate.charge(if is_page { 0 } else { 1 + header.length / 4096 }, link.now);
        Ok(Some(match header.command {
            None => Admission::Skip,
            _ if is_page => Admission::Read(Some(pool.take(bytes))),
            _ if !is_large => Admission::Read(None),
            Some(SyncResponse | RangeReply) => {
                link.punish(Offence::StrayPage).map(|()| Admission::Skip)?
            }
            Some(Data) if !self.gossip.expects_data() => {
                // The least that so many bytes can hold.
                let records =
                    header.length.div_ceil(crate::Record::MAX_BYTES).min(MAX_PAGE_RECORDS);
                link.punish(Offence::Unrequested(records as u32)).map(|()| Admission::Skip)?
            }
            Some(_) => Admission::Read(Some(pool.take(bytes))),
        }))
    }

    fn handle_message(&mut self, message: Message) -> Result<(), Fault> {
        let link = &mut self.link;
        match message {
            Message::Version(version) => return self.handle_version(&version),
            Message::Verack => return self.handle_verack(),
            Message::SendAddrV2 | Message::Pong(_) => {}
            Message::Ping(nonce) if link.output.has_room() => link.send(&Message::Pong(nonce)),
            Message::Ping(nonce) => self.ping = Some(nonce),
            Message::Notify { event, data } => self.gossip.handle_notify(link, event, &data)?,
            Message::Inv(items) => {
                self.rate.charge(items.len(), link.now);
                if self.gossip.handle_inv(link, items)? {
                    self.puller.hurry(link.now);
                }
            }
            Message::Get { keys, hashes } => {
                self.rate.charge(keys.len() + hashes.len(), link.now);
                self.answers.handle_get(link, keys, hashes)?;
            }
            Message::Data { records, not_found } => {
                self.rate.charge(records.len(), link.now);
                self.gossip.handle_data(link, records, &not_found)?;
            }
            Message::SyncRequest(request) => {
                self.server.handle_request(link, Request::Page(request))?
            }
            Message::RangeRequest(request) => {
                if let Ask::Ranges(ranges) = &request.ask {
                    self.rate.charge(MAX_PARTS * ranges.len(), link.now);
                }
                self.server.handle_request(link, Request::Ranges(request))?;
            }
            Message::RangeReply(reply) => {
                self.gossip.flush(link);
                self.puller
                    .handle_reply(link, reply.session, |it, link| it.handle_ranges(link, reply))?;
            }
            Message::SyncResponse(page) => {
                // Notifies that came before the page are then on their way before it.
                self.gossip.flush(link);
                self.puller
                    .handle_reply(link, page.session, |it, link| it.handle_page(link, page))?;
            }
        }
        Ok(())
    }

    fn handle_version(&mut self, version: &Version) -> Result<(), Fault> {
        if self.phase != Phase::AwaitingVersion {
            return Err(Fault::Handshake("a second version"));
        } else if version.nonce == self.link.replica.nonce {
            return Err(Fault::Ourselves);
        }
        self.link.remote = Remote::from(version);
        if !self.link.is_configured {
            self.send_version();
        }
        self.link.send(&Message::Verack);
        self.phase = Phase::AwaitingVerack;
        // From here on the peer may think itself connected, and must miss nothing.
        self.announcer.cursor = self.link.replica.store.view()?.head()?;
        Ok(())
    }

    fn handle_verack(&mut self) -> Result<(), Fault> {
        match self.phase {
            Phase::AwaitingVersion => return Err(Fault::Handshake("verack came before version")),
            Phase::AwaitingVerack => self.phase = Phase::Established,
            Phase::Established | Phase::Closed => return Ok(()),
        }
        let link = &self.link;
        let id = link.remote.node_id.map_or_else(|| "none".into(), |id| id.to_string());
        log::info!("peer {}: connected, with node id {id}", link.address);
        link.explain_mismatch();
        link.update_status(|status| {
            (status.is_established, status.is_miner) = (true, link.is_miner());
            status.node_id = link.remote.node_id;
        });
        Ok(())
    }

    fn send_version(&mut self) {
        let (replica, address) = (&self.link.replica, self.link.address);
        let ranges = if replica.settings.reconciles { services::RANGES } else { 0 };
        let (now, services) = (replica.store.now(), replica.settings.role.services() | ranges);
        let ip = match address.ip() {
            std::net::IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            std::net::IpAddr::V6(ip) => ip,
        };
        self.link.send(&Message::Version(Box::new(Version {
            protocol: Version::PROTOCOL,
            services,
            timestamp: (now.time.0 / 1000).cast_signed(),
            receiver: Address { services: 0, ip, port: address.port() },
            sender: Address { services, ..Address::default() },
            nonce: replica.nonce,
            user_agent: USER_AGENT.into(),
            height: now.height.0.try_into().unwrap_or(i32::MAX),
            relay: false,
            validator_id: replica.node_id().to_string().into(),
        })));
    }

    fn check_deadlines(&mut self, is_held_up: bool) -> Result<(), Fault> {
        let link = &mut self.link;
        if link.output.is_overflowing() {
            return Err(Fault::Timeout("it goes on sending, but stopped reading"));
        } else if is_held_up {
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
        let missed = deadlines.into_iter().find(|(at, _)| at.is_some_and(|at| link.is_past(at)));
        missed.map_or(Ok(()), |(_, cause)| Err(Fault::Timeout(cause)))
    }

    fn close(&mut self, level: log::Level, cause: impl fmt::Display) {
        if self.phase != Phase::Closed {
            log::log!(level, "peer {}: closed: {cause}", self.link.address);
            self.phase = Phase::Closed;
            self.puller.close(&mut self.link);
            // Others need the memory and the slot sooner than its last task may end.
            (self.input, self.answers, self.server) = Default::default();
        }
    }
}

impl Protocol for Peer {
    fn wants_bytes(&self) -> usize {
        if self.is_closed() { 0 } else { self.input.wants_bytes() }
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
        (self.link.now, self.link.wake) = (now, now + IDLE_TIME);
        if !self.is_closed()
            && let Err(fault) = self.advance()
        {
            let is_ours = matches!(fault, Fault::Store(_));
            self.close(if is_ours { log::Level::Error } else { log::Level::Warn }, fault);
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
        true
    }

    fn is_closed(&self) -> bool {
        self.phase == Phase::Closed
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
