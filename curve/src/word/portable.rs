//! One lane, with the proved products of `fiat-crypto`.

use fiat_crypto::secp256k1_dettman_64::{
    fiat_secp256k1_dettman_mul, fiat_secp256k1_dettman_square,
};

use super::{Limbs, Word};

/// The largest limbs for which the products are proved. Their results stay within these too.
const PROVED_BOUNDS: Limbs<u64> =
    [(1 << 53) - 2, (1 << 53) - 2, (1 << 53) - 2, (1 << 53) - 2, (1 << 49) - 2];

impl Word for u64 {
    const LANES: usize = 1;

    #[inline(always)]
    fn from_lanes(value: impl Fn(usize) -> u64) -> Self {
        value(0)
    }

    #[inline(always)]
    fn lane(&self, _: usize) -> u64 {
        *self
    }

    #[inline(always)]
    fn add_small_product(self, a: Self, b: Self) -> Self {
        self + a * b
    }

    #[inline(always)]
    fn multiply(a: &Limbs<Self>, b: &Limbs<Self>) -> Limbs<Self> {
        debug_assert!(is_within_bounds(a) && is_within_bounds(b));
        let mut product = [0; 5];
        fiat_secp256k1_dettman_mul(&mut product, a, b);
        product
    }

    #[inline(always)]
    fn square(a: &Limbs<Self>) -> Limbs<Self> {
        debug_assert!(is_within_bounds(a));
        let mut square = [0; 5];
        fiat_secp256k1_dettman_square(&mut square, a);
        square
    }
}

fn is_within_bounds(limbs: &Limbs<u64>) -> bool {
    limbs.iter().zip(PROVED_BOUNDS).all(|(&limb, bound)| limb <= bound)
}
