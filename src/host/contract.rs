//! The state of the contract through which signers pay.

use std::{collections::HashMap, fmt::Debug, mem};

use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::Value;

use super::{Amount, ChainProblem, Unreachable};

/// The most `data` members that may wrap a state.
const MAX_NESTING: usize = 8;

/// Reads contract state from the chain.
///
/// Only the writes that need the answer wait for a call, and a store keeps the answer until the
/// height changes. Give each call a deadline.
pub trait Contracts: Debug + Send + Sync {
    /// Returns the state of `contract`, or `None` if the chain has no such contract.
    fn state(&self, contract: &str) -> Result<Option<ContractState>, Unreachable>;

    /// Like [`state`](Self::state), but gives the payers to `on_payer` one by one, and returns the
    /// rest. This is what a store calls. Implement it if the payers may not all fit in memory.
    fn stream_state(
        &self,
        contract: &str,
        on_payer: &mut OnPayer<'_>,
    ) -> Result<Option<ContractState>, Unreachable> {
        let Some(mut state) = self.state(contract)? else { return Ok(None) };
        for (address, delegate) in mem::take(&mut state.delegates) {
            on_payer(&address, delegate)?;
        }
        Ok(Some(state))
    }

    /// Why no state can be read until the operator acts, if that is so. It must not block.
    fn lasting_problem(&self) -> Option<ChainProblem> {
        None
    }
}

/// Takes a payer's address and payments. Its error ends the reading.
pub type OnPayer<'a> = dyn FnMut(&str, Delegate) -> Result<(), Unreachable> + 'a;

/// An AUTOPAY contract and its payers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ContractState {
    /// The kind of contract. Only [`Self::AUTOPAY_TEMPLATE`] pays.
    pub template_name: String,
    /// Whether the status is `active` and the contract is not closed.
    pub active: bool,
    /// What the contract pays for.
    pub service_name: String,
    /// Who is paid.
    pub recipient: String,
    /// The asset in which amounts are counted.
    pub fee_asset_name: String,
    /// The least that the contract lets a payer pay.
    pub min_amount_per_block: Option<Amount>,
    /// The payers, by taproot address.
    pub delegates: HashMap<String, Delegate>,
}

/// One payer of a contract.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delegate {
    /// What it pays at each block.
    pub amount_per_block: Amount,
    /// What it has left.
    pub balance: Amount,
    /// Whether its status is `active`.
    pub active: bool,
}

impl ContractState {
    /// The template of AUTOPAY contracts.
    pub const AUTOPAY_TEMPLATE: &str = "autopay.tc";

    /// An active AUTOPAY contract with no terms and no payers.
    pub fn autopay() -> Self {
        Self { template_name: Self::AUTOPAY_TEMPLATE.into(), active: true, ..Self::default() }
    }

    /// Adds an active payer.
    #[must_use]
    pub fn paid_by(
        mut self,
        address: impl Into<String>,
        per_block: Amount,
        balance: Amount,
    ) -> Self {
        let delegate = Delegate { amount_per_block: per_block, balance, active: true };
        self.delegates.insert(address.into(), delegate);
        self
    }

    /// Reads the result of `getcontractstate`, which is `None` if there is no such contract.
    ///
    /// A payer's amount that is missing or is no [`Amount`] counts as zero, so a malformed entry
    /// affects only its own payer.
    pub fn from_rpc_result(result: &Value) -> Result<Option<Self>, Unreachable> {
        unwrap_state(result)?.map(Self::read).transpose()
    }

    pub(crate) fn read(state: &Value) -> Result<Self, Unreachable> {
        if !state.is_object() {
            return Err(Unreachable::new("the state is not a JSON object"));
        }
        let delegates = state["delegates"].as_object().into_iter().flatten();
        let is_open = matches!(state["closed"], Value::Null | Value::Bool(false));
        Ok(Self {
            template_name: text(&state["templateName"]).into(),
            active: is_active(state) && is_open,
            service_name: text(&state["serviceName"]).into(),
            recipient: text(&state["recipient"]).into(),
            fee_asset_name: text(&state["feeAssetName"]).into(),
            min_amount_per_block: Amount::deserialize(&state["minAmountPerBlock"]).ok(),
            delegates: delegates.map(|(payer, it)| (payer.clone(), Delegate::read(it))).collect(),
        })
    }
}

impl Delegate {
    pub(crate) fn read(delegate: &Value) -> Self {
        let amount = |member| Amount::deserialize(&delegate[member]).unwrap_or_default();
        Self {
            amount_per_block: amount("amountPerBlock"),
            balance: amount("balance"),
            active: is_active(delegate),
        }
    }
}

/// Finds the state in a result of `getcontractstate`. It is `None` if there is no such contract.
pub(crate) fn unwrap_state(result: &Value) -> Result<Option<&Value>, Unreachable> {
    // A service may wrap the state in several `data` members, each with a `code` of its own.
    let mut layer = result;
    for _ in 0..=MAX_NESTING {
        check_code(layer)?;
        if layer["details"]["exists"] == false {
            return Ok(None);
        }
        match (&layer["data"], &layer["state"]) {
            (Value::Null, Value::Null) => return Ok(Some(layer)),
            (Value::Null, state) => return Ok(Some(state)),
            (data, _) => layer = data,
        }
    }
    Err(Unreachable::new(format!("the state is wrapped more than {MAX_NESTING} times")))
}

/// Fails if a reply of the chain's services has a `code` other than zero.
pub(crate) fn check_code(reply: &Value) -> Result<(), Unreachable> {
    let code = &reply["code"];
    if code.is_null() || code == 0 {
        return Ok(());
    }
    let message = text(&reply["msg"]);
    Err(Unreachable::quoting("the service reports", format!("{code} {message}")))
}

/// A trimmed string, which is empty for any other value.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default().trim()
}

fn is_active(object: &Value) -> bool {
    text(&object["status"]).eq_ignore_ascii_case("active")
}

/// Contracts whose state the host sets. Their addresses match in any letter case.
#[derive(Debug, Default)]
pub struct StaticContracts(RwLock<HashMap<String, ContractState>>);

impl StaticContracts {
    /// No contracts yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds or replaces a contract. A store that has read it sees the change at the next height.
    pub fn set(&self, contract: &str, state: ContractState) {
        self.0.write().insert(contract.to_ascii_lowercase(), state);
    }

    /// Forgets a contract.
    pub fn remove(&self, contract: &str) {
        self.0.write().remove(&contract.to_ascii_lowercase());
    }
}

impl Contracts for StaticContracts {
    fn state(&self, contract: &str) -> Result<Option<ContractState>, Unreachable> {
        Ok(self.0.read().get(&contract.to_ascii_lowercase()).cloned())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn state() -> Value {
        json!({"templateName": " autopay.tc ", "status": "Active", "closed": false})
    }

    #[test]
    fn a_state_is_unwrapped_up_to_the_limit() {
        let mut result = json!({"state": state(), "data": null});
        for _ in 0..=MAX_NESTING {
            assert_eq!(ContractState::from_rpc_result(&result), Ok(Some(ContractState::autopay())));
            result = json!({"code": 0, "data": result});
        }
        assert!(ContractState::from_rpc_result(&result).is_err());
    }

    #[test]
    fn a_missing_contract_differs_from_a_failed_call() {
        let missing = json!({"data": {"details": {"exists": false}, "state": state()}});
        assert_eq!(ContractState::from_rpc_result(&missing), Ok(None));
        for failed in [json!({"code": -1, "data": state()}), json!(null), json!({"state": []})] {
            assert!(ContractState::from_rpc_result(&failed).is_err(), "{failed}");
        }
    }

    #[test]
    fn an_absurd_amount_stops_only_its_payer() {
        let payer = |amount| json!({"amountPerBlock": amount, "balance": "", "status": "active"});
        let mut result = state();
        result["delegates"] = json!({"a": payer("1e999999999"), "b": payer("2")});
        let expected = ContractState::autopay().paid_by("a", 0.into(), 0.into());
        let expected = expected.paid_by("b", 2.into(), 0.into());
        assert_eq!(ContractState::from_rpc_result(&result), Ok(Some(expected)));
    }

    #[test]
    fn static_contracts_change_in_place() {
        let contracts = StaticContracts::new();
        contracts.set("tc1Pool", ContractState::autopay());
        assert_eq!(contracts.state("TC1POOL"), Ok(Some(ContractState::autopay())));
        contracts.remove("tc1pool");
        assert_eq!(contracts.state("tc1Pool"), Ok(None));
    }
}
