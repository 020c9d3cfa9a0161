//! `sealkv import` against libsecp256k1, nostr-lmdb and itself.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use sealkv_testkit::backends::BACKENDS;

use crate::{
    data::{Series, bare_verification, disk_bytes, warm},
    process::{Cost, build, run, sealkv, under, wait},
    report::Report,
    scratch::scratch,
    verify::target,
};

pub const USUAL: Series = Series::of(200_000);
/// How many events nostr-lmdb is given before it is waited for.
const NOSTR_LMDB_IN_FLIGHT: &str = "4096";

/// One run into a new database.
#[derive(Clone, Copy)]
pub struct Import {
    pub cost: Cost,
    disk_bytes: u64,
    count: usize,
}

impl Import {
    pub fn of(series: Series) -> Self {
        Self::with(series, |command| command)
    }

    fn with(series: Series, adjust: impl FnOnce(Command) -> Command) -> Self {
        let store = scratch();
        let cost = series.import(adjust(sealkv(store.path())));
        series.assert_is(&run(sealkv(store.path()).arg("checkpoint")).json());
        Self { cost, disk_bytes: disk_bytes(store.path()), count: series.count }
    }

    /// nostr-lmdb on events of the same number, size and signers.
    fn by_nostr_lmdb(series: Series, kind: &str) -> Self {
        let program = build("peers");
        let events = nostr_events(series, kind);
        let store = scratch();
        warm(&events);
        let mut import = Command::new(&program);
        let cost =
            run(import.arg("import").arg(events).arg(store.path()).arg(NOSTR_LMDB_IN_FLIGHT)).cost;
        let count = run(Command::new(program).arg("count").arg(store.path())).json();
        assert_eq!(count, series.count);
        Self { cost, disk_bytes: disk_bytes(store.path()), count: series.count }
    }

    fn describe(&self, report: &mut Report, name: &str) {
        report.micros(format!("{name}: CPU per record"), self.cost.cpu / self.count as u32);
        report.seconds(format!("{name}: wall time"), self.cost.wall);
        report.mebibytes(format!("{name}: disk"), self.disk_bytes);
        report.mebibytes(format!("{name}: peak memory"), self.cost.peak_bytes);
    }

    fn describe_within_budget(&self, report: &mut Report) {
        self.describe(report, "sealkv");
        report.figures.last_mut().unwrap().at_most(64.0);
    }
}

/// A file of events of this kind, of the same number, size and signers as the records of `series`.
pub fn nostr_events(series: Series, kind: &str) -> PathBuf {
    let events = series.path(kind);
    if !events.exists() {
        let numbers = [series.count, series.signers, series.value_bytes].map(|n| n.to_string());
        let folder = scratch();
        let partial = folder.path().join("events");
        let mut nice = Command::new("nice");
        nice.arg(build("peers")).args(["generate", kind]).args(numbers);
        nice.stdout(File::create(&partial).unwrap());
        wait(&mut nice.spawn().unwrap(), Instant::now());
        File::open(&partial).unwrap().sync_all().unwrap();
        fs::rename(partial, &events).unwrap();
    }
    events
}

/// Runs `round`, which does each import once, several times. Returns the run of each import that
/// took the least CPU.
fn best<const N: usize>(rounds: u8, mut round: impl FnMut() -> [Import; N]) -> [Import; N] {
    let rounds: Vec<_> = (0..rounds).map(|_| round()).collect();
    std::array::from_fn(|at| rounds.iter().map(|runs| runs[at]).min_by_key(|r| r.cost.cpu).unwrap())
}

pub fn repeat_signers(report: &mut Report) {
    let mut bare = Duration::MAX;
    let [own, notes, keyed] = best(report.rounds, || {
        bare = bare.min(bare_verification());
        [
            Import::of(USUAL),
            Import::by_nostr_lmdb(USUAL, "notes"),
            Import::by_nostr_lmdb(USUAL, "keyed"),
        ]
    });
    own.describe_within_budget(report);
    notes.describe(report, "nostr-lmdb, notes");
    keyed.describe(report, "nostr-lmdb, keyed");
    report.micros("one bare verification", bare);
    let cpu = own.cost.cpu;
    report
        .ratio("CPU per record against that", cpu / USUAL.count as u32, bare)
        .at_most(target(0.55, 0.85));
    report.ratio("records per CPU second against notes", notes.cost.cpu, cpu).at_least(2.0);
    report
        .ratio("records per CPU second against keyed events", keyed.cost.cpu, cpu)
        .at_least(target(5.0, 3.5));
}

pub fn new_signers(report: &mut Report) {
    let series = Series { signers: 100_000, ..Series::of(100_000) };
    let mut bare = Duration::MAX;
    let [own, notes] = best(report.rounds, || {
        bare = bare.min(bare_verification());
        [Import::of(series), Import::by_nostr_lmdb(series, "notes")]
    });
    own.describe_within_budget(report);
    notes.describe(report, "nostr-lmdb, notes");
    let cpu = own.cost.cpu / series.count as u32;
    report.ratio("CPU per record, in verifications", cpu, bare).at_most(target(0.7, 1.4));
    report
        .ratio("records per CPU second against notes", notes.cost.cpu, own.cost.cpu)
        .at_least(1.0);
}

pub fn cores(report: &mut Report) {
    let pinned = |cores| Import::with(USUAL, |command| under(&["taskset", "-c", cores], command));
    let [one, two] = best(report.rounds, || [pinned("0"), pinned("0,1")]);
    for (name, import) in [("one core", one), ("two cores", two)] {
        report.seconds(format!("{name}: CPU"), import.cost.cpu);
        report.seconds(format!("{name}: wall time"), import.cost.wall);
    }
    report.ratio("speed on two against one", one.cost.wall, two.cost.wall).at_least(1.7);
}

pub fn backends(report: &mut Report) {
    let series = Series::of(100_000);
    for &backend in BACKENDS {
        let store = scratch();
        let name = backend.to_string();
        // The memory backend can be asked for its root only before its process ends.
        let mut command = sealkv(store.path());
        command.args(["--backend", &name, "import", "--checkpoint"]).arg(series.file());
        let finished = run(&mut command);
        series.assert_is(&finished.json()["checkpoint"]);
        let disk_bytes = disk_bytes(store.path());
        Import { cost: finished.cost, disk_bytes, count: series.count }.describe(report, &name);
    }
}
