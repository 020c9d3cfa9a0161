//! The lanes confirm valid signatures by themselves, and give up on just those with an exception.

use fastrand::Rng;
use k256::{ProjectivePoint, PublicKey, elliptic_curve::point::AffineCoordinates};

use super::*;
use crate::{
    Lanes,
    split::tests::{digit_values, lambda, random_scalar},
    table::{GENERATOR_BITS, SIGNER_BITS},
};

const G: ProjectivePoint = ProjectivePoint::GENERATOR;

/// A valid signature whose check computes `u1·G + u2·key`.
struct Case {
    signed: Signed<'static>,
    table: SignerTable,
}

impl Case {
    fn new(key: ProjectivePoint, u1: Scalar, u2: Scalar) -> Self {
        let r = Scalar::reduce(&(G * u1 + key * u2).to_affine().x());
        let s = r * u2.invert().unwrap();
        let key = key.to_affine();
        let signed = Signed {
            r: NonZeroScalar::new(r).unwrap(),
            s: NonZeroScalar::new(s).unwrap(),
            digest: (u1 * s).to_bytes().into(),
            key: Key::Compressed { x: key.x().into(), is_odd: key.y_is_odd().into() },
        };
        Self { signed, table: SignerTable::new(&PublicKey::from_affine(key).unwrap()) }
    }

    fn random(rng: &mut Rng) -> Self {
        Self::new(G * random_scalar(rng), random_scalar(rng), random_scalar(rng))
    }

    fn signed(&self, has_table: bool) -> Signed<'_> {
        if has_table { Signed { key: Key::Table(&self.table), ..self.signed } } else { self.signed }
    }
}

/// Puts `odd_one` in each lane in turn, among valid signatures. Only it must be left unconfirmed.
///
/// A batch just fills the lanes, and is so too small to have its sums shortened.
#[track_caller]
fn assert_unconfirmed_in_each_lane(odd_one: Signed<'_>, neighbour: Signed<'_>) {
    for lanes in Lanes::all() {
        for place in 0..lanes.count() {
            let mut batch = vec![neighbour; lanes.count()];
            batch[place] = odd_one;
            let expected: Vec<_> = (0..lanes.count()).map(|lane| lane != place).collect();
            assert_eq!(lanes.confirm(&batch), expected, "{}", lanes.name());
        }
    }
}

#[test]
fn valid_signatures_are_confirmed_in_batches_of_any_length_and_mix() {
    let rng = &mut Rng::with_seed(1);
    let cases: Vec<_> = (0..40).map(|_| Case::random(rng)).collect();
    for length in 0..=cases.len() {
        let batch: Vec<_> = cases[..length].iter().map(|case| case.signed(rng.bool())).collect();
        for lanes in Lanes::all() {
            assert_eq!(lanes.confirm(&batch), vec![true; length], "{}", lanes.name());
        }
    }
}

#[test]
fn equal_or_opposite_points_at_any_addition_spoil_only_their_lane() {
    let rng = &mut Rng::with_seed(2);
    let neighbour = Case::random(rng);
    let (u1, u2) = (random_scalar(rng), random_scalar(rng));
    for has_table in [false, true] {
        // Each term is `a·G + b·key`, and is listed as `(a, b)`.
        let mut terms = if has_table { Vec::new() } else { vec![(Scalar::ZERO, u2)] };
        for (half, worth) in [Scalar::ONE, lambda()].into_iter().enumerate() {
            if has_table {
                let digits = digit_values::<SIGNER_BITS>(split(&u2)[half]);
                terms.extend(digits.iter().map(|digit| (Scalar::ZERO, worth * digit)));
            }
            let digits = digit_values::<GENERATOR_BITS>(split(&u1)[half]);
            terms.extend(digits.iter().map(|digit| (worth * digit, Scalar::ZERO)));
        }
        let mut tried = 0;
        let (mut a, mut b) = (Scalar::ZERO, Scalar::ZERO);
        for (step, &(term_a, term_b)) in terms.iter().enumerate() {
            for sign in [Scalar::ONE, -Scalar::ONE] {
                // This is the secret key for which the sum so far is `sign` times the term.
                let secret = (sign * term_a - a) * (b - sign * term_b).invert().unwrap();
                let ends_at_infinity = step == terms.len() - 1 && sign != Scalar::ONE;
                if secret != Scalar::ZERO && !ends_at_infinity {
                    let case = Case::new(G * secret, u1, u2);
                    let neighbour = neighbour.signed(has_table);
                    assert_unconfirmed_in_each_lane(case.signed(has_table), neighbour);
                    assert_unconfirmed_in_each_lane(
                        forged(case.signed(has_table), u1, u2),
                        neighbour,
                    );
                    tried += 1;
                }
            }
            (a, b) = (a + term_a, b + term_b);
        }
        assert_eq!(tried, if has_table { 2 * 46 - 1 } else { 2 * 24 - 1 });
    }
}

#[test]
fn equal_or_opposite_points_in_any_pair_confirm_no_forgery_and_spoil_no_other_lane() {
    let rng = &mut Rng::with_seed(5);
    let neighbour = Case::random(rng);
    let (u1, u2) = (random_scalar(rng), random_scalar(rng));
    let mut tried = 0;
    for half in 0..2 {
        // Each term is `a·G + b·key`, and is listed as `(a, b)`.
        let of_key = digit_values::<SIGNER_BITS>(split(&u2)[half]).into_iter();
        let of_g = digit_values::<GENERATOR_BITS>(split(&u1)[half]).into_iter();
        let mut terms = Vec::from_iter(
            of_key.map(|b| (Scalar::ZERO, b)).chain(of_g.map(|a| (a, Scalar::ZERO))),
        );
        while terms.len() > 1 {
            for place in 0..terms.len() / 2 {
                let ((a, b), (other_a, other_b)) = (terms[place], terms.pop().unwrap());
                terms[place] = (a + other_a, b + other_b);
                for sign in [Scalar::ONE, -Scalar::ONE] {
                    let secret = (sign * other_a - a) * (b - sign * other_b).invert().unwrap();
                    if secret == Scalar::ZERO {
                        continue;
                    }
                    let case = Case::new(G * secret, u1, u2);
                    let mut batch = [neighbour.signed(true); BATCH];
                    let (valid_at, forged_at) = (tried % 8, 8 + tried / 8 % 8);
                    batch[valid_at] = case.signed(true);
                    batch[forged_at] = forged(case.signed(true), u1, u2);
                    for lanes in Lanes::all() {
                        let mut confirmed = lanes.confirm(&batch);
                        // The valid one may be left to the plain path.
                        confirmed[valid_at] = true;
                        assert_eq!(confirmed, Vec::from_iter((0..BATCH).map(|at| at != forged_at)));
                    }
                    tried += 1;
                }
            }
        }
    }
    assert!(tried >= 64, "{tried}");
}

/// A signature that is not valid, although its check takes the same steps.
fn forged(valid: Signed<'_>, u1: Scalar, u2: Scalar) -> Signed<'_> {
    let r = *valid.r + Scalar::ONE;
    let s = r * u2.invert().unwrap();
    let [r, s] = [r, s].map(|scalar| NonZeroScalar::new(scalar).unwrap());
    Signed { r, s, digest: (u1 * *s).to_bytes().into(), key: valid.key }
}

#[test]
fn a_wrong_digest_or_parity_and_a_key_off_the_curve_spoil_only_their_lane() {
    let rng = &mut Rng::with_seed(3);
    let case = Case::random(rng);
    for has_table in [false, true] {
        let valid = case.signed(has_table);
        assert_unconfirmed_in_each_lane(Signed { digest: [1; 32], ..valid }, valid);
    }
    let Key::Compressed { x, is_odd } = case.signed.key else { unreachable!() };
    // No point has an x of 0.
    for (x, is_odd) in [(x, !is_odd), ([0; 32], false), ([0xff; 32], false)] {
        let key = Key::Compressed { x, is_odd };
        assert_unconfirmed_in_each_lane(Signed { key, ..case.signed }, case.signed);
    }
}

#[test]
fn an_x_that_is_a_keys_only_modulo_the_prime_is_not_confirmed() {
    let rng = &mut Rng::with_seed(4);
    let mut sec1 = [0; 33];
    (sec1[0], sec1[32]) = (2, 1);
    let key = PublicKey::from_sec1_bytes(&sec1).unwrap().to_projective();
    let valid = Case::new(key, random_scalar(rng), random_scalar(rng)).signed;
    let mut prime_plus_one = [0xff; 32];
    prime_plus_one[27..].copy_from_slice(&[0xfe, 0xff, 0xff, 0xfc, 0x30]);
    let key = Key::Compressed { x: prime_plus_one, is_odd: false };
    assert_unconfirmed_in_each_lane(Signed { key, ..valid }, valid);
}
