//! Where rows go, what that costs, and that readers never notice.

use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use sealkv_backend::{Backend, Batch, Direction, Durability, Error, KeyRange};
use sealkv_buffered::{Buffered, JOURNAL_NAMES, Limits, Sizes};

use crate::rig::{Model, Rig, TINY, assert_holds, commit, scan};

const RUNS: &str = "buffer.runs";

fn value(rng: &mut Rng) -> Option<Vec<u8>> {
    Some(vec![rng.u8(..); rng.usize(40..80)])
}

/// A buffer whose column holds `rows` keys, 1,000 apart.
fn filled(rig: &Rig, rows: u32) -> (Buffered, Model) {
    let (buffered, mut model) = (rig.open(), Model::new());
    commit(&buffered, &mut model, (0..rows).map(|key| (key * 1000, Some(vec![0; 60]))));
    rig.take_writes_to("data");
    (buffered, model)
}

#[test]
fn old_snapshots_and_reopened_buffers_match_a_map_through_many_merges() {
    for seed in 0..6 {
        let (mut rng, rig) = (Rng::with_seed(seed), Rig::new(TINY));
        let (mut buffered, mut model) = (rig.open(), Model::new());
        let (mut snapshots, mut merges) = (Vec::new(), 0);
        for _ in 0..1500 {
            let was_merging = buffered.is_merging();
            let start = rng.u32(..3000);
            let writes: Vec<_> = match rng.u8(..100) {
                0 => (0..200).map(|_| (rng.u32(..3000), value(&mut rng))).collect(),
                1 | 2 => (start..start + 40).map(|key| (key, value(&mut rng))).collect(),
                3 | 4 => (start..start + 60).map(|key| (key, None)).collect(),
                5..30 => vec![(start, None)],
                _ => vec![(start, value(&mut rng)), (rng.u32(..8), value(&mut rng))],
            };
            commit(&buffered, &mut model, writes);
            merges += usize::from(was_merging && !buffered.is_merging());

            let from = (start / 100 * 100).to_be_bytes();
            let range = KeyRange::all().from(&from).before(&(start + 80).to_be_bytes());
            let mut wanted = Vec::from_iter(model.range::<[u8], _>(range.bounds()));
            let direction = if rng.bool() { Direction::Forward } else { Direction::Backward };
            if direction == Direction::Backward {
                wanted.reverse();
            }
            let found = scan(&*buffered.snapshot().unwrap(), &range, direction);
            assert!(found.iter().map(|(key, value)| (key, value)).eq(wanted), "seed {seed}");

            match rng.u8(..200) {
                0 | 1 => snapshots.push((buffered.snapshot().unwrap(), model.clone())),
                2 => {
                    buffered.close().unwrap();
                    buffered = rig.open();
                }
                _ => {}
            }
        }
        assert!(merges >= 3, "seed {seed} made {merges} merges");
        snapshots.iter().for_each(|(snapshot, model)| assert_holds(&**snapshot, model));
        buffered.merge_all().unwrap();
        let inner = rig.inner.rows.snapshot().unwrap();
        assert_holds(&*inner, &model);
        assert_eq!(inner.columns().unwrap(), ["buffer.state", "data"]);
    }
}

#[test]
fn scattered_rows_reach_their_column_only_in_the_bounded_slices_of_a_merge() {
    let (mut rng, rig) = (Rng::with_seed(1), Rig::new(Sizes { min_dense_rows: 8, ..TINY }));
    let (buffered, mut model) = filled(&rig, 20_000);
    let (mut moved, mut most_runs) = (0, 0);
    for _ in 0..3000 {
        let was_merging = buffered.is_merging();
        commit(&buffered, &mut model, [(rng.u32(..20_000_000), value(&mut rng))]);
        let rows: usize = rig.take_writes_to("data").iter().sum();
        // The last slice of a table can hold a lone row, which counts as a small column.
        assert!(rows <= if was_merging { 2 * TINY.slice_rows as usize } else { 1 }, "{rows}");
        moved += rows;
        most_runs = most_runs.max(buffered.runs());
    }
    assert!(moved > 2000, "{moved}");
    assert!((5..=7).contains(&most_runs), "{most_runs}");
    assert_holds(&*buffered.snapshot().unwrap(), &model);
}

#[test]
fn a_merge_keeps_pace_when_each_commit_has_a_process_of_its_own() {
    let (mut rng, rig) = (Rng::with_seed(2), Rig::new(TINY));
    let (buffered, mut model) = filled(&rig, 5000);
    drop(buffered);
    let mut most_runs = 0;
    for _ in 0..400 {
        let buffered = rig.open();
        commit(&buffered, &mut model, (0..4).map(|_| (rng.u32(..5_000_000), value(&mut rng))));
        most_runs = most_runs.max(buffered.runs());
    }
    assert!((5..=7).contains(&most_runs), "{most_runs}");
    assert_holds(&*rig.open().snapshot().unwrap(), &model);
}

#[test]
fn appended_rows_need_no_run_and_large_batches_of_them_no_journal() {
    let rig = Rig::new(TINY);
    let (buffered, mut model) = (rig.open(), Model::new());
    for start in (0..2000).step_by(20) {
        commit(&buffered, &mut model, (start..start + 20).map(|key| (key, Some(vec![7; 60]))));
    }
    buffered.flush().unwrap();
    assert_eq!(rig.take_writes_to("data"), [20; 100]);
    for name in JOURNAL_NAMES {
        let journal = std::fs::read(rig.directory.path().join(name)).unwrap();
        assert!(!journal.windows(60).any(|bytes| bytes == [7; 60]));
    }

    (2000..3000).for_each(|key| commit(&buffered, &mut model, [(key, Some(vec![7; 60]))]));
    assert_eq!(rig.take_writes_to(RUNS), []);
    assert_holds(&*buffered.snapshot().unwrap(), &model);
}

#[test]
fn a_get_reads_about_one_row_however_many_runs_there_are() {
    let (mut rng, rig) = (Rng::with_seed(3), Rig::new(Sizes { merge_at_runs: 100, ..TINY }));
    let (buffered, mut model) = filled(&rig, 5000);
    while buffered.runs() < 40 {
        commit(&buffered, &mut model, [(rng.u32(..5_000_000), value(&mut rng))]);
    }
    rig.inner.reads.store(0, Relaxed);
    for (key, value) in &model {
        assert_eq!(buffered.get("data", key).unwrap().as_ref(), Some(value));
    }
    assert!(rig.inner.reads.load(Relaxed) < model.len() * 11 / 10);
}

#[test]
fn taking_rows_from_the_front_of_a_queue_does_not_step_over_all_earlier_ones() {
    let sizes = Sizes { table_bytes: 1 << 20, ..TINY };
    let rig = Rig::new(sizes);
    let (buffered, mut model) = filled(&rig, 3000);
    rig.inner.reads.store(0, Relaxed);
    let first = || {
        let snapshot = buffered.snapshot().unwrap();
        let mut cursor = snapshot.scan("data", &KeyRange::all(), Direction::Forward).unwrap();
        cursor.next().unwrap().map(|(key, _)| u32::from_be_bytes(key.try_into().unwrap()))
    };
    for key in (0..3000).map(|key| key * 1000) {
        assert_eq!(first(), Some(key));
        commit(&buffered, &mut model, [(key, None)]);
    }
    assert!(rig.inner.reads.load(Relaxed) < 3000 * 20);

    let before = buffered.snapshot().unwrap();
    commit(&buffered, &mut model, [(5, Some(vec![]))]);
    assert_holds(&*before, &Model::new());
    assert_eq!(first(), Some(5));
}

#[test]
fn a_slow_reader_moves_from_memory_to_a_temporary_file_that_goes_with_it() {
    let rig = Rig::new(TINY);
    let (buffered, mut model) = filled(&rig, 0);
    let own_files = || buffered.size_bytes().unwrap() - rig.inner.size_bytes().unwrap();
    (0..20).for_each(|key| commit(&buffered, &mut model, [(key, Some(vec![1; 60]))]));
    let (snapshot, old_model, journal_bytes) = (buffered.snapshot(), model.clone(), own_files());

    (0..400).for_each(|key| commit(&buffered, &mut model, [(key, Some(vec![2; 60]))]));
    let spilled = own_files() - journal_bytes;
    assert!((TINY.table_bytes as u64 / 2..=TINY.table_bytes as u64).contains(&spilled));
    assert_holds(&*snapshot.unwrap(), &old_model);
    assert_eq!(own_files(), journal_bytes);
}

#[test]
fn small_deletes_of_large_rows_bring_on_a_merge() {
    let sizes = Sizes { merge_at_runs: 100, merge_at_run_bytes: 200 << 10, ..TINY };
    let rig = Rig::new(sizes);
    let (buffered, mut model) = (rig.open(), Model::new());
    commit(&buffered, &mut model, (0..4000).map(|key| (key, Some(vec![0; 1000]))));
    let full = rig.inner.size_bytes().unwrap();
    (0..1000).for_each(|key| commit(&buffered, &mut model, [(key * 4, None)]));
    assert!(rig.inner.size_bytes().unwrap() < full * 9 / 10);
}

#[test]
fn a_buffer_that_is_only_read_writes_nothing() {
    let rig = Rig::new(TINY);
    rig.open().close().unwrap();
    assert_eq!(rig.directory.path().read_dir().unwrap().count(), 0);

    let (buffered, mut model) = filled(&rig, 500);
    (0..300).for_each(|key| commit(&buffered, &mut model, [(key * 1500 + 1, Some(vec![1; 60]))]));
    buffered.flush().unwrap();
    // It is never closed, as after a kill.
    std::mem::forget(buffered);
    rig.take_writes_to("data");

    let journals = || JOURNAL_NAMES.map(|it| std::fs::read(rig.directory.path().join(it)).unwrap());
    let before = journals();
    let limits = Limits { memory_bytes: 1 << 20, disk_bytes: u64::MAX };
    let read_only = Buffered::open_read_only(rig.inner.clone(), &rig.directory, limits).unwrap();
    assert!(matches!(read_only.commit(Batch::new(), Durability::Synced), Err(Error::ReadOnly)));
    for buffered in [read_only, rig.open()] {
        assert_holds(&*buffered.snapshot().unwrap(), &model);
        buffered.close().unwrap();
    }
    assert!(journals() == before && rig.inner.commits.lock().unwrap().is_empty());
}

#[test]
fn its_own_columns_are_hidden_and_refused_and_it_goes_on() {
    let rig = Rig::new(TINY);
    let (buffered, mut model) = filled(&rig, 10);
    let mut batch = Batch::new();
    batch.put("buffer.state", [], []);
    let refusal = buffered.commit(batch, Durability::Synced).unwrap_err();
    assert!(refusal.to_string().contains("reserved"), "{refusal}");
    commit(&buffered, &mut model, [(1, None)]);

    let snapshot = buffered.snapshot().unwrap();
    assert_eq!(snapshot.columns().unwrap(), ["data"]);
    let mut own_rows = snapshot.scan("buffer.state", &KeyRange::all(), Direction::Forward).unwrap();
    assert!(own_rows.next().unwrap().is_none());
    assert!(Buffered::is_needed_by(&rig.inner).unwrap());
    assert!(!Buffered::is_needed_by(&buffered).unwrap());
}

#[test]
fn a_journal_that_damage_has_made_huge_still_opens() {
    let rig = Rig::new(TINY);
    let (buffered, mut model) = (rig.open(), Model::new());
    commit(&buffered, &mut model, [(1, Some(vec![7]))]);
    buffered.close().unwrap();
    drop(buffered);
    // The file is sparse, so this takes no room.
    let path = rig.directory.path().join(JOURNAL_NAMES[0]);
    std::fs::File::options().write(true).open(path).unwrap().set_len(1 << 40).unwrap();
    assert_holds(&*rig.open().snapshot().unwrap(), &model);
}
