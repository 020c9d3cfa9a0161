//! ECDSA verification in batches, with tables for the generator G and for frequent signers.
//!
//! A signature `(r, s)` of the digest `z` by the key `Q` is valid if the point `u1·G + u2·Q`, with
//! `u1 = z/s` and `u2 = r/s`, has the x coordinate `r`. A batch shares its inversions.

use std::sync::{
    OnceLock,
    atomic::{AtomicUsize, Ordering},
};

use k256::{
    AffinePoint, FieldBytes, ProjectivePoint, Scalar,
    elliptic_curve::{
        BatchNormalize,
        group::CurveAffine,
        ops::{MulVartime, Reduce},
        point::AffineCoordinates,
    },
};
use parking_lot::Mutex;

use super::{
    Claim,
    signers::{PreparedKey, SignerCache, SignerTable},
    split::split,
    table::{Table, Term, add_up},
};
use crate::record::parse_point;

type GeneratorTable = Table<11>;

/// A verifier uses the plain path for this many claims. G's table takes milliseconds to build,
/// which is not worth it for a process that checks only a few records.
const CLAIMS_BEFORE_TABLES: usize = 128;

static GENERATOR: OnceLock<GeneratorTable> = OnceLock::new();

/// The tuned path. All threads share one, so a signer's table is held once however many cores
/// there are; its lock is taken at the start and the end of a batch, never during arithmetic.
#[derive(Debug)]
pub struct Verifier {
    signers: Mutex<SignerCache>,
    /// Counts claims until there have been [`CLAIMS_BEFORE_TABLES`].
    plain_claims: AtomicUsize,
}

/// How much a [`Verifier`] has prepared for a signer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// Nothing: it has seen too few claims to leave the plain path.
    Plain,
    /// The table for G.
    GeneratorTable,
    /// The signer's own table as well.
    SignerTable,
}

/// A claim whose signature and key are well formed.
struct ParsedClaim {
    /// The claim's place in its batch.
    index: usize,
    r: Scalar,
    s: Scalar,
    signer: PreparedKey,
}

impl Verifier {
    /// A verifier that spends at most about `memory_bytes` on signers.
    pub fn new(memory_bytes: usize) -> Self {
        Self {
            signers: Mutex::new(SignerCache::new(memory_bytes)),
            plain_claims: AtomicUsize::new(0),
        }
    }

    /// Gives each claim the verdict of [`Claim::holds`].
    pub fn verify(&self, claims: &[Claim<'_>]) -> Vec<bool> {
        if self.is_cold() {
            let earlier = self.plain_claims.fetch_add(claims.len(), Ordering::Relaxed);
            if earlier + claims.len() < CLAIMS_BEFORE_TABLES {
                return claims.iter().map(Claim::holds).collect();
            }
        }
        let generator = GENERATOR.get_or_init(|| Table::new(&AffinePoint::GENERATOR));

        let parsed = self.parse(claims);
        let mut terms = Vec::new();
        let mut nonce_points = Vec::with_capacity(parsed.len());
        for (claim, s_inverse) in parsed.iter().zip(invert_each_s(&parsed)) {
            let digest = FieldBytes::from(*claims[claim.index].digest.as_bytes());
            let u1 = Scalar::reduce(&digest) * s_inverse;
            let u2 = claim.r * s_inverse;
            nonce_points.push(combine(generator, &u1, &claim.signer, &u2, &mut terms));
        }

        let mut verdicts = vec![false; claims.len()];
        let nonce_points = ProjectivePoint::batch_normalize_vartime(&nonce_points[..]);
        for (claim, point) in parsed.iter().zip(nonce_points) {
            // Reducing x covers the rare point whose x is at or above the group order.
            verdicts[claim.index] =
                !bool::from(point.is_identity()) && Scalar::reduce(&point.x()) == claim.r;
        }
        self.learn(parsed.iter().filter(|claim| verdicts[claim.index]), claims);
        verdicts
    }

    /// What is ready for the next claim of `pubkey`. Asking does not count as a use.
    pub fn tier(&self, pubkey: &[u8]) -> Tier {
        if self.is_cold() {
            Tier::Plain
        } else if self.signers.lock().has_table(pubkey) {
            Tier::SignerTable
        } else {
            Tier::GeneratorTable
        }
    }

    fn is_cold(&self) -> bool {
        self.plain_claims.load(Ordering::Relaxed) < CLAIMS_BEFORE_TABLES
    }

    /// Parses the claims, leaving out those whose signature or key is malformed.
    fn parse(&self, claims: &[Claim<'_>]) -> Vec<ParsedClaim> {
        let known: Vec<_> = {
            let mut signers = self.signers.lock();
            claims.iter().map(|claim| signers.look_up(claim.pubkey)).collect()
        };
        let parse = |(index, (claim, known)): (usize, (&Claim<'_>, Option<PreparedKey>))| {
            let (r, s) = claim.low_signature()?.split_scalars();
            let signer = known.or_else(|| parse_point(claim.pubkey).map(PreparedKey::Point))?;
            Some(ParsedClaim { index, r: *r, s: *s, signer })
        };
        claims.iter().zip(known).enumerate().filter_map(parse).collect()
    }

    /// Counts each signer's valid signatures, and builds tables for those that now have enough. The
    /// tables are built outside the lock.
    fn learn<'a>(&self, valid: impl Iterator<Item = &'a ParsedClaim>, claims: &[Claim<'_>]) {
        let mut earned: Vec<(&[u8], &AffinePoint)> = Vec::new();
        let mut signers = self.signers.lock();
        for claim in valid {
            let pubkey = claims[claim.index].pubkey;
            if let PreparedKey::Point(point) = &claim.signer
                && earned.iter().all(|(other, _)| *other != pubkey)
                && signers.count_valid(pubkey, point)
            {
                earned.push((pubkey, point));
            }
        }
        drop(signers);
        for (pubkey, point) in earned {
            let table = SignerTable::new(point);
            self.signers.lock().keep(pubkey, table);
        }
    }
}

/// Inverts every `s` with a single inversion (Montgomery's trick). k256's batch inversion is not
/// used because it takes constant time, which is slower.
fn invert_each_s(claims: &[ParsedClaim]) -> Vec<Scalar> {
    let mut product = Scalar::ONE;
    let mut inverses = Vec::with_capacity(claims.len());
    for claim in claims {
        inverses.push(product);
        product *= claim.s;
    }
    let mut rest = product.invert_vartime().expect("a parsed s is never zero");
    for (inverse, claim) in inverses.iter_mut().zip(claims).rev() {
        *inverse *= rest;
        rest *= claim.s;
    }
    inverses
}

/// Computes `u1·G + u2·Q`.
fn combine<'a>(
    generator: &'a GeneratorTable,
    u1: &Scalar,
    signer: &'a PreparedKey,
    u2: &Scalar,
    terms: &mut Vec<Term<'a>>,
) -> ProjectivePoint {
    let u1_halves = split(u1);
    let u2_halves = split(u2);
    let mut add_half = |half: usize, sum: ProjectivePoint| {
        terms.clear();
        generator.push_terms(u1_halves[half], terms);
        if let PreparedKey::Table(table) = signer {
            table.push_terms(u2_halves[half], terms);
        }
        add_up(sum, terms)
    };
    // Each scalar is `k₁ + λ·k₂`. The terms of both `k₂` are added first, so that one endomorphism
    // multiplies their sum by λ.
    let second_halves = add_half(1, ProjectivePoint::IDENTITY).endomorphism();
    let sum = add_half(0, second_halves);
    match signer {
        PreparedKey::Table(_) => sum,
        PreparedKey::Point(point) => sum + point.mul_vartime(u2),
    }
}
