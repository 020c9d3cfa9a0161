//! Queues for reads that are too slow for a reactor.
//!
//! Each queue has one thread for loopback callers and one for strangers, so that neither the
//! operator nor replication ever waits for a stranger.

use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender, select_biased, unbounded};
use lru::LruCache;
use parking_lot::Mutex;
use ureq_proto::http::StatusCode;

use super::{
    answer::{Handled, Replier},
    failure::Failure,
    response::Response,
};
use crate::node::{address::AddressGroup, hub::Hub};

/// One address may use the strangers' thread for `1 / SHARE` of the time.
const SHARE: u32 = 4;
/// How far an address may get ahead of its share.
const BURST: Duration = Duration::from_secs(2);

type Job = Box<dyn FnOnce() + Send>;

/// The channels need no bound of their own, since a connection has one request at a time.
pub(super) struct ReadQueue {
    local: Sender<Job>,
    strangers: Sender<Job>,
    shares: Arc<TimeShares>,
}

/// The receiving end of one of a [`ReadQueue`]'s two channels.
pub(in crate::node) struct ReadWorker {
    name: &'static str,
    jobs: Receiver<Job>,
}

/// For each address, the time at which it is back within its share. Each read moves that time on
/// by [`SHARE`] times as long as the read took.
struct TimeShares(Mutex<LruCache<AddressGroup, Instant>>);

impl ReadQueue {
    /// `name` is for the workers' threads.
    pub fn new(name: &'static str) -> (Self, [ReadWorker; 2]) {
        let (local, local_jobs) = unbounded();
        let (strangers, stranger_jobs) = unbounded();
        let queue = Self { local, strangers, shares: Arc::new(TimeShares::new()) };
        (queue, [local_jobs, stranger_jobs].map(|jobs| ReadWorker { name, jobs }))
    }

    /// Queues `read`, whose result goes to `replier`.
    pub fn push(
        &self,
        caller: SocketAddr,
        replier: Replier,
        read: impl FnOnce() -> Handled<Response> + Send + 'static,
    ) -> Handled<()> {
        let group = AddressGroup::of(caller);
        let sent = if group.is_loopback() {
            self.local.send(Box::new(move || replier.reply(read())))
        } else {
            let shares = self.shares.clone();
            self.strangers.send(Box::new(move || replier.reply(shares.run(group, read))))
        };
        sent.map_err(|_| Failure::overloaded("the node is stopping"))
    }

    pub fn waiting(&self) -> usize {
        self.local.len() + self.strangers.len()
    }
}

impl ReadWorker {
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Runs jobs until the node stops.
    pub fn run(self, hub: &Hub) {
        loop {
            select_biased! {
                recv(hub.stopped) -> _ => return,
                recv(self.jobs) -> job => match job {
                    Ok(job) => job(),
                    Err(_) => return,
                },
            }
        }
    }
}

impl TimeShares {
    fn new() -> Self {
        Self(Mutex::new(AddressGroup::table()))
    }

    /// Runs `read` unless its address has had its share. This is decided only when the read's turn
    /// comes, so that queueing many reads at once gains a caller nothing.
    fn run<T>(&self, group: AddressGroup, read: impl FnOnce() -> Handled<T>) -> Handled<T> {
        let started = Instant::now();
        self.admit(group, started)?;
        let result = read();
        self.charge(group, started, started.elapsed());
        result
    }

    fn admit(&self, group: AddressGroup, now: Instant) -> Handled<()> {
        if self.0.lock().peek(&group).is_none_or(|&until| until <= now + BURST) {
            return Ok(());
        }
        let message = "this address has asked for more scans than its share";
        Err(Failure::of_server(StatusCode::TOO_MANY_REQUESTS, "too_many_scans", message))
    }

    fn charge(&self, group: AddressGroup, started: Instant, took: Duration) {
        let mut paid_until = self.0.lock();
        let until = paid_until.get_or_insert_mut(group, || started);
        *until = started.max(*until) + took * SHARE;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_has_had_its_share_waits_while_others_scan() {
        let shares = TimeShares::new();
        let now = Instant::now();
        let [greedy, other] = [1, 2].map(|host| AddressGroup::of(([192, 0, 2, host], 1).into()));
        shares.charge(greedy, now, BURST / SHARE);
        assert!(shares.admit(greedy, now).is_ok());
        shares.charge(greedy, now, Duration::from_secs(1));
        assert_eq!(shares.admit(greedy, now).unwrap_err().cause, "too_many_scans");
        assert!(shares.admit(other, now).is_ok());
        assert!(shares.admit(greedy, now + Duration::from_secs(SHARE.into())).is_ok());
    }
}
