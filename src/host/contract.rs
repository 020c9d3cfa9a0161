//! The state of the contract through which signers pay.

use std::fmt::Debug;

use super::Unreachable;

/// Reads contract state from the chain.
///
/// A store calls it outside every lock, and keeps the answer until the height changes. Give each
/// call a deadline.
pub trait Contracts: Debug + Send + Sync {
    /// Returns the state of `contract`, or `None` if the chain has no such contract.
    fn state(&self, contract: &str) -> Result<Option<ContractState>, Unreachable>;
}

/// An AUTOPAY contract and its payers.
#[derive(Clone, Debug)]
pub struct ContractState {}
