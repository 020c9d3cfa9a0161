//! The plain path, and each tier on each kind of lanes, give the verdict of libsecp256k1 and the
//! low-S rule.
//!
//! `SEALKV_SIGNATURES` makes the random comparison longer.

use std::{collections::BTreeMap, env, slice, thread};

use fastrand::Rng;
use k256::{
    FieldBytes, ProjectivePoint, Scalar, U256,
    elliptic_curve::{ops::Reduce, point::AffineCoordinates},
};
use sealkv::verify::{Claim, Lanes, Tier, Verifier};
use sealkv_testkit::signatures::{Case, G, der, keypair, low, point, scalar};

const ORDER: U256 =
    U256::from_be_hex("fffffffffffffffffffffffffffffffebaaedce6af48a03bbfd25e8cd0364141");
const PRIME_MINUS_ORDER: U256 =
    U256::from_be_hex("000000000000000000000000000000014551231950b75fc4402da1722fc9baee");
const ROOMY: usize = 8 << 20;
const ROOM_FOR_ONE_TABLE: usize = 0;

/// Verifies one batch, and checks each verdict against libsecp256k1.
#[track_caller]
fn verify(verifier: &Verifier, cases: &[Case]) -> Vec<bool> {
    let verdicts = verifier.verify(&cases.iter().map(Case::claim).collect::<Vec<_>>());
    assert_eq!(verdicts.len(), cases.len());
    for (case, &verdict) in cases.iter().zip(&verdicts) {
        assert_eq!(verdict, case.should_hold(), "{case:02x?}");
    }
    verdicts
}

/// A verifier that has left the plain path and knows no signer.
fn warm(lanes: Lanes, memory_bytes: usize) -> Verifier {
    let verifier = Verifier::with_lanes(memory_bytes, Some(lanes));
    verifier.verify(&[Claim { pubkey: &[], signature: &[], digest: Default::default() }; 128]);
    verifier
}

/// Shows valid signatures under this spelling of a key until it has a table.
#[track_caller]
fn earn_table(verifier: &Verifier, case: &Case) {
    let valid = Case::valid(case.key().unwrap(), &mut Rng::with_seed(0));
    let valid = Case { pubkey: case.pubkey.clone(), ..valid };
    let has_table = || verifier.tier(&case.pubkey) == Tier::SignerTable;
    let earned = has_table()
        || (0..10_000).any(|_| {
            assert_eq!(verifier.verify(&[valid.claim(); 8]), [true; 8]);
            has_table()
        });
    assert!(earned, "no table for {case:02x?}");
}

/// Checks that every path gives `holds` for each case, alone and between two valid signatures.
#[track_caller]
fn assert_on_every_path(holds: bool, cases: &[Case]) {
    assert!(!cases.is_empty());
    let neighbour = Case::valid(G.double().double(), &mut Rng::with_seed(0));
    let run = |verifier: &Verifier, case: &Case, tier| {
        assert_eq!(verifier.tier(&case.pubkey), tier);
        verify(verifier, slice::from_ref(case));
        verify(verifier, &[neighbour.clone(), case.clone(), neighbour.clone()]);
    };
    for case in cases {
        assert_eq!(case.should_hold(), holds, "libsecp256k1 on {case:02x?}");
        assert_eq!(case.claim().holds(), holds, "{case:02x?}");
        assert_eq!(case.claim().holds_with_any_s(), case.should_hold_with_any_s(), "{case:02x?}");
        run(&Verifier::new(ROOMY), case, Tier::Plain);
    }
    for lanes in Lanes::all() {
        let tabled = warm(lanes, ROOMY);
        for case in cases {
            run(&warm(lanes, ROOMY), case, Tier::GeneratorTable);
            if case.key().is_some() {
                earn_table(&tabled, case);
                run(&tabled, case, Tier::SignerTable);
            }
        }
    }
}

fn be_bytes(number: U256) -> [u8; 32] {
    number.to_be_bytes().as_ref().try_into().unwrap()
}

/// The first points whose x is above `start`, each with the distance from it.
fn points_above(start: U256) -> impl Iterator<Item = (ProjectivePoint, u32)> {
    let lift = move |step: u32| {
        let x = be_bytes(start.wrapping_add(&step.into()));
        Some((point(&[&[2], &x[..]].concat())?, step))
    };
    (1..).filter_map(lift).take(3)
}

#[test]
fn random_batches_of_sound_and_altered_claims_agree() {
    let count = env::var("SEALKV_SIGNATURES").map_or(1500, |count| count.parse().unwrap());
    let rng = &mut Rng::with_seed(1);
    let keys: Vec<_> = (0..12).map(|_| keypair(rng)).collect();
    // There is room for the tables of only some of these signers.
    let verifiers = Lanes::all().into_iter().map(|lanes| warm(lanes, 400 << 10));
    let verifiers = Vec::from_iter(verifiers.inspect(|verifier| {
        earn_table(verifier, &Case::signed(&keys[0], &mut Rng::with_seed(0)));
    }));
    let mut seen = BTreeMap::<_, usize>::new();
    let mut compared = 0;
    while compared < count {
        let length = rng.usize(..40);
        let draw = |_| {
            let key = if rng.u8(..8) == 0 { keypair(rng) } else { keys[rng.usize(..12)] };
            let case = Case::signed(&key, rng);
            if rng.u8(..3) == 0 { case.flipped(rng.usize(..case.bits())) } else { case }
        };
        let batch: Vec<_> = (0..length).map(draw).collect();
        let claims = Vec::from_iter(batch.iter().map(Case::claim));
        let expected = Vec::from_iter(batch.iter().map(Case::should_hold));
        for verifier in &verifiers {
            for (case, holds) in batch.iter().zip(&expected) {
                let has_table = verifier.tier(&case.pubkey) == Tier::SignerTable;
                *seen.entry((verifier.name(), has_table, *holds)).or_default() += 1;
            }
            assert_eq!(verifier.verify(&claims), expected, "{}: {batch:02x?}", verifier.name());
        }
        compared += length;
    }
    println!("by lanes, table and verdict: {seen:?}");
    assert_eq!(seen.len(), 4 * verifiers.len());
}

#[test]
fn every_altered_bit_is_refused() {
    let rng = &mut Rng::with_seed(2);
    let case = Case::valid(G * scalar(rng), rng);
    let altered: Vec<_> = (0..case.bits()).map(|bit| case.flipped(bit)).collect();
    assert!(!altered.iter().any(|case| case.claim().holds()));

    for lanes in Lanes::all() {
        let verifier = warm(lanes, ROOMY);
        assert!(!verify(&verifier, &altered).contains(&true));
        assert_eq!(verifier.tier(&case.pubkey), Tier::GeneratorTable, "forgeries earn no table");
        earn_table(&verifier, &case);
        assert!(!verify(&verifier, &altered).contains(&true));
    }
}

#[test]
fn a_verifier_without_lanes_stays_on_the_plain_path() {
    let case = Case::valid(G, &mut Rng::with_seed(14));
    let verifier = Verifier::with_lanes(ROOMY, None);
    let batch =
        Vec::from_iter((0..200).map(|n| if n % 2 == 0 { case.clone() } else { case.flipped(n) }));
    verify(&verifier, &batch);
    assert_eq!((verifier.name(), verifier.tier(&case.pubkey)), ("plain", Tier::Plain));
}

#[test]
fn r_or_s_out_of_range_is_refused() {
    let rng = &mut Rng::with_seed(3);
    let (point, r) = points_above(U256::ZERO).next().unwrap();
    let valid = Case::reaching(point, r.into(), Scalar::ONE, rng);
    assert_on_every_path(true, slice::from_ref(&valid));

    let [r, s] = [U256::from(r), U256::ONE];
    let wrong = |right: U256| [U256::ZERO, ORDER, ORDER.wrapping_add(&right), U256::MAX];
    let pairs = wrong(r).map(|r| (r, s)).into_iter().chain(wrong(s).map(|s| (r, s)));
    let mut signatures: Vec<_> = pairs.map(|(r, s)| der(&be_bytes(r), &be_bytes(s))).collect();
    let plus_2_to_256 = |number| [&[1], &be_bytes(number)[..]].concat();
    signatures.extend([der(&plus_2_to_256(r), &[1]), der(&be_bytes(r), &plus_2_to_256(s))]);
    let with = |signature| Case { signature, ..valid.clone() };
    assert_on_every_path(false, &signatures.into_iter().map(with).collect::<Vec<_>>());
}

#[test]
fn s_may_be_at_most_half_the_order() {
    let rng = &mut Rng::with_seed(4);
    let point = G * scalar(rng);
    let r = Scalar::reduce(&point.to_affine().x());
    let lows = [Scalar::ONE, -Scalar::from(2u32).invert().unwrap(), low(scalar(rng))];
    assert_on_every_path(true, &lows.map(|s| Case::reaching(point, r, s, rng)));

    let highs = lows.map(|s| Case::reaching(point, r, -s, rng));
    assert_on_every_path(false, &highs);
    assert!(highs.iter().all(|case| case.claim().holds_with_any_s()));
}

#[test]
fn a_nonce_point_at_infinity_is_refused() {
    let rng = &mut Rng::with_seed(5);
    let rs = [Scalar::ONE, scalar(rng), Scalar::reduce(&G.to_affine().x())];
    let cases = rs.map(|r| Case::reaching(ProjectivePoint::IDENTITY, r, low(scalar(rng)), rng));
    assert_on_every_path(false, &cases);
}

#[test]
fn a_nonce_point_with_x_above_the_order_holds() {
    let rng = &mut Rng::with_seed(6);
    let case = |(point, r): (_, u32)| Case::reaching(point, r.into(), low(scalar(rng)), rng);
    assert_on_every_path(true, &points_above(ORDER).map(case).collect::<Vec<_>>());
}

#[test]
fn a_nonce_point_with_x_at_the_order_is_refused() {
    // Its r would be zero, and then the key drops out of the check.
    let rng = &mut Rng::with_seed(7);
    let point = point(&[&[2], &be_bytes(ORDER)[..]].concat()).unwrap();
    let near = Case::reaching(point, Scalar::ONE, Scalar::ONE, rng);
    let with_r = |r: U256| Case { signature: der(&be_bytes(r), &[1]), ..near.clone() };
    assert_on_every_path(false, &[U256::ZERO, U256::ONE, ORDER].map(with_r));
}

#[test]
fn an_r_that_meets_x_only_by_wrapping_the_field_is_refused() {
    let rng = &mut Rng::with_seed(8);
    let case = |(point, x): (_, u32)| {
        let r = Scalar::reduce(&PRIME_MINUS_ORDER) + Scalar::from(x);
        Case::reaching(point, r, low(scalar(rng)), rng)
    };
    assert_on_every_path(false, &points_above(U256::ZERO).map(case).collect::<Vec<_>>());
}

#[test]
fn keys_of_plus_and_minus_g_double_and_cancel() {
    let rng = &mut Rng::with_seed(9);
    for secret in [Scalar::ONE, -Scalar::ONE] {
        let key = G * secret;
        for u in [Scalar::ONE, Scalar::from(32u32), Scalar::from(u128::MAX), scalar(rng)] {
            let doubles = Case::with_factors(key, u * secret, u);
            let nearly_cancels = Case::with_factors(key, Scalar::ONE - u * secret, u);
            assert_on_every_path(true, &[doubles, nearly_cancels, Case::valid(key, rng)]);

            let s = low(scalar(rng));
            assert_on_every_path(false, &[Case::new(key, u * s, s, -u * s * secret)]);
        }
    }
}

#[test]
fn digests_of_zero_and_beyond_the_order_hold() {
    let rng = &mut Rng::with_seed(10);
    let (secret, nonce) = (scalar(rng), scalar(rng));
    let sign = |digest: U256| {
        let digest = be_bytes(digest);
        let z = Scalar::reduce(&FieldBytes::from(digest));
        let r = Scalar::reduce(&(G * nonce).to_affine().x());
        let s = (z + r * secret) * nonce.invert().unwrap();
        Case { digest, ..Case::new(G * secret, r, low(s), z) }
    };
    assert_on_every_path(true, &[U256::ZERO, U256::ONE, ORDER, U256::MAX].map(sign));
}

#[test]
fn keys_are_compressed_uncompressed_or_hybrid() {
    let rng = &mut Rng::with_seed(11);
    let key = G * scalar(rng);
    for key in [key, -key] {
        let valid = Case::valid(key, rng);
        let (x, y) = (key.to_affine().x(), key.to_affine().y());
        let odd = y[31] & 1;
        let spelt = |parts: &[&[u8]]| Case { pubkey: parts.concat(), ..valid.clone() };
        assert_on_every_path(true, &[spelt(&[&[4], &x, &y]), spelt(&[&[6 + odd], &x, &y])]);
        let misspelt = [
            spelt(&[&[7 - odd], &x, &y]),
            spelt(&[&[3 - odd], &x]),
            spelt(&[&[4], &x, &x]),
            spelt(&[&[2 + odd], &x, &y]),
            spelt(&[&[4], &x]),
            spelt(&[&[5], &x]),
            spelt(&[&[6 + odd], &x]),
            spelt(&[&[2], &[0xff; 32]]),
            spelt(&[&x]),
            spelt(&[&[0; 33]]),
            spelt(&[&[0]]),
            spelt(&[]),
        ];
        assert_on_every_path(false, &misspelt);
    }
}

#[test]
fn a_bad_or_exceptional_signature_in_any_lane_changes_no_other_verdict() {
    let rng = &mut Rng::with_seed(12);
    let (above_order, r) = points_above(ORDER).next().unwrap();
    let u = scalar(rng);
    let specials = [
        Case { digest: [1; 32], ..Case::valid(G, rng) },
        Case { signature: Vec::new(), ..Case::valid(G, rng) },
        Case { pubkey: Vec::new(), ..Case::valid(G, rng) },
        // No point has an x of 5.
        Case { pubkey: [&[2], &be_bytes(5u8.into())[..]].concat(), ..Case::valid(G, rng) },
        Case::reaching(ProjectivePoint::IDENTITY, Scalar::ONE, Scalar::ONE, rng),
        Case::reaching(above_order, r.into(), low(scalar(rng)), rng),
        Case::with_factors(G, u, u),
        Case::with_factors(G, Scalar::ONE - u, u),
    ];
    for (lanes, has_tables) in Lanes::all().into_iter().flat_map(|it| [(it, false), (it, true)]) {
        for special in &specials {
            // A lane is shared only with keys of the same tier.
            let batch = Vec::from_iter(
                (0..9).map(|_| Case::valid(if has_tables { G } else { G * scalar(rng) }, rng)),
            );
            let verifier = warm(lanes, ROOMY);
            for case in
                [&batch[0], special].into_iter().filter(|it| has_tables && it.key().is_some())
            {
                earn_table(&verifier, case);
            }
            for place in 0..batch.len() {
                let mut batch = batch.clone();
                batch[place] = special.clone();
                verify(&verifier, &batch);
            }
            assert!(verify(&verifier, &[]).is_empty());
        }
    }
}

#[test]
fn verdicts_stay_the_same_when_a_table_is_evicted_and_rebuilt() {
    let rng = &mut Rng::with_seed(13);
    let [first, second] = [(); 2].map(|()| Case::valid(G * scalar(rng), rng));
    let swapped = |of: &Case, to: &Case| Case { pubkey: to.pubkey.clone(), ..of.clone() };
    let batch = [first.clone(), second.clone(), swapped(&first, &second), swapped(&second, &first)];

    let verifier = warm(Lanes::fastest(), ROOM_FOR_ONE_TABLE);
    for (kept, evicted) in [(&first, &second), (&second, &first), (&first, &second)] {
        earn_table(&verifier, kept);
        assert_eq!(verifier.tier(&evicted.pubkey), Tier::GeneratorTable);
        assert_eq!(verify(&verifier, &batch), [true, true, false, false]);
    }
}

#[test]
fn threads_share_a_verifier_while_its_signers_change() {
    let verifier = &Verifier::new(200 << 10);
    thread::scope(|scope| {
        for seed in 0..4 {
            scope.spawn(move || {
                let rng = &mut Rng::with_seed(seed);
                for secret in 1..=8u32 {
                    let valid = Case::valid(G * Scalar::from(secret), rng);
                    let forged = valid.flipped(valid.bits() - 1);
                    for _ in 0..16 {
                        assert_eq!(
                            verifier.verify(&[valid.claim(), forged.claim()]),
                            [true, false]
                        );
                    }
                }
            });
        }
    });
}
