//! A real replica, and the scripted other end of its connections.

use std::{
    cell::Cell,
    collections::VecDeque,
    mem,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use sealkv::{
    Options, Record, Signer, Store,
    backend::Backend,
    host::ManualClock,
    node::{PeerStatus, Roster},
    record::{Event, Filter, Hash, Timestamp},
    sync::{Peer, Protocol, Replica, Replication, Role, Task},
    wire::{Header, InvItem, Message, SyncPage, SyncRequest, Version, services},
};
use sealkv_memory::Memory;

use crate::{
    clock::{DAY, START},
    logs,
    signers::numbered_signer,
    store,
};

/// The number of the key that writes records, for [`numbered_signer`]. It is Alice's.
pub const WRITER: u8 = 1;
/// The number of the replica's own key.
pub const NODE: u8 = 2;
/// The number of the key that the replica trusts.
pub const TRUSTED: u8 = 3;
/// The number of a key that the replica does not know.
pub const STRANGER: u8 = 4;

/// The checkpoint root of a store that holds just `records`.
pub fn root_of(records: &[Record]) -> Hash {
    let node = ReplicaRig::bootstrap();
    node.put(records);
    node.root()
}

/// The message that brings `record` as news.
pub fn notify(event: Event, record: &Record) -> Message {
    Message::Notify { event: event as u8, data: record.as_bytes().into() }
}

/// The message that offers `records`.
pub fn inv(records: &[Record]) -> Message {
    let item = |record: &Record| InvItem {
        key: record.fields().key.into(),
        hash: record.hash(),
        seq: record.seq(),
    };
    Message::Inv(records.iter().map(item).collect())
}

/// The message that asks for `records` by their keys.
pub fn get(records: &[Record]) -> Message {
    let keys = records.iter().map(|record| record.fields().key.into()).collect();
    Message::Get { keys, hashes: Vec::new() }
}

/// The message that delivers `records`.
pub fn data(records: &[Record]) -> Message {
    Message::Data { records: records.into(), not_found: Vec::new() }
}

/// The first request of session 7.
pub fn opening(limit: u32, filters: &[&str]) -> SyncRequest {
    let raw = |filter: &&str| (&filter.parse::<Filter>().unwrap()).into();
    SyncRequest { session: 7, cursor: vec![], limit, filters: filters.iter().map(raw).collect() }
}

/// An unsigned page, which is the last if it has no cursor.
pub fn page(request: &SyncRequest, records: &[Record], cursor: &str, root: Hash) -> SyncPage {
    let (next_cursor, done) = (cursor.into(), cursor.is_empty());
    let (session, records) = (request.session, records.into());
    SyncPage { session, records, next_cursor, done, root, signature: Vec::new() }
}

/// The first message of a handshake, which claims these services and this id.
pub fn version(services: u64, id: Option<&Signer>) -> Message {
    let validator_id = id.map(|id| id.public_key().to_string().into()).unwrap_or_default();
    let protocol = Version::PROTOCOL;
    Message::Version(Box::new(Version { protocol, services, validator_id, ..Version::default() }))
}

/// A replica over a store in memory. Its clocks move only when the test moves them.
#[derive(Clone)]
pub struct ReplicaRig {
    pub store: Store,
    pub replica: Arc<Replica>,
    pub roster: Arc<Roster>,
    backend: Arc<Memory>,
    clock: Arc<ManualClock>,
    start: Instant,
    elapsed: Rc<Cell<Duration>>,
}

impl ReplicaRig {
    /// A replica in the bootstrap role, with default settings.
    pub fn bootstrap() -> Self {
        Self::with(Role::Bootstrap, |_, _| {})
    }

    /// Any role but bootstrap trusts the key [`TRUSTED`].
    pub fn with(role: Role, adjust: impl FnOnce(&mut Replication, &mut Options)) -> Self {
        let (mut settings, mut options) = (Replication::default(), Options::default());
        settings.role = role;
        settings
            .trusted
            .extend((role != Role::Bootstrap).then(|| numbered_signer(TRUSTED).public_key()));
        adjust(&mut settings, &mut options);
        Self::open(settings, options, numbered_signer(NODE), START)
    }

    /// A replica with exactly these settings, whose clock starts at `time`.
    pub fn open(settings: Replication, mut options: Options, key: Signer, time: Timestamp) -> Self {
        logs::keep();
        let (backend, clock) = (Arc::new(Memory::new()), Arc::new(ManualClock::new(time)));
        options.host.clock = clock.clone();
        let store = options.open_backend(backend.clone()).unwrap();
        let replica = Replica::new(store.clone(), key, settings, [9; 32]).unwrap();
        let (start, elapsed) = (Instant::now(), Rc::default());
        let roster = Roster::new(replica.clone());
        Self { store, replica, roster, backend, clock, start, elapsed }
    }

    pub fn now(&self) -> Instant {
        self.start + self.elapsed.get()
    }

    /// Moves both clocks, and polls nobody.
    pub fn advance(&self, span: Duration) {
        self.elapsed.set(self.elapsed.get() + span);
        self.clock.advance(span);
    }

    pub fn put(&self, records: &[Record]) {
        for record in records {
            self.store.put(record.clone()).unwrap();
        }
    }

    pub fn records(&self) -> Vec<Record> {
        store::active(&self.store)
    }

    pub fn root(&self) -> Hash {
        self.store.checkpoint().unwrap().active_record_root
    }

    /// Whether an install has rows waiting in the staging column.
    pub fn has_staged_rows(&self) -> bool {
        self.backend.snapshot().unwrap().columns().unwrap().contains(&"dkvs.staging".into())
    }

    /// A connection before its handshake. The address is only a value: nothing is sent to it.
    pub fn connect(&self, address: &str, is_dialled: bool) -> Result<Script, &'static str> {
        let peer = self.roster.connect(address.parse().unwrap(), is_dialled, self.now())?;
        let mut script = Script {
            node: self.clone(),
            peer,
            address: address.into(),
            unsent: VecDeque::new(),
            inbox: Vec::new(),
            requests: VecDeque::new(),
            tasks: VecDeque::new(),
            wake: self.now(),
            is_reading: true,
            answers_pings: true,
            runs_tasks: true,
        };
        script.run();
        Ok(script)
    }

    /// A stranger that dials in and claims to be a miner.
    pub fn miner(&self, address: &str) -> Script {
        self.connect(address, false)
            .unwrap()
            .greet(services::MINER, Some(&numbered_signer(STRANGER)))
    }

    /// A stranger that dials in and claims nothing.
    pub fn client(&self, address: &str) -> Script {
        self.connect(address, false).unwrap().greet(0, None)
    }

    /// A configured miner that claims the id of `key`.
    pub fn source(&self, key: &Signer) -> Script {
        self.connect("192.0.2.200:7420", true).unwrap().greet(services::MINER, Some(key))
    }
}

/// Drives a peer as a reactor would, and stands for the other end.
pub struct Script {
    pub node: ReplicaRig,
    pub peer: Peer,
    address: String,
    /// What the peer has not taken yet.
    pub unsent: VecDeque<u8>,
    inbox: Vec<Message>,
    /// The peer's sync requests, which are kept apart from its other messages.
    pub requests: VecDeque<SyncRequest>,
    tasks: VecDeque<Task>,
    wake: Instant,
    pub is_reading: bool,
    pub answers_pings: bool,
    pub runs_tasks: bool,
}

impl Script {
    /// Completes the handshake, claiming these services and this id.
    pub fn greet(mut self, services: u64, id: Option<&Signer>) -> Self {
        self.send(&version(services, id));
        self.send(&Message::Verack);
        assert!(matches!(self.received()[..], [Message::Version(_), Message::Verack]));
        self
    }

    pub fn magic(&self) -> u32 {
        self.node.store.network().magic()
    }

    pub fn frame(&self, message: &Message) -> Vec<u8> {
        let mut frame = Vec::new();
        message.write_frame(self.magic(), &mut frame);
        frame
    }

    /// A header that need not be true.
    pub fn header(&self, command: &str, length: usize, checksum: &[u8]) -> Vec<u8> {
        let (magic, length) = (self.magic().to_le_bytes(), (length as u32).to_le_bytes());
        [&magic, format!("{command:\0<12}").as_bytes(), &length, &checksum[..4]].concat()
    }

    /// A frame with a true header around any payload.
    pub fn raw_frame(&self, command: &str, payload: &[u8]) -> Vec<u8> {
        [&self.header(command, payload.len(), Hash::double(payload).as_bytes()), payload].concat()
    }

    pub fn send(&mut self, message: &Message) {
        self.send_bytes(&self.frame(message));
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.unsent.extend(bytes);
        self.run();
    }

    /// Sends `page` as the answer of `key` to `request`, and returns it as it was sent.
    pub fn send_signed(
        &mut self,
        mut page: SyncPage,
        request: &SyncRequest,
        key: &Signer,
    ) -> Message {
        page.signature = key.sign_digest(page.signing_digest(self.magic(), request));
        let message = Message::SyncResponse(page);
        self.send(&message);
        message
    }

    /// Answers the waiting request as the trusted source.
    #[track_caller]
    pub fn answer(&mut self, records: &[Record], cursor: &str, root: Hash) -> Message {
        let request = self.request();
        self.send_signed(page(&request, records, cursor, root), &request, &numbered_signer(TRUSTED))
    }

    /// Takes the peer's oldest sync request, which must be there.
    #[track_caller]
    pub fn request(&mut self) -> SyncRequest {
        self.requests.pop_front().expect("a sync request")
    }

    /// Takes the messages so far.
    pub fn received(&mut self) -> Vec<Message> {
        self.run();
        mem::take(&mut self.inbox)
    }

    /// Sends `message`, and takes the messages so far.
    pub fn exchange(&mut self, message: &Message) -> Vec<Message> {
        self.send(message);
        self.received()
    }

    /// The page that is the only answer to `request`, if any. Its signature must be the node's.
    #[track_caller]
    pub fn ask(&mut self, request: &SyncRequest) -> Option<SyncPage> {
        match &self.exchange(&Message::SyncRequest(request.clone()))[..] {
            [] => None,
            [Message::SyncResponse(page)] => {
                assert!(page.is_signed_by(&self.node.replica.node_id(), self.magic(), request));
                Some(page.clone())
            }
            other => panic!("not one page: {other:?}"),
        }
    }

    /// All pages from `request` on.
    #[track_caller]
    pub fn pages(&mut self, mut request: SyncRequest) -> Vec<SyncPage> {
        let mut pages: Vec<SyncPage> = Vec::new();
        while pages.last().is_none_or(|page| !page.done) {
            let page = self.ask(&request).expect("a page");
            assert_eq!(page.done, page.next_cursor.is_empty());
            request.cursor.clone_from(&page.next_cursor);
            pages.push(page);
            assert!(pages.len() < 1000, "the session does not end");
        }
        pages
    }

    /// What the replica reports about this connection.
    pub fn status(&self) -> PeerStatus {
        let mut peers = self.node.roster.peers().into_iter();
        peers.rfind(|peer| peer.address.to_string() == self.address).unwrap()
    }

    pub fn is_closed(&self) -> bool {
        self.peer.is_closed()
    }

    /// Lets time pass, and polls only when the peer asked for it.
    pub fn wait(&mut self, span: Duration) {
        let end = self.node.now() + span;
        while self.wake <= end {
            self.wake_up();
        }
        self.node.advance(end - self.node.now());
    }

    /// Returns how long it took for a sync request to come.
    pub fn wait_for_request(&mut self) -> Duration {
        let start = self.node.now();
        while self.requests.is_empty() {
            assert!(!self.is_closed() && self.node.now() < start + DAY, "no request came");
            self.wake_up();
        }
        self.node.now() - start
    }

    /// Does all that can be done at this instant.
    pub fn run(&mut self) {
        for _ in 0..100_000 {
            let count = self.peer.wants_bytes().min(self.unsent.len());
            self.peer.handle_bytes(&self.unsent.make_contiguous()[..count]);
            self.unsent.drain(..count);
            self.wake = self.peer.poll(self.node.now());
            let has_input = !self.unsent.is_empty() && self.peer.wants_bytes() > 0;
            if !(self.work() | self.read() | has_input) && self.wake > self.node.now() {
                return;
            }
        }
        panic!("the peer never comes to rest");
    }

    fn wake_up(&mut self) {
        self.node.advance(self.wake.saturating_duration_since(self.node.now()));
        self.run();
    }

    fn work(&mut self) -> bool {
        self.tasks.extend(std::iter::from_fn(|| self.peer.poll_task()));
        let has_work = self.runs_tasks && !self.tasks.is_empty();
        while has_work && let Some(mut task) = self.tasks.pop_front() {
            while let Some(rest) = task.run(&self.node.store) {
                task = rest;
            }
        }
        has_work
    }

    fn read(&mut self) -> bool {
        let has_output = self.is_reading && !self.peer.output().is_empty();
        while has_output && let Some((header, rest)) = self.peer.output().split_first_chunk() {
            let header = Header::parse(header, self.magic()).unwrap();
            match header.decode(&rest[..header.length]).unwrap().unwrap() {
                Message::SyncRequest(request) => self.requests.push_back(request),
                Message::Ping(nonce) if self.answers_pings => {
                    self.unsent.extend(self.frame(&Message::Pong(nonce)));
                }
                message => self.inbox.push(message),
            }
            self.peer.handle_sent(Header::BYTES + header.length);
        }
        has_output
    }
}
