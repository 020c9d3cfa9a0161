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
type Greet = dyn Fn(SocketAddr) -> Result<Box<dyn Protocol>, &'static str> + Send;

pub(super) struct Listener {
    pub socket: TcpListener,
    address: SocketAddr,
    greet: Box<Greet>,
    /// When to accept next, unless mio will tell.
    pub due: Option<Instant>,
    quiet_until: Instant,
}

impl Listener {
    pub fn bind(
        address: SocketAddr,
        greet: impl Fn(SocketAddr) -> Result<Box<dyn Protocol>, &'static str> + Send + 'static,
    ) -> io::Result<Self> {
        let named = |error: io::Error| {
            io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"))
        };
        let socket = TcpListener::bind(address).map_err(named)?;
        let address = socket.local_addr()?;
        Ok(Self { socket, address, greet: Box::new(greet), due: None, quiet_until: Instant::now() })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn accept(&mut self, hub: &Hub, now: Instant) {
        self.due = Some(now);
        for _ in 0..ACCEPTS_PER_TURN {
            match self.socket.accept() {
                Ok((stream, address)) => match (self.greet)(address) {
                    Ok(protocol) => hub.adopt(Connection::new(stream, protocol, None)),
                    Err(reason) => {
                        self.warn(format_args!("{address} was turned away: {reason}"), now)
                    }
                },
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return self.due = None,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    self.warn(format_args!("cannot accept a connection: {error}"), now);
                    return self.due = Some(now + PAUSE);
                }
            }
        }
    }

    /// Callers can cause these at will, so most are left out.
    fn warn(&mut self, what: std::fmt::Arguments<'_>, now: Instant) {
        if now >= self.quiet_until {
            log::warn!("{what}");
            self.quiet_until = now + PAUSE;
        }
    }
}
