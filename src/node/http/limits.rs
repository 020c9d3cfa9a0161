//! How many connections are open, in all and from each address.

use std::{collections::HashMap, net::SocketAddr, sync::Arc};

use parking_lot::Mutex;

use super::options::HttpOptions;
use crate::node::address::AddressGroup;

/// How many connections over the limits may be open to be told why they are refused. Any further
/// ones are closed without a reply.
const MAX_REFUSALS: usize = 64;

#[derive(Default)]
pub(super) struct ConnectionLimits(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    open: usize,
    refused: usize,
    by_group: HashMap<AddressGroup, usize>,
}

/// One connection's place, given back on drop.
pub(super) struct ConnectionSlot {
    connections: Arc<ConnectionLimits>,
    group: AddressGroup,
    /// Set if the connection is over a limit: it gets this message and is then closed.
    pub refusal: Option<&'static str>,
}

impl ConnectionLimits {
    pub fn take(
        self: &Arc<Self>,
        caller: SocketAddr,
        limits: &HttpOptions,
    ) -> Result<ConnectionSlot, &'static str> {
        let group = AddressGroup::of(caller);
        let mut counts = self.0.lock();
        // An eighth of the connections is kept for loopback, so that the operator can get in.
        let kept = if group.is_loopback() { 0 } else { limits.max_connections / 8 };
        let neighbours = counts.by_group.get(&group).copied().unwrap_or(0);
        let refusal = if counts.open + kept >= limits.max_connections {
            Some("this node has all the HTTP connections that it takes")
        } else if !group.is_loopback() && neighbours >= limits.max_connections_per_address {
            Some("this address has all the HTTP connections that one may have")
        } else {
            None
        };
        match refusal {
            Some(reason) if counts.refused >= MAX_REFUSALS => return Err(reason),
            Some(_) => counts.refused += 1,
            None => {
                counts.open += 1;
                counts.by_group.insert(group, neighbours + 1);
            }
        }
        Ok(ConnectionSlot { connections: self.clone(), group, refusal })
    }

    pub fn open(&self) -> usize {
        self.0.lock().open
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        let mut counts = self.connections.0.lock();
        if self.refusal.is_some() {
            counts.refused -= 1;
            return;
        }
        counts.open -= 1;
        if let Some(count @ 2..) = counts.by_group.remove(&self.group) {
            counts.by_group.insert(self.group, count - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strangers_are_limited_by_address_and_leave_slots_for_loopback() {
        let limits = HttpOptions {
            max_connections: 8,
            max_connections_per_address: 4,
            ..HttpOptions::default()
        };
        let connections = Arc::<ConnectionLimits>::default();
        let take = |ip: [u8; 4], count| {
            let taken = (0..count).map(|_| connections.take((ip, 1).into(), &limits).unwrap());
            Vec::from_iter(taken.filter(|slot| slot.refusal.is_none()))
        };
        let held = [take([192, 0, 2, 1], 5), take([192, 0, 2, 2], 5), take([127, 0, 0, 1], 5)];
        assert_eq!(held.each_ref().map(Vec::len), [4, 3, 1]);
        drop(held);
        assert_eq!(take([127, 0, 0, 1], 9).len(), 8);
        assert!(connections.0.lock().by_group.is_empty());
    }

    #[test]
    fn only_so_many_callers_are_told_that_there_is_no_slot() {
        let limits = HttpOptions { max_connections: 1, ..HttpOptions::default() };
        let connections = Arc::<ConnectionLimits>::default();
        let take = || connections.take(([127, 0, 0, 1], 1).into(), &limits);
        let _held = Vec::from_iter((0..=MAX_REFUSALS).map(|_| take().unwrap()));
        assert!(take().is_err());
    }
}
