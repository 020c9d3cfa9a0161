//! Peak memory under live load, with small budgets, and in a program that embeds the library.

use std::{path::Path, thread, time::Duration};

use sealkv::{Options, Outcome};
use sealkv_testkit::bench::Author;

use crate::{
    data::{DIVISOR, SIGNERS, Series},
    live::LOAD,
    node::Node,
    notify,
    process::{run, sealkv, status_field},
    report::Report,
    rest::{in_threads, read_for, write_all},
    scratch::scratch,
};

const REST_WRITES: usize = 30_000 / DIVISOR;
const CLIENTS: usize = 64;

pub fn small_node(report: &mut Report) {
    let store = Series::MILLION.store();
    load_a_node(report, Series::MILLION, store.path(), 24);
}

pub fn ten_million(report: &mut Report) {
    const MEMORY: &str = "--memory=32MiB";
    let store = scratch();
    let command = || {
        let mut command = sealkv(store.path());
        command.arg(MEMORY);
        command
    };
    // The store of the first half is kept, which spares `live-five-million` an import.
    let first = Series::FIVE_MILLION;
    let second = Series { first: first.count, ..first };
    let peak = first.import(command()).peak_bytes;
    report.mebibytes("import of the first half", peak).at_most(32.0);
    first.keep(store.path());
    let peak = second.import(command()).peak_bytes;
    report.mebibytes("import of the second half", peak).at_most(32.0);
    second.forget();

    let imported = Series { count: 2 * first.count, ..first };
    let count = load_a_node(report, imported, store.path(), 32);

    let copy = scratch();
    let source = Node::start(store.path(), &[MEMORY]);
    let receiver = source.start_receiver(copy.path(), &[MEMORY]);
    receiver.await_ready();
    report.mebibytes("Mirror, receiver", receiver.stop().peak_bytes).at_most(32.0);
    report.mebibytes("Mirror, source", source.stop().peak_bytes).at_most(32.0);

    let own = run(command().arg("checkpoint"));
    let mirrored = run(sealkv(copy.path()).arg("checkpoint"));
    assert_eq!(own.json()["active_record_count"], count);
    assert_eq!(own.json(), mirrored.json());
    report.mebibytes("a checkpoint, which reads every record", own.cost.peak_bytes).at_most(32.0);
}

/// Writes to one node in each way and then reads from it, with its peak so far after each step.
/// Returns how many records the store then has.
fn load_a_node(report: &mut Report, series: Series, store: &Path, budget_mib: u8) -> usize {
    let frames = notify::frames(LOAD);
    let lines = Series::EXTRA.lines().take(REST_WRITES);
    let node = Node::start(store, &[&format!("--memory={budget_mib}MiB")]);
    let mut note = |step: &str| {
        report.mebibytes(step, node.peak_bytes()).at_most(budget_mib.into());
    };
    write_all(&node, CLIENTS, lines);
    note("a node: 64 REST writers");
    let count = series.count + REST_WRITES + LOAD.count;
    notify::send_to(&node, &frames, 0, count);
    note("then notifies, for a whole merge");
    in_threads(CLIENTS, || read_for(&node, series, Duration::from_secs(3)));
    note("then 64 REST readers");
    node.stop();
    count
}

/// This process is the program. Its threads all write and read, with the system's allocator.
pub fn embedded(report: &mut Report) {
    const THREADS: usize = 8;
    const ROUNDS: usize = 1000 / DIVISOR + 1;
    const PUTS_PER_ROUND: usize = 16;
    const GETS_PER_ROUND: usize = 32;
    let series = Series::MILLION;
    let authors: Vec<_> = (0..SIGNERS).map(Author::new).collect();
    let key = |number: usize| authors[number % SIGNERS].key(number);
    // A process's peak never falls, so the smaller budget comes first.
    for budget_mib in [32_u8, 64] {
        let directory = series.store();
        let mut options = Options::default();
        options.memory_bytes = usize::from(budget_mib) << 20;
        let store = options.open(directory.path()).unwrap();
        let work = |thread: usize| {
            let mut rng = fastrand::Rng::with_seed(thread as u64);
            let mut numbers = (series.count + thread..).step_by(THREADS);
            for _ in 0..ROUNDS {
                let next = numbers.by_ref().take(PUTS_PER_ROUND);
                let records = next.map(|number| authors[number % SIGNERS].record(number));
                for verdict in store.put_many(records).unwrap() {
                    assert_eq!(verdict.unwrap(), Outcome::Stored);
                }
                for _ in 0..GETS_PER_ROUND {
                    assert!(store.get(&key(rng.usize(..series.count))).unwrap().is_some());
                }
                let prefix = key(rng.usize(..SIGNERS)).collection().unwrap();
                assert!(!store.list(&prefix, None, 100).unwrap().is_empty());
            }
        };
        thread::scope(|scope| {
            for thread in 0..THREADS {
                scope.spawn(move || work(thread));
            }
        });
        store.tree().unwrap().root().unwrap();
        store.close().unwrap();
        let peak = status_field("/proc/self/status", "VmHWM") << 10;
        let label = format!("peak memory with a budget of {budget_mib} MiB");
        report.mebibytes(label, peak).at_most(budget_mib.into());
    }
}
