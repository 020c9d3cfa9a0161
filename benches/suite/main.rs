//! Whole-process benchmarks of the real binary against its yardsticks, on Linux.
//!
//! Each run replaces the figures of its scenarios in `benches/results.json`, and rewrites the
//! tables and the chart of `docs/performance.md` from that file.

mod chart;
mod data;
mod footprint;
mod imports;
mod library;
mod mirror;
mod node;
mod notify;
mod page;
mod process;
mod report;
mod rest;
mod tree;

use std::{
    env,
    process::{Command, Stdio},
    time::Instant,
};

use clap::{Parser, builder::PossibleValuesParser};

use report::{Report, Results};

struct Scenario {
    name: &'static str,
    title: &'static str,
    run: fn(&mut Report),
}

const fn scenario(name: &'static str, title: &'static str, run: fn(&mut Report)) -> Scenario {
    Scenario { name, title, run }
}

/// Too long for a run that does not name it.
const LONGEST: &str = "five-million";

const SCENARIOS: &[Scenario] = &[
    scenario("import", "Import of 200,000 records from 100 signers", imports::repeat_signers),
    scenario("signers", "Import of 100,000 records, each from a new signer", imports::new_signers),
    scenario("cores", "The import of 200,000 on one core and on two", imports::cores),
    scenario("notify", "The same records as notifies from 8 peers", notify::run),
    scenario("million", "1,000,000 records", footprint::million),
    scenario("mirror", "A Mirror of 1,000,000 records under writes", mirror::under_writes),
    scenario("small-budget", "1,000,000 records with `--memory 24MiB`", footprint::small_budget),
    scenario("large-records", "20,000 records of 16 KiB", footprint::large_records),
    scenario(LONGEST, "5,000,000 records", footprint::five_million),
    scenario("tree", "The Merkle tree of 1,000,000 records", tree::roots_and_proofs),
    scenario("reconcile", "Two miners comparing their trees", tree::reconciliation),
    scenario("reads", "Library reads among 1,000,000 records", library::reads),
    scenario("latency", "REST reads from a busy node of 1,000,000 records", mirror::read_latency),
    scenario("rest", "REST writes and reads", rest::throughput),
    scenario(
        "crowd",
        "500 idle or stalled connections and 50 watchers, one never reading",
        rest::crowd,
    ),
    scenario("idle", "An idle node of 1,000,000 records", rest::idle),
    scenario("backends", "Import of 100,000 records on each backend", imports::backends),
    scenario("size", "Stripped programs", footprint::program_size),
];

/// Measure sealkv, and rewrite docs/performance.md
#[derive(Parser)]
struct Arguments {
    /// What to run [default: all but five-million]
    #[arg(value_parser = PossibleValuesParser::new(SCENARIOS.iter().map(|each| each.name)))]
    scenarios: Vec<String>,
    /// How often the compared imports take turns; the round with the least CPU counts
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Print the figures, and leave the files alone
    #[arg(long)]
    print: bool,
    /// Only rewrite the page from the saved figures
    #[arg(long, conflicts_with = "scenarios")]
    render: bool,
    /// Cargo passes this, except when it runs benchmarks as tests
    #[arg(long, hide = true)]
    bench: bool,
    #[arg(long, hide = true)]
    measure: Option<String>,
    #[arg(long, hide = true)]
    generate: Option<String>,
}

fn main() {
    let arguments = Arguments::parse();
    if let Some(series) = &arguments.generate {
        serde_json::from_str::<data::Series>(series).unwrap().generate();
    } else if let Some(name) = &arguments.measure {
        let mut report = Report::new(arguments.rounds);
        (SCENARIOS.iter().find(|scenario| scenario.name == name).unwrap().run)(&mut report);
        println!("{}", serde_json::to_string(&report).unwrap());
    } else if arguments.render {
        page::write(&Results::load());
    } else if arguments.bench {
        run(&arguments);
    }
}

fn run(arguments: &Arguments) {
    let is_chosen = |scenario: &&Scenario| match &arguments.scenarios[..] {
        [] => scenario.name != LONGEST,
        names => names.iter().any(|name| name == scenario.name),
    };
    let mut failed = Vec::new();
    for scenario in SCENARIOS.iter().filter(is_chosen) {
        println!("## {} ({})\n", scenario.title, scenario.name);
        let started = Instant::now();
        let Some(report) = measure(scenario, arguments.rounds) else {
            failed.push(scenario.name);
            continue;
        };
        println!("{}\nIt took {:.0?}.\n", page::table(&report), started.elapsed());
        if !arguments.print {
            page::write(&Results::update(scenario.name, report));
        }
    }
    assert!(failed.is_empty(), "these scenarios failed: {failed:?}");
}

/// A child's peak memory starts at its parent's, so each scenario gets a fresh process.
fn measure(scenario: &Scenario, rounds: u8) -> Option<Report> {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--measure", scenario.name, "--rounds", &rounds.to_string()]);
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    output.status.success().then(|| serde_json::from_slice(&output.stdout).unwrap())
}
