//! Keeping a configured peer connected. Looking a host up blocks, so each has a thread.

use std::{
    io,
    net::ToSocketAddrs,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded, select};
use mio::net::TcpStream;

use super::{connection::Connection, hub::Hub};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

pub(super) fn keep_connected(hub: &Hub, peer: &str) {
    let mut pause = FIRST_PAUSE;
    for attempt in 0.. {
        let started = Instant::now();
        match dial(hub, peer, attempt) {
            Ok(ended) => select! {
                recv(ended) -> _ => {}
                recv(hub.stopped) -> _ => {}
            },
            Err(error) => log::warn!("peer {}: cannot be dialled: {error}", peer.escape_debug()),
        }
        if started.elapsed() > LONGEST_PAUSE {
            pause = FIRST_PAUSE;
        }
        // Up to half of the pause is cut at random, so that the peers of a node that restarts do
        // not all dial it at once.
        let jitter = pause / 512 * u32::from(hub.replica.random() as u8);
        if hub.stopped.recv_timeout(pause - jitter) != Err(RecvTimeoutError::Timeout) {
            return;
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Starts to connect to one of the host's addresses, taking the next on each attempt. The channel
/// that it returns is closed when that connection ends.
fn dial(hub: &Hub, peer: &str, attempt: usize) -> io::Result<Receiver<()>> {
    let addresses = Vec::from_iter(peer.to_socket_addrs()?);
    let address = attempt.checked_rem(addresses.len()).map(|index| addresses[index]);
    let address = address.ok_or_else(|| io::Error::other("the host has no address"))?;
    let stream = TcpStream::connect(address)?;
    let protocol = hub.roster.connect(address, true, Instant::now()).map_err(io::Error::other)?;
    let (alive, ended) = bounded(0);
    hub.adopt(Connection::new(stream, Box::new(protocol), Some(alive)));
    Ok(ended)
}
