//! What a connection asks of the node that runs it.

use std::{fmt, sync::Arc, task::Waker, time::Instant};

use serde::Serialize;

use crate::record::PublicKey;

/// Holds one connection to the limits that all peers share, and hears how it is doing.
///
/// Each connection has a supervisor of its own. No method may block.
pub trait Supervisor: Send {
    /// Whether new work that needs this kind of memory may start. Favoured work may use a
    /// reserve that other work may not.
    fn has_room(&self, memory: Memory, is_favoured: bool) -> bool;

    /// Whether reserving `bytes` would leave some of this memory for other connections.
    fn fits(&self, memory: Memory, bytes: usize) -> bool;

    /// Counts `bytes` as in use. This never fails, so check for room first.
    fn reserve(&self, memory: Memory, bytes: usize) -> Reservation;

    /// Takes a slot for one sync session, or returns `None` if this peer must wait for one.
    /// A stranger is a peer that is neither configured nor proven.
    fn reserve_session(
        &self,
        activity: Activity,
        is_stranger: bool,
        now: Instant,
    ) -> Option<Reservation>;

    /// Takes a waker, with which it can tell the connection that a slot has become free.
    fn set_waker(&mut self, waker: Waker);

    /// Notes that a stranger made us scan the store from `started` until `now`, which delays
    /// its next session.
    fn charge_scan(&self, started: Instant, now: Instant);

    /// Whether the peer's rate limit allows another message to be read.
    fn is_within_rate(&self, now: Instant) -> bool;

    /// Counts messages or list items against the peer's rate limit.
    fn charge_items(&mut self, items: usize, now: Instant);

    /// Adds to the peer's ban score, and returns whether the score is now over the threshold.
    fn add_penalty(&mut self, penalty: Penalty, now: Instant) -> bool;

    /// Refuses new connections from the peer's address for a while.
    fn ban(&self, now: Instant);

    /// Updates what the node's status shows about the peer.
    fn report(&self, event: PeerEvent);
}

/// The kinds of memory that connections borrow. Each has a limit of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// Records on their way to a commit.
    Queue,
    /// A page that has not arrived whole. It is part of the queue, but only its sender can free it.
    ArrivingPage,
    /// What connections keep between polls without any other reservation.
    Backlog,
    /// Large frames that are being read or sent.
    Buffers,
    /// Gets that wait for their answers. If they shared `Buffers`, they could fill it and leave
    /// no room for the answers.
    Gets,
}

/// What this node does in a sync session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// It answers a peer's session.
    Serving,
    /// It reads its store, to open a session that it serves. That takes a second slot for a while.
    Scanning,
    /// It adds a peer's records to its own.
    Merging,
    /// It makes its records those of a trusted source.
    Mirroring,
}

/// Memory or a session slot. It is given back when the last clone is dropped.
#[derive(Clone)]
pub struct Reservation {
    _guard: Arc<dyn Send + Sync>,
}

/// What one offence adds to a peer's ban score.
#[derive(Clone, Copy, Debug)]
pub struct Penalty {
    /// The amount.
    pub points: u32,
    /// Whether the points stay for as long as the connection, instead of fading with time.
    pub is_lasting: bool,
}

/// A change in how a connection is doing.
#[derive(Clone, Debug)]
pub enum PeerEvent {
    /// The handshake is finished.
    Established {
        /// The node id that the peer claims.
        node_id: Option<PublicKey>,
        /// Whether the peer claims to store every record.
        is_miner: bool,
        /// Whether this node is going to have sessions with it.
        will_sync: bool,
    },
    /// A session in which we copy from the peer has started or advanced.
    Syncing {
        /// How far the session has come.
        progress: SyncProgress,
        /// Whether the peer has proven that it holds a trusted key.
        is_proven: bool,
    },
    /// A session in which we copy from the peer has finished.
    SyncFinished {
        /// How many of the peer's records were not taken, and why the first was not.
        left_out: Option<String>,
    },
    /// All that follows a session is done too: a source has been offered what it lacks.
    RoundFinished {
        /// How many syncs the operator had asked for when the session started.
        round: u64,
        /// How many of our own writes the peer did not take. `None` if it is no source.
        not_taken: Option<u64>,
    },
    /// A session in which we copy from the peer was given up, for this reason.
    SyncFailed(String),
    /// The peer has fallen behind our changes, or has caught up.
    Announced(Lag),
    /// The connection has ended, for this reason.
    Closed(String),
}

/// Which of our changes a peer has yet to be sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lag {
    /// It has not synced with us, or has missed changes since.
    #[default]
    Unknown,
    /// It has been sent all that it wants.
    None,
    /// It has been sent what it wants of the changes through this number.
    After(u64),
}

/// How far a session has come.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct SyncProgress {
    /// A Mirror, or else a Merge.
    pub is_mirror: bool,
    /// The pages received.
    pub pages: u64,
    /// The records and delete commands in them.
    pub records: u64,
    /// The sum of their sizes.
    pub bytes: u64,
}

impl Reservation {
    /// Wraps a value whose `Drop` gives back what was reserved.
    pub fn new(guard: impl Send + Sync + 'static) -> Self {
        Self { _guard: Arc::new(guard) }
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reservation").finish_non_exhaustive()
    }
}
