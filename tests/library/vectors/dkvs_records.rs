//! The record codec, signatures, stateless checks, selection, fee proofs and blobs.

use std::time::Duration;

use sealkv::{
    record::{
        BlobLimits, Draft, FeeProof, Fields, Hash, Height, Key, Manifest, Moment, Record, Refusal,
        Signer,
    },
    verify::{Claim, Verifier},
};
use serde_json::{Value, json};

use super::support::{Vector, expect_outcome, load};

#[test]
fn fields_sign_encode_and_hash_exactly() {
    for case in load("dkvs/records.json").cases() {
        let (name, given) = (&case["name"], &case["fields"]);
        let unsigned = Fields {
            version: given["version"].to(),
            key: given["key"].text().as_bytes(),
            value: &given["value"].bytes(),
            pubkey: &given["pubkey"].bytes(),
            signature: &[],
            seq: given["seq"].to(),
            issue_time: given["issue_time"].to(),
            ttl: given["ttl"].to(),
            expiry_height: given["expiry_height"].to(),
            fee_proof: &given["fee_proof"].bytes(),
            flags: given["flags"].to(),
        };
        let digest = unsigned.signing_hash();
        assert_eq!(digest, case["signing_hash"].to(), "{name}");
        assert_eq!(digest, Hash::of(case["signing_preimage"].bytes()), "{name}");

        let signature = case["private_key"].text().parse::<Signer>().unwrap().sign_digest(digest);
        assert_eq!(signature, case["signature"].bytes(), "{name}");

        let signed = Fields { signature: &signature, ..unsigned };
        let record = Record::new(signed).unwrap();
        assert_eq!(record.as_bytes(), case["encoded"].bytes(), "{name}");
        assert_eq!(record.as_bytes().len(), case["size"].to::<usize>(), "{name}");
        assert_eq!(record.hash(), case["record_hash"].to(), "{name}");
        assert_eq!(record.hash().reversed(), case["record_hash_reversed"].to(), "{name}");
        assert_eq!(Hash::double(signed.key), case["key_hash"].to(), "{name}");
        assert_eq!(case["encoded"].record().fields(), signed, "{name}");
        assert!(Claim::of(&record).holds(), "{name}");
    }
}

#[test]
fn the_json_form_reads_and_writes_exactly() {
    for case in load("dkvs/records.json").cases() {
        let (record, json) = (case["encoded"].record(), &case["rest_json"]);
        assert_eq!(json!(record), *json);
        assert_eq!(Record::from_json(json.to_string().as_bytes()), Ok(record));
    }
}

#[test]
fn only_valid_strict_low_s_signatures_hold() {
    let (file, verifier) = (load("dkvs/signatures.json"), Verifier::new(1 << 20));
    for case in file.cases() {
        let (name, record) = (&case["name"], case["encoded"].record());
        let holds = case["verifies"].to() && case["strict_low_s"].to();
        assert_eq!(record.hash(), case["record_hash"].to(), "{name}");
        assert_eq!(Claim::of(&record).holds(), holds, "{name}");

        // The long batch takes the tuned path and earns a valid signer its table for the next.
        for length in [128, 1] {
            let verdicts = verifier.verify(&vec![Claim::of(&record); length]);
            assert_eq!(verdicts, vec![holds; length], "{name}");
        }
    }
}

#[test]
fn the_codec_takes_and_refuses_the_same_bytes() {
    for case in load("dkvs/encodings.json").cases() {
        let name = &case["name"];
        let fill = vec![0x61; case["fill"].to()];
        let bytes = [case["head"].bytes(), fill, case["tail"].bytes()].concat();
        let decoded = Record::decode(&bytes);
        assert_eq!(decoded.is_ok(), case["decodes"].to::<bool>(), "{name}: {decoded:?}");
        if let Ok(record) = decoded {
            assert_eq!(record.hash(), case["record_hash"].to(), "{name}");
            assert_eq!(record.as_bytes(), bytes, "{name}");
        }
    }
}

#[test]
fn stateless_checks_give_the_first_error() {
    let verifier = Verifier::new(1 << 20);
    for case in load("dkvs/validation.json").cases() {
        let (record, from_peer) = (case["encoded"].record(), case["remote"].to::<bool>());
        let now = Moment { time: case["now"].to(), height: case["height"].to() };
        if !from_peer {
            expect_outcome(case, record.verify(now));
        }
        let verdict = verifier.check(vec![record], now, from_peer).remove(0);
        expect_outcome(case, verdict.map_err(|(_, refusal)| refusal));
    }
}

#[test]
fn selection_picks_the_winner_and_knows_a_renewal() {
    for case in load("dkvs/selection.json").cases() {
        let (name, a, b) = (&case["name"], case["a"].record(), case["b"].record());
        assert_eq!(a.rank().cmp(&b.rank()) as i8, case["compare"].to::<i8>(), "{name}");
        assert_eq!(b.renews(&a), case["b_renews_a"].to::<bool>(), "{name}");
    }
}

#[test]
fn fee_proofs_decode_and_encode() {
    for case in load("dkvs/fee_proofs.json").cases() {
        let (name, bytes) = (&case["name"], case["encoded"].bytes());
        if let Some(proof) = expect_outcome(case, FeeProof::decode(&bytes)) {
            assert_eq!(proof_members(&proof), case["proof"], "{name}");
            assert_eq!(proof.encode() == bytes, case["reencodes"].to::<bool>(), "{name}");
            assert_eq!(proof.is_complete(), case["fields_ok"].to::<bool>(), "{name}");
        }
    }
}

fn proof_members(proof: &FeeProof) -> Value {
    let mut members = match proof {
        FeeProof::Oneshot { pool_contract, payer, payment_txid, paid_amount } => json!({
            "mode": "ONESHOT",
            "pool_contract": pool_contract,
            "payer": payer,
            "payment_txid": payment_txid,
            "paid_amount": paid_amount,
        }),
        FeeProof::Lease { pool_contract, lease_contract, plan_id } => json!({
            "mode": "LEASE",
            "pool_contract": pool_contract,
            "lease_contract": lease_contract,
            "plan_id": plan_id,
        }),
        FeeProof::Autopay { pool_contract } => {
            json!({ "mode": "AUTOPAY", "pool_contract": pool_contract })
        }
        FeeProof::FreeLocal => json!({ "mode": "FREE_LOCAL" }),
        other => panic!("the vectors have no form for {other:?}"),
    };
    members.as_object_mut().unwrap().retain(|_, value| value != "");
    members
}

#[test]
fn manifests_are_judged_under_the_default_limits() {
    for case in load("dkvs/manifests.json")["manifests"].cases() {
        let value = case["value"].text().as_bytes();
        expect_outcome(case, Manifest::parse(value, &BlobLimits::default()));
    }
}

#[test]
fn blobs_join_to_their_content() {
    for case in load("dkvs/manifests.json")["blobs"].cases() {
        let records = case["records"].each(Vector::record);
        let find = |key: &str| Ok(records.iter().find(|record| record.key() == key).cloned());
        assert_eq!(Manifest::join::<Refusal>(&records[0], find), Ok(case["content"].bytes()));
    }
}

#[test]
fn content_is_cut_into_the_same_manifest_and_chunks() {
    // These cases name no secret, so the signer and its signatures differ.
    let signer = Signer::from_secret(&[1; 32]).unwrap();
    let parts = |records: &[Record]| -> Vec<_> {
        records.iter().map(|record| (record.key().into_owned(), record.value().to_vec())).collect()
    };
    for case in load("dkvs/manifests.json")["blobs"].cases() {
        let expected = case["records"].each(Vector::record);
        let head = &expected[0];
        let mut limits = BlobLimits::default();
        limits.chunk_bytes = Manifest::parse(head.value(), &limits).unwrap().chunk_size();
        let records = Draft::new(&Key::new(head.key()).unwrap(), case["content"].bytes())
            .ttl(head.ttl().unwrap_or(Duration::ZERO))
            .expiry_height(head.expiry_height().unwrap_or(Height(0)))
            .sign_blob(&signer, head.seq(), head.issue_time(), &limits)
            .unwrap();
        assert_eq!(parts(&records[1..]), parts(&expected[1..]));

        // A draft has no place for the optional last member, `metadata`.
        let manifest = case["manifest_value"].text();
        let bare = manifest.split_once(r#","metadata":"#).map(|(start, _)| format!("{start}}}"));
        assert_eq!(head.value(), manifest.as_bytes());
        assert_eq!(str::from_utf8(records[0].value()), Ok(bare.as_deref().unwrap_or(manifest)));
    }
}
