//! The node's HTTP interface.
//!
//! A [`Session`] speaks HTTP/1.1 on one connection and hands each [`Request`] to a handler in
//! [`routes`]. Handlers run on a reactor, so they may do no more than a few point reads. For
//! anything else they return one of the deferred answers in [`answer`].

mod access;
mod answer;
mod exchange;
mod failure;
mod options;
mod pipe;
mod request;
mod response;
mod routes;
mod scans;
mod seats;
mod session;
mod transmit;

use std::{sync::Arc, time::Instant};

pub use options::HttpOptions;

use super::{hub::Hub, listener::Listener};
use crate::{Store, sync::Replica};
use {
    answer::{Answer, Handled},
    failure::Failure,
    pipe::Threads,
    request::Request,
    response::{Flow, Response, Source},
    scans::{ScanQueue, Scans},
    seats::Seats,
    session::Session,
};

/// The size in which long bodies are read and written.
const PIECE_BYTES: usize = 32 << 10;

/// What all of a node's HTTP connections share.
pub(super) struct Api {
    hub: Arc<Hub>,
    options: HttpOptions,
    seats: Arc<Seats>,
    scans: Scans,
    threads: Threads,
    #[cfg(feature = "private")]
    clerks: routes::private::Clerks,
    started: Instant,
}

impl Api {
    /// Each of the queues needs a thread to run it.
    pub fn new(hub: Arc<Hub>, options: HttpOptions) -> crate::Result<(Arc<Self>, [ScanQueue; 2])> {
        let options = options.normalise(&hub.replica.store)?;
        #[cfg(feature = "private")]
        let clerks = routes::private::Clerks::start(&hub.replica.store)?;
        let (scans, queues) = Scans::new();
        let (seats, threads, started) = (Arc::default(), Threads::default(), Instant::now());
        Ok((
            Arc::new(Self {
                hub,
                #[cfg(feature = "private")]
                clerks,
                options,
                seats,
                scans,
                threads,
                started,
            }),
            queues,
        ))
    }

    pub fn listen(self: &Arc<Self>) -> std::io::Result<Listener> {
        let api = self.clone();
        Listener::bind(self.options.listen, move |caller| {
            let seat = api.seats.take(caller, &api.options)?;
            Ok(Box::new(Session::new(api.clone(), caller, seat, Instant::now())))
        })
    }

    /// The path under which the routes lie: empty, or with a leading slash and no trailing one.
    pub fn prefix(&self) -> &str {
        &self.options.prefix
    }

    /// Waits for the transfers, which end soon after their connections do.
    pub fn finish(&self) {
        self.threads.join();
        #[cfg(feature = "private")]
        self.clerks.finish();
    }

    fn replica(&self) -> &Arc<Replica> {
        &self.hub.replica
    }

    fn store(&self) -> &Store {
        &self.hub.replica.store
    }
}
