//! A script of signatures for one verifier. On every kind of lanes and every tier, its verdict
//! and that of the plain path must be libsecp256k1's, followed by the low-S rule.

#![no_main]

use k256::{
    FieldBytes, ProjectivePoint, Scalar, U256,
    elliptic_curve::{ops::Reduce, point::AffineCoordinates},
};
use sealkv::verify::{Claim, Lanes, Verifier};
use sealkv_fuzz::Input;
use sealkv_testkit::signatures::{Case, G, point};

const LAMBDA: U256 =
    U256::from_be_hex("5363ad4cc05c30e0a5261c028812645a122e22ea20816678df02967c1b23bd72");

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let input = &mut Input(bytes);
    // With no memory there is room for one signer's table, so that tables are evicted.
    let memory_bytes = *input.pick(&[0, 1 << 20]);
    let lanes = *input.pick(&Lanes::all());
    let verifier = Verifier::with_lanes(memory_bytes, Some(lanes));
    verifier.verify(&[Claim { pubkey: &[], signature: &[], digest: Default::default() }; 128]);

    let (mut batch, mut key) = (Vec::<Case>::new(), G);
    for _ in 0..12 {
        match input.below(8) {
            0 => batch.push(Case {
                pubkey: input.field().into(),
                signature: input.field().into(),
                digest: input.array(),
            }),
            1 => key = any_point(input),
            2 | 3 => batch.push(Case::with_factors(key, scalar(input), nonzero(input))),
            4 => batch.push(reaching(input)),
            5 => batch.extend(batch.last().map(|case| altered(case, input))),
            // So many valid signatures earn a table.
            6 => _ = batch.last().map(|it| verifier.verify(&vec![it.claim(); 16 * lanes.count()])),
            _ => judge(&verifier, &std::mem::take(&mut batch)),
        }
        if input.is_empty() {
            break;
        }
    }
    judge(&verifier, &batch);
});

fn judge(verifier: &Verifier, batch: &[Case]) {
    let verdicts = verifier.verify(&Vec::from_iter(batch.iter().map(Case::claim)));
    assert_eq!(verdicts, Vec::from_iter(batch.iter().map(Case::should_hold)), "{batch:02x?}");
    for (case, verdict) in batch.iter().zip(verdicts) {
        assert_eq!(case.claim().holds(), verdict, "{case:02x?}");
        assert_eq!(case.claim().holds_with_any_s(), case.should_hold_with_any_s(), "{case:02x?}");
    }
}

/// Often one at the edge of a window, of a half of the GLV split, or of the group.
fn scalar(input: &mut Input<'_>) -> Scalar {
    let half = |input: &mut Input<'_>| Scalar::from(u128::from_le_bytes(input.array()));
    let base = match input.below(5) {
        0 => Scalar::ZERO,
        1 => Scalar::reduce(&U256::ONE.shl_vartime(input.byte().into())),
        2 => half(input) + half(input) * Scalar::reduce(&LAMBDA),
        3 => Scalar::from(2u32).invert().unwrap(),
        _ => Scalar::reduce(&FieldBytes::from(input.array())),
    };
    let near = base + Scalar::from(u32::from(input.below(4))) - Scalar::ONE;
    if input.flag() { -near } else { near }
}

fn nonzero(input: &mut Input<'_>) -> Scalar {
    Some(scalar(input)).filter(|scalar| *scalar != Scalar::ZERO).unwrap_or(Scalar::ONE)
}

/// A multiple of G, or a point with a chosen x, which may lie above the group order.
fn any_point(input: &mut Input<'_>) -> ProjectivePoint {
    if input.flag() {
        return G * scalar(input);
    }
    let mut x = [0xff; 32];
    x[15..].copy_from_slice(&input.array::<17>());
    x[..15].fill(*input.pick(&[0, 0xff]));
    point(&[&[2], &x[..]].concat()).unwrap_or(G)
}

/// A signature with any `s`, under the key for which its check arrives at a chosen point.
fn reaching(input: &mut Input<'_>) -> Case {
    let nonce = any_point(input);
    let r = Scalar::reduce(&nonce.to_affine().x());
    let r = if r == Scalar::ZERO || input.below(4) == 0 { nonzero(input) } else { r };
    Case::reaching(nonce, r, scalar(input), &mut fastrand::Rng::with_seed(input.byte().into()))
}

fn altered(case: &Case, input: &mut Input<'_>) -> Case {
    let mut case = case.clone();
    match (input.below(3), case.key()) {
        (0, Some(key)) => {
            let (tag, key) = (input.below(8), key.to_affine());
            case.pubkey = [&[tag], &key.x()[..], &key.y()[..]].concat();
        }
        (1, _) => case.signature.insert(input.number() % (case.signature.len() + 1), input.byte()),
        _ => return case.flipped(input.number() % case.bits()),
    }
    case
}
