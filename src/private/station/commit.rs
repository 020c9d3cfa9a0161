//! Runs the Station's transactions one after the other, and commits them in groups.

use std::{any::Any, sync::Arc, time::Duration};

use sealkv_backend::{Backend, Batch, Durability, Snapshot};

use super::rows::StationWrites;
use crate::{
    db::{Database, GroupCommit, Ticket},
    private::Result,
};

/// What the names of the columns of private events begin with.
const COLUMN_PREFIX: &str = "private.";
/// A group takes no more transactions once its writes hold this much.
const GROUP_BYTES: usize = 4 << 20;
/// The longest that a commit waits for events that are still being checked. Waiting pays, since
/// a commit costs several times what one event does.
const MAX_WAIT: Duration = Duration::from_millis(10);

/// A transaction's result. It is boxed because one group has results of different types.
type Answer = Result<Box<dyn Any + Send>>;
type Job = Box<dyn FnOnce(&mut StationWrites<'_>) -> Answer + Send>;

/// The one writer of a Station's rows.
pub struct StationWriter {
    pub database: Arc<Database>,
    group: GroupCommit<Job, Answer>,
}

/// A transaction that is still being prepared, and for which the next commit waits briefly.
pub struct QueuePlace<'a> {
    writer: &'a StationWriter,
    ticket: Ticket<'a, Job, Answer>,
}

impl StationWriter {
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        Self { database: Database::of(backend), group: GroupCommit::new(MAX_WAIT) }
    }

    pub fn snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        Ok(self.database.snapshot_of(COLUMN_PREFIX)?)
    }

    pub fn reserve(&self) -> QueuePlace<'_> {
        QueuePlace { writer: self, ticket: self.group.ticket() }
    }

    /// [`QueuePlace::transact`] for work that needs no preparing.
    pub fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut StationWrites<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.reserve().transact(work)
    }

    fn commit_group(&self, jobs: &mut dyn Iterator<Item = Job>) -> Vec<Answer> {
        let snapshot = match self.snapshot_for_writing() {
            Ok(snapshot) => snapshot,
            Err(problem) => return jobs.map(|_| Err(problem.clone())).collect(),
        };
        let mut batch = Batch::new();
        let mut answers = Vec::new();
        while batch.size_bytes() < GROUP_BYTES
            && let Some(job) = jobs.next()
        {
            answers.push(StationWrites::run(&*snapshot, &mut batch, job));
        }
        drop(snapshot);

        let committed = if batch.is_empty() {
            // A retry is acknowledged from stored rows alone, so they must be durable.
            self.database.sync_earlier_rows()
        } else {
            self.database.commit(batch, Durability::Synced)
        };
        match committed {
            Ok(()) => answers,
            // Even a refusal or a retry may rest on a write of the group, so all of them fail.
            Err(cause) => answers.iter().map(|_| Err(cause.clone().into())).collect(),
        }
    }

    fn snapshot_for_writing(&self) -> Result<Arc<dyn Snapshot>> {
        self.database.check_writable()?;
        self.snapshot()
    }
}

impl QueuePlace<'_> {
    /// Runs `work` alone, perhaps on another caller's thread, and returns once it is durable.
    pub fn transact<T: Send + 'static>(
        self,
        work: impl FnOnce(&mut StationWrites<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let job: Job = Box::new(|rows| Ok(Box::new(work(rows)?)));
        let answer = self.ticket.submit(job, |jobs| self.writer.commit_group(jobs))??;
        Ok(*answer.downcast().expect("each job gets its own answer"))
    }
}
