//! The answers that the Arkret project publishes, which are not copied into this repository.
//!
//! `cargo test` leaves this program out. Run it with the file's path:
//! `ARKRET_KNOWN_ANSWERS=FILE cargo test --test private_known_answers`.

use std::{env, fs};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use sealkv::private::{
    Digest, DraftKey, EventId, PublicKey,
    client::{HpkeSecret, SigningSecret},
    contracts, json,
    payload::Payload,
    proof,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn answers(name: &str) -> Value {
    let path = env::var_os("ARKRET_KNOWN_ANSWERS").expect("ARKRET_KNOWN_ANSWERS names the file");
    json::parse(&fs::read(path).unwrap()).unwrap().get(name).expect(name).clone()
}

fn cases(name: &str) -> Vec<Value> {
    let cases: Vec<Value> = to(&answers(name));
    assert!(!cases.is_empty());
    cases
}

fn to<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

fn bytes(value: &Value) -> Vec<u8> {
    hex::decode(to::<String>(value)).unwrap()
}

fn check_signature(case: &Value, jws: &Value, key: PublicKey) {
    let binding = to::<String>(&case["binding_utf8"]).into_bytes();
    let secret =
        SigningSecret::from_bytes(bytes(&case["test_private_key_hex"]).try_into().unwrap());
    assert_eq!(secret.detached_jws(&binding), *jws);
    assert!(proof::verifies(&to::<String>(jws), &binding, &key));
}

#[test]
fn event_ids_and_proofs_match() {
    for case in cases("event_ids_and_proofs") {
        let preimage = to::<String>(&case["preimage_utf8"]).into_bytes();
        let event = json::parse(&preimage).unwrap();
        assert_eq!(json::canonical(&event), preimage);
        assert_eq!(Digest::of(&preimage), to(&case["event_digest"]));
        assert_eq!(EventId::of(&preimage), to(&case["event_id"]));
        if let Some(proof) = case.get("proof") {
            let binding = String::from_utf8(proof::binding(&event["actor_id"], proof)).unwrap();
            assert_eq!(binding, case["binding_utf8"]);
            let key = format!("did:key:{}", to::<String>(&case["public_key_multibase"]));
            check_signature(&case, &proof["jws"], key.parse().unwrap());
        }
    }
}

#[test]
fn the_detached_signature_matches() {
    let case = answers("detached_jws");
    assert_eq!(Digest::of(to::<String>(&case["binding_utf8"])), to(&case["binding_digest"]));
    let key = URL_SAFE_NO_PAD.decode(to::<String>(&case["public_key_b64u"])).unwrap();
    check_signature(&case, &case["jws"], PublicKey::from_bytes(&key.try_into().unwrap()).unwrap());
}

#[test]
fn canonical_json_has_the_published_digests() {
    for case in cases("domain_prefixed_json_digests") {
        let domain = to::<String>(&case["domain"]) + "\n";
        let digest =
            Digest::of([domain.into_bytes(), json::canonical(&case["transcript"])].concat());
        assert_eq!(digest, to(&case["expected_digest"]));
    }
}

#[test]
fn the_draft_key_matches() {
    let case = answers("draft_key");
    assert_eq!(
        DraftKey::new(&to(&case["agent_id"]), &to(&case["draft_id"])).to_string(),
        case["key"]
    );
}

#[test]
fn the_hpke_suite_opens_the_vector_of_rfc_9180() {
    let case = answers("hpke_x25519_chacha20poly1305");
    let [secret, enc, info, sealed, aad, plain] =
        ["skRm", "enc", "info", "ct", "aad", "pt"].map(|name| bytes(&case[format!("{name}_hex")]));
    let secret = HpkeSecret::from_bytes(secret.try_into().unwrap());
    assert_eq!(secret.open_bytes(&enc, &info, &sealed, &aad), Some(plain));
}

#[test]
fn payloads_get_the_published_verdicts() {
    for case in cases("payload_shapes") {
        let parsed = Payload::parse(to(&case["kind"]), &case["instance"]);
        assert_eq!(parsed.is_ok(), case["expect_valid"], "{}: {parsed:?}", case["name"]);
    }
}

#[test]
fn the_contract_table_has_the_published_values() {
    let (published, table) =
        (answers("contract_branches"), json::parse(contracts::TABLE.as_bytes()));
    let table: Vec<Value> = to(&table.unwrap());
    assert_eq!(table.len(), published.as_object().unwrap().len());
    for branch in table {
        let mut expected = published[to::<String>(&branch["event_kind"])].clone();
        // A description, and not one of a branch's structural fields.
        expected.as_object_mut().unwrap().remove("tombstone");
        let found = json!({
            "result_family": branch["result_family"],
            "account_id_source": branch["storage_owner"]["account_id_source"],
            "unique_key": branch["unique_key"]["components"],
            "value_projection_kind": branch["value_projection"]["kind"],
            "concurrency_kind": branch["concurrency"]["kind"],
        });
        assert_eq!(found, expected);
    }
}
