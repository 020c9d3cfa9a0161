//! A contract at one height, in sixteen bytes for each of its payers.

use std::hash::{BuildHasher, RandomState};

use super::autopay::{Autopay, Shortfall};
use crate::{
    host::{ContractState, Contracts, Unreachable},
    record::Refusal,
};

#[derive(Debug)]
pub(super) struct Payers {
    /// The contract's terms without its payers, or `None` if it does not exist.
    state: Option<ContractState>,
    /// Its key is secret and new at each height, so nobody can search for an address that has the
    /// same id as a payer's.
    hasher: RandomState,
    /// These are sorted by id.
    payers: Vec<Payer>,
}

#[derive(Debug)]
struct Payer {
    id: PayerId,
    shortfall: Option<Shortfall>,
    capacity: u64,
}

/// A hash of an address. With 200,000 payers, one stranger in 300 billion passes for one.
type PayerId = [u8; 7];

impl Payers {
    /// Fails if the contract has more than `max_payers`.
    pub fn read(
        chain: &dyn Contracts,
        terms: &Autopay,
        max_payers: usize,
    ) -> Result<Self, Unreachable> {
        let hasher = RandomState::new();
        let mut payers = Vec::new();
        let state = chain.stream_state(terms.contract.trim(), &mut |address, delegate| {
            if payers.len() == max_payers {
                return Err(Unreachable::new(format!(
                    "the contract has more than {max_payers} payers, which takes a larger memory budget"
                )));
            }
            let payment = terms.payment(&delegate);
            let (shortfall, capacity) = (payment.err(), payment.unwrap_or(0));
            payers.push(Payer { id: id_of(&hasher, address), shortfall, capacity });
            Ok(())
        })?;
        payers.sort_unstable_by_key(|payer| payer.id);
        Ok(Self { state, hasher, payers })
    }

    /// How many records the address `payer` may have.
    pub fn capacity(&self, terms: &Autopay, payer: &str) -> Result<u64, Refusal> {
        let found = self.payers.binary_search_by_key(&id_of(&self.hasher, payer), |payer| payer.id);
        let found = found.ok().map(|index| &self.payers[index]);
        let payment = found.map(|payer| payer.shortfall.map_or(Ok(payer.capacity), Err));
        terms.judge(self.state.as_ref(), payer, payment)
    }
}

fn id_of(hasher: &RandomState, address: &str) -> PayerId {
    let [id @ .., _] = hasher.hash_one(address).to_le_bytes();
    id
}
