//! Keeping a configured peer connected. Looking a host up blocks, so each has a thread.

use std::{
    io,
    net::{SocketAddr, ToSocketAddrs},
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded, select, unbounded};
use mio::net::TcpStream;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{connection::Connection, hub::Hub, typed_address::NO_ADDRESS};
use crate::{record::Timestamp, sync::PeerEvent};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// A peer that the node stays connected to, whether or not it is connected now.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ConfiguredPeer {
    /// Its `host:port`, as configured.
    pub peer: String,
    /// While it is up, the address under which it is among the connected peers.
    pub address: Option<SocketAddr>,
    /// Since when it has been down, or at least since the node began to dial it.
    pub down_since: Option<Timestamp>,
    /// Why the last connection, or the last attempt at one, has ended. `None` while it is up.
    pub down_because: Option<String>,
}

/// The thread that dials one peer.
pub(super) struct Dialer {
    state: Arc<Mutex<State>>,
    /// Dropping this ends the thread and the connection.
    _running: Sender<()>,
}

enum State {
    Up(SocketAddr),
    Down { since: Instant, because: String },
}

/// The thread's end of a [`Dialer`].
struct Dialling {
    hub: Arc<Hub>,
    peer: String,
    /// The reactor that gets each connection to this peer. A thread's heap stays as large as it has
    /// ever been, so a source that moved with each reconnection would fill every reactor's in turn.
    reactor: usize,
    state: Arc<Mutex<State>>,
    stopped: Receiver<()>,
}

impl Dialer {
    pub fn start(hub: &Arc<Hub>, peer: &str) -> io::Result<(Self, JoinHandle<()>)> {
        let because = "it has not answered yet".into();
        let state = Arc::new(Mutex::new(State::Down { since: Instant::now(), because }));
        let (running, stopped) = bounded(0);
        let dialling = Dialling {
            hub: hub.clone(),
            peer: peer.into(),
            reactor: hub.next_reactor(),
            state: state.clone(),
            stopped,
        };
        let thread = thread::Builder::new().name("sealkv-dialer".into());
        Ok((Self { state, _running: running }, thread.spawn(move || dialling.keep_connected())?))
    }

    pub fn status(&self, peer: &str, now: Timestamp) -> ConfiguredPeer {
        let (address, down_since, down_because) = match &*self.state.lock() {
            State::Up(address) => (Some(*address), None, None),
            // The clock may have been set since, so the time is counted back from now.
            State::Down { since, because } => {
                (None, Some(now - since.elapsed()), Some(because.clone()))
            }
        };
        ConfiguredPeer { peer: peer.into(), address, down_since, down_because }
    }
}

impl Dialling {
    fn keep_connected(&self) {
        let mut pause = FIRST_PAUSE;
        for attempt in 0.. {
            let started = Instant::now();
            if let Err(error) = self.connect(attempt) {
                log::warn!("peer {}: cannot be dialled: {error}", self.peer.escape_debug());
                self.note_down(error.to_string());
            }
            if started.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            // Up to half of the pause is cut at random, so that the peers of a node that restarts do
            // not all dial it at once.
            let jitter = pause / 512 * u32::from(self.hub.replica.random() as u8);
            if self.stopped.recv_timeout(pause - jitter) != Err(RecvTimeoutError::Timeout) {
                break;
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        // The connection, if there is one, finds at its next poll that it is not wanted.
        self.hub.wake_followers();
    }

    /// Connects to one of the host's addresses, taking the next on each attempt. It returns when
    /// the connection has ended, or the dialer is stopped.
    fn connect(&self, attempt: usize) -> io::Result<()> {
        let addresses = Vec::from_iter(self.peer.to_socket_addrs()?);
        let address = attempt.checked_rem(addresses.len()).map(|index| addresses[index]);
        let address = address.ok_or_else(|| io::Error::other(NO_ADDRESS))?;
        let stream = TcpStream::connect(address)?;
        let (sender, events) = unbounded();
        let protocol = Box::new(self.hub.roster.dial(address, sender));
        let wanted = Arc::new(());
        let connection = Connection::new(stream, protocol, Some(Arc::downgrade(&wanted)));
        self.hub.adopt(self.reactor, connection);
        loop {
            select! {
                recv(events) -> event => match event {
                    Ok(PeerEvent::Closed(cause)) => self.note_down(cause),
                    Ok(_) => self.note_up(address),
                    Err(_) => return Ok(()),
                },
                recv(self.stopped) -> _ => return Ok(()),
            }
        }
    }

    fn note_up(&self, address: SocketAddr) {
        *self.state.lock() = State::Up(address);
    }

    fn note_down(&self, because: String) {
        let mut state = self.state.lock();
        let since = if let State::Down { since, .. } = *state { since } else { Instant::now() };
        *state = State::Down { since, because };
    }
}
