//! Work that a connection hands off, sorted by what it may have to wait for.

use std::{collections::VecDeque, fmt, sync::Arc};

use parking_lot::Mutex;

use crate::{Result, Store, store::Intake};

/// Where a [`Task`] must run next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// On any core, since checking signatures waits for nothing.
    Check,
    /// Where it may wait for the name service or the chain.
    LookUp,
    /// In one group with the other tasks of this lane, through [`Task::commit`].
    Commit,
    /// Where it may scan the store or wait for the disk.
    Slow,
}

/// A piece of work, which reports to its connection by itself when it is done.
pub struct Task(Work);

/// A queue that carries the results of tasks back to the part of a connection that started them.
/// Clones share the queue.
#[derive(Debug)]
pub(super) struct Reports<T>(Arc<Mutex<VecDeque<T>>>);

type Finish = Box<dyn FnOnce(Result<Intake>) + Send>;

enum Work {
    Records { lane: Lane, intake: Intake, last_lane: Lane, finish: Finish },
    Job(Box<dyn FnOnce() + Send>),
}

impl Task {
    /// Checks, admits and commits records. `finish` runs on the committer, so it must be quick.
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

    /// Like [`run`](Self::run), and shows the records to `observe` once each has its verdict.
    pub(crate) fn run_observed(mut self, store: &Store, observe: impl Fn(&Intake)) -> Option<Self> {
        let result = match &mut self.0 {
            Work::Records { lane: Lane::Check, intake, .. } => intake.check(store.context()),
            Work::Records { lane: Lane::LookUp, intake, .. } => intake.look_up(store.context()),
            Work::Records { lane: Lane::Commit, intake, .. } => store.committer().commit([intake]),
            Work::Records { lane: Lane::Slow, .. } | Work::Job(_) => Ok(()),
        };
        self.advance(result, observe)
    }

    /// Takes tasks of the check lane further by at most `max_records` each, with their signatures
    /// checked together. Returns what is left of each, which may be in the same lane.
    #[cfg(feature = "node")]
    pub(crate) fn check_observed(
        mut tasks: Vec<Self>,
        store: &Store,
        max_records: usize,
        observe: impl Fn(&Intake),
    ) -> Vec<Option<Self>> {
        let intakes = tasks.iter_mut().filter_map(Self::intake_mut);
        let results = Intake::check_together(intakes, store.context(), max_records);
        tasks.into_iter().zip(results).map(|(task, it)| task.advance(it, &observe)).collect()
    }

    /// Runs tasks of the commit lane as one durable commit, and returns what is left of each.
    pub fn commit(tasks: Vec<Self>, store: &Store) -> Vec<Option<Self>> {
        Self::commit_observed(tasks, store, |_| ())
    }

    /// Like [`commit`](Self::commit), and shows each task's records to `observe`.
    pub(crate) fn commit_observed(
        mut tasks: Vec<Self>,
        store: &Store,
        observe: impl Fn(&Intake),
    ) -> Vec<Option<Self>> {
        let result = store.committer().commit(tasks.iter_mut().filter_map(Self::intake_mut));
        tasks.into_iter().map(|task| task.advance(result.clone(), &observe)).collect()
    }

    fn intake_mut(&mut self) -> Option<&mut Intake> {
        if let Work::Records { intake, .. } = &mut self.0 { Some(intake) } else { None }
    }

    /// Takes the result of the present lane, and either moves to the next lane or finishes.
    fn advance(self, result: Result<()>, observe: impl Fn(&Intake)) -> Option<Self> {
        let (lane, intake, last_lane, finish) = match self.0 {
            Work::Records { lane, intake, last_lane, finish } => (lane, intake, last_lane, finish),
            Work::Job(job) => {
                job();
                return None;
            }
        };
        if let Err(error) = result {
            finish(Err(error));
            return None;
        }
        let is_settled = lane == Lane::Slow || (last_lane == Lane::Commit && intake.is_done());
        if !is_settled {
            let lane = if intake.needs_check() {
                Lane::Check
            } else if intake.needs_look_up() {
                Lane::LookUp
            } else {
                last_lane
            };
            return Some(Self(Work::Records { lane, intake, last_lane, finish }));
        }
        if last_lane == Lane::Commit {
            observe(&intake);
        }
        finish(Ok(intake));
        None
    }
}

impl<T> Reports<T> {
    pub fn push(&self, report: T) {
        self.0.lock().push_back(report);
    }

    pub fn pop(&self) -> Option<T> {
        self.0.lock().pop_front()
    }
}

// Deriving these two would demand them of `T` as well.
impl<T> Default for Reports<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Reports<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Task").field(&self.lane()).finish()
    }
}
