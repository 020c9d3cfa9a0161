//! Transactions that share commits, without a thread of their own.
//!
//! Whoever finds no leader leads: it waits for the callers that are on their way, runs the waiting
//! transactions one after the other, commits their writes together, answers them, and hands the
//! lead to the first that came meanwhile. A caller that is alone never waits.

use std::{
    any::Any,
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc::{self, SyncSender},
    },
    time::Duration,
};

use parking_lot::{Condvar, Mutex};
use sealkv_backend::{Backend, Batch, Durability};

use super::rows::Transaction;
use crate::private::{Code, Result};

/// A group takes no more transactions once its writes hold this much.
const GROUP_BYTES: usize = 4 << 20;
/// The longest that a leader waits. A commit costs several times what one event does.
const GATHERING: Duration = Duration::from_millis(10);

type Answer = Result<Box<dyn Any + Send>>;

struct Job {
    work: Box<dyn FnOnce(&mut Transaction<'_>) -> Answer + Send>,
    wake: SyncSender<Wake>,
}

enum Wake {
    Lead,
    Done(Answer),
}

#[derive(Default)]
struct Queue {
    /// At most one for each calling thread.
    waiting: VecDeque<Job>,
    has_leader: bool,
    /// The callers that are preparing a transaction, waiting, or collecting their answer.
    attending: usize,
}

impl Queue {
    fn is_gathered(&self) -> bool {
        self.waiting.len() >= self.attending
    }
}

pub struct Committer {
    pub backend: Arc<dyn Backend>,
    queue: Mutex<Queue>,
    gathered: Condvar,
    /// A commit has failed, so what is visible may not be durable.
    in_doubt: AtomicBool,
}

impl Committer {
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        Self { backend, queue: Mutex::default(), gathered: Condvar::new(), in_doubt: false.into() }
    }

    /// Announces a transaction that is still being prepared, so that a commit can wait for it.
    pub fn attend(&self) -> Attendance<'_> {
        self.queue.lock().attending += 1;
        Attendance(self)
    }

    /// [`Attendance::transact`] for work that needs no preparing.
    pub fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.attend().transact(work)
    }

    fn change_queue<T>(&self, change: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queue = self.queue.lock();
        let result = change(&mut queue);
        if queue.is_gathered() {
            self.gathered.notify_one();
        }
        result
    }

    /// The leader's own job is first in the queue, so it is always part of the group.
    fn lead(&self) {
        let _succession = Succession(self);
        self.gathered.wait_while_for(&mut self.queue.lock(), |it| !it.is_gathered(), GATHERING);
        let mut answers = Vec::new();
        let committed = self.commit_group(&mut answers);
        for (wake, answer) in answers {
            // A refusal or a replay may rest on a write of the group, so it falls with the group.
            let _ = wake.send(Wake::Done(committed.clone().and(answer)));
        }
    }

    fn commit_group(&self, answers: &mut Vec<(SyncSender<Wake>, Answer)>) -> Result<()> {
        let snapshot = self.settle().and_then(|()| Ok(self.backend.snapshot()?));
        let mut batch = Batch::new();
        while batch.size_bytes() < GROUP_BYTES {
            let Some(Job { work, wake }) = self.queue.lock().waiting.pop_front() else { break };
            let answer = match &snapshot {
                Ok(snapshot) => Transaction::run(&**snapshot, &mut batch, work),
                Err(problem) => Err(problem.clone()),
            };
            answers.push((wake, answer));
        }
        drop(snapshot);
        if batch.is_empty() {
            return Ok(());
        }
        let committed = self.backend.commit(batch, Durability::Synced);
        self.in_doubt.store(committed.is_err(), SeqCst);
        Ok(committed?)
    }

    /// Keeps a retry from being acknowledged on the strength of a commit that failed half-way.
    fn settle(&self) -> Result<()> {
        if self.in_doubt.load(SeqCst) {
            self.backend.flush()?;
            self.in_doubt.store(false, SeqCst);
        }
        Ok(())
    }
}

/// A caller that a leader waits for, until it brings its transaction or gives up.
pub struct Attendance<'a>(&'a Committer);

impl Attendance<'_> {
    /// Runs `work` alone, perhaps on another caller's thread, and returns once it is durable.
    pub fn transact<T: Send + 'static>(
        self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (wake, woken) = mpsc::sync_channel(1);
        let job = Job { work: Box::new(|rows| Ok(Box::new(work(rows)?))), wake };
        let has_leader = self.0.change_queue(|queue| {
            queue.waiting.push_back(job);
            std::mem::replace(&mut queue.has_leader, true)
        });
        if !has_leader {
            self.0.lead();
        }
        loop {
            match woken.recv() {
                Ok(Wake::Lead) => self.0.lead(),
                Ok(Wake::Done(answer)) => return Ok(*answer?.downcast().expect("its own type")),
                Err(_) => return Err(Code::InternalError.because("a shared commit was abandoned")),
            }
        }
    }
}

impl Drop for Attendance<'_> {
    fn drop(&mut self) {
        self.0.change_queue(|queue| queue.attending -= 1);
    }
}

/// Passes the lead on, even if a host's look-up panics.
struct Succession<'a>(&'a Committer);

impl Drop for Succession<'_> {
    fn drop(&mut self) {
        let mut queue = self.0.queue.lock();
        queue.has_leader =
            queue.waiting.front().is_some_and(|next| next.wake.send(Wake::Lead).is_ok());
    }
}
