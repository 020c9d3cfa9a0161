//! Addresses as people type or paste them.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

use crate::{Error, Result};

const MAX_PEER_BYTES: usize = 262;
/// Why a peer cannot be dialled if looking up its host gives nothing.
pub(super) const NO_ADDRESS: &str = "the host has no address";

/// Reads where to listen: `HOST:PORT`, or a port alone, which is on loopback. A scheme is ignored.
pub fn listen_address(text: &str) -> Option<SocketAddr> {
    let bare = without_scheme(text);
    match bare.parse::<u16>() {
        Ok(port) => Some((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => bare.to_socket_addrs().ok()?.next(),
    }
}

/// A peer's address in the one spelling under which it is kept.
pub(super) fn peer_address(text: &str) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_:[]%".contains(c);
    let peer = without_scheme(text).to_ascii_lowercase();
    let has_port = peer
        .rsplit_once(':')
        .is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok());
    if !has_port || !peer.chars().all(is_plain) || peer.len() > MAX_PEER_BYTES {
        return Err(Error::Settings(format!("the peer {peer:?} is not host:port")));
    }
    Ok(peer)
}

/// People paste addresses with a scheme, such as `tcp://`, which says nothing here.
fn without_scheme(text: &str) -> &str {
    text.split_once("://").map_or(text, |(_, rest)| rest).trim().trim_end_matches('/')
}
