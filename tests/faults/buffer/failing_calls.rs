//! A call to the journal's files or to redb fails, in an open or in a step.

use std::sync::atomic::Ordering::SeqCst;

use sealkv::backend::{Backend, Durability};

use super::{
    Coverage, TINY,
    history::History,
    script::{Step, Work, one_row, script},
};
use crate::{count, scenarios::Outcome};

/// Opens the buffer as each step found it, and fails every `stride`th call of that and of the step.
#[test]
fn no_failing_call_loses_a_commit_or_spoils_a_read() {
    let stride = count("SEALKV_STRIDE", 61) as usize;
    for seed in 0..count("SEALKV_SCRIPTS", 1) {
        let script = script(seed);
        let (history, starts) = History::of(&script);
        let (mut coverage, mut failures) = (Coverage::default(), 0);
        // The count runs on from step to step, so that no place within a step is favoured.
        let mut number = 1;
        for (index, (step, &start)) in script.iter().zip(&starts).enumerate() {
            loop {
                let mut next = history.killed_after(start);
                next.storage.countdown.store(number, SeqCst);
                let verdict = strike(&mut next, step, &mut coverage);
                verdict.unwrap_or_else(|fault| panic!("step {index}, call {number}: {fault}"));
                if let left @ 1.. = next.storage.countdown.swap(0, SeqCst) {
                    number = left;
                    break;
                }
                (number, failures) = (number + stride, failures + 1);
            }
        }
        println!("seed {seed}: {failures} calls failed, {coverage:?}");
        coverage.assert_whole();
    }
}

/// Runs the step. If the fault has struck by then, the buffer is opened again and written to, and
/// the power is cut.
fn strike(history: &mut History, step: &Step, coverage: &mut Coverage) -> Outcome {
    let is_open = history.open(step.sizes).is_ok();
    let has_failed = !is_open || history.run(step).is_err();
    if history.storage.countdown.load(SeqCst) > 0 {
        return if has_failed { Err("it failed by itself".into()) } else { Ok(()) };
    } else if !has_failed {
        return Err("the failure was not reported".into());
    }
    // A compaction cannot go back to the snapshot that it gave up, so its failure may end reads.
    if is_open && (!matches!(step.work, Work::Compact) || history.buffered().snapshot().is_ok()) {
        history.check_reads(matches!(step.work, Work::Commit(..)))?;
    }

    history.open(step.sizes)?;
    coverage.note(history.buffered().progress()?);
    history.commit(one_row("after the failure", 900), Durability::Synced)?;
    history.check_reads(false)?;
    let end = history.storage.calls_made();
    history.cut_power(|made| made == end, &mut Coverage::default())?;
    Ok(())
}

/// The seal that takes the entry back is not synced at once, and a large commit bypasses its file.
#[test]
fn an_entry_whose_sync_failed_does_not_come_back_over_a_later_commit() {
    let mut history = History::new(TINY);
    history.commit(one_row("key", 5000), Durability::Synced).unwrap();
    // The header and the rows are written first.
    history.storage.countdown.store(3, SeqCst);
    history.commit(one_row("key", 10), Durability::Synced).unwrap_err();
    history.buffered().flush().unwrap_err();

    history.open(TINY).unwrap();
    history.commit(one_row("key", 1000), Durability::Synced).unwrap();
    let end = history.storage.calls_made();
    history.cut_power(|made| made == end, &mut Coverage::default()).unwrap();
}

#[test]
fn a_compaction_that_cannot_read_afterwards_says_so() {
    let mut history = History::new(TINY);
    // With nothing to merge, its only call is for the new snapshot.
    history.storage.countdown.store(1, SeqCst);
    history.buffered().compact().unwrap_err();
    history.open(TINY).unwrap();
}
