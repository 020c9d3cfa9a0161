//! The threads that wait, so that reactors need not.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::hub::{Hub, Job};
use crate::sync::{Lane, Task};

/// The longest that a commit waits for records that are still being checked.
const MAX_LINGER: Duration = Duration::from_millis(250);
const LINGER_STEP: Duration = Duration::from_millis(5);
/// A group of this size is taken to be part of a stream of records. A smaller one is committed at
/// once, since its writer is probably waiting for the answer.
const STREAM_JOB_BYTES: usize = 20 << 10;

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

/// Collects the jobs for one commit. During a stream of records it also waits briefly for more,
/// because a larger commit writes fewer disk pages for each record.
fn gather(hub: &Hub, first: Job) -> Vec<Job> {
    let started = Instant::now();
    // Over half of the queue's memory is left for the next group to be checked meanwhile.
    let limit = hub.pools.queue.limit() * 2 / 5;
    let mut bytes = first.task.size_bytes();
    let mut group = vec![first];
    while bytes < limit {
        let lingers =
            bytes >= STREAM_JOB_BYTES && hub.is_checking() && started.elapsed() < MAX_LINGER;
        let wait = if lingers { LINGER_STEP } else { Duration::ZERO };
        match hub.queue(Lane::Commit).recv_timeout(wait) {
            Ok(job) => {
                bytes += job.task.size_bytes();
                group.push(job);
            }
            Err(_) if lingers => {}
            Err(_) => break,
        }
    }
    group
}
