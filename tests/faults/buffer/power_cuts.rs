//! Power cuts, alone and soon after a kill.

use sealkv::backend::{Backend, Durability};

use super::{
    Coverage,
    history::{History, LOST},
    script::{ROOMY, large_row, one_row, script},
};
use crate::{
    count,
    storage::{Action, Call, DATABASE},
};

#[test]
fn no_power_cut_loses_or_tears_a_commit() {
    let stride = count("SEALKV_STRIDE", 23) as usize;
    for seed in 0..count("SEALKV_SCRIPTS", 1) {
        let ((history, _), mut coverage) = (History::of(&script(seed)), Coverage::default());
        let cuts = history.cut_power(|made| made.is_multiple_of(stride), &mut coverage).unwrap();
        println!("seed {seed}: {} calls, {cuts} cuts, {coverage:?}", history.storage.calls_made());
        coverage.assert_whole();
    }
}

/// After a kill, the next process reads bytes that are not on the disk yet, and may build on them.
#[test]
fn no_power_cut_soon_after_a_kill_loses_or_tears_a_commit() {
    let stride = count("SEALKV_KILL_STRIDE", 149) as usize;
    for seed in 0..count("SEALKV_SCRIPTS", 1) {
        let script = script(seed);
        let (history, starts) = History::of(&script);
        let (mut coverage, mut kills, mut cuts) = (Coverage::default(), 0, 0);
        for killed_at in (stride / 2..history.storage.calls_made()).step_by(stride) {
            let step = starts.partition_point(|&start| start <= killed_at).saturating_sub(1);
            let mut next = history.killed_after(killed_at);
            next.open(script[step].sizes).unwrap();
            // This one differs from the commit that was cut short, and may land in its place.
            next.commit(one_row("after the kill", 900), Durability::Synced).unwrap();
            script[step..].iter().take(2).for_each(|step| next.run(step).unwrap());
            next.check_reads(false).unwrap();

            // Most is at stake just before a sync, and it is the journal's first ones that matter.
            let calls = next.storage.state().calls.clone();
            let is_before_journal_sync = |&made: &usize| is_journal_sync(&calls[made]);
            let chosen = (killed_at..calls.len()).filter(is_before_journal_sync).take(4);
            let chosen = Vec::from_iter(chosen.chain([calls.len()]));
            let verdict = next.cut_power(|made| chosen.contains(&made), &mut coverage);
            cuts += verdict.unwrap_or_else(|fault| panic!("killed after {killed_at}: {fault}"));
            kills += 1;
        }
        println!("seed {seed}: {kills} kills, {cuts} cuts, {coverage:?}");
        coverage.assert_whole();
    }
}

#[test]
fn room_that_a_killed_process_made_in_the_journal_is_synced_before_it_is_used() {
    let (history, syncs) = with_large_first_entry();
    let mut next = history.killed_after(syncs[0]);
    next.open(ROOMY).unwrap();
    next.commit(large_row(), Durability::Synced).unwrap();
    let rows_written = next.storage.state().calls.iter().rposition(is_journal_sync).unwrap();
    next.cut_power(|made| made == rows_written, &mut Coverage::default()).unwrap();
}

#[test]
fn a_torn_entry_in_a_journal_that_is_then_shortened_is_not_taken_for_damage() {
    let (history, syncs) = with_large_first_entry();
    // The header is written, and the rows are not.
    let mut next = history.killed_after(syncs[1] - 1);
    next.open(ROOMY).unwrap();
    next.buffered().compact().unwrap();
    next.open(ROOMY).unwrap();
    let calls = next.storage.state().calls.clone();
    let is_shortening = |it: &Call| it.file == 0 && matches!(it.action, Action::SetLen(1..));
    let shortened = calls.iter().position(is_shortening).unwrap() + 1;
    next.cut_power(|made| made == shortened, &mut Coverage::default()).unwrap();
}

/// Also returns how many calls came before the sync of the entry's room, and before its own.
fn with_large_first_entry() -> (History, [usize; 2]) {
    let mut history = History::new(ROOMY);
    history.commit(large_row(), Durability::Synced).unwrap();
    let calls = history.storage.state().calls.clone();
    let syncs = Vec::from_iter((0..calls.len()).filter(|&it| is_journal_sync(&calls[it])));
    (history, *syncs.last_chunk().unwrap())
}

#[test]
fn a_missing_sync_of_an_entry_is_caught() {
    let fault = without_sync(|calls| match calls {
        [header, rows, sync, ..] if is_header(header, true) && rows.file == sync.file => Some(2),
        _ => None,
    });
    assert!(fault.contains(LOST), "{fault}");
}

#[test]
fn a_missing_sync_of_redb_before_a_journal_is_cut_is_caught() {
    let fault = without_sync(|calls| match calls {
        [sync, seal, ..] if sync.file == DATABASE && is_header(seal, false) => {
            matches!(seal.action, Action::Write(0, _)).then_some(0)
        }
        _ => None,
    });
    assert!(fault.contains("journal.") && fault.contains("is lost"), "{fault}");
}

#[test]
fn a_missing_sync_of_a_full_journal_s_seal_is_caught() {
    let fault = without_sync(|calls| match calls {
        [seal, sync, ..] if is_header(seal, false) && seal.file == sync.file => {
            (!matches!(seal.action, Action::Write(0, _))).then_some(1)
        }
        _ => None,
    });
    assert!(fault.contains("its end is lost"), "{fault}");
}

/// Takes one kind of sync out of a script's calls, and returns the first fault that power cuts
/// find. `find` is shown the calls from each one on, and says where such a sync would be in them.
fn without_sync(find: impl Fn(&[Call]) -> Option<usize>) -> String {
    let (history, _) = History::of(&script(0)[..30]);
    let mut state = history.storage.state();
    let calls = &mut state.calls;
    let found = (0..calls.len()).filter_map(|start| Some(start + find(&calls[start..])?));
    let syncs = Vec::from_iter(found.filter(|&position| calls[position].is_sync()));
    syncs.iter().for_each(|&position| calls[position].action = Action::Nothing);
    drop(state);
    let is_soon_after = |made| syncs.iter().any(|sync| (sync + 1..sync + 40).contains(&made));
    history.cut_power(is_soon_after, &mut Coverage::default()).unwrap_err()
}

fn is_journal_sync(call: &Call) -> bool {
    call.file != DATABASE && call.is_sync()
}

/// A header has 24 bytes, of which the third four are the length of its rows. A seal has no rows.
fn is_header(call: &Call, has_rows: bool) -> bool {
    let Action::Write(_, bytes) = &call.action else { return false };
    call.file != DATABASE && bytes.len() == 24 && (bytes[8..12] != [0; 4]) == has_rows
}
