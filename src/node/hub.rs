//! The queues between a node's threads. The memory pools bound what is in them.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    task,
};

use crossbeam_channel::{Receiver, Sender, TryRecvError, bounded, select_biased, unbounded};
use mio::{Poll, Token, Waker};
use parking_lot::Mutex;

use super::{connection::Connection, metrics::Metrics};
use crate::sync::{Lane, Replica, Task};

pub(super) const WAKER: Token = Token(usize::MAX);

pub(super) struct Hub {
    pub replica: Arc<Replica>,
    pub metrics: Metrics,
    reactors: Vec<Arc<Mailbox>>,
    next_reactor: AtomicUsize,
    lanes: [(Sender<Job>, Receiver<Job>); 4],
    /// Checks that are queued or running, for which a commit may be worth delaying.
    checking: AtomicUsize,
    /// Dropping the sender tells every thread to end.
    running: Mutex<Option<Sender<()>>>,
    pub stopped: Receiver<()>,
}

/// A task, and the connection that is polled when it is done.
pub(super) struct Job {
    pub task: Task,
    pub owner: Owner,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Owner {
    pub reactor: usize,
    pub token: Token,
}

pub(super) enum Mail {
    Adopt(Box<Connection>),
    TaskDone(Token),
    Poll(Token),
}

struct Mailbox {
    mail: Sender<Mail>,
    store_changed: Arc<AtomicBool>,
    /// Spares a system call for each letter while the reactor has yet to look.
    is_woken: Arc<AtomicBool>,
    waker: Waker,
}

/// Has one connection polled.
struct Bell(Arc<Mailbox>, Token);

/// A reactor's end of its [`Mailbox`].
pub(super) struct ReactorParts {
    pub index: usize,
    pub poll: Poll,
    pub mail: Receiver<Mail>,
    pub store_changed: Arc<AtomicBool>,
    pub is_woken: Arc<AtomicBool>,
}

impl Hub {
    pub fn new(replica: Arc<Replica>) -> io::Result<(Arc<Self>, Vec<ReactorParts>)> {
        let (mut reactors, mut parts) = (Vec::new(), Vec::new());
        for index in 0..replica.store.threads().get() {
            let (poll, (sender, mail)) = (Poll::new()?, unbounded());
            let (store_changed, is_woken) =
                (Arc::<AtomicBool>::default(), Arc::<AtomicBool>::default());
            reactors.push(Arc::new(Mailbox {
                mail: sender,
                store_changed: store_changed.clone(),
                is_woken: is_woken.clone(),
                waker: Waker::new(poll.registry(), WAKER)?,
            }));
            parts.push(ReactorParts { index, poll, mail, store_changed, is_woken });
        }
        let (running, stopped) = bounded(0);
        let hub = Self {
            replica,
            metrics: Metrics::new(),
            reactors,
            next_reactor: 0.into(),
            lanes: std::array::from_fn(|_| unbounded()),
            checking: 0.into(),
            running: Some(running).into(),
            stopped,
        };
        Ok((Arc::new(hub), parts))
    }

    /// Gives a connection to the next reactor in turn.
    pub fn adopt(&self, connection: Connection) {
        let index = self.next_reactor.fetch_add(1, SeqCst) % self.reactors.len();
        self.reactors[index].post(Mail::Adopt(Box::new(connection)));
    }

    /// Queues what is left of a task, or tells its connection that nothing is.
    pub fn route(&self, task: Option<Task>, owner: Owner) {
        let Some(task) = task else {
            return self.reactors[owner.reactor].post(Mail::TaskDone(owner.token));
        };
        let lane = task.lane();
        // The reactor that queues a check runs one too, so others join only for a backlog.
        let has_backlog = lane == Lane::Check && self.checking.fetch_add(1, SeqCst) > 0;
        self.lanes[lane as usize].0.send(Job { task, owner }).expect("the hub holds the receiver");
        if has_backlog {
            self.reactors.iter().for_each(|reactor| reactor.wake());
        }
    }

    pub fn waker(&self, owner: Owner) -> task::Waker {
        Arc::new(Bell(self.reactors[owner.reactor].clone(), owner.token)).into()
    }

    /// Does the work of a task's present lane, and routes what is left.
    pub fn run(&self, task: Task, owner: Owner) {
        let count = |intake: &_| self.metrics.count_verdicts(intake);
        self.route(task.run_observed(&self.replica.store, count), owner);
    }

    /// Runs one check, if one is queued.
    pub fn run_check(&self) {
        if let Ok(Job { task, owner }) = self.queue(Lane::Check).try_recv() {
            self.run(task, owner);
            self.checking.fetch_sub(1, SeqCst);
        }
    }

    pub fn is_checking(&self) -> bool {
        self.checking.load(SeqCst) > 0
    }

    /// Whether the cores have enough to check, so that busy peers need not be read.
    pub fn is_backlogged(&self) -> bool {
        self.queue(Lane::Check).len() >= 2 * self.reactors.len()
    }

    pub fn queue(&self, lane: Lane) -> &Receiver<Job> {
        &self.lanes[lane as usize].1
    }

    /// Waits for a job, or for the node to stop.
    pub fn next_job(&self, lane: Lane) -> Option<Job> {
        select_biased! {
            recv(self.stopped) -> _ => None,
            recv(self.queue(lane)) -> job => job.ok(),
        }
    }

    /// Has every connection polled that follows the store.
    pub fn wake_followers(&self) {
        for reactor in &self.reactors {
            reactor.store_changed.store(true, SeqCst);
            reactor.wake();
        }
    }

    pub fn stop(&self) {
        *self.running.lock() = None;
        self.reactors.iter().for_each(|reactor| reactor.wake());
    }

    /// Drops the work that is still queued, which may hold the hub itself.
    pub fn clear(&self) {
        self.lanes.iter().for_each(|(_, queue)| queue.try_iter().for_each(drop));
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.try_recv() == Err(TryRecvError::Disconnected)
    }
}

impl task::Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.post(Mail::Poll(self.1));
    }
}

impl Mailbox {
    fn post(&self, mail: Mail) {
        // The reactor is gone only when the node stops.
        if self.mail.send(mail).is_ok() {
            self.wake();
        }
    }

    fn wake(&self) {
        if !self.is_woken.swap(true, SeqCst)
            && let Err(error) = self.waker.wake()
        {
            log::error!("a reactor cannot be woken: {error}");
        }
    }
}
