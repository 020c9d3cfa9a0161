//! Handing a request's work to another thread, so that its reactor does not wait.
//!
//! | The work | Is given to |
//! |---|---|
//! | storing records | [`Request::commit`] |
//! | a short wait for the disk, for the operator only | [`Request::slow`] |
//! | reading counters or the database's size | [`Request::report`] |
//! | reading any number of records | [`Request::scan`] |
//! | anything that waits for the client or takes minutes | [`Request::on_thread`], [`Request::pipe`] |

use super::{
    answer::{Answer, Handled, Replier},
    reads::ReadQueue,
    request::Request,
    response::{PIECE_BYTES, Response},
    transfer::BodyWriter,
};
use crate::{store::Intake, sync::Task};

/// The part of a handler that runs on another thread.
pub(super) trait Work: FnOnce(Request) -> Handled<Response> + Send + 'static {}

impl<F: FnOnce(Request) -> Handled<Response> + Send + 'static> Work for F {}

impl Request {
    /// Stores records, in a commit shared with other writers. `conclude` then runs on the reactor.
    pub fn commit(
        self,
        intake: Intake,
        conclude: impl FnOnce(Intake) -> Handled<Response> + Send + 'static,
    ) -> Handled {
        let lease = self.api.pools().queue.take(intake.size_bytes());
        let (replier, conclusion) = Replier::new(&self.waker);
        let task = Task::store(intake, move |intake| {
            replier.conclude(move || {
                drop(lease);
                conclude(intake?)
            });
        });
        Ok(Answer::Later(Some(task), conclusion))
    }

    /// Runs `work` on a thread that replication needs too. The work must therefore be short, and
    /// its route must be closed to strangers.
    pub fn slow(self, work: impl Work) -> Handled {
        let (replier, conclusion) = Replier::new(&self.waker);
        let task = Task::slow(move || replier.reply(work(self)));
        Ok(Answer::Later(Some(task), conclusion))
    }

    /// Runs `work` where it may wait for the disk but never waits behind a scan. The work must not
    /// scan the store itself, or it would hold up `/metrics` and `/status`.
    pub fn report(self, work: impl Work) -> Handled {
        let api = self.api.clone();
        self.queue_read(&api.reports, work)
    }

    /// Runs `work` where it may scan the store, unless the caller has had its share of that.
    pub fn scan(self, work: impl Work) -> Handled {
        let api = self.api.clone();
        self.queue_read(&api.scans, work)
    }

    /// Runs `work` on a thread of its own, where it may read [`stream`](Self::stream).
    pub fn on_thread(self, work: impl Work) -> Handled {
        self.start_transfer(|request, replier| replier.reply(work(request)))
    }

    /// Answers with what `write` writes, on a thread of its own.
    pub fn pipe(
        self,
        content_type: &'static str,
        write: impl FnOnce(Self, &mut BodyWriter) -> crate::Result<()> + Send + 'static,
    ) -> Handled {
        self.start_transfer(move |request, replier| {
            let caller = request.caller;
            let mut writer = BodyWriter::new(content_type, replier, request.waker.clone());
            let written = write(request, &mut writer);
            writer.finish(written, caller);
        })
    }

    fn queue_read(self, queue: &ReadQueue, work: impl Work) -> Handled {
        let (replier, conclusion) = Replier::new(&self.waker);
        queue.push(self.caller, replier, move || work(self))?;
        Ok(Answer::Later(None, conclusion))
    }

    fn start_transfer(self, job: impl FnOnce(Self, Replier) + Send + 'static) -> Handled {
        let api = self.api.clone();
        let lease = api.pools().buffers.take(2 * PIECE_BYTES);
        let (replier, conclusion) = Replier::new(&self.waker);
        api.transfers.spawn(move || {
            job(self, replier);
            drop(lease);
        })?;
        Ok(Answer::Later(None, conclusion))
    }
}
