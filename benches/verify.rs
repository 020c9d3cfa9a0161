//! Signature checks per second: the tuned path, the plain one and libsecp256k1, on the same claims.
#![allow(missing_docs, reason = "criterion's macros make undocumented functions")]

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use sealkv::verify::{Claim, Verifier};
use sealkv_testkit::bench;

const CLAIMS: usize = 4096;
/// What the default memory budget gives to signers, and the batch size of an import.
const SIGNER_BYTES: usize = 8 << 20;
const BATCH: usize = 64;

fn verify(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("verify");
    group.throughput(Throughput::Elements(CLAIMS as u64)).sample_size(20);

    let records = bench::records(CLAIMS, 100);
    let bare = bench::Bare::new(&records);
    group.bench_function("libsecp256k1", |bencher| bencher.iter(|| bare.verify_all()));
    let claims: Vec<_> = records.iter().map(Claim::of).collect();
    group.bench_function("plain", |bencher| {
        bencher.iter(|| assert!(claims.iter().all(Claim::holds)));
    });

    for (name, signers, batch) in [
        ("tuned, 1 signer", 1, BATCH),
        ("tuned, 100 signers", 100, BATCH),
        ("tuned, 100 signers, one at a time", 100, 1),
        // More signers than the verifier remembers, so each is new to it every time.
        ("tuned, every signer new", CLAIMS, BATCH),
    ] {
        let records = bench::records(CLAIMS, signers);
        let claims: Vec<_> = records.iter().map(Claim::of).collect();
        let verifier = Verifier::new(SIGNER_BYTES);
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                assert!(claims.chunks(batch).flat_map(|batch| verifier.verify(batch)).all(|ok| ok));
            });
        });
    }
}

criterion_group!(benches, verify);
criterion_main!(benches);
