//! Random runs, on all cores.

use std::{
    collections::BTreeMap,
    env,
    ops::Range,
    panic,
    sync::{LazyLock, Mutex},
    thread,
};

use super::{power::PowerCut, storm::Storm};

/// The runs of the seeds that every `cargo test` tries. Several tests share them.
pub static QUICK_RUNS: LazyLock<Runs> = LazyLock::new(|| Runs::of(0..12));

#[derive(Default)]
pub struct Runs {
    failed_seeds: Vec<u64>,
    /// The power cuts in the runs that passed.
    pub cuts: Vec<PowerCut>,
}

impl Runs {
    fn of(seeds: Range<u64>) -> Self {
        assert!(!seeds.is_empty(), "SEALKV_SEEDS names no seed");
        let (seeds, runs) = (Mutex::new(seeds), Mutex::new(Self::default()));
        let next_seed = || seeds.lock().unwrap().next();
        let work = || {
            while let Some(seed) = next_seed() {
                match panic::catch_unwind(|| Storm::new(seed).run()) {
                    Ok(Ok(summary)) => {
                        runs.lock().unwrap().cuts.extend(summary.cuts);
                        continue;
                    }
                    Ok(Err(violation)) => println!("seed {seed}: {violation:?}"),
                    Err(_) => println!("seed {seed} panicked"),
                }
                runs.lock().unwrap().failed_seeds.push(seed);
            }
        };
        thread::scope(|scope| {
            (0..thread::available_parallelism().map_or(1, usize::from)).for_each(|_| {
                scope.spawn(work);
            });
        });
        runs.into_inner().unwrap()
    }

    fn print_cuts(&self) {
        let mut counts = BTreeMap::<_, (u64, u64)>::new();
        for cut in &self.cuts {
            let (all, past_first_commit) = counts.entry(cut.operation).or_default();
            *all += 1;
            *past_first_commit += u64::from(cut.commits_before > 0);
        }
        for (operation, (all, past_first_commit)) in counts {
            println!(
                "{all} power cuts in {operation:?}, {past_first_commit} past its first commit"
            );
        }
    }
}

fn chosen_seeds() -> Option<Range<u64>> {
    let text = env::var("SEALKV_SEEDS").ok()?;
    let number = |text: &str| text.trim().parse().expect("SEALKV_SEEDS is N or FIRST..END");
    Some(match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    })
}

#[test]
fn seeds_converge_and_lose_no_acknowledged_write() {
    let chosen_runs = chosen_seeds().map(Runs::of);
    let runs = chosen_runs.as_ref().unwrap_or_else(|| &QUICK_RUNS);
    runs.print_cuts();
    let failed = &runs.failed_seeds;
    assert!(failed.is_empty(), "replay each with SEALKV_SEEDS and SEALKV_TRACE=1: {failed:?}");
}

#[test]
fn a_seed_always_gives_the_same_run() {
    let [first, again, other] = [1, 1, 2].map(|seed| Storm::new(seed).run().unwrap().digest);
    assert_eq!(first, again);
    assert_ne!(first, other);
}
