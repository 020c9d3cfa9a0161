//! Comparing a store with a peer over a connection of its own, which changes neither.

use std::{
    fmt,
    io::{self, ErrorKind, Read, Write},
    mem,
    net::{TcpStream, ToSocketAddrs},
    time::{Duration, Instant},
};

use super::{
    peering::Peering,
    typed_address::{NO_ADDRESS, peer_address},
};
use crate::{
    Error, Prefix, Store,
    record::Filter,
    sync::{Comparison, ComparisonStep, Difference, Role},
    wire::{
        Ask, Command, FrameError, Header, Message, RangeAnswer, RangeRequest, Version, services,
    },
};

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// The longest wait for one reply. The first may have to wait for the peer to build its tree.
const REPLY_TIME: Duration = Duration::from_secs(60);
/// How often a wait for the peer checks whether it has been told to stop.
const STOP_POLL: Duration = Duration::from_millis(100);
/// The id of the connection's only session.
const SESSION: u64 = 1;

/// The keys in which a store and a peer differ, in key order. It compares their Merkle trees, so
/// its cost grows with the number of differences. It connects when it is first asked for an item.
///
/// The peer is believed: it need not prove who it is, and its records are not verified.
pub struct Diff {
    store: Store,
    peer: String,
    filters: Vec<Filter>,
    after: Vec<u8>,
    is_stopped: Box<dyn Fn() -> bool + Send>,
    state: State,
}

/// Why a [`Diff`] has ended early.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DiffError {
    /// Our own store failed.
    #[error(transparent)]
    Store(#[from] Error),
    /// The connection could not be made, or broke.
    #[error("the peer cannot be reached: {0}")]
    Unreachable(#[from] io::Error),
    /// The peer cannot be compared with, or broke the protocol.
    #[error("the peer cannot be compared with: {0}")]
    Unsuitable(String),
}

enum State {
    New,
    Walking(TcpStream, Box<Comparison>),
    Over,
}

impl Diff {
    /// Compares the active records under `prefix` with those of `peer`, which is `host:port`. With
    /// no prefix it compares all that the store is meant to hold: a subscriber's subscriptions, or
    /// else everything.
    pub fn new(store: &Store, peer: &str, prefix: Option<&Prefix>) -> crate::Result<Self> {
        let filters = match prefix {
            Some(prefix) => vec![prefix.clone().into()],
            None if store.remembered_role()? == Some(Role::Ordinary) => {
                let filters = Peering::of_store(store, &Peering::default())?.subscriptions;
                if filters.is_empty() {
                    return Err(Error::Settings("it has no subscriptions: give a prefix".into()));
                }
                filters
            }
            None => Vec::new(),
        };
        Ok(Self {
            store: store.clone(),
            peer: peer_address(peer)?,
            filters,
            after: Vec::new(),
            is_stopped: Box::new(|| false),
            state: State::New,
        })
    }

    /// Leaves out the keys up to and including `key`. Call it before the first item is taken.
    pub fn skip_through(&mut self, key: &[u8]) {
        self.after = key.to_vec();
    }

    /// Makes a wait for the peer end with an error once `is_stopped` says so.
    pub fn stop_when(&mut self, is_stopped: impl Fn() -> bool + Send + 'static) {
        self.is_stopped = Box::new(is_stopped);
    }

    fn advance(&mut self) -> Result<Option<Difference>, DiffError> {
        let (mut stream, mut comparison) = match mem::replace(&mut self.state, State::Over) {
            State::Over => return Ok(None),
            State::Walking(stream, comparison) => (stream, comparison),
            State::New => {
                let comparison =
                    Comparison::new(self.store.tree()?, &self.filters, self.after.clone());
                (self.open()?, Box::new(comparison))
            }
        };
        loop {
            match comparison.step()? {
                ComparisonStep::Done => return Ok(None),
                ComparisonStep::Found(difference) => {
                    self.state = State::Walking(stream, comparison);
                    return Ok(Some(difference));
                }
                ComparisonStep::Ask(ranges) => {
                    if !comparison.handle_answers(self.ask(&mut stream, Ask::Ranges(ranges))?)? {
                        return Err(DiffError::unsuitable("its answers do not fit our questions"));
                    }
                }
            }
        }
    }

    /// Connects, and opens a session on all keys.
    fn open(&self) -> Result<TcpStream, DiffError> {
        let mut stream = self.connect()?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(STOP_POLL))?;
        stream.set_write_timeout(Some(REPLY_TIME))?;
        // Only a miner with an id may ask about all keys. This id is no key, so nobody trusts it.
        let ours = Version {
            protocol: Version::PROTOCOL,
            services: services::MINER,
            validator_id: b"sealkv diff".into(),
            ..Version::default()
        };
        self.send(&mut stream, &Message::Version(Box::new(ours)))?;
        let Message::Version(theirs) = self.receive(&mut stream, Command::Version)? else {
            return Err(DiffError::unsuitable("it sent no version"));
        };
        if theirs.services & services::MINER == 0 {
            return Err(DiffError::unsuitable("it is a subscriber; run the diff on its side"));
        }
        if theirs.services & services::RANGES == 0 {
            return Err(DiffError::unsuitable("it does not reconcile"));
        }
        self.send(&mut stream, &Message::Verack)?;
        self.ask(&mut stream, Ask::Open(Vec::new()))?;
        Ok(stream)
    }

    fn connect(&self) -> io::Result<TcpStream> {
        let mut connected = Err(io::Error::other(NO_ADDRESS));
        for address in self.peer.to_socket_addrs()? {
            connected = connected.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIME));
        }
        connected
    }

    fn ask(&self, stream: &mut TcpStream, ask: Ask) -> Result<Vec<RangeAnswer>, DiffError> {
        self.send(stream, &Message::RangeRequest(RangeRequest { session: SESSION, ask }))?;
        match self.receive(stream, Command::RangeReply)? {
            Message::RangeReply(reply) if reply.session == SESSION => Ok(reply.answers),
            _ => Err(DiffError::unsuitable("it answered in another session")),
        }
    }

    fn send(&self, stream: &mut TcpStream, message: &Message) -> io::Result<()> {
        let mut frame = Vec::new();
        message.write_frame(self.store.network().magic(), &mut frame);
        stream.write_all(&frame)
    }

    /// The next message of this kind. The peer takes us for a miner, and all else that it sends for
    /// that reason is passed over.
    fn receive(&self, stream: &mut TcpStream, wanted: Command) -> Result<Message, DiffError> {
        let deadline = Instant::now() + REPLY_TIME;
        let mut input = DeadlineReader { stream, deadline, is_stopped: &self.is_stopped };
        loop {
            let mut header = [0; Header::BYTES];
            input.read_exact(&mut header)?;
            let header = Header::parse(&header, self.store.network().magic())?;
            if header.command != Some(wanted) {
                io::copy(&mut input.by_ref().take(header.length as u64), &mut io::sink())?;
                continue;
            }
            let mut payload = vec![0; header.length];
            input.read_exact(&mut payload)?;
            if let Some(message) = header.decode(&payload)? {
                return Ok(message);
            }
        }
    }
}

impl Iterator for Diff {
    type Item = Result<Difference, DiffError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}

/// Waits for a stream's bytes until a deadline. The stream has a short read timeout, so that
/// `is_stopped` is checked often meanwhile.
struct DeadlineReader<'a> {
    stream: &'a mut TcpStream,
    deadline: Instant,
    is_stopped: &'a dyn Fn() -> bool,
}

impl Read for DeadlineReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while Instant::now() < self.deadline {
            if (self.is_stopped)() {
                return Err(io::Error::other("the comparison was stopped"));
            }
            match self.stream.read(buffer) {
                Ok(0) => return Err(io::Error::other("it hung up; is it on the same network?")),
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {}
                read => return read,
            }
        }
        Err(io::Error::new(ErrorKind::TimedOut, "no answer came in a minute; is it Ready?"))
    }
}

impl DiffError {
    fn unsuitable(why: &str) -> Self {
        Self::Unsuitable(why.into())
    }
}

impl From<FrameError> for DiffError {
    fn from(error: FrameError) -> Self {
        Self::Unsuitable(error.to_string())
    }
}

impl fmt::Debug for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Diff").field("peer", &self.peer).finish_non_exhaustive()
    }
}
