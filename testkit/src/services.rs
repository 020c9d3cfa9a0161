//! A resolver and a chain that can fail, or stop in the middle of a look-up.

use std::{
    collections::VecDeque,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
        mpsc::{Receiver, Sender, channel},
    },
};

use sealkv::host::{
    ContractState, Contracts, Identity, NameQuery, Resolver, StaticContracts, StaticResolver,
    Unreachable,
};

use crate::wait::DEADLINE;

/// Answers look-ups from `names` and `contracts`, and counts them.
#[derive(Debug, Default)]
pub struct Services {
    pub names: StaticResolver,
    pub contracts: StaticContracts,
    is_down: AtomicBool,
    look_ups: AtomicUsize,
    holds: Mutex<VecDeque<(Sender<()>, Receiver<()>)>>,
}

/// Keeps one look-up from returning its answer until this is dropped.
pub struct Hold {
    reached: Receiver<()>,
    _release: Sender<()>,
}

impl Services {
    /// Makes every look-up fail, or work again.
    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, SeqCst);
    }

    /// How many look-ups have been made.
    pub fn look_ups(&self) -> usize {
        self.look_ups.load(SeqCst)
    }

    /// Stops the next look-up just before it returns.
    pub fn hold_next(&self) -> Hold {
        let ((reach, reached), (_release, released)) = (channel(), channel());
        self.holds.lock().unwrap().push_back((reach, released));
        Hold { reached, _release }
    }

    fn deliver<T>(&self, answer: Result<T, Unreachable>) -> Result<T, Unreachable> {
        self.look_ups.fetch_add(1, SeqCst);
        let hold = self.holds.lock().unwrap().pop_front();
        if let Some((reach, released)) = hold {
            reach.send(()).unwrap();
            released.recv().unwrap_err();
        }
        if self.is_down.load(SeqCst) { Err(Unreachable::new("it is down")) } else { answer }
    }
}

impl Hold {
    /// Waits until the look-up has read its answer.
    pub fn wait(&self) {
        self.reached.recv_timeout(DEADLINE).expect("a look-up");
    }
}

impl Resolver for Services {
    fn resolve(&self, query: &NameQuery<'_>) -> Result<Option<Identity>, Unreachable> {
        self.deliver(self.names.resolve(query))
    }
}

impl Contracts for Services {
    fn state(&self, contract: &str) -> Result<Option<ContractState>, Unreachable> {
        self.deliver(self.contracts.state(contract))
    }
}
