//! A Mirror from a source that is also being written to and read from.

use std::{
    thread,
    time::{Duration, Instant},
};

use crate::{
    data::{SIGNERS, Series, scratch, warm},
    node::Node,
    report::Report,
    rest::read_for,
    support::Author,
};

const WRITE_PERIOD: Duration = Duration::from_millis(2);
const WRITERS: usize = 16;
const SAMPLE: Duration = Duration::from_secs(5);

pub fn under_writes(report: &mut Report) {
    let (series, store, copy) = (Series::MILLION, Series::MILLION.store(), scratch());
    let (source, mut lines) = (Node::start(store.path(), &[]), Series::EXTRA.lines());
    // The first sample builds the signers' tables and fills the cache.
    let warming = write_during(&source, &mut lines, || thread::sleep(SAMPLE / 2)).1;
    let before = source.cpu();
    let alone = write_during(&source, &mut lines, || thread::sleep(SAMPLE)).1;
    let write_cpu = (source.cpu() - before) / alone;

    warm(&source.database);
    let (before, started) = (source.cpu(), Instant::now());
    let (receiver, writes) = write_during(&source, &mut lines, || {
        let receiver = source.start_receiver(copy.path(), &[]);
        receiver.await_ready();
        receiver
    });
    let wall = started.elapsed();
    receiver.await_count(series.count + (warming + alone + writes) as usize);
    let (source_cpu, receiver_cpu) = (source.cpu() - before, receiver.cpu());
    assert_eq!(source.checkpoint(), receiver.checkpoint());

    report.seconds("wall time until Ready", wall);
    report.add("writes meanwhile, of 500 offered", f64::from(writes) / wall.as_secs_f64(), "/s");
    report.micros("source: CPU of a write without a Mirror", write_cpu);
    let serving_cpu = source_cpu.saturating_sub(write_cpu * writes);
    report.seconds("source: CPU", source_cpu);
    report.seconds("source: CPU less that of the writes", serving_cpu);
    report.seconds("receiver: CPU", receiver_cpu);
    report.ratio("source's CPU against receiver's", serving_cpu, receiver_cpu).at_most(0.25);
    report.mebibytes("receiver: peak memory", receiver.stop().peak_bytes).at_most(64.0);
    report.mebibytes("source: peak memory", source.stop().peak_bytes).at_most(64.0);
}

pub fn read_latency(report: &mut Report) {
    let (store, copy, author) = (Series::MILLION.store(), scratch(), Author::new(SIGNERS));
    let source = Node::start(store.path(), &[]);
    warm(&source.database);
    let quiet = report.latencies("quiet", read_for(&source, Series::MILLION, SAMPLE));
    let receiver = source.start_receiver(copy.path(), &[]);
    let (busy, checkpoints) = thread::scope(|scope| {
        let reader = scope.spawn(|| read_for(&source, Series::MILLION, SAMPLE));
        let mut checkpoints = 0;
        while !reader.is_finished() {
            // A checkpoint is remembered until the next write.
            source.client().write(&serde_json::to_string(&author.record(checkpoints)).unwrap());
            checkpoints += 1;
            assert_eq!(source.checkpoint()["active_record_count"], 1_000_000 + checkpoints);
        }
        (reader.join().unwrap(), checkpoints)
    });
    let pages = receiver.status()["peers"][0]["sync"]["pages"].as_u64();
    let busy = report.latencies("serving checkpoints and a Mirror", busy);
    report.add("checkpoints meanwhile", checkpoints as f64, "");
    report.add("Mirror pages meanwhile", pages.expect("the Mirror is under way") as f64, "");
    report.ratio("99th percentile, busy against quiet", busy, quiet).at_most(5.0);
}

/// Writes `lines` at a steady rate for as long as `work` runs, and also returns how many.
fn write_during<T: Send>(
    node: &Node,
    lines: &mut impl Iterator<Item = String>,
    work: impl FnOnce() -> T + Send,
) -> (T, u32) {
    let (queue, due) = crossbeam_channel::bounded::<String>(0);
    thread::scope(|scope| {
        for due in vec![due; WRITERS] {
            let client = node.client();
            scope.spawn(move || due.iter().for_each(|line| client.write(&line)));
        }
        let (started, work, mut writes) = (Instant::now(), scope.spawn(work), 0);
        while !work.is_finished() {
            queue.send(lines.next().expect("the writes outlast the work")).unwrap();
            writes += 1;
            thread::sleep((WRITE_PERIOD * writes).saturating_sub(started.elapsed()));
        }
        drop(queue);
        (work.join().unwrap(), writes)
    })
}
