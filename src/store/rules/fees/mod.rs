//! Which fee proofs pay for storage.

mod autopay;
mod payers;
#[cfg(test)]
mod tests;

use std::{num::NonZeroUsize, sync::Arc};

use lru::LruCache;
use parking_lot::Mutex;

pub use autopay::Autopay;
use payers::Payers;

use crate::{
    Error, Network, Result, Unavailable,
    host::Contracts,
    record::{AccountId, Cause, FeeProof, Height, PublicKey, Record},
};

const CACHED_ADDRESSES: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// What a node asks for storing a record. Delete commands are always free.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FeePolicy {
    /// Takes records with no proof or with FREE_LOCAL. Mainnet does not allow it.
    Free,
    /// Takes records whose signer pays a contract at every block.
    Autopay(Autopay),
    /// Takes nothing.
    Closed,
}

impl FeePolicy {
    /// The policy of a node that was given none. Only the local network's takes any record.
    pub fn default_for(network: Network) -> Self {
        match network {
            Network::Local => Self::Free,
            Network::Testnet => Self::Autopay(Autopay::default_for(network)),
            Network::Mainnet => Self::Closed,
        }
    }

    /// Fails with [`Error::Settings`] if `network` does not allow this policy.
    pub fn check_network(&self, network: Network) -> Result<()> {
        if *self == Self::Free && network == Network::Mainnet {
            return Err(Error::Settings(
                "mainnet has no free writes: use autopay or closed".into(),
            ));
        }
        Ok(())
    }
}

/// Applies a [`FeePolicy`].
#[derive(Debug)]
pub(crate) struct Fees {
    policy: FeePolicy,
    network: Network,
    contracts: Option<Arc<dyn Contracts>>,
    max_payers: usize,
    /// A policy names one contract, so one entry is the whole cache. The lock is held while the
    /// contract is read, so that there is never more than one list of payers in memory.
    last_payers: Mutex<Option<(Height, Payers)>>,
    addresses: Mutex<LruCache<AccountId, Arc<str>>>,
}

impl Fees {
    pub fn new(
        policy: FeePolicy,
        network: Network,
        contracts: Option<Arc<dyn Contracts>>,
        max_payers: usize,
    ) -> Result<Self> {
        policy.check_network(network)?;
        match &policy {
            FeePolicy::Autopay(terms)
                if terms.full_record_fee_per_block.is_zero()
                    && !terms.contract.trim().is_empty() =>
            {
                Err(Error::Settings("autopay needs a full_record_fee_per_block above zero".into()))
            }
            _ => Ok(Self {
                policy,
                network,
                contracts,
                max_payers,
                last_payers: Mutex::default(),
                addresses: Mutex::new(LruCache::new(CACHED_ADDRESSES)),
            }),
        }
    }

    pub fn policy(&self) -> &FeePolicy {
        &self.policy
    }

    /// Whether [`check`](Self::check) may have to wait for the chain.
    pub fn may_block(&self) -> bool {
        self.contracts.is_some()
            && matches!(&self.policy, FeePolicy::Autopay(terms) if !terms.contract.trim().is_empty())
    }

    /// Why no fee can be checked until the operator acts, if that is so.
    #[cfg(feature = "node")]
    pub fn lasting_problem(&self) -> Option<crate::host::ChainProblem> {
        self.contracts.as_ref().filter(|_| self.may_block())?.lasting_problem()
    }

    /// Checks a record's proof, and returns how many records its payer may have, if it is paid.
    pub fn check(&self, record: &Record, height: Height) -> Result<Option<u64>> {
        match &self.policy {
            FeePolicy::Free => match record.fields().fee_proof {
                [] => Ok(None),
                proof if FeeProof::decode(proof)? == FeeProof::FreeLocal => Ok(None),
                _ => Err(refuse(record, "this node stores for free, and takes no payment")),
            },
            FeePolicy::Autopay(terms) => self.check_autopay(terms, record, height).map(Some),
            FeePolicy::Closed => Err(refuse(record, "this node's fee policy is closed")),
        }
    }

    fn check_autopay(&self, terms: &Autopay, record: &Record, height: Height) -> Result<u64> {
        let contract = terms.contract.trim();
        if contract.is_empty() {
            return Err(refuse(record, "this node has no AUTOPAY contract configured"));
        }
        let Some(contracts) = &self.contracts else {
            return Err(refuse(record, "this node has no chain to read its AUTOPAY contract from"));
        };
        let FeeProof::Autopay { pool_contract } = FeeProof::decode(record.fields().fee_proof)?
        else {
            return Err(refuse(record, "this node takes only AUTOPAY"));
        };
        if !pool_contract.trim().eq_ignore_ascii_case(contract) {
            return Err(refuse(record, "it names another contract than this node's"));
        }
        let payer = self.payer(record)?;
        let mut last = self.last_payers.lock();
        // Without a chain the height stays 0, and the entry would never be replaced.
        last.take_if(|(read_at, _)| *read_at != height || height.0 == 0);
        let (_, payers) = match &mut *last {
            Some(cached) => cached,
            empty => {
                let payers = Payers::read(contracts.as_ref(), terms, self.max_payers);
                empty.insert((height, payers.map_err(Unavailable::Contract)?))
            }
        };
        Ok(payers.capacity(terms, &payer)?)
    }

    fn payer(&self, record: &Record) -> Result<Arc<str>> {
        let account = record.account_id();
        if let Some(address) = self.addresses.lock().get(&account) {
            return Ok(address.clone());
        }
        let key = PublicKey::from_sec1(record.pubkey())
            .map_err(|_| refuse(record, "the signer's key has no address"))?;
        let address: Arc<str> = key.address(self.network).into();
        self.addresses.lock().put(account, address.clone());
        Ok(address)
    }
}

/// The protocol has a cause of its own for a record with no proof, whatever else is wrong.
fn refuse(record: &Record, detail: &'static str) -> Error {
    let is_missing = record.fields().fee_proof.is_empty();
    let cause = if is_missing { Cause::FeeProofRequired } else { Cause::InvalidFeeProof };
    cause.because(detail).into()
}
