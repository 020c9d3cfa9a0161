//! Eight lanes of plain integers that stand in for AVX-512 IFMA. Where a real instruction would
//! silently lose bits, they panic.

use std::{
    array,
    ops::{Add, BitAnd, BitXor, Shl, Shr, Sub},
};

use super::{
    Limbs, Word,
    ifma::{self, Ifma},
};
use crate::field::{LIMB_BITS, LIMB_MASK};

#[derive(Clone, Copy, Debug)]
pub struct Emulated([u64; 8]);

impl Emulated {
    fn with(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        Self(array::from_fn(|lane| operation(self.0[lane], other.0[lane])))
    }
}

fn product(a: u64, b: u64) -> u128 {
    assert!(a <= LIMB_MASK && b <= LIMB_MASK, "a factor has over 52 bits: {a:#x}, {b:#x}");
    u128::from(a) * u128::from(b)
}

impl Word for Emulated {
    const LANES: usize = 8;

    fn from_lanes(value: impl Fn(usize) -> u64) -> Self {
        Self(array::from_fn(value))
    }

    fn lane(&self, lane: usize) -> u64 {
        self.0[lane]
    }

    fn add_small_product(self, a: Self, b: Self) -> Self {
        assert_eq!(Self::splat(0).add_high_half(a, b).0, [0; 8], "the product is not small");
        self.add_low_half(a, b)
    }

    fn multiply(a: &Limbs<Self>, b: &Limbs<Self>) -> Limbs<Self> {
        ifma::multiply(a, b)
    }

    fn square(a: &Limbs<Self>) -> Limbs<Self> {
        ifma::square(a)
    }
}

impl Ifma for Emulated {
    fn add_low_half(self, a: Self, b: Self) -> Self {
        self + a.with(b, |a, b| product(a, b) as u64 & LIMB_MASK)
    }

    fn add_high_half(self, a: Self, b: Self) -> Self {
        self + a.with(b, |a, b| (product(a, b) >> LIMB_BITS) as u64)
    }
}

impl Add for Emulated {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.with(other, |a, b| a.checked_add(b).expect("a sum fits in 64 bits"))
    }
}

impl Sub for Emulated {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.with(other, |a, b| a.checked_sub(b).expect("a difference is not negative"))
    }
}

impl BitAnd for Emulated {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.with(other, u64::bitand)
    }
}

impl BitXor for Emulated {
    type Output = Self;

    fn bitxor(self, other: Self) -> Self {
        self.with(other, u64::bitxor)
    }
}

impl Shl<u32> for Emulated {
    type Output = Self;

    fn shl(self, bits: u32) -> Self {
        Self(self.0.map(|lane| lane << bits))
    }
}

impl Shr<u32> for Emulated {
    type Output = Self;

    fn shr(self, bits: u32) -> Self {
        Self(self.0.map(|lane| lane >> bits))
    }
}
