//! Lets concurrent writers share one commit, without a thread of its own.
//!
//! A sync costs about the same for one write as for hundreds. So the first writer to arrive
//! becomes the leader: it commits its own job and all that are waiting, answers their writers,
//! and passes the lead to the first writer who came too late. A writer who is alone never waits.
//!
//! This is only the queue. The write to disk is `Database::commit`.

use std::{collections::VecDeque, iter, mem, sync::Arc, time::Duration};

use parking_lot::{Condvar, Mutex};
use sealkv_backend::Result;

use super::failure::{catch_panic, panicked};

/// A queue of jobs of type `J`, each of which gets an answer of type `A`.
pub(crate) struct GroupCommit<J, A> {
    queue: Mutex<Queue<J, A>>,
    all_arrived: Condvar,
    /// The longest that a leader waits for the writers who hold a [`Ticket`].
    max_wait: Duration,
}

struct Queue<J, A> {
    /// Each thread waits for its answer, so this holds at most one job for each.
    waiting: VecDeque<(J, Arc<ReplySlot<A>>)>,
    has_leader: bool,
    /// The writers who are preparing a job, waiting, or collecting their answer.
    tickets: usize,
}

/// What wakes a waiting writer.
enum Signal<A> {
    TakeTheLead,
    /// `None` if the commit panicked.
    Answer(Option<A>),
}

/// Where one writer waits. A channel would spin and yield first, which is wasted on a wait for the
/// disk.
struct ReplySlot<A> {
    signal: Mutex<Option<Signal<A>>>,
    filled: Condvar,
}

/// Tells the leader that a job is on its way, so that the next commit can wait for it.
pub(crate) struct Ticket<'a, J, A>(&'a GroupCommit<J, A>);

impl<J, A> GroupCommit<J, A> {
    pub fn new(max_wait: Duration) -> Self {
        let queue = Queue { waiting: VecDeque::new(), has_leader: false, tickets: 0 };
        Self { queue: Mutex::new(queue), all_arrived: Condvar::new(), max_wait }
    }

    pub fn ticket(&self) -> Ticket<'_, J, A> {
        self.queue.lock().tickets += 1;
        Ticket(self)
    }

    /// [`Ticket::submit`] for a job that is ready now.
    pub fn submit(
        &self,
        job: J,
        commit: impl FnOnce(&mut dyn Iterator<Item = J>) -> Vec<A>,
    ) -> Result<A> {
        self.ticket().submit(job, commit)
    }

    fn lead(&self, commit: impl FnOnce(&mut dyn Iterator<Item = J>) -> Vec<A>) {
        let mut queue = self.queue.lock();
        if !self.max_wait.is_zero() {
            self.all_arrived.wait_while_for(&mut queue, |it| !it.has_everyone(), self.max_wait);
        }
        // The leader's job leaves the queue here, so it is settled whatever `commit` does.
        let (own_job, own_reply) = queue.waiting.pop_front().expect("a leader's job is first");
        drop(queue);

        let mut replies = vec![own_reply];
        let others = iter::from_fn(|| {
            let (job, reply) = self.queue.lock().waiting.pop_front()?;
            replies.push(reply);
            Some(job)
        });
        let answers = catch_panic(|| commit(&mut iter::once(own_job).chain(others)));
        let mut answers = answers.unwrap_or_default().into_iter();
        for reply in replies {
            reply.send(Signal::Answer(answers.next()));
        }

        let mut queue = self.queue.lock();
        match queue.waiting.front() {
            Some((_, next_leader)) => next_leader.send(Signal::TakeTheLead),
            None => queue.has_leader = false,
        }
    }

    fn wake_leader_if_complete(&self, queue: &Queue<J, A>) {
        if queue.has_everyone() {
            self.all_arrived.notify_one();
        }
    }
}

impl<A> ReplySlot<A> {
    fn send(&self, signal: Signal<A>) {
        *self.signal.lock() = Some(signal);
        self.filled.notify_one();
    }

    fn wait(&self) -> Signal<A> {
        let mut signal = self.signal.lock();
        self.filled.wait_while(&mut signal, |signal| signal.is_none());
        signal.take().expect("the wait ends with a signal")
    }
}

impl<J, A> Queue<J, A> {
    fn has_everyone(&self) -> bool {
        self.waiting.len() >= self.tickets
    }
}

impl<J, A> Ticket<'_, J, A> {
    /// Queues `job` and waits for its answer. It fails only if the job's commit panicked.
    ///
    /// `commit` runs only if this writer becomes the leader, so all writers must pass the same
    /// one. It takes as many jobs as it wants, and returns an answer for each, in order.
    pub fn submit(
        self,
        job: J,
        commit: impl FnOnce(&mut dyn Iterator<Item = J>) -> Vec<A>,
    ) -> Result<A> {
        let group = self.0;
        let reply = Arc::new(ReplySlot { signal: Mutex::new(None), filled: Condvar::new() });
        let mut queue = group.queue.lock();
        queue.waiting.push_back((job, reply.clone()));
        let has_other_leader = mem::replace(&mut queue.has_leader, true);
        group.wake_leader_if_complete(&queue);
        drop(queue);

        if has_other_leader && let Signal::Answer(answer) = reply.wait() {
            return answer.ok_or_else(panicked);
        }
        group.lead(commit);
        match reply.wait() {
            Signal::Answer(answer) => answer.ok_or_else(panicked),
            Signal::TakeTheLead => unreachable!("a leader's job has left the queue"),
        }
    }
}

impl<J, A> Drop for Ticket<'_, J, A> {
    fn drop(&mut self) {
        let mut queue = self.0.queue.lock();
        queue.tickets -= 1;
        self.0.wake_leader_if_complete(&queue);
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    /// Submits the jobs 0 to 7 so that all of them are waiting when the first leader starts.
    fn submit_together(
        group: &GroupCommit<u32, u32>,
        commit: fn(&mut dyn Iterator<Item = u32>) -> Vec<u32>,
    ) -> Vec<Result<u32>> {
        let tickets = Vec::from_iter((0..8).map(|job| (job, group.ticket())));
        thread::scope(|scope| {
            let start =
                |(job, ticket): (u32, _)| scope.spawn(move || Ticket::submit(ticket, job, commit));
            let writers = Vec::from_iter(tickets.into_iter().map(start));
            writers.into_iter().map(|writer| writer.join().unwrap()).collect()
        })
    }

    #[test]
    fn writers_with_tickets_share_one_commit_and_each_gets_its_own_answer() {
        let group = GroupCommit::new(Duration::from_secs(60));
        let answers = submit_together(&group, |jobs| {
            let jobs = Vec::from_iter(jobs);
            jobs.iter().map(|job| 100 * jobs.len() as u32 + job).collect()
        });
        assert!(answers.into_iter().map(Result::unwrap).eq(800..808));
    }

    #[test]
    fn jobs_that_a_commit_leaves_go_to_the_next_leader() {
        let group = GroupCommit::new(Duration::from_millis(10));
        let answers = submit_together(&group, |jobs| jobs.take(3).collect());
        assert!(answers.into_iter().map(Result::unwrap).eq(0..8));
    }

    #[test]
    fn a_panic_gives_every_member_an_error_and_the_queue_goes_on() {
        let group = GroupCommit::new(Duration::from_secs(60));
        let answers = submit_together(&group, |jobs| panic!("planted, with {} jobs", jobs.count()));
        assert!(answers.iter().all(Result::is_err));
        assert_eq!(group.submit(7, |jobs| jobs.collect()).unwrap(), 7);
    }
}
