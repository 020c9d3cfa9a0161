//! ECDSA verification in batches, with tables for G and for frequent signers.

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
    signers::{Known, SignerTable, Signers},
    split::split,
    table::{Table, Term, add_up},
};
use crate::record::parse_point;

type GeneratorTable = Table<11>;

/// G's table takes milliseconds to build, which a process that checks a few records never regains.
const CLAIMS_BEFORE_TABLES: usize = 128;

static GENERATOR: OnceLock<GeneratorTable> = OnceLock::new();

/// The tuned path. All threads share one, so a signer's table is held once however many cores
/// there are; its lock is taken at the start and the end of a batch, never during arithmetic.
#[derive(Debug)]
pub struct Verifier {
    signers: Mutex<Signers>,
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
struct Parsed {
    index: usize,
    r: Scalar,
    s: Scalar,
    signer: Known,
}

impl Verifier {
    /// A verifier that spends at most about `memory_bytes` on signers.
    pub fn new(memory_bytes: usize) -> Self {
        Self { signers: Mutex::new(Signers::new(memory_bytes)), plain_claims: AtomicUsize::new(0) }
    }

    /// Gives each claim the verdict of [`Claim::holds`].
    pub fn verify(&self, claims: &[Claim<'_>]) -> Vec<bool> {
        if self.is_cold()
            && self.plain_claims.fetch_add(claims.len(), Ordering::Relaxed) + claims.len()
                < CLAIMS_BEFORE_TABLES
        {
            return claims.iter().map(Claim::holds).collect();
        }
        let generator = GENERATOR.get_or_init(|| Table::new(&AffinePoint::GENERATOR));

        let parsed = self.parse(claims);
        let mut terms = Vec::new();
        let nonce_points: Vec<_> = (parsed.iter().zip(invert_each_s(&parsed)))
            .map(|(claim, s_inverse)| {
                let digest = FieldBytes::from(*claims[claim.index].digest.as_bytes());
                let (u1, u2) = (Scalar::reduce(&digest) * s_inverse, claim.r * s_inverse);
                combine(generator, &u1, &claim.signer, &u2, &mut terms)
            })
            .collect();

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

    fn parse(&self, claims: &[Claim<'_>]) -> Vec<Parsed> {
        let known: Vec<_> = {
            let mut signers = self.signers.lock();
            claims.iter().map(|claim| signers.look_up(claim.pubkey)).collect()
        };
        let parse = |(index, (claim, known)): (usize, (&Claim<'_>, Option<Known>))| {
            let (r, s) = claim.low_signature()?.split_scalars();
            let signer = known.or_else(|| parse_point(claim.pubkey).map(Known::Point))?;
            Some(Parsed { index, r: *r, s: *s, signer })
        };
        claims.iter().zip(known).enumerate().filter_map(parse).collect()
    }

    /// Credits signers with their valid signatures, and builds the tables that they have earned.
    fn learn<'a>(&self, valid: impl Iterator<Item = &'a Parsed>, claims: &[Claim<'_>]) {
        let mut earned: Vec<(&[u8], &AffinePoint)> = Vec::new();
        let mut signers = self.signers.lock();
        for claim in valid {
            let pubkey = claims[claim.index].pubkey;
            if let Known::Point(point) = &claim.signer
                && earned.iter().all(|(other, _)| *other != pubkey)
                && signers.credit(pubkey, point)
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

/// Inverts every `s` with one inversion, in variable time, which k256's batch helper does not use.
fn invert_each_s(claims: &[Parsed]) -> Vec<Scalar> {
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
    signer: &'a Known,
    u2: &Scalar,
    terms: &mut Vec<Term<'a>>,
) -> ProjectivePoint {
    let (u1_halves, u2_halves) = (split(u1), split(u2));
    let mut add_half = |half: usize, sum: ProjectivePoint| {
        terms.clear();
        generator.push_terms(u1_halves[half], terms);
        if let Known::Table(table) = signer {
            table.push_terms(u2_halves[half], terms);
        }
        add_up(sum, terms)
    };
    let second_halves = add_half(1, ProjectivePoint::IDENTITY).endomorphism();
    let sum = add_half(0, second_halves);
    match signer {
        Known::Table(_) => sum,
        Known::Point(point) => sum + point.mul_vartime(u2),
    }
}
