//! The threads that serve private events. Each such request waits for the disk and strangers can
//! send them, so they must not share threads with anything else.

use std::{
    io,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use parking_lot::Mutex;

use crate::{
    Store,
    host::SystemClock,
    node::workers::join_all,
    private::{
        Code,
        http::{Order, Service},
    },
};

/// Each thread serves one request at a time, so this is also the most that can share a commit.
const THREADS: usize = 8;
const QUEUE_LENGTH: usize = 256;
const UPKEEP_PERIOD: Duration = Duration::from_secs(60);

type Job = Box<dyn FnOnce(&Service) + Send>;

pub(super) struct PrivateWorkers {
    /// `None` once the node stops.
    queue: Mutex<Option<Sender<Job>>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl PrivateWorkers {
    pub fn start(store: &Store) -> io::Result<Self> {
        let service = Arc::new(Service::new(store.backend(), Arc::new(SystemClock)));
        let (queue, jobs) = bounded(QUEUE_LENGTH);
        let mut threads = Vec::new();
        for number in 0..THREADS {
            let work = if number == 0 { serve_and_keep_up } else { serve };
            let service = service.clone();
            let jobs = jobs.clone();
            let thread = thread::Builder::new().name("sealkv-private".into());
            threads.push(thread.spawn(move || work(&service, &jobs))?);
        }
        Ok(Self { queue: Mutex::new(Some(queue)), threads: Mutex::new(threads) })
    }

    /// Returns false if the queue is full or the node is stopping.
    pub fn try_push(&self, job: impl FnOnce(&Service) + Send + 'static) -> bool {
        let queue = self.queue.lock();
        queue.as_ref().is_some_and(|queue| queue.try_send(Box::new(job)).is_ok())
    }

    /// Closes the queue, and waits for the threads to end.
    pub fn finish(&self) {
        *self.queue.lock() = None;
        join_all(self.threads.lock().drain(..));
    }
}

fn serve(service: &Service, jobs: &Receiver<Job>) {
    for job in jobs {
        job(service);
    }
}

/// Serves jobs, and between them runs the periodic upkeep of private state.
fn serve_and_keep_up(service: &Service, jobs: &Receiver<Job>) {
    let mut due = Instant::now();
    loop {
        if due <= Instant::now() {
            if let Err(problem) = service.administer(Order::Upkeep)
                && problem.code() != Code::NotFound
            {
                log::warn!("the upkeep of private state failed: {problem}");
            }
            due = Instant::now() + UPKEEP_PERIOD;
        }
        match jobs.recv_deadline(due) {
            Ok(job) => job(service),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}
