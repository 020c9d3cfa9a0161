//! Whole-process benchmarks of the real binary against other programs and libraries, on Linux.
//!
//! Each run replaces the figures of its scenarios in `benches/results.json`, and rewrites the
//! tables and the chart of `docs/performance.md` from that file.
//!
//! To try a scenario quickly, on a hundredth of its records and without a release build:
//!
//! ```sh
//! SUITE_DIVISOR=100 cargo bench --profile dev --bench suite -- --print upload
//! ```

mod buffer;
mod chart;
mod data;
mod flaky_link;
mod fleet;
mod flood;
mod footprint;
mod imports;
mod ledger;
mod library;
mod live;
mod markdown;
mod memory;
mod mirror;
mod node;
mod notify;
mod payers;
mod private;
mod process;
mod report;
mod rest;
mod scenarios;
mod scratch;
mod subscribers;
mod tree;
mod upload;
mod verify;
mod waits;

use std::{
    env,
    path::PathBuf,
    process::{Command, Stdio},
    time::Instant,
};

use clap::{Parser, builder::PossibleValuesParser};

use report::{Report, Results};
use scenarios::{SCENARIOS, Scenario};

/// Measure sealkv, and rewrite docs/performance.md
#[derive(Parser)]
struct Arguments {
    /// What to run [default: all]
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
    /// Internal: run this scenario, and print its report as JSON
    #[arg(long, hide = true)]
    measure: Option<String>,
    /// Internal: sign the records of this series, which is given as JSON
    #[arg(long, hide = true)]
    generate: Option<String>,
    /// Internal: merge the buffer of the store in this directory
    #[arg(long, hide = true)]
    merge: Option<PathBuf>,
    /// Internal: work out the state root of the ledger in this directory
    #[arg(long, hide = true)]
    state_root: Option<PathBuf>,
}

fn main() {
    let arguments = Arguments::parse();
    if let Some(series) = &arguments.generate {
        serde_json::from_str::<data::Series>(series).unwrap().generate();
    } else if let Some(directory) = &arguments.merge {
        buffer::merge(directory);
    } else if let Some(directory) = &arguments.state_root {
        ledger::state_root(directory);
    } else if let Some(name) = &arguments.measure {
        let mut report = Report::new(arguments.rounds);
        let scenario = SCENARIOS.iter().find(|scenario| scenario.name == name).unwrap();
        (scenario.run)(&mut report);
        println!("{}", serde_json::to_string(&report).unwrap());
    } else if arguments.render {
        markdown::write(&Results::load());
    } else if arguments.bench {
        run(&arguments);
    }
}

fn run(arguments: &Arguments) {
    assert!(arguments.print || data::DIVISOR == 1, "a run with SUITE_DIVISOR needs --print");
    let is_chosen = |scenario: &&Scenario| match &arguments.scenarios[..] {
        [] => true,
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
        println!("{}\nIt took {:.0?}.\n", markdown::table_with_targets(&report), started.elapsed());
        if !arguments.print {
            let _lock = scratch::lock(&scratch::cache().join("results"));
            markdown::write(&Results::update(scenario.name, report));
        }
    }
    assert!(failed.is_empty(), "these scenarios failed: {failed:?}");
}

/// Runs a scenario in a fresh process, and returns `None` if it fails.
///
/// The peak memory reported for a child starts at its parent's. So what one scenario allocated in
/// this process would count against the programs that the next one measures.
fn measure(scenario: &Scenario, rounds: u8) -> Option<Report> {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--measure", scenario.name, "--rounds", &rounds.to_string()]);
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    if !output.status.success() {
        return None;
    }
    Some(serde_json::from_slice(&output.stdout).unwrap())
}
