//! Eight lanes in an AVX-512 register. Each operation is one instruction.
//!
//! This is the crate's only `unsafe` code. The instructions touch no memory, and are sound on a
//! processor that has them. `Avx512` is private, and is used only if [`is_supported`] is true.
#![allow(unsafe_code)]

use std::{
    arch::x86_64::{
        __m512i, _mm512_add_epi64, _mm512_and_si512, _mm512_madd52hi_epu64, _mm512_madd52lo_epu64,
        _mm512_sllv_epi64, _mm512_srlv_epi64, _mm512_sub_epi64, _mm512_xor_si512,
    },
    array, mem,
    ops::{Add, BitAnd, BitXor, Shl, Shr, Sub},
    ptr,
};

use super::{
    Limbs, Word,
    ifma::{self, Ifma},
};
use crate::{Signed, ecdsa};

type Confirm = fn(&[Signed<'_>]) -> Vec<bool>;

/// A register, aligned to 8 bytes instead of 64. Each batch allocates lists of these. glibc seldom
/// reuses a freed block for a request with a large alignment, so its heaps would grow by megabytes.
#[derive(Clone, Copy, Debug)]
#[repr(C, packed(8))]
struct Avx512(__m512i);

pub fn confirm_if_supported() -> Option<Confirm> {
    // SAFETY: The function is handed out only if the processor has the instructions.
    is_supported().then_some(|signatures| unsafe { confirm(signatures) })
}

/// This also asks whether the operating system keeps the registers.
fn is_supported() -> bool {
    is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512ifma")
}

#[target_feature(enable = "avx512f,avx512ifma")]
fn confirm(signatures: &[Signed<'_>]) -> Vec<bool> {
    ecdsa::confirm::<Avx512>(signatures)
}

/// The products are functions of their own, or an unoptimised build would need megabytes of stack.
#[target_feature(enable = "avx512f,avx512ifma")]
#[inline]
fn multiply(a: &Limbs<Avx512>, b: &Limbs<Avx512>) -> Limbs<Avx512> {
    ifma::multiply(a, b)
}

#[target_feature(enable = "avx512f,avx512ifma")]
#[inline]
fn square(a: &Limbs<Avx512>) -> Limbs<Avx512> {
    ifma::square(a)
}

impl Word for Avx512 {
    const LANES: usize = 8;

    #[inline(always)]
    fn from_lanes(value: impl Fn(usize) -> u64) -> Self {
        // SAFETY: A register is 64 bytes, and any bytes are valid in it.
        Self(unsafe { mem::transmute::<[u64; 8], __m512i>(array::from_fn(value)) })
    }

    #[inline(always)]
    fn lane(&self, lane: usize) -> u64 {
        // SAFETY: This type has the size and the alignment of the array, and no padding.
        let lanes: &[u64; 8] = unsafe { &*ptr::from_ref(self).cast() };
        lanes[lane]
    }

    #[inline(always)]
    fn add_small_product(self, a: Self, b: Self) -> Self {
        self.add_low_half(a, b)
    }

    #[inline(always)]
    fn multiply(a: &Limbs<Self>, b: &Limbs<Self>) -> Limbs<Self> {
        // SAFETY: The processor has the instructions, or this type would not be in use.
        unsafe { multiply(a, b) }
    }

    #[inline(always)]
    fn square(a: &Limbs<Self>) -> Limbs<Self> {
        // SAFETY: The processor has the instructions, or this type would not be in use.
        unsafe { square(a) }
    }
}

impl Ifma for Avx512 {
    #[inline(always)]
    fn add_low_half(self, a: Self, b: Self) -> Self {
        // SAFETY: The processor has the instruction, or this type would not be in use.
        Self(unsafe { _mm512_madd52lo_epu64(self.0, a.0, b.0) })
    }

    #[inline(always)]
    fn add_high_half(self, a: Self, b: Self) -> Self {
        // SAFETY: The processor has the instruction, or this type would not be in use.
        Self(unsafe { _mm512_madd52hi_epu64(self.0, a.0, b.0) })
    }
}

/// Implements an operator with one instruction. `$widen` makes a word of its right side.
macro_rules! operator {
    ($Operator:ident<$Right:ty>::$method:ident, $instruction:ident, $widen:expr) => {
        impl $Operator<$Right> for Avx512 {
            type Output = Self;

            #[inline(always)]
            fn $method(self, right: $Right) -> Self {
                let right: Self = $widen(right);
                // SAFETY: The processor has the instruction, or this type would not be in use.
                Self(unsafe { $instruction(self.0, right.0) })
            }
        }
    };
}

operator!(Add<Self>::add, _mm512_add_epi64, Self::from);
operator!(Sub<Self>::sub, _mm512_sub_epi64, Self::from);
operator!(BitAnd<Self>::bitand, _mm512_and_si512, Self::from);
operator!(BitXor<Self>::bitxor, _mm512_xor_si512, Self::from);
operator!(Shl<u32>::shl, _mm512_sllv_epi64, |bits: u32| Self::splat(bits.into()));
operator!(Shr<u32>::shr, _mm512_srlv_epi64, |bits: u32| Self::splat(bits.into()));

#[cfg(test)]
mod tests {
    use std::io::{Write, stderr};

    use super::*;

    #[test]
    fn the_field_is_right_on_the_real_instructions() {
        if is_supported() {
            crate::field::tests::check_field::<Avx512>();
        } else {
            // Unlike `eprintln!`, this is shown when the test passes.
            writeln!(stderr(), "NOT CHECKED: this processor has no AVX-512 IFMA").unwrap();
        }
    }
}
