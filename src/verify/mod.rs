//! Signature checks: the plain path through k256's ECDSA, and the tuned one on its group API.
//!
//! Both give the same verdict on every input. Nothing here is secret, so all of it takes
//! variable time.

mod signers;
mod split;
mod table;
mod tuned;

use k256::{
    ecdsa::{Signature, VerifyingKey, signature::hazmat::PrehashVerifier},
    elliptic_curve::scalar::IsHigh,
};

pub use tuned::{Tier, Verifier};

use crate::record::{Cause, Hash, Moment, Record, Refusal, parse_point};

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

    /// The plain path, under the rule for records: strict DER and a low S.
    pub fn holds(&self) -> bool {
        self.low_signature().is_some_and(|signature| self.holds_for(&signature))
    }

    /// The plain path, under the rule for sync pages: strict DER and any S.
    pub fn holds_with_any_s(&self) -> bool {
        Signature::from_der(self.signature).is_ok_and(|found| self.holds_for(&found.normalize_s()))
    }

    /// A record's hash covers its signature, so a second spelling would be a second record.
    fn low_signature(&self) -> Option<Signature> {
        Signature::from_der(self.signature).ok().filter(|found| !bool::from(found.s().is_high()))
    }

    fn holds_for(&self, signature: &Signature) -> bool {
        parse_point(self.pubkey)
            .and_then(|point| VerifyingKey::from_affine(point).ok())
            .is_some_and(|key| key.verify_prehash(self.digest.as_bytes(), signature).is_ok())
    }
}

/// A record that passed every stateless check. Only this module can make one.
#[derive(Debug)]
pub struct Verified(Record);

impl Verified {
    /// Gives the record back.
    pub fn into_record(self) -> Record {
        self.0
    }
}

impl std::ops::Deref for Verified {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.0
    }
}

impl Verifier {
    /// Runs the stateless checks on each record, in order. A refused record is handed back.
    #[expect(
        clippy::result_large_err,
        reason = "`Ok` holds the record too, so a box saves nothing"
    )]
    pub fn check(
        &self,
        records: Vec<Record>,
        now: Moment,
        from_peer: bool,
    ) -> Vec<Result<Verified, (Record, Refusal)>> {
        let headers: Vec<_> =
            records.iter().map(|record| record.check_header(now, from_peer)).collect();
        let sound = records.iter().zip(&headers).filter(|(_, header)| header.is_ok());
        let claims: Vec<_> = sound.map(|(record, _)| Claim::of(record)).collect();
        let mut verdicts = self.verify(&claims).into_iter();
        let judge = |(record, header): (Record, Result<(), Refusal>)| match header
            .and_then(|()| check_signed(&record, verdicts.next() == Some(true)))
        {
            Ok(()) => Ok(Verified(record)),
            Err(refusal) => Err((record, refusal)),
        };
        records.into_iter().zip(headers).map(judge).collect()
    }
}

impl Record {
    /// Runs every check that needs no store: version, key, flags, lifetime and signature.
    ///
    /// It does not say that the signer may write this key.
    pub fn verify(&self, now: Moment) -> Result<(), Refusal> {
        self.check_header(now, false)?;
        check_signed(self, Claim::of(self).holds())
    }
}

fn check_signed(record: &Record, signature_holds: bool) -> Result<(), Refusal> {
    Cause::InvalidSignature
        .unless(signature_holds, "it does not verify, or is not strict DER with a low S")?;
    record.check_body()
}
