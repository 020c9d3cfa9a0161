//! The threads that wait, so that reactors need not.

use std::{
    sync::Arc,
    thread::JoinHandle,
    time::{Duration, Instant},
};

use super::hub::{Hub, Job};
use crate::sync::{Lane, Task};

/// A commit takes no further task once it has this many records, so that a writer who comes next
/// does not wait long.
const COMMIT_RECORDS: usize = 1024;
/// The limit for some time after a [lone](super::hub::Owner::is_lone) write. More such writes are
/// likely, and each has to wait for the commit before it.
const SHORT_COMMIT_RECORDS: usize = 128;
const SHORT_COMMIT_PERIOD: Duration = Duration::from_secs(60);

type Work = fn(&Arc<Hub>);

/// For each kind of worker: its name, how many threads it has, and what they run.
pub(super) const ALL: [(&str, usize, Work); 3] = [
    ("commit", 1, commit),
    ("look-up", 4, |hub| run(hub, Lane::LookUp)),
    ("slow", 2, |hub| run(hub, Lane::Slow)),
];

/// Waits for threads that have been told to end.
pub(super) fn join_all(threads: impl IntoIterator<Item = JoinHandle<()>>) {
    for thread in threads {
        // A panic has been reported by its own thread.
        let _ = thread.join();
    }
}

fn run(hub: &Hub, lane: Lane) {
    while let Some(Job { task, owner }) = hub.next_job(lane) {
        hub.run(task, owner);
    }
}

fn commit(hub: &Arc<Hub>) {
    let mut gatherer = Gatherer::default();
    while let Some(first) = hub.next_job(Lane::Commit) {
        let group = gatherer.gather(hub, first).into_iter().map(|job| (job.task, job.owner));
        let (tasks, owners): (Vec<_>, Vec<_>) = group.unzip();
        let records = tasks.iter().map(Task::record_count).sum();
        let started = Instant::now();
        let count = |intake: &_| hub.metrics.count_verdicts(intake);
        let rests = Task::commit_observed(tasks, &hub.replica.store, count);
        hub.metrics.count_commit(records, started.elapsed());
        for (rest, owner) in rests.into_iter().zip(owners) {
            hub.route(rest, owner);
        }
    }
}

/// Decides which jobs share a commit.
#[derive(Default)]
pub(super) struct Gatherer {
    last_lone_job: Option<Instant>,
    /// Whether the latest group takes only lone jobs. Two in a row never do, or lone jobs could
    /// starve the others.
    is_for_lone_jobs: bool,
}

impl Gatherer {
    /// Collects the jobs for one commit. It waits for none: those that arrive meanwhile form the next.
    pub fn gather(&mut self, hub: &Hub, first: Job) -> Vec<Job> {
        if first.owner.is_lone {
            self.last_lone_job = Some(Instant::now());
        }
        self.is_for_lone_jobs = first.owner.is_lone && !self.is_for_lone_jobs;
        let is_short = self.last_lone_job.is_some_and(|at| at.elapsed() < SHORT_COMMIT_PERIOD);
        let max_records = if is_short { SHORT_COMMIT_RECORDS } else { COMMIT_RECORDS };
        // A group takes half of the queue's memory, so that the next can be checked meanwhile.
        let max_bytes = hub.pools.queue.common_limit() / 2;

        let mut group = Vec::new();
        let mut bytes = 0;
        let mut records = 0;
        let mut next = Some(first);
        while let Some(job) = next.take() {
            bytes += job.task.size_bytes();
            // There is at most one lone job for each connection.
            if !job.owner.is_lone {
                records += job.task.record_count();
            }
            group.push(job);
            if bytes < max_bytes && records < max_records {
                next = hub.queued_lone_commit();
                if next.is_none() && !self.is_for_lone_jobs {
                    next = hub.queued_job(Lane::Commit);
                }
            }
        }
        group
    }
}
