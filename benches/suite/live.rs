//! What a running store writes to the disk for each record, and the CPU that it takes.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use cpu_time::ProcessTime;
use sealkv::{Draft, Signer, Store};
use sealkv_testkit::bench::Author;

use crate::{
    buffer::{self, RECORDS_PER_MERGE},
    data::{DIVISOR, Series, bare_verification, lines_of, recache, warm},
    imports::nostr_events,
    node::Node,
    notify,
    process::{Cost, build, bytes_written, run, sealkv},
    report::{Report, Results},
    rest,
    scratch::scratch,
    verify::target,
};

/// What each way in writes. It is enough for one whole merge.
pub const LOAD: Series = Series { first: 1 << 29, ..Series::of(RECORDS_PER_MERGE) };

/// A way in for records.
struct Way {
    name: &'static str,
    /// The most that it may write for each record, on a store of a million.
    target_kib: f64,
    /// The most CPU that it may take for each record, in verifications: with IFMA, and without.
    target_cpu: Option<(f64, f64)>,
    /// Adds the load to the store in a directory that has so many records. Returns the CPU time.
    write: fn(&Path, usize) -> Duration,
}

const WAYS: [Way; 4] = [
    Way {
        name: "1 REST writer",
        target_kib: 16.0,
        target_cpu: None,
        write: |store, _| over_rest(store, 1),
    },
    Way {
        name: "`Store::write` in a loop",
        target_kib: 16.0,
        target_cpu: None,
        write: |store, _| in_a_loop(store),
    },
    Way {
        name: "64 REST writers",
        target_kib: 10.0,
        target_cpu: Some((2.5, 3.0)),
        write: |store, _| over_rest(store, 64),
    },
    Way { name: "notifies", target_kib: 7.0, target_cpu: Some((1.1, 1.6)), write: as_notifies },
];

pub fn million(report: &mut Report) {
    for way in &WAYS {
        let Measured { records_per_second, verifications, kib } = measure(Series::MILLION, way);
        report.add(format!("{}: records", way.name), records_per_second, "/s");
        let label = format!("{}: CPU per record, in verifications", way.name);
        let cpu = report.add(label, verifications, "×");
        if let Some((with_ifma, portable)) = way.target_cpu {
            cpu.at_most(target(with_ifma, portable));
        }
        report.add(written_label(way), kib, "KiB").at_most(way.target_kib);
    }
}

pub fn five_million(report: &mut Report) {
    // The library's loop makes the same commits as the one REST writer.
    for way in [&WAYS[0], &WAYS[2], &WAYS[3]] {
        let kib = measure(Series::FIVE_MILLION, way).kib;
        report.add(written_label(way), kib, "KiB");
        // A trial run has no saved figures of its own size to compare with.
        if DIVISOR == 1
            && let Some(at_a_million) = Results::load().figure("live", &written_label(way))
        {
            let label = format!("{}: that against 1,000,000", way.name);
            report.add(label, kib / at_a_million.value, "×").at_most(1.5);
        }
    }
}

fn written_label(way: &Way) -> String {
    format!("{}: written per record", way.name)
}

/// What one way in costs.
struct Measured {
    records_per_second: f64,
    /// The CPU time for each record, in bare verifications.
    verifications: f64,
    /// What is written for each record.
    kib: f64,
}

fn measure(base: Series, way: &Way) -> Measured {
    // All that the benchmark itself writes is written before the count begins.
    let last = LOAD.last();
    notify::frames(LOAD);
    warm(&LOAD.file());
    let store = base.store();
    let bare = bare_verification();

    let bytes_before = bytes_written();
    let started = Instant::now();
    let writing_cpu = (way.write)(store.path(), base.count);
    let wall = started.elapsed();
    let settling = ProcessTime::now();
    buffer::settle(store.path(), &last);
    let cpu = writing_cpu + settling.elapsed();
    let bytes = bytes_written() - bytes_before;

    let usage = Store::open(store.path()).unwrap().view().unwrap().total_usage().unwrap();
    assert_eq!(usage.active_records as usize, base.count + LOAD.count);
    let records = LOAD.count as f64;
    Measured {
        records_per_second: records / wall.as_secs_f64(),
        verifications: cpu.div_duration_f64(bare) / records,
        kib: bytes as f64 / 1024.0 / records,
    }
}

fn over_rest(store: &Path, writers: usize) -> Duration {
    let node = Node::start(store, &[]);
    rest::write_all(&node, writers, LOAD.lines());
    node.stop().cpu
}

/// The store signs these records itself, so the time includes that.
fn in_a_loop(directory: &Path) -> Duration {
    let signers: Vec<Signer> = (0..LOAD.signers).map(|n| Author::new(n).signer()).collect();
    let authors: Vec<_> = (0..LOAD.signers).map(Author::new).collect();
    let started = ProcessTime::now();
    let store = Store::open(directory).unwrap();
    let upkeep = store.maintain_every(Duration::from_secs(1)).unwrap();
    // The last record is put as it was signed, so that it can be looked up by its hash.
    for number in (LOAD.first..).take(LOAD.count - 1) {
        let signer = number % LOAD.signers;
        let draft = Draft::new(&authors[signer].key(number), vec![number as u8; LOAD.value_bytes]);
        store.write(&signers[signer], &draft).unwrap();
    }
    store.put(LOAD.last()).unwrap();
    drop(upkeep);
    store.close().unwrap();
    started.elapsed()
}

fn as_notifies(store: &Path, stored: usize) -> Duration {
    notify::send(store, &notify::frames(LOAD), 0, stored + LOAD.count).cpu
}

/// nostr-lmdb puts off no work, so a short run shows what it writes.
pub fn nostr_lmdb(report: &mut Report) {
    const WAYS: [(&str, &str, usize); 2] =
        [("one event to a commit", "1", 5_000), ("64 in flight", "64", 30_000)];
    let program = build("peers");
    let base = Series::MILLION;
    let extra: usize = WAYS.iter().map(|(_, _, count)| count / DIVISOR).sum();
    let events = nostr_events(Series { count: base.count + extra, ..base }, "keyed");
    let mut lines = lines_of(&events);
    let store = scratch();
    let folder = scratch();
    // Returns the cost of storing the next `count` events, and the bytes that it wrote.
    let mut save = |count: usize, in_flight: &str| -> (Cost, u64) {
        let input = folder.path().join("events");
        let mut output = BufWriter::new(File::create(&input).unwrap());
        for line in lines.by_ref().take(count) {
            writeln!(output, "{line}").unwrap();
        }
        output.into_inner().unwrap().sync_all().unwrap();
        let before = bytes_written();
        let mut import = Command::new(&program);
        let cost = run(import.arg("import").arg(input).arg(store.path()).arg(in_flight)).cost;
        (cost, bytes_written() - before)
    };

    save(base.count, "65536");
    let bare = bare_verification();
    for (name, in_flight, count) in WAYS {
        let count = count / DIVISOR;
        recache(&store.path().join("data.mdb"));
        let (cost, bytes) = save(count, in_flight);
        report.add(format!("{name}: events"), count as f64 / cost.wall.as_secs_f64(), "/s");
        let cpu = cost.cpu / count as u32;
        report.ratio(format!("{name}: CPU per event, in verifications"), cpu, bare);
        report.add(
            format!("{name}: written per event"),
            bytes as f64 / 1024.0 / count as f64,
            "KiB",
        );
    }
    let count = run(Command::new(program).arg("count").arg(store.path())).json();
    assert_eq!(count, base.count + extra);
}

/// `sealkv put` must replay the journal each time that it starts.
pub fn put_as_a_process(report: &mut Report) {
    let until_first_run =
        buffer::fill(Series::MILLION.store().path(), |buffer, _| buffer.runs() > 0);
    // The puts themselves may cut a journal that is nearly full. Then a shorter one is tried.
    let mut spare_records = 128;
    loop {
        let full = Series::MILLION.store();
        let records =
            buffer::fill(full.path(), |_, written| written + spare_records >= until_first_run);
        assert!(records > 0, "no journal outlasts the puts");
        let [on_empty, on_full] = median_puts([scratch().path(), full.path()]);
        if buffer::with_buffer(full.path(), |buffer| buffer.runs()) == 0 {
            report.add("records at which the journal is cut", until_first_run as f64, "");
            report.add("records in the journal", records as f64, "");
            report.micros("on an empty store: median", on_empty);
            report.micros("with that journal: median", on_full);
            report.ratio("the second against the first", on_full, on_empty).at_most(3.0);
            return;
        }
        spare_records += spare_records / 2;
    }
}

/// Runs `sealkv put` on both stores in turn, and returns the median wall time of each.
fn median_puts(stores: [&Path; 2]) -> [Duration; 2] {
    const PUTS: usize = 21;
    let mut times = [Vec::new(), Vec::new()];
    for number in 0..PUTS {
        for (store, times) in stores.iter().zip(&mut times) {
            let key = format!("note-{number}");
            times.push(run(sealkv(store).args(["put", &key, "a value"])).cost.wall);
        }
    }
    times.map(|mut times| *times.select_nth_unstable(PUTS / 2).1)
}
