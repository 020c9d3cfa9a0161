//! Answering at once, or after work that a reactor must not wait for.
//!
//! | The work | Is given to |
//! |---|---|
//! | storing records | [`Request::commit`] |
//! | a short wait for the disk | [`Request::slow`] |
//! | a scan | [`Request::scan`] |
//! | anything that waits for the client or takes minutes | [`Request::on_thread`], [`Request::pipe`] |

use std::task::Waker;

use crossbeam_channel::{Receiver, Sender, bounded};

use super::{Failure, Request, Response};
use crate::{store::Intake, sync::Task};

pub(super) type Handled<T = Answer> = Result<T, Failure>;

/// The last step of deferred work, which runs on the connection's reactor.
type Conclusion = Box<dyn FnOnce() -> Handled<Response> + Send>;

pub(super) enum Answer {
    Now(Response),
    Later(Option<Task>, Receiver<Conclusion>),
}

/// The means to answer from another thread. If it is dropped unused, the client gets an error.
pub(super) struct Replier {
    sender: Sender<Conclusion>,
    /// Declared last, so that the connection wakes to a closed channel.
    _wake: WakeOnDrop,
}

pub(super) struct WakeOnDrop(pub Waker);

impl Request {
    /// Answers through the [`Replier`] that `start` is given. The task that it returns is run.
    pub fn defer(self, start: impl FnOnce(Self, Replier) -> Handled<Option<Task>>) -> Handled {
        let (sender, conclusion) = bounded(1);
        let replier = Replier { sender, _wake: WakeOnDrop(self.waker.clone()) };
        Ok(Answer::Later(start(self, replier)?, conclusion))
    }

    /// Takes records to their verdicts, in a commit shared with other writers. `conclude` runs
    /// on the reactor.
    pub fn commit(
        self,
        intake: Intake,
        conclude: impl FnOnce(Intake) -> Handled<Response> + Send + 'static,
    ) -> Handled {
        let lease = self.api.replica().queue.take(intake.size_bytes());
        self.defer(|_, replier| {
            Ok(Some(Task::store(intake, move |intake| {
                replier.conclude(move || {
                    drop(lease);
                    conclude(intake?)
                });
            })))
        })
    }

    /// Runs `job` on a thread that replication needs too, so it must be short, and not for
    /// strangers to ask for.
    pub fn slow(self, job: impl FnOnce(Self) -> Handled<Response> + Send + 'static) -> Handled {
        self.defer(|request, replier| Ok(Some(Task::slow(move || replier.reply(job(request))))))
    }
}

impl Replier {
    pub fn reply(self, response: Handled<Response>) {
        self.conclude(|| response);
    }

    fn conclude(self, conclusion: impl FnOnce() -> Handled<Response> + Send + 'static) {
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
