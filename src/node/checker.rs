//! A reactor's share of the signature checks. It works in short turns, so that the reactor is soon
//! back at its sockets, however many bad signatures are queued.

use std::mem;

use super::hub::{Hub, Job};
use crate::sync::{Lane, Task};

/// How many records of the shared queue a turn checks. A bad signature costs the most, and this
/// many take about as long as one commit.
const TURN_RECORDS: usize = 32;
/// The most records that a [lone](super::hub::Owner::is_lone) task has.
pub(super) const LONE_RECORDS: usize = 4;

#[derive(Default)]
pub(super) struct Checker {
    /// The lone jobs that this reactor's connections have made since the last turn.
    lone: Vec<Job>,
    /// The jobs from the shared queue that the last turn did not finish.
    begun: Vec<Job>,
}

impl Checker {
    /// Keeps a lone check for the next turn, and hands any other job to the hub.
    pub fn route(&mut self, job: Job, hub: &Hub) {
        if job.owner.is_lone && job.task.lane() == Lane::Check {
            self.lone.push(job);
        } else {
            hub.route(Some(job.task), job.owner);
        }
    }

    pub fn has_work(&self, hub: &Hub) -> bool {
        !self.begun.is_empty() || hub.queue_length(Lane::Check) > 0
    }

    /// Checks all the lone jobs together, and then some records of the shared queue. It never waits
    /// for more to fill the verifier's lanes.
    pub fn take_turn(&mut self, hub: &Hub) {
        let lone = mem::take(&mut self.lone);
        self.check(lone, hub);

        let mut jobs = mem::take(&mut self.begun);
        let mut records: usize = jobs.iter().map(|job| job.task.record_count()).sum();
        while records < TURN_RECORDS
            && let Some(job) = hub.queued_job(Lane::Check)
        {
            records += job.task.record_count();
            jobs.push(job);
        }
        self.check(jobs, hub);
    }

    fn check(&mut self, jobs: Vec<Job>, hub: &Hub) {
        if jobs.is_empty() {
            return;
        }
        let (tasks, owners): (Vec<_>, Vec<_>) =
            jobs.into_iter().map(|job| (job.task, job.owner)).unzip();
        let count = |intake: &_| hub.metrics.count_verdicts(intake);
        let rests = Task::check_observed(tasks, &hub.replica.store, TURN_RECORDS, count);
        for (rest, owner) in rests.into_iter().zip(owners) {
            match rest {
                Some(task) if task.lane() == Lane::Check => self.begun.push(Job { task, owner }),
                rest => hub.route(rest, owner),
            }
        }
    }
}
