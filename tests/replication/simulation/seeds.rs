//! Random runs, on all cores.

use std::{env, ops::Range, panic, sync::Mutex, thread};

use super::storm::Storm;

const QUICK_SEEDS: Range<u64> = 0..12;

fn chosen_seeds() -> Range<u64> {
    let Ok(text) = env::var("SEALKV_SEEDS") else { return QUICK_SEEDS };
    let number = |text: &str| text.trim().parse().expect("SEALKV_SEEDS is N or FIRST..END");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

#[test]
fn seeds_converge_and_lose_no_acknowledged_write() {
    let seeds = chosen_seeds();
    assert!(!seeds.is_empty(), "SEALKV_SEEDS names no seed");
    let (seeds, failed) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let next_seed = || seeds.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next_seed() {
            match panic::catch_unwind(|| Storm::new(seed).run()) {
                Ok(Ok(_)) => continue,
                Ok(Err(violation)) => println!("seed {seed}: {violation:?}"),
                Err(_) => println!("seed {seed} panicked"),
            }
            failed.lock().unwrap().push(seed);
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().map_or(1, usize::from)).for_each(|_| {
            scope.spawn(work);
        });
    });
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "replay each with SEALKV_SEEDS and SEALKV_TRACE=1: {failed:?}");
}

#[test]
fn a_seed_always_gives_the_same_run() {
    let [first, again, other] = [1, 1, 2].map(|seed| Storm::new(seed).run().unwrap());
    assert_eq!(first, again);
    assert_ne!(first, other);
}
