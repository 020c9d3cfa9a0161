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
/// Smaller jobs come from someone who waits for the answer, not from a stream.
const STREAM_JOB_BYTES: usize = 20 << 10;

type Work = fn(&Arc<Hub>);

/// Each kind's name, number and work.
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
        let (records, started) = (tasks.iter().map(Task::record_count).sum(), Instant::now());
        let count = |intake: &_| hub.metrics.count_verdicts(intake);
        let rests = Task::commit_observed(tasks, &hub.replica.store, count);
        hub.metrics.count_commit(records, started.elapsed());
        for (rest, owner) in rests.into_iter().zip(owners) {
            hub.route(rest, owner);
        }
    }
}

/// Takes all that waits. Under a stream it lingers too, since the larger a group is, the fewer
/// pages each record dirties. Half the queue's memory stays for the next group.
fn gather(hub: &Hub, first: Job) -> Vec<Job> {
    let (started, limit) = (Instant::now(), hub.replica.store.budget().queue * 2 / 5);
    let (mut bytes, mut group) = (first.task.size_bytes(), vec![first]);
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
