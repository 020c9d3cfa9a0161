//! Numbers modulo the prime `p = 2²⁵⁶ - 2³² - 977`, one in each lane.
//!
//! Adding and subtracting give a [`Sum`], whose limbs may be too large for a product. Only
//! [`Sum::carry`] makes it an [`Element`] again, so the compiler finds a carry that is missing.

#[cfg(test)]
pub mod tests;

use std::ops::{Add, Mul, Sub};

use crate::word::{Limbs, Word};

pub const LIMB_BITS: u32 = 52;
pub const LIMB_MASK: u64 = (1 << LIMB_BITS) - 1;
/// The last limb has the rest of the 256 bits.
const TOP_BITS: u32 = 48;
const TOP_MASK: u64 = (1 << TOP_BITS) - 1;
/// 2²⁵⁶ modulo the prime.
pub const TWO_TO_THE_256: u64 = (1 << 32) + 977;
const PRIME: Limbs<u64> =
    [(1 << LIMB_BITS) - TWO_TO_THE_256, LIMB_MASK, LIMB_MASK, LIMB_MASK, TOP_MASK];

/// A number below 2²⁵⁶ as it is kept in memory, with its least word first.
pub type Packed = [u64; 4];

/// Reads 32 big-endian bytes.
pub fn pack(bytes: &[u8; 32]) -> Packed {
    let (words, _) = bytes.as_chunks();
    std::array::from_fn(|place| u64::from_be_bytes(words[3 - place]))
}

/// Whether a number is below the prime, as a key's coordinate must be.
pub fn is_below_prime(number: &Packed) -> bool {
    is_below_prime_in_limbs(&Element::<u64>::unpack(|_| number).0)
}

/// A number that can be a factor: each limb has at most 52 bits, and the last at most 49.
/// With `fiat-crypto` the lower limbs may have one more bit, in factors and in products.
#[derive(Clone, Copy, Debug)]
pub struct Element<W>(Limbs<W>);

/// Some elements added and subtracted. Each makes a limb grow by at most 2⁵⁴, so there is room
/// for hundreds.
#[derive(Clone, Copy, Debug)]
pub struct Sum<W>(Limbs<W>);

/// A choice of lanes: all bits are set in those that are chosen, and none in the others.
#[derive(Clone, Copy, Debug)]
pub struct Mask<W>(W);

impl<W: Word> Mask<W> {
    #[inline(always)]
    pub fn new(is_chosen: impl Fn(usize) -> bool) -> Self {
        Self(W::from_lanes(|lane| u64::from(is_chosen(lane)).wrapping_neg()))
    }
}

impl<W: Word> Element<W> {
    #[inline(always)]
    pub fn small(number: u32) -> Self {
        let zero = W::splat(0);
        Self([W::splat(number.into()), zero, zero, zero, zero])
    }

    /// Asks `number` for each lane's value.
    #[inline(always)]
    pub fn unpack<'a>(number: impl Fn(usize) -> &'a Packed) -> Self {
        let mut words = [W::splat(0); 4];
        for (place, word) in words.iter_mut().enumerate() {
            *word = W::from_lanes(|lane| number(lane)[place]);
        }
        let mask = W::splat(LIMB_MASK);
        Self([
            words[0] & mask,
            ((words[0] >> 52) ^ (words[1] << 12)) & mask,
            ((words[1] >> 40) ^ (words[2] << 24)) & mask,
            ((words[2] >> 28) ^ (words[3] << 36)) & mask,
            words[3] >> 16,
        ])
    }

    /// Takes each lane from the element that `source` names for it.
    #[inline(always)]
    pub fn gather<'a>(source: impl Fn(usize) -> &'a Self) -> Self
    where
        W: 'a,
    {
        let mut limbs = [W::splat(0); 5];
        for (place, limb) in limbs.iter_mut().enumerate() {
            *limb = W::from_lanes(|lane| source(lane).0[place].lane(lane));
        }
        Self(limbs)
    }

    #[inline(always)]
    pub fn square(self) -> Self {
        Self(W::square(&self.0))
    }

    /// The number times a small power of two.
    #[inline(always)]
    pub fn times(self, factor: u32) -> Sum<W> {
        debug_assert!(factor.is_power_of_two() && factor <= 8);
        let mut limbs = self.0;
        for limb in &mut limbs {
            *limb = *limb << factor.ilog2();
        }
        Sum(limbs)
    }

    /// The number's negation in the chosen lanes, and the number itself in the others.
    #[inline(always)]
    pub fn negated_in(self, chosen: Mask<W>) -> Sum<W> {
        let Sum(mut limbs) = Self::small(0) - self;
        for (limb, &own) in limbs.iter_mut().zip(&self.0) {
            *limb = own ^ ((own ^ *limb) & chosen.0);
        }
        Sum(limbs)
    }

    /// The power `(p + 1) / 4`. It is a square root if the number has one, which the caller checks.
    #[inline(always)]
    pub fn square_root(self) -> Self {
        // The exponent ends in 000011 and 00.
        self.power_ending_in(&[(6, 1)]).square().square()
    }

    /// The power `p - 2`, which is the inverse of any number but zero.
    #[inline(always)]
    pub fn inverse(self) -> Self {
        // The exponent ends in 00001, 011 and 01.
        self.power_ending_in(&[(5, 0), (3, 1), (2, 0)])
    }

    /// A power whose exponent in binary is 223 ones, a zero, 22 ones, and what `last_steps` add.
    ///
    /// A step squares so many times, and multiplies by an earlier result. The first twelve results
    /// have exponents of 1, 2, 3, 6, 9, 11, 22, 44, 88, 176, 220 and 223 ones.
    #[inline(always)]
    fn power_ending_in(self, last_steps: &[(usize, usize)]) -> Self {
        #[rustfmt::skip]
        const STEPS: [(usize, usize); 12] = [
            (1, 0), (1, 0), (3, 2), (3, 2), (2, 1), (11, 5), (22, 6), (44, 7), (88, 8), (44, 7),
            (3, 2), (23, 6),
        ];
        let mut results = [self; 16];
        let mut power = self;
        for (step, &(squarings, earlier)) in STEPS.iter().chain(last_steps).enumerate() {
            for _ in 0..squarings {
                power = power.square();
            }
            power = power * results[earlier];
            results[step + 1] = power;
        }
        power
    }

    pub fn is_zero(&self, lane: usize) -> bool {
        let limbs = self.below_twice_the_prime(lane);
        limbs == [0; 5] || limbs == PRIME
    }

    /// Whether the number is odd once it is reduced below the prime.
    pub fn is_odd(&self, lane: usize) -> bool {
        let limbs = self.below_twice_the_prime(lane);
        // Taking away the prime, which is odd, turns the answer round.
        (limbs[0] & 1 == 1) == is_below_prime_in_limbs(&limbs)
    }

    fn below_twice_the_prime(&self, lane: usize) -> Limbs<u64> {
        carry(std::array::from_fn(|place| self.0[place].lane(lane)))
    }
}

impl<W: Word> Sum<W> {
    #[inline(always)]
    pub fn carry(self) -> Element<W> {
        Element(carry(self.0))
    }
}

/// Brings limbs below 2⁶³ down to 52 bits, and the last one to at most 2⁴⁸ + 2¹¹.
#[inline(always)]
pub fn carry<W: Word>(mut limbs: Limbs<W>) -> Limbs<W> {
    // What lies above 2²⁵⁶ goes to the bottom first, so that one pass is enough.
    limbs[0] = limbs[0].add_small_product(limbs[4] >> TOP_BITS, W::splat(TWO_TO_THE_256));
    limbs[4] = limbs[4] & W::splat(TOP_MASK);
    for place in 0..4 {
        limbs[place + 1] = limbs[place + 1] + (limbs[place] >> LIMB_BITS);
        limbs[place] = limbs[place] & W::splat(LIMB_MASK);
    }
    limbs
}

/// The lower limbs must have at most 52 bits.
fn is_below_prime_in_limbs(limbs: &Limbs<u64>) -> bool {
    limbs.iter().rev().lt(PRIME.iter().rev())
}

impl<W: Word> Mul for Element<W> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self(W::multiply(&self.0, &other.0))
    }
}

impl<W: Word> Add for Element<W> {
    type Output = Sum<W>;

    #[inline(always)]
    fn add(self, other: Self) -> Sum<W> {
        Sum(self.0) + other
    }
}

impl<W: Word> Sub for Element<W> {
    type Output = Sum<W>;

    #[inline(always)]
    fn sub(self, other: Self) -> Sum<W> {
        Sum(self.0) - other
    }
}

impl<W: Word> Add<Element<W>> for Sum<W> {
    type Output = Self;

    #[inline(always)]
    fn add(mut self, other: Element<W>) -> Self {
        for (limb, &other) in self.0.iter_mut().zip(&other.0) {
            *limb = *limb + other;
        }
        self
    }
}

impl<W: Word> Sub<Element<W>> for Sum<W> {
    type Output = Self;

    #[inline(always)]
    fn sub(mut self, other: Element<W>) -> Self {
        // Four times the prime is zero here, and is larger in each limb than any element.
        for (place, limb) in self.0.iter_mut().enumerate() {
            *limb = *limb + (W::splat(4 * PRIME[place]) - other.0[place]);
        }
        self
    }
}
