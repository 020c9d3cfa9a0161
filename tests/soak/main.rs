//! A core and 20 edges on small budgets, under writes, expiry, kills, partitions and wrong clocks.
//!
//! ```sh
//! SEALKV_SOAK_SECONDS=3600 SEALKV_SOAK_SEED=1 cargo test --release --test soak -- --nocapture
//! ```
//!
//! It runs for a minute by default, and needs Linux and Debian's `faketime`. The seed fixes the
//! faults and their times, but not how the processes interleave. The events, the nodes' logs and
//! the samples are left in `target/tmp/soak-SEED`.

mod clock;
mod fleet;
mod node;
mod plan;
mod relay;
mod run;
mod usage;
mod writer;

use std::{
    env,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;

use crate::{plan::Event, run::Run, usage::Usage};

/// The time from one write to the next, over all nodes. It is so short that the caches, the
/// threads' heaps and the holes in the database's file fill before their level is taken.
const WRITE_PERIOD: Duration = Duration::from_millis(15);
const SAMPLE_PERIOD: Duration = Duration::from_secs(5);
/// In a shorter run, caches and files may still be filling when their level is taken.
const LONG_RUN: Duration = Duration::from_secs(3600);

#[test]
fn nothing_acknowledged_is_lost_and_usage_levels_off() {
    let length = Duration::from_secs(setting("SEALKV_SOAK_SECONDS", 60));
    let mut rng = Rng::with_seed(seed());
    let events = plan::plan(length, &mut rng);
    let mut run = Run::start(rng);

    let usage = soak(&mut run, events, length);
    usage.print_table();
    run.fail(usage.over_budget());
    if length >= LONG_RUN {
        run.fail(usage.growth());
    } else {
        println!("NOT CHECKED: whether these level off, which takes a run of {LONG_RUN:?}");
    }

    let healed = Instant::now();
    run.settle();
    println!("settled in {:.0?}, after {:#?}", healed.elapsed(), run.counts);
    run.fleet.nodes.iter_mut().for_each(node::Node::stop_and_check);
    assert!(run.failures.is_empty(), "{} failures: see above", run.failures.len());
    assert!(run.counts.acknowledged > 0, "no write was acknowledged");
    assert!(run.counts.refused_for_clock > 0, "no node has noticed a wrong clock");
}

/// Writes and takes samples for `length`, and applies each event when its time comes.
fn soak(run: &mut Run, events: Vec<Event>, length: Duration) -> Usage {
    let mut event_log = File::create(output_file("events.log")).unwrap();
    let (mut events, mut usage) = (events.into_iter().peekable(), Usage::new());
    let (started, mut next_sample) = (Instant::now(), Duration::ZERO);
    loop {
        let elapsed = started.elapsed();
        while let Some(event) = events.next_if(|event| event.at <= elapsed) {
            writeln!(event_log, "{event:?}").unwrap();
            run.apply(&event);
        }
        if elapsed >= length {
            return usage;
        }
        if elapsed >= next_sample {
            let sixth = 1 + (6.0 * elapsed.div_duration_f64(length)) as u32;
            usage.sample(&run.fleet.nodes, elapsed.as_secs(), sixth);
            run.check_confirmed_writes();
            next_sample = elapsed + SAMPLE_PERIOD;
        }
        run.write_somewhere();
        thread::sleep((elapsed + WRITE_PERIOD).saturating_sub(started.elapsed()));
    }
}

fn seed() -> u64 {
    setting("SEALKV_SOAK_SEED", 1)
}

/// The number in the environment variable `name`.
fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |number| number.parse().expect("a whole number"))
}

/// The path of a file that outlasts the run.
fn output_file(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("soak-{}", seed()));
    fs::create_dir_all(&folder).unwrap();
    folder.join(name)
}
