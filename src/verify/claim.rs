//! One signature to check, and the plain path that checks it.

use k256::{
    ecdsa::{Signature, VerifyingKey, signature::hazmat::PrehashVerifier},
    elliptic_curve::scalar::IsHigh,
};

use crate::record::{Hash, Record, parse_point};

/// The statement that a key signed a digest.
#[derive(Clone, Copy, Debug)]
pub struct Claim<'a> {
    /// A SEC1 public key.
    pub pubkey: &'a [u8],
    /// A DER signature.
    pub signature: &'a [u8],
    /// What was signed.
    pub digest: Hash,
}

impl<'a> Claim<'a> {
    /// The claim that a record makes.
    pub fn of(record: &'a Record) -> Self {
        let fields = record.fields();
        Self { pubkey: fields.pubkey, signature: fields.signature, digest: record.signing_hash() }
    }

    /// Whether the signature is valid by the rule for records: strict DER and a low S.
    pub fn holds(&self) -> bool {
        self.low_signature().is_some_and(|signature| self.holds_for(&signature))
    }

    /// Whether the signature is valid by the rule for sync pages: strict DER and any S.
    pub fn holds_with_any_s(&self) -> bool {
        Signature::from_der(self.signature).is_ok_and(|found| self.holds_for(&found.normalize_s()))
    }

    /// Whether the signature is well formed but for its high S, which other implementations take.
    pub(crate) fn has_high_s(&self) -> bool {
        Signature::from_der(self.signature).is_ok() && self.low_signature().is_none()
    }

    /// The signature, if it is strict DER with a low S. A record's hash covers its signature, so if
    /// other forms were accepted, anyone could turn a record into a different valid one.
    pub(super) fn low_signature(&self) -> Option<Signature> {
        Signature::from_der(self.signature).ok().filter(|found| !bool::from(found.s().is_high()))
    }

    fn holds_for(&self, signature: &Signature) -> bool {
        parse_point(self.pubkey)
            .and_then(|point| VerifyingKey::from_affine(point).ok())
            .is_some_and(|key| key.verify_prehash(self.digest.as_bytes(), signature).is_ok())
    }
}
