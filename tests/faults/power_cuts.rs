//! A power cut after each call that a store's work makes to its files.

use std::sync::Arc;

use sealkv::backend::Backend;
use sealkv_buffered::Sizes;

use crate::{
    buffer::TINY,
    count,
    judge::Judge,
    scenarios::{Outcome, SCENARIOS, Scenario},
    storage::{Action, Call, Cut, DATABASE, Platter, Storage, cut_power},
};

/// The scenarios' small steps go to the journal, and their large ones fill tables or bypass them.
const SIZES: Sizes = Sizes { table_bytes: 48 << 10, merge_at_runs: 2, ..TINY };

#[derive(Clone, Copy, Debug)]
enum Stack {
    /// As a program may pass it to `open_backend`.
    BareRedb,
    /// As in a data directory.
    Buffered,
}

const STACKS: [Stack; 2] = [Stack::BareRedb, Stack::Buffered];

impl Stack {
    fn open(self, storage: &Storage) -> Outcome<Arc<dyn Backend>> {
        Ok(match self {
            Self::BareRedb => Arc::new(storage.open_redb()?),
            Self::Buffered => Arc::new(storage.open_buffered(SIZES)?),
        })
    }
}

/// A run of a scenario that makes the files, and closes them in the middle and at the end.
struct Recording {
    stack: Stack,
    calls: Vec<Call>,
    /// How many calls had been made when each step returned.
    returns: Vec<usize>,
}

impl Recording {
    fn of(scenario: &Scenario, stack: Stack) -> Self {
        let (storage, mut returns) = (Storage::default(), Vec::new());
        let (early, late) = scenario.steps.split_at(scenario.steps.len() / 2);
        for steps in [early, late] {
            let parts = scenario.open(stack.open(&storage).unwrap()).unwrap();
            for step in steps {
                (step.run)(&parts).unwrap();
                returns.push(storage.calls_made());
            }
            parts.store.close().unwrap();
        }
        let calls = std::mem::take(&mut storage.state().calls);
        Self { stack, calls, returns }
    }

    /// Cuts the power after every `stride`th call, as each step returns, and on both sides of each
    /// sync. Behind the buffer redb syncs for every slice of work, so the stride covers those.
    fn cut_everywhere(&self, judge: &mut Judge<'_>) -> Result<usize, String> {
        let (Self { stack, calls, returns }, stride) = (self, count("SEALKV_STRIDE", 23) as usize);
        let is_chosen_sync = |call: &Call| {
            call.is_sync() && (matches!(stack, Stack::BareRedb) || call.file != DATABASE)
        };
        let is_chosen = |made: usize| {
            made.is_multiple_of(stride)
                || returns.contains(&made)
                || calls[made - 1..].iter().take(2).any(is_chosen_sync)
        };
        cut_power(calls, is_chosen, |storage, made| {
            let done = returns.partition_point(|&calls| calls <= made);
            Ok(judge.judge(stack.open(&storage)?, done)?)
        })
    }
}

#[test]
fn no_power_cut_loses_what_was_durable_or_leaves_anything_half_done() {
    for scenario in &*SCENARIOS {
        for stack in STACKS {
            let (mut judge, recording) = (Judge::new(scenario), Recording::of(scenario, stack));
            let cuts = recording.cut_everywhere(&mut judge).unwrap();
            println!("{}, {stack:?}: {} calls, {cuts} cuts", scenario.name, recording.calls.len());
            assert_eq!(judge.unfinished_installs > 0, scenario.name == "mirrors");
        }
    }
}

#[test]
fn a_disk_that_ignores_syncs_is_caught() {
    for scenario in &*SCENARIOS {
        for stack in STACKS {
            let Recording { mut calls, returns, .. } = Recording::of(scenario, stack);
            // It is honest until the first step has returned, so that the file is a database.
            let lies = calls[returns[0]..].iter_mut().filter(|call| call.is_sync());
            lies.for_each(|call| call.action = Action::Nothing);
            let mut platter = Platter::default();
            calls.iter().for_each(|call| platter.take(call));
            let backend = stack.open(&platter.after(Cut::DropsAll)).unwrap();
            let fault = Judge::new(scenario).judge(backend, returns.len()).unwrap_err();
            assert!(fault.contains("something durable is lost"), "{fault}");
        }
    }
}

#[test]
fn an_answer_that_comes_before_its_sync_is_caught() {
    for stack in STACKS {
        let (scenario, mut recording) = (&SCENARIOS[0], Recording::of(&SCENARIOS[0], stack));
        let Recording { calls, returns, .. } = &mut recording;
        returns[1] = calls[..returns[1]].iter().rposition(Call::is_sync).unwrap();
        let fault = recording.cut_everywhere(&mut Judge::new(scenario)).unwrap_err();
        assert!(fault.contains("step 2: something durable is lost"), "{fault}");
    }
}
