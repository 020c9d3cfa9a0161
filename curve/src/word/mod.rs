//! A 64-bit integer in each lane, and the field's product, which is all that lanes differ in.

#[cfg(target_arch = "x86_64")]
pub mod avx512;
mod emulated;
mod ifma;
mod portable;

use std::ops::{Add, BitAnd, BitXor, Shl, Shr, Sub};

pub use emulated::Emulated;

/// A number in base 2⁵², with its least digit first. The digits are called limbs.
pub type Limbs<W> = [W; 5];

/// The operators work on each lane by itself. Sums and differences must not wrap.
pub trait Word:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + BitAnd<Output = Self>
    + BitXor<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
    const LANES: usize;

    /// Asks `value` for each lane's integer.
    fn from_lanes(value: impl Fn(usize) -> u64) -> Self;

    fn lane(&self, lane: usize) -> u64;

    /// `self + a·b`, where that product is below 2⁵².
    fn add_small_product(self, a: Self, b: Self) -> Self;

    /// The product modulo the prime. All three have the bounds of a `field::Element`.
    fn multiply(a: &Limbs<Self>, b: &Limbs<Self>) -> Limbs<Self>;

    /// The same as `multiply(a, a)`, but faster.
    fn square(a: &Limbs<Self>) -> Limbs<Self>;

    /// The same integer in every lane.
    #[inline(always)]
    fn splat(value: u64) -> Self {
        Self::from_lanes(|_| value)
    }
}
