//! The field against plain big integers, with limbs at their bounds.

use fastrand::Rng;
use k256::elliptic_curve::bigint::{NonZero, U1024};

use super::*;
use crate::word::Emulated;

fn big(limbs: Limbs<u64>) -> U1024 {
    let shifted = |place: usize| U1024::from(limbs[place]).shl_vartime(52 * place as u32);
    (0..5).map(shifted).fold(U1024::ZERO, |sum, limb| sum + limb)
}

fn prime() -> U1024 {
    U1024::ONE.shl_vartime(256) - U1024::from(0x1_0000_03d1_u64)
}

fn reduced(number: U1024) -> U1024 {
    number.rem_vartime(&NonZero::new(prime()).unwrap())
}

fn limbs_of<W: Word>(element: &Element<W>, lane: usize) -> Limbs<u64> {
    element.0.map(|limb| limb.lane(lane))
}

/// Limbs that are each zero, at their bound, near the prime's or random. Some are multiples of the
/// prime, or next to one.
fn awkward_limbs<W: Word>(rng: &mut Rng) -> Limbs<u64> {
    let bound = if W::LANES == 1 { (1 << 53) - 2 } else { LIMB_MASK };
    let bounds = [bound, bound, bound, bound, (1 << 49) - 2];
    match rng.u8(..8) {
        0 => bounds,
        1 => [rng.u64(..2), 0, 0, 0, 0],
        2 => [PRIME[0] - 1 + rng.u64(..3), PRIME[1], PRIME[2], PRIME[3], PRIME[4]],
        _ => std::array::from_fn(|place| {
            let edges = [0, 1, PRIME[place], PRIME[place] - 1, bounds[place], bounds[place] - 1];
            edges.get(rng.usize(..9)).copied().unwrap_or_else(|| rng.u64(..=bounds[place]))
        }),
    }
}

fn awkward<W: Word>(rng: &mut Rng) -> Element<W> {
    let lanes: Vec<_> = (0..W::LANES).map(|_| awkward_limbs::<W>(rng)).collect();
    Element(std::array::from_fn(|place| W::from_lanes(|lane| lanes[lane][place])))
}

pub fn check_field<W: Word>() {
    let rng = &mut Rng::with_seed(1);
    for round in 0..16_000 / W::LANES {
        let (a, b) = (awkward::<W>(rng), awkward::<W>(rng));
        let is_negated = |lane: usize| (round >> lane) & 1 == 1;
        let results = [
            a * b,
            a.square(),
            (a + b).carry(),
            (a - b).carry(),
            (a.times(8) - b - b - b - b).carry(),
            a.negated_in(Mask::new(is_negated)).carry(),
            Element::gather(|lane| if is_negated(lane) { &a } else { &b }),
            a,
        ];
        for lane in 0..W::LANES {
            let [x, y] = [a, b].map(|element| reduced(big(limbs_of(&element, lane))));
            let expected = [
                x * y,
                x * x,
                x + y,
                x + prime() - y,
                x.shl_vartime(3) + (prime() - y).shl_vartime(2),
                if is_negated(lane) { prime() - x } else { x },
                if is_negated(lane) { x } else { y },
                x,
            ];
            for (case, (result, expected)) in results.iter().zip(expected.map(reduced)).enumerate()
            {
                assert_eq!(reduced(big(limbs_of(result, lane))), expected, "{case} {round} {lane}");
                assert_eq!(result.is_zero(lane), expected == U1024::ZERO);
                assert_eq!(result.is_odd(lane), expected.bit_vartime(0));
            }
        }
        // A product checks the bounds of its factors.
        for result in results {
            result.square();
        }
    }

    for _ in 0..20 {
        let square = awkward::<W>(rng).square();
        let error = (square.square_root().square() - square).carry();
        assert!((0..W::LANES).all(|lane| error.is_zero(lane)));

        let number = awkward::<W>(rng);
        let error = (number.inverse() * number - Element::small(1)).carry();
        assert!((0..W::LANES).all(|lane| error.is_zero(lane) != number.is_zero(lane)));

        let bytes: Vec<[u8; 32]> =
            (0..W::LANES).map(|_| std::array::from_fn(|_| rng.u8(..))).collect();
        let packed: Vec<_> = bytes.iter().map(pack).collect();
        let element = Element::<W>::unpack(|lane| &packed[lane]);
        for (lane, bytes) in bytes.iter().enumerate() {
            assert_eq!(big(limbs_of(&element, lane)), k256::U256::from_be_slice(bytes).resize());
        }
    }
}

#[test]
fn the_field_is_right_in_one_lane() {
    check_field::<u64>();
}

#[test]
fn the_field_is_right_in_emulated_lanes() {
    check_field::<Emulated>();
}

#[test]
fn the_prime_is_the_first_number_that_is_no_coordinate() {
    let with_low_word = |word| [word, u64::MAX, u64::MAX, u64::MAX];
    let low_word = TWO_TO_THE_256.wrapping_neg();
    assert!(is_below_prime(&with_low_word(low_word - 1)));
    assert!(!is_below_prime(&with_low_word(low_word)));
    assert!(!is_below_prime(&with_low_word(u64::MAX)));
    assert!(is_below_prime(&[u64::MAX, u64::MAX - 1, u64::MAX, u64::MAX]));
}
