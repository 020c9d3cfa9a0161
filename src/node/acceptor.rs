//! Accepting connections.

use std::{
    io,
    net::SocketAddr,
    time::{Duration, Instant},
};

use mio::net::TcpListener;

use super::{connection::Connection, hub::Hub};
use crate::sync::Protocol;

/// The most connections accepted in one turn of the reactor.
const ACCEPTS_PER_TURN: usize = 64;
/// The pause after a failure, such as running out of file descriptors.
const PAUSE: Duration = Duration::from_secs(1);

/// Makes the protocol for a caller, or says why there is no place for it.
type StartProtocol = dyn Fn(SocketAddr) -> Result<Box<dyn Protocol>, &'static str> + Send;

/// A listening socket, and the protocol that its callers are to speak.
pub(super) struct Acceptor {
    pub socket: TcpListener,
    address: SocketAddr,
    start_protocol: Box<StartProtocol>,
    /// When to accept next. It is `None` while no caller waits, until mio reports one.
    pub due: Option<Instant>,
    quiet_until: Instant,
}

impl Acceptor {
    pub fn bind(
        address: SocketAddr,
        start: impl Fn(SocketAddr) -> Result<Box<dyn Protocol>, &'static str> + Send + 'static,
    ) -> io::Result<Self> {
        let named = |error: io::Error| {
            io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"))
        };
        let socket = TcpListener::bind(address).map_err(named)?;
        let address = socket.local_addr()?;
        Ok(Self {
            socket,
            address,
            start_protocol: Box::new(start),
            due: None,
            quiet_until: Instant::now(),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn accept(&mut self, hub: &Hub, now: Instant) {
        self.due = Some(now);
        for _ in 0..ACCEPTS_PER_TURN {
            match self.socket.accept() {
                Ok((stream, address)) => match (self.start_protocol)(address) {
                    Ok(protocol) => {
                        hub.adopt(hub.next_reactor(), Connection::new(stream, protocol, None));
                    }
                    Err(reason) => {
                        self.warn(format_args!("{address} was turned away: {reason}"), now)
                    }
                },
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.due = None;
                    return;
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    self.warn(format_args!("cannot accept a connection: {error}"), now);
                    self.due = Some(now + PAUSE);
                    return;
                }
            }
        }
    }

    /// Logs at most one warning in each `PAUSE`, since callers can cause them at will.
    fn warn(&mut self, what: std::fmt::Arguments<'_>, now: Instant) {
        if now >= self.quiet_until {
            log::warn!("{what}");
            self.quiet_until = now + PAUSE;
        }
    }
}
