//! Seeded records and the yardstick that the benchmarks share.

use sealkv::{
    record::{AccountId, Fields, Hash, Key, PublicKey, Record, Signer},
    verify::Claim,
};

/// The size of a record's value, unless a benchmark chooses another.
pub const VALUE_BYTES: usize = 256;

/// A signer on libsecp256k1, which makes millions of records soonest.
pub struct Author {
    secret: secp256k1::SecretKey,
    public: PublicKey,
    pub account: AccountId,
}

impl Author {
    pub fn new(number: usize) -> Self {
        let secret = Hash::of(format!("signer {number}"));
        let secret = secp256k1::SecretKey::from_secret_bytes(*secret.as_bytes()).unwrap();
        let public = PublicKey::from_sec1(&secret.public_key().serialize()).unwrap();
        Self { secret, account: public.account_id(), public }
    }

    /// The same key, for the library to sign with.
    pub fn signer(&self) -> Signer {
        Signer::from_secret(&self.secret.to_secret_bytes()).unwrap()
    }

    /// The key of record `number` of an endless series with random keys and values.
    pub fn key(&self, number: usize) -> Key {
        let name = fastrand::Rng::with_seed(number as u64).u64(..);
        Key::personal(self.account, &format!("{name:016x}")).unwrap()
    }

    /// The first revision of record `number`.
    pub fn record(&self, number: usize) -> Record {
        self.revision(number, 1, VALUE_BYTES)
    }

    /// Revision `seq` of record `number`.
    pub fn revision(&self, number: usize, seq: u64, value_bytes: usize) -> Record {
        self.expiring(number, seq, value_bytes, 0)
    }

    /// The same for a record that expires at `expiry_height`, unless that is 0.
    pub fn expiring(
        &self,
        number: usize,
        seq: u64,
        value_bytes: usize,
        expiry_height: u64,
    ) -> Record {
        let (key, mut value) = (self.key(number), vec![0; value_bytes]);
        fastrand::Rng::with_seed(!(number as u64)).fill(&mut value);
        let unsigned = Fields {
            version: 1,
            key: key.as_ref(),
            value: &value,
            pubkey: self.public.as_bytes(),
            seq,
            issue_time: 1_750_000_000_000,
            expiry_height,
            ..Fields::default()
        };
        let digest = secp256k1::Message::from_digest(*unsigned.signing_hash().as_bytes());
        let signature = self.secret.sign_ecdsa(digest).serialize_der();
        Record::new(Fields { signature: &signature, ..unsigned }).unwrap()
    }
}

/// `count` records from `signers` signers in turn.
pub fn records(count: usize, signers: usize) -> Vec<Record> {
    let authors: Vec<_> = (0..signers).map(Author::new).collect();
    (0..count).map(|number| authors[number % signers].record(number)).collect()
}

/// The yardstick: libsecp256k1 with its keys parsed in advance, so it pays only for DER and ECDSA.
pub struct Bare<'a>(Vec<(Claim<'a>, secp256k1::PublicKey)>);

impl<'a> Bare<'a> {
    pub fn new(records: &'a [Record]) -> Self {
        let parse =
            |claim: Claim<'a>| (claim, secp256k1::PublicKey::from_slice(claim.pubkey).unwrap());
        Self(records.iter().map(Claim::of).map(parse).collect())
    }

    /// Checks every signature, and panics on a bad one.
    pub fn verify_all(&self) {
        for (claim, key) in &self.0 {
            let signature = secp256k1::ecdsa::Signature::from_der(claim.signature).unwrap();
            signature
                .verify(secp256k1::Message::from_digest(*claim.digest.as_bytes()), key)
                .unwrap();
        }
    }
}
