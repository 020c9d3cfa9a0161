//! How long an honest write waits while others flood the node.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use sealkv::{Record, record::Fields, store::Batch};
use serde_json::json;

use crate::{data::Series, node::Node, report::Report, scratch::scratch};

const FLOODERS: usize = 16;
const SAMPLE: Duration = Duration::from_secs(3);
/// The honest writer pauses this long after each write.
const PAUSE: Duration = Duration::from_millis(5);

pub fn honest_waits(report: &mut Report) {
    // There are more of these than a node stores in one sample.
    let throwaways = Series { first: 1 << 28, signers: 200_000, ..Series::of(200_000) };
    let forged = requests(throwaways.records().take(Batch::MAX_RECORDS).map(forge));
    let floods = [
        ("no flood", Vec::new()),
        ("bad signatures", forged),
        ("throwaway signers", requests(throwaways.records())),
    ];
    let mut honest = Series::EXTRA.lines();
    for (name, requests) in floods {
        let store = scratch();
        let node = Node::start(store.path(), &[]);
        let is_over = AtomicBool::new(requests.is_empty());
        let sent = AtomicUsize::new(0);
        let waits = thread::scope(|scope| {
            for _ in 0..FLOODERS {
                scope.spawn(|| {
                    let client = node.client();
                    while !is_over.load(Relaxed) {
                        client.flood(&requests[sent.fetch_add(1, Relaxed) % requests.len()]);
                    }
                });
            }
            let waits = write_for_a_while(&node, &mut honest);
            is_over.store(true, Relaxed);
            waits
        });
        report.latencies(name, waits);
        if !requests.is_empty() {
            let records = sent.into_inner() * Batch::MAX_RECORDS;
            report.add(format!("{name}: records sent meanwhile"), records as f64, "");
        }
    }
}

fn write_for_a_while(node: &Node, lines: &mut impl Iterator<Item = String>) -> Vec<Duration> {
    let client = node.client();
    let mut waits = Vec::new();
    let started = Instant::now();
    for line in lines.take_while(|_| started.elapsed() < SAMPLE) {
        let sent = Instant::now();
        client.write(&line);
        waits.push(sent.elapsed());
        thread::sleep(PAUSE);
    }
    waits
}

/// The bodies of the largest imports that a node takes.
fn requests(records: impl Iterator<Item = Record>) -> Vec<String> {
    let records = Vec::from_iter(records);
    let body = |records: &[Record]| json!({ "records": records }).to_string();
    records.chunks(Batch::MAX_RECORDS).map(body).collect()
}

/// A record whose signature is well formed and wrong, which is the dearest kind to refuse.
fn forge(record: Record) -> Record {
    Record::new(Fields { seq: record.seq() + 1, ..record.fields() }).unwrap()
}
