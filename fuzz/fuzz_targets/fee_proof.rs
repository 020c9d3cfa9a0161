//! Any bytes, read as a fee proof beside a plain model of its layout.

#![no_main]

use sealkv::record::FeeProof;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let proof = FeeProof::decode(bytes).ok();
    assert_eq!(proof, model(bytes));
    let Some(proof) = proof else { return };

    // Writing trims the strings, and from then on nothing changes.
    let written = proof.encode();
    let again = FeeProof::decode(&written).unwrap();
    assert_eq!(model(&written).as_ref(), Some(&again));
    assert_eq!((again.encode(), again.is_complete()), (written, proof.is_complete()));
});

fn model(bytes: &[u8]) -> Option<FeeProof> {
    let [1, mode, rest @ ..] = bytes else { return None };
    let (mut rest, mut strings) = (rest, Vec::new());
    while !rest.is_empty() {
        let digits = rest.split_off(..=rest.iter().take(10).position(|&byte| byte < 0x80)?)?;
        let length = digits.iter().rev().fold(0, |sum, byte| sum << 7 | u128::from(byte & 0x7f));
        strings.push(String::from_utf8_lossy(rest.split_off(..length.try_into().ok()?)?));
    }
    let string = |index: usize| strings[index].to_string();
    Some(match (mode, strings.len()) {
        (1, 4) => FeeProof::Oneshot {
            pool_contract: string(0),
            payer: string(1),
            payment_txid: string(2),
            paid_amount: string(3),
        },
        (2, 3) => FeeProof::Lease {
            pool_contract: string(0),
            lease_contract: string(1),
            plan_id: string(2),
        },
        (3, 1) => FeeProof::Autopay { pool_contract: string(0) },
        (4, 0) => FeeProof::FreeLocal,
        _ => return None,
    })
}
