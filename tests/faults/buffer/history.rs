//! A buffer at work, beside a map that says what a crash may leave of it at each call.

use std::sync::{Arc, atomic::Ordering::SeqCst};

use sealkv::backend::{self, Backend, Batch, Durability};
use sealkv_buffered::{Buffered, Sizes};
use sealkv_testkit::faulty::Faulty;

use super::{
    Coverage, TINY,
    script::{Step, Work},
};
use crate::{
    judge::{Dump, dump},
    scenarios::Outcome,
    storage::{Storage, cut_power},
};

pub const LOST: &str = "something durable is lost, or a commit is torn";

pub struct History {
    pub storage: Storage,
    /// Oldest first. The last is what readers must see, unless its commit has failed.
    states: Vec<State>,
    buffered: Option<Buffered>,
    /// A close makes commits durable only if its own handle has made one.
    has_committed: bool,
}

/// All rows after some commit. Its times are numbers of calls to the files.
#[derive(Clone, Default)]
struct State {
    rows: Arc<Dump>,
    begun_at: usize,
    durable_at: Option<usize>,
}

impl History {
    pub fn new(sizes: Sizes) -> Self {
        let mut history = Self::closed(Storage::default(), vec![State::default()]);
        history.open(sizes).unwrap();
        history
    }

    /// Runs all steps, and also returns how many calls had been made as each one began.
    pub fn of(script: &[Step]) -> (Self, Vec<usize>) {
        let (mut history, mut starts) = (Self::new(script[0].sizes), Vec::new());
        for step in script {
            starts.push(history.storage.calls_made());
            history.run(step).unwrap();
        }
        (history, starts)
    }

    /// This history as far as a kill after so many calls would have let it come.
    pub fn killed_after(&self, made: usize) -> Self {
        let begun = self.states.iter().filter(|state| state.begun_at <= made).cloned();
        let states =
            begun.map(|it| State { durable_at: it.durable_at.filter(|&at| at <= made), ..it });
        Self::closed(Storage::after(&self.storage.state().calls[..made]), states.collect())
    }

    /// Closes the buffer if it is open, and opens it. It must hold what a crash may leave.
    pub fn open(&mut self, sizes: Sizes) -> Outcome {
        (self.buffered, self.has_committed) = (None, false);
        let mut redb = Arc::into_inner(Faulty::new(Arc::new(self.storage.open_redb()?))).unwrap();
        redb.takes_deferred.store(true, SeqCst);
        // Calls to redb and to the journal count towards one planted fault.
        redb.countdown = self.storage.countdown.clone();
        self.buffered = Some(Buffered::open_on(redb, self.storage.clone(), sizes)?);
        let (rows, now) = (self.read(), self.storage.calls_made());
        self.judge(&rows, now)?;
        self.states.push(State { rows: rows.into(), begun_at: now, durable_at: None });
        Ok(())
    }

    pub fn buffered(&self) -> &Buffered {
        self.buffered.as_ref().expect("the buffer is open")
    }

    pub fn run(&mut self, step: &Step) -> Outcome {
        match &step.work {
            Work::Commit(batch, durability) => self.commit(batch.clone(), *durability)?,
            Work::Flush => {
                self.buffered().flush()?;
                self.note_durable();
            }
            Work::Compact => self.buffered().compact()?,
            Work::Reopen => {
                self.buffered.take().expect("the buffer is open").close()?;
                self.note_durable();
                self.open(step.sizes)?;
            }
        }
        Ok(())
    }

    pub fn commit(&mut self, batch: Batch, durability: Durability) -> backend::Result<()> {
        let mut rows = Dump::clone(&self.states.last().unwrap().rows);
        for (column, key, value) in batch.iter() {
            match value {
                Some(value) => rows.insert((column.into(), key.into()), value.into()),
                None => rows.remove(&(column.into(), key.into())),
            };
        }
        let begun_at = self.storage.calls_made();
        self.states.push(State { rows: rows.into(), begun_at, durable_at: None });
        self.buffered().commit(batch, durability)?;
        self.has_committed = true;
        if durability == Durability::Synced {
            self.note_durable();
        }
        Ok(())
    }

    /// Checks that readers see every commit, but for the last one if that has failed.
    pub fn check_reads(&self, has_commit_failed: bool) -> Outcome {
        // A failed open or close leaves nothing to read.
        if self.buffered.is_none() {
            return Ok(());
        }
        let wanted = &self.states[self.states.len() - 1 - usize::from(has_commit_failed)];
        if self.read() == *wanted.rows { Ok(()) } else { Err("a read is wrong".into()) }
    }

    /// Cuts the power after each chosen number of calls, and returns how many cuts that were.
    pub fn cut_power(
        &self,
        is_chosen: impl Fn(usize) -> bool,
        coverage: &mut Coverage,
    ) -> Result<usize, String> {
        cut_power(&self.storage.state().calls, is_chosen, |storage, made| {
            let buffered = storage.open_buffered(TINY)?;
            coverage.note(buffered.progress()?);
            self.judge(&read(&buffered), made)
        })
    }

    fn closed(storage: Storage, states: Vec<State>) -> Self {
        Self { storage, states, buffered: None, has_committed: false }
    }

    fn note_durable(&mut self) {
        if self.has_committed {
            let now = self.storage.calls_made();
            self.states.last_mut().unwrap().durable_at.get_or_insert(now);
        }
    }

    /// The rows must be those of the last durable commit, or of a later one that had begun.
    fn judge(&self, rows: &Dump, made: usize) -> Outcome {
        for state in self.states.iter().rev().filter(|state| state.begun_at <= made) {
            if *state.rows == *rows {
                return Ok(());
            } else if state.durable_at.is_some_and(|at| at <= made) {
                break;
            }
        }
        Err(LOST.into())
    }

    /// The test's own reads do not count towards a planted fault.
    fn read(&self) -> Dump {
        let left = self.storage.countdown.swap(0, SeqCst);
        let rows = read(self.buffered());
        self.storage.countdown.store(left, SeqCst);
        rows
    }
}

/// Scans all rows. Gets take another way, through the filters, so some rows are read again.
fn read(buffered: &Buffered) -> Dump {
    let rows = dump(buffered);
    for ((column, key), value) in rows.iter().step_by(7) {
        assert_eq!(buffered.get(column, key).unwrap().as_ref(), Some(value));
    }
    rows
}
