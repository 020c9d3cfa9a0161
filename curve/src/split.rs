//! A scalar as two halves, `k = k₁ + λ·k₂`, and a half as signed digits.
//!
//! Multiplying a point by λ costs one field product, so one table of half the size serves both
//! halves. This is known as the GLV split. The halves are made odd, so that all digits can be odd.
//! No digit is then zero, and all lanes take the same steps.

use k256::{Scalar, U256};

/// `(A1, -B1)` and `(A2, B2)` are short pairs with `a + λ·b = 0`. All but `A2` are odd.
const A1: U256 = U256::from_u128(0x3086_d221_a7d4_6bcd_e86c_90e4_9284_eb15);
const B1: U256 = U256::from_u128(0xe443_7ed6_010e_8828_6f54_7fa9_0abf_e4c3);
const A2: U256 =
    U256::from_be_hex("0000000000000000000000000000000114ca50f7a8e2f3f657c1108d9d44cfd8");
const B2: U256 = A1;
/// `2³⁸⁴·B2/n` and `2³⁸⁴·B1/n`, rounded, which turn the divisions into shifts.
const B2_OVER_ORDER: U256 =
    U256::from_be_hex("3086d221a7d46bcde86c90e49284eb153daa8a1471e8ca7fe893209a45dbb031");
const B1_OVER_ORDER: U256 =
    U256::from_be_hex("e4437ed6010e88286f547fa90abfe4c4221208ac9df506c61571b4ae8ac47f71");
/// A half's size is at most about `A1 + A2`.
const HALF_BITS: usize = 129;

/// The odd integer `±(2·index + 1)`. The index is its place in a list of odd multiples.
#[derive(Clone, Copy, Debug)]
pub struct Odd<Index> {
    pub index: Index,
    pub is_negative: bool,
}

pub type Half = Odd<u128>;
pub type Digit = Odd<usize>;

/// The size of a digit for a key that has no table. It balances the multiples that must be worked
/// out first against the additions that they save.
const WINDOW_BITS: usize = 5;
/// How many odd multiples the digits of [`Half::regular_digits`] pick from.
pub const REGULAR_MULTIPLES: usize = 1 << (WINDOW_BITS - 1);
/// The same for [`Half::sparse_digits`].
pub const SPARSE_MULTIPLES: usize = REGULAR_MULTIPLES / 2;
/// Signed digits may need one more place than the bits do.
pub const PLACES: usize = HALF_BITS + 1;

/// A half as a sum of digits, each times two to the power of its place.
pub type Digits = [Option<Odd<u8>>; PLACES];

/// Returns `[k₁, k₂]`.
pub fn split(k: &Scalar) -> [Half; 2] {
    let k = U256::from(k);
    // A quotient is rounded up or down, whichever gives it the parity that makes the halves odd.
    let quotient = |factor: &U256, is_odd: bool| {
        let floor = k.widening_mul(factor).1.shr_vartime(128);
        floor.wrapping_add(&U256::from(u8::from(floor.bit_vartime(0) != is_odd)))
    };
    let c1 = quotient(&B2_OVER_ORDER, !k.bit_vartime(0));
    let c2 = quotient(&B1_OVER_ORDER, k.bit_vartime(0));
    // The results are small, so they come out right in two's complement.
    let k1 = k.wrapping_sub(&c1.wrapping_mul(&A1)).wrapping_sub(&c2.wrapping_mul(&A2));
    let k2 = c1.wrapping_mul(&B1).wrapping_sub(&c2.wrapping_mul(&B2));
    [k1, k2].map(|half| {
        let is_negative = half.bit_vartime(255);
        let size = if is_negative { half.wrapping_neg() } else { half };
        debug_assert!(size.bit_vartime(0) && size.bit_width_vartime() as usize <= HALF_BITS);
        Half { index: size.shr_vartime(1).resize::<{ U256::LIMBS / 2 }>().into(), is_negative }
    })
}

/// How many digits a half has in base `2^bits`.
pub const fn digit_count(bits: usize) -> usize {
    HALF_BITS.div_ceil(bits)
}

impl Half {
    /// The digit at `place` in base `2^BITS`. Its index is below `2^(BITS-1)`.
    #[inline]
    pub fn digit<const BITS: usize>(self, place: usize) -> Digit {
        // With a one put above the index, and each zero bit read as -1, the bits add up to the
        // half's size. A window of them is positive if its top bit is set.
        let middle = 1 << (BITS - 1);
        let window = (self.index >> (BITS * place)) as usize;
        let is_positive = window & middle != 0 || place == digit_count(BITS) - 1;
        let index = (if is_positive { window } else { !window }) & (middle - 1);
        Digit { index, is_negative: is_positive == self.is_negative }
    }

    /// A digit at every fifth place.
    pub fn regular_digits(self) -> Digits {
        let mut digits = [None; PLACES];
        for place in 0..digit_count(WINDOW_BITS) {
            let Digit { index, is_negative } = self.digit::<WINDOW_BITS>(place);
            digits[place * WINDOW_BITS] = Some(Odd { index: index as u8, is_negative });
        }
        digits
    }

    /// Fewer and smaller digits, at places that depend on the half. This is known as wNAF.
    pub fn sparse_digits(self) -> Digits {
        const WINDOW: u128 = 1 << (WINDOW_BITS - 1);
        let mut digits = [None; PLACES];
        // What is left to write is `(2·rest + 1)·2^place`.
        let mut rest = self.index;
        let mut place = 0;
        loop {
            // A window whose top bit is set is taken as negative, and made up for further up.
            let window = (rest % WINDOW) as u8;
            let borrows = usize::from(window) >= SPARSE_MULTIPLES;
            let index = if borrows { WINDOW as u8 - 1 - window } else { window };
            digits[place] = Some(Odd { index, is_negative: borrows != self.is_negative });
            let above = rest / WINDOW + u128::from(borrows);
            if above == 0 {
                return digits;
            }
            place += WINDOW_BITS + above.trailing_zeros() as usize;
            rest = above >> (above.trailing_zeros() + 1);
        }
    }
}

#[cfg(test)]
pub mod tests {
    use k256::{FieldBytes, ProjectivePoint, elliptic_curve::ops::Reduce};

    use super::*;

    pub fn lambda() -> Scalar {
        let hex = "5363ad4cc05c30e0a5261c028812645a122e22ea20816678df02967c1b23bd72";
        Scalar::reduce(&U256::from_be_hex(hex))
    }

    pub fn random_scalar(rng: &mut fastrand::Rng) -> Scalar {
        Scalar::reduce(&FieldBytes::from(std::array::from_fn(|_| rng.u8(..))))
    }

    /// What each digit of a half is worth.
    pub fn digit_values<const BITS: usize>(half: Half) -> Vec<Scalar> {
        let value = |place| {
            let digit = half.digit::<BITS>(place);
            assert!(digit.index < 1 << (BITS - 1));
            let size = U256::from(2 * digit.index as u64 + 1).shl_vartime((BITS * place) as u32);
            if digit.is_negative { -Scalar::reduce(&size) } else { Scalar::reduce(&size) }
        };
        (0..digit_count(BITS)).map(value).collect()
    }

    fn rejoined<const BITS: usize>(k: &Scalar) -> Scalar {
        let [k1, k2] = split(k).map(|half| digit_values::<BITS>(half).iter().sum::<Scalar>());
        k1 + k2 * lambda()
    }

    fn rejoined_from(digits_of: fn(Half) -> Digits, multiples: usize, k: &Scalar) -> Scalar {
        let value = |digit: &Option<Odd<u8>>| {
            let Some(Odd { index, is_negative }) = *digit else { return Scalar::ZERO };
            assert!(usize::from(index) < multiples);
            let size = Scalar::from(2 * u32::from(index) + 1);
            if is_negative { -size } else { size }
        };
        let [k1, k2] = split(k).map(|half| {
            digits_of(half).iter().rev().fold(Scalar::ZERO, |sum, digit| sum + sum + value(digit))
        });
        k1 + k2 * lambda()
    }

    #[test]
    fn the_digits_of_the_halves_add_up_to_the_scalar() {
        let generator = ProjectivePoint::GENERATOR;
        assert_eq!(generator * lambda(), generator.endomorphism());

        let mut rng = fastrand::Rng::with_seed(1);
        let half_order = -Scalar::from(2u32).invert().unwrap();
        let powers = (0..256).map(|bit| Scalar::reduce(&U256::ONE.shl_vartime(bit)));
        // The halves are largest where a quotient is nearly whole, as it is for small halves.
        let small_halves = (0..4u32).map(|k2| Scalar::from(k2) * lambda());
        let edges = powers.chain(small_halves).chain([half_order]);
        let edges = edges.flat_map(|k| [k, k + Scalar::ONE, k - Scalar::ONE]).flat_map(|k| [k, -k]);
        for k in edges.chain((0..5000).map(|_| random_scalar(&mut rng))) {
            assert_eq!([rejoined::<6>(&k), rejoined::<11>(&k)], [k; 2]);
            assert_eq!(rejoined_from(Half::regular_digits, REGULAR_MULTIPLES, &k), k);
            assert_eq!(rejoined_from(Half::sparse_digits, SPARSE_MULTIPLES, &k), k);
        }
    }
}
