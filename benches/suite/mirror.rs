//! A Mirror from a source that is also being written to and read from.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use sealkv_testkit::bench::Author;

use crate::{
    data::{SIGNERS, Series, warm},
    node::{Node, eventually},
    report::Report,
    rest::read_for,
    scratch::scratch,
};

const WRITE_PERIOD: Duration = Duration::from_millis(2);
const WRITERS: usize = 16;
const SAMPLE: Duration = Duration::from_secs(5);

pub fn under_writes(report: &mut Report) {
    let series = Series::MILLION;
    let store = series.store();
    let copy = scratch();
    let source = Node::start(store.path(), &[]);
    let mut lines = Series::EXTRA.lines();
    // These two threads work only for the writes, so their time is not a cost of the Mirror.
    let writing_cpu = || source.cpu_of("sealkv-commit") + source.cpu_of("sealkv-upkeep");
    warm(&source.database);

    // First the writes run alone, to learn what each costs on the other threads.
    let before = source.cpu() - writing_cpu();
    let ((), writes_alone) = write_during(&source, &mut lines, || thread::sleep(SAMPLE));
    let receiving_cpu = (source.cpu() - writing_cpu() - before) / writes_alone;

    let before = source.cpu();
    let writing_before = writing_cpu();
    let started = Instant::now();
    let (receiver, writes) = write_during(&source, &mut lines, || {
        let receiver = source.start_receiver(copy.path(), &[]);
        receiver.await_ready();
        receiver
    });
    let wall = started.elapsed();
    receiver.await_count(series.count + (writes_alone + writes) as usize);
    let source_cpu = source.cpu() - before;
    let receiver_cpu = receiver.cpu();
    let other_cpu = source_cpu - (writing_cpu() - writing_before);
    let serving_cpu = other_cpu - receiving_cpu * writes;
    assert_eq!(source.checkpoint(), receiver.checkpoint());

    report.seconds("wall time until Ready", wall);
    report.add("writes meanwhile, of 500 offered", f64::from(writes) / wall.as_secs_f64(), "/s");
    report.seconds("receiver: CPU", receiver_cpu);
    report.seconds("source: CPU", source_cpu);
    report.ratio("source against receiver, less commits", other_cpu, receiver_cpu);
    report.micros("receiving and verifying one write", receiving_cpu);
    report.ratio("source against receiver, less that too", serving_cpu, receiver_cpu).at_most(0.25);
    report.mebibytes("receiver: peak memory", receiver.stop().peak_bytes).at_most(64.0);
    report.mebibytes("source: peak memory", source.stop().peak_bytes).at_most(64.0);
}

pub fn read_latency(report: &mut Report) {
    type Start = fn(&Node, &Path) -> Node;
    let cases: [(&str, Start); 2] = [
        ("receiver on spare cycles", Node::start_low_priority_receiver),
        ("receiver competing", |source, data| source.start_receiver(data, &[])),
    ];
    let store = Series::MILLION.store();
    let author = Author::new(SIGNERS);
    let mut writes = 0;
    let source = Node::start(store.path(), &[]);
    warm(&source.database);
    let quiet = report.latencies("quiet", read_for(&source, Series::MILLION, SAMPLE));
    for (case, start) in cases {
        let copy = scratch();
        let writes_before = writes;
        let receiver = start(&source, copy.path());
        let pages = || receiver.status()["peers"][0]["sync"]["pages"].as_u64();
        eventually("the Mirror is under way", || pages() > Some(1));
        let pages_before = pages().unwrap();
        let busy = thread::scope(|scope| {
            let reader = scope.spawn(|| read_for(&source, Series::MILLION, SAMPLE));
            while !reader.is_finished() {
                // The node caches its checkpoint, so a write is needed to make it scan again.
                source.client().write(&serde_json::to_string(&author.record(writes)).unwrap());
                writes += 1;
                assert_eq!(
                    source.checkpoint()["active_record_count"],
                    Series::MILLION.count + writes
                );
            }
            reader.join().unwrap()
        });
        let pages = pages().expect("the Mirror outlasts the sample") - pages_before;
        report.add(format!("{case}: checkpoints meanwhile"), (writes - writes_before) as f64, "");
        report.add(format!("{case}: Mirror pages meanwhile"), pages as f64, "");
        let busy = report.latencies(case, busy);
        report.ratio(format!("{case}: that against quiet"), busy, quiet).at_most(5.0);
    }
}

/// Writes `lines` at a steady rate for as long as `work` runs. Returns the result of `work` and
/// the number of writes.
fn write_during<T: Send>(
    node: &Node,
    lines: &mut impl Iterator<Item = String>,
    work: impl FnOnce() -> T + Send,
) -> (T, u32) {
    let (queue, due) = crossbeam_channel::bounded::<String>(0);
    thread::scope(|scope| {
        for due in vec![due; WRITERS] {
            let client = node.client();
            scope.spawn(move || {
                for line in due {
                    client.write(&line);
                }
            });
        }
        let started = Instant::now();
        let work = scope.spawn(work);
        let mut writes = 0;
        while !work.is_finished() {
            queue.send(lines.next().expect("the writes outlast the work")).unwrap();
            writes += 1;
            thread::sleep((WRITE_PERIOD * writes).saturating_sub(started.elapsed()));
        }
        drop(queue);
        (work.join().unwrap(), writes)
    })
}
