//! Work that a connection hands off, sorted by what it may have to wait for.

use std::fmt;

use crate::{Result, Store, store::Intake};

/// Where a [`Task`] must run next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// On any core. It only computes.
    Check,
    /// Where it may wait for the name service or the chain.
    LookUp,
    /// With the others of its lane, through [`Task::commit`].
    Commit,
    /// Where it may scan the store or wait for the disk.
    Slow,
}

/// A piece of work, which reports to its connection by itself when it is done.
pub struct Task(Work);

type Finish = Box<dyn FnOnce(Result<Intake>) + Send>;

enum Work {
    Records { lane: Lane, intake: Intake, last_lane: Lane, finish: Finish },
    Job(Box<dyn FnOnce() + Send>),
}

impl Task {
    /// Takes records to their verdicts. `finish` runs on the committer, so it must be quick.
    pub(crate) fn store(
        intake: Intake,
        finish: impl FnOnce(Result<Intake>) + Send + 'static,
    ) -> Self {
        let finish = Box::new(finish);
        Self(Work::Records { lane: Lane::Check, intake, last_lane: Lane::Commit, finish })
    }

    /// Checks and admits records, and then gives them to `finish` on the slow lane.
    pub(crate) fn admit(
        intake: Intake,
        finish: impl FnOnce(Result<Intake>) + Send + 'static,
    ) -> Self {
        let finish = Box::new(finish);
        Self(Work::Records { lane: Lane::Check, intake, last_lane: Lane::Slow, finish })
    }

    pub(crate) fn slow(job: impl FnOnce() + Send + 'static) -> Self {
        Self(Work::Job(Box::new(job)))
    }

    /// Where it must run next.
    pub fn lane(&self) -> Lane {
        if let Work::Records { lane, .. } = self.0 { lane } else { Lane::Slow }
    }

    /// How many records it has.
    pub fn record_count(&self) -> usize {
        if let Work::Records { intake, .. } = &self.0 { intake.len() } else { 0 }
    }

    /// The memory that its records take.
    pub fn size_bytes(&self) -> usize {
        if let Work::Records { intake, .. } = &self.0 { intake.size_bytes() } else { 0 }
    }

    /// Does the work of its present lane, and returns what is left.
    pub fn run(self, store: &Store) -> Option<Self> {
        self.run_observed(store, |_| ())
    }

    /// Also shows `observe` the records whose verdicts are all in.
    pub(crate) fn run_observed(mut self, store: &Store, observe: impl Fn(&Intake)) -> Option<Self> {
        let result = match &mut self.0 {
            Work::Records { lane: Lane::Check, intake, .. } => intake.check(store),
            Work::Records { lane: Lane::LookUp, intake, .. } => intake.look_up(store),
            Work::Records { lane: Lane::Commit, intake, .. } => store.commit([intake]),
            Work::Records { lane: Lane::Slow, .. } | Work::Job(_) => Ok(()),
        };
        self.advance(result, observe)
    }

    /// Runs tasks of the commit lane as one durable commit, and returns what is left of each.
    pub fn commit(tasks: Vec<Self>, store: &Store) -> Vec<Option<Self>> {
        Self::commit_observed(tasks, store, |_| ())
    }

    pub(crate) fn commit_observed(
        mut tasks: Vec<Self>,
        store: &Store,
        observe: impl Fn(&Intake),
    ) -> Vec<Option<Self>> {
        let result = store.commit(tasks.iter_mut().filter_map(|task| match &mut task.0 {
            Work::Records { intake, .. } => Some(intake),
            Work::Job(_) => None,
        }));
        tasks.into_iter().map(|task| task.advance(result.clone(), &observe)).collect()
    }

    fn advance(self, result: Result<()>, observe: impl Fn(&Intake)) -> Option<Self> {
        match self.0 {
            Work::Job(job) => job(),
            Work::Records { lane, intake, last_lane, finish } => {
                let is_settled =
                    lane == Lane::Slow || (last_lane == Lane::Commit && intake.is_done());
                if result.is_ok() && !is_settled {
                    let lane = if intake.needs_look_up() { Lane::LookUp } else { last_lane };
                    return Some(Self(Work::Records { lane, intake, last_lane, finish }));
                }
                if result.is_ok() && last_lane == Lane::Commit {
                    observe(&intake);
                }
                finish(result.map(|()| intake));
            }
        }
        None
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Task").field(&self.lane()).finish()
    }
}
