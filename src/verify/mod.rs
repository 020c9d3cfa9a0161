//! Signature checks: the plain path through k256's ECDSA, and the fast one on [`Lanes`].
//!
//! Both give the same verdict on every input. Nothing in a signature is secret, so they take
//! variable time.

mod claim;
mod opening;
mod signers;
mod verifier;

pub use claim::Claim;
pub use sealkv_curve::Lanes;
pub use verifier::{Tier, UnknownVerifier, Verifier};

use crate::record::{Cause, Moment, Record, Refusal};

/// How many signatures are best checked together. So many fill the lanes, and share one inversion.
pub(crate) const VERIFY_RUN: usize = 128;

/// A record that passed the checks, or one that is handed back with the reason.
pub(crate) type CheckResult = Result<Verified, (Record, Refusal)>;

/// A record, with what its checks depend on.
#[derive(Debug)]
pub(crate) struct Unchecked {
    pub record: Record,
    pub now: Moment,
    pub from_peer: bool,
}

/// A record that passed every stateless check.
#[derive(Debug)]
pub struct Verified(Record);

impl Verified {
    /// Takes back a verified record that this process had set aside in a file of its own.
    pub(crate) fn read_back(record: Record) -> Self {
        Self(record)
    }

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
    pub fn check(
        &self,
        records: Vec<Record>,
        now: Moment,
        from_peer: bool,
    ) -> Vec<Result<Verified, (Record, Refusal)>> {
        let unchecked = |record| Unchecked { record, now, from_peer };
        self.check_each(records.into_iter().map(unchecked).collect())
    }

    /// Like [`check`](Self::check), for records that came by different ways.
    pub(crate) fn check_each(&self, records: Vec<Unchecked>) -> Vec<CheckResult> {
        let headers: Vec<_> =
            records.iter().map(|it| it.record.check_header(it.now, it.from_peer)).collect();
        let with_valid_header = records.iter().zip(&headers).filter(|(_, header)| header.is_ok());
        let claims: Vec<_> = with_valid_header.map(|(it, _)| Claim::of(&it.record)).collect();
        // There is one verdict for each record with a valid header, in order.
        let mut verdicts = self.verify(&claims).into_iter();
        let mut results = Vec::with_capacity(records.len());
        for (Unchecked { record, .. }, header) in records.into_iter().zip(headers) {
            let checked = match header {
                Ok(()) => check_signed(&record, verdicts.next() == Some(true)),
                Err(refusal) => Err(refusal),
            };
            results.push(match checked {
                Ok(()) => Ok(Verified(record)),
                Err(refusal) => Err((record, refusal)),
            });
        }
        results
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
