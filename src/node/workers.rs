//! The threads that wait, so that reactors need not.

use std::{sync::Arc, time::Instant};

use super::hub::{Hub, Job};
use crate::sync::{Lane, Task};

/// A commit takes no further task once it has this many records, so that a writer who comes next
/// does not wait long.
const COMMIT_RECORDS: usize = 1024;
/// The same for a commit that a [lone](super::hub::Owner::is_lone) writer is waiting for. Lone tasks
/// do not count, so that many of them cannot keep the others out.
const SHARED_COMMIT_RECORDS: usize = 128;

type Work = fn(&Arc<Hub>);

/// For each kind of worker: its name, how many threads it has, and what they run.
pub(super) const ALL: [(&str, usize, Work); 3] = [
    ("commit", 1, commit),
    ("look-up", 4, |hub| run(hub, Lane::LookUp)),
    ("slow", 2, |hub| run(hub, Lane::Slow)),
];

fn run(hub: &Hub, lane: Lane) {
    while let Some(Job { task, owner }) = hub.next_job(lane) {
        hub.run(task, owner);
    }
}

fn commit(hub: &Arc<Hub>) {
    while let Some(first) = hub.next_job(Lane::Commit) {
        let group = gather(hub, first).into_iter().map(|job| (job.task, job.owner));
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

/// Collects the jobs for one commit. It waits for none: those that arrive meanwhile form the next.
fn gather(hub: &Hub, first: Job) -> Vec<Job> {
    // Over half of the queue's memory is left for the next group to be checked meanwhile.
    let max_bytes = hub.pools.queue.limit() * 2 / 5;
    let max_records = if first.owner.is_lone { SHARED_COMMIT_RECORDS } else { COMMIT_RECORDS };
    let counted = |job: &Job| if job.owner.is_lone { 0 } else { job.task.record_count() };
    let mut bytes = first.task.size_bytes();
    let mut records = counted(&first);
    let mut group = vec![first];
    while bytes < max_bytes
        && records < max_records
        && let Some(job) = hub.queued_job(Lane::Commit)
    {
        bytes += job.task.size_bytes();
        records += counted(&job);
        group.push(job);
    }
    group
}
