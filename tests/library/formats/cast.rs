//! The keys, clock and host that every fixture is written and read with. None of it may change.

use std::{sync::Arc, time::Duration};

use sealkv::{
    Draft, Key, Options, Record, Signer,
    host::{ContractState, Identity, ManualClock, StaticContracts, StaticResolver},
    private::{
        self, AccountId, DeviceId, Did, RealmId, Time,
        client::{AccountSecret, Author, HpkeSecret, SigningSecret},
        payload::{AccountData, Payload},
    },
    record::{BlobLimits, FeeProof, Timestamp},
    store::{Autopay, FeePolicy},
};

pub const START: Timestamp = Timestamp(1_800_000_000_000);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const STATION: &str = "ak:did_core:web:station.example";
pub const OWN_COLUMN: &str = "own";
const CONTRACT: &str = "pool";

/// An hour after [`START`], when the writing ended.
pub fn clock() -> Arc<ManualClock> {
    Arc::new(ManualClock::new(START + HOUR))
}

pub fn writer() -> Signer {
    Signer::from_secret(&[1; 32]).unwrap()
}

pub fn options() -> Options {
    let (resolver, contracts) = (StaticResolver::new(), StaticContracts::new());
    let (mut options, key) = (Options::default(), writer().public_key());
    resolver.set_name(Identity::new("shop").signed_by(key));
    resolver.set_service(Identity::new("shop").signed_by(key));
    let payer = key.address(Default::default());
    contracts.set(CONTRACT, ContractState::autopay().paid_by(payer, 1000.into(), 1000.into()));
    options.host.clock = clock();
    options.host.resolver = Some(Arc::new(resolver));
    options.host.contracts = Some(Arc::new(contracts));
    options.policy.fees = Some(FeePolicy::Autopay(Autopay::new(CONTRACT, 1.into())));
    options.policy.system_keys = vec![key];
    options
}

pub fn key(name: &str) -> Key {
    Key::personal(writer().account_id(), name).unwrap()
}

pub fn blob_key(name: &str) -> Key {
    Key::blob(writer().account_id(), name).unwrap()
}

pub fn paid(key: &Key, value: impl Into<Vec<u8>>) -> Draft {
    Draft::new(key, value).fee_proof(&FeeProof::Autopay { pool_contract: CONTRACT.into() })
}

/// A manifest and its one chunk.
pub fn blob(name: &str) -> Vec<Record> {
    let draft = paid(&blob_key(name), format!("the blob {name}"));
    draft.sign_blob(&writer(), 1, START, &BlobLimits::default()).unwrap()
}

pub fn realm() -> RealmId {
    "ak:realm:AQcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcH".parse().unwrap()
}

pub fn device() -> DeviceId {
    "ak:device:01900000-0000-7000-8000-000000000001".parse().unwrap()
}

pub fn person() -> Author {
    author("did:web:person.example", device().as_str(), 2)
}

pub fn agent() -> Author {
    author("did:web:agent.example", "key", 3)
}

pub fn hpke_secret() -> HpkeSecret {
    HpkeSecret::from_bytes([4; 32])
}

pub fn account_secret() -> AccountSecret {
    AccountSecret::from_bytes([5; 32])
}

pub fn now() -> Time {
    (START + HOUR).into()
}

pub fn sign(author: &Author, payload: impl Into<Payload>) -> private::Event {
    author.sign(&realm(), payload, now()).unwrap()
}

pub fn set(key: &str, revision: u64, value: &str) -> private::Event {
    sign(&person(), AccountData::plain(key.parse().unwrap(), revision, value.into()))
}

fn author(did: &str, key_name: &str, seed: u8) -> Author {
    let principal_id = did.parse::<Did>().unwrap().core_id().unwrap();
    Author {
        account_id: AccountId { principal_id, station_id: STATION.parse().unwrap() },
        verification_method: format!("{did}#{key_name}").parse().unwrap(),
        secret: SigningSecret::from_bytes([seed; 32]),
    }
}
