//! Signature checks alone, against libsecp256k1 on the same claims.

use std::time::Duration;

use sealkv::{
    Record,
    verify::{Claim, Verifier},
};
use sealkv_testkit::bench::{self, Bare};

use crate::{buffer::BUDGET_PERCENT, process::thread_cpu, report::Report};

const CLAIMS: usize = 4096;
const ROUNDS: usize = 20;
/// What the default memory budget gives to signers.
const SIGNER_BYTES: usize = 10 * BUDGET_PERCENT;
/// As many as a node checks in one turn.
const BATCH: usize = 32;

/// A target that depends on the verifier's lanes.
pub fn target(with_ifma: f64, portable: f64) -> f64 {
    if verifier().name() == "ifma" { with_ifma } else { portable }
}

pub fn verifier() -> Verifier {
    Verifier::from_env(SIGNER_BYTES).unwrap()
}

pub fn against_libsecp256k1(report: &mut Report) {
    for (name, signers, batch, floor) in [
        ("100 signers", 100, BATCH, Some(target(6.0, 2.0))),
        ("100 signers, one at a time", 100, 1, None),
        // These are more than the verifier remembers, so each is new to it in every round.
        ("every signer new", CLAIMS, BATCH, Some(target(4.0, 0.85))),
    ] {
        let verifier = verifier();
        let verify = |claims: &[Claim<'_>]| {
            assert!(claims.chunks(batch).flat_map(|batch| verifier.verify(batch)).all(|ok| ok));
        };
        compare(report, name, floor, &bench::records(CLAIMS, signers), verify);
    }
    let plain = |claims: &[Claim<'_>]| assert!(claims.iter().all(Claim::holds));
    compare(report, "the plain path", None, &bench::records(CLAIMS / 4, 100), plain);
}

fn compare(
    report: &mut Report,
    name: &str,
    floor: Option<f64>,
    records: &[Record],
    verify: impl Fn(&[Claim<'_>]),
) {
    let claims = Vec::from_iter(records.iter().map(Claim::of));
    let bare = Bare::new(records);
    let mut own_best = Duration::MAX;
    let mut bare_best = Duration::MAX;
    for _ in 0..ROUNDS {
        own_best = own_best.min(thread_cpu(|| verify(&claims)));
        bare_best = bare_best.min(thread_cpu(|| bare.verify_all()));
    }
    report.micros(format!("{name}: CPU per check"), own_best / records.len() as u32);
    let speed = report.ratio(format!("{name}: rate against libsecp256k1"), bare_best, own_best);
    if let Some(floor) = floor {
        speed.at_least(floor);
    }
}
