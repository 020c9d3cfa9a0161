//! What a store asks of the program around it: the time, the chain's height, who owns a name,
//! and who has paid.

mod amount;
mod chain_problem;
mod clock;
pub(crate) mod contract;
mod resolver;
mod timekeeper;
mod unreachable;

use std::sync::Arc;

pub use amount::Amount;
pub use chain_problem::ChainProblem;
pub use clock::{Chain, Clock, ManualClock, SystemClock};
pub use contract::{ContractState, Contracts, Delegate, OnPayer, StaticContracts};
pub use resolver::{Identity, NameQuery, Resolver, StaticResolver};
pub use timekeeper::{ClockDoubt, ClockState};
pub(crate) use timekeeper::{ClockSample, EARLIEST_TIME, TimeReading, Timekeeper};
pub use unreachable::Unreachable;

/// A store's sources of outside facts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Host {
    /// The system's clock by default.
    pub clock: Arc<dyn Clock>,
    /// Without one, nothing expires by height.
    pub chain: Option<Arc<dyn Chain>>,
    /// Without one, `/name` and `/svc` cannot be written.
    pub resolver: Option<Arc<dyn Resolver>>,
    /// Without one, no AUTOPAY proof pays.
    pub contracts: Option<Arc<dyn Contracts>>,
}

impl Default for Host {
    fn default() -> Self {
        Self { clock: Arc::new(SystemClock), chain: None, resolver: None, contracts: None }
    }
}
