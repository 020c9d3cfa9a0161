//! What a node shows of one connection to a peer.

use std::net::SocketAddr;

use serde::Serialize;

use crate::{
    record::{PublicKey, Timestamp},
    sync::{Lag, PeerEvent, SyncProgress},
};

/// A connected peer.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PeerStatus {
    /// The other end of the connection.
    pub address: SocketAddr,
    /// Whether this node dialled it.
    pub is_configured: bool,
    /// Whether it has finished the handshake.
    pub is_established: bool,
    /// The node id that it claims.
    pub node_id: Option<PublicKey>,
    /// Whether it has proven that it holds a trusted id's key.
    pub is_trusted: bool,
    /// Whether it claims to store every record.
    pub is_miner: bool,
    /// The session in which this node is copying from it.
    pub sync: Option<SyncProgress>,
    /// How many such sessions have finished on this connection.
    pub syncs: u64,
    /// Why the last one failed, unless one has finished since.
    pub last_error: Option<String>,
    /// How many of its records the last finished session left out, and why the first.
    pub left_out: Option<String>,
    /// How many of this node's writes it did not take when they were last offered. `None` unless it
    /// is a source, and has been offered all.
    pub not_taken: Option<u64>,
    /// When this node last finished copying from it on this connection.
    pub last_sync: Option<Timestamp>,
    /// How many of this node's changes came after the last one that the peer was sent, or 0 if it
    /// has been sent all that it wants. `None` until it has synced with this node, and after it has
    /// missed some changes.
    pub behind: Option<u64>,
    #[serde(skip)]
    lag: Lag,
    #[serde(skip)]
    will_sync: bool,
    /// The last round of syncs that it has finished.
    #[serde(skip)]
    round: u64,
}

impl PeerStatus {
    pub(super) fn new(address: SocketAddr, is_configured: bool) -> Self {
        Self {
            address,
            is_configured,
            is_established: false,
            node_id: None,
            is_trusted: false,
            is_miner: false,
            sync: None,
            syncs: 0,
            last_error: None,
            left_out: None,
            not_taken: None,
            last_sync: None,
            behind: None,
            lag: Lag::Unknown,
            will_sync: true,
            round: 0,
        }
    }

    /// A copy that tells how far the peer is behind change number `head`, if that is known.
    pub(super) fn at(&self, head: Option<u64>) -> Self {
        let behind = match self.lag {
            Lag::Unknown => None,
            Lag::None => Some(0),
            Lag::After(change) => head.map(|head| head.saturating_sub(change)),
        };
        Self { behind, ..self.clone() }
    }

    /// Whether it is a source that has finished this round of syncs.
    pub(super) fn has_finished(&self, round: u64) -> bool {
        self.round >= round && self.not_taken.is_some()
    }

    /// Whether it is a configured peer that is yet to finish this round, and has not failed.
    pub(super) fn is_awaited(&self, round: u64) -> bool {
        self.is_configured && self.will_sync && self.last_error.is_none() && self.round < round
    }

    pub(super) fn apply(&mut self, event: PeerEvent, now: impl FnOnce() -> Timestamp) {
        match event {
            PeerEvent::Established { node_id, is_miner, will_sync } => {
                self.will_sync = will_sync;
                self.is_established = true;
                self.node_id = node_id;
                self.is_miner = is_miner;
            }
            PeerEvent::Syncing { progress, is_proven } => {
                self.sync = Some(progress);
                self.is_trusted = is_proven;
            }
            PeerEvent::RoundFinished { round, not_taken } => {
                self.round = round;
                self.not_taken = not_taken;
            }
            PeerEvent::SyncFinished { left_out } => {
                self.left_out = left_out;
                self.sync = None;
                self.last_error = None;
                self.syncs += 1;
                self.last_sync = Some(now());
            }
            PeerEvent::SyncFailed(reason) => {
                self.sync = None;
                self.last_error = Some(reason);
            }
            PeerEvent::Announced(lag) => self.lag = lag,
            PeerEvent::Closed(_) => {}
        }
    }
}
