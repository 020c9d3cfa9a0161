//! The peer protocol as state machines. Nothing here opens a socket, starts a thread or reads
//! the time: a driver hands in bytes and instants, and takes out bytes and tasks.

mod announce;
mod answer;
mod fault;
mod gossip;
mod input;
mod link;
mod meter;
mod mirror;
mod output;
mod peer;
mod pool;
mod pull;
mod ranges;
mod replica;
mod roster;
mod serve;
mod settings;
mod task;

use std::{task::Waker, time::Instant};

pub use peer::Peer;
pub use replica::Replica;
pub use roster::{PeerStatus, SyncProgress};
pub use settings::{Replication, Role};
pub use task::{Lane, Task};

#[cfg(feature = "node")]
pub(crate) use {pool::Lease, roster::site};

/// One end of a connection, as its driver sees it.
pub trait Protocol: Send {
    /// How many bytes it takes now. While that is 0, the socket is left unread.
    fn wants_bytes(&self) -> usize;

    /// Takes bytes from the other end.
    fn handle_bytes(&mut self, bytes: &[u8]);

    /// Learns that the connection has ended, and why.
    fn handle_end(&mut self, cause: &str);

    /// Learns that the other end will send no more, though it may still read.
    fn handle_input_end(&mut self) {
        self.handle_end("the other side hung up");
    }

    /// Learns that so many bytes of the [`output`](Self::output) have left.
    fn handle_sent(&mut self, count: usize);

    /// Does all that can be done, and returns when to call again at the latest. It is also due
    /// after each `handle_` call, after each of its tasks, and when the store has changed.
    fn poll(&mut self, now: Instant) -> Instant;

    /// Work for the driver to run elsewhere, also once the connection is closed.
    fn poll_task(&mut self) -> Option<Task>;

    /// The bytes that wait to be sent.
    fn output(&self) -> &[u8];

    /// Whether it needs a [`poll`](Self::poll) when the store changes.
    fn follows_store(&self) -> bool;

    /// Whether the connection is to be dropped.
    fn is_closed(&self) -> bool;

    /// Whether the other end is to be told that nothing more will come.
    fn has_output_ended(&self) -> bool {
        false
    }

    /// Takes the means for another thread to make a [`poll`](Self::poll) due.
    fn set_waker(&mut self, _: Waker) {}
}
