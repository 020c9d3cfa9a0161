//! The queues between a node's threads. The memory pools bound what is in them.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use crossbeam_channel::{Receiver, Sender, TryRecvError, bounded, never, select_biased, unbounded};
use mio::Token;
use parking_lot::Mutex;

use super::{
    connection::Connection,
    inbox::{ReactorCommand, ReactorHandle},
    metrics::Metrics,
    pools::Pools,
    roster::Roster,
};
use crate::{
    Result,
    sync::{Lane, Replica, Task},
};

/// What all of a node's threads share.
pub(super) struct Hub {
    pub replica: Arc<Replica>,
    pub pools: Pools,
    pub roster: Arc<Roster>,
    pub metrics: Metrics,
    reactors: Vec<Arc<ReactorHandle>>,
    next_reactor: AtomicUsize,
    /// One queue for each [`Lane`].
    lanes: [(Sender<Job>, Receiver<Job>); 4],
    /// The lone jobs of the commit lane, which go before its others.
    lone_commits: (Sender<Job>, Receiver<Job>),
    /// Dropping the sender tells every thread to end.
    running: Mutex<Option<Sender<()>>>,
    pub stopped: Receiver<()>,
}

/// A task, and the connection that is polled when it is done.
pub(super) struct Job {
    pub task: Task,
    pub owner: Owner,
}

/// The connection that a task belongs to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Owner {
    pub reactor: usize,
    pub token: Token,
    /// Whether the task is small, and the only one of its connection. Somebody is then likely to be
    /// waiting for it, so it goes ahead of the tasks of connections that send many records.
    pub is_lone: bool,
}

impl Hub {
    pub fn new(replica: Arc<Replica>, reactors: Vec<Arc<ReactorHandle>>) -> Arc<Self> {
        let roster = Roster::new(replica.clone());
        let (running, stopped) = bounded(0);
        Arc::new(Self {
            replica,
            pools: roster.pools().clone(),
            roster,
            metrics: Metrics::new(),
            reactors,
            next_reactor: 0.into(),
            lanes: std::array::from_fn(|_| unbounded()),
            lone_commits: unbounded(),
            running: Some(running).into(),
            stopped,
        })
    }

    /// The index of each reactor in turn, so that they share the connections.
    pub fn next_reactor(&self) -> usize {
        self.next_reactor.fetch_add(1, SeqCst) % self.reactors.len()
    }

    /// Gives a connection to the reactor with this index.
    pub fn adopt(&self, reactor: usize, connection: Connection) {
        self.reactors[reactor].send(ReactorCommand::Adopt(Box::new(connection)));
    }

    /// Queues what is left of a task. If nothing is, it tells the connection that the task is done.
    pub fn route(&self, task: Option<Task>, owner: Owner) {
        let Some(task) = task else {
            self.reactors[owner.reactor].send(ReactorCommand::TaskDone(owner.token));
            return;
        };
        let lane = task.lane();
        let (queue, _) = match lane {
            Lane::Commit if owner.is_lone => &self.lone_commits,
            _ => &self.lanes[lane as usize],
        };
        // A reactor that queues a check goes on to run one itself. The other reactors are woken to
        // help only if there are more.
        let has_backlog = lane == Lane::Check && !queue.is_empty();
        queue.send(Job { task, owner }).expect("the hub holds the receiver");
        if has_backlog {
            self.wake_reactors();
        }
    }

    /// Does the work of a task's present lane, and routes what is left.
    pub fn run(&self, task: Task, owner: Owner) {
        let count = |intake: &_| self.metrics.count_verdicts(intake);
        self.route(task.run_observed(&self.replica.store, count), owner);
    }

    /// Whether enough checks are queued to keep every core busy.
    pub fn are_checks_behind(&self) -> bool {
        self.queue(Lane::Check).len() >= 2 * self.reactors.len()
    }

    /// How many jobs are queued for a lane.
    pub fn queue_length(&self, lane: Lane) -> usize {
        self.queue(lane).len() + if lane == Lane::Commit { self.lone_commits.1.len() } else { 0 }
    }

    /// The next job of a lane, if one is queued. The commit lane's lone jobs are not among these.
    pub fn queued_job(&self, lane: Lane) -> Option<Job> {
        self.queue(lane).try_recv().ok()
    }

    pub fn queued_lone_commit(&self) -> Option<Job> {
        self.lone_commits.1.try_recv().ok()
    }

    /// Waits for a job, or for the node to stop.
    pub fn next_job(&self, lane: Lane) -> Option<Job> {
        let lone = if lane == Lane::Commit { &self.lone_commits.1 } else { &never() };
        select_biased! {
            recv(self.stopped) -> _ => None,
            recv(lone) -> job => job.ok(),
            recv(self.queue(lane)) -> job => job.ok(),
        }
    }

    /// Has the reactors poll every connection that follows changes to the store.
    pub fn wake_followers(&self) {
        for reactor in &self.reactors {
            reactor.note_store_change();
        }
    }

    /// Starts a sync with every peer, and returns the number of that round.
    pub fn start_sync(&self) -> u64 {
        let round = self.replica.ask_for_sync();
        self.wake_followers();
        round
    }

    /// Whether that round has finished, and every own write is confirmed.
    pub fn is_synced(&self, round: u64) -> Result<bool> {
        Ok(self.roster.has_finished(round) && self.replica.store.sync_status()?.unconfirmed == 0)
    }

    pub fn stop(&self) {
        *self.running.lock() = None;
        self.wake_reactors();
    }

    /// Drops the jobs that are still queued. A job may refer to the hub, and so keep it alive.
    pub fn clear(&self) {
        for (_, queue) in self.lanes.iter().chain([&self.lone_commits]) {
            while queue.try_recv().is_ok() {}
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.try_recv() == Err(TryRecvError::Disconnected)
    }

    fn queue(&self, lane: Lane) -> &Receiver<Job> {
        &self.lanes[lane as usize].1
    }

    fn wake_reactors(&self) {
        for reactor in &self.reactors {
            reactor.wake();
        }
    }
}
