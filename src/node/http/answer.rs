//! What a handler returns: a response at once, or the promise of one from another thread.

use std::task::Waker;

use crossbeam_channel::{Receiver, Sender, bounded};

use super::{failure::Failure, response::Response};
use crate::sync::Task;

pub(super) type Handled<T = Answer> = Result<T, Failure>;

/// The last step of deferred work, which runs on the connection's reactor.
pub(super) type Conclusion = Box<dyn FnOnce() -> Handled<Response> + Send>;

pub(super) enum Answer {
    Now(Response),
    /// The response will come from a [`Replier`]. If there is a task, the reactor must run it.
    Later(Option<Task>, Receiver<Conclusion>),
}

/// Answers a request from another thread. If it is dropped unused, the client gets an error.
pub(super) struct Replier {
    sender: Sender<Conclusion>,
    /// Fields are dropped in order, so the channel is already closed when the connection wakes.
    _wake: WakeOnDrop,
}

pub(super) struct WakeOnDrop(pub Waker);

impl Replier {
    /// Also returns the receiver for [`Answer::Later`].
    pub fn new(waker: &Waker) -> (Self, Receiver<Conclusion>) {
        let (sender, conclusion) = bounded(1);
        (Self { sender, _wake: WakeOnDrop(waker.clone()) }, conclusion)
    }

    pub fn reply(self, response: Handled<Response>) {
        self.conclude(|| response);
    }

    /// Has the reactor make the response, so that the calling thread need not spend time on it.
    pub fn conclude(self, conclusion: impl FnOnce() -> Handled<Response> + Send + 'static) {
        // The connection may have ended meanwhile.
        let _ = self.sender.send(Box::new(conclusion));
    }
}

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        self.0.wake_by_ref();
    }
}

impl From<Response> for Handled {
    fn from(response: Response) -> Self {
        Ok(Answer::Now(response))
    }
}
