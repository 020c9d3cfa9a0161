//! Keys, prefixes, filters and addresses.

use sealkv::{
    Network,
    record::{Fields, Filter, Key, Prefix, PublicKey, Record, Signer, name_id},
};
use serde_json::json;

use super::support::{Vector, expect_outcome, load};

#[test]
fn keys_follow_the_grammar() {
    for case in load("dkvs/keys.json")["keys"].cases() {
        if let Some(key) = expect_outcome(case, Key::new(case["key"].text())) {
            assert_eq!(key.namespace(), case["namespace"].to(), "{key}");
            let collection = key.collection().map(|path| path.to_string()).unwrap_or_default();
            assert_eq!(collection, case["collection_path"].text(), "{key}");
        }
    }
}

#[test]
fn prefixes_follow_the_grammar() {
    for case in load("dkvs/keys.json")["prefixes"].cases() {
        expect_outcome(case, Prefix::new(case["prefix"].text()));
    }
}

#[test]
fn names_give_their_ids() {
    for case in load("dkvs/keys.json")["names"].cases() {
        assert_eq!(name_id(case["name"].text()), case["name_id"].text(), "{case}");
    }
}

#[test]
fn filters_normalise_and_match() {
    let file = load("dkvs/keys.json");
    for case in file["filters"].cases() {
        let filter = Filter::new(case["type"].text(), case["target"].text());
        if let Some(filter) = expect_outcome(case, filter) {
            assert_eq!(json!(filter), case["normalised"]);
            let probes = file["filter_probe_keys"].cases().iter();
            let matches: Vec<_> = probes.filter(|key| filter.matches(key.text())).collect();
            assert_eq!(json!(matches), case["matches"], "{filter}");
        }
    }
}

#[test]
fn secrets_give_their_accounts_and_addresses() {
    for case in load("dkvs/addresses.json").cases() {
        let key = case["private_key"].text().parse::<Signer>().unwrap().public_key();
        let pubkey = case["pubkey"].bytes();
        assert_eq!(PublicKey::from_sec1(&pubkey), Ok(key));

        // An account belongs to one spelling of a key, and an address to all of them.
        let record = Record::new(Fields { pubkey: &pubkey, ..Fields::default() }).unwrap();
        assert_eq!(record.account_id(), case["account_id"].to());
        assert_eq!(key.account_id() == record.account_id(), pubkey == key.as_bytes());
        assert_eq!(key.address(Network::Mainnet), case["mainnet"].text());
        assert_eq!(key.address(Network::Testnet), case["testnet"].text());
    }
}
