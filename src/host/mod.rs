//! What a store asks of the program around it: the time, the chain's height, who owns a name,
//! and who has paid.

mod amount;
mod clock;
pub(crate) mod contract;
mod resolver;

use std::{fmt::Debug, sync::Arc};

pub use amount::Amount;
pub use clock::{Chain, Clock, ManualClock, SystemClock};
pub use contract::{ContractState, Contracts, Delegate, StaticContracts};
pub use resolver::{Identity, NameQuery, Resolver, StaticResolver};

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

/// A service gave no usable answer, so the question is still open.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(String);

impl Unreachable {
    /// Says what went wrong.
    pub fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }

    /// Adds a service's own words, shortened and made safe for a log or a terminal.
    pub(crate) fn quoting(cause: &str, words: impl ToString) -> Self {
        const MAX_CHARS: usize = 120;
        let words = words.to_string();
        let mut rest = words.trim().chars();
        let start: String = rest.by_ref().take(MAX_CHARS).collect();
        Self(format!("{cause} {start:?}{}", if rest.next().is_some() { "..." } else { "" }))
    }
}
