//! The store's operations on each backend, among 10,000 records.
#![allow(missing_docs, reason = "criterion's macros make undocumented functions")]

use std::{thread, time::Duration};

use criterion::{
    BatchSize, BenchmarkGroup, Criterion, SamplingMode, criterion_group, criterion_main,
    measurement::WallTime,
};
use sealkv::{
    Key, Options, Outcome, Prefix, Record, Signer, Store,
    node::{Node, NodeOptions, Role},
    store::BackendKind,
};
use sealkv_testkit::{
    backends::BACKENDS,
    bench::{self, Author, VALUE_BYTES},
};
use tempfile::TempDir;

const RECORDS: usize = 10_000;
const SIGNERS: usize = 100;
const BATCH: usize = 1000;

type Group<'a> = BenchmarkGroup<'a, WallTime>;

struct Fixture {
    store: Store,
    _directory: TempDir,
}

/// New revisions of the fixture's keys, so that writes do not make it grow.
struct Revisions {
    authors: Vec<Author>,
    made: usize,
}

impl Fixture {
    fn new(backend: BackendKind) -> Self {
        let directory = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut options = Options::default();
        options.backend = Some(backend);
        Self { store: options.open(directory.path()).unwrap(), _directory: directory }
    }
}

impl Revisions {
    fn take(&mut self, count: usize) -> Vec<Record> {
        self.made += count;
        let revise = |made: usize| {
            // A stride that shares no factor with the count visits every key.
            let (number, seq) = (made * 7919 % RECORDS, 2 + made / RECORDS);
            self.authors[number % SIGNERS].revision(number, seq as u64, VALUE_BYTES)
        };
        (self.made - count..self.made).map(revise).collect()
    }
}

fn put(store: &Store, records: Vec<Record>) {
    for verdict in store.put_many(records).unwrap() {
        assert_eq!(verdict.unwrap(), Outcome::Stored);
    }
}

fn store(criterion: &mut Criterion) {
    let records = bench::records(RECORDS, SIGNERS);
    for &backend in BACKENDS {
        let fixture = Fixture::new(backend);
        records.chunks(BATCH).for_each(|batch| put(&fixture.store, batch.to_vec()));
        let mut group = criterion.benchmark_group(backend.to_string());
        group.warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(1));
        reads(&mut group, &fixture.store, &records);
        group.sampling_mode(SamplingMode::Flat).sample_size(10);
        writes(&mut group, &fixture.store);
        mirror(&mut group, &fixture.store, backend);
    }
}

fn reads(group: &mut Group<'_>, store: &Store, records: &[Record]) {
    let keys: Vec<_> = records.iter().map(|record| Key::new(record.key()).unwrap()).collect();
    let (mut keys, mut hashes) = (keys.iter().cycle(), records.iter().map(Record::hash).cycle());
    group.bench_function("get", |bencher| {
        bencher.iter(|| store.get(keys.next().unwrap()).unwrap().unwrap());
    });
    group.bench_function("get by hash", |bencher| {
        bencher.iter(|| store.get_by_hash(hashes.next().unwrap()).unwrap().unwrap());
    });
    group.bench_function("list 100", |bencher| {
        bencher.iter(|| {
            let account: Prefix = keys.next().unwrap().collection().unwrap();
            assert_eq!(store.list(&account, None, 100).unwrap().len(), 100);
        });
    });
    let tree = store.tree().unwrap();
    group.bench_function("prove", |bencher| {
        bencher.iter(|| tree.prove(keys.next().unwrap()).unwrap())
    });
    let (key, root) = (keys.next().unwrap(), tree.root().unwrap());
    let proof = tree.prove(key).unwrap();
    group.bench_function("verify a proof", |bencher| {
        bencher.iter(|| proof.verify(key, root).unwrap().unwrap())
    });
}

fn writes(group: &mut Group<'_>, store: &Store) {
    let mut revisions = Revisions { authors: (0..SIGNERS).map(Author::new).collect(), made: 0 };
    for (name, count) in [("put", 1), ("put 1000", BATCH)] {
        group.bench_function(name, |bencher| {
            let records = || revisions.take(count);
            bencher.iter_batched(records, |records| put(store, records), BatchSize::PerIteration);
        });
    }
    // Roots are remembered until the next write.
    let mut write = || put(store, revisions.take(1));
    group.bench_function("checkpoint", |bencher| {
        bencher.iter_batched(&mut write, |()| store.checkpoint().unwrap(), BatchSize::PerIteration);
    });
    group.bench_function("Merkle root after a write", |bencher| {
        let root = |()| store.tree().unwrap().root().unwrap();
        bencher.iter_batched(&mut write, root, BatchSize::PerIteration);
    });
}

fn mirror(group: &mut Group<'_>, store: &Store, backend: BackendKind) {
    let mut options = NodeOptions::default();
    options.listen.set_port(0);
    let source = Node::start(store.clone(), Signer::generate().unwrap(), options.clone()).unwrap();
    options.peers.push(source.p2p_address().to_string());
    options.replication.trusted.push(source.node_id());
    options.replication.role = Role::Miner;
    let root = store.checkpoint().unwrap().active_record_root;
    let receive = |copy: &mut Fixture| {
        let key = Signer::generate().unwrap();
        let receiver = Node::start(copy.store.clone(), key, options.clone()).unwrap();
        while !receiver.is_ready() {
            thread::sleep(Duration::from_millis(1));
        }
        assert_eq!(copy.store.checkpoint().unwrap().active_record_root, root);
    };
    group.measurement_time(Duration::from_secs(6)).bench_function("Mirror", |bencher| {
        bencher.iter_batched_ref(|| Fixture::new(backend), receive, BatchSize::PerIteration);
    });
}

criterion_group!(benches, store);
criterion_main!(benches);
