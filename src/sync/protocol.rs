//! The interface between a connection's state machine and the driver that owns its socket.

use std::{task::Waker, time::Instant};

use super::task::Task;

/// One end of a connection, as its driver sees it.
pub trait Protocol: Send {
    /// How many bytes the protocol can take now. While that is 0, the socket is left unread.
    fn wants_bytes(&self) -> usize;

    /// Takes bytes from the other end.
    fn handle_bytes(&mut self, bytes: &[u8]);

    /// Learns that the connection has ended, and why.
    fn handle_end(&mut self, cause: &str);

    /// Learns that the other end will send no more, though it may still read.
    fn handle_input_end(&mut self) {
        self.handle_end("the other side hung up");
    }

    /// Learns that the first `count` bytes of the [`output`](Self::output) were sent.
    fn handle_sent(&mut self, count: usize);

    /// Does all the work that is possible now, and returns the latest time for the next call.
    ///
    /// The driver must also call it after each `handle_` call, after each of the connection's
    /// tasks, and when the store has changed if it [follows](Self::follows_store) that.
    fn poll(&mut self, now: Instant) -> Instant;

    /// Work for the driver to run elsewhere, also once the connection is closed.
    fn poll_task(&mut self) -> Option<Task>;

    /// The bytes that wait to be sent.
    fn output(&self) -> &[u8];

    /// Whether it needs a [`poll`](Self::poll) when the store changes. The answer holds until its
    /// next poll.
    fn follows_store(&self) -> bool;

    /// Whether the connection is to be dropped.
    fn is_closed(&self) -> bool;

    /// Whether the other end is to be told that nothing more will come.
    fn has_output_ended(&self) -> bool {
        false
    }

    /// Takes a waker with which other threads can ask for a [`poll`](Self::poll).
    fn set_waker(&mut self, _: Waker) {}
}
