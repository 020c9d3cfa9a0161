//! AUTOPAY: from a contract's state to its payer's capacity.

use sealkv::{
    Network,
    host::ContractState,
    record::{FeeProof, PublicKey},
    store::Autopay,
};

use super::support::{Vector, expect_outcome, load};

#[test]
fn the_record_names_the_contract_and_the_payer() {
    let file = load("dkvs/autopay.json");
    let (record, policy) = (file["record"].record(), &file["policy"]);
    let network = match policy["address_prefix"].text() {
        "bc" => Network::Mainnet,
        "tb" => Network::Testnet,
        "bcrt" => Network::Local,
        other => panic!("no network has the prefix {other}"),
    };
    let signer = PublicKey::from_sec1(record.fields().pubkey).unwrap();
    assert_eq!(signer.address(network), file["payer"].text());
    assert_eq!(
        record.fee_proof(),
        Some(FeeProof::Autopay { pool_contract: policy["contract"].to() })
    );
}

#[test]
fn contract_states_give_their_capacities() {
    let file = load("dkvs/autopay.json");
    let policy = &file["policy"];
    for case in file["cases"].cases() {
        let mut terms =
            Autopay::new(policy["contract"].text(), case["full_record_fee_per_block"].to());
        terms.service_name = policy["service_name"].to();
        terms.recipient = policy["recipient"].to();
        terms.fee_asset_name = policy["fee_asset_name"].to();
        let state = ContractState::from_rpc_result(&case["rpc_result"]).unwrap();
        let capacity = expect_outcome(case, terms.capacity(state.as_ref(), file["payer"].text()));
        assert_eq!(capacity, case["max_records"].to::<Option<u64>>(), "{}", case["name"]);
    }
}
