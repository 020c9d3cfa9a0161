//! `sealkv::host`

use std::{
    collections::HashMap,
    error::Error as StdError,
    fmt::{Debug, Display},
    result::Result as StdResult,
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use sealkv::{
    host::{
        Amount, Chain, Clock, ContractState, Contracts, Delegate, Host, Identity, ManualClock,
        NameQuery, Resolver, StaticContracts, StaticResolver, SystemClock, Unreachable,
    },
    record::{Height, Namespace, ParseError, PublicKey, Timestamp},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

fn amount() {
    implements!(Amount: Send + Sync + Clone + Default + Ord + From<u64>);
    implements!(Amount: FromStr<Err = ParseError> + Display + Debug + Serialize + DeserializeOwned);
    let _: fn(&Amount) -> bool = Amount::is_zero;
}

fn chain() {
    #[derive(Debug)]
    struct Own;
    impl Chain for Own {
        fn height(&self) -> Option<Height> {
            unimplemented!()
        }
    }
    implements!(Box<dyn Chain>: Debug + Send + Sync);
}

fn clock() {
    #[derive(Debug)]
    struct Own;
    impl Clock for Own {
        fn now(&self) -> Timestamp {
            unimplemented!()
        }
    }
    implements!(Box<dyn Clock>: Debug + Send + Sync);
}

fn contract_state(it: &ContractState) {
    implements!(ContractState: Send + Sync + Clone + Debug + Default + Eq);
    let _: &String = &it.template_name;
    let _: &bool = &it.active;
    let _: &String = &it.service_name;
    let _: &String = &it.recipient;
    let _: &String = &it.fee_asset_name;
    let _: &Option<Amount> = &it.min_amount_per_block;
    let _: &HashMap<String, Delegate> = &it.delegates;
    let _: &str = ContractState::AUTOPAY_TEMPLATE;
    let _: fn() -> ContractState = ContractState::autopay;
    let _: fn(&Value) -> StdResult<Option<ContractState>, Unreachable> =
        ContractState::from_rpc_result;
    fn paid_by(
        it: ContractState,
        address: impl Into<String>,
        per_block: Amount,
        balance: Amount,
    ) -> ContractState {
        ContractState::paid_by(it, address, per_block, balance)
    }
}

fn contracts() {
    #[derive(Debug)]
    struct Own;
    impl Contracts for Own {
        fn state(&self, _: &str) -> StdResult<Option<ContractState>, Unreachable> {
            unimplemented!()
        }
    }
    implements!(Box<dyn Contracts>: Debug + Send + Sync);
}

fn delegate(it: &Delegate) {
    implements!(Delegate: Send + Sync + Clone + Debug + Eq);
    let _: &Amount = &it.amount_per_block;
    let _: &Amount = &it.balance;
    let _: &bool = &it.active;
}

fn host(it: &Host) {
    implements!(Host: Send + Sync + Clone + Debug + Default);
    let _: &Arc<dyn Clock> = &it.clock;
    let _: &Option<Arc<dyn Chain>> = &it.chain;
    let _: &Option<Arc<dyn Resolver>> = &it.resolver;
    let _: &Option<Arc<dyn Contracts>> = &it.contracts;
}

fn identity(it: &Identity) {
    implements!(Identity: Send + Sync + Clone + Debug + Eq + Serialize + DeserializeOwned);
    let _: &String = &it.name;
    let _: &Vec<PublicKey> = &it.signing_keys;
    let _: &Vec<String> = &it.owner_addresses;
    let _: &bool = &it.active;
    let _: fn(Identity, PublicKey) -> Identity = Identity::signed_by;
    fn new(name: impl Into<String>) -> Identity {
        Identity::new(name)
    }
    fn owned_by(it: Identity, address: impl Into<String>) -> Identity {
        Identity::owned_by(it, address)
    }
}

fn manual_clock() {
    implements!(ManualClock: Send + Sync + Debug + Clock + Chain);
    let _: fn(Timestamp) -> ManualClock = ManualClock::new;
    let _: fn(&ManualClock, Duration) = ManualClock::advance;
    let _: fn(&ManualClock, Timestamp) = ManualClock::set_time;
    let _: fn(&ManualClock, Height) = ManualClock::set_height;
}

fn name_query<'a>(it: &NameQuery<'a>) {
    implements!(NameQuery<'static>: Send + Sync + Copy + Debug);
    let _: &Namespace = &it.namespace;
    let _: &&'a str = &it.name_id;
    let _: &&'a str = &it.signer_address;
    let _: fn(Namespace, &'a str, &'a str) -> NameQuery<'a> = NameQuery::new;
}

fn resolver() {
    #[derive(Debug)]
    struct Own;
    impl Resolver for Own {
        fn resolve(&self, _: &NameQuery<'_>) -> StdResult<Option<Identity>, Unreachable> {
            unimplemented!()
        }
    }
    implements!(Box<dyn Resolver>: Debug + Send + Sync);
}

fn static_contracts() {
    implements!(StaticContracts: Send + Sync + Debug + Default + Contracts);
    let _: fn() -> StaticContracts = StaticContracts::new;
    let _: fn(&StaticContracts, &str, ContractState) = StaticContracts::set;
    let _: fn(&StaticContracts, &str) = StaticContracts::remove;
}

fn static_resolver() {
    implements!(StaticResolver: Send + Sync + Debug + Default + Resolver);
    let _: fn() -> StaticResolver = StaticResolver::new;
    let _: fn(&StaticResolver, Identity) = StaticResolver::set_name;
    let _: fn(&StaticResolver, Identity) = StaticResolver::set_service;
    let _: fn(&StaticResolver, &str) = StaticResolver::remove_name;
    let _: fn(&StaticResolver, &str) = StaticResolver::remove_service;
}

fn system_clock() {
    implements!(SystemClock: Send + Sync + Copy + Debug + Default + Clock);
    let _ = SystemClock;
}

fn unreachable() {
    implements!(Unreachable: Send + Sync + Clone + Eq + StdError);
    fn new(cause: impl ToString) -> Unreachable {
        Unreachable::new(cause)
    }
}
