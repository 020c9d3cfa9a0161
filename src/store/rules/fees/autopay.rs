//! The terms on which a contract's payers get storage.

use crate::{
    Network,
    host::{Amount, ContractState, Delegate},
    record::{Cause, Refusal},
};

const TESTNET_RECIPIENT: &str = "tb1p339xkycqwld32maj9eu5vugnwlqxxfef3dx8umse5m42szx3n6aq6qv65g";

/// The contract that signers must pay, and what it must say. An empty term is not checked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Autopay {
    /// The contract's address. While it is empty, nothing pays.
    pub contract: String,
    /// What the contract must pay for.
    pub service_name: String,
    /// Whom the contract must pay.
    pub recipient: String,
    /// The asset that the contract must count in.
    pub fee_asset_name: String,
    /// The minimum payment that the contract must have.
    pub min_amount_per_block: Option<Amount>,
    /// The price of one record of any size, which must be above zero.
    pub full_record_fee_per_block: Amount,
}

/// Why a payer's payments buy nothing.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Shortfall {
    #[error("the signer's payments are not active")]
    Inactive,
    #[error("the signer pays no amount per block")]
    NoAmount,
    #[error("the signer's balance does not cover the next block")]
    Balance,
    #[error("records have no price")]
    NoPrice,
}

impl Autopay {
    /// Takes the payers of `contract` at this price, whatever its other terms.
    pub fn new(contract: impl Into<String>, full_record_fee_per_block: Amount) -> Self {
        Self { contract: contract.into(), full_record_fee_per_block, ..Self::default() }
    }

    /// The usual terms of a network, without a contract. Only testnet has any, the price included.
    pub fn default_for(network: Network) -> Self {
        match network {
            Network::Testnet => Self {
                contract: String::new(),
                service_name: "dkvs".into(),
                recipient: TESTNET_RECIPIENT.into(),
                fee_asset_name: "brc20:f:sgas".into(),
                min_amount_per_block: Some(1.into()),
                full_record_fee_per_block: 1.into(),
            },
            Network::Local | Network::Mainnet => Self::default(),
        }
    }

    /// How many records the address `payer` may have, given the contract's state if it exists.
    pub fn capacity(&self, state: Option<&ContractState>, payer: &str) -> Result<u64, Refusal> {
        let payment = state.and_then(|state| state.delegates.get(payer));
        self.judge(state, payer, payment.map(|delegate| self.payment(delegate)))
    }

    /// What a payer's payments come to under these terms.
    pub(super) fn payment(&self, delegate: &Delegate) -> Result<u64, Shortfall> {
        let amount = &delegate.amount_per_block;
        if !delegate.active {
            Err(Shortfall::Inactive)
        } else if amount.is_zero() {
            Err(Shortfall::NoAmount)
        } else if delegate.balance < *amount {
            Err(Shortfall::Balance)
        } else {
            amount.buys(&self.full_record_fee_per_block).ok_or(Shortfall::NoPrice)
        }
    }

    /// The capacity of `payer`, given its [`payment`](Self::payment) if it is among the payers.
    pub(super) fn judge(
        &self,
        state: Option<&ContractState>,
        payer: &str,
        payment: Option<Result<u64, Shortfall>>,
    ) -> Result<u64, Refusal> {
        let refuse = |detail: String| Cause::InvalidFeeProof.because(detail);
        self.check_terms(state.ok_or_else(|| refuse("the contract does not exist".into()))?)?;
        let payment =
            payment.ok_or_else(|| refuse(format!("{payer} does not pay the contract")))?;
        payment.map_err(|shortfall| refuse(shortfall.to_string()))
    }

    fn check_terms(&self, state: &ContractState) -> Result<(), Refusal> {
        let is_autopay = state.template_name.trim() == ContractState::AUTOPAY_TEMPLATE;
        require(is_autopay, "the contract is not an AUTOPAY contract")?;
        require(state.active, "the contract is closed or not active")?;
        let service = meets(&self.service_name, &state.service_name, str::eq_ignore_ascii_case);
        require(service, "the contract pays for another service")?;
        let recipient = meets(&self.recipient, &state.recipient, str::eq_ignore_ascii_case);
        require(recipient, "the contract pays another recipient")?;
        let asset = meets(&self.fee_asset_name, &state.fee_asset_name, str::eq);
        require(asset, "the contract pays in another asset")?;
        let minimum = self.min_amount_per_block.is_none()
            || self.min_amount_per_block == state.min_amount_per_block;
        require(minimum, "the contract has another minimum payment")
    }
}

fn meets(term: &str, found: &str, equal: fn(&str, &str) -> bool) -> bool {
    term.trim().is_empty() || equal(term.trim(), found.trim())
}

fn require(rule: bool, detail: &'static str) -> Result<(), Refusal> {
    Cause::InvalidFeeProof.unless(rule, detail)
}
