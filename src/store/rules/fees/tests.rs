use std::sync::{
    OnceLock, Weak,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use super::*;
use crate::{
    host::{ContractState, StaticContracts, Unreachable},
    record::{Draft, Fields, Key, Signer, Timestamp},
};

const POOL: &str = "tc1pool";

/// A chain that counts its calls, can go down, and checks that others can find addresses meanwhile.
#[derive(Debug, Default)]
struct FakeChain {
    contracts: StaticContracts,
    calls: AtomicUsize,
    is_down: AtomicBool,
    caller: OnceLock<Weak<Fees>>,
}

impl Contracts for FakeChain {
    fn state(&self, contract: &str) -> Result<Option<ContractState>, Unreachable> {
        let fees = self.caller.get().unwrap().upgrade().unwrap();
        assert!(!fees.addresses.is_locked());
        self.calls.fetch_add(1, SeqCst);
        if self.is_down.load(SeqCst) {
            return Err(Unreachable::new("down"));
        }
        self.contracts.state(contract)
    }
}

fn signer(secret: u8) -> Signer {
    Signer::from_secret(&[secret; 32]).unwrap()
}

fn payer() -> String {
    signer(1).public_key().address(Network::Testnet)
}

fn record_by(signer: &Signer, fee_proof: &[u8]) -> Record {
    let key = Key::personal(signer.account_id(), "note").unwrap();
    let record = Draft::new(&key, "text").sign(signer, 1, Timestamp(1)).unwrap();
    Record::new(Fields { fee_proof, ..record.fields() }).unwrap()
}

fn autopay_proof(contract: &str) -> Vec<u8> {
    FeeProof::Autopay { pool_contract: contract.into() }.encode()
}

fn paid() -> Record {
    record_by(&signer(1), &autopay_proof(POOL))
}

fn terms() -> Autopay {
    Autopay { contract: POOL.into(), ..Autopay::default_for(Network::Testnet) }
}

fn state(per_block: u64) -> ContractState {
    let Autopay { service_name, recipient, fee_asset_name, min_amount_per_block, .. } = terms();
    let base = ContractState::autopay().paid_by(payer(), per_block.into(), 100.into());
    ContractState { service_name, recipient, fee_asset_name, min_amount_per_block, ..base }
}

fn node(policy: FeePolicy) -> (Arc<Fees>, Arc<FakeChain>) {
    let chain = Arc::new(FakeChain::default());
    chain.contracts.set(POOL, state(10));
    let fees = Arc::new(Fees::new(policy, Network::Testnet, Some(chain.clone()), 2).unwrap());
    chain.caller.set(Arc::downgrade(&fees)).unwrap();
    (fees, chain)
}

fn verdict(fees: &Fees, record: &Record, height: u64) -> Result<Option<u64>, Cause> {
    fees.check(record, Height(height)).map_err(|error| error.cause().unwrap())
}

#[test]
fn each_policy_takes_only_its_own_proofs() {
    let text = || POOL.to_owned();
    let oneshot = FeeProof::Oneshot {
        pool_contract: text(),
        payer: payer(),
        payment_txid: text(),
        paid_amount: "10".into(),
    };
    let lease = FeeProof::Lease { pool_contract: text(), lease_contract: text(), plan_id: text() };
    let (required, invalid) = (Err(Cause::FeeProofRequired), Err(Cause::InvalidFeeProof));
    let nodes = [FeePolicy::Free, FeePolicy::Autopay(terms()), FeePolicy::Closed].map(node);
    for (proof, expected) in [
        (vec![], [Ok(None), required, required]),
        (FeeProof::FreeLocal.encode(), [Ok(None), invalid, invalid]),
        (autopay_proof(POOL), [invalid, Ok(Some(10)), invalid]),
        (autopay_proof("TC1POOL"), [invalid, Ok(Some(10)), invalid]),
        (autopay_proof("tc1other"), [invalid; 3]),
        (autopay_proof(""), [invalid; 3]),
        (oneshot.encode(), [invalid; 3]),
        (lease.encode(), [invalid; 3]),
        (vec![1, 4, 0], [invalid; 3]),
    ] {
        let record = record_by(&signer(1), &proof);
        assert_eq!(
            nodes.each_ref().map(|(fees, _)| verdict(fees, &record, 1)),
            expected,
            "{proof:?}"
        );
    }
    assert_eq!(nodes.map(|(fees, _)| fees.may_block()), [false, true, false]);
}

#[test]
fn defaults_authorise_nothing_beyond_the_local_network() {
    assert_eq!(FeePolicy::default_for(Network::Local), FeePolicy::Free);
    assert_eq!(FeePolicy::default_for(Network::Mainnet), FeePolicy::Closed);
    let (no_contract, chain) = node(FeePolicy::default_for(Network::Testnet));
    let no_chain = Fees::new(FeePolicy::Autopay(terms()), Network::Testnet, None, 2).unwrap();
    for (fees, detail) in [(&*no_contract, "no AUTOPAY contract"), (&no_chain, "no chain")] {
        let error = fees.check(&paid(), Height(1)).unwrap_err();
        assert_eq!(error.cause(), Some(Cause::InvalidFeeProof));
        assert!(error.to_string().contains(detail), "{error}");
        assert!(!fees.may_block());
    }
    assert_eq!(chain.calls.load(SeqCst), 0);
}

#[test]
fn free_mainnet_and_a_price_of_zero_are_bad_settings() {
    for policy in [FeePolicy::Free, FeePolicy::Autopay(Autopay::new(POOL, 0.into()))] {
        assert!(matches!(Fees::new(policy, Network::Mainnet, None, 2), Err(Error::Settings(_))));
    }
}

#[test]
fn each_broken_term_is_named() {
    type Change = fn(&mut ContractState);
    let changes: [(Change, &str); 11] = [
        (|it| it.template_name = "AUTOPAY.TC".into(), "not an AUTOPAY"),
        (|it| it.active = false, "closed"),
        (|it| it.service_name.clear(), "service"),
        (|it| it.recipient = payer(), "recipient"),
        (|it| it.fee_asset_name.make_ascii_uppercase(), "asset"),
        (|it| it.min_amount_per_block = Some(2.into()), "minimum"),
        (|it| it.min_amount_per_block = None, "minimum"),
        (|it| it.delegates.clear(), "does not pay"),
        (|it| it.delegates.get_mut(&payer()).unwrap().active = false, "not active"),
        (|it| *it = state(0), "no amount"),
        (|it| *it = state(101), "balance"),
    ];
    for (change, detail) in changes {
        let mut state = state(10);
        change(&mut state);
        let refusal = terms().capacity(Some(&state), &payer()).unwrap_err();
        assert!(refusal.detail().contains(detail), "{refusal} lacks {detail}");
    }
}

#[test]
fn case_spaces_and_empty_terms_do_not_refuse() {
    let mut state = state(100);
    state.service_name = " DKVS ".into();
    state.recipient.make_ascii_uppercase();
    state.min_amount_per_block = "1.00".parse().ok();
    assert_eq!(terms().capacity(Some(&state), &payer()), Ok(100));
    assert_eq!(Autopay::new(POOL, 101.into()).capacity(Some(&state), &payer()), Ok(0));
}

#[test]
fn one_signers_payment_does_not_cover_another() {
    let (fees, _chain) = node(FeePolicy::Autopay(terms()));
    let stranger = record_by(&signer(2), &autopay_proof(POOL));
    for _ in 0..2 {
        assert_eq!(verdict(&fees, &paid(), 1), Ok(Some(10)));
        assert_eq!(verdict(&fees, &stranger, 1), Err(Cause::InvalidFeeProof));
    }
}

#[test]
fn state_is_read_once_per_height() {
    let (fees, chain) = node(FeePolicy::Autopay(terms()));
    assert_eq!(verdict(&fees, &paid(), 7), Ok(Some(10)));
    chain.contracts.remove(POOL);
    assert_eq!(verdict(&fees, &paid(), 7), Ok(Some(10)));
    assert_eq!(verdict(&fees, &paid(), 8), Err(Cause::InvalidFeeProof));
    chain.contracts.set(POOL, state(20));
    assert_eq!(verdict(&fees, &paid(), 8), Err(Cause::InvalidFeeProof));
    assert_eq!(verdict(&fees, &paid(), 7), Ok(Some(20)), "a reorganisation changes the height too");
    assert_eq!(chain.calls.load(SeqCst), 3);
}

#[test]
fn state_is_not_kept_at_height_zero() {
    let (fees, chain) = node(FeePolicy::Autopay(terms()));
    assert_eq!(verdict(&fees, &paid(), 0), Ok(Some(10)));
    chain.contracts.set(POOL, state(20));
    assert_eq!(verdict(&fees, &paid(), 0), Ok(Some(20)));
}

#[test]
fn an_unreachable_contract_can_be_retried_at_the_same_height() {
    let (fees, chain) = node(FeePolicy::Autopay(terms()));
    chain.is_down.store(true, SeqCst);
    let error = fees.check(&paid(), Height(1)).unwrap_err();
    assert!(matches!(error, Error::Unavailable(Unavailable::Contract(_))), "{error}");
    chain.is_down.store(false, SeqCst);
    assert_eq!(verdict(&fees, &paid(), 1), Ok(Some(10)));
}

#[test]
fn a_contract_with_too_many_payers_is_an_outage_that_names_the_budget() {
    let (fees, chain) = node(FeePolicy::Autopay(terms()));
    let two = state(10).paid_by("second", 1.into(), 1.into());
    chain.contracts.set(POOL, two.clone());
    assert_eq!(verdict(&fees, &paid(), 1), Ok(Some(10)));
    chain.contracts.set(POOL, two.paid_by("third", 1.into(), 1.into()));
    let error = fees.check(&paid(), Height(2)).unwrap_err();
    assert!(error.is_retryable() && error.to_string().contains("memory budget"), "{error}");
}
