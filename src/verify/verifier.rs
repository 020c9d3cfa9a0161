//! Checking signatures in batches, with tables for frequent signers.

use std::{
    env,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Instant,
};

use k256::elliptic_curve::point::AffineCoordinates;
use parking_lot::Mutex;
use sealkv_curve::{Key, Lanes, Signed, SignerTable};

use super::{
    Claim,
    signers::{CompressedKey, SignerCache},
};
use crate::record::parse_point;

/// A verifier uses the plain path for this many claims. The table of the generator G takes
/// milliseconds to build, which is not worth it for a process that checks only a few records.
const CLAIMS_BEFORE_TABLES: usize = 128;
/// A signer gets a table after this many valid signatures for each lane, which is about as many as
/// it takes to repay building one.
const VALID_BEFORE_TABLE_PER_LANE: usize = 16;

/// Checks signatures in batches. All threads share one, so a signer's table is held once however
/// many cores there are. Its lock is taken at the start and the end of a batch, never during
/// arithmetic.
#[derive(Debug)]
pub struct Verifier {
    /// `None` leaves every claim to the plain path.
    lanes: Option<Lanes>,
    signers: Mutex<SignerCache>,
    /// Counts claims until there have been [`CLAIMS_BEFORE_TABLES`].
    plain_claims: AtomicUsize,
}

/// How much a [`Verifier`] has prepared for a signer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// Nothing: it has no lanes, or has seen too few claims to leave the plain path.
    Plain,
    /// The table for G.
    GeneratorTable,
    /// The signer's own table as well.
    SignerTable,
}

/// `SEALKV_VERIFIER` has a value that names no verifier.
#[derive(Clone, Debug, thiserror::Error)]
#[error("SEALKV_VERIFIER is {0:?}: use portable or plain, or unset it for the fastest")]
pub struct UnknownVerifier(String);

impl Verifier {
    /// A verifier on the fastest lanes of this processor, which spends at most about
    /// `memory_bytes` on signers.
    pub fn new(memory_bytes: usize) -> Self {
        Self::with_lanes(memory_bytes, Some(Lanes::fastest()))
    }

    /// Like [`new`](Self::new), unless `SEALKV_VERIFIER` is `portable` or `plain`.
    pub fn from_env(memory_bytes: usize) -> Result<Self, UnknownVerifier> {
        let value = env::var_os("SEALKV_VERIFIER").unwrap_or_default();
        let lanes = match &*value.to_string_lossy().trim().to_lowercase() {
            "" => Some(Lanes::fastest()),
            "portable" => Some(Lanes::PORTABLE),
            "plain" => None,
            other => return Err(UnknownVerifier(other.into())),
        };
        Ok(Self::with_lanes(memory_bytes, lanes))
    }

    /// A verifier on these lanes. With none, it leaves every claim to [`Claim::holds`].
    pub fn with_lanes(memory_bytes: usize, lanes: Option<Lanes>) -> Self {
        let valid_before_table = VALID_BEFORE_TABLE_PER_LANE * lanes.map_or(1, Lanes::count);
        Self {
            lanes,
            signers: Mutex::new(SignerCache::new(memory_bytes, valid_before_table)),
            plain_claims: AtomicUsize::new(0),
        }
    }

    /// The name of its lanes, or `plain`.
    pub fn name(&self) -> &'static str {
        self.lanes.map_or("plain", Lanes::name)
    }

    /// Gives each claim the verdict of [`Claim::holds`].
    pub fn verify(&self, claims: &[Claim<'_>]) -> Vec<bool> {
        if self.plain_claims.load(Relaxed) < CLAIMS_BEFORE_TABLES {
            self.plain_claims.fetch_add(claims.len(), Relaxed);
        }
        let mut verdicts = match self.ready_lanes() {
            Some(lanes) if !claims.is_empty() => self.confirm(lanes, claims),
            _ => vec![false; claims.len()],
        };
        // The lanes fail to confirm a few valid signatures, so only the plain path may refuse one.
        for (holds, claim) in verdicts.iter_mut().zip(claims) {
            *holds = *holds || claim.holds();
        }
        verdicts
    }

    /// What is ready for the next claim of `pubkey`. Asking does not count as a use.
    pub fn tier(&self, pubkey: &[u8]) -> Tier {
        if self.ready_lanes().is_none() {
            Tier::Plain
        } else if compress(pubkey).is_some_and(|key| self.signers.lock().table(&key).is_some()) {
            Tier::SignerTable
        } else {
            Tier::GeneratorTable
        }
    }

    fn ready_lanes(&self) -> Option<Lanes> {
        self.lanes.filter(|_| self.plain_claims.load(Relaxed) >= CLAIMS_BEFORE_TABLES)
    }

    /// Says for each claim whether the lanes find it valid.
    fn confirm(&self, lanes: Lanes, claims: &[Claim<'_>]) -> Vec<bool> {
        let keys = Vec::from_iter(claims.iter().map(|claim| compress(claim.pubkey)));
        let tables: Vec<Option<Arc<SignerTable>>> = {
            let signers = self.signers.lock();
            keys.iter().map(|key| signers.table(key.as_ref()?)).collect()
        };

        // A claim whose key or signature is malformed takes no lane.
        let mut places = Vec::with_capacity(claims.len());
        let mut signatures = Vec::with_capacity(claims.len());
        for (place, claim) in claims.iter().enumerate() {
            let (Some([tag, x @ ..]), Some(signature)) = (keys[place], claim.low_signature())
            else {
                continue;
            };
            let key = match &tables[place] {
                Some(table) => Key::Table(table),
                None => Key::Compressed { x, is_odd: tag == 3 },
            };
            let (r, s) = signature.split_scalars();
            places.push(place);
            signatures.push(Signed { r, s, digest: *claim.digest.as_bytes(), key });
        }

        let mut is_valid = vec![false; claims.len()];
        for (place, is_confirmed) in places.into_iter().zip(lanes.confirm(&signatures)) {
            is_valid[place] = is_confirmed;
        }
        self.learn(
            keys.iter().zip(&is_valid).filter_map(|(key, is_valid)| key.filter(|_| *is_valid)),
        );
        is_valid
    }

    /// Counts a valid signature for each key, and builds tables for those that now have enough.
    /// The tables are built outside the lock.
    fn learn(&self, keys: impl Iterator<Item = CompressedKey>) {
        let now = Instant::now();
        let mut signers = self.signers.lock();
        let earned = Vec::from_iter(keys.filter(|key| signers.count_valid(key, now)));
        drop(signers);
        for key in earned {
            let point = k256::PublicKey::from_sec1_bytes(&key).expect("it has signed validly");
            let table = SignerTable::new(&point);
            self.signers.lock().keep(&key, table);
        }
    }
}

/// The compressed form of a key in any encoding. One that is compressed already is not checked to
/// lie on the curve, since the lanes find that out more cheaply.
fn compress(pubkey: &[u8]) -> Option<CompressedKey> {
    if let [2 | 3, ..] = pubkey {
        return pubkey.try_into().ok();
    }
    let point = parse_point(pubkey)?;
    let mut key = [2 + point.y_is_odd().unwrap_u8(); _];
    key[1..].copy_from_slice(&point.x());
    Some(key)
}
