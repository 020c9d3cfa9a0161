//! Scans that clients ask for. Loopback callers have one thread and strangers another, so that
//! neither replication nor the operator waits for a stranger.

use std::{
    net::IpAddr,
    num::NonZeroUsize,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender, select_biased, unbounded};
use lru::LruCache;
use parking_lot::Mutex;
use ureq_proto::http::StatusCode;

use super::{Failure, Handled, Request, Response};
use crate::{node::hub::Hub, sync::site};

/// One address may use a quarter of the strangers' thread, and get this far ahead of that.
const SHARE: u32 = 4;
const BURST: Duration = Duration::from_secs(2);
const REMEMBERED_ADDRESSES: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

type Job = Box<dyn FnOnce() + Send>;

pub(super) struct Scans {
    local: Sender<Job>,
    strangers: Sender<Job>,
    /// When each address's scans so far would have been due at its share.
    paid_until: Mutex<LruCache<IpAddr, Instant>>,
}

/// It holds at most one job for each connection.
pub(in crate::node) struct ScanQueue(Receiver<Job>);

impl Request {
    /// Runs `job` where it may scan the store, unless the caller has had its share of that.
    pub fn scan(self, job: impl FnOnce(Self) -> Handled<Response> + Send + 'static) -> Handled {
        self.defer(|request, replier| {
            let (api, site) = (request.api.clone(), site(request.caller));
            let scans = &api.scans;
            let queue = if site.is_loopback() { &scans.local } else { &scans.strangers };
            let api = api.clone();
            let job = move || replier.reply(api.scans.meter(site, || job(request)));
            queue.send(Box::new(job)).map_err(|_| Failure::overloaded("the node is stopping"))?;
            Ok(None)
        })
    }
}

impl Scans {
    pub fn new() -> (Self, [ScanQueue; 2]) {
        let ((local, first), (strangers, second)) = (unbounded(), unbounded());
        let paid_until = LruCache::sparse(REMEMBERED_ADDRESSES).into();
        (Self { local, strangers, paid_until }, [first, second].map(ScanQueue))
    }

    pub fn waiting(&self) -> usize {
        self.local.len() + self.strangers.len()
    }

    /// Judged when a scan's turn comes, so that queueing many at once gains nothing.
    fn meter<T>(&self, site: IpAddr, scan: impl FnOnce() -> Handled<T>) -> Handled<T> {
        if site.is_loopback() {
            return scan();
        }
        let started = Instant::now();
        self.admit(site, started)?;
        let result = scan();
        self.charge(site, started, started.elapsed());
        result
    }

    fn admit(&self, site: IpAddr, now: Instant) -> Handled<()> {
        if self.paid_until.lock().peek(&site).is_none_or(|&until| until <= now + BURST) {
            return Ok(());
        }
        let message = "this address has asked for more scans than its share";
        Err(Failure::of_server(StatusCode::TOO_MANY_REQUESTS, "too_many_scans", message))
    }

    fn charge(&self, site: IpAddr, started: Instant, took: Duration) {
        let mut paid_until = self.paid_until.lock();
        let until = paid_until.get_or_insert_mut(site, || started);
        *until = started.max(*until) + took * SHARE;
    }
}

impl ScanQueue {
    pub fn run(self, hub: &Hub) {
        loop {
            select_biased! {
                recv(hub.stopped) -> _ => return,
                recv(self.0) -> job => match job {
                    Ok(job) => job(),
                    Err(_) => return,
                },
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_has_had_its_share_waits_while_others_scan() {
        let ((scans, _), now) = (Scans::new(), Instant::now());
        let (greedy, other) = ([192, 0, 2, 1].into(), [192, 0, 2, 2].into());
        scans.charge(greedy, now, BURST / SHARE);
        assert!(scans.admit(greedy, now).is_ok());
        scans.charge(greedy, now, Duration::from_secs(1));
        assert_eq!(scans.admit(greedy, now).unwrap_err().cause, "too_many_scans");
        assert!(scans.admit(other, now).is_ok());
        assert!(scans.admit(greedy, now + Duration::from_secs(SHARE.into())).is_ok());
    }
}
