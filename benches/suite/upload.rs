//! Records that travel from an edge to its core, against a Mirror that takes as many the other way.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use sealkv::Store;
use sealkv_testkit::bench::Author;

use crate::{
    data::{SIGNERS, Series, copy_files, warm},
    node::{Node, eventually},
    process::{bytes_written, run, sealkv},
    report::Report,
    scratch::scratch,
};

/// The column in which a node keeps what it has yet to offer.
const OUTBOX: &str = "dkvs.outbox";

/// What it cost to bring a core and an edge level.
#[derive(Clone, Copy)]
struct Transfer {
    /// From the edge's start until the job is done.
    wall: Duration,
    /// Of both processes, from their start to their end. So are the bytes written.
    cpu: Duration,
    written_bytes: u64,
    core_peak_bytes: u64,
    edge_peak_bytes: u64,
}

pub fn against_mirrors(report: &mut Report) {
    // Together these cover every record of a series.
    let subscriptions: Vec<_> = (0..SIGNERS)
        .map(|signer| format!("--subscribe=prefix:/personal/{}", Author::new(signer).account))
        .collect();
    let as_subscriber: Vec<_> = subscriptions.iter().map(String::as_str).collect();
    first_sync(report, &as_subscriber);
    restore(report, &as_subscriber);
}

/// An edge that has imported records meets an empty core for the first time.
fn first_sync(report: &mut Report, as_subscriber: &[&str]) {
    let series = Series::MILLION;
    let mirror = Transfer::mirror(series, series.store().path(), scratch().path(), &[]);
    mirror.describe(report, "Mirror of 1,000,000");
    // A core also pulls from a miner, whereas it gets from a subscriber only what that offers.
    for (name, role) in
        [("miner's first sync", &[][..]), ("subscriber's first sync", as_subscriber)]
    {
        let is_done = |edge: &Node| edge.status()["unconfirmed"] == 0;
        let upload = Transfer::of(series, scratch().path(), series.store().path(), role, is_done);
        upload.describe_against(report, name, mirror);
    }
}

/// A subscriber copies its core's records, and the core then goes back to an empty backup.
fn restore(report: &mut Report, as_subscriber: &[&str]) {
    let series = Series::of(100_000);
    let core = series.store();
    let edge = scratch();
    let mirror = Transfer::mirror(series, core.path(), edge.path(), as_subscriber);
    mirror.describe(report, "Mirror of 100,000");

    // The core keeps its node key, so the subscriber still trusts it.
    let backup = scratch();
    Store::open(backup.path()).unwrap().close().unwrap();
    copy_files(backup.path(), core.path());
    // Other nodes' records do not count as unconfirmed. But the subscriber reports how many writes
    // a peer has not taken only once every offer has had its answer.
    let is_done = |edge: &Node| edge.status()["peers"][0]["not_taken"] == 0;
    let restore = Transfer::of(series, core.path(), edge.path(), as_subscriber, is_done);
    restore.describe_against(report, "restore", mirror);
}

impl Transfer {
    fn mirror(series: Series, core: &Path, edge: &Path, edge_options: &[&str]) -> Self {
        Self::of(series, core, edge, edge_options, |edge| edge.status()["ready"] == true)
    }

    /// Runs a node on each directory until the edge `is_done`. Both must then hold just `series`.
    fn of(
        series: Series,
        core_data: &Path,
        edge_data: &Path,
        edge_options: &[&str],
        is_done: impl Fn(&Node) -> bool,
    ) -> Self {
        let databases = [core_data, edge_data].map(|data| data.join("data.redb"));
        databases.iter().filter(|file| file.exists()).for_each(|file| warm(file));
        let written_before = bytes_written();
        let core = Node::start(core_data, &[]);
        let started = Instant::now();
        let edge = core.start_receiver(edge_data, edge_options);
        eventually("the edge is level with its core", || is_done(&edge));
        let wall = started.elapsed();
        let [edge, core] = [edge.stop(), core.stop()];
        let written_bytes = bytes_written() - written_before;

        for data in [core_data, edge_data] {
            series.assert_is(&run(sealkv(data).arg("checkpoint")).json());
        }
        assert_outbox_is_empty(edge_data);
        Self {
            wall,
            cpu: core.cpu + edge.cpu,
            written_bytes,
            core_peak_bytes: core.peak_bytes,
            edge_peak_bytes: edge.peak_bytes,
        }
    }

    fn describe(&self, report: &mut Report, name: &str) {
        report.seconds(format!("{name}: wall time"), self.wall);
        report.seconds(format!("{name}: CPU of both"), self.cpu);
        report.mebibytes(format!("{name}: written by both"), self.written_bytes);
        report.mebibytes(format!("{name}: core's peak memory"), self.core_peak_bytes).at_most(64.0);
        report.mebibytes(format!("{name}: edge's peak memory"), self.edge_peak_bytes).at_most(64.0);
    }

    fn describe_against(&self, report: &mut Report, name: &str, mirror: Self) {
        self.describe(report, name);
        let label = |measure| format!("{name}: {measure} against the Mirror");
        report.ratio(label("wall time"), self.wall, mirror.wall).at_most(2.0);
        report.ratio(label("CPU"), self.cpu, mirror.cpu).at_most(2.0);
        report.add(label("writing"), self.written_bytes as f64 / mirror.written_bytes as f64, "×");
    }
}

fn assert_outbox_is_empty(data: &Path) {
    let store = Store::open(data).unwrap();
    let columns_with_rows = store.backend().snapshot().unwrap().columns().unwrap();
    assert!(!columns_with_rows.iter().any(|column| column == OUTBOX), "the outbox has rows left");
    store.close().unwrap();
}
