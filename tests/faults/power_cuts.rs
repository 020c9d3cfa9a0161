//! A power cut after each call that redb makes to its file.

use std::{path::Path, sync::Arc};

use sealkv::backend::Backend;
use sealkv_redb::Redb;

use crate::{
    count,
    judge::Judge,
    scenarios::{Outcome, SCENARIOS, Scenario},
    storage::{Call, Cut, Platter, Storage},
};

/// So small that pages reach the file long before their commit does.
const CACHE_BYTES: usize = 128 << 10;

fn open(storage: Storage) -> Outcome<Arc<dyn Backend>> {
    Ok(Arc::new(Redb::open_on(storage, Path::new("data.redb"), CACHE_BYTES)?))
}

/// Every call of a run that makes the file, closes it in the middle and at the end, and how many
/// had been made when each step returned.
fn record(scenario: &Scenario) -> (Vec<Call>, Vec<usize>) {
    let (storage, mut returns) = (Storage::default(), Vec::new());
    let (early, late) = scenario.steps.split_at(scenario.steps.len() / 2);
    for steps in [early, late] {
        let parts = scenario.open(open(storage.clone()).unwrap()).unwrap();
        for step in steps {
            (step.run)(&parts).unwrap();
            returns.push(storage.state().calls.len());
        }
        parts.store.close().unwrap();
    }
    (std::mem::take(&mut storage.state().calls), returns)
}

/// Cuts the power on both sides of each sync, and after every `stride`th call.
fn cut_everywhere(judge: &mut Judge<'_>, calls: &[Call], returns: &[usize]) -> Outcome<usize> {
    let (stride, seeds) = (count("SEALKV_STRIDE", 23) as usize, count("SEALKV_CUT_SEEDS", 1));
    let (mut platter, mut cuts) = (Platter::default(), 0);
    for (made, call) in (1..).zip(calls) {
        platter.take(call);
        let mixed = (0..seeds).map(|seed| Cut::Mixed(seed << 32 | made as u64));
        let kinds = match (call, calls.get(made)) {
            // Nothing is unsynced, so all kinds are alike.
            (Call::Sync, _) => vec![Cut::DropsAll],
            (_, Some(Call::Write(..) | Call::SetLen(_))) if made % stride != 0 => continue,
            _ => [Cut::DropsAll, Cut::KeepsAll].into_iter().chain(mixed).collect(),
        };
        let done = returns.partition_point(|&calls| calls <= made);
        for cut in kinds {
            let verdict = open(Storage::holding(platter.after(cut)))
                .and_then(|backend| Ok(judge.judge(backend, done)?));
            verdict.map_err(|fault| format!("{cut:?} after call {made}: {fault}"))?;
            cuts += 1;
        }
    }
    Ok(cuts)
}

#[test]
fn no_power_cut_loses_what_was_durable_or_leaves_anything_half_done() {
    for scenario in &*SCENARIOS {
        let (mut judge, (calls, returns)) = (Judge::new(scenario), record(scenario));
        let cuts = cut_everywhere(&mut judge, &calls, &returns).unwrap();
        println!("{}: {} calls, {cuts} cuts", scenario.name, calls.len());
        assert_eq!(judge.unfinished_installs > 0, scenario.name == "mirrors");
    }
}

#[test]
fn a_disk_that_ignores_syncs_is_caught() {
    for scenario in &*SCENARIOS {
        let (mut calls, returns) = record(scenario);
        // It is honest until the first step has returned, so that the file is a database.
        let lies = calls[returns[0]..].iter_mut().filter(|call| matches!(call, Call::Sync));
        lies.for_each(|call| *call = Call::Write(0, Vec::new()));
        let mut platter = Platter::default();
        calls.iter().for_each(|call| platter.take(call));
        let backend = open(Storage::holding(platter.after(Cut::DropsAll))).unwrap();
        let fault = Judge::new(scenario).judge(backend, returns.len()).unwrap_err();
        assert!(fault.contains("something durable is lost"), "{fault}");
    }
}

#[test]
fn an_answer_that_comes_before_its_sync_is_caught() {
    let scenario = &SCENARIOS[0];
    let (calls, mut returns) = record(scenario);
    returns[1] = calls[..returns[1]].iter().rposition(|call| matches!(call, Call::Sync)).unwrap();
    let fault = cut_everywhere(&mut Judge::new(scenario), &calls, &returns).unwrap_err();
    assert!(fault.to_string().contains("step 2: something durable is lost"), "{fault}");
}
