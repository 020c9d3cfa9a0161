//! Which fee proofs pay for storage.

use std::sync::Arc;

use crate::{
    Network, Result,
    host::Contracts,
    record::{Cause, FeeProof, Height, Record},
};

/// What a node asks for storing a record. Delete commands are always free.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum FeePolicy {
    /// Takes records with no proof or with FREE_LOCAL.
    Free,
    /// Takes nothing.
    Closed,
}

impl FeePolicy {
    /// The policy of a node that was given none.
    pub fn default_for(network: Network) -> Self {
        if network == Network::Local { Self::Free } else { Self::Closed }
    }
}

/// Applies a [`FeePolicy`].
#[derive(Debug)]
pub(crate) struct Fees(FeePolicy);

impl Fees {
    pub fn new(policy: FeePolicy, _: Network, _: Option<Arc<dyn Contracts>>) -> Result<Self> {
        Ok(Self(policy))
    }

    pub fn policy(&self) -> &FeePolicy {
        &self.0
    }

    /// Whether [`check`](Self::check) may have to wait for the chain.
    pub fn may_block(&self) -> bool {
        false
    }

    /// Checks a record's proof, and returns how many records its payer may have, if it is paid.
    pub fn check(&self, record: &Record, _: Height) -> Result<Option<u64>> {
        let is_free =
            record.fields().fee_proof.is_empty() || record.fee_proof() == Some(FeeProof::FreeLocal);
        let pays = matches!(self.0, FeePolicy::Free) && is_free;
        Cause::InvalidFeeProof.unless(pays, "this node does not take it")?;
        Ok(None)
    }
}
