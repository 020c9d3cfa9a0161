//! A record's encodings, and the choice between two revisions.
#![allow(missing_docs, reason = "criterion's macros make undocumented functions")]

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use sealkv::Record;
use sealkv_testkit::bench::{Author, VALUE_BYTES};

fn codec(criterion: &mut Criterion) {
    let record = Author::new(0).record(0);
    let (fields, json) = (record.fields(), serde_json::to_vec(&record).unwrap());
    let mut group = criterion.benchmark_group("codec");
    group.bench_function("encode and hash", |bencher| {
        bencher.iter(|| Record::new(black_box(fields)).unwrap());
    });
    group.bench_function("decode and hash", |bencher| {
        bencher.iter(|| Record::decode(black_box(record.as_bytes())).unwrap());
    });
    group.bench_function("to JSON", |bencher| {
        bencher.iter(|| serde_json::to_vec(black_box(&record)).unwrap());
    });
    group.bench_function("from JSON, and hash", |bencher| {
        bencher.iter(|| Record::from_json(black_box(&json)).unwrap());
    });
}

fn selection(criterion: &mut Criterion) {
    let author = Author::new(0);
    let held = author.revision(0, 1, VALUE_BYTES);
    let mut group = criterion.benchmark_group("selection");
    for (name, rival) in [
        ("by seq", author.revision(0, 2, VALUE_BYTES)),
        ("by hash", author.revision(0, 1, VALUE_BYTES + 1)),
    ] {
        group.bench_function(name, |bencher| {
            bencher.iter(|| black_box(&rival).rank() > black_box(&held).rank());
        });
    }
}

criterion_group!(benches, codec, selection);
criterion_main!(benches);
