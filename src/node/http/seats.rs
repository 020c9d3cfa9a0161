//! How many connections are open, in all and from each address.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use parking_lot::Mutex;

use super::HttpOptions;
use crate::sync::site;

/// So many callers past the limits are told why. The rest are hung up on.
const MAX_REFUSALS: usize = 64;

#[derive(Default)]
pub(super) struct Seats(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    open: usize,
    refused: usize,
    by_site: HashMap<IpAddr, usize>,
}

/// One connection's place, given back on drop.
pub(super) struct Seat {
    seats: Arc<Seats>,
    site: IpAddr,
    /// Why it is only good for being told to leave.
    pub refusal: Option<&'static str>,
}

impl Seats {
    pub fn take(
        self: &Arc<Self>,
        caller: SocketAddr,
        limits: &HttpOptions,
    ) -> Result<Seat, &'static str> {
        let (mut counts, site) = (self.0.lock(), site(caller));
        let kept = if site.is_loopback() { 0 } else { limits.max_connections / 8 };
        let neighbours = counts.by_site.get(&site).copied().unwrap_or(0);
        let refusal = if counts.open + kept >= limits.max_connections {
            Some("this node has all the HTTP connections that it takes")
        } else if !site.is_loopback() && neighbours >= limits.max_connections_per_address {
            Some("this address has all the HTTP connections that one may have")
        } else {
            None
        };
        match refusal {
            Some(reason) if counts.refused >= MAX_REFUSALS => return Err(reason),
            Some(_) => counts.refused += 1,
            None => {
                counts.open += 1;
                counts.by_site.insert(site, neighbours + 1);
            }
        }
        Ok(Seat { seats: self.clone(), site, refusal })
    }

    pub fn open(&self) -> usize {
        self.0.lock().open
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut counts = self.seats.0.lock();
        if self.refusal.is_some() {
            return counts.refused -= 1;
        }
        counts.open -= 1;
        if let Some(count @ 2..) = counts.by_site.remove(&self.site) {
            counts.by_site.insert(self.site, count - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strangers_are_limited_by_address_and_leave_seats_for_loopback() {
        let limits = HttpOptions {
            max_connections: 8,
            max_connections_per_address: 4,
            ..HttpOptions::default()
        };
        let seats = Arc::<Seats>::default();
        let take = |ip: [u8; 4], count| {
            let taken = (0..count).map(|_| seats.take((ip, 1).into(), &limits).unwrap());
            Vec::from_iter(taken.filter(|seat| seat.refusal.is_none()))
        };
        let held = [take([192, 0, 2, 1], 5), take([192, 0, 2, 2], 5), take([127, 0, 0, 1], 5)];
        assert_eq!(held.each_ref().map(Vec::len), [4, 3, 1]);
        drop(held);
        assert_eq!(take([127, 0, 0, 1], 9).len(), 8);
        assert!(seats.0.lock().by_site.is_empty());
    }

    #[test]
    fn only_so_many_callers_are_told_that_there_is_no_seat() {
        let limits = HttpOptions { max_connections: 1, ..HttpOptions::default() };
        let seats = Arc::<Seats>::default();
        let take = || seats.take(([127, 0, 0, 1], 1).into(), &limits);
        let _held = Vec::from_iter((0..=MAX_REFUSALS).map(|_| take().unwrap()));
        assert!(take().is_err());
    }
}
