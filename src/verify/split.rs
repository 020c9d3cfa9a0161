//! The GLV split of a scalar: `k = k₁ + λ·k₂`, with both halves below 2¹²⁸ in size.
//!
//! Multiplying a point by λ costs one field multiplication, so one table of 128 bits serves
//! both halves. k256 keeps its own split private; the constants are those of the curve.

use k256::{
    Scalar, U256,
    elliptic_curve::{ops::Reduce, scalar::IsHigh},
};

const LAMBDA: U256 =
    U256::from_be_hex("5363ad4cc05c30e0a5261c028812645a122e22ea20816678df02967c1b23bd72");
/// The second coordinates of the reduced lattice basis, without their signs.
const B1: u128 = 0xe443_7ed6_010e_8828_6f54_7fa9_0abf_e4c3;
const B2: u128 = 0x3086_d221_a7d4_6bcd_e86c_90e4_9284_eb15;
/// `2³⁸⁴·B2/n` and `2³⁸⁴·B1/n`, rounded, which turn the divisions into shifts.
const B2_OVER_ORDER: U256 =
    U256::from_be_hex("3086d221a7d46bcde86c90e49284eb153daa8a1471e8ca7fe893209a45dbb031");
const B1_OVER_ORDER: U256 =
    U256::from_be_hex("e4437ed6010e88286f547fa90abfe4c4221208ac9df506c61571b4ae8ac47f71");

/// A signed integer below 2¹²⁸ in size.
#[derive(Clone, Copy, Debug)]
pub(super) struct Half {
    pub magnitude: u128,
    pub is_negative: bool,
}

/// Returns `[k₁, k₂]`.
pub(super) fn split(k: &Scalar) -> [Half; 2] {
    let wide = U256::from(k);
    let rounded_quotient = |factor: &U256| {
        let (_, high) = wide.widening_mul(factor);
        Scalar::reduce(&high.shr_vartime(128)) + Scalar::from(u32::from(high.bit_vartime(127)))
    };
    let k2 = rounded_quotient(&B2_OVER_ORDER) * Scalar::from(B1)
        - rounded_quotient(&B1_OVER_ORDER) * Scalar::from(B2);
    let k1 = *k - k2 * Scalar::reduce(&LAMBDA);
    [k1, k2].map(|half| {
        let is_negative = bool::from(half.is_high());
        let bytes = if is_negative { -half } else { half }.to_bytes();
        let low = *bytes.last_chunk().expect("a scalar has 32 bytes");
        Half { magnitude: u128::from_be_bytes(low), is_negative }
    })
}

#[cfg(test)]
mod tests {
    use k256::{FieldBytes, ProjectivePoint};

    use super::*;

    #[test]
    fn halves_add_up_to_the_scalar() {
        let lambda = Scalar::reduce(&LAMBDA);
        assert_eq!(ProjectivePoint::GENERATOR * lambda, ProjectivePoint::GENERATOR.endomorphism());

        let mut rng = fastrand::Rng::with_seed(1);
        let half_order = -Scalar::from(2u32).invert().unwrap();
        let edges = [Scalar::ZERO, Scalar::ONE, lambda, half_order, Scalar::from(u128::MAX)];
        let edges = edges.into_iter().flat_map(|k| [k, -k, k + Scalar::ONE, k - Scalar::ONE]);
        let random = (0..20_000)
            .map(|_| Scalar::reduce(&FieldBytes::from(std::array::from_fn(|_| rng.u8(..)))));
        for k in edges.chain(random) {
            let [k1, k2] = split(&k).map(|half| {
                Scalar::from(half.magnitude)
                    * if half.is_negative { -Scalar::ONE } else { Scalar::ONE }
            });
            assert_eq!(k1 + k2 * lambda, k);
        }
    }
}
