//! Seeded records and the yardstick that the benchmarks share.
#![allow(dead_code, reason = "each benchmark uses its own part")]

use sealkv::{
    record::{Draft, Hash, Key, Record, Signer, Timestamp},
    verify::Claim,
};

pub const VALUE_BYTES: usize = 256;

pub fn signer(number: usize) -> Signer {
    Signer::from_secret(Hash::of(format!("signer {number}")).as_bytes()).unwrap()
}

/// Record `number` of an endless series with random keys and values, from `signer`.
pub fn record(number: usize, signer: &Signer) -> Record {
    let mut rng = fastrand::Rng::with_seed(number as u64);
    let key = Key::personal(signer.account_id(), &format!("{:016x}", rng.u64(..))).unwrap();
    let mut value = vec![0; VALUE_BYTES];
    rng.fill(&mut value);
    Draft::new(&key, value).sign(signer, 1, Timestamp(1_750_000_000_000)).unwrap()
}

/// `count` records from `signers` signers in turn.
pub fn records(count: usize, signers: usize) -> Vec<Record> {
    let signers: Vec<_> = (0..signers).map(signer).collect();
    (0..count).map(|number| record(number, &signers[number % signers.len()])).collect()
}

/// The yardstick: libsecp256k1 with its keys parsed in advance, so it pays only for DER and ECDSA.
pub struct Bare<'a>(Vec<(Claim<'a>, secp256k1::PublicKey)>);

impl<'a> Bare<'a> {
    pub fn new(records: &'a [Record]) -> Self {
        let parse =
            |claim: Claim<'a>| (claim, secp256k1::PublicKey::from_slice(claim.pubkey).unwrap());
        Self(records.iter().map(Claim::of).map(parse).collect())
    }

    pub fn verify_all(&self) {
        for (claim, key) in &self.0 {
            let signature = secp256k1::ecdsa::Signature::from_der(claim.signature).unwrap();
            signature
                .verify(secp256k1::Message::from_digest(*claim.digest.as_bytes()), key)
                .unwrap();
        }
    }
}
