//! A backend that fails one call, in an open or in a step, after which the node crashes.

use std::sync::atomic::Ordering::SeqCst;

use sealkv::{
    backend::{Backend, Durability},
    store::BackendKind,
};
use sealkv_testkit::{
    disk::{Disk, Leak},
    faulty::Faulty,
};

use crate::{
    count,
    judge::{Judge, batch_of, dump, in_memory},
    scenarios::{SCENARIOS, Scenario},
};

#[derive(Clone, Copy, Debug)]
enum Fault {
    /// This call fails, counted from 1. Snapshots, reads, steps of a scan and commits all count.
    Call(usize),
    /// Every commit after so many fails.
    CommitsAfter(u64),
}

/// Runs one step with the fault, and returns whether it came that far.
fn strike(
    scenario: &Scenario,
    judge: &mut Judge<'_>,
    step: usize,
    fault: Fault,
    leak: Option<Leak>,
) -> Result<bool, String> {
    let disk = Disk::new(BackendKind::Memory);
    disk.commit(batch_of(&judge.sound[step]), Durability::Synced).unwrap();
    disk.state().leak = leak;
    let backend = Faulty::new(disk.clone());
    backend.takes_deferred.store(true, SeqCst);
    match fault {
        Fault::Call(number) => backend.countdown.store(number, SeqCst),
        Fault::CommitsAfter(count) => disk.state().commits_left = Some(count),
    }

    let parts = scenario.open(backend.clone());
    let has_returned = parts.as_ref().is_ok_and(|parts| (scenario.steps[step].run)(parts).is_ok());
    let has_struck = match fault {
        Fault::Call(_) => backend.countdown.load(SeqCst) == 0,
        Fault::CommitsAfter(_) => disk.state().has_failed,
    };
    assert!(has_struck || has_returned, "{} failed by itself", scenario.name);

    let with_unsynced = dump(&*disk);
    disk.crash(false);
    for rows in [with_unsynced, dump(&*disk)] {
        let verdict = judge.judge(in_memory(&rows), step + usize::from(has_returned));
        verdict.map_err(|broken| format!("{fault:?}: {broken}"))?;
    }
    Ok(has_struck)
}

/// Fails each commit and every `stride`th call of each step, and returns how many that were.
fn strike_everywhere(scenario: &Scenario, leak: Option<Leak>) -> Result<[usize; 2], String> {
    let (mut judge, stride) = (Judge::new(scenario), count("SEALKV_STRIDE", 23) as usize);
    let (mut commits, mut calls) = (0, 0);
    for step in 0..scenario.steps.len() {
        let mut strike = |fault| strike(scenario, &mut judge, step, fault, leak);
        let mut count = 0;
        while strike(Fault::CommitsAfter(count))? {
            (count, commits) = (count + 1, commits + 1);
        }
        let mut number = 1 + step % stride;
        while strike(Fault::Call(number))? {
            (number, calls) = (number + stride, calls + 1);
        }
    }
    // Each of the two installs is cut short in at least three places.
    assert!(scenario.name != "mirrors" || judge.unfinished_installs >= 6);
    Ok([commits, calls])
}

#[test]
fn no_failing_call_loses_what_was_durable_or_leaves_anything_half_done() {
    for scenario in &*SCENARIOS {
        let [commits, calls] = strike_everywhere(scenario, None).unwrap();
        println!("{}: {commits} commits and {calls} calls failed", scenario.name);
        assert!(commits > 0 && calls > 0);
    }
}

#[test]
fn a_backend_that_drops_some_rows_is_caught() {
    let planted: [(&str, Leak, &str); 6] = [
        ("mirrors", |column, key| column == "dkvs.meta" && key == b"install", "half done"),
        ("records", |column, _| column == "dkvs.counters", "the check found"),
        ("records", |column, _| column == "dkvs.retired", "half done"),
        ("mirrors", |column, _| column == "dkvs.displaced", "half done"),
        ("blobs", |column, _| column == "dkvs.pending", "blobs, step 1"),
        ("private events", |column, _| column == "private.ledger", "half done"),
    ];
    for (name, leak, words) in planted {
        let scenario = SCENARIOS.iter().find(|scenario| scenario.name == name).unwrap();
        let fault = strike_everywhere(scenario, Some(leak)).unwrap_err();
        assert!(fault.contains(words), "{fault}");
    }
}
