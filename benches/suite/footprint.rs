//! Memory and disk as stores grow, and the size of the programs.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use sealkv::Store;

use crate::{
    data::{Series, disk_bytes},
    imports::Import,
    node::Node,
    process::{Cost, SEALKV, build, run, sealkv, wait},
    report::Report,
    scratch::{cache, scratch},
    tree,
};

/// Runs the jobs of a store one after another, and reports each against one memory budget.
struct Trial<'a> {
    report: &'a mut Report,
    series: Series,
    store: &'a Path,
    budget_mib: u8,
}

pub fn million(report: &mut Report) {
    let series = Series::MILLION;
    let small = Series::of(100_000);
    let store = scratch();
    // The small import runs before and after the large one, in case the machine's speed drifts.
    let before = Import::of(small).cost.cpu;
    let mut trial = Trial { report, series, store: store.path(), budget_mib: 64 };
    let large_cpu = trial.import().cpu / series.count as u32;
    let after = Import::of(small).cost.cpu;
    let small_cpu = (before + after) / (2 * small.count as u32);
    series.keep(store.path());
    trial.report.micros("CPU per record at 100,000", small_cpu);
    trial.report.micros("CPU per record at 1,000,000", large_cpu);
    trial.report.ratio("the second against the first", large_cpu, small_cpu).at_most(1.5);
    trial.checkpoint_and_export();
    let tree = tree::build_cpu(store.path());
    let rest = large_cpu * series.count as u32 - tree;
    report.seconds("building the Merkle tree: CPU", tree);
    report.ratio("that against the rest of the import", tree, rest).at_most(0.15);
    report.mebibytes("disk after the import", disk_bytes(store.path()));
    let opened = Store::open(store.path()).unwrap();
    opened.backend().compact().unwrap();
    series.assert_is(&serde_json::to_value(opened.checkpoint().unwrap()).unwrap());
    opened.close().unwrap();
    let encoded: usize = series.records().map(|record| record.as_bytes().len()).sum();
    let compacted = disk_bytes(store.path());
    report.mebibytes("disk after `compact`", compacted);
    report
        .add("that against the encoded records", compacted as f64 / encoded as f64, "×")
        .at_most(1.6);
}

pub fn small_budget(report: &mut Report) {
    run_every_job(report, Series::MILLION, 24);
}

pub fn large_records(report: &mut Report) {
    // With its other fields, a record is then a few bytes under the limit.
    run_every_job(report, Series { value_bytes: 16_128, ..Series::of(20_000) }, 64);
}

fn run_every_job(report: &mut Report, series: Series, budget_mib: u8) {
    let store = scratch();
    let mut trial = Trial { report, series, store: store.path(), budget_mib };
    trial.import();
    trial.checkpoint_and_export();
    trial.mirror();
}

impl Trial<'_> {
    fn import(&mut self) -> Cost {
        let cost = self.series.import(self.command());
        self.report_cost("import", cost);
        cost
    }

    fn checkpoint_and_export(&mut self) {
        let finished = run(self.command().arg("checkpoint"));
        self.series.assert_is(&finished.json());
        self.report_cost("checkpoint", finished.cost);
        let started = Instant::now();
        let mut export = self.command().arg("export").stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(export.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert_eq!(lines.count(), self.series.count);
        self.report_cost("export", wait(&mut export, started));
    }

    fn mirror(&mut self) {
        let copy = scratch();
        let memory = self.memory_option();
        let source = Node::start(self.store, &[&memory]);
        let receiver = source.start_receiver(copy.path(), &[&memory]);
        receiver.await_ready();
        self.report_cost("Mirror, receiver", receiver.stop());
        self.report_cost("Mirror, source", source.stop());
        self.series.assert_is(&run(sealkv(copy.path()).arg("checkpoint")).json());
    }

    fn report_cost(&mut self, job: &str, cost: Cost) {
        self.report.seconds(format!("{job}: CPU"), cost.cpu);
        self.report.seconds(format!("{job}: wall time"), cost.wall);
        let peak = self.report.mebibytes(format!("{job}: peak memory"), cost.peak_bytes);
        peak.at_most(self.budget_mib.into());
    }

    fn command(&self) -> Command {
        let mut command = sealkv(self.store);
        command.arg(self.memory_option());
        command
    }

    fn memory_option(&self) -> String {
        format!("--memory={}MiB", self.budget_mib)
    }
}

pub fn program_size(report: &mut Report) {
    let embedded = build("embedded");
    let folder = scratch();
    assert_eq!(run(Command::new(&embedded).arg(folder.path().join("data"))).output, "hello\n");
    report.mebibytes("the record store alone, on redb", fs::metadata(embedded).unwrap().len());
    let mut add_stripped = |label: &str, file: &Path| {
        let stripped = folder.path().join("stripped");
        run(Command::new("strip").arg(file).arg("-o").arg(&stripped));
        report.mebibytes(label, fs::metadata(stripped).unwrap().len());
    };
    add_stripped("`sealkv`", Path::new(SEALKV));

    let target_dir = cache().join("sizes");
    let build_with = |arguments: &str| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--locked", "--quiet"]).args(arguments.split(' '));
        run(cargo.arg("--target-dir").arg(&target_dir).current_dir(env!("CARGO_MANIFEST_DIR")));
    };
    build_with("--profile small --package sealkv --no-default-features --features cli,redb");
    add_stripped("the smallest useful `sealkv`", &target_dir.join("small/sealkv"));
    for profile in ["release", "small"] {
        build_with(&format!("--profile {profile} --package sealkv-c"));
        let library = target_dir.join(profile).join("libsealkv_c.so");
        add_stripped(&format!("the shared C library, profile `{profile}`"), &library);
    }
}
